//! Parser for the output of `nodetool ring`: one block per data centre or, before Cassandra 1.2,
//! one table with a `DC` column.

use foldhash::{HashMap, HashSet};

use super::ownership::infer_replication_spec;
use super::rule::ENTRY;
use super::token::truncate_token;
use crate::hashing::cluster::validation::check_no_placeholder;
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::scheme::Spec;
use crate::lab::system::parse_context::{ConfigParser, ParseContext};
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::format::format_list;

pub(crate) const READER: ConfigParser =
    ConfigParser { name: "cassandra", detect_format: is_nodetool_output, parse: read_cluster };

const STATES: [&str; 4] = ["Normal", "Joining", "Leaving", "Moving"];

fn is_header(line: &str) -> bool {
    line.trim_start().starts_with("Address ") && line.contains(" Status") && line.contains(" Token")
}

fn is_nodetool_output(text: &str) -> bool {
    text.lines()
        .take(50)
        .any(|line| line.trim_start().starts_with("Datacenter:") || is_header(line))
}

struct TokenRow<'a> {
    line_number: usize,
    data_centre: &'a str,
    address: &'a str,
    rack: String,
    is_down: bool,
    is_joining: bool,
    ownership_percent: Option<f64>,
    token: &'a str,
}

/// The parsed rows of all data centres.
#[derive(Default)]
struct NodetoolOutput<'a> {
    rows: Vec<TokenRow<'a>>,
    /// Whether the `Owns` column ignores replication, as in the output of some older releases.
    owns_ignores_replicas: bool,
}

/// Parses the `fields` of one row. A long rack name is not separated from the `Status` column, so
/// the row is split at the `State` column.
fn parse_row<'a>(
    line_number: usize,
    fields: &[&'a str],
    data_centre: Option<&'a str>,
) -> Option<TokenRow<'a>> {
    let state_index = fields.iter().rposition(|field| STATES.contains(field))?;
    let [.., _, owns, token] = fields[state_index + 1..] else { return None };
    let (address, data_centre, rack_and_status) = match (&fields[..state_index], data_centre) {
        ([address, rest @ ..], Some(data_centre)) => (address, data_centre, rest.join(" ")),
        ([address, data_centre, rest @ ..], None) => (address, *data_centre, rest.join(" ")),
        _ => return None,
    };
    let rack =
        ["Up", "Down", "?"].iter().find_map(|status| rack_and_status.strip_suffix(status))?;
    Some(TokenRow {
        line_number,
        data_centre,
        address,
        rack: rack.trim().into(),
        is_down: rack_and_status.ends_with("Down"),
        is_joining: fields[state_index] == "Joining",
        ownership_percent: owns
            .strip_suffix('%')
            .and_then(|percent| percent.replace(',', ".").parse().ok()),
        token,
    })
}

fn parse_output(text: &str) -> Result<NodetoolOutput<'_>> {
    let mut output = NodetoolOutput::default();
    // `None` if each row has its own `DC` field.
    let mut data_centre = None;
    let mut is_in_table = false;
    // A table's first line repeats its last token, which is used to detect truncated input.
    let mut pending_last_token: Option<(usize, &str)> = None;
    for (line_number, text) in (1..).zip(text.lines()) {
        let fields: Vec<_> = text.split_whitespace().collect();
        if is_in_table && text.contains('\u{1b}') && fields.len() > 5 {
            bail!(
                "line {line_number}: the row has a colour code; redirect `nodetool ring` to a file"
            );
        }
        match fields[..] {
            ["Datacenter:", ..] => {
                data_centre = text.split_once(':').map(|(_, name)| name.trim());
                is_in_table = true;
            }
            ["Status=Up/Down"] => {
                bail!(
                    "line {line_number}: the input is `nodetool status`, which has no tokens; run `nodetool ring`"
                )
            }
            ["Address", ..] => {
                output.owns_ignores_replicas |= data_centre.is_none() && fields.contains(&"Owns");
                data_centre = data_centre.or((!fields.contains(&"DC")).then_some(""));
                is_in_table = true;
            }
            ["Warning:" | "Note:", ..] => {
                output.owns_ignores_replicas |= text.contains("does not include topology");
                is_in_table = false;
            }
            _ if !is_in_table => {}
            [] | ["Replicas:", _] => {}
            [separator] if separator.starts_with('=') => {}
            [token] if pending_last_token.is_none() && !token.contains(['.', ':', '$', '#']) => {
                pending_last_token = Some((line_number, token))
            }
            _ => {
                fields
                    .iter()
                    .try_for_each(|field| check_no_placeholder(field))
                    .at_line(line_number)?;
                let row = parse_row(line_number, &fields, data_centre).ok_or_else(|| {
                    invalid!(
                        "line {line_number}: expected a complete row of `nodetool ring`, got `{}`",
                        text.trim()
                    )
                })?;
                pending_last_token.take_if(|(_, token)| *token == row.token);
                output.rows.push(row);
            }
        }
    }
    if let Some((line_number, token)) = pending_last_token {
        bail!(
            "line {line_number}: the rows end before the highest token, {token}, so the input is truncated"
        );
    }
    Ok(output)
}

fn read_cluster(text: &str, parse_context: &mut ParseContext) -> Result<Cluster> {
    let NodetoolOutput { mut rows, owns_ignores_replicas } = parse_output(text)?;
    let mut spec = Spec::named(ENTRY.name);
    let is_random_partitioner = rows.iter().all(|row| row.token.parse::<u128>().is_ok())
        && rows.iter().any(|row| row.token.parse::<i64>().is_err());
    if is_random_partitioner {
        spec = spec.with("partitioner", "random");
    }

    let mut seen_names = HashSet::default();
    let data_centres: Vec<_> = rows
        .iter()
        .map(|row| row.data_centre)
        .filter(|&data_centre| seen_names.insert(data_centre))
        .collect();
    let is_simple_strategy =
        parse_context.get_requested_option(ENTRY.name, "strategy") == Some("simple");
    if is_simple_strategy && data_centres.len() > 1 {
        parse_context.notes.push(format!(
            "SimpleStrategy walks the tokens of all data centres, so all are taken: {}.",
            format_list(&data_centres, 10)
        ));
        rows.iter_mut().for_each(|row| row.rack = format!("{}/{}", row.data_centre, row.rack));
        // The allocator models one data centre, and a new node's data centre is unknown.
        spec = spec.with("strategy", "simple").with("allocate", "random");
    } else {
        let &data_centre = parse_context.select_pool(
            "data centre",
            &data_centres,
            |data_centre| data_centre,
            |_| true,
        )?;
        rows.retain(|row| row.data_centre == data_centre);
        if data_centres.len() > 1 {
            spec = spec.with("other-centres", true);
        }
    }

    let joining_addresses =
        rows.iter().filter(|row| row.is_joining && seen_names.insert(row.address));
    let joining_addresses = format_list(joining_addresses.map(|row| row.address), 5);
    if !joining_addresses.is_empty() {
        parse_context.notes.push(format!(
            "A node that is still joining owns nothing and is left out, also where a new node's \
             tokens are predicted: {joining_addresses}."
        ));
    }
    rows.retain(|row| !row.is_joining);
    let cluster = build_cluster(&rows, is_random_partitioner)?;
    if !owns_ignores_replicas && !parse_context.is_overridden(ENTRY.name) {
        spec = with_inferred_replicas(&cluster, &rows, spec, parse_context);
    }
    parse_context.spec = Some(spec);
    Ok(cluster)
}

fn build_cluster(rows: &[TokenRow], is_random_partitioner: bool) -> Result<Cluster> {
    let mut nodes: Vec<(usize, Node)> = Vec::new();
    let mut index_by_address = HashMap::default();
    let mut used_tokens = HashSet::default();
    for row in rows {
        let token = if is_random_partitioner {
            // `truncate_token` drops the low bits, so increment on collision to keep tokens unique.
            row.token.parse().ok().and_then(truncate_token).map(|mut token| {
                while !used_tokens.insert(token) {
                    token = token.wrapping_add(1);
                }
                token
            })
        } else {
            row.token.parse().ok()
        };
        let Some(token) = token else {
            bail!(
                "line {}: token `{}` is not from Murmur3Partitioner or RandomPartitioner, the two \
                that ringlab models",
                row.line_number,
                row.token
            );
        };
        let node_index = *index_by_address.entry(row.address).or_insert(nodes.len());
        if node_index == nodes.len() {
            let zone = (!row.rack.is_empty()).then(|| row.rack.as_str().into());
            nodes.push((
                row.line_number,
                Node { zone, down: row.is_down, ..Node::from_config_name(row.address) },
            ));
        }
        nodes[node_index].1.native_mut().tokens.push(token);
    }
    Cluster::from_lines(nodes)
}

/// Returns `spec` with the replication factor, if the `Owns` column determines it.
fn with_inferred_replicas(
    cluster: &Cluster,
    rows: &[TokenRow],
    spec: Spec,
    parse_context: &mut ParseContext,
) -> Spec {
    let ownership_by_address: HashMap<_, _> =
        rows.iter().map(|row| (row.address, row.ownership_percent)).collect();
    let ownership_percentages: Option<Vec<_>> =
        cluster.iter().map(|node| ownership_by_address[&*node.name]).collect();
    let Some(ownership_percentages) = ownership_percentages else { return spec };
    let inferred_spec = infer_replication_spec(cluster, &ownership_percentages, &spec);
    if let Some(explicit_replicas) = parse_context.get_requested_option(ENTRY.name, "replicas") {
        // A different `replicas` value implies a different keyspace, whose strategy cannot be
        // inferred from the `Owns` column.
        return inferred_spec
            .filter(|inferred_spec| inferred_spec.option("replicas") == Some(explicit_replicas))
            .unwrap_or(spec);
    }
    let Some(inferred_spec) = inferred_spec else {
        parse_context
            .notes
            .push("The `Owns` column fits no replication factor on these tokens.".into());
        return spec;
    };
    if inferred_spec.option("replicas") == Some(&cluster.len().to_string()) {
        parse_context.notes.push(format!(
            "Every node owns everything, so `replicas` is taken as {}. If it is higher, an added \
             node gets more keys than is shown.",
            cluster.len()
        ));
    }
    inferred_spec
}
