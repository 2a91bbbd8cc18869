//! Determines the layout of an nginx log: one of the config's `log_format` templates, or else the
//! combined format with a detected `$upstream_addr` field.

use std::cmp::Reverse;

use super::nginx;
use super::request::{LogField, LogLine, Responder};
use super::template::NginxLogFormat;
use super::upstream::{ConfiguredServers, FieldSample, UpstreamField};
use crate::util::byte_strings::Texts;
use crate::util::error::{Result, bail};

/// Number of lines that are searched for server addresses if no `UpstreamField` is detected.
const SEARCHED_LINE_COUNT: usize = 100;

#[derive(Default)]
pub(super) struct NginxLayout<'a> {
    /// The config's templates, best match first.
    formats: Vec<&'a NginxLogFormat>,
    /// Applies to lines that match none of `formats`.
    upstream_field: Option<UpstreamField>,
}

fn collect_extra_fields<'l>(lines: impl Iterator<Item = &'l [u8]>) -> Vec<&'l [u8]> {
    let get_extra_fields = |line| match nginx::parse_line(line) {
        LogLine::Request(request) => Some(request.extra_fields),
        _ => None,
    };
    lines.filter_map(get_extra_fields).collect()
}

/// A template's match score on a sample of lines. Fields are compared in declaration order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FormatScore {
    has_servers: bool,
    line_count: usize,
    /// Whether the template lacks `$upstream_addr`. Breaks ties if `has_servers` is `false`.
    expects_no_servers: bool,
    literal_byte_count: usize,
}

fn score_format(format: &NginxLogFormat, lines: Texts, servers: &ConfiguredServers) -> FormatScore {
    let mut sample = FieldSample::default();
    let mut line_count = 0;
    for request in lines.iter().filter_map(|line| format.parse_request(line)) {
        line_count += 1;
        if let Responder::UpstreamList(list) = request.responder {
            sample.add_value(list, servers);
        }
    }
    FormatScore {
        has_servers: sample.is_upstream(line_count, servers),
        line_count,
        expects_no_servers: !format.has_upstream_address(),
        literal_byte_count: format.count_literal_bytes(),
    }
}

impl<'a> NginxLayout<'a> {
    /// Detects the layout from a sample of `lines`. Only templates that contain `key_field` apply.
    pub fn detect(
        lines: Texts,
        formats: &'a [NginxLogFormat],
        key_field: LogField,
        servers: &ConfiguredServers,
    ) -> Result<Self> {
        let has_key = |format: &&NginxLogFormat| match key_field {
            LogField::Client => format.has_client(),
            _ => format.has_target(),
        };
        let (mut formats, keyless_formats): (Vec<_>, Vec<_>) = formats.iter().partition(has_key);
        // If `detected_field` is confirmed, discard the templates without `$upstream_addr`.
        let detected_field = UpstreamField::detect(&collect_extra_fields(lines.iter()), servers);
        if detected_field.is_some_and(|field| field.is_confirmed) {
            formats.retain(|format| format.has_upstream_address());
        }
        formats.sort_by_cached_key(|format| Reverse(score_format(format, lines, servers)));

        let is_unmatched =
            |line: &&[u8]| formats.iter().all(|format| format.parse_request(line).is_none());
        let unmatched_lines: Vec<_> = lines.iter().filter(is_unmatched).collect();
        let is_keyless = |line: &[u8]| {
            keyless_formats.iter().any(|format| format.parse_request(line).is_some())
                && matches!(nginx::parse_line(line), LogLine::WrongFormat)
        };
        if 2 * unmatched_lines.iter().filter(|line| is_keyless(line)).count() > lines.len() {
            let variable = if key_field == LogField::Client { "remote_addr" } else { "request" };
            bail!("the log's `log_format` does not contain the key; add `${variable}` to it");
        }
        let extra_fields = collect_extra_fields(unmatched_lines.into_iter());
        let upstream_field = UpstreamField::detect(&extra_fields, servers);
        let searched_lines = &extra_fields[..extra_fields.len().min(SEARCHED_LINE_COUNT)];
        let count_lines_with_servers =
            || searched_lines.iter().filter(|fields| servers.occurs_in(fields)).count();
        if upstream_field.is_none() && 4 * count_lines_with_servers() > searched_lines.len() {
            bail!(
                "the log contains the pool's servers, but `$upstream_addr` is not a separate field; \
                 add the log's `log_format` directive to the config"
            );
        }
        Ok(Self { formats, upstream_field })
    }

    pub fn parse_line<'l>(&self, line: &'l [u8]) -> LogLine<'l> {
        if let Some(request) = self.formats.iter().find_map(|format| format.parse_request(line)) {
            return LogLine::Request(request);
        }
        match (nginx::parse_line(line), self.upstream_field) {
            (LogLine::Request(mut request), Some(field)) => {
                request.responder = field.parse_responder(request.extra_fields);
                LogLine::Request(request)
            }
            (LogLine::WrongFormat, _)
                if self.formats.iter().any(|format| format.matches_any_request(line)) =>
            {
                LogLine::NonRequest
            }
            (parsed_line, _) => parsed_line,
        }
    }
}
