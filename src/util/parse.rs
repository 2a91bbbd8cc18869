//! Parsing of numbers and names.

use crate::util::error::{Error, Result, invalid};
use crate::util::format::format_list;

/// Builds the error for a `name` that is not in `valid_names`. Suggests the most similar valid
/// name if its Jaro similarity, plus 0.1 for a prefix match, exceeds 0.8.
pub(crate) fn unknown_name_error<'a>(
    kind: &str,
    name: &str,
    valid_names: impl IntoIterator<Item = &'a str>,
) -> Error {
    build_unknown_name_error(kind, name, &Vec::from_iter(valid_names))
}

/// The non-generic part of [`unknown_name_error`], which is compiled once for all of its callers.
fn build_unknown_name_error(kind: &str, name: &str, valid_names: &[&str]) -> Error {
    let lowercase_name: String = name.to_lowercase().chars().take(100).collect();
    let compute_similarity = |candidate: &str| {
        let is_prefix = lowercase_name.len() > 3 && candidate.starts_with(&lowercase_name);
        strsim::jaro(&lowercase_name, candidate) + if is_prefix { 0.1 } else { 0.0 }
    };
    let best_match = (valid_names.iter().take(10_000))
        .map(|candidate| (compute_similarity(candidate), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = match best_match {
        None => return invalid!("unknown {kind} `{name}`; there are no valid choices"),
        Some((_, choice)) if valid_names.len() == 1 => {
            return invalid!("unknown {kind} `{name}`; the only choice is `{choice}`");
        }
        Some((similarity, suggestion)) if similarity > 0.8 => {
            format!("did you mean `{suggestion}`? The")
        }
        Some(_) => "the".into(),
    };
    invalid!("unknown {kind} `{name}`; {hint} choices are {}", format_list(valid_names, 30))
}

/// Returns the value for `name` in `choices`. `kind` describes the name in the error message.
pub(crate) fn parse_choice<T: Clone>(kind: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    let matching_choice = choices.iter().find(|choice| choice.0 == name);
    matching_choice
        .map(|choice| choice.1.clone())
        .ok_or_else(|| unknown_name_error(kind, name, choices.iter().map(|choice| choice.0)))
}

/// Parses a positive integer, such as `10000`, `10_000`, `10k`, `1.5M` or `1e9`.
pub(crate) fn parse_count(text: &str) -> Result<u64> {
    let normalized_text = text.trim().replace('_', "");
    let suffixes =
        [(['k', 'K'], "e3"), (['m', 'M'], "e6"), (['G', 'B'], "e9"), (['t', 'T'], "e12")];
    let scientific_text = (suffixes.iter()).find_map(|(suffix, exponent)| {
        Some(format!("{}{exponent}", normalized_text.strip_suffix(suffix)?))
    });
    match scientific_text.unwrap_or(normalized_text).parse::<f64>() {
        Ok(count) if count >= 1.0 && count.fract() == 0.0 => Ok(count as u64),
        _ => Err(invalid!(
            "`{text}` is not a count; expected a positive integer, such as 500 or 10k"
        )),
    }
}

/// Parses a finite, non-negative number.
pub(crate) fn parse_non_negative(text: &str) -> Result<f64> {
    match text.trim().parse::<f64>() {
        Ok(value) if value < 0.0 => Err(invalid!("`{text}` is negative; it must be 0 or more")),
        Ok(value) if value == 0.0 || (1e-30..=1e30).contains(&value) => Ok(value.abs()),
        Ok(_) => Err(invalid!("`{text}` is out of range; it must be 0, or from 1e-30 to 1e30")),
        Err(_) => Err(invalid!("`{text}` is not a number")),
    }
}

/// Parses a load ratio, relative to the fair share.
pub(crate) fn parse_ratio(text: &str) -> Result<f64> {
    let to_error =
        |_| invalid!("`{text}` is not a multiple of the fair share; 1.10 allows 10% above it");
    parse_non_negative(text).map_err(to_error)
}

/// Parses a fraction from 0 to 1, written as `0.1` or `10%`.
pub(crate) fn parse_fraction(text: &str) -> Result<f64> {
    let fraction = match text.trim().strip_suffix('%') {
        Some(percent) => parse_non_negative(percent)? / 100.0,
        None => parse_non_negative(text)?,
    };
    (fraction <= 1.0)
        .then_some(fraction)
        .ok_or_else(|| invalid!("`{text}` exceeds 100%; expected a fraction such as 0.1 or 10%"))
}

/// Parses a non-negative number from a table cell. The decimal separator may be a comma,
/// and the table's `delimiter` determines which values are ambiguous.
pub(crate) fn parse_numeric_cell(text: &str, delimiter: u8) -> Result<f64> {
    let text = text.trim();
    // Semicolon-delimited files use decimal commas, so a period may be a thousands separator.
    let thousands_separator = if delimiter == b';' { '.' } else { ',' };
    if let Some((integer_part, trailing_digits)) = text.split_once(thousands_separator)
        && (1..=3).contains(&integer_part.len())
        && !integer_part.starts_with('0')
        && trailing_digits.len() == 3
        && parse_non_negative(&format!("{integer_part}{trailing_digits}")).is_ok()
    {
        return Err(invalid!(
            "`{text}` could be thousands or a fraction; write {integer_part}{trailing_digits} or {text}0"
        ));
    }
    let normalized_text = if text.contains(',') { &text.replacen(',', ".", 1) } else { text };
    parse_non_negative(normalized_text)
        .map_err(|error| invalid!("{}", error.to_string().replace(normalized_text, text)))
}
