//! Avalanche test: the probability that an output bit flips when one input bit is flipped. The
//! ideal is 0.5.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc_inv;

use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::{Purpose, TrialSeed, compute_splitmix64};
use crate::lab::metrics::round_significant;
use crate::util::byte_strings::{BLOCK, TextBlock};

const KEY_BYTES: usize = 8;
/// Only the low 7 bits are flipped, so that keys stay ASCII: the `java` hash decodes them as text.
const BITS_PER_BYTE: usize = 7;
const INPUT_BITS: usize = KEY_BYTES * BITS_PER_BYTE;
/// The number of random keys. Each key is hashed unmodified, and once per flipped input bit.
const SAMPLE_COUNT: usize = 10 * BLOCK;
pub(super) const INPUT_COUNT: usize = SAMPLE_COUNT * (1 + INPUT_BITS);
/// The probability that an ideal hash's maximum bias exceeds the noise floor.
const NOISE_FLOOR_ALPHA: f64 = 0.001;

/// Generates `INPUT_COUNT` inputs: for each block of random keys, the block itself, and then one
/// copy per input bit with that bit flipped.
pub(super) fn generate_inputs(seed: u64) -> impl Iterator<Item = TextBlock> {
    let seed = TrialSeed { seed, trial: 0 }.derive_seed(Purpose::Sample);
    (0..SAMPLE_COUNT as u64).step_by(BLOCK).flat_map(move |first_index| {
        let keys: Vec<_> = (first_index..first_index + BLOCK as u64)
            .map(|index| compute_splitmix64(seed, index) & 0x7f7f_7f7f_7f7f_7f7f)
            .collect();
        let flip_masks =
            (0..INPUT_BITS).map(|bit| 1_u64 << (bit / BITS_PER_BYTE * 8 + bit % BITS_PER_BYTE));
        std::iter::once(0)
            .chain(flip_masks)
            .map(move |mask| keys.iter().map(|key| (key ^ mask).to_le_bytes()).collect())
    })
}

/// Returns the values of `hash` for [`generate_inputs`].
pub(super) fn hash_inputs(hash: &Hash, seed: u64) -> Vec<u64> {
    let mut values = vec![0; INPUT_COUNT];
    for (inputs, block_values) in generate_inputs(seed).zip(values.chunks_mut(BLOCK)) {
        hash.of_each(inputs.texts(), 64, block_values);
    }
    values
}

/// Returns the maximum bias over the bits of each key byte, for each of `bits` output bits: 0 if
/// the output bit flips with probability 0.5, 1 if always or never. `values` are the hashes of
/// [`generate_inputs`].
pub(super) fn compute_biases(values: &[u64], bits: u32) -> Vec<Vec<f64>> {
    let mut flip_counts = vec![[0_u32; 64]; INPUT_BITS];
    for group in values.chunks(BLOCK * (1 + INPUT_BITS)) {
        let (base_values, flipped_blocks) = group.split_at(BLOCK);
        for (counts, flipped_values) in flip_counts.iter_mut().zip(flipped_blocks.chunks(BLOCK)) {
            for difference in base_values.iter().zip(flipped_values).map(|(a, b)| a ^ b) {
                for (bit, count) in counts.iter_mut().enumerate() {
                    *count += (difference >> bit) as u32 & 1;
                }
            }
        }
    }
    let compute_byte_biases = |counts_by_input_bit: &[[u32; 64]]| {
        let compute_max_deviation = |bit: usize| {
            counts_by_input_bit
                .iter()
                .map(|counts| (2 * counts[bit]).abs_diff(SAMPLE_COUNT as u32))
                .max()
                .unwrap_or(0)
        };
        (0..bits as usize)
            .map(|bit| f64::from(compute_max_deviation(bit)) / SAMPLE_COUNT as f64)
            .collect()
    };
    flip_counts.chunks(BITS_PER_BYTE).map(compute_byte_biases).collect()
}

/// Returns the maximum bias that sampling noise exceeds with probability `NOISE_FLOOR_ALPHA`, by
/// the normal approximation and a Bonferroni correction over all pairs of input and output bits.
pub(super) fn compute_noise_floor(bits: u32) -> f64 {
    let pair_count = INPUT_BITS as f64 * f64::from(bits);
    let z_score = SQRT_2 * erfc_inv(NOISE_FLOOR_ALPHA / pair_count);
    round_significant(z_score / (SAMPLE_COUNT as f64).sqrt())
}
