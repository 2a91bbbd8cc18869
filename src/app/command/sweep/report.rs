//! The `sweep` report.

use super::names::SchemeNames;
use super::{data, findings, tables};
use crate::app::chart::Figure;
use crate::app::output::dimension::{
    Coordinates, Dimension, format_change, format_key_count, group_items,
};
use crate::app::output::plot::{Datum, Plot};
use crate::app::output::schema::Value;
use crate::app::output::table::Table;
use crate::app::output::{ChartSpec, Report, ReportLayout, Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::study::{Measure, SweepOutcome, SweepRow};
use crate::util::format::{format_count, format_list, number};

pub const LAYOUT: ReportLayout = ReportLayout {
    title: "Schemes compared",
    tables: &["trials", "summary", "comparisons", "skipped", "notes"],
    charts: &["peak", "imbalance", "moved"],
    dimensions: &[
        Dimension::Scheme,
        Dimension::Spec,
        Dimension::Vnodes,
        Dimension::Hash,
        Dimension::Nodes,
        Dimension::Change,
        Dimension::Keys,
        Dimension::Popularity,
    ],
    measures: &Measure::NAMES,
    summary_measures: &[],
    read: |reader| Ok(Box::new(tables::read_outcome(reader)?)),
};

/// Approximate row limit of the table in written reports. Cluster sizes are subsampled to fit.
const COMPACT_ROWS: usize = 60;

impl Report for SweepOutcome {
    fn tables(&self) -> Vec<Table<'_>> {
        tables::build_tables(self)
    }

    fn build_summary(&self) -> Summary {
        let names = SchemeNames::new(&self.schemes());
        let rows: Vec<_> = self.rows.iter().collect();
        let sizes = group_items(&self.rows, |row| row.case.nodes);
        let count_sampled_rows =
            |stride: usize| sizes.len().div_ceil(stride) * rows.len() / sizes.len();
        let stride = (rows.len().div_ceil(COMPACT_ROWS)..sizes.len())
            .find(|&stride| count_sampled_rows(stride) <= COMPACT_ROWS);
        let sampled_sizes: Vec<_> = sizes
            .iter()
            .rev()
            .step_by(stride.unwrap_or(sizes.len()))
            .map(|(node_count, _)| *node_count)
            .collect();
        let compact_rows: Vec<_> =
            rows.iter().copied().filter(|row| sampled_sizes.contains(&row.case.nodes)).collect();
        let has_intervals =
            self.rows.iter().any(|row| row.measures[Measure::MovedFraction].ci > 0.0);
        let mut inputs = self.describe_inputs();
        if let Some(first_row) = self.rows.first()
            && self.rows.iter().all(|row| row.case.change == first_row.case.change)
        {
            inputs += &format!(" · {}", format_change(first_row.case.change));
        }
        let title = format!(
            "{} ({inputs})",
            if has_intervals { "Means ± 95% confidence interval" } else { "Results" }
        );
        let full_table = build_summary_table(&title, &rows, &names);
        let mut tables = if compact_rows.len() < rows.len() {
            vec![
                full_table.for_terminal_only(),
                build_summary_table(&format!("{title}, at some sizes"), &compact_rows, &names)
                    .for_reports_only(),
            ]
        } else {
            vec![full_table]
        };
        if sizes.len() > 1 && self.group_by_case().len() == sizes.len() {
            let largest_size = sizes.iter().max_by_key(|(node_count, _)| *node_count);
            tables.splice(..0, largest_size.map(|(_, rows)| build_headline_table(rows, &names)));
        }
        Summary { findings: findings::describe_findings(self), tables }
    }

    fn build_charts(&self) -> Vec<Figure> {
        let rows: Vec<_> = self.rows.iter().map(|row| Coordinates::from_case(&row.case)).collect();
        let is_numeric_axis = |&dimension: &Dimension| {
            rows.iter().all(|row| row.cell(dimension).as_number().is_some())
                && group_items(&rows, |row| row.display_text(dimension)).len() > 2
        };
        let x = [Dimension::Nodes, Dimension::Vnodes, Dimension::Keys]
            .into_iter()
            .find(is_numeric_axis);
        let build_chart = |(stem, measure): (&&str, Measure)| {
            let x = x.unwrap_or(Dimension::Scheme).name().into();
            let spec = ChartSpec { x, y: measure.name().into(), ..ChartSpec::default() };
            let mut plot = Plot::new(&spec, LAYOUT.dimensions).ok()?;
            plot.extra_panel_dimensions =
                &[Dimension::Nodes, Dimension::Change, Dimension::Keys, Dimension::Popularity];
            let data = self.get_column_data(measure.name());
            plot.build_figure(stem, &data).filter(|_| data.iter().any(|datum| datum.value != 0.0))
        };
        LAYOUT
            .charts
            .iter()
            .zip([Measure::PeakToMean, Measure::LoadCv, Measure::MovedFraction])
            .filter_map(build_chart)
            .collect()
    }

    fn describe_inputs(&self) -> String {
        let key_counts = group_items(&self.rows, |row| row.case.keys.keys);
        let keys = format_list(key_counts.iter().map(|(keys, _)| format_key_count(*keys)), 6);
        let trials = self.rows.iter().map(|row| row.trials);
        let min_trials = trials.clone().min().unwrap_or(1);
        let max_trials = trials.max().unwrap_or(1);
        let range = if min_trials < max_trials {
            format!("{} to ", number(min_trials as f64))
        } else {
            String::new()
        };
        format!("{keys} · {range}{}", format_count(max_trials as f64, "trial"))
    }

    fn get_column_data(&self, column: &str) -> Vec<Datum> {
        data::extract_column(&self.rows, column)
    }
}

fn format_mean(row: &SweepRow, measure: Measure) -> String {
    let statistics = row.measures[measure];
    if !statistics.mean.is_finite() {
        return String::new();
    }
    measure.definition().unit.format_with_interval(statistics.mean, statistics.ci)
}

/// Builds the table of the two main metrics for `rows`, which differ only in their scheme.
fn build_headline_table(rows: &[&SweepRow], names: &SchemeNames) -> TextTable {
    let case = &rows[0].case;
    let has_intervals = rows.iter().any(|row| row.measures[Measure::MovedFraction].ci > 0.0);
    let title = format!(
        "At {}, {} ({}{})",
        format_count(case.nodes as f64, "node"),
        format_change(case.change),
        format_key_count(case.keys.keys),
        if has_intervals { "; ± is the 95% confidence interval" } else { "" }
    );
    TextTable::with_title(title)
        .add_text_column("scheme", rows, |row| names.get_table_name(&row.case.scheme))
        .add_formatted_column("peak-to-mean load", rows, |row| {
            format_mean(row, Measure::PeakToMean)
        })
        .add_formatted_column("keys remapped", rows, |row| format_mean(row, Measure::MovedFraction))
        .add_formatted_column("ideal", rows, |row| format_mean(row, Measure::IdealFraction))
        .for_reports_only()
}

fn build_summary_table(title: &str, rows: &[&SweepRow], names: &SchemeNames) -> TextTable {
    let first_row = rows[0];
    let mut table = TextTable::with_title(title)
        .add_text_column("scheme", rows, |row| names.get_table_name(&row.case.scheme))
        .add_numeric_column("nodes", Unit::Count, rows, |row| row.case.nodes as f64);
    if rows.iter().any(|row| row.case.change != first_row.case.change) {
        table = table.add_text_column("change", rows, |row| row.case.change);
    }
    if rows.iter().any(|row| row.case.keys.keys != first_row.case.keys.keys) {
        table = table.add_text_column("keys", rows, |row| format_key_count(row.case.keys.keys));
    }
    if rows.iter().any(|row| row.case.keys.popularity != first_row.case.keys.popularity) {
        table = table.add_text_column("popularity", rows, |row| row.case.keys.popularity.to_cell());
    }
    table
        .add_formatted_column("load CV", rows, |row| format_mean(row, Measure::LoadCv))
        .add_formatted_column("peak-to-mean", rows, |row| format_mean(row, Measure::PeakToMean))
        .add_formatted_column("peak p95", rows, |row| {
            let peak = row.measures[Measure::PeakToMean];
            // The confidence interval of `p95` is about twice as wide as `peak.ci`, that of the
            // mean.
            if peak.p95.is_finite() {
                Unit::Ratio.format_significant(peak.p95, 2.0 * peak.ci)
            } else {
                String::new()
            }
        })
        .define_last_column("95th percentile of peak-to-mean load")
        .mark_last_column_optional()
        .add_formatted_column("remapped", rows, |row| format_mean(row, Measure::MovedFraction))
        .add_formatted_column("ideal", rows, |row| format_mean(row, Measure::IdealFraction))
        .add_formatted_column("avoidable", rows, |row| format_mean(row, Measure::NeedlessFraction))
        .define_last_column("load remapped between unchanged nodes")
        .mark_last_column_optional()
        .add_numeric_column("memory", Unit::Bytes, rows, |row| {
            row.measures[Measure::PlacementBytes].mean
        })
        .mark_last_column_optional()
}
