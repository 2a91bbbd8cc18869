//! Builds a result's report, charts and gallery entry from its experiment and study output.

use super::manifest::FORMAT_VERSION;
use super::results::SETTINGS_FILE;
use super::{Experiment, ResultMetadata};
use crate::app::chart::{Figure, Theme};
use crate::app::command::StudyOutput;
use crate::app::output::{
    ChartSpec, PublishedComparison, ReportDocument, ReproductionCommand, format_headline,
};
use crate::util::error::{ErrorContext, Result};
use crate::util::format::format_list_with_and;

/// The differences between a stored result and a new run with the same settings.
pub(super) struct Provenance {
    pub format_version: u32,
    /// A `--theme` that differs from the saved settings.
    pub theme_override: Option<Theme>,
    /// The CSV files that were edited after ringlab wrote them.
    pub edited_tables: Vec<String>,
}

impl Provenance {
    pub const FRESH: Self =
        Self { format_version: FORMAT_VERSION, theme_override: None, edited_tables: Vec::new() };

    fn describe_edits(&self) -> Option<String> {
        let names = format_list_with_and(&self.edited_tables, usize::MAX);
        (!self.edited_tables.is_empty())
            .then(|| format!("The data below was edited after the run, in {names}."))
    }
}

impl Experiment {
    fn compare_published(&self, output: &StudyOutput) -> PublishedComparison<'_> {
        PublishedComparison::new(self.study.layout(), &*output.report, &self.published)
    }

    /// Returns the report's findings, starting with the comparison to published values, if any.
    pub(crate) fn collect_findings(&self, output: &StudyOutput) -> Vec<String> {
        [self.compare_published(output).format_findings(), output.summary.findings.clone()].concat()
    }

    /// Returns one message for each bound of an `[[expect]]` table that `output` violates. Fails
    /// if an `[[expect]]` or `[[published]]` table matches no row.
    pub(crate) fn check_expectations(&self, output: &StudyOutput) -> Result<Vec<String>> {
        let (layout, report) = (self.study.layout(), &*output.report);
        for (table, line) in self.published.iter().zip(&self.published_lines) {
            table.check_matches(layout, report).at("[[published]]").at_line(line)?;
        }
        let mut failures = Vec::new();
        for (table, line) in self.expectations.iter().zip(&self.expectation_lines) {
            let messages = table.find_failures(layout, report).at("[[expect]]").at_line(line)?;
            failures.extend(messages.iter().map(|message| format!("line {line}: {message}")));
        }
        Ok(failures)
    }

    /// Returns the threshold violations, and the failed `[[expect]]` and `[[published]]` tables.
    /// Line numbers are omitted, so that the report is independent of the file's formatting.
    fn collect_warnings(&self, output: &StudyOutput) -> Vec<String> {
        let (layout, report) = (self.study.layout(), &*output.report);
        let mut warnings = output.breaches.clone().unwrap_or_default();
        for table in &self.expectations {
            let messages =
                table.find_failures(layout, report).unwrap_or_else(|error| vec![error.to_string()]);
            warnings.extend(messages.iter().map(|text| format!("Failed expectation: {text}")));
        }
        for table in &self.published {
            let error = table.check_matches(layout, report).err();
            warnings.extend(error.map(|error| format!("Published figure not compared: {error}")));
        }
        warnings
    }

    pub(super) fn build_charts(
        &self,
        output: &StudyOutput,
        charts: &[ChartSpec],
    ) -> Result<Vec<Figure>> {
        let layout = self.study.layout();
        let mut figures =
            layout.build_charts(&*output.report, charts, &self.published, self.seed)?;
        figures.iter_mut().for_each(|figure| figure.style.clone_from(&self.style));
        Ok(figures)
    }

    pub(super) fn build_document<'a>(
        &'a self,
        output: &'a StudyOutput,
        figures: &'a [Figure],
        provenance: &Provenance,
    ) -> Result<ReportDocument<'a>> {
        let mut summary = output.summary.clone();
        summary.findings = Vec::from_iter(provenance.describe_edits());
        summary.findings.extend(self.collect_warnings(output));
        // The answer comes first in a report, so it must not hide a warning.
        let answer = self.answer.as_ref().map(|answer| match summary.findings.first() {
            None => answer.clone(),
            Some(warning) => format!("(May not hold. {warning}) {}", answer.trim_start()),
        });
        summary.findings.extend(self.collect_findings(output));
        summary.tables.insert(0, self.compare_published(output).to_text_table());
        let stdin_clause =
            if self.study.reads_stdin() { " and with the same standard input" } else { "" };
        let commands_flag = if self.study.runs_commands() { " --allow-commands" } else { "" };
        let theme_flag =
            provenance.theme_override.map(|theme| format!(" --theme {}", theme.name()));
        let suffix = if !provenance.edited_tables.is_empty() {
            "gives the original results, not the edited ones above. The equivalent command is"
        } else if provenance.format_version < FORMAT_VERSION {
            "runs it again. An earlier release wrote these tables, so the values may differ as the changelog describes. The equivalent command is"
        } else {
            "repeats the run, and writes to ./results/experiment/. The equivalent command is"
        };
        Ok(ReportDocument {
            title: &self.title,
            answer,
            description: self.description.as_deref(),
            summary,
            figures,
            notes: &output.notes,
            reproduction: Some(ReproductionCommand {
                prefix: format!("In this report's directory{stdin_clause}"),
                rerun_command: format!(
                    "ringlab run {SETTINGS_FILE}{commands_flag}{}",
                    theme_flag.unwrap_or_default()
                ),
                suffix,
                command: self.to_command()?,
            }),
            theme: self.style.theme,
        })
    }

    /// Builds the metadata that the gallery shows for `document`.
    pub(super) fn build_metadata(
        &self,
        output: &StudyOutput,
        document: &ReportDocument,
        provenance: &Provenance,
    ) -> Result<ResultMetadata> {
        // A warning takes precedence over the author's `answer`.
        let has_warnings =
            !provenance.edited_tables.is_empty() || !self.collect_warnings(output).is_empty();
        let finding = match document.answer.as_ref().filter(|_| !has_warnings) {
            Some(answer) => format!("Author's note: {}", answer.trim().replace('\n', " ")),
            None => format_headline(&document.summary.findings),
        };
        Ok(ResultMetadata {
            title: self.title.clone(),
            finding,
            chart: document.figures.first().map(|figure| figure.name.clone()),
            settings: self.serialize_settings()?,
        })
    }

    pub(super) fn serialize_settings(&self) -> Result<serde_json::Value> {
        Ok(serde_json::json!({ self.study.command().name: self.collect_settings()? }))
    }
}
