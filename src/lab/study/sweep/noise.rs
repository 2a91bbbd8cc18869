//! The sampling noise that keys add to a measure, assuming that they map to nodes independently.
//! Skewed keys make the distribution over trials heavy-tailed, which a small sample would miss.

use crate::lab::keys::WeightConcentration;
use crate::lab::metrics::{Measure, theory};

#[derive(Clone, Copy, Debug)]
pub(super) struct KeyNoise {
    pub weight_concentration: WeightConcentration,
    pub node_count: usize,
    pub replica_count: usize,
}

impl KeyNoise {
    fn compute_cv(&self) -> f64 {
        theory::compute_noise_cv(
            self.node_count,
            self.replica_count,
            self.weight_concentration.herfindahl_index,
        )
    }

    /// Returns an upper bound on the sum of `share_i² * share_j²` over ordered pairs of distinct
    /// keys.
    fn sum_pair_products(&self) -> f64 {
        (self.weight_concentration.herfindahl_index.powi(2)
            - self.weight_concentration.max_share.powi(4))
        .max(0.0)
    }

    /// Returns a lower bound on the between-trial variance of `measure` (for `load_cv`, of its
    /// square), given its `mean`.
    pub fn compute_min_variance(&self, measure: Measure, mean: f64) -> f64 {
        let WeightConcentration { herfindahl_index: concentration, max_share: max_key_share } =
            self.weight_concentration;
        let other_node_count = (self.node_count as f64 / self.replica_count as f64 - 1.0).max(0.0);
        match measure {
            Measure::MovedFraction | Measure::NeedlessFraction => {
                concentration * (mean * (1.0 / self.replica_count as f64 - mean)).max(0.0)
            }
            Measure::LoadCv if self.replica_count == 1 => {
                2.0 * other_node_count * self.sum_pair_products()
            }
            // If the key with `max_key_share` determines the most loaded node, the variance of that
            // node's load comes from the remaining keys.
            Measure::PeakToMean
                if max_key_share * (other_node_count + 1.0) > 2.0 * self.compute_cv() =>
            {
                other_node_count * (concentration - max_key_share * max_key_share).max(0.0)
            }
            _ => 0.0,
        }
    }

    /// Returns a conservative standard error of `value` when it is measured on one key sample.
    pub fn estimate_single_sample_error(&self, measure: Measure, value: f64) -> f64 {
        match measure {
            Measure::MovedFraction => {
                (self.weight_concentration.herfindahl_index * value * (1.0 - value)).sqrt()
            }
            _ => self.compute_cv(),
        }
    }

    /// Returns the standard error, relative to `load_cv`, from reusing one key sample in all trials
    /// of a ring with `point_count` points. Keys with adjacent positions share a node in most
    /// trials, so this error does not decrease with the trial count.
    pub fn estimate_relative_shared_key_error(&self, point_count: usize, load_cv: f64) -> f64 {
        let other_node_count = (self.node_count as f64 / self.replica_count as f64 - 1.0).max(0.0);
        let error_of_square = other_node_count
            * (2.0 * self.sum_pair_products() * self.replica_count as f64 / point_count as f64)
                .sqrt();
        if load_cv > 0.0 { (error_of_square / (2.0 * load_cv * load_cv)).min(1.0) } else { 0.0 }
    }
}
