//! Parser for a cluster in an Envoy config or `/config_dump`, in YAML or JSON.

use foldhash::{HashMap, HashSet};

use super::endpoints::{ADMIN_DUMP_HINT, HostLabelConfig, parse_assignment, parse_legacy_host};
use super::fields::{self, check_fields};
use super::health::OVERPROVISIONING;
use super::hosts::{Host, build_cluster};
use super::policy::LbPolicy;
use super::rule::{BALANCE_FACTOR, MAGLEV, RING};
use super::{admin, routes, runtime};
use crate::hashing::cluster::Cluster;
use crate::hashing::scheme::Spec;
use crate::lab::input::yaml::{Yaml, YamlDocument};
use crate::lab::system::parse_context::{
    ConfigParser, OTHER_SCHEME_HINT, ParseContext, unsupported_setting_error,
};
use crate::util::error::{Result, bail};

pub(crate) const READER: ConfigParser =
    ConfigParser { name: "envoy", detect_format: is_envoy_config, parse: parse_config };

fn is_envoy_config(text: &str) -> bool {
    let has_key =
        |key: &&str| text.contains(&format!("{key}:")) || text.contains(&format!("\"{key}\""));
    admin::is_text_page(text) || fields::SIGNATURE_KEYS.iter().any(has_key)
}

/// Returns `context.requested_scheme` without its options, if it is an Envoy scheme.
fn get_scheme_override(context: &ParseContext) -> Option<Spec> {
    let scheme_override = context
        .requested_scheme
        .filter(|scheme_override| [RING.name, MAGLEV.name].contains(&&*scheme_override.name));
    scheme_override.map(|scheme_override| Spec::named(&scheme_override.name))
}

/// Sets `context.spec` from `context.requested_scheme`, for an input that lists hosts but no load
/// balancing policy. Fails if no scheme was requested.
fn require_scheme_override(input_description: &str, context: &mut ParseContext) -> Result<()> {
    if context.requested_scheme.is_none() {
        bail!(
            "{input_description} does not show the policy; pass --scheme envoy-ring or envoy-maglev, with the \
             options that the cluster sets. Hosts with a `hash_key`, or hashed by host name, need \
             /config_dump?include_eds instead"
        );
    }
    context.spec = get_scheme_override(context);
    Ok(())
}

fn parse_config(text: &str, context: &mut ParseContext) -> Result<Cluster> {
    const ADMIN_PAGE_NAME: &str = "Envoy's page /clusters";
    if admin::is_text_page(text) {
        require_scheme_override(ADMIN_PAGE_NAME, context)?;
        return admin::parse_text_page(text, context);
    }
    let document = YamlDocument::parse(text)?;
    if let Some(page) = document.roots().find(|root| root.get("cluster_statuses").is_some()) {
        require_scheme_override(ADMIN_PAGE_NAME, context)?;
        return admin::parse_json_page(page.get_list("cluster_statuses"), context);
    }

    let mut label_config = HostLabelConfig {
        uses_hostname: false,
        uses_dns: false,
        requires_exact_labels: context.requested_scheme.is_none()
            || get_scheme_override(context).is_some(),
        is_json: text.trim_start().starts_with('{'),
    };
    let clusters = find_clusters(&document);
    let assignments = find_standalone_assignments(&document);
    if clusters.is_empty() && !assignments.is_empty() {
        require_scheme_override("a list of endpoints", context)?;
        let &assignment = context.select_pool(
            "cluster",
            &assignments,
            |assignment| assignment.get_str("cluster_name"),
            |_| true,
        )?;
        return parse_hosts(assignment, label_config, context);
    }
    if clusters.is_empty() {
        bail!(
            "the config has no cluster; if Envoy gets its clusters through xDS, {ADMIN_DUMP_HINT}"
        );
    }

    let uses_hashing =
        |cluster: &Yaml| LbPolicy::from_cluster(*cluster).get_scheme_name().is_some();
    let &cluster = context.select_pool(
        "cluster",
        &clusters,
        |cluster| cluster.get_str("name"),
        uses_hashing,
    )?;
    check_fields(cluster, fields::CLUSTER)?;
    let policy = LbPolicy::from_cluster(cluster);
    parse_scheme_spec(&document, cluster, &policy, context)?;
    label_config.uses_hostname = policy.uses_hostnames()?;
    label_config.uses_dns =
        cluster.get_str("type").to_uppercase().ends_with("DNS") || is_dns_extension(cluster);

    let is_dump = text.contains("EndpointsConfigDump");
    parse_cluster_hosts(cluster, &assignments, label_config, is_dump, context)
}

/// Parses the hosts of `cluster`, from its entry in `assignments` if present, or else its config.
fn parse_cluster_hosts(
    cluster: Yaml,
    assignments: &[Yaml],
    label_config: HostLabelConfig,
    is_dump: bool,
    context: &mut ParseContext,
) -> Result<Cluster> {
    let service_name =
        cluster.get_path(&["eds_cluster_config", "service_name"]).and_then(Yaml::as_str);
    let service_name = service_name.unwrap_or(cluster.get_str("name"));
    let dumped_assignment = assignments
        .iter()
        .find(|dumped_assignment| dumped_assignment.get_str("cluster_name") == service_name);
    let is_static = cluster.get("cluster_type").is_none()
        && ["", "STATIC"].contains(&&*cluster.get_str("type").to_uppercase());
    match (dumped_assignment, cluster.get("load_assignment")) {
        (Some(&dumped_assignment), Some(inline_assignment)) if is_static => {
            let dumped_hosts =
                parse_assignment(dumped_assignment, label_config, &mut ParseContext::default())?;
            return copy_health_states(
                &dumped_hosts,
                parse_hosts(inline_assignment, label_config, context)?,
            );
        }
        (Some(&dumped_assignment), _) => {
            let hosts = parse_hosts(dumped_assignment, label_config, context)?;
            if is_dump {
                add_dump_notes(dumped_assignment, &hosts, context);
            }
            return Ok(hosts);
        }
        (None, _) => {}
    }
    check_has_inline_hosts(cluster)?;
    if let Some(assignment) = cluster.get("load_assignment") {
        return parse_hosts(assignment, label_config, context);
    }
    let hosts =
        cluster.get_list("hosts").into_iter().map(|host| parse_legacy_host(host, label_config));
    build_cluster(hosts.collect::<Result<_>>()?, cluster.line, context)
}

/// Copies health states from `dumped_hosts` to a static cluster's `hosts`, keeping config order.
fn copy_health_states(dumped_hosts: &[Host], hosts: Cluster) -> Result<Cluster> {
    let nodes_by_name: HashMap<_, _> =
        dumped_hosts.iter().map(|host| (&host.node.name, &host.node)).collect();
    hosts.map_nodes(|_, node| {
        if let Some(dumped_node) =
            nodes_by_name.get(&node.name).filter(|dumped_node| dumped_node.down && !node.down)
        {
            node.down = true;
            node.native_mut().resting = dumped_node.native().resting;
        }
    })
}

/// Adds notes on the limitations of `/config_dump`: it sorts hosts by locality, and reports
/// draining hosts as unhealthy.
fn add_dump_notes(assignment: Yaml, hosts: &Cluster, context: &mut ParseContext) {
    let Some(spec) = &context.spec else { return };
    let priorities: Vec<_> = assignment
        .get_list("endpoints")
        .iter()
        .map(|locality| locality.get_str("priority"))
        .collect();
    let has_localities =
        priorities.iter().filter(|&priority| *priority == priorities[0]).count() > 1;
    if spec.name == RING.name && has_localities {
        context.notes.push(
            "A dump sorts hosts by locality, and the ring may take them in another order, which \
             can shift a point for each host. The page /clusters has the true order."
                .into(),
        );
    }
    if hosts.iter().filter(|host| host.down).count() * 4 > hosts.len() {
        context.notes.push(
            "A dump shows draining hosts as unhealthy, though they do not count towards panic. \
             The page /clusters tells them apart."
                .into(),
        );
    }
}

/// Returns all clusters in `document`. A dump's active clusters take precedence over its bootstrap
/// clusters of the same name.
fn find_clusters(document: &YamlDocument) -> Vec<Yaml<'_>> {
    let mut active_clusters = Vec::new();
    let mut other_clusters = Vec::new();
    for value in document.descendants() {
        for list_key in ["static_clusters", "dynamic_active_clusters"] {
            active_clusters.extend(
                value.get_list(list_key).into_iter().filter_map(|item| item.get("cluster")),
            );
        }
        let has_key = |key: &&str| value.get(key).is_some();
        if fields::CLUSTER_SIGNATURE_KEYS.iter().any(has_key)
            || ["hosts", "connect_timeout"].iter().all(has_key)
        {
            other_clusters.push(value);
        }
    }
    let names: HashSet<_> = active_clusters.iter().map(|cluster| cluster.get_str("name")).collect();
    other_clusters.retain(|cluster| !names.contains(cluster.get_str("name")));
    active_clusters.extend(other_clusters);
    active_clusters
}

/// Returns the standalone `ClusterLoadAssignment` messages, from a dump or an EDS response.
fn find_standalone_assignments(document: &YamlDocument) -> Vec<Yaml<'_>> {
    let is_assignment = |value: &Yaml| value.get_str("@type").ends_with(".ClusterLoadAssignment");
    document.descendants().filter(is_assignment).collect()
}

fn is_dns_extension(cluster: Yaml) -> bool {
    let name = cluster.get_path(&["cluster_type", "name"]).and_then(Yaml::as_str);
    name.is_some_and(|name| name.ends_with("dns"))
}

fn parse_scheme_spec(
    document: &YamlDocument,
    cluster: Yaml,
    policy: &LbPolicy,
    context: &mut ParseContext,
) -> Result<()> {
    let spec_result = policy.build_spec(context).and_then(|spec| {
        if let Some(subsets) = cluster.get("lb_subset_config") {
            check_fields(subsets, fields::SUBSET_CONFIG)?;
        }
        // Without selectors, Envoy creates no subset load balancer.
        if let Some(subsets) = cluster.get("lb_subset_config")
            && !subsets.get_list("subset_selectors").is_empty()
        {
            return Err(unsupported_setting_error(
                subsets.line,
                "lb_subset_config",
                OTHER_SCHEME_HINT,
            ));
        }
        routes::parse_routes(document, cluster, spec, context)
    });
    let is_overridden = context
        .requested_scheme
        .is_some_and(|scheme_override| Some(&*scheme_override.name) != policy.get_scheme_name());
    context.set_spec(spec_result, is_overridden)?;
    // Both Envoy balancers use the same hash key, load bound and panic threshold.
    if is_overridden && let Some(mut scheme_override) = get_scheme_override(context) {
        for option in ["key", BALANCE_FACTOR.name] {
            if let Some(value) = context.spec.as_ref().and_then(|spec| spec.option(option)) {
                scheme_override = scheme_override.with(option, value);
            }
        }
        context.spec = Some(policy.add_panic_threshold(scheme_override)?);
    }
    runtime::apply_runtime(document, context)
}

/// Rejects `cluster` if its hosts are not listed in its config.
fn check_has_inline_hosts(cluster: Yaml) -> Result<()> {
    if let Some(extension) = cluster.get("cluster_type").filter(|_| !is_dns_extension(cluster)) {
        return Err(unsupported_setting_error(extension.line, "cluster_type", ADMIN_DUMP_HINT));
    }
    let Some(discovery) = cluster.get("type") else { return Ok(()) };
    match &*discovery.unwrap_scalar().to_uppercase() {
        "STATIC" | "STRICT_DNS" | "LOGICAL_DNS" => Ok(()),
        kind @ ("EDS" | "ORIGINAL_DST") => {
            bail!(
                "line {}: the hosts of an {kind} cluster are not in its config; {ADMIN_DUMP_HINT}",
                discovery.line
            )
        }
        _ => {
            bail!("line {}: `type` must be STATIC, STRICT_DNS, LOGICAL_DNS or EDS", discovery.line)
        }
    }
}

fn parse_hosts(
    assignment: Yaml,
    label_config: HostLabelConfig,
    context: &mut ParseContext,
) -> Result<Cluster> {
    let hosts = parse_assignment(assignment, label_config, context)?;
    if let Some(policy) = assignment.get("policy")
        && let Some(factor) = policy.get_u32("overprovisioning_factor", 1..=u32::MAX)?
        && factor.to_string() != OVERPROVISIONING.default
    {
        context.spec = context.spec.take().map(|spec| spec.with(OVERPROVISIONING.name, factor));
    }
    build_cluster(hosts, assignment.line, context)
}
