//! The tiers of a sweep's rows.

use super::Sweep;
use super::comparison::{compute_pair_alpha, to_ranked_value};
use super::sample::CaseSample;
use crate::hashing::hash::TrialSeed;
use crate::lab::engine::Job;
use crate::lab::keys::{KeyCount, Keys};
use crate::lab::metrics::tiers::{Estimate, assign_tiers};
use crate::lab::metrics::{Loads, Measure};
use crate::lab::study::caveat::detect_weak_hash;
use crate::util::error::Result;

/// Prefixes of the names of the hash functions that pass every distribution test of `hashes`.
/// `hides_weak_key_hash` skips these functions to save time.
const STRONG_HASH_PREFIXES: [&str; 7] =
    ["xxh", "rapidhash", "murmur3", "siphash", "md5", "sha", "blake3"];

/// A row's tier in each of [`Measure::RANKED`].
pub(super) type Tiers = [Option<u32>; Measure::RANKED.len()];

impl Sweep {
    /// Returns the tiers of each of `samples`, which must be grouped by scheme, with the same case
    /// order in each group.
    pub(super) fn rank_samples(&self, samples: &[CaseSample], seed: u64) -> Result<Vec<Tiers>> {
        let case_count = samples.len() / self.schemes.len();
        let alpha = compute_pair_alpha(self.schemes.len(), case_count);
        let mut tiers = vec![Tiers::default(); samples.len()];
        for case_index in 0..case_count {
            let mut indices: Vec<_> = (case_index..samples.len()).step_by(case_count).collect();
            indices.retain(|&index| samples[index].failure.is_none());
            let mut weak_hash_indices = Vec::new();
            for &index in &indices {
                if self.hides_weak_key_hash(&samples[index], seed)? {
                    weak_hash_indices.push(index);
                }
            }
            for (measure_index, measure) in Measure::RANKED.into_iter().enumerate() {
                let estimates = indices.iter().filter_map(|&index| {
                    let mut estimate = samples[index].estimate_measure(measure)?;
                    let ideal_fraction = samples[index].trial_values[0][Measure::IdealFraction];
                    estimate.value = to_ranked_value(measure, estimate.value, ideal_fraction);
                    Some((index, estimate))
                });
                let optimistic_indices =
                    if measure.is_movement() { &[][..] } else { &weak_hash_indices };
                for (index, tier) in rank_case(estimates.collect(), optimistic_indices, alpha) {
                    tiers[index][measure_index] = Some(tier);
                }
            }
        }
        Ok(tiers)
    }

    /// Returns whether `sample` uses exact shares, and `detect_weak_hash` finds a weak key hash on
    /// the placement of trial 0.
    fn hides_weak_key_hash(&self, sample: &CaseSample, seed: u64) -> Result<bool> {
        let hash_name = &sample.case.scheme.hash;
        if sample.case.keys.keys != KeyCount::Exact
            || STRONG_HASH_PREFIXES.iter().any(|prefix| hash_name.starts_with(prefix))
        {
            return Ok(false);
        }
        let cluster =
            self.series.build_cluster(sample.case.nodes as u64, TrialSeed { seed, trial: 0 })?;
        let placement = sample.scheme.scheme.place(&cluster)?;
        let counts = Job::new(placement.clone()).count(&Keys::Exact)?;
        let exact_loads = Loads::new(&placement, &counts, &Keys::Exact);
        Ok(detect_weak_hash(&placement, &exact_loads)?.is_some())
    }
}

/// Returns `(sample index, tier)` for the `estimates` of one case. The estimates of
/// `optimistic_indices` are only lower bounds: they can rank below others, but never first.
fn rank_case(
    mut estimates: Vec<(usize, Estimate)>,
    optimistic_indices: &[usize],
    alpha: f64,
) -> Vec<(usize, u32)> {
    loop {
        let (indices, values): (Vec<_>, Vec<_>) = estimates.iter().copied().unzip();
        let tiers: Vec<_> = indices.into_iter().zip(assign_tiers(&values, alpha)).collect();
        estimates.retain(|(index, _)| {
            !(optimistic_indices.contains(index) && tiers.contains(&(*index, 1)))
        });
        if estimates.len() == tiers.len() {
            return tiers;
        }
    }
}
