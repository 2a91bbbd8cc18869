//! The difference between two rings.

use super::move_rule::{Move, MoveRule};
use crate::hashing::placement::{Arcs, for_each_difference};

/// The hash space, split into maximal ranges in which all keys have the same [`Move`].
#[derive(Default)]
pub(super) struct Segments {
    /// Inclusive end position of each segment, in ascending order.
    pub ends: Vec<u64>,
    pub moves: Vec<Move>,
}

impl Segments {
    pub fn from_arcs(old_arcs: &Arcs, new_arcs: &Arcs, rule: &MoveRule) -> Self {
        let mut segments = Self::default();
        let is_same = |old_holder, new_holder| rule.is_same_machine(old_holder, new_holder);
        for_each_difference([old_arcs, new_arcs], is_same, |range, [old_holders, new_holders]| {
            if let Some(previous_end) = range.start().checked_sub(1) {
                segments.push_unmoved(previous_end);
            }
            segments.push(*range.end(), rule.classify_move(old_holders, new_holders));
        });
        segments.push_unmoved(u64::MAX);
        segments
    }

    fn push_unmoved(&mut self, end: u64) {
        if self.ends.last() != Some(&end) {
            self.push(end, Move::default());
        }
    }

    /// Appends a segment, or extends the last segment if its move equals `key_move`.
    #[inline]
    fn push(&mut self, end: u64, key_move: Move) {
        let key_move = if key_move.replica_count == 0 { Move::default() } else { key_move };
        match self.ends.last_mut() {
            Some(last_end) if self.moves.last() == Some(&key_move) => *last_end = end,
            _ => {
                self.ends.push(end);
                self.moves.push(key_move);
            }
        }
    }

    pub fn size_in_bytes(&self) -> usize {
        size_of_val(&self.ends[..]) + size_of_val(&self.moves[..])
    }
}
