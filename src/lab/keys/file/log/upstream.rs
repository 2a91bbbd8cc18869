//! Parses nginx's `$upstream_addr`, and distinguishes it from other fields that contain addresses,
//! such as `X-Forwarded-For`.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use foldhash::HashSet;
use memchr::{memchr, memchr2, memmem};

use super::LogReading;
use super::request::Responder;
use crate::hashing::cluster::address;

/// Separates the server groups of an internal redirect. Within a group, `, ` separates retries.
const GROUP_SEPARATOR: &[u8] = b" : ";

/// The start of Linux's default `ip_local_port_range`.
const MIN_EPHEMERAL_PORT: u16 = 32_768;

fn parse_socket_address(value: &[u8]) -> Option<SocketAddr> {
    str::from_utf8(value).ok()?.parse().ok()
}

fn is_address(value: &[u8]) -> bool {
    value.starts_with(b"unix:") || parse_socket_address(value).is_some()
}

fn is_ip_without_port(value: &[u8]) -> bool {
    str::from_utf8(value).is_ok_and(|value| value.parse::<IpAddr>().is_ok())
}

/// Returns the text of `list` before its first separator.
fn get_first_item(list: &[u8]) -> &[u8] {
    &list[..memchr2(b',', b' ', list).unwrap_or(list.len())]
}

/// Yields the first server that each group of `list` tried.
fn list_first_attempts(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let separators = memchr::memchr_iter(b' ', list)
        .filter(move |&index| list[index..].starts_with(GROUP_SEPARATOR));
    let group_starts = [0].into_iter().chain(separators.map(|index| index + GROUP_SEPARATOR.len()));
    group_starts.map(|start| get_first_item(&list[start..])).filter(|item| !item.is_empty())
}

/// Returns whether `value`, followed by `rest`, is a complete value of `$upstream_addr`.
pub(super) fn is_upstream_list(value: &[u8], rest: &[u8]) -> bool {
    let is_continued = rest.starts_with(GROUP_SEPARATOR)
        || rest.starts_with(b", ") && is_address(get_first_item(&rest[2..]))
        || value.ends_with(b" :") && is_address(get_first_item(rest.trim_ascii_start()));
    let mut expects_item = true;
    for token in value.split(|&byte| byte == b' ').filter(|token| !token.is_empty()) {
        let item = token.strip_suffix(b",").unwrap_or(token);
        // nginx logs the upstream's name if no server is available.
        let is_name = || memchr2(b':', b'[', item).is_none() && !is_ip_without_port(item);
        if token != b":" && !(expects_item && (is_address(item) || is_name())) {
            return false;
        }
        expects_item = token == b":" || item != token;
    }
    !is_continued && !value.ends_with(b",")
}

/// The addresses of the selected pool's servers, and of the config's other servers.
pub(super) struct ConfiguredServers<'a> {
    pool: HashSet<&'a [u8]>,
    others: HashSet<&'a [u8]>,
    ports: HashSet<u16>,
    /// The ports of servers with a host name, whose logged addresses are not in the config.
    named_host_ports: HashSet<u16>,
}

impl<'a> ConfiguredServers<'a> {
    pub fn new(options: &'a LogReading) -> Self {
        let (mut ports, mut named_host_ports) = (HashSet::default(), HashSet::default());
        for server in options.servers.iter().chain(&options.other_servers) {
            let (host, port) = address::split_host_port(server);
            ports.extend(port);
            named_host_ports.extend(port.filter(|_| host.parse::<IpAddr>().is_err()));
        }
        Self {
            pool: options.servers.iter().map(String::as_bytes).collect(),
            others: options.other_servers.iter().map(String::as_bytes).collect(),
            ports,
            named_host_ports,
        }
    }

    fn contains(&self, server: &[u8]) -> bool {
        self.pool.contains(server) || self.others.contains(server)
    }

    /// Returns whether `text` contains the address and port of a server of the pool.
    pub fn occurs_in(&self, text: &[u8]) -> bool {
        let mut addresses = self.pool.iter().filter(|server| is_address(server));
        addresses.any(|server| memmem::find(text, server).is_some())
    }

    /// Returns the first server of this pool that the `$upstream_addr` value `list` tried. An
    /// address that is not in the config is attributed to this pool.
    pub fn select_responder<'l>(&self, list: &'l [u8]) -> Responder<'l> {
        let mut responder = Responder::OutsidePool;
        for server in list_first_attempts(list) {
            if self.pool.contains(server) {
                return Responder::Server(server);
            }
            let is_resolved = matches!(responder, Responder::Server(_));
            if server != b"-" && !self.others.contains(server) && !is_resolved {
                responder = if is_address(server) {
                    Responder::Server(server)
                } else {
                    Responder::NotLogged
                };
            }
        }
        responder
    }
}

/// Statistics of one field's values in a sample of lines.
#[derive(Default)]
pub(super) struct FieldSample<'a> {
    /// Number of values that contain a configured server.
    pub server_count: usize,
    address_count: usize,
    port_match_count: usize,
    named_host_port_count: usize,
    ip_without_port_count: usize,
    /// Number of addresses with a public IPv4 host or an ephemeral port.
    client_like_count: usize,
    distinct_addresses: HashSet<&'a [u8]>,
}

impl<'a> FieldSample<'a> {
    pub fn add_value(&mut self, list: &'a [u8], servers: &ConfiguredServers) {
        let first_item = get_first_item(list);
        self.ip_without_port_count += usize::from(is_ip_without_port(first_item));
        if !is_address(first_item) {
            return;
        }
        self.address_count += 1;
        self.distinct_addresses.insert(first_item);
        self.server_count +=
            usize::from(list_first_attempts(list).any(|server| servers.contains(server)));
        if let Some(address) = parse_socket_address(first_item) {
            let port = address.port();
            let is_public =
                matches!(address.ip(), IpAddr::V4(ip) if !ip.is_private() && !ip.is_loopback());
            self.client_like_count += usize::from(is_public || port >= MIN_EPHEMERAL_PORT);
            self.port_match_count += usize::from(servers.ports.contains(&port));
            self.named_host_port_count += usize::from(servers.named_host_ports.contains(&port));
        }
    }

    /// Returns whether this field, sampled from `line_count` lines, is `$upstream_addr`. Unlike
    /// client addresses, upstream addresses have a port, and `distinct_count` is typically at most
    /// `address_count / 4` and at most 4 times the number of `servers` (or 16, if that is larger).
    pub fn is_upstream(&self, line_count: usize, servers: &ConfiguredServers) -> bool {
        let is_majority = |count: usize| 2 * count > self.address_count;
        let distinct_count = self.distinct_addresses.len();
        let are_few = distinct_count <= (4 * (servers.pool.len() + servers.others.len())).max(16);
        let are_recurring = 4 * distinct_count <= self.address_count;
        if self.address_count <= 10 * self.ip_without_port_count {
            false
        } else if is_majority(self.server_count) {
            true
        } else if self.server_count > 0 || is_majority(self.named_host_port_count) {
            are_few || are_recurring
        } else if is_majority(self.port_match_count) {
            2 * self.address_count > line_count && (are_few || are_recurring)
        } else {
            2 * self.address_count > line_count
                && are_few
                && are_recurring
                && !is_majority(self.client_like_count)
        }
    }
}

/// The index of a field in `LogRequest::extra_fields`, and whether the field is quoted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FieldPosition {
    index: usize,
    is_quoted: bool,
}

/// Returns the length of the first field of `text`, which may be a quoted string or a list.
fn measure_field(text: &[u8]) -> usize {
    let mut is_in_quotes = false;
    for (index, &byte) in text.iter().enumerate() {
        is_in_quotes ^= byte == b'"';
        if is_in_quotes || !b" \t|;".contains(&byte) {
            continue;
        }
        let (field, rest) = text.split_at(index);
        let is_next_item = field.ends_with(b",") && !get_first_item(&rest[1..]).contains(&b'=');
        if !(is_next_item || field.ends_with(b" :") || rest.starts_with(GROUP_SEPARATOR)) {
            return index;
        }
    }
    text.len()
}

/// Strips a `name=` or `name:` label, and enclosing quotes or brackets, from `field`.
fn extract_value(field: &[u8]) -> &[u8] {
    let is_label_byte = |byte: &&u8| byte.is_ascii_alphabetic() || b"_-\"".contains(byte);
    let value = match field.split_at(field.iter().take_while(is_label_byte).count()) {
        (_, [b'=', value @ ..]) => value,
        ([.., last], [b':', value @ ..]) if *last != b'"' && !field.contains(&b'/') => value,
        _ => field,
    };
    let value = value.strip_suffix(b",").unwrap_or(value);
    match value {
        [b'"', inner @ .., b'"']
        | [b'\'', inner @ .., b'\'']
        | [b'[', inner @ .., b']']
        | [b'(', inner @ .., b')']
        | [b'<', inner @ .., b'>']
        | [b'{', inner @ .., b'}'] => inner,
        _ => value,
    }
}

fn split_fields(mut text: &[u8]) -> impl Iterator<Item = (FieldPosition, &[u8])> {
    let fields = std::iter::from_fn(move || {
        let start = text.iter().position(|byte| !b" \t|;".contains(byte))?;
        let field;
        (field, text) = text[start..].split_at(measure_field(&text[start..]));
        Some(field)
    });
    fields.enumerate().map(|(index, field)| {
        (FieldPosition { index, is_quoted: memchr(b'"', field).is_some() }, extract_value(field))
    })
}

/// The field after those of the combined format that was detected as `$upstream_addr`.
#[derive(Clone, Copy)]
pub(super) struct UpstreamField {
    position: FieldPosition,
    /// Whether the field contains a configured server on more than half of the sampled lines.
    pub is_confirmed: bool,
}

impl UpstreamField {
    /// Detects the field from the `LogRequest::extra_fields` of a sample of `lines`.
    pub fn detect(lines: &[&[u8]], servers: &ConfiguredServers) -> Option<Self> {
        let mut samples = BTreeMap::<FieldPosition, FieldSample>::new();
        for (position, value) in lines.iter().flat_map(|line| split_fields(line)) {
            samples.entry(position).or_default().add_value(value, servers);
        }
        samples.retain(|_, sample| sample.is_upstream(lines.len(), servers));
        let (position, sample) = samples.into_iter().max_by_key(|(_, sample)| {
            (sample.server_count, sample.port_match_count, sample.address_count)
        })?;
        Some(Self { position, is_confirmed: 2 * sample.server_count > lines.len() })
    }

    pub fn parse_responder(self, extra_fields: &[u8]) -> Responder<'_> {
        match split_fields(extra_fields).nth(self.position.index) {
            Some((position, list)) if position == self.position => Responder::UpstreamList(list),
            _ => Responder::NotLogged,
        }
    }
}
