//! Parser for twemproxy's YAML config.

use super::rule::ENTRY;
use crate::hashing::cluster::validation::check_no_placeholder;
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::scheme::Spec;
use crate::lab::input::setting::parse_u32;
use crate::lab::input::yaml::{Yaml, YamlDocument};
use crate::lab::system::hashkit::HASHES;
use crate::lab::system::parse_context::{
    ConfigParser, OTHER_SCHEME_HINT, ParseContext, unknown_keyword_error,
};
use crate::util::error::{ErrorContext, Result, bail};

pub(crate) const READER: ConfigParser =
    ConfigParser { name: "twemproxy", detect_format: is_twemproxy_config, parse: parse_config };

const MODELLED_SETTINGS: &[&str] =
    &["hash", "hash_tag", "distribution", "auto_eject_hosts", "servers"];

/// Pool settings that do not affect placement.
#[rustfmt::skip]
const IGNORED_SETTINGS: &[&str] = &[
    "listen", "client_connections", "timeout", "backlog", "tcpkeepalive", "reuseport", "preconnect",
    "redis", "redis_auth", "redis_db", "server_connections", "server_retry_timeout",
    "server_failure_limit",
];

fn is_twemproxy_config(text: &str) -> bool {
    let is_servers_key = |line: &str| {
        ["servers:", "\"servers\""].iter().any(|key| line.trim_start().starts_with(key))
    };
    text.lines().any(is_servers_key)
        || text.trim_start().starts_with('{') && text.contains("\"servers\"")
}

fn parse_config(text: &str, context: &mut ParseContext) -> Result<Cluster> {
    let document = YamlDocument::parse(text)?;
    let pools: Vec<_> = document
        .roots()
        .flat_map(Yaml::entries)
        .filter(|(_, pool)| pool.entries().any(|(key, _)| key == "servers"))
        .collect();
    if pools.is_empty()
        && let Some(servers) = document.descendants().find_map(|value| value.get("servers"))
    {
        bail!(
            "line {}: this is JSON or YAML in a format that ringlab does not read, since `servers` is \
             not directly under a pool's name as in twemproxy; write the servers one on each line, \
             and pass --scheme",
            servers.line
        );
    }
    let &(_, pool) = context.select_pool("twemproxy pool", &pools, |(name, _)| name, |_| true)?;
    context.set_spec(parse_scheme_spec(pool), context.is_overridden(ENTRY.name))?;

    let mut servers = Vec::new();
    for server in pool.get_list("servers") {
        let node = parse_server(server.as_str().unwrap_or_default()).at_line(server.line)?;
        servers.push((server.line, node));
    }
    if servers.is_empty() {
        bail!("line {}: the pool has no servers", pool.line);
    }
    Cluster::from_lines(servers)
}

fn parse_scheme_spec(pool: Yaml) -> Result<Spec> {
    for (key, value) in pool.entries() {
        if !MODELLED_SETTINGS.contains(&key) && !IGNORED_SETTINGS.contains(&key) {
            return Err(unknown_keyword_error(
                value.line,
                "setting",
                key,
                &[MODELLED_SETTINGS, IGNORED_SETTINGS],
            ));
        }
    }
    if let Some(setting) = pool.get("distribution")
        && setting.as_str() == Some("random")
    {
        bail!(
            "line {}: `distribution: random` does not hash keys; {OTHER_SCHEME_HINT}",
            setting.line
        );
    }
    let mut spec = Spec::named(ENTRY.name);
    let hash_names = HASHES.each_ref().map(|(name, _)| *name);
    for (key, choices) in [("hash", &hash_names[..]), ("distribution", &["ketama", "modula"])] {
        let Some(setting) = pool.get(key) else { continue };
        let value = pool.get_str(key);
        if !choices.contains(&value) {
            return Err(unknown_keyword_error(setting.line, key, value, &[choices]));
        }
        spec = spec.with(key, value);
    }
    if let Some(setting) = pool.get("hash_tag") {
        let tag = pool.get_str("hash_tag");
        check_no_placeholder(tag).at_line(setting.line)?;
        if tag.len() != 2 {
            bail!(
                "line {}: `hash_tag` must be two characters in quotes, such as \"{{}}\", got {} bytes",
                setting.line,
                tag.len()
            );
        }
        spec = spec.with("hash-tag", tag);
    }
    if pool.get_bool("auto_eject_hosts")? {
        spec = spec.with("eject", true);
    }
    Ok(spec)
}

fn parse_server(text: &str) -> Result<Node> {
    check_no_placeholder(text)?;
    let (location, alias) = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [location] => (location, None),
        [location, alias] => (location, Some(alias)),
        _ => ("", None),
    };
    let (address, weight) = location.rsplit_once(':').unwrap_or_default();
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if !has_port && !address.starts_with('/') {
        bail!("a server must be `host:port:weight`, with an optional alias after a space");
    }
    let mut node = Node::new(alias.unwrap_or(address)).at(address);
    node.weight = parse_u32("the weight", weight, 1..=i32::MAX as u32)?.into();
    if let Some(alias) = alias {
        node.native_mut().label = Some(alias.into());
    }
    Ok(node)
}
