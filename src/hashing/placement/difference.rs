//! Finds the position ranges in which two rings differ.

use std::ops::RangeInclusive;

use super::arcs::Arcs;
use super::lookup::{Lookup, NOBODY};
use super::node_range::NodeRange;
use crate::util::simd::{find_first_pair, vectorized};

/// Maximum number of arcs compared per batch, which bounds the reads beyond a difference.
const MAX_BATCH_LEN: usize = 256;

/// Calls `visit`, in order, with each position range whose holders differ between `old` and `new`,
/// and with both holder lists. `is_same` compares an old and a new holder; either may be
/// [`NOBODY`].
pub(crate) fn for_each_difference(
    [old, new]: [&Arcs; 2],
    is_same: impl Fn(u32, u32) -> bool,
    mut visit: impl FnMut(RangeInclusive<u64>, [&[u32]; 2]),
) {
    let nodes = old.points().sources.iter().map(|source| source.node);
    let changed_nodes = is_same(NOBODY, NOBODY)
        .then(|| NodeRange::enclosing(nodes.filter(|&node| !is_same(node, node))));
    let replica_count = old.copies();
    let mut old_arc = 0;
    let mut new_arc = 0;
    let mut start = 0;
    loop {
        // Fast path: skip up to `MAX_BATCH_LEN` arcs that are identical in `old` and `new`.
        let batch_len =
            MAX_BATCH_LEN.min(old.ends().len() - old_arc).min(new.ends().len() - new_arc);
        let mut common_arc_count = 0;
        if replica_count == new.copies()
            && batch_len > 0
            && old.ends()[old_arc] == new.ends()[new_arc]
        {
            common_arc_count =
                count_common_prefix(&old.ends()[old_arc..][..batch_len], &new.ends()[new_arc..]);
            let old_holders =
                &old.all_holders()[old_arc * replica_count..][..common_arc_count * replica_count];
            let new_holders = &new.all_holders()[new_arc * replica_count..];
            let mut equal_count = changed_nodes
                .map_or(0, |nodes| count_same_holders(old_holders, new_holders, nodes));
            while equal_count < old_holders.len()
                && is_same(old_holders[equal_count], new_holders[equal_count])
            {
                equal_count += 1;
            }
            common_arc_count = equal_count / replica_count;
        }
        if common_arc_count > 0 {
            old_arc += common_arc_count;
            new_arc += common_arc_count;
            let Some(next_start) = old.ends()[old_arc - 1].checked_add(1) else { return };
            start = next_start;
        }

        let old_end = old.ends().get(old_arc).copied().unwrap_or(u64::MAX);
        let new_end = new.ends().get(new_arc).copied().unwrap_or(u64::MAX);
        let end = old_end.min(new_end);
        let old_holders = old.get_holders(old_arc);
        let new_holders = new.get_holders(new_arc);
        let holders_equal = old_holders.len() == new_holders.len()
            && old_holders
                .iter()
                .zip(new_holders)
                .all(|(&old_holder, &new_holder)| is_same(old_holder, new_holder));
        if start <= end && !holders_equal {
            visit(start..=end, [old_holders, new_holders]);
        }
        let Some(next_start) = end.checked_add(1) else { return };
        start = next_start;
        old_arc += usize::from(old_end == end);
        new_arc += usize::from(new_end == end);
    }
}

vectorized! {
    /// Returns the length of the common prefix of `shorter` and `longer`.
    fn count_common_prefix(shorter: &[u64], longer: &[u64]) -> usize {
        find_first_pair(shorter, longer, |a, b| a != b).unwrap_or(shorter.len())
    }
}

vectorized! {
    /// Returns the length of the common prefix that has none of `changed_nodes`.
    fn count_same_holders(shorter: &[u32], longer: &[u32], changed_nodes: NodeRange) -> usize {
        let is_different = |a, b| (a != b) | changed_nodes.contains(a);
        find_first_pair(shorter, longer, is_different).unwrap_or(shorter.len())
    }
}
