//! The allocator's tokens and arcs, with Cassandra's arithmetic. A token owns the arc that ends at
//! it.

/// The offset that Cassandra adds on wraparound: the ring size minus 1.
const WRAPAROUND_OFFSET: i128 = u64::MAX as i128;

/// A token and the index of the node that owns it.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub value: i64,
    pub node: usize,
}

#[derive(Clone, Copy)]
pub(super) struct TokenArc {
    pub start: i64,
    pub end: i64,
}

/// Returns the arc that each token of the sorted `ring` owns.
pub(super) fn iter_arcs(ring: &[Token]) -> impl Iterator<Item = TokenArc> {
    let predecessors = ring.last().into_iter().chain(ring);
    predecessors.zip(ring).map(|(start, end)| TokenArc { start: start.value, end: end.value })
}

impl TokenArc {
    /// Returns the arc's fraction of the ring. An arc with `start == end` is the whole ring.
    pub fn length(self) -> f64 {
        let share = self.end.wrapping_sub(self.start) as f64 / WRAPAROUND_OFFSET as f64;
        if share > 0.0 { share } else { share + 1.0 }
    }

    fn width(self) -> i128 {
        let width = i128::from(self.end) - i128::from(self.start);
        if width > 0 { width } else { width + WRAPAROUND_OFFSET }
    }

    pub fn midpoint(self) -> i64 {
        wrap_token(i128::from(self.start) + self.width() / 2)
    }

    /// Returns the token at `ratio` of the arc's length. Like Cassandra, uses the shortest decimal
    /// form of `ratio` and rounds toward zero. `ratio` must be in `0.01..=1.0`.
    pub fn split_at_ratio(self, ratio: f64) -> i64 {
        let mut digits = 0_i128;
        let mut scale = 1_i128;
        for digit in ratio.to_string().bytes().skip("0.".len()) {
            digits = 10 * digits + i128::from(digit - b'0');
            scale *= 10;
        }
        wrap_token((i128::from(self.start) * scale + digits * self.width()) / scale)
    }
}

fn wrap_token(token: i128) -> i64 {
    (if token > i64::MAX.into() { token - WRAPAROUND_OFFSET } else { token }) as i64
}
