//! MurmurHash3 x86 32 over 32-bit words, for systems that re-encode a key before hashing it.

/// The state of one hash computation.
#[derive(Clone, Copy)]
pub(super) struct Murmur3(u32);

#[inline(always)]
fn scramble_word(word: u32) -> u32 {
    word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
}

impl Murmur3 {
    pub fn with_seed(seed: u32) -> Self {
        Self(seed)
    }

    #[inline(always)]
    pub fn add_block(self, word: u32) -> Self {
        Self(
            (self.0 ^ scramble_word(word))
                .rotate_left(13)
                .wrapping_mul(5)
                .wrapping_add(0xe654_6b64),
        )
    }

    /// Adds the last 1 to 3 bytes, as a little-endian `word`.
    #[inline(always)]
    pub fn add_tail(self, word: u32) -> Self {
        Self(self.0 ^ scramble_word(word))
    }

    #[inline(always)]
    pub fn finish(self, byte_count: usize) -> u32 {
        let hash = self.0 ^ byte_count as u32;
        let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
        let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
        hash ^ hash >> 16
    }
}
