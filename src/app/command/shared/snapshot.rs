//! Table schemas and descriptions of a cluster snapshot.

use std::sync::Arc;

use crate::app::output::dimension::{format_key_count, format_popularity};
use crate::app::output::schema::{Cell, Columns, StoredRow, Value, enum_values, schema};
use crate::app::output::table::{Table, to_column_names};
use crate::hashing::scheme::Spec;
use crate::lab::keys::Popularity;
use crate::lab::study::{Evenness, KeysId, MixedIds, NodeLoad, RingArc, Snapshot, State};
use crate::util::error::{ErrorContext, Result};
use crate::util::format::{format_count, percent};

schema! { KeysId {
    "keys" => keys,
    "popularity" => popularity,
} }

schema! { Evenness {
    "load_variance" => load_variance,
    "load_cv" => load_cv,
    "peak_to_mean" => peak_to_mean,
    "min_to_mean" => min_to_mean,
    "p1_to_mean" => p1_to_mean,
    "p99_to_mean" => p99_to_mean,
    "noise_cv" => noise_cv,
    "unplaced_fraction" => unplaced_fraction,
} }

schema! { Snapshot {
    _ => spec,
    _ => keys,
    "live_nodes" => live_nodes,
    "replicas" => replicas,
    _ => evenness,
    "unserved_fraction" => unserved_fraction,
    "placement_bytes" => placement_bytes,
    "fullest" => fullest,
    "emptiest" => emptiest,
    "no_quorum_fraction" => no_quorum_fraction,
} defaults { nodes, arcs } }

schema! { NodeLoad {
    "node" => node,
    "weight" => weight,
    "load" => load,
    "share" => share,
    "ratio" => ratio,
    "fair_share" => fair_share,
    "zone" => zone,
    "state" => state,
    "points" => points,
    "lost_points" => lost_points,
    "address" => address,
    "capacity" => capacity,
    "tokens" => tokens,
    "observed_share" => observed_share,
    "exact_share" => exact_share,
    "ratio_to_first" => ratio_to_first,
    "observed_z" => observed_z,
} }

schema! { MixedIds {
    "peak_to_mean" => peak_to_mean,
    "load_cv" => load_cv,
    "moved_fraction" => moved_fraction,
    "log_agreement" => log_agreement,
} }

schema! { RingArc {
    "side" => side,
    "start" => start,
    "end" => end,
    "node" => node,
} }

impl Columns for Spec {
    fn names(_: &str) -> Vec<String> {
        to_column_names(["scheme", "spec"])
    }

    fn write(&self, cells: &mut Vec<Cell>) {
        cells.extend([self.name.to_cell(), self.to_string().to_cell()]);
    }

    fn read(_: &str, row: StoredRow) -> Result<Self> {
        row("spec").parse().at("spec")
    }
}

enum_values!(State { Up = "up", Down = "down" });

/// Builds the `arcs` table from the arcs of all `clusters`.
pub fn build_arcs_table<'a>(clusters: Vec<&'a Snapshot>) -> Table<'a> {
    let tables: Vec<_> =
        clusters.into_iter().map(|cluster| Table::new("arcs", &cluster.arcs)).collect();
    Table {
        is_empty: tables.iter().all(|table| table.is_empty),
        for_each_row: Box::new(move |on_row| {
            tables.iter().try_for_each(|table| (table.for_each_row)(on_row))
        }),
        ..Table::new::<RingArc>("arcs", &[])
    }
}

pub fn get_name_or_empty(name: &Option<Arc<str>>) -> &str {
    name.as_deref().unwrap_or_default()
}

/// Returns each live node with the ratio of its observed load to `fair_share`. Empty if no live
/// node has observed load.
pub fn compute_observed_ratios(cluster: &Snapshot) -> Vec<(&NodeLoad, f64)> {
    let rows = cluster
        .nodes
        .iter()
        .filter_map(|node| Some((node, node.observed_share?, node.fair_share?)));
    let live_share: f64 = rows.clone().map(|(_, share, _)| share).sum();
    let rows = rows.filter(|_| live_share > 0.0);
    rows.map(|(node, share, fair_share)| (node, share / live_share / fair_share)).collect()
}

impl Snapshot {
    pub(crate) fn describe(&self) -> String {
        format!("{} on {}", self.spec, format_count(self.live_nodes as f64, "node"))
    }

    /// Returns whether a node that is live in `before` is now down.
    pub(crate) fn has_failed_nodes_of(&self, before: &Self) -> bool {
        let live_nodes = before.nodes.iter().filter(|node| node.fair_share.is_some());
        let live_names: foldhash::HashSet<_> = live_nodes.map(|node| &node.node).collect();
        self.nodes.iter().any(|node| node.state == State::Down && live_names.contains(&node.node))
    }

    /// Returns whether a node of `before` has failed, or `live_nodes` has decreased.
    pub(crate) fn has_lost_nodes_of(&self, before: &Self) -> bool {
        self.live_nodes < before.live_nodes || self.has_failed_nodes_of(before)
    }

    pub(crate) fn has_load_on_down_nodes(&self) -> bool {
        self.nodes.iter().any(|node| node.state == State::Down && node.load > 0.0)
    }

    pub(crate) fn describe_keys(&self) -> String {
        describe_key_set(self.keys)
    }

    /// Describes the load that is unserved, unplaced or without a quorum.
    pub(crate) fn describe_lost_load(&self) -> Vec<String> {
        let unserved = percent(self.unserved_fraction);
        let mut sentences = Vec::new();
        // Output format 1 has no `no_quorum_fraction`, and counts each down replica as unserved.
        let counts_each_replica = self.no_quorum_fraction.is_nan() && self.replicas > 1;
        if self.unserved_fraction > 0.0 && counts_each_replica {
            sentences.push(format!("{unserved} of the replicas are on nodes that are down."));
        } else if self.unserved_fraction > 0.0 {
            sentences.push(format!("{unserved} of the load has no live replica, and is unserved."));
        }
        if self.replicas > 1 && self.no_quorum_fraction > self.unserved_fraction {
            let all_served = if self.unserved_fraction == 0.0 {
                ", but every key still has a live replica"
            } else {
                ""
            };
            sentences.push(format!(
                "{} of the load has no quorum{all_served}.",
                percent(self.no_quorum_fraction)
            ));
        } else if self.has_load_on_down_nodes() && self.no_quorum_fraction == 0.0 {
            sentences.push("Some replicas are down, but every key still has a quorum.".into());
        }
        if self.evenness.unplaced_fraction > 0.0 {
            sentences.push(format!(
                "{} of the load is unplaced: the system picks its node without using the key.",
                percent(self.evenness.unplaced_fraction)
            ));
        }
        sentences
    }
}

pub fn describe_key_set(id: KeysId) -> String {
    let keys = format_key_count(id.keys);
    match id.popularity {
        None | Some(Popularity::Uniform) => keys,
        Some(popularity) => format!("{keys}, {}", format_popularity(popularity)),
    }
}
