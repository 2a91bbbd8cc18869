//! Thresholds, and the one function that checks them in every open scenario.

use super::log::LogFit;
use super::scenario::{Scenario, ScenarioResult, select_open_results};
use crate::util::error::{Result, bail};

/// The minimum `replica_count` for `Breach::NoQuorum`. Below it, any failure loses the quorum.
const MIN_REPLICAS_FOR_QUORUM: usize = 3;
/// The default `min_agreement`. It is below 1 because server failures and config reloads make even
/// a correct model mispredict some requests.
const DEFAULT_MIN_AGREEMENT: f64 = 0.99;

/// Limits that must hold in every [`Scenario`] that a study's inputs leave open. Start from
/// `Thresholds::default()`, which sets no limit. A study ignores limits on unmeasured metrics.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Thresholds {
    /// The maximum peak-to-mean load: a node's load divided by its fair share.
    pub max_peak: Option<f64>,
    /// The maximum fraction of the load that may be remapped.
    pub max_moved: Option<f64>,
    /// The maximum ratio of a node's load to its fair load before the change or failure.
    pub max_load: Option<f64>,
    /// The minimum hit ratio.
    pub min_hit_ratio: Option<f64>,
    /// The minimum fraction of an access log's requests whose server is predicted. If `None`, 0.99
    /// whenever another limit is set.
    pub min_agreement: Option<f64>,
    /// A plan's maximum origin load, as a multiple of its baseline.
    pub(crate) max_origin: Option<f64>,
    /// The target peak-to-mean load of `Tune`.
    pub(crate) target_peak: Option<f64>,
}

/// A violation of [`Thresholds`] in `scenario`. `mixed_ids` is true if that scenario assumes the
/// HAProxy releases that mix the server id.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are named as in the variants' text")]
pub enum Breach {
    /// The peak-to-mean load `peak` exceeds `limit`.
    #[non_exhaustive]
    Peak { peak: f64, limit: f64, mixed_ids: bool, scenario: Scenario },
    /// The remapped fraction `share` exceeds `limit`.
    #[non_exhaustive]
    Moved { share: f64, limit: f64, mixed_ids: bool, scenario: Scenario },
    /// After plan step `step`, the origin load is `multiple` times its baseline, exceeding `limit`.
    #[non_exhaustive]
    Origin { step: u32, multiple: f64, limit: f64, mixed_ids: bool, scenario: Scenario },
    /// The fraction `share` of the load has no live replica. This breaches any threshold.
    #[non_exhaustive]
    Unserved { share: f64, scenario: Scenario },
    /// The fraction `share` has no quorum, with three or more replicas. This breaches any
    /// threshold.
    #[non_exhaustive]
    NoQuorum { share: f64, scenario: Scenario },
    /// A node has `ratio` times its fair load before the change or failure, exceeding `limit`.
    #[non_exhaustive]
    Load { ratio: f64, limit: f64, scenario: Scenario },
    /// The peak-to-mean load `peak` with tuned weights exceeds the target, `limit`.
    #[non_exhaustive]
    Target { peak: f64, limit: f64, scenario: Scenario },
    /// The hit ratio `hit_ratio` is below `limit`.
    #[non_exhaustive]
    HitRatio { hit_ratio: f64, limit: f64, scenario: Scenario },
    /// The fraction `agreement` of a log's requests went to the predicted server, below `limit`.
    #[non_exhaustive]
    Agreement { agreement: f64, limit: f64 },
}

/// The fields that every [`Breach`] has.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// The flag that sets the limit, without leading dashes; or `unserved` or `no-quorum`.
    pub threshold: &'static str,
    /// The limit.
    pub limit: f64,
    /// The measured value.
    pub value: f64,
    /// The scenario in which `value` was measured.
    pub scenario: Scenario,
}

impl Breach {
    /// Returns the threshold, limit, value and scenario.
    pub fn to_violation(self) -> Violation {
        let (threshold, limit, value, scenario) = match self {
            Self::Peak { peak, limit, scenario, .. } => ("max-peak", limit, peak, scenario),
            Self::Moved { share, limit, scenario, .. } => ("max-moved", limit, share, scenario),
            Self::Origin { multiple, limit, scenario, .. } => {
                ("max-origin", limit, multiple, scenario)
            }
            Self::Unserved { share, scenario } => ("unserved", 0.0, share, scenario),
            Self::NoQuorum { share, scenario } => ("no-quorum", 0.0, share, scenario),
            Self::Load { ratio, limit, scenario } => ("max-load", limit, ratio, scenario),
            Self::Target { peak, limit, scenario } => ("peak", limit, peak, scenario),
            Self::HitRatio { hit_ratio, limit, scenario } => {
                ("min-hit-ratio", limit, hit_ratio, scenario)
            }
            Self::Agreement { agreement, limit } => {
                ("min-agreement", limit, agreement, Scenario::OBSERVED)
            }
        };
        Violation { threshold, limit, value, scenario }
    }
}

impl Violation {
    /// Returns whether `other` violates the same `threshold` by at least the same margin, in a
    /// scenario with fewer assumptions.
    fn is_implied_by(self, other: Self) -> bool {
        self.threshold == other.threshold
            && other.scenario.is_simpler_than(self.scenario)
            && !exceeds_limit((self.value - self.limit).abs(), (other.value - other.limit).abs())
    }
}

/// The main metrics under the HAProxy releases that mix the server id, for a config that does not
/// determine the release.
#[derive(Clone, Debug)]
pub struct MixedIds {
    /// The peak-to-mean load; in a diff, after the change.
    pub peak_to_mean: f64,
    /// The coefficient of variation of the load; in a diff, after the change.
    pub load_cv: f64,
    /// In a diff, the remapped fraction of the load.
    pub moved_fraction: Option<f64>,
    /// The fraction of an access log's proxied requests whose server this placement predicts.
    pub log_agreement: Option<f64>,
}

impl MixedIds {
    /// Returns the metrics of the mixed-id scenario, if `results` include it.
    pub(super) fn from_results(results: &[ScenarioResult], log: Option<&LogFit>) -> Option<Self> {
        let result = results.iter().find(|result| result.scenario == Scenario::MIXED_IDS)?;
        Some(Self {
            peak_to_mean: result.metrics.peak_to_mean?,
            load_cv: result.metrics.load_cv?,
            moved_fraction: result.metrics.moved_fraction,
            log_agreement: log.and_then(|log| log.get_agreement(result.scenario)),
        })
    }
}

impl Thresholds {
    /// Returns whether any limit is set.
    pub(crate) fn has_limit(&self) -> bool {
        let upper_limits =
            [self.max_peak, self.max_moved, self.max_load, self.max_origin, self.target_peak];
        upper_limits.iter().chain([&self.min_hit_ratio, &self.min_agreement]).any(Option::is_some)
    }

    /// Returns the breaches in all `results` that `log` does not rule out, and that of the log's
    /// agreement. Fails if `min_agreement` is above 0 and there is no `log` to check.
    pub(super) fn find_breaches(
        &self,
        results: &[ScenarioResult],
        log: Option<&LogFit>,
    ) -> Result<Vec<Breach>> {
        if let (None, Some(limit)) = (log, self.min_agreement.filter(|&limit| limit > 0.0)) {
            bail!(
                "`min_agreement` is {limit}, but no access log names the server of a request; \
                give such a log with --key-file and --key-format, or drop --min-agreement"
            );
        }
        if !self.has_limit() {
            return Ok(Vec::new());
        }
        let mut breaches = Vec::from_iter(log.and_then(|log| self.check_agreement(log)));
        for result in select_open_results(results, log) {
            for breach in self.check_scenario(result) {
                let violation = breach.to_violation();
                if !breaches.iter().any(|other| violation.is_implied_by(other.to_violation())) {
                    breaches.push(breach);
                }
            }
        }
        Ok(breaches)
    }

    /// Checks the agreement of the scenario that fits `log` best.
    fn check_agreement(&self, log: &LogFit) -> Option<Breach> {
        let agreements = log.scenario_agreements.iter().map(|&(_, agreement)| agreement);
        let agreement = agreements.fold(log.agreement, f64::max);
        let limit = self.min_agreement.unwrap_or(DEFAULT_MIN_AGREEMENT);
        exceeds_limit(limit, agreement).then_some(Breach::Agreement { agreement, limit })
    }

    fn check_scenario(&self, ScenarioResult { scenario, metrics }: ScenarioResult) -> Vec<Breach> {
        let mixed_ids = scenario.is_mixed_ids();
        let find_excess = |value: Option<f64>, limit: Option<f64>| {
            value.zip(limit).filter(|&(value, limit)| exceeds_limit(value, limit))
        };
        let mut breaches = Vec::new();
        if let (Some((step, multiple)), Some(limit)) = (metrics.worst_origin_load, self.max_origin)
            && exceeds_limit(multiple, limit)
        {
            breaches.push(Breach::Origin { step, multiple, limit, mixed_ids, scenario });
        }
        if let Some((peak, limit)) = find_excess(metrics.peak_to_mean, self.max_peak) {
            breaches.push(Breach::Peak { peak, limit, mixed_ids, scenario });
        }
        if let Some((peak, limit)) = find_excess(metrics.peak_to_mean, self.target_peak) {
            breaches.push(Breach::Target { peak, limit, scenario });
        }
        if let Some((ratio, limit)) = find_excess(metrics.peak_to_first, self.max_load) {
            breaches.push(Breach::Load { ratio, limit, scenario });
        }
        if let Some((share, limit)) = find_excess(metrics.moved_fraction, self.max_moved) {
            breaches.push(Breach::Moved { share, limit, mixed_ids, scenario });
        }
        if let Some((hit_ratio, limit)) = metrics.hit_ratio.zip(self.min_hit_ratio)
            && (hit_ratio.is_nan() || exceeds_limit(limit, hit_ratio))
        {
            breaches.push(Breach::HitRatio { hit_ratio, limit, scenario });
        }
        if metrics.unserved_fraction > 0.0 {
            breaches.push(Breach::Unserved { share: metrics.unserved_fraction, scenario });
        }
        if metrics.replica_count >= MIN_REPLICAS_FOR_QUORUM && metrics.no_quorum_fraction > 0.0 {
            breaches.push(Breach::NoQuorum { share: metrics.no_quorum_fraction, scenario });
        }
        breaches
    }
}

/// Returns whether `value` is NaN, or exceeds `limit` by more than rounding error.
pub(super) fn exceeds_limit(value: f64, limit: f64) -> bool {
    value > limit * (1.0 + 1e-12) || value.is_nan()
}
