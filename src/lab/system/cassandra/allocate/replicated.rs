//! Allocation for `replica_count > 1`: greedily selects the arc midpoints with the greatest cost
//! reduction (`gain`).
//!
//! A token's span is the fraction of the ring for which it holds a replica. The cost of a ring is
//! the squared deviation of each span, and of each node's mean span, from `ideal_span`.

use super::lazy_queue::LazyQueue;
use super::ring::{Token, iter_arcs};
use super::spans::{SpanRing, SpanUpdate};

/// The load of one node: the sum of its tokens' spans.
#[derive(Clone, Copy, Default)]
struct NodeLoad {
    load: f64,
    token_count: f64,
    /// The squared deviation of `load / token_count` from `ideal_span`.
    cost: f64,
}

/// The effect of a candidate on one token and its node. It does not depend on the node loads.
#[derive(Clone, Copy, Default)]
struct GainTerm {
    node: usize,
    span_gain: f64,
    load_delta: f64,
}

/// The candidate tokens of one joining node: the midpoint of each arc, by arc index.
struct Candidates<'a> {
    ring: SpanRing<'a>,
    values: Vec<i64>,
    node_loads: Vec<NodeLoad>,
    ideal_span: f64,
    joining_node: usize,
    /// `terms_per_candidate` cached terms for each candidate. The first is that of the candidate
    /// itself, and has the whole `load_delta` of `joining_node`.
    terms: Vec<GainTerm>,
    terms_per_candidate: usize,
    has_valid_terms: Vec<bool>,
}

/// Allocates `token_count` tokens for `joining_node`. `ring` must span at least `replica_count`
/// groups, and have at least `token_count` tokens.
pub(super) fn allocate_tokens(
    ring: &[Token],
    groups: &[usize],
    replica_count: usize,
    joining_node: usize,
    token_count: usize,
) -> Vec<i64> {
    let mut candidates = Candidates::new(ring, groups, replica_count, joining_node, token_count);
    let compute_progress = |token_index: usize| (token_index + 1) as f64 / token_count as f64;
    let gains = (0..ring.len()).map(|arc| candidates.compute_gain(arc, compute_progress(0)));
    let mut queue = LazyQueue::new(gains.collect());
    let select_token = |token_index| {
        let progress = compute_progress(token_index);
        let arc = queue.pop(|arc| candidates.compute_gain(arc, progress));
        candidates.commit_candidate(arc)
    };
    (0..token_count).map(select_token).collect()
}

impl NodeLoad {
    fn compute_cost(&self, load_delta: f64, ideal_span: f64) -> f64 {
        compute_squared_error((self.load + load_delta) / self.token_count, ideal_span)
    }

    fn add_load(&mut self, load_delta: f64, ideal_span: f64) {
        self.cost = self.compute_cost(load_delta, ideal_span);
        self.load += load_delta;
    }
}

fn compute_squared_error(span: f64, ideal_span: f64) -> f64 {
    (span - ideal_span) * (span - ideal_span)
}

impl<'a> Candidates<'a> {
    fn new(
        tokens: &[Token],
        groups: &'a [usize],
        replica_count: usize,
        joining_node: usize,
        token_count: usize,
    ) -> Self {
        let ring = SpanRing::new(tokens, groups, replica_count);
        let ideal_span = replica_count as f64 / (tokens.len() + token_count) as f64;
        let mut node_loads = vec![NodeLoad::default(); groups.len()];
        for (token, span) in tokens.iter().zip(ring.iter_spans()) {
            node_loads[token.node].token_count += 1.0;
            node_loads[token.node].load += span;
        }
        // Tokens that are not yet allocated are assumed to have `ideal_span`.
        node_loads[joining_node].token_count = token_count as f64;
        node_loads[joining_node].load = token_count as f64 * ideal_span;
        node_loads.iter_mut().for_each(|node| node.cost = node.compute_cost(0.0, ideal_span));
        Self {
            ring,
            values: iter_arcs(tokens).map(|arc| arc.midpoint()).collect(),
            node_loads,
            ideal_span,
            joining_node,
            terms: vec![GainTerm::default(); tokens.len() * (replica_count + 1)],
            terms_per_candidate: replica_count + 1,
            has_valid_terms: vec![false; tokens.len()],
        }
    }

    fn get_token(&self, arc: usize) -> Token {
        Token { value: self.values[arc], node: self.joining_node }
    }

    fn update_terms(&mut self, arc: usize) {
        let (token, ideal_span) = (self.get_token(arc), self.ideal_span);
        let terms = &mut self.terms[arc * self.terms_per_candidate..][..self.terms_per_candidate];
        let updates = self.ring.compute_updates(arc, token, ideal_span);
        let mut joining_load_delta = 0.0;
        for (term, &SpanUpdate { node, old_span, span, .. }) in terms.iter_mut().zip(updates) {
            let token_count = self.node_loads[node].token_count;
            let span_gain = (compute_squared_error(old_span, ideal_span)
                - compute_squared_error(span, ideal_span))
                / (token_count * token_count);
            *term = GainTerm { node, span_gain, load_delta: span - old_span };
            // Only `joining_node` can occur twice in `updates`: other entries have distinct groups.
            if node == self.joining_node {
                joining_load_delta += std::mem::take(&mut term.load_delta);
            }
        }
        terms[0].load_delta = joining_load_delta;
        self.has_valid_terms[arc] = true;
    }

    /// Returns the cost reduction from inserting the candidate of `arc`. `progress` is the fraction
    /// of `joining_node`'s tokens allocated, including this one, and scales that node's load term.
    #[inline]
    fn compute_gain(&mut self, arc: usize, progress: f64) -> f64 {
        if !self.has_valid_terms[arc] {
            self.update_terms(arc);
        }
        let compute_load_gain = |term: &GainTerm| {
            let node = &self.node_loads[term.node];
            node.cost - node.compute_cost(term.load_delta, self.ideal_span)
        };
        let terms = &self.terms[arc * self.terms_per_candidate..][..self.terms_per_candidate];
        let mut gain = terms[0].span_gain;
        for term in &terms[1..] {
            gain += term.span_gain;
            gain += compute_load_gain(term);
        }
        gain + progress * compute_load_gain(&terms[0])
    }

    /// Inserts the candidate of `arc` into the ring, and returns its token.
    fn commit_candidate(&mut self, arc: usize) -> i64 {
        let token = self.get_token(arc);
        for update in self.ring.insert_token(arc, token, self.ideal_span) {
            self.node_loads[update.node].add_load(update.span - update.old_span, self.ideal_span);
        }
        let (arc_count, reach) = (self.values.len(), self.ring.max_interaction_distance());
        for distance in 1..=reach.min(arc_count) {
            self.has_valid_terms[(arc + distance) % arc_count] = false;
            self.has_valid_terms[(arc + arc_count - distance) % arc_count] = false;
        }
        token.value
    }
}

#[cfg(test)]
mod tests;
