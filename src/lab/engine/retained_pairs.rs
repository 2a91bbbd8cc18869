//! Computes the movement between two modulo tables from the slot pairs whose keys are not remapped.
//! A change from n to n + 1 nodes has about n² slot pairs, of which only n retain their keys.

use super::histogram::BinWeights;
use super::load_counts::Movement;
use super::move_rule::MoveRule;
use super::slot_pairs::{SlotPairs, gcd};
use crate::hashing::placement::{Lookup, SlotRule, SlotTable};

/// Slot indices in the old table (`before`) and in the new table (`after`).
#[derive(Clone, Default)]
struct SlotIndices {
    before: Vec<u64>,
    after: Vec<u64>,
}

pub(super) struct RetainedSlotPairs<'a> {
    /// The slots of each node, indexed by its new node index.
    slots_by_node: Vec<SlotIndices>,
    is_node_unchanged: &'a [bool],
    /// The slots of all changed nodes.
    changed_slots: SlotIndices,
    old_size: u64,
    new_size: u64,
}

impl<'a> RetainedSlotPairs<'a> {
    /// Returns `None` if `rule.record_flows` is set, the slot rule is not `Modulo`, a table has
    /// replicas, or visiting all bins is no slower
    /// (`bin_count < 20 * old_size` or `count_pairs() >= bin_count`).
    pub fn new_if_cheaper(
        old_table: &SlotTable,
        new_table: &SlotTable,
        rule: &'a MoveRule,
    ) -> Option<Self> {
        let bin_count = SlotPairs::from_tables(old_table, new_table).bin_count();
        let old_size = old_table.slots().len() as u64;
        let new_size = new_table.slots().len() as u64;
        if rule.record_flows || old_table.rule() != SlotRule::Modulo || bin_count < 20 * old_size {
            return None;
        }
        if old_table.copies() > 1 || new_table.copies() > 1 {
            return None;
        }
        let is_node_unchanged = rule.unchanged_after();
        let mut slots_by_node = vec![SlotIndices::default(); is_node_unchanged.len()];
        let mut changed_slots = SlotIndices::default();
        for (slot, &holder) in (0..).zip(old_table.slots()) {
            let node_index = rule.get_old_machine(holder);
            if let Some(slots) = slots_by_node.get_mut(node_index) {
                slots.before.push(slot);
            }
            if is_node_unchanged.get(node_index) != Some(&true) {
                changed_slots.before.push(slot);
            }
        }
        for (slot, &holder) in (0..).zip(new_table.slots()) {
            let node_index = rule.get_new_machine(holder);
            slots_by_node[node_index].after.push(slot);
            if !is_node_unchanged[node_index] {
                changed_slots.after.push(slot);
            }
        }
        let retained_pairs =
            Self { slots_by_node, is_node_unchanged, changed_slots, old_size, new_size };
        (retained_pairs.count_pairs() < bin_count).then_some(retained_pairs)
    }

    /// Returns the number of slot pairs that `compute_movement` visits.
    pub fn count_pairs(&self) -> u64 {
        let slot_groups = self.slots_by_node.iter().chain([&self.changed_slots]);
        slot_groups.map(|slots| slots.before.len() as u64 * slots.after.len() as u64).sum()
    }

    pub fn compute_movement(&self, weights: &impl BinWeights) -> Movement {
        let Self { old_size, new_size, .. } = *self;
        // The Chinese remainder theorem gives the bin of a slot pair, if the pair can occur.
        let divisor = gcd(old_size, new_size);
        let modulus = new_size / divisor;
        let inverse = (0..modulus).find(|n| n * (old_size / divisor) % modulus == 1).unwrap_or(0);
        let sum_pair_weights = |slots: &SlotIndices| {
            let mut sum = 0;
            for &old_slot in &slots.before {
                for &new_slot in &slots.after {
                    let offset = (new_slot + new_size - old_slot % new_size) % new_size;
                    if offset.is_multiple_of(divisor) {
                        sum += weights.get_weight(
                            old_slot + old_size * (offset / divisor * inverse % modulus),
                        );
                    }
                }
            }
            sum
        };
        let mut retained_weight = 0;
        let mut retained_on_unchanged = 0;
        for (slots, &is_unchanged) in self.slots_by_node.iter().zip(self.is_node_unchanged) {
            let weight = sum_pair_weights(slots);
            retained_weight += weight;
            retained_on_unchanged += if is_unchanged { weight } else { 0 };
        }

        let old_slot_weights = weights.sum_by_remainder(old_size as usize);
        let new_slot_weights = weights.sum_by_remainder(new_size as usize);
        let sum_slot_weights = |slots: &[u64], slot_weights: &[u128]| -> u128 {
            slots.iter().map(|&slot| slot_weights[slot as usize]).sum()
        };
        let total_weight: u128 = old_slot_weights.iter().sum();
        let changed_node_weight = sum_slot_weights(&self.changed_slots.before, &old_slot_weights)
            + sum_slot_weights(&self.changed_slots.after, &new_slot_weights)
            - sum_pair_weights(&self.changed_slots);
        let moved_between_unchanged = total_weight - changed_node_weight - retained_on_unchanged;
        Movement {
            moved: total_weight - retained_weight,
            moved_between_unchanged,
            flows: Vec::new(),
        }
    }
}
