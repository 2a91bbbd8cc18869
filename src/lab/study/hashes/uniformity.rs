//! Uniformity tests of hash values over buckets, and collision counting.

use super::verdict::SIGNIFICANCE_LEVEL;
use crate::hashing::hash::mix::{compute_splitmix64, reduce_to_range};
use crate::hashing::placement::Divisor;
use crate::lab::metrics::probability::compute_chi_square_tail;

const PRIMES: [u64; 3] = [13, 101, 1009];
/// Power-of-two histograms have `2^HISTOGRAM_BITS` buckets, merged for each of `TESTED_BITS`.
const HISTOGRAM_BITS: u32 = 10;
const TESTED_BITS: [u32; 3] = [4, 7, HISTOGRAM_BITS];
/// The minimum mean key count per bucket for the chi-square approximation to be reliable.
const MIN_PER_BUCKET: f64 = 20.0;
/// The minimum `bits` for which an ideal hash is uniform modulo `PRIMES` to within a CV of 0.4%.
const MIN_UNIFORM_BITS: u32 = 16;
/// The target number of hash values per collision-counting pass, which bounds memory use.
const VALUES_PER_PASS: u64 = 1 << 24;

/// A mapping from hash values to buckets.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Bucketing {
    /// The value modulo a power of two.
    LowBits,
    /// The value modulo a prime.
    ModuloPrime,
    /// Equal ranges of a ring of the value's low `min(bits, 32)` bits.
    Ring32,
    /// Equal ranges of a ring of the full hash value. Applies only if `bits > 32`.
    Ring64,
}

/// The most severe chi-square test result of one bucketing, over three bucket counts.
#[derive(Clone, Copy, Debug)]
pub(super) struct ChiSquare {
    pub bucket_count: usize,
    /// The p-value: the probability that an ideal hash is at least this non-uniform.
    pub p: f64,
    /// The CV of the bucket counts in excess of sampling noise.
    pub excess_cv: f64,
    /// The lower-tail p-value, for an excessively uniform hash. The minimum of the three tests.
    pub lower_tail_p: f64,
}

pub(super) struct BucketDistribution {
    pub bucketing: Bucketing,
    /// `None` if every histogram has fewer than `MIN_PER_BUCKET` keys per bucket.
    pub test: Option<ChiSquare>,
    /// Each bucket's key count over its expected count, in the histogram of 101 or 128 buckets.
    pub load_ratios: Vec<f64>,
}

pub(super) struct KeyTests {
    pub key_count: u64,
    pub collisions: u64,
    /// One result per applicable bucketing.
    pub distributions: Vec<BucketDistribution>,
}

pub(super) fn count_passes(key_count: u64) -> u64 {
    key_count.div_ceil(VALUES_PER_PASS)
}

/// The highest-resolution histogram of each bucketing.
struct Histograms {
    /// The width of the hash values.
    bits: u32,
    /// Indexed by the low bits, by position on a 32-bit ring, and by position on a 64-bit ring.
    power_of_two_histograms: [[u64; 1 << HISTOGRAM_BITS]; 3],
    shifts: [u32; 3],
    prime_histograms: [(Divisor, Vec<u64>); 3],
}

impl Histograms {
    fn new(bits: u32) -> Self {
        // If `bits < 32`, the hash is tested on a ring of `bits` bits.
        let shifts = [
            0,
            bits.clamp(HISTOGRAM_BITS, 32) - HISTOGRAM_BITS,
            bits.max(HISTOGRAM_BITS) - HISTOGRAM_BITS,
        ];
        let max_bucket_count = 1 << bits.min(HISTOGRAM_BITS);
        let prime_histograms = PRIMES
            .map(|prime| (Divisor::new(prime), vec![0; prime.min(max_bucket_count) as usize]));
        Self {
            bits,
            power_of_two_histograms: [[0; 1 << HISTOGRAM_BITS]; 3],
            shifts,
            prime_histograms,
        }
    }

    fn record_value(&mut self, value: u64) {
        for (counts, shift) in self.power_of_two_histograms.iter_mut().zip(self.shifts) {
            counts[(value >> shift) as usize % (1 << HISTOGRAM_BITS)] += 1;
        }
        for (prime, counts) in &mut self.prime_histograms {
            counts[prime.compute_remainder(value) as usize] += 1;
        }
    }

    fn test_bucketing(&self, bucketing: Bucketing) -> BucketDistribution {
        let fine_bits = self.bits.min(HISTOGRAM_BITS);
        let merge_buckets =
            |fine_counts: &[u64], get_bucket_index: &dyn Fn(usize, u32) -> usize| {
                TESTED_BITS.map(|bits| {
                    let bits = bits.min(fine_bits);
                    let mut buckets = vec![0; 1 << bits];
                    for (index, count) in fine_counts[..1 << fine_bits].iter().enumerate() {
                        buckets[get_bucket_index(index, bits)] += count;
                    }
                    buckets
                })
            };
        let extract_top_bits = &|index: usize, bits: u32| index >> (fine_bits - bits);
        let histograms = match bucketing {
            Bucketing::LowBits => {
                merge_buckets(&self.power_of_two_histograms[0], &|index, bits| index % (1 << bits))
            }
            Bucketing::ModuloPrime => self.prime_histograms.clone().map(|(_, counts)| counts),
            Bucketing::Ring32 => merge_buckets(&self.power_of_two_histograms[1], extract_top_bits),
            Bucketing::Ring64 => merge_buckets(&self.power_of_two_histograms[2], extract_top_bits),
        };
        let load_ratios = (histograms[1].iter())
            .zip(compute_expected_counts(&histograms[1], self.bits))
            .map(|(&count, expected)| count as f64 / expected)
            .collect();
        BucketDistribution { bucketing, test: find_worst_test(&histograms, self.bits), load_ratios }
    }
}

/// Tests `key_count` values of `bits` bits. Each call of `for_each_block` must yield all values.
pub(super) fn test_uniformity(
    bits: u32,
    key_count: u64,
    mut for_each_block: impl FnMut(&mut dyn FnMut(&[u64])),
) -> KeyTests {
    let pass_count = count_passes(key_count);
    let mut histograms = Histograms::new(bits);
    let mut collision_count = 0;
    let mut pass_values = Vec::new();
    for pass_index in 0..pass_count {
        pass_values.clear();
        let mut value_count = 0;
        for_each_block(&mut |values| {
            for &value in values {
                if pass_count == 1
                    || reduce_to_range(compute_splitmix64(value, 0), pass_count) == pass_index
                {
                    pass_values.push(value);
                    histograms.record_value(value);
                    value_count += 1;
                }
            }
            // A hash with few distinct values may put far more than `VALUES_PER_PASS` in one pass.
            if pass_values.len() as u64 > 2 * VALUES_PER_PASS {
                pass_values.sort_unstable();
                pass_values.dedup();
            }
        });
        pass_values.sort_unstable();
        pass_values.dedup();
        collision_count += value_count - pass_values.len() as u64;
    }
    let mut bucketings = vec![Bucketing::LowBits, Bucketing::ModuloPrime, Bucketing::Ring32];
    if bits > 32 {
        bucketings.push(Bucketing::Ring64);
    }
    let distributions =
        bucketings.into_iter().map(|bucketing| histograms.test_bucketing(bucketing)).collect();
    KeyTests { key_count, collisions: collision_count, distributions }
}

/// Returns each bucket's expected key count under an ideal hash of `bits` bits. If the bucket
/// count does not divide `2^bits`, the first buckets receive one hash value more than the others.
fn compute_expected_counts(counts: &[u64], bits: u32) -> Vec<f64> {
    let key_count = counts.iter().sum::<u64>() as f64;
    if bits >= MIN_UNIFORM_BITS {
        return vec![key_count / counts.len() as f64; counts.len()];
    }
    let value_count = 1_usize << bits;
    let count_values = |bucket: usize| (value_count - bucket).div_ceil(counts.len()) as f64;
    (0..counts.len()).map(|bucket| key_count * count_values(bucket) / value_count as f64).collect()
}

fn run_chi_square_test(counts: &[u64], bits: u32) -> Option<ChiSquare> {
    let key_count = counts.iter().sum::<u64>() as f64;
    let degrees_of_freedom = counts.len() as f64 - 1.0;
    let mean = key_count / counts.len() as f64;
    let statistic: f64 = counts
        .iter()
        .zip(compute_expected_counts(counts, bits))
        .map(|(&count, expected)| (count as f64 - expected).powi(2) / expected)
        .sum();
    let p = compute_chi_square_tail(statistic, degrees_of_freedom);
    let excess_cv = ((statistic - degrees_of_freedom).max(0.0) / key_count).sqrt();
    (mean >= MIN_PER_BUCKET).then_some(ChiSquare {
        bucket_count: counts.len(),
        p,
        excess_cv,
        lower_tail_p: 1.0 - p,
    })
}

impl ChiSquare {
    /// Returns a sort key: `excess_cv` if `p < SIGNIFICANCE_LEVEL`, and otherwise `-p`, so that
    /// significant tests rank highest.
    pub fn compute_severity(&self) -> f64 {
        if self.p < SIGNIFICANCE_LEVEL { self.excess_cv } else { -self.p }
    }
}

fn find_worst_test(histograms: &[Vec<u64>], bits: u32) -> Option<ChiSquare> {
    let tests: Vec<_> =
        histograms.iter().filter_map(|counts| run_chi_square_test(counts, bits)).collect();
    let worst_test =
        tests.iter().max_by(|a, b| a.compute_severity().total_cmp(&b.compute_severity()))?;
    Some(ChiSquare {
        lower_tail_p: tests.iter().map(|test| test.lower_tail_p).fold(1.0, f64::min),
        ..*worst_test
    })
}
