//! The accumulated trials of one case, and the estimates derived from them.

use super::noise::KeyNoise;
use super::stopping::{self, compute_target_half_width};
use super::{Case, SweepRow};
use crate::catalog::NamedScheme;
use crate::hashing::scheme::{BalanceModel, CostEstimate};
use crate::lab::keys::WeightConcentration;
use crate::lab::metrics::interval::StandardError;
use crate::lab::metrics::tiers::Estimate;
use crate::lab::metrics::{
    Measure, MetricKind, PerMeasure, Statistics, compute_mean, round_significant, theory,
};
use crate::util::error::Error;

/// The source of between-trial variation in the cluster's balance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Variation {
    /// The placement varies, through node names or the trial seed. `shares_keys` is `true` if all
    /// trials reuse one random sample of generated keys.
    Placement { shares_keys: bool },
    /// The keys are regenerated in each trial.
    Keys,
    /// No variation: the scheme ignores node names, and the keys are fixed.
    SameKeys,
    /// No variation: the scheme depends on node names, which are the same in each trial.
    SameNames,
    /// No variation: the scheme ignores node names, and shares are exact.
    Exact,
}

/// The result of one trial.
pub(super) struct SweepTrial {
    pub values: PerMeasure<f64>,
    pub point_count: Option<usize>,
    pub replica_count: usize,
}

pub(super) struct CaseSample<'a> {
    pub case: Case,
    pub scheme: &'a NamedScheme,
    pub cost: CostEstimate,
    pub variation: Variation,
    pub weight_concentration: WeightConcentration,
    /// The upper limit on the trial count.
    pub max_trials: u64,
    /// The total trial count to reach in the next round.
    pub target_trial_count: u64,
    pub trial_values: Vec<PerMeasure<f64>>,
    pub point_count: Option<usize>,
    pub replica_count: usize,
    /// The first error, if the case is unsupported.
    pub failure: Option<Error>,
}

impl CaseSample<'_> {
    pub fn add_trial(&mut self, trial: SweepTrial) {
        if self.trial_values.is_empty() {
            self.point_count = trial.point_count;
            self.replica_count = trial.replica_count;
        }
        self.trial_values.push(trial.values);
    }

    fn is_random(&self) -> bool {
        matches!(self.variation, Variation::Placement { .. } | Variation::Keys)
    }

    pub fn has_distinct_trials(&self) -> bool {
        self.is_random() || self.case.change.is_drawn()
    }

    fn is_variable(&self, measure: Measure) -> bool {
        self.is_random() || measure.is_movement() && self.case.change.is_drawn()
    }

    fn key_noise(&self) -> KeyNoise {
        KeyNoise {
            weight_concentration: self.weight_concentration,
            node_count: self.case.nodes,
            replica_count: self.replica_count,
        }
    }

    /// Returns the value of `measure` in each trial, or only in the first if it cannot vary.
    fn collect_values(&self, measure: Measure) -> Vec<f64> {
        let distinct_trials = if self.is_variable(measure) {
            &self.trial_values[..]
        } else {
            &self.trial_values[..1]
        };
        distinct_trials.iter().map(|trial_values| trial_values[measure]).collect()
    }

    /// Returns the mean and its between-trial standard error, which is `None` for one random
    /// sample.
    fn compute_mean_and_error(&self, measure: Measure) -> (f64, Option<StandardError>) {
        let mut values = self.collect_values(measure);
        if let [value] = values[..] {
            let is_exact = self.variation == Variation::Exact && !self.is_variable(measure);
            return (value, is_exact.then_some(StandardError::from_known(0.0)));
        }
        let is_constant = values.iter().all(|&value| value == values[0]);
        let uses_squares = measure.is_root_mean_square() && !is_constant;
        if uses_squares {
            values.iter_mut().for_each(|value| *value *= *value);
        }
        let mean = compute_mean(&values);
        // If the mean `moved_fraction` is 0, use `ideal_fraction` as the expected value.
        let ideal_fraction = self.trial_values[0][Measure::IdealFraction];
        let expected_value =
            if measure == Measure::MovedFraction && mean == 0.0 { ideal_fraction } else { mean };
        // A load cap suppresses sampling noise, so the variance has no known lower bound.
        let has_min_variance = self.is_random()
            && !self.scheme.scheme.needs_keys_in_order()
            && uses_squares == measure.is_root_mean_square();
        let min_variance = if has_min_variance {
            self.key_noise().compute_min_variance(measure, expected_value)
        } else {
            0.0
        };
        let error = StandardError::from_samples(&values, min_variance);
        if uses_squares {
            (mean.sqrt(), Some(error.scale_by(0.5 / mean.sqrt())))
        } else {
            (mean, Some(error))
        }
    }

    /// Returns the standard error of `mean` that results from reusing one key sample in all trials.
    fn estimate_shared_key_error(&self, measure: Measure, mean: f64) -> StandardError {
        let (Variation::Placement { shares_keys: true }, Some(point_count)) =
            (self.variation, self.point_count)
        else {
            return StandardError::from_known(0.0);
        };
        let MetricKind::Balance { sensitivity } = measure.definition().kind else {
            return StandardError::from_known(0.0);
        };
        let (load_cv, _) = self.compute_mean_and_error(Measure::LoadCv);
        StandardError::from_known(
            sensitivity(mean)
                * self.key_noise().estimate_relative_shared_key_error(point_count, load_cv),
        )
    }

    fn compute_statistics(&self, measure: Measure) -> Statistics {
        let (mean, error) = self.compute_mean_and_error(measure);
        let error = error
            .filter(|_| mean.is_finite())
            .map(|error| error.combine_with(self.estimate_shared_key_error(measure, mean)));
        Statistics::new(
            mean,
            error.map_or(f64::NAN, StandardError::half_width),
            self.collect_values(measure),
        )
    }

    /// Returns the estimate used to rank `measure`, or `None` for a single random placement.
    pub fn estimate_measure(&self, measure: Measure) -> Option<Estimate> {
        let (value, error) = self.compute_mean_and_error(measure);
        let key_error = StandardError::from_known(
            self.key_noise().estimate_single_sample_error(measure, value),
        );
        let is_random_change = measure.is_movement() && self.case.change.is_drawn();
        let error = match (error, self.variation) {
            (Some(error), Variation::SameKeys) => error.combine_with(key_error),
            (Some(error), _) => error.combine_with(self.estimate_shared_key_error(measure, value)),
            (None, Variation::Keys | Variation::SameKeys) if !is_random_change => key_error,
            (None, _) => return None,
        };
        value.is_finite().then_some(Estimate { value, error })
    }

    /// Raises `target_trial_count`, up to `max_trials`, unless the means have reached `precision`.
    pub fn plan_next_round(&mut self, precision: f64) {
        let mut width_ratio = 0.0_f64;
        for measure in Measure::RANKED {
            let (mean, Some(error)) = self.compute_mean_and_error(measure) else { continue };
            let target_half_width = compute_target_half_width(measure, mean, precision);
            let shared_key_error = self.estimate_shared_key_error(measure, mean);
            if error.combine_with(shared_key_error).half_width() > target_half_width {
                // Subtract `shared_key_error` in quadrature. If at most 30% of `target_half_width`
                // remains, compare the between-trial `error` with `target_half_width` instead.
                let error_budget = (target_half_width.powi(2)
                    - shared_key_error.half_width().powi(2))
                .max(0.0)
                .sqrt();
                let error_budget = if error_budget > 0.3 * target_half_width {
                    error_budget
                } else {
                    target_half_width
                };
                width_ratio = width_ratio.max(error.half_width() / error_budget);
            }
        }
        if width_ratio > 1.0 {
            self.target_trial_count =
                stopping::compute_next_trial_count(self.target_trial_count, width_ratio)
                    .min(self.max_trials);
        }
    }

    /// Returns the expected `[load_cv, peak_to_mean]` under ideal hashing, or NaN without a
    /// formula. `is_homogeneous` means that weights are equal and zones do not affect replica
    /// placement.
    fn compute_theoretical_balance(&self, is_homogeneous: bool) -> [f64; 2] {
        let node_count = self.case.nodes;
        let noise_cv = self.trial_values[0][Measure::NoiseCv];
        let mut peak = f64::NAN;
        let exact_cv = match (self.scheme.scheme.balance_model(), self.point_count) {
            (BalanceModel::Perfect, _) if self.replica_count == 1 || is_homogeneous => 0.0,
            (BalanceModel::RandomPoints, Some(point_count))
                if is_homogeneous && self.replica_count == 1 =>
            {
                let cv = theory::compute_ring_cv(node_count, point_count as f64);
                // `compute_ring_peak` ignores sampling noise, so require `noise_cv <= 0.15 * cv`.
                if noise_cv <= 0.15 * cv {
                    peak = theory::compute_ring_peak(
                        node_count,
                        point_count as f64 / node_count as f64,
                    );
                }
                cv
            }
            (BalanceModel::RandomPoints, Some(point_count))
                if is_homogeneous && point_count == node_count =>
            {
                theory::compute_replicated_ring_cv(node_count, self.replica_count)
            }
            _ => f64::NAN,
        };
        [
            theory::add_sampling_noise(
                exact_cv,
                noise_cv,
                self.weight_concentration.herfindahl_index,
            ),
            round_significant(peak),
        ]
    }

    /// Converts the sample to a row without tiers. `fixed_trial_count` is `Sweep::trials`.
    pub fn into_row(
        self,
        fixed_trial_count: Option<u64>,
        precision: f64,
        is_homogeneous: bool,
    ) -> SweepRow {
        let measures = PerMeasure::from_fn(|measure| self.compute_statistics(measure));
        let ranked_statistics = Measure::RANKED.map(|measure| (measure, measures[measure]));
        let is_imprecise = |(measure, statistics): &(Measure, Statistics)| {
            statistics.ci > compute_target_half_width(*measure, statistics.mean, precision)
        };
        let has_intervals =
            ranked_statistics.iter().any(|(_, statistics)| statistics.ci.is_finite());
        let [load_cv_theory, peak_to_mean_theory] =
            self.compute_theoretical_balance(is_homogeneous);
        SweepRow {
            case: self.case,
            trials: fixed_trial_count.unwrap_or(self.trial_values.len() as u64),
            distinct_trials: self.trial_values.len() as u64,
            load_cv_theory,
            peak_to_mean_theory,
            peak_to_mean_tier: None,
            load_cv_tier: None,
            moved_fraction_tier: None,
            precise: (fixed_trial_count.is_none() && has_intervals)
                .then(|| !ranked_statistics.iter().any(is_imprecise)),
            measures,
            draws: self.trial_values,
        }
    }
}
