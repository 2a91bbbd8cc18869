//! The weight search. Trials from all phases update one Pareto front of peak-to-mean load and
//! remapped fraction, from which the result is selected.

mod rescaling;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

use super::evaluator::{WeightEvaluator, WeightTrial};
use crate::lab::engine::Progress;
use crate::lab::study::thresholds::exceeds_limit;
use crate::util::error::Result;

/// The work budget of each search phase, in the units of [`WeightEvaluator::work_done`].
const REDUCTION_BUDGET: f64 = 3e8;
const GREEDY_BUDGET: f64 = 2e8;
const LOCAL_SEARCH_BUDGET: f64 = 1e8;
const RANDOM_WALK_BUDGET: f64 = 2e8;
const RESCALING_BUDGET: f64 = 2e8;
const MAX_WORK_FOR_RETRY: f64 = 6e8;
const WALKS_PER_NODE: usize = 500;
/// The minimum trial count per phase, regardless of its work budget.
const MIN_TRIALS: usize = 12;

/// Factors applied to all integer weights to increase their resolution.
const SCALES: [f64; 12] = [1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 25.0, 50.0, 100.0, 200.0];
/// The mean weight, in weight steps, at which one step matches the resolution of a ring's points.
const FINE_WEIGHT: f64 = 100.0;

pub(super) struct WeightSearch<'a> {
    pub evaluator: WeightEvaluator<'a>,
    target: f64,
    /// The smallest weight increment that the scheme accepts.
    weight_step: f64,
    /// The non-dominated trials, by increasing remapped fraction and decreasing peak.
    pub pareto_front: Vec<WeightTrial>,
    trial_count: usize,
    budget: PhaseBudget,
    /// A limit on the total work, after which no further trial is evaluated.
    pub max_work: f64,
    progress: &'a dyn Progress,
}

#[derive(Default)]
struct PhaseBudget {
    work: f64,
    trial_count: usize,
}

impl<'a> WeightSearch<'a> {
    /// Creates a search, or returns an error if the scheme does not support weights.
    pub fn new(
        mut evaluator: WeightEvaluator<'a>,
        target: f64,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let baseline_trial = evaluator.build_baseline_trial();
        let max_weight = baseline_trial.weights.iter().copied().fold(0.0, f64::max);
        let most_loaded_weight = baseline_trial.weights[find_extreme_node(&baseline_trial, 1.0)];
        let mut try_weight_delta = |delta: f64| {
            let mut weights = baseline_trial.weights.clone();
            weights[find_extreme_node(&baseline_trial, 1.0)] += delta;
            evaluator.evaluate_weights(weights, &baseline_trial).map(drop)
        };
        let fine_step = libm::exp10(libm::log10(max_weight / FINE_WEIGHT).floor()).min(0.1);
        let weight_step = if max_weight < FINE_WEIGHT && try_weight_delta(fine_step).is_ok() {
            fine_step
        } else {
            1.0
        };
        if weight_step == 1.0 {
            // Decrement if `max_weight > FINE_WEIGHT`, since the weight may already be the maximum
            // that the system accepts.
            try_weight_delta(if max_weight > FINE_WEIGHT && most_loaded_weight > 1.0 {
                -1.0
            } else {
                1.0
            })?;
        }
        // `evaluator.work_done` is now the cost of about one trial.
        let phase_budgets = [
            REDUCTION_BUDGET,
            REDUCTION_BUDGET,
            GREEDY_BUDGET,
            LOCAL_SEARCH_BUDGET,
            RANDOM_WALK_BUDGET,
        ];
        progress.expect(
            phase_budgets
                .iter()
                .map(|work| work.max(evaluator.work_done * MIN_TRIALS as f64))
                .sum(),
        );
        let budget = PhaseBudget::default();
        Ok(Self {
            evaluator,
            target,
            weight_step,
            pareto_front: vec![baseline_trial],
            trial_count: 0,
            budget,
            max_work: f64::INFINITY,
            progress,
        })
    }

    fn meets_target(&self, trial: &WeightTrial) -> bool {
        !exceeds_limit(trial.peak, self.target)
    }

    /// Among trials with `moved_fraction <= max_moved`, returns the first with `peak <= target`, or
    /// else the one with the lowest `peak`.
    pub fn select_best(&self, max_moved: f64) -> &WeightTrial {
        let eligible_count = self
            .pareto_front
            .partition_point(|trial| !exceeds_limit(trial.moved_fraction, max_moved))
            .max(1);
        let eligible_trials = &self.pareto_front[..eligible_count];
        eligible_trials
            .iter()
            .find(|trial| self.meets_target(trial))
            .unwrap_or(&eligible_trials[eligible_count - 1])
    }

    fn start_phase(&mut self, work_budget: f64) {
        self.budget = PhaseBudget {
            work: self.evaluator.work_done + work_budget,
            trial_count: self.trial_count + MIN_TRIALS,
        };
    }

    fn is_budget_exhausted(&self) -> bool {
        let work_done = self.evaluator.work_done;
        work_done > self.max_work
            || work_done > self.budget.work && self.trial_count >= self.budget.trial_count
    }

    fn evaluate_trial(
        &mut self,
        weights: Vec<f64>,
        base_trial: &WeightTrial,
    ) -> Option<WeightTrial> {
        if self.is_budget_exhausted() {
            return None;
        }
        self.trial_count += 1;
        let work_before = self.evaluator.work_done;
        let trial = self.evaluator.evaluate_weights(weights, base_trial).ok()?;
        self.progress.advance(self.evaluator.work_done - work_before);
        let dominates = |left: &WeightTrial, right: &WeightTrial| {
            left.peak <= right.peak && left.moved_fraction <= right.moved_fraction
        };
        if trial.peak.is_finite()
            && !self.pareto_front.iter().any(|existing_trial| dominates(existing_trial, &trial))
        {
            self.pareto_front.retain(|existing_trial| !dominates(&trial, existing_trial));
            let index = self.pareto_front.partition_point(|existing_trial| {
                existing_trial.moved_fraction < trial.moved_fraction
            });
            self.pareto_front.insert(index, trial.clone());
        }
        Some(trial)
    }

    /// Returns `weight` offset by `step_count` weight steps, or `None` if that is not positive.
    fn offset_weight(&self, weight: f64, step_count: f64) -> Option<f64> {
        // Dividing by the integer `steps_per_unit` yields the closest `f64` to the decimal value.
        let steps_per_unit = (1.0 / self.weight_step).round();
        Some(((weight * steps_per_unit).round() + step_count) / steps_per_unit)
            .filter(|&weight| weight > 0.0)
    }

    fn evaluate_step(
        &mut self,
        base_trial: &WeightTrial,
        node_index: usize,
        step_count: f64,
    ) -> Option<WeightTrial> {
        let mut weights = base_trial.weights.clone();
        weights[node_index] = self
            .offset_weight(weights[node_index], step_count)
            .filter(|_| !base_trial.load_ratios[node_index].is_nan())?;
        self.evaluate_trial(weights, base_trial)
    }

    /// Returns the sum of the squared excesses of the load ratios over `target`.
    fn compute_excess(&self, trial: &WeightTrial) -> f64 {
        trial.load_ratios.iter().map(|ratio| (ratio - self.target).max(0.0).powi(2)).sum()
    }

    /// The first phase: reduces the weights of overloaded nodes at each applicable scale.
    pub fn reduce_weights_at_each_scale(&mut self) {
        let baseline_trial = self.pareto_front[0].clone();
        let live_nodes = baseline_trial
            .load_ratios
            .iter()
            .zip(&baseline_trial.weights)
            .filter(|(ratio, _)| !ratio.is_nan());
        let mean_weight =
            live_nodes.clone().map(|(_, weight)| weight).sum::<f64>() / live_nodes.count() as f64;
        let scale_weights = |scale: f64| {
            let weights_and_ratios = baseline_trial.weights.iter().zip(&baseline_trial.load_ratios);
            weights_and_ratios
                .map(|(&weight, ratio)| if ratio.is_nan() { weight } else { weight * scale })
                .collect()
        };
        self.start_phase(REDUCTION_BUDGET);
        if self.meets_target(&baseline_trial) {
            return;
        }
        // If the scheme depends only on weight ratios, `fine_scale` remaps almost no load.
        let fine_scale = libm::exp10(libm::log10(FINE_WEIGHT / mean_weight).ceil());
        if self.weight_step == 1.0
            && fine_scale > 1.0
            && let Some(scaled_trial) = self
                .evaluate_trial(scale_weights(fine_scale), &baseline_trial)
                .filter(|trial| trial.moved_fraction < 0.01)
        {
            return self.reduce_overloaded_weights(scaled_trial);
        }
        for scale in SCALES.into_iter().take(if self.weight_step == 1.0 { SCALES.len() } else { 1 })
        {
            self.start_phase(REDUCTION_BUDGET / 2.0);
            let Some(trial) = self.evaluate_trial(scale_weights(scale), &baseline_trial) else {
                return;
            };
            let best_trial = self.select_best(f64::INFINITY);
            if self.meets_target(best_trial) && trial.moved_fraction > best_trial.moved_fraction {
                return;
            }
            self.reduce_overloaded_weights(trial);
            if self.evaluator.work_done > 2.0 * REDUCTION_BUDGET {
                return;
            }
        }
    }

    fn reduce_overloaded_weights(&mut self, mut trial: WeightTrial) {
        // Coarse phase: reduce each weight with `ratio > target` by half of the required amount.
        loop {
            let mut weights = trial.weights.clone();
            for (weight, ratio) in weights.iter_mut().zip(&trial.load_ratios) {
                let step_count =
                    (0.5 * *weight * (1.0 - self.target / ratio) / self.weight_step).floor();
                if step_count >= 1.0 {
                    *weight = self.offset_weight(*weight, -step_count).unwrap_or(*weight);
                }
            }
            if weights == trial.weights {
                break;
            }
            match self.evaluate_trial(weights, &trial) {
                Some(next_trial)
                    if self.compute_excess(&next_trial) < self.compute_excess(&trial) =>
                {
                    trial = next_trial
                }
                _ => break,
            }
        }
        // Fine phase: one step may change no ring point, or overload another node, so keep reducing
        // the most loaded node's weight until `stall_count` reaches its limit.
        let mut best_trial = trial.clone();
        let mut stall_count = 0;
        while !self.meets_target(&trial) && stall_count < 20 + trial.weights.len() {
            let next_trial = self.evaluate_step(&trial, find_extreme_node(&trial, 1.0), -1.0);
            let Some(next_trial) = next_trial
                .or_else(|| self.evaluate_step(&trial, find_extreme_node(&trial, -1.0), 1.0))
            else {
                break;
            };
            trial = next_trial;
            stall_count += 1;
            if self.compute_excess(&trial) < self.compute_excess(&best_trial) {
                (best_trial, stall_count) = (trial.clone(), 0);
            }
        }
    }

    /// Repeatedly applies the weight change of ±1, on any node, that gives the lowest `peak`.
    pub fn run_greedy_search(&mut self) {
        self.start_phase(GREEDY_BUDGET);
        let weight_step = std::mem::replace(&mut self.weight_step, 1.0);
        let mut trial = self.evaluator.build_baseline_trial();
        while !self.meets_target(&trial) {
            let mut best_trial = trial.clone();
            for node_index in 0..trial.weights.len() {
                for step_count in [-1.0, 1.0] {
                    if let Some(next_trial) = self
                        .evaluate_step(&trial, node_index, step_count)
                        .filter(|candidate| candidate.peak < best_trial.peak)
                    {
                        best_trial = next_trial;
                    }
                }
            }
            if best_trial.peak == trial.peak {
                break;
            }
            trial = best_trial;
        }
        self.weight_step = weight_step;
    }

    /// Accepts any step that reduces `compute_excess` or, at equal excess, `moved_fraction`.
    pub fn run_local_search(&mut self) {
        self.start_phase(LOCAL_SEARCH_BUDGET);
        let mut trial = self.select_best(f64::INFINITY).clone();
        let mut has_improved = trial.moved_fraction > 0.0 || !self.meets_target(&trial);
        while std::mem::take(&mut has_improved) {
            for node_index in 0..trial.weights.len() {
                for step_count in [1.0, -1.0, 2.0, -2.0] {
                    let Some(next_trial) = self.evaluate_step(&trial, node_index, step_count)
                    else {
                        continue;
                    };
                    let compute_cost =
                        |trial: &WeightTrial| (self.compute_excess(trial), trial.moved_fraction);
                    if compute_cost(&next_trial) < compute_cost(&trial) {
                        (trial, has_improved) = (next_trial, true);
                    }
                }
            }
        }
    }

    /// If `target` is not met, retries with lower targets to explore other weight vectors.
    pub fn retry_with_stricter_targets(&mut self) {
        let target = self.target;
        for excess_factor in [0.7, 0.4, 0.0] {
            if self.meets_target(self.select_best(f64::INFINITY))
                || self.evaluator.work_done > MAX_WORK_FOR_RETRY
            {
                return;
            }
            self.target = 1.0 + excess_factor * (target - 1.0);
            self.reduce_weights_at_each_scale();
            self.run_local_search();
            self.target = target;
        }
    }

    /// Runs short random walks from the Pareto front, mostly from near the best trial, to escape
    /// local minima caused by the rounding of point counts.
    pub fn run_random_walk(&mut self) {
        self.start_phase(RANDOM_WALK_BUDGET);
        let mut rng = SplitMix64::seed_from_u64(0);
        let node_count = self.pareto_front[0].weights.len();
        for _ in 0..WALKS_PER_NODE * node_count {
            let best_index = self.pareto_front.iter().position(|trial| self.meets_target(trial));
            if best_index == Some(0) || self.is_budget_exhausted() {
                return;
            }
            let last_index = best_index.unwrap_or(self.pareto_front.len() - 1);
            let first_index = if rng.random_bool(0.7) { last_index.saturating_sub(2) } else { 0 };
            let mut trial = self.pareto_front[rng.random_range(first_index..=last_index)].clone();
            for _ in 0..rng.random_range(1..=4) {
                let step_size = f64::from(rng.random_range(1..=3_u8));
                let (node_index, step_count) = match rng.random_range(0..4) {
                    0 => (find_extreme_node(&trial, 1.0), -step_size),
                    1 => (rng.random_range(0..node_count), -step_size),
                    _ => (rng.random_range(0..node_count), step_size),
                };
                trial = self.evaluate_step(&trial, node_index, step_count).unwrap_or(trial);
            }
        }
    }
}

/// Returns the index of the most loaded node if `sign` is 1, or of the least loaded if it is -1.
fn find_extreme_node(trial: &WeightTrial, sign: f64) -> usize {
    let live_nodes = trial.load_ratios.iter().enumerate().filter(|(_, ratio)| !ratio.is_nan());
    live_nodes
        .max_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)))
        .map_or(0, |(node_index, _)| node_index)
}
