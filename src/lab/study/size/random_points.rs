//! The analytic model of rings with uniformly random points.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::sampler::{RingSampler, SizeSample};
use crate::hashing::hash::low_bits_mask;
use crate::hashing::placement::points::Points;
use crate::hashing::scheme::BalanceModel;
use crate::lab::metrics::interval::StandardError;
use crate::lab::metrics::probability::compute_proportion_error;
use crate::lab::metrics::theory;
use crate::util::error::{Result, bail};
use crate::util::format::number;
use crate::util::limits;

/// The number of node shares from which `has_random_points` estimates their variance, per size.
const PROBE_NODE_COUNT: u64 = 4000;
const MIN_PROBE_RINGS: u64 = 12;
/// The tolerance of `has_random_points`, as a fraction of the expected share variance.
/// `PROBE_STANDARD_ERRORS` standard errors are added to it.
const PROBE_TOLERANCE: f64 = 0.02;
const PROBE_STANDARD_ERRORS: f64 = 4.5;

/// A bound on the probability that all nodes meet the target. Node loads are negatively correlated,
/// so assuming independence gives an upper bound, and the union bound gives a lower bound.
#[derive(Clone, Copy)]
enum ProbabilityBound {
    Independent,
    Union,
}

/// Returns `bound` on the probability that a ring of `ring_size` meets `target.peak` on `key_count`
/// random keys, or on exact shares if that is `None`.
fn compute_success_probability(
    sampler: &RingSampler,
    ring_size: u64,
    key_count: Option<u64>,
    bound: ProbabilityBound,
) -> f64 {
    let mut weights: Vec<_> = sampler.cluster.live().map(|(_, node)| node.weight).collect();
    weights.sort_by(f64::total_cmp);
    let total_weight: f64 = weights.iter().sum();
    let vnodes = sampler.ring_size_to_vnodes(ring_size);
    // To first order, replication is equivalent to multiplying the point count by `replica_count`.
    let count_points =
        |weight: f64| (vnodes * weight).round().max(1.0) * sampler.replica_count as f64;
    let point_count: f64 = weights.iter().map(|&weight| count_points(weight)).sum();
    let mut probability = 1.0;
    for weight_group in weights.chunk_by(|a, b| a == b) {
        let node_points = count_points(weight_group[0]);
        let max_share = sampler.target.peak * weight_group[0] / total_weight;
        let exceed_probability = match key_count.map(|count| count as f64) {
            None => theory::compute_share_tail(node_points, point_count, max_share),
            Some(key_count) => {
                // The tolerance keeps a rounding error from excluding a load at the target.
                let max_load = max_share * key_count * (1.0 + 1e-12);
                theory::compute_load_tail(node_points, point_count, key_count, max_load)
            }
        };
        match bound {
            ProbabilityBound::Independent => {
                probability *= 1.0
                    - theory::compute_union_probability(
                        weight_group.len() as f64,
                        exceed_probability,
                    )
            }
            ProbabilityBound::Union => {
                probability -= weight_group.len() as f64 * exceed_probability
            }
        }
    }
    probability
}

/// Returns the minimum `ring_size` whose success probability under `bound` is at least
/// `target.confidence`, or `None` if that size exceeds `sampler.max_ring_size()`.
fn find_min_size(
    sampler: &RingSampler,
    key_count: Option<u64>,
    bound: ProbabilityBound,
) -> Option<u64> {
    let meets_target = |ring_size| {
        compute_success_probability(sampler, ring_size, key_count, bound)
            >= sampler.target.confidence
    };
    let (mut failing_ring_size, mut passing_ring_size) = (0, sampler.max_ring_size());
    if passing_ring_size == 0 || !meets_target(passing_ring_size) {
        return None;
    }
    while passing_ring_size > failing_ring_size + 1 {
        let middle = failing_ring_size.midpoint(passing_ring_size);
        if meets_target(middle) {
            passing_ring_size = middle;
        } else {
            failing_ring_size = middle;
        }
    }
    Some(passing_ring_size)
}

/// Returns the lower bound on `ring_size` for exact shares, or the system's maximum if that is less.
pub(super) fn guess_min_size(sampler: &RingSampler) -> Result<u64> {
    if let Some(ring_size) = find_min_size(sampler, None, ProbabilityBound::Independent) {
        return Ok(ring_size);
    }
    let max_ring_size = sampler.max_ring_size();
    if max_ring_size > 0 && sampler.max_vnodes == Some(sampler.ring_size_to_vnodes(max_ring_size)) {
        return Ok(max_ring_size);
    }
    let limit = number(limits::ENTRIES.max as f64);
    bail!(
        "`peak` {} needs a ring past the limit of {limit} points; raise the target, or use maglev or jump",
        sampler.target.peak
    );
}

/// Returns bounds on the minimum `ring_size`, or `None` unless the model applies: random points, one
/// replica, no shards, and exact shares or keys of equal weight. `ideal_cv` is the `load_cv` of an
/// ideal scheme on the keys.
pub(super) fn find_size_bounds(
    sampler: &RingSampler,
    ideal_cv: Option<f64>,
) -> Option<RangeInclusive<u64>> {
    if sampler.model != BalanceModel::RandomPoints
        || sampler.replica_count > 1
        || sampler.shards.is_some()
        || sampler.keys.is_weighted()
    {
        return None;
    }
    let key_count = sampler.keys.key_count();
    let low = find_min_size(sampler, key_count, ProbabilityBound::Independent)?;
    let high = find_min_size(sampler, key_count, ProbabilityBound::Union)?;
    let Some(key_count) = key_count.map(|count| count as f64) else { return Some(low..=high) };

    // The model averages over all key sets, but every ring gets the same keys. Their variance
    // differs from the model's by the measured deviation, and by a sampling error at the scale of
    // one arc. The size changes by that fraction of `point_count / key_count`.
    let point_count = count_ring_points(sampler, high);
    let noise_cv = theory::compute_noise_cv(sampler.cluster.live().count(), 1, 1.0 / key_count);
    let variance_error =
        ((ideal_cv? / noise_cv).powi(2) - 1.0).abs() + 2.0 * (2.0 / point_count).sqrt();
    let margin = variance_error * point_count / key_count;
    let widen = |ring_size: u64, factor: f64| (ring_size as f64 * factor).round() as u64;
    let bounds = widen(low, 1.0 - margin).max(1)..=widen(high, 1.0 + margin);
    (margin.is_finite() && *bounds.end() <= sampler.max_ring_size()).then_some(bounds)
}

fn count_ring_points(sampler: &RingSampler, ring_size: u64) -> f64 {
    let vnodes = sampler.ring_size_to_vnodes(ring_size);
    sampler.cluster.live().map(|(_, node)| (vnodes * node.weight).round().max(1.0)).sum()
}

/// Returns whether `sample.load_cv` and `sample.share_met` are consistent with the model.
pub(super) fn is_consistent_with(
    sampler: &RingSampler,
    ring_size: u64,
    sample: &SizeSample,
) -> bool {
    let node_count = sampler.cluster.live().count();
    let ring_count = sample.rings as f64;
    let key_count = sampler.keys.key_count();
    let concentration = key_count.map_or(0.0, |count| 1.0 / count as f64);
    let expected_cv = theory::add_sampling_noise(
        theory::compute_ring_cv(node_count, count_ring_points(sampler, ring_size)),
        theory::compute_noise_cv(node_count, 1, concentration),
        concentration,
    );
    let cv_tolerance = expected_cv * (0.01 + 4.0 / (node_count as f64 * ring_count).sqrt());
    let upper_bound =
        compute_success_probability(sampler, ring_size, key_count, ProbabilityBound::Independent);
    let lower_bound =
        compute_success_probability(sampler, ring_size, key_count, ProbabilityBound::Union);
    let tolerance =
        3.0 * compute_proportion_error(lower_bound.clamp(0.0, 1.0), ring_count) + 1.0 / ring_count;
    (sample.load_cv - expected_cv).abs() <= cv_tolerance
        && (lower_bound - tolerance..=upper_bound + tolerance).contains(&sample.share_met)
}

/// Returns whether the node shares of rings near `ring_size` have the variance of uniformly random
/// points. The test reads the points only, so it applies with replicas, keys or a load cap too.
pub(super) fn has_random_points(sampler: &RingSampler, ring_size: u64) -> Result<bool> {
    let ring_count = (PROBE_NODE_COUNT / sampler.target.nodes).max(MIN_PROBE_RINGS);
    for probe_size in [ring_size.div_ceil(3), ring_size] {
        let compute_ratio = |trial| -> Result<Option<f64>> {
            let placement = sampler.build_ring(probe_size, trial)?;
            Ok(placement.points().and_then(compute_variance_ratio))
        };
        let ratios: Result<Option<Vec<f64>>> =
            (0..ring_count).into_par_iter().map(compute_ratio).collect();
        let Some(ratios) = ratios? else { return Ok(true) };
        let mean_ratio = ratios.iter().sum::<f64>() / ratios.len() as f64;
        let standard_error = StandardError::from_samples(&ratios, 0.0).value;
        if (mean_ratio - 1.0).abs() > PROBE_TOLERANCE + PROBE_STANDARD_ERRORS * standard_error {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns the mean over the nodes of the squared deviation of a node's share, divided by its
/// variance for random points. Returns `None` for a single node, whose share is constant.
fn compute_variance_ratio(points: &Points) -> Option<f64> {
    let [_, .., last_source] = &points.sources[..] else { return None };
    let mask = low_bits_mask(points.bits);
    let mut shares = vec![0.0; last_source.node as usize + 1];
    let mut previous_position = *points.positions.last()?;
    for (&position, &node) in points.positions.iter().zip(points.nodes.iter()) {
        let arc_length = position.wrapping_sub(previous_position) & mask;
        shares[node as usize] += arc_length as f64 / (mask as f64 + 1.0);
        previous_position = position;
    }
    let point_count = points.len() as f64;
    let ratios = points.sources.iter().map(|source| {
        // A node's share has the distribution Beta(its points, all other points).
        let mean = f64::from(source.point_count) / point_count;
        let variance = mean * (1.0 - mean) / (point_count + 1.0);
        (shares[source.node as usize] - mean).powi(2) / variance
    });
    Some(ratios.sum::<f64>() / points.sources.len() as f64)
}
