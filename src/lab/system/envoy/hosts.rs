//! Host types shared by the config and admin page parsers.

use std::net::{IpAddr, SocketAddr};

use foldhash::HashSet;

use super::health::STANDBY;
use super::hooks::HOOKS;
use super::rule::get_label;
use crate::hashing::cluster::validation::check_no_placeholder;
use crate::hashing::cluster::{Cluster, Node, Resting};
use crate::lab::input::yaml::Yaml;
use crate::lab::system::parse_context::{ParseContext, unknown_keyword_error};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::format::format_count;

pub(super) struct Host {
    pub line: usize,
    pub node: Node,
    pub priority: u32,
}

/// A host's health. When several states apply, the greatest variant takes precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HealthState {
    Healthy,
    Degraded,
    Failed,
    Draining,
}

impl HealthState {
    /// Parses a `health_status` value. `None` means healthy.
    pub fn from_status(status: Option<Yaml>) -> Result<Self> {
        const STATUSES: &[&str] =
            &["healthy", "unknown", "degraded", "unhealthy", "timeout", "draining"];
        let Some(status) = status else { return Ok(Self::Healthy) };
        match &*status.unwrap_scalar().to_lowercase() {
            "healthy" | "unknown" => Ok(Self::Healthy),
            "degraded" => Ok(Self::Degraded),
            "unhealthy" | "timeout" => Ok(Self::Failed),
            "draining" => Ok(Self::Draining),
            _ => Err(unknown_keyword_error(
                status.line,
                "health status",
                status.unwrap_scalar(),
                &[STATUSES],
            )),
        }
    }

    pub fn apply_to(self, node: &mut Node) {
        node.down = self != Self::Healthy;
        match self {
            Self::Degraded => node.native_mut().resting = Some(Resting::Degraded),
            Self::Draining => node.native_mut().resting = Some(Resting::Draining),
            Self::Healthy | Self::Failed => {}
        }
    }
}

/// A `socket_address`.
pub(super) struct SocketAddress<'a> {
    pub line: usize,
    pub host: &'a str,
    port: u16,
}

impl<'a> SocketAddress<'a> {
    /// Parses the `socket_address` in `address`. `line` is the host's line number, for errors.
    pub fn from_yaml(address: Option<Yaml<'a>>, line: usize) -> Result<Self> {
        let Some(socket) = address.and_then(|address| address.get("socket_address")) else {
            bail!(
                "line {line}: the host has no `socket_address`, the only kind that ringlab reads"
            );
        };
        let Some(host) = socket.get("address").filter(|host| host.as_str().is_some()) else {
            bail!("line {}: there is no `address`", socket.line);
        };
        check_no_placeholder(host.unwrap_scalar()).at_line(host.line)?;
        let Some(port) = socket.get_u32("port_value", 0..=65535)? else {
            bail!("line {}: there is no `port_value`", socket.line);
        };
        Ok(Self { line: host.line, host: host.unwrap_scalar(), port: port as u16 })
    }

    pub fn is_resolved(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }

    /// Formats the address as Envoy does: `host:port`, with brackets for IPv6.
    pub fn format_address(&self) -> String {
        match self.host.parse() {
            Ok(ip) => SocketAddr::new(ip, self.port).to_string(),
            Err(_) => format!("{}:{}", self.host, self.port),
        }
    }
}

/// Builds a cluster from the highest-priority `hosts`. `line` is the Envoy cluster's line number.
pub(super) fn build_cluster(
    hosts: Vec<Host>,
    line: usize,
    context: &mut ParseContext,
) -> Result<Cluster> {
    let Some(top_priority) = hosts.iter().map(|host| host.priority).min() else {
        bail!("line {line}: the cluster has no hosts");
    };
    let (mut hosts, standby_hosts): (Vec<_>, Vec<_>) =
        hosts.into_iter().partition(|host| host.priority == top_priority);
    if !standby_hosts.is_empty() {
        let host_count_text = format_count(standby_hosts.len() as f64, "host");
        context
            .notes
            .push(format!("A lower priority takes no keys, and is left out: {host_count_text}."));
        context.spec = context.spec.take().map(|spec| spec.with(STANDBY.name, true));
    }
    let mut labels = HashSet::default();
    for host in &hosts {
        if !labels.insert(get_label(&host.node)) {
            bail!(
                "line {}: another host is hashed as `{}` too, and Envoy's tie-breaking is unspecified",
                host.line,
                get_label(&host.node)
            );
        }
    }
    // A `Cluster` needs a live node. `HealthPolicy` still sees `resting`, and determines panic mode.
    let uses_envoy_scheme =
        context.requested_scheme.is_none_or(|spec| HOOKS.scheme_names.contains(&&*spec.name));
    if uses_envoy_scheme && hosts.iter().all(|host| host.node.down) {
        hosts.iter_mut().for_each(|host| host.node.down = host.node.native().resting.is_none());
    }
    if hosts.iter().any(|host| host.node.zone.is_none()) {
        hosts.iter_mut().for_each(|host| host.node.zone = None);
    }
    Cluster::from_lines(hosts.into_iter().map(|host| (host.line, host.node)))
}
