//! Parallel counting of loads and remapped keys. The engine depends only on a placement's `Shape`,
//! never on the name of its scheme.
//!
//! A [`Job`] requests several counts: the node loads, and the movement caused by each change.
//! `strategy` selects the algorithm for each count, `plan` groups jobs into passes over the keys,
//! and `count` runs the passes. Every count is an integer sum, so the result is independent of the
//! strategy and of the thread count.

mod batch;
mod block_reader;
mod cell_counts;
mod chunk;
mod count;
mod exact;
mod failover;
mod histogram;
mod holder_sets;
mod job;
mod load_counts;
mod lookups;
mod monotone_slots;
mod move_filter;
mod move_rule;
mod pass;
mod plan;
mod progress;
mod rank_index;
mod ranked_keys;
mod ranks;
mod retained_pairs;
mod segments;
mod slot_pairs;
mod strategy;
mod tables;
#[cfg(test)]
mod tests;
mod uncapped;
mod worker;

pub(crate) use batch::count_all;
pub(crate) use failover::{DegradedPlacement, KeyHolders};
pub(crate) use holder_sets::fold_holder_sets;
pub(crate) use job::Job;
pub(crate) use load_counts::{LoadCounts, NodeFlow};
pub(crate) use move_filter::MoveCandidateFilter;
pub(crate) use move_rule::MoveRule;
pub(crate) use progress::JobCost;
pub use progress::Progress;
pub(crate) use ranked_keys::RankedKeys;
pub(crate) use slot_pairs::gcd;
