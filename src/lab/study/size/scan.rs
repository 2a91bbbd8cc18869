//! Search for rings whose points are not uniformly random, as under a weak point hash.
//!
//! The success rate of such rings is not monotonic in `ring_size`, so it cannot be interpolated.
//! Every size from 1 is tested until `DENSE_WORK_BUDGET` is exhausted, then only the round sizes
//! of `ROUND_SIZE_DIGITS`. The gap below the first round size that meets the target is then scanned
//! in steps of `REFINEMENT_STEP`.

use super::sampler::{RingMeasurements, RingSampler, SamplePhase, SizeSample};
use super::search::{SizeEstimate, WORK_BUDGET, compute_max_ring_size, compute_min_ring_count};
use crate::util::error::Result;

/// The work, in ring points, up to which no size is skipped.
const DENSE_WORK_BUDGET: f64 = WORK_BUDGET / 40.0;
/// The leading two digits of the sizes that are tested after `DENSE_WORK_BUDGET`.
const ROUND_SIZE_DIGITS: [u64; 7] = [10, 15, 20, 30, 40, 50, 70];
/// The ratio between consecutive sizes in the gap below a round size that meets the target.
const REFINEMENT_STEP: f64 = 1.04;
/// The significance level of `is_sample_rejected`. It is low to allow for repeated testing: each
/// `ring_size` is tested after every batch of rings.
const REJECTION_P_VALUE: f64 = 1e-3;
const FIRST_BATCH_RING_COUNT: usize = 8;
/// The maximum sample of one size, as a multiple of `compute_min_ring_count`.
const MAX_SAMPLE_FACTOR: usize = 40;

pub(super) struct ScanResult {
    pub samples: Vec<SizeSample>,
    /// The first size that meets the target, with its validation sample.
    pub solution: Option<(SizeEstimate, SizeSample)>,
}

pub(super) fn scan_sizes(sampler: &mut RingSampler, initial_guess: u64) -> Result<ScanResult> {
    let confidence = sampler.target.confidence;
    let max_ring_size = compute_max_ring_size(sampler, initial_guess);
    let initial_work = sampler.work_done;
    let mut samples = Vec::new();
    // Every size below `low` was tested and rejected.
    let mut low = 1;
    let mut ring_size = 1;
    let mut previous_size = 0;
    let mut round_solution: Option<(SizeEstimate, SizeSample)> = None;
    loop {
        let sample = sample_until_decided(sampler, ring_size)?;
        let mut is_rejected = is_sample_rejected(&sample, confidence);
        let is_candidate = sample.share_met >= confidence;
        samples.push(sample);
        if is_candidate {
            let validation_sample = sampler.sample_validation_rings(ring_size)?;
            if validation_sample.share_met >= confidence {
                let is_certain = validation_sample.is_significantly_above(confidence);
                let estimate =
                    SizeEstimate { ring_size, low, high: is_certain.then_some(ring_size) };
                let solution = Some((estimate, validation_sample));
                if round_solution.is_some() || find_refined_size(previous_size) >= ring_size {
                    return Ok(ScanResult { samples, solution });
                }
                round_solution = solution;
                ring_size = find_refined_size(previous_size);
                continue;
            }
            is_rejected = is_sample_rejected(&validation_sample, confidence);
            samples.push(SizeSample { stage: SamplePhase::Search, ..validation_sample });
        }
        if is_rejected && ring_size == low {
            low += 1;
        }
        let work = sampler.work_done - initial_work + samples.len() as f64 * sampler.pass_work();
        if let Some((estimate, _)) = &round_solution {
            ring_size = find_refined_size(ring_size);
            if ring_size >= estimate.ring_size || work > WORK_BUDGET {
                return Ok(ScanResult { samples, solution: round_solution });
            }
            continue;
        }
        previous_size = ring_size;
        if ring_size >= max_ring_size || work > WORK_BUDGET {
            return Ok(ScanResult { samples, solution: None });
        }
        let is_dense = work < DENSE_WORK_BUDGET;
        ring_size = if is_dense { ring_size + 1 } else { find_next_round_size(ring_size) };
        ring_size = ring_size.min(max_ring_size);
    }
}

/// Doubles the sample of `ring_size` until `share_met` differs significantly from `confidence`, or
/// the sample reaches `max_ring_count`.
fn sample_until_decided(sampler: &mut RingSampler, ring_size: u64) -> Result<SizeSample> {
    let confidence = sampler.target.confidence;
    let min_ring_count = compute_min_ring_count(confidence);
    let budget_ring_count = (WORK_BUDGET / 40.0 / sampler.estimate_work(ring_size)?) as usize;
    let max_ring_count =
        budget_ring_count.clamp(min_ring_count, MAX_SAMPLE_FACTOR * min_ring_count);
    let mut rings = RingMeasurements::default();
    loop {
        let ring_count = rings.peaks.len();
        let batch_len = ring_count.max(FIRST_BATCH_RING_COUNT).min(max_ring_count - ring_count);
        rings.append(sampler.sample_rings(ring_size, batch_len)?);
        let sample = sampler.summarize_rings(ring_size, &rings, SamplePhase::Search);
        let is_accepted =
            sample.rings >= min_ring_count && sample.is_significantly_above(confidence);
        if is_accepted || is_sample_rejected(&sample, confidence) || sample.rings == max_ring_count
        {
            return Ok(sample);
        }
    }
}

/// Tests `share_met < confidence` with the Chernoff bound on the binomial tail, which unlike the
/// normal approximation is valid for a small `sample.rings`.
fn is_sample_rejected(sample: &SizeSample, confidence: f64) -> bool {
    let compute_term = |observed: f64, expected: f64| {
        if observed > 0.0 { observed * libm::log(observed / expected) } else { 0.0 }
    };
    let divergence = compute_term(sample.share_met, confidence)
        + compute_term(1.0 - sample.share_met, 1.0 - confidence);
    sample.share_met < confidence
        && libm::exp(-divergence * sample.rings as f64) <= REJECTION_P_VALUE
}

fn find_refined_size(ring_size: u64) -> u64 {
    (ring_size + 1).max((ring_size as f64 * REFINEMENT_STEP) as u64)
}

fn find_next_round_size(ring_size: u64) -> u64 {
    let scales = std::iter::successors(Some(1_u64), |scale| scale.checked_mul(10));
    let mut sizes = scales.flat_map(|scale| ROUND_SIZE_DIGITS.map(|digits| digits * scale / 10));
    sizes.find(|&size| size > ring_size).unwrap_or(u64::MAX)
}
