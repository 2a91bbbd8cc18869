//! Formats numbers with units.

pub use crate::lab::metrics::Unit;
use crate::lab::metrics::round_significant;
use crate::util::format::{format_bytes, number, percent, times};

/// The most that rounding up to one digit may add to a half-width, as a fraction of the value.
const MAX_ROUNDING_ERROR: f64 = 0.02;

impl Unit {
    /// Formats `value` for a table or a sentence.
    pub fn format_value(self, value: f64) -> String {
        match self {
            Self::Plain | Self::Count => number(value),
            Self::Percent => percent(value),
            Self::Ratio => times(value),
            Self::Bytes => format_bytes(value),
            Self::Nanoseconds => {
                let (scale, unit) = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
                    .into_iter()
                    .find(|unit| value >= unit.0)
                    .unwrap_or((1.0, "ns"));
                format!("{} {unit}", number(value / scale))
            }
        }
    }

    /// Formats the percentage or ratio `value`, rounded to the first significant digit of
    /// `half_width`.
    pub fn format_significant(self, value: f64, half_width: f64) -> String {
        self.format_rounded(value, half_width)
            .map_or_else(|| self.format_value(value), |(value, _)| value)
    }

    /// Formats `value` with its confidence interval's `half_width`, rounded up: "9.1% ±0.4".
    pub fn format_with_interval(self, value: f64, half_width: f64) -> String {
        self.format_rounded(value, half_width).map_or_else(
            || self.format_value(value),
            |(value, half_width)| format!("{value} ±{half_width}"),
        )
    }

    /// Formats `value` and `half_width` to the first significant digit of `half_width`, or to the
    /// second if the first exceeds `MAX_ROUNDING_ERROR`. Returns
    /// `None` if `half_width <= 1e-9 * value.abs()`.
    fn format_rounded(self, value: f64, half_width: f64) -> Option<(String, String)> {
        let (scale, symbol) = if self == Self::Percent { (100.0, "%") } else { (1.0, "×") };
        let value = value * scale;
        // A `half_width` up to `1e-9 * value.abs()` is floating-point error between equal values.
        let half_width = Some(half_width * scale).filter(|&width| width > 1e-9 * value.abs())?;
        let compute_exponent = |number: f64| libm::log10(number).floor();
        // The clamp gives `value` 1 to 4 significant digits.
        let magnitude = compute_exponent(if value > 0.0 { value } else { half_width });
        let mut last_digit_exponent =
            compute_exponent(half_width).clamp(magnitude - 3.0, magnitude);
        let round_up = |step: f64| (half_width / step).ceil() * step;
        if value > 0.0
            && round_up(libm::exp10(last_digit_exponent)) - half_width > MAX_ROUNDING_ERROR * value
        {
            last_digit_exponent -= 1.0;
        }
        let step = libm::exp10(last_digit_exponent);
        let decimals = (-last_digit_exponent).max(0.0) as usize;
        let rounded_value = (value / step).round() * step;
        let rounded_half_width = round_up(step);
        Some((
            format!("{rounded_value:.decimals$}{symbol}"),
            format!("{rounded_half_width:.decimals$}"),
        ))
    }

    /// Formats an axis tick value, without trailing zeros.
    pub(crate) fn format_tick(self, value: f64) -> String {
        let format_exact = |value: f64| match round_significant(value) {
            value if value != 0.0 && value.abs() < 1e-5 => format!("{value:e}"),
            value => value.to_string(),
        };
        match self {
            Self::Percent => format!("{}%", format_exact(value * 100.0)),
            Self::Ratio => format!("{}×", format_exact(value)),
            Self::Plain | Self::Count => {
                let scales = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
                match scales.into_iter().find(|scale| value >= scale.0 && value >= 1e4) {
                    _ if value >= 1e15 => format!("{:e}", round_significant(value)),
                    Some((scale, suffix)) => format!("{}{suffix}", format_exact(value / scale)),
                    None if value >= 1000.0 => number(value),
                    None => format_exact(value),
                }
            }
            Self::Bytes | Self::Nanoseconds => self.format_value(round_significant(value)),
        }
    }

    /// Formats `value` with enough digits to show on which side of `limit` it is.
    pub(crate) fn format_beside_limit(self, value: f64, limit: f64) -> String {
        let is_near_limit = (value - limit).abs() < 0.01 * limit.abs();
        if !is_near_limit {
            return self.format_value(value);
        }
        let round = |decimals| format!("{value:.decimals$e}").parse().unwrap_or(value);
        let is_on_same_side = |rounded: &f64| rounded.total_cmp(&limit) == value.total_cmp(&limit);
        self.format_tick((2..16).map(round).find(is_on_same_side).unwrap_or(value))
    }
}

#[cfg(test)]
mod tests {
    use super::Unit;

    #[test]
    fn value_near_a_limit_has_enough_digits_to_differ() {
        assert_eq!(Unit::Ratio.format_beside_limit(3.004123, 3.0), "3.004×");
        assert_eq!(Unit::Ratio.format_beside_limit(3.00461, 3.0045), "3.005×");
        assert_eq!(Unit::Percent.format_beside_limit(0.299996, 0.3), "29.9996%");
        assert_eq!(Unit::Ratio.format_beside_limit(3.2123, 3.0), "3.21×");
    }

    #[test]
    fn wide_interval_keeps_a_second_digit() {
        assert_eq!(Unit::Percent.format_with_interval(0.497, 0.116), "50% ±12");
        assert_eq!(Unit::Percent.format_with_interval(0.00977, 0.00124), "0.98% ±0.13");
        assert_eq!(Unit::Ratio.format_with_interval(1.271, 0.013), "1.27× ±0.02");
    }
}
