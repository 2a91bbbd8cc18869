//! groupcache's `consistenthash`.

use std::sync::Arc;

use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, TieBreak};
use crate::hashing::scheme::ring_rule::{RingRule, hash_labels};
use crate::hashing::scheme::{
    Capabilities, Entry, MinimalDisruption, OptionSpec, collect_unweighted_nodes,
};
use crate::hashing::template::Template;
use crate::util::error::Result;
use crate::util::limits;

pub(crate) const ENTRY: Entry = Entry {
    name: "groupcache",
    summary: "groupcache's CRC-32 ring",
    option_specs: &[OptionSpec::new(
        "vnodes",
        "50",
        "points for each node, which groupcache calls replicas",
    )],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| {
        let vnodes = options.parse_in_range("vnodes", 1..=limits::ENTRIES.max as u32)?;
        Ok(Arc::new(Groupcache {
            vnodes,
            crc32: Hash::from_built_in_name("crc32"),
            label: Template::from_literal("{i}{node}"),
        }))
    },
};

struct Groupcache {
    vnodes: u32,
    crc32: Hash,
    label: Template,
}

impl RingRule for Groupcache {
    fn build_key_map(&self) -> KeyMap {
        KeyMap::new(self.crc32.clone())
    }

    fn tie_rule(&self) -> TieBreak {
        TieBreak::LastListed
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        let build_source =
            |index: u32| PointSource::new(index, &cluster[index as usize].name, self.vnodes.into());
        Ok(collect_unweighted_nodes(cluster)?.into_iter().map(build_source).collect())
    }

    fn write_positions(&self, cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        hash_labels(&self.label, cluster, sources, 1, positions, |labels, output| {
            self.crc32.of_each(labels, 32, output)
        });
    }
}
