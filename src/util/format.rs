//! Formatting of numbers and lists.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::Utf8Chunk;

/// Formats `value` with three significant digits, or as an integer with thousands separators if
/// its magnitude is at least 1,000. Only zero is formatted as `0`.
#[doc(alias = "format_number")]
pub fn number(value: f64) -> String {
    let magnitude = value.abs();
    if magnitude >= 1e15 || (magnitude > 0.0 && magnitude < 1e-6) {
        format!("{value:.2e}")
    } else if magnitude >= 99.95 || value.fract() == 0.0 {
        let digits = format!("{magnitude:.0}");
        let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
        format!("{}{}", if value < 0.0 { "-" } else { "" }, groups.collect::<Vec<_>>().join(","))
    } else {
        let precision = (2.0 - libm::log10(magnitude * 1.0005).floor()) as usize;
        format!("{value:.precision$}")
    }
}

/// Formats `fraction` as a percentage. Only 1 is formatted as `100%`, and only 0 as `0%`.
#[doc(alias = "format_percent")]
pub fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        percentage if (99.995..100.0 - 1e-9).contains(&percentage) => ">99.99%".into(),
        percentage if (99.95..99.995).contains(&percentage) => format!("{percentage:.2}%"),
        percentage => format!("{}%", number(percentage)),
    }
}

/// Formats `ratio`, such as a load relative to the fair share, as a multiplier: `1.25×`.
#[doc(alias = "format_ratio")]
pub fn times(ratio: f64) -> String {
    match ratio {
        ratio if (0.9..1.1).contains(&ratio) => format!("{ratio:.3}×"),
        ratio => format!("{}×", number(ratio)),
    }
}

/// Formats `size`, in bytes, with decimal units.
pub fn format_bytes(size: f64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let (scale, unit) = units.into_iter().find(|unit| size >= unit.0).unwrap_or((1.0, "B"));
    format!("{} {unit}", number(size / scale))
}

/// Formats `count` with `noun`, pluralized: "1 node", "2,000 nodes".
pub fn format_count(count: f64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1.0 { "" } else { "s" })
}

/// Joins `items` with commas, truncating the list after `max_items`. One extra item is shown, as it
/// is no longer than "and 1 more".
pub fn format_list(items: impl IntoIterator<Item = impl Display>, max_items: usize) -> String {
    let mut items = items.into_iter();
    let visible_items: Vec<_> =
        items.by_ref().take(max_items.saturating_add(1)).map(|item| item.to_string()).collect();
    match items.count() {
        0 => visible_items.join(", "),
        remaining_count => format!(
            "{} and {} more",
            visible_items[..max_items].join(", "),
            number((remaining_count + 1) as f64)
        ),
    }
}

/// Like [`format_list`], with "and" before the last item.
pub fn format_list_with_and(
    items: impl IntoIterator<Item = impl Display>,
    max_items: usize,
) -> String {
    let items: Vec<_> = items.into_iter().collect();
    match &items[..] {
        [leading_items @ .., last] if (1..=max_items).contains(&leading_items.len()) => {
            format!("{} and {last}", format_list(leading_items, max_items))
        }
        _ => format_list(items, max_items),
    }
}

/// Decodes `bytes` as UTF-8, escaping invalid bytes as `\xNN`.
pub fn escape_invalid_utf8(bytes: &[u8]) -> Cow<'_, str> {
    let escape_chunk =
        |chunk: Utf8Chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    str::from_utf8(bytes)
        .map_or_else(|_| bytes.utf8_chunks().map(escape_chunk).collect(), Cow::from)
}
