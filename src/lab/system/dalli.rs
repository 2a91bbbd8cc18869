//! Dalli 3 to 5, the Ruby memcached client: SHA-1 points, with each key mapped to the preceding
//! point. A down server stays on the ring, and its keys are rehashed.

use std::sync::Arc;

use super::memcached;
use super::rehash::RehashRule;
use super::weights::get_integer_weight;
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points};
use crate::hashing::placement::{Arcs, Placement};
use crate::hashing::scheme::ring_rule::{RingRule, hash_labels};
use crate::hashing::scheme::{Capabilities, Entry, MinimalDisruption};
use crate::hashing::template::Template;
use crate::util::error::Result;

pub(crate) const ENTRY: Entry = Entry {
    name: "dalli",
    summary: "Dalli, the Ruby memcached client",
    option_specs: &[],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |_| Ok(Arc::new(Dalli { label: Template::from_literal("{node}:{i}") })),
};

/// Mean number of points per server.
const POINTS_PER_SERVER: u64 = 160;
/// A request fails if every retry selects a down server.
const REHASH_RULE: RehashRule = RehashRule { max_retries: 19, is_cumulative: false };

struct Dalli {
    label: Template,
}

impl RingRule for Dalli {
    fn build_key_map(&self) -> KeyMap {
        KeyMap::new(Hash::from_built_in_name("crc32")).with_key_texts()
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        let total_weight: f64 = cluster.iter().map(|node| node.weight).sum();
        let mut servers = Vec::new();
        for (index, node) in (0..).zip(cluster.iter()) {
            let weight = u64::from(get_integer_weight(node, u32::MAX)?);
            let point_count =
                POINTS_PER_SERVER * cluster.len() as u64 * weight / total_weight as u64;
            servers.push(PointSource::new(
                index,
                &memcached::format_server_name(node)?.into(),
                point_count as f64,
            ));
        }
        Ok(servers)
    }

    fn write_positions(&self, cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        let sha1 = Hash::from_built_in_name("sha1");
        hash_labels(&self.label, cluster, sources, 1, positions, |labels, positions| {
            sha1.of_each(labels, 32, positions);
        });
        for position in positions {
            // The digest is read big-endian. Lookup is counterclockwise, so positions are
            // complemented here and the ring is reversed in `build_placement`.
            *position = !u64::from((*position as u32).swap_bytes());
        }
    }

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        let ring = Arcs::from_successor_points(points).into_reversed();
        Ok(REHASH_RULE.build_placement(cluster, self.build_key_map(), ring))
    }

    fn rebuild_placement(&self, cluster: &Cluster, before: &Arcs) -> Result<Placement> {
        Ok(REHASH_RULE.build_placement(cluster, self.build_key_map(), before.clone()))
    }
}
