//! Chart rendering. A [`Figure`] describes a chart. Its body is laid out as marks on a scene, and
//! the scene is rendered to SVG or PNG.

mod annotation;
mod axis;
mod backend;
mod bars;
mod bitmap;
mod clip;
mod colours;
mod heatmap;
mod inline;
mod legend;
mod lines;
mod panel;
mod render;
mod rings;
mod scene;
mod series;
mod series_style;
mod style;

pub use annotation::{Band, ReferenceValue};
pub use axis::{Axis, Scale, TargetLine};
pub use bars::{BarChart, BarPanel, ChartBar};
pub use colours::Theme;
pub use heatmap::{Heatmap, HeatmapPanel};
pub(super) use inline::InlineChart;
pub use lines::{LineChart, LinePanel};
pub use rings::{RingDiagram, RingDirection, RingKey, RingNode};
pub use series::{DataPoint, Series};
pub use series_style::SeriesStyle;
pub use style::ChartStyle;

use self::scene::{Font, MARGIN, Scene};
use self::style::StyledElement;
use crate::util::error::Result;

/// Default width in pixels. Text stays legible when a document scales it down to 700 pixels.
const DEFAULT_WIDTH: f64 = 760.0;
const MOBILE_WIDTH: f64 = 400.0;

/// A chart with its titles, size and style.
#[derive(Clone, Debug)]
pub struct Figure {
    /// The file stem of the SVG and PNG output.
    pub name: String,
    /// The heading.
    pub title: String,
    /// The parameters common to all plotted data.
    pub subtitle: String,
    /// The key source, trial count and seed.
    pub footer: String,
    /// Width in pixels, or `None` for `DEFAULT_WIDTH`.
    pub width: Option<f64>,
    /// Requested height in pixels. Only line and bar charts are resized to fit it.
    pub height: Option<f64>,
    /// The theme and the user's colour overrides.
    pub style: ChartStyle,
    /// The chart type and data.
    pub body: ChartBody,
}

/// The chart types, each with its data.
#[derive(Clone, Debug)]
pub enum ChartBody {
    /// Lines or points against a numeric axis.
    Lines(LineChart),
    /// A horizontal bar for each category.
    Bars(BarChart),
    /// Grids of shaded cells.
    Heatmap(Heatmap),
    /// Hash rings, side by side.
    Rings(Vec<RingDiagram>),
}

impl ChartBody {
    /// Returns every series, bar or node whose style can be overridden. Excludes reference lines.
    fn collect_styled_elements(&mut self) -> Vec<StyledElement<'_>> {
        let mut elements = Vec::new();
        match self {
            Self::Lines(lines) => {
                for series in lines.panels.iter_mut().flat_map(|panel| &mut panel.series) {
                    elements.push(StyledElement { label: &series.label, style: &mut series.style });
                }
            }
            Self::Bars(bars) => {
                for bar in bars.panels.iter_mut().flat_map(|panel| &mut panel.bars) {
                    elements.push(StyledElement { label: &bar.label, style: &mut bar.style });
                }
            }
            Self::Rings(rings) => {
                for node in rings.iter_mut().flat_map(|ring| &mut ring.nodes) {
                    elements.push(StyledElement { label: &node.name, style: &mut node.style });
                }
            }
            Self::Heatmap(_) => {}
        }
        elements.retain(|element| !element.style.is_reference());
        elements
    }
}

impl Figure {
    /// Creates a figure of the default size, with an empty subtitle and footer.
    pub fn new(name: &str, title: impl Into<String>, body: ChartBody) -> Self {
        let (subtitle, footer) = (String::new(), String::new());
        Self {
            name: name.into(),
            title: title.into(),
            subtitle,
            footer,
            width: None,
            height: None,
            style: ChartStyle::default(),
            body,
        }
    }

    /// Sets the subtitle.
    pub fn with_subtitle(self, subtitle: impl Into<String>) -> Self {
        Self { subtitle: subtitle.into(), ..self }
    }

    /// Gives `label` to each line that has none, so that the legend shows it.
    pub(super) fn label_unnamed_series(&mut self, label: &str) {
        let ChartBody::Lines(lines) = &mut self.body else { return };
        let all_series = lines.panels.iter_mut().flat_map(|panel| &mut panel.series);
        for series in all_series.filter(|series| series.label.is_empty()) {
            series.label = label.into();
        }
    }

    /// Returns the labels whose colour a `[style]` table can override.
    pub fn list_styled_labels(&self) -> Vec<String> {
        self.body
            .clone()
            .collect_styled_elements()
            .iter()
            .map(|element| element.label.into())
            .collect()
    }

    fn compute_layout(&self, width: f64, extra_height: f64) -> Scene {
        let mut body = self.body.clone();
        // Bars have their own labels, so `unique_per_label` is false for `ChartBody::Bars`.
        self.style.resolve_styles(
            body.collect_styled_elements(),
            !matches!(self.body, ChartBody::Bars(_)),
        );
        let mut scene = Scene::new(width);
        scene.add_paragraph(&self.title, Font::TITLE);
        scene.add_paragraph(&self.subtitle, Font::NOTE);
        scene.bottom += 6.0;
        match &body {
            ChartBody::Lines(lines) => lines.draw(&mut scene, extra_height),
            ChartBody::Bars(bars) => bars.draw(&mut scene, extra_height),
            ChartBody::Heatmap(heatmap) => heatmap.draw(&mut scene),
            ChartBody::Rings(rings) => rings::draw_rings(rings, &mut scene),
        }
        scene.bottom += 6.0;
        scene.add_paragraph(&self.footer, Font::FOOTER);
        scene.bottom += MARGIN / 2.0;
        scene
    }

    fn build_scene(&self) -> Scene {
        let width = self.width.unwrap_or(DEFAULT_WIDTH);
        let default_scene = self.compute_layout(width, 0.0);
        let Some(height) = self.height else { return default_scene };
        // The body has a minimum legible height, which may exceed `height`.
        let mut scene = self.compute_layout(width, height - default_scene.bottom);
        scene.bottom = height.max(scene.bottom - 0.01);
        scene
    }

    /// Renders the chart as SVG.
    pub fn to_svg(&self) -> Result<String> {
        render::render_svg(&self.build_scene(), self.style.theme.unwrap_or_default())
    }

    /// Renders the chart for embedding in HTML: the desktop layout, then one at `MOBILE_WIDTH`.
    pub(super) fn to_inline_charts(&self) -> Result<[InlineChart; 2]> {
        let theme = self.style.theme.unwrap_or_default();
        Ok([
            InlineChart::new(self.build_scene(), theme)?,
            InlineChart::new(self.compute_layout(MOBILE_WIDTH, 0.0), theme)?,
        ])
    }

    /// Renders the chart as PNG, scaled by `PNG_SCALE`.
    pub fn to_png(&self) -> Result<Vec<u8>> {
        render::render_png(&self.build_scene(), self.style.theme.unwrap_or_default())
    }

    /// Returns an error message for each clipped or overlapping label, in the desktop and mobile
    /// layouts.
    #[cfg(feature = "_internals")]
    pub fn find_label_errors(&self) -> Vec<String> {
        [
            self.build_scene().find_label_errors(),
            self.compute_layout(MOBILE_WIDTH, 0.0).find_label_errors(),
        ]
        .concat()
    }
}
