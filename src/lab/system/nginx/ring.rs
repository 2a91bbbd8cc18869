//! `hash KEY consistent`: a ring of CRC-32 points, which retains the points of down servers.

use crc::{CRC_32_ISO_HDLC, Crc, Table};

use super::listings::{MAX_TRIES, compute_ring_weight, get_server_lines};
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::points::{PointSource, Points};
use crate::hashing::placement::{Arcs, EmptyKeyPolicy, NOBODY, Placement, Shape};
use crate::hashing::scheme::ring_rule::RingRule;
use crate::util::error::Result;

static CRC32: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISO_HDLC);

pub(super) struct NginxRing {
    pub part: KeyPart,
}

/// Splits `server` into host and port as nginx does. The port is empty if absent.
fn split_host_and_port(server: &str) -> (&str, &str) {
    if let Some((_, path)) =
        server.split_at_checked(5).filter(|(prefix, _)| prefix.eq_ignore_ascii_case("unix:"))
    {
        return (path, "");
    }
    let parts = server.rsplit_once(':');
    parts.filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or((server, ""))
}

impl RingRule for NginxRing {
    fn build_key_map(&self) -> KeyMap {
        KeyMap::new(Hash::from_built_in_name("crc32")).with_part(self.part)
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        let build_source = |(index, node): (u32, &Node)| {
            Ok(PointSource::new(
                index,
                &node.name,
                160.0 * compute_ring_weight(&get_server_lines(node)?),
            ))
        };
        (0..).zip(cluster.iter()).map(build_source).collect()
    }

    fn write_positions(&self, _: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        let mut remaining_positions = positions;
        for source in sources {
            let (host, port) = split_host_and_port(&source.label);
            let mut hasher = crc32fast::Hasher::new();
            [host, "\0", port].iter().for_each(|part| hasher.update(part.as_bytes()));
            // Extending the CRC `state` by the previous `point` takes four table lookups.
            let state = !hasher.finalize();
            let tables = CRC32.table();
            let mut point = 0_u32;
            for position in remaining_positions
                .split_off_mut(..source.point_count as usize)
                .into_iter()
                .flatten()
            {
                let bytes = (state ^ point).to_be_bytes();
                point =
                    !(0..4).fold(0, |crc, index| crc ^ tables[index][usize::from(bytes[index])]);
                *position = point.into();
            }
        }
    }

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        let mut arcs = Arcs::from_successor_points(points);
        if cluster.iter().any(|node| node.down) {
            let holders = compute_failover_holders(cluster, arcs.points());
            arcs = arcs.with_holders(holders, 1);
        }
        Ok(Placement::new(cluster, self.build_key_map(), Shape::Arcs(arcs))
            .with_empty_key(EmptyKeyPolicy::Unplaced))
    }
}

/// Returns, for each point, the first server clockwise that is up, or [`NOBODY`] if [`MAX_TRIES`]
/// consecutive points belong to down servers. Duplicate points count as one.
fn compute_failover_holders(cluster: &Cluster, points: &Points) -> Vec<u32> {
    let down_flags: Vec<_> = cluster.iter().map(|node| node.down).collect();
    let find_live_server = |start: usize| {
        let point_indices =
            (start..points.len()).chain(0..start).filter(|&index| !points.is_shadowed(index));
        let mut servers = point_indices.take(MAX_TRIES).map(|index| points.nodes[index]);
        servers.find(|&server| !down_flags[server as usize]).unwrap_or(NOBODY)
    };
    let mut holders = points.nodes.to_vec();
    let mut previous_position = None;
    for (index, (holder, position)) in holders.iter_mut().zip(points.positions.iter()).enumerate() {
        if previous_position.replace(position) == Some(position) {
            *holder = NOBODY;
        } else if down_flags[*holder as usize] {
            *holder = find_live_server(index);
        }
    }
    holders
}
