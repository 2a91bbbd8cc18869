//! Plain lists of nodes: `name [weight [zone]]` on each line, with `#` comments.
//!
//! Error messages never quote a line, since the input may be a config that contains passwords.

use crate::hashing::cluster::address::split_host_port;
use crate::hashing::cluster::validation::check_no_placeholder;
use crate::hashing::cluster::zones::check_zone_spellings;
use crate::hashing::cluster::{Cluster, Node};
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::format::format_count;
use crate::util::limits;
use crate::util::parse::parse_numeric_cell;

#[rustfmt::skip]
const HEADER_WORDS: [&str; 33] = [
    "name", "node", "host", "hostname", "server", "address", "addresses", "addr", "ip", "weight",
    "port", "zone", "capacity", "slot", "token", "instance", "pod", "endpoint", "backend",
    "upstream", "member", "machine", "shard", "partition", "target", "destination", "fqdn", "id",
    "list", "nodename", "servername", "ipaddress", "instanceid",
];
/// Names without a digit that are commonly listed before numbered nodes.
const UNNUMBERED_NAMES: [&str; 6] = ["localhost", "primary", "master", "main", "leader", "local"];
/// Minimum `find_median_count` result at which weights are rejected as observed counts. The
/// weights that `tune` prints have a lower mean.
const MIN_COUNT: f64 = 1000.0;
/// Minimum `find_median_count` result at which a note warns that weights may be observed counts.
const MIN_POSSIBLE_COUNT: f64 = 200.0;
/// Maximum factor by which a default may be below the minimum or above the maximum explicit value.
const MAX_DEFAULT_RATIO: f64 = 4.0;

/// Yields the line number and fields of each line that is not blank or a comment. Stops after the
/// first line that exceeds `limits::NODES`.
fn tokenize_lines(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    let records = (1..).zip(text.lines()).filter_map(|(line_number, line)| {
        let fields = line.split_whitespace().take_while(|field| !field.starts_with('#'));
        Some((line_number, fields.collect::<Vec<_>>())).filter(|(_, fields)| !fields.is_empty())
    });
    records.take(limits::NODES.max as usize + 1)
}

pub(crate) fn is_totals_label(name: &str) -> bool {
    let name = name.trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|word| name.eq_ignore_ascii_case(word))
}

fn looks_like_config(fields: &[&str]) -> bool {
    let name = fields[0];
    let is_relay_destination =
        name.split_once('=').is_some_and(|(address, _)| split_host_port(address).1.is_some());
    let is_assignment = name.starts_with(char::is_alphabetic)
        && !is_relay_destination
        && fields.iter().any(|field| field.contains('='));
    let has_syntax_suffix = name.ends_with([':', ';', ']']) && !name.contains("::");
    let has_braces =
        fields.iter().any(|field| field.contains(['{', '}', '"']) || field.contains("</"));
    is_assignment || has_syntax_suffix || has_braces || ["-", "---", "<?xml"].contains(&name)
}

/// Returns whether `name` is `some_name:value` with a non-port `value`, or contains `::` more than
/// once, as in the output of an admin endpoint.
fn looks_like_statistics(name: &str) -> bool {
    if name.matches("::").count() > 1 {
        return true;
    }
    let Some((key, value)) = name.split_once(':') else { return false };
    let port = value.split(':').next().and_then(|port| port.parse::<u16>().ok());
    key.contains('_') && !key.contains('.') && port.is_none()
}

/// Returns whether the first of `records` looks like a header or a title.
fn has_header(records: &[(usize, Vec<&str>)]) -> bool {
    let Some(((_, fields), other_records)) = records.split_first() else { return false };
    let name = fields[0].to_lowercase();
    let is_header_word = |word: &str| {
        HEADER_WORDS.contains(&word) || HEADER_WORDS.contains(&word.trim_end_matches('s'))
    };
    let has_digit = |text: &str| text.contains(|character: char| character.is_ascii_digit());
    let is_title = fields.len() == 1
        && !has_digit(&name)
        && !name.contains(['.', '/'])
        && !UNNUMBERED_NAMES.contains(&&*name)
        && other_records.len() > 1
        && other_records.iter().all(|(_, fields)| has_digit(fields[0]));
    is_title || name.split([',', ';', '_']).all(is_header_word)
}

/// Returns the median of the second fields of `records` if they appear to be counts: more than half
/// are distinct and not multiples of 100 or 64, and `range > value_count`, unlike sequential ports.
fn find_median_count(records: &[(usize, Vec<&str>)]) -> Option<f64> {
    let parse_value = |(_, fields): &(usize, Vec<&str>)| fields.get(1)?.parse::<f64>().ok();
    let mut values: Vec<_> = records.iter().filter_map(parse_value).collect();
    values.sort_by(f64::total_cmp);
    let value_count = values.len();
    let median = *values.get(value_count / 2)?;
    let range = values[value_count - 1] - values[0];
    let is_round = |value: f64| value % 100.0 == 0.0 || value % 64.0 == 0.0;
    values.dedup();
    let irregular_count = values.iter().filter(|&&value| !is_round(value)).count();
    (2 * irregular_count > value_count && range > value_count as f64).then_some(median)
}

/// Rejects `text` that looks like a table, a config, counts or statistics output. `parse_node_list`
/// alone accepts almost any text.
pub(crate) fn check_list_format(text: &str, notes: &mut Vec<String>) -> Result<()> {
    let records: Vec<_> = tokenize_lines(text).collect();
    let median_count = find_median_count(&records).unwrap_or(0.0);
    if (MIN_POSSIBLE_COUNT..MIN_COUNT).contains(&median_count) {
        notes.push(
            "The numbers are read as weights. If they are counts, pass them with --observed."
                .into(),
        );
    }
    for (index, &(line_number, ref fields)) in records.iter().enumerate() {
        let name = fields[0];
        fields.iter().try_for_each(|field| check_no_placeholder(field)).at_line(line_number)?;
        let port = fields.get(1).and_then(|field| field.parse::<u16>().ok());
        let diagnosis = if index == 0 && has_header(&records) && !looks_like_config(fields) {
            "a header; delete it, or write a table with a `name` column and commas, semicolons or tabs between cells"
        } else if looks_like_statistics(name) {
            "a statistic, as in Redis's `CLUSTER INFO` or `INFO`; for Redis, give `CLUSTER NODES`"
        } else if looks_like_config(fields) {
            "part of a config that ringlab does not recognise; name its system with --from"
        } else if name.contains([',', ';']) {
            "a row of a table; put a header row with a `name` column above it"
        } else if median_count >= MIN_COUNT && fields.len() > 1 {
            "`name count`, where the count would be read as a weight; list the names alone, and give the counts to `balance --observed`"
        } else if !name.contains(':')
            && matches!(port, Some(80 | 443 | 1025..))
            && !port.is_some_and(u16::is_power_of_two)
        {
            "`host port`, where the port would be read as a weight; write host:port"
        } else if is_totals_label(name) {
            "a row of totals; delete it"
        } else {
            continue;
        };
        bail!(
            "line {line_number} looks like {diagnosis}. If it is a list of nodes, pass --from list"
        );
    }
    Ok(())
}

pub(crate) fn parse_node_list(text: &str, notes: &mut Vec<String>) -> Result<Cluster> {
    const SYNTAX_HINT: &str = "a list has `name [weight [zone]]` on each line";
    let parse_line = |fields: &[&str]| {
        fields.iter().try_for_each(|field| check_no_placeholder(field))?;
        if fields.len() > 3 {
            bail!("there are more than three fields (got {}); {SYNTAX_HINT}", fields.len());
        }
        let weight = match fields.get(1) {
            Some(field) if field.replace(',', ".").parse::<f64>().is_err() => {
                return Err(invalid!("the second field is not a weight; {SYNTAX_HINT}"));
            }
            Some(field) => parse_numeric_cell(field, b' ').at("weight")?,
            None => 1.0,
        };
        Ok(Node {
            zone: fields.get(2).map(|&zone| zone.into()),
            ..Node::from_config_name(fields[0]).weighing(weight)
        })
    };
    let mut nodes = Vec::new();
    let mut stated_weights = Vec::new();
    for (line_number, fields) in tokenize_lines(text) {
        let node = parse_line(&fields).at_line(line_number)?;
        stated_weights.push((fields.len() > 1).then_some(node.weight));
        nodes.push((line_number, node));
    }
    check_omitted_values(OmittedValue::Weight, &nodes, &stated_weights, notes)?;
    check_zone_spellings(nodes.iter().map(|(line_number, node)| (Some(*line_number), node)))?;
    Cluster::from_lines(nodes)
}

/// A setting that is explicit for some nodes of a file and omitted for others.
#[derive(Clone, Copy)]
pub(super) enum OmittedValue {
    Weight,
    Capacity,
}

/// Fails if at most half of `nodes` omit a value and its default is outside the range of
/// `stated_values` by more than a factor of `MAX_DEFAULT_RATIO`. Otherwise appends the default to
/// `notes`. `stated_values` has one element per node.
pub(super) fn check_omitted_values(
    kind: OmittedValue,
    nodes: &[(usize, Node)],
    stated_values: &[Option<f64>],
    notes: &mut Vec<String>,
) -> Result<()> {
    let omitted_count = stated_values.iter().filter(|value| value.is_none()).count();
    let positive_values = || stated_values.iter().flatten().copied().filter(|&value| value > 0.0);
    let (Some(min), Some(max), 1..) =
        (positive_values().reduce(f64::min), positive_values().reduce(f64::max), omitted_count)
    else {
        return Ok(());
    };
    let counted_nodes = format_count(omitted_count as f64, "node");
    let (setting, note) = match kind {
        OmittedValue::Weight => {
            ("weight", format!("Weight 1 is assumed for {counted_nodes} without one."))
        }
        OmittedValue::Capacity => (
            "capacity",
            format!("The weight is taken as the capacity of {counted_nodes} without one."),
        ),
    };
    let plausible_range = min / MAX_DEFAULT_RATIO..=max * MAX_DEFAULT_RATIO;
    // `node.weight` is the default of both settings.
    let outlier = nodes.iter().zip(stated_values).find(|((_, node), value)| {
        value.is_none() && node.is_live() && !plausible_range.contains(&node.weight)
    });
    if let Some(((line_number, node), _)) = outlier.filter(|_| 2 * omitted_count <= nodes.len()) {
        bail!(
            "line {line_number}: the {setting} is missing, and its default of {} is far from the others, such as {}; state it",
            node.weight,
            if node.weight < min { min } else { max }
        );
    }
    notes.push(note);
    Ok(())
}
