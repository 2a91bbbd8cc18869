//! Mitigations for an imbalance. Each is simulated to measure its effect and its cost before it is
//! recommended.

use super::BalanceContext;
use crate::catalog::{self, NamedScheme};
use crate::hashing::cluster::{Cluster, NodeMatching};
use crate::hashing::placement::Placement;
use crate::lab::engine::Job;
use crate::lab::keys::{KeySource, Keys, Popularity};
use crate::lab::metrics::{Loads, MovementMetrics};
use crate::lab::study::real_cluster::{self, choose_default_template};
use crate::util::error::Result;

/// Quadrupling the number of points halves the CV of a ring.
const POINT_MULTIPLIER: f64 = 4.0;
/// The maximum `entry_count` of a placement to simulate.
const MAX_ENTRIES: f64 = 2e7;
/// The maximum `token_allocation_cost` to simulate. Above it, a placement takes seconds to build.
const MAX_TOKEN_ALLOCATION_COST: f64 = 2e8;
/// The number of keys used to measure the remapping of a hash change, given only exact shares.
const REMAP_SAMPLE_KEYS: u64 = 200_000;

/// A configuration change that may reduce an imbalance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are named as in the variants' text")]
pub enum Mitigation {
    /// Set the scheme's `option` to `value`.
    SetOption { option: &'static str, value: String },
    /// Multiply all weights by this factor, which gives each node more virtual nodes.
    MultiplyWeights(f64),
    /// Set each node's weight to its capacity.
    WeightsAsCapacities,
    /// Rebalance the slots of a Redis cluster.
    Rebalance,
}

/// A simulated mitigation, with the resulting balance and its cost.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MitigationResult {
    /// The change.
    pub mitigation: Mitigation,
    /// The peak-to-mean load after the change.
    pub peak: f64,
    /// The coefficient of variation of the load after the change.
    pub load_cv: f64,
    /// The fraction of the load that the change remaps.
    pub moved_fraction: f64,
}

/// Lists alternative key hashes, and point hashes if `for_points`. A scheme rejects the options
/// that it does not support.
pub(super) fn list_hash_mitigations(for_points: bool) -> Vec<Mitigation> {
    let set_option = |option, value: &str| Mitigation::SetOption { option, value: value.into() };
    let mut mitigations = vec![
        set_option("hash", "xxh3"),
        set_option("hash", "md5"),
        set_option("avalanche", "true"),
    ];
    if for_points {
        mitigations.splice(..0, [set_option("point-hash", "xxh3"), set_option("bits", "32")]);
    }
    mitigations
}

/// Lists the mitigations that give the placement finer-grained shares.
pub(super) fn list_placement_mitigations(balance: &BalanceContext) -> Vec<Mitigation> {
    let spec = &balance.scheme.spec;
    let cluster = balance.placement.cluster();
    let mut mitigations = Vec::new();
    let Ok(entry) = catalog::entry(spec.catalog_name()) else { return mitigations };
    let is_mismatched = |(weight, fair_share): (f64, f64)| (weight - fair_share).abs() > 1e-9;
    if cluster.weight_shares().into_iter().zip(cluster.fair_shares()).any(is_mismatched) {
        mitigations.push(Mitigation::WeightsAsCapacities);
    }
    if entry.find_option("rebalance").is_some() {
        mitigations.push(Mitigation::Rebalance);
    }
    for option in ["vnodes", "tokens", "min-size", "probes", "count"] {
        let current_value = entry
            .find_option(option)
            .map(|option_spec| spec.option(option).unwrap_or(option_spec.default));
        if let Some(Ok(current_value)) = current_value.map(|text| text.trim().parse::<f64>()) {
            mitigations.push(Mitigation::SetOption {
                option,
                value: (current_value * POINT_MULTIPLIER).to_string(),
            });
            return mitigations;
        }
    }
    if entry.find_option("size").is_some() {
        // The prime table sizes that Envoy suggests, and its maximum table size.
        let table_sizes = [65_537, 655_373, 5_000_011];
        let larger_size =
            table_sizes.into_iter().find(|&size| 4 * size > 2 * balance.placement.bytes());
        mitigations.extend(
            larger_size
                .map(|size| Mitigation::SetOption { option: "size", value: size.to_string() }),
        );
    } else if balance.placement.points().is_some() {
        mitigations.push(Mitigation::MultiplyWeights(POINT_MULTIPLIER));
    }
    mitigations
}

impl Mitigation {
    fn apply_to_config(
        &self,
        scheme: &NamedScheme,
        cluster: &Cluster,
    ) -> Result<(NamedScheme, Cluster)> {
        let build_with_option =
            |option, value: &str| NamedScheme::from_spec(scheme.spec.clone().with(option, value));
        Ok(match self {
            Self::SetOption { option, value } => {
                (build_with_option(option, value)?, cluster.clone())
            }
            Self::Rebalance => (build_with_option("rebalance", "true")?, cluster.edited(&[])?),
            Self::MultiplyWeights(factor) => {
                let scaled_cluster = cluster.map_nodes(|_, node| {
                    node.capacity = Some(node.capacity());
                    node.weight *= factor;
                });
                (scheme.clone(), scaled_cluster?)
            }
            Self::WeightsAsCapacities => {
                let reweighted_cluster = cluster.map_nodes(|_, node| {
                    node.weight = if node.weight > 0.0 { node.capacity() } else { 0.0 }
                });
                (scheme.clone(), reweighted_cluster?)
            }
        })
    }

    /// Builds the mitigated placement. Returns `None` if the scheme rejects the mitigation, or if
    /// it cannot improve the balance.
    fn build_placement(&self, balance: &BalanceContext) -> Option<(NamedScheme, Placement)> {
        let before = balance.placement;
        let (scheme, cluster) = self.apply_to_config(balance.scheme, before.cluster()).ok()?;
        if let Self::SetOption { option: "tokens", value } = self
            && value.parse::<f64>().ok()? > scheme.scheme.max_points_per_weight(&cluster)?
        {
            return None;
        }
        let entry_count = scheme.scheme.estimate_cost(&cluster).ok()?.entry_count;
        let is_rehash =
            matches!(self, Self::SetOption { option: "hash" | "avalanche" | "bits", .. });
        // A scheme with a custom hash function cannot be rebuilt from its spec.
        let keeps_hash = scheme.scheme.key_map() == balance.scheme.scheme.key_map();
        let is_ineffective = matches!(self, Self::MultiplyWeights(_))
            && entry_count
                < 2.0 * balance.scheme.scheme.estimate_cost(before.cluster()).ok()?.entry_count;
        let is_large = entry_count > MAX_ENTRIES
            || scheme.scheme.token_allocation_cost(&cluster) > MAX_TOKEN_ALLOCATION_COST;
        if is_large || !(is_rehash || keeps_hash) || is_ineffective {
            return None;
        }
        let after = if *self == Self::Rebalance {
            scheme.scheme.place_after(before, &cluster)
        } else {
            scheme.scheme.place(&cluster)
        };
        Some((scheme, after.ok()?))
    }
}

/// Simulates each of `mitigations` that is applicable.
pub(super) fn simulate_mitigations(
    mitigations: Vec<Mitigation>,
    balance: &BalanceContext,
) -> Result<Vec<MitigationResult>> {
    let mut results = Vec::new();
    for mitigation in mitigations {
        let Some((scheme, after)) = mitigation.build_placement(balance) else { continue };
        let before = balance.placement;
        let matching = NodeMatching::match_by_name(before.cluster(), after.cluster())
            .with_machine_ids(before.cluster(), after.cluster(), &[], false);
        // Without replicas, the reverse change remaps the same load, and its job also counts the
        // loads of `after`. Both clusters have the same nodes, so `matching` is symmetric.
        let is_reversed = before.copies() == 1 && after.copies() == 1;
        let [baseline, target] = if is_reversed { [&after, before] } else { [before, &after] };
        let mut change_job = Job::new(baseline.clone());
        change_job.add_comparison(target, &matching, false);
        let after_job = Job::new(after.clone());

        // `Keys::Loaded` stores only positions under the original key map, so the keys must be
        // reloaded if `after.key_map()` differs.
        let reloaded_keys;
        let keys = match (balance.source, balance.keys) {
            (source, Keys::Loaded(_)) if after.key_map() != before.key_map() => {
                if !source.is_rereadable() {
                    continue;
                }
                reloaded_keys = balance.context.load_keys(
                    source,
                    &real_cluster::build_load_options(&[&Job::new(before.clone()), &after_job]),
                )?;
                &reloaded_keys
            }
            (_, keys) => keys,
        };
        let count_job = |job| real_cluster::count_loads(job, &scheme, keys, balance.context);
        let change_counts =
            change_job.check_keys(keys).is_ok().then(|| count_job(&change_job)).transpose()?;
        let loads = match &change_counts {
            Some(counts) if is_reversed => Loads::new(&after, counts, keys),
            _ => Loads::new(&after, &count_job(&after_job)?, keys),
        };
        let counts = if let Some(counts) = change_counts {
            counts
        } else {
            let template = choose_default_template(&[before.key_map().clone()]);
            let sample_source = KeySource::Generated {
                count: REMAP_SAMPLE_KEYS,
                template,
                popularity: Popularity::Uniform,
            };
            let Ok(counts) = change_job.count(&sample_source.open(0, &Default::default())?) else {
                continue;
            };
            counts
        };
        let moved_fraction = MovementMetrics::from_placements(before, &after, &matching)
            .with_counts(&counts, 0)
            .moved_fraction;
        if moved_fraction > 0.0 {
            results.push(MitigationResult {
                mitigation,
                peak: loads.peak_to_mean(),
                load_cv: loads.compute_rms_deviation(|_| 1.0),
                moved_fraction,
            });
        }
    }
    Ok(results)
}
