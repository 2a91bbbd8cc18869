//! The `hashes` report.

use super::rows::{ExternalRow, HashReportRow, format_verdict, get_key_verdict};
use super::{charts, findings, timings};
use crate::app::chart::Figure;
use crate::app::output::dimension::{Coordinates, Dimension, format_key_count, group_items};
use crate::app::output::plot::Datum;
use crate::app::output::schema::Value;
use crate::app::output::table::Table;
use crate::app::output::{Report, ReportLayout, ResultReader, Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::keys::KeyCount;
use crate::lab::study::{AvalancheBias, BucketLoad, HashTiming, HashesOutcome};
use crate::util::error::Result;
use crate::util::format::{format_list, format_list_with_and};

pub const RING_DESCRIPTION: &str = "A ring of 100 nodes with 160 vnodes each";

pub const LAYOUT: ReportLayout = ReportLayout {
    title: "Hash functions compared",
    tables: &["hashes", "buckets", "avalanche", "timings", "external", "notes"],
    charts: &charts::FILE_STEMS,
    dimensions: &[Dimension::Hash, Dimension::KeySet, Dimension::KeyBytes],
    measures: &[
        "points_cv",
        "points_lost",
        "collisions",
        "avalanche_bias",
        "modulo_pow2_excess_cv",
        "modulo_prime_excess_cv",
        "ring32_excess_cv",
        "ring64_excess_cv",
        "nanoseconds",
    ],
    summary_measures: &[],
    read: read_report,
};

/// The serializable form of [`HashesOutcome`], with its findings as text.
pub struct HashesReport {
    pub rows: Vec<HashReportRow>,
    pub buckets: Vec<BucketLoad>,
    pub avalanche: Vec<AvalancheBias>,
    pub timings: Vec<HashTiming>,
    pub external: Vec<ExternalRow>,
}

impl HashesReport {
    pub fn new(outcome: HashesOutcome, external: Vec<ExternalRow>) -> Self {
        Self {
            rows: outcome.rows.into_iter().map(HashReportRow::from).collect(),
            buckets: outcome.buckets,
            avalanche: outcome.avalanche,
            timings: outcome.timings,
            external,
        }
    }

    /// Returns the rows of each hash function, one for each key set.
    pub fn group_by_hash(&self) -> Vec<&[HashReportRow]> {
        self.rows.chunk_by(|a, b| a.hash == b.hash).collect()
    }
}

fn read_report(reader: &ResultReader) -> Result<Box<dyn Report>> {
    let rows = reader.read_non_empty_rows("hashes")?;
    Ok(Box::new(HashesReport {
        rows,
        buckets: reader.read_rows("buckets")?,
        avalanche: reader.read_rows("avalanche")?,
        timings: reader.read_rows("timings")?,
        external: reader.read_rows("external")?,
    }))
}

impl Report for HashesReport {
    fn tables(&self) -> Vec<Table<'_>> {
        vec![
            Table::new("hashes", &self.rows),
            Table::new("buckets", &self.buckets),
            Table::new("avalanche", &self.avalanche),
            Table::new("timings", &self.timings),
            Table::new("external", &self.external),
        ]
    }

    fn build_summary(&self) -> Summary {
        let hashes = &self.group_by_hash();
        let key_sets = group_items(&self.rows, |row| &row.key_set);
        let mut verdict_table =
            TextTable::with_title("Verdicts for ring points and for each key set")
                .add_text_column("hash", hashes, |rows| &rows[0].hash)
                .add_numeric_column("bits", Unit::Count, hashes, |rows| f64::from(rows[0].bits))
                .add_text_column("ring points", hashes, |rows| {
                    format_verdict(rows[0].point_verdict)
                });
        for (key_set, _) in &key_sets {
            verdict_table = verdict_table.add_text_column(key_set, hashes, |rows| {
                let row = rows.iter().find(|row| row.key_set == **key_set);
                format_verdict(row.and_then(get_key_verdict))
            });
        }
        // Omit `verdict_table` on the terminal, where the timing table includes the verdicts.
        if !self.timings.is_empty() {
            verdict_table = verdict_table.for_reports_only();
        }
        let rows: Vec<_> =
            hashes.iter().map(|rows| &rows[0]).filter(|row| row.points_cv.is_finite()).collect();
        let ring_table = TextTable::with_title(RING_DESCRIPTION)
            .add_text_column("hash", &rows, |row| &row.hash)
            .add_numeric_column("load CV", Unit::Percent, &rows, |row| row.points_cv)
            .add_numeric_column("theory", Unit::Percent, &rows, |row| row.points_cv_theory)
            .add_numeric_column("avalanche bias", Unit::Percent, &rows, |row| row.avalanche_bias)
            .add_numeric_column("noise floor", Unit::Percent, &rows, |row| {
                row.avalanche_noise_floor
            });
        let mut tables = vec![verdict_table, ring_table.for_reports_only()];
        for (key_set, rows) in &key_sets {
            tables.push(build_key_test_table(key_set, rows).for_reports_only());
        }
        Summary { findings: findings::build_findings(self), tables }
    }

    fn build_timing_summary(&self) -> Summary {
        timings::build_summary(self)
    }

    fn build_charts(&self) -> Vec<Figure> {
        charts::build_charts(self)
    }

    fn describe_inputs(&self) -> String {
        let key_sets =
            group_items(&self.rows, |row| &row.key_set).into_iter().map(|(name, _)| name);
        let key_counts = group_items(&self.rows, |row| row.key_count)
            .into_iter()
            .map(|(count, _)| format_key_count(KeyCount::Keys(count)));
        format!("{} per set ({})", format_list_with_and(key_counts, 4), format_list(key_sets, 4))
    }

    fn get_column_data(&self, column: &str) -> Vec<Datum> {
        if column == "nanoseconds" {
            // A key set has variable-length keys, so chart only timings without a `key_set`.
            let mut timings = self.timings.clone();
            timings.retain(|timing| timing.key_set.is_none());
            return Datum::from_column(&timings, column, |timing| {
                Coordinates::from_cells([
                    (Dimension::Hash, timing.hash.to_cell()),
                    (Dimension::KeyBytes, timing.key_bytes.to_cell()),
                ])
            });
        }
        Datum::from_column(&self.rows, column, |row| {
            Coordinates::from_cells([
                (Dimension::Hash, row.hash.to_cell()),
                (Dimension::KeySet, row.key_set.to_cell()),
            ])
        })
    }
}

fn build_key_test_table(key_set: &str, rows: &[&HashReportRow]) -> TextTable {
    TextTable::with_title(format!("CV beyond sampling noise, and collisions: {key_set}"))
        .add_text_column("hash", rows, |row| &row.hash)
        .add_numeric_column("mod 2^k", Unit::Percent, rows, |row| row.modulo_pow2.excess_cv)
        .add_numeric_column("mod prime", Unit::Percent, rows, |row| row.modulo_prime.excess_cv)
        .add_numeric_column("32-bit ring", Unit::Percent, rows, |row| row.ring32.excess_cv)
        .add_numeric_column("64-bit ring", Unit::Percent, rows, |row| row.ring64.excess_cv)
        .add_numeric_column("collisions", Unit::Count, rows, |row| row.collisions as f64)
        .add_numeric_column("expected", Unit::Count, rows, |row| row.collisions_expected)
        .add_text_column("remarks", rows, |row| &row.remarks)
}
