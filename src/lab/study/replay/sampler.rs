//! Draws indices in proportion to their weights, in constant time.
//!
//! Consecutive indices of nearly equal weight form a group. An alias table (Walker, 1977) selects a
//! group, and rejection sampling corrects for the differences within it. A million Zipf weights
//! form about a thousand groups, so the table stays in the CPU cache.

use crate::hashing::hash::mix::{compute_splitmix64, reduce_to_range};

/// The minimum weight in a group, as a fraction of its maximum weight.
const MIN_ACCEPTANCE: f32 = 127.0 / 128.0;
const U32_RANGE: f64 = (1_u64 << 32) as f64;

#[derive(Clone, Copy)]
struct Group {
    start: u32,
    len: u32,
}

/// One column of the alias table. It selects `groups[0]` with probability `threshold / 2^32`.
struct AliasColumn {
    threshold: u32,
    groups: [Group; 2],
}

pub(super) struct WeightedSampler {
    columns: Vec<AliasColumn>,
    /// Each index's weight divided by the maximum weight of its group.
    acceptances: Vec<f32>,
}

impl WeightedSampler {
    /// Returns `None` if no weight is greater than 0.
    pub fn new(mut weights: Vec<f32>) -> Option<Self> {
        let (mut columns, mut masses) = (Vec::new(), Vec::new());
        let mut start = 0;
        while start < weights.len() {
            let (len, max_weight) = find_group(&weights[start..]);
            if max_weight > 0.0 {
                weights[start..start + len].iter_mut().for_each(|weight| *weight /= max_weight);
                let group = Group { start: start as u32, len: len as u32 };
                columns.push(AliasColumn { threshold: 0, groups: [group; 2] });
                masses.push(f64::from(max_weight) * len as f64);
            }
            start += len;
        }
        assign_aliases(&mut columns, masses);
        (!columns.is_empty()).then_some(Self { columns, acceptances: weights })
    }

    /// Returns draw number `draw_index` of the sequence for `seed`.
    #[inline(always)]
    pub fn draw(&self, seed: u64, draw_index: u64) -> u32 {
        let mut column_bits = compute_splitmix64(seed, 2 * draw_index);
        let mut offset_bits = compute_splitmix64(seed, 2 * draw_index + 1);
        loop {
            let column_index = reduce_to_range(column_bits, self.columns.len() as u64);
            let column = &self.columns[column_index as usize];
            let group = column.groups[usize::from(column_bits as u32 >= column.threshold)];
            let index = group.start + reduce_to_range(offset_bits, group.len.into()) as u32;
            let acceptance_bits = offset_bits as u32;
            if acceptance_bits < (f64::from(MIN_ACCEPTANCE) * U32_RANGE) as u32 {
                return index;
            }
            std::hint::cold_path();
            if f64::from(acceptance_bits) < f64::from(self.acceptances[index as usize]) * U32_RANGE
            {
                return index;
            }
            column_bits = compute_splitmix64(offset_bits, 0);
            offset_bits = compute_splitmix64(offset_bits, 1);
        }
    }
}

/// Returns the length and the maximum weight of the group that starts at `weights[0]`.
fn find_group(weights: &[f32]) -> (usize, f32) {
    let (mut min_weight, mut max_weight) = (weights[0], weights[0]);
    for (index, &weight) in weights.iter().enumerate() {
        let new_min = if weight < min_weight { weight } else { min_weight };
        let new_max = if weight > max_weight { weight } else { max_weight };
        if new_min < new_max * MIN_ACCEPTANCE {
            return (index, max_weight);
        }
        (min_weight, max_weight) = (new_min, new_max);
    }
    (weights.len(), max_weight)
}

/// Fills each column of below-average mass from a column of above-average mass (Vose, 1991).
fn assign_aliases(columns: &mut [AliasColumn], mut masses: Vec<f64>) {
    let scale = masses.len() as f64 / masses.iter().sum::<f64>();
    masses.iter_mut().for_each(|mass| *mass *= scale);
    let (mut underfull, mut overfull): (Vec<_>, Vec<_>) =
        (0..masses.len()).partition(|&index| masses[index] < 1.0);
    while let (Some(recipient), Some(&donor)) = (underfull.pop(), overfull.last()) {
        columns[recipient].threshold = (masses[recipient] * U32_RANGE) as u32;
        columns[recipient].groups[1] = columns[donor].groups[0];
        masses[donor] -= 1.0 - masses[recipient];
        if masses[donor] < 1.0 {
            underfull.extend(overfull.pop());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frequencies_match_the_weights() {
        const DRAW_COUNT: u64 = 2_000_000;
        let weights = [9.0, 0.0, 0.0, 1.0, 1.0, 0.995, 0.01, 30.0, 29.78, 0.0, 4.0];
        let sampler = WeightedSampler::new(weights.to_vec()).unwrap();
        let mut counts = [0.0; 11];
        (0..DRAW_COUNT).for_each(|index| counts[sampler.draw(7, index) as usize] += 1.0);
        for (index, (count, weight)) in counts.into_iter().zip(weights).enumerate() {
            let probability = f64::from(weight / weights.iter().sum::<f32>());
            let expected = probability * DRAW_COUNT as f64;
            let tolerance = 3.5 * (expected * (1.0 - probability)).sqrt();
            assert!((count - expected).abs() <= tolerance, "index {index}: {count} != {expected}");
        }
        assert!(WeightedSampler::new(vec![0.0; 3]).is_none());
    }
}
