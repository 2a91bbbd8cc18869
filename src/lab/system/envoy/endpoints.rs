//! Parser for the hosts in a `load_assignment`, or in the legacy `hosts` list.

use super::fields::{self, check_fields};
use super::hosts::{HealthState, Host, SocketAddress};
use crate::hashing::cluster::Node;
use crate::hashing::cluster::validation::{check_no_password, check_no_placeholder};
use crate::lab::input::yaml::Yaml;
use crate::lab::system::parse_context::{ParseContext, unsupported_setting_error};
use crate::util::error::{ErrorContext, Result, bail};

pub(super) const ADMIN_DUMP_HINT: &str = "pass the admin page /config_dump?include_eds, or /clusters \
                                         with --scheme envoy-ring or envoy-maglev";

/// Settings that determine the label by which each host is hashed.
#[derive(Clone, Copy)]
pub(super) struct HostLabelConfig {
    /// `use_hostname_for_hashing`.
    pub uses_hostname: bool,
    /// Whether the cluster resolves its hosts through DNS.
    pub uses_dns: bool,
    /// Whether an Envoy scheme is in use, which requires labels identical to Envoy's.
    pub requires_exact_labels: bool,
    pub is_json: bool,
}

pub(super) fn parse_assignment(
    assignment: Yaml,
    label_config: HostLabelConfig,
    context: &mut ParseContext,
) -> Result<Vec<Host>> {
    check_fields(assignment, fields::ASSIGNMENT)?;
    if let Some(policy) = assignment.get("policy") {
        check_fields(policy, fields::ASSIGNMENT_POLICY)?;
        if policy.get_bool("weighted_priority_health")? {
            return Err(unsupported_setting_error(
                policy.line,
                "weighted_priority_health",
                "remove it",
            ));
        }
    }
    let mut hosts = Vec::new();
    for locality in assignment.get_list("endpoints") {
        check_fields(locality, fields::LOCALITY)?;
        let priority = locality.get_u32("priority", 0..=u32::MAX)?.unwrap_or(0);
        let zone = locality.get_path(&["locality", "zone"]).and_then(Yaml::as_str);
        for host in locality.get_list("lb_endpoints") {
            let node = Node {
                zone: zone.map(Into::into),
                ..parse_lb_endpoint(host, label_config, context)?
            };
            hosts.push(Host { line: host.line, node, priority });
        }
    }
    Ok(hosts)
}

/// Parses an item of the legacy `hosts` list, which contains only an address.
pub(super) fn parse_legacy_host(address: Yaml, label_config: HostLabelConfig) -> Result<Host> {
    let node = build_node(&parse_socket(Some(address), address.line)?, "", label_config)?;
    Ok(Host { line: address.line, node, priority: 0 })
}

fn parse_socket(address: Option<Yaml<'_>>, line: usize) -> Result<SocketAddress<'_>> {
    if let Some(socket) = address.and_then(|address| address.get("socket_address")) {
        check_fields(socket, fields::SOCKET)?;
    }
    SocketAddress::from_yaml(address, line)
}

fn parse_lb_endpoint(
    host: Yaml,
    label_config: HostLabelConfig,
    context: &mut ParseContext,
) -> Result<Node> {
    check_fields(host, fields::LB_ENDPOINT)?;
    let Some(endpoint) = host.get("endpoint") else {
        bail!("line {}: `endpoint` is empty; indent its `address` under it", host.line);
    };
    check_fields(endpoint, fields::ENDPOINT)?;
    let socket = parse_socket(endpoint.get("address"), host.line)?;
    let mut node = match parse_hash_key(host, label_config, context)? {
        Some(hash_key) => Node::new(hash_key).at(&socket.format_address()),
        None => build_node(&socket, endpoint.get_str("hostname"), label_config)?,
    };
    node.weight = host.get_u32("load_balancing_weight", 1..=u32::MAX)?.unwrap_or(1).into();
    HealthState::from_status(host.get("health_status"))?.apply_to(&mut node);
    Ok(node)
}

/// Builds the node for a host that has no `hash_key`.
fn build_node(
    socket: &SocketAddress,
    hostname: &str,
    label_config: HostLabelConfig,
) -> Result<Node> {
    let line = socket.line;
    let mut node = Node::from_config_name(&socket.format_address());
    if label_config.uses_hostname {
        let hostname =
            if hostname.is_empty() && label_config.uses_dns { socket.host } else { hostname };
        if hostname.is_empty() {
            bail!(
                "line {line}: `use_hostname_for_hashing` is set, but the endpoint has no `hostname`"
            );
        }
        check_no_placeholder(hostname).at_line(line)?;
        node.native_mut().label = Some(hostname.into());
    } else if label_config.requires_exact_labels && !socket.is_resolved() {
        check_no_password(socket.host).at_line(line)?;
        bail!(
            "line {line}: Envoy hashes the address that DNS returns for `{}`, and ringlab does not \
             resolve host names; {ADMIN_DUMP_HINT}",
            socket.host
        );
    }
    Ok(node)
}

/// Returns the `hash_key` metadata of `host`. Envoy accepts only a string value, and only under the
/// exact key `hash_key`.
fn parse_hash_key<'a>(
    host: Yaml<'a>,
    label_config: HostLabelConfig,
    context: &mut ParseContext,
) -> Result<Option<&'a str>> {
    let Some(metadata) = host.get_path(&["metadata", "filter_metadata", "envoy.lb"]) else {
        return Ok(None);
    };
    let Some(value) = metadata.get("hash_key") else { return Ok(None) };
    let text = value.as_str().unwrap_or_default();
    let lowercase_text = text.to_lowercase();
    let is_number_or_bool = value.is_plain()
        && (label_config.is_json
            || text.parse::<i32>().is_ok()
            || ["true", "false"].contains(&&*lowercase_text));
    if is_number_or_bool || metadata.entries().all(|(key, _)| key != "hash_key") {
        if context.notes.iter().all(|note| !note.contains("`hash_key`")) {
            context.notes.push(format!(
                "Envoy ignores the `hash_key` of line {}: it counts only as a string under exactly \
                 that name.",
                value.line
            ));
        }
        return Ok(None);
    }
    let may_be_coerced = ["y", "n", "yes", "no", "on", "off"].contains(&&*lowercase_text)
        || lowercase_text.starts_with("0x");
    if value.is_plain() && may_be_coerced {
        bail!(
            "line {}: Envoy may not read this `hash_key` as a string; put it in quotes",
            value.line
        );
    }
    Ok((!text.is_empty()).then_some(text))
}
