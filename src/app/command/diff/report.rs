//! The `diff` report.

use std::sync::Arc;

use super::flows;
use crate::app::chart::Figure;
use crate::app::command::shared::load_chart::{LabelledSnapshot, build_load_chart};
use crate::app::command::shared::ring_chart;
use crate::app::command::shared::scenario_tables::ScenarioTables;
use crate::app::command::shared::snapshot::build_arcs_table;
use crate::app::output::dimension::{Coordinates, Dimension};
use crate::app::output::plot::Datum;
use crate::app::output::schema::{Cell, Columns, Describe, Value, schema};
use crate::app::output::table::Table;
use crate::app::output::{Report, ReportLayout, ResultReader, Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::study::{DiffOutcome, Flow, RingArc, ShardMove, Snapshot, Transfer};
use crate::util::error::Result;

pub const LAYOUT: ReportLayout = ReportLayout {
    title: "Cost of a change",
    tables: &[
        "flows",
        "summary",
        "before",
        "after",
        "before-nodes",
        "after-nodes",
        "transfers",
        "shards",
        "mixed_ids",
        "arcs",
        "caveats",
        "breaches",
        "violations",
        "scenarios",
        "notes",
    ],
    charts: &["rings", "load", "flows"],
    dimensions: &[Dimension::From, Dimension::To],
    measures: &["fraction"],
    summary_measures: &[
        "moved_fraction",
        "ideal_fraction",
        "needless_fraction",
        "excess_fraction",
        "peak_to_first",
        "peak_to_mean",
        "min_to_mean",
        "load_cv",
        "unserved_fraction",
        "no_quorum_fraction",
    ],
    read: read_report,
};

/// The serializable form of [`DiffOutcome`], with its findings as text.
pub struct DiffReport {
    pub moved_fraction: f64,
    pub ideal_fraction: f64,
    pub needless_fraction: f64,
    pub excess_fraction: f64,
    pub peak_by_old_weights: Option<f64>,
    pub peak_to_first: f64,
    pub log_agreement: Option<f64>,
    pub log_fit: Option<String>,
    pub transfers: Vec<Transfer>,
    pub scenario_tables: ScenarioTables,
    pub only_before: Vec<Arc<str>>,
    pub only_after: Vec<Arc<str>>,
    pub flows: Vec<Flow>,
    pub shards: Vec<ShardMove>,
    pub before: Snapshot,
    pub after: Snapshot,
}

impl From<DiffOutcome> for DiffReport {
    fn from(outcome: DiffOutcome) -> Self {
        Self {
            moved_fraction: outcome.moved_fraction,
            ideal_fraction: outcome.ideal_fraction,
            needless_fraction: outcome.needless_fraction,
            excess_fraction: outcome.excess_fraction,
            peak_by_old_weights: outcome.peak_by_old_weights,
            peak_to_first: outcome.peak_to_first,
            log_agreement: outcome.log_agreement,
            log_fit: outcome.log_fit.as_ref().map(Describe::describe),
            transfers: outcome.transfers,
            scenario_tables: ScenarioTables::new(
                &outcome.caveats,
                &outcome.scenarios,
                outcome.mixed_ids,
            ),
            only_before: outcome.only_before,
            only_after: outcome.only_after,
            flows: outcome.flows,
            shards: outcome.shards,
            before: outcome.before,
            after: outcome.after,
        }
    }
}

/// The row of the `summary` table, including metrics copied from `DiffReport::after`.
struct SummaryRow {
    moved_fraction: f64,
    ideal_fraction: f64,
    needless_fraction: f64,
    unplaced_fraction: f64,
    unserved_fraction: f64,
    keys: crate::lab::keys::KeyCount,
    only_before: Vec<Arc<str>>,
    only_after: Vec<Arc<str>>,
    excess_fraction: f64,
    no_quorum_fraction: f64,
    peak_by_old_weights: Option<f64>,
    peak_to_first: f64,
    log_agreement: Option<f64>,
    log_fit: Option<String>,
}

schema! { SummaryRow {
    "moved_fraction" => moved_fraction,
    "ideal_fraction" => ideal_fraction,
    "needless_fraction" => needless_fraction,
    "unplaced_fraction" => unplaced_fraction,
    "unserved_fraction" => unserved_fraction,
    "keys" => keys,
    "only_before" => only_before,
    "only_after" => only_after,
    "excess_fraction" => excess_fraction,
    "no_quorum_fraction" => no_quorum_fraction,
    "peak_by_old_weights" => peak_by_old_weights,
    "log_agreement" => log_agreement,
    "log_fit" => log_fit,
    "peak_to_first" => peak_to_first,
} }

schema! { Flow {
    "from" => from,
    "to" => to,
    "fraction" => fraction,
} }

schema! { ShardMove {
    "shard" => shard,
    "label" => label,
    "from" => from,
    "to" => to,
} }

schema! { Transfer {
    "node" => node,
    "gained" => gained,
    "lost" => lost,
} }

fn read_report(reader: &ResultReader) -> Result<Box<dyn Report>> {
    let arcs: Vec<RingArc> = reader.read_rows("arcs")?;
    let read_snapshot = |name: &str| -> Result<Snapshot> {
        let nodes = reader.read_non_empty_rows(&format!("{name}-nodes"))?;
        let arcs = arcs.iter().filter(|arc| arc.side == name).cloned().collect();
        Ok(Snapshot { nodes, arcs, ..reader.read_record(name)? })
    };
    let summary: SummaryRow = reader.read_record("summary")?;
    Ok(Box::new(DiffReport {
        moved_fraction: summary.moved_fraction,
        ideal_fraction: summary.ideal_fraction,
        needless_fraction: summary.needless_fraction,
        only_before: summary.only_before,
        only_after: summary.only_after,
        flows: reader.read_rows("flows")?,
        shards: reader.read_rows("shards")?,
        before: read_snapshot("before")?,
        after: read_snapshot("after")?,
        excess_fraction: summary.excess_fraction,
        peak_by_old_weights: summary.peak_by_old_weights,
        peak_to_first: summary.peak_to_first,
        log_agreement: summary.log_agreement,
        log_fit: summary.log_fit,
        transfers: reader.read_rows("transfers")?,
        scenario_tables: ScenarioTables::from_reader(reader)?,
    }))
}

fn write_summary(report: &DiffReport, cells: &mut Vec<Cell>) {
    let summary = SummaryRow {
        moved_fraction: report.moved_fraction,
        ideal_fraction: report.ideal_fraction,
        needless_fraction: report.needless_fraction,
        unplaced_fraction: report.after.evenness.unplaced_fraction,
        unserved_fraction: report.after.unserved_fraction,
        no_quorum_fraction: report.after.no_quorum_fraction,
        excess_fraction: report.excess_fraction,
        peak_by_old_weights: report.peak_by_old_weights,
        peak_to_first: report.peak_to_first,
        log_agreement: report.log_agreement,
        log_fit: report.log_fit.clone(),
        keys: report.after.keys.keys,
        only_before: report.only_before.clone(),
        only_after: report.only_after.clone(),
    };
    summary.write(cells);
}

fn label_snapshots(report: &DiffReport) -> [LabelledSnapshot<'_>; 2] {
    [
        LabelledSnapshot { name: "before", cluster: &report.before },
        LabelledSnapshot { name: "after", cluster: &report.after },
    ]
}

impl Report for DiffReport {
    fn tables(&self) -> Vec<Table<'_>> {
        let summary = Table::from_cells(
            "summary",
            SummaryRow::names(""),
            std::slice::from_ref(self),
            write_summary,
        );
        let mut tables = vec![
            Table::new("flows", &self.flows),
            Table { is_record: true, ..summary },
            Table::from_record("before", &self.before),
            Table::from_record("after", &self.after),
            Table::new("before-nodes", &self.before.nodes),
            Table::new("after-nodes", &self.after.nodes),
            build_arcs_table(vec![&self.before, &self.after]),
            Table::new("transfers", &self.transfers),
            Table::new("shards", &self.shards),
        ];
        tables.extend(self.scenario_tables.to_tables());
        tables
    }

    fn build_summary(&self) -> Summary {
        let snapshots = &label_snapshots(self);
        let has_lost_nodes = self.after.has_lost_nodes_of(&self.before);
        let balance_table =
            TextTable::with_title(format!("Balance, on {}", self.describe_inputs()))
                .add_text_column("", snapshots, |snapshot| snapshot.name)
                .add_text_column("scheme", snapshots, |snapshot| &snapshot.cluster.spec)
                .add_numeric_column("nodes", Unit::Count, snapshots, |snapshot| {
                    snapshot.cluster.live_nodes as f64
                })
                .add_numeric_column("load CV", Unit::Percent, snapshots, |snapshot| {
                    snapshot.cluster.evenness.load_cv
                })
                .add_numeric_column("max/mean", Unit::Ratio, snapshots, |snapshot| {
                    snapshot.cluster.evenness.peak_to_mean
                })
                .add_numeric_column("min/mean", Unit::Ratio, snapshots, |snapshot| {
                    snapshot.cluster.evenness.min_to_mean
                })
                .add_numeric_column("max/original", Unit::Ratio, snapshots, |snapshot| {
                    let ratios =
                        snapshot.cluster.nodes.iter().filter_map(|node| node.ratio_to_first);
                    ratios.reduce(f64::max).filter(|_| has_lost_nodes)
                })
                .define_last_column(
                    "highest ratio of a node's load to its fair share before the change",
                )
                .add_numeric_column("memory", Unit::Bytes, snapshots, |snapshot| {
                    snapshot.cluster.placement_bytes as f64
                })
                .mark_last_column_optional();
        Summary {
            findings: self.build_findings(),
            tables: vec![
                balance_table,
                flows::build_flow_table(&self.flows),
                flows::build_transfer_table(
                    &self.transfers,
                    [self.before.replicas, self.after.replicas],
                ),
            ],
        }
    }

    fn build_charts(&self) -> Vec<Figure> {
        let snapshots = label_snapshots(self);
        let mut charts = Vec::from_iter(ring_chart::build_ring_chart(LAYOUT.charts[0], &snapshots));
        charts.push(build_load_chart(LAYOUT.charts[1], &snapshots));
        charts.extend(flows::build_heat_map(LAYOUT.charts[2], &self.flows, &snapshots));
        charts
    }

    fn describe_inputs(&self) -> String {
        self.before.describe_keys()
    }

    fn get_column_data(&self, column: &str) -> Vec<Datum> {
        Datum::from_column(&self.flows, column, |flow| {
            Coordinates::from_cells([
                (Dimension::From, flow.from.to_cell()),
                (Dimension::To, flow.to.to_cell()),
            ])
        })
    }
}
