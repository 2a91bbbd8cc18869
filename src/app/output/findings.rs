//! The structure of a list of findings. A finding is a detail of the one before it if it is
//! indented by two more spaces, and two or more spaces inside a detail separate its columns.

use super::wrap::wrap_text;
use crate::app::escape::escape_markdown;
use unicode_width::UnicodeWidthStr;

const INDENT: usize = 2;
/// The minimum width of a detail's last column for its continuation lines to align with it.
const MIN_LAST_COLUMN_WIDTH: usize = 24;

/// One item of a nested list.
pub(super) struct ListItem {
    /// The nesting level, which is at most 1 more than that of the previous item.
    pub depth: usize,
    pub text: String,
}

fn count_indent(finding: &str) -> usize {
    finding.len() - finding.trim_start_matches(' ').len()
}

/// Rewrites the aligned columns of `detail` as `first: second, third`.
fn join_columns(detail: &str) -> String {
    let mut text = String::new();
    let mut separator = ": ";
    for cell in detail.split("  ").map(str::trim).filter(|cell| !cell.is_empty()) {
        if cell.starts_with(['±', '(']) || text.ends_with([':', ',', ';']) {
            text.push(' ');
        } else if !text.is_empty() {
            text += separator;
            separator = ", ";
        }
        if cell.ends_with(':') {
            separator = ", ";
        }
        text += cell;
    }
    text
}

pub(super) fn build_list_items(findings: &[String]) -> Vec<ListItem> {
    let mut items: Vec<ListItem> = Vec::new();
    for finding in findings {
        let max_depth = items.last().map_or(0, |item| item.depth + 1);
        let depth = max_depth.min(count_indent(finding) / INDENT);
        let text = if depth == 0 { finding.trim_start().into() } else { join_columns(finding) };
        items.push(ListItem { depth, text });
    }
    items
}

/// Renders `findings` as a nested Markdown list.
pub(super) fn format_markdown_list(findings: &[String]) -> String {
    let format_item = |item: ListItem| {
        format!("{}- {}\n", " ".repeat(INDENT * item.depth), escape_markdown(&item.text))
    };
    build_list_items(findings).into_iter().map(format_item).collect()
}

/// Returns the first finding and its details as one line.
pub(crate) fn format_headline(findings: &[String]) -> String {
    let items = build_list_items(findings);
    let Some(first) = items.first() else { return String::new() };
    let mut headline = first.text.clone();
    for pair in items.windows(2).take_while(|pair| pair[1].depth > 0) {
        headline += match pair[1].depth.cmp(&pair[0].depth) {
            _ if headline.ends_with(['.', ':']) => " ",
            std::cmp::Ordering::Equal => "; ",
            _ => ". ",
        };
        headline += &pair[1].text;
    }
    headline
}

/// Wraps `finding` at `width` columns. Continuation lines are indented further than `next`, the
/// following finding, to distinguish them from detail lines.
pub(super) fn wrap_finding(finding: &str, next: Option<&str>, width: usize) -> String {
    let own_indent = count_indent(finding);
    let last_column = finding[own_indent..].rfind("  ").filter(|_| own_indent > 0);
    let last_column_start = last_column.map(|offset| finding[..own_indent + offset].width() + 2);
    let indent = last_column_start
        .filter(|start| start + MIN_LAST_COLUMN_WIDTH <= width)
        .unwrap_or(own_indent.max(next.map_or(0, count_indent)) + INDENT);
    wrap_text(finding, width, indent)
}
