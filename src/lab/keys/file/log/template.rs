//! Matches log lines against the template of an nginx `log_format` directive.

use memchr::{memchr, memchr_iter, memchr2};

use super::nginx::{extract_request_uri, strip_file_prefix};
use super::request::{Escape, LogRequest, Responder, parse_target};
use super::upstream::is_upstream_list;
use crate::util::error::Result;
use crate::util::parse::parse_choice;

/// Maximum number of candidate values tested per line, which bounds backtracking.
const MAX_MATCH_STEPS: u32 = 1000;

/// The compiled template of an nginx `log_format` directive.
#[derive(Clone, Debug)]
pub struct NginxLogFormat {
    escape: Escape,
    fields: Vec<TemplateField>,
}

/// A variable, and the literal text that follows it.
#[derive(Clone, Debug)]
struct TemplateField {
    kind: VariableKind,
    suffix: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum VariableKind {
    /// The text before the template, such as a syslog header.
    Header,
    Client,
    RequestLine,
    RequestUri,
    UpstreamAddress,
    /// The size of the response body.
    BodyBytes,
    /// The size of the response with its headers.
    ResponseBytes,
    Number,
    /// One number for each upstream attempt.
    NumberList,
    Text,
}

impl VariableKind {
    fn from_name(name: &str) -> Self {
        match name {
            "remote_addr" => Self::Client,
            "request" => Self::RequestLine,
            "request_uri" => Self::RequestUri,
            "upstream_addr" => Self::UpstreamAddress,
            "body_bytes_sent" => Self::BodyBytes,
            "bytes_sent" => Self::ResponseBytes,
            "status" | "request_length" | "request_time" | "msec" | "remote_port"
            | "server_port" | "connection" => Self::Number,
            "upstream_status"
            | "upstream_connect_time"
            | "upstream_header_time"
            | "upstream_response_time"
            | "upstream_response_length" => Self::NumberList,
            _ => Self::Text,
        }
    }
}

impl NginxLogFormat {
    /// Compiles `template`, the concatenated strings of a `log_format` directive. `escape` is the
    /// value of its `escape` parameter: `default`, `json` or `none`.
    pub fn new(template: &str, escape: &str) -> Result<Self> {
        let escapes = [("default", Escape::Nginx), ("json", Escape::Json), ("none", Escape::None)];
        let escape = parse_choice("`escape` value", escape, &escapes)?;
        let mut parts = template.trim_ascii().split('$');
        let mut field = TemplateField {
            kind: VariableKind::Header,
            suffix: parts.next().unwrap_or_default().into(),
        };
        let mut fields = Vec::new();
        for part in parts {
            let (name, suffix) = split_variable_name(part);
            let kind = VariableKind::from_name(&name.to_ascii_lowercase());
            if !field.suffix.is_empty() {
                fields.push(field.clone());
                field.kind = kind;
            } else if field.kind == VariableKind::Header {
                field.kind = kind;
            } else {
                // Adjacent variables have no boundary to split at.
                field.kind = VariableKind::Text;
            }
            field.suffix = suffix.into();
        }
        fields.push(field);
        Ok(Self { escape, fields })
    }

    fn has_variable(&self, kind: VariableKind) -> bool {
        self.fields.iter().any(|field| field.kind == kind)
    }

    pub(super) fn has_upstream_address(&self) -> bool {
        self.has_variable(VariableKind::UpstreamAddress)
    }

    pub(super) fn has_client(&self) -> bool {
        self.has_variable(VariableKind::Client)
    }

    pub(super) fn has_target(&self) -> bool {
        self.has_variable(VariableKind::RequestLine) || self.has_variable(VariableKind::RequestUri)
    }

    /// Returns the number of literal bytes, which ranks matching templates by specificity.
    pub(super) fn count_literal_bytes(&self) -> usize {
        self.fields.iter().map(|field| field.suffix.len()).sum()
    }

    /// Returns the request in `line`, or `None` if `line` does not match or its request is malformed.
    pub(super) fn parse_request<'a>(&self, line: &'a [u8]) -> Option<LogRequest<'a>> {
        let mut matcher = LineMatcher::new(self, false);
        matcher.match_fields(0, line.trim_ascii()).then_some(matcher.request)
    }

    /// Returns whether `line` matches with any text as its request, as nginx logs a bad request.
    pub(super) fn matches_any_request(&self, line: &[u8]) -> bool {
        LineMatcher::new(self, true).match_fields(0, line.trim_ascii())
    }
}

/// Splits `text`, which follows a `$`, into the variable's name and the remaining text.
pub(crate) fn split_variable_name(text: &str) -> (&str, &str) {
    let is_delimiter = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let braced_name = text.strip_prefix('{').and_then(|rest| rest.split_once('}'));
    braced_name.unwrap_or_else(|| text.split_at(text.find(is_delimiter).unwrap_or(text.len())))
}

/// A backtracking matcher that tries the shortest value of each variable first.
struct LineMatcher<'f, 'a> {
    format: &'f NginxLogFormat,
    allows_bad_request: bool,
    remaining_steps: u32,
    request: LogRequest<'a>,
}

impl<'f, 'a> LineMatcher<'f, 'a> {
    fn new(format: &'f NginxLogFormat, allows_bad_request: bool) -> Self {
        let request = LogRequest {
            client: b"",
            target: None,
            size: None,
            escape: format.escape,
            backend: None,
            responder: Responder::NotLogged,
            extra_fields: b"",
        };
        Self { format, allows_bad_request, remaining_steps: MAX_MATCH_STEPS, request }
    }

    /// Returns whether the fields from `index` on match all of `text`.
    fn match_fields(&mut self, index: usize, text: &'a [u8]) -> bool {
        let format = self.format;
        let suffix = &format.fields[index].suffix[..];
        let max_len = find_unescaped_quote(text, format.escape);
        if index + 1 == format.fields.len() {
            return text.strip_suffix(suffix).is_some_and(|value| {
                value.len() <= max_len && self.capture_value(index, value, suffix)
            });
        }
        for value_len in memchr_iter(suffix[0], &text[..text.len().min(max_len + 1)]) {
            if self.remaining_steps == 0 {
                return false;
            }
            self.remaining_steps -= 1;
            let (value, rest) = text.split_at(value_len);
            if rest.starts_with(suffix)
                && self.capture_value(index, value, rest)
                && self.match_fields(index + 1, &rest[suffix.len()..])
            {
                return true;
            }
        }
        false
    }

    /// Returns whether field `index` can have `value` before `rest`, and stores it in `request`.
    fn capture_value(&mut self, index: usize, value: &'a [u8], rest: &[u8]) -> bool {
        let consists_of = |bytes: &[u8]| value.iter().all(|byte| bytes.contains(byte));
        match self.format.fields[index].kind {
            VariableKind::Header => true,
            VariableKind::RequestLine | VariableKind::RequestUri if self.allows_bad_request => true,
            VariableKind::Client => {
                let token = value.rsplit(|&byte| byte == b' ').next().unwrap_or(value);
                self.request.client = strip_file_prefix(token);
                // A header can precede only the first field.
                (index == 0 || token == value) && memchr2(b'.', b':', token).is_some()
            }
            VariableKind::RequestLine => {
                self.request.target = parse_target(value).and_then(extract_request_uri);
                self.request.target.is_some() && value[0].is_ascii_uppercase()
            }
            VariableKind::RequestUri => {
                self.request.target = Some(value);
                matches!(value, [b'/' | b'?', ..]) && !value.contains(&b' ')
            }
            VariableKind::UpstreamAddress => {
                self.request.responder = Responder::UpstreamList(value);
                is_upstream_list(value, rest)
            }
            kind @ (VariableKind::BodyBytes | VariableKind::ResponseBytes) => {
                if kind == VariableKind::BodyBytes
                    || !self.format.has_variable(VariableKind::BodyBytes)
                {
                    self.request.size = Some(value);
                }
                consists_of(b"0123456789.-")
            }
            VariableKind::Number => consists_of(b"0123456789.-"),
            VariableKind::NumberList => consists_of(b"0123456789.-,: "),
            // `, ` continues a list, as in an unquoted `X-Forwarded-For`.
            VariableKind::Text => !(value.ends_with(b",") && rest.starts_with(b" ")),
        }
    }
}

/// Returns the index of the first quote that cannot be part of a value, or else `text.len()`.
fn find_unescaped_quote(text: &[u8], escape: Escape) -> usize {
    let is_unescaped = |&index: &usize| {
        text[..index].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0
    };
    let index = match escape {
        Escape::None => None,
        Escape::Json => memchr_iter(b'"', text).find(is_unescaped),
        Escape::Nginx | Escape::Haproxy => memchr(b'"', text),
    };
    index.unwrap_or(text.len())
}
