//! Exposes an experiment's charts as `Figure` values for the layout tests. These are integration
//! tests, so that the unit test build does not recompile the commands.

use std::path::Path;

use super::{Experiment, OutputDirectory};
use crate::app::chart::Figure;
use crate::app::command::RunOptions;
use crate::app::output::{Report, ResultReader};
use crate::lab::study::Context;
use crate::util::error::{Result, bail};

impl Experiment {
    /// Runs the study, and returns its charts.
    pub fn run_and_build_charts(mut self) -> Result<Vec<Figure>> {
        self.study.resolve()?;
        let output = self.study.run(Context::default(), RunOptions::default())?;
        self.build_declared_charts(&*output.report)
    }

    /// Returns the charts of the result in `directory`.
    pub fn build_stored_charts(&self, directory: &Path) -> Result<Vec<Figure>> {
        let files = OutputDirectory::for_results(directory, false)?.read_managed_files()?;
        let report = (self.study.layout().read)(&ResultReader { path: directory, files: &files })?;
        self.build_declared_charts(&*report)
    }

    /// Builds the charts of `report`, and fails if it has a table that its layout does not declare.
    fn build_declared_charts(&self, report: &dyn Report) -> Result<Vec<Figure>> {
        let layout = self.study.layout();
        if let Some(table) =
            report.tables().iter().find(|table| !layout.tables.contains(&table.name))
        {
            bail!("the table `{}` is missing from `ReportLayout::tables`", table.name);
        }
        layout.build_charts(report, &self.charts, &self.published, self.seed)
    }

    /// Checks the settings without running the study, for the fuzzer.
    pub fn validate(mut self) -> Result<()> {
        self.study.resolve()
    }
}
