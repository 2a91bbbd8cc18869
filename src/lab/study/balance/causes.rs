//! Decomposition of `load_cv` by cause. The squared components sum to about `load_cv` squared.

use foldhash::HashMap;

use super::BalanceContext;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::Placement;
use crate::hashing::scheme::BalanceModel;
use crate::hashing::template::Template;
use crate::lab::engine::Job;
use crate::lab::keys::{GeneratedKeys, KeySource, Keys, Popularity};
use crate::lab::metrics::{Loads, compute_ideal_shares, probability, theory};
use crate::lab::study::caveat::{KeySample, detect_weak_hash};
use crate::lab::study::real_cluster::{self, DEFAULT_KEYS};
use crate::util::error::{Result, ignore_unsupported};

/// An imbalance is attributed to the hash function only if its p-value is below this level.
const SIGNIFICANCE_LEVEL: f64 = 1e-4;
/// A node with no load and an expected key count above this value is missing from the key dump.
const MIN_EXPECTED_KEYS: f64 = 20.0;

/// The loads under infinitely many uniformly hashed keys. `noise` is the estimate's sampling CV.
struct ReferenceLoads {
    loads: Loads,
    noise: f64,
}

/// The components of `load_cv`.
#[derive(Default)]
pub(super) struct CvComponents {
    pub placement: f64,
    /// The part of `placement` due to nodes whose fair share exceeds one replica of every key.
    pub heavy_nodes: f64,
    pub sampling_noise: f64,
    /// The component due to poor distribution of the key hash.
    pub key_hash: f64,
    /// The component due to poor distribution of the hash of point labels.
    pub point_hash: f64,
    pub zones: f64,
    /// The peak-to-mean load of an ideal scheme under the replica constraints.
    pub perfect_peak: f64,
    /// If the keys appear to be a partial dump, the number of nodes with a non-zero load.
    pub dump_node_count: Option<usize>,
}

fn subtract_in_quadrature(total_cv: f64, component_cv: f64) -> f64 {
    (total_cv * total_cv - component_cv * component_cv).max(0.0).sqrt()
}

pub(super) fn decompose_cv(balance: &BalanceContext) -> Result<CvComponents> {
    let placement = balance.placement;
    let noise_cv = balance.evenness.noise_cv;
    let Some(reference) = compute_reference_loads(balance)? else {
        // Bounded loads also reduce sampling noise, so the two components cannot be separated.
        let observed_cv = balance.evenness.load_cv;
        return Ok(CvComponents {
            sampling_noise: noise_cv.min(observed_cv),
            placement: subtract_in_quadrature(observed_cv, noise_cv),
            ..CvComponents::default()
        });
    };
    let inherent_cv =
        subtract_in_quadrature(reference.loads.compute_rms_deviation(|_| 1.0), reference.noise);
    let ideal_loads = balance.loads.with_loads(compute_ideal_shares(placement, |index, node| {
        node.is_live() || balance.loads.loads[index] > 0.0
    }));
    let between_zone_cv =
        if placement.copies() > 1 { compute_between_zone_cv(placement, &ideal_loads) } else { 0.0 };
    let zone_cv = between_zone_cv.min(inherent_cv);
    let point_hash_cv = compute_point_hash_cv(balance, &reference.loads);
    let key_hash_cv = compute_key_hash_cv(balance, &reference);
    let dump_node_count = if key_hash_cv > 0.0 { detect_partial_dump(balance)? } else { None };
    Ok(CvComponents {
        placement: subtract_in_quadrature(inherent_cv, libm::hypot(zone_cv, point_hash_cv)),
        heavy_nodes: subtract_in_quadrature(
            ideal_loads.compute_rms_deviation(|_| 1.0),
            between_zone_cv,
        ),
        sampling_noise: noise_cv,
        key_hash: if dump_node_count.is_some() { 0.0 } else { key_hash_cv },
        point_hash: point_hash_cv,
        zones: zone_cv,
        perfect_peak: ideal_loads.peak_to_mean(),
        dump_node_count,
    })
}

fn compute_reference_loads(balance: &BalanceContext) -> Result<Option<ReferenceLoads>> {
    let placement = balance.placement;
    if placement.depends_on_order() {
        return Ok(None);
    }
    // Widen `bits` to the ring's width, even if the key hash cannot reach every position.
    let bits = placement.key_map().bits().max(placement.points().map_or(0, |points| points.bits));
    let uniform_key_map = KeyMap::new(Default::default()).low_bits(bits);
    let job =
        Job::new(Placement::new(placement.cluster(), uniform_key_map, placement.shape().clone()));
    if let Some(counts) = ignore_unsupported(job.count(&Keys::Exact))? {
        return Ok(Some(ReferenceLoads {
            loads: Loads::new(job.placement(), &counts, &Keys::Exact),
            noise: 0.0,
        }));
    }
    if balance.scheme.scheme.balance_model() == BalanceModel::Perfect && placement.copies() == 1 {
        return Ok(Some(ReferenceLoads {
            loads: balance.loads.with_loads(placement.cluster().weight_shares()),
            noise: 0.0,
        }));
    }
    // A scheme that uses the key text directly has no positions to distribute uniformly.
    if placement.key_map().needs_key_texts() {
        return compute_mixed_length_loads(balance);
    }
    let random_keys = GeneratedKeys::new(
        Template::from_literal("{hex}"),
        2 * DEFAULT_KEYS,
        Popularity::Uniform,
        balance.context.seed,
    )?;
    let keys = Keys::Generated(random_keys);
    let counts = real_cluster::count_loads(&job, balance.scheme, &keys, balance.context)?;
    let loads = Loads::new(job.placement(), &counts, &keys);
    let noise =
        loads.compute_metrics(keys.compute_concentration(job.placement().key_map())?).noise_cv;
    Ok(Some(ReferenceLoads { loads, noise }))
}

/// Returns the loads on keys of mixed lengths, if the measured loads are significantly less even.
/// A client that rehashes a key with CRC-32 picks a node that depends on the key's length.
fn compute_mixed_length_loads(balance: &BalanceContext) -> Result<Option<ReferenceLoads>> {
    let placement = balance.placement;
    let sample = KeySample::for_nodes(balance.loads.load_ratios().count());
    let Some(sample) = sample.filter(|sample| sample.is_accepted_by(placement)) else {
        return Ok(None);
    };
    let keys = sample.open_keys(&[placement])?;
    let loads = Loads::new(placement, &Job::new(placement.clone()).count(&keys)?, &keys);
    let evenness = loads.compute_metrics(keys.compute_concentration(placement.key_map())?);
    let reference = ReferenceLoads { loads, noise: evenness.noise_cv };
    let is_more_even = evenness.load_cv < balance.evenness.load_cv;
    Ok((is_more_even && compute_key_hash_cv(balance, &reference) > 0.0).then_some(reference))
}

/// Returns the between-zone component of the CV of `loads`.
fn compute_between_zone_cv(placement: &Placement, loads: &Loads) -> f64 {
    #[derive(Clone, Copy, Default)]
    struct ZoneShare {
        fair_share: f64,
        share: f64,
    }
    let mut zone_indices = HashMap::default();
    let mut zones = Vec::new();
    for (node, ratio) in loads.load_ratios() {
        let zone_index =
            *zone_indices.entry(&placement.cluster()[node].zone).or_insert(zones.len());
        zones.resize(zone_indices.len(), ZoneShare::default());
        zones[zone_index].fair_share += loads.fair_shares[node];
        zones[zone_index].share += loads.fair_shares[node] * ratio;
    }
    let cv = zones
        .iter()
        .map(|zone| (zone.share - zone.fair_share).powi(2) / zone.fair_share)
        .sum::<f64>()
        .sqrt();
    if cv > 1e-9 { cv } else { 0.0 }
}

/// Returns the CV of a ring's shares in excess of that of random points, or 0 if not significant.
fn compute_point_hash_cv(balance: &BalanceContext, loads: &Loads) -> f64 {
    struct NodeShare {
        points: f64,
        share: f64,
    }
    let placement = balance.placement;
    let has_tokens = placement.cluster().iter().any(|node| node.states_tokens());
    let is_hashed =
        balance.scheme.scheme.balance_model() == BalanceModel::RandomPoints && !has_tokens;
    let Some(points) = placement.points().filter(|_| is_hashed && placement.copies() == 1) else {
        return 0.0;
    };
    let mut live_nodes = Vec::new();
    for source in points.sources.iter().filter(|source| source.point_count > 0) {
        if loads.load_ratio(source.node as usize).is_some() {
            live_nodes.push(NodeShare {
                points: source.point_count.into(),
                share: loads.loads[source.node as usize] / loads.live_total,
            });
        }
    }
    let total_points: f64 = live_nodes.iter().map(|node| node.points).sum();
    let cv = live_nodes
        .iter()
        .map(|node| {
            (node.share - node.points / total_points).powi(2) / (node.points / total_points)
        })
        .sum::<f64>()
        .sqrt();
    let expected_cv = theory::compute_ring_cv(live_nodes.len(), total_points);
    let most_loaded_node =
        live_nodes.iter().max_by(|a, b| (a.share / a.points).total_cmp(&(b.share / b.points)));
    let Some(most_loaded_node) =
        most_loaded_node.filter(|_| live_nodes.len() > 1 && cv >= 1.25 * expected_cv)
    else {
        return 0.0;
    };
    // With fewer than 20 points on a node, shares are too skewed for a chi-square test, so
    // `peak_p_value` tests the share of `most_loaded_node`.
    let peak_p_value = live_nodes.len() as f64
        * theory::compute_share_tail(most_loaded_node.points, total_points, most_loaded_node.share);
    let has_enough_points = live_nodes.iter().all(|node| node.points >= 20.0);
    let cv_p_value = if has_enough_points {
        probability::compute_cv_tail(cv, expected_cv, live_nodes.len() as f64 - 1.0)
    } else {
        1.0
    };
    if peak_p_value.min(cv_p_value) < SIGNIFICANCE_LEVEL {
        subtract_in_quadrature(cv, expected_cv)
    } else {
        0.0
    }
}

/// Returns the CV of the loads around `reference` in excess of sampling noise, or 0 if not
/// significant.
fn compute_key_hash_cv(balance: &BalanceContext, reference: &ReferenceLoads) -> f64 {
    let node_count = balance.loads.load_ratios().count() as f64;
    let deviation =
        balance.loads.compute_rms_deviation(|node| reference.loads.load_ratio(node).unwrap_or(1.0));
    // Noise variance grows with a node's load ratio, so a few nodes may dominate it. Scale
    // `noise_cv` and the degrees of freedom by `ratio_sum` and `sum_of_squares` accordingly.
    let ratio_sum: f64 = reference.loads.load_ratios().map(|(_, ratio)| ratio).sum();
    let sum_of_squares: f64 = reference.loads.load_ratios().map(|(_, ratio)| ratio * ratio).sum();
    let noise_cv = libm::hypot(balance.evenness.noise_cv, reference.noise)
        * (ratio_sum / node_count).max(1.0).sqrt();
    // With key skew or a small key set, `deviation` has a heavier tail than the chi-square model.
    let has_key_skew =
        balance.spread.max_share * node_count > 0.05 * balance.placement.copies() as f64;
    let is_significant = if noise_cv == 0.0 {
        deviation > 1e-9
    } else if has_key_skew {
        deviation > 3.0 * noise_cv
    } else {
        deviation > 1.25 * noise_cv
            && probability::compute_cv_tail(
                deviation,
                noise_cv,
                (ratio_sum * ratio_sum / sum_of_squares - 1.0).max(1.0),
            ) < SIGNIFICANCE_LEVEL
    };
    if is_significant { subtract_in_quadrature(deviation, noise_cv) } else { 0.0 }
}

/// Returns the number of non-empty nodes if the keys appear to be a dump of only those nodes. A
/// weak hash function can also leave nodes empty, which `detect_weak_hash` rules out.
fn detect_partial_dump(balance: &BalanceContext) -> Result<Option<usize>> {
    let placement = balance.placement;
    if matches!(balance.source, KeySource::Generated { .. } | KeySource::Exact) {
        return Ok(None);
    }
    let Some(counts) = ignore_unsupported(Job::new(placement.clone()).count(&Keys::Exact))? else {
        return Ok(None);
    };
    let exact_loads = Loads::new(placement, &counts, &Keys::Exact);
    let is_empty = |&node: &usize| balance.loads.loads[node] == 0.0;
    let (empty_nodes, non_empty_nodes): (Vec<_>, Vec<_>) =
        exact_loads.load_ratios().map(|(node, _)| node).partition(is_empty);
    let compute_expected_keys = |&node: &usize| {
        exact_loads.loads[node] / exact_loads.total / balance.spread.herfindahl_index
    };
    let has_missing_keys =
        empty_nodes.iter().any(|node| compute_expected_keys(node) > MIN_EXPECTED_KEYS);
    Ok((has_missing_keys && detect_weak_hash(placement, &exact_loads)?.is_none())
        .then_some(non_empty_nodes.len()))
}
