//! The `tune` report.

use crate::app::chart::{Axis, Figure, Series, SeriesStyle};
use crate::app::command::shared::breach::{ScenarioRow, split_finding};
use crate::app::command::shared::line_chart::build_line_chart;
use crate::app::command::shared::snapshot::describe_key_set;
use crate::app::output::dimension::{Coordinates, Dimension};
use crate::app::output::plot::Datum;
use crate::app::output::schema::{Describe, Value, describe_all, schema};
use crate::app::output::table::Table;
use crate::app::output::{Report, ReportLayout, ResultReader, Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::study::{KeysId, TargetMissReason, TradeOff, TuneOutcome, TunedNode};
use crate::util::error::Result;
use crate::util::format::{format_count, percent, times};

pub const LAYOUT: ReportLayout = ReportLayout {
    title: "Weight tuning",
    tables: &[
        "nodes",
        "summary",
        "trade_offs",
        "lower_bounds",
        "scenarios",
        "caveats",
        "breaches",
        "violations",
        "notes",
    ],
    charts: &["trade-off"],
    dimensions: &[Dimension::Node],
    measures: &["weight", "new_weight", "ratio", "new_ratio"],
    summary_measures: &["peak_before", "peak_after", "moved_fraction"],
    read: read_report,
};

/// The serializable form of [`TuneOutcome`], with its findings as text.
pub struct TuneReport {
    nodes: Vec<TunedNode>,
    peak_before: f64,
    peak_after: f64,
    moved_fraction: f64,
    target: f64,
    shortfall: Option<String>,
    trade_offs: Vec<TradeOff>,
    min_moved_fraction: Option<f64>,
    lower_bounds: Vec<TradeOff>,
    scenarios: Vec<ScenarioRow>,
    spec: String,
    keys: KeysId,
    caveats: Vec<String>,
}

impl From<TuneOutcome> for TuneReport {
    fn from(outcome: TuneOutcome) -> Self {
        Self {
            nodes: outcome.nodes,
            peak_before: outcome.peak_before,
            peak_after: outcome.peak_after,
            moved_fraction: outcome.moved_fraction,
            target: outcome.target,
            shortfall: outcome.shortfall.as_ref().map(Describe::describe),
            trade_offs: outcome.trade_offs,
            min_moved_fraction: outcome.min_moved_fraction,
            lower_bounds: outcome.lower_bounds,
            scenarios: outcome.scenarios.iter().map(ScenarioRow::from).collect(),
            spec: outcome.spec,
            keys: outcome.keys,
            caveats: describe_all(&outcome.caveats),
        }
    }
}

schema! { TuneReport {
    "peak_before" => peak_before,
    "peak_after" => peak_after,
    "moved_fraction" => moved_fraction,
    "target" => target,
    "shortfall" => shortfall,
    "spec" => spec,
    _ => keys,
    "min_moved_fraction" => min_moved_fraction,
} defaults { nodes, trade_offs, lower_bounds, scenarios, caveats } }

schema! { TunedNode {
    "node" => node,
    "weight" => weight,
    "new_weight" => new_weight,
    "ratio" => ratio,
    "new_ratio" => new_ratio,
    "line" => line,
} }

schema! { TradeOff {
    "peak_to_mean" => peak_to_mean,
    "moved_fraction" => moved_fraction,
} }

fn read_report(reader: &ResultReader) -> Result<Box<dyn Report>> {
    Ok(Box::new(TuneReport {
        nodes: reader.read_non_empty_rows("nodes")?,
        trade_offs: reader.read_non_empty_rows("trade_offs")?,
        lower_bounds: reader.read_rows("lower_bounds")?,
        scenarios: reader.read_rows("scenarios")?,
        caveats: reader.read_list("caveats", "caveat")?,
        ..reader.read_record("summary")?
    }))
}

impl Describe for TargetMissReason {
    fn describe(&self) -> String {
        match *self {
            Self::Unserved { share } => format!(
                "{} of the load is unserved on nodes that are down; remove those first.",
                percent(share)
            ),
            Self::HeavyKey { min_peak } => format!(
                "No weights meet the target: the heaviest key or hash tag alone is {} a fair share.",
                times(min_peak)
            ),
            Self::MaxMoved { limit, required_fraction } => {
                let requirement_clause = required_fraction.map(|fraction| {
                    format!("; weights that remap {} do meet it", percent(fraction))
                });
                format!(
                    "No weights were found that meet the target within --max-moved {}{}.",
                    Unit::Percent.format_tick(limit),
                    requirement_clause.unwrap_or_default()
                )
            }
            Self::OtherScenario => "The target is not met in every scenario.".into(),
            Self::LogDisagrees => {
                "The log does not confirm the placement that these weights are tuned for.".into()
            }
            Self::NoSolution => "No weights were found that meet the target.".into(),
        }
    }
}

impl TuneReport {
    fn count_changed_weights(&self) -> usize {
        self.nodes.iter().filter(|node| node.new_weight != node.weight).count()
    }

    fn describe_result(&self) -> String {
        let (peak_before, target) = (times(self.peak_before), Unit::Ratio.format_tick(self.target));
        let mut text = match self.count_changed_weights() {
            0 => format!(
                "Peak-to-mean load is {peak_before}, {} the target of {target}; no weight is changed.",
                if self.peak_before <= self.target { "already within" } else { "above" }
            ),
            count => format!(
                "New weights for {} take peak-to-mean load from {peak_before} to {}, and remap {} of the load.",
                format_count(count as f64, "node"),
                times(self.peak_after),
                percent(self.moved_fraction)
            ),
        };
        if let Some(fraction) = self.min_moved_fraction.filter(|&fraction| fraction > 0.0) {
            text += &format!(
                " For comparison, the theoretical minimum to reach {target} is {}.",
                percent(fraction)
            );
        }
        text
    }
}

impl Report for TuneReport {
    fn tables(&self) -> Vec<Table<'_>> {
        vec![
            Table::new("nodes", &self.nodes),
            Table::from_record("summary", self),
            Table::new("trade_offs", &self.trade_offs),
            Table::new("lower_bounds", &self.lower_bounds),
            Table::new("scenarios", &self.scenarios),
            Table::from_values("caveats", "caveat", &self.caveats),
        ]
    }

    fn build_summary(&self) -> Summary {
        let mut tables = Vec::new();
        if self.count_changed_weights() > 0 {
            let rows = &self.trade_offs;
            let is_chosen = |row: &TradeOff| (row.peak_to_mean - self.peak_after).abs() < 1e-9;
            tables.push(
                TextTable::with_title(format!("{}, {}", self.spec, self.describe_inputs()))
                    .add_numeric_column("peak-to-mean", Unit::Ratio, rows, |row| row.peak_to_mean)
                    .add_numeric_column("remapped", Unit::Percent, rows, |row| row.moved_fraction)
                    .add_text_column("", rows, |row| if is_chosen(row) { "chosen" } else { "" }),
            );
            tables.push(
                TextTable::with_title(
                    "New weights (keep each server's other settings, and the order of the servers)",
                )
                .add_text_column("line", &self.nodes, |node| &node.line),
            );
        }
        let texts = [self.describe_result()]
            .into_iter()
            .chain(self.shortfall.clone())
            .chain(self.caveats.clone());
        Summary { findings: texts.flat_map(|text| split_finding(&text)).collect(), tables }
    }

    fn build_charts(&self) -> Vec<Figure> {
        let to_point = |row: &TradeOff| (row.moved_fraction, row.peak_to_mean);
        let rows = self.trade_offs.iter().chain(&self.lower_bounds);
        let x_bounds = [0.0, rows.map(|row| row.moved_fraction).fold(0.0, f64::max)];
        let chosen_label = format!(
            "chosen: {}, {} remapped",
            times(self.peak_after),
            percent(self.moved_fraction)
        );
        let mut series = vec![
            Series::new(
                "best weights found",
                SeriesStyle::from_index(0),
                self.trade_offs.iter().map(to_point),
            ),
            Series::new(
                chosen_label,
                SeriesStyle::from_index(3).without_line(),
                [(self.moved_fraction, self.peak_after)],
            ),
            Series::new("lower bound", SeriesStyle::DOTTED, self.lower_bounds.iter().map(to_point)),
            Series::new("target", SeriesStyle::DASHED, x_bounds.map(|x| (x, self.target))),
        ];
        series.retain(|series| !series.points.is_empty());
        let figure = build_line_chart(
            LAYOUT.charts[0],
            "Peak-to-mean load against remapped load".into(),
            Axis::new("Remapped load", Unit::Percent),
            Axis::new("Peak-to-mean load (max/mean)", Unit::Ratio),
            series,
        );
        let node_count = format_count(self.nodes.len() as f64, "node");
        vec![figure.with_subtitle(format!("{} on {node_count}", self.spec))]
    }

    fn describe_inputs(&self) -> String {
        describe_key_set(self.keys)
    }

    fn get_column_data(&self, column: &str) -> Vec<Datum> {
        Datum::from_column(&self.nodes, column, |node| {
            Coordinates::from_cells([(Dimension::Node, node.node.to_cell())])
        })
    }
}
