//! Kafka's producers: the partition index is the key's hash modulo the partition count.

use std::sync::Arc;

use super::{CAPABILITIES, ModuloPartitioner};
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{EmptyKeyPolicy, SlotTable};
use crate::hashing::scheme::{Entry, OptionSpec};

pub(crate) const ENTRY: Entry = Entry {
    name: "kafka",
    summary: "Kafka's partitioners; a node is a partition",
    option_specs: &[OptionSpec::new(
        "hash",
        "murmur2",
        "murmur2 for the Java producer, crc32 for librdkafka",
    )],
    capabilities: CAPABILITIES,
    build: |options| {
        // Java clears the sign bit. librdkafka sends empty keys to a random partition.
        let producers = [
            ("murmur2", ("murmur2", 31, EmptyKeyPolicy::Hashed)),
            ("crc32", ("crc32", 32, EmptyKeyPolicy::Unplaced)),
        ];
        let (hash_name, bits, empty_key) = options.parse_choice("hash", &producers)?;
        Ok(Arc::new(ModuloPartitioner {
            key_map: KeyMap::new(Hash::from_built_in_name(hash_name)).low_bits(bits),
            build_table: SlotTable::modulo,
            empty_key,
        }))
    },
};
