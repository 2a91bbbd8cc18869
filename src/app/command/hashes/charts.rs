//! The default charts of the `hashes` report.

use super::report::{HashesReport, RING_DESCRIPTION};
use super::rows::{HashReportRow, find_worst_key_row, format_verdict, get_key_verdict};
use super::timings;
use crate::app::chart::{
    Axis, BarChart, BarPanel, ChartBar, ChartBody, Figure, ReferenceValue, SeriesStyle,
};
use crate::app::unit::Unit;
use crate::lab::metrics::probability::compute_poisson_tail;
use crate::lab::study::Verdict;

pub const FILE_STEMS: [&str; 4] = ["keys", "ring-balance", timings::CHART_STEM, "avalanche"];

/// The probability that an ideal hash exceeds the noise floor of the key chart.
const NOISE_FLOOR_ALPHA: f64 = 0.01;
/// The number of key-to-bucket mappings tested. `HashesReport::buckets` stores the least uniform.
const BUCKETING_COUNT: f64 = 4.0;
const NOISE_FLOOR_LABEL: &str = "sampling noise: an ideal hash stays below this";

pub fn build_charts(report: &HashesReport) -> Vec<Figure> {
    let mut rows: Vec<_> = report.group_by_hash().into_iter().map(|rows| &rows[0]).collect();
    rows.retain(|row| row.points_cv.is_finite());
    let charts = [
        build_key_chart(report),
        build_ring_chart(&rows),
        timings::build_chart(report),
        build_avalanche_chart(&rows),
    ];
    charts.into_iter().flatten().collect()
}

/// A bar, and whether it differs significantly from that of an ideal hash.
struct HashBar {
    bar: ChartBar,
    is_significant: bool,
}

fn build_bar(label: String, verdict: Verdict, value: f64, reference: ReferenceValue) -> HashBar {
    let bar = ChartBar {
        label,
        style: SeriesStyle::from_index(match verdict {
            Verdict::Good => 0,
            Verdict::Weak => 1,
            Verdict::Bad => 3,
        }),
        value,
        interval: None,
        band: None,
        references: Vec::from_iter(reference.value.is_finite().then_some(reference)),
    };
    HashBar { bar, is_significant: verdict != Verdict::Good }
}

/// Returns a bar chart of percentages, or `None` if `bars` is empty. Bars with `is_significant`
/// unset come first, in input order; the others are sorted by value.
fn build_bar_chart(mut bars: Vec<HashBar>, axis_title: &str) -> Option<ChartBody> {
    bars.first()?;
    let get_sort_key = |bar: &HashBar| if bar.is_significant { bar.bar.value } else { -1.0 };
    bars.sort_by(|a, b| get_sort_key(a).total_cmp(&get_sort_key(b)));
    let bars = bars.into_iter().map(|bar| bar.bar).collect();
    let panels = vec![BarPanel { title: String::new(), bars }];
    Some(ChartBody::Bars(BarChart { axis: Axis::new(axis_title, Unit::Percent), panels }))
}

/// Returns the relative excess load that the most loaded of `bucket_count` buckets exceeds with
/// probability at most `NOISE_FLOOR_ALPHA`, if each has a Poisson count with mean `mean_count`.
fn compute_peak_noise_floor(mean_count: f64, bucket_count: f64) -> f64 {
    let step = (mean_count.sqrt() / 50.0).ceil();
    let mut count = mean_count.ceil();
    while compute_poisson_tail(count + 1.0, mean_count) * bucket_count > NOISE_FLOOR_ALPHA {
        count += step;
    }
    count / mean_count - 1.0
}

/// Charts each function's most loaded bucket, over all key sets.
fn build_key_chart(report: &HashesReport) -> Option<Figure> {
    let mut bars = Vec::new();
    for rows in report.group_by_hash() {
        let row = find_worst_key_row(rows);
        let buckets = report.buckets.iter().filter(|bucket| bucket.hash == row.hash);
        let peak = buckets.clone().max_by(|a, b| a.ratio.total_cmp(&b.ratio));
        let Some(peak) = peak else { continue };
        let verdict = get_key_verdict(row);
        let bucket_count = buckets.map(|bucket| bucket.bucket + 1).max()? as f64;
        let min_key_count = rows.iter().map(|row| row.key_count).min()?.max(1) as f64;
        let noise_floor = compute_peak_noise_floor(
            min_key_count / bucket_count,
            bucket_count * BUCKETING_COUNT * rows.len() as f64,
        );
        let reference = ReferenceValue {
            label: NOISE_FLOOR_LABEL,
            style: SeriesStyle::DOTTED,
            value: noise_floor,
        };
        let excess_load = peak.ratio - 1.0;
        // If `excess_load < noise_floor`, a `verdict` worse than `Good` comes from another test.
        // Stored failures are only text in `key_reason`, where release 0.1.0 wrote "collide".
        let cause = match verdict > Some(Verdict::Good) && excess_load < noise_floor {
            false if verdict.is_none() => "too few keys",
            false => "",
            true if ["collisions", "collide"].iter().any(|word| row.key_reason.contains(word)) => {
                ": collisions"
            }
            true => " at other node counts",
        };
        let label = format!("{} ({}{cause})", row.hash, format_verdict(verdict));
        bars.push(build_bar(label, verdict.unwrap_or(Verdict::Good), excess_load, reference));
    }
    let body = build_bar_chart(bars, "Excess of the most loaded node over the mean")?;
    Some(Figure::new(FILE_STEMS[0], "Key balance by hash function", body).with_subtitle(
        "Keys are assigned to about 100 equal nodes, by modulo and by range. The worst case over all key sets is shown.",
    ))
}

fn build_ring_chart(rows: &[&HashReportRow]) -> Option<Figure> {
    let build_row_bar = |row: &&HashReportRow| {
        // Older results have only the combined `verdict`.
        let verdict = row.point_verdict.or(row.verdict)?;
        let label = format!("{} ({})", row.hash, format_verdict(Some(verdict)));
        let (style, value) = (SeriesStyle::DASHED, row.points_cv_theory);
        let reference = ReferenceValue { label: "theory: an ideal hash", style, value };
        Some(build_bar(label, verdict, row.points_cv, reference))
    };
    let bars = rows.iter().filter_map(build_row_bar).collect();
    let body = build_bar_chart(bars, "Coefficient of variation (CV) of node load")?;
    let figure = Figure::new(FILE_STEMS[1], "Ring balance by hash function", body);
    Some(figure.with_subtitle(format!(
        "{RING_DESCRIPTION}. The worse of two node naming patterns is shown."
    )))
}

fn build_avalanche_chart(rows: &[&HashReportRow]) -> Option<Figure> {
    let build_row_bar = |row: &&HashReportRow| {
        let (style, value) = (SeriesStyle::DOTTED, row.avalanche_noise_floor);
        let reference = ReferenceValue { label: NOISE_FLOOR_LABEL, style, value };
        // `avalanche_bias` has no verdict, so all bars use the colour of `Verdict::Good`.
        let bar = build_bar(row.hash.clone(), Verdict::Good, row.avalanche_bias, reference);
        HashBar { is_significant: row.avalanche_bias > value, ..bar }
    };
    let body = build_bar_chart(
        rows.iter().map(build_row_bar).collect(),
        "Worst bias: 0% if an output bit flips half of the time, 100% if always or never",
    )?;
    Some(Figure::new(FILE_STEMS[3], "Avalanche bias by hash function", body).with_subtitle(
        "One input bit is flipped in each of 10,000 random 8-byte keys. Bias alone does not lower a verdict.",
    ))
}
