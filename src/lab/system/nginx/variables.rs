//! The variables that each directive reads and writes.
//!
//! A name that starts with `*` is a pseudo-variable, for data flow that has no nginx variable.

use super::includes::ScopedDirective;
use super::routes::parse_internal_rewrite;
use crate::lab::keys::file::split_variable_name;

pub(super) const URI: &str = "uri";
const ARGS: &str = "args";
const CLIENT: &str = "remote_addr";
/// Written by a script that sets a request header whose name is not a literal.
pub(super) const ANY_HEADER: &str = "*header";
/// Written by a script whose code is not in the config, and which may assign any writable variable.
const ANY_WRITABLE: &str = "*writable";
/// The numbered captures of any regular expression.
const CAPTURES: &str = "*captures";

/// Blocks that compute their last argument from the preceding one.
pub(super) const MAP_DIRECTIVES: &[&str] = &["map", "geo", "split_clients", "keyval", "num_map"];

/// Prefixes of the Lua directives that run before the upstream is selected.
const LUA_PHASES: &[&str] =
    &["set_by_lua", "server_rewrite_by_lua", "rewrite_by_lua", "access_by_lua", "preread_by_lua"];

/// Name prefixes of nginx's built-in request variables.
#[rustfmt::skip]
const BUILT_IN_PREFIXES: &[&str] = &[
    "args", "connection", "content", "document", "hostname", "http", "https", "proxy", "realip",
    "remote", "request", "scheme", "server", "ssl", "uri",
];

pub(super) fn is_built_in(variable: &str) -> bool {
    variable.starts_with('*')
        || BUILT_IN_PREFIXES.contains(&variable.split('_').next().unwrap_or_default())
}

/// Returns the canonical name of the variable `name`.
fn normalize_variable(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    match &*name {
        "document_uri" | "request_filename" | "fastcgi_script_name" => URI,
        "query_string" | "is_args" => ARGS,
        "binary_remote_addr" | "remote_port" => CLIENT,
        "host" => "http_host",
        _ if name.starts_with("arg_") => ARGS,
        _ if name.starts_with("cookie_") => "http_cookie",
        _ if name.starts_with(|first: char| first.is_ascii_digit()) => CAPTURES,
        _ => &name,
    }
    .into()
}

/// Returns the variables that `word` references.
pub(super) fn list_variables(word: &str) -> impl Iterator<Item = String> {
    let names = word.split('$').skip(1).map(|text| split_variable_name(text).0);
    names.filter(|name| !name.is_empty()).map(normalize_variable)
}

fn format_header_variable(header: &str) -> String {
    format!("http_{}", header.trim().to_ascii_lowercase().replace('-', "_"))
}

/// The variables that one directive reads and writes.
#[derive(Default)]
pub(super) struct DataFlow {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

impl DataFlow {
    /// Analyzes `item`. `entries` has the words of each directive in its block.
    pub fn new(item: &ScopedDirective, entries: &[&[String]]) -> Self {
        let words = &item.directive.words[..];
        let (name, arguments) = (&*words[0], &words[1..]);
        let mut flow = Self::default();
        let all_words = || arguments.iter().chain(entries.iter().copied().flatten());
        flow.inputs.extend(all_words().flat_map(|word| list_variables(word)));
        let local_captures = format!("{CAPTURES} {:?} {:?}", item.server, item.location);
        let is_map = MAP_DIRECTIVES.contains(&name);
        // `map` and `rewrite` use the captures of their own regular expressions.
        if flow.inputs.extract_if(.., |input| input == CAPTURES).count() > 0
            && !is_map
            && name != "rewrite"
        {
            flow.inputs.push(local_captures.clone());
        }
        if ["location", "server_name", "if", "rewrite", "map"].contains(&name) {
            flow.outputs.extend(all_words().flat_map(|word| list_named_captures(word)));
            let pattern = if name == "rewrite" { arguments.first() } else { arguments.last() };
            if !is_map && pattern.is_some_and(|pattern| pattern.contains('(')) {
                flow.outputs.extend([CAPTURES.into(), local_captures]);
            }
        }
        if is_map {
            flow.add_definition(arguments.get(1).or(arguments.first()));
            flow.inputs.extend((name == "geo" && arguments.len() == 1).then(|| CLIENT.into()));
        } else if name.starts_with("geoip2") {
            entries.iter().for_each(|entry| flow.add_definition(entry.first()));
            flow.inputs.push(CLIENT.into());
        } else if name.starts_with("set") || name.ends_with("_set") || name == "js_var" {
            flow.add_definition(arguments.first());
        }
        if LUA_PHASES.iter().any(|phase| name.starts_with(phase)) {
            flow.add_lua_script(name, arguments);
        }
        flow.add_implicit_variables(words);
        flow
    }

    /// Moves the variable that `word` names from `inputs` to `outputs`.
    fn add_definition(&mut self, word: Option<&String>) {
        let Some(name) = word.and_then(|word| word.strip_prefix('$')) else { return };
        let variable = normalize_variable(split_variable_name(name).0);
        self.inputs.retain(|input| *input != variable);
        self.outputs.push(variable);
    }

    /// Adds the variables that `words` reads or writes without naming them.
    fn add_implicit_variables(&mut self, words: &[String]) {
        let last_word = words.last().map_or("", String::as_str);
        let (inputs, outputs): (&[&str], &[&str]) = match &*words[0] {
            "rewrite" => match parse_internal_rewrite(words) {
                Some(replacement) if replacement.contains('?') => (&[URI], &[URI, ARGS]),
                Some(_) => (&[URI], &[URI]),
                None => (&[], &[]),
            },
            "try_files" | "error_page" if last_word.starts_with(['/', '$']) => (&[], &[URI, ARGS]),
            "try_files" => (&[], &[URI]),
            "merge_slashes" if last_word == "off" => (&[], &[URI]),
            "location" => (&[URI], &[]),
            "server_name" => (&["http_host"], &["server_name"]),
            "root" | "alias" => (&[], &["document_root"]),
            "set_real_ip_from" | "real_ip_header" | "real_ip_recursive" => (&[], &[CLIENT]),
            "set" | "js_var" => (&[ANY_WRITABLE], &[]),
            "js_access" | "js_preread" => (&["*js"], &[ANY_WRITABLE]),
            "js_set" => (&["*js"], &[]),
            "js_import" | "js_path" => (&[], &["*js"]),
            "auth_request_set" => (&["*auth"], &[]),
            "auth_request" => (&[], &["*auth"]),
            "more_set_input_headers" | "more_clear_input_headers" => {
                for word in &words[1..] {
                    let header = word.split(':').next().unwrap_or_default();
                    let is_pattern = header.contains('*');
                    self.outputs.push(if is_pattern {
                        ANY_HEADER.into()
                    } else {
                        format_header_variable(header)
                    });
                }
                (&[], &[])
            }
            _ => (&[], &[]),
        };
        if words[0] == "real_ip_header" {
            self.inputs.push(format_header_variable(last_word));
        }
        self.inputs.extend(inputs.iter().map(|&input| input.into()));
        self.outputs.extend(outputs.iter().map(|&output| output.into()));
    }

    fn add_lua_script(&mut self, directive_name: &str, arguments: &[String]) {
        let script = arguments.join(" ").replace(' ', "");
        let is_file = directive_name.ends_with("_file");
        if is_file || script.contains("require") {
            self.outputs.push(ANY_WRITABLE.into());
        }
        if is_file && directive_name.contains("rewrite") {
            self.outputs.extend([URI.into(), ARGS.into()]);
        }
        for reference in arguments.iter().flat_map(|argument| argument.split("ngx.var").skip(1)) {
            let (name, rest) =
                split_variable_name(reference.trim_start_matches(['.', '[', '"', '\'']));
            let rest = rest.trim_start_matches(['"', '\'', ']', ' ']);
            match name {
                // `ngx.var` is aliased, so any variable may be assigned.
                "" => self.outputs.push(ANY_WRITABLE.into()),
                _ if rest.starts_with('=') && !rest.starts_with("==") => {
                    self.outputs.push(normalize_variable(name))
                }
                _ => self.inputs.push(normalize_variable(name)),
            }
        }
        for (function, variable) in
            [("set_uri(", URI), ("set_uri_args(", ARGS), ("ngx.exec(", URI), ("ngx.exec(", ARGS)]
        {
            self.outputs.extend(script.contains(function).then(|| variable.into()));
        }
        for call in
            ["set_header(", "clear_header("].iter().flat_map(|name| script.split(name).skip(1))
        {
            let header =
                call.strip_prefix(['"', '\'']).and_then(|rest| rest.split(['"', '\'']).next());
            self.outputs.push(header.map_or(ANY_HEADER.into(), format_header_variable));
        }
    }
}

/// Returns the names of the groups `(?<name>`, `(?P<name>` and `(?'name'` in `pattern`.
fn list_named_captures(pattern: &str) -> impl Iterator<Item = String> {
    pattern.split("(?").skip(1).filter_map(|group| {
        let rest = group.strip_prefix('P').unwrap_or(group).strip_prefix(['<', '\''])?;
        let name = split_variable_name(rest).0;
        (!name.is_empty()).then(|| normalize_variable(name))
    })
}
