//! The parsed form of an access log line, shared by all log formats.

use std::fmt;
use std::str::FromStr;

use memchr::{memchr, memmem};

use crate::util::error::{Error, Result};
use crate::util::parse::parse_choice;

/// The field of a logged request that is used as the key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogField {
    /// The raw request target, including the query string.
    #[default]
    Target,
    /// The request target without the query string.
    Path,
    /// The normalised path, as in nginx's `$uri`: percent-decoded, without `//`, `.` and `..`.
    NormalPath,
    /// The client's address.
    Client,
}

const FIELDS: [(&str, LogField); 4] = [
    ("target", LogField::Target),
    ("path", LogField::Path),
    ("uri", LogField::NormalPath),
    ("client", LogField::Client),
];

impl FromStr for LogField {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        parse_choice("key field", name, &FIELDS)
    }
}

impl fmt::Display for LogField {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(FIELDS[*self as usize].0)
    }
}

pub(super) enum LogLine<'a> {
    Request(LogRequest<'a>),
    /// A valid line of this log format that is not a request.
    NonRequest,
    /// A line of another format.
    WrongFormat,
}

pub(super) struct LogRequest<'a> {
    pub client: &'a [u8],
    /// The escaped request target. `None` if the line is truncated or describes a TCP connection.
    pub target: Option<&'a [u8]>,
    /// The text of the response size in bytes, or `None` if the log format lacks it.
    pub size: Option<&'a [u8]>,
    pub escape: Escape,
    pub backend: Option<&'a [u8]>,
    pub responder: Responder<'a>,
    /// The fields that follow those of nginx's combined format.
    pub extra_fields: &'a [u8],
}

/// The component that responded to a request.
#[derive(Clone, Copy)]
pub(super) enum Responder<'a> {
    /// The first upstream server that the proxy tried.
    Server(&'a [u8]),
    /// The last server that HAProxy tried, after a different one failed.
    Redispatched(&'a [u8]),
    /// The value of nginx's `$upstream_addr`, which may list several servers of several pools.
    UpstreamList(&'a [u8]),
    /// Another pool, or the proxy itself.
    OutsidePool,
    NotLogged,
}

/// Extracts `TARGET` from `METHOD TARGET HTTP/1.1`.
pub(super) fn parse_target(request_line: &[u8]) -> Option<&[u8]> {
    let rest = &request_line[memchr(b' ', request_line)? + 1..];
    let end = memchr::memrchr(b' ', rest)?;
    rest[end..].starts_with(b" HTTP/").then(|| rest[..end].trim_ascii())
}

/// The encoding of special bytes in logged values.
#[derive(Clone, Copy, Debug)]
pub(super) enum Escape {
    /// `\xHH`.
    Nginx,
    /// `#HH`.
    Haproxy,
    /// nginx's `escape=json`: `\"`, `\\`, and control characters, which a valid target never has.
    Json,
    None,
}

impl Escape {
    /// Appends the decoded `text` to `output`.
    pub fn decode(self, text: &[u8], output: &mut Vec<u8>) {
        match self {
            Self::Nginx => decode_hex_escapes(text, b"\\x", output),
            Self::Haproxy => decode_hex_escapes(text, b"#", output),
            Self::Json => {
                let mut bytes = text.iter();
                while let Some(&byte) = bytes.next() {
                    output.push(if byte == b'\\' { *bytes.next().unwrap_or(&byte) } else { byte });
                }
            }
            Self::None => output.extend_from_slice(text),
        }
    }
}

/// Appends `text` to `output`, decoding each `escape_prefix` plus two hexadecimal digits to a byte.
fn decode_hex_escapes(mut text: &[u8], escape_prefix: &[u8], output: &mut Vec<u8>) {
    if memchr(escape_prefix[0], text).is_some() {
        while let Some(start) = memmem::find(text, escape_prefix) {
            let (literal, rest) = (&text[..start], &text[start + escape_prefix.len()..]);
            output.extend_from_slice(literal);
            let parse_digit = |index: usize| char::from(*rest.get(index)?).to_digit(16);
            if let (Some(high), Some(low)) = (parse_digit(0), parse_digit(1)) {
                output.push((16 * high + low) as u8);
                text = &rest[2..];
            } else {
                output.extend_from_slice(escape_prefix);
                text = rest;
            }
        }
    }
    output.extend_from_slice(text);
}
