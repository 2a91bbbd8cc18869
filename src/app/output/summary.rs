//! The human-readable summary of a result: findings and compact tables.

use crate::app::escape::escape_markdown;
use crate::app::unit::Unit;
use crate::util::format::number;

/// The maximum row counts of a table in Markdown and in HTML.
pub(crate) const MAX_MARKDOWN_ROWS: usize = 60;
const MAX_HTML_ROWS: usize = 12_000;

/// The findings and text tables of a result.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Sentences computed from the data, in descending order of importance. A finding indented by
    /// two spaces is a detail of the preceding finding.
    pub findings: Vec<String>,
    /// The tables, in display order.
    pub tables: Vec<TextTable>,
}

#[derive(Clone, Debug)]
pub(crate) struct TextColumn {
    pub heading: String,
    pub is_numeric: bool,
    /// Whether terminal output may omit the column to fit the line width.
    pub is_optional: bool,
    /// The meaning of `heading`, for the legend below the table.
    pub definition: Option<&'static str>,
}

/// A table of formatted text.
#[derive(Clone, Debug, Default)]
pub struct TextTable {
    pub(crate) title: String,
    pub(crate) columns: Vec<TextColumn>,
    pub(crate) rows: Vec<Vec<String>>,
    /// The length of each row's bar, from 0 to 1. Empty if the table has no bars.
    pub(crate) bar_fractions: Vec<f64>,
    /// Whether the most recently added column was omitted because it is empty.
    is_last_column_omitted: bool,
    /// The row count before truncation to `MAX_HTML_ROWS`.
    pub(crate) total_row_count: usize,
    show_in_report: bool,
    show_on_terminal: bool,
}

impl TextTable {
    /// Creates an empty table with `title`.
    pub fn with_title(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            show_in_report: true,
            show_on_terminal: true,
            ..Self::default()
        }
    }

    /// Excludes the table from reports.
    pub(crate) fn for_terminal_only(self) -> Self {
        Self { show_in_report: false, ..self }
    }

    /// Excludes the table from terminal output.
    pub(crate) fn for_reports_only(self) -> Self {
        Self { show_on_terminal: false, ..self }
    }

    /// Adds a left-aligned text column. The column is omitted if all its cells are empty.
    pub fn add_text_column<'a, T, Text: ToString>(
        self,
        heading: &str,
        rows: &'a [T],
        format_cell: impl Fn(&'a T) -> Text,
    ) -> Self {
        self.add_column(heading, false, rows, |row| format_cell(row).to_string())
    }

    /// Adds a right-aligned column of preformatted numbers.
    pub fn add_formatted_column<T>(
        self,
        heading: &str,
        rows: &[T],
        format_cell: impl Fn(&T) -> String,
    ) -> Self {
        self.add_column(heading, true, rows, format_cell)
    }

    /// Adds a column of values formatted in `unit`. `None` and NaN give empty cells.
    pub fn add_numeric_column<T, Value: Into<Option<f64>>>(
        self,
        heading: &str,
        unit: Unit,
        rows: &[T],
        get_value: impl Fn(&T) -> Value,
    ) -> Self {
        self.add_formatted_column(heading, rows, |row| match get_value(row).into() {
            Some(value) if value.is_finite() => unit.format_value(value),
            _ => String::new(),
        })
    }

    /// Lets terminal output omit the most recently added column if the table is too wide. The
    /// rightmost optional column is omitted first, and reports show all of them.
    pub fn mark_last_column_optional(mut self) -> Self {
        if !self.is_last_column_omitted
            && let Some(column) = self.columns.last_mut()
        {
            column.is_optional = true;
        }
        self
    }

    /// Defines the most recently added column in the legend below the table.
    pub fn define_last_column(mut self, definition: &'static str) -> Self {
        if !self.is_last_column_omitted
            && let Some(column) = self.columns.last_mut()
        {
            column.definition = Some(definition);
        }
        self
    }

    /// Returns the definitions of the columns whose headings are not in `omitted_headings`.
    pub(super) fn list_definitions(&self, omitted_headings: &[String]) -> Vec<String> {
        self.columns
            .iter()
            .filter(|column| !omitted_headings.contains(&column.heading))
            .filter_map(|column| Some(format!("{}: {}", column.heading, column.definition?)))
            .collect()
    }

    /// Adds a bar after the last column, scaled to the largest value. Bars are drawn only if the
    /// terminal is wide enough. A value that is not finite and positive has no bar.
    pub fn add_bar_column<T>(mut self, rows: &[T], get_value: impl Fn(&T) -> f64) -> Self {
        let sanitize = |value: f64| if value.is_finite() { value.max(0.0) } else { 0.0 };
        let values: Vec<_> = rows.iter().map(|row| sanitize(get_value(row))).collect();
        let max_value = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        self.bar_fractions = values.iter().map(|value| value / max_value).collect();
        self
    }

    fn add_column<'a, T>(
        mut self,
        heading: &str,
        is_numeric: bool,
        rows: &'a [T],
        format_cell: impl Fn(&'a T) -> String,
    ) -> Self {
        self.total_row_count = rows.len();
        let cells: Vec<_> = rows.iter().take(MAX_HTML_ROWS).map(format_cell).collect();
        self.is_last_column_omitted = cells.iter().all(String::is_empty);
        if !self.is_last_column_omitted {
            self.rows.resize(cells.len(), Vec::new());
            self.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
            self.columns.push(TextColumn {
                heading: heading.into(),
                is_numeric,
                is_optional: false,
                definition: None,
            });
        }
        self
    }

    /// Returns a note if the table has more than `max_rows` rows.
    pub(super) fn describe_truncation(&self, max_rows: usize, hint: &str) -> Option<String> {
        let (shown, total) = (number(max_rows as f64), number(self.total_row_count as f64));
        (self.total_row_count > max_rows)
            .then(|| format!("The first {shown} of {total} rows; {hint}."))
    }

    /// Renders the table as Markdown, without its title.
    pub fn to_markdown(&self) -> String {
        let format_row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let mut text = format_row(
            self.columns.iter().map(|column| escape_markdown(&column.heading)).collect(),
        );
        text += &format_row(
            self.columns
                .iter()
                .map(|column| if column.is_numeric { "---:" } else { "---" }.into())
                .collect(),
        );
        text.extend(
            self.rows
                .iter()
                .take(MAX_MARKDOWN_ROWS)
                .map(|row| format_row(row.iter().map(|cell| escape_markdown(cell)).collect())),
        );
        let note = self.describe_truncation(MAX_MARKDOWN_ROWS, "the CSV files have them all");
        text.extend(
            note.into_iter().chain(self.list_definitions(&[])).map(|note| format!("\n{note}\n")),
        );
        text
    }
}

impl Summary {
    /// Renders the tables and the findings as plain text, as for non-terminal output.
    #[cfg(test)]
    pub fn to_terminal(&self) -> String {
        super::Terminal::PIPE.format_summary(self)
    }

    pub(super) fn iter_terminal_tables(&self) -> impl Iterator<Item = &TextTable> {
        self.tables.iter().filter(|table| table.show_on_terminal && !table.rows.is_empty())
    }

    pub(crate) fn iter_report_tables(&self) -> impl Iterator<Item = &TextTable> {
        self.tables.iter().filter(|table| table.show_in_report && !table.rows.is_empty())
    }
}
