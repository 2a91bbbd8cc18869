//! The partitioners, which map a key to its token as a 64-bit position.

use std::sync::LazyLock;

use md5::{Digest, Md5};

use crate::hashing::hash::Hash;

/// Murmur3Partitioner's tokens are signed, but treating them as unsigned only rotates the ring.
pub(super) static MURMUR3_PARTITIONER: LazyLock<Hash> =
    LazyLock::new(|| Hash::new("cassandra-murmur3", 64, compute_murmur3_token));

/// The absolute value of the MD5 digest as a signed number.
pub(super) static RANDOM_PARTITIONER: LazyLock<Hash> = LazyLock::new(|| {
    Hash::new("cassandra-md5", 64, |key| {
        let token = i128::from_be_bytes(Md5::digest(key).into()).unsigned_abs();
        truncate_token(token).unwrap_or_default() as u64
    })
});

/// Returns the top 64 bits of a RandomPartitioner token, or `None` if `token` exceeds 2^127.
pub(super) fn truncate_token(token: u128) -> Option<i64> {
    (token <= 1 << 127).then_some((token >> 63).min(u64::MAX.into()) as i64)
}

/// MurmurHash3 with Java's signed tail bytes: a byte above 0x7f is sign-extended, which inverts
/// the higher bytes of its word.
fn compute_murmur3_token(key: &[u8]) -> u64 {
    let (blocks, tail) = key.split_at(key.len() / 16 * 16);
    let hash = if tail.is_ascii() {
        murmur3::murmur3_x64_128_of_slice(key, 0) as u64
    } else {
        hash_with_signed_tail(blocks, tail)
    };
    if hash == 1 << 63 { hash - 1 } else { hash }
}

/// Hashes a key whose `tail` needs sign extension. The extended bits lie past the end of the key,
/// so no library implementation of MurmurHash3 can reproduce the result.
fn hash_with_signed_tail(blocks: &[u8], tail: &[u8]) -> u64 {
    const MULTIPLIERS: [u64; 2] = [0x87c3_7b91_1142_53d5, 0x4cf5_ad43_2745_937f];
    let mix_word = |lane: usize, word: u64| {
        word.wrapping_mul(MULTIPLIERS[lane])
            .rotate_left([31, 33][lane])
            .wrapping_mul(MULTIPLIERS[1 - lane])
    };
    let mut state = [0_u64; 2];
    for (lane, word) in (0..2).cycle().zip(blocks.as_chunks().0) {
        let rotated_state =
            (state[lane] ^ mix_word(lane, u64::from_le_bytes(*word))).rotate_left([27, 31][lane]);
        state[lane] = rotated_state
            .wrapping_add(state[1 - lane])
            .wrapping_mul(5)
            .wrapping_add([0x52dc_e729, 0x3849_5ab5][lane]);
    }
    for (lane, bytes) in tail.chunks(8).enumerate() {
        let word = bytes
            .iter()
            .enumerate()
            .fold(0, |word, (byte_index, &byte)| word ^ (byte as i8 as u64) << (8 * byte_index));
        state[lane] ^= mix_word(lane, word);
    }
    let [a, b] = state.map(|value| value ^ (blocks.len() + tail.len()) as u64);
    let fmix64 = |value: u64| {
        let value = (value ^ value >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
        let value = (value ^ value >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        value ^ value >> 33
    };
    fmix64(a.wrapping_add(b)).wrapping_add(fmix64(a.wrapping_add(b).wrapping_add(b)))
}
