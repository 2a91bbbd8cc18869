//! Alternative rollouts that reach a plan's final cluster with less cold load.

use super::outcome::{AlternativeRollout, PlanStep, find_worst_step};
use super::rollout::{ORDERS, Order, Rollout};
use super::settings::Plan;
use super::trace::Trace;
use crate::util::error::Result;

/// An alternative is reported if its total `cold_fraction` is below this fraction of the plan's.
const MAX_COLD_RATIO: f64 = 0.75;
/// Other `Order`s are traced only if the step count times `unit_count` is at most this value.
const MAX_WORK_FOR_ORDERS: f64 = 3e7;

/// Returns rollouts to the same final cluster whose total `cold_fraction` is below `MAX_COLD_RATIO`
/// times that of `baseline`. `unit_count` is the number of keys or ring points. `trace_rollout` takes a
/// batch size and a [`max_cold_fraction`](super::rollout_steps::RolloutSteps::max_cold_fraction).
pub(super) fn find_alternatives(
    plan: &Plan,
    baseline: &Trace,
    batch_size: usize,
    unit_count: usize,
    trace_rollout: impl Fn(&Rollout, usize, f64) -> Result<Trace>,
) -> Vec<AlternativeRollout> {
    let Plan { rollout, cluster, .. } = plan;
    let Rollout::Replace(final_cluster, plan_order) = rollout else { return Vec::new() };
    let sum_cold_fractions =
        |trace: &Trace| trace.steps.iter().map(|step| step.cold_fraction).sum::<f64>();
    let cold_threshold = MAX_COLD_RATIO * sum_cold_fractions(baseline);
    let mut alternatives = Vec::new();
    if let Some(removed_nodes) = rollout.find_renamed_nodes(cluster) {
        let cold_fraction =
            removed_nodes.iter().filter_map(|node| baseline.initial_shares.get(&node.name)).sum();
        alternatives.extend((cold_fraction < cold_threshold).then_some(
            AlternativeRollout::KeepNames {
                cold_fraction,
                baseline_cold_fraction: sum_cold_fractions(baseline),
            },
        ));
    }

    let mut candidates = Vec::new();
    if (baseline.steps.len() * unit_count) as f64 <= MAX_WORK_FOR_ORDERS {
        let other_orders = ORDERS.iter().filter(|entry| entry.1 != *plan_order);
        candidates.extend(other_orders.map(|entry| (entry.1, batch_size)));
    }
    // If `list_batch_sizes` has several entries, the search has already tried larger batches.
    if plan.list_batch_sizes().len() == 1 {
        candidates.push((Order::AddFirst, rollout.count_machines(cluster)));
    }
    for (order, batch_size) in candidates {
        let Ok(candidate_trace) = trace_rollout(
            &Rollout::Replace(final_cluster.clone(), order),
            batch_size,
            cold_threshold,
        ) else {
            continue;
        };
        if sum_cold_fractions(&candidate_trace) < cold_threshold
            && !has_larger_outage(&candidate_trace, baseline)
        {
            let max_step_cold =
                find_worst_step(&candidate_trace.steps, |step| step.cold_fraction).1;
            alternatives.push(AlternativeRollout::Reorder {
                order,
                batch_size,
                cold_fraction: sum_cold_fractions(&candidate_trace),
                baseline_cold_fraction: sum_cold_fractions(baseline),
                max_step_cold,
            });
            break;
        }
    }
    alternatives
}

/// Returns whether some step of `trace` leaves more load unserved, or without a quorum, than any
/// step of `baseline`.
fn has_larger_outage(trace: &Trace, baseline: &Trace) -> bool {
    let metrics: [fn(&PlanStep) -> f64; 2] =
        [|step| step.unserved_fraction, |step| step.no_quorum_fraction];
    metrics.into_iter().any(|metric| {
        find_worst_step(&trace.steps, metric).1 > find_worst_step(&baseline.steps, metric).1
    })
}
