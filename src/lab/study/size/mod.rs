//! The minimum vnode count that keeps the peak-to-mean load under a target in a given fraction of
//! rings.
//!
//! Distinguishing sizes 2% apart by simulation takes thousands of rings. Where the node loads have
//! a known distribution, the size is therefore computed analytically and validated on independent
//! rings. Otherwise, or if validation fails, the size is found by simulation alone: with a
//! fitted curve if the points are uniformly random, and otherwise with a linear scan of the sizes.

mod curve;
mod random_points;
mod sampler;
mod scan;
mod search;
mod shuffled;
mod target;

pub use sampler::{SamplePhase, SizeSample};
pub use target::Size;

use self::sampler::RingSampler;
use self::search::{SizeEstimate, SizeSearch, WORK_BUDGET, compute_min_ring_count};
use super::{Context, KeysId, Study};
use crate::lab::keys::KeyCount;
use crate::lab::metrics::probability::compute_proportion_error;
use crate::util::error::Result;

/// The maximum ratio of the upper to the lower analytic size bound; above it, simulation is used.
const MAX_BOUND_RATIO: f64 = 1.02;

/// The minimum number of virtual nodes that meets a target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SizeOutcome {
    /// The minimum vnode count, or `None` if no size tried meets the target.
    pub vnodes: Option<f64>,
    /// The lower bound on `vnodes`: analytic, of a 95% confidence interval, or the first size that
    /// was not rejected. See [`SizingMethod`].
    pub vnodes_low: Option<f64>,
    /// The upper bound on `vnodes`. Also `None` if the samples do not establish one.
    pub vnodes_high: Option<f64>,
    /// The memory use of a ring with `vnodes`, in bytes.
    pub placement_bytes: Option<usize>,
    /// The statistics of each sampled size.
    pub sizes: Vec<SizeSample>,
    /// Notes on how to interpret the results.
    pub notes: Vec<String>,
    /// The name of the scheme option that sets the vnode count.
    pub option: String,
    /// The scheme specification string, without `option`.
    pub spec: String,
    /// The number of nodes.
    pub nodes: u64,
    /// The number of keys, or exact shares.
    pub keys: KeyCount,
    /// The target peak-to-mean load.
    pub peak: f64,
    /// The fraction of rings that must meet the target.
    pub confidence: f64,
    /// How `vnodes` was found. `None` if `vnodes` is `None`.
    pub method: Option<SizingMethod>,
    /// The number of independent rings on which `vnodes` was validated.
    #[doc(alias = "validation_ring_count")]
    pub fresh_rings: Option<usize>,
    /// The fraction of the validation rings that met the target.
    pub fresh_share_met: Option<f64>,
    /// Twice the standard error of `fresh_share_met`, for a true fraction of `confidence`.
    pub fresh_share_margin: Option<f64>,
    /// The reason that `vnodes` is `None`.
    pub obstacle: Option<InfeasibilityReason>,
    /// Whether a ring can meet the target although a larger one does not, as with allocated tokens
    /// or a weak point hash.
    pub is_non_monotonic: bool,
}

/// The method that selected [`SizeOutcome::vnodes`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum SizingMethod {
    /// The distribution of the shares of random points, whose bounds give `vnodes_low` and
    /// `vnodes_high`.
    Theory,
    /// Sampled rings. The bounds are a 95% confidence interval. If
    /// [`is_non_monotonic`](SizeOutcome::is_non_monotonic), every size below `vnodes_low` was
    /// tested and rejected.
    Simulation,
}

/// The reason that no vnode count was found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum InfeasibilityReason {
    /// There are too few keys: even uniformly random placement, which a ring approaches as its vnode
    /// count grows, misses the target.
    SamplingNoise {
        /// The fraction of random placements that meet the target.
        share_met: f64,
        /// The median peak-to-mean load of the random placements.
        median_peak: f64,
    },
    /// As `SamplingNoise`, but the cause is a few hot keys.
    KeySkew {
        /// The fraction of random placements that meet the target.
        share_met: f64,
        /// The median peak-to-mean load of the random placements.
        median_peak: f64,
    },
    /// As `SamplingNoise`, but the cause is the scheme's option `shards`.
    TooFewShards {
        /// The fraction of random placements that meet the target.
        share_met: f64,
        /// The median peak-to-mean load of the random placements.
        median_peak: f64,
    },
    /// No size in [`SizeOutcome::sizes`] meets the target. Other sizes may.
    SearchLimit,
    /// As `SearchLimit`, and the search reached the real system's maximum.
    SystemLimit {
        /// The maximum vnode count that the system accepts.
        vnodes: f64,
    },
}

impl Study for Size {
    type Outcome = SizeOutcome;

    fn run(&self, context: Context) -> Result<SizeOutcome> {
        self.validate()?;
        let sampler = &mut RingSampler::new(self, context)?;
        let mut outcome = SizeOutcome {
            option: self.option.into(),
            spec: self.spec.to_string(),
            nodes: self.nodes,
            keys: KeysId::from_keys(&sampler.keys).keys,
            peak: self.peak,
            confidence: self.confidence,
            vnodes: None,
            vnodes_low: None,
            vnodes_high: None,
            placement_bytes: None,
            method: None,
            fresh_rings: None,
            fresh_share_met: None,
            fresh_share_margin: None,
            obstacle: None,
            is_non_monotonic: sampler.allocates_tokens,
            sizes: Vec::new(),
            notes: Vec::new(),
        };
        let min_ring_count = compute_min_ring_count(self.confidence);
        let ideal_sample = sampler
            .sample_ideal_scheme(WORK_BUDGET / 50.0, min_ring_count)?
            .map(|rings| sampler.summarize_rings(0, &rings, SamplePhase::Search));
        match ideal_sample {
            Some(sample) if sample.is_significantly_below(self.confidence) => {
                outcome.obstacle = Some(explain_noise_floor(sampler, &sample)?);
            }
            _ => solve(sampler, ideal_sample.map(|sample| sample.load_cv), &mut outcome)?,
        }
        outcome.sizes.sort_by(|a, b| a.vnodes.total_cmp(&b.vnodes));
        Ok(outcome)
    }
}

/// Returns the reason that `ideal_sample`, the sample of an ideal scheme, misses the target.
fn explain_noise_floor(
    sampler: &RingSampler,
    ideal_sample: &SizeSample,
) -> Result<InfeasibilityReason> {
    let SizeSample { share_met, median_peak, .. } = *ideal_sample;
    let key_count = sampler.keys.key_count();
    let has_fewer_shards_than_keys = (sampler.shards.as_ref())
        .is_some_and(|shards| key_count.is_none_or(|key_count| shards.shard_count < key_count));
    Ok(if key_count.is_some() && sampler.has_key_skew()? {
        InfeasibilityReason::KeySkew { share_met, median_peak }
    } else if has_fewer_shards_than_keys {
        InfeasibilityReason::TooFewShards { share_met, median_peak }
    } else {
        InfeasibilityReason::SamplingNoise { share_met, median_peak }
    })
}

/// `ideal_cv` is the `load_cv` of an ideal scheme, or `None` if it was not sampled.
fn solve(
    sampler: &mut RingSampler,
    ideal_cv: Option<f64>,
    outcome: &mut SizeOutcome,
) -> Result<()> {
    if sampler.allocates_tokens {
        let mut search = SizeSearch::new(sampler);
        let estimate = search.run_linear_search()?;
        outcome.sizes = search.collect_samples();
        validate_estimate(sampler, estimate, outcome)?;
    } else {
        let initial_guess = random_points::guess_min_size(sampler)?;
        if !random_points::has_random_points(sampler, initial_guess)? {
            outcome.is_non_monotonic = true;
            solve_by_scan(sampler, initial_guess, outcome)?;
        } else if has_coarse_peaks(sampler) {
            solve_by_scan(sampler, initial_guess, outcome)?;
        } else if !solve_analytically(sampler, ideal_cv, outcome)? {
            let mut search = SizeSearch::new(sampler);
            let estimate = search.run(initial_guess)?;
            outcome.sizes = search.collect_samples();
            validate_estimate(sampler, estimate, outcome)?;
        }
    }
    if outcome.vnodes.is_none() {
        let max_tried = outcome.sizes.iter().map(|sample| sample.vnodes).reduce(f64::max);
        outcome.obstacle = Some(match sampler.max_vnodes {
            Some(vnodes) if max_tried == Some(vnodes) => {
                InfeasibilityReason::SystemLimit { vnodes }
            }
            _ => InfeasibilityReason::SearchLimit,
        });
        if sampler.allocates_tokens {
            outcome.notes.push(
                "Tokens are allocated for `allocate` replicas, so other `replicas` may stay uneven."
                    .into(),
            );
        }
    }
    Ok(())
}

/// Returns whether `units_per_node * (target.peak - 1) < MIN_STEP_COUNT`, where a unit is a shard or
/// an unweighted key. The peak then has too few distinct values for regression.
fn has_coarse_peaks(sampler: &RingSampler) -> bool {
    const MIN_STEP_COUNT: f64 = 50.0;
    let shard_count = sampler.shards.as_ref().map(|shards| shards.shard_count);
    let key_count = sampler.keys.key_count().filter(|_| !sampler.keys.is_weighted());
    shard_count.into_iter().chain(key_count).any(|unit_count| {
        let units_per_node =
            unit_count as f64 * sampler.replica_count as f64 / sampler.target.nodes as f64;
        units_per_node * (sampler.target.peak - 1.0) < MIN_STEP_COUNT
    })
}

fn solve_by_scan(
    sampler: &mut RingSampler,
    initial_guess: u64,
    outcome: &mut SizeOutcome,
) -> Result<()> {
    let scan = scan::scan_sizes(sampler, initial_guess)?;
    outcome.sizes = scan.samples;
    if let Some((estimate, validation_sample)) = scan.solution {
        outcome.set_result(sampler, estimate, validation_sample, SizingMethod::Simulation);
    }
    Ok(())
}

/// Solves analytically. Returns `false` if the model does not apply or fails validation.
fn solve_analytically(
    sampler: &mut RingSampler,
    ideal_cv: Option<f64>,
    outcome: &mut SizeOutcome,
) -> Result<bool> {
    let Some(bounds) = random_points::find_size_bounds(sampler, ideal_cv) else { return Ok(false) };
    let (lower_bound, ring_size) = bounds.into_inner();
    if ring_size > (lower_bound + 1).max((lower_bound as f64 * MAX_BOUND_RATIO) as u64) {
        return Ok(false);
    }
    let validation_sample = sampler.sample_validation_rings(ring_size)?;
    if !random_points::is_consistent_with(sampler, ring_size, &validation_sample) {
        return Ok(false);
    }
    // Sample 0.25, 0.5, 0.75 and 1.5 times `ring_size` for the chart.
    let mut chart_sizes =
        [ring_size / 4, ring_size / 2, ring_size * 3 / 4, ring_size * 3 / 2].to_vec();
    chart_sizes.dedup();
    chart_sizes.retain(|size| (1..=sampler.max_ring_size()).contains(size) && *size != ring_size);
    let mut search = SizeSearch::new(sampler);
    for size in chart_sizes {
        search.add_rings(size, 3000, WORK_BUDGET / 60.0)?;
    }
    outcome.sizes = search.collect_samples();
    outcome.set_result(
        sampler,
        SizeEstimate { ring_size, low: lower_bound, high: Some(ring_size) },
        validation_sample,
        SizingMethod::Theory,
    );
    Ok(true)
}

/// Records in `outcome` the first size from `estimate.ring_size` upward that passes validation, if
/// there is one. Validation can fail if the regression model does not hold.
fn validate_estimate(
    sampler: &mut RingSampler,
    estimate: Option<SizeEstimate>,
    outcome: &mut SizeOutcome,
) -> Result<()> {
    let Some(mut estimate) = estimate else { return Ok(()) };
    let max_ring_size = sampler.max_ring_size().min(4 * estimate.ring_size + 16);
    loop {
        let validation_sample = sampler.sample_validation_rings(estimate.ring_size)?;
        if !validation_sample.is_significantly_below(sampler.target.confidence) {
            outcome.set_result(sampler, estimate, validation_sample, SizingMethod::Simulation);
            return Ok(());
        }
        outcome.sizes.push(SizeSample { stage: SamplePhase::Search, ..validation_sample });
        if estimate.ring_size >= max_ring_size {
            return Ok(());
        }
        let ring_size = max_ring_size.min(estimate.ring_size + 1 + estimate.ring_size / 20);
        estimate = SizeEstimate { ring_size, low: estimate.low, high: None };
    }
}

impl SizeOutcome {
    fn set_result(
        &mut self,
        sampler: &RingSampler,
        estimate: SizeEstimate,
        validation_sample: SizeSample,
        method: SizingMethod,
    ) {
        self.vnodes = Some(sampler.ring_size_to_vnodes(estimate.ring_size));
        self.vnodes_low = Some(sampler.ring_size_to_vnodes(estimate.low));
        self.vnodes_high = estimate.high.map(|ring_size| sampler.ring_size_to_vnodes(ring_size));
        self.placement_bytes = Some(validation_sample.placement_bytes);
        self.method = Some(method);
        self.fresh_rings = Some(validation_sample.rings);
        self.fresh_share_met = Some(validation_sample.share_met);
        self.fresh_share_margin =
            Some(2.0 * compute_proportion_error(self.confidence, validation_sample.rings as f64));
        self.sizes.push(validation_sample);
    }
}
