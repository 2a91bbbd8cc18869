//! The tables of the `replay` report.

use std::sync::Arc;

use crate::app::chart::{Band, Figure};
use crate::app::command::shared::snapshot::describe_key_set;
use crate::app::output::dimension::{Coordinates, Dimension};
use crate::app::output::plot::Datum;
use crate::app::output::schema::{Describe, Value, schema};
use crate::app::output::table::Table;
use crate::app::output::{Report, ReportLayout, ResultReader, Summary};
use crate::app::unit::Unit;
use crate::lab::study::{CacheSize, KeysId, Replay, ReplayOutcome, ReplayRow};
use crate::util::error::Result;
use crate::util::format::{format_count, format_list};

pub const LAYOUT: ReportLayout = ReportLayout {
    title: "What does each router do to the hit ratio?",
    tables: &[
        "summary",
        "timeline",
        "nodes",
        "workload",
        "caveats",
        "breaches",
        "violations",
        "notes",
    ],
    charts: &["trade-off", "cache-size", "timeline"],
    dimensions: &[Dimension::Scheme, Dimension::Spec, Dimension::CacheSize],
    measures: &[
        "hit_ratio",
        "byte_hit_ratio",
        "peak_to_mean",
        "spilled_fraction",
        "hit_ratio_before",
        "min_hit_ratio",
        "recovery_requests",
    ],
    summary_measures: &[],
    read: read_report,
};

pub struct ReplayReport {
    pub rows: Vec<ReplaySummaryRow>,
    pub timeline: Vec<WindowRow>,
    nodes: Vec<NodeRow>,
    pub workload: ReplayWorkload,
    pub caveats: Vec<String>,
}

pub struct ReplaySummaryRow {
    pub scheme: String,
    pub spec: Arc<str>,
    pub cache_size: u64,
    pub requests: u64,
    pub hit_ratio: f64,
    pub hit_ratio_ci: Option<f64>,
    pub byte_hit_ratio: Option<f64>,
    pub peak_to_mean: f64,
    pub spilled_fraction: Option<f64>,
    pub steady: Option<bool>,
    pub min_hit_ratio: Option<f64>,
    pub recovery_requests: Option<u64>,
    pub hit_ratio_before: Option<f64>,
    hits: u64,
    pub warmup_requests: u64,
    pub cold_miss_fraction: f64,
    pub unserved_fraction: f64,
    pub bound_factor: Option<f64>,
}

schema! { ReplaySummaryRow {
    "scheme" => scheme,
    "spec" => spec,
    "cache_size" => cache_size,
    "requests" => requests,
    "hit_ratio" => hit_ratio,
    "hit_ratio_ci" => hit_ratio_ci,
    "byte_hit_ratio" => byte_hit_ratio,
    "peak_to_mean" => peak_to_mean,
    "spilled_fraction" => spilled_fraction,
    "steady" => steady,
    "min_hit_ratio" => min_hit_ratio,
    "recovery_requests" => recovery_requests,
    "hit_ratio_before" => hit_ratio_before,
    "hits" => hits,
    "warmup_requests" => warmup_requests,
    "cold_miss_fraction" => cold_miss_fraction,
    "unserved_fraction" => unserved_fraction,
    "bound_factor" => bound_factor,
} }

pub struct WindowRow {
    pub spec: Arc<str>,
    pub cache_size: u64,
    pub request: u64,
    pub hit_ratio: f64,
    pub requests: u64,
}

schema! { WindowRow {
    "spec" => spec,
    "cache_size" => cache_size,
    "request" => request,
    "hit_ratio" => hit_ratio,
    "requests" => requests,
} }

struct NodeRow {
    spec: Arc<str>,
    cache_size: u64,
    node: Arc<str>,
    requests: u64,
    hit_ratio: f64,
}

schema! { NodeRow {
    "spec" => spec,
    "cache_size" => cache_size,
    "node" => node,
    "requests" => requests,
    "hit_ratio" => hit_ratio,
} }

/// The inputs that all rows share.
pub struct ReplayWorkload {
    nodes: usize,
    keys: KeysId,
    is_drawn: bool,
    pub is_cache_in_bytes: bool,
    concurrency: u64,
    miss_cost: f64,
    pub at: Option<u64>,
    pub change: String,
}

schema! { ReplayWorkload {
    "nodes" => nodes,
    _ => keys,
    "drawn" => is_drawn,
    "cache_size_in_bytes" => is_cache_in_bytes,
    "concurrency" => concurrency,
    "miss_cost" => miss_cost,
    "at" => at,
    "change" => change,
} }

impl From<&ReplayRow> for ReplaySummaryRow {
    fn from(row: &ReplayRow) -> Self {
        Self {
            scheme: row.spec.name.clone(),
            spec: row.spec.to_string().into(),
            cache_size: row.cache_size.amount(),
            requests: row.requests,
            hit_ratio: row.hit_ratio,
            hit_ratio_ci: row.hit_ratio_ci,
            byte_hit_ratio: row.byte_hit_ratio,
            peak_to_mean: row.peak_to_mean,
            spilled_fraction: row.spilled_fraction,
            steady: row.steady,
            min_hit_ratio: row.min_hit_ratio,
            recovery_requests: row.recovery_requests,
            hit_ratio_before: row.hit_ratio_before,
            hits: row.hits,
            warmup_requests: row.warmup_requests,
            cold_miss_fraction: row.cold_miss_fraction,
            unserved_fraction: row.unserved_fraction,
            bound_factor: row.bound_factor,
        }
    }
}

impl ReplaySummaryRow {
    pub fn get_interval(&self) -> Option<Band> {
        self.hit_ratio_ci.map(|half_width| Band {
            low: self.hit_ratio - half_width,
            high: self.hit_ratio + half_width,
        })
    }
}

impl ReplayReport {
    pub fn new(study: &Replay, outcome: &ReplayOutcome) -> Self {
        let new_scheme =
            study.to_router.iter().map(|router| format!("switch to {}", router.to_spec()));
        let workload = ReplayWorkload {
            nodes: study.cluster.len(),
            keys: outcome.keys,
            is_drawn: outcome.is_drawn,
            is_cache_in_bytes: study.cache_sizes[0].is_in_bytes(),
            concurrency: outcome.concurrency,
            miss_cost: study.miss_cost,
            at: outcome.at,
            change: format_list(study.edits.iter().map(ToString::to_string).chain(new_scheme), 3),
        };
        let rows: Vec<_> = outcome.rows.iter().map(ReplaySummaryRow::from).collect();
        let (mut timeline, mut nodes) = (Vec::new(), Vec::new());
        for (row, ReplaySummaryRow { spec, cache_size, .. }) in outcome.rows.iter().zip(&rows) {
            timeline.extend(row.timeline.iter().map(|window| WindowRow {
                spec: spec.clone(),
                cache_size: *cache_size,
                request: window.request,
                hit_ratio: window.hit_ratio(),
                requests: window.requests,
            }));
            nodes.extend(row.nodes.iter().map(|node| NodeRow {
                spec: spec.clone(),
                cache_size: *cache_size,
                node: node.node.clone(),
                requests: node.requests,
                hit_ratio: node.hits as f64 / node.requests as f64,
            }));
        }
        let mut report = Self { rows, timeline, nodes, workload, caveats: Vec::new() };
        // Report caveats only for the largest `cache_size`, as for the findings.
        for (row, summary_row) in outcome.rows.iter().zip(&report.rows) {
            if summary_row.cache_size == report.get_largest_size() {
                let prefix = report.format_row_prefix(summary_row);
                report
                    .caveats
                    .extend(row.caveats.iter().map(|caveat| prefix.clone() + &caveat.describe()));
            }
        }
        report
    }

    pub fn get_largest_size(&self) -> u64 {
        self.rows.iter().map(|row| row.cache_size).max().unwrap_or(0)
    }

    pub fn has_several_sizes(&self) -> bool {
        self.rows.iter().any(|row| row.cache_size != self.rows[0].cache_size)
    }

    pub fn format_cache_size(&self, size: u64) -> String {
        if self.workload.is_cache_in_bytes {
            CacheSize::Bytes(size).to_string()
        } else {
            format_count(size as f64, "object")
        }
    }

    /// Returns the message prefix that identifies `row`, or an empty string if there is one row.
    pub fn format_row_prefix(&self, row: &ReplaySummaryRow) -> String {
        match self.rows.len() {
            1 => String::new(),
            _ if self.has_several_sizes() => {
                format!("{}, {}: ", row.spec, self.format_cache_size(row.cache_size))
            }
            _ => format!("{}: ", row.spec),
        }
    }

    /// Describes the nodes, with their cache size if all rows share it, and the clients.
    pub fn describe_cluster(&self) -> String {
        let ReplayWorkload { nodes, concurrency, miss_cost, .. } = self.workload;
        let mut text = format_count(nodes as f64, "node");
        if !self.has_several_sizes() {
            text += &format!(" caching {} each", self.format_cache_size(self.rows[0].cache_size));
        }
        text += &format!(", {}", format_count(concurrency as f64, "client"));
        if miss_cost != 1.0 {
            text += &format!(", miss cost {miss_cost}");
        }
        text
    }
}

fn read_report(reader: &ResultReader) -> Result<Box<dyn Report>> {
    Ok(Box::new(ReplayReport {
        rows: reader.read_non_empty_rows("summary")?,
        timeline: reader.read_non_empty_rows("timeline")?,
        nodes: reader.read_non_empty_rows("nodes")?,
        workload: reader.read_record("workload")?,
        caveats: reader.read_list("caveats", "caveat")?,
    }))
}

impl Report for ReplayReport {
    fn tables(&self) -> Vec<Table<'_>> {
        vec![
            Table::new("summary", &self.rows),
            Table::new("timeline", &self.timeline),
            Table::new("nodes", &self.nodes),
            Table::from_record("workload", &self.workload),
            Table::from_values("caveats", "caveat", &self.caveats),
        ]
    }

    fn build_summary(&self) -> Summary {
        super::summary::build_summary(self)
    }

    fn build_charts(&self) -> Vec<Figure> {
        super::charts::build_charts(self)
    }

    fn describe_inputs(&self) -> String {
        let requests = match self.rows[0].requests {
            count if count.is_multiple_of(100_000) => {
                format!("{} requests", Unit::Count.format_tick(count as f64))
            }
            count => format_count(count as f64, "request"),
        };
        let order = if self.workload.is_drawn { "drawn from" } else { "in input order, over" };
        format!("{requests} {order} {}", describe_key_set(self.workload.keys))
    }

    fn get_column_data(&self, column: &str) -> Vec<Datum> {
        let mut data = Datum::from_column(&self.rows, column, |row| {
            Coordinates::from_cells([
                (Dimension::Scheme, row.scheme.to_cell()),
                (Dimension::Spec, row.spec.to_cell()),
                (Dimension::CacheSize, row.cache_size.to_cell()),
            ])
        });
        if column == "hit_ratio" {
            data.iter_mut()
                .zip(&self.rows)
                .for_each(|(datum, row)| datum.interval = row.get_interval());
        }
        data
    }
}
