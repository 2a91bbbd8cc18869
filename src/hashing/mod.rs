//! Key placement: hash functions, clusters and the textbook schemes. Requires no Cargo feature.

pub mod cluster;
pub mod hash;
pub mod hash_ring;
pub mod key_map;
pub mod key_part;
pub mod placement;
pub mod scheme;
pub mod single;
pub mod template;
