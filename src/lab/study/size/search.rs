//! Search for `ring_size` by simulation: bracket it with small samples, then add samples at the
//! fitted `Crossing`. If `RingSampler::allocates_tokens` is set, use a linear search.

use std::collections::BTreeMap;

use super::curve::{self, Observation};
use super::sampler::{RingMeasurements, RingSampler, SamplePhase, SizeSample};
use crate::util::error::Result;

/// The work budget of a search, in ring points.
pub(super) const WORK_BUDGET: f64 = 1.1e9;
/// The search stops when the relative half-width of the 95% confidence interval is at most this.
const PRECISION: f64 = 0.012;
/// The upper limit on `ring_size`, as a multiple of the analytic `initial_guess`.
const MAX_SIZE_FACTOR: u64 = 64;
/// The regression uses ring sizes within this factor of the current estimate.
const FIT_RANGE_FACTOR: f64 = 2.05;
const MAX_ROUNDS: usize = 12;
/// The number of sizes at which a linear search always compares several rings.
const MIN_EQUIVALENT_SIZES: usize = 16;
/// For the progress estimate: the number of rings that `PRECISION` typically requires.
const TYPICAL_RING_COUNT: usize = 50_000;
/// For the progress estimate: the number of ring batches built regardless of `WORK_BUDGET`.
const MIN_BATCH_COUNT: usize = 5;

/// A ring size in vnode increments, with its confidence interval. `high` is `None` if unbounded.
#[derive(Clone, Copy)]
pub(super) struct SizeEstimate {
    pub ring_size: u64,
    pub low: u64,
    pub high: Option<u64>,
}

pub(super) struct SizeSearch<'s, 'a> {
    sampler: &'s mut RingSampler<'a>,
    rings_by_size: BTreeMap<u64, RingMeasurements>,
}

/// Returns a sample size large enough to have rings on both sides of the `confidence` quantile.
pub(super) fn compute_min_ring_count(confidence: f64) -> usize {
    (3.0 / confidence.min(1.0 - confidence)).max(50.0) as usize
}

/// Returns the largest `ring_size` that a search from the analytic `initial_guess` tries.
pub(super) fn compute_max_ring_size(sampler: &RingSampler, initial_guess: u64) -> u64 {
    sampler.max_ring_size().min(initial_guess.max(16) * MAX_SIZE_FACTOR)
}

impl<'s, 'a> SizeSearch<'s, 'a> {
    pub fn new(sampler: &'s mut RingSampler<'a>) -> Self {
        Self { sampler, rings_by_size: BTreeMap::new() }
    }

    pub fn collect_samples(&self) -> Vec<SizeSample> {
        self.rings_by_size.keys().map(|&ring_size| self.summarize_size(ring_size)).collect()
    }

    /// Samples up to `requested_count` more rings of `ring_size`, within `work_budget`.
    pub fn add_rings(
        &mut self,
        ring_size: u64,
        requested_count: usize,
        work_budget: f64,
    ) -> Result<Observation> {
        let confidence = self.sampler.target.confidence;
        let ring_count = requested_count
            .min((work_budget / self.sampler.estimate_work(ring_size)?) as usize)
            .max(compute_min_ring_count(confidence));
        self.extend_sample(ring_size, ring_count)?;
        Ok(Observation::new(ring_size, &self.rings_by_size[&ring_size].peaks, confidence))
    }

    fn extend_sample(&mut self, ring_size: u64, ring_count: usize) -> Result<()> {
        let new_rings = self.sampler.sample_rings(ring_size, ring_count)?;
        self.rings_by_size.entry(ring_size).or_default().append(new_rings);
        Ok(())
    }

    fn summarize_size(&self, ring_size: u64) -> SizeSample {
        self.sampler.summarize_rings(
            ring_size,
            &self.rings_by_size[&ring_size],
            SamplePhase::Search,
        )
    }

    /// Returns the smallest `ring_size` that meets the target, or `None` if no size tried does.
    pub fn run_linear_search(&mut self) -> Result<Option<SizeEstimate>> {
        let confidence = self.sampler.target.confidence;
        // If a size meets the target, one of `screening_ring_count` rings passes with p >= 0.9999.
        let screening_ring_count = (1e-4_f64.ln() / (1.0 - confidence).ln()).ceil() as usize;
        let mut first_inconclusive_ring_size = None;
        let mut ring_size = 0;
        while ring_size < self.sampler.max_ring_size() && self.sampler.work_done < 2.0 * WORK_BUDGET
        {
            ring_size += 1;
            let ring_count = if self.are_rings_equivalent() { 1 } else { screening_ring_count };
            self.extend_sample(ring_size, ring_count)?;
            // The budget limits the range of sizes, however many rings each size needs.
            self.sampler.work_done += (screening_ring_count - ring_count) as f64
                * self.sampler.estimate_work(ring_size)?;
            if self.summarize_size(ring_size).share_met == 0.0 {
                continue;
            }
            self.add_rings(ring_size, 10 * compute_min_ring_count(confidence), WORK_BUDGET / 40.0)?;
            let sample = self.summarize_size(ring_size);
            if sample.is_significantly_below(confidence) {
                continue;
            }
            let low = *first_inconclusive_ring_size.get_or_insert(ring_size);
            if sample.is_significantly_above(confidence) {
                return Ok(Some(SizeEstimate { ring_size, low, high: Some(ring_size) }));
            }
        }
        Ok(first_inconclusive_ring_size.map(|ring_size| SizeEstimate {
            ring_size,
            low: ring_size,
            high: None,
        }))
    }

    /// Returns whether exact shares gave all rings of a size the same peak, at each of at least
    /// `MIN_EQUIVALENT_SIZES` sizes. An allocator with one random token builds rotations of one ring.
    fn are_rings_equivalent(&self) -> bool {
        let has_one_peak = |rings: &RingMeasurements| {
            rings.peaks.iter().all(|peak| (peak - rings.peaks[0]).abs() < 1e-9)
        };
        self.sampler.keys.key_count().is_none()
            && self.rings_by_size.len() >= MIN_EQUIVALENT_SIZES
            && self.rings_by_size.values().all(has_one_peak)
    }

    /// Returns the estimated `ring_size`, or `None` if no size tried meets the target.
    pub fn run(&mut self, initial_guess: u64) -> Result<Option<SizeEstimate>> {
        let max_ring_size = compute_max_ring_size(self.sampler, initial_guess);
        let expected_ring_size = (initial_guess + initial_guess / 3).min(max_ring_size);
        let budget_ring_count =
            (WORK_BUDGET / self.sampler.estimate_work(expected_ring_size)?) as usize;
        let min_ring_count =
            MIN_BATCH_COUNT * compute_min_ring_count(self.sampler.target.confidence);
        self.sampler.report_expected_work(
            expected_ring_size,
            budget_ring_count.min(TYPICAL_RING_COUNT).max(min_ring_count),
        )?;
        let Some(passing_ring_size) = self.bracket_size(initial_guess, max_ring_size)? else {
            return Ok(None);
        };
        self.refine_estimate(passing_ring_size, max_ring_size).map(Some)
    }

    /// Returns a `ring_size` with `excess <= target_excess` such that `ring_size / 2` fails that
    /// test or is 0. Returns `None` if no size up to `max_ring_size` passes.
    fn bracket_size(&mut self, initial_guess: u64, max_ring_size: u64) -> Result<Option<u64>> {
        let ring_count = 10 * compute_min_ring_count(self.sampler.target.confidence);
        let target_excess = self.sampler.target.peak - 1.0;
        let mut meets_target = |ring_size| {
            self.add_rings(ring_size, ring_count, WORK_BUDGET / 40.0)
                .map(|observation| observation.excess <= target_excess)
        };
        let mut ring_size = (initial_guess + initial_guess / 3).min(max_ring_size);
        if meets_target(ring_size)? {
            while ring_size > 1 && meets_target(ring_size / 2)? {
                ring_size /= 2;
            }
            return Ok(Some(ring_size));
        }
        while ring_size < max_ring_size {
            ring_size = (2 * ring_size).min(max_ring_size);
            if meets_target(ring_size)? {
                return Ok(Some(ring_size));
            }
        }
        Ok(None)
    }

    fn collect_observations_near(&self, ring_size: f64) -> Vec<Observation> {
        let nearby_sizes = self.rings_by_size.range(
            (ring_size / FIT_RANGE_FACTOR) as u64..=(ring_size * FIT_RANGE_FACTOR).ceil() as u64,
        );
        nearby_sizes
            .map(|(&ring_size, rings)| {
                Observation::new(ring_size, &rings.peaks, self.sampler.target.confidence)
            })
            .collect()
    }

    fn refine_estimate(
        &mut self,
        passing_ring_size: u64,
        max_ring_size: u64,
    ) -> Result<SizeEstimate> {
        let round_up_ring_size = |ring_size: f64| (ring_size.ceil() as u64).clamp(1, max_ring_size);
        let mut estimate = passing_ring_size as f64;
        let mut result = SizeEstimate {
            ring_size: passing_ring_size,
            low: (passing_ring_size / 2).max(1),
            high: None,
        };
        let mut ring_count = 20 * compute_min_ring_count(self.sampler.target.confidence);
        for round_index in 0..MAX_ROUNDS {
            if self.is_min_size_sufficient() {
                return Ok(SizeEstimate { ring_size: 1, low: 1, high: Some(1) });
            }
            let peaks = self.rings_by_size.values().flat_map(|rings| &rings.peaks).copied();
            let target_excess = curve::find_discrete_target(peaks, self.sampler.target.peak) - 1.0;
            let crossing =
                curve::fit_crossing(&self.collect_observations_near(estimate), target_excess);
            if let Some(crossing) = crossing {
                let is_near_estimate =
                    (estimate / 1.5..=estimate * 1.5).contains(&crossing.ring_size);
                estimate = crossing
                    .ring_size
                    .clamp(estimate / 2.0, estimate * 2.0)
                    .clamp(1.0, max_ring_size as f64);
                result = SizeEstimate {
                    ring_size: round_up_ring_size(crossing.ring_size),
                    low: round_up_ring_size(crossing.low),
                    high: crossing.high.is_finite().then(|| round_up_ring_size(crossing.high)),
                };
                let is_precise = crossing.high - crossing.low
                    <= 2.0 * PRECISION * crossing.ring_size
                    || Some(result.low) == result.high;
                if is_precise && is_near_estimate && round_index > 1 {
                    break;
                }
            }
            let remaining_work = WORK_BUDGET - self.sampler.work_done;
            if remaining_work < WORK_BUDGET / 20.0 && round_index > 0 {
                break;
            }
            // Sample mostly at `estimate`, and at 0.7 and 1.4 times it to determine the slope.
            let work = remaining_work.min(WORK_BUDGET / 10.0 * f64::from(1 << round_index.min(4)));
            let side_divisor =
                if crossing.is_some_and(|crossing| crossing.high < 1.3 * crossing.low) {
                    16
                } else {
                    3
                };
            self.add_rings(
                round_up_ring_size(estimate * 0.7 - 1.0),
                ring_count / side_divisor,
                work / side_divisor as f64,
            )?;
            self.add_rings(
                round_up_ring_size(estimate * 1.4),
                ring_count / side_divisor,
                work / side_divisor as f64,
            )?;
            self.add_rings(
                round_up_ring_size(estimate - 0.5),
                ring_count,
                work * (1.0 - 2.0 / side_divisor as f64),
            )?;
            ring_count = (2 * ring_count).min(100_000);
        }
        Ok(result)
    }

    /// Returns whether a `ring_size` of 1 significantly exceeds `confidence`. With a load cap, the
    /// regression slope can be 0 at that size.
    fn is_min_size_sufficient(&self) -> bool {
        self.rings_by_size.contains_key(&1)
            && self.summarize_size(1).is_significantly_above(self.sampler.target.confidence)
    }
}
