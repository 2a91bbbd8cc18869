//! The [`Scheme`] trait.

use crate::hashing::cluster::Cluster;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::Placement;
use crate::util::error::{Result, unsupported};

/// An algorithm that builds a [`Placement`] for any cluster. Only `key_map` and `place` are
/// required.
pub trait Scheme: Send + Sync {
    /// Returns the mapping from keys to positions. Store a custom [`Hash`](crate::Hash) in the
    /// scheme and clone it here, because each new instance is treated as a different function.
    fn key_map(&self) -> KeyMap;

    /// Builds a placement for `cluster`. Returns an [`Unsupported`] error if the scheme does not
    /// support the cluster.
    ///
    /// [`Unsupported`]: crate::ErrorKind::Unsupported
    #[doc(alias = "build_placement")]
    fn place(&self, cluster: &Cluster) -> Result<Placement>;

    /// Builds a placement for `cluster`, with capacity for up to `max_nodes` nodes.
    #[doc(alias = "place_with_capacity")]
    fn place_to_grow(&self, cluster: &Cluster, max_nodes: usize) -> Result<Placement> {
        let _ = max_nodes;
        self.place(cluster)
    }

    /// Returns `false` if [`place_to_grow`](Self::place_to_grow) ignores `max_nodes`. That is not
    /// known of a custom scheme, which has the default `depends_on`.
    #[doc(hidden)]
    fn uses_max_nodes(&self) -> bool {
        self.depends_on() == DependsOn::Trial
    }

    /// Builds a placement for the changed cluster `after`. `before` is a placement built by this
    /// scheme: a stateful scheme derives the result from it, and a stateless one may use it as a
    /// cache.
    #[doc(alias = "update_placement")]
    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let _ = before;
        self.place(after)
    }

    /// Returns `true` if the scheme applies several edits as one batch, instead of computing a
    /// placement after each edit.
    #[doc(alias = "batches_edits")]
    fn takes_edits_together(&self) -> bool {
        false
    }

    /// Returns an error if the scheme can compute the shares of `cluster`, but cannot look up the
    /// node of an individual key.
    #[doc(alias = "check_lookup_supported")]
    fn check_locates(&self, cluster: &Cluster) -> Result<()> {
        let _ = cluster;
        Ok(())
    }

    /// Estimates the size and lookup cost of a placement for `cluster`, without building it.
    #[doc(hidden)]
    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate { entry_count: cluster.len() as f64, nanos_per_key: 10.0 })
    }

    /// Returns the cost of allocating tokens for `cluster`, as the number of ring points with the
    /// same build time. Returns 0 if tokens are random.
    #[doc(hidden)]
    fn token_allocation_cost(&self, cluster: &Cluster) -> f64 {
        let _ = cluster;
        0.0
    }

    /// Returns the maximum points per unit of weight that the emulated system accepts for
    /// `cluster`, or `None` if it has no limit.
    #[doc(hidden)]
    fn max_points_per_weight(&self, cluster: &Cluster) -> Option<f64> {
        let _ = cluster;
        None
    }

    /// Returns the inputs that can make the placements of two trials differ.
    #[doc(hidden)]
    fn depends_on(&self) -> DependsOn {
        DependsOn::Trial
    }

    /// Returns `true` if placements [depend on the order](Placement::depends_on_order) of the keys.
    #[doc(hidden)]
    fn needs_keys_in_order(&self) -> bool {
        false
    }

    /// Returns the theoretical model of the scheme's balance under ideal hashing.
    #[doc(hidden)]
    fn balance_model(&self) -> BalanceModel {
        BalanceModel::None
    }

    /// Returns warnings that affect how to interpret the results for `cluster`. `before` is the
    /// cluster before the change, if any.
    fn caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        let _ = (before, cluster);
        Vec::new()
    }

    /// Returns a placement that maps each key to its failover node under `placement`, or `None` if
    /// that requires one rebuild per failed node.
    #[doc(alias = "failover_placement")]
    fn successors(&self, placement: &Placement) -> Option<Placement> {
        let _ = placement;
        None
    }
}

/// The estimated size and cost of a placement, used for limit checks and progress estimates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CostEstimate {
    /// Number of points or table entries.
    pub entry_count: f64,
    /// Approximate time to count one key, in nanoseconds. 0 for `Shape::Arcs`, whose cost is
    /// proportional to `entry_count`.
    pub nanos_per_key: f64,
}

/// The inputs that a scheme's placements depend on. Each variant includes the previous ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DependsOn {
    /// The order and weights of the nodes.
    Order,
    /// The inputs of `Order`, and the node names.
    Names,
    /// The inputs of `Names`, and the trial index.
    Trial,
}

/// A theoretical model of a scheme's load distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BalanceModel {
    /// Each node gets exactly its fair share of the positions.
    Perfect,
    /// A ring of uniformly random points, each of which owns one adjacent arc.
    RandomPoints,
    /// The scheme has no closed-form load distribution.
    None,
}

/// Returns the indices of the live nodes, or an `Unsupported` error if their weights differ.
pub(crate) fn collect_unweighted_nodes(cluster: &Cluster) -> Result<Vec<u32>> {
    if !cluster.has_equal_weights() {
        unsupported!("the scheme supports no weights, but the nodes have unequal weights");
    }
    Ok(cluster.live().map(|(index, _)| index).collect())
}
