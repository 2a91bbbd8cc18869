//! The request attributes that HAProxy's expressions read and that its rules write.

use super::sample::split_call;

/// A request component, or associated connection or variable state.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Attribute {
    Path,
    Query,
    /// Whether the request target is a path or an absolute URI.
    TargetForm,
    Method,
    Source,
    Destination,
    Capture,
    /// A header, identified by its lower-case name. `None` matches every header.
    Header(Option<String>),
    /// A variable, identified by its name and scope. `None` matches every variable.
    Variable(Option<String>),
}

use Attribute::{Capture, Destination, Header, Method, Path, Query, Source, TargetForm, Variable};

impl Attribute {
    pub fn from_header(name: &str) -> Self {
        Header((!name.is_empty()).then(|| name.to_lowercase()))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Header(name), Header(other_name)) | (Variable(name), Variable(other_name)) => {
                name.is_none() || other_name.is_none() || name == other_name
            }
            _ => self == other,
        }
    }
}

/// Returns the attributes that Lua code can read and write.
fn list_all_attributes() -> Vec<Attribute> {
    vec![Path, Query, Method, Source, Destination, Header(None), Variable(None)]
}

/// Returns the attributes read by the sample fetches in `text`: an expression, a format string or a
/// condition token. A literal equal to a fetch name is a false positive, which can only add steps.
pub(super) fn list_read_attributes(text: &str) -> Vec<Attribute> {
    let is_separator = |character: char| !character.is_alphanumeric() && !"._-".contains(character);
    let mut attributes = Vec::new();
    let mut tokens = text.split_inclusive(is_separator).peekable();
    while let Some(token) = tokens.next() {
        let name = token.trim_end_matches(is_separator);
        let argument = tokens.peek().filter(|_| token.ends_with('('));
        let argument = argument.map_or("", |argument| argument.trim_end_matches(is_separator));
        if ["proc.", "sess.", "txn.", "req."].iter().any(|scope| name.starts_with(scope)) {
            attributes.push(Variable(Some(name.into())));
        }
        let name = name.strip_prefix("req.").unwrap_or(name);
        // Variants of a fetch have a suffix, as in `path_beg` and `hdr_ip`.
        attributes.extend(match name.split(['_', '.']).next().unwrap_or_default() {
            "path" | "HP" | "HPO" => vec![Path],
            "query" | "urlp" | "HQ" => vec![Query],
            "url" if name == "url_param" => vec![Query],
            "url" if ["url_dec", "url_enc"].contains(&name) => vec![],
            "pathq" => vec![Path, Query],
            "base" | "base32" => vec![Path, Attribute::from_header("host")],
            "url" | "HU" => vec![Path, Query, TargetForm, Attribute::from_header("host")],
            "url32" | "baseq" => vec![Path, Query, Attribute::from_header("host")],
            "hdr" | "fhdr" | "hdrs" => vec![Attribute::from_header(argument)],
            "cook" | "cookie" => vec![Attribute::from_header("cookie")],
            "http" if name.starts_with("http_auth") => {
                vec![Attribute::from_header("authorization")]
            }
            "method" | "METH" | "HM" => vec![Method],
            "src" | "ci" | "cp" => vec![Source],
            "dst" | "fi" | "fp" => vec![Destination],
            "capture" if name == "capture.req.hdr" => vec![Capture],
            "lua" => list_all_attributes(),
            _ => vec![],
        });
    }
    attributes
}

/// Returns the attributes written by the `http-request` or `tcp-request` `action`.
pub(super) fn list_action_writes(action: &str, arguments: &[&str]) -> Vec<Attribute> {
    let (name, call_arguments) = split_call(action);
    match name {
        "set-path" | "replace-path" => vec![Path],
        "set-query" => vec![Query],
        "set-pathq" | "replace-pathq" | "normalize-uri" => vec![Path, Query],
        // HAProxy keeps the `Host` header equal to the authority of an absolute URI.
        "set-uri" | "replace-uri" => vec![Path, Query, Attribute::from_header("host")],
        "del-header" if arguments.get(1) == Some(&"-m") => vec![Header(None)],
        "set-header" | "add-header" | "del-header" | "replace-header" | "replace-value" => {
            vec![Attribute::from_header(arguments.first().unwrap_or(&""))]
        }
        "set-headers-bin" | "add-headers-bin" | "del-headers-bin" => vec![Header(None)],
        "set-var" | "set-var-fmt" | "unset-var" | "do-resolve" => {
            vec![Variable(call_arguments.split(',').next().map(Into::into))]
        }
        "send-spoe-group" => vec![Variable(None)],
        "set-method" => vec![Method],
        "set-src" | "set-src-port" => vec![Source],
        "set-dst" | "set-dst-port" => vec![Destination],
        "expect-proxy" | "expect-netscaler-cip" => vec![Source, Destination],
        "capture" => vec![Capture],
        _ if name.starts_with("lua.") => list_all_attributes(),
        _ => vec![],
    }
}
