//! Compares measured values with published reference values.

use std::collections::BTreeMap;

use super::dimension::group_items;
use super::filter::RowFilter;
use super::labels::get_column_labels;
use super::plot::Datum;
use super::selection::SelectedRow;
use super::{Report, ReportLayout, TextTable};
use crate::app::chart::{
    Axis, BarChart, BarPanel, ChartBar, ChartBody, Figure, ReferenceValue, SeriesStyle,
};
use crate::app::unit::Unit;
use crate::util::error::Result;
use crate::util::format::{format_count, format_list_with_and};
use crate::util::grouping::collect_unique;

/// One `[[published]]` table of an experiment file.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublishedValues {
    /// The citation for the values.
    source: String,
    /// Selects the rows to compare with.
    #[serde(default)]
    only: RowFilter,
    /// The published values, by measure name.
    values: BTreeMap<String, f64>,
}

fn build_reference(value: f64) -> ReferenceValue {
    ReferenceValue { label: "published", style: SeriesStyle::PUBLISHED, value }
}

fn describe_sources(sources: &[&str]) -> String {
    format!("Published figures: {}", format_list_with_and(collect_unique(sources), 4))
}

impl PublishedValues {
    /// Checks that `only` and `values` name columns that exist in `layout`.
    pub fn validate(&self, layout: &ReportLayout) -> Result<()> {
        layout.validate_selection("[[published]]", &self.only, self.values.keys().collect())
    }

    /// Fails if `only` selects no row of `report`.
    pub fn check_matches(&self, layout: &ReportLayout, report: &dyn Report) -> Result<()> {
        let select_rows = |column: &String| layout.select_rows(report, &self.only, column);
        self.values.keys().try_for_each(|column| select_rows(column).map(drop))
    }

    /// Adds each published value of `column` to the rows of `data` that it applies to. Returns a
    /// description of their sources, or `None` if there are none.
    pub(super) fn add_references(
        tables: &[Self],
        layout: &ReportLayout,
        column: &str,
        data: &mut [Datum],
    ) -> Result<Option<String>> {
        let mut sources = Vec::new();
        for table in tables {
            let Some(&value) = table.values.get(column) else { continue };
            let is_selected = table.only.build_predicate(layout.dimensions)?;
            for datum in data.iter_mut().filter(|datum| is_selected(&datum.coordinates)) {
                datum.references.push(build_reference(value));
                sources.push(&*table.source);
            }
        }
        Ok((!sources.is_empty()).then(|| describe_sources(&sources)))
    }
}

struct ValuePair<'a> {
    source: &'a str,
    measure: &'a str,
    published: f64,
    measured: SelectedRow,
}

impl ValuePair<'_> {
    /// Returns `|measured - published| / |published|`, or NaN if only `published` is 0.
    fn relative_error(&self) -> f64 {
        match self.measured.value - self.published {
            0.0 => 0.0,
            _ if self.published == 0.0 => f64::NAN,
            difference => (difference / self.published).abs(),
        }
    }

    fn describe(&self) -> String {
        let unit = get_column_labels(self.measure).unit;
        format!(
            "{}{} is {}, published {}",
            self.measure,
            self.measured.format_case(),
            unit.format_value(self.measured.value),
            unit.format_tick(self.published)
        )
    }

    fn to_bar(&self) -> ChartBar {
        let case = &self.measured.case;
        ChartBar {
            label: if case.is_empty() { "ringlab".into() } else { case.clone() },
            style: SeriesStyle::from_index(0),
            value: self.measured.value,
            band: None,
            interval: None,
            references: vec![build_reference(self.published)],
        }
    }
}

/// Pairs of published and measured values.
pub struct PublishedComparison<'a>(Vec<ValuePair<'a>>);

impl<'a> PublishedComparison<'a> {
    /// Omits the tables that fail [`PublishedValues::check_matches`].
    pub fn new(layout: &ReportLayout, report: &dyn Report, tables: &'a [PublishedValues]) -> Self {
        let mut pairs = Vec::new();
        for PublishedValues { source, only, values } in tables {
            for (measure, &published) in values {
                for measured in layout.select_rows(report, only, measure).unwrap_or_default() {
                    pairs.push(ValuePair { source, measure, published, measured });
                }
            }
        }
        Self(pairs)
    }

    /// Describes the maximum `relative_error`, and the largest deviation from a published 0.
    pub fn format_findings(&self) -> Vec<String> {
        let (zero_pairs, nonzero_pairs): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|pair| pair.relative_error().is_nan());
        let mut findings = Vec::new();
        if let Some(worst_pair) =
            nonzero_pairs.iter().max_by(|a, b| a.relative_error().total_cmp(&b.relative_error()))
        {
            let subject = match zero_pairs.len() {
                0 => format!("the {}", format_count(self.0.len() as f64, "published figure")),
                _ => format!(
                    "the {}",
                    format_count(nonzero_pairs.len() as f64, "nonzero published figure")
                ),
            };
            // Round up to 0.1%, so that the percentage is an upper bound.
            match (worst_pair.relative_error() * 1000.0).ceil() / 10.0 {
                0.0 => findings.push(format!("ringlab matches {subject}.")),
                percent => findings.extend([
                    format!("ringlab differs by up to {percent}% from {subject}."),
                    format!("  Largest difference: {}.", worst_pair.describe()),
                ]),
            }
        }
        let worst_zero_pair =
            zero_pairs.iter().max_by(|a, b| a.measured.value.total_cmp(&b.measured.value));
        findings
            .extend(worst_zero_pair.map(|pair| {
                format!("Largest difference from a published 0: {}.", pair.describe())
            }));
        findings
    }

    pub fn to_text_table(&self) -> TextTable {
        let pairs = &self.0;
        TextTable::with_title("Beside published figures")
            .add_text_column("source", pairs, |pair| pair.source)
            .add_text_column("case", pairs, |pair| pair.measured.case.clone())
            .add_text_column("measure", pairs, |pair| pair.measure)
            .add_formatted_column("published", pairs, |pair| pair.published.to_string())
            .add_formatted_column("ringlab", pairs, |pair| format!("{:.4}", pair.measured.value))
            .add_numeric_column("difference", Unit::Percent, pairs, ValuePair::relative_error)
    }

    /// Builds one bar chart for each measure, for an experiment that has no `[[chart]]` table.
    pub(super) fn build_charts(&self) -> Vec<Figure> {
        let mut figures = Vec::new();
        for (measure, pairs) in group_items(&self.0, |pair| pair.measure) {
            let labels = get_column_labels(measure);
            let bars = pairs.iter().map(|pair| pair.to_bar()).collect();
            let body = ChartBody::Bars(BarChart {
                axis: Axis::new(labels.axis, labels.unit),
                panels: vec![BarPanel { title: String::new(), bars }],
            });
            let name = format!("published-{}", measure.replace('_', "-"));
            let sources: Vec<_> = pairs.iter().map(|pair| pair.source).collect();
            figures.push(
                Figure::new(&name, labels.title, body).with_subtitle(describe_sources(&sources)),
            );
        }
        figures
    }
}
