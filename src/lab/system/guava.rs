//! Guava's `Hashing.consistentHash` over `murmur3_128`: jump hash with Guava's rounding.

use std::sync::Arc;

use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{MonotoneSlotFunction, SlotRule};
use crate::hashing::scheme::jump::{TWO_TO_31, jump_batch};
use crate::hashing::scheme::modulo::NodeIndexScheme;
use crate::hashing::scheme::{Capabilities, Entry, MinimalDisruption};
use crate::util::simd::vectorized;

pub(crate) const ENTRY: Entry = Entry {
    name: "guava",
    summary: "Guava's Hashing.consistentHash over murmur3_128",
    option_specs: &[],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::LastNodeOnly,
    },
    build: |_| {
        Ok(Arc::new(NodeIndexScheme {
            key_map: KeyMap::new(Hash::from_built_in_name("murmur3_128")),
            rule: SlotRule::Monotone(&RULE),
        }))
    },
};

static RULE: MonotoneSlotFunction =
    MonotoneSlotFunction { name: ENTRY.name, compute_slots: compute_buckets };

vectorized! {
    fn compute_buckets(positions: &[u64], bucket_count: u32, buckets: &mut [u32]) {
        // The maximum random value, 2^31, overflows a Java `int`, which terminates Guava's loop.
        let compute_next_bucket = |bucket_end, random| {
            if random == TWO_TO_31 { f64::INFINITY } else { bucket_end / (random / TWO_TO_31) }
        };
        jump_batch(positions, bucket_count, buckets, compute_next_bucket);
    }
}
