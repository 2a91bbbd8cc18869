//! Parses node tables in CSV or TSV, exported from a spreadsheet or written manually.

use std::ops::RangeInclusive;

use super::node_list::{OmittedValue, check_omitted_values, is_totals_label};
use super::table_columns::{
    COLUMNS, STATUS_COLUMNS, check_column_names, check_ignored_cell, is_known_column, parse_status,
};
use super::token_column::TokenFormat;
use crate::hashing::cluster::validation::check_no_placeholder;
use crate::hashing::cluster::zones::check_zone_spellings;
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::scheme::Spec;
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::limits;
use crate::util::parse::parse_numeric_cell;

const SINGLE_LINE_COLUMNS: [&str; 7] =
    ["name", "address", "weight", "capacity", "zone", "down", "id"];
const UNCLOSED_QUOTE_ERROR: &str = "a quoted cell spans the following rows; close its quote";
const DELIMITERS: [u8; 3] = *b",;\t";
/// Maximum number of lines to search for the header, which may follow a title and blank rows.
const MAX_HEADER_LINE: usize = 100;

/// A table's header row: its line number, byte offset, delimiter and column names.
pub(super) struct Header {
    pub line: usize,
    offset: usize,
    pub delimiter: u8,
    pub column_names: Vec<String>,
}

impl Header {
    pub fn find_column(&self, name: &str) -> Option<usize> {
        self.column_names.iter().position(|column_name| column_name == name)
    }
}

fn build_csv_reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// Trims whitespace from `cell`, and the quotes that remain if a space follows the delimiter.
fn trim_cell(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_circumfix('"', '"').unwrap_or(cell)
}

pub(super) fn find_header(text: &str) -> Option<Header> {
    let mut offset = 0;
    for (line, content) in (1..).zip(text.split_inclusive('\n').take(MAX_HEADER_LINE)) {
        // A CSV reader is slow to build, so lines that cannot be a header are not parsed.
        let may_be_header = content.to_lowercase().replace('"', "").contains("name");
        let delimiters = DELIMITERS.into_iter().rev().filter(|_| may_be_header);
        let candidates = delimiters.filter_map(|delimiter| {
            let row = build_csv_reader(content, delimiter).records().next()?.ok()?;
            let column_names: Vec<_> =
                row.iter().map(|column_name| trim_cell(column_name).to_lowercase()).collect();
            let is_comment = column_names[0].starts_with("# ");
            (column_names.iter().any(|column_name| column_name == "name") && !is_comment)
                .then_some(Header { line, offset, delimiter, column_names })
        });
        if let Some(header) = candidates.max_by_key(|header| header.column_names.len()) {
            return Some(header);
        }
        offset += content.len();
    }
    None
}

/// Returns whether `text` has a header row with a `name` column.
pub(crate) fn is_node_table(text: &str) -> bool {
    find_header(text).is_some()
}

/// Parses a node table for the requested `scheme`, and appends ignored columns and assumed defaults
/// to `notes`.
pub(crate) fn parse_node_table(
    text: &str,
    scheme: Option<&Spec>,
    notes: &mut Vec<String>,
) -> Result<Cluster> {
    let header = find_header(text).ok_or_else(|| invalid!("no header row has a `name` column"))?;
    check_column_names(&header.column_names, scheme, notes).at_line(header.line)?;
    let token_format = TokenFormat::from_scheme(scheme);

    let mut nodes = Vec::new();
    let mut stated_weights = Vec::new();
    for_each_row(text, &header, |line_number, cells| {
        let (node, has_weight) = parse_row(&header, cells, token_format)?;
        stated_weights.push(has_weight.then_some(node.weight));
        nodes.push((line_number, node));
        limits::NODES.check(nodes.len() as f64)
    })?;
    let stated_capacities: Vec<_> = nodes.iter().map(|(_, node)| node.capacity).collect();
    check_omitted_values(OmittedValue::Weight, &nodes, &stated_weights, notes)?;
    check_omitted_values(OmittedValue::Capacity, &nodes, &stated_capacities, notes)?;
    check_zone_spellings(nodes.iter().map(|(line_number, node)| (Some(*line_number), node)))?;
    // `from_lines` runs first, because a repeated row also repeats its tokens.
    let cluster = Cluster::from_lines(nodes.iter().cloned())?;
    token_format.check_ring(&nodes)?;
    Ok(cluster)
}

/// Calls `on_row` with the line number and cells of each data row, and adds that line to its error.
pub(super) fn for_each_row(
    text: &str,
    header: &Header,
    mut on_row: impl FnMut(usize, &[&str]) -> Result<()>,
) -> Result<()> {
    let body = &text[header.offset..];
    for row in build_csv_reader(body, header.delimiter).records().skip(1) {
        let row = row.at("not a table")?;
        let position = row.position().expect("a parsed record has a position");
        // A record's position precedes any blank lines that the CSV reader skipped before it.
        let blank_lines =
            body.as_bytes()[position.byte() as usize..].iter().take_while(|&&byte| byte == b'\n');
        let line_number = header.line + position.line() as usize - 1 + blank_lines.count();
        let cells: Vec<_> = row.iter().map(trim_cell).collect();
        let has_unclosed_quote =
            |cell: &&str| cell.contains('\n') && body.trim_end().ends_with(&**cell);
        if cells.last().is_some_and(has_unclosed_quote) {
            bail!("line {line_number}: {UNCLOSED_QUOTE_ERROR}");
        }
        let is_comment = cells[0].starts_with('#') && header.column_names[0] != "#";
        let is_header =
            cells.iter().map(|cell| cell.to_lowercase()).eq(header.column_names.iter().cloned());
        if cells.iter().all(|cell| cell.is_empty()) || is_comment || is_header {
            continue;
        }
        if cells.iter().skip(header.column_names.len()).any(|cell| !cell.is_empty()) {
            bail!(
                "line {line_number}: the row has more cells than the header ({} for {} columns); quote a cell that contains the delimiter",
                cells.len(),
                header.column_names.len()
            );
        }
        on_row(line_number, &cells).at_line(line_number)?;
    }
    Ok(())
}

/// Parses `cells` into a node. The flag is `true` if the `weight` cell is not empty.
fn parse_row(header: &Header, cells: &[&str], token_format: TokenFormat) -> Result<(Node, bool)> {
    if (header.column_names.iter().zip(cells)).any(|(column_name, cell)| {
        cell.contains('\n') && SINGLE_LINE_COLUMNS.contains(&&**column_name)
    }) {
        bail!("{UNCLOSED_QUOTE_ERROR}");
    }
    let get_cell = |column: &str| {
        let index = header.find_column(column)?;
        cells.get(index).copied().filter(|cell| !cell.is_empty())
    };
    COLUMNS.into_iter().filter_map(get_cell).try_for_each(check_no_placeholder)?;
    let mut node = Node::from_config_name(get_cell("name").unwrap_or_default());
    if let Some(address) = get_cell("address") {
        node = node.at(address);
    }
    if is_totals_label(&node.name) {
        bail!("`{}` looks like a row of totals, not a node; delete the row", node.name);
    }
    if let Some(weight) = get_cell("weight") {
        node.weight = parse_numeric_cell(weight, header.delimiter).at("weight")?;
    }
    if let Some(capacity) = get_cell("capacity") {
        node.capacity = Some(parse_numeric_cell(capacity, header.delimiter).at("capacity")?);
    }
    node.zone = get_cell("zone").map(Into::into);
    let mut is_down = get_cell("down").map(parse_down_flag).transpose()?;
    for column in STATUS_COLUMNS {
        let Some(status) = get_cell(column) else { continue };
        match (is_down, parse_status(status)) {
            (Some(old_value), Some(new_value)) if old_value != new_value => {
                bail!("{column} is `{status}`, which contradicts another column; correct one")
            }
            (_, Some(new_value)) => is_down = Some(new_value),
            (_, None) if header.column_names.iter().any(|name| name == "down") => {}
            (_, None) => bail!("{column} is `{status}`; write up or down, or add a `down` column"),
        }
    }
    node.down = is_down.unwrap_or(false);
    for (column_name, cell) in header.column_names.iter().zip(cells) {
        if !is_known_column(column_name) {
            check_ignored_cell(column_name, cell, &node, is_down.is_some())?;
        }
    }
    if let Some(id) = get_cell("id") {
        node.native_mut().id = Some(id.parse().at(format_args!("id `{id}`"))?);
    }
    if let Some(tokens) = get_cell("tokens") {
        node.native_mut().tokens = token_format.parse_cell(tokens)?;
    }
    let slot_ranges = get_cell("slots").unwrap_or_default().split([' ', ',', '\n']);
    for range in slot_ranges.filter(|range| !range.is_empty()) {
        node.native_mut().slots.push(parse_slots(range)?);
    }
    Ok((node, get_cell("weight").is_some()))
}

fn parse_down_flag(cell: &str) -> Result<bool> {
    match cell.to_lowercase().as_str() {
        "true" | "yes" | "y" | "1" | "x" | "down" => Ok(true),
        "false" | "no" | "n" | "0" | "up" => Ok(false),
        _ => bail!("down is `{cell}`; write true or false"),
    }
}

/// Parses a slot (`7`) or an inclusive slot range (`0-5460`).
pub(crate) fn parse_slots(text: &str) -> Result<RangeInclusive<u16>> {
    let (first_slot, last_slot) = text.split_once('-').unwrap_or((text, text));
    match (first_slot.parse(), last_slot.parse()) {
        (Ok(first_slot), Ok(last_slot)) if first_slot <= last_slot && last_slot < 16384 => {
            Ok(first_slot..=last_slot)
        }
        _ => bail!("`{text}` is not a slot or a range of slots from 0 to 16383"),
    }
}
