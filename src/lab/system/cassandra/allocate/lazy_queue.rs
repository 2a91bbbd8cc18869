//! Cassandra's selection among candidates whose gains change, without its heap.
//!
//! Cassandra re-evaluates the candidate with the highest stored gain, and selects it unless its new
//! gain is below the next stored one. A candidate with a higher new gain can thus be missed. The
//! candidates that it re-evaluates are those whose stored gain is at least `cutoff`, the maximum of
//! `min(stored gain, new gain)` over all candidates, and that can be found in any order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::util::simd::vectorized;

const BLOCK_LEN: usize = u64::BITS as usize;

pub(super) struct LazyQueue {
    /// The stored gain of each candidate. NaN if it was selected, or pads the last block.
    gains: Vec<f64>,
    evaluations: Vec<Evaluation>,
    /// The runner-up of the last selection, whose gain is a close lower bound on the next `cutoff`.
    runner_up: Option<usize>,
}

#[derive(Clone, Copy)]
struct Evaluation {
    index: usize,
    stored_gain: f64,
    gain: f64,
}

impl Evaluation {
    fn min_gain(&self) -> f64 {
        if self.gain < self.stored_gain { self.gain } else { self.stored_gain }
    }
}

impl LazyQueue {
    pub fn new(mut gains: Vec<f64>) -> Self {
        gains.resize(gains.len().next_multiple_of(BLOCK_LEN), f64::NAN);
        Self { gains, evaluations: Vec::new(), runner_up: None }
    }

    /// Removes the next candidate and returns its index. The queue must not be empty.
    /// `compute_gain` returns the new gain of the candidate at an index.
    pub fn pop(&mut self, mut compute_gain: impl FnMut(usize) -> f64) -> usize {
        let mut evaluate =
            |index| Evaluation { index, stored_gain: self.gains[index], gain: compute_gain(index) };
        let runner_up = self.runner_up.take();
        let mut cutoff = runner_up.map_or(f64::NEG_INFINITY, |index| evaluate(index).min_gain());
        self.evaluations.clear();
        for (block_index, block) in self.gains.as_chunks().0.iter().enumerate() {
            let mut mask = mask_gains_at_least(block, cutoff);
            while mask != 0 {
                let evaluation = evaluate(block_index * BLOCK_LEN + mask.trailing_zeros() as usize);
                cutoff = cutoff.max(evaluation.min_gain());
                self.evaluations.push(evaluation);
                mask &= mask - 1;
            }
        }

        self.evaluations.retain(|evaluation| evaluation.stored_gain >= cutoff);
        let is_at_cutoff =
            |other: &&Evaluation| other.stored_gain == cutoff || other.gain == cutoff;
        let mut finalists = self.evaluations.iter().filter(is_at_cutoff);
        let selected_index = match (finalists.next(), finalists.next()) {
            (Some(finalist), None) => {
                let mut runner_up_gain = f64::NEG_INFINITY;
                for &Evaluation { index, gain, .. } in &self.evaluations {
                    self.gains[index] = gain;
                    if gain > runner_up_gain && index != finalist.index {
                        (self.runner_up, runner_up_gain) = (Some(index), gain);
                    }
                }
                finalist.index
            }
            _ => self.resolve_tie(),
        };
        self.gains[selected_index] = f64::NAN;
        selected_index
    }

    /// Selects among `evaluations` with a heap, since the order of re-evaluation decides a tie.
    fn resolve_tie(&mut self) -> usize {
        // Adding 0 turns -0 into 0. The integers then have the order of the gains.
        let to_sort_key = |gain: f64| {
            let bits = (gain + 0.0).to_bits() as i64;
            if bits < 0 { bits ^ i64::MAX } else { bits }
        };
        let entries = self.evaluations.iter().enumerate();
        let mut heap: BinaryHeap<_> = entries
            .map(|(offset, evaluation)| (to_sort_key(evaluation.stored_gain), Reverse(offset)))
            .collect();
        loop {
            let (_, Reverse(offset)) = heap.pop().expect("the queue has a candidate");
            let Evaluation { index, gain, .. } = self.evaluations[offset];
            if heap.peek().is_none_or(|&(next_key, _)| to_sort_key(gain) >= next_key) {
                return index;
            }
            self.gains[index] = gain;
            heap.push((to_sort_key(gain), Reverse(offset)));
        }
    }
}

vectorized! {
    /// Returns a mask in which bit `i` is set if `gains[i] >= cutoff`.
    fn mask_gains_at_least(gains: &[f64; BLOCK_LEN], cutoff: f64) -> u64 {
        let mut mask = 0;
        for (index, &gain) in gains.iter().enumerate() {
            mask |= u64::from(gain >= cutoff) << index;
        }
        mask
    }
}
