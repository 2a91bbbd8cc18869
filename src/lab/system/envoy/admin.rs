//! Parser for the `/clusters` admin page, as text or JSON. The page lists hosts in the load
//! balancer's order, regardless of the discovery type.

use std::net::SocketAddr;

use foldhash::HashMap;

use super::hosts::{HealthState, Host, SocketAddress, build_cluster};
use crate::hashing::cluster::{Cluster, Node};
use crate::lab::input::setting::parse_u32;
use crate::lab::input::yaml::{Yaml, are_keys_equal};
use crate::lab::system::parse_context::{ParseContext, unknown_keyword_error};
use crate::util::error::{ErrorContext, Result, bail};

/// Health flags, as `(text name, JSON name, resulting state)`.
const HEALTH_FLAGS: [(&str, &str, HealthState); 11] = [
    ("failed_active_hc", "failed_active_health_check", HealthState::Failed),
    ("failed_outlier_check", "failed_outlier_check", HealthState::Failed),
    ("failed_eds_health", "", HealthState::Failed),
    ("degraded_active_hc", "failed_active_degraded_check", HealthState::Degraded),
    ("degraded_outlier_detection", "failed_degraded_outlier_detection", HealthState::Degraded),
    ("degraded_eds_health", "", HealthState::Degraded),
    ("eds_status_draining", "", HealthState::Draining),
    ("excluded_via_immediate_hc_fail", "excluded_via_immediate_hc_fail", HealthState::Draining),
    ("pending_active_hc", "pending_active_hc", HealthState::Draining),
    ("pending_dynamic_removal", "pending_dynamic_removal", HealthState::Healthy),
    ("active_hc_timeout", "active_hc_timeout", HealthState::Healthy),
];

/// One host attribute line of the text page.
struct HostAttribute<'a> {
    line: usize,
    address: &'a str,
    field: &'a str,
    value: &'a str,
}

/// Parses a `CLUSTER::ADDRESS::FIELD::VALUE` line into its cluster name and host attribute.
fn parse_line(line: usize, text: &str) -> Option<(&str, HostAttribute<'_>)> {
    let (cluster, rest) = text.trim().split_once("::")?;
    // An IPv6 address may contain `::`.
    let bracket_index = if rest.starts_with('[') { rest.find(']')? } else { 0 };
    let (address, rest) = rest.split_at(bracket_index + rest[bracket_index..].find("::")?);
    let (field, value) = rest["::".len()..].split_once("::")?;
    address.contains([':', '/']).then_some((cluster, HostAttribute { line, address, field, value }))
}

pub(super) fn is_text_page(text: &str) -> bool {
    let markers =
        ["::health_flags::", "::cx_active::", "::added_via_api::", "::rq_total::", "::weight::"];
    markers.iter().any(|marker| text.contains(marker))
}

pub(super) fn parse_text_page(text: &str, context: &mut ParseContext) -> Result<Cluster> {
    let mut attributes: HashMap<&str, Vec<HostAttribute>> = HashMap::default();
    for (cluster, attribute) in
        (1..).zip(text.lines()).filter_map(|(line, text)| parse_line(line, text))
    {
        attributes.entry(cluster).or_default().push(attribute);
    }
    let mut clusters: Vec<_> = attributes.into_iter().collect();
    clusters.sort_by_key(|(_, attributes)| attributes[0].line);
    let (_, attributes) =
        context.select_pool("cluster with hosts", &clusters, |(name, _)| name, |_| true)?;
    let hosts = attributes.chunk_by(|a, b| a.address == b.address).map(parse_text_host);
    build_cluster(hosts.collect::<Result<_>>()?, attributes[0].line, context)
}

fn parse_text_host(attributes: &[HostAttribute]) -> Result<Host> {
    let HostAttribute { line, address, .. } = attributes[0];
    if address.parse::<SocketAddr>().is_err() {
        bail!("line {line}: the host is not an ip:port, the only kind that ringlab reads");
    }
    let find_attribute = |field: &str| attributes.iter().find(|attribute| attribute.field == field);
    let (Some(weight), Some(flags)) = (find_attribute("weight"), find_attribute("health_flags"))
    else {
        bail!("line {line}: `{address}` lacks its `weight` or `health_flags`; give the whole page");
    };
    if let Some(duplicate) =
        attributes.iter().filter(|attribute| attribute.field == "weight").nth(1)
    {
        bail!(
            "line {}: `{address}` is listed twice, and Envoy's tie-breaking is unspecified",
            duplicate.line
        );
    }
    let parse_integer = |attribute: &HostAttribute, min| {
        parse_u32(attribute.field, attribute.value, min..=u32::MAX).at_line(attribute.line)
    };

    let mut node = Node::from_config_name(address).weighing(parse_integer(weight, 1)?.into());
    node.zone =
        find_attribute("zone").filter(|zone| !zone.value.is_empty()).map(|zone| zone.value.into());
    let mut state = HealthState::Healthy;
    for flag in flags.value.split('/').filter(|flag| !["", "healthy"].contains(flag)) {
        let Some(&(.., flag_state)) = HEALTH_FLAGS.iter().find(|(name, ..)| *name == flag) else {
            return Err(unknown_keyword_error(
                flags.line,
                "health flag",
                flag,
                &[&HEALTH_FLAGS.map(|(name, ..)| name)],
            ));
        };
        state = state.max(flag_state);
    }
    if flags.value.is_empty() {
        bail!("line {}: `health_flags` is empty; give the whole page", flags.line);
    }
    state.apply_to(&mut node);
    Ok(Host {
        line,
        node,
        priority: find_attribute("priority")
            .map_or(Ok(0), |attribute| parse_integer(attribute, 0))?,
    })
}

/// Parses the JSON page. `clusters` are the items of `cluster_statuses`.
pub(super) fn parse_json_page(
    mut clusters: Vec<Yaml>,
    context: &mut ParseContext,
) -> Result<Cluster> {
    clusters.retain(|cluster| cluster.get("host_statuses").is_some());
    let cluster = context.select_pool(
        "cluster with hosts",
        &clusters,
        |cluster| cluster.get_str("name"),
        |_| true,
    )?;
    let hosts = cluster.get_list("host_statuses").into_iter().map(parse_json_host);
    build_cluster(hosts.collect::<Result<_>>()?, cluster.line, context)
}

fn parse_json_host(host: Yaml) -> Result<Host> {
    let mut node = Node::from_config_name(
        &SocketAddress::from_yaml(host.get("address"), host.line)?.format_address(),
    );
    node.weight = host.get_u32("weight", 1..=u32::MAX)?.unwrap_or(1).into();
    node.zone = host.get_path(&["locality", "zone"]).and_then(Yaml::as_str).map(Into::into);
    let mut state = HealthState::Healthy;
    if let Some(health) = host.get("health_status") {
        for (key, value) in health.entries() {
            if are_keys_equal(key, "eds_health_status") {
                state = state.max(HealthState::from_status(Some(value))?);
                continue;
            }
            let Some(&(.., flag_state)) =
                HEALTH_FLAGS.iter().find(|(_, name, _)| are_keys_equal(name, key))
            else {
                return Err(unknown_keyword_error(
                    value.line,
                    "health flag",
                    key,
                    &[&HEALTH_FLAGS.map(|(_, name, _)| name)],
                ));
            };
            if health.get_bool(key)? {
                state = state.max(flag_state);
            }
        }
    }
    state.apply_to(&mut node);
    Ok(Host {
        line: host.line,
        node,
        priority: host.get_u32("priority", 0..=u32::MAX)?.unwrap_or(0),
    })
}
