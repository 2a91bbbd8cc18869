//! Hash functions and ketama ring construction shared by libmemcached and twemproxy.

mod functions;

use std::sync::{Arc, LazyLock};

pub(super) use functions::HASHES;
use md5::{Digest, Md5};

use super::memcached::check_has_no_weight;
use super::weights::get_integer_weight;
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::PointSource;
use crate::hashing::scheme::ring_rule::hash_labels;
use crate::hashing::scheme::{OptionSpec, SchemeOptions};
use crate::hashing::template::Template;
use crate::util::error::Result;

pub(super) const EJECT: OptionSpec =
    OptionSpec::new("eject", "false", "remap a down node's keys, by rebuilding without it");
pub(super) static LABEL_TEMPLATE: LazyLock<Template> =
    LazyLock::new(|| Template::from_literal("{node}-{i}"));
const POINTS_PER_DIGEST: usize = 4;

/// Builds the key map selected by the `hash` option.
pub(super) fn build_key_map(options: &SchemeOptions) -> Result<KeyMap> {
    Ok(KeyMap::new(options.parse_choice("hash", &*HASHES)?).low_bits(32))
}

/// Returns the alias of `node`, or else its address with the default port omitted.
pub(super) fn format_label(node: &Node) -> Result<Arc<str>> {
    if let Some(alias) = &node.native().label {
        return Ok(alias.clone());
    }
    check_has_no_weight(node)?;
    // libmemcached uses port 0 for a Unix socket.
    if node.name.starts_with('/') && !node.name.ends_with(":0") {
        return Ok(format!("{}:0", node.name).into());
    }
    Ok(node.name.strip_suffix(":11211").map_or_else(|| node.name.clone(), Arc::from))
}

/// Returns a source per server, with its weight in `point_count`. Weight 0 is treated as 1. Down
/// servers are omitted if `eject` is set.
pub(super) fn collect_servers(
    cluster: &Cluster,
    eject: bool,
    format_label: fn(&Node) -> Result<Arc<str>>,
) -> Result<Vec<PointSource>> {
    let included_nodes = (0..).zip(cluster.iter()).filter(|(_, node)| !(eject && node.down));
    included_nodes
        .map(|(index, node)| {
            Ok(PointSource::new(
                index,
                &format_label(node)?,
                get_integer_weight(node, u32::MAX)?.max(1).into(),
            ))
        })
        .collect()
}

/// Replaces the weight in each server's `point_count` with its ketama point count.
pub(super) fn allocate_points(mut servers: Vec<PointSource>) -> Vec<PointSource> {
    let total_weight = PointSource::count_points(&servers) as f32;
    let server_count = servers.len() as f32;
    for server in &mut servers {
        // Matches libmemcached's `f32` operation order: 25 equal servers get 39 digests, not 40.
        let digest_count = server.point_count as f32 / total_weight * 160.0 / 4.0 * server_count;
        server.point_count = digest_count as u32 * POINTS_PER_DIGEST as u32;
    }
    servers
}

pub(super) fn write_md5_points(cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
    hash_labels(
        &LABEL_TEMPLATE,
        cluster,
        sources,
        POINTS_PER_DIGEST,
        positions,
        |labels, positions| {
            for (label, digest_positions) in
                labels.iter().zip(positions.as_chunks_mut::<POINTS_PER_DIGEST>().0)
            {
                for (position, word) in
                    digest_positions.iter_mut().zip(Md5::digest(label).as_chunks().0)
                {
                    *position = u32::from_le_bytes(*word).into();
                }
            }
        },
    );
}
