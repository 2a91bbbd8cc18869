//! Differences between the rows of a sweep, with their significance.

use super::{SweepOutcome, SweepRow};
use crate::lab::metrics::Measure;
use crate::lab::metrics::interval::{StandardError, compute_critical_value};
use crate::lab::metrics::tiers::{Estimate, is_significantly_higher};
use crate::util::grouping::group_items;

/// The probability that any two rows of a sweep with equal true means are found to differ.
const FAMILY_WISE_ALPHA: f64 = 0.05;

/// The comparison of one sweep row with the best row of the same size, change and keys.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Comparison<'a> {
    /// The row that is compared.
    pub row: &'a SweepRow,
    /// The metric by which `row` and `best` are compared.
    pub measure: Measure,
    /// The row with the lowest mean; for `moved_fraction`, the tied row whose whole confidence
    /// interval is nearest to the ideal. `None` if no row can be ranked.
    pub best: Option<&'a SweepRow>,
    /// The mean of `row` minus that of `best`.
    pub difference: Option<f64>,
    /// The half-width of the confidence interval of `difference`. The intervals of one sweep hold
    /// simultaneously, at 95%. `None` if `row` cannot be ranked.
    pub difference_ci: Option<f64>,
    /// Whether `row` is significantly worse than `best`, by Welch's t-test with a Bonferroni
    /// correction. A `moved_fraction` below `ideal_fraction` is ranked as `ideal_fraction`.
    pub significant: Option<bool>,
}

/// Returns the significance level per pair of rows: [`FAMILY_WISE_ALPHA`] with a Bonferroni
/// correction for every pair of schemes, in every case and ranked metric.
pub(super) fn compute_pair_alpha(scheme_count: usize, case_count: usize) -> f64 {
    let pair_count = (scheme_count * (scheme_count - 1) / 2).max(1);
    FAMILY_WISE_ALPHA / (Measure::RANKED.len() * case_count * pair_count) as f64
}

/// Returns the value by which `mean` is ranked. Remapping less than `ideal_fraction` leaves a node
/// underloaded, so it ranks no better than the ideal.
pub(super) fn to_ranked_value(measure: Measure, mean: f64, ideal_fraction: f64) -> f64 {
    if measure == Measure::MovedFraction { mean.max(ideal_fraction) } else { mean }
}

impl SweepOutcome {
    /// Compares each row with the best of its case, by peak-to-mean load, load CV and remapped
    /// fraction. The comparisons are grouped by case, and then by metric.
    pub fn compare_rows(&self) -> Vec<Comparison<'_>> {
        let cases = self.group_by_case();
        let alpha = self.compute_alpha(cases.len());
        let mut comparisons = Vec::new();
        for rows in &cases {
            for measure in Measure::RANKED {
                let best = find_best_row(rows, measure, alpha);
                comparisons.extend(rows.iter().map(|row| compare(row, best, measure, alpha)));
            }
        }
        comparisons
    }

    /// Groups the rows that differ only in their scheme.
    pub(crate) fn group_by_case(&self) -> Vec<Vec<&SweepRow>> {
        // `Change` and `KeysId` contain floats, so their text is the hash key.
        let get_case_key =
            |row: &&SweepRow| (row.case.nodes, format!("{} {:?}", row.case.change, row.case.keys));
        group_items(&self.rows, get_case_key).into_iter().map(|(_, rows)| rows).collect()
    }

    pub(crate) fn compute_alpha(&self, case_count: usize) -> f64 {
        compute_pair_alpha(self.schemes().len().max(1), case_count.max(1))
    }
}

impl SweepRow {
    /// Returns the ranked value of `measure` with its standard error, or `None` if the row has no
    /// tier. It uses only the stored columns, so that a stored sweep gives the same comparisons.
    fn estimate_measure(&self, measure: Measure) -> Option<Estimate> {
        self.tier(measure)?;
        let statistics = self.measures[measure];
        let mut error = StandardError::from_known(0.0);
        if statistics.ci > 0.0 {
            let degrees_of_freedom = self.distinct_trials.saturating_sub(1).max(1) as f64;
            error = StandardError::from_half_width(statistics.ci, degrees_of_freedom);
        }
        // If `LoadCv` has no `ci`, all trials shared one key sample, so add its sampling error.
        if self.measures[Measure::LoadCv].ci.is_nan() {
            error = error.combine_with(self.estimate_key_sample_error(measure));
        }
        let ideal_fraction = self.measures[Measure::IdealFraction].mean;
        Some(Estimate { value: to_ranked_value(measure, statistics.mean, ideal_fraction), error })
    }

    fn estimate_key_sample_error(&self, measure: Measure) -> StandardError {
        let noise_cv = self.measures[Measure::NoiseCv].mean;
        if measure != Measure::MovedFraction {
            return StandardError::from_known(noise_cv);
        }
        // `noise_cv^2 = squared_share_sum * (nodes - 1)`.
        let squared_share_sum = noise_cv * noise_cv / (self.case.nodes.max(2) - 1) as f64;
        let fraction = self.measures[measure].mean;
        StandardError::from_known((squared_share_sum * fraction * (1.0 - fraction)).sqrt())
    }

    /// Returns whether `measure` is significantly worse in `self` than `other`, at level `alpha`.
    pub(crate) fn is_worse_than(&self, other: &Self, measure: Measure, alpha: f64) -> bool {
        match (self.estimate_measure(measure), other.estimate_measure(measure)) {
            (Some(high), Some(low)) => is_significantly_higher(high, low, alpha),
            _ => false,
        }
    }
}

fn find_best_row<'a>(rows: &[&'a SweepRow], measure: Measure, alpha: f64) -> Option<&'a SweepRow> {
    let mut ranked_rows: Vec<_> =
        rows.iter().filter_map(|&row| Some((row, row.estimate_measure(measure)?))).collect();
    let &(lowest_row, _) = ranked_rows.iter().min_by(|a, b| a.1.value.total_cmp(&b.1.value))?;
    if measure != Measure::MovedFraction {
        return Some(lowest_row);
    }
    // Among the rows tied with `lowest_row`, select the minimum `bound_distance_from_ideal`: many
    // schemes reach `IdealFraction`, and the narrowest interval gives the most powerful test.
    ranked_rows.retain(|(row, _)| !row.is_worse_than(lowest_row, measure, alpha));
    let bound_distance_from_ideal = |(row, estimate): &(&SweepRow, Estimate)| {
        let distance = row.measures[measure].mean - row.measures[Measure::IdealFraction].mean;
        distance.abs() + estimate.error.half_width()
    };
    let bounds = ranked_rows.iter().map(|entry| (entry.0, bound_distance_from_ideal(entry)));
    bounds.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(row, _)| row)
}

fn compare<'a>(
    row: &'a SweepRow,
    best: Option<&'a SweepRow>,
    measure: Measure,
    alpha: f64,
) -> Comparison<'a> {
    let difference = best.map(|best| row.measures[measure].mean - best.measures[measure].mean);
    let mut comparison =
        Comparison { row, measure, best, difference, difference_ci: None, significant: None };
    if let Some(best) = best
        && let Some(estimate) = row.estimate_measure(measure)
        && let Some(best_estimate) = best.estimate_measure(measure)
    {
        let error = estimate.error.combine_with(best_estimate.error);
        let half_width = if std::ptr::eq(row, best) || error.value == 0.0 {
            0.0
        } else {
            error.value * compute_critical_value(alpha, error.degrees_of_freedom)
        };
        comparison.difference_ci = Some(half_width);
        comparison.significant = Some(is_significantly_higher(estimate, best_estimate, alpha));
    }
    comparison
}
