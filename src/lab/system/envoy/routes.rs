//! Finds the hash policies of the routes and filters that send traffic to an Envoy cluster.

use foldhash::HashSet;

use super::fields::{self, check_fields};
use super::rewrites::{HashInput, find_redis_steps, find_rewrite_steps};
use crate::hashing::scheme::Spec;
use crate::lab::input::yaml::{Yaml, YamlDocument};
use crate::lab::system::hashed::Hashed;
use crate::lab::system::key_steps::{StepRole, redact_text};
use crate::lab::system::parse_context::ParseContext;
use crate::util::error::{Result, bail};

/// The hash key of one route.
#[derive(PartialEq)]
struct RouteKey {
    key_source: Hashed,
    /// Value of the scheme's `key` option.
    option: &'static str,
    inputs: Vec<HashInput>,
}

/// Returns `spec` with the `key` option of the routes that target `cluster`, or unchanged if no
/// route does.
pub(super) fn parse_routes(
    document: &YamlDocument,
    cluster: Yaml,
    spec: Spec,
    context: &mut ParseContext,
) -> Result<Spec> {
    let name = cluster.get_str("name");
    let targets_cluster = |action: &Yaml| {
        let weighted_clusters =
            action.get("weighted_clusters").map(|split| split.get_list("clusters"));
        action.get("cluster").and_then(Yaml::as_str) == Some(name)
            || weighted_clusters
                .into_iter()
                .flatten()
                .any(|weighted_cluster| weighted_cluster.get_str("name") == name)
    };
    let mut keys = Vec::new();
    let mut actions = Vec::new();
    let mut dynamic_actions = Vec::new();
    for value in document.descendants() {
        for action in value.get_list("routes").into_iter().filter_map(|route| route.get("route")) {
            if targets_cluster(&action) {
                actions.push(action);
            } else if is_dynamic_action(action) {
                dynamic_actions.push(action);
            }
        }
        let Some(filter) = value.get("typed_config").or(value.get("config")) else { continue };
        let is_filter_type = |kind: &str| {
            value.get_str("name").contains(kind) || filter.get_str("@type").contains(kind)
        };
        if is_filter_type("stateful_session") {
            context.record_run_time_setting(value.line, "stateful_session");
            context.record_step(value.line, "stateful_session", String::new(), StepRole::Bypass);
        } else if is_filter_type("redis_proxy")
            && filter
                .descendants()
                .any(|route| targets_cluster(&route) || route.get_str("catch_all_cluster") == name)
        {
            let has_tags = filter
                .get("settings")
                .map_or(Ok(false), |settings| settings.get_bool("enable_hashtagging"))?;
            let option = if has_tags { "redis-tag" } else { "redis" };
            keys.push(RouteKey {
                key_source: Hashed::new("the Redis key"),
                option,
                inputs: Vec::new(),
            });
            context.key_steps.extend(find_redis_steps(filter, name));
        } else if (is_filter_type("tcp_proxy") || is_filter_type("udp_proxy"))
            && targets_cluster(&filter)
        {
            actions.push(filter);
        }
    }
    // `dynamic_actions` select a cluster per request, and apply only if no route names `cluster`.
    let is_dynamic = actions.is_empty() && keys.is_empty();
    if is_dynamic {
        actions = dynamic_actions;
    }

    // A cluster-level `hash_policy` overrides those of its routes.
    let cluster_policy = cluster.descendants().find(|value| value.get("hash_policy").is_some());
    for action in cluster_policy.map_or(actions, |policy| vec![policy]) {
        let Some(key) = parse_hash_policies(action)? else {
            bail!(
                "line {}: this route to `{name}` has no `hash_policy` that gives a hash, so Envoy \
                 picks hosts at random; add one",
                action.line
            );
        };
        keys.push(key);
    }
    keys.sort_by(|a, b| a.key_source.source.cmp(&b.key_source.source));
    keys.dedup();

    let is_target = |action: Yaml| {
        if is_dynamic { is_dynamic_action(action) } else { targets_cluster(&action) }
    };
    let inputs: Vec<_> = keys.iter().flat_map(|key| key.inputs.clone()).collect();
    context.key_steps.extend(find_rewrite_steps(document, &is_target, &inputs, keys.len() > 1));
    // Deduplicate steps: a config dump repeats listeners, and listeners can share a step.
    let mut seen_steps = HashSet::default();
    context
        .key_steps
        .retain(|step| seen_steps.insert((step.name.clone(), step.definition.clone())));
    Ok(apply_route_keys(&keys, spec, context))
}

fn is_dynamic_action(action: Yaml) -> bool {
    fields::DYNAMIC_CLUSTER_SELECTORS.iter().any(|key| action.get(key).is_some())
}

fn apply_route_keys(keys: &[RouteKey], spec: Spec, context: &mut ParseContext) -> Spec {
    let Some(first_key) = keys.first() else { return spec };
    let option = if keys.iter().all(|key| key.option == first_key.option) {
        first_key.option
    } else {
        "combined"
    };
    let key_source = match keys {
        [key] => key.key_source.clone(),
        _ => join_key_sources(keys, " or "),
    };
    if key_source.source.contains(REWRITE_MARKER) {
        context.notes.push(
            "Envoy hashes the header after its `regex_rewrite`, so each key must be the rewritten text.".into(),
        );
    }
    context.hashed = Some(key_source);
    if option == "text" { spec } else { spec.with("key", option) }
}

const REWRITE_MARKER: &str = "after regex_rewrite";

fn join_key_sources(keys: &[RouteKey], separator: &str) -> Hashed {
    Hashed::new(keys.iter().map(|key| &*key.key_source.source).collect::<Vec<_>>().join(separator))
}

/// Returns the key of the `hash_policy` list in `action`, or `None` if no policy yields a hash.
fn parse_hash_policies(action: Yaml) -> Result<Option<RouteKey>> {
    let mut keys = Vec::new();
    for policy in action.get_list("hash_policy").into_iter().chain(action.get_list("hash_policies"))
    {
        check_fields(policy, fields::HASH_POLICY)?;
        let Some(key) = parse_hash_policy(policy)? else { continue };
        keys.push(key);
        if policy.get_bool("terminal")? {
            break;
        }
    }
    if keys.len() > 1 {
        return Ok(Some(RouteKey {
            key_source: join_key_sources(&keys, " and "),
            option: "combined",
            inputs: keys.into_iter().flat_map(|key| key.inputs).collect(),
        }));
    }
    Ok(keys.pop())
}

fn parse_hash_policy(policy: Yaml) -> Result<Option<RouteKey>> {
    let uses_connection_ip = policy
        .get("connection_properties")
        .map_or(Ok(false), |setting| setting.get_bool("source_ip"))?;
    let uses_source_ip =
        policy.get("source_ip").is_some_and(|setting| setting.as_str() != Some("false"));
    let (key_source, input) = if uses_connection_ip || uses_source_ip {
        (Hashed::from_client_address().with_config_text("source_ip"), HashInput::ClientAddress)
    } else if let Some(header) = policy.get("header") {
        (parse_header_policy(header)?, HashInput::from_header(header.get_str("header_name")))
    } else if let Some(cookie) = policy.get("cookie") {
        (Hashed::from_cookie(cookie.get_str("name")), HashInput::from_header("cookie"))
    } else if let Some(parameter) = policy.get("query_parameter") {
        let name = parameter.get_str("name");
        (Hashed::from_query_parameter(name), HashInput::QueryParameter(name.into()))
    } else if let Some(state) = policy.get("filter_state") {
        let name = state.get_str("key");
        (Hashed::new(format!("filter_state {name}")), HashInput::FilterState(name.into()))
    } else {
        return Ok(None);
    };
    // A filter state object implements its own hash function.
    let option = if matches!(input, HashInput::FilterState(_)) { "combined" } else { "text" };
    Ok(Some(RouteKey { key_source, option, inputs: vec![input] }))
}

fn parse_header_policy(header: Yaml) -> Result<Hashed> {
    check_fields(header, &["header_name", "regex_rewrite"])?;
    let name = header.get_str("header_name");
    if let Some(rewrite) = header.get("regex_rewrite") {
        let pattern = rewrite.get("pattern").map_or("", |pattern| pattern.get_str("regex"));
        let substitution = rewrite.get_str("substitution");
        let header = Hashed::from_header(name).source;
        let checksum = redact_text(&format!("{pattern:?} {substitution:?}"));
        return Ok(Hashed::new(format!("{header} {REWRITE_MARKER} {checksum}")));
    }
    Ok(if name == ":path" {
        Hashed::from_request_target().with_config_text("header :path")
    } else {
        Hashed::from_header(name)
    })
}
