//! The findings and text tables of `balance`.

use foldhash::HashSet;

use super::report::BalanceReport;
use crate::app::command::shared::breach::split_finding;
use crate::app::command::shared::snapshot::{compute_observed_ratios, get_name_or_empty};
use crate::app::output::{Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::keys::KeyCount;
use crate::lab::metrics::MINOR_LOSS_FRACTION;
use crate::lab::study::{NodeLoad, State, TopKey};
use crate::util::format::{format_list_with_and, number, percent, times};

/// The largest ratio of one cause's CV to the actual CV at which the table of causes is shown.
const MAX_CAUSE_RATIO: f64 = 1.2;

fn get_machine(node: &NodeLoad) -> &str {
    node.address.as_ref().unwrap_or(&node.node)
}

impl BalanceReport {
    pub(super) fn summarize(&self) -> Summary {
        let build_top_table = |unit: &str, rows: &[TopKey]| {
            TextTable::with_title(format!("Top {unit}s"))
                .add_text_column(unit, rows, |key| key.key.clone())
                .add_numeric_column("weight", Unit::Plain, rows, |key| key.weight)
                .add_numeric_column("share", Unit::Percent, rows, |key| key.share)
                .add_text_column("node", rows, |key| key.node.clone())
        };
        let tables = vec![
            self.build_node_table(),
            build_top_table("key", &self.top_keys),
            build_top_table(self.tag_kind.as_deref().unwrap_or("hash tag"), &self.top_tags),
            self.build_zone_table(),
            self.build_cause_table(),
        ];
        Summary { findings: self.build_findings(), tables }
    }

    fn build_node_table(&self) -> TextTable {
        let (cluster, nodes) = (&self.cluster, &self.cluster.nodes);
        let has_keys = cluster.keys.keys != KeyCount::Exact;
        let has_observed_load = nodes.iter().any(|node| node.observed_share.is_some());
        let [share_heading, ratio_heading] = match has_observed_load {
            true => ["predicted", "predicted/fair"],
            false => ["share", "load/fair"],
        };
        TextTable::with_title(format!("{}, {}", cluster.describe(), cluster.describe_keys()))
            .add_text_column("node", nodes, |node| &node.node)
            .add_text_column("zone", nodes, |node| get_name_or_empty(&node.zone))
            .add_text_column(
                "state",
                nodes,
                |node| if node.state == State::Down { "down" } else { "" },
            )
            .add_numeric_column("weight", Unit::Plain, nodes, |node| node.weight)
            .add_numeric_column("capacity", Unit::Plain, nodes, |node| node.capacity)
            .add_numeric_column("vnodes", Unit::Count, nodes, |node| {
                node.points.map(|count| count as f64)
            })
            .mark_last_column_optional()
            .add_numeric_column("collided", Unit::Count, nodes, |node| {
                node.lost_points.filter(|&count| count > 0).map(|count| count as f64)
            })
            .mark_last_column_optional()
            .add_numeric_column("load", Unit::Plain, nodes, |node| {
                (has_keys && !has_observed_load).then_some(node.load)
            })
            .mark_last_column_optional()
            .add_numeric_column("observed", Unit::Percent, nodes, |node| node.observed_share)
            .add_formatted_column("z", nodes, |node| {
                node.observed_z.map(|z| format!("{z:+.1}")).unwrap_or_default()
            })
            .define_last_column("excess over the expected count, in standard errors")
            .add_numeric_column(share_heading, Unit::Percent, nodes, |node| node.share)
            .add_numeric_column(ratio_heading, Unit::Ratio, nodes, |node| node.ratio)
            .add_bar_column(nodes, |node| node.ratio.unwrap_or(0.0))
    }

    fn build_zone_table(&self) -> TextTable {
        let has_replicas = self.cluster.replicas > 1;
        let zones = if self.zones.len() > 1 { &self.zones[..] } else { &[] };
        TextTable::with_title("Load affected immediately after a zone fails, before any remapping")
            .add_text_column("zone", zones, |zone| &zone.zone)
            .add_numeric_column("share", Unit::Percent, zones, |zone| zone.share)
            .add_numeric_column("unserved", Unit::Percent, zones, |zone| zone.unserved_fraction)
            .add_numeric_column("no quorum", Unit::Percent, zones, |zone| {
                has_replicas.then_some(zone.no_quorum_fraction)
            })
    }

    fn build_cause_table(&self) -> TextTable {
        let mut causes = vec![
            ("placement", self.placement_cv),
            ("sampling noise or key skew", self.noise_cv),
            ("poor hash distribution", self.hash_cv.unwrap_or(f64::NAN)),
            ("zones of unequal size", self.zone_cv.unwrap_or(f64::NAN)),
        ];
        causes.retain(|&(_, cv)| cv > 0.0);
        // The findings already report the main cause. The table adds nothing if it has one row, and
        // misleads if an expected value is far above the actual `load_cv`.
        let max_cv = MAX_CAUSE_RATIO * self.cluster.evenness.load_cv;
        if causes.len() < 2 || causes.iter().any(|&(_, cv)| cv > max_cv) {
            causes.clear();
        }
        TextTable::with_title("Causes of imbalance")
            .add_text_column("cause", &causes, |(cause, _)| cause)
            .add_numeric_column("expected load CV", Unit::Percent, &causes, |&(_, cv)| cv)
    }

    fn build_findings(&self) -> Vec<String> {
        let mut texts = self.cluster.describe_lost_load();
        texts.extend(self.describe_observed_load());
        texts.extend(self.describe_balance());
        texts.extend(self.log_fit.clone());
        texts.push(match self.describe_observed_load() {
            Some(_) => {
                self.advice.replacen("Main cause", "Main cause of the predicted imbalance", 1)
            }
            None => self.advice.clone(),
        });
        texts.extend(self.describe_worst_failure());
        texts.extend(self.scenario_tables.describe_caveats(None));
        texts.extend(self.describe_pair_failures());
        texts.iter().flat_map(|text| split_finding(text)).collect()
    }

    /// Describes the observed peak-to-mean load. Returns `None` if there is no observed load, or if
    /// `observed_fit` is `None` and `peak` rounds to the predicted `peak_to_mean`.
    fn describe_observed_load(&self) -> Option<String> {
        let (node, peak) = compute_observed_ratios(&self.cluster)
            .into_iter()
            .rev()
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        let headline = format!("Observed peak-to-mean load: {} ({}).", times(peak), node.node);
        match &self.observed_fit {
            Some(fit) => Some(format!("{headline} {fit}")),
            None => (times(peak) != times(self.cluster.evenness.peak_to_mean)).then_some(headline),
        }
    }

    fn describe_balance(&self) -> Option<String> {
        let (cluster, evenness) = (&self.cluster, self.cluster.evenness);
        let subject = match self.describe_observed_load() {
            Some(_) => "Predicted peak-to-mean load",
            None => "Peak-to-mean load",
        };
        Some(format!(
            "{subject}: {} ({}). Least loaded: {} ({}); coefficient of variation (CV) {}.",
            times(evenness.peak_to_mean),
            cluster.fullest.as_ref()?,
            times(evenness.min_to_mean),
            cluster.emptiest.as_ref()?,
            percent(evenness.load_cv)
        ))
    }

    fn count_live_machines(&self) -> usize {
        let live_nodes = self.cluster.nodes.iter().filter(|node| node.fair_share.is_some());
        live_nodes.map(get_machine).collect::<HashSet<_>>().len()
    }

    /// Returns `name`, or its machine and all `aliases` if several nodes share that machine.
    fn describe_machine(&self, name: &str) -> Option<String> {
        let nodes = &self.cluster.nodes;
        let machine = get_machine(nodes.iter().find(|node| *node.node == *name)?);
        let aliases: Vec<_> = nodes
            .iter()
            .filter(|node| get_machine(node) == machine)
            .map(|node| &node.node)
            .collect();
        Some(match aliases.len() {
            1 => name.into(),
            _ => format!("{machine}, with the nodes {}", format_list_with_and(aliases, 6)),
        })
    }

    fn describe_survivor_load(&self) -> Option<String> {
        let ratio = self.peak_to_first_after_loss?;
        let load = format!("a survivor carries {} its original fair share.", times(ratio));
        Some(match self.peak_to_first_while_down.filter(|&peak| peak < ratio) {
            None => load,
            // With one replica, no load reaches the survivors before the removal.
            Some(_) if self.cluster.replicas == 1 => format!("once it is removed, {load}"),
            Some(peak) => format!(
                "once it is removed, {load} Before a failed node is removed, a survivor carries at most {}.",
                times(peak)
            ),
        })
    }

    fn describe_worst_failure(&self) -> Option<String> {
        let worst_machine = self.describe_machine(self.worst_failure_node.as_ref()?)?;
        let mut sentences = Vec::new();
        if let Some((name, load)) =
            self.worst_for_survivors.as_ref().zip(self.describe_survivor_load())
        {
            let machine = self.describe_machine(name)?;
            sentences.push(format!("Worst single-node failure ({machine}): {load}"));
        }
        if let Some(share) = self.unserved_until_removed.filter(|&share| share > 0.0) {
            sentences.push(format!(
                "If {worst_machine} fails, {} of the load is unserved until it is removed.",
                percent(share)
            ));
        }
        // A stored result may predate `peak_to_first_after_loss`.
        if sentences.is_empty() {
            sentences.push(format!(
                "Worst single-node failure ({worst_machine}): the survivors' peak-to-mean load is {}.",
                times(self.peak_after_loss?)
            ));
        }
        if self.simulated_failure_count < self.count_live_machines() {
            sentences.push(format!(
                "Only the {} most loaded machines were tried; --max-load tries all.",
                number(self.simulated_failure_count as f64)
            ));
        }
        Some(sentences.join(" "))
    }

    fn describe_pair_failures(&self) -> Option<String> {
        let pair_fraction = self.pairs_losing_quorum?;
        let Some(pair) = self.worst_pair.as_ref().filter(|pair| !pair.is_empty()) else {
            return Some("No two-node failure loses quorum.".into());
        };
        let machine_count = self.count_live_machines() as f64;
        let pair_count = machine_count * (machine_count - 1.0) / 2.0;
        let count_pairs = |fraction: f64| number((fraction * pair_count).round());
        let worst_share = self.worst_pair_no_quorum?;
        let minor_loss_sentence = self
            .pairs_losing_much_quorum
            .filter(|&fraction| fraction < pair_fraction)
            .map(|fraction| {
                format!(
                    " Only {} ({} of all pairs) lose it on more than {} of the load.",
                    count_pairs(fraction),
                    percent(fraction),
                    percent(MINOR_LOSS_FRACTION * (worst_share - self.cluster.no_quorum_fraction))
                )
            });
        Some(format!(
            "{} of {} two-node failures ({}) lose quorum for some keys.{} The worst pair, {}, leaves {} of the load without quorum.",
            count_pairs(pair_fraction),
            number(pair_count),
            percent(pair_fraction),
            minor_loss_sentence.unwrap_or_default(),
            format_list_with_and(pair, 2),
            percent(worst_share)
        ))
    }
}
