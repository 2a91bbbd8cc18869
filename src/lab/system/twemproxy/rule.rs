//! twemproxy 0.5.0: its `ketama` and `modula` distributions.

use std::sync::Arc;

use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::points::{PointSource, Points, TieBreak};
use crate::hashing::placement::{Arcs, EmptyKeyPolicy, Placement, Shape, SlotTable};
use crate::hashing::scheme::ring_rule::RingRule;
use crate::hashing::scheme::{
    BalanceModel, Capabilities, CostEstimate, DependsOn, Entry, MinimalDisruption, OptionSpec,
    Scheme, SchemeOptions,
};
use crate::lab::system::hashkit::{self, EJECT};
use crate::util::error::{Result, bail, unsupported};
use crate::util::limits;

pub(crate) const ENTRY: Entry = Entry {
    name: "twemproxy",
    summary: "twemproxy (nutcracker)",
    option_specs: &[
        OptionSpec::new("hash", "fnv1a_64", "the hash of keys, by any of twemproxy's twelve names"),
        OptionSpec::new("distribution", "ketama", "ketama or modula"),
        OptionSpec::new("hash-tag", "", "two characters; only what lies between them is hashed"),
        EJECT,
    ],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Never,
    },
    build: build_scheme,
};

fn build_scheme(options: &SchemeOptions) -> Result<Arc<dyn Scheme>> {
    let part = match options.get_explicit("hash-tag").map(str::as_bytes) {
        None | Some([]) => KeyPart::Whole,
        Some(&[open, close]) => KeyPart::Tag([open, close]),
        Some(tag) => bail!(
            "`hash-tag` must be two ASCII characters, such as {{}}, got `{}`",
            String::from_utf8_lossy(tag)
        ),
    };
    let pool = PoolConfig {
        key_map: hashkit::build_key_map(options)?.with_part(part),
        eject: options.parse_bool("eject")?,
    };
    Ok(match options.parse_choice("distribution", &[("ketama", true), ("modula", false)])? {
        true => Arc::new(KetamaDistribution(pool)),
        false => Arc::new(ModulaDistribution(pool)),
    })
}

struct PoolConfig {
    key_map: KeyMap,
    eject: bool,
}

struct KetamaDistribution(PoolConfig);
struct ModulaDistribution(PoolConfig);

/// Returns libmemcached's label for `node`, except that a Unix socket's port is empty.
fn format_label(node: &Node) -> Result<Arc<str>> {
    if node.native().label.is_none() && node.name.starts_with('/') {
        return Ok(format!("{}:", node.name).into());
    }
    hashkit::format_label(node)
}

impl PoolConfig {
    fn collect_servers(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        if let Some(node) = cluster.iter().find(|node| node.weight == 0.0) {
            unsupported!(
                "twemproxy rejects weight 0, which node `{}` has; remove the node",
                node.name
            );
        }
        hashkit::collect_servers(cluster, self.eject, format_label)
    }

    fn build_placement(&self, cluster: &Cluster, shape: Shape) -> Placement {
        Placement::new(cluster, self.key_map.clone(), shape)
            .with_empty_key(EmptyKeyPolicy::PositionZero)
    }
}

impl RingRule for KetamaDistribution {
    fn build_key_map(&self) -> KeyMap {
        self.0.key_map.clone()
    }

    fn tie_rule(&self) -> TieBreak {
        TieBreak::ShortestLabel
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        self.0.collect_servers(cluster).map(hashkit::allocate_points)
    }

    fn write_positions(&self, cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        hashkit::write_md5_points(cluster, sources, positions);
    }

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        Ok(self.0.build_placement(cluster, Shape::Arcs(Arcs::from_successor_points(points))))
    }
}

impl Scheme for ModulaDistribution {
    fn key_map(&self) -> KeyMap {
        self.0.key_map.clone()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let mut servers = self.0.collect_servers(cluster)?;
        limits::ENTRIES.check(PointSource::count_points(&servers) as f64)?;
        servers.sort_by(|a, b| TieBreak::ShortestLabel.compare_sources(a, b));
        let slots = servers
            .iter()
            .flat_map(|server| std::iter::repeat_n(server.node, server.point_count as usize));
        Ok(self.0.build_placement(cluster, Shape::Table(SlotTable::modulo(slots.collect()))))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let entry_count = PointSource::count_points(&self.0.collect_servers(cluster)?) as f64;
        Ok(CostEstimate { entry_count, nanos_per_key: 1.0 })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}
