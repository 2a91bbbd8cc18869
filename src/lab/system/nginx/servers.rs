//! Parses an upstream's `server` lines into a cluster.

use std::net::IpAddr;

use foldhash::HashMap;

use super::listings::{RESOLVED_SERVER_INDEX, compute_list_weight, compute_ring_weight};
use super::syntax::Directive;
use crate::hashing::cluster::validation::{check_no_password, check_no_placeholder};
use crate::hashing::cluster::{Cluster, Listing, Node, address};
use crate::lab::input::setting::parse_u32;
use crate::lab::system::parse_context::{
    ParseContext, unknown_keyword_error, unsupported_setting_error,
};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::format::format_list;

/// Valid parameters of the `server` directive.
#[rustfmt::skip]
const SERVER_PARAMETERS: &[&str] = &[
    "weight", "down", "drain", "backup", "max_conns", "resolve", "service", "max_fails",
    "fail_timeout", "slow_start", "route",
];

/// A non-backup `server` line.
pub(super) struct NginxServer<'a> {
    line: usize,
    address: &'a str,
    weight: u32,
    down: bool,
    /// Whether nginx resolves the host name at run time.
    is_resolved: bool,
}

/// Normalizes a server address to its access log form, with the port defaulting to 80.
pub(super) fn normalize_address(address: &str) -> String {
    if address.to_lowercase().starts_with("unix:") {
        return address.into();
    }
    let (host, port) = address::split_host_port(address);
    address::join_host_port(host, port.or(Some(80)))
}

pub(super) fn is_host_name(address: &str) -> bool {
    !address.to_lowercase().starts_with("unix:")
        && address::split_host_port(address).0.parse::<IpAddr>().is_err()
}

/// Parses a `server` directive. Returns `None` for a backup server.
pub(super) fn parse_server<'a>(
    directive: &'a Directive,
    context: &mut ParseContext,
) -> Result<Option<NginxServer<'a>>> {
    let line = directive.line;
    let [_, address, parameters @ ..] = &directive.words[..] else {
        bail!("line {line}: the server has no address");
    };
    check_no_placeholder(address).and(check_no_password(address)).at_line(line)?;
    let mut server = NginxServer { line, address, weight: 1, down: false, is_resolved: false };
    let mut is_backup = false;
    for parameter in parameters {
        match parameter.split_once('=').unwrap_or((parameter, "")) {
            ("weight", weight) => {
                server.weight = parse_u32("weight", weight, 1..=u32::MAX).at_line(line)?
            }
            // A draining server receives no new keys.
            ("down" | "drain", "") => server.down = true,
            ("backup", "") => is_backup = true,
            ("down" | "drain" | "backup", _) => {
                bail!("line {line}: `down`, `drain` and `backup` take no value")
            }
            ("max_conns", "0") => {}
            ("max_conns", _) => context.record_run_time_setting(line, "max_conns"),
            ("resolve", _) => {
                server.is_resolved = is_host_name(address);
                context.record_run_time_setting(line, "resolve");
            }
            ("service", _) => {
                return Err(unsupported_setting_error(
                    line,
                    "service",
                    "replace it with the servers that DNS returns",
                ));
            }
            (name, _) if SERVER_PARAMETERS.contains(&name) => {}
            (name, _) => {
                return Err(unknown_keyword_error(line, "parameter", name, &[SERVER_PARAMETERS]));
            }
        }
    }
    Ok((!is_backup).then_some(server))
}

/// Builds the cluster, merging `server` lines with the same address into one node.
pub(super) fn build_cluster(
    servers: &[NginxServer],
    is_ring: bool,
    context: &mut ParseContext,
) -> Result<Cluster> {
    let resolved_servers: Vec<_> = servers.iter().filter(|server| server.is_resolved).collect();
    if let (false, [first, second, ..]) = (is_ring, &resolved_servers[..]) {
        bail!(
            "line {}: this server and the one on line {} have `resolve`, so nginx lists them in the \
             order of the DNS replies, and the method depends on that order; add `consistent` to \
             `hash`, or list the addresses",
            second.line,
            first.line
        );
    }
    let mut listings: HashMap<&str, Vec<Listing>> = HashMap::default();
    for (index, server) in servers.iter().enumerate() {
        let index = if server.is_resolved { RESOLVED_SERVER_INDEX } else { index };
        let listing = Listing { place: index, weight: server.weight, down: server.down };
        listings.entry(server.address).or_default().push(listing);
    }
    let has_duplicates = listings.len() < servers.len();
    let mut nodes = Vec::new();
    let mut duplicate_addresses = Vec::new();
    let mut host_names = Vec::new();
    for server in servers {
        let Some(lines) = listings.remove(server.address) else { continue };
        let mut node = Node::new(server.address);
        if !server.address.to_lowercase().starts_with("unix:") {
            node = node.at(&normalize_address(server.address));
        }
        host_names.extend(is_host_name(server.address).then_some(server.address));
        node.weight =
            if is_ring { compute_ring_weight(&lines) } else { compute_list_weight(&lines) };
        node.down = lines.iter().all(|line| line.down);
        duplicate_addresses.extend((lines.len() > 1).then_some(server.address));
        if has_duplicates || !resolved_servers.is_empty() {
            node.native_mut().listings = lines;
        }
        nodes.push((server.line, node));
    }
    if has_duplicates {
        let explanation = if is_ring { "counts once" } else { "has the weight of all its lines" };
        let duplicate_addresses = format_list(duplicate_addresses, 5);
        context.notes.push(format!(
            "A server that the upstream repeats {explanation}: {duplicate_addresses}."
        ));
    }
    if !is_ring && !host_names.is_empty() {
        context.notes.push(format!(
            "Each host name is taken to have one address. One with several is listed once for each, \
             which moves most keys: {}.",
            format_list(host_names, 3)
        ));
    }
    Cluster::from_lines(nodes)
}
