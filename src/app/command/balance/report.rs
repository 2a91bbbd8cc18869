//! The `balance` report.

use std::sync::Arc;

use crate::app::chart::Figure;
use crate::app::command::shared::load_chart::{LabelledSnapshot, build_load_chart};
use crate::app::command::shared::ring_chart;
use crate::app::command::shared::scenario_tables::ScenarioTables;
use crate::app::command::shared::snapshot::build_arcs_table;
use crate::app::output::dimension::{Coordinates, Dimension};
use crate::app::output::plot::Datum;
use crate::app::output::schema::{Describe, Value, enum_values, schema};
use crate::app::output::table::Table;
use crate::app::output::{Report, ReportLayout, ResultReader, Summary};
use crate::lab::study::{BalanceOutcome, Cause, Snapshot, TopKey, ZoneLoss};
use crate::util::error::Result;

pub const LAYOUT: ReportLayout = ReportLayout {
    title: "Load balance",
    tables: &[
        "nodes",
        "summary",
        "zones",
        "top_keys",
        "top_tags",
        "mixed_ids",
        "arcs",
        "caveats",
        "breaches",
        "violations",
        "scenarios",
        "notes",
    ],
    charts: &["load", "ring"],
    dimensions: &[Dimension::Node, Dimension::Zone],
    measures: &["ratio", "share", "load", "weight", "points", "lost_points", "observed_share"],
    summary_measures: &[
        "peak_to_mean",
        "min_to_mean",
        "load_cv",
        "peak_to_first_after_loss",
        "peak_after_loss",
        "unserved_fraction",
        "no_quorum_fraction",
        "log_agreement",
        "explained_fraction",
    ],
    read: read_report,
};

/// The serializable form of [`BalanceOutcome`], with its findings as text.
pub struct BalanceReport {
    pub cluster: Snapshot,
    pub placement_cv: f64,
    pub noise_cv: f64,
    pub hash_cv: Option<f64>,
    pub zone_cv: Option<f64>,
    pub main_cause: Cause,
    pub advice: String,
    pub worst_failure_node: Option<Arc<str>>,
    pub peak_after_loss: Option<f64>,
    pub peak_to_first_after_loss: Option<f64>,
    pub peak_to_first_while_down: Option<f64>,
    pub worst_for_survivors: Option<Arc<str>>,
    pub unserved_until_removed: Option<f64>,
    pub simulated_failure_count: usize,
    pub worst_pair: Option<Vec<Arc<str>>>,
    pub worst_pair_no_quorum: Option<f64>,
    pub pairs_losing_quorum: Option<f64>,
    pub log_agreement: Option<f64>,
    pub log_fit: Option<String>,
    pub pairs_losing_much_quorum: Option<f64>,
    pub tag_kind: Option<String>,
    pub explained_fraction: Option<f64>,
    pub unexplained_nodes: Option<Vec<Arc<str>>>,
    pub observed_fit: Option<String>,
    pub zones: Vec<ZoneLoss>,
    pub top_keys: Vec<TopKey>,
    pub top_tags: Vec<TopKey>,
    pub scenario_tables: ScenarioTables,
}

impl From<BalanceOutcome> for BalanceReport {
    fn from(outcome: BalanceOutcome) -> Self {
        let observed_fit = outcome.observed_fit.as_ref();
        Self {
            cluster: outcome.cluster,
            placement_cv: outcome.placement_cv,
            noise_cv: outcome.chance_cv,
            hash_cv: outcome.hash_cv,
            zone_cv: outcome.zone_cv,
            main_cause: outcome.main_cause,
            advice: outcome.advice.describe(),
            worst_failure_node: outcome.worst_to_lose,
            peak_after_loss: outcome.peak_after_loss,
            peak_to_first_after_loss: outcome.peak_to_first_after_loss,
            peak_to_first_while_down: outcome.peak_to_first_while_down,
            worst_for_survivors: outcome.worst_for_survivors,
            unserved_until_removed: outcome.unserved_until_removed,
            simulated_failure_count: outcome.losses_tried,
            worst_pair: outcome.worst_pair,
            worst_pair_no_quorum: outcome.worst_pair_no_quorum,
            pairs_losing_quorum: outcome.pairs_losing_quorum,
            log_agreement: outcome.log_agreement,
            log_fit: outcome.log_fit.as_ref().map(Describe::describe),
            pairs_losing_much_quorum: outcome.pairs_losing_much_quorum,
            tag_kind: outcome.tag_kind.map(String::from),
            explained_fraction: observed_fit.and_then(|fit| fit.explained_fraction),
            unexplained_nodes: observed_fit
                .map(|fit| fit.unexplained_nodes.iter().map(|row| row.node.clone()).collect()),
            observed_fit: observed_fit.map(Describe::describe),
            zones: outcome.zones,
            top_keys: outcome.top_keys,
            top_tags: outcome.top_tags,
            scenario_tables: ScenarioTables::new(
                &outcome.caveats,
                &outcome.scenarios,
                outcome.mixed_ids,
            ),
        }
    }
}

schema! { BalanceReport {
    _ => cluster,
    "placement_cv" => placement_cv,
    "chance_cv" => noise_cv,
    "hash_cv" => hash_cv,
    "zone_cv" => zone_cv,
    "main_cause" => main_cause,
    "advice" => advice,
    "worst_to_lose" => worst_failure_node,
    "peak_after_loss" => peak_after_loss,
    "unserved_until_removed" => unserved_until_removed,
    "losses_tried" => simulated_failure_count,
    "worst_pair" => worst_pair,
    "worst_pair_no_quorum" => worst_pair_no_quorum,
    "pairs_losing_quorum" => pairs_losing_quorum,
    "log_agreement" => log_agreement,
    "log_fit" => log_fit,
    "peak_to_first_after_loss" => peak_to_first_after_loss,
    "worst_for_survivors" => worst_for_survivors,
    "pairs_losing_much_quorum" => pairs_losing_much_quorum,
    "tag_kind" => tag_kind,
    "explained_fraction" => explained_fraction,
    "unexplained_nodes" => unexplained_nodes,
    "observed_fit" => observed_fit,
    "peak_to_first_while_down" => peak_to_first_while_down,
} defaults { zones, top_keys, top_tags, scenario_tables } }

schema! { TopKey {
    "key" => key,
    "weight" => weight,
    "share" => share,
    "node" => node,
} }

schema! { ZoneLoss {
    "zone" => zone,
    "share" => share,
    "unserved_fraction" => unserved_fraction,
    "no_quorum_fraction" => no_quorum_fraction,
} }

enum_values!(Cause { Keys = "keys", None = "none", Placement = "placement", Chance = "chance", Hash = "hash", Zones = "zones" });

fn read_report(reader: &ResultReader) -> Result<Box<dyn Report>> {
    let mut report: BalanceReport = reader.read_record("summary")?;
    report.cluster.nodes = reader.read_non_empty_rows("nodes")?;
    report.cluster.arcs = reader.read_rows("arcs")?;
    report.top_keys = reader.read_rows("top_keys")?;
    report.top_tags = reader.read_rows("top_tags")?;
    report.zones = reader.read_rows("zones")?;
    report.scenario_tables = ScenarioTables::from_reader(reader)?;
    Ok(Box::new(report))
}

impl Report for BalanceReport {
    fn tables(&self) -> Vec<Table<'_>> {
        let mut tables = vec![
            Table::new("nodes", &self.cluster.nodes),
            Table::from_record("summary", self),
            Table::new("zones", &self.zones),
            Table::new("top_keys", &self.top_keys),
            Table::new("top_tags", &self.top_tags),
            build_arcs_table(vec![&self.cluster]),
        ];
        tables.extend(self.scenario_tables.to_tables());
        tables
    }

    fn build_summary(&self) -> Summary {
        self.summarize()
    }

    fn build_charts(&self) -> Vec<Figure> {
        let snapshots = [LabelledSnapshot { name: "", cluster: &self.cluster }];
        let mut charts = vec![build_load_chart(LAYOUT.charts[0], &snapshots)];
        charts.extend(ring_chart::build_ring_chart(LAYOUT.charts[1], &snapshots));
        charts
    }

    fn describe_inputs(&self) -> String {
        self.cluster.describe_keys()
    }

    fn get_column_data(&self, column: &str) -> Vec<Datum> {
        Datum::from_column(&self.cluster.nodes, column, |node| {
            Coordinates::from_cells([
                (Dimension::Node, node.node.to_cell()),
                (Dimension::Zone, node.zone.to_cell()),
            ])
        })
    }
}
