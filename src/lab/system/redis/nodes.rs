//! Parser for `CLUSTER NODES` output and `nodes.conf`.

use super::rule::{ENTRY, SLOT_COUNT};
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::scheme::Spec;
use crate::lab::input::node_table::parse_slots;
use crate::lab::system::parse_context::{ConfigParser, ParseContext, unknown_keyword_error};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::format::format_count;

pub(crate) const READER: ConfigParser = ConfigParser {
    name: "redis",
    detect_format: is_cluster_nodes_output,
    parse: parse_cluster_nodes,
};

/// Valid node flags.
#[rustfmt::skip]
const NODE_FLAGS: &[&str] = &[
    "myself", "master", "slave", "fail?", "fail", "handshake", "noaddr", "nofailover", "noflags",
];

fn starts_with_id(line: &str) -> bool {
    let id = line.split_whitespace().next().unwrap_or_default();
    id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_cluster_nodes_output(text: &str) -> bool {
    text.lines().take(20).any(|line| starts_with_id(line) && line.split_whitespace().count() > 3)
}

fn parse_cluster_nodes(text: &str, context: &mut ParseContext) -> Result<Cluster> {
    if context.pool.is_some() {
        bail!("`CLUSTER NODES` describes one cluster; leave out --pool");
    }
    let mut spec = Spec::named(ENTRY.name);
    let mut masters = Vec::new();
    let mut slot_count = 0;
    let mut migrating_count = 0;
    // Lines before the first node are prompts or warnings.
    for (line, text) in (1..).zip(text.lines()).skip_while(|(_, text)| !starts_with_id(text)) {
        let fields: Vec<_> = text.split_whitespace().collect();
        let (id, address, flags, ranges) = match fields[..] {
            [id, address, flags, _, _, _, _, "connected" | "disconnected", ref ranges @ ..] => {
                (id, address, flags, ranges)
            }
            [] | ["vars", ..] => continue,
            [first_field, ..] if first_field.starts_with('#') || first_field.ends_with('>') => {
                continue;
            }
            _ => bail!("line {line}: incomplete or malformed `CLUSTER NODES` line"),
        };
        if let Some(flag) = flags.split(',').find(|flag| !NODE_FLAGS.contains(flag)) {
            return Err(unknown_keyword_error(line, "flag", flag, &[NODE_FLAGS]));
        }
        let has_flag = |flag: &str| flags.split(',').any(|node_flag| node_flag == flag);
        if !has_flag("master") || ranges.is_empty() && (has_flag("noaddr") || has_flag("handshake"))
        {
            continue;
        }
        let address = address.split(['@', ',']).next().unwrap_or(address);
        // Clients cannot be redirected to a `noaddr` master, so it counts as down.
        let mut node =
            if has_flag("noaddr") { Node::new(id) } else { Node::from_config_name(address) };
        node.down = has_flag("fail") || has_flag("noaddr");
        for range in ranges {
            if range.starts_with('[') {
                migrating_count += usize::from(range.contains("->-"));
            } else {
                let range = parse_slots(range).at_line(line)?;
                slot_count += range.len();
                node.native_mut().slots.push(range);
            }
        }
        if has_flag("myself") && !masters.is_empty() {
            spec = spec.with("entry", &node.name);
        }
        masters.push((line, node));
    }
    if slot_count == 0 {
        bail!(
            "no master holds a slot; for a cluster that does not exist yet, list its nodes and pass --scheme redis"
        );
    }
    if slot_count < SLOT_COUNT {
        context.notes.push(format!(
            "No master holds {}; their keys are unplaced.",
            format_count((SLOT_COUNT - slot_count) as f64, "slot")
        ));
    }
    if migrating_count > 0 {
        context.notes.push(format!(
            "Migration is under way for {}; each counts where it still is.",
            format_count(migrating_count as f64, "slot")
        ));
    }
    // After a failover, the failed master can have the same address as its replacement.
    let live_names: Vec<_> =
        masters.iter().filter(|(_, node)| !node.down).map(|(_, node)| node.name.clone()).collect();
    masters.retain(|(_, node)| {
        !(node.down && node.native().slots.is_empty() && live_names.contains(&node.name))
    });
    context.spec = Some(spec);
    Cluster::from_lines(masters)
}
