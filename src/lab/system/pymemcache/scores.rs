//! MurmurHash3 (x86, 32 bits) of each server's prefix followed by a key, vectorized across keys.
//! The complete 4-byte words of a prefix are hashed once, and those of a key are scrambled once for
//! each prefix length modulo 4.

use std::hint::select_unpredictable;

use crate::util::byte_strings::Texts;
use crate::util::simd::vectorized;

const LANES: usize = 32;
/// With at most this many keys, a scalar pass for each is faster than one SIMD pass.
const MAX_SCALAR_KEYS: usize = 4;

/// The hash state after the complete words of a prefix.
struct PrefixState {
    state: u32,
    /// The remaining 0 to 3 bytes of the prefix, in the low bytes of a word.
    tail: u32,
    len: u32,
    /// Index of the prefix in the input list.
    index: u32,
}

/// The prefixes in input order, grouped by their length modulo 4.
pub(super) struct PrefixStates([Vec<PrefixState>; 4]);

/// Reads up to the first four `bytes` as a little-endian word.
#[inline]
fn read_word(bytes: &[u8]) -> u32 {
    match bytes.first_chunk() {
        Some(&word) => u32::from_le_bytes(word),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)),
    }
}

#[inline(always)]
fn scramble_word(word: u32) -> u32 {
    word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
}

/// The step that follows the XOR of each complete word into the state.
#[inline(always)]
fn mix_state(state: u32) -> u32 {
    state.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
}

#[inline(always)]
fn finalize_hash(state: u32, length: u32) -> u32 {
    let state = state ^ length;
    let state = (state ^ state >> 16).wrapping_mul(0x85eb_ca6b);
    let state = (state ^ state >> 13).wrapping_mul(0xc2b2_ae35);
    state ^ state >> 16
}

impl PrefixStates {
    pub fn new(prefixes: &[Vec<u8>]) -> Self {
        let mut groups: [Vec<_>; 4] = Default::default();
        for (index, prefix) in (0..).zip(prefixes) {
            let (words, tail) = prefix.as_chunks::<4>();
            let state = words
                .iter()
                .fold(0, |state, word| mix_state(state ^ scramble_word(read_word(word))));
            let len = prefix.len() as u32;
            groups[tail.len()].push(PrefixState { state, tail: read_word(tail), len, index });
        }
        Self(groups)
    }

    /// Writes, for each of `keys`, the index of the prefix with the highest hash; on a tie, the
    /// last one.
    pub fn find_max_score_indices(&self, keys: Texts, prefix_indices: &mut [u64]) {
        // A SIMD pass takes the time of its longest key, so keys of similar length are adjacent.
        let mut key_indices: Vec<_> = (0..keys.len()).collect();
        key_indices.sort_unstable_by_key(|&index| keys.spans[index].len);
        for key_indices in key_indices.chunks(LANES) {
            if key_indices.len() <= MAX_SCALAR_KEYS {
                for &index in key_indices {
                    prefix_indices[index] = self.score_keys(&[keys.get(index)])[0].into();
                }
                continue;
            }
            let block =
                std::array::from_fn(|lane| keys.get(key_indices[lane.min(key_indices.len() - 1)]));
            for (&index, prefix_index) in key_indices.iter().zip(score_block(self, &block)) {
                prefix_indices[index] = prefix_index.into();
            }
        }
    }

    /// Returns the best prefix index for each of `keys`, which must be sorted by length.
    #[inline(always)]
    fn score_keys<const N: usize>(&self, keys: &[&[u8]; N]) -> [u32; N] {
        let key_lengths = keys.map(|key| key.len() as u32);
        let mut max_packed_scores = [0; N];
        let mut words = Vec::new();
        for (tail_len, group) in (0..).zip(&self.0).filter(|(_, group)| !group.is_empty()) {
            // A key's head completes the prefix's tail. Its last word is incomplete, or empty.
            let heads = keys.map(|key| read_word(key) << (8 * tail_len));
            let word_counts = key_lengths.map(|key_len| (tail_len + key_len) / 4);
            words.clear();
            for offset in (1..=word_counts[N - 1]).map(|word_number| 4 * word_number - tail_len) {
                let read_key = |key: &[u8]| read_word(key.get(offset as usize..).unwrap_or(&[]));
                words.push(keys.map(read_key).map(scramble_word));
            }
            let (shared_words, longer_key_words) = words.split_at(word_counts[0] as usize);

            let mut max_scores = [0; N];
            let mut best_indices = [0; N];
            for prefix in group {
                let mut states = [0; N];
                for lane in 0..N {
                    states[lane] = prefix.state ^ scramble_word(prefix.tail | heads[lane]);
                }
                for word in shared_words {
                    for lane in 0..N {
                        states[lane] = mix_state(states[lane]) ^ word[lane];
                    }
                }
                for (word_index, word) in (word_counts[0]..).zip(longer_key_words) {
                    for lane in 0..N {
                        let next_state = mix_state(states[lane]) ^ word[lane];
                        let has_word = word_index < word_counts[lane];
                        states[lane] = select_unpredictable(has_word, next_state, states[lane]);
                    }
                }
                for lane in 0..N {
                    let score = finalize_hash(states[lane], prefix.len + key_lengths[lane]);
                    let is_best = score >= max_scores[lane];
                    best_indices[lane] =
                        select_unpredictable(is_best, prefix.index, best_indices[lane]);
                    max_scores[lane] = max_scores[lane].max(score);
                }
            }
            for lane in 0..N {
                let packed_score =
                    u64::from(max_scores[lane]) << 32 | u64::from(best_indices[lane]);
                max_packed_scores[lane] = packed_score.max(max_packed_scores[lane]);
            }
        }
        max_packed_scores.map(|packed_score| packed_score as u32)
    }
}

vectorized! {
    fn score_block(prefixes: &PrefixStates, keys: &[&[u8]; LANES]) -> [u32; LANES] {
        prefixes.score_keys(keys)
    }
}

#[cfg(test)]
mod tests {
    use super::PrefixStates;
    use crate::util::byte_strings::TextBlock;

    #[test]
    fn max_score_indices_match_murmur3_crate() {
        let generate_bytes = |seed: usize, len| {
            Vec::from_iter((0..len).map(|offset| (seed * 89 + offset * 37) as u8))
        };
        for (prefix_count, key_count) in [(1, 40), (2, 3), (5, 300), (70, 100), (200, 66)] {
            // Duplicate prefixes produce tied scores.
            let prefixes: Vec<_> =
                (0..prefix_count).map(|index| generate_bytes(index % 143, index % 13)).collect();
            let keys: TextBlock =
                (0..key_count).map(|seed| generate_bytes(seed, seed % 23)).collect();
            let mut indices = vec![0; key_count];
            PrefixStates::new(&prefixes).find_max_score_indices(keys.texts(), &mut indices);
            for (key, index) in keys.texts().iter().zip(indices) {
                let compute_score = |&index: &usize| {
                    murmur3::murmur3_32_of_slice(&[&prefixes[index][..], key].concat(), 0)
                };
                assert_eq!(Some(index as usize), (0..prefix_count).max_by_key(compute_score));
            }
        }
    }
}
