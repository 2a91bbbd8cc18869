//! Load flows between nodes, as tables and as a heat map.

use std::sync::Arc;

use foldhash::HashMap;

use crate::app::chart::{ChartBody, Figure, Heatmap, HeatmapPanel};
use crate::app::command::shared::load_chart::{
    LabelledSnapshot, build_abbreviator, format_subtitle,
};
use crate::app::output::TextTable;
use crate::app::unit::Unit;
use crate::lab::study::{Flow, Transfer};
use crate::util::format::format_count;
use crate::util::grouping::collect_unique;

const TOP_FLOW_COUNT: usize = 10;
/// Minimum ratio of the largest flow to the mean flow for a truncated flow table to be shown.
const OUTLIER_RATIO: f64 = 3.0;
/// Maximum node count for the heat map.
const MAX_HEAT_MAP_NODES: usize = 16;

/// Returns the nodes that `get_endpoint` selects from `flows`, by descending total flow.
pub fn rank_nodes_by_flow(flows: &[Flow], get_endpoint: fn(&Flow) -> &Arc<str>) -> Vec<&str> {
    let mut totals = HashMap::<&str, f64>::default();
    for flow in flows {
        *totals.entry(get_endpoint(flow)).or_default() += flow.fraction;
    }
    let mut nodes: Vec<_> = totals.into_iter().collect();
    nodes.sort_by(|(name, total), (other_name, other_total)| {
        other_total.total_cmp(total).then(name.cmp(other_name))
    });
    nodes.into_iter().map(|(name, _)| name).collect()
}

/// Builds a table of `flows`. If `flows.len() > 2 * TOP_FLOW_COUNT`, keeps the largest
/// `TOP_FLOW_COUNT`, or no rows if the largest is below `OUTLIER_RATIO` times the mean.
pub fn build_flow_table(flows: &[Flow]) -> TextTable {
    let mut top_flows: Vec<&Flow> = Vec::new();
    for flow in flows {
        top_flows.insert(top_flows.partition_point(|other| other.fraction >= flow.fraction), flow);
        top_flows.truncate(if flows.len() > 2 * TOP_FLOW_COUNT {
            TOP_FLOW_COUNT
        } else {
            flows.len()
        });
    }
    let mean_fraction = flows.iter().map(|flow| flow.fraction).sum::<f64>() / flows.len() as f64;
    if flows.len() > 2 * TOP_FLOW_COUNT && top_flows[0].fraction < OUTLIER_RATIO * mean_fraction {
        top_flows.clear();
    }
    let title = if flows.len() > 2 * TOP_FLOW_COUNT {
        let pairs = format_count(flows.len() as f64, "node pair");
        format!("Remapped load: the top {TOP_FLOW_COUNT} of {pairs}")
    } else {
        "Remapped load, by node pair".into()
    };
    TextTable::with_title(title)
        .add_text_column("from", &top_flows, |flow| &flow.from)
        .add_text_column("to", &top_flows, |flow| &flow.to)
        .add_numeric_column("share of the load", Unit::Percent, &top_flows, |flow| flow.fraction)
}

/// Builds a table of the nonzero `node_transfers`, sorted by descending `gained + lost`.
/// `replica_counts` are those before and after the change.
pub fn build_transfer_table(node_transfers: &[Transfer], replica_counts: [usize; 2]) -> TextTable {
    let mut rows: Vec<_> =
        node_transfers.iter().filter(|row| row.gained + row.lost > 0.0).collect();
    rows.sort_by(|a, b| (b.gained + b.lost).total_cmp(&(a.gained + a.lost)));
    let title_suffix = if rows.len() > 2 * TOP_FLOW_COUNT {
        format!(" (top {} of {})", 2 * TOP_FLOW_COUNT, format_count(rows.len() as f64, "node"))
    } else {
        String::new()
    };
    rows.truncate(2 * TOP_FLOW_COUNT);
    let total = match replica_counts {
        [before, after] if before == after => "all replicas".into(),
        [before, after] => format!("the new total: {after} per key, previously {before}"),
    };
    TextTable::with_title(format!("Replicas gained and lost, as shares of {total}{title_suffix}"))
        .add_text_column("node", &rows, |row| &row.node)
        .add_numeric_column("gains", Unit::Percent, &rows, |row| row.gained)
        .add_numeric_column("loses", Unit::Percent, &rows, |row| row.lost)
}

pub fn build_heat_map(
    name: &str,
    flows: &[Flow],
    snapshots: &[LabelledSnapshot; 2],
) -> Option<Figure> {
    // The findings already describe a single flow. Above `MAX_HEAT_MAP_NODES`, cells are
    // unreadable.
    if flows.len() < 2
        || snapshots.iter().any(|snapshot| snapshot.cluster.nodes.len() > MAX_HEAT_MAP_NODES)
    {
        return None;
    }
    // Include nodes that have no entry in `flows`, so that their zero flow is shown.
    let sources = snapshots[0].node_names().chain(rank_nodes_by_flow(flows, |flow| &flow.from));
    let destinations = snapshots[1].node_names().chain(rank_nodes_by_flow(flows, |flow| &flow.to));
    let rows = &collect_unique(&sources.collect::<Vec<_>>());
    let columns = &collect_unique(&destinations.collect::<Vec<_>>());
    let mut values = vec![vec![0.0; columns.len()]; rows.len()];
    for flow in flows {
        if let Some(row) = rows.iter().position(|&node| *node == *flow.from)
            && let Some(column) = columns.iter().position(|&node| *node == *flow.to)
        {
            values[row][column] = flow.fraction;
        }
    }
    let abbreviate = build_abbreviator(snapshots[0]);
    let names = [rows, columns].map(|nodes| nodes.iter().map(|&node| abbreviate(node)).collect());
    let heat_map = Heatmap {
        value_title: "Remapped share of all load".into(),
        unit: Unit::Percent,
        log_min_value: None,
        max_value: values.iter().flatten().copied().fold(0.0, f64::max),
        axes_title: "Each cell is the load that moves from the row's node to the column's node."
            .into(),
        panels: vec![HeatmapPanel { title: String::new(), labels: Some(names), values }],
    };
    Some(
        Figure::new(name, "Remapped load, by node pair", ChartBody::Heatmap(heat_map))
            .with_subtitle(format_subtitle(snapshots)),
    )
}
