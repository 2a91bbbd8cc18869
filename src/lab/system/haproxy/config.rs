//! Parser for an HAProxy `backend` or `listen` section, including inherited `defaults`.

use std::collections::hash_map::Entry;
use std::net::IpAddr;

use foldhash::HashMap;

use super::balance::{
    KEY_OPTION_HINT, is_hashing_method, parse_balance, parse_balance_factor, parse_hash_type,
};
use super::keywords::{
    BYPASS_SETTINGS, IGNORED_KEYWORDS, IGNORED_OPTIONS, MODELLED_KEYWORDS, PERSISTENCE_SETTINGS,
    RUNTIME_SETTINGS,
};
use super::rewrites::find_rewrite_steps;
use super::rule::ENTRY;
use super::sample::split_call;
use super::servers::{self, HaproxyServer};
use super::syntax::{ConfigLine, ConfigSection, HaproxyConfig};
use crate::hashing::cluster::{Cluster, address};
use crate::hashing::scheme::Spec;
use crate::lab::system::key_steps::StepRole;
use crate::lab::system::parse_context::{
    ConfigParser, OTHER_SCHEME_HINT, ParseContext, unknown_keyword_error, unsupported_setting_error,
};
use crate::util::error::{Result, bail};
use crate::util::format::format_list;

pub(crate) const READER: ConfigParser =
    ConfigParser { name: "haproxy", detect_format: is_haproxy_config, parse: parse_config };

fn is_haproxy_config(text: &str) -> bool {
    let has_keyword = |words: &[&str]| {
        text.lines()
            .filter_map(|line| line.split_whitespace().next())
            .any(|keyword| words.contains(&keyword))
    };
    has_keyword(&["backend", "listen", "frontend", "defaults", "global"])
        && has_keyword(&["balance", "hash-type", "server", "server-template", "bind", "mode"])
}

fn find_last_line<'a>(lines: &[&'a ConfigLine], keyword: &str) -> Option<&'a ConfigLine> {
    lines.iter().rfind(|line| line.words[0] == keyword).copied()
}

fn parse_config(text: &str, context: &mut ParseContext) -> Result<Cluster> {
    let config = HaproxyConfig::parse(text)?;
    let balance_lines = config.find_last_lines("balance");
    let has_servers = |section: &ConfigSection| {
        section.lines.iter().any(|line| ["server", "server-template"].contains(&&*line.words[0]))
    };
    let backends: Vec<_> = config.backends().filter(|backend| has_servers(backend)).collect();
    if backends.is_empty() {
        bail!("the config has no backend with servers");
    }
    let get_balance_line = |backend: &ConfigSection| balance_lines[backend.index];
    // `log-hash` is rejected, so its backend is a candidate only if no other backend hashes keys.
    let has_modelled_backend =
        backends.iter().any(|backend| get_balance_line(backend).is_some_and(is_hashing_method));
    let is_candidate = |line: &ConfigLine| {
        is_hashing_method(line) || !has_modelled_backend && line.words().get(1) == Some(&"log-hash")
    };
    let &backend = context.select_pool(
        "backend",
        &backends,
        |backend| backend.name(),
        |backend| get_balance_line(backend).is_some_and(is_candidate),
    )?;
    let lines = config.collect_lines(backend)?;
    for line in &lines {
        check_line(line, context)?;
    }

    let mut servers = servers::parse_servers(&lines, context)?;
    propagate_tracked_state(&config, backend, &mut servers, context)?;
    parse_scheme_spec(&config, backend, &lines, context)?;
    if context.spec.as_ref().and_then(|spec| spec.option("type")) == Some("map-based") {
        // The map is static, so `static_settings` do not affect it.
        let static_settings = ["slowstart", "hash-balance-factor"];
        context.run_time_settings.retain(|setting| !static_settings.contains(&&*setting.name));
    }
    set_default_hash_key(&mut servers, context);
    build_cluster(servers, context)
}

/// Rejects `line` if it is unknown or unsupported, and records it if it is a runtime setting.
fn check_line(line: &ConfigLine, context: &mut ParseContext) -> Result<()> {
    let line_number = line.number;
    let words = line.words();
    let (words, is_negated) = match &words[..] {
        ["no" | "default", rest @ ..] if !rest.is_empty() => (rest, true),
        tokens => (tokens, false),
    };
    let setting = match words {
        [keyword @ ("option" | "stick"), argument, ..] => format!("{keyword} {argument}"),
        _ => words[0].to_owned(),
    };
    let is_disabled = match words {
        ["hash-balance-factor", "0"] => true,
        ["hash-preserve-affinity", "always"] | ["load-server-state-from-file", "none"] => true,
        _ => is_negated,
    };
    let setting = setting.as_str();
    if RUNTIME_SETTINGS.contains(&setting) {
        if is_disabled {
            context.run_time_settings.retain(|recorded_setting| recorded_setting.name != setting);
        } else {
            context.record_run_time_setting(line_number, setting);
            if PERSISTENCE_SETTINGS.contains(&setting) {
                // The attributes that follow a cookie's name do not select a server.
                let words = if setting == "cookie" { &words[..words.len().min(2)] } else { words };
                context.record_step(line_number, setting, format!("{words:?}"), StepRole::Bypass);
            }
        }
    } else if BYPASS_SETTINGS.contains(&setting) {
        if !is_disabled && !context.is_overridden(ENTRY.name) {
            return Err(unsupported_setting_error(line_number, setting, OTHER_SCHEME_HINT));
        }
    } else if MODELLED_KEYWORDS.contains(&setting) {
        if let Some(condition_line) = line.condition_line {
            let suggestion = format!("keep only the branch that applies to line {line_number}");
            return Err(unsupported_setting_error(condition_line, ".if", &suggestion));
        }
    } else if let Some(option) = setting.strip_prefix("option ") {
        if !IGNORED_OPTIONS.contains(&option) {
            return Err(unknown_keyword_error(line_number, "option", option, &[IGNORED_OPTIONS]));
        }
    } else if !IGNORED_KEYWORDS.contains(&words[0]) {
        return Err(unknown_keyword_error(
            line_number,
            "keyword",
            words[0],
            &[MODELLED_KEYWORDS, RUNTIME_SETTINGS, IGNORED_KEYWORDS],
        ));
    }
    Ok(())
}

/// Stores the backend's scheme and hash key source in `context`.
fn parse_scheme_spec(
    config: &HaproxyConfig,
    backend: &ConfigSection,
    lines: &[&ConfigLine],
    context: &mut ParseContext,
) -> Result<()> {
    let is_overridden = context.is_overridden(ENTRY.name);
    let key_spec = parse_key_spec(config, backend, lines, context);
    context.set_spec(
        key_spec,
        is_overridden || context.get_requested_option(ENTRY.name, "key").is_some(),
    )?;
    // A user-specified `key` option overrides only the `balance` line, not `hash-type`.
    let spec = context.spec.take().unwrap_or(Spec::named(ENTRY.name));
    let spec = parse_hash_type(find_last_line(lines, "hash-type"), spec)
        .and_then(|spec| parse_balance_factor(find_last_line(lines, "hash-balance-factor"), spec));
    context.set_spec(spec, is_overridden)
}

fn parse_key_spec(
    config: &HaproxyConfig,
    backend: &ConfigSection,
    lines: &[&ConfigLine],
    context: &mut ParseContext,
) -> Result<Spec> {
    let Some(line) = find_last_line(lines, "balance") else {
        bail!(
            "line {}: `{}` has no `balance`, so it uses round robin and does not hash keys; {KEY_OPTION_HINT}",
            backend.header.number,
            backend.name()
        );
    };
    let has_key_override = context.get_requested_option(ENTRY.name, "key").is_some();
    let can_convert = !has_key_override && !context.is_overridden(ENTRY.name);
    let balance = parse_balance(line, Spec::named(ENTRY.name), can_convert)?;
    let is_http = match find_last_line(lines, "mode") {
        Some(mode) => mode.words()[1..] == ["http"],
        // A backend without `defaults` is a partial config, so `mode http` is assumed.
        None => backend.is_kind("backend") && !config.has_defaults(),
    };
    if balance.needs_http && !is_http {
        bail!(
            "line {}: this `balance` needs `mode http`, and without it HAProxy uses round robin; \
             add `mode http` to `{}`",
            line.number,
            backend.name()
        );
    }
    if balance.spec.option("key") == Some("unknown") && !has_key_override {
        context.notes.push(format!(
            "The sample of line {} may be text, a number or an address. To place keys, state which \
             with --scheme haproxy:key=whole, integer or address.",
            line.number
        ));
    }
    for step in find_rewrite_steps(config, backend, balance.attributes)? {
        // A rule can depend on any request attribute, so also report it as a runtime setting.
        if step.name.starts_with("http-request") || step.name.starts_with("tcp-request") {
            context.record_run_time_setting(step.line, &step.name);
        }
        context.record_key_step(step.line, &step.name, step.definition);
    }
    let role = if balance.applies_converters { StepRole::Applied } else { StepRole::Unapplied };
    for converter in balance.converters {
        context.record_step(line.number, split_call(converter).0, converter.into(), role);
    }
    context.hashed = Some(balance.key_source);
    Ok(balance.spec)
}

/// Marks as down each server that tracks a down server, directly or transitively.
fn propagate_tracked_state(
    config: &HaproxyConfig,
    backend: &ConfigSection,
    servers: &mut [HaproxyServer],
    context: &mut ParseContext,
) -> Result<()> {
    /// Maximum `track` chain length to follow. HAProxy rejects cycles, and real chains are shorter.
    const MAX_CHAIN_LENGTH: usize = 16;
    let sections: HashMap<_, _> =
        config.backends().map(|section| (section.name(), section)).collect();
    let mut servers_by_backend: HashMap<&str, HashMap<_, HaproxyServer>> = HashMap::default();
    for server in servers {
        let mut backend_name = backend.name();
        let mut target = server.track_target;
        for _ in 0..MAX_CHAIN_LENGTH {
            let Some(path) = target else { break };
            let name;
            (backend_name, name) = path.split_once('/').unwrap_or((backend_name, path));
            if let (Entry::Vacant(entry), Some(section)) =
                (servers_by_backend.entry(backend_name), sections.get(backend_name))
            {
                let backend_servers = servers::parse_servers(
                    &config.collect_lines(section)?,
                    &mut ParseContext::default(),
                )?;
                entry.insert(
                    backend_servers
                        .into_iter()
                        .map(|server| (server.node.name.clone(), server))
                        .collect(),
                );
            }
            let Some(tracked_server) = servers_by_backend
                .get(backend_name)
                .and_then(|backend_servers| backend_servers.get(name))
            else {
                context.record_run_time_setting(server.line, "track");
                break;
            };
            server.node.down |= tracked_server.node.down;
            target = tracked_server.track_target;
        }
    }
    Ok(())
}

/// Sets the scheme's `hash-key` to that of the last server, so that appended servers inherit it.
fn set_default_hash_key(servers: &mut [HaproxyServer], context: &mut ParseContext) {
    let default_hash_key = servers.last().map_or("id", |server| server.hash_key);
    for server in servers.iter_mut().filter(|server| server.hash_key != default_hash_key) {
        server.node.native_mut().hash_key = Some(server.hash_key.into());
    }
    if default_hash_key != "id" {
        context.spec = context.spec.take().map(|spec| spec.with("hash-key", default_hash_key));
    }
}

fn build_cluster(mut servers: Vec<HaproxyServer>, context: &mut ParseContext) -> Result<Cluster> {
    if let Some(template_server) = servers.iter().find(|server| server.is_from_template) {
        context.notes.push(format!(
            "Every server of the template on line {} is taken to have an address of its own; \
             if DNS returns fewer, write the servers out and mark the rest `disabled`.",
            template_server.line
        ));
    }
    let backups = servers.iter().filter(|server| server.is_backup).map(|server| &server.node.name);
    let backups = format_list(backups, 5);
    if !backups.is_empty()
        && servers.iter().all(|server| server.is_backup || !server.node.is_live())
    {
        bail!(
            "line {}: only backup servers are left, and ringlab does not model how they take over; \
             enable another server",
            servers[0].line
        );
    }
    if !backups.is_empty() {
        context
            .notes
            .push(format!("Backup servers take no keys, and are shown with weight 0: {backups}."));
    }

    let mut address_counts: HashMap<_, usize> = HashMap::default();
    for server in &servers {
        *address_counts.entry(server.node.address.clone()).or_default() += 1;
    }
    for server in &mut servers {
        // A backup server stays in the list because it consumes an ID.
        if server.is_backup {
            server.node.weight = 0.0;
        }
        // A resolver assigns distinct addresses to servers that share a host name.
        let is_host_name =
            |endpoint: &str| address::split_host_port(endpoint).0.parse::<IpAddr>().is_err();
        let is_shared_name = address_counts[&server.node.address] > 1
            && server.node.address.as_deref().is_some_and(is_host_name);
        if server.has_resolvers && is_shared_name {
            server.node.address = None;
        }
    }
    Cluster::from_lines(servers.into_iter().map(|server| (server.line, server.node)))
}
