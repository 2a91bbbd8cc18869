//! Output types of the engine: node loads and remapped key weight.

/// The counts of one job, in units of `Keys::weight_unit`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoadCounts {
    /// Load per node, including all replicas. The last element is the unassigned load.
    pub loads: Vec<u128>,
    /// One [`Movement`] per element of `Job::comparisons`.
    pub movements: Vec<Movement>,
}

/// The load remapped by one change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Movement {
    /// Total weight of the replicas assigned to a node that did not hold the key before.
    pub moved: u128,
    /// The portion of `moved` that is remapped between unchanged nodes.
    pub moved_between_unchanged: u128,
    /// Load per node pair, sorted by `(from, to)`. Empty unless `record_flows` is set.
    pub flows: Vec<NodeFlow>,
}

/// Load remapped from one node to another. An index equal to the node count means "no node".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeFlow {
    /// Index of the source node in the old cluster.
    pub from: u32,
    /// Index of the destination node in the new cluster.
    pub to: u32,
    /// Remapped load, in units of `Keys::weight_unit`.
    pub amount: u128,
}

impl LoadCounts {
    #[inline]
    pub(super) fn add_load(&mut self, holder: u32, amount: u128) {
        let unassigned_index = self.loads.len() - 1;
        self.loads[unassigned_index.min(holder as usize)] += amount;
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.loads.iter_mut().zip(other.loads).for_each(|(load, other_load)| *load += other_load);
        for (movement, other_movement) in self.movements.iter_mut().zip(other.movements) {
            movement.moved += other_movement.moved;
            movement.moved_between_unchanged += other_movement.moved_between_unchanged;
            movement.flows.extend(other_movement.flows);
        }
    }

    pub(super) fn finalize(mut self) -> Self {
        self.movements.iter_mut().for_each(Movement::merge_flows);
        self
    }
}

impl Movement {
    pub(super) fn add_flow(&mut self, flow: NodeFlow) {
        if self.flows.len() == self.flows.capacity() {
            self.merge_flows();
            self.flows.reserve(1024.max(3 * self.flows.len()));
        }
        self.flows.push(flow);
    }

    fn merge_flows(&mut self) {
        self.flows.sort_unstable_by_key(|flow| u64::from(flow.from) << 32 | u64::from(flow.to));
        self.flows.dedup_by(|next, previous| {
            let is_same_pair = next.from == previous.from && next.to == previous.to;
            if is_same_pair {
                previous.amount += next.amount;
            }
            is_same_pair
        });
    }
}
