//! Extracts keys from access logs.

mod haproxy;
mod layout;
mod nginx;
mod request;
mod template;
mod upstream;

pub use request::LogField;
pub use template::NginxLogFormat;
pub(crate) use template::split_variable_name;

use self::layout::NginxLayout;
use self::request::{LogLine, LogRequest, Responder};
use self::upstream::ConfiguredServers;
use super::batch::KeyBatch;
use super::{KeyFormat, SizeSource};
use crate::hashing::key_map::KeyMap;
use crate::util::byte_strings::{TextBlock, Texts};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::grouping::collect_unique;

/// Options that select the requests of an access log and the field used as the key.
#[doc(alias = "LogOptions")]
#[derive(Clone, Debug, Default)]
pub struct LogReading {
    /// The request field that is used as the key.
    pub field: LogField,
    /// For HAProxy logs, the backend whose requests are counted. `None` selects all backends.
    pub backend: Option<String>,
    /// Addresses of the pool's servers, used to detect the upstream field in nginx logs.
    pub servers: Vec<String>,
    /// For nginx logs, the servers of other upstreams. Requests to them are not counted.
    pub other_servers: Vec<String>,
    /// For nginx logs, the config's `log_format` templates. A line that matches none is parsed as
    /// the combined format.
    pub formats: Vec<NginxLogFormat>,
}

/// Returns the log format that `line` matches, if any.
pub(super) fn detect_format(line: &[u8]) -> Option<KeyFormat> {
    if matches!(haproxy::parse_line(line), LogLine::Request(_)) {
        Some(KeyFormat::HaproxyLog)
    } else if matches!(nginx::parse_line(line), LogLine::Request(_)) {
        Some(KeyFormat::NginxLog)
    } else {
        None
    }
}

/// Converts the lines of one access log to keys.
pub(super) struct LogKeyParser<'a> {
    format: KeyFormat,
    options: &'a LogReading,
    sizes: SizeSource<'a>,
    servers: ConfiguredServers<'a>,
    /// The layout of an nginx log, as detected in the first batch with requests.
    nginx_layout: NginxLayout<'a>,
    has_requests: bool,
    has_keys: bool,
    target: Vec<u8>,
}

impl<'a> LogKeyParser<'a> {
    pub fn new(format: KeyFormat, options: &'a LogReading, sizes: SizeSource<'a>) -> Self {
        Self {
            format,
            options,
            sizes,
            servers: ConfiguredServers::new(options),
            nginx_layout: NginxLayout::default(),
            has_requests: false,
            has_keys: false,
            target: Vec::new(),
        }
    }

    pub fn add_lines(
        &mut self,
        lines: Texts,
        first_line_number: usize,
        batch: &mut KeyBatch,
    ) -> Result<()> {
        let is_nginx = self.format == KeyFormat::NginxLog;
        if is_nginx && !self.has_requests {
            let LogReading { formats, field, .. } = self.options;
            self.nginx_layout = NginxLayout::detect(lines, formats, *field, &self.servers)
                .at_line(first_line_number)?;
        }
        for (line_number, line) in (first_line_number..).zip(lines.iter()) {
            let parsed_line = if is_nginx {
                self.nginx_layout.parse_line(line)
            } else {
                haproxy::parse_line(line)
            };
            match parsed_line {
                LogLine::Request(request) => {
                    for _ in 0..parse_repeat_count(line).at_line(line_number)? {
                        self.add_request(&request, batch);
                    }
                    // `add_request` skips the requests of other pools.
                    let key_count = batch.keys.texts().len();
                    if batch.sizes.len() < key_count
                        && let Some(size) =
                            self.sizes.parse_logged_size(request.size).at_line(line_number)?
                    {
                        batch.sizes.resize(key_count, size);
                    }
                }
                LogLine::NonRequest => {}
                LogLine::WrongFormat => self.reject_foreign_line(line).at_line(line_number)?,
            }
        }
        Ok(())
    }

    fn reject_foreign_line(&self, line: &[u8]) -> Result<()> {
        match detect_format(line) {
            Some(detected_format) => {
                bail!("expected {} format; pass --key-format {detected_format}", self.format)
            }
            None if line.starts_with(b"{\"") => {
                bail!(
                    "detected JSON records; extract the log lines, for example with `jq -j .log`, \
                     or if nginx wrote them, add their `log_format` directive to the config"
                )
            }
            None => bail!(
                "expected nginx's combined format, which starts `CLIENT - USER [TIME] \"REQUEST\"`; \
                 for another format, add its `log_format` directive to the config"
            ),
        }
    }

    fn add_request(&mut self, request: &LogRequest, batch: &mut KeyBatch) {
        self.has_requests = true;
        let responder = match request.responder {
            Responder::UpstreamList(list) => self.servers.select_responder(list),
            responder => responder,
        };
        let backends = request.backend.zip(self.options.backend.as_ref());
        let is_other_backend =
            backends.is_some_and(|(actual, expected)| actual != expected.as_bytes());
        if is_other_backend || matches!(responder, Responder::OutsidePool) {
            batch.requests.outside_pool_count += 1;
            return;
        }
        if request.target.is_none() && self.options.field != LogField::Client {
            batch.requests.missing_target_count += 1;
            return;
        }
        self.has_keys = true;
        self.target.clear();
        request.escape.decode(request.target.unwrap_or_default(), &mut self.target);
        self.options.field.push_key(&self.target, request.client, &mut batch.keys);
        if let Responder::Redispatched(server) = responder {
            batch.requests.redispatch_servers.push(server);
        } else if let Responder::Server(server) = responder {
            batch.requests.servers.push(server);
            batch.requests.targets.push(&self.target);
            batch.requests.clients.push(request.client);
        }
    }

    /// Returns an error that states the cause if `has_keys` is false. Call at end of file.
    pub fn check_has_keys(&self) -> Result<()> {
        match (&self.options.backend, self.format) {
            _ if self.has_keys => Ok(()),
            (_, KeyFormat::HaproxyLog) if !self.has_requests => {
                bail!("no line matches HAProxy's `option httplog` request format")
            }
            _ if !self.has_requests => bail!("the log contains no requests"),
            (Some(backend), KeyFormat::HaproxyLog) => bail!(
                "no request with a URL reached a server of the backend `{backend}`; choose another with --pool"
            ),
            _ => bail!("no request with a URL reached a server of this pool"),
        }
    }
}

/// Returns `N` from rsyslog's `message repeated N` prefix in `line`, or 1 if there is none.
fn parse_repeat_count(line: &[u8]) -> Result<u64> {
    const REPEAT_MARKER: &[u8] = b"message repeated ";
    const MAX_REPEAT_COUNT: u64 = 100_000;
    let prefix = &line[..memchr::memchr(b'"', line).unwrap_or(line.len())];
    let Some(marker_index) =
        prefix.windows(REPEAT_MARKER.len()).position(|window| window == REPEAT_MARKER)
    else {
        return Ok(1);
    };
    let count = prefix[marker_index + REPEAT_MARKER.len()..].split(|&byte| byte == b' ').next();
    match count.and_then(|count| str::from_utf8(count).ok()?.parse().ok()) {
        Some(count @ ..=MAX_REPEAT_COUNT) => Ok(count),
        Some(_) => bail!("`message repeated` count must be at most {MAX_REPEAT_COUNT}"),
        None => Ok(1),
    }
}

/// Fails if any of `maps` cannot parse the log's `keys`. Unlike the `KeyMap` error, the message
/// omits the key.
pub(crate) fn check_log_keys(keys: Texts, field: LogField, maps: &[KeyMap]) -> Result<()> {
    for part in collect_unique(&maps.iter().map(KeyMap::part).collect::<Vec<_>>()) {
        let Some(template) = part.get_required_template() else { continue };
        if keys.iter().any(|key| part.with_part(key, |_| ()).is_err()) {
            bail!(
                "this scheme hashes keys of the form `{template}`, but the `{field}` field of a logged \
                 request has another form; pass another --key-field, or remove those requests"
            );
        }
    }
    Ok(())
}

impl LogField {
    /// Appends the key of a request to `keys`. `target` must already be unescaped.
    pub(crate) fn push_key(self, target: &[u8], client: &[u8], keys: &mut TextBlock) {
        let get_path = || &target[..memchr::memchr(b'?', target).unwrap_or(target.len())];
        match self {
            Self::Target => keys.push(target),
            Self::Path => keys.push(get_path()),
            Self::NormalPath => keys.push(&nginx::normalise_path(get_path())),
            Self::Client => keys.push(client),
        }
    }
}
