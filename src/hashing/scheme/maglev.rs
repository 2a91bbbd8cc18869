//! Maglev hashing.
//!
//! Source: Eisenbud et al., "Maglev: A Fast and Reliable Software Network Load Balancer" (2016).
//! Algorithm: in round-robin order, each node claims its most preferred free slot in a table of
//! prime size, so shares differ by at most one slot. A change remaps slightly more than the
//! minimum.
//! Cost: about `size * ln(size)` probes to build, and one division per lookup.
//! Deviations: the paper does not specify weighting; here nodes below the maximum weight skip
//! rounds, as in Envoy. Nodes are sorted by name, so the table is independent of cluster order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::{
    Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, OptionSpec, Scheme,
    SchemeOptions,
};
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::compute_splitmix64;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Lookup, NOBODY, Placement, Shape, SlotTable};
use crate::util::error::{Result, bail, unsupported};
use crate::util::limits;

const SIZE: OptionSpec = OptionSpec::new(
    "size",
    "",
    "table entries, a prime; by default the first above 100 n, and at least 65537",
);

pub(crate) const ENTRY: Entry = Entry {
    name: "maglev",
    summary: "a table that nodes fill in turns (Eisenbud et al. 2016)",
    option_specs: &[HASH, SIZE],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Never,
    },
    build: |options| {
        let size = options
            .parse_if_explicit("size", |_| parse_prime_size(options, limits::ENTRIES.max as u32))?;
        Ok(Arc::new(MaglevScheme { hash: options.parse_hash()?, size }))
    },
};

struct MaglevScheme {
    hash: Hash,
    size: Option<u32>,
}

fn find_next_prime(start: u32) -> u32 {
    let is_prime =
        |&number: &u32| (2..=number.isqrt()).all(|factor| !number.is_multiple_of(factor));
    (start.max(2)..).find(is_prime).expect("a prime at or above `start` fits in u32")
}

/// Parses the `size` option, which must be a prime of at most `max`.
pub(crate) fn parse_prime_size(options: &SchemeOptions, max: u32) -> Result<u32> {
    let size = options.parse_in_range("size", 2..=max)?;
    match find_next_prime(size) {
        prime if prime == size => Ok(size),
        prime => bail!("`size` must be a prime, got {size}; the next prime is {prime}"),
    }
}

impl MaglevScheme {
    fn compute_table_size(&self, cluster: &Cluster) -> u32 {
        self.size
            .unwrap_or_else(|| find_next_prime((100 * cluster.live().count() as u32).max(65537)))
    }

    fn build_table(&self, size: u32, cluster: &Cluster) -> Result<SlotTable> {
        if cluster.live().count() > size as usize {
            unsupported!("a table of {size} entries is smaller than the cluster; increase `size`");
        }
        let hash_label = |name: &[u8]| {
            [0, 1].map(|hash_index| compute_splitmix64(self.hash.of(name), hash_index))
        };
        Ok(populate_table(size, cluster, |node| &node.name, hash_label))
    }

    fn place_with_size(&self, size: u32, cluster: &Cluster) -> Result<Placement> {
        let table = self.build_table(size, cluster)?;
        Ok(Placement::new(cluster, self.key_map(), Shape::Table(table)))
    }
}

impl Scheme for MaglevScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.place_with_size(self.compute_table_size(cluster), cluster)
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let Shape::Table(table) = before.shape() else { return self.place(after) };
        self.place_with_size(table.slots().len() as u32, after)
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate {
            entry_count: self.compute_table_size(cluster).into(),
            nanos_per_key: 0.2,
        })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }
}

/// A Maglev table for keys hashed with XXH3, as used by the `maglev` scheme.
#[derive(Clone)]
pub struct MaglevHash {
    cluster: Cluster,
    table: SlotTable,
}

impl MaglevHash {
    /// Builds a table of `size` entries, rounded up to a prime. Use at least 100 entries per node,
    /// and keep `size` constant across cluster changes, or most keys are remapped.
    pub fn new(cluster: &Cluster, size: u32) -> Result<Self> {
        limits::ENTRIES.check(size.into())?;
        let scheme = MaglevScheme { hash: Hash::default(), size: None };
        let table = scheme.build_table(find_next_prime(size), cluster)?;
        Ok(Self { cluster: cluster.clone(), table })
    }

    /// Returns the node that `key` maps to.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> &Node {
        &self.cluster[self.table.primary(xxh3_64(key.as_ref())) as usize]
    }
}

impl fmt::Debug for MaglevHash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("MaglevHash").field("cluster", &self.cluster).finish_non_exhaustive()
    }
}

/// A cursor over one node's slot permutation.
struct PermutationCursor {
    node: u32,
    slot: u32,
    skip: u32,
}

/// Builds a table of `size` slots. `hash_label` returns the offset and skip hashes of a node's
/// label.
pub(crate) fn populate_table(
    size: u32,
    cluster: &Cluster,
    get_label: impl Fn(&Node) -> &str,
    hash_label: impl Fn(&[u8]) -> [u64; 2],
) -> SlotTable {
    let mut live_nodes: Vec<_> = cluster.live().collect();
    live_nodes.sort_by_key(|(_, node)| get_label(node));
    let create_cursor = |&(index, node): &(u32, &Node)| {
        let [offset, skip] = hash_label(get_label(node).as_bytes());
        PermutationCursor {
            node: index,
            slot: (offset % u64::from(size)) as u32,
            skip: (skip % u64::from(size - 1)) as u32 + 1,
        }
    };
    let mut cursors: Vec<_> = live_nodes.iter().map(create_cursor).collect();

    let mut slots = vec![NOBODY; size as usize];
    // `is_occupied` is a quarter of the size of `slots`, so probing it causes fewer cache misses.
    let mut is_occupied = vec![false; size as usize];
    let claim_slot = |node_index: usize| {
        let PermutationCursor { node, slot, skip } = &mut cursors[node_index];
        while is_occupied[*slot as usize] {
            let next_slot = *slot + *skip;
            *slot = next_slot.min(next_slot.wrapping_sub(size));
        }
        is_occupied[*slot as usize] = true;
        slots[*slot as usize] = *node;
    };
    if cluster.has_equal_weights() {
        (0..live_nodes.len()).cycle().take(size as usize).for_each(claim_slot);
    } else {
        let shares = cluster.weight_shares();
        iter_weighted_round_robin(
            live_nodes.iter().map(|(index, _)| shares[*index as usize]).collect(),
        )
        .take(size as usize)
        .for_each(claim_slot);
    }
    SlotTable::modulo(slots)
}

/// Returns an infinite weighted round-robin sequence of indices into `shares`. Index `i` is
/// selected in each `round` with `round * shares[i] >= thresholds[i]`, and `thresholds[i]` then
/// increases by `max_share`. Rounding matches Envoy's.
fn iter_weighted_round_robin(shares: Vec<f64>) -> impl Iterator<Item = usize> {
    let max_share = shares.iter().copied().fold(0.0, f64::max);
    let mut thresholds = vec![0.0; shares.len()];
    let mut queue: BinaryHeap<_> =
        (0..shares.len()).map(|node_index| Reverse((1_u64, node_index))).collect();
    std::iter::from_fn(move || {
        let mut queue_head = queue.peek_mut()?;
        let Reverse((round, node_index)) = *queue_head;
        thresholds[node_index] += max_share;
        let estimated_round = ((thresholds[node_index] / shares[node_index]).min(1e15) as u64)
            .saturating_sub(1)
            .max(round + 1);
        let next_round = (estimated_round..estimated_round + 3)
            .find(|&round| round as f64 * shares[node_index] >= thresholds[node_index]);
        *queue_head = Reverse((next_round.unwrap_or(estimated_round + 3), node_index));
        Some(node_index)
    })
}
