//! Score-based placements: each node scores each key, and the highest-scoring nodes are selected.

use std::any::Any;

/// A score-based lookup. After a change, a key is remapped only if one of its holders was removed,
/// or an added node outscores its lowest-scoring holder. That test is much cheaper than a lookup.
pub trait Scores: Sync {
    /// Returns whether `before` uses the same scoring and selection rule as `self`.
    fn is_compatible_with(&self, before: &dyn Any) -> bool;

    /// Returns the added node count above which `mark_outscored` is slower than a full lookup.
    fn max_added_nodes(&self) -> usize;

    /// Sets `marks[i]` if one of `added_nodes` outscores `lowest_holders[i]` at `positions[i]`. May
    /// set false positives, and never clears a mark. If `marks[i]` is already set,
    /// `lowest_holders[i]` may be `NOBODY`.
    fn mark_outscored(
        &self,
        positions: &[u64],
        lowest_holders: &[u32],
        added_nodes: &[u32],
        marks: &mut [bool],
    );
}
