//! [`MoveRule`], which classifies a key as remapped or not from its old and new holders.

use super::load_counts::{Movement, NodeFlow};
use crate::hashing::cluster::{Cluster, Node, NodeMatching};

/// The effect of a change on keys with a given pair of old and new holder sets. The default value
/// means that the keys are not remapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Move {
    /// Number of replicas assigned to a node that did not hold the key.
    pub replica_count: u16,
    is_between_unchanged: bool,
    from: u32,
    to: u32,
}

/// Classifies moves: a key is remapped if it is assigned to a machine that did not hold it. An
/// unassigned key uses the sentinel index `cluster.len()`, which is treated as a separate machine.
#[derive(Clone)]
pub(crate) struct MoveRule {
    /// Machine index of each old node, or `REMOVED`.
    old_machines: Vec<u32>,
    /// Machine index of each new node. A machine's index is that of its first node.
    new_machines: Vec<u32>,
    /// Per old node, whether its machine's [`MachineConfig`] is unchanged.
    unchanged_before: Vec<bool>,
    unchanged_after: Vec<bool>,
    pub record_flows: bool,
}

/// The properties that must be equal before and after a change for a machine to be unchanged.
#[derive(Clone, Copy, Default, PartialEq)]
struct MachineConfig {
    node_count: u32,
    weight: f64,
    down_count: u32,
}

impl MachineConfig {
    fn add(&mut self, node: &Node) {
        self.node_count += 1;
        self.weight += node.weight;
        self.down_count += u32::from(node.down);
    }
}

const REMOVED: u32 = u32::MAX;

impl MoveRule {
    pub fn new(
        before: &Cluster,
        after: &Cluster,
        matching: &NodeMatching,
        record_flows: bool,
    ) -> Self {
        let sentinel_index = after.len() as u32;
        let mut old_configs = vec![MachineConfig::default(); after.len()];
        let mut new_configs = old_configs.clone();
        let mut old_machines = Vec::with_capacity(before.len() + 1);
        for (old_index, node) in before.iter().enumerate() {
            let machine_index = matching.get_old_machine_id(old_index);
            machine_index.inspect(|&machine_index| old_configs[machine_index as usize].add(node));
            old_machines.push(machine_index.unwrap_or(REMOVED));
        }
        old_machines.push(sentinel_index);
        let mut new_machines = Vec::with_capacity(after.len() + 1);
        for (new_index, node) in after.iter().enumerate() {
            let machine_index = matching.get_new_machine_id(new_index);
            new_configs[machine_index as usize].add(node);
            new_machines.push(machine_index);
        }
        new_machines.push(sentinel_index);
        let is_unchanged = |&machine_index: &u32| {
            machine_index < sentinel_index
                && old_configs[machine_index as usize] == new_configs[machine_index as usize]
        };
        let unchanged_before = old_machines.iter().map(is_unchanged).collect();
        let unchanged_after = new_machines.iter().map(is_unchanged).collect();
        Self { old_machines, new_machines, unchanged_before, unchanged_after, record_flows }
    }

    #[inline]
    fn clamp_old_index(&self, holder: u32) -> usize {
        (holder as usize).min(self.old_machines.len() - 1)
    }

    /// Returns `holder` as an index into `new_machines`, clamped to the sentinel index.
    #[inline]
    fn clamp_new_index(&self, holder: u32) -> usize {
        (holder as usize).min(self.new_machines.len() - 1)
    }

    /// Returns the machine index of the new holder `holder`.
    #[inline]
    pub(super) fn get_new_machine(&self, holder: u32) -> usize {
        self.new_machines[self.clamp_new_index(holder)] as usize
    }

    /// Returns the machine index of the old holder `holder`, or `REMOVED` if the machine was
    /// removed.
    #[inline]
    pub(super) fn get_old_machine(&self, holder: u32) -> usize {
        self.old_machines[self.clamp_old_index(holder)] as usize
    }

    /// Returns, per new node, whether its machine's [`MachineConfig`] is unchanged.
    pub(super) fn unchanged_after(&self) -> &[bool] {
        &self.unchanged_after
    }

    /// Returns whether the old holder `before` and the new holder `after` are on the same machine.
    #[inline]
    pub fn is_same_machine(&self, before: u32, after: u32) -> bool {
        self.get_old_machine(before) == self.get_new_machine(after)
    }

    #[inline]
    pub(super) fn classify_single_move(&self, before: u32, after: u32) -> Move {
        let from = self.clamp_old_index(before);
        let to = self.clamp_new_index(after);
        let is_moved = !self.is_same_machine(before, after);
        let is_between_unchanged =
            is_moved & self.unchanged_before[from] & self.unchanged_after[to];
        Move {
            replica_count: is_moved.into(),
            is_between_unchanged,
            from: from as u32,
            to: to as u32,
        }
    }

    #[inline]
    pub(super) fn classify_move(&self, before: &[u32], after: &[u32]) -> Move {
        if let (&[before], &[after]) = (before, after) {
            return self.classify_single_move(before, after);
        }
        let mut replica_count = 0;
        for &new_holder in after {
            replica_count += u16::from(
                !before.iter().any(|&old_holder| self.is_same_machine(old_holder, new_holder)),
            );
        }
        Move { replica_count, ..Move::default() }
    }

    /// Returns whether a key with old holders `before` and new holders `after` is remapped.
    pub fn is_remapped(&self, before: &[u32], after: &[u32]) -> bool {
        self.classify_move(before, after).replica_count > 0
    }

    #[inline]
    pub(super) fn record_move(&self, key_move: Move, amount: u128, movement: &mut Movement) {
        movement.moved += amount * u128::from(key_move.replica_count);
        movement.moved_between_unchanged += amount * u128::from(key_move.is_between_unchanged);
        if self.record_flows && key_move.replica_count > 0 && amount > 0 {
            movement.add_flow(NodeFlow { from: key_move.from, to: key_move.to, amount });
        }
    }
}
