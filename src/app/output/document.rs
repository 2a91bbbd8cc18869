//! The report model shared by the Markdown and HTML renderers.

use super::Summary;
use super::findings::format_markdown_list;
use crate::app::chart::{Figure, Theme};
use crate::app::escape::escape_markdown;

/// The contents of a report.
#[derive(Clone, Debug, Default)]
pub struct ReportDocument<'a> {
    /// The title: the question that the experiment answers.
    pub title: &'a str,
    /// The author's conclusion, rendered before the findings.
    pub answer: Option<String>,
    /// Additional text from the author, with blank lines between paragraphs.
    pub description: Option<&'a str>,
    /// The findings and tables.
    pub summary: Summary,
    /// The charts.
    pub figures: &'a [Figure],
    /// Caveats for interpreting the results.
    pub notes: &'a [String],
    /// The commands that reproduce the result.
    pub reproduction: Option<ReproductionCommand>,
    /// The HTML theme. If `None`, the browser's colour scheme applies.
    pub theme: Option<Theme>,
}

/// Reproduction instructions, rendered in the order `prefix`, `rerun_command`, `suffix`, `command`.
#[derive(Clone, Debug)]
pub struct ReproductionCommand {
    pub prefix: String,
    /// The command that regenerates the result directory.
    pub rerun_command: String,
    pub suffix: &'static str,
    /// The command that prints the results.
    pub command: String,
}

/// Splits `text` at blank lines, and collapses the whitespace in each paragraph.
pub(crate) fn split_paragraphs(text: Option<&str>) -> Vec<String> {
    let blocks = text.into_iter().flat_map(|text| text.trim().split("\n\n"));
    blocks.map(|block| block.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

impl ReportDocument<'_> {
    /// Renders `report.md`, which links to the chart files.
    pub fn to_markdown(&self) -> String {
        let format_paragraphs =
            |text| split_paragraphs(text).into_iter().map(|text| escape_markdown(&text) + "\n");
        let mut parts = vec![format!("# {}\n", escape_markdown(self.title))];
        if self.answer.is_some() {
            let paragraphs: Vec<_> = format_paragraphs(self.answer.as_deref()).collect();
            parts.push(format!("> **Author's note:** {}", paragraphs.join(">\n> ")));
        }
        parts.push(format!("## Findings\n\n{}", format_markdown_list(&self.summary.findings)));
        parts.extend(format_paragraphs(self.description));
        if !self.figures.is_empty() {
            parts.push("## Charts\n".into());
        }
        for figure in self.figures {
            parts.push(format!("![{}]({}.svg)\n", escape_markdown(&figure.title), figure.name));
        }
        for table in self.summary.iter_report_tables() {
            parts.push(format!("## {}\n\n{}", escape_markdown(&table.title), table.to_markdown()));
        }
        if !self.notes.is_empty() {
            parts.push(format!("## Notes\n\n{}", format_markdown_list(self.notes)));
        }
        if let Some(ReproductionCommand { prefix, rerun_command, suffix, command }) =
            &self.reproduction
        {
            parts.push(format!(
                "## Reproduce\n\n{prefix}, `{rerun_command}` {suffix}:\n\n    {command}\n"
            ));
        }
        parts.join("\n")
    }
}
