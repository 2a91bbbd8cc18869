//! The interface between a study's result and the report renderers.

use super::dimension::Dimension;
use super::labels::capitalize;
use super::plot::{ChartSpec, Datum, Plot};
use super::reader::ResultReader;
use super::table::Table;
use super::{PublishedComparison, PublishedValues, Summary};
use crate::app::chart::Figure;
use crate::util::error::{ErrorContext, Result, invalid};

/// A study result that can be rendered.
pub trait Report: Sync {
    /// Returns the data tables, with the primary table at index 0.
    fn tables(&self) -> Vec<Table<'_>>;
    /// Builds the human-readable summary.
    fn build_summary(&self) -> Summary;
    /// Builds the findings and tables that depend on timings. They differ between runs, so they
    /// appear only on the terminal and in `timings.md`.
    fn build_timing_summary(&self) -> Summary {
        Summary::default()
    }
    /// Builds the default charts.
    fn build_charts(&self) -> Vec<Figure>;
    /// Describes the keys and trials used, for chart footers.
    fn describe_inputs(&self) -> String;
    /// Returns the values of `column`, for a `[[chart]]` or `[[published]]` table.
    fn get_column_data(&self, column: &str) -> Vec<Datum>;
}

/// The static structure of a study's report, available before the study runs.
pub struct ReportLayout {
    /// The default title.
    pub title: &'static str,
    /// The names of all tables that the study can produce.
    pub tables: &'static [&'static str],
    /// The file stems of the default charts.
    pub charts: &'static [&'static str],
    /// The dimensions that identify charted rows. `measures` lists the plottable columns.
    pub dimensions: &'static [Dimension],
    pub measures: &'static [&'static str],
    /// The metrics of the whole result, which are columns of its one-row tables.
    pub summary_measures: &'static [&'static str],
    pub read: fn(&ResultReader) -> Result<Box<dyn Report>>,
}

impl ReportLayout {
    /// Validates `charts` and returns their file stems, or the default stems if `charts` is empty.
    pub fn resolve_chart_stems(&self, charts: &[ChartSpec]) -> Result<Vec<String>> {
        if charts.is_empty() {
            return Ok(self.charts.iter().map(|&stem| stem.into()).collect());
        }
        for (chart_number, chart) in (1..).zip(charts) {
            chart
                .validate(self.dimensions, self.measures)
                .at(format_args!("chart {chart_number}"))?;
        }
        Ok(ChartSpec::assign_file_stems(charts))
    }

    /// Builds `charts`, or the default charts if `charts` is empty, with the `published` values.
    pub fn build_charts(
        &self,
        report: &dyn Report,
        charts: &[ChartSpec],
        published: &[PublishedValues],
        seed: u64,
    ) -> Result<Vec<Figure>> {
        let mut figures = Vec::new();
        if charts.is_empty() {
            figures = report.build_charts();
            figures.extend(PublishedComparison::new(self, report, published).build_charts());
        }
        for (spec, stem) in charts.iter().zip(self.resolve_chart_stems(charts)?) {
            let mut data = report.get_column_data(&spec.y);
            let is_selected = spec.only.build_predicate(self.dimensions)?;
            data.retain(|datum| is_selected(&datum.coordinates));
            let sources = PublishedValues::add_references(published, self, &spec.y, &mut data)?;
            let figure = Plot::new(spec, self.dimensions)?.build_figure(&stem, &data);
            let mut figure = figure.ok_or_else(|| {
                invalid!(
                    "the chart `{stem}` is empty: no row has a `{}`, the values in `only`, and an `x` within the limits",
                    spec.y
                )
            })?;
            spec.validate_for_body(&figure.body).at(format_args!("the chart `{stem}`"))?;
            if let Some(sources) = sources {
                figure.label_unnamed_series("ringlab");
                let subtitle = figure.subtitle.trim_end_matches('.');
                figure.subtitle =
                    if subtitle.is_empty() { sources } else { format!("{subtitle}. {sources}") };
            }
            figures.push(figure);
        }
        let footer = format!("{} · seed {seed} · ringlab", capitalize(&report.describe_inputs()));
        for figure in &mut figures {
            figure.footer.clone_from(&footer);
        }
        Ok(figures)
    }
}
