//! The parts of the `hashes` report that depend on timings: a table, a chart and the
//! recommendation. They appear only on the terminal and in `timings*` files.

use super::findings::is_passing;
use super::report::HashesReport;
use super::rows::{HashReportRow, find_worst_key_row, format_verdict, get_key_verdict};
use crate::app::chart::{ChartBody, Figure, Heatmap, HeatmapPanel};
use crate::app::output::{Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::study::{HashRecommendation, HashTiming, average_over_key_sets};
use crate::util::format::{format_list_with_and, number};
use crate::util::grouping::collect_unique;

pub const CHART_STEM: &str = "timings-quality";
const MAX_LISTED_HASHES: usize = 4;
const KEY_SETS_HEADING: &str = "these keys";
/// Replaces `KEY_SETS_HEADING` in the chart, whose column labels are rotated if one is too wide.
const SHORT_KEY_SETS_HEADING: &str = "tested";

/// The verdicts and timings of each hash function, sorted by `is_passing` and then by speed.
struct SpeedGrid<'a> {
    headings: Vec<String>,
    rows: Vec<SpeedRow<'a>>,
}

struct SpeedRow<'a> {
    /// The function's row with the worst key verdict.
    quality: &'a HashReportRow,
    is_passing: bool,
    /// Nanoseconds per key, for each of `headings`.
    times: Vec<Option<f64>>,
}

impl<'a> SpeedGrid<'a> {
    fn from_report(report: &'a HashesReport) -> Self {
        let by_length: Vec<_> =
            report.timings.iter().filter(|timing| timing.key_set.is_none()).collect();
        let lengths = by_length.iter().map(|timing| timing.key_bytes).collect::<Vec<_>>();
        let lengths = collect_unique(&lengths);
        let mut headings: Vec<_> =
            lengths.iter().map(|&length| format!("{} B", number(length as f64))).collect();
        let key_set_means = average_over_key_sets(&report.timings);
        headings.extend(key_set_means.first().map(|_| KEY_SETS_HEADING.to_owned()));

        let mut rows = Vec::new();
        for hash_rows in report.group_by_hash() {
            let quality = find_worst_key_row(hash_rows);
            let find_time = |&length: &u64| {
                let mut timings = by_length.iter().filter(|timing| timing.hash == quality.hash);
                Some(timings.find(|timing| timing.key_bytes == length)?.nanoseconds)
            };
            let mut times: Vec<_> = lengths.iter().map(find_time).collect();
            let mean = key_set_means.iter().find(|timing| timing.hash == quality.hash);
            times.push(mean.map(|timing| timing.nanoseconds));
            times.truncate(headings.len());
            rows.push(SpeedRow { quality, is_passing: is_passing(hash_rows), times });
        }
        let get_time = |row: &SpeedRow| row.times.last().copied().flatten().unwrap_or(f64::MAX);
        rows.sort_by(|a, b| {
            b.is_passing.cmp(&a.is_passing).then(get_time(a).total_cmp(&get_time(b)))
        });
        Self { headings, rows }
    }
}

fn format_nanos(nanoseconds: f64) -> String {
    if nanoseconds < 99.95 { format!("{nanoseconds:.1}") } else { number(nanoseconds) }
}

pub fn build_summary(report: &HashesReport) -> Summary {
    if report.timings.is_empty() {
        return Summary::default();
    }
    let SpeedGrid { headings, rows } = &SpeedGrid::from_report(report);
    let mut table = TextTable::with_title("Verdicts, and nanoseconds per key by key length")
        .add_text_column("hash", rows, |row| &row.quality.hash)
        .add_text_column("for keys", rows, |row| format_verdict(get_key_verdict(row.quality)))
        .add_text_column("for ring", rows, |row| format_verdict(row.quality.point_verdict));
    for (index, heading) in headings.iter().enumerate() {
        table = table.add_formatted_column(heading, rows, |row| {
            row.times[index].map(format_nanos).unwrap_or_default()
        });
    }
    Summary { findings: describe_recommendation(report), tables: vec![table] }
}

fn describe_recommendation(report: &HashesReport) -> Vec<String> {
    // Results of release 0.1.0 have no timings of the key sets.
    if report.timings.iter().all(|timing| timing.key_set.is_none()) {
        return Vec::new();
    }
    let HashRecommendation { fastest, slower, faster_for_keys_only } =
        HashRecommendation::from_timings(&report.timings);
    let list_timings = |timings: &[HashTiming]| {
        let format_timing = |timing: &HashTiming| {
            format!("{} ({} ns)", timing.hash, format_nanos(timing.nanoseconds))
        };
        format_list_with_and(timings.iter().map(format_timing), MAX_LISTED_HASHES)
    };
    let is_untested = report.timings.iter().all(|timing| timing.key_verdict.is_none());
    let mut findings = vec![match &fastest[..] {
        [] if is_untested => "No recommendation: there are too few keys to test.".into(),
        [] => "No recommendation: no timed function passes on both keys and ring points.".into(),
        [_] if slower.is_empty() => {
            format!(
                "Recommendation: {}, the only timed function that passes.",
                list_timings(&fastest)
            )
        }
        [_] => format!(
            "Recommendation: {}, the fastest that is good for both keys and ring points.",
            list_timings(&fastest)
        ),
        _ => format!("Recommendation: any of {}.", list_timings(&fastest)),
    }];
    if fastest.len() > 1 {
        findings.extend([
            "  These are the fastest that are good for both keys and ring points.".into(),
            "  This run cannot rank them: the gaps are under 10%, or within timing noise.".into(),
        ]);
    }
    if !slower.is_empty() {
        findings.push(format!("  Next: {}.", list_timings(&slower[..slower.len().min(2)])));
    }
    if !faster_for_keys_only.is_empty() {
        let names = list_timings(&faster_for_keys_only);
        findings.push(format!(
            "  Faster, if you need it only for keys and not for ring points: {names}."
        ));
    }
    if !report.external.is_empty() {
        let names = report.external.iter().map(|row| &row.hash);
        let names = format_list_with_and(names, MAX_LISTED_HASHES);
        findings.push(format!("  Not timed, because it is computed outside ringlab: {names}."));
    }
    findings
}

/// Builds a grid of the times, with the verdicts in its row labels.
pub fn build_chart(report: &HashesReport) -> Option<Figure> {
    report.timings.first()?;
    let SpeedGrid { mut headings, rows } = SpeedGrid::from_report(report);
    let mut axes_title = String::from("Columns: key length.");
    if let Some(heading) = headings.last_mut().filter(|heading| *heading == KEY_SETS_HEADING) {
        *heading = SHORT_KEY_SETS_HEADING.into();
        axes_title += " The last column is the mean over the tested key sets.";
    }
    let format_label = |row: &SpeedRow| {
        let verdicts = [get_key_verdict(row.quality), row.quality.point_verdict]
            .map(|verdict| verdict.map_or("-".into(), |verdict| format_verdict(Some(verdict))));
        format!("{}: {}", row.quality.hash, verdicts.join(" / "))
    };
    let (rows, untimed_rows): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| row.times.iter().all(Option::is_some));
    if !untimed_rows.is_empty() {
        let labels: Vec<_> = untimed_rows.iter().map(format_label).collect();
        axes_title += &format!(" Not timed: {}.", labels.join("; "));
    }
    let list_values = |row: &SpeedRow| row.times.iter().flatten().copied().collect();
    let times = rows.iter().flat_map(|row| row.times.iter().flatten().copied());
    let heatmap = Heatmap {
        value_title: "Nanoseconds per key on the test machine (log colour scale)".into(),
        unit: Unit::Plain,
        log_min_value: times.clone().filter(|&time| time > 0.0).reduce(f64::min),
        max_value: times.fold(0.0, f64::max),
        axes_title,
        panels: vec![HeatmapPanel {
            title: String::new(),
            labels: Some([rows.iter().map(format_label).collect(), headings]),
            values: rows.iter().map(list_values).collect(),
        }],
    };
    let figure = Figure::new(CHART_STEM, "Hash quality and speed", ChartBody::Heatmap(heatmap));
    Some(figure.with_subtitle(
        "Labels give two verdicts: for keys / for ring points. Functions that pass both come first, sorted by speed.",
    ))
}
