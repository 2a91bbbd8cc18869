//! Charts of observed versus predicted load, and of the surviving nodes' load after a failure.

use foldhash::HashMap;

use super::load_chart::{
    LabelledSnapshot, MAX_LABELLED_NODES, build_abbreviator, build_linear_axis, build_rank_axis,
    downsample_points,
};
use super::snapshot::compute_observed_ratios;
use crate::app::chart::{
    Axis, BarChart, BarPanel, ChartBar, ChartBody, LineChart, LinePanel, ReferenceValue, Series,
    SeriesStyle,
};
use crate::lab::study::NodeLoad;

/// The chart data that compares a per-node value with a per-node reference value.
pub(super) struct LoadComparison<'a> {
    pub title: &'static str,
    axis_title: &'static str,
    value_label: &'static str,
    reference_label: &'static str,
    /// The label of the reference line at a load ratio of 1.
    unit_label: &'static str,
    /// Each node's name, value and reference value.
    rows: Vec<(&'a str, f64, Option<f64>)>,
}

impl<'a> LoadComparison<'a> {
    /// Compares observed with predicted load for one snapshot, or the surviving nodes' load before
    /// and after a node loss for two `snapshots`.
    pub fn from_snapshots(snapshots: &[LabelledSnapshot<'a>]) -> Option<Self> {
        let comparison = match snapshots {
            [snapshot] => Self {
                title: "Observed and predicted load on each node",
                axis_title: "Observed load / fair share",
                value_label: "observed",
                reference_label: "predicted",
                unit_label: "fair share",
                rows: compute_observed_ratios(snapshot.cluster)
                    .into_iter()
                    .map(|(node, ratio)| (&*node.node, ratio, node.ratio))
                    .collect(),
            },
            [before, after] if after.cluster.has_lost_nodes_of(before.cluster) => {
                let old_ratios: HashMap<_, _> =
                    before.live_nodes().map(|node| (&node.node, node.ratio_to_first)).collect();
                let build_row = |node: &'a NodeLoad| {
                    let old_ratio = old_ratios.get(&node.node).copied().flatten();
                    Some((&*node.node, node.ratio_to_first?, old_ratio))
                };
                Self {
                    title: "Load on the surviving nodes",
                    axis_title: "Load after the change / original fair share",
                    value_label: "after",
                    reference_label: "before",
                    unit_label: "original fair share",
                    rows: after.live_nodes().filter_map(build_row).collect(),
                }
            }
            _ => return None,
        };
        (!comparison.rows.is_empty()).then_some(comparison)
    }

    pub fn build_body(mut self, snapshot: LabelledSnapshot) -> ChartBody {
        let axis = Axis { title: self.axis_title.into(), ..build_linear_axis("ratio") };
        if self.rows.len() <= MAX_LABELLED_NODES {
            let abbreviate = build_abbreviator(snapshot);
            let build_bar = |&(name, value, reference): &(&str, f64, Option<f64>)| {
                let unit = ReferenceValue {
                    label: self.unit_label,
                    style: SeriesStyle::DOTTED,
                    value: 1.0,
                };
                let reference = reference.map(|value| ReferenceValue {
                    label: self.reference_label,
                    style: SeriesStyle::SOLID,
                    value,
                });
                let references = reference.into_iter().chain([unit]).collect();
                ChartBar {
                    label: abbreviate(name),
                    style: snapshot.style(),
                    value,
                    band: None,
                    interval: None,
                    references,
                }
            };
            let bars = self.rows.iter().map(build_bar).collect();
            return ChartBody::Bars(BarChart {
                axis,
                panels: vec![BarPanel { title: String::new(), bars }],
            });
        }
        self.rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        let ranked_rows = || (1..).map(f64::from).zip(&self.rows);
        let values = downsample_points(ranked_rows().map(|(rank, row)| (rank, row.1)));
        let references =
            downsample_points(ranked_rows().filter_map(|(rank, row)| Some((rank, row.2?))));
        let series = vec![
            Series::new(self.value_label, snapshot.style(), values),
            Series::new(self.reference_label, SeriesStyle::GREY.without_line(), references),
            Series::new(
                self.unit_label,
                SeriesStyle::DASHED,
                [(1.0, 1.0), (self.rows.len() as f64, 1.0)],
            ),
        ];
        let panels = vec![LinePanel { title: String::new(), series }];
        ChartBody::Lines(LineChart { x: build_rank_axis(), y: axis, panels })
    }
}
