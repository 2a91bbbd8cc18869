//! Address normalization, so that addresses can be compared as strings.

use std::net::{IpAddr, SocketAddr};

/// Splits `host`, `host:port` or `[host]:port` into the host, without brackets, and the port.
pub(crate) fn split_host_port(address: &str) -> (&str, Option<u16>) {
    if let Some((host, rest)) = address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        return (host, rest.strip_prefix(':').and_then(|port| port.parse().ok()));
    }
    if let Some((host, port)) = address.split_once(':')
        && let Ok(port) = port.parse()
    {
        return (host, Some(port));
    }
    (address, None)
}

/// Formats `host` and `port` canonically: a lowercase host name or the shortest IP address form.
pub(crate) fn join_host_port(host: &str, port: Option<u16>) -> String {
    let host_name = host.trim_end_matches('.').to_lowercase();
    match (host.parse::<IpAddr>(), port) {
        (Ok(ip), Some(port)) => SocketAddr::new(ip.to_canonical(), port).to_string(),
        (Ok(ip), None) => ip.to_canonical().to_string(),
        (Err(_), Some(port)) => format!("{host_name}:{port}"),
        (Err(_), None) => host_name,
    }
}

/// Returns the canonical form of `address`. Socket paths, URLs and variables are unchanged.
pub(crate) fn normalise_address(address: &str) -> String {
    if address.contains(['/', '$']) {
        return address.into();
    }
    let (host, port) = split_host_port(address);
    join_host_port(host, port)
}

#[cfg(test)]
mod tests {
    use super::normalise_address;

    #[test]
    fn equivalent_addresses_normalise_to_one_form() {
        assert_eq!(normalise_address("Cache-1.Example.:080"), "cache-1.example:80");
        assert_eq!(normalise_address("[2001:DB8:0::7]:80"), "[2001:db8::7]:80");
        assert_eq!(normalise_address("[::ffff:192.0.2.1]:80"), "192.0.2.1:80");
        assert_eq!(normalise_address("2001:db8:0::7"), "2001:db8::7");
        assert_eq!(normalise_address("/run/App.sock"), "/run/App.sock");
    }
}
