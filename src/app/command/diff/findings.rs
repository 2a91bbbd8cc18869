//! The findings of `diff`.

use foldhash::HashMap;

use super::flows::rank_nodes_by_flow;
use super::report::DiffReport;
use crate::app::command::shared::breach::split_finding;
use crate::util::format::{format_count, format_list, format_list_with_and, percent, times};

impl DiffReport {
    /// Builds the findings. `describe_movement` comes first, unless nodes have failed: then it
    /// follows the findings on lost load and surviving nodes.
    pub(super) fn build_findings(&self) -> Vec<String> {
        let mut texts = Vec::from_iter(self.describe_survivors());
        let lost_load_index = if self.after.unserved_fraction > 0.0 { 0 } else { texts.len() };
        texts.splice(lost_load_index..lost_load_index, self.after.describe_lost_load());
        let movement_index =
            if self.after.has_failed_nodes_of(&self.before) { texts.len() } else { 0 };
        texts.insert(movement_index, self.describe_movement());
        texts.extend(self.describe_peaks());
        texts.extend(self.log_fit.clone());
        texts.extend(self.scenario_tables.describe_caveats(self.peak_by_old_weights));
        for (verb, names) in [("Removed", &self.only_before), ("Added", &self.only_after)] {
            if !names.is_empty() {
                texts.push(format!("{verb}: {}.", format_list(names, 20)));
            }
        }
        for node in self.after.nodes.iter().filter(|node| node.tokens.is_some()).take(3) {
            let tokens = format_list_with_and(node.tokens.iter().flatten(), 16);
            texts.push(format!("{} gets the tokens {tokens}.", node.node));
        }
        texts.iter().flat_map(|text| split_finding(text)).collect()
    }

    fn describe_movement(&self) -> String {
        let has_replicas = self.before.replicas.max(self.after.replicas) > 1;
        let subject = if has_replicas { "replicas" } else { "load" };
        // Output format 1 has no `excess_fraction`, and its ideal ignores replica constraints.
        let has_true_ideal = !(self.excess_fraction.is_nan() && has_replicas);
        let mut text = format!(
            "Remapped: {} of the {subject} ({} {}).",
            percent(self.moved_fraction),
            if has_true_ideal { "ideal under perfect balance:" } else { "fair shares shift by" },
            percent(self.ideal_fraction)
        );
        // Keys that stay on a down node are not remapped either, which `describe_lost_load` reports.
        let is_below_ideal =
            self.moved_fraction > 0.0 && self.moved_fraction < 0.99 * self.ideal_fraction;
        if is_below_ideal
            && has_true_ideal
            && !self.after.has_load_on_down_nodes()
            && self.after.evenness.unplaced_fraction == 0.0
        {
            text += &self.explain_low_remapping();
        }
        // `?` is the placeholder for unplaced load.
        let count_nodes = |get_endpoint| {
            let nodes = rank_nodes_by_flow(&self.flows, get_endpoint);
            nodes.into_iter().filter(|&name| name != "?").count() as f64
        };
        let node_counts = [count_nodes(|flow| &flow.from), count_nodes(|flow| &flow.to)];
        if !node_counts.contains(&0.0) {
            let [sources, destinations] = node_counts.map(|count| format_count(count, "node"));
            text += &format!(" Keys move off {sources} and onto {destinations}.");
        }
        if self.needless_fraction > 0.0 {
            let share = percent(self.needless_fraction);
            text += &format!(" {share} of the load is remapped between unchanged nodes.");
        }
        if !self.shards.is_empty() {
            text += &format!(
                " {} reassigned: {}.",
                format_count(self.shards.len() as f64, "shard"),
                format_list(self.shards.iter().map(|shard| &shard.label), 20)
            );
        }
        text
    }

    /// Explains a `moved_fraction` below the ideal by the added node, if there is exactly one.
    fn explain_low_remapping(&self) -> String {
        if let ([name], []) = (&self.only_after[..], &self.only_before[..])
            && let Some(node) = self.after.nodes.iter().find(|node| node.node == *name)
            && let Some(ratio) = node.ratio.filter(|&ratio| ratio < 1.0)
        {
            return format!(" The new node gets only {} its fair share.", times(ratio));
        }
        " That is less than the ideal, because the nodes' actual shares are uneven.".into()
    }

    /// Describes the surviving nodes' load relative to their original fair share (`ratio_to_first`).
    fn describe_survivors(&self) -> Option<String> {
        if !self.after.has_lost_nodes_of(&self.before) {
            return None;
        }
        let ratios = self.after.nodes.iter().filter_map(|node| Some((node, node.ratio_to_first?)));
        let (most_loaded_node, peak) = ratios.clone().rev().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let old_nodes: HashMap<_, _> =
            self.before.nodes.iter().map(|node| (&node.node, node)).collect();
        let (mut old_load, mut new_load) = (0.0, 0.0);
        for (node, ratio) in ratios {
            if let Some(old_node) = old_nodes.get(&node.node)
                && let (Some(fair_share), Some(old_ratio)) =
                    (old_node.fair_share, old_node.ratio_to_first)
            {
                old_load += fair_share * old_ratio;
                new_load += fair_share * ratio;
            }
        }
        let subject = if self.after.replicas > 1 { "read load" } else { "load" };
        let trend = match new_load / old_load {
            factor if !factor.is_finite() => String::new(),
            factor if (factor - 2.0).abs() < 0.05 => {
                format!(
                    " The survivors' total {subject} roughly doubles (+{}).",
                    percent(factor - 1.0)
                )
            }
            factor if factor > 1.0 + 1e-9 => {
                format!(" The survivors' total {subject} rises by {}.", percent(factor - 1.0))
            }
            _ => format!(" The survivors' total {subject} does not rise."),
        };
        Some(format!(
            "The most loaded survivor, {}, carries {} its original fair share.{trend}",
            most_loaded_node.node,
            times(peak)
        ))
    }

    fn describe_peaks(&self) -> Option<String> {
        let Self { before, after, .. } = self;
        Some(format!(
            "Peak-to-mean load{}: {} before ({}), {} after ({}).",
            if after.has_lost_nodes_of(before) { " of live nodes" } else { "" },
            times(before.evenness.peak_to_mean),
            before.fullest.as_ref()?,
            times(after.evenness.peak_to_mean),
            after.fullest.as_ref()?
        ))
    }
}
