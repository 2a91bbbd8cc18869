//! Weighted round robin and least connections.

use crate::hashing::cluster::Cluster;

/// Selects the live nodes in rotation, in proportion to their weights.
pub(super) struct RoundRobin {
    live_nodes: Vec<u32>,
    next_index: usize,
    /// With unequal weights, the nodes by their next deadline, and each node's selection count.
    deadlines: Option<(NodeQueue, Vec<f64>)>,
}

impl RoundRobin {
    pub fn new(cluster: &Cluster) -> Self {
        // Starting at half a period spreads the selections of a heavy node evenly.
        let create_deadlines = || (NodeQueue::new(cluster, |_| 0.5), vec![0.5; cluster.len()]);
        Self {
            live_nodes: cluster.live().map(|(index, _)| index).collect(),
            next_index: 0,
            deadlines: (!cluster.has_equal_weights()).then(create_deadlines),
        }
    }

    #[inline]
    pub fn select_node(&mut self) -> u32 {
        if let Some((queue, selection_counts)) = &mut self.deadlines {
            let node = queue.select_node();
            selection_counts[node as usize] += 1.0;
            queue.set_load(node, selection_counts[node as usize]);
            return node;
        }
        let node = self.live_nodes[self.next_index];
        self.next_index =
            if self.next_index + 1 == self.live_nodes.len() { 0 } else { self.next_index + 1 };
        node
    }
}

/// A priority queue of the live nodes, by load per unit of weight, then by the time of their last
/// selection, then by index.
pub(super) struct NodeQueue {
    /// Each node's weight, or 0 if it is not live.
    weights: Vec<f64>,
    last_selections: Vec<u64>,
    selection_count: u64,
    /// A tournament tree of packed sort keys. Entry 1 is the root, and the second half the leaves.
    tree: Vec<u128>,
}

/// The bits of a sort key that hold the node index, enough for `limits::NODES`.
const NODE_BITS: u32 = 20;

impl NodeQueue {
    pub fn new(cluster: &Cluster, get_load: impl Fn(usize) -> f64) -> Self {
        let weights = cluster.iter().map(|node| if node.is_live() { node.weight } else { 0.0 });
        let mut queue = Self {
            weights: weights.collect(),
            last_selections: vec![0; cluster.len()],
            selection_count: 0,
            tree: vec![u128::MAX; 2 * cluster.len()],
        };
        (0..cluster.len()).for_each(|node| queue.set_load(node as u32, get_load(node)));
        queue
    }

    /// Returns the highest-priority node. Its new `last_selections` entry takes effect at the next
    /// `set_load` for that node.
    pub fn select_node(&mut self) -> u32 {
        let node = self.tree[1] as u32 & ((1 << NODE_BITS) - 1);
        self.selection_count += 1;
        self.last_selections[node as usize] = self.selection_count;
        node
    }

    /// Updates the priority of `node`. Does nothing if it is not a live node.
    pub fn set_load(&mut self, node: u32, load: f64) {
        let Some(weight) = self.weights.get(node as usize).filter(|&&weight| weight > 0.0) else {
            return;
        };
        // The bits of a non-negative `f64` have the same order as its value.
        let tie_breaker = self.last_selections[node as usize] << NODE_BITS | u64::from(node);
        let mut sort_key = u128::from((load / weight).to_bits()) << 64 | u128::from(tie_breaker);
        let mut index = self.weights.len() + node as usize;
        while index > 1 {
            self.tree[index] = sort_key;
            sort_key = sort_key.min(self.tree[index ^ 1]);
            index /= 2;
        }
        self.tree[1] = sort_key;
    }
}
