//! Per-key counting, for `Shape::Computed` and for comparisons between different key maps.

use foldhash::HashMap;

use super::block_reader::BlockReader;
use super::job::Job;
use super::load_counts::{LoadCounts, Movement};
use super::move_filter::MoveCandidateFilter;
use super::move_rule::MoveRule;
use super::strategy::{CountingStrategy, PlannedJob};
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Assigner, Placement};
use crate::lab::keys::Keys;
use crate::util::byte_strings::BLOCK;

/// The maximum length of `LoadCounts::loads` for `add_unit_loads`.
const MAX_LOCAL_LOADS: usize = 256;

/// Computes the counts of a job that require a lookup for each key.
pub(super) struct LookupCounter<'a> {
    job: &'a Job,
    counts_loads: bool,
    old_assigner: Assigner<'a>,
    changes: Vec<LookupComparison<'a>>,
    /// The first comparison with `move_filter.is_join`. Old holders are derived from its holders.
    join: Option<JoinComparison<'a>>,
}

struct JoinComparison<'a> {
    index: usize,
    after: Assigner<'a>,
    move_filter: MoveCandidateFilter<'a>,
    holders_before: Vec<u32>,
    superset: Option<Superset<'a>>,
}

/// Another job of the pass, whose old cluster contains the new cluster of a join. Only the keys
/// that it assigns to its extra nodes need a lookup.
struct Superset<'a> {
    counter_index: usize,
    move_filter: MoveCandidateFilter<'a>,
    /// The holders after the join, derived from the old holders of the other job.
    derived_holders: Vec<u32>,
}

struct LookupComparison<'a> {
    /// Index into `Job::comparisons`.
    index: usize,
    after: Assigner<'a>,
    move_filter: Option<MoveCandidateFilter<'a>>,
}

impl<'a> LookupCounter<'a> {
    /// Creates a counter for the strategies of `planned_job` for which `select` returns `Some`.
    /// Returns `None` if there are none.
    pub fn new(
        planned_job: &PlannedJob<'a>,
        keys: &Keys,
        select: impl Fn(CountingStrategy<'a>) -> Option<&'a Placement>,
    ) -> Option<Self> {
        let key_count = keys.key_count().unwrap_or(0);
        let mut changes = Vec::new();
        let mut join = None;
        let job = planned_job.job;
        for (index, &strategy) in planned_job.change_strategies.iter().enumerate() {
            let Some(new_placement) = select(strategy) else { continue };
            let after = new_placement.assigner(key_count);
            match MoveCandidateFilter::new(
                &job.placement,
                new_placement,
                &job.comparisons[index].rule,
            ) {
                Some(move_filter) if move_filter.is_join && join.is_none() => {
                    join = Some(JoinComparison {
                        index,
                        after,
                        move_filter,
                        holders_before: Vec::new(),
                        superset: None,
                    });
                }
                move_filter => {
                    let move_filter =
                        move_filter.filter(MoveCandidateFilter::is_faster_than_lookup);
                    changes.push(LookupComparison { index, after, move_filter });
                }
            }
        }
        let counts_loads = select(planned_job.load_strategy).is_some();
        if !counts_loads && changes.is_empty() && join.is_none() {
            return None;
        }
        Some(Self {
            job,
            counts_loads,
            old_assigner: job.placement.assigner(key_count),
            changes,
            join,
        })
    }

    /// Links each join to an earlier element of `counters` with a similar superset of its nodes, as
    /// in one trial of a sweep over descending sizes.
    pub fn link_supersets(counters: &mut [Option<Self>]) {
        /// The number of earlier jobs to try, which may be of other schemes.
        const MAX_CANDIDATES: usize = 4;
        let mut jobs_by_first_node: HashMap<&str, Vec<(usize, &Placement)>> = HashMap::default();
        for (counter_index, counter) in counters.iter_mut().enumerate() {
            let Some(Self { job, join: Some(join), .. }) = counter else { continue };
            let (before, after) = (&job.placement, join.after.placement());
            let earlier_jobs = jobs_by_first_node.entry(&before.cluster()[0].name).or_default();
            let try_link = |&(counter_index, superset): &(usize, &'a Placement)| {
                let (nodes, superset_nodes) = (after.cluster(), superset.cluster());
                let is_similar = (nodes.len()..2 * nodes.len()).contains(&superset_nodes.len());
                if !is_similar || after.copies() != superset.copies() {
                    return None;
                }
                let move_filter = MoveCandidateFilter::match_by_name(after, superset)?;
                let derived_holders = Vec::new();
                move_filter.is_join.then_some(Superset {
                    counter_index,
                    move_filter,
                    derived_holders,
                })
            };
            join.superset = earlier_jobs.iter().rev().take(MAX_CANDIDATES).find_map(try_link);
            earlier_jobs.push((counter_index, before));
        }
    }

    pub fn key_maps(&self) -> impl Iterator<Item = &'a KeyMap> {
        let new_maps = self.changes.iter().map(|change| change.after.placement().key_map());
        new_maps.chain([self.job.placement.key_map()])
    }

    /// `earlier_counters` are those before `self` in `link_supersets`. They have counted `block`.
    pub fn add_block(
        &mut self,
        block: &BlockReader,
        earlier_counters: &[Option<Self>],
        counts: &mut LoadCounts,
    ) {
        let weights = block.weights().unwrap_or(&[1; BLOCK]);
        let replica_count = self.job.placement.copies();
        let positions = block.get_positions(self.job.placement.key_map());
        let old_holders = match &mut self.join {
            None => self.old_assigner.assign(positions),
            Some(JoinComparison { index, after, move_filter, holders_before, superset }) => {
                let rule = &self.job.comparisons[*index].rule;
                let new_holders = match superset {
                    None => after.assign(positions),
                    Some(Superset { counter_index, move_filter, derived_holders }) => {
                        let Some(Self { join: Some(superset_join), .. }) =
                            &earlier_counters[*counter_index]
                        else {
                            unreachable!("`link_supersets` links only to counters with a `join`");
                        };
                        let superset_holders = &superset_join.holders_before;
                        move_filter.derive_old_holders(
                            positions,
                            superset_holders,
                            after,
                            derived_holders,
                        );
                        derived_holders
                    }
                };
                for key_index in move_filter.derive_old_holders(
                    positions,
                    new_holders,
                    &mut self.old_assigner,
                    holders_before,
                ) {
                    let holder_range = key_index * replica_count..(key_index + 1) * replica_count;
                    let key_move = rule.classify_move(
                        &holders_before[holder_range.clone()],
                        &new_holders[holder_range],
                    );
                    rule.record_move(
                        key_move,
                        weights[key_index].into(),
                        &mut counts.movements[*index],
                    );
                }
                holders_before
            }
        };
        if self.counts_loads && block.weights().is_none() && counts.loads.len() <= MAX_LOCAL_LOADS {
            add_unit_loads(old_holders, &mut counts.loads);
        } else if self.counts_loads && replica_count == 1 {
            for (&holder, &weight) in old_holders.iter().zip(weights) {
                counts.add_load(holder, weight.into());
            }
        } else if self.counts_loads {
            for (holder_set, &weight) in old_holders.chunks_exact(replica_count).zip(weights) {
                holder_set.iter().for_each(|&holder| counts.add_load(holder, weight.into()));
            }
        }
        for change in &mut self.changes {
            let rule = &self.job.comparisons[change.index].rule;
            let movement = &mut counts.movements[change.index];
            let positions = block.get_positions(change.after.placement().key_map());
            let Some(move_filter) = &change.move_filter else {
                let new_holders = change.after.assign(positions);
                record_block(rule, positions.len(), old_holders, new_holders, weights, movement);
                continue;
            };
            let candidate_indices = move_filter.find_candidates(positions, old_holders);
            let candidate_positions: Vec<_> =
                candidate_indices.iter().map(|&key_index| positions[key_index]).collect();
            let new_holder_sets =
                change.after.assign(&candidate_positions).chunks_exact(replica_count);
            for (key_index, new_holders) in candidate_indices.into_iter().zip(new_holder_sets) {
                let old_holders = &old_holders[key_index * replica_count..][..replica_count];
                rule.record_move(
                    rule.classify_move(old_holders, new_holders),
                    weights[key_index].into(),
                    movement,
                );
            }
        }
    }
}

/// Adds 1 to the load of each of `holders`. Narrow local counters are cheaper than `u128` sums.
fn add_unit_loads(holders: &[u32], loads: &mut [u128]) {
    let mut local_loads = [0_u32; MAX_LOCAL_LOADS];
    let unassigned_index = loads.len() as u32 - 1;
    for &holder in holders {
        local_loads[holder.min(unassigned_index) as usize % MAX_LOCAL_LOADS] += 1;
    }
    loads
        .iter_mut()
        .zip(local_loads)
        .for_each(|(load, local_load)| *load += u128::from(local_load));
}

/// Adds `key_count` keys to `movement`, classified by their `old_holders` and `new_holders`.
fn record_block(
    rule: &MoveRule,
    key_count: usize,
    old_holders: &[u32],
    new_holders: &[u32],
    weights: &[u64],
    movement: &mut Movement,
) {
    if old_holders.len() == key_count && new_holders.len() == key_count {
        for ((&old_holder, &new_holder), &weight) in
            old_holders.iter().zip(new_holders).zip(weights)
        {
            if !rule.is_same_machine(old_holder, new_holder) {
                rule.record_move(
                    rule.classify_single_move(old_holder, new_holder),
                    weight.into(),
                    movement,
                );
            }
        }
        return;
    }
    let holder_set_pairs = old_holders
        .chunks_exact(old_holders.len() / key_count)
        .zip(new_holders.chunks_exact(new_holders.len() / key_count));
    for ((old_holders, new_holders), &weight) in holder_set_pairs.zip(weights) {
        rule.record_move(rule.classify_move(old_holders, new_holders), weight.into(), movement);
    }
}
