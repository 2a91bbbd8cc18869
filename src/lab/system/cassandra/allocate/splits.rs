//! Allocation for the first nodes of a ring: splits the longest arc at a pseudorandom ratio in
//! `min_ratio..max_ratio` (about 0.55 to 0.63).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::ring::{Token, TokenArc, iter_arcs};

/// `java.util.Random`.
struct JavaRandom(u64);

impl JavaRandom {
    const MULTIPLIER: u64 = 0x5_deec_e66d;

    fn new(seed: u64) -> Self {
        Self(seed ^ Self::MULTIPLIER)
    }

    fn next_bits(&mut self, bit_count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - bit_count)
    }

    fn next_double(&mut self) -> f64 {
        let high_bits = self.next_bits(26);
        let low_bits = self.next_bits(27);
        ((high_bits << 27) + low_bits) as f64 / (1_u64 << 53) as f64
    }
}

/// Returns `token_count` tokens in generation order. An empty `ring` starts with `first_token`.
pub(super) fn allocate_tokens(ring: &[Token], token_count: usize, first_token: i64) -> Vec<i64> {
    let min_ratio = 1.0 - 1.0 / 5.0_f64.sqrt();
    let max_ratio = min_ratio + 0.075;
    let mut random = JavaRandom::new(ring.len() as u64);
    // Order by descending length, then ascending end. Positive floats sort like their bit patterns.
    let to_heap_entry = |arc: TokenArc| (arc.length().to_bits(), Reverse(arc.end), arc.start);
    let mut arc_heap: BinaryHeap<_> = iter_arcs(ring).map(to_heap_entry).collect();
    let mut tokens = Vec::new();
    if ring.is_empty() {
        tokens.push(first_token);
        arc_heap.push(to_heap_entry(TokenArc { start: first_token, end: first_token }));
    }
    while tokens.len() < token_count
        && let Some((_, Reverse(end), start)) = arc_heap.pop()
    {
        let token = TokenArc { start, end }
            .split_at_ratio(min_ratio + (max_ratio - min_ratio) * random.next_double());
        tokens.push(token);
        arc_heap.push(to_heap_entry(TokenArc { start, end: token }));
        arc_heap.push(to_heap_entry(TokenArc { start: token, end }));
    }
    tokens
}

#[cfg(test)]
mod tests {
    #[test]
    fn first_node_tokens_match_a_real_server_log() {
        #[rustfmt::skip]
        let logged_tokens = [
            7126507894872445885, -111828670109022814, -4922178629350922248, 4235463513488371047,
            -7519347377564079621, -2047502428292396830, 2399940176133593237, -9109351930077978259,
            6047135087424844227, -3143544328527335119, -5900324081867036323, 1328439559793560424,
            8370027900553037857, -956205317600184570, 3417791580876020252, 5311219394713950586,
        ];
        assert_eq!(super::allocate_tokens(&[], 16, logged_tokens[0]), logged_tokens);
    }
}
