//! Nodes, clusters, and the changes that turn one cluster into another.

pub(crate) mod address;
mod capacity;
mod edit;
mod matching;
pub(crate) mod validation;
pub(crate) mod zones;

use std::ops::{Deref, RangeInclusive};
use std::sync::{Arc, LazyLock};

pub use capacity::Capacity;
pub use edit::Edit;
use foldhash::HashMap;
pub(crate) use matching::NodeMatching;

use crate::hashing::hash::TrialSeed;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::limits;
use crate::util::parse::parse_non_negative;

/// A server. Nodes are identified by name, never by list index.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// The node's name, unique within its cluster.
    pub name: Arc<str>,
    /// Address of the machine that stores its keys; nodes may share one. `None` means `name`.
    pub address: Option<Arc<str>>,
    /// Relative weight, which the scheme uses to assign keys.
    pub weight: f64,
    /// Relative load capacity. `None` means `weight`.
    pub capacity: Option<f64>,
    /// Failure domain, such as a rack.
    pub zone: Option<Arc<str>>,
    /// Whether the node is marked as failed.
    pub down: bool,
    /// Name of the node replaced in the last change, whose slots, tokens or bucket it inherits.
    pub replaces: Option<Arc<str>>,
    /// System-specific settings from a config file.
    pub native: Option<Arc<Native>>,
}

/// System-specific settings of a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Native {
    /// HAProxy's `id`.
    pub id: Option<u32>,
    /// HAProxy's per-server `hash-key`, if it differs from the scheme's option.
    pub hash_key: Option<Arc<str>>,
    /// Ring tokens. Cassandra's are signed; those of the scheme `tokens` are `u64` bit patterns.
    pub tokens: Vec<i64>,
    /// `true` if the scheme generated `tokens`, `false` if they were read from a file.
    pub tokens_are_predicted: bool,
    /// The Redis Cluster slots that the node owns.
    pub slots: Vec<RangeInclusive<u16>>,
    /// The node's hash input, if it cannot be derived from [`Node::name`].
    pub label: Option<Arc<str>>,
    /// The node's `server` lines, if its nginx upstream lists any server more than once.
    pub listings: Vec<Listing>,
    /// The Envoy health status of a node that is not healthy but has not failed.
    pub resting: Option<Resting>,
}

/// One `server` line of an nginx upstream.
#[doc(alias = "ServerLine")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listing {
    /// Index of the line among the upstream's `server` lines.
    #[doc(alias = "index")]
    pub place: usize,
    /// The line's `weight` parameter.
    pub weight: u32,
    /// Whether the line has the `down` parameter.
    pub down: bool,
}

/// A health status in which an Envoy host receives no keys, but does not count towards panic mode.
#[doc(alias = "HealthStatus")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resting {
    /// The host is being drained before removal.
    Draining,
    /// The host receives keys only if the healthy hosts cannot serve all of the load.
    Degraded,
}

impl Node {
    /// Creates a node that is up and has weight 1.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self {
            name: name.into(),
            address: None,
            weight: 1.0,
            capacity: None,
            zone: None,
            down: false,
            replaces: None,
            native: None,
        }
    }

    /// Returns the node with its weight set to `weight`.
    #[doc(alias = "with_weight")]
    pub fn weighing(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    /// Returns the node with its machine address set to the normalized `address`.
    #[doc(alias = "with_address")]
    pub fn at(self, address: &str) -> Self {
        let address = address::normalise_address(address);
        Self { address: (*address != *self.name).then(|| address.into()), ..self }
    }

    /// Creates a node from a config entry. A `host:port` name also sets the normalized address.
    pub(crate) fn from_config_name(name: &str) -> Self {
        let node = Self::new(name);
        if address::split_host_port(name).1.is_some() { node.at(name) } else { node }
    }

    /// Replaces the node with a new machine called `name`, and records the old name in `replaces`.
    pub(crate) fn replace_with(&mut self, name: Arc<str>) {
        let old_name = std::mem::replace(&mut self.name, name);
        self.replaces.get_or_insert(old_name);
        self.address = Self::from_config_name(&self.name).address;
    }

    /// Returns `address`, or `name` if `address` is `None`.
    pub fn machine(&self) -> &str {
        self.address.as_deref().unwrap_or(&self.name)
    }

    /// Returns `capacity`, or `weight` if `capacity` is `None`.
    pub fn capacity(&self) -> f64 {
        self.capacity.unwrap_or(self.weight)
    }

    /// Returns `!down && weight > 0.0`. Only live nodes have a fair share of the load.
    pub fn is_live(&self) -> bool {
        !self.down && self.weight > 0.0
    }

    /// Returns the system-specific settings, or `Native::default()` if `native` is `None`.
    pub fn native(&self) -> &Native {
        static EMPTY: LazyLock<Native> = LazyLock::new(Native::default);
        self.native.as_deref().unwrap_or(&EMPTY)
    }

    /// Returns whether the node's tokens were read from a file.
    #[doc(alias = "has_explicit_tokens")]
    pub fn states_tokens(&self) -> bool {
        !self.native().tokens.is_empty() && !self.native().tokens_are_predicted
    }

    /// Returns the system-specific settings mutably, inserting the default if `native` is `None`.
    pub fn native_mut(&mut self) -> &mut Native {
        Arc::make_mut(self.native.get_or_insert_default())
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.name.is_empty() {
            bail!("a node's `name` is empty");
        }
        if self.name.contains(char::REPLACEMENT_CHARACTER) {
            bail!("the name `{}` is not UTF-8 text; save the file as UTF-8", self.name);
        }
        limits::LINE.check(self.name.len() as f64)?;
        if !(1e-30..=1e30).contains(&self.weight) {
            parse_non_negative(&self.weight.to_string())
                .at(format_args!("weight of `{}`", self.name))?;
        }
        if let Some(capacity) = self.capacity {
            parse_non_negative(&capacity.to_string())
                .at(format_args!("capacity of `{}`", self.name))?;
            if capacity == 0.0 && self.is_live() {
                bail!("the capacity of live node `{}` must be above 0, got 0", self.name);
            }
        }
        Ok(())
    }

    /// Validates the name and address of a node that was read from a file.
    fn validate_text(&self) -> Result<()> {
        validation::check_no_invisible_chars(&self.name)?;
        validation::check_no_placeholder(&self.name)?;
        validation::check_no_password(&self.name)?;
        self.address.as_deref().map_or(Ok(()), validation::check_no_password)
    }
}

/// An ordered list of nodes with distinct names, at least one of them live. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    nodes: Arc<Vec<Node>>,
    trial_seed: Option<TrialSeed>,
}

impl Cluster {
    /// Creates a cluster from `nodes`, preserving their order.
    pub fn new(nodes: impl IntoIterator<Item = Node>) -> Result<Self> {
        Self::from_lines(nodes.into_iter().map(|node| (None, node)))
    }

    /// Creates a cluster with a node of weight 1 for each of `names`.
    #[doc(alias = "from_names")]
    pub fn of_names(names: impl IntoIterator<Item = impl Into<Arc<str>>>) -> Result<Self> {
        Self::new(names.into_iter().map(Node::new))
    }

    /// Creates a cluster from `(line number, node)` pairs. Errors cite the line number.
    pub(crate) fn from_lines(
        lines: impl IntoIterator<Item = (impl Into<Option<usize>>, Node)>,
    ) -> Result<Self> {
        let mut first_lines = HashMap::default();
        let mut nodes = Vec::new();
        for (line, node) in lines {
            let line: Option<usize> = line.into();
            let validation_result = line.map_or(Ok(()), |_| node.validate_text()).and_then(|()| {
                node.validate()?;
                limits::NODES.check(nodes.len() as f64 + 1.0)?;
                let Some(first_line) = first_lines.insert(node.name.clone(), line) else {
                    return Ok(());
                };
                let first_line = first_line
                    .map_or(String::new(), |first_line| format!(" from line {first_line}"));
                bail!("the name `{}` is repeated{first_line}; node names must be unique", node.name)
            });
            line.map_or(validation_result.clone(), |line| validation_result.at_line(line))?;
            nodes.push(node);
        }
        Self::from_unique_nodes(nodes, None)
    }

    /// Creates a cluster without checking that the names of `nodes` are unique.
    pub(crate) fn from_unique_nodes(
        nodes: Vec<Node>,
        trial_seed: Option<TrialSeed>,
    ) -> Result<Self> {
        if nodes.is_empty() {
            bail!("the cluster has no nodes");
        }
        if !nodes.iter().any(Node::is_live) {
            bail!("the cluster has no live nodes: all are down or have weight 0");
        }
        Ok(Self { nodes: Arc::new(nodes), trial_seed })
    }

    /// Returns a copy with `update` applied to each node. `update` must not change names.
    pub(crate) fn map_nodes(&self, mut update: impl FnMut(usize, &mut Node)) -> Result<Self> {
        let mut nodes = self.to_vec();
        nodes.iter_mut().enumerate().for_each(|(index, node)| update(index, node));
        Self::from_unique_nodes(nodes, self.trial_seed)
    }

    /// Returns the `TrialSeed` of a synthetic cluster, or `None` for a real cluster.
    pub(crate) fn trial_seed(&self) -> Option<TrialSeed> {
        self.trial_seed
    }

    /// Iterates over the live nodes and their indices.
    pub fn live(&self) -> impl Iterator<Item = (u32, &Node)> + Clone {
        (0..).zip(self.iter()).filter(|(_, node)| node.is_live())
    }

    /// Returns whether all live nodes have the same weight.
    pub fn has_equal_weights(&self) -> bool {
        let mut weights = self.live().map(|(_, node)| node.weight);
        let first_weight = weights.next();
        weights.all(|weight| Some(weight) == first_weight)
    }

    /// Returns each node's fraction of the total live weight, or 0 if the node is not live.
    /// Schemes place keys by these shares.
    pub fn weight_shares(&self) -> Vec<f64> {
        self.compute_shares(|node| node.weight)
    }

    /// Returns each node's fraction of the total live capacity: the baseline for load ratios.
    pub fn fair_shares(&self) -> Vec<f64> {
        self.compute_shares(Node::capacity)
    }

    fn compute_shares(&self, get_value: fn(&Node) -> f64) -> Vec<f64> {
        let total: f64 = self.live().map(|(_, node)| get_value(node)).sum();
        self.iter().map(|node| if node.is_live() { get_value(node) / total } else { 0.0 }).collect()
    }

    /// Returns, for each node, the index of the first node on the same machine.
    pub(crate) fn compute_machine_indices(&self) -> Vec<u32> {
        let mut first_index_by_machine = HashMap::default();
        (0..)
            .zip(self.iter())
            .map(|(index, node)| *first_index_by_machine.entry(node.machine()).or_insert(index))
            .collect()
    }
}

impl Deref for Cluster {
    type Target = [Node];

    fn deref(&self) -> &[Node] {
        &self.nodes
    }
}
