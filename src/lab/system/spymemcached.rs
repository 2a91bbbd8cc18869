//! spymemcached 2.12.3 with `KetamaConnectionFactory`: ketama's points, with the port always in
//! the label. A down server stays on the ring, and its keys are rehashed.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use super::rehash::RehashRule;
use super::weights::get_integer_weight;
use super::{hashkit, memcached};
use crate::hashing::cluster::{Cluster, Node, address};
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points, TieBreak};
use crate::hashing::placement::{Arcs, Placement};
use crate::hashing::scheme::ring_rule::RingRule;
use crate::hashing::scheme::{Capabilities, Entry, MinimalDisruption};
use crate::util::error::Result;

pub(crate) const ENTRY: Entry = Entry {
    name: "spymemcached",
    summary: "the Java memcached client, with KetamaConnectionFactory",
    option_specs: &[],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |_| Ok(Arc::new(Spymemcached)),
};

/// Points per server when no weight map is configured.
const POINTS_PER_SERVER: u32 = 160;
const REHASH_RULE: RehashRule = RehashRule { max_retries: 6, is_cumulative: true };

struct Spymemcached;

/// Formats `ip` as Java does, with IPv6 addresses bracketed and uncompressed.
fn format_java_address(ip: IpAddr) -> String {
    let format_uncompressed =
        |ip: Ipv6Addr| ip.segments().map(|group| format!("{group:x}")).join(":");
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{}]", format_uncompressed(ip)),
    }
}

/// Returns `ip:port`, or `host/ip:port` for a server configured by host name.
fn format_label(node: &Node) -> Result<Arc<str>> {
    let (host, port) = memcached::parse_host_and_port(node)?;
    if let Ok(ip) = host.parse() {
        return Ok(format!("{}:{port}", format_java_address(ip)).into());
    }
    if host.contains('/') && host.contains('[') {
        return Ok(node.name.clone());
    }
    let resolved_ip = node
        .address
        .as_deref()
        .and_then(|endpoint| address::split_host_port(endpoint).0.parse().ok());
    Ok(match resolved_ip {
        Some(ip) if !host.contains('/') => {
            format!("{host}/{}:{port}", format_java_address(ip)).into()
        }
        _ => format!("{host}:{port}").into(),
    })
}

impl RingRule for Spymemcached {
    fn build_key_map(&self) -> KeyMap {
        KeyMap::new(Hash::from_built_in_name("md5")).low_bits(32).with_key_texts()
    }

    fn tie_rule(&self) -> TieBreak {
        TieBreak::LastListed
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        let mut servers = Vec::new();
        for (index, node) in (0..).zip(cluster.iter()) {
            servers.push(PointSource::new(
                index,
                &format_label(node)?,
                get_integer_weight(node, u32::MAX)?.into(),
            ));
        }
        if servers.iter().any(|server| server.point_count != 1) {
            return Ok(hashkit::allocate_points(servers));
        }
        Ok(servers
            .into_iter()
            .map(|server| PointSource { point_count: POINTS_PER_SERVER, ..server })
            .collect())
    }

    fn write_positions(&self, cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        hashkit::write_md5_points(cluster, sources, positions);
    }

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        let ring = Arcs::from_successor_points(points);
        Ok(REHASH_RULE.build_placement(cluster, self.build_key_map(), ring))
    }

    fn rebuild_placement(&self, cluster: &Cluster, before: &Arcs) -> Result<Placement> {
        Ok(REHASH_RULE.build_placement(cluster, self.build_key_map(), before.clone()))
    }

    fn find_caveat(&self, _: Option<&Cluster>, cluster: &Cluster) -> Option<String> {
        let is_unresolved = |node: &&Node| {
            let is_ip_address = address::split_host_port(&node.name).0.parse::<IpAddr>().is_ok();
            !is_ip_address && format_label(node).is_ok_and(|label| !label.contains('/'))
        };
        let node = cluster.iter().find(is_unresolved)?;
        Some(format!(
            "`{}` is hashed as it is written, but spymemcached hashes a host name with its \
             address. For its placement, name the server host/ip:port or give it an `address`.",
            node.name
        ))
    }
}
