//! The lines of a sweep's summary that rank the schemes in one case.

use unicode_width::UnicodeWidthStr;

use super::names::SchemeNames;
use crate::app::unit::Unit;
use crate::lab::keys::KeyCount;
use crate::lab::study::{Comparison, Measure, SweepRow};
use crate::util::format::percent;
use crate::util::grouping::collect_unique;

/// The maximum line count of a ranking. Above it, the lines before the last are truncated.
const MAX_RANKING_LINES: usize = 8;
/// A load CV within this factor of `noise_cv` is attributed to key sampling noise or key skew.
const NOISE_FLOOR_FACTOR: f64 = 1.1;
/// Keys are reported as skewed if `noise_cv` exceeds `uniform_noise_cv` by this factor.
const KEY_SKEW_FACTOR: f64 = 1.2;

/// Returns the element of `cases` with the most schemes, breaking ties by highest node count.
pub fn find_representative_case<'a, 'row>(
    cases: &[&'a Vec<&'row SweepRow>],
) -> &'a [&'row SweepRow] {
    let case = cases.iter().rev().max_by_key(|rows| (rows.len(), rows[0].case.nodes));
    case.expect("a group has at least one case")
}

/// Returns `heading` and a detail line for each of `comparisons`, which share a case and a metric.
pub fn format_ranking(
    heading: &str,
    mut comparisons: Vec<Comparison>,
    names: &SchemeNames,
    alpha: f64,
) -> Vec<String> {
    let get_mean = |comparison: &Comparison| comparison.row.measures[comparison.measure].mean;
    comparisons.retain(|comparison| get_mean(comparison).is_finite());
    comparisons.sort_by(|a, b| get_mean(a).total_cmp(&get_mean(b)));
    // The sort is stable: the best row comes first, and unranked rows last.
    comparisons.sort_by_key(|comparison| (comparison.significant.is_none(), !is_best(comparison)));
    let Some(&Comparison { measure, .. }) = comparisons.first() else { return Vec::new() };
    let unit = measure.definition().unit;

    let mut lines = Vec::new();
    for (index, comparison) in comparisons.iter().enumerate() {
        let statistics = comparison.row.measures[measure];
        // A tie with a row that itself ties with the best would read as a tie with the best.
        let previous_row = comparisons[..index]
            .last()
            .filter(|previous| previous.significant == Some(true))
            .map(|previous| previous.row);
        let mut remarks = Vec::new();
        if comparisons.len() > 1 {
            remarks.extend(describe_difference(comparison, previous_row, alpha));
        }
        remarks.extend(describe_cause(comparison.row, measure));
        lines.push([
            names.get_table_name(&comparison.row.case.scheme).to_owned(),
            unit.format_with_interval(statistics.mean, statistics.ci),
            remarks.join("; "),
        ]);
    }
    if lines.len() > MAX_RANKING_LINES {
        let omitted_range = MAX_RANKING_LINES - 2..lines.len() - 1;
        let placeholder = [format!("({} more)", omitted_range.len()), String::new(), String::new()];
        lines.splice(omitted_range, [placeholder]);
    }
    let mut findings = vec![format!("{heading}{}:", describe_scale(&comparisons))];
    findings.extend(align_columns(&lines));
    findings
}

fn is_best(comparison: &Comparison) -> bool {
    comparison.best.is_some_and(|best| std::ptr::eq(best, comparison.row))
}

/// Returns the suffix of the heading: the ideal for remapping, or else the meaning of `±`.
fn describe_scale(comparisons: &[Comparison]) -> String {
    let measure = comparisons[0].measure;
    if !measure.is_movement() {
        let has_intervals =
            comparisons.iter().any(|comparison| comparison.row.measures[measure].ci > 0.0);
        return if has_intervals { " (± is the 95% confidence interval)" } else { "" }.into();
    }
    let format_ideal =
        |comparison: &Comparison| percent(comparison.row.measures[Measure::IdealFraction].mean);
    match &collect_unique(&comparisons.iter().map(format_ideal).collect::<Vec<_>>())[..] {
        [ideal] => format!(" (ideal {ideal})"),
        _ => String::new(),
    }
}

/// Describes how `comparison` differs from the best row, and whether it ties with `previous_row`.
fn describe_difference(
    comparison: &Comparison,
    previous_row: Option<&SweepRow>,
    alpha: f64,
) -> Option<String> {
    let Comparison { row, measure, .. } = *comparison;
    let unit = measure.definition().unit;
    match comparison.significant {
        None => Some("not ranked".into()),
        Some(false) if is_best(comparison) => None,
        Some(false) => Some("no significant difference".into()),
        Some(true) => {
            let (difference, half_width) = (comparison.difference?, comparison.difference_ci?);
            // Rounding `half_width` up to one digit could make the interval appear to include 0.
            let difference = if difference < 2.0 * half_width {
                format!("{} ±{}", unit.format_value(difference), unit.format_value(half_width))
            } else {
                unit.format_with_interval(difference, half_width)
            };
            // With its unit's symbol, a difference would read as a ratio.
            let difference = difference.replace(['%', '×'], "");
            let suffix = if unit == Unit::Percent { " percentage points" } else { "" };
            let is_tied = previous_row
                .is_some_and(|previous_row| !row.is_worse_than(previous_row, measure, alpha));
            Some(format!(
                "worse (difference {difference}{suffix}){}",
                if is_tied { ", tied with the line above" } else { "" }
            ))
        }
    }
}

/// Returns the cause of the value of `measure` in `row`, if the other metrics identify one.
fn describe_cause(row: &SweepRow, measure: Measure) -> Option<String> {
    if measure.is_movement() {
        let moved = row.measures[measure];
        let between_unchanged = row.measures[Measure::NeedlessFraction].mean;
        if between_unchanged > 0.0 {
            return Some(format!(
                "remaps {} of the load between unchanged nodes",
                percent(between_unchanged)
            ));
        }
        // A margin of `2.0 * moved.ci` limits false positives across the rows.
        let is_below_ideal =
            moved.mean + 2.0 * moved.ci < 0.99 * row.measures[Measure::IdealFraction].mean;
        return is_below_ideal.then(|| "below the ideal: a node is underloaded".into());
    }
    let KeyCount::Keys(key_count) = row.case.keys.keys else { return None };
    let (cv, noise_cv) = (row.measures[Measure::LoadCv], row.measures[Measure::NoiseCv].mean);
    let half_width = if cv.ci.is_finite() { cv.ci } else { 0.0 };
    // The lower confidence bound of `cv` must be below the noise floor. The range check on
    // `cv.mean` excludes wide intervals, and schemes more uniform than random assignment.
    let is_at_floor = cv.mean - half_width < NOISE_FLOOR_FACTOR * noise_cv
        && (0.5 * noise_cv..1.5 * noise_cv).contains(&cv.mean);
    let uniform_noise_cv = ((row.case.nodes - 1) as f64 / key_count as f64).sqrt();
    let cause = if noise_cv > KEY_SKEW_FACTOR * uniform_noise_cv {
        "its imbalance is due to key skew"
    } else {
        "its imbalance is sampling noise only"
    };
    is_at_floor.then(|| cause.into())
}

/// Pads the cells of `lines` to columns, and indents each line as a detail of its heading.
fn align_columns(lines: &[[String; 3]]) -> Vec<String> {
    let pad = |line: &[String; 3], index: usize| {
        let width = lines.iter().map(|other| other[index].width()).max().unwrap_or(0);
        format!("{}{}", line[index], " ".repeat(width - line[index].width()))
    };
    let format_line =
        |line: &[String; 3]| format!("  {}  {}  {}", pad(line, 0), pad(line, 1), line[2]);
    lines.iter().map(|line| format_line(line).trim_end().to_owned()).collect()
}
