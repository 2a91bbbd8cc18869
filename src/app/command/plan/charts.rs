//! The default charts of a plan.

use super::findings::select_time_unit;
use super::report::{LAYOUT, PlanReport};
use crate::app::chart::{Axis, Figure, Series, SeriesStyle};
use crate::app::command::shared::line_chart::build_line_chart;
use crate::app::unit::Unit;
use crate::lab::study::PlanStep;
use crate::util::format::times;

pub(super) fn build_charts(report: &PlanReport) -> Vec<Figure> {
    // Without an origin load, `cold_fraction` is its proxy.
    let charts = match build_origin_chart(report) {
        Some(origin_chart) => [origin_chart, build_peak_chart(report)],
        None => [build_peak_chart(report), build_cold_chart(report)],
    };
    let batch_suffix = report.batch.map(|batch| format!(", in batches of {batch}"));
    let subtitle = format!("{}{}", report.spec, batch_suffix.unwrap_or_default());
    charts.into_iter().map(|figure| figure.with_subtitle(subtitle.clone())).collect()
}

/// Returns the style of a chart's main series, which `[style]` can set by the scheme's name.
fn get_scheme_style(report: &PlanReport) -> SeriesStyle {
    SeriesStyle::from_scheme(report.spec.split(':').next().unwrap_or_default(), false)
}

fn collect_step_points(report: &PlanReport, metric: fn(&PlanStep) -> f64) -> Vec<(f64, f64)> {
    report.steps.iter().map(|step| (step.step.into(), metric(step))).collect()
}

fn build_step_axis() -> Axis {
    Axis::new("Step", Unit::Count)
}

fn build_origin_chart(report: &PlanReport) -> Option<Figure> {
    let max_multiple = report.find_peak_origin_step()?.origin_multiple?;
    let mut x_axis = build_step_axis();
    let mut points = collect_step_points(report, |step| step.origin_multiple.unwrap_or(f64::NAN));
    if let Some(last_load) = report.origin.last() {
        let (unit, unit_seconds) = select_time_unit(last_load.time);
        x_axis = Axis::new(format!("Time since the first step, in {unit}s"), Unit::Plain);
        let loads = report.origin.iter();
        points = loads.map(|load| (load.time / unit_seconds, load.origin_multiple)).collect();
    }
    let x_bounds = [points[0].0, points[points.len() - 1].0];
    let build_level =
        |label, style, level: f64| Series::new(label, style, x_bounds.map(|x| (x, level)));
    let mut series = vec![Series::new("origin load", get_scheme_style(report), points)];
    series.extend(report.max_origin.map(|limit| build_level("limit", SeriesStyle::DASHED, limit)));
    series.push(build_level("baseline", SeriesStyle::DOTTED, 1.0));
    let title = format!("Origin load peaks at {} its baseline", times(max_multiple));
    let y_axis = Axis::new("Origin load / baseline", Unit::Ratio);
    Some(build_line_chart(LAYOUT.charts[0], title, x_axis, y_axis, series))
}

fn build_peak_chart(report: &PlanReport) -> Figure {
    let mut lines =
        vec![("peak-to-mean load", collect_step_points(report, |step| step.peak_to_mean))];
    if report.steps.iter().any(|step| (step.peak_to_first - step.peak_to_mean).abs() > 1e-9) {
        let points = collect_step_points(report, |step| step.peak_to_first);
        lines.push(("peak load / original fair share", points));
    }
    let mut title = "Peak-to-mean load by step".into();
    if let Some(step) = report.find_failure_step() {
        lines.reverse();
        title = format!(
            "The most loaded node carries up to {} its original fair share",
            times(step.peak_to_first)
        );
    }
    let styles = [get_scheme_style(report), SeriesStyle::GREY];
    let mut series: Vec<_> = std::iter::zip(lines, styles)
        .map(|((label, points), style)| Series::new(label, style, points))
        .collect();
    let x_bounds = [1.0, report.steps.len() as f64];
    series.push(Series::new("fair share", SeriesStyle::DOTTED, x_bounds.map(|x| (x, 1.0))));
    let y_axis = Axis::new("Most loaded node / fair share", Unit::Ratio);
    build_line_chart(LAYOUT.charts[1], title, build_step_axis(), y_axis, series)
}

fn build_cold_chart(report: &PlanReport) -> Figure {
    let points = collect_step_points(report, |step| step.cold_fraction);
    let mut series = vec![Series::new("cold", get_scheme_style(report), points)];
    if report.find_worst_step(|step| step.stale_fraction).is_some() {
        let points = collect_step_points(report, |step| step.stale_fraction);
        series.push(Series::new("may be stale", SeriesStyle::GREY, points));
    }
    let y_axis = Axis::new("Share of the load", Unit::Percent);
    let title = "Load on cold caches by step".into();
    build_line_chart(LAYOUT.charts[2], title, build_step_axis(), y_axis, series)
}
