//! [`Job`]: a baseline placement, and the post-change placements to compare with it.

use super::load_counts::{LoadCounts, Movement};
use super::move_rule::MoveRule;
use super::segments::Segments;
use crate::hashing::cluster::NodeMatching;
use crate::hashing::placement::{Placement, Shape};

/// A request to count the node loads of `placement` and the remapped keys of each of `comparisons`.
pub struct Job {
    pub(super) placement: Placement,
    pub(super) comparisons: Vec<JobComparison>,
}

pub(super) struct JobComparison {
    pub rule: MoveRule,
    pub after: ComparisonTarget,
}

/// The stored representation of the placement after a change.
pub(super) enum ComparisonTarget {
    /// For a ring: the diff against `Job::placement`, which uses much less memory than a full ring.
    Segments(Segments),
    Placement(Placement),
}

impl Job {
    /// Creates a job that counts the loads of `placement`.
    pub fn new(placement: Placement) -> Self {
        Self { placement, comparisons: Vec::new() }
    }

    /// Returns the baseline placement, before any change.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// Adds a comparison with `after`. `record_flows` is ignored if `copies() > 1` for `after` or
    /// `self.placement`.
    pub fn add_comparison(
        &mut self,
        after: &Placement,
        matching: &NodeMatching,
        record_flows: bool,
    ) {
        let before = &self.placement;
        let record_flows = record_flows && before.copies() == 1 && after.copies() == 1;
        let rule = MoveRule::new(before.cluster(), after.cluster(), matching, record_flows);
        let after = match (before.shape(), after.shape()) {
            (Shape::Arcs(old_arcs), Shape::Arcs(new_arcs))
                if before.key_map() == after.key_map() =>
            {
                ComparisonTarget::Segments(Segments::from_arcs(old_arcs, new_arcs, &rule))
            }
            _ => ComparisonTarget::Placement(after.clone()),
        };
        self.comparisons.push(JobComparison { rule, after });
    }

    pub(crate) fn comparisons(&self) -> usize {
        self.comparisons.len()
    }

    pub(super) fn create_empty_counts(&self) -> LoadCounts {
        LoadCounts {
            loads: vec![0; self.placement.cluster().len() + 1],
            movements: vec![Movement::default(); self.comparisons.len()],
        }
    }

    /// Estimates the memory use of the job while `thread_count` threads count it.
    pub(super) fn estimate_bytes(&self, thread_count: usize) -> usize {
        const OVERHEAD_BYTES: usize = 1000;
        const BYTES_PER_NODE: usize = 150;
        let estimate_placement_bytes = |placement: &Placement| {
            let shard_bytes = placement
                .shards()
                .map_or(0, |shards| shards.placement.bytes() + shards.placement.index_bytes());
            OVERHEAD_BYTES
                + shard_bytes
                + placement.bytes() * 3 / 2
                + placement.cluster().len() * BYTES_PER_NODE
        };
        let node_count = self.placement.cluster().len();
        let mut bytes = estimate_placement_bytes(&self.placement)
            + node_count * size_of::<u128>() * thread_count;
        for comparison in &self.comparisons {
            bytes += match &comparison.after {
                ComparisonTarget::Segments(segments) => {
                    OVERHEAD_BYTES + segments.size_in_bytes() + node_count * 6
                }
                ComparisonTarget::Placement(after) => estimate_placement_bytes(after),
            };
        }
        bytes
    }
}
