//! Fields of the Envoy API messages that affect placement. Each listed field is modelled, rejected
//! by its parser, or ignored because it has no effect on placement.

use crate::hashing::cluster::validation::check_no_placeholder;
use crate::lab::input::yaml::{Yaml, are_keys_equal};
use crate::lab::system::parse_context::unknown_keyword_error;
use crate::util::error::{ErrorContext, Result, bail};

/// Keys whose presence identifies an Envoy file.
#[rustfmt::skip]
pub(super) const SIGNATURE_KEYS: &[&str] = &[
    "lb_policy", "lbPolicy", "load_assignment", "loadAssignment", "static_resources",
    "staticResources", "dynamic_resources", "cluster_statuses", "clusterStatuses", "lb_endpoints",
    "lbEndpoints", "eds_cluster_config", "edsClusterConfig",
];

/// Keys whose presence identifies a `Cluster` message.
#[rustfmt::skip]
pub(super) const CLUSTER_SIGNATURE_KEYS: &[&str] = &[
    "lb_policy", "load_balancing_policy", "load_assignment", "eds_cluster_config", "cluster_type",
];

/// Fields of `Cluster`, including those removed in API v3.
#[rustfmt::skip]
pub(super) const CLUSTER: &[&str] = &[
    "@type", "name", "type", "cluster_type", "eds_cluster_config", "load_assignment", "hosts",
    "lb_policy", "load_balancing_policy", "lb_subset_config", "common_lb_config",
    "ring_hash_lb_config", "maglev_lb_config", "original_dst_lb_config", "least_request_lb_config",
    "round_robin_lb_config", "alt_stat_name", "circuit_breakers", "cleanup_interval",
    "close_connections_on_host_health_failure", "common_http_protocol_options", "connect_timeout",
    "connection_pool_per_downstream_connection", "dns_failure_refresh_rate", "dns_jitter",
    "dns_lookup_family", "dns_refresh_rate", "dns_resolution_config", "dns_resolvers",
    "drain_connections_on_host_removal", "extension_protocol_options", "filters", "health_checks",
    "http2_protocol_options", "http_protocol_options", "ignore_health_on_host_removal",
    "lrs_report_endpoint_metrics", "lrs_server", "max_requests_per_connection", "metadata",
    "outlier_detection", "per_connection_buffer_high_watermark_timeout",
    "per_connection_buffer_limit_bytes", "preconnect_policy", "protocol_selection",
    "respect_dns_ttl", "tls_context", "track_cluster_stats", "track_timeout_budgets",
    "transport_socket", "transport_socket_matcher", "transport_socket_matches",
    "typed_dns_resolver_config", "typed_extension_protocol_options", "upstream_bind_config",
    "upstream_config", "upstream_connection_options", "upstream_http_protocol_options",
    "use_tcp_for_dns_lookups", "wait_for_warm_on_init", "queuing_policies", "stats_matcher",
];

/// Fields of `common_lb_config`.
#[rustfmt::skip]
pub(super) const COMMON_LB_CONFIG: &[&str] = &[
    "healthy_panic_threshold", "consistent_hashing_lb_config", "locality_weighted_lb_config",
    "zone_aware_lb_config", "update_merge_window", "ignore_new_hosts_until_first_hc",
    "close_connections_on_host_set_change", "override_host_status",
];

/// Fields of `lb_subset_config`.
#[rustfmt::skip]
pub(super) const SUBSET_CONFIG: &[&str] = &[
    "subset_selectors", "fallback_policy", "default_subset", "locality_weight_aware",
    "scale_locality_weight", "panic_mode_any", "list_as_any", "metadata_fallback_policy",
];

/// Fields of `consistent_hashing_lb_config`.
#[rustfmt::skip]
pub(super) const CONSISTENT_HASHING: &[&str] = &[
    "use_hostname_for_hashing", "hash_balance_factor", "hash_policy",
];

/// Fields of `ring_hash_lb_config`.
#[rustfmt::skip]
pub(super) const RING: &[&str] = &[
    "minimum_ring_size", "maximum_ring_size", "hash_function",
];

/// Fields of the typed `RingHash` policy.
#[rustfmt::skip]
pub(super) const TYPED_RING: &[&str] = &[
    "@type", "minimum_ring_size", "maximum_ring_size", "hash_function", "use_hostname_for_hashing",
    "hash_balance_factor", "consistent_hashing_lb_config", "locality_weighted_lb_config",
];

/// Fields of the typed `Maglev` policy.
#[rustfmt::skip]
pub(super) const TYPED_MAGLEV: &[&str] = &[
    "@type", "table_size", "consistent_hashing_lb_config", "locality_weighted_lb_config",
];

/// Fields of `load_assignment`.
#[rustfmt::skip]
pub(super) const ASSIGNMENT: &[&str] = &[
    "@type", "cluster_name", "endpoints", "policy",
];

/// Fields of `load_assignment.policy`.
#[rustfmt::skip]
pub(super) const ASSIGNMENT_POLICY: &[&str] = &[
    "overprovisioning_factor", "weighted_priority_health", "drop_overloads", "endpoint_stale_after",
];

/// Fields of an `endpoints` item. Its weight applies only with `locality_weighted_lb_config`.
#[rustfmt::skip]
pub(super) const LOCALITY: &[&str] = &[
    "lb_endpoints", "priority", "locality", "load_balancing_weight", "metadata", "proximity",
];

/// Fields of an `lb_endpoints` item.
#[rustfmt::skip]
pub(super) const LB_ENDPOINT: &[&str] = &[
    "endpoint", "health_status", "metadata", "load_balancing_weight",
];

/// Fields of the `endpoint` in an `lb_endpoints` item.
#[rustfmt::skip]
pub(super) const ENDPOINT: &[&str] = &[
    "address", "hostname", "health_check_config", "additional_addresses", "observability_name",
];

/// Fields of `socket_address`.
#[rustfmt::skip]
pub(super) const SOCKET: &[&str] = &[
    "address", "port_value", "protocol", "ipv4_compat", "resolver_name",
    "network_namespace_filepath",
];

/// Fields of a `hash_policy` item, in a route or in a TCP or UDP proxy.
#[rustfmt::skip]
pub(super) const HASH_POLICY: &[&str] = &[
    "header", "cookie", "connection_properties", "query_parameter", "filter_state", "source_ip",
    "terminal",
];

/// Route fields that select the cluster per request.
#[rustfmt::skip]
pub(super) const DYNAMIC_CLUSTER_SELECTORS: &[&str] = &[
    "cluster_header", "cluster_specifier_plugin", "inline_cluster_specifier_plugin",
];

/// Fields of a route action or connection manager that change `:path`.
#[rustfmt::skip]
pub(super) const PATH_FIELDS: &[&str] = &[
    "normalize_path", "merge_slashes", "path_with_escaped_slashes_action",
    "path_normalization_options", "prefix_rewrite", "regex_rewrite", "path_rewrite",
    "path_rewrite_policy",
];

/// Fields that change `:authority`. `auto_host_rewrite` acts after the host is selected.
#[rustfmt::skip]
pub(super) const AUTHORITY_FIELDS: &[&str] = &[
    "strip_matching_host_port", "strip_any_host_port", "strip_trailing_host_dot", "host_rewrite",
    "host_rewrite_literal", "host_rewrite_header", "host_rewrite_path_regex",
];

/// Fields of a connection manager that determine the client address.
#[rustfmt::skip]
pub(super) const CLIENT_ADDRESS_FIELDS: &[&str] = &[
    "use_remote_address", "xff_num_trusted_hops", "original_ip_detection_extensions",
    "skip_xff_append",
];

/// HTTP filters that can modify any part of a request, depending on their configuration.
#[rustfmt::skip]
pub(super) const SCRIPT_FILTERS: &[&str] = &[
    "lua", "wasm", "golang", "dynamic_modules", "grpc_json_transcoder",
];

/// HTTP filters that delegate request modification to an external service.
pub(super) const EXTERNAL_FILTERS: &[&str] = &["ext_proc", "ext_authz"];

/// Rejects `message` if it is not a mapping or has a field that is not in `known_fields`.
pub(super) fn check_fields(message: Yaml, known_fields: &[&str]) -> Result<()> {
    if let Some(text) = message.as_str() {
        check_no_placeholder(text).at_line(message.line)?;
    }
    if message.as_str().is_some() || message.items().next().is_some() {
        bail!("line {}: this should be a mapping of fields; check its indentation", message.line);
    }
    for (key, value) in message.entries() {
        if !known_fields.iter().any(|field| are_keys_equal(field, key)) {
            return Err(unknown_keyword_error(value.line, "field", key, &[known_fields]));
        }
    }
    Ok(())
}
