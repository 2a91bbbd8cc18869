//! The tables of the benchmark report. The docs embed them by title.

use std::collections::BTreeSet;

use ringlab::Cluster;
use ringlab::catalog::{Entry, TEXTBOOK};
use ringlab::internals::{TextTable, Unit};
use ringlab::scheme::Spec;
use ringlab::words::number;
use serde::Deserialize;

use crate::timings::{Timing, find_timing};
use crate::{SIZES, ToolResult};

const RING_BASELINES: &[&str] = &["Hashring crate", "pingora-ketama crate"];

/// Each comparison: the task, ringlab's benchmark, and the baselines, of which the fastest is used.
const COMPARISONS: &[(&str, &str, &[&str])] = &[
    ("ring-lookup", "get xxh3", RING_BASELINES),
    ("ring-lookup", "get crc32", RING_BASELINES),
    ("ring-lookup", "get_batch xxh3", RING_BASELINES),
    ("ring-lookup", "get_batch crc32", RING_BASELINES),
    ("ring-lookup", "nginx", &["pingora-ketama crate"]),
    ("ring-many-keys", "get xxh3", RING_BASELINES),
    ("ring-many-keys", "nginx", &["pingora-ketama crate"]),
    ("lookup", "jump", &["JumpConsistentHash crate"]),
    ("lookup", "jump one key", &["JumpConsistentHash crate"]),
    ("lookup", "jumpback", &["Jump-Back-Hash crate"]),
    ("lookup", "jumpback one key", &["Jump-Back-Hash crate"]),
    ("lookup", "flip", &["FlipHash crate"]),
    ("lookup", "flip one key", &["FlipHash crate"]),
    ("lookup", "rendezvous", &["scalar rendezvous"]),
    ("lookup", "rendezvous one key", &["scalar rendezvous"]),
    ("lookup", "multiprobe", &["MpcHash crate"]),
    ("lookup", "multiprobe one key", &["MpcHash crate"]),
    ("lookup", "anchor", &["AnchorHash crate"]),
    ("lookup", "anchor one key", &["AnchorHash crate"]),
    ("build", "maglev", &["maglev crate"]),
    ("ring-build", "HashRing", &["Hashring crate"]),
    ("ring-build", "nginx", &["pingora-ketama crate"]),
];

/// The groups with a column per size: the task, the table's title, and the unit of the size.
const GRID_TASKS: &[(&str, &str, &str)] = &[
    ("hash", "Hash functions by key length", "B"),
    ("ring-lookup", "Ring lookups", "nodes"),
    ("ring-many-keys", "Ring lookups over 2 million keys", "nodes"),
    ("ring-build", "Ring builds", "nodes"),
    ("lookup", "Scheme lookups", "nodes"),
    ("many-keys", "Scheme lookups over 2 million keys", "nodes"),
    ("build", "Scheme builds", "nodes"),
];

/// The columns read from `summary.csv` of the algorithms experiment.
#[derive(Deserialize)]
struct AlgorithmRow {
    scheme: String,
    change: String,
    peak_to_mean_mean: f64,
    moved_fraction_mean: f64,
}

/// Lowercases a crate name in `contender`, which is capitalized to avoid the `hash` filter.
pub fn format_contender(contender: &str) -> String {
    if contender.ends_with(" crate") { contender.to_lowercase() } else { contender.into() }
}

fn format_timing(timing: &Timing) -> String {
    let time = Unit::Nanoseconds.format_value(timing.nanoseconds);
    format!("{time} ±{:.0}%", (100.0 * timing.relative_half_width()).ceil())
}

/// Formats the speedup of `timing` over `baseline`. Their relative errors add in quadrature.
fn format_speedup(timing: &Timing, baseline: &Timing) -> String {
    let speedup = baseline.nanoseconds / timing.nanoseconds;
    let relative_half_width = timing.relative_half_width().hypot(baseline.relative_half_width());
    Unit::Ratio.format_with_interval(speedup, speedup * relative_half_width)
}

pub fn build_speedup_table(timings: &[Timing]) -> TextTable {
    let mut table = TextTable::with_title("Speedup over other crates")
        .add_text_column("benchmark", COMPARISONS, |(task, benchmark, _)| {
            format!("{task}: {benchmark}")
        })
        .add_text_column("fastest of", COMPARISONS, |(_, _, baselines)| {
            baselines.join(", ").replace(" crate", "").to_lowercase()
        });
    for size in SIZES {
        let format_cell = |&(task, benchmark, baselines): &(&str, &str, &[&str])| {
            let baseline = baselines
                .iter()
                .filter_map(|baseline| find_timing(timings, task, baseline, size))
                .min_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds))?;
            Some(format_speedup(find_timing(timings, task, benchmark, size)?, baseline))
        };
        let heading = format!("{} nodes", number(size as f64));
        table = table.add_formatted_column(&heading, COMPARISONS, |row| {
            format_cell(row).unwrap_or_default()
        });
    }
    table
}

fn build_grid_table(timings: &[Timing], &(task, title, unit): &(&str, &str, &str)) -> TextTable {
    let mut rows: Vec<_> = timings.iter().filter(|timing| timing.task == task).collect();
    let sizes: BTreeSet<u64> = rows.iter().filter_map(|timing| timing.size.parse().ok()).collect();
    rows.dedup_by(|a, b| a.contender == b.contender);
    let mut table = TextTable::with_title(title)
        .add_text_column("benchmark", &rows, |row| format_contender(&row.contender));
    for size in sizes {
        table =
            table.add_formatted_column(&format!("{} {unit}", number(size as f64)), &rows, |row| {
                find_timing(timings, task, &row.contender, size)
                    .map(format_timing)
                    .unwrap_or_default()
            });
    }
    table
}

/// Builds a table for each of `GRID_TASKS`, and one for all other groups but the reference sweep.
pub fn build_time_tables(timings: &[Timing]) -> Vec<TextTable> {
    let mut tables: Vec<_> =
        GRID_TASKS.iter().map(|task| build_grid_table(timings, task)).collect();
    let is_listed = |task: &str| task == "sweep" || GRID_TASKS.iter().any(|entry| entry.0 == task);
    let rows: Vec<_> = timings.iter().filter(|timing| !is_listed(&timing.task)).collect();
    tables.push(
        TextTable::with_title("Studies")
            .add_text_column("group", &rows, |row| &row.task)
            .add_text_column("benchmark", &rows, |row| format_contender(&row.contender))
            .add_formatted_column("size", &rows, |row| {
                row.size.parse().map_or(row.size.clone(), number)
            })
            .add_formatted_column("time", &rows, |row| format_timing(row)),
    );
    tables
}

/// Returns the memory use in bytes of a 100-node placement, including its index.
fn measure_memory(entry: &Entry) -> Option<f64> {
    let cluster = Cluster::of_names((0..100).map(|node| format!("node-{node}"))).ok()?;
    let placement = entry.build(&Spec::named(entry.name)).ok()?.place(&cluster).ok()?;
    Some((placement.bytes() + placement.index_bytes()) as f64)
}

/// Builds the scheme table from catalog capabilities, the algorithms experiment and `timings`.
pub fn build_scheme_table(timings: &[Timing]) -> ToolResult<TextTable> {
    let mut reader = csv::Reader::from_path("results/6-algorithms/summary.csv")?;
    let summary: Vec<AlgorithmRow> = reader.deserialize().collect::<Result<_, _>>()?;
    let find_row = |entry: &Entry, change: &str| {
        summary.iter().find(|row| row.scheme == entry.name && row.change == change)
    };
    let format_bool = |value: bool| if value { "yes" } else { "no" };
    Ok(TextTable::with_title("Schemes at 100 nodes")
        .add_text_column("scheme", TEXTBOOK, |entry| entry.name)
        .add_text_column("weights", TEXTBOOK, |entry| {
            format_bool(entry.capabilities.supports_weights)
        })
        .add_text_column("replicas", TEXTBOOK, |entry| {
            format_bool(entry.options().any(|name| name == "replicas"))
        })
        .add_numeric_column("peak-to-mean", Unit::Ratio, TEXTBOOK, |entry| {
            Some(find_row(entry, "add:1")?.peak_to_mean_mean)
        })
        .add_numeric_column("remapped on add", Unit::Percent, TEXTBOOK, |entry| {
            Some(find_row(entry, "add:1")?.moved_fraction_mean)
        })
        .add_numeric_column("remapped on remove", Unit::Percent, TEXTBOOK, |entry| {
            Some(find_row(entry, "remove:1")?.moved_fraction_mean)
        })
        .add_numeric_column("memory", Unit::Bytes, TEXTBOOK, measure_memory)
        .add_numeric_column("lookup", Unit::Nanoseconds, TEXTBOOK, |entry| {
            Some(find_timing(timings, "lookup", entry.name, 100)?.nanoseconds)
        })
        .add_numeric_column("build", Unit::Nanoseconds, TEXTBOOK, |entry| {
            Some(find_timing(timings, "build", entry.name, 100)?.nanoseconds)
        }))
}
