//! Validation of config values: detection of unexpanded template markers, and integer range checks.

use std::ops::RangeInclusive;

use crate::hashing::cluster::validation::{
    PLACEHOLDER_ERROR, TEMPLATE_MARKER, check_no_placeholder,
};
use crate::util::error::{Result, bail, invalid};

/// Fails at the first non-comment line of `text` that contains `TEMPLATE_MARKER`. Called after a
/// syntax error, for which an unexpanded template value is the most likely cause.
pub(crate) fn check_no_template_marker(text: &str) -> Result<()> {
    for (line_number, line) in (1..).zip(text.lines()) {
        if line.contains(TEMPLATE_MARKER) && !line.trim_start().starts_with('#') {
            bail!("line {line_number}: {PLACEHOLDER_ERROR}");
        }
    }
    Ok(())
}

/// Parses `text`, the value of `setting`, as an integer in `range`.
pub(crate) fn parse_u32(setting: &str, text: &str, range: RangeInclusive<u32>) -> Result<u32> {
    check_no_placeholder(text)?;
    let value = text.parse().ok().filter(|value| range.contains(value));
    value.ok_or_else(|| {
        // Quote `text` only if it is numeric, since any other value could be a password.
        let actual_value_suffix =
            text.parse::<f64>().map_or(String::new(), |_| format!(", got {text}"));
        invalid!(
            "{setting} must be an integer from {} to {}{actual_value_suffix}",
            range.start(),
            range.end()
        )
    })
}
