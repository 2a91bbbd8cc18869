//! The caveats and scenarios that `balance` and `diff` store with a result.

use super::breach::{ScenarioRow, describe_stored_scenarios};
use crate::app::output::ResultReader;
use crate::app::output::schema::describe_all;
use crate::app::output::table::Table;
use crate::lab::study::{Caveat, MixedIds, ScenarioResult};
use crate::util::error::Result;

/// The tables `caveats`, `scenarios` and `mixed_ids`.
#[derive(Default)]
pub struct ScenarioTables {
    caveats: Vec<String>,
    scenarios: Vec<ScenarioRow>,
    mixed_ids: Option<MixedIds>,
}

impl ScenarioTables {
    pub fn new(
        caveats: &[Caveat],
        scenarios: &[ScenarioResult],
        mixed_ids: Option<MixedIds>,
    ) -> Self {
        let scenarios = scenarios.iter().map(ScenarioRow::from).collect();
        Self { caveats: describe_all(caveats), scenarios, mixed_ids }
    }

    pub fn from_reader(reader: &ResultReader) -> Result<Self> {
        Ok(Self {
            caveats: reader.read_list("caveats", "caveat")?,
            scenarios: reader.read_rows("scenarios")?,
            mixed_ids: reader.read_rows("mixed_ids")?.pop(),
        })
    }

    pub fn to_tables(&self) -> Vec<Table<'_>> {
        let mut tables = vec![
            Table::from_values("caveats", "caveat", &self.caveats),
            Table::new("scenarios", &self.scenarios),
        ];
        tables.extend(self.mixed_ids.as_ref().map(|row| Table::from_record("mixed_ids", row)));
        tables
    }

    /// Returns the caveats. For a stored result without the table `scenarios`, they include those
    /// derived from `mixed_ids` and `peak_by_old_weights`.
    pub fn describe_caveats(&self, peak_by_old_weights: Option<f64>) -> Vec<String> {
        let mut texts = Vec::new();
        if self.scenarios.is_empty() {
            texts = describe_stored_scenarios(self.mixed_ids.as_ref(), peak_by_old_weights);
        }
        texts.extend(self.caveats.iter().cloned());
        texts
    }
}
