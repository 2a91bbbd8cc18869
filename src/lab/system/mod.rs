//! Models of real systems: the placement algorithm and config parser of each.

mod by_key;
pub(crate) mod carbon;
pub(crate) mod cassandra;
pub(crate) mod dalli;
pub(crate) mod envoy;
pub(crate) mod go_redis;
pub(crate) mod groupcache;
pub(crate) mod guava;
pub(crate) mod haproxy;
mod hashed;
mod hashkit;
mod hooks;
mod key_steps;
pub(crate) mod libmemcached;
mod load_bound;
mod memcached;
pub(crate) mod nginx;
mod parse_context;
mod partitioner;
pub(crate) mod pymemcache;
pub(crate) mod redis;
mod registry;
mod rehash;
pub(crate) mod spymemcached;
mod tokens;
pub(crate) mod twemproxy;
mod weights;

pub use hashed::Hashed;
pub(crate) use key_steps::KeyDerivation;
pub(crate) use load_bound::LoadBound;
pub(crate) use parse_context::ParseContext;
pub use parse_context::RunTimeSetting;
pub use registry::SYSTEMS;
pub(crate) use registry::{CONFIG_PARSERS, find_hooks};
