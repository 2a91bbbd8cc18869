//! Prometheus's `hashmod` relabeling: the last 8 bytes of the key's MD5, modulo the shard count.

use std::sync::Arc;

use super::{CAPABILITIES, ModuloPartitioner};
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{EmptyKeyPolicy, SlotTable};
use crate::hashing::scheme::Entry;

pub(crate) const ENTRY: Entry = Entry {
    name: "hashmod",
    summary: "Prometheus's hashmod relabeling; a node is a shard",
    option_specs: &[],
    capabilities: CAPABILITIES,
    build: |_| {
        let hash = Hash::from_built_in_name("md5").digest_suffix().expect("MD5 has 16 bytes");
        Ok(Arc::new(ModuloPartitioner {
            key_map: KeyMap::new(hash.clone()),
            build_table: SlotTable::modulo,
            empty_key: EmptyKeyPolicy::Hashed,
        }))
    },
};
