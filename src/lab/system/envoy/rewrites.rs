//! Finds the settings that change a request before Envoy computes its hash.

use super::fields::{
    AUTHORITY_FIELDS, CLIENT_ADDRESS_FIELDS, EXTERNAL_FILTERS, PATH_FIELDS, SCRIPT_FILTERS,
};
use crate::lab::input::yaml::{Yaml, YamlDocument};
use crate::lab::system::key_steps::{KeyStep, StepRole};

/// The request attribute that a hash policy reads.
#[derive(Clone, PartialEq)]
pub(super) enum HashInput {
    /// A header or pseudo-header, by its lower-case name.
    Header(String),
    QueryParameter(String),
    FilterState(String),
    ClientAddress,
}

impl HashInput {
    pub fn from_header(name: &str) -> Self {
        let name = name.to_lowercase();
        Self::Header(if name == "host" { ":authority".into() } else { name })
    }

    /// Returns the fields of a route action or connection manager that change this input.
    fn list_fields(&self) -> &'static [&'static str] {
        match self {
            Self::Header(name) => match name.as_str() {
                ":path" => PATH_FIELDS,
                ":authority" => AUTHORITY_FIELDS,
                "x-forwarded-for" | "x-envoy-external-address" => CLIENT_ADDRESS_FIELDS,
                "x-forwarded-host" => &["append_x_forwarded_host"],
                _ => &[],
            },
            Self::ClientAddress => CLIENT_ADDRESS_FIELDS,
            Self::QueryParameter(_) | Self::FilterState(_) => &[],
        }
    }

    /// Returns whether a scalar in `settings` is this input's name.
    fn is_named_in(&self, settings: Yaml) -> bool {
        let mut scalars = settings.descendants().filter_map(Yaml::as_str);
        match self {
            Self::Header(name) if name == ":path" => {
                scalars.any(|text| text == name)
                    || settings
                        .descendants()
                        .any(|value| value.get("query_parameter_mutations").is_some())
            }
            Self::Header(_) => scalars.any(|text| Self::from_header(text) == *self),
            Self::QueryParameter(name) | Self::FilterState(name) => {
                scalars.any(|text| text == name)
            }
            Self::ClientAddress => false,
        }
    }
}

/// Formats `value` independently of its syntax, its key order and the case style of its keys.
fn format_canonical(value: Yaml) -> String {
    let mut text = String::new();
    let mut stack = vec![(String::new(), value)];
    while let Some((key, value)) = stack.pop() {
        let mut children: Vec<_> = value
            .entries()
            .map(|(key, child)| (key.replace('_', "").to_lowercase(), child))
            .chain(value.items().map(|item| (String::new(), item)))
            .collect();
        children.sort_by(|a, b| a.0.cmp(&b.0));
        text += &format!("{key:?}:{:?}/{} ", value.as_str(), children.len());
        stack.extend(children);
    }
    text
}

/// Returns the field `name` of `message`, or `None` if it is absent or in `DISABLED_VALUES`.
fn get_enabled_field<'a>(message: Yaml<'a>, name: &str) -> Option<Yaml<'a>> {
    const DISABLED_VALUES: [&str; 5] =
        ["", "false", "0", "keep_unchanged", "implementation_specific_default"];
    let is_disabled = |text: &str| DISABLED_VALUES.contains(&&*text.to_lowercase());
    message.get(name).filter(|value| !value.as_str().is_some_and(is_disabled))
}

fn build_step(line: usize, name: &str, definition: String) -> KeyStep {
    KeyStep { line, name: name.into(), definition, role: StepRole::Unapplied }
}

/// Collects the config steps that modify `inputs`.
struct StepCollector<'a> {
    inputs: &'a [HashInput],
    steps: Vec<KeyStep>,
}

impl StepCollector<'_> {
    /// Adds the steps among the fields of `message`.
    fn add_message(&mut self, message: Yaml) {
        let mut add_step = |name: &str, value: Yaml| {
            self.steps.push(build_step(value.line, name, format_canonical(value)));
        };
        for input in self.inputs {
            for name in input.list_fields() {
                get_enabled_field(message, name)
                    .into_iter()
                    .for_each(|value| add_step(name, value));
            }
            if let HashInput::QueryParameter(_) = input {
                // A rewrite keeps the query, but can add parameters before it.
                let has_query = |value: &Yaml| {
                    let text = value.get("substitution").unwrap_or(*value).as_str();
                    text.is_some_and(|text| text.contains('?'))
                };
                for name in PATH_FIELDS {
                    message
                        .get(name)
                        .filter(has_query)
                        .into_iter()
                        .for_each(|value| add_step(name, value));
                }
            }
            for name in ["request_headers_to_add", "request_headers_to_remove"] {
                for item in message.get_list(name) {
                    if input.is_named_in(item.get_path(&["header", "key"]).unwrap_or(item)) {
                        add_step(name, item);
                    }
                }
            }
        }
        for name in ["http_filters", "early_header_mutation_extensions"] {
            for filter in message.get_list(name) {
                self.add_filter(filter.get_str("name"), filter);
            }
        }
        for (name, filter) in
            message.get("typed_per_filter_config").into_iter().flat_map(Yaml::entries)
        {
            self.add_filter(name, filter);
        }
    }

    /// Adds `filter` if it runs code, calls a service that can edit a request, or names an input.
    fn add_filter(&mut self, name: &str, filter: Yaml) {
        let settings = filter.get("typed_config").unwrap_or(filter);
        let has_kind = |kind: &&&str| {
            settings.get_str("@type").split('.').chain(name.split('.')).any(|word| word == **kind)
        };
        let is_named = self.inputs.iter().any(|input| input.is_named_in(settings));
        let reads_request = self.inputs.iter().any(|input| *input != HashInput::ClientAddress);
        let (kind, definition) = if let Some(kind) = SCRIPT_FILTERS.iter().find(has_kind) {
            (*kind, format_canonical(settings))
        } else if let Some(kind) = EXTERNAL_FILTERS.iter().find(has_kind) {
            (*kind, if is_named { format_canonical(settings) } else { String::new() })
        } else if is_named {
            let kind = settings.get_str("@type").rsplit('.').nth(2).unwrap_or("http_filters");
            (kind, format_canonical(settings))
        } else {
            return;
        };
        if reads_request {
            self.steps.push(build_step(filter.line, kind, definition));
        }
    }

    /// Adds the steps of `host`'s routes for which `is_target` holds. If `has_several_keys`, each
    /// route's hash policy is a step too.
    fn add_virtual_host(
        &mut self,
        host: Yaml,
        is_target: &dyn Fn(Yaml) -> bool,
        has_several_keys: bool,
    ) {
        self.add_message(host);
        let mut earlier_matches: Vec<Yaml> = Vec::new();
        for route in host.get_list("routes") {
            let Some(action) = route.get("route").filter(|action| is_target(*action)) else {
                continue;
            };
            let first_step_index = self.steps.len();
            self.add_message(route);
            self.add_message(action);
            for cluster in action
                .get("weighted_clusters")
                .into_iter()
                .flat_map(|split| split.get_list("clusters"))
            {
                self.add_message(cluster);
            }
            if let Some(policy) = action.get("hash_policy").filter(|_| has_several_keys) {
                self.steps.push(build_step(policy.line, "hash_policy", format_canonical(policy)));
            }
            let Some(matcher) = route.get("match") else { continue };
            earlier_matches.push(matcher);
            if self.steps.len() > first_step_index {
                // The first matching route is used, so `overlapping` limits this route's scope.
                let overlapping =
                    earlier_matches.iter().filter(|other| can_overlap(**other, matcher));
                let scope: String = overlapping.map(|other| format_canonical(*other)).collect();
                self.steps[first_step_index..]
                    .iter_mut()
                    .for_each(|step| step.definition += &scope);
            }
        }
    }
}

/// Returns whether one path can satisfy the route matchers `a` and `b`.
fn can_overlap(a: Yaml, b: Yaml) -> bool {
    let [a, b] = [a, b].map(|matcher| {
        let path =
            ["prefix", "path", "path_separated_prefix"].iter().find_map(|key| matcher.get(key));
        path.and_then(Yaml::as_str).unwrap_or_default()
    });
    a.bytes().zip(b.bytes()).all(|(a, b)| a.eq_ignore_ascii_case(&b))
}

/// Returns the steps that modify `inputs` before the route actions and proxy filters that satisfy
/// `is_target`. `has_several_keys` is whether their hash policies differ.
pub(super) fn find_rewrite_steps(
    document: &YamlDocument,
    is_target: &dyn Fn(Yaml) -> bool,
    inputs: &[HashInput],
    has_several_keys: bool,
) -> Vec<KeyStep> {
    let contains_target = |value: &Yaml| value.descendants().any(is_target);
    let route_configs: Vec<_> = document
        .descendants()
        .filter(|value| value.get("virtual_hosts").is_some() && contains_target(value))
        .collect();
    let reaches_target = |value: &Yaml| {
        let mut names =
            value.descendants().filter_map(|child| child.get("route_config_name")?.as_str());
        contains_target(value)
            || names.any(|name| route_configs.iter().any(|config| config.get_str("name") == name))
    };

    let mut collector = StepCollector { inputs, steps: Vec::new() };
    for value in document.descendants() {
        if ["route_config", "rds"].iter().any(|key| value.get(key).is_some())
            && value.get("stat_prefix").or(value.get("http_filters")).is_some()
            && reaches_target(&value)
        {
            collector.add_message(value);
        }
        let is_proxy_protocol = |filter: &Yaml| {
            filter
                .descendants()
                .filter_map(Yaml::as_str)
                .any(|text| text.contains("proxy_protocol"))
        };
        if inputs.contains(&HashInput::ClientAddress)
            && let Some(filter) =
                value.get_list("listener_filters").into_iter().find(is_proxy_protocol)
            && reaches_target(&value)
        {
            collector.steps.push(build_step(filter.line, "proxy_protocol", String::new()));
        }
    }
    let first_route_step_index = collector.steps.len();
    for &config in &route_configs {
        collector.add_message(config);
        for host in config.get_list("virtual_hosts").into_iter().filter(contains_target) {
            collector.add_virtual_host(host, is_target, has_several_keys);
        }
    }
    // Route order matters only for overlapping routes, and each `definition` already encodes that.
    collector.steps[first_route_step_index..].sort_by(|a, b| a.definition.cmp(&b.definition));
    collector.steps
}

/// Returns the steps with which the `redis_proxy` `filter` edits keys for `cluster_name`.
pub(super) fn find_redis_steps(filter: Yaml, cluster_name: &str) -> Vec<KeyStep> {
    let Some(table) = filter.get("prefix_routes") else { return Vec::new() };
    let mut routes = table.get_list("routes");
    routes.extend(table.get("catch_all_route"));
    routes.retain(|route| route.get_str("cluster") == cluster_name);
    // Envoy uses longest-prefix matching, so the order of `routes` is irrelevant.
    routes.sort_by_key(|route| route.get_str("prefix"));
    let ignores_case = get_enabled_field(table, "case_insensitive").is_some();
    let mut steps = Vec::new();
    for route in &routes {
        let prefix = route.get_str("prefix");
        let prefixes = routes.iter().map(|other| other.get_str("prefix"));
        for name in ["remove_prefix", "key_formatter"] {
            let Some(value) = get_enabled_field(*route, name) else { continue };
            let scope: Vec<_> =
                prefixes.clone().filter(|other| other.starts_with(prefix)).collect();
            let definition = format!("{scope:?} {ignores_case} {}", format_canonical(value));
            steps.push(build_step(value.line, name, definition));
        }
    }
    steps
}
