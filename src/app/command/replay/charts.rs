//! The default charts of the `replay` report.

use super::report::{LAYOUT, ReplayReport, ReplaySummaryRow, WindowRow};
use crate::app::chart::{
    Axis, ChartBody, DataPoint, Figure, LineChart, LinePanel, Scale, Series, SeriesStyle,
};
use crate::app::unit::Unit;
use crate::catalog;
use crate::hashing::scheme::Spec;
use crate::util::grouping::group_items;

/// The options that set a load bound. Rows that differ only in these options form one series.
const FACTOR_OPTIONS: [&str; 2] = ["factor", "balance-factor"];

pub(super) fn build_charts(report: &ReplayReport) -> Vec<Figure> {
    let mut figures = Vec::new();
    // A scatter plot of two points is drawn only if there is no other chart.
    let has_other_chart = report.has_several_sizes() || report.workload.at.is_some();
    let scheme_count = group_items(&report.rows, |row| row.spec.to_string()).len();
    if scheme_count > 2 || scheme_count == 2 && !has_other_chart {
        figures.push(build_trade_off_chart(report));
    }
    if report.has_several_sizes() {
        figures.push(build_size_chart(report));
    }
    // Without a cluster change (`workload.at` is `None`), a steady-state timeline is constant.
    if report.workload.at.is_some() {
        figures.insert(0, build_timeline_chart(report));
    } else if figures.is_empty() || report.rows.iter().any(|row| row.steady != Some(true)) {
        figures.push(build_timeline_chart(report));
    }
    figures
}

fn build_figure(
    report: &ReplayReport,
    name: &str,
    title: &str,
    x: Axis,
    panels: Vec<LinePanel>,
) -> Figure {
    let mut y = Axis::new("Hit ratio", Unit::Percent);
    y.scale = Some(Scale::Linear);
    let mut subtitle = report.describe_cluster();
    if report.workload.at.is_some() {
        subtitle += &format!("; change: {}", report.workload.change);
    }
    Figure::new(name, title, ChartBody::Lines(LineChart { x, y, panels })).with_subtitle(subtitle)
}

fn create_linear_axis(title: &str, unit: Unit) -> Axis {
    Axis { scale: Some(Scale::Linear), ..Axis::new(title, unit) }
}

/// Builds one panel for each cache size, from its rows.
fn build_panels(
    report: &ReplayReport,
    build_series: &dyn Fn(Vec<&ReplaySummaryRow>) -> Vec<Series>,
) -> Vec<LinePanel> {
    let build_panel = |(size, rows)| LinePanel {
        title: match report.has_several_sizes() {
            true => format!("{} per node", report.format_cache_size(size)),
            false => String::new(),
        },
        series: build_series(rows),
    };
    group_items(&report.rows, |row| row.cache_size).into_iter().map(build_panel).collect()
}

/// Builds one series for each distinct label of `rows`, from the rows with that label.
fn group_into_series<'a>(
    rows: impl IntoIterator<Item = &'a ReplaySummaryRow>,
    get_label: fn(&ReplaySummaryRow) -> String,
    build_points: &dyn Fn(&[&ReplaySummaryRow]) -> Vec<DataPoint>,
) -> Vec<Series> {
    let groups = group_items(rows, |row| get_label(row));
    let build_series = |(index, (label, rows)): (usize, &(String, Vec<&ReplaySummaryRow>))| {
        let scheme = &rows[0].scheme;
        let variant = groups[..index].iter().filter(|group| group.1[0].scheme == *scheme).count();
        let style = match catalog::entry(scheme) {
            Ok(_) => SeriesStyle::from_scheme(scheme, false).to_variant(variant),
            // A `scheme` that is not in the catalog is a key-independent baseline router.
            Err(_) => SeriesStyle::GREY.to_variant(
                groups[..index]
                    .iter()
                    .filter(|group| catalog::entry(&group.1[0].scheme).is_err())
                    .count(),
            ),
        };
        Series { label: label.clone(), style, points: build_points(rows) }
    };
    groups.iter().enumerate().map(build_series).collect()
}

fn to_point(x: f64, row: &ReplaySummaryRow) -> DataPoint {
    DataPoint { x, y: row.hit_ratio, ..DataPoint::default() }
}

fn format_label_without_factor(row: &ReplaySummaryRow) -> String {
    match row.spec.parse::<Spec>() {
        Ok(spec) if row.bound_factor.is_some() => {
            format!(
                "{}, labelled with its factor",
                FACTOR_OPTIONS.into_iter().fold(spec, Spec::without)
            )
        }
        _ => row.spec.to_string(),
    }
}

fn build_trade_off_chart(report: &ReplayReport) -> Figure {
    let build_points = |rows: &[&ReplaySummaryRow]| {
        let mut rows: Vec<_> = rows.iter().filter(|row| row.peak_to_mean.is_finite()).collect();
        rows.sort_by(|a, b| a.peak_to_mean.total_cmp(&b.peak_to_mean));
        let to_labelled_point = |row: &&&ReplaySummaryRow| DataPoint {
            name: row.bound_factor.map(|factor| factor.to_string()).unwrap_or_default(),
            ..to_point(row.peak_to_mean, row)
        };
        rows.iter().map(to_labelled_point).collect()
    };
    let panels = build_panels(report, &|rows| {
        let mut all_series = group_into_series(rows, format_label_without_factor, &build_points);
        for Series { style, points, .. } in &mut all_series {
            *style =
                if points.len() > 1 { style.with_labelled_line() } else { style.without_line() };
        }
        all_series
    });
    let max_peak = report.rows.iter().map(|row| row.peak_to_mean).fold(1.1, f64::max);
    let margin = (max_peak - 1.0) / 20.0;
    let mut x = create_linear_axis("Peak-to-mean load (requests)", Unit::Ratio);
    (x.min, x.max) = (Some(1.0 - margin), Some(max_peak + margin));
    build_figure(report, LAYOUT.charts[0], "Hit ratio against peak load", x, panels)
}

fn build_size_chart(report: &ReplayReport) -> Figure {
    let series = group_into_series(&report.rows, |row| row.spec.to_string(), &|rows| {
        let to_size_point = |row: &&ReplaySummaryRow| DataPoint {
            interval: row.get_interval(),
            ..to_point(row.cache_size as f64, row)
        };
        let mut points: Vec<_> = rows.iter().map(to_size_point).collect();
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        points
    });
    let x = match report.workload.is_cache_in_bytes {
        true => Axis::new("Cache size per node", Unit::Bytes),
        false => Axis::new("Cache size per node, in objects", Unit::Count),
    };
    let panels = vec![LinePanel { title: String::new(), series }];
    build_figure(report, LAYOUT.charts[1], "Hit ratio against cache size", x, panels)
}

fn build_timeline_chart(report: &ReplayReport) -> Figure {
    let build_points = |rows: &[&ReplaySummaryRow]| {
        let windows = (report.timeline.iter()).filter(|window| {
            window.cache_size == rows[0].cache_size && window.spec == rows[0].spec
        });
        let to_midpoint = |window: &WindowRow| DataPoint {
            x: window.request as f64 + window.requests as f64 / 2.0,
            y: window.hit_ratio,
            ..DataPoint::default()
        };
        windows.map(to_midpoint).collect()
    };
    let max_hit_ratio = report.timeline.iter().map(|window| window.hit_ratio).fold(0.0, f64::max);
    let panels = build_panels(report, &|rows| {
        let mut series = group_into_series(rows, |row| row.spec.to_string(), &build_points);
        series.extend(report.workload.at.map(|at| {
            Series::new(
                "the change",
                SeriesStyle::DOTTED,
                [0.0, max_hit_ratio].map(|y| (at as f64, y)),
            )
        }));
        series
    });
    let mut x = create_linear_axis("Requests, excluding warm-up", Unit::Count);
    (x.min, x.max) = (Some(0.0), Some(report.rows[0].requests as f64));
    let title = match report.workload.at {
        Some(_) => "Hit ratio before and after the change",
        None => "Hit ratio over time",
    };
    build_figure(report, LAYOUT.charts[2], title, x, panels)
}
