//! Standard errors and confidence intervals for means over trials.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::round_significant;

/// The standard error of an estimate, with its degrees of freedom.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StandardError {
    pub value: f64,
    pub degrees_of_freedom: f64,
}

/// Returns the two-sided critical value of Student's t at significance level `alpha`.
pub fn compute_critical_value(alpha: f64, degrees_of_freedom: f64) -> f64 {
    // `StudentsT::inverse_cdf` is slow and imprecise if `degrees_of_freedom >= 2000`, where the
    // normal approximation is used.
    let quantile = match StudentsT::new(0.0, 1.0, degrees_of_freedom) {
        Ok(t_distribution) if degrees_of_freedom < 2000.0 => {
            t_distribution.inverse_cdf(1.0 - alpha / 2.0)
        }
        _ => Normal::standard().inverse_cdf(1.0 - alpha / 2.0),
    };
    round_significant(quantile)
}

impl StandardError {
    /// Creates a standard error whose `value` is known exactly, with infinite `degrees_of_freedom`.
    pub fn from_known(value: f64) -> Self {
        Self { value, degrees_of_freedom: f64::INFINITY }
    }

    /// Returns the standard error whose 95% confidence interval has this `half_width`.
    pub fn from_half_width(half_width: f64, degrees_of_freedom: f64) -> Self {
        Self {
            value: half_width / compute_critical_value(0.05, degrees_of_freedom),
            degrees_of_freedom,
        }
    }

    /// Returns the standard error of the mean of `values`, which must have at least two elements.
    ///
    /// A small sample of a right-skewed distribution tends to underestimate the variance. Two
    /// corrections apply: the variance is at least the theoretical `min_variance`, and the error is
    /// scaled by `1 + 1.08 * squared_skewness / sample_count`, from the Edgeworth series.
    pub fn from_samples(values: &[f64], min_variance: f64) -> Self {
        let sample_count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / sample_count;
        let compute_central_moment = |power| {
            values.iter().map(|value| (value - mean).powi(power)).sum::<f64>() / sample_count
        };
        let variance = if values.iter().all(|&value| value == values[0]) {
            0.0
        } else {
            compute_central_moment(2)
        };
        let squared_skewness =
            if variance > 0.0 { compute_central_moment(3).powi(2) / variance.powi(3) } else { 0.0 };
        let sample_error = (variance / (sample_count - 1.0)).sqrt()
            * (1.0 + 1.08 * squared_skewness / sample_count);
        Self {
            value: sample_error.max((min_variance / sample_count).sqrt()),
            degrees_of_freedom: sample_count - 1.0,
        }
    }

    /// Returns the standard error of the sum or difference of two independent estimates, with
    /// Welch-Satterthwaite degrees of freedom.
    pub fn combine_with(self, other: Self) -> Self {
        let value = libm::hypot(self.value, other.value);
        let compute_term = |error: Self| (error.value / value).powi(4) / error.degrees_of_freedom;
        let degrees_of_freedom = if value > 0.0 {
            1.0 / (compute_term(self) + compute_term(other))
        } else {
            f64::INFINITY
        };
        Self { value, degrees_of_freedom }
    }

    pub fn scale_by(self, factor: f64) -> Self {
        Self { value: self.value * factor, ..self }
    }

    /// Returns the half-width of the 95% confidence interval.
    pub fn half_width(self) -> f64 {
        if self.value == 0.0 {
            0.0
        } else {
            self.value * compute_critical_value(0.05, self.degrees_of_freedom)
        }
    }
}
