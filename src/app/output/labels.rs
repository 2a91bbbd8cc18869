//! Display labels and units of columns.

use crate::app::unit::Unit;
use crate::lab::metrics::Measure;

const STATISTICS: [(&str, &str); 6] = [
    ("_mean", "mean"),
    ("_p5", "5th percentile"),
    ("_median", "median"),
    ("_p95", "95th percentile"),
    ("_max", "worst trial"),
    ("_theory", "theory"),
];

/// `(column name, unit, axis title, chart title)` for each column that is not a sweep metric.
const COLUMNS: &[(&str, Unit, &str, &str)] = &[
    ("nodes", Unit::Count, "Nodes", "Nodes"),
    ("vnodes", Unit::Plain, "Virtual nodes per node", "Virtual nodes"),
    ("keys", Unit::Count, "Keys", "Keys"),
    ("ratio", Unit::Ratio, "Load / fair share", "Load per node"),
    ("share", Unit::Percent, "Share of the load", "Share of each node"),
    ("fraction", Unit::Percent, "Remapped share of the load", "Remapped load between nodes"),
    ("share_met", Unit::Percent, "Rings that meet the target", "Rings that meet the target"),
    (
        "median_peak",
        Unit::Ratio,
        "Peak-to-mean load of the median ring",
        "Median peak-to-mean load",
    ),
    (
        "peak_at_confidence",
        Unit::Ratio,
        "Peak-to-mean load at the stated confidence",
        "Peak-to-mean load to plan for",
    ),
    (
        "points_cv",
        Unit::Percent,
        "Load CV of a ring whose virtual nodes the hash places",
        "Ring balance under each hash",
    ),
    ("points_lost", Unit::Percent, "Virtual nodes lost to collisions", "Virtual node collisions"),
    ("avalanche_bias", Unit::Percent, "Worst avalanche bias", "Avalanche bias"),
    ("collisions", Unit::Count, "Keys minus distinct hash values", "Collisions"),
    (
        "modulo_pow2_excess_cv",
        Unit::Percent,
        "CV beyond sampling noise, modulo powers of two",
        "Distribution of the low bits",
    ),
    (
        "modulo_prime_excess_cv",
        Unit::Percent,
        "CV beyond sampling noise, modulo primes",
        "Modulo primes",
    ),
    (
        "ring32_excess_cv",
        Unit::Percent,
        "CV beyond sampling noise, along a 32-bit ring",
        "Distribution of the high bits of 32",
    ),
    (
        "ring64_excess_cv",
        Unit::Percent,
        "CV beyond sampling noise, along a 64-bit ring",
        "Distribution of the high bits of 64",
    ),
    ("cache_size", Unit::Count, "Cache size per node", "Cache size"),
    ("hit_ratio", Unit::Percent, "Hit ratio", "Hit ratio"),
    ("byte_hit_ratio", Unit::Percent, "Byte hit ratio", "Byte hit ratio"),
    (
        "hit_ratio_before",
        Unit::Percent,
        "Hit ratio before the change",
        "Hit ratio before the change",
    ),
    ("min_hit_ratio", Unit::Percent, "Lowest hit ratio after the change", "Lowest hit ratio"),
    ("recovery_requests", Unit::Count, "Requests until 90% of the drop is recovered", "Recovery"),
    ("spilled_fraction", Unit::Percent, "Requests moved by the load bound", "Spilled requests"),
    ("key_bytes", Unit::Count, "Key length, in bytes", "Key length"),
    ("nanoseconds", Unit::Nanoseconds, "Time per key", "Hashing time"),
];

/// The display labels and unit of a column.
pub(crate) struct ColumnLabels {
    /// The column name without its statistic suffix.
    pub measure: String,
    pub unit: Unit,
    pub axis: String,
    pub title: String,
}

pub(crate) fn get_column_labels(column: &str) -> ColumnLabels {
    let find_column = |name: &str| match Measure::from_name(name).map(Measure::definition) {
        Some(metric) => Some((metric.name, metric.unit, metric.axis_title, metric.chart_title)),
        None => COLUMNS.iter().copied().find(|entry| entry.0 == name),
    };
    let statistic_match = STATISTICS.iter().find_map(|(suffix, statistic)| {
        Some((find_column(column.strip_suffix(suffix)?)?, format!(" ({statistic})")))
    });
    match find_column(column).map(|entry| (entry, String::new())).or(statistic_match) {
        Some(((measure, unit, axis, title), statistic)) => ColumnLabels {
            measure: measure.into(),
            unit,
            axis: format!("{axis}{statistic}"),
            title: title.into(),
        },
        None => ColumnLabels {
            measure: column.into(),
            unit: Unit::Plain,
            axis: column.replace('_', " "),
            title: column.replace('_', " "),
        },
    }
}

/// Returns `text` with its first character in upper case.
pub(crate) fn capitalize(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
