//! Renders summaries and diagnostics as text that fits a terminal or a pipe.

mod table;
#[cfg(test)]
mod tests;

use super::Summary;
use super::findings::wrap_finding;
use super::wrap::wrap_text;
use crate::app::escape::escape_control_chars;

/// The line width when the output is not a terminal.
const PIPE_WIDTH: usize = 100;
const MIN_WIDTH: usize = 30;

/// An ANSI SGR (Select Graphic Rendition) parameter.
#[derive(Clone, Copy)]
pub(crate) struct Emphasis(&'static str);

impl Emphasis {
    pub const BOLD: Self = Self("1");
    pub const DIM: Self = Self("2");
    pub const ERROR: Self = Self("1;31");
    const BAR: Self = Self("36");
}

/// The properties of an output stream that determine its layout.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terminal {
    width: usize,
    is_interactive: bool,
    has_emphasis: bool,
}

impl Terminal {
    pub const PIPE: Self = Self { width: PIPE_WIDTH, is_interactive: false, has_emphasis: false };

    pub fn detect_stdout() -> Self {
        Self::detect(&console::Term::stdout(), console::colors_enabled())
    }

    pub fn detect_stderr() -> Self {
        Self::detect(&console::Term::stderr(), console::colors_enabled_stderr())
    }

    /// `has_emphasis` comes from `console`, which honours `NO_COLOR` and `TERM=dumb`.
    fn detect(stream: &console::Term, has_emphasis: bool) -> Self {
        if !stream.is_term() {
            return Self::PIPE;
        }
        let width = stream.size_checked().map_or(PIPE_WIDTH, |(_, columns)| columns.into());
        Self { width: width.max(MIN_WIDTH), is_interactive: true, has_emphasis }
    }

    pub fn emphasize(self, text: &str, emphasis: Emphasis) -> String {
        match self.has_emphasis && !text.is_empty() {
            true => format!("\x1b[{}m{text}\x1b[0m", emphasis.0),
            false => text.into(),
        }
    }

    /// Escapes and wraps `text`, with `indent` spaces before each continuation line.
    fn wrap(self, text: &str, indent: usize) -> String {
        wrap_text(&escape_control_chars(text), self.width, indent)
    }

    /// Renders `kind: text`, with continuation lines aligned under `text`.
    pub fn format_diagnostic(self, kind: &str, emphasis: Emphasis, text: &str) -> String {
        let label = format!("{kind}: ");
        let width = self.width.saturating_sub(label.len());
        let text = wrap_text(&escape_control_chars(text), width, 0);
        let text = text.replace('\n', &format!("\n{}", " ".repeat(label.len())));
        format!("{} {text}\n", self.emphasize(label.trim_end(), emphasis))
    }

    /// Renders `findings` one per line, with emphasis on the first (the main result).
    pub fn format_findings(self, findings: &[String]) -> String {
        let mut text = String::new();
        for (index, finding) in findings.iter().enumerate() {
            let next = findings.get(index + 1).map(String::as_str);
            let lines = wrap_finding(&escape_control_chars(finding), next, self.width);
            text += &if index == 0 { self.emphasize(&lines, Emphasis::BOLD) } else { lines };
            text.push('\n');
        }
        text
    }

    /// Renders the tables, then the findings, so that the findings remain visible on screen.
    pub fn format_summary(self, summary: &Summary) -> String {
        let mut blocks: Vec<_> =
            summary.iter_terminal_tables().map(|table| self.format_table(table)).collect();
        if !summary.findings.is_empty() {
            blocks.push(self.format_findings(&summary.findings));
        }
        blocks.join("\n")
    }
}
