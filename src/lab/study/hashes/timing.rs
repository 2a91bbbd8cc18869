//! Times hash functions on the current machine, one key at a time, and recommends the fastest.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::verdict::{HashRow, Verdict};
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::compute_splitmix64;
use crate::lab::keys::Keys;
use crate::util::byte_strings::{BLOCK, TextBlock};

/// Each round times every function once, so that system load affects all functions equally.
/// The 2nd and the 8th of 9 sorted values bound their median with 96% confidence.
const ROUND_COUNT: usize = 9;
const ROUND_DURATION: Duration = Duration::from_micros(300);
/// The minimum duration of a sample, so that reading the clock is negligible.
const SAMPLE_DURATION: Duration = Duration::from_micros(20);
/// The total size of generated keys of one length, which fits in the L1 cache.
const GENERATED_BYTES: u64 = 32 << 10;
const MAX_SAMPLED_BYTES: usize = 1 << 20;
const MAX_SAMPLED_BLOCKS: u64 = 20;
/// Timings within this ratio are tied even if their confidence intervals are disjoint, because code
/// alignment alone can change a timing by 10% between builds.
const TIE_RATIO: f64 = 1.1;

/// The time to hash one key, with the function's verdicts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HashTiming {
    /// The hash's name.
    pub hash: String,
    /// The key length in bytes. With a `key_set`, the rounded mean length.
    pub key_bytes: u64,
    /// The median of 9 interleaved rounds, each of which takes its fastest sample.
    pub nanoseconds: f64,
    /// The lower bound of the 96% confidence interval of `nanoseconds`.
    pub nanoseconds_low: f64,
    /// The upper bound of the 96% confidence interval of `nanoseconds`.
    pub nanoseconds_high: f64,
    /// The key set that the keys were sampled from, or `None` for random keys of one length.
    pub key_set: Option<String>,
    /// The function's worst verdict over all key sets.
    pub key_verdict: Option<Verdict>,
    /// The function's verdict for ring points.
    pub point_verdict: Option<Verdict>,
}

/// The keys of one timing.
pub(super) struct Workload {
    key_set: Option<String>,
    keys: TextBlock,
}

impl Workload {
    /// Generates lowercase ASCII keys of `key_bytes` bytes, which must be at least 1.
    pub fn from_length(key_bytes: u64) -> Self {
        let generate_key = |index| -> Vec<u8> {
            (0..key_bytes)
                .map(|offset| b'a' + (compute_splitmix64(index, offset) % 26) as u8)
                .collect()
        };
        let key_count = (GENERATED_BYTES / key_bytes).clamp(1, BLOCK as u64);
        Self { key_set: None, keys: (0..key_count).map(generate_key).collect() }
    }

    /// Samples up to `BLOCK` keys from evenly spaced blocks of `keys`.
    pub fn from_key_set(name: &str, keys: &Keys) -> Self {
        let block_count = keys.block_count().min(MAX_SAMPLED_BLOCKS);
        let (mut reader, mut sample) = (keys.create_reader(), TextBlock::default());
        for index in 0..block_count {
            let texts = reader.read_texts(index * keys.block_count() / block_count);
            for key in texts.iter().step_by(block_count as usize) {
                if sample.bytes.len() < MAX_SAMPLED_BYTES && sample.spans.len() < BLOCK {
                    sample.push(key);
                }
            }
        }
        Self { key_set: Some(name.into()), keys: sample }
    }

    /// Returns the minimum time per key, in nanoseconds, of the samples in `ROUND_DURATION`.
    fn time_round(&self, hash: &Hash) -> f64 {
        let mut values = [0; BLOCK];
        let (mut pass_count, mut min_nanos) = (1_u32, f64::INFINITY);
        let round_start = Instant::now();
        while min_nanos.is_infinite() || round_start.elapsed() < ROUND_DURATION {
            let start = Instant::now();
            for _ in 0..pass_count {
                hash.hash_sequentially(black_box(self.keys.texts()), black_box(&mut values));
            }
            match start.elapsed() {
                elapsed if elapsed < SAMPLE_DURATION => pass_count *= 2,
                elapsed => {
                    min_nanos = min_nanos.min(elapsed.as_nanos() as f64 / f64::from(pass_count));
                }
            }
        }
        min_nanos / self.keys.spans.len() as f64
    }
}

/// Times each of `hashes` on each of `workloads`, on one thread. `rows` supplies the verdicts.
pub(super) fn time_hashes(
    hashes: &[Hash],
    workloads: &[Workload],
    rows: &[HashRow],
) -> Vec<HashTiming> {
    let mut cases = Vec::new();
    for hash in hashes {
        let workloads = workloads.iter().filter(|workload| !workload.keys.spans.is_empty());
        cases.extend(workloads.map(|workload| (hash, workload, [0.0; ROUND_COUNT])));
    }
    for round in 0..ROUND_COUNT {
        for (hash, workload, times) in &mut cases {
            times[round] = workload.time_round(hash);
        }
    }
    let mut timings = Vec::new();
    for (hash, Workload { key_set, keys }, mut times) in cases {
        times.sort_by(f64::total_cmp);
        let hash_rows = rows.iter().filter(|row| row.hash == hash.name());
        timings.push(HashTiming {
            hash: hash.to_string(),
            key_bytes: (keys.bytes.len() as f64 / keys.spans.len() as f64).round() as u64,
            nanoseconds: times[ROUND_COUNT / 2],
            nanoseconds_low: times[1],
            nanoseconds_high: times[ROUND_COUNT - 2],
            key_set: key_set.clone(),
            key_verdict: hash_rows.clone().filter_map(|row| row.key_verdict).max(),
            point_verdict: hash_rows.filter_map(|row| row.point_verdict).max(),
        });
    }
    timings
}

/// Returns one timing per function: its mean over the key sets, fastest first.
pub(crate) fn average_over_key_sets(timings: &[HashTiming]) -> Vec<HashTiming> {
    let timings: Vec<_> = timings.iter().filter(|timing| timing.key_set.is_some()).collect();
    let mut means = Vec::new();
    for group in timings.chunk_by(|a, b| a.hash == b.hash) {
        let compute_mean = |get_value: fn(&HashTiming) -> f64| {
            group.iter().map(|timing| get_value(timing)).sum::<f64>() / group.len() as f64
        };
        means.push(HashTiming {
            key_bytes: compute_mean(|timing| timing.key_bytes as f64).round() as u64,
            nanoseconds: compute_mean(|timing| timing.nanoseconds),
            nanoseconds_low: compute_mean(|timing| timing.nanoseconds_low),
            nanoseconds_high: compute_mean(|timing| timing.nanoseconds_high),
            key_set: None,
            ..group[0].clone()
        });
    }
    means.sort_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds));
    means
}

/// The timed functions with a good verdict, by mean time over the key sets. Each list is sorted,
/// fastest first, and its timings have no `key_set`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HashRecommendation {
    /// The fastest function that is good for keys and ring points, and those tied with it: their
    /// confidence intervals overlap, or their times are within 10%.
    pub fastest: Vec<HashTiming>,
    /// The remaining functions whose `key_verdict` and `point_verdict` are both good.
    pub slower: Vec<HashTiming>,
    /// The functions that are good for keys only, and significantly faster than all of `fastest`.
    pub faster_for_keys_only: Vec<HashTiming>,
}

impl HashRecommendation {
    pub(crate) fn from_timings(timings: &[HashTiming]) -> Self {
        let is_faster = |first: &HashTiming, second: &HashTiming| {
            first.nanoseconds_high < second.nanoseconds_low
                && first.nanoseconds * TIE_RATIO < second.nanoseconds
        };
        let (passing, mut keys_only): (Vec<_>, Vec<_>) = average_over_key_sets(timings)
            .into_iter()
            .filter(|timing| timing.key_verdict == Some(Verdict::Good))
            .partition(|timing| timing.point_verdict == Some(Verdict::Good));
        // A noisy timing must not rank above a lower one that is significantly slower than the best.
        let tie_count = passing.iter().take_while(|timing| !is_faster(&passing[0], timing)).count();
        let (fastest, slower) = (passing[..tie_count].to_vec(), passing[tie_count..].to_vec());
        keys_only.retain(|timing| fastest.iter().all(|other| is_faster(timing, other)));
        Self { fastest, slower, faster_for_keys_only: keys_only }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::{Bad, Good, Weak};

    #[test]
    fn recommendation_ranks_only_passing_functions_that_differ_significantly() {
        let timings = [
            ("fails on keys", 1.0, 0.1, Weak, Good),
            ("keys only", 2.0, 0.1, Good, Bad),
            ("slow, keys only", 4.0, 0.1, Good, Bad),
            ("slow", 9.0, 0.1, Good, Good),
            ("slower and noisy", 10.0, 7.0, Good, Good),
            ("overlapping interval", 6.0, 2.0, Good, Good),
            ("within 10%", 4.3, 0.01, Good, Good),
            ("fastest", 4.0, 0.1, Good, Good),
        ]
        .map(|(hash, nanoseconds, half_width, key_verdict, point_verdict)| HashTiming {
            hash: hash.into(),
            key_bytes: 8,
            nanoseconds,
            nanoseconds_low: nanoseconds - half_width,
            nanoseconds_high: nanoseconds + half_width,
            key_set: Some("file".into()),
            key_verdict: Some(key_verdict),
            point_verdict: Some(point_verdict),
        });
        let recommendation = HashRecommendation::from_timings(&timings);
        let list_names = |timings: Vec<HashTiming>| -> Vec<_> {
            timings.into_iter().map(|timing| timing.hash).collect()
        };
        assert_eq!(
            list_names(recommendation.fastest),
            ["fastest", "within 10%", "overlapping interval"]
        );
        assert_eq!(list_names(recommendation.slower), ["slow", "slower and noisy"]);
        assert_eq!(list_names(recommendation.faster_for_keys_only), ["keys only"]);
    }
}
