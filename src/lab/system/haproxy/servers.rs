//! Parser for a backend's `server`, `server-template` and `default-server` lines.

use std::net::IpAddr;

use super::keywords::{SERVER_FLAGS, SERVER_OPTIONS_WITH_VALUE};
use super::ring::{HASH_KEYS, MAX_WEIGHT};
use super::syntax::ConfigLine;
use crate::hashing::cluster::validation::{TEMPLATE_MARKER, check_no_placeholder};
use crate::hashing::cluster::{Node, address};
use crate::lab::input::setting::parse_u32;
use crate::lab::system::parse_context::{
    ParseContext, unknown_keyword_error, unsupported_setting_error,
};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::limits;

/// The settings of one server, or the `default-server` settings for subsequent servers.
#[derive(Clone)]
pub(super) struct HaproxyServer<'a> {
    pub line: usize,
    pub node: Node,
    pub is_backup: bool,
    pub hash_key: &'a str,
    /// The `track` target, as `[backend/]server`.
    pub track_target: Option<&'a str>,
    pub is_from_template: bool,
    pub has_resolvers: bool,
    has_health_check: bool,
    starts_down: bool,
    /// The comma-separated methods of `init-addr`.
    address_methods: &'a str,
}

/// Parses the servers in `lines`, in order, and records runtime settings in `context`.
pub(super) fn parse_servers<'a>(
    lines: &[&'a ConfigLine],
    context: &mut ParseContext,
) -> Result<Vec<HaproxyServer<'a>>> {
    let mut defaults = HaproxyServer {
        line: 0,
        node: Node::new(""),
        is_backup: false,
        hash_key: "id",
        track_target: None,
        is_from_template: false,
        has_resolvers: false,
        has_health_check: false,
        starts_down: false,
        address_methods: "last,libc",
    };
    let mut servers = Vec::new();
    for line in lines {
        let line_number = line.number;
        match line.words()[..] {
            ["default-server", ref options @ ..] => {
                defaults = defaults.with_options(options, line_number, context)?
            }
            ["server", name, address, ref options @ ..] => {
                let mut server =
                    defaults.with_options(options, line_number, context)?.with_name(name)?;
                server.node = server.node.at(&normalize_address(address).at_line(line_number)?);
                server.apply_address_methods(address, context);
                servers.push(server);
            }
            ["server-template", prefix, range, address, ref options @ ..] => {
                // `address` is validated but not stored: DNS assigns each server its own address.
                normalize_address(address).at_line(line_number)?;
                let template = defaults.with_options(options, line_number, context)?;
                let mut template = HaproxyServer { is_from_template: true, ..template };
                template.apply_address_methods(address, context);
                let (first_suffix, last_suffix) = range.split_once('-').unwrap_or(("1", range));
                let parse_suffix =
                    |text| parse_u32("a server's number", text, 0..=limits::NODES.max as u32);
                for suffix in parse_suffix(first_suffix).at_line(line_number)?
                    ..=parse_suffix(last_suffix).at_line(line_number)?
                {
                    servers.push(template.clone().with_name(&format!("{prefix}{suffix}"))?);
                    // Only the first server of a template gets its `id`.
                    if template.node.native().id.is_some() {
                        template.node.native_mut().id = None;
                    }
                }
                limits::NODES.check(servers.len() as f64).at_line(line_number)?;
            }
            ["server" | "server-template", ref rest @ ..] => {
                rest.iter().try_for_each(|word| check_no_placeholder(word)).at_line(line_number)?;
                bail!("line {line_number}: a server needs a name and an address");
            }
            _ => {}
        }
    }
    Ok(servers)
}

/// Normalizes a server address. An address with an HAProxy `${VARIABLE}` is returned unchanged.
fn normalize_address(address: &str) -> Result<String> {
    if address.contains('$') && !address.contains(TEMPLATE_MARKER) {
        return Ok(address.into());
    }
    check_no_placeholder(address)?;
    let is_family = |prefix: &str| !prefix.contains([':', '/']);
    let address = address
        .split_once('@')
        .filter(|(prefix, _)| is_family(prefix))
        .map_or(address, |(_, rest)| rest);
    // The last colon starts the port, even in an IPv6 address without brackets.
    if let Some((host, port)) = address.rsplit_once(':')
        && host.parse::<IpAddr>().is_ok()
    {
        if port.is_empty() {
            return Ok(host.into());
        } else if port.bytes().all(|digit| digit.is_ascii_digit()) {
            return Ok(address::join_host_port(
                host,
                Some(parse_u32("the port", port, 0..=65535)? as u16),
            ));
        }
    }
    Ok(address.into())
}

/// Returns whether the server address `address` has a host name, as opposed to an IP address or a
/// socket.
fn has_host_name(address: &str) -> bool {
    let (family, endpoint) = address.split_once('@').unwrap_or(("", address));
    let is_socket = endpoint.starts_with('/')
        || ["unix", "abns", "uxst", "uxdg", "fd", "sockpair", "rhttp"]
            .iter()
            .any(|prefix| family.starts_with(prefix));
    let host = endpoint.rsplit_once(':').map_or(endpoint, |(host, _)| host);
    let is_ip_address =
        ["", "*"].contains(&host) || host.contains(':') || host.parse::<IpAddr>().is_ok();
    !is_socket && !is_ip_address
}

impl<'a> HaproxyServer<'a> {
    fn with_options(
        &self,
        options: &[&'a str],
        line: usize,
        context: &mut ParseContext,
    ) -> Result<Self> {
        let mut server = Self { line, ..self.clone() };
        let mut words = options.iter().copied();
        while let Some(word) = words.next() {
            // `set-proxy-v2-tlv-fmt(<id>)` has an argument in its name.
            let option = word.split_once('(').map_or(word, |(name, _)| name);
            if SERVER_FLAGS.contains(&option) {
                server.set_flag(option, context);
            } else if SERVER_OPTIONS_WITH_VALUE.contains(&option) {
                let Some(value) = words.next() else {
                    bail!("line {line}: `{option}` needs a value")
                };
                server.set_value(option, value, context)?;
            } else if ["name", "from"].contains(&option) {
                let setting = if option == "name" { "default-server name" } else { "from" };
                let suggestion =
                    "write the inherited options, such as `weight`, on each `server` line";
                return Err(unsupported_setting_error(line, setting, suggestion));
            } else if word.starts_with('$') {
                bail!("line {line}: a variable may hide the server's options; expand it");
            } else {
                let known_options = [SERVER_FLAGS, SERVER_OPTIONS_WITH_VALUE];
                return Err(unknown_keyword_error(line, "server option", option, &known_options));
            }
        }
        Ok(server)
    }

    fn set_flag(&mut self, flag: &str, context: &mut ParseContext) {
        match flag {
            "disabled" | "enabled" => self.node.down = flag == "disabled",
            "backup" | "no-backup" => self.is_backup = flag == "backup",
            "check" | "no-check" => self.has_health_check = flag == "check",
            "agent-check" => context.record_run_time_setting(self.line, flag),
            _ => {}
        }
    }

    fn set_value(
        &mut self,
        option: &str,
        value: &'a str,
        context: &mut ParseContext,
    ) -> Result<()> {
        let line = self.line;
        let validate_choice = |choices: &[&str]| match choices.contains(&value) {
            true => Ok(value),
            false => Err(unknown_keyword_error(line, option, value, &[choices])),
        };
        match option {
            "weight" => {
                self.node.weight = parse_u32(option, value, 0..=MAX_WEIGHT).at_line(line)?.into();
            }
            "id" => {
                let id = parse_u32(option, value, 1..=i32::MAX as u32).at_line(line)?;
                self.node.native_mut().id = Some(id);
            }
            "guid" => {
                check_no_placeholder(value).at_line(line)?;
                self.node.native_mut().label = Some(value.into());
            }
            "hash-key" => self.hash_key = validate_choice(&HASH_KEYS.map(|(name, _)| name))?,
            "track" => self.track_target = Some(value),
            "init-state" => {
                self.starts_down =
                    validate_choice(&["none", "fully-up", "up", "down", "fully-down"])?
                        .ends_with("down");
                if self.starts_down {
                    context.record_run_time_setting(line, option);
                }
            }
            "resolvers" => {
                self.has_resolvers = true;
                context.record_run_time_setting(line, option);
            }
            "init-addr" => self.address_methods = value,
            "maxqueue" | "slowstart" if value.contains(|digit| !"0dhmsu".contains(digit)) => {
                context.record_run_time_setting(line, option)
            }
            _ => {}
        }
        Ok(())
    }

    /// Marks the server as down if `init-addr` leaves the host name in `address` unresolved.
    fn apply_address_methods(&mut self, address: &str, context: &mut ParseContext) {
        // With `resolvers`, the server gets its address soon after startup.
        if self.has_resolvers || !has_host_name(address) {
            return;
        }
        let mut settings = context.run_time_settings.iter();
        let has_state_file = settings.any(|setting| setting.name == "load-server-state-from-file");
        let mut methods =
            self.address_methods.split(',').filter(|&method| method != "last" || has_state_file);
        match methods.clone().position(|method| method == "none") {
            Some(0) if !address.contains('$') => self.node.down = true,
            Some(_) if methods.all(|method| method.parse::<IpAddr>().is_err()) => {
                context.record_run_time_setting(self.line, "init-addr");
            }
            _ => {}
        }
    }

    fn with_name(mut self, name: &str) -> Result<Self> {
        if self.starts_down && !self.has_health_check {
            bail!(
                "line {}: ringlab does not model `init-state` on a server without `check`; \
                 remove it, or use `disabled`",
                self.line
            );
        }
        self.node.down |= self.starts_down;
        self.node.name = name.into();
        Ok(self)
    }
}
