//! pymemcache 4's `HashClient`: rendezvous hashing by MurmurHash3 of the name and the key.
//! A down server is removed from the server list.

mod scores;

use std::borrow::Cow;
use std::sync::Arc;

use super::by_key::place_by_key;
use super::memcached;
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::Placement;
use crate::hashing::scheme::{
    BalanceModel, Capabilities, CostEstimate, DependsOn, Entry, MinimalDisruption, OptionSpec,
    Scheme, collect_unweighted_nodes,
};
use crate::util::byte_strings::{TextBlock, Texts};
use crate::util::error::Result;

pub(crate) const ENTRY: Entry = Entry {
    name: "pymemcache",
    summary: "pymemcache's HashClient: rendezvous hashing",
    option_specs: &[OptionSpec::new(
        "key",
        "str",
        "the type that keys are passed as: str or bytes",
    )],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| {
        let choices: [(_, KeyEncoder); 2] = [("str", encode_str_key), ("bytes", encode_bytes_key)];
        Ok(Arc::new(Pymemcache { encode_key: options.parse_choice("key", &choices)? }))
    },
};

/// Converts a key to the bytes that pymemcache hashes.
type KeyEncoder = fn(&[u8]) -> Cow<[u8]>;

struct Pymemcache {
    encode_key: KeyEncoder,
}

/// Encodes a `str` key. pymemcache's MurmurHash3 reads the low byte of each code point, not UTF-8.
fn encode_str_key(key: &[u8]) -> Cow<'_, [u8]> {
    if key.is_ascii() {
        return key.into();
    }
    String::from_utf8_lossy(key).chars().map(|character| character as u8).collect()
}

/// Encodes a `bytes` key, which is hashed as its Python `repr`: `b'user:1'`.
fn encode_bytes_key(key: &[u8]) -> Cow<'_, [u8]> {
    let quote = if key.contains(&b'\'') && !key.contains(&b'"') { b'"' } else { b'\'' };
    let mut repr = Vec::with_capacity(key.len() + 3);
    repr.extend([b'b', quote]);
    for &byte in key {
        if matches!(byte, b'\'' | b'"') && byte != quote {
            repr.push(byte);
        } else {
            repr.extend(byte.escape_ascii());
        }
    }
    repr.push(quote);
    repr.into()
}

impl Scheme for Pymemcache {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(Hash::from_built_in_name("murmur3_32")).with_key_texts()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let mut servers = Vec::new();
        for index in collect_unweighted_nodes(cluster)? {
            servers.push((memcached::format_server_name(&cluster[index as usize])?, index));
        }
        // Ties are resolved in favour of the lexicographically greatest name.
        servers.sort();
        let (names, nodes): (Vec<_>, Vec<_>) = servers.into_iter().unzip();
        let build_prefix = |name| encode_str_key(format!("{name}-").as_bytes()).into_owned();
        let prefixes: Vec<_> = names.iter().map(build_prefix).collect();
        let size_bytes = prefixes.iter().map(Vec::len).sum();
        let prefixes = scores::PrefixStates::new(&prefixes);
        let encode_key = self.encode_key;
        let find_holders = move |keys: Texts, holders: &mut [u64]| {
            let encoded_keys: TextBlock = keys.iter().map(encode_key).collect();
            prefixes.find_max_score_indices(encoded_keys.texts(), holders);
            holders.iter_mut().for_each(|holder| *holder = nodes[*holder as usize].into());
        };
        Ok(place_by_key(cluster, &self.key_map(), size_bytes, Box::new(find_holders)))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let entry_count = cluster.len() as f64;
        Ok(CostEstimate { entry_count, nanos_per_key: 25.0 + 0.5 * entry_count })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}

#[cfg(test)]
mod tests {
    use super::encode_bytes_key;

    #[test]
    fn bytes_keys_are_encoded_as_python_repr() {
        assert_eq!(&*encode_bytes_key(b"user:1"), b"b'user:1'");
        assert_eq!(&*encode_bytes_key(b"it's"), br#"b"it's""#);
        assert_eq!(&*encode_bytes_key(b"'\"\\\xe9"), br#"b'\'"\\\xe9'"#);
    }
}
