//! The per-node load chart of `balance` and `diff`.

use foldhash::HashSet;

use super::load_comparison::LoadComparison;
use crate::app::chart::{
    Axis, BarChart, BarPanel, ChartBar, ChartBody, Figure, LineChart, LinePanel, ReferenceValue,
    Scale, Series, SeriesStyle,
};
use crate::app::output::dimension::group_items;
use crate::app::output::labels::{capitalize, get_column_labels};
use crate::lab::study::{NodeLoad, Snapshot};
use crate::util::format::{format_count, number, percent};

/// Maximum node count for a bar chart. Larger clusters are drawn as unlabelled curves.
pub(super) const MAX_LABELLED_NODES: usize = 30;
const MAX_NAME_LENGTH: usize = 24;
const MAX_ZONES: usize = 8;
const MAX_CURVE_POINTS: usize = 500;
const EXACT_SHARE_LABEL: &str = "exact share of the hash range";

/// A cluster snapshot and its chart label. `name` is empty if the chart has one cluster.
#[derive(Clone, Copy)]
pub struct LabelledSnapshot<'a> {
    pub name: &'a str,
    pub cluster: &'a Snapshot,
}

impl<'a> LabelledSnapshot<'a> {
    pub fn node_names(self) -> impl Iterator<Item = &'a str> {
        self.cluster.nodes.iter().map(|node| &*node.node)
    }

    pub(super) fn style(self) -> SeriesStyle {
        SeriesStyle::from_scheme(&self.cluster.spec.name, false)
    }

    /// Returns the nodes that are up and have a positive weight.
    pub(super) fn live_nodes(self) -> impl Iterator<Item = &'a NodeLoad> {
        self.cluster.nodes.iter().filter(|node| node.ratio.is_some() && node.fair_share.is_some())
    }

    /// Groups live nodes by zone. Returns one unnamed group unless there are 2 to `MAX_ZONES` zones.
    fn group_by_zone(self) -> Vec<(String, Vec<&'a NodeLoad>)> {
        let mut zones = group_items(self.live_nodes(), |node| match &node.zone {
            Some(zone) => format!("zone {zone}"),
            None => "no zone".into(),
        });
        if (2..=MAX_ZONES).contains(&zones.len()) {
            zones.sort_by(|a, b| a.0.cmp(&b.0));
            return zones;
        }
        vec![(String::new(), self.live_nodes().collect())]
    }
}

/// The names of the nodes that a change adds and removes.
#[derive(Default)]
struct MembershipChange<'a> {
    added: HashSet<&'a str>,
    removed: HashSet<&'a str>,
}

impl<'a> MembershipChange<'a> {
    fn from_snapshots(snapshots: &[LabelledSnapshot<'a>]) -> Self {
        let [before, after] = snapshots else { return Self::default() };
        let before: HashSet<_> = before.node_names().collect();
        let after: HashSet<_> = after.node_names().collect();
        Self { added: &after - &before, removed: &before - &after }
    }
}

/// Returns a function that elides the common prefix and suffix of the node names in `snapshot` from
/// a name longer than `MAX_NAME_LENGTH`.
pub fn build_abbreviator<'a>(snapshot: LabelledSnapshot<'a>) -> impl Fn(&str) -> String + 'a {
    let iter_names = || snapshot.node_names();
    let first_name = iter_names().next().unwrap_or_default();
    let find_separator_indices =
        || first_name.match_indices(['-', '.', '_', ':', '/']).map(|(index, _)| index).take(100);
    let suffix = find_separator_indices()
        .map(|index| &first_name[index..])
        .find(|affix| iter_names().all(|name| name.ends_with(affix)));
    // Elide the shortest prefix that meets `MAX_NAME_LENGTH`, since the rest helps to identify a
    // node.
    let max_length = iter_names().map(str::len).max().unwrap_or(0) - suffix.map_or(0, str::len);
    let prefixes = find_separator_indices().map(|index| &first_name[..=index]);
    let common_prefixes: Vec<_> =
        prefixes.take_while(|affix| iter_names().all(|name| name.starts_with(affix))).collect();
    let prefix = common_prefixes
        .iter()
        .find(|affix| max_length <= MAX_NAME_LENGTH + affix.len())
        .or(common_prefixes.last())
        .copied();
    move |name| {
        let is_long = |name: &str| name.chars().count() > MAX_NAME_LENGTH;
        let mut short_name = name.to_owned();
        if let Some(rest) = suffix
            .and_then(|suffix| short_name.strip_suffix(suffix))
            .filter(|_| is_long(&short_name))
        {
            short_name = format!("{rest}…");
        }
        if let Some(rest) = prefix
            .and_then(|prefix| short_name.strip_prefix(prefix))
            .filter(|_| is_long(&short_name))
        {
            short_name = format!("…{rest}");
        }
        short_name
    }
}

pub fn format_subtitle(snapshots: &[LabelledSnapshot]) -> String {
    match snapshots {
        [before, after] if before.cluster.describe() == after.cluster.describe() => {
            format!("{}, before and after", before.cluster.describe())
        }
        [before, after] if before.cluster.spec == after.cluster.spec => {
            format!(
                "{} before, {} after",
                before.cluster.describe(),
                number(after.cluster.live_nodes as f64)
            )
        }
        _ => snapshots
            .iter()
            .map(|snapshot| snapshot.cluster.describe())
            .collect::<Vec<_>>()
            .join(", then "),
    }
}

pub(super) fn build_linear_axis(column: &str) -> Axis {
    let labels = get_column_labels(column);
    Axis { scale: Some(Scale::Linear), ..Axis::new(labels.axis, labels.unit) }
}

pub(super) fn build_rank_axis() -> Axis {
    Axis { title: "Nodes, from most to least loaded".into(), ..build_linear_axis("nodes") }
}

pub fn build_load_chart(name: &str, snapshots: &[LabelledSnapshot]) -> Figure {
    if let Some(comparison) = LoadComparison::from_snapshots(snapshots) {
        let title = comparison.title;
        return Figure::new(name, title, comparison.build_body(snapshots[snapshots.len() - 1]))
            .with_subtitle(format_subtitle(snapshots));
    }
    let use_bars =
        snapshots.iter().all(|snapshot| snapshot.live_nodes().count() <= MAX_LABELLED_NODES);
    let body = if use_bars {
        ChartBody::Bars(build_load_bars(snapshots))
    } else {
        ChartBody::Lines(build_load_curves(snapshots))
    };
    let has_omitted_nodes = snapshots
        .iter()
        .any(|snapshot| snapshot.live_nodes().count() < snapshot.cluster.nodes.len());
    let omission_note = if has_omitted_nodes {
        ". Nodes that are down or have no weight are left out."
    } else {
        ""
    };
    Figure::new(name, "Load on each node", body)
        .with_subtitle(format_subtitle(snapshots) + omission_note)
}

/// Returns the style of an added node. The renderer replaces it if it is too similar to the
/// scheme's style.
fn get_added_node_style() -> SeriesStyle {
    SeriesStyle::from_index(3)
}

/// Returns the load ratio of `node` computed from `node.exact_share`, or `None` if that is unknown.
fn compute_exact_ratio(node: &NodeLoad) -> Option<f64> {
    // `ratio` excludes load that reaches no live node, so it is scaled rather than recomputed.
    let ratio_per_share =
        if node.share > 0.0 { node.ratio? / node.share } else { 1.0 / node.fair_share? };
    Some(node.exact_share? * ratio_per_share)
}

fn build_load_bars(snapshots: &[LabelledSnapshot]) -> BarChart {
    // `fair_share` differs between two snapshots, so they are compared by `share`, not by `ratio`.
    let compares_shares = snapshots.len() > 1;
    let abbreviate = build_abbreviator(snapshots[0]);
    let membership = MembershipChange::from_snapshots(snapshots);
    let build_bar = |snapshot: &LabelledSnapshot, node: &NodeLoad| {
        let (suffix, style) = match &*node.node {
            name if membership.added.contains(name) => (" (new)", get_added_node_style()),
            name if membership.removed.contains(name) => (" (removed)", SeriesStyle::GREY),
            _ => ("", snapshot.style()),
        };
        let fair_value = if compares_shares { node.fair_share? } else { 1.0 };
        let exact_value =
            if compares_shares { node.exact_share } else { compute_exact_ratio(node) };
        let mut references = vec![ReferenceValue {
            label: "fair share",
            style: SeriesStyle::DASHED,
            value: fair_value,
        }];
        references.extend(exact_value.map(|value| ReferenceValue {
            label: EXACT_SHARE_LABEL,
            style: SeriesStyle::SOLID,
            value,
        }));
        Some(ChartBar {
            label: abbreviate(&node.node) + suffix,
            style,
            value: if compares_shares { node.share } else { node.ratio? },
            band: None,
            interval: None,
            references,
        })
    };
    let mut panels = Vec::new();
    for snapshot in snapshots {
        for (zone, nodes) in snapshot.group_by_zone() {
            let mut title = capitalize(&join_labels(snapshot.name, &zone));
            if !zone.is_empty() {
                let share = nodes.iter().map(|node| node.share).sum();
                title += &format!(": {} of the load", percent(share));
            }
            let bars = nodes.into_iter().filter_map(|node| build_bar(snapshot, node)).collect();
            panels.push(BarPanel { title, bars });
        }
    }
    BarChart { axis: build_linear_axis(if compares_shares { "share" } else { "ratio" }), panels }
}

/// Joins `first` and `second` with a comma if both are non-empty, as in "after, zone a".
fn join_labels(first: &str, second: &str) -> String {
    let separator = if first.is_empty() || second.is_empty() { "" } else { ", " };
    format!("{first}{separator}{second}")
}

/// Sorts `nodes` by descending load ratio, and pairs each with its 1-based rank.
fn rank_by_load(mut nodes: Vec<&NodeLoad>) -> Vec<(f64, &NodeLoad)> {
    nodes.sort_by(|a, b| b.ratio.unwrap_or(0.0).total_cmp(&a.ratio.unwrap_or(0.0)));
    (1..).map(f64::from).zip(nodes).collect()
}

/// Downsamples `points` to about `MAX_CURVE_POINTS`, keeping the first and the last.
pub(super) fn downsample_points(points: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let points: Vec<_> = points.collect();
    let stride = points.len().div_ceil(MAX_CURVE_POINTS).max(1);
    let is_sampled = |index: &usize| index.is_multiple_of(stride) || index + 1 == points.len();
    (0..points.len()).filter(is_sampled).map(|index| points[index]).collect()
}

/// Builds one panel per zone, with one curve per snapshot.
fn build_load_curves(snapshots: &[LabelledSnapshot]) -> LineChart {
    let membership = MembershipChange::from_snapshots(snapshots);
    let mut curves = Vec::new();
    for snapshot in snapshots {
        curves.extend(
            snapshot
                .group_by_zone()
                .into_iter()
                .map(|(zone, nodes)| (zone, snapshot, rank_by_load(nodes))),
        );
    }
    let max_rank = curves.iter().map(|(.., nodes)| nodes.len()).max().unwrap_or(1) as f64;
    let to_point = |&(rank, node): &(f64, &NodeLoad)| Some((rank, node.ratio?));
    let mut panels = Vec::new();
    for (zone, curves) in group_items(curves, |(zone, ..)| zone.clone()) {
        let mut series = Vec::new();
        for (_, snapshot, nodes) in &curves {
            let style =
                if snapshot.name == "before" { SeriesStyle::GREY } else { snapshot.style() };
            let label = if snapshot.name.is_empty() { "load" } else { snapshot.name };
            series.push(Series::new(
                label,
                style,
                downsample_points(nodes.iter().filter_map(to_point)),
            ));
            let added_nodes =
                nodes.iter().filter(|(_, node)| membership.added.contains(&*node.node));
            let label = format_count(membership.added.len() as f64, "new node");
            series.push(Series::new(
                label,
                get_added_node_style().without_line(),
                downsample_points(added_nodes.filter_map(to_point)),
            ));
            if snapshots.len() == 1 {
                let exact_points = nodes
                    .iter()
                    .filter_map(|&(rank, node)| Some((rank, compute_exact_ratio(node)?)));
                series.push(Series::new(
                    EXACT_SHARE_LABEL,
                    SeriesStyle::GREY.without_line(),
                    downsample_points(exact_points),
                ));
            }
        }
        series.retain(|series| !series.points.is_empty());
        series.push(Series::new("fair share", SeriesStyle::DASHED, [(1.0, 1.0), (max_rank, 1.0)]));
        panels.push(LinePanel { title: capitalize(&zone), series });
    }
    LineChart { x: build_rank_axis(), y: build_linear_axis("ratio"), panels }
}
