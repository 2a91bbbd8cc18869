//! Multi-buffer SIMD MD5 (RFC 1321) for short keys. One digest is a serial dependency chain, so
//! only parallel digests saturate the CPU. Batches of fewer than `LANES / 16` keys, and keys longer
//! than `MAX_LEN`, use the `md-5` crate.

use std::sync::LazyLock;

use md5::{Digest, Md5};

use super::function::{Hash, HashAlgorithm};
use crate::util::byte_strings::{Span, Texts};
use crate::util::simd::vectorized;

const LANES: usize = 64;
/// Maximum key length, in bytes, that fits one 64-byte block with the padding and length field.
const MAX_LEN: u32 = 55;
const INITIAL_STATE: [u32; 4] = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];

/// The additive constant of each step: the first 32 fractional bits of `abs(sin(step + 1))`.
static SINES: LazyLock<[u32; 64]> = LazyLock::new(|| {
    std::array::from_fn(|step| (libm::sin(step as f64 + 1.0).abs() * (1_u64 << 32) as f64) as u32)
});

/// One 32-bit word per lane.
type LaneWords = [u32; LANES];

/// Returns the first 8 bytes of the digest of `bytes`, as a little-endian integer.
pub(super) fn compute_digest_prefix<D: Digest>(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*D::digest(bytes).first_chunk().expect("a digest has 8 bytes or more"))
}

/// One half of the digest, as an integer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Md5Half {
    /// The first 8 bytes, little-endian.
    Prefix,
    /// The last 8 bytes, big-endian.
    Suffix,
}

static MD5_SUFFIX: LazyLock<Hash> =
    LazyLock::new(|| Hash::from_algorithm("md5-suffix", 64, "", Md5Half::Suffix));

impl HashAlgorithm for Md5Half {
    fn hash_key(&self, bytes: &[u8], mask: u64) -> u64 {
        mask & match self {
            Self::Prefix => compute_digest_prefix::<Md5>(bytes),
            Self::Suffix => u128::from_be_bytes(Md5::digest(bytes).into()) as u64,
        }
    }

    fn digest_suffix(&self) -> Option<&'static Hash> {
        Some(&MD5_SUFFIX)
    }

    fn hash_batch(&self, texts: Texts, mask: u64, values: &mut [u64]) {
        for (spans, values) in texts.spans.chunks(LANES).zip(values.chunks_mut(LANES)) {
            let use_simd = spans.len() >= LANES / 16;
            if use_simd {
                hash_short_keys(texts.bytes, spans, *self, mask, values);
            }
            for (value, span) in values.iter_mut().zip(spans) {
                if !use_simd || span.len > MAX_LEN {
                    *value = self.hash_key(span.slice_bytes(texts.bytes), mask);
                }
            }
        }
    }
}

vectorized! {
    /// Hashes up to `LANES` keys in parallel. The entry of `values` is unspecified for a key longer
    /// than [`MAX_LEN`].
    fn hash_short_keys(bytes: &[u8], spans: &[Span], half: Md5Half, mask: u64, values: &mut [u64]) {
        let message = pad_messages(bytes, spans);
        let sines = SINES.as_chunks().0;
        let mut state = INITIAL_STATE.map(|word| [word; LANES]);
        run_round(&mut state, &message, &sines[0], (0, 1), [7, 12, 17, 22], |b, c, d| b & c | !b & d);
        run_round(&mut state, &message, &sines[1], (1, 5), [5, 9, 14, 20], |b, c, d| b & d | c & !d);
        run_round(&mut state, &message, &sines[2], (5, 3), [4, 11, 16, 23], |b, c, d| b ^ c ^ d);
        run_round(&mut state, &message, &sines[3], (0, 7), [6, 10, 15, 21], |b, c, d| c ^ (b | !d));
        let first_word = if half == Md5Half::Prefix { 0 } else { 2 };
        for ((value, low), high) in values.iter_mut().zip(&state[first_word]).zip(&state[first_word + 1]) {
            let low = low.wrapping_add(INITIAL_STATE[first_word]);
            let high = high.wrapping_add(INITIAL_STATE[first_word + 1]);
            let little_endian = u64::from(high) << 32 | u64::from(low);
            *value = mask & if half == Md5Half::Prefix { little_endian } else { little_endian.swap_bytes() };
        }
    }
}

/// Builds each key's padded block: its bytes, a 1 bit, zeros, and its length in bits.
#[inline(always)]
fn pad_messages(bytes: &[u8], spans: &[Span]) -> [LaneWords; 16] {
    let mut message = [[0; LANES]; 16];
    let mut lengths = [0; LANES];
    let mut max_length = 0;
    for (length, span) in lengths.iter_mut().zip(spans) {
        *length = span.len.min(MAX_LEN);
        max_length = max_length.max(*length);
    }
    // Read whole words, which may overlap the next key, then mask out the bytes past the key's end.
    for (words, offset) in message.iter_mut().zip((0..=max_length).step_by(4)) {
        for (word, span) in words.iter_mut().zip(spans) {
            *word = read_word(bytes, span.start as usize + offset as usize);
        }
        for lane in 0..LANES {
            let remaining_bytes = lengths[lane].wrapping_sub(offset);
            let end_bit = 1_u32 << (remaining_bytes % 4 * 8);
            let last_word = words[lane] & (end_bit - 1) | end_bit << 7;
            let word = if remaining_bytes < 4 { last_word } else { words[lane] };
            words[lane] = if lengths[lane] < offset { 0 } else { word };
        }
    }
    message[14] = lengths.map(|length| length * 8);
    message
}

#[inline(always)]
fn read_word(bytes: &[u8], start: usize) -> u32 {
    match bytes.get(start..start + 4) {
        Some(&[a, b, c, d]) => u32::from_le_bytes([a, b, c, d]),
        _ => bytes.iter().skip(start).rfold(0, |word, &byte| word << 8 | u32::from(byte)),
    }
}

/// Runs one round of 16 steps, reading `message` words from index `first_word` in steps of
/// `stride`.
#[inline(always)]
fn run_round(
    [a, b, c, d]: &mut [LaneWords; 4],
    message: &[LaneWords; 16],
    sines: &[u32; 16],
    (first_word, stride): (usize, usize),
    rotations: [u32; 4],
    mix: impl Fn(u32, u32, u32) -> u32,
) {
    for base_step in (0..16).step_by(4) {
        for lane in 0..LANES {
            let run_step = |step_offset: usize, a: u32, b: u32, c: u32, d: u32| {
                let word = message[(first_word + stride * (base_step + step_offset)) % 16][lane];
                let sum = a.wrapping_add(word).wrapping_add(sines[base_step + step_offset]);
                sum.wrapping_add(mix(b, c, d)).rotate_left(rotations[step_offset]).wrapping_add(b)
            };
            a[lane] = run_step(0, a[lane], b[lane], c[lane], d[lane]);
            d[lane] = run_step(1, d[lane], a[lane], b[lane], c[lane]);
            c[lane] = run_step(2, c[lane], d[lane], a[lane], b[lane]);
            b[lane] = run_step(3, b[lane], c[lane], d[lane], a[lane]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::byte_strings::TextBlock;

    #[test]
    fn simd_digests_match_md5_crate_for_all_key_lengths() {
        for key_count in [1, 3, 4, 57, 64, 65, 300] {
            let make_key =
                |index: usize| (0..index % 71).map(move |offset| (offset * 37 + index) as u8);
            let block: TextBlock =
                (0..key_count).map(|index| Vec::from_iter(make_key(index))).collect();
            let mut values = vec![0; key_count];
            let mut suffixes = values.clone();
            Md5Half::Prefix.hash_batch(block.texts(), u64::MAX, &mut values);
            Md5Half::Suffix.hash_batch(block.texts(), u64::MAX, &mut suffixes);
            for ((text, prefix), suffix) in block.texts().iter().zip(values).zip(suffixes) {
                let digest = [prefix.to_le_bytes(), suffix.to_be_bytes()].concat();
                assert_eq!(digest, Md5::digest(text)[..], "{} bytes", text.len());
            }
        }
    }
}
