//! Builds rings of a given size and measures their peak-to-mean loads.
//!
//! A `ring_size` is measured in vnode increments. It is the point count of the lowest-weight node
//! if the scheme accepts fractional `vnodes`, and otherwise `vnodes` itself.

use std::sync::Arc;

use super::Size;
use super::search::{WORK_BUDGET, compute_min_ring_count};
use super::shuffled::ShuffledArcs;
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::TrialSeed;
use crate::hashing::placement::{Placement, Shape, ShardAssignment};
use crate::hashing::scheme::sharded::ShardedScheme;
use crate::hashing::scheme::{BalanceModel, Scheme};
use crate::lab::engine::{self, Job, JobCost, LoadCounts, RankedKeys};
use crate::lab::keys::{Keys, LoadOptions};
use crate::lab::metrics::probability::compute_proportion_error;
use crate::lab::metrics::{Loads, compute_percentile, compute_rms, round_significant};
use crate::lab::study::Context;
use crate::lab::study::thresholds::exceeds_limit;
use crate::util::error::Result;
use crate::util::limits;

const MAX_VALIDATION_RINGS: usize = 20_000;
/// The work to hash and count one key, in ring points.
const WORK_PER_KEY: f64 = 0.2;
/// The maximum number of keys that are indexed in memory. More are hashed for each batch of rings.
const MAX_INDEXED_KEYS: u64 = 1 << 23;

/// Statistics over a sample of rings of one size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SizeSample {
    /// The number of virtual nodes per unit of weight.
    pub vnodes: f64,
    /// The number of rings in the sample.
    pub rings: usize,
    /// The fraction of the rings whose peak-to-mean load is at most `Size::peak`.
    pub share_met: f64,
    /// The median peak-to-mean load.
    pub median_peak: f64,
    /// The `confidence` quantile of the peak-to-mean load.
    pub peak_at_confidence: f64,
    /// The root mean square of the rings' `load_cv`. NaN if a load cap was reached.
    pub load_cv: f64,
    /// The memory use of one ring, in bytes.
    pub placement_bytes: usize,
    /// The purpose of the sample.
    pub stage: SamplePhase,
}

impl SizeSample {
    /// Returns whether `share_met` is more than 3 standard errors below `confidence`.
    pub(super) fn is_significantly_below(&self, confidence: f64) -> bool {
        self.share_met < confidence - 3.0 * compute_proportion_error(confidence, self.rings as f64)
    }

    /// Returns whether `share_met` is 1, or more than 3 standard errors above `confidence`.
    pub(super) fn is_significantly_above(&self, confidence: f64) -> bool {
        self.share_met == 1.0
            || self.share_met
                > confidence + 3.0 * compute_proportion_error(confidence, self.rings as f64)
    }
}

/// The purpose of a [`SizeSample`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum SamplePhase {
    /// The rings were used to select the size.
    Search,
    /// The rings were built after the size was selected, to validate it.
    Confirmation,
}

/// Per-ring measurements for one size.
#[derive(Clone, Default)]
pub(super) struct RingMeasurements {
    pub peaks: Vec<f64>,
    pub cvs: Vec<f64>,
    pub bytes: usize,
}

impl RingMeasurements {
    pub fn append(&mut self, other: Self) {
        self.peaks.extend(other.peaks);
        self.cvs.extend(other.cvs);
        self.bytes = other.bytes;
    }
}

pub(super) struct RingSampler<'a> {
    pub target: &'a Size,
    pub keys: Keys,
    pub cluster: Cluster,
    pub replica_count: usize,
    pub model: BalanceModel,
    /// The shards of the smallest ring, if the scheme has the option `shards`.
    pub shards: Option<ShardAssignment>,
    /// The maximum vnode count that the target system accepts.
    pub max_vnodes: Option<f64>,
    /// Whether the scheme uses token allocation, which makes the peak non-smooth in `ring_size`.
    pub allocates_tokens: bool,
    ranked_keys: Option<RankedKeys>,
    context: Context<'a>,
    increments_per_vnode: f64,
    /// The offset for `TrialSeed::trial`, so that no two rings of a search share node names.
    built_ring_count: u64,
    /// The cumulative estimated work, in ring points.
    pub work_done: f64,
    /// Work already reported to `Progress::expect` and not yet consumed by built rings.
    reported_work: f64,
}

impl<'a> RingSampler<'a> {
    pub fn new(target: &'a Size, context: Context<'a>) -> Result<Self> {
        let scheme = (target.scheme_factory)(1.0)?;
        let cluster = target.series.build_cluster(target.nodes, TrialSeed::default())?;
        let load_options = LoadOptions {
            maps: vec![scheme.key_map()],
            preserve_order: scheme.needs_keys_in_order(),
            ..LoadOptions::default()
        };
        let keys = context.load_keys(&target.keys, &load_options)?;
        let accepts_fractions = (target.scheme_factory)(0.5).is_ok();
        let min_weight = cluster.live().map(|(_, node)| node.weight).fold(f64::INFINITY, f64::min);
        let increments_per_vnode = if accepts_fractions { min_weight } else { 1.0 };
        let min_placement = (target.scheme_factory)(1.0 / increments_per_vnode)?.place(&cluster);
        let job = Job::new(min_placement.map_err(|error| error.at(&target.spec))?);
        job.check_keys(&keys).map_err(|error| error.at(&target.spec))?;
        let replica_count = job.placement().copies();
        let ranked_keys = match keys.key_count() {
            Some(..=MAX_INDEXED_KEYS) => {
                RankedKeys::new(&keys, &remove_cap(job.placement(), &keys).0)?
            }
            _ => None,
        };
        Ok(Self {
            target,
            keys,
            ranked_keys,
            max_vnodes: scheme.max_points_per_weight(&cluster),
            allocates_tokens: scheme.token_allocation_cost(&cluster) > 0.0,
            cluster,
            replica_count,
            model: scheme.balance_model(),
            shards: job.placement().shards().cloned(),
            context,
            increments_per_vnode,
            built_ring_count: 0,
            work_done: 0.0,
            reported_work: 0.0,
        })
    }

    pub fn ring_size_to_vnodes(&self, ring_size: u64) -> f64 {
        if self.increments_per_vnode == 1.0 {
            ring_size as f64
        } else {
            round_significant(ring_size as f64 / self.increments_per_vnode)
        }
    }

    fn build_scheme(&self, ring_size: u64) -> Result<Arc<dyn Scheme>> {
        (self.target.scheme_factory)(self.ring_size_to_vnodes(ring_size))
    }

    /// Returns the largest `ring_size` within both `limits::ENTRIES` and `max_vnodes`.
    pub fn max_ring_size(&self) -> u64 {
        let total_weight: f64 = self.cluster.live().map(|(_, node)| node.weight).sum();
        let vnodes = 0.98 * limits::ENTRIES.max as f64 / self.replica_count as f64 / total_weight;
        (vnodes.min(self.max_vnodes.unwrap_or(vnodes)) * self.increments_per_vnode) as u64
    }

    /// Returns the estimated work for one ring of `ring_size`, in ring points.
    pub fn estimate_work(&self, ring_size: u64) -> Result<f64> {
        self.estimate_scheme_work(&*self.build_scheme(ring_size)?)
    }

    fn estimate_scheme_work(&self, scheme: &dyn Scheme) -> Result<f64> {
        const WORK_PER_NODE: f64 = 12.0;
        // The total point count of the rings that share one pass over the keys.
        const POINTS_PER_PASS: f64 = 3e6;
        let cost_estimate = scheme.estimate_cost(&self.cluster)?;
        let is_ranked = cost_estimate.nanos_per_key == 0.0 || scheme.needs_keys_in_order();
        let counting_work = self.pass_work()
            * if is_ranked { (cost_estimate.entry_count / POINTS_PER_PASS).min(1.0) } else { 1.0 };
        let build_work = cost_estimate.entry_count + scheme.token_allocation_cost(&self.cluster);
        Ok(build_work + self.cluster.len() as f64 * WORK_PER_NODE + counting_work)
    }

    pub fn sample_rings(&mut self, ring_size: u64, ring_count: usize) -> Result<RingMeasurements> {
        self.sample_scheme(&*self.build_scheme(ring_size)?, ring_count)
    }

    /// Returns the work of one pass over the keys, which each batch of rings costs at least.
    pub fn pass_work(&self) -> f64 {
        self.keys.key_count().unwrap_or(0) as f64 * WORK_PER_KEY
    }

    /// Samples rings of `ring_size` that are independent of the rings used to select that size.
    pub fn sample_validation_rings(&mut self, ring_size: u64) -> Result<SizeSample> {
        let budget_ring_count = (WORK_BUDGET / 10.0 / self.estimate_work(ring_size)?) as usize;
        let min_ring_count = compute_min_ring_count(self.target.confidence);
        let ring_count = budget_ring_count.min(MAX_VALIDATION_RINGS).max(min_ring_count);
        let rings = self.sample_rings(ring_size, ring_count)?;
        Ok(self.summarize_rings(ring_size, &rings, SamplePhase::Confirmation))
    }

    /// Builds the ring of `ring_size` for `trial`, without counting it as sampled.
    pub fn build_ring(&self, ring_size: u64, trial: u64) -> Result<Placement> {
        let trial_seed = TrialSeed { seed: self.context.seed, trial };
        let cluster = self.target.series.build_cluster(self.target.nodes, trial_seed)?;
        let placement = self.build_scheme(ring_size)?.place(&cluster)?;
        Ok(placement.shards().map_or(&placement, |shards| &shards.placement).clone())
    }

    /// Returns whether key skew, rather than a small key count, causes most of the load variance.
    pub fn has_key_skew(&self) -> Result<bool> {
        let concentration = self.keys.compute_concentration(&self.build_scheme(1)?.key_map())?;
        Ok(concentration.herfindahl_index * self.keys.key_count().unwrap_or(0) as f64 > 2.0)
    }

    /// Samples `ShuffledArcs` on `keys`, within `work_budget` but at least `min_count` times.
    /// Returns `None` for exact shares without shards, or if the scheme's model is not `RandomPoints`.
    pub fn sample_ideal_scheme(
        &mut self,
        work_budget: f64,
        min_count: usize,
    ) -> Result<Option<RingMeasurements>> {
        let is_divisible = self.keys.key_count().is_none() && self.shards.is_none();
        if is_divisible || self.model != BalanceModel::RandomPoints {
            return Ok(None);
        }
        let build_arcs =
            |key_map| Arc::new(ShuffledArcs { key_map, replica_count: self.replica_count });
        let ideal_scheme: Arc<dyn Scheme> = match &self.shards {
            None => build_arcs(self.build_scheme(1)?.key_map()),
            Some(ShardAssignment { placement, shard_count, label }) => {
                let arcs = build_arcs(placement.key_map().clone());
                Arc::new(ShardedScheme::new(arcs, *shard_count, label.clone()))
            }
        };
        let ring_count = ((work_budget / self.estimate_scheme_work(&*ideal_scheme)?) as usize)
            .clamp(min_count, min_count.max(2000));
        self.sample_scheme(&*ideal_scheme, ring_count).map(Some)
    }

    fn estimate_cost(&self, scheme: &dyn Scheme, ring_count: usize) -> Result<JobCost> {
        let mut cost_estimate = scheme.estimate_cost(&self.cluster)?;
        if scheme.needs_keys_in_order() {
            cost_estimate.nanos_per_key = 0.0;
        }
        Ok(JobCost::estimate(
            cost_estimate,
            self.cluster.len(),
            1,
            self.get_pass_keys(),
            ring_count,
        ))
    }

    /// Returns the keys that the engine reads for each batch of rings. With `ranked_keys` there are
    /// none, and each ring is counted as soon as it is built, while in the CPU cache.
    fn get_pass_keys(&self) -> &[Keys] {
        if self.ranked_keys.is_some() { &[] } else { std::slice::from_ref(&self.keys) }
    }

    /// Reports the estimated work of `ring_count` rings of `ring_size` to `context.progress`.
    pub fn report_expected_work(&mut self, ring_size: u64, ring_count: usize) -> Result<()> {
        let work = self.estimate_cost(&*self.build_scheme(ring_size)?, ring_count)?.total_nanos()
            * ring_count as f64;
        self.context.progress.expect(work);
        self.reported_work += work;
        Ok(())
    }

    fn sample_scheme(
        &mut self,
        scheme: &dyn Scheme,
        ring_count: usize,
    ) -> Result<RingMeasurements> {
        let keys = &self.keys;
        let cost = self.estimate_cost(scheme, ring_count)?;
        let work = cost.total_nanos() * ring_count as f64;
        self.context.progress.expect((work - self.reported_work).max(0.0));
        self.reported_work = (self.reported_work - work).max(0.0);
        let build_job = |ring_index: usize| {
            let trial_seed = TrialSeed {
                seed: self.context.seed,
                trial: self.built_ring_count + ring_index as u64,
            };
            let placement =
                scheme.place(&self.target.series.build_cluster(self.target.nodes, trial_seed)?)?;
            let (uncapped_placement, cap) = remove_cap(&placement, keys);
            Ok((Job::new(uncapped_placement), (cap, placement.bytes())))
        };
        let measure_ring =
            |job: &Job, &(cap, bytes): &(f64, usize), mut counts: Vec<Result<LoadCounts>>| {
                let counts = match &self.ranked_keys {
                    Some(ranks) => ranks.try_count(job, keys).map_or_else(|| job.count(keys), Ok),
                    None => counts.remove(0),
                };
                let loads = Loads::new(job.placement(), &counts?, keys);
                let cv = if loads.peak_to_mean() > cap {
                    f64::NAN
                } else {
                    loads.compute_rms_deviation(|_| 1.0)
                };
                Ok((loads.peak_to_mean().min(cap), cv, bytes))
            };
        let mut rings = RingMeasurements::default();
        for measurement in engine::count_all(
            &mut None,
            self.get_pass_keys(),
            &vec![cost; ring_count],
            self.context.progress,
            build_job,
            measure_ring,
        )? {
            let (peak, cv, bytes) = measurement?;
            rings.peaks.push(peak);
            rings.cvs.push(cv);
            rings.bytes = rings.bytes.max(bytes);
        }
        self.built_ring_count += ring_count as u64;
        self.work_done += self.estimate_scheme_work(scheme)? * ring_count as f64;
        Ok(rings)
    }

    pub fn summarize_rings(
        &self,
        ring_size: u64,
        rings: &RingMeasurements,
        stage: SamplePhase,
    ) -> SizeSample {
        let mut peaks = rings.peaks.clone();
        let success_count =
            peaks.iter().filter(|&&peak| !exceeds_limit(peak, self.target.peak)).count();
        SizeSample {
            vnodes: self.ring_size_to_vnodes(ring_size),
            rings: peaks.len(),
            share_met: success_count as f64 / peaks.len() as f64,
            median_peak: compute_percentile(&mut peaks, 0.5),
            peak_at_confidence: compute_percentile(&mut peaks, self.target.confidence),
            load_cv: compute_rms(&rings.cvs),
            placement_bytes: rings.bytes,
            stage,
        }
    }
}

/// Returns the uncapped placement and the cap as a peak-to-mean ratio (infinite if there is none).
/// The capped peak-to-mean load is `min(uncapped peak, cap)`, which is much faster to compute.
fn remove_cap(placement: &Placement, keys: &Keys) -> (Placement, f64) {
    let Shape::Capped(capped) = placement.shape() else {
        return (placement.clone(), f64::INFINITY);
    };
    let cluster = placement.cluster();
    let key_count = keys.key_count().unwrap_or(0);
    let shares = cluster.weight_shares().into_iter().filter(|&share| share > 0.0);
    let cap = shares
        .map(|share| capped.compute_capacity(key_count, share) as f64 / (key_count as f64 * share))
        .fold(0.0, f64::max);
    (Placement::new(cluster, placement.key_map().clone(), Shape::Arcs(capped.arcs.clone())), cap)
}
