//! Spark SQL's hash partitioning on one column: a signed MurmurHash3 modulo the partition count.

use std::sync::{Arc, LazyLock};

use super::murmur::Murmur3;
use super::{
    CAPABILITIES, KEY, KEY_PARTS, ModuloPartitioner, build_signed_table, to_signed_position,
};
use crate::hashing::hash::Hash;
use crate::hashing::hash::simple::sign_extend_bytes;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::EmptyKeyPolicy;
use crate::hashing::scheme::Entry;

pub(crate) const ENTRY: Entry = Entry {
    name: "spark",
    summary: "Spark SQL's hash partitioning on one column; a node is a partition",
    option_specs: &[KEY],
    capabilities: CAPABILITIES,
    build: |options| {
        let part = options.parse_choice(KEY.name, &KEY_PARTS)?;
        let hash = if part == KeyPart::Whole { &TEXT_HASH } else { &INTEGER_HASH };
        Ok(Arc::new(ModuloPartitioner {
            key_map: KeyMap::new(Hash::clone(hash)).with_part(part),
            build_table: build_signed_table,
            empty_key: EmptyKeyPolicy::Hashed,
        }))
    },
};

const SEED: u32 = 42;

/// Unlike standard MurmurHash3, each byte of the tail is sign-extended to a whole block.
static TEXT_HASH: LazyLock<Hash> = LazyLock::new(|| {
    Hash::new("spark-murmur3", 32, |key| {
        let (blocks, tail) = key.as_chunks();
        let words = blocks.iter().copied().map(u32::from_le_bytes).chain(sign_extend_bytes(tail));
        to_signed_position(
            words.fold(Murmur3::with_seed(SEED), Murmur3::add_block).finish(key.len()),
        )
    })
});

/// Takes an integer's big-endian bytes, and hashes its words from the least significant.
static INTEGER_HASH: LazyLock<Hash> = LazyLock::new(|| {
    Hash::new("spark-murmur3", 32, |key| {
        let words = key.as_chunks().0.iter().rev().copied().map(u32::from_be_bytes);
        to_signed_position(
            words.fold(Murmur3::with_seed(SEED), Murmur3::add_block).finish(key.len()),
        )
    })
});
