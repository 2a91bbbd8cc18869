//! Parses nginx's combined log format, with optional extra fields.

use std::net::IpAddr;

use memchr::{memchr, memchr_iter, memrchr};

use super::request::{Escape, LogLine, LogRequest, Responder, parse_target};

pub(super) fn parse_line(line: &[u8]) -> LogLine<'_> {
    match parse_combined(line) {
        Some(line) => line,
        None if is_diagnostic_line(line.trim_ascii()) => LogLine::NonRequest,
        None => LogLine::WrongFormat,
    }
}

/// Returns whether `line` is error log or entrypoint script output, which container logs include.
fn is_diagnostic_line(line: &[u8]) -> bool {
    let has_date_prefix = matches!(line, [b'2', _, _, _, b'/', _, _, b'/', _, _, b' ', ..]);
    let is_from_script = line.split(|&byte| byte == b' ').next().unwrap_or(line).ends_with(b".sh:");
    line.is_empty() || has_date_prefix || is_from_script
}

/// Parses `CLIENT - USER [TIME] "REQUEST" STATUS BYTES "REFERER" "AGENT"`. Inner quotes are
/// escaped.
fn parse_combined(line: &[u8]) -> Option<LogLine<'_>> {
    let mut quotes = memchr_iter(b'"', line);
    let (open_quote, close_quote) = (quotes.next()?, quotes.next()?);
    let prefix = line[..open_quote].strip_suffix(b"] ")?;
    let client_fields = prefix[..memrchr(b'[', prefix)?].trim_ascii_end();
    // Parse `client_fields` from the right, since a host name or syslog header may precede them.
    let client = client_fields
        .rsplit(|&byte| byte == b' ')
        .skip(1)
        .skip_while(|token| *token != b"-")
        .nth(1)?;
    let Some(target) =
        parse_target(&line[open_quote + 1..close_quote]).and_then(extract_request_uri)
    else {
        return Some(LogLine::NonRequest);
    };
    let extra_fields = quotes.nth(3).map_or(&[][..], |end| &line[end + 1..]);
    let client = strip_file_prefix(client);
    Some(LogLine::Request(LogRequest {
        client,
        target: Some(target),
        size: line[close_quote..].split(|&byte| byte == b' ').nth(2),
        escape: Escape::Nginx,
        backend: None,
        responder: Responder::NotLogged,
        extra_fields,
    }))
}

/// Strips the `FILE:` prefix that `grep` adds when it searches several logs.
pub(super) fn strip_file_prefix(token: &[u8]) -> &[u8] {
    let is_ip =
        |token: &[u8]| str::from_utf8(token).is_ok_and(|token| token.parse::<IpAddr>().is_ok());
    match memchr(b':', token) {
        Some(colon_index) if !is_ip(token) && is_ip(&token[colon_index + 1..]) => {
            &token[colon_index + 1..]
        }
        _ => token,
    }
}

/// Returns `$request_uri`, which omits the scheme and host of an absolute `target`.
pub(super) fn extract_request_uri(target: &[u8]) -> Option<&[u8]> {
    if target.starts_with(b"/") {
        return Some(target);
    }
    let rest = target[memchr(b':', target)?..].strip_prefix(b"://")?;
    Some(memchr::memchr2(b'/', b'?', rest).map_or(b"/", |start| &rest[start..]))
}

/// Normalises `path` as nginx does for `$uri`.
pub(super) fn normalise_path(path: &[u8]) -> Vec<u8> {
    let decoded_path: Vec<u8> = percent_encoding::percent_decode(path).collect();
    let mut normalised_path = vec![b'/'];
    let mut ends_in_name = false;
    for segment in decoded_path.split(|&byte| byte == b'/') {
        ends_in_name = !matches!(segment, b"" | b"." | b"..");
        if ends_in_name {
            normalised_path.extend_from_slice(segment);
            normalised_path.push(b'/');
        } else if segment == b".." && normalised_path.len() > 1 {
            normalised_path.pop();
            normalised_path.truncate(memrchr(b'/', &normalised_path).unwrap_or(0) + 1);
        }
    }
    if ends_in_name {
        normalised_path.pop();
    }
    normalised_path
}

#[cfg(test)]
mod tests {
    use super::normalise_path;

    #[test]
    fn path_normalisation_matches_nginx() {
        for (path, expected) in [
            ("/", "/"),
            ("/a//b/", "/a/b/"),
            ("/a/./b/../c", "/a/c"),
            ("/a/b/..", "/a/"),
            ("/a%20b%2Fc", "/a b/c"),
        ] {
            assert_eq!(normalise_path(path.as_bytes()), expected.as_bytes());
        }
    }
}
