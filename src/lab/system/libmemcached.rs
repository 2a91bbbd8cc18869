//! libmemcached 1.1.4: weighted ketama, and the plain consistent mode.

use std::sync::Arc;

use super::hashkit::{self, EJECT};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points};
use crate::hashing::placement::{Arcs, Placement, Shape};
use crate::hashing::scheme::ring_rule::{RingRule, hash_labels};
use crate::hashing::scheme::{Capabilities, Entry, MinimalDisruption, OptionSpec};
use crate::util::error::Result;

const CAPABILITIES: Capabilities = Capabilities {
    supports_weights: true,
    has_exact_shares: true,
    minimal_disruption: MinimalDisruption::Never,
};

pub(crate) const KETAMA: Entry = Entry {
    name: "ketama",
    summary: "memcached clients: libmemcached's weighted ketama",
    option_specs: &[EJECT],
    capabilities: CAPABILITIES,
    build: |options| {
        let key_map = KeyMap::new(Hash::from_built_in_name("md5")).low_bits(32);
        Ok(Arc::new(Libmemcached {
            key_map,
            always_weighted: true,
            eject: options.parse_bool("eject")?,
        }))
    },
};

pub(crate) const CONSISTENT: Entry = Entry {
    name: "libmemcached-consistent",
    summary: "libmemcached's plain consistent mode: 100 points, or ketama's if a weight is above 1",
    option_specs: &[
        OptionSpec::new("hash", "one_at_a_time", "the hash of keys and of the 100 points"),
        EJECT,
    ],
    capabilities: CAPABILITIES,
    build: |options| {
        let key_map = hashkit::build_key_map(options)?;
        let eject = options.parse_bool("eject")?;
        Ok(Arc::new(Libmemcached { key_map, always_weighted: false, eject }))
    },
};

/// `PointSource::variant` of a server in the plain consistent mode, as opposed to weighted ketama.
const PLAIN_VARIANT: u32 = 1;

struct Libmemcached {
    key_map: KeyMap,
    always_weighted: bool,
    eject: bool,
}

impl RingRule for Libmemcached {
    fn build_key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        let servers = hashkit::collect_servers(cluster, self.eject, hashkit::format_label)?;
        Ok(match self.always_weighted || cluster.iter().any(|node| node.weight > 1.0) {
            true => hashkit::allocate_points(servers),
            false => servers
                .into_iter()
                .map(|server| PointSource { point_count: 100, variant: PLAIN_VARIANT, ..server })
                .collect(),
        })
    }

    fn write_positions(&self, cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        if sources.iter().any(|source| source.variant != PLAIN_VARIANT) {
            return hashkit::write_md5_points(cluster, sources, positions);
        }
        hash_labels(
            &hashkit::LABEL_TEMPLATE,
            cluster,
            sources,
            1,
            positions,
            |labels, positions| {
                self.key_map.hash().of_each(labels, 32, positions);
            },
        );
    }

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        // libmemcached treats weight 0 as 1, so such a server has a nonzero expected load.
        let effective_cluster = cluster.map_nodes(|_, node| node.weight = node.weight.max(1.0))?;
        Ok(Placement::new(
            &effective_cluster,
            self.build_key_map(),
            Shape::Arcs(Arcs::from_successor_points(points)),
        ))
    }
}
