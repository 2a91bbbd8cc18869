//! Assigns a chart's dimensions to the x axis, the panels and the series.

use super::body_builder::BodyBuilder;
use super::{ChartSpec, Datum};
use crate::app::chart::Figure;
use crate::app::output::dimension::{
    Coordinates, Dimension, find_distinguishing_dimensions, group_items,
};
use crate::app::output::filter::parse_dimension;
use crate::app::output::labels::{capitalize, get_column_labels};
use crate::lab::metrics::Measure;
use crate::util::error::Result;
use crate::util::format::format_list;

const MAX_LISTED_PANELS: usize = 16;

/// A chart specification with its column names resolved to dimensions.
pub struct Plot<'a> {
    spec: &'a ChartSpec,
    dimensions: &'a [Dimension],
    x: Dimension,
    series: Option<Dimension>,
    panel: Option<Dimension>,
    /// Additional dimensions that are split into panels if their values vary.
    pub extra_panel_dimensions: &'a [Dimension],
}

impl<'a> Plot<'a> {
    /// Resolves `spec` against the available `dimensions`.
    pub fn new(spec: &'a ChartSpec, dimensions: &'a [Dimension]) -> Result<Self> {
        let resolve_optional = |key, column: &Option<String>| {
            column.as_ref().map(|column| parse_dimension(key, column, dimensions)).transpose()
        };
        let x = parse_dimension("x", &spec.x, dimensions)?;
        let series = resolve_optional("series", &spec.series)?;
        let panel = resolve_optional("panel", &spec.panel)?;
        Ok(Self { spec, dimensions, x, series, panel, extra_panel_dimensions: &[] })
    }

    /// Returns the `dimensions` that can affect the measure `spec.y`. `Change` affects only
    /// movement measures, and `Spec` is mostly redundant with `Scheme`, `Hash` and `Vnodes`.
    fn filter_relevant(&self, dimensions: &[Dimension]) -> Vec<Dimension> {
        let measure = get_column_labels(&self.spec.y).measure;
        let is_movement = Measure::from_name(&measure).is_some_and(Measure::is_movement);
        let is_relevant = |dimension: &Dimension| match dimension {
            Dimension::Spec => false,
            Dimension::Change => is_movement,
            _ => true,
        };
        dimensions.iter().copied().filter(is_relevant).collect()
    }

    fn select_panel_dimensions(&self, rows: &[&Coordinates]) -> Vec<Dimension> {
        let mut panel_dimensions = Vec::from_iter(self.panel);
        let used_dimensions = [&[self.x], &panel_dimensions[..]].concat();
        panel_dimensions.extend(find_distinguishing_dimensions(
            rows,
            &used_dimensions,
            &self.filter_relevant(self.extra_panel_dimensions),
        ));
        panel_dimensions
    }

    fn select_series_dimensions(
        &self,
        rows: &[&Coordinates],
        panels: &[Dimension],
        is_numeric: bool,
    ) -> Vec<Dimension> {
        let mut series = Vec::from_iter(self.series);
        let used_dimensions = [&[self.x], &series[..], panels].concat();
        series.extend(find_distinguishing_dimensions(
            rows,
            &used_dimensions,
            &self.filter_relevant(self.dimensions),
        ));
        // `Spec` is the fallback, since it distinguishes any two schemes.
        series.extend(find_distinguishing_dimensions(
            rows,
            &[&[self.x], &series[..], panels].concat(),
            &[Dimension::Spec],
        ));
        if !is_numeric {
            series.push(self.x);
        }
        // Different schemes are separate series even if their x values are disjoint.
        series.extend(find_distinguishing_dimensions(
            rows,
            &[&series[..], panels].concat(),
            &[Dimension::Scheme],
        ));
        let vnodes_are_shown = self.x == Dimension::Vnodes || panels.contains(&Dimension::Vnodes);
        if series.contains(&Dimension::Scheme) && !vnodes_are_shown {
            series.push(Dimension::Vnodes);
        }
        self.dimensions.iter().copied().filter(|dimension| series.contains(dimension)).collect()
    }

    /// Describes the dimensions that are constant across `rows` and not in `shown_dimensions`.
    fn format_subtitle(&self, rows: &[&Coordinates], shown_dimensions: &[Dimension]) -> String {
        let first_row = rows[0];
        let mut common_dimensions = self.filter_relevant(self.dimensions);
        common_dimensions.retain(|dimension| {
            !shown_dimensions.contains(dimension) && *dimension != Dimension::Keys
        });
        common_dimensions.retain(|&dimension| {
            rows.iter().all(|row| row.display_text(dimension) == first_row.display_text(dimension))
        });
        common_dimensions.retain(|&dimension| first_row.cell(dimension).to_string() != "uniform");
        let has_hash = common_dimensions.contains(&Dimension::Hash);
        common_dimensions.retain(|&dimension| dimension != Dimension::Hash);
        let mut parts = vec![first_row.format_label(&common_dimensions)];
        if has_hash {
            parts.push(format!("hashed with {}", first_row.display_text(Dimension::Hash)));
        }
        parts.retain(|part| !part.is_empty());
        let text = parts.join(", ");
        if common_dimensions.contains(&Dimension::Scheme) { text } else { capitalize(&text) }
    }

    /// Builds the chart, or returns `None` if no row of `data` passes the filters.
    pub fn build_figure(&self, name: &str, data: &[Datum]) -> Option<Figure> {
        let spec = self.spec;
        let matches_filter = spec.only.build_predicate(self.dimensions).ok()?;
        let data: Vec<_> = data
            .iter()
            .filter(|datum| {
                matches_filter(&datum.coordinates)
                    && spec.contains_x(datum.coordinates.cell(self.x).as_number())
            })
            .collect();
        let rows: Vec<_> = data.iter().map(|datum| &datum.coordinates).collect();
        let first_x = rows.first()?.cell(self.x);
        let is_numeric = rows.iter().all(|row| row.cell(self.x).as_number().is_some())
            && rows.iter().any(|row| row.cell(self.x) != first_x);
        let panel_dimensions = self.select_panel_dimensions(&rows);
        let series = self.select_series_dimensions(&rows, &panel_dimensions, is_numeric);

        let column_labels = get_column_labels(&spec.y);
        let axis = spec.build_y_axis(data.iter().any(|datum| datum.is_mean));
        let mut panel_data =
            group_items(data, |datum| format_panel_title(&datum.coordinates, &panel_dimensions));
        let mut subtitle =
            self.format_subtitle(&rows, &[&[self.x], &series[..], &panel_dimensions].concat());
        // Omit panels whose values are all 0, and list their titles in `subtitle`.
        let is_all_zero =
            |(_, data): &(String, Vec<&Datum>)| data.iter().all(|datum| datum.value == 0.0);
        if panel_data.iter().any(is_all_zero) && !panel_data.iter().all(is_all_zero) {
            let zero_panels = panel_data.extract_if(.., |panel| is_all_zero(panel));
            let names = format_list(
                zero_panels.map(|(title, _)| title.replace(", ", " · ")),
                MAX_LISTED_PANELS,
            );
            subtitle += if subtitle.is_empty() { "" } else { ". " };
            subtitle += &format!("Always 0, and not drawn: {names}.");
        }
        let builder = BodyBuilder { x: self.x, series: &series, axis, panels: panel_data };
        let body = if is_numeric {
            builder.build_line_chart(spec.build_x_axis(), Measure::from_name(&spec.y))
        } else {
            builder.build_bar_chart(spec.sort == Some(true))
        };
        let figure = Figure::new(name, spec.title.clone().unwrap_or(column_labels.title), body)
            .with_subtitle(subtitle);
        Some(Figure {
            width: spec.width.map(f64::from),
            height: spec.height.map(f64::from),
            ..figure
        })
    }
}

fn format_panel_title(row: &Coordinates, panels: &[Dimension]) -> String {
    match panels.first() {
        Some(Dimension::Change | Dimension::Keys | Dimension::Popularity) => {
            capitalize(&row.format_label(panels))
        }
        _ => row.format_label(panels),
    }
}
