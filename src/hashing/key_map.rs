//! The mapping from keys to positions.

use crate::hashing::hash::Hash;
use crate::hashing::key_part::KeyPart;
use crate::util::byte_strings::Texts;
use crate::util::error::Result;

/// Maps a key to its position. Placements with equal key maps share one hashing pass.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyMap {
    part: KeyPart,
    hash: Hash,
    bits: u32,
    needs_key_texts: bool,
}

impl KeyMap {
    /// Creates a key map whose position is `hash` of the whole key.
    pub fn new(hash: Hash) -> Self {
        Self { part: KeyPart::Whole, bits: hash.bits(), hash, needs_key_texts: false }
    }

    /// Keeps only the low `bits` bits of the position.
    #[doc(alias = "with_low_bits")]
    pub fn low_bits(self, bits: u32) -> Self {
        Self { bits: bits.clamp(1, self.bits), ..self }
    }

    /// Hashes only `part` of each key.
    pub(crate) fn with_part(self, part: KeyPart) -> Self {
        Self { part, ..self }
    }

    /// Sets `needs_key_texts`, for a scheme in which some placements hash the key text directly.
    pub(crate) fn with_key_texts(self) -> Self {
        Self { needs_key_texts: true, ..self }
    }

    /// Whether the key texts must be stored in addition to their positions.
    pub(crate) fn needs_key_texts(&self) -> bool {
        self.needs_key_texts
    }

    /// The part of a key that is hashed.
    pub(crate) fn part(&self) -> KeyPart {
        self.part
    }

    /// The hash function.
    pub fn hash(&self) -> &Hash {
        &self.hash
    }

    /// The width of a position, in bits.
    pub fn bits(&self) -> u32 {
        self.bits
    }

    /// Returns whether `self` and `other` derive their positions from the same hash values.
    pub(crate) fn has_same_hash_values(&self, other: &Self) -> bool {
        self.part == other.part && self.hash == other.hash
    }

    /// Returns the position of `key`.
    #[inline]
    pub fn position(&self, key: &[u8]) -> Result<u64> {
        match self.part {
            KeyPart::Whole => Ok(self.hash.hash_low_bits(key, self.bits)),
            _ => self.hash_key_part(key),
        }
    }

    fn hash_key_part(&self, key: &[u8]) -> Result<u64> {
        self.part.with_part(key, |part| self.hash.hash_low_bits(part, self.bits))
    }

    /// Writes the position of each of `keys` to `positions`.
    pub fn positions(&self, keys: Texts, positions: &mut [u64]) -> Result<()> {
        self.part.with_parts(keys, |parts| self.hash.of_each(parts, self.bits, positions))
    }
}
