//! HAProxy's `SystemHooks`: release-dependent options, `server` line format and log candidates.

use crate::hashing::cluster::Node;
use crate::hashing::scheme::Spec;
use crate::lab::keys::LogField;
use crate::lab::system::hooks::{LogCandidates, OptionValue, SystemHooks};

pub(crate) const HOOKS: SystemHooks = SystemHooks {
    scheme_names: &["haproxy"],
    list_scenarios,
    format_server_line,
    log_candidates: LogCandidates {
        methods: &[
            &[],
            &[("mixed-ids", "true")],
            &[("mixed-ids", "false")],
            &[("type", "map-based")],
            &[("type", "consistent")],
        ],
        keys: &[
            (LogField::Target, &[("key", "uri")]),
            (LogField::Target, &[("key", "whole")]),
            (LogField::Target, &[("key", "uri"), ("path-only", "true")]),
            (LogField::Client, &[("key", "source")]),
        ],
    },
    logs_pool_name: true,
    source_options: &[super::rule::BALANCE_FACTOR.name],
    build_load_bound: super::load_bound::build_load_bound,
    load_bound_setting: Some("hash-balance-factor"),
    ..SystemHooks::DEFAULT
};

/// Returns `mixed-ids=true` unless `spec` is map-based. A config does not show whether its HAProxy
/// release applies the avalanche step to server IDs.
fn list_scenarios(spec: &Spec) -> Vec<OptionValue> {
    if spec.option("type") == Some("map-based") { Vec::new() } else { vec![("mixed-ids", "true")] }
}

fn format_server_line(node: &Node, weight: f64) -> String {
    let id = node.native().id.map(|id| format!(" id {id}")).unwrap_or_default();
    // Servers from a `server-template` have no address in the config.
    let address = node.address.as_deref().unwrap_or("ADDRESS");
    format!("server {} {address} weight {weight}{id}", node.name)
}
