//! Envoy's `SystemHooks`: formats a node as an `lb_endpoints` item.

use crate::hashing::cluster::{Node, address};
use crate::lab::system::hooks::SystemHooks;

pub(crate) const HOOKS: SystemHooks = SystemHooks {
    scheme_names: &["envoy-ring", "envoy-maglev"],
    format_server_line,
    source_options: &[super::rule::BALANCE_FACTOR.name],
    build_load_bound: super::load_bound::build_load_bound,
    load_bound_setting: Some("hash_balance_factor"),
    ..SystemHooks::DEFAULT
};

fn format_server_line(node: &Node, weight: f64) -> String {
    let (host, port) = address::split_host_port(node.machine());
    let port = port.unwrap_or_default();
    let hash_key = node.native().label.as_deref().unwrap_or(&node.name);
    let metadata = if hash_key == node.machine() {
        String::new()
    } else {
        format!(", metadata: {{ filter_metadata: {{ envoy.lb: {{ hash_key: {hash_key:?} }} }} }}")
    };
    let address = format!("{{ socket_address: {{ address: \"{host}\", port_value: {port} }} }}");
    format!("- {{ endpoint: {{ address: {address} }}, load_balancing_weight: {weight}{metadata} }}")
}
