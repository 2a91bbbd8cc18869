//! Fits a [`TextTable`] to the line width.
//!
//! These steps apply in order until the table fits: wrap the headings, drop optional columns,
//! abbreviate a suffix that all names share, wrap text cells, and continue in a second block.

use std::collections::HashSet;

use unicode_width::UnicodeWidthStr;

use super::{Emphasis, Terminal};
use crate::app::escape::escape_control_chars;
use crate::app::output::TextTable;
use crate::app::output::wrap::wrap_cell;

const MAX_ROWS: usize = 2000;
/// The padding per cell, in terminal columns.
const PADDING: usize = 2;
/// The minimum width to which text cells are wrapped, in terminal columns.
const MIN_TEXT_WIDTH: usize = 20;
const MIN_SUFFIX_WIDTH: usize = 10;
const MIN_BAR_WIDTH: usize = 8;
const MAX_BAR_WIDTH: usize = 32;

#[derive(Clone)]
struct Column {
    heading: String,
    cells: Vec<String>,
    is_numeric: bool,
    is_optional: bool,
    width: usize,
}

impl Column {
    /// Sets `width` to the minimum that fits each of `cells` on one line and `heading` on two.
    fn shrink_to_cells(&mut self) {
        let heading = &self.heading;
        let heading_width = heading
            .match_indices(' ')
            .map(|(offset, _)| heading[..offset].width().max(heading[offset + 1..].width()))
            .fold(heading.width(), usize::min);
        self.width = self.cells.iter().map(|cell| cell.width()).fold(heading_width, usize::max);
    }

    /// Returns the longest domain suffix that all cells share.
    fn find_common_suffix(&self) -> Option<String> {
        let first = self.cells.first().filter(|_| !self.is_numeric && self.cells.len() > 1)?;
        let mut suffixes = first.match_indices('.').map(|(offset, _)| &first[offset..]);
        let suffix = suffixes.find(|suffix| {
            !suffix.contains([' ', ',', '='])
                && self.cells.iter().all(|cell| cell.len() > suffix.len() && cell.ends_with(suffix))
        })?;
        (suffix.width() >= MIN_SUFFIX_WIDTH).then(|| suffix.into())
    }

    fn pad(&self, text: &str) -> String {
        let padding = " ".repeat(self.width.saturating_sub(text.width()));
        match self.is_numeric {
            true => format!(" {padding}{text} "),
            false => format!(" {text}{padding} "),
        }
    }
}

fn sum_widths(columns: &[Column]) -> usize {
    columns.iter().map(|column| column.width + PADDING).sum()
}

fn build_columns(table: &TextTable) -> Vec<Column> {
    let mut columns = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let rows = table.rows.iter().take(MAX_ROWS);
        let cells: Vec<String> = rows.map(|row| escape_control_chars(&row[index]).into()).collect();
        let heading = escape_control_chars(&column.heading).into_owned();
        let width = cells.iter().map(|cell| cell.width()).fold(heading.width(), usize::max);
        let (is_numeric, is_optional) = (column.is_numeric, column.is_optional);
        columns.push(Column { heading, cells, is_numeric, is_optional, width });
    }
    columns
}

/// Narrows `columns` towards `width`, and returns notes that explain the abbreviations.
fn fit_columns(columns: &mut Vec<Column>, width: usize) -> Vec<String> {
    if sum_widths(columns) <= width {
        return Vec::new();
    }
    columns.iter_mut().for_each(Column::shrink_to_cells);
    while sum_widths(columns) > width
        && let Some(index) = columns.iter().rposition(|column| column.is_optional)
    {
        columns.remove(index);
    }
    let mut notes = Vec::new();
    for index in 0..columns.len() {
        if sum_widths(columns) > width
            && let Some(suffix) = columns[index].find_common_suffix()
        {
            let column = &mut columns[index];
            for cell in &mut column.cells {
                cell.replace_range(cell.len() - suffix.len().., "…");
            }
            column.shrink_to_cells();
            notes.push(format!("In `{}`, … stands for {suffix}", column.heading));
        }
    }
    while sum_widths(columns) > width
        && let Some(column) = columns
            .iter_mut()
            .filter(|column| !column.is_numeric && column.width > MIN_TEXT_WIDTH)
            .max_by_key(|column| column.width)
    {
        column.width -= 1;
    }
    notes
}

/// Splits `columns` into blocks of at most `width`. Each block starts with the leading columns
/// that identify a row.
fn split_into_blocks(columns: &[Column], width: usize) -> Vec<Vec<Column>> {
    if sum_widths(columns) <= width {
        return vec![columns.to_vec()];
    }
    let row_count = columns[0].cells.len();
    let identifies_rows = |key: &[Column]| {
        let get_key = |row| key.iter().map(|column| &column.cells[row]).collect::<Vec<&String>>();
        (0..row_count).map(get_key).collect::<HashSet<_>>().len() == row_count
    };
    let key_count = (1..columns.len()).find(|&count| identifies_rows(&columns[..count]));
    let (key, values) = columns.split_at(key_count.unwrap_or(1));
    let mut blocks = vec![key.to_vec()];
    for column in values {
        let block = blocks.last_mut().expect("there is a block");
        if block.len() == key.len() || sum_widths(block) + column.width + PADDING <= width {
            block.push(column.clone());
        } else {
            blocks.push([key, std::slice::from_ref(column)].concat());
        }
    }
    blocks
}

/// Draws a bar of `fraction * width` columns, with a resolution of 1/8 column.
fn draw_bar(fraction: f64, width: usize) -> String {
    let eighths = (fraction * (8 * width) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// Lays out the wrapped `cells` of one row as lines.
fn format_row(columns: &[Column], cells: &[Vec<String>]) -> Vec<String> {
    let line_count = cells.iter().map(Vec::len).max().unwrap_or(0);
    let format_line = |index: usize| {
        let texts = cells.iter().map(|lines| lines.get(index).map_or("", String::as_str));
        columns.iter().zip(texts).map(|(column, text)| column.pad(text)).collect()
    };
    (0..line_count).map(format_line).collect()
}

impl Terminal {
    pub(super) fn format_table(self, table: &TextTable) -> String {
        let mut columns = build_columns(table);
        // A single-column table contains text for copying, so it is never wrapped.
        let mut notes =
            if columns.len() > 1 { fit_columns(&mut columns, self.width) } else { Vec::new() };
        let mut omitted_headings: Vec<_> = table
            .columns
            .iter()
            .filter(|column| column.is_optional)
            .map(|column| column.heading.clone())
            .collect();
        omitted_headings.retain(|heading| columns.iter().all(|column| column.heading != *heading));
        notes.extend(table.list_definitions(&omitted_headings));
        if !omitted_headings.is_empty() {
            let columns =
                table.columns.iter().filter(|column| omitted_headings.contains(&column.heading));
            let names: Vec<_> =
                columns.map(|column| column.definition.unwrap_or(&column.heading)).collect();
            notes.push(format!("Omitted to fit the width: {} (see --json)", names.join(", ")));
        }
        notes.extend(table.describe_truncation(MAX_ROWS, "--csv prints them all"));
        let blocks: Vec<_> = split_into_blocks(&columns, self.width)
            .iter()
            .map(|block| self.format_block(block, &table.bar_fractions))
            .collect();
        let title = self.emphasize(&self.wrap(&table.title, 2), Emphasis::BOLD);
        let mut text = format!("{title}\n{}", blocks.join("\n"));
        if !notes.is_empty() {
            text.push('\n');
        }
        text.extend(notes.iter().map(|note| self.wrap(note, 2) + "\n"));
        text
    }

    fn format_block(self, columns: &[Column], bar_fractions: &[f64]) -> String {
        let table_width = sum_widths(columns).min(self.width);
        let mut bar_width = (self.width - table_width).saturating_sub(PADDING).min(MAX_BAR_WIDTH);
        if !self.is_interactive || bar_fractions.is_empty() || bar_width < MIN_BAR_WIDTH {
            bar_width = 0;
        }
        let mut headings: Vec<_> =
            columns.iter().map(|column| wrap_cell(&column.heading, column.width)).collect();
        let heading_height = headings.iter().map(Vec::len).max().unwrap_or(0);
        for lines in &mut headings {
            lines.splice(..0, vec![String::new(); heading_height - lines.len()]);
        }
        let mut lines = format_row(columns, &headings);
        let rule_width = table_width + if bar_width > 0 { bar_width + PADDING } else { 0 };
        lines.push(self.emphasize(&"─".repeat(rule_width), Emphasis::DIM));
        for row in 0..columns[0].cells.len() {
            let cells: Vec<_> =
                columns.iter().map(|column| wrap_cell(&column.cells[row], column.width)).collect();
            let mut row_lines = format_row(columns, &cells);
            if bar_width > 0 {
                let bar = draw_bar(bar_fractions[row], bar_width);
                row_lines[0] += &format!(" {}", self.emphasize(&bar, Emphasis::BAR));
            }
            lines.extend(row_lines);
        }
        lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
    }
}
