//! Cassandra's ring in one data centre: token assignment and replica placement.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::allocate::{BootstrapSequence, JoiningNode};
use super::token::{MURMUR3_PARTITIONER, RANDOM_PARTITIONER};
use crate::hashing::cluster::{Cluster, Node, NodeMatching};
use crate::hashing::hash::mix::compute_splitmix64;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::points::{PointSource, Points};
use crate::hashing::placement::{Arcs, Placement, ReplicaRule, Shape};
use crate::hashing::scheme::{
    BalanceModel, Capabilities, CostEstimate, DependsOn, Entry, MinimalDisruption, OptionSpec,
    REPLICAS, Scheme, SchemeOptions,
};
use crate::util::error::{Result, bail, unsupported};
use crate::util::limits;

/// Maximum token count per node: `MAX_NUM_TOKENS` in Cassandra's `DatabaseDescriptor`.
const MAX_TOKENS: f64 = 1536.0;
/// The cost of one allocator operation, as the number of ring points built in the same time.
const POINTS_PER_OPERATION: f64 = 30.0;

pub(crate) const ENTRY: Entry = Entry {
    name: "cassandra",
    summary: "Cassandra, with its token allocator; zones are racks",
    option_specs: &[
        REPLICAS,
        OptionSpec::new("tokens", "16", "tokens for each unit of weight, where a node has none"),
        OptionSpec::new(
            "allocate",
            "3",
            "the replication factor that new tokens are chosen for, or random",
        ),
        OptionSpec::new(
            "strategy",
            "topology",
            "`topology` spreads replicas over racks; `simple` ignores racks",
        ),
        OptionSpec::new("key", "text", "the type of the partition key: text, int, bigint or uuid"),
        OptionSpec::new("partitioner", "murmur3", "murmur3 or random"),
        OptionSpec::new(
            "other-centres",
            "false",
            "the ring also has the tokens of other data centres",
        ),
    ],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: build_scheme,
};

/// The default of `allocate_tokens_for_local_replication_factor` in Cassandra 4.
const DEFAULT_ALLOCATION: u32 = 3;

/// The token allocation method for a node without tokens.
#[derive(Clone, Copy, PartialEq)]
enum Allocation {
    ForReplicas(u32),
    Random,
}

struct Cassandra {
    replicas: u32,
    /// Tokens per unit of weight, or `None` if the `tokens` option is not set.
    tokens: Option<u32>,
    allocation: Option<Allocation>,
    is_rack_aware: bool,
    key_map: KeyMap,
}

fn build_scheme(options: &SchemeOptions) -> Result<Arc<dyn Scheme>> {
    let keys = [
        ("text", KeyPart::Whole),
        ("int", KeyPart::Int32),
        ("bigint", KeyPart::Int64),
        ("uuid", KeyPart::Uuid),
    ];
    let partitioners =
        [("murmur3", MURMUR3_PARTITIONER.clone()), ("random", RANDOM_PARTITIONER.clone())];
    let hash = options.parse_choice("partitioner", &partitioners)?;
    let allocation = match options.get_explicit("allocate") {
        None => None,
        Some("random") => Some(Allocation::Random),
        Some(text) => match options.parse_in_range("allocate", 1..=ReplicaRule::MAX_REPLICAS) {
            Ok(replicas) => Some(Allocation::ForReplicas(replicas)),
            Err(_) => bail!("`allocate={text}` must be a replication factor or `random`"),
        },
    };
    let is_rack_aware =
        options.parse_choice("strategy", &[("topology", true), ("simple", false)])?;
    if options.parse_bool("other-centres")? && !is_rack_aware {
        bail!(
            "SimpleStrategy uses the tokens of all data centres, and only one was read; \
            put `strategy=simple` in the scheme that the file is read with"
        );
    }
    Ok(Arc::new(Cassandra {
        replicas: options.parse_replica_count()?,
        tokens: options.parse_if_explicit("tokens", |name| {
            options.parse_in_range(name, 1..=limits::ENTRIES.max as u32)
        })?,
        allocation,
        is_rack_aware,
        key_map: KeyMap::new(hash).with_part(options.parse_choice("key", &keys)?),
    }))
}

fn needs_tokens(node: &Node) -> bool {
    !node.states_tokens() && node.weight > 0.0
}

/// Returns the pseudorandom token at `index` for `node`, derived from its name.
fn generate_random_token(node: &Node, index: usize) -> i64 {
    compute_splitmix64(xxh3_64(node.name.as_bytes()), index as u64) as i64
}

impl Cassandra {
    /// Returns the token count of each node. A node without tokens gets `self.tokens` per unit of
    /// weight, defaulting to the ratio of the first node with explicit tokens, or else 16.
    fn compute_token_counts(&self, nodes: &[Node]) -> Vec<f64> {
        let reference_node = nodes.iter().find(|node| node.states_tokens() && node.weight > 0.0);
        let default_tokens_per_weight =
            reference_node.map_or(16.0, |node| node.native().tokens.len() as f64 / node.weight);
        let tokens_per_weight = self.tokens.map_or(default_tokens_per_weight, f64::from);
        let count_tokens = |node: &Node| match needs_tokens(node) {
            true => (tokens_per_weight * node.weight).round().max(1.0),
            false if node.states_tokens() => node.native().tokens.len() as f64,
            false => 0.0,
        };
        nodes.iter().map(count_tokens).collect()
    }

    /// Returns the nodes of `cluster`, each with its explicit tokens or those it had in `before`.
    fn with_known_tokens(before: Option<&Cluster>, cluster: &Cluster) -> Vec<Node> {
        let matching =
            before.map(|before| (before, NodeMatching::match_by_replacement(before, cluster)));
        let mut nodes = cluster.to_vec();
        for (index, node) in nodes.iter_mut().enumerate().filter(|(_, node)| !node.states_tokens())
        {
            let old_node = matching.as_ref().and_then(|(before, matching)| {
                Some(&before[matching.new_to_old()[index]? as usize])
            });
            let native = node.native_mut();
            native.tokens =
                old_node.map_or(Vec::new(), |old_node| old_node.native().tokens.clone());
            native.tokens_are_predicted = !old_node.is_some_and(Node::states_tokens);
        }
        nodes
    }

    /// Returns `self.allocation` if set. Otherwise returns the first of [`DEFAULT_ALLOCATION`] and
    /// `self.replicas` that `bootstrap` supports, or else `Allocation::Random`.
    fn select_allocation(&self, bootstrap: &BootstrapSequence) -> Allocation {
        let supported_factor = [DEFAULT_ALLOCATION, self.replicas]
            .into_iter()
            .find(|&replica_count| bootstrap.supports_replica_count(replica_count));
        self.allocation
            .or(supported_factor.map(Allocation::ForReplicas))
            .unwrap_or(Allocation::Random)
    }

    /// Returns the bootstrap sequence of the `nodes` with fewer tokens than in `token_counts`.
    fn plan_bootstrap(nodes: &[Node], token_counts: &[f64]) -> BootstrapSequence {
        let mut joining_nodes = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let count = token_counts[index] as usize;
            if node.native().tokens.len() < count {
                joining_nodes.push(JoiningNode {
                    node: index,
                    token_count: count,
                    first_token: generate_random_token(node, 0),
                });
            }
        }
        BootstrapSequence::new(nodes, joining_nodes)
    }

    /// Returns `cluster` with tokens assigned to every node.
    fn with_all_tokens(&self, before: Option<&Cluster>, cluster: &Cluster) -> Result<Cluster> {
        let mut nodes = Self::with_known_tokens(before, cluster);
        let token_counts = self.compute_token_counts(&nodes);
        limits::ENTRIES.check(token_counts.iter().sum())?;
        let has_new_tokens = nodes
            .iter()
            .zip(&token_counts)
            .any(|(node, &count)| node.native().tokens.len() != count as usize);
        if !has_new_tokens {
            return Cluster::from_unique_nodes(nodes, cluster.trial_seed());
        }
        if *self.key_map.hash() == *RANDOM_PARTITIONER
            && self.allocation != Some(Allocation::Random)
        {
            unsupported!(
                "ringlab predicts tokens for Murmur3Partitioner only, got `partitioner=random`; generate random tokens with `allocate=random`"
            );
        }

        // A node whose token count changes must bootstrap again. Random tokens can be retained.
        if self.allocation != Some(Allocation::Random) {
            for (node, &count) in nodes.iter_mut().zip(&token_counts) {
                if node.native().tokens.len() != count as usize {
                    node.native_mut().tokens.clear();
                }
            }
        }
        let bootstrap = Self::plan_bootstrap(&nodes, &token_counts);
        match self.select_allocation(&bootstrap) {
            Allocation::ForReplicas(replica_count) => {
                // Allocation is rack-aware, so either all nodes or none must have a rack.
                ReplicaRule::new(cluster, 0..cluster.len() as u32, replica_count)?;
                bootstrap.allocate_tokens(&mut nodes, replica_count)?;
            }
            Allocation::Random => {
                for (node, &count) in
                    nodes.iter_mut().zip(&token_counts).filter(|(node, _)| !node.states_tokens())
                {
                    let retained_count = node.native().tokens.len();
                    let random_tokens: Vec<_> = (retained_count..count as usize)
                        .map(|index| generate_random_token(node, index))
                        .collect();
                    node.native_mut().tokens.extend(random_tokens);
                    node.native_mut().tokens.truncate(count as usize);
                }
            }
        }
        Cluster::from_unique_nodes(nodes, cluster.trial_seed())
    }

    fn place_tokens(&self, cluster: &Cluster) -> Result<Placement> {
        let mut sources = Vec::new();
        for (index, node) in
            (0..).zip(cluster.iter()).filter(|(_, node)| !node.native().tokens.is_empty())
        {
            sources.push(PointSource::new(index, &node.name, node.native().tokens.len() as f64));
        }
        let rule = if self.is_rack_aware {
            ReplicaRule::new(cluster, sources.iter().map(|source| source.node), self.replicas)?
        } else {
            ReplicaRule::without_zones(cluster.len(), sources.len().min(self.replicas as usize))
        };
        let get_tokens =
            |node: u32| cluster[node as usize].native().tokens.iter().map(|&token| token as u64);
        let points = Points::from_positions(sources, 64, get_tokens)?;
        if let Some(point_index) =
            (0..points.len()).find(|&point_index| points.is_shadowed(point_index))
            && cluster.trial_seed().is_none()
        {
            bail!(
                "the token {} of `{}` is listed twice; tokens must be unique",
                points.positions[point_index] as i64,
                cluster[points.nodes[point_index] as usize].name
            );
        }
        let shape = Shape::Arcs(Arcs::from_successor_points(points).with_replicas(&rule)?);
        Ok(Placement::new(cluster, self.key_map(), shape))
    }

    /// Returns the caveats about tokens that are predicted rather than read from a file.
    fn collect_token_caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        let nodes = Self::with_known_tokens(before, cluster);
        let is_real_ring = nodes.iter().any(Node::states_tokens);
        let allocation = self
            .select_allocation(&Self::plan_bootstrap(&nodes, &self.compute_token_counts(&nodes)));
        let mut caveats = Vec::new();
        if self.allocation.is_none() && allocation != Allocation::ForReplicas(DEFAULT_ALLOCATION) {
            let allocation_name = match allocation {
                Allocation::ForReplicas(replica_count) => replica_count.to_string(),
                Allocation::Random => "random".into(),
            };
            caveats.push(format!(
                "Cassandra cannot allocate tokens for 3 replicas on two racks, so `allocate` is {allocation_name}."
            ));
        }
        if !nodes.iter().any(needs_tokens) {
            return caveats;
        }
        if is_real_ring && allocation == Allocation::Random {
            caveats.push(
                "A new node's tokens are drawn at random from its name. The real ones will differ, \
                 and the figures with them."
                    .into(),
            );
        } else if is_real_ring && self.allocation.is_none() {
            caveats.push(
                "A new node's tokens are those that Cassandra 4 or later chooses by default. If \
                 the cluster allocates for another replication factor or not at all, set `allocate`."
                    .into(),
            );
        } else if !is_real_ring && !self.has_token_options() {
            caveats.push(
                "No node states its tokens, so these are the shares of a new cluster that they join \
                 in turn. Which keys a node gets does not follow from that; give `nodetool ring`."
                    .into(),
            );
        }
        caveats
    }

    fn has_token_options(&self) -> bool {
        self.tokens.is_some() || self.allocation.is_some()
    }
}

impl Scheme for Cassandra {
    fn key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.place_tokens(&self.with_all_tokens(None, cluster)?)
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        self.place_tokens(&self.with_all_tokens(Some(before.cluster()), after)?)
    }

    fn check_locates(&self, cluster: &Cluster) -> Result<()> {
        if let Some(node) = cluster.iter().find(|node| needs_tokens(node))
            && !self.has_token_options()
        {
            bail!(
                "`{}` has no tokens, and they cannot be derived from a name; pass `nodetool ring` output or a \
                `tokens` column, or generate them with the scheme cassandra:tokens=16",
                node.name
            );
        }
        Ok(())
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let token_count: f64 = self.compute_token_counts(cluster).iter().sum();
        let replica_count = cluster.len().min(self.replicas as usize);
        Ok(CostEstimate { entry_count: token_count * replica_count as f64, nanos_per_key: 0.0 })
    }

    fn token_allocation_cost(&self, cluster: &Cluster) -> f64 {
        let bootstrap = Self::plan_bootstrap(cluster, &self.compute_token_counts(cluster));
        match self.select_allocation(&bootstrap) {
            Allocation::ForReplicas(replica_count) => {
                POINTS_PER_OPERATION * bootstrap.estimate_operations(replica_count)
            }
            Allocation::Random => 0.0,
        }
    }

    fn max_points_per_weight(&self, cluster: &Cluster) -> Option<f64> {
        let max_weight = cluster.iter().map(|node| node.weight).fold(0.0, f64::max);
        Some((MAX_TOKENS / max_weight).floor().max(1.0))
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }

    fn caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        let mut caveats = self.collect_token_caveats(before, cluster);
        if self.tokens.is_some() && cluster.iter().all(Node::states_tokens) {
            caveats.push(
                "`tokens` changes nothing, since every node states its own. \
                 `ringlab size --scheme cassandra` tries other counts."
                    .into(),
            );
        }
        if cluster.iter().any(Node::states_tokens) && !cluster.has_equal_weights() {
            caveats.push("A weight does not change the tokens that a node states.".into());
        }
        caveats
    }

    fn balance_model(&self) -> BalanceModel {
        match self.allocation {
            Some(Allocation::Random) => BalanceModel::RandomPoints,
            _ => BalanceModel::None,
        }
    }
}
