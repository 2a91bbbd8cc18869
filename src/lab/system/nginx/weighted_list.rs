//! `hash KEY` and `ip_hash`. Each derives a sequence of hashes from the key. A hash modulo the
//! total weight selects a server by cumulative weight. A down server keeps its weight range, and a
//! key that selects it retries with the next hash.

use std::sync::LazyLock;

use super::listings::{MAX_TRIES, get_server_lines};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::{EmptyKeyPolicy, NOBODY, Placement, Shape, SlotTable};
use crate::hashing::scheme::{CostEstimate, DependsOn, Scheme};
use crate::lab::system::by_key::place_by_key;
use crate::util::byte_strings::Texts;
use crate::util::error::Result;

const CRC_BITS: u32 = 15;
const IP_MODULUS: u32 = 6271;
const IP_SEED: u32 = 89;
const IP_MULTIPLIER: u32 = 113;

/// The `server` lines in config order, each with the end of its cumulative weight range.
struct WeightedServerList(Vec<WeightRange>);

struct WeightRange {
    end: u64,
    /// Node index, or `None` if the line is marked down.
    node: Option<u32>,
}

impl WeightedServerList {
    fn new(cluster: &Cluster) -> Result<Self> {
        let mut lines = Vec::new();
        for (index, node) in (0..).zip(cluster.iter()) {
            lines.extend(get_server_lines(node)?.into_iter().map(|line| (index, line)));
        }
        lines.sort_by_key(|(_, line)| line.place);
        let mut ranges = Vec::new();
        let mut end = 0;
        for (index, line) in lines {
            end += u64::from(line.weight);
            ranges.push(WeightRange { end, node: (!line.down).then_some(index) });
        }
        Ok(Self(ranges))
    }

    fn has_down_lines(&self) -> bool {
        self.0.iter().any(|range| range.node.is_none())
    }

    /// Returns the first live server selected by `hashes`, trying at most [`MAX_TRIES`] values.
    fn select_server(&self, hashes: impl IntoIterator<Item = u32>) -> u32 {
        let total_weight = self.0.last().map_or(1, |last_range| last_range.end);
        let find_server = |hash: u32| {
            let offset = u64::from(hash) % total_weight;
            self.0[self.0.partition_point(|range| range.end <= offset)].node
        };
        hashes.into_iter().take(MAX_TRIES).find_map(find_server).unwrap_or(NOBODY)
    }
}

/// `hash KEY`.
pub(super) struct PlainHash {
    pub part: KeyPart,
}

/// Returns bits 16 to 30 of the CRC-32 of `text`.
fn compute_truncated_crc(text: &[u8]) -> u32 {
    (crc32fast::hash(text) >> 16) & ((1 << CRC_BITS) - 1)
}

/// Yields the hash of each try. Retry `i`, from 1, adds the hash of `i` followed by `key`.
fn iter_retry_hashes(key: &[u8]) -> impl Iterator<Item = u32> {
    let mut hash = 0;
    (0..).map(move |retry: u32| {
        hash += match retry {
            0 => compute_truncated_crc(key),
            _ => compute_truncated_crc(&[retry.to_string().as_bytes(), key].concat()),
        };
        hash
    })
}

static TRUNCATED_CRC: LazyLock<Hash> =
    LazyLock::new(|| Hash::new("crc32", CRC_BITS, |key| compute_truncated_crc(key).into()));

impl Scheme for PlainHash {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(TRUNCATED_CRC.clone()).with_part(self.part).with_key_texts()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let servers = WeightedServerList::new(cluster)?;
        let placement = if servers.has_down_lines() {
            let size_bytes = size_of_val(&servers.0[..]);
            let find_holders = move |keys: Texts, holders: &mut [u64]| {
                for (holder, key) in holders.iter_mut().zip(keys.iter()) {
                    *holder = servers.select_server(iter_retry_hashes(key)).into();
                }
            };
            place_by_key(cluster, &self.key_map(), size_bytes, Box::new(find_holders))
        } else {
            let slots = (0..1 << CRC_BITS).map(|hash| servers.select_server([hash])).collect();
            Placement::new(cluster, self.key_map(), Shape::Table(SlotTable::modulo(slots)))
        };
        Ok(placement.with_empty_key(EmptyKeyPolicy::Unplaced))
    }

    fn estimate_cost(&self, _: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate { entry_count: (1 << CRC_BITS).into(), nanos_per_key: 1.0 })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }
}

/// `ip_hash`.
pub(super) struct IpHash;

/// Returns the hash state after one `ip_hash` pass over `bytes`, starting from `state`.
fn hash_address(state: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(state, |state, &byte| (IP_MULTIPLIER * state + u32::from(byte)) % IP_MODULUS)
}

/// The first hash, plus [`IP_MODULUS`] for IPv6. This value determines all retry hashes. It is
/// declared as 64 bits wide so that the exact share computation gives each value equal probability.
static IP_HASH: LazyLock<Hash> = LazyLock::new(|| {
    Hash::new("ip_hash", 64, |bytes| {
        let family_offset = if bytes.len() == 16 { IP_MODULUS } else { 0 };
        (hash_address(IP_SEED, bytes) + family_offset).into()
    })
});

/// Returns the hash sequence shared by all addresses of `length` bytes with this `first_hash`.
fn generate_ip_hashes(first_hash: u32, length: usize) -> impl Iterator<Item = u32> {
    // A pass is affine: `state * factor + increment`, where `increment` depends only on the address.
    let factor = hash_address(1, &[0; 16][..length]);
    let increment = (first_hash + IP_MODULUS - IP_SEED * factor % IP_MODULUS) % IP_MODULUS;
    std::iter::successors(Some(first_hash), move |state| {
        Some((state * factor + increment) % IP_MODULUS)
    })
}

impl Scheme for IpHash {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(IP_HASH.clone()).with_part(KeyPart::Network)
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let servers = WeightedServerList::new(cluster)?;
        let mut slots = Vec::new();
        for length in [3, 16] {
            slots.extend(
                (0..IP_MODULUS).map(|first_hash| {
                    servers.select_server(generate_ip_hashes(first_hash, length))
                }),
            );
        }
        Ok(Placement::new(cluster, self.key_map(), Shape::Table(SlotTable::modulo(slots))))
    }

    fn estimate_cost(&self, _: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate { entry_count: (2 * IP_MODULUS).into(), nanos_per_key: 1.0 })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }
}
