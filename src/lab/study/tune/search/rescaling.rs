//! The last search phase. Each trial changes the weights of many nodes, so unlike the other phases
//! it needs no more trials on a large cluster than on a small one.

use super::{RESCALING_BUDGET, WeightSearch};
use crate::lab::study::thresholds::exceeds_limit;

/// The number of consecutive rounds without a lower excess after which an iteration stops.
const MAX_STALLED_ROUNDS: usize = 8;

/// The nodes whose weights an iteration scales.
#[derive(Clone, Copy)]
enum Rescaling {
    /// The nodes above the target, towards the target. This remaps the least load.
    Overloaded,
    /// All nodes, towards their fair loads.
    All,
}

impl WeightSearch<'_> {
    /// If `target` is not met, iteratively divides weights by their load ratios. Does nothing if
    /// the best trial already remaps more than `max_moved`, since each iteration starts from it.
    pub fn rescale_all_weights(&mut self, max_moved: f64) {
        if exceeds_limit(self.select_best(f64::INFINITY).moved_fraction, max_moved) {
            return;
        }
        for rescaling in [Rescaling::Overloaded, Rescaling::All, Rescaling::Overloaded] {
            self.start_phase(RESCALING_BUDGET);
            self.iterate_rescaling(rescaling);
        }
    }

    fn iterate_rescaling(&mut self, rescaling: Rescaling) {
        let mut trial = self.select_best(f64::INFINITY).clone();
        let (mut min_excess, mut stall_count) = (f64::INFINITY, 0);
        while !self.meets_target(&trial) && stall_count < MAX_STALLED_ROUNDS {
            let rescale = |(&weight, &ratio)| self.rescale_weight(weight, ratio, rescaling);
            let weights: Vec<_> =
                trial.weights.iter().zip(&trial.load_ratios).map(rescale).collect();
            if weights == trial.weights {
                return;
            }
            let Some(next_trial) = self.evaluate_trial(weights, &trial) else { return };
            trial = next_trial;
            stall_count += 1;
            if self.compute_excess(&trial) < min_excess {
                (min_excess, stall_count) = (self.compute_excess(&trial), 0);
            }
        }
    }

    /// Returns the next weight of a node with the load ratio `ratio`, which is NaN if not live.
    fn rescale_weight(&self, weight: f64, ratio: f64, rescaling: Rescaling) -> f64 {
        let count_steps = |factor: f64| weight * (factor.clamp(0.5, 2.0) - 1.0) / self.weight_step;
        let step_count = match rescaling {
            Rescaling::Overloaded if ratio > self.target => {
                count_steps(self.target / ratio).floor()
            }
            Rescaling::All if !ratio.is_nan() => count_steps(1.0 / ratio).round(),
            _ => return weight,
        };
        self.offset_weight(weight, step_count).unwrap_or(weight)
    }
}
