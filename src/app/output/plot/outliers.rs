//! Finds the cluster sizes with outliers in remapping, such as ketama's at 25 nodes.

use super::Datum;
use crate::lab::metrics::Measure;

/// The minimum ratio of `interval.low` to the ideal value for a row to count as above baseline.
const MIN_JUMP_RATIO: f64 = 1.2;

/// Returns whether each of `rows`, which are sorted by cluster size, is an outlier.
///
/// The baseline is the ideal value for `MovedFraction`, and 0 for `NeedlessFraction`. A series has
/// outliers only if it returns to the baseline or `measure` is `NeedlessFraction`. The outliers are
/// the minority class: either the rows above the baseline or the rows at it.
pub(super) fn find_outliers(measure: Option<Measure>, rows: &[&Datum]) -> Vec<bool> {
    let is_above_baseline = |row: &&Datum| match (measure, row.references.first()) {
        (Some(Measure::NeedlessFraction), _) => row.value > 0.0,
        (Some(Measure::MovedFraction), Some(ideal)) => {
            row.interval.map_or(row.value, |interval| interval.low) > MIN_JUMP_RATIO * ideal.value
        }
        _ => false,
    };
    let is_above: Vec<_> = rows.iter().map(is_above_baseline).collect();
    let is_at_baseline = |row: &Datum| {
        let ideal = row.references.first().filter(|_| measure == Some(Measure::MovedFraction));
        row.value <= ideal.map_or(0.0, |ideal| 1.1 * ideal.value)
    };
    let returns_to_baseline =
        (1..rows.len()).any(|index| is_above[index - 1] && is_at_baseline(rows[index]));
    let has_jumps = returns_to_baseline || measure == Some(Measure::NeedlessFraction);
    let are_outliers_above = 2 * is_above.iter().filter(|&&above| above).count() <= rows.len();
    let is_outlier = |(row, &above): (&&Datum, &bool)| {
        has_jumps && if are_outliers_above { above } else { is_at_baseline(row) }
    };
    rows.iter().zip(&is_above).map(is_outlier).collect()
}
