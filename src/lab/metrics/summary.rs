//! Summary statistics of one metric over trials.

/// Summary statistics of one metric over trials. Undefined values are NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Statistics {
    /// The mean, or the root mean square for a coefficient of variation.
    pub mean: f64,
    /// The half-width of the mean's 95% confidence interval: 0 if exact, NaN for a single trial.
    pub ci: f64,
    /// The 5th percentile of the per-trial values.
    pub p5: f64,
    /// The median of the per-trial values.
    pub median: f64,
    /// The 95th percentile of the per-trial values.
    pub p95: f64,
    /// The maximum of the per-trial values.
    pub max: f64,
}

/// Returns the mean of `values`, without rounding error if they are all equal.
pub fn compute_mean(values: &[f64]) -> f64 {
    match values {
        [first_value, other_values @ ..]
            if other_values.iter().all(|value| value == first_value) =>
        {
            *first_value
        }
        _ => values.iter().sum::<f64>() / values.len() as f64,
    }
}

impl Statistics {
    /// Summarizes `values`, one per distinct trial. The percentiles are NaN for a single value.
    pub(crate) fn new(mean: f64, ci: f64, mut values: Vec<f64>) -> Self {
        let max = values.iter().copied().fold(f64::NAN, f64::max);
        if values.len() == 1 {
            values.clear();
        }
        let [p5, median, p95] =
            [0.05, 0.5, 0.95].map(|quantile| compute_percentile(&mut values, quantile));
        Self { mean, ci, p5, median, p95, max }
    }
}

/// Returns the root mean square of `values`.
pub fn compute_rms(values: &[f64]) -> f64 {
    (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
}

/// Returns the `quantile` (0 to 1) of `values` with linear interpolation, as in NumPy and
/// spreadsheets, or NaN if `values` is empty. Reorders `values`.
pub fn compute_percentile(values: &mut [f64], quantile: f64) -> f64 {
    let Some(last_index) = values.len().checked_sub(1) else { return f64::NAN };
    let rank = quantile * last_index as f64;
    let (_, &mut lower_value, upper_values) =
        values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    lower_value
        + rank.fract()
            * (upper_values.iter().copied().reduce(f64::min).unwrap_or(lower_value) - lower_value)
}
