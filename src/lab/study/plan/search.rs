//! Searches for the batch size and wait with the shortest total duration.

use foldhash::HashMap;

use super::scenarios::{PlanCandidate, PlanEvaluator};
use super::tracing::TraceRunner;
use crate::util::error::Result;

/// A `batch_size` is first screened on `step_count.div_ceil(SCREENING_DIVISOR)` steps. Most batch
/// sizes fail the screening, which avoids a full trace.
const SCREENING_DIVISOR: usize = 16;

impl PlanCandidate {
    /// Returns the total duration in seconds, or in steps if `wait` is `None`.
    fn duration(&self) -> f64 {
        (self.trace.steps.len() - 1) as f64 * self.wait.unwrap_or(1.0)
    }
}

/// Returns the candidate with the minimum `duration` among those with no `breaches`, or else the
/// candidate with the smallest `batch_size`.
pub(super) fn find_best_candidate(evaluator: &PlanEvaluator) -> Result<PlanCandidate> {
    let TraceRunner { plan, context, step_work, .. } = evaluator.runner;
    let mut batch_sizes = plan.list_batch_sizes();
    if batch_sizes.len() > 1
        && let Some(failing_size) = find_failing_batch_size(evaluator)
    {
        // Keep a `batch_size` of 1 as the fallback to report if no candidate passes.
        batch_sizes.retain(|&batch_size| batch_size < failing_size.max(2));
    }
    let machine_count = plan.rollout.count_machines(&plan.cluster);
    let traffic_with_rate = plan.traffic.filter(|traffic| traffic.rate.is_some());
    let min_wait = traffic_with_rate.map_or(1.0, |traffic| traffic.wait.unwrap_or(traffic.window));
    let mut best_candidate: Option<PlanCandidate> = None;
    for &batch_size in &batch_sizes {
        let is_last_batch_size = batch_sizes.last() == Some(&batch_size);
        let step_count = machine_count.div_ceil(batch_size);
        let min_duration = (step_count - 1) as f64 * min_wait;
        if best_candidate.as_ref().is_some_and(|best| min_duration > best.duration()) {
            break;
        }
        if !is_last_batch_size {
            let screened_step_count = step_count.div_ceil(SCREENING_DIVISOR);
            context.progress.expect(screened_step_count as f64 * step_work);
            if evaluator.fails_within(batch_size, screened_step_count) {
                continue;
            }
        }
        context.progress.expect((step_count * evaluator.schemes.len()) as f64 * step_work);
        let candidate = match evaluator.evaluate_batch_size(batch_size) {
            // `batch_size` may leave fewer nodes than replicas; try the next smaller size.
            Err(_) if !is_last_batch_size => continue,
            candidate => candidate?,
        };
        let is_better = match &best_candidate {
            // On equal `duration`, prefer the smaller `batch_size`: it remaps less per step.
            Some(best) => candidate.breaches.is_empty() && candidate.duration() <= best.duration(),
            None => candidate.breaches.is_empty() || is_last_batch_size,
        };
        if is_better {
            best_candidate = Some(candidate);
        }
    }
    Ok(best_candidate.expect("the last batch size is always selected if no earlier one is"))
}

/// Returns a batch size at or above which step 1 must exceed `max_origin`: with one replica and no
/// request rate, every read of a flushed or removed machine's keys is a cache miss.
fn find_failing_batch_size(evaluator: &PlanEvaluator) -> Option<usize> {
    let TraceRunner { plan, keys, .. } = evaluator.runner;
    let placement = &evaluator.schemes[0].initial_placement;
    let traffic = plan.traffic.filter(|traffic| traffic.rate.is_none())?;
    // A log may rule out the default scenario.
    if placement.copies() > 1 || evaluator.log.is_some() {
        return None;
    }
    let loads = keys.count_loads(placement).ok()?;
    let loads_by_name: HashMap<_, _> =
        placement.cluster().iter().map(|node| &node.name).zip(&loads.loads).collect();
    let (max_origin, mut cold_load) = (traffic.max_origin?, 0.0);
    let failing_index =
        plan.rollout.list_emptied_machines(&plan.cluster).iter().position(|nodes| {
            let live_nodes = nodes.iter().filter(|node| !node.down);
            cold_load +=
                live_nodes.filter_map(|node| loads_by_name.get(&node.name).copied()).sum::<f64>();
            traffic.compute_origin_multiple(cold_load / loads.total) > max_origin * (1.0 + 1e-9)
        });
    failing_index.map(|index| index + 1)
}
