//! Records benchmarks under `results/`, as CSV, tables and charts.
//!
//! With no argument, it records the last `cargo bench` in `results/benchmarks` (`just bench`). Given
//! the path of the command, it times that and writes `results/commands` (`just bench-commands`).

mod commands;
mod tables;
mod timings;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;

use ringlab::catalog::TEXTBOOK;
use ringlab::internals::chart::{
    Axis, Band, BarChart, BarPanel, ChartBar, ChartBody, DataPoint, Figure, LineChart, LinePanel,
    Scale, Series, SeriesStyle,
};
use ringlab::internals::{
    Gallery, OutputDirectory, ReportDocument, ResultMetadata, Summary, TextTable, Unit,
    build_report_files,
};
use ringlab::words::number;
use serde::Serialize;

use self::tables::format_contender;
use self::timings::{Timing, find_timing};

type ToolResult<T> = Result<T, Box<dyn Error>>;

/// The node counts of the lookup and build benchmarks.
const SIZES: [u64; 4] = [10, 100, 1000, 10_000];

fn describe_machine() -> String {
    let cpu_info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpu_info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "))
        .map_or(std::env::consts::ARCH, |key_value| key_value.1);
    // `multiversion` selects AVX-512 only from Ice Lake on, since older processors throttle.
    let simd_label = [(" avx512_vbmi2", ", AVX-512"), (" avx2", ", AVX2")]
        .into_iter()
        .find(|(flag, _)| cpu_info.contains(flag))
        .unwrap_or_default()
        .1;
    format!("{model}{simd_label}, {} cores", rayon::current_num_threads())
}

fn build_environment_table() -> TextTable {
    let compiler = Command::new("rustc").arg("--version").output();
    let compiler = compiler.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    let rows = [(describe_machine(), compiler.unwrap_or_default())];
    TextTable::with_title("Environment")
        .add_text_column("processor", &rows, |(machine, _)| machine)
        .add_text_column("system", &rows, |_| std::env::consts::OS)
        .add_text_column("compiler", &rows, |(_, compiler)| compiler)
}

fn describe_reference_sweep(timings: &[Timing]) -> ToolResult<Vec<String>> {
    let find_sweep = |name| {
        let mut sweeps = timings.iter().filter(|timing| timing.task == "sweep");
        sweeps
            .find(|timing| timing.contender == name)
            .ok_or(format!("`sweep/{name}` was not timed"))
    };
    let (ringlab, baseline) = (find_sweep("ringlab")?, find_sweep("yardstick")?);
    let describe_timing = |name: &str, timing: &Timing| {
        let [time, low, high] =
            [timing.nanoseconds, timing.nanoseconds_low, timing.nanoseconds_high]
                .map(|time| Unit::Nanoseconds.format_value(time));
        format!("  {name}: {time}, {low} to {high} ({}).", timing.estimate)
    };
    let speedup = number((baseline.nanoseconds / ringlab.nanoseconds).round());
    Ok(vec![
        format!(
            "ringlab sweeps 10M keys {speedup}× as fast as a baseline built on the rayon and hashring crates."
        ),
        describe_timing("ringlab", ringlab),
        describe_timing("Baseline", baseline),
        format!("  Measured on {}.", describe_machine()),
    ])
}

fn get_interval(timing: &Timing) -> Option<Band> {
    Some(Band { low: timing.nanoseconds_low, high: timing.nanoseconds_high })
}

fn build_ring_chart(timings: &[Timing]) -> Figure {
    let ring_style = SeriesStyle::from_scheme("ring", false);
    let build_series = |(contender, style): (&str, SeriesStyle)| {
        let build_point = |size: u64| {
            let timing = find_timing(timings, "ring-lookup", contender, size)?;
            let (x, y) = (size as f64, timing.nanoseconds);
            Some(DataPoint { x, y, interval: get_interval(timing), ..DataPoint::default() })
        };
        let points = SIZES.into_iter().filter_map(build_point).collect();
        Series { points, ..Series::new(format_contender(contender), style, []) }
    };
    let series = [
        ("get xxh3", ring_style),
        ("get_batch xxh3", ring_style.to_variant(1)),
        ("Hashring crate", SeriesStyle::GREY),
        ("pingora-ketama crate", SeriesStyle::GREY.to_variant(1)),
    ];
    let y = Axis::new("Time per key, including hashing", Unit::Nanoseconds);
    let chart = LineChart {
        x: Axis::new("Nodes", Unit::Count),
        y: Axis { scale: Some(Scale::Log), ..y },
        panels: vec![LinePanel { title: String::new(), series: series.map(build_series).into() }],
    };
    let title = "HashRing beside other rings, with 160 vnodes per node";
    Figure::new("ring-lookup", title, ChartBody::Lines(chart))
}

/// Charts the benchmarks of `task` at `size`, fastest first. Other crates are omitted.
fn build_bar_chart(timings: &[Timing], task: &str, size: u64, title: &str, axis: &str) -> Figure {
    let is_charted = |timing: &&Timing| {
        let is_scheme = TEXTBOOK.iter().any(|entry| entry.name == timing.contender);
        timing.task == task && timing.size.parse() == Ok(size) && (is_scheme || task == "hash")
    };
    let build_bar = |timing: &Timing| ChartBar {
        label: timing.contender.clone(),
        style: SeriesStyle::from_index(0),
        value: timing.nanoseconds,
        band: None,
        interval: get_interval(timing),
        references: Vec::new(),
    };
    let mut bars: Vec<_> = timings.iter().filter(is_charted).map(build_bar).collect();
    bars.sort_by(|a, b| a.value.total_cmp(&b.value));
    let panels = vec![BarPanel { title: String::new(), bars }];
    let chart = BarChart { axis: Axis::new(axis, Unit::Nanoseconds), panels };
    Figure::new(task, title, ChartBody::Bars(chart))
}

fn build_charts(timings: &[Timing]) -> Vec<Figure> {
    let mut figures = vec![build_ring_chart(timings)];
    for (task, size, title, axis) in [
        ("hash", 16, "Hashing one key of 16 bytes", "Time per key"),
        ("lookup", 1000, "Batch lookups on 1,000 nodes", "Time per key, including XXH3"),
        (
            "build",
            1000,
            "Building a placement of 1,000 nodes",
            "Time to build it and look up one key",
        ),
    ] {
        figures.push(build_bar_chart(timings, task, size, title, axis));
    }
    for figure in &mut figures {
        figure.footer = format!("{} · criterion's means · cargo bench", describe_machine());
    }
    figures
}

/// Replaces `results/NAME` with the reports of `document` and a CSV file of `rows`.
fn write_result(
    name: &str,
    document: &ReportDocument,
    rows: &[impl Serialize + Sync],
) -> ToolResult<()> {
    let mut files = build_report_files(document);
    let write_rows = |output: &mut dyn std::io::Write| {
        let mut writer = csv::Writer::from_writer(output);
        rows.iter().try_for_each(|row| writer.serialize(row))?;
        writer.flush()
    };
    files.push(("timings.csv".into(), Box::new(write_rows)));
    let metadata = ResultMetadata {
        title: document.title.into(),
        finding: document.summary.findings[0].clone(),
        chart: document.figures.first().map(|figure| figure.name.clone()),
        ..ResultMetadata::default()
    };
    let directory = OutputDirectory::for_results(&Path::new("results").join(name), false)?;
    directory.commit(&files, |_| false, Some(metadata))?;
    Ok(Gallery::check(Path::new("results"), false)?.write()?)
}

fn record_library_benchmarks() -> ToolResult<()> {
    let timings = timings::read_timings()?;
    let findings = describe_reference_sweep(&timings)?;
    let mut tables = vec![build_environment_table(), tables::build_speedup_table(&timings)];
    tables.extend(tables::build_time_tables(&timings));
    tables.push(tables::build_scheme_table(&timings)?);
    let document = ReportDocument {
        title: "How fast is ringlab beside other crates?",
        description: Some(
            "Times are criterion's means, per key for hashes and lookups. ± is half of the width of \
            the 95% confidence interval. The recipe \"just bench\" measures all this again.",
        ),
        summary: Summary { findings, tables },
        figures: &build_charts(&timings),
        ..ReportDocument::default()
    };
    write_result("benchmarks", &document, &timings)
}

fn record_command_benchmarks(executable: &Path, schemes: &[String]) -> ToolResult<()> {
    let timings = commands::time_commands(executable, schemes)?;
    let mut summary = commands::summarize_timings(&timings);
    summary.tables.push(build_environment_table());
    let document = ReportDocument {
        title: "How long does each command take?",
        description: Some(
            "Each figure is the wall time of one run of the whole process. A blank means that the \
            command refuses the case, and timings.csv gives its reason. The recipe \
            \"just bench-commands\" measures all this again.",
        ),
        summary,
        ..ReportDocument::default()
    };
    write_result("commands", &document, &timings)
}

fn main() -> ToolResult<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [executable, schemes @ ..] => record_command_benchmarks(Path::new(executable), schemes),
        [] => record_library_benchmarks(),
    }
}
