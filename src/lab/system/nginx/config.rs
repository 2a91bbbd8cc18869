//! Parser for an nginx `upstream` block, in `http`, in `stream` or at the top level.

use super::derivation::record_key_steps;
use super::includes::{DirectiveTree, ScopedDirective};
use super::routes::parse_pass_host;
use super::rule::ENTRY;
use super::servers::{build_cluster, is_host_name, normalize_address, parse_server};
use super::syntax::{self, Directive};
use crate::hashing::cluster::Cluster;
use crate::hashing::cluster::validation::{PLACEHOLDER_ERROR, TEMPLATE_MARKER};
use crate::hashing::scheme::Spec;
use crate::lab::input::setting::check_no_template_marker;
use crate::lab::keys::NginxLogFormat;
use crate::lab::system::hashed::{Hashed, LogField};
use crate::lab::system::parse_context::{
    ConfigParser, OTHER_SCHEME_HINT, ParseContext, unknown_keyword_error, unsupported_setting_error,
};
use crate::util::error::{Result, bail, invalid};
use crate::util::format::format_list;

pub(crate) const READER: ConfigParser =
    ConfigParser { name: "nginx", detect_format: is_nginx_config, parse: parse_config };

const METHOD_OPTION_HINT: &str = "to study its servers under a rule that does, pass a scheme, such as --scheme nginx:method=consistent";

const HASHING_METHODS: &[&str] = &["hash", "ip_hash"];
const NON_HASHING_METHODS: &[&str] = &["least_conn", "least_time", "random", "fair"];

/// Methods after which nginx rejects a `backup` server.
const METHODS_WITHOUT_BACKUP: &[&str] = &["hash", "ip_hash", "random"];

/// Load balancing methods of third-party modules.
#[rustfmt::skip]
const THIRD_PARTY_METHODS: &[&str] = &[
    "balancer_by_lua_block", "balancer_by_lua_file", "consistent_hash", "session_sticky",
];

/// Directives that load the server list from an external source.
#[rustfmt::skip]
const EXTERNAL_SERVER_DIRECTIVES: &[&str] = &[
    "state", "upsync",
];

/// Session affinity directives, which override the hash at runtime.
#[rustfmt::skip]
const RUNTIME_DIRECTIVES: &[&str] = &[
    "sticky", "sticky_cookie_insert",
];

/// Directives that do not affect placement, including those of the common health check module.
#[rustfmt::skip]
const IGNORED_DIRECTIVES: &[&str] = &[
    "keepalive", "keepalive_requests", "keepalive_time", "keepalive_timeout", "ntlm", "queue",
    "resolver", "resolver_timeout", "zone", "check", "check_fastcgi_param",
    "check_http_expect_alive", "check_http_send", "check_keepalive_requests", "health_check",
];

fn is_nginx_config(text: &str) -> bool {
    let code = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    let mut directive_names = code
        .flat_map(|line| line.split([';', '{', '}']))
        .filter_map(|part| part.split_whitespace().next());
    text.contains('{')
        && text.contains(';')
        && directive_names
            .any(|word| ["upstream", "http", "stream", "events", "location"].contains(&word))
}

fn parse_config(text: &str, context: &mut ParseContext) -> Result<Cluster> {
    let directives = syntax::parse_directives(text)
        .or_else(|error| check_no_template_marker(text).and(Err(error)))?;
    let tree = DirectiveTree::new(text, &directives);
    let index = select_upstream(text, &directives, &tree, context)?;
    let upstream = &directives[index];
    let body = tree.expand_block(index)?;

    let mut servers = Vec::new();
    let mut backups = Vec::new();
    let mut method = None::<&Directive>;
    for &directive in &body {
        let line = directive.line;
        method = Some(directive).filter(|directive| is_method(&directive.words[0])).or(method);
        match &*directive.words[0] {
            "server" => {
                check_terminated(directive)?;
                match parse_server(directive, context)? {
                    Some(server) => servers.push(server),
                    None => {
                        check_backup_allowed(line, method)?;
                        backups.push(&directive.words[1]);
                    }
                }
            }
            name if RUNTIME_DIRECTIVES.contains(&name) => {
                context.record_run_time_setting(line, name)
            }
            name if EXTERNAL_SERVER_DIRECTIVES.contains(&name) => bail!(
                "line {line}: `{name}` loads the servers from an external source; replace it with `server` lines"
            ),
            name if IGNORED_DIRECTIVES.contains(&name) || is_method(name) => {
                check_terminated(directive)?
            }
            name => {
                let known_directives = [
                    &["server"],
                    HASHING_METHODS,
                    NON_HASHING_METHODS,
                    RUNTIME_DIRECTIVES,
                    IGNORED_DIRECTIVES,
                ];
                return Err(unknown_keyword_error(line, "directive", name, &known_directives));
            }
        }
    }
    if servers.is_empty() {
        bail!("line {}: this upstream has no servers that take keys", upstream.line);
    }
    if !backups.is_empty() {
        let backups = format_list(backups, 5);
        context.notes.push(format!("Each backup server takes no keys and is left out: {backups}."));
    }

    let spec_result = match method {
        Some(method) => parse_method(method, context),
        None => Err(invalid!(
            "line {}: this upstream uses round robin, and does not hash keys; {METHOD_OPTION_HINT}",
            upstream.line
        )),
    };
    let config = tree.flatten()?;
    if let Some(upstream) = config.iter().find(|item| item.directive.index == index) {
        record_log_settings(&config, upstream, context);
        if let (Some(method), Some(_)) = (method, &context.hashed) {
            let key = method.words.get(1).map_or("$remote_addr", String::as_str);
            record_key_steps(&tree, &config, upstream, key, context);
        }
    }
    let method_override = context.get_requested_option(ENTRY.name, "method");
    context
        .set_spec(spec_result, context.is_overridden(ENTRY.name) || method_override.is_some())?;
    let method = method_override.or(context.spec.as_ref().and_then(|spec| spec.option("method")));
    let is_ring =
        context.is_overridden(ENTRY.name) || method.is_none_or(|method| method == "consistent");
    build_cluster(&servers, is_ring, context)
}

/// Rejects the `backup` server on `line` if the preceding `method` does not support one.
fn check_backup_allowed(line: usize, method: Option<&Directive>) -> Result<()> {
    if let Some(Directive { words, line: method_line, .. }) = method
        && METHODS_WITHOUT_BACKUP.contains(&&*words[0])
    {
        bail!(
            "line {line}: nginx does not start with `backup` after `{}` (line {method_line}); \
             remove the server, or move it above that line",
            words[0]
        );
    }
    Ok(())
}

/// Records the `log_format` templates, and the addresses that requests are passed to directly.
fn record_log_settings(
    config: &[ScopedDirective],
    upstream: &ScopedDirective,
    context: &mut ParseContext,
) {
    for item in config.iter().filter(|item| item.shares_module(upstream)) {
        let words = &item.directive.words;
        if let [name, _, parameters @ ..] = &words[..]
            && name == "log_format"
        {
            let escape = parameters.first().and_then(|word| word.strip_prefix("escape="));
            let template = parameters[usize::from(escape.is_some())..].concat();
            // Ignore an invalid `template`, so that studies without a log still run.
            context.log_formats.extend(NginxLogFormat::new(&template, escape.unwrap_or("default")));
        }
        let host = parse_pass_host(words).filter(|host| !is_host_name(host));
        context.other_servers.extend(host.map(normalize_address));
    }
}

fn is_method(name: &str) -> bool {
    [HASHING_METHODS, NON_HASHING_METHODS, THIRD_PARTY_METHODS]
        .iter()
        .any(|names| names.contains(&name))
}

/// Rejects a directive that includes the next directive's tokens because of a missing `;`.
fn check_terminated(directive: &Directive) -> Result<()> {
    let is_keyword = |word: &String| word == "server" || HASHING_METHODS.contains(&word.as_str());
    // The first argument of `server` and `zone` is arbitrary text, and may equal a keyword.
    let skipped_argument_count = usize::from(["server", "zone"].contains(&&*directive.words[0]));
    if directive.words.iter().skip(1 + skipped_argument_count).any(is_keyword) {
        bail!("line {}: the directive does not end in `;`", directive.line);
    }
    Ok(())
}

/// Returns the index in `directives` of the selected upstream.
fn select_upstream(
    text: &str,
    directives: &[Directive],
    tree: &DirectiveTree,
    context: &mut ParseContext,
) -> Result<usize> {
    let is_upstream = |&index: &usize| {
        let Directive { words, has_block, .. } = &directives[index];
        *has_block && words.len() == 2 && words[0] == "upstream"
    };
    let upstreams: Vec<_> = (0..directives.len()).filter(is_upstream).collect();
    let get_name = |&index: &usize| &*directives[index].words[1];
    if !upstreams
        .iter()
        .any(|index| context.pool.is_none_or(|pool_name| pool_name == get_name(index)))
    {
        check_no_template_marker(text)?;
        let include = directives.iter().rfind(|directive| directive.words[0] == "include");
        if let Some(include) = include.filter(|include| {
            !tree.is_dump()
                && include.words.last().is_some_and(|path| !path.ends_with("mime.types"))
        }) {
            bail!(
                "line {}: the upstream may be behind this `include`; pass that file, or the output of `nginx -T`",
                include.line
            );
        }
    }
    let uses_hashing = |&index: &usize| {
        let body = tree.expand_block_if_possible(index);
        body.iter().any(|directive| directive.words[0].ends_with("hash"))
    };
    let selected_index = *context.select_pool("upstream", &upstreams, get_name, uses_hashing)?;
    let collect_addresses = |&index: &usize| {
        let body = tree.expand_block(index).unwrap_or_default();
        let lines = body.into_iter().filter(|directive| directive.words[0] == "server");
        lines.filter_map(|line| line.words.get(1)).map(|address| normalize_address(address))
    };
    let selected_addresses: Vec<_> = collect_addresses(&selected_index).collect();
    context.other_servers = upstreams.iter().flat_map(collect_addresses).collect();
    context.other_servers.retain(|server| !selected_addresses.contains(server));
    // `$upstream_addr` is the upstream's name if none of its servers is available.
    let other_names =
        upstreams.iter().map(get_name).filter(|&name| name != get_name(&selected_index));
    context.other_servers.extend(other_names.map(String::from));
    Ok(selected_index)
}

fn parse_method(method: &Directive, context: &mut ParseContext) -> Result<Spec> {
    let line = method.line;
    let spec = Spec::named(ENTRY.name);
    let words: Vec<_> = method.words.iter().map(String::as_str).collect();
    let (spec, key) = match words[..] {
        ["ip_hash"] => {
            context.hashed = Some(Hashed::from_client_address().with_config_text("ip_hash"));
            return Ok(spec.with("method", "ip-hash"));
        }
        ["hash", key] => (spec.with("method", "hash"), key),
        ["hash", key, "consistent"] => (spec, key),
        ["hash", _, word] => {
            return Err(unknown_keyword_error(line, "parameter", word, &[&["consistent"]]));
        }
        ["hash" | "ip_hash", ..] => {
            bail!("line {line}: write `ip_hash;`, `hash KEY;` or `hash KEY consistent;`")
        }
        _ if NON_HASHING_METHODS.contains(&words[0]) => {
            bail!("line {line}: `{}` does not hash keys; {METHOD_OPTION_HINT}", words[0])
        }
        _ => return Err(unsupported_setting_error(line, words[0], OTHER_SCHEME_HINT)),
    };
    if key.contains(TEMPLATE_MARKER) {
        bail!("line {line}: {PLACEHOLDER_ERROR}");
    }
    if !key.contains('$') {
        bail!(
            "line {line}: the key has no variable, so all requests go to one server; a variable starts with `$`"
        );
    }
    context.hashed = Some(parse_key_source(key).with_config_text(key));
    if parse_variable_name(key) == Some("binary_remote_addr") {
        return Ok(spec.with("key", "address"));
    }
    if key.contains("binary_remote_addr") {
        context
            .notes
            .push("Each key must hold the client's address as 4 or 16 bytes, not as text.".into());
    }
    Ok(spec)
}

/// Returns the variable name if `key` consists of exactly one variable.
fn parse_variable_name(key: &str) -> Option<&str> {
    let name = key.strip_prefix('$')?;
    let name = name.strip_circumfix('{', '}').unwrap_or(name);
    name.chars()
        .all(|character| character.is_ascii_alphanumeric() || character == '_')
        .then_some(name)
}

fn parse_key_source(key: &str) -> Hashed {
    let Some(name) = parse_variable_name(key) else {
        return Hashed::new(key.replace(['{', '}'], ""));
    };
    match name.split_once('_').unwrap_or((name, "")) {
        ("request", "uri") => Hashed::from_request_target(),
        ("remote", "addr") | ("binary", "remote_addr") => Hashed::from_client_address(),
        ("uri", "") | ("document", "uri") => {
            Hashed { log_field: Some(LogField::NormalPath), ..Hashed::new("$uri") }
        }
        ("http", header) => Hashed::from_header(&header.replace('_', "-")),
        ("arg", parameter) => Hashed::from_query_parameter(parameter),
        ("cookie", cookie) => Hashed::from_cookie(cookie),
        _ => Hashed::new(format!("${name}")),
    }
}
