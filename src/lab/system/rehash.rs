//! Failover in memcached clients that keep a down server on the ring, and rehash its keys.

use super::by_key::place_by_key;
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Arcs, Lookup, Placement, Shape};
use crate::util::byte_strings::{TextBlock, Texts};

/// Retry `i`, from 0, hashes the decimal digits of `i` followed by the key. If every retry selects
/// a down server, the key maps to its primary.
#[derive(Clone, Copy)]
pub(super) struct RehashRule {
    pub max_retries: u32,
    /// Whether a retry's hash is added to the previous position. If `false`, it replaces it.
    pub is_cumulative: bool,
}

struct RehashingRing {
    rule: RehashRule,
    hash: Hash,
    ring: Arcs,
    down_flags: Vec<bool>,
}

impl RehashRule {
    /// Builds the placement of `cluster` on the 32-bit `ring` of all its servers, up or down.
    pub fn build_placement(self, cluster: &Cluster, key_map: KeyMap, ring: Arcs) -> Placement {
        let down_flags: Vec<_> = cluster.iter().map(|node| node.down).collect();
        if !down_flags.contains(&true) {
            return Placement::new(cluster, key_map, Shape::Arcs(ring));
        }
        let size_bytes = ring.bytes();
        let ring = RehashingRing { rule: self, hash: key_map.hash().clone(), ring, down_flags };
        let find_holders = move |keys: Texts, holders: &mut _| ring.find_holders(keys, holders);
        place_by_key(cluster, &key_map, size_bytes, Box::new(find_holders))
    }
}

impl RehashingRing {
    fn find_holders(&self, keys: Texts, holders: &mut [u64]) {
        let mut positions = vec![0; keys.len()];
        let mut servers = vec![0; keys.len()];
        self.hash.of_each(keys, 32, &mut positions);
        self.ring.holders(&positions, &mut servers);
        // The index and the latest position of each key that has no live server yet.
        let mut pending_keys = Vec::new();
        for (index, (holder, &server)) in holders.iter_mut().zip(&servers).enumerate() {
            *holder = server.into();
            if self.down_flags[server as usize] {
                pending_keys.push((index, positions[index] as u32));
            }
        }

        let mut retry_keys = TextBlock::default();
        for retry in 0..self.rule.max_retries {
            if pending_keys.is_empty() {
                return;
            }
            let prefix = retry.to_string();
            retry_keys.clear();
            for &(index, _) in &pending_keys {
                let start = retry_keys.bytes.len();
                retry_keys.bytes.extend_from_slice(prefix.as_bytes());
                retry_keys.bytes.extend_from_slice(keys.get(index));
                retry_keys.finish_string(start);
            }
            positions.truncate(pending_keys.len());
            servers.truncate(pending_keys.len());
            self.hash.of_each(retry_keys.texts(), 32, &mut positions);
            if self.rule.is_cumulative {
                for (position, (_, key_position)) in positions.iter_mut().zip(&mut pending_keys) {
                    *key_position = key_position.wrapping_add(*position as u32);
                    *position = (*key_position).into();
                }
            }
            self.ring.holders(&positions, &mut servers);
            let mut retry_servers = servers.iter();
            pending_keys.retain(|&(index, _)| {
                let live_server =
                    retry_servers.next().filter(|&&server| !self.down_flags[server as usize]);
                live_server.inspect(|&&server| holders[index] = server.into()).is_none()
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::hashing::hash::Hash;
    use crate::hashing::placement::{Lookup, Shape};
    use crate::test_support::{build_cluster, parse_scheme};
    use crate::util::byte_strings::TextBlock;

    #[test]
    fn block_of_keys_matches_retries_of_each_key() {
        let cluster = build_cluster(12);
        let degraded_cluster = cluster.map_nodes(|index, node| node.down = index != 3).unwrap();
        let keys: TextBlock = (0..200).map(|index: usize| format!("{index:0index$}")).collect();
        for (spec, hash, max_retries) in [("spymemcached", "md5", 6), ("dalli", "crc32", 19)] {
            let (scheme, hash) = (parse_scheme(spec).scheme, Hash::from_built_in_name(hash));
            let placement = scheme.place(&cluster).unwrap();
            let Shape::Arcs(ring) = placement.shape() else { panic!("{spec} is a ring") };
            let find_server = |key: &[u8]| {
                let mut position = hash.of(key) as u32;
                let primary = ring.primary(position.into());
                let mut server = primary;
                for retry in 0..max_retries {
                    if server != 3 {
                        let step = hash.of(&[retry.to_string().as_bytes(), key].concat()) as u32;
                        position = if spec == "dalli" { step } else { position.wrapping_add(step) };
                        server = ring.primary(position.into());
                    }
                }
                if server == 3 { server } else { primary }
            };
            let expected: Vec<_> = keys.texts().iter().map(find_server).collect();
            assert!(expected.iter().any(|&server| server != 3), "{spec} exhausts its retries");
            for degraded_placement in
                [scheme.place(&degraded_cluster), scheme.place_after(&placement, &degraded_cluster)]
            {
                let degraded_placement = degraded_placement.unwrap();
                let mut assigner = degraded_placement.assigner(0);
                assert_eq!(assigner.assign_keys(keys.texts()).unwrap(), expected, "{spec}");
            }
        }
    }
}
