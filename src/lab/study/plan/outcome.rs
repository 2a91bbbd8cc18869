//! The result types of a plan.

use super::rollout::Order;
use crate::lab::study::{Breach, Caveat, KeysId, ScenarioResult};

/// The cost of a plan. With replication, moved, cold and stale load are fractions of all replicas.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanOutcome {
    /// The metrics of each step, in order.
    pub steps: Vec<PlanStep>,
    /// The remapped fraction of the load, summed over the steps. It can exceed 1.
    pub total_moved: f64,
    /// The fraction of the load whose final node differs from its initial node.
    pub net_moved: f64,
    /// The fraction of the load that is remapped in two or more steps.
    pub moved_again: f64,
    /// The fraction of the load that is remapped and ends on its initial node.
    pub returned: f64,
    /// The maximum peak-to-mean load over all steps.
    pub worst_peak: f64,
    /// The number of machines per batch, or `None` for [`Rollout::Steps`](super::Rollout::Steps).
    pub batch: Option<usize>,
    /// The interval between steps, in seconds. If `None`, caches warm fully before each step.
    pub wait: Option<f64>,
    /// Whether `batch` or `wait` was chosen by search, and the result satisfies `max_origin`.
    pub is_found: bool,
    /// The limit on the origin load, as a multiple of its baseline.
    pub max_origin: Option<f64>,
    /// The scheme specification string.
    pub spec: String,
    /// The number of replicas per key.
    pub replicas: usize,
    /// The identifier of the key set.
    pub keys: KeysId,
    /// The origin load as a time series, until `recovery_time` after the last step. Empty if there
    /// is no request rate, or if there are several steps and `wait` is `None`.
    pub origin: Vec<OriginLoad>,
    /// The seconds from the last step until cold misses add at most 5% of the origin's baseline
    /// load, and at most 10% of the cold-miss load right after that step. `None` without a request
    /// rate.
    pub recovery_time: Option<f64>,
    /// Whether `batch` or `wait` was searched for. If `is_found` is false, no candidate met the
    /// thresholds, and the outcome describes the candidate with the smallest `batch`.
    pub is_searched: bool,
    /// Whether warm-up times are computed from a key file. If the file is only a sample of the
    /// cached keys, the times are underestimates.
    pub is_timed_on_key_file: bool,
    /// The exceeded thresholds, each reported at the step where its metric is highest.
    pub breaches: Vec<Breach>,
    /// Rollouts to the same cluster with less cold load and no larger outage.
    pub alternatives: Vec<AlternativeRollout>,
    /// The highest value of each metric over the steps, in each scenario.
    pub scenarios: Vec<ScenarioResult>,
    /// Caveats on the metrics, including each scenario that changes a metric.
    pub caveats: Vec<Caveat>,
    /// Notes on how to interpret the results.
    pub notes: Vec<String>,
}

/// The metrics of one step of a plan. Loads are fractions of the total load.
#[derive(Clone, Debug)]
pub struct PlanStep {
    /// The 1-based step number.
    pub step: u32,
    /// The load that is remapped to another node.
    pub moved_fraction: f64,
    /// The load routed to a machine that has not cached its keys since the last flush.
    pub cold_fraction: f64,
    /// The load routed back to a machine that cached its keys earlier and has missed writes since.
    pub stale_fraction: f64,
    /// The maximum ratio of a node's load to its fair share.
    pub peak_to_mean: f64,
    /// The fraction of reads that reach the origin immediately after the step.
    pub miss_ratio: Option<f64>,
    /// `miss_ratio` divided by the baseline miss ratio.
    pub origin_multiple: Option<f64>,
    /// The maximum ratio of a node's load to its fair share in the initial cluster. A key's reads
    /// are spread over its live replicas.
    pub peak_to_first: f64,
    /// The maximum load that is remapped to a single node.
    pub largest_intake: f64,
    /// The load whose keys have no live replica. If `replicas >= 2`, a replica whose cache this
    /// step empties counts as down.
    pub unserved_fraction: f64,
    /// The load whose keys have no live majority of replicas, counted as in `unserved_fraction`.
    pub no_quorum_fraction: f64,
    /// The load for which more than one replica is remapped or flushed.
    #[doc(alias = "multi_replica_fraction")]
    pub several_copies_fraction: f64,
    /// A description of the step's edits.
    pub action: String,
}

/// The origin load, averaged over the window that starts at `time`.
#[derive(Clone, Debug)]
pub struct OriginLoad {
    /// The time since the first step, in seconds.
    pub time: f64,
    /// The origin load as a multiple of its baseline.
    pub origin_multiple: f64,
}

/// A rollout to the same final cluster whose total cold load is below 75% of the plan's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AlternativeRollout {
    /// The new machines take the node names of the old ones, so that no key is remapped.
    KeepNames {
        /// The cold load, summed over the steps.
        cold_fraction: f64,
        /// The `cold_fraction` of the original plan.
        baseline_cold_fraction: f64,
    },
    /// The same machines are replaced in another order or batch size.
    Reorder {
        /// The order of additions and removals.
        order: Order,
        /// The number of machines per batch.
        batch_size: usize,
        /// The cold load, summed over the steps.
        cold_fraction: f64,
        /// The `cold_fraction` of the original plan.
        baseline_cold_fraction: f64,
        /// The highest cold load of one step.
        max_step_cold: f64,
    },
}

/// Returns the number and value of the first step that maximizes `metric`. NaN ranks highest.
pub(super) fn find_worst_step(steps: &[PlanStep], metric: impl Fn(&PlanStep) -> f64) -> (u32, f64) {
    let values = steps.iter().rev().map(|step| (step.step, metric(step)));
    values.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).unwrap_or_default()
}
