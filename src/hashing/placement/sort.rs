//! Sorts points by position. Positions are uniform hashes, so one counting sort pass orders nearly
//! all points, at a third of the cost of a comparison sort.

use std::hint::select_unpredictable;
use std::ops::RangeInclusive;

use crate::util::parallel;
use crate::util::simd::vectorized;

/// Maximum number of points in a bucket for which insertion sort is used.
const INSERTION_SORT_MAX: u32 = 24;
/// Maximum point count for which twice as many buckets still fit in the CPU cache.
const CACHE_RESIDENT_MAX: usize = 1 << 16;
/// Point count above which the input exceeds the cache, and is partitioned and sorted in parallel.
const PARALLEL_MIN: usize = 1 << 19;
/// Point count from which `sort_packed_points` amortizes its fixed cost.
const PACKED_MIN: usize = 512;
const MAX_DIGIT_BITS: u32 = 10;

/// Writes the `input` points to `positions` and `nodes`, sorted by position.
pub(super) fn sort_points(input: (&[u64], &[u32]), positions: &mut [u64], nodes: &mut [u32]) {
    let (min_position, max_position) = find_min_max(input.0);
    if min_position >= max_position {
        positions.copy_from_slice(input.0);
        nodes.copy_from_slice(input.1);
        return;
    }
    let is_parallel = positions.len() > PARALLEL_MIN;
    if !is_parallel
        && positions.len() >= PACKED_MIN
        && max_position - min_position <= u32::MAX.into()
    {
        return sort_packed_points(input, min_position..=max_position, positions, nodes);
    }
    let bucket_bits = match positions.len() {
        _ if is_parallel => 9,
        len if len > CACHE_RESIDENT_MAX => len.ilog2() + 1,
        len => len.ilog2() + 2,
    };
    let shift = ((max_position - min_position).ilog2() + 1).saturating_sub(bucket_bits);
    let to_bucket = |position: u64| ((position - min_position) >> shift) as usize;

    let mut cursors = vec![0_u32; to_bucket(max_position) + 1];
    input.0.iter().for_each(|&position| cursors[to_bucket(position)] += 1);
    let mut large_buckets = Vec::new();
    let has_large_buckets = is_parallel
        || cursors.iter().fold(0, |max_count, &count| count.max(max_count)) > INSERTION_SORT_MAX;
    let mut start = 0;
    for cursor in &mut cursors {
        let count = std::mem::replace(cursor, start);
        if has_large_buckets && (count > INSERTION_SORT_MAX || is_parallel) {
            large_buckets.push(start as usize..(start + count) as usize);
        }
        start += count;
    }
    for (&position, &node) in input.0.iter().zip(input.1) {
        let cursor = &mut cursors[to_bucket(position)];
        let index = *cursor as usize;
        *cursor += 1;
        positions[index] = position;
        nodes[index] = node;
    }

    let sort_bucket = |(positions, nodes): (&mut [u64], &mut [u32])| {
        let unsorted_points = (positions.to_vec(), nodes.to_vec());
        sort_points((&unsorted_points.0, &unsorted_points.1), positions, nodes);
    };
    if is_parallel {
        let (mut positions, mut nodes) = (positions, nodes);
        let split_bucket = |bucket: &std::ops::Range<usize>| {
            positions.split_off_mut(..bucket.len()).zip(nodes.split_off_mut(..bucket.len()))
        };
        parallel::for_each(large_buckets.iter().filter_map(split_bucket).collect(), sort_bucket);
    } else {
        large_buckets
            .into_iter()
            .for_each(|bucket| sort_bucket((&mut positions[bucket.clone()], &mut nodes[bucket])));
        run_bubble_pass(positions, nodes);
        insertion_sort(positions, nodes);
    }
}

/// Sorts points whose positions span at most 32 bits. A point then fits in one word, and two radix
/// passes over its leading digits keep the counters in the L1 cache.
fn sort_packed_points(
    input: (&[u64], &[u32]),
    position_range: RangeInclusive<u64>,
    words: &mut [u64],
    nodes: &mut [u32],
) {
    let (min_position, max_position) = position_range.into_inner();
    let shift = (max_position - min_position).leading_zeros();
    let digit_bits = (words.len().ilog2() / 2 + 2).min(MAX_DIGIT_BITS);
    let get_digit = |word: u64, digit_index: u32| {
        (word << (digit_index * digit_bits) >> (u64::BITS - digit_bits)) as usize
            % (1 << MAX_DIGIT_BITS)
    };
    let mut cursors = [[0_u32; 1 << MAX_DIGIT_BITS]; 2];
    for ((word, &position), &node) in words.iter_mut().zip(input.0).zip(input.1) {
        *word = (position - min_position) << shift | u64::from(node);
        cursors[0][get_digit(*word, 0)] += 1;
        cursors[1][get_digit(*word, 1)] += 1;
    }
    let mut scatter = |digit_index: u32, source: &[u64], destination: &mut [u64]| {
        let (cursors, mut start) = (&mut cursors[digit_index as usize], 0);
        cursors[..1 << digit_bits]
            .iter_mut()
            .for_each(|count| start += std::mem::replace(count, start));
        for &word in source {
            let cursor = &mut cursors[get_digit(word, digit_index)];
            let index = *cursor as usize;
            *cursor += 1;
            destination[index] = word;
        }
    };
    let mut buffer = vec![0; words.len()];
    scatter(1, words, &mut buffer);
    scatter(0, &buffer, words);
    sort_nearly_sorted_words(words);
    for (word, node) in words.iter_mut().zip(nodes) {
        (*word, *node) = (min_position + (*word >> shift), *word as u32);
    }
}

/// Runs a bubble sort pass and an insertion sort, or a comparison sort if `words` are clustered.
fn sort_nearly_sorted_words(words: &mut [u64]) {
    let mut max_word = words[0];
    for index in 1..words.len() {
        (words[index - 1], max_word) = (max_word.min(words[index]), max_word.max(words[index]));
    }
    words[words.len() - 1] = max_word;
    let mut move_count = 0;
    for next_index in 1..words.len() {
        let (word, mut index) = (words[next_index], next_index);
        if words[index - 1] <= word {
            continue;
        }
        while index > 0 && words[index - 1] > word {
            words[index] = words[index - 1];
            index -= 1;
        }
        words[index] = word;
        move_count += next_index - index;
        if move_count > 4 * words.len() {
            return words.sort_unstable();
        }
    }
}

vectorized! {
    /// Returns the minimum and maximum of `positions`.
    fn find_min_max(positions: &[u64]) -> (u64, u64) {
        positions.iter().fold((u64::MAX, 0), |(min, max), &position| (min.min(position), max.max(position)))
    }
}

/// Runs one branchless bubble sort pass. This sorts every two-point bucket, and so reduces branch
/// mispredictions in the insertion sort.
fn run_bubble_pass(positions: &mut [u64], nodes: &mut [u32]) {
    let last_index = positions.len() - 1;
    let nodes = &mut nodes[..=last_index];
    let mut max_position = positions[0];
    let mut max_node = nodes[0];
    for index in 0..last_index {
        let position = positions[index + 1];
        let node = nodes[index + 1];
        let is_lower = position < max_position;
        positions[index] = select_unpredictable(is_lower, position, max_position);
        nodes[index] = select_unpredictable(is_lower, node, max_node);
        max_position = select_unpredictable(is_lower, max_position, position);
        max_node = select_unpredictable(is_lower, max_node, node);
    }
    positions[last_index] = max_position;
    nodes[last_index] = max_node;
}

fn insertion_sort(positions: &mut [u64], nodes: &mut [u32]) {
    let nodes = &mut nodes[..positions.len()];
    for next_index in 1..positions.len() {
        if positions[next_index - 1] <= positions[next_index] {
            continue;
        }
        let (position, node) = (positions[next_index], nodes[next_index]);
        let mut index = next_index;
        while index > 0 && positions[index - 1] > position {
            (positions[index], nodes[index]) = (positions[index - 1], nodes[index - 1]);
            index -= 1;
        }
        (positions[index], nodes[index]) = (position, node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hashing::hash::mix::compute_splitmix64;

    #[test]
    fn result_equals_a_comparison_sort() {
        // The sparse masks give clustered positions.
        for mask in [u64::MAX, u32::MAX.into(), 0x7f, 0xc000_0fff, 0xc000_0000_0000_ffff] {
            for len in [3, PACKED_MIN as u32, 3000] {
                let draw =
                    |index| (compute_splitmix64(1, u64::from(index)) & mask).saturating_add(5);
                let input: (Vec<_>, Vec<_>) = (0..len).map(|index| (draw(index), index)).unzip();
                let (mut positions, mut nodes) = input.clone();
                sort_points((&input.0, &input.1), &mut positions, &mut nodes);
                assert!(positions.is_sorted(), "mask {mask:x}, {len} points");
                let mut points: Vec<_> = nodes.into_iter().zip(positions).collect();
                points.sort_unstable();
                assert!(points.into_iter().eq((0..).zip(input.0)), "mask {mask:x}, {len} points");
            }
        }
    }
}
