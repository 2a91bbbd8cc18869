//! The stopping rule that sets a row's trial count when `Sweep::trials` is `None`.

use crate::hashing::scheme::CostEstimate;
use crate::lab::metrics::Measure;

/// The minimum trial count per row, regardless of cost.
pub(super) const MIN_TRIALS: u64 = 10;
/// The trial count before precision is first tested, unless `max_trials` is lower.
const FIRST_ROUND_TRIALS: u64 = 20;
const MAX_TRIALS: u64 = 50_000;
/// The maximum growth factor of the trial count per round, since early estimates are imprecise.
const MAX_GROWTH: f64 = 12.0;

/// The work budget per row, in units of one basic lookup. Work is estimated from the settings
/// alone, so the trial count is deterministic.
const WORK_BUDGET: f64 = 1.6e10;
const WORK_PER_ENTRY: f64 = 20.0;
const WORK_PER_NODE: f64 = 250.0;
const WORK_PER_REGENERATED_KEY: f64 = 5.0;
/// The minimum key count charged for the separate pass that a trial with regenerated keys needs.
const MIN_PASS_KEY_COUNT: f64 = 500_000.0;

/// Returns the maximum trial count of a row that rehashes `regenerated_key_count` of its
/// `key_count` keys in each trial.
pub(super) fn compute_max_trials(
    cost: CostEstimate,
    node_count: usize,
    key_count: f64,
    regenerated_key_count: f64,
) -> u64 {
    let placement_work = cost.entry_count * WORK_PER_ENTRY
        + node_count as f64 * WORK_PER_NODE
        + key_count * cost.nanos_per_key;
    // A trial builds two placements: before and after the change.
    let mut trial_work = 2.0 * placement_work;
    if regenerated_key_count > 0.0 {
        trial_work += regenerated_key_count.max(MIN_PASS_KEY_COUNT) * WORK_PER_REGENERATED_KEY;
    }
    ((WORK_BUDGET / trial_work) as u64).clamp(MIN_TRIALS, MAX_TRIALS)
}

pub(super) fn compute_initial_trial_count(max_trials: u64) -> u64 {
    FIRST_ROUND_TRIALS.min(max_trials)
}

/// Returns the target half-width for `mean`: relative by `precision`, with an absolute minimum.
pub(super) fn compute_target_half_width(measure: Measure, mean: f64, precision: f64) -> f64 {
    match measure {
        Measure::PeakToMean => (precision * (mean - 1.0)).max(1e-3),
        Measure::MovedFraction => (precision * mean).max(1e-5),
        _ => (precision * mean).max(1e-3),
    }
}

/// Returns the total trial count that should shrink the confidence interval by `width_ratio`. Adds
/// a 10% margin, because stopping exactly at the target half-width would bias the mean.
pub(super) fn compute_next_trial_count(completed_trial_count: u64, width_ratio: f64) -> u64 {
    (completed_trial_count as f64 * (1.1 * width_ratio * width_ratio).clamp(1.25, MAX_GROWTH))
        .ceil() as u64
}
