//! Regression of the peak-to-mean load against ring size.
//!
//! A ring's load variance is inversely proportional to its point count, and the variance from key
//! sampling is constant. `(peak - 1)²` is therefore nearly linear in `1 / ring_size`, so rings of
//! every size near the solution contribute to the estimate.

use crate::lab::metrics::compute_percentile;
use crate::lab::study::thresholds::exceeds_limit;

/// The `confidence` quantile of the peak-to-mean load over rings of one size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub ring_size: f64,
    pub ring_count: f64,
    /// The quantile minus 1.
    pub excess: f64,
    /// The relative standard error of `excess`, times the square root of `ring_count`.
    pub relative_deviation: f64,
}

impl Observation {
    pub fn new(ring_size: u64, peaks: &[f64], confidence: f64) -> Self {
        let mut peaks = spread_ties(peaks);
        let ring_count = peaks.len() as f64;
        let excess = compute_percentile(&mut peaks, confidence) - 1.0;
        // A quantile's standard error is that of its rank times the slope of the quantile function.
        let rank_error = (confidence * (1.0 - confidence) / ring_count).sqrt();
        let low = (confidence - 3.0 * rank_error).max(0.0);
        let high = (confidence + 3.0 * rank_error).min(1.0);
        let slope = (compute_percentile(&mut peaks, high) - compute_percentile(&mut peaks, low))
            / (high - low);
        // With few keys, `peaks` are discrete and `slope` may be 0, hence the lower bound of 0.1.
        let relative_deviation = (slope * rank_error / excess * ring_count.sqrt()).max(0.1);
        Self { ring_size: ring_size as f64, ring_count, excess, relative_deviation }
    }
}

/// Returns `peaks` with each run of equal values spread evenly down to the next lower value. Loads
/// of unweighted keys are integers, whose quantile would otherwise be a step function of the size.
/// The fraction of `peaks` at or below each of their values is unchanged.
fn spread_ties(peaks: &[f64]) -> Vec<f64> {
    let mut peaks = peaks.to_vec();
    peaks.sort_unstable_by(f64::total_cmp);
    let mut lower_peak = None;
    for run in peaks.chunk_by_mut(|a, b| a == b) {
        let step = (run[0] - lower_peak.replace(run[0]).unwrap_or(run[0])) / run.len() as f64;
        run.iter_mut().enumerate().for_each(|(index, peak)| *peak -= step * index as f64);
    }
    peaks
}

/// Returns the target that is equivalent to `target_peak` after `spread_ties`: the highest of `peaks`
/// that meets it, if that value is repeated.
pub(super) fn find_discrete_target(
    peaks: impl Iterator<Item = f64> + Clone,
    target_peak: f64,
) -> f64 {
    let passing_peaks = peaks.filter(|&peak| !exceeds_limit(peak, target_peak));
    let max_peak = passing_peaks.clone().fold(f64::NAN, f64::max);
    if passing_peaks.filter(|&peak| peak == max_peak).count() > 1 { max_peak } else { target_peak }
}

/// The `ring_size` at which the fit equals `target_excess`, with its 95% confidence interval.
#[derive(Clone, Copy, Debug)]
pub(super) struct Crossing {
    pub ring_size: f64,
    pub low: f64,
    /// Infinite if the interval has no upper bound.
    pub high: f64,
}

/// Fits `excess²` against `1 / ring_size` by weighted least squares and solves for `target_excess`.
/// Returns `None` unless `slope` exceeds 2 standard errors and `solution_x > 0`.
pub(super) fn fit_crossing(observations: &[Observation], target_excess: f64) -> Option<Crossing> {
    let ring_count: f64 = observations.iter().map(|observation| observation.ring_count).sum();
    let relative_deviation = observations
        .iter()
        .map(|observation| observation.ring_count * observation.relative_deviation)
        .sum::<f64>()
        / ring_count;
    let get_x = |observation: &Observation| 1.0 / observation.ring_size;
    let get_y = |observation: &Observation| observation.excess * observation.excess;
    // Squaring doubles a relative error.
    let compute_weight = |observation: &Observation| {
        observation.ring_count / (2.0 * relative_deviation * get_y(observation)).powi(2)
    };
    let sum_weighted = |term: &dyn Fn(&Observation) -> f64| {
        observations
            .iter()
            .map(|observation| compute_weight(observation) * term(observation))
            .sum::<f64>()
    };

    let total_weight = sum_weighted(&|_| 1.0);
    let mean_x = sum_weighted(&get_x) / total_weight;
    let mean_y = sum_weighted(&get_y) / total_weight;
    let sum_squares_x = sum_weighted(&|observation| (get_x(observation) - mean_x).powi(2));
    let slope =
        sum_weighted(&|observation| (get_x(observation) - mean_x) * (get_y(observation) - mean_y))
            / sum_squares_x;
    let is_significant = slope * sum_squares_x.sqrt() > 2.0;
    let solution_x = mean_x + (target_excess * target_excess - mean_y) / slope;
    let half_width =
        1.96 * (1.0 / total_weight + (solution_x - mean_x).powi(2) / sum_squares_x).sqrt() / slope;
    (is_significant && solution_x > 0.0).then(|| Crossing {
        ring_size: 1.0 / solution_x,
        low: 1.0 / (solution_x + half_width),
        high: 1.0 / (solution_x - half_width).max(0.0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantile_of_discrete_peaks_meets_the_target_only_if_enough_rings_do() {
        for passing_count in [850, 890, 910, 950] {
            let peaks =
                [vec![1.1; 500], vec![1.2; passing_count - 500], vec![1.3; 1000 - passing_count]]
                    .concat();
            let target = find_discrete_target(peaks.iter().copied(), 1.29);
            assert_eq!(target, 1.2);
            let quantile = 1.0 + Observation::new(1, &peaks, 0.9).excess;
            // Within one step, the quantile is linear in the number of rings.
            let step_ring_count =
                if passing_count > 900 { passing_count - 500 } else { 1000 - passing_count };
            let expected = target + 0.1 * (900.0 - passing_count as f64) / step_ring_count as f64;
            assert!((quantile - expected).abs() < 2e-4, "{quantile} != {expected}");
        }
        assert_eq!(find_discrete_target([1.11, 1.23, 1.35].into_iter(), 1.29), 1.29);
    }
}
