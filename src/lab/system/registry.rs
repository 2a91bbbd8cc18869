//! Registry of the modelled systems: their catalog entries, config parsers and hooks.

use super::hooks::SystemHooks;
use super::parse_context::ConfigParser;
use crate::hashing::scheme::Entry;

/// Catalog entries of the schemes that model real systems.
pub static SYSTEMS: &[Entry] = &[
    super::libmemcached::KETAMA,
    super::libmemcached::CONSISTENT,
    super::twemproxy::ENTRY,
    super::nginx::ENTRY,
    super::haproxy::ENTRY,
    super::redis::ENTRY,
    super::envoy::RING,
    super::envoy::MAGLEV,
    super::cassandra::ENTRY,
    super::groupcache::ENTRY,
    super::guava::ENTRY,
    super::partitioner::kafka::ENTRY,
    super::spymemcached::ENTRY,
    super::dalli::ENTRY,
    super::pymemcache::ENTRY,
    super::go_redis::ENTRY,
    super::carbon::ENTRY,
    super::partitioner::spark::ENTRY,
    super::partitioner::flink::ENTRY,
    super::partitioner::hashmod::ENTRY,
    super::partitioner::opensearch::ENTRY,
    super::tokens::ENTRY,
];

/// The config parsers, in auto-detection order.
pub(crate) static CONFIG_PARSERS: &[ConfigParser] = &[
    super::redis::READER,
    super::cassandra::READER,
    super::envoy::READER,
    super::twemproxy::READER,
    super::nginx::READER,
    super::haproxy::READER,
];

static HOOKS: &[SystemHooks] = &[
    super::twemproxy::HOOKS,
    super::nginx::HOOKS,
    super::haproxy::HOOKS,
    super::redis::HOOKS,
    super::envoy::HOOKS,
    super::cassandra::HOOKS,
    super::partitioner::HOOKS,
    super::tokens::HOOKS,
];

/// Returns the hooks of the scheme called `scheme_name`, or the default hooks if it has none.
pub(crate) fn find_hooks(scheme_name: &str) -> &'static SystemHooks {
    let hooks = HOOKS.iter().find(|hooks| hooks.scheme_names.contains(&scheme_name));
    hooks.unwrap_or(&SystemHooks::DEFAULT)
}
