//! A line chart with one panel.

use crate::app::chart::{Axis, ChartBody, Figure, LineChart, LinePanel, Scale, Series};

/// Builds a chart of `series` with linear axes. `name` is the stem of the output file names.
pub fn build_line_chart(
    name: &str,
    title: String,
    mut x: Axis,
    mut y: Axis,
    series: Vec<Series>,
) -> Figure {
    (x.scale, y.scale) = (Some(Scale::Linear), Some(Scale::Linear));
    let panels = vec![LinePanel { title: String::new(), series }];
    Figure::new(name, title, ChartBody::Lines(LineChart { x, y, panels }))
}
