//! Tail probabilities and standard errors for significance tests.

use statrs::function::gamma::gamma_ur;

/// Returns `P(X > value)` for `X ~ Gamma(shape, 1)`.
pub(crate) fn compute_gamma_tail(shape: f64, value: f64) -> f64 {
    match value {
        value if value <= 0.0 => 1.0,
        value if value.is_finite() && shape > 0.0 => gamma_ur(shape, value).clamp(0.0, 1.0),
        _ => 0.0,
    }
}

/// Returns `P(X >= chi_square)` for a chi-square distribution with `degrees_of_freedom`.
pub(crate) fn compute_chi_square_tail(chi_square: f64, degrees_of_freedom: f64) -> f64 {
    compute_gamma_tail(degrees_of_freedom / 2.0, chi_square / 2.0)
}

/// Returns the p-value of the observed `cv`, given `expected_cv` and `degrees_of_freedom`.
pub(crate) fn compute_cv_tail(cv: f64, expected_cv: f64, degrees_of_freedom: f64) -> f64 {
    compute_chi_square_tail(degrees_of_freedom * (cv / expected_cv).powi(2), degrees_of_freedom)
}

/// Returns `P(X >= count)` for `X ~ Poisson(mean)`.
pub(crate) fn compute_poisson_tail(count: f64, mean: f64) -> f64 {
    match count {
        0.0 => 1.0,
        _ if mean <= 0.0 => 0.0,
        _ => statrs::function::gamma::gamma_lr(count, mean).clamp(0.0, 1.0),
    }
}

/// Returns the standard error of a sample proportion with true value `proportion`, over
/// `trial_count` trials.
pub(crate) fn compute_proportion_error(proportion: f64, trial_count: f64) -> f64 {
    (proportion * (1.0 - proportion) / trial_count).sqrt()
}
