//! Observed counts, one for each node: `name count` lines, or a column of a table.

use foldhash::HashMap;

use super::node_list::is_totals_label;
use super::node_table::{Header, find_header, for_each_row};
use super::preprocess::strip_code_fences;
use crate::hashing::cluster::Cluster;
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::format::format_list;
use crate::util::parse::{parse_numeric_cell, unknown_name_error};

/// The column of a node table that holds observed counts.
pub(super) const OBSERVED_COLUMN: &str = "observed";
const SEPARATORS: [char; 4] = [' ', '\t', ',', ';'];
/// Minimum count that may be non-integer, as from Prometheus's extrapolating `increase`. A smaller
/// non-integer is rejected as a rate or a percentage.
const MIN_FRACTIONAL_COUNT: f64 = 1000.0;

/// Collects one count for each node of `cluster`.
struct CountTable<'a> {
    cluster: &'a Cluster,
    /// The node for each name, and for each address that only one node has.
    node_indices: HashMap<&'a str, Option<usize>>,
    /// The line number and the count of each node.
    entries: Vec<Option<(usize, f64)>>,
}

impl<'a> CountTable<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        let mut node_indices = HashMap::default();
        for (index, node) in cluster.iter().enumerate() {
            node_indices
                .entry(node.machine())
                .and_modify(|node| *node = None)
                .or_insert(Some(index));
        }
        node_indices
            .extend(cluster.iter().enumerate().map(|(index, node)| (&*node.name, Some(index))));
        Self { cluster, node_indices, entries: vec![None; cluster.len()] }
    }

    fn find_node(&self, name: &str) -> Option<usize> {
        *self.node_indices.get(name)?
    }

    fn add_count(
        &mut self,
        line_number: usize,
        name: &str,
        count: &str,
        delimiter: u8,
    ) -> Result<()> {
        let Some(index) = self.find_node(name) else {
            if is_totals_label(name) {
                bail!("`{name}` looks like a row of totals, not a node; delete the row");
            }
            return Err(unknown_name_error(
                "node",
                name,
                self.cluster.iter().map(|node| &*node.name),
            ));
        };
        if let Some((first_line, _)) = self.entries[index] {
            bail!(
                "`{name}` already has a count on line {first_line}; give one total for each node"
            );
        }
        let count = match count {
            "" if !self.cluster[index].is_live() => 0.0,
            "" => bail!("`{name}` has no count; write 0 if it has no load"),
            _ => parse_count(count, delimiter).at(format_args!("the count of `{name}`"))?,
        };
        self.entries[index] = Some((line_number, count));
        Ok(())
    }

    fn add_table(&mut self, text: &str, header: &Header, count_column: usize) -> Result<()> {
        let name_column = header.find_column("name").unwrap_or(0);
        for_each_row(text, header, |line_number, cells| {
            let get_cell = |column: usize| cells.get(column).copied().unwrap_or_default();
            self.add_count(
                line_number,
                get_cell(name_column),
                get_cell(count_column),
                header.delimiter,
            )
        })
    }

    fn add_lines(&mut self, text: &str) -> Result<()> {
        let mut is_before_data = true;
        for (line_number, line) in (1..).zip(text.lines()) {
            let line = line.split(" #").next().unwrap_or(line).trim().trim_end_matches(SEPARATORS);
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (first_field, rest) = line.split_at(line.find(SEPARATORS).unwrap_or(line.len()));
            let delimiter = rest.trim_start().bytes().next().filter(|byte| b",;".contains(byte));
            let second_field = rest.trim_start().trim_start_matches([',', ';']).trim_start();
            let [mut name, mut count] =
                [first_field, second_field].map(|field| field.trim_matches('"'));
            // `uniq -c` prints the count first.
            if self.find_node(name).is_none() && self.find_node(count).is_some() {
                (name, count) = (count, name);
            }
            let has_digit = count.contains(|character: char| character.is_ascii_digit());
            let is_header = is_before_data && !has_digit && self.find_node(name).is_none();
            if !is_header {
                is_before_data = false;
                self.add_count(line_number, name, count, delimiter.unwrap_or(b' '))
                    .at_line(line_number)?;
            }
        }
        Ok(())
    }

    /// Returns the counts in cluster order. Fails if a live node has no count.
    fn into_counts(self, text: &str) -> Result<Vec<f64>> {
        let nodes = self.cluster.iter().zip(&self.entries);
        let missing_nodes = nodes.filter(|(node, entry)| node.is_live() && entry.is_none());
        let missing_names =
            format_list(missing_nodes.map(|(node, _)| format!("`{}`", node.name)), 5);
        if !missing_names.is_empty() {
            bail!(
                "line {}: the file ends without a count for {missing_names}; write 0 for a node with no load",
                text.trim_end().lines().count().max(1)
            );
        }
        Ok(self.entries.iter().map(|entry| entry.map_or(0.0, |(_, count)| count)).collect())
    }
}

/// Parses a count, which may have thousands separators. `delimiter` separates the file's cells.
fn parse_count(text: &str, delimiter: u8) -> Result<f64> {
    // Semicolon-delimited files use decimal commas.
    let separators = [if delimiter == b';' { '.' } else { ',' }, '\'', '_', '\u{a0}', '\u{202f}'];
    let groups: Vec<_> = text.split(separators).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !text.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let digits = if is_grouped { &groups.concat() } else { text };
    let count = parse_numeric_cell(digits, delimiter)?;
    let is_ambiguous = digits
        .split_once(['.', ','])
        .is_some_and(|(_, decimals)| decimals.len() == 3 && count < MIN_FRACTIONAL_COUNT);
    if is_ambiguous || count.fract() != 0.0 && count < MIN_FRACTIONAL_COUNT {
        bail!("`{text}` is not a whole number; give totals in plain digits, not rates or shares");
    }
    // Spreadsheets export large numbers rounded to scientific notation, such as `1.23E+11`.
    if text.contains("E+") && count % 1000.0 == 0.0 {
        bail!("`{text}` was rounded by a spreadsheet; format the column as whole numbers");
    }
    Ok(count)
}

/// Parses a file of counts, and returns them in the order of `cluster`.
pub(crate) fn parse_observed_counts(text: &str, cluster: &Cluster) -> Result<Vec<f64>> {
    let text = &*strip_code_fences(text);
    let mut table = CountTable::new(cluster);
    match find_header(text) {
        Some(header) => {
            let count_column = find_count_column(&header).at_line(header.line)?;
            table.add_table(text, &header, count_column)?
        }
        None => table.add_lines(text)?,
    }
    table.into_counts(text)
}

fn find_count_column(header: &Header) -> Result<usize> {
    let is_candidate = |&(_, name): &(usize, &String)| !["", "name", "weight"].contains(&&**name);
    let candidates: Vec<_> = header.column_names.iter().enumerate().filter(is_candidate).collect();
    let named_column =
        [OBSERVED_COLUMN, "count"].into_iter().find(|name| header.find_column(name).is_some());
    let mut matches =
        candidates.iter().filter(|(_, name)| named_column.is_none_or(|column| column == *name));
    match (matches.next(), matches.next()) {
        (Some(&(column, _)), None) => Ok(column),
        _ => Err(invalid!(
            "cannot tell which column has the counts; name exactly one `{OBSERVED_COLUMN}`"
        )),
    }
}

/// Returns the `observed` column of the node table `text`, from which `cluster` was parsed, or
/// `None` if `text` has no such column.
pub(crate) fn parse_observed_column(text: &str, cluster: &Cluster) -> Result<Option<Vec<f64>>> {
    let header = find_header(&strip_code_fences(text));
    let has_column = header.is_some_and(|header| header.find_column(OBSERVED_COLUMN).is_some());
    has_column.then(|| parse_observed_counts(text, cluster)).transpose()
}
