//! The allocator, against a model that recomputes every span and keeps its candidates sorted.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

use super::super::ring::TokenArc;
use super::*;

/// Cassandra's selection rule. `queue` holds `(stored gain, index)` pairs.
fn pop_naively(queue: &mut Vec<(f64, usize)>, compute_gain: impl Fn(usize) -> f64) -> usize {
    loop {
        queue.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
        let (_, index) = queue.pop().unwrap();
        let gain = compute_gain(index);
        if queue.last().is_none_or(|next| gain >= next.0) {
            return index;
        }
        queue.push((gain, index));
    }
}

#[test]
fn queue_selects_as_a_sorted_list_does_with_and_without_ties() {
    let mut rng = SplitMix64::seed_from_u64(1);
    for (len, max_gain) in [(1, 2), (9, 2), (40, 3), (70, 12), (130, 1_000_000)] {
        let mut draw_gains =
            || (0..len).map(|_| f64::from(rng.random_range(-max_gain..max_gain))).collect();
        let gains: Vec<f64> = draw_gains();
        let mut expected_queue = gains.iter().copied().zip(0..).collect();
        let mut queue = LazyQueue::new(gains);
        for _ in 0..len {
            let gains: Vec<f64> = draw_gains();
            let expected = pop_naively(&mut expected_queue, |index| gains[index]);
            assert_eq!(queue.pop(|index| gains[index]), expected, "{len} candidates");
        }
    }
}

struct NaiveModel<'a> {
    groups: &'a [usize],
    replica_count: usize,
    ideal_span: f64,
    token_count: usize,
}

impl NaiveModel<'_> {
    fn compute_span(&self, ring: &[Token], index: usize) -> f64 {
        let mut seen_groups = Vec::new();
        let is_start = |token: &&Token| {
            let group = self.groups[token.node];
            if !seen_groups.contains(&group) {
                seen_groups.push(group);
            }
            group == self.groups[ring[index].node] || seen_groups.len() == self.replica_count
        };
        let start = ring[index..].iter().chain(&ring[..index]).rev().find(is_start).unwrap();
        TokenArc { start: start.value, end: ring[index].value }.length()
    }

    /// Returns the cost of `ring`, in which node 0 is joining. `progress` scales its load term.
    fn compute_cost(&self, ring: &[Token], progress: f64) -> f64 {
        let mut errors_by_node = vec![Vec::new(); self.groups.len()];
        for (index, token) in ring.iter().enumerate() {
            errors_by_node[token.node].push(self.compute_span(ring, index) - self.ideal_span);
        }
        errors_by_node[0].resize(self.token_count, 0.0);
        let compute_node_cost = |(node, errors): (usize, &Vec<f64>)| {
            let span_cost: f64 = errors.iter().map(|error| error * error).sum();
            let load_cost = errors.iter().sum::<f64>().powi(2);
            (span_cost + if node == 0 { progress * load_cost } else { load_cost })
                / (errors.len() as f64).powi(2)
        };
        errors_by_node.iter().enumerate().map(compute_node_cost).sum()
    }
}

#[test]
fn cached_gains_equal_the_change_in_the_recomputed_cost() {
    let mut rng = SplitMix64::seed_from_u64(2);
    for (node_count, group_count, replica_count) in [(4, 4, 3), (21, 21, 2), (13, 4, 3), (9, 9, 5)]
    {
        let groups: Vec<_> = (0..node_count).map(|node| node % group_count).collect();
        let mut ring: Vec<_> = (0..36)
            .map(|index| Token { value: rng.random(), node: 1 + index % (node_count - 1) })
            .collect();
        ring.sort_by_key(|token| token.value);
        let token_count = 6;
        let mut candidates = Candidates::new(&ring, &groups, replica_count, 0, token_count);
        let ideal_span = replica_count as f64 / (ring.len() + token_count) as f64;
        let model = NaiveModel { groups: &groups, replica_count, ideal_span, token_count };
        let insert_token = |ring: &[Token], token| {
            let mut ring = [ring, &[token]].concat();
            ring.sort_by_key(|token| token.value);
            ring
        };
        let mut open_arcs: Vec<_> = (0..ring.len()).collect();
        for _ in 0..token_count {
            let cost = model.compute_cost(&ring, 0.4);
            for &arc in &open_arcs {
                let gain = candidates.compute_gain(arc, 0.4);
                let new_ring = insert_token(&ring, candidates.get_token(arc));
                let expected = cost - model.compute_cost(&new_ring, 0.4);
                assert!((gain - expected).abs() < 1e-12, "arc {arc}: {gain} != {expected}");
            }
            let arc = open_arcs.swap_remove(rng.random_range(0..open_arcs.len()));
            ring = insert_token(&ring, candidates.get_token(arc));
            candidates.commit_candidate(arc);
        }
    }
}
