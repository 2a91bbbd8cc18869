//! Server name parsing for memcached clients.

use crate::hashing::cluster::{Node, address};
use crate::util::error::{Result, bail};

const DEFAULT_PORT: u16 = 11211;

/// Rejects a node name of the form `host:port:weight`, as copied from a client's server list.
pub(super) fn check_has_no_weight(node: &Node) -> Result<()> {
    if let [weight, port, host] = node.name.rsplitn(3, ':').collect::<Vec<_>>()[..]
        && (!host.contains(':') || host.ends_with(']'))
        && !host.is_empty()
        && [weight, port].iter().all(|number| number.parse::<u32>().is_ok())
    {
        bail!(
            "`{}` looks like host:port:weight; name it {host}:{port} and set the weight separately",
            node.name
        );
    }
    Ok(())
}

/// Returns the host (without brackets) and port of `node`. The port defaults to 11211.
pub(super) fn parse_host_and_port(node: &Node) -> Result<(&str, u16)> {
    check_has_no_weight(node)?;
    let (host, port) = address::split_host_port(&node.name);
    Ok((host, port.unwrap_or(DEFAULT_PORT)))
}

/// Returns `host:port`, always with the port and never with brackets, or a Unix socket path.
pub(super) fn format_server_name(node: &Node) -> Result<String> {
    let (host, port) = parse_host_and_port(node)?;
    // An unbracketed name with colons may already be an IPv6 address followed by its port.
    let is_canonical = host.starts_with('/') || host.contains(':') && !node.name.starts_with('[');
    Ok(if is_canonical { host.into() } else { format!("{host}:{port}") })
}
