//! Load balance metrics.

use super::compute_percentile;
use crate::hashing::cluster::Node;
use crate::hashing::placement::Placement;
use crate::lab::engine::LoadCounts;
use crate::lab::keys::{Keys, WeightConcentration};

/// The load on each node of a placement.
#[derive(Clone, Debug)]
pub struct Loads {
    /// Each node's load, including replicas: the total key weight, or for `Keys::Exact` the
    /// fraction of the hash space.
    pub loads: Vec<f64>,
    /// Each node's fair share of `live_total`, or 0 if the node is not live.
    pub fair_shares: Vec<f64>,
    /// The sum of `loads` over the live nodes.
    pub live_total: f64,
    /// The total load, including unplaced keys.
    pub total: f64,
    unplaced_load: f64,
    replica_count: usize,
}

/// Load balance metrics over the nodes that are up and have nonzero weight. A metric is NaN if it
/// is undefined because those nodes have no load.
#[doc(alias = "BalanceMetrics")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evenness {
    /// The mean of `(load - fair load)^2`.
    pub load_variance: f64,
    /// The coefficient of variation: with equal weights, the loads' standard deviation over their
    /// mean.
    pub load_cv: f64,
    /// The largest ratio of load to fair load.
    pub peak_to_mean: f64,
    /// The smallest ratio of load to fair load.
    pub min_to_mean: f64,
    /// The 1st percentile of the ratio of load to fair load.
    pub p1_to_mean: f64,
    /// The 99th percentile of the ratio of load to fair load.
    pub p99_to_mean: f64,
    /// The expected `load_cv` of an ideal scheme on these keys, from sampling noise and key skew.
    pub noise_cv: f64,
    /// The fraction of the load that the system routes independently of the key.
    pub unplaced_fraction: f64,
}

impl Loads {
    /// Converts `counts`, the result of counting `keys` under `placement`, to loads.
    pub fn new(placement: &Placement, counts: &LoadCounts, keys: &Keys) -> Self {
        let (cluster, weight_unit) = (placement.cluster(), keys.weight_unit(placement.key_map()));
        let sum_where = |predicate: fn(&Node) -> bool| {
            let matching_loads =
                cluster.iter().zip(&counts.loads).filter(|(node, _)| predicate(node));
            matching_loads.map(|(_, &load)| load).sum::<u128>() as f64 * weight_unit
        };
        Self {
            loads: counts.loads[..cluster.len()]
                .iter()
                .map(|&load| load as f64 * weight_unit)
                .collect(),
            fair_shares: cluster.fair_shares(),
            live_total: sum_where(|node| node.is_live()),
            total: counts.loads.iter().sum::<u128>() as f64 * weight_unit,
            unplaced_load: counts.loads[cluster.len()] as f64 * weight_unit,

            replica_count: placement.copies(),
        }
    }

    /// Returns the ratio of load to fair load for `node`, or `None` if its fair load is 0.
    pub fn load_ratio(&self, node: usize) -> Option<f64> {
        let fair_load = self.fair_shares[node] * self.live_total;
        (fair_load > 0.0).then(|| self.loads[node] / fair_load)
    }

    /// Returns the index and load ratio of each live node.
    pub fn load_ratios(&self) -> impl DoubleEndedIterator<Item = (usize, f64)> + Clone {
        (0..self.loads.len()).filter_map(|node| Some((node, self.load_ratio(node)?)))
    }

    /// Returns a copy with `loads` replaced, and `live_total` updated to match.
    pub fn with_loads(&self, loads: Vec<f64>) -> Self {
        let live_loads = loads.iter().zip(&self.fair_shares).filter(|&(_, &share)| share > 0.0);
        Self { live_total: live_loads.map(|(load, _)| load).sum(), loads, ..self.clone() }
    }

    /// Returns a copy with `fair_shares` replaced.
    pub fn with_fair_shares(&self, fair_shares: Vec<f64>) -> Self {
        Self { fair_shares, ..self.clone() }
    }

    /// Returns the peak-to-mean load, which is the largest load ratio.
    pub fn peak_to_mean(&self) -> f64 {
        self.load_ratios().map(|(_, ratio)| ratio).fold(f64::NAN, f64::max)
    }

    /// Returns the fraction of the total load that is above `peak` times its node's fair load.
    pub fn compute_excess_fraction(&self, peak: f64) -> f64 {
        let excess_shares = self
            .load_ratios()
            .map(|(node, ratio)| (ratio - peak).max(0.0) * self.fair_shares[node]);
        excess_shares.sum::<f64>() * self.live_total / self.total
    }

    /// Returns the RMS of `ratio - expected(node)`, weighted by fair share.
    pub fn compute_rms_deviation(&self, expected: impl Fn(usize) -> f64) -> f64 {
        let squares = self
            .load_ratios()
            .map(|(node, ratio)| self.fair_shares[node] * (ratio - expected(node)).powi(2));
        squares.reduce(|sum, square| sum + square).map_or(f64::NAN, f64::sqrt)
    }

    /// Computes the balance metrics for keys with the weight concentration `key_weights`.
    pub fn compute_metrics(&self, key_weights: WeightConcentration) -> Evenness {
        let mut ratios: Vec<_> = self.load_ratios().map(|(_, ratio)| ratio).collect();
        let deviations = self
            .load_ratios()
            .map(|(node, _)| self.loads[node] - self.fair_shares[node] * self.live_total);
        let live_count = self.fair_shares.iter().filter(|&&share| share > 0.0).count();
        Evenness {
            load_variance: deviations.map(|deviation| deviation * deviation).sum::<f64>()
                / ratios.len() as f64,
            load_cv: self.compute_rms_deviation(|_| 1.0),
            peak_to_mean: self.peak_to_mean(),
            min_to_mean: ratios.iter().copied().fold(f64::NAN, f64::min),
            p1_to_mean: compute_percentile(&mut ratios, 0.01),
            p99_to_mean: compute_percentile(&mut ratios, 0.99),
            noise_cv: super::theory::compute_noise_cv(
                live_count,
                self.replica_count,
                key_weights.herfindahl_index,
            ),
            unplaced_fraction: self.unplaced_load / self.total,
        }
    }
}
