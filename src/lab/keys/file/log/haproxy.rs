//! HAProxy's HTTP and TCP logs, with or without a syslog header.

use memchr::{memchr, memchr_iter, memchr2, memrchr};

use super::nginx;
use super::request::{Escape, LogLine, LogRequest, Responder, parse_target};

pub(super) fn parse_line(line: &[u8]) -> LogLine<'_> {
    if line.starts_with(b"{\"") {
        return LogLine::WrongFormat;
    }
    // A syslog header also contains brackets, so try each `[`.
    match memchr_iter(b'[', line).find_map(|bracket_index| parse_request(line, bracket_index)) {
        Some(request) => LogLine::Request(request),
        None if matches!(nginx::parse_line(line), LogLine::Request(_)) => LogLine::WrongFormat,
        // The log also contains server state changes and handshake failures.
        None => LogLine::NonRequest,
    }
}

/// Returns whether `RETRIES` starts with `+` in the field `ACTIVE/FRONTEND/BACKEND/SERVER/RETRIES`,
/// which precedes the captured headers and the request.
fn is_redispatched(fields: &[u8]) -> bool {
    let fields = &fields[..memchr2(b'"', b'{', fields).unwrap_or(fields.len())];
    let is_marked = |field: &[u8]| {
        field.iter().all(|byte| b"0123456789/+".contains(byte))
            && matches!(field.split(|&byte| byte == b'/').nth(4), Some([b'+', ..]))
    };
    memchr(b'+', fields).is_some() && fields.split(|&byte| byte == b' ').any(is_marked)
}

/// Parses `CLIENT:PORT [TIME] FRONTEND BACKEND/SERVER TIMERS ... "REQUEST"`, with `[` at
/// `bracket_index`.
fn parse_request(line: &[u8], bracket_index: usize) -> Option<LogRequest<'_>> {
    let peer = line[..bracket_index].strip_suffix(b" ")?.rsplit(|&byte| byte == b' ').next()?;
    let client = &peer[..memrchr(b':', peer)?];
    let mut fields = line[bracket_index..].splitn(5, |&byte| byte == b' ');
    let (time, _frontend, backend_and_server) = (fields.next()?, fields.next()?, fields.next()?);
    let (timers, rest) = (fields.next()?, fields.next()?);
    if !time.ends_with(b"]") || !timers.contains(&b'/') {
        return None;
    }
    let slash_index = memchr(b'/', backend_and_server)?;
    // `<NOSRV>`, `<STATS>`, `<CACHE>` and similar values are not servers.
    let server = &backend_and_server[slash_index + 1..];
    let responder = if server.starts_with(b"<") {
        Responder::OutsidePool
    } else if is_redispatched(rest) {
        Responder::Redispatched(server)
    } else {
        Responder::Server(server)
    };
    // Quotes in captured headers and in the request are escaped.
    let target = rest.split(|&byte| byte == b'"').nth(1).and_then(parse_target);
    // The HTTP format has five timers, then the status. The TCP format has three, and no status.
    let has_status = memchr_iter(b'/', timers).count() > 2;
    Some(LogRequest {
        client,
        target,
        size: rest.split(|&byte| byte == b' ').nth(has_status.into()),
        escape: Escape::Haproxy,
        backend: Some(&backend_and_server[..slash_index]),
        responder,
        extra_fields: b"",
    })
}
