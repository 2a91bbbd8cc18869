//! Built-in hash functions by name.

use std::str::FromStr;
use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64;

use super::function::Hash;
use crate::util::error::{Error, Result};
use crate::util::parse::unknown_name_error;

#[expect(
    clippy::redundant_closure,
    reason = "only a closure can be force-inlined into the key loop"
)]
static BUILT_IN_HASHES: LazyLock<Vec<Hash>> = LazyLock::new(|| {
    let xxh3 = Hash::with_summary(
        "xxh3",
        64,
        "XXH3, the default",
        #[inline(always)]
        |key| xxh3_64(key),
    );
    let hashes = std::iter::once(xxh3);
    #[cfg(feature = "hashes")]
    let hashes = hashes.chain(super::list::build_optional_hashes());
    hashes.collect()
});

impl Hash {
    /// Returns all built-in hash functions.
    pub fn all() -> &'static [Self] {
        &BUILT_IN_HASHES
    }

    /// Returns the built-in hash function `name`. Panics if `name` is not in `BUILT_IN_HASHES`.
    pub(crate) fn from_built_in_name(name: &'static str) -> Self {
        name.parse().expect("`name` is a built-in hash function")
    }
}

impl Default for Hash {
    fn default() -> Self {
        Self::from_built_in_name("xxh3")
    }
}

impl FromStr for Hash {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let matching_hash = Self::all().iter().find(|hash| hash.name() == name.trim());
        matching_hash
            .cloned()
            .ok_or_else(|| unknown_name_error("hash", name, Self::all().iter().map(Self::name)))
    }
}
