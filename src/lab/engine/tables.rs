//! Computes the loads and movement of slot tables from the weight of each slot pair.

use super::histogram::BinWeights;
use super::load_counts::{LoadCounts, Movement};
use super::move_rule::MoveRule;
use super::retained_pairs::RetainedSlotPairs;
use super::slot_pairs::SlotPairs;
use super::strategy::{CountingStrategy, PlannedJob};
use crate::hashing::placement::{Lookup, SlotTable};

/// Computes the counts of `planned_job` that use [`CountingStrategy::Histogram`]. `get_histogram`
/// maps a requested layout to bin weights that cover it, and the actual layout of those weights.
pub(super) fn count_by_histogram<W: BinWeights>(
    planned_job: &PlannedJob,
    get_histogram: impl Fn(SlotPairs) -> (SlotPairs, W),
    counts: &mut LoadCounts,
) {
    if let CountingStrategy::Histogram { pairs, before, .. } = planned_job.load_strategy {
        let (layout, weights) = get_histogram(pairs);
        let slot_weights = layout.sum_by_slot(before.slots().len(), &weights);
        for (slot, weight) in slot_weights.into_iter().enumerate() {
            before.get_holders(slot).iter().for_each(|&holder| counts.add_load(holder, weight));
        }
    }
    for (change_index, strategy) in planned_job.change_strategies.iter().enumerate() {
        let CountingStrategy::Histogram { pairs, before, after } = *strategy else { continue };
        let rule = &planned_job.job.comparisons[change_index].rule;
        let (layout, weights) = get_histogram(pairs);
        counts.movements[change_index] =
            match RetainedSlotPairs::new_if_cheaper(before, after, rule) {
                Some(retained_pairs) => retained_pairs.compute_movement(&weights),
                None => visit_all_bins(before, after, rule, layout, &weights),
            };
    }
}

fn visit_all_bins(
    before: &SlotTable,
    after: &SlotTable,
    rule: &MoveRule,
    layout: SlotPairs,
    weights: &impl BinWeights,
) -> Movement {
    let mut movement = Movement::default();
    let (old_slots, new_slots) = (before.slots(), after.slots());
    let has_replicas = before.copies() > 1 || after.copies() > 1;
    layout.for_each_bin(old_slots.len(), weights, |old_slot, other_slot, weight| {
        // If `old_slots` and `new_slots` have equal lengths, `other_slot` may index a third
        // table that shares `layout`.
        let new_slot = if old_slots.len() == new_slots.len() { old_slot } else { other_slot };
        rule.record_move(
            match has_replicas {
                true => {
                    rule.classify_move(before.get_holders(old_slot), after.get_holders(new_slot))
                }
                false => rule.classify_single_move(old_slots[old_slot], new_slots[new_slot]),
            },
            weight,
            &mut movement,
        );
    });
    movement
}
