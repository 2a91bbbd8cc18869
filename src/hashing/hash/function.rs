//! The hash function type.

use std::fmt;
use std::sync::Arc;

use crate::util::byte_strings::Texts;

/// A named hash function. Equality is by identity: a `Hash` equals only its clones.
///
/// ```
/// let crc32: ringlab::Hash = "crc32".parse()?;
/// assert_eq!(crc32.of(b"123456789"), 0xcbf43926);
/// # Ok::<(), ringlab::Error>(())
/// ```
#[derive(Clone)]
pub struct Hash(Arc<HashDefinition>);

struct HashDefinition {
    name: String,
    summary: &'static str,
    bits: u32,
    function: Box<dyn HashAlgorithm>,
}

pub(super) trait HashAlgorithm: Send + Sync {
    fn hash_key(&self, bytes: &[u8], mask: u64) -> u64;

    /// See [`Hash::digest_suffix`].
    fn digest_suffix(&self) -> Option<&'static Hash> {
        None
    }

    // Monomorphized per hash function, so that the function is inlined into the loop.
    fn hash_sequentially(&self, texts: Texts, mask: u64, values: &mut [u64]) {
        for (value, text) in values.iter_mut().zip(texts.iter()) {
            *value = self.hash_key(text, mask);
        }
    }

    fn hash_batch(&self, texts: Texts, mask: u64, values: &mut [u64]) {
        let Some(stride) = texts.stride else { return self.hash_sequentially(texts, mask, values) };
        // `stride` is loop-invariant, so the hash function's length branches are hoisted.
        let texts = texts.bytes[..texts.len() * stride.get()].chunks_exact(stride.get());
        for (value, text) in values.iter_mut().zip(texts) {
            *value = self.hash_key(text, mask);
        }
    }
}

impl<F: Fn(&[u8]) -> u64 + Send + Sync> HashAlgorithm for F {
    #[inline(always)]
    fn hash_key(&self, bytes: &[u8], mask: u64) -> u64 {
        self(bytes) & mask
    }
}

/// Returns a mask of the low `bits` bits. `bits` must be in `1..=64`.
pub(crate) const fn low_bits_mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

impl Hash {
    /// Wraps a custom hash `function`. Only the low `bits` bits of its output are used.
    ///
    /// # Panics
    /// If `bits` is not in `1..=64`.
    pub fn new(
        name: &str,
        bits: u32,
        function: impl Fn(&[u8]) -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self::with_summary(name, bits, "", function)
    }

    pub(super) fn with_summary(
        name: &str,
        bits: u32,
        summary: &'static str,
        function: impl Fn(&[u8]) -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self::from_algorithm(name, bits, summary, function)
    }

    pub(super) fn from_algorithm(
        name: &str,
        bits: u32,
        summary: &'static str,
        function: impl HashAlgorithm + 'static,
    ) -> Self {
        assert!((1..=64).contains(&bits), "`bits` must be from 1 to 64, got {bits}");
        Self(Arc::new(HashDefinition {
            name: name.into(),
            summary,
            bits,
            function: Box::new(function),
        }))
    }

    /// Returns the function's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Returns a one-line description of a built-in function.
    pub fn summary(&self) -> &'static str {
        self.0.summary
    }

    /// Returns the output width, in bits.
    pub fn bits(&self) -> u32 {
        self.0.bits
    }

    /// For `md5`, returns the function that gives the last 8 bytes of the digest, big-endian.
    pub(crate) fn digest_suffix(&self) -> Option<&'static Self> {
        self.0.function.digest_suffix()
    }

    /// Returns the hash of `bytes`.
    #[doc(alias = "hash")]
    #[inline]
    pub fn of(&self, bytes: &[u8]) -> u64 {
        self.hash_low_bits(bytes, self.bits())
    }

    /// Returns the low `bits` bits of the hash of `bytes`. `bits` must be in `1..=self.bits()`.
    #[inline]
    pub(crate) fn hash_low_bits(&self, bytes: &[u8], bits: u32) -> u64 {
        self.0.function.hash_key(bytes, low_bits_mask(bits))
    }

    /// Writes the hash of each of `texts` to `values` without SIMD batching, to model a program
    /// that hashes one key per call.
    pub(crate) fn hash_sequentially(&self, texts: Texts, values: &mut [u64]) {
        self.0.function.hash_sequentially(texts, low_bits_mask(self.bits()), values);
    }

    /// Writes the low `bits` bits of the hash of each of `texts` to `values`.
    #[doc(alias = "hash_batch")]
    pub fn of_each(&self, texts: Texts, bits: u32, values: &mut [u64]) {
        self.0.function.hash_batch(texts, low_bits_mask(bits.clamp(1, self.bits())), values);
    }
}

impl PartialEq for Hash {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
