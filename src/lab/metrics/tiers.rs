//! Groups estimates into tiers separated by statistically significant differences.

use super::interval::{StandardError, compute_critical_value};

/// Differences between exact shares below this tolerance are rounding errors in the positions.
const TOLERANCE: f64 = 1e-7;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub error: StandardError,
}

/// Returns whether `high` exceeds `low` by Welch's t-test at the significance level `alpha`.
pub fn is_significantly_higher(high: Estimate, low: Estimate, alpha: f64) -> bool {
    let difference = high.value - low.value - TOLERANCE;
    let error = low.error.combine_with(high.error);
    // The normal critical value is a lower bound for t, which avoids most slow quantile
    // computations.
    difference > compute_critical_value(alpha, f64::INFINITY) * error.value
        && difference > compute_critical_value(alpha, error.degrees_of_freedom) * error.value
}

/// Returns the tier of each of `estimates`, starting at 1 for the lowest. A tier boundary requires
/// every lower estimate to differ significantly from every higher one (Welch's t-test). `alpha` is
/// the significance level per pair.
pub fn assign_tiers(estimates: &[Estimate], alpha: f64) -> Vec<u32> {
    let mut sorted_indices: Vec<_> = (0..estimates.len()).collect();
    sorted_indices.sort_by(|&a, &b| estimates[a].value.total_cmp(&estimates[b].value));

    let mut tiers = vec![0; estimates.len()];
    let mut tier = 1;
    // The highest rank that does not differ significantly from some estimate visited so far.
    let mut tier_end = 0;
    for (rank, &index) in sorted_indices.iter().enumerate() {
        if rank > tier_end {
            tier += 1;
        }
        tiers[index] = tier;
        tier_end = tier_end.max(rank);
        let is_same_tier = |&higher_rank: &usize| {
            !is_significantly_higher(
                estimates[sorted_indices[higher_rank]],
                estimates[index],
                alpha,
            )
        };
        tier_end = (tier_end + 1..sorted_indices.len()).rfind(is_same_tier).unwrap_or(tier_end);
    }
    tiers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_test_tiers(values: &[(f64, f64)]) -> Vec<u32> {
        let create_estimate =
            |&(value, error)| Estimate { value, error: StandardError::from_known(error) };
        assign_tiers(&values.iter().map(create_estimate).collect::<Vec<_>>(), 0.05)
    }

    #[test]
    fn tier_boundary_requires_difference_above_critical_value() {
        // The standard error of each difference is √2, and 1.96 × √2 = 2.77.
        assert_eq!(compute_test_tiers(&[(2.8, 1.0), (0.0, 1.0), (5.5, 1.0)]), [2, 1, 2]);
        assert!((compute_critical_value(0.05, 4.0) - 2.776).abs() < 1e-3);
    }

    #[test]
    fn estimate_overlapping_two_tiers_merges_them() {
        assert_eq!(
            compute_test_tiers(&[(0.0, 0.0), (1.0, 0.0), (2.0, 5.0), (90.0, 0.0)]),
            [1, 1, 1, 2]
        );
    }
}
