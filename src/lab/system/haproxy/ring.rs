//! `hash-type consistent`. A server's points are derived from its ID or address, and a key maps to
//! the nearest point.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;
use xxhash_rust::xxh32::xxh32;

use super::functions::apply_avalanche;
use crate::hashing::cluster::{Cluster, Node, NodeMatching, address};
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points};
use crate::hashing::placement::{Arcs, EmptyKeyPolicy, Placement, Shape};
use crate::hashing::scheme::ring_rule::RingRule;
use crate::hashing::scheme::{BalanceModel, DependsOn};
use crate::lab::system::weights::get_integer_weight;
use crate::util::error::{Result, bail};
use crate::util::format::format_count;
use crate::util::parse::parse_choice;

pub(super) const MAX_WEIGHT: u32 = 256;
const POINTS_PER_WEIGHT: u32 = 16;

/// The `hash-key` setting: the server attribute from which its points are derived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HashKey {
    Id,
    Id32,
    Guid,
    Addr,
    AddrPort,
}

pub(super) const HASH_KEYS: [(&str, HashKey); 5] = [
    ("id", HashKey::Id),
    ("id32", HashKey::Id32),
    ("guid", HashKey::Guid),
    ("addr", HashKey::Addr),
    ("addr-port", HashKey::AddrPort),
];

/// Returns each server's ID: its explicit `id`, or else the first unused ID that is at least its
/// 1-based index in `cluster`.
fn assign_ids(cluster: &Cluster) -> Result<Vec<u32>> {
    let mut explicit_ids = HashSet::default();
    for node in cluster.iter() {
        if let Some(id) = node.native().id.filter(|&id| id == 0 || !explicit_ids.insert(id)) {
            bail!("`{}` has id {id}; ids must be distinct and greater than 0", node.name);
        }
    }
    let mut next_id = 0;
    let assign_id = |node: &Node| {
        next_id += 1;
        node.native().id.unwrap_or_else(|| {
            while explicit_ids.contains(&next_id) {
                next_id += 1;
            }
            next_id
        })
    };
    Ok(cluster.iter().map(assign_id).collect())
}

pub(super) struct HaproxyRing {
    pub key_map: KeyMap,
    pub empty_key: EmptyKeyPolicy,
    pub hash_key: HashKey,
    pub mixed_ids: bool,
}

impl HaproxyRing {
    fn get_hash_key(&self, node: &Node) -> Result<HashKey> {
        match &node.native().hash_key {
            Some(name) => parse_choice("hash-key", name, &HASH_KEYS),
            None => Ok(self.hash_key),
        }
    }

    /// Returns the seed of the server's first point. Point `i` is the hash of `seed + i`.
    fn compute_seed(&self, node: &Node, id: u32) -> Result<u32> {
        Ok(match (self.get_hash_key(node)?, &node.native().label) {
            (HashKey::Addr, _) => compute_address_seed(node, false)?,
            (HashKey::AddrPort, _) => compute_address_seed(node, true)?,
            (HashKey::Id32, _) => apply_avalanche(id.swap_bytes()),
            (HashKey::Guid, Some(guid)) => xxh32(guid.as_bytes(), 0),
            (HashKey::Id | HashKey::Guid, _) if self.mixed_ids => apply_avalanche(id),
            (HashKey::Id | HashKey::Guid, _) => id << 12,
        })
    }
}

fn compute_address_seed(node: &Node, with_port: bool) -> Result<u32> {
    let (host, port) = address::split_host_port(node.address.as_ref().unwrap_or(&node.name));
    let seed = if with_port { apply_avalanche(port.unwrap_or(0).into()) } else { 0 };
    match host.parse() {
        Ok(IpAddr::V4(ip)) => {
            Ok(apply_avalanche(seed.wrapping_add(u32::from_le_bytes(ip.octets()))))
        }
        Ok(IpAddr::V6(ip)) => Ok(xxh32(&ip.octets(), seed)),
        Err(_) => bail!(
            "`hash-key` places `{}` by its IP address, and ringlab does not resolve host names; \
             specify the server as ip:port",
            node.name
        ),
    }
}

impl RingRule for HaproxyRing {
    fn build_key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        let ids = assign_ids(cluster)?;
        let empty_label = Arc::from("");
        let mut sources = Vec::new();
        for (index, node) in cluster.live() {
            let point_count = POINTS_PER_WEIGHT * get_integer_weight(node, MAX_WEIGHT)?;
            let variant = self.compute_seed(node, ids[index as usize])?;
            sources.push(PointSource {
                variant,
                ..PointSource::new(index, &empty_label, point_count.into())
            });
        }
        Ok(sources)
    }

    fn write_positions(&self, _: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        let seeds = sources.iter().flat_map(|source| {
            (0..source.point_count).map(|point| source.variant.wrapping_add(point))
        });
        positions
            .iter_mut()
            .zip(seeds)
            .for_each(|(position, seed)| *position = apply_avalanche(seed).into());
    }

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        let shape = Shape::Arcs(Arcs::from_nearest_points(points));
        Ok(Placement::new(cluster, self.build_key_map(), shape).with_empty_key(self.empty_key))
    }

    fn find_caveat(&self, before: Option<&Cluster>, after: &Cluster) -> Option<String> {
        let old_ids = assign_ids(before?).ok()?;
        let new_ids = assign_ids(after).ok()?;
        let matching = NodeMatching::match_by_name(before?, after);
        let mut renumbered_count = 0;
        for (&old_id, &new_index) in old_ids.iter().zip(matching.old_to_new()) {
            let Some(new_index) = new_index.map(|new_index| new_index as usize) else { continue };
            let node = &after[new_index];
            if self.compute_seed(node, old_id).ok()?
                != self.compute_seed(node, new_ids[new_index]).ok()?
            {
                renumbered_count += 1;
            }
        }
        (renumbered_count > 0).then(|| {
            format!(
                "HAProxy places servers by id, and this change renumbers {}. Giving each its \
                 present `id` first prevents that.",
                format_count(renumbered_count.into(), "server")
            )
        })
    }

    fn ring_depends_on(&self) -> DependsOn {
        match self.hash_key {
            HashKey::Addr | HashKey::AddrPort => DependsOn::Names,
            HashKey::Id | HashKey::Id32 | HashKey::Guid => DependsOn::Order,
        }
    }

    fn ring_balance_model(&self) -> BalanceModel {
        BalanceModel::None
    }
}
