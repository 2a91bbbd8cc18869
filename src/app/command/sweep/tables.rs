//! The tables of a sweep.

use crate::app::output::ResultReader;
use crate::app::output::schema::{Cell, Columns, StoredRow, Value, schema};
use crate::app::output::table::{Table, to_column_names};
use crate::lab::metrics::METRICS;
use crate::lab::study::{Case, PerMeasure, SchemeId, Skipped, Statistics, SweepOutcome, SweepRow};
use crate::util::error::Result;

schema! { SchemeId {
    _ => spec,
    "hash" => hash,
    "vnodes" => vnodes,
} }

schema! { Case {
    _ => scheme,
    "nodes" => nodes,
    "change" => change,
    _ => keys,
} }

schema! { prefixed Statistics {
    "mean" => mean,
    "p5" => p5,
    "median" => median,
    "p95" => p95,
    "max" => max,
    "ci" => ci,
} }

schema! { SweepRow {
    _ => case,
    "trials" => trials,
    "distinct_trials" => distinct_trials,
    "load_cv_theory" => load_cv_theory,
    "peak_to_mean_theory" => peak_to_mean_theory,
    _ => measures,
    "peak_to_mean_tier" => peak_to_mean_tier,
    "load_cv_tier" => load_cv_tier,
    "moved_fraction_tier" => moved_fraction_tier,
    "precise" => precise,
} defaults { draws } }

impl<T: Columns + Default> Columns for PerMeasure<T> {
    fn names(_: &str) -> Vec<String> {
        METRICS.iter().flat_map(|metric| T::names(metric.name)).collect()
    }

    fn write(&self, cells: &mut Vec<Cell>) {
        for metric in METRICS {
            self[metric.measure].write(cells);
        }
    }

    fn read(_: &str, row: StoredRow) -> Result<Self> {
        let values = METRICS.iter().map(|metric| T::read(metric.name, row));
        let mut values = values.collect::<Result<Vec<_>>>()?.into_iter();
        Ok(Self::from_fn(|_| values.next().unwrap_or_default()))
    }
}

pub fn build_tables(outcome: &SweepOutcome) -> Vec<Table<'_>> {
    let skipped_columns = to_column_names(["spec", "nodes", "change", "keys", "reason"]);
    let write_skipped = |Skipped { case, reason }: &Skipped, cells: &mut Vec<Cell>| {
        let spec = case.scheme.spec.to_string();
        cells.extend([
            spec.to_cell(),
            case.nodes.to_cell(),
            case.change.to_cell(),
            case.keys.keys.to_cell(),
            reason.to_cell(),
        ]);
    };
    vec![
        build_trials_table(&outcome.rows),
        Table::new("summary", &outcome.rows),
        build_comparisons_table(outcome),
        Table::from_cells("skipped", skipped_columns, &outcome.skipped, write_skipped),
    ]
}

/// Builds the `comparisons` table, with a row for each `summary` row and ranked metric.
fn build_comparisons_table(outcome: &SweepOutcome) -> Table<'_> {
    let comparison_columns = ["measure", "best", "difference", "difference_ci", "significant"];
    let columns = [Case::names(""), to_column_names(comparison_columns)].concat();
    Table::from_cells("comparisons", columns, std::slice::from_ref(outcome), |outcome, cells| {
        for comparison in outcome.compare_rows() {
            comparison.row.case.write(cells);
            cells.extend([
                Cell::text(comparison.measure.name()),
                comparison.best.map(|best| best.case.scheme.spec.to_string()).to_cell(),
                comparison.difference.to_cell(),
                comparison.difference_ci.to_cell(),
                comparison.significant.to_cell(),
            ]);
        }
    })
}

/// Builds the `trials` table. Each row has the case, trial index, measures and then popularity.
fn build_trials_table(rows: &[SweepRow]) -> Table<'_> {
    let mut columns = Case::names("");
    let popularity_index = columns.len() - 1;
    columns.splice(
        popularity_index..popularity_index,
        [to_column_names(["trial"]), PerMeasure::<f64>::names("")].concat(),
    );
    let mut table = Table::from_cells("trials", columns, rows, |_, _| {});
    table.for_each_row = Box::new(move |on_row| {
        for row in rows {
            let mut cells = Vec::new();
            row.case.write(&mut cells);
            let popularity = cells.remove(popularity_index);
            for (trial_index, sample) in (0..row.trials).zip(row.draws.iter().cycle()) {
                cells.truncate(popularity_index);
                trial_index.write(&mut cells);
                sample.write(&mut cells);
                cells.push(popularity.clone());
                on_row(&cells)?;
            }
        }
        Ok(())
    });
    table
}

/// Reads a `SweepOutcome` from the `summary` table alone; reports do not need the `trials` table.
pub fn read_outcome(reader: &ResultReader) -> Result<SweepOutcome> {
    Ok(SweepOutcome { rows: reader.read_non_empty_rows("summary")?, ..SweepOutcome::default() })
}
