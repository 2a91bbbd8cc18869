//! The text table and the findings of the `replay` report.

use super::report::{ReplayReport, ReplaySummaryRow};
use crate::app::command::shared::breach::split_finding;
use crate::app::output::{Report, Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::metrics::interval::compute_critical_value;
use crate::util::format::{format_count, format_list_with_and, number, percent, times};
use crate::util::grouping::collect_unique;

const MAX_DETAIL_LINES: usize = 8;
const FINAL_WINDOW_COUNT: usize = 10;
/// The minimum `cold_miss_fraction` at which an input-order replay recommends a warm-up.
const MIN_REPORTED_COLD_MISSES: f64 = 0.005;

pub(super) fn build_summary(report: &ReplayReport) -> Summary {
    let largest_size = report.get_largest_size();
    let rows: Vec<_> = report.rows.iter().filter(|row| row.cache_size == largest_size).collect();
    let size_clause = match report.has_several_sizes() {
        true => format!(" at {} per node", report.format_cache_size(largest_size)),
        false => String::new(),
    };
    let mut findings = match report.workload.at {
        Some(at) => describe_dips(report, &rows, at, &size_clause),
        None => compare_hit_ratios(&rows, &size_clause),
    };
    findings.extend(describe_warmup(&report.rows));
    for row in rows.iter().filter(|row| row.unserved_fraction > 0.0) {
        findings.push(format!(
            "{}{} of the requests reach no live node, and count as misses.",
            report.format_row_prefix(row),
            percent(row.unserved_fraction)
        ));
    }
    findings.extend(report.caveats.iter().flat_map(|caveat| split_finding(caveat)));
    Summary { findings, tables: vec![build_table(report)] }
}

fn format_hit_ratio(row: &ReplaySummaryRow) -> String {
    Unit::Percent.format_with_interval(row.hit_ratio, row.hit_ratio_ci.unwrap_or(0.0))
}

fn build_table(report: &ReplayReport) -> TextTable {
    let rows = &report.rows;
    let has_bound = rows.iter().any(|row| row.spilled_fraction > Some(0.0));
    let hit_ratio_heading = report.workload.at.map_or("hit ratio", |_| "overall hit ratio");
    let format_size = |row: &ReplaySummaryRow| match report.has_several_sizes() {
        true if report.workload.is_cache_in_bytes => report.format_cache_size(row.cache_size),
        true => number(row.cache_size as f64),
        false => String::new(),
    };
    TextTable::with_title(format!("{}; {}", report.describe_cluster(), report.describe_inputs()))
        .add_text_column("scheme", rows, |row| &row.spec)
        .add_formatted_column("cache size", rows, format_size)
        .add_formatted_column(hit_ratio_heading, rows, format_hit_ratio)
        .add_numeric_column("byte hit ratio", Unit::Percent, rows, |row| row.byte_hit_ratio)
        .mark_last_column_optional()
        .add_numeric_column("peak-to-mean", Unit::Ratio, rows, |row| row.peak_to_mean)
        .add_numeric_column("spilled", Unit::Percent, rows, |row| {
            row.spilled_fraction.filter(|_| has_bound)
        })
        .define_last_column("requests that the load bound sent to another node")
        .mark_last_column_optional()
        .add_numeric_column("min hit ratio", Unit::Percent, rows, |row| row.min_hit_ratio)
        .add_formatted_column("recovery", rows, |row| match row.recovery_requests {
            Some(request_count) => number(request_count as f64),
            None => row.min_hit_ratio.map_or("", |_| "not reached").into(),
        })
        .define_last_column("requests until the hit ratio has recovered 90% of its drop")
        .mark_last_column_optional()
        .add_text_column("steady", rows, |row| if row.steady == Some(false) { "no" } else { "" })
}

/// Reports the highest hit ratio in `rows`, and compares the other rows with it.
fn compare_hit_ratios(rows: &[&ReplaySummaryRow], size_clause: &str) -> Vec<String> {
    let mut rows = rows.to_vec();
    rows.sort_by(|a, b| b.hit_ratio.total_cmp(&a.hit_ratio));
    let describe = |row: &ReplaySummaryRow| {
        format!("{} at {} peak-to-mean load", format_hit_ratio(row), times(row.peak_to_mean))
    };
    let best = rows[0];
    if rows.len() == 1 {
        return vec![format!("Hit ratio{size_clause}: {}.", describe(best))];
    }
    // The best row is selected post hoc, so the Bonferroni correction uses `pair_count`.
    let pair_count = (rows.len() * (rows.len() - 1) / 2) as f64;
    let correction = compute_critical_value(0.05 / pair_count, f64::INFINITY)
        / compute_critical_value(0.05, f64::INFINITY);
    let is_tied = |row: &ReplaySummaryRow| {
        let half_widths = [best, row].map(|row| row.hit_ratio_ci.unwrap_or(0.0));
        best.hit_ratio - row.hit_ratio <= correction * libm::hypot(half_widths[0], half_widths[1])
    };
    let mut findings = vec![format!("Hit ratio{size_clause}, highest first:")];
    findings.push(format!("  {}: {}.", best.spec, describe(best)));
    for row in rows.iter().skip(1).take(MAX_DETAIL_LINES - 1) {
        let miss_ratio = (1.0 - row.hit_ratio) / (1.0 - best.hit_ratio);
        let comparison = match miss_ratio {
            _ if is_tied(row) => "; no significant difference".into(),
            _ if miss_ratio.is_finite() => {
                format!(", with {} the misses of {}", times(miss_ratio), best.spec)
            }
            _ => String::new(),
        };
        findings.push(format!("  {}: {}{comparison}.", row.spec, describe(row)));
    }
    findings
}

fn describe_dips(
    report: &ReplayReport,
    rows: &[&ReplaySummaryRow],
    at: u64,
    size_clause: &str,
) -> Vec<String> {
    let mut findings = vec![format!(
        "Hit ratio{size_clause}, with the change after {}:",
        format_count(at as f64, "request")
    )];
    for row in rows.iter().take(MAX_DETAIL_LINES) {
        let [before, lowest] = [row.hit_ratio_before, row.min_hit_ratio]
            .map(|ratio| percent(ratio.unwrap_or(f64::NAN)));
        let statement = match row.recovery_requests {
            Some(0) => format!("has no significant drop from {before}"),
            Some(count) => format!(
                "drops from {before} to {lowest}, recovers within {}",
                format_count(count as f64, "request")
            ),
            None => format!("drops from {before} to {lowest}, does not recover"),
        };
        let final_hit_ratio = percent(sum_final_windows(report, row, at).hit_ratio());
        findings.push(format!("  {}: {statement}, and ends at {final_hit_ratio}.", row.spec));
    }
    let request_count = sum_final_windows(report, rows[0], at).request_count;
    findings.push(format!(
        "  Each final hit ratio is over the last {}.",
        format_count(request_count, "request")
    ));
    findings
}

#[derive(Default)]
struct HitCounts {
    hit_count: f64,
    request_count: f64,
}

impl HitCounts {
    fn hit_ratio(&self) -> f64 {
        self.hit_count / self.request_count
    }
}

/// Sums the last `FINAL_WINDOW_COUNT` windows of `row` that follow the change at `at`.
fn sum_final_windows(report: &ReplayReport, row: &ReplaySummaryRow, at: u64) -> HitCounts {
    let windows = report.timeline.iter().rev().filter(|window| {
        window.spec == row.spec && window.cache_size == row.cache_size && window.request >= at
    });
    let mut counts = HitCounts::default();
    for window in windows.take(FINAL_WINDOW_COUNT) {
        counts.hit_count += window.hit_ratio * window.requests as f64;
        counts.request_count += window.requests as f64;
    }
    counts
}

fn describe_warmup(rows: &[ReplaySummaryRow]) -> Vec<String> {
    let cold_miss_fraction = rows.iter().map(|row| row.cold_miss_fraction).fold(0.0, f64::max);
    let unsteady_rows: Vec<_> = rows.iter().filter(|row| row.steady == Some(false)).collect();
    let advice = format!(
        "  Up to {} of the requests missed before their cache had filled. Raise --warmup to exclude them.",
        percent(cold_miss_fraction)
    );
    if let Some(row) = unsteady_rows.first() {
        let specs: Vec<_> = unsteady_rows.iter().map(|row| row.spec.clone()).collect();
        let heading = format!(
            "Not steady after {} of warm-up: {}.",
            format_count(row.warmup_requests as f64, "request"),
            format_list_with_and(collect_unique(&specs), 3)
        );
        vec![heading, advice]
    } else if rows[0].steady.is_none() && rows.iter().all(|row| row.hit_ratio == 0.0) {
        vec![
            "No request hits, as in a key dump, which lists each key once.".into(),
            "  Give an access log, or request counts with --key-format counts.".into(),
        ]
    } else if rows[0].steady.is_none() && cold_miss_fraction >= MIN_REPORTED_COLD_MISSES {
        vec!["The caches start empty, which lowers the hit ratio.".into(), advice]
    } else {
        Vec::new()
    }
}
