//! The registry of schemes and systems, and construction of a scheme from its spec string.

use std::sync::Arc;

#[cfg(feature = "lab")]
pub use crate::lab::cluster_file::{ClusterFile, ReadOptions};

use crate::hashing::hash::Hash;
pub use crate::hashing::scheme::entry::Entry;
use crate::hashing::scheme::{self, Scheme, Spec, sharded};
#[cfg(feature = "lab")]
pub use crate::lab::system::{Hashed, RunTimeSetting, SYSTEMS};
use crate::util::error::{Error, Result, bail};
use crate::util::parse::unknown_name_error;

/// Extends a constant `Entry` with the options `shards` and `shard-label`.
macro_rules! with_shard_options {
    ($entry:expr) => {
        Entry {
            option_specs: &const {
                sharded::append_options::<{ $entry.option_specs.len() + 2 }>($entry.option_specs)
            },
            build: |options| sharded::wrap_if_requested(($entry.build)(options)?, options),
            ..$entry
        }
    };
}

/// The textbook algorithms.
pub static TEXTBOOK: &[Entry] = &[
    with_shard_options!(scheme::modulo::ENTRY),
    with_shard_options!(scheme::ring::ENTRY),
    with_shard_options!(scheme::jump::ENTRY),
    with_shard_options!(scheme::jumpback::ENTRY),
    with_shard_options!(scheme::rendezvous::ENTRY),
    with_shard_options!(scheme::maglev::ENTRY),
    with_shard_options!(scheme::multiprobe::ENTRY),
    with_shard_options!(scheme::bounded::ENTRY),
    with_shard_options!(scheme::anchor::ENTRY),
    with_shard_options!(scheme::memento::ENTRY),
    with_shard_options!(scheme::flip::ENTRY),
    with_shard_options!(scheme::choosek::ENTRY),
    with_shard_options!(scheme::partitions::ENTRY),
    with_shard_options!(scheme::spread::ENTRY),
];

/// Iterates over all schemes and systems.
pub fn entries() -> impl Iterator<Item = &'static Entry> {
    let all_entries = TEXTBOOK.iter();
    #[cfg(feature = "lab")]
    let all_entries = all_entries.chain(SYSTEMS);
    all_entries
}

/// Returns the scheme or system entry for `name`, or an error if `name` is unknown.
pub fn entry(name: &str) -> Result<&'static Entry> {
    if name.eq_ignore_ascii_case("elasticsearch") {
        bail!(
            "Elasticsearch's routing depends on the version that created the index; use `opensearch` before 9.4, and `opensearch:routing-shards=n` from 9.4 on"
        );
    }
    entries()
        .find(|entry| entry.name == name)
        .ok_or_else(|| unknown_name_error("scheme", name, entries().map(|entry| entry.name)))
}

/// A scheme and the spec that identifies it in results.
#[derive(Clone)]
pub struct NamedScheme {
    /// The scheme's name and options.
    pub spec: Spec,
    /// The scheme implementation.
    pub scheme: Arc<dyn Scheme>,
}

impl NamedScheme {
    /// Wraps a custom `scheme` under `name`. If a built-in scheme has that name, none of its
    /// properties are assumed for `scheme`.
    pub fn new(name: &str, scheme: impl Scheme + 'static) -> Self {
        let mut spec = Spec::named(name);
        spec.shadows_entry = entries().any(|entry| entry.name == name);
        Self { spec, scheme: Arc::new(scheme) }
    }

    /// Builds the catalog scheme that `spec` describes.
    pub fn from_spec(spec: Spec) -> Result<Self> {
        Ok(Self { scheme: entry(spec.catalog_name())?.build(&spec)?, spec })
    }

    /// Builds a textbook scheme with a custom `hash`, even if a built-in hash has the same name.
    pub fn with_hash(spec: Spec, hash: &Hash) -> Result<Self> {
        let spec = spec.with("hash", hash);
        let scheme = entry(spec.catalog_name())?.build_with_hash(&spec, Some(hash))?;
        if scheme.key_map().hash() != hash {
            bail!("{} has a fixed hash function, so it cannot use `{hash}`", spec.name);
        }
        Ok(Self { spec, scheme })
    }

    /// Returns the `vnodes` option, or `None` if the scheme has no such option.
    pub fn vnodes(&self) -> Option<f64> {
        let default_value = entry(self.spec.catalog_name()).ok()?.find_option("vnodes")?.default;
        self.spec.option("vnodes").unwrap_or(default_value).trim().parse().ok()
    }
}

impl std::fmt::Debug for NamedScheme {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.spec)
    }
}

impl std::str::FromStr for NamedScheme {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_spec(text.parse()?)
    }
}
