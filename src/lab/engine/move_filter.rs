//! Finds the keys that a change can remap, for schemes that assign keys by highest [`Scores`].

use super::move_rule::MoveRule;
use crate::hashing::cluster::NodeMatching;
use crate::hashing::placement::{Assigner, NOBODY, Placement, Scores, Shape};
use crate::util::byte_strings::BLOCK;

pub(crate) struct MoveCandidateFilter<'a> {
    scores: &'a dyn Scores,
    /// New index of each old node whose scores are unchanged, or else `NOBODY`.
    old_to_new: Vec<u32>,
    /// The inverse of `old_to_new`.
    new_to_old: Vec<u32>,
    added_nodes: Vec<u32>,
    replica_count: usize,
    /// Whether the change only adds nodes.
    pub is_join: bool,
}

impl<'a> MoveCandidateFilter<'a> {
    /// Returns `None` unless `before` and `after` have the same key map and compatible [`Scores`].
    pub fn new(before: &Placement, after: &'a Placement, rule: &MoveRule) -> Option<Self> {
        let (Shape::Computed(old_scheme), Shape::Computed(new_scheme)) =
            (before.shape(), after.shape())
        else {
            return None;
        };
        let scores = new_scheme.scores().filter(|_| before.key_map() == after.key_map())?;
        // The filter assumes that only live nodes have scores.
        let includes_down_nodes = before.includes_down_nodes || after.includes_down_nodes;
        if includes_down_nodes || !scores.is_compatible_with(&**old_scheme) {
            return None;
        }
        let mut old_to_new = vec![NOBODY; before.cluster().len()];
        let mut new_to_old = vec![NOBODY; after.cluster().len()];
        let mut is_join = true;
        for (index, old_node) in before.cluster().live() {
            let new_index = rule.get_old_machine(index);
            let is_unchanged = after.cluster().get(new_index).is_some_and(|new_node| {
                new_node.is_live()
                    && old_node.name == new_node.name
                    && old_node.weight == new_node.weight
                    && old_node.zone == new_node.zone
            });
            if is_unchanged {
                old_to_new[index as usize] = new_index as u32;
                new_to_old[new_index] = index;
            }
            is_join &= is_unchanged;
        }
        let live_indices = after.cluster().live().map(|(index, _)| index);
        let added_nodes =
            live_indices.filter(|&index| new_to_old[index as usize] == NOBODY).collect();
        Some(Self {
            scores,
            old_to_new,
            new_to_old,
            added_nodes,
            replica_count: before.copies(),
            is_join,
        })
    }

    /// Like [`new`](Self::new), with the nodes matched by name.
    pub fn match_by_name(before: &Placement, after: &'a Placement) -> Option<Self> {
        let matching = NodeMatching::match_by_name(before.cluster(), after.cluster());
        Self::new(
            before,
            after,
            &MoveRule::new(before.cluster(), after.cluster(), &matching, false),
        )
    }

    /// Returns whether [`find_candidates`](Self::find_candidates) is faster than a second lookup of
    /// every key.
    pub fn is_faster_than_lookup(&self) -> bool {
        self.added_nodes.len() <= self.scores.max_added_nodes()
    }

    /// Returns the indices of the keys that may be remapped, given their old `holders`.
    pub fn find_candidates(&self, positions: &[u64], holders: &[u32]) -> Vec<usize> {
        let candidate_flags = &mut [false; BLOCK][..positions.len()];
        let last_holders = &mut [0; BLOCK][..positions.len()];
        // `holder_set` is sorted by descending score, so `last_holder` ends as the lowest-scoring.
        for replica_index in 0..self.replica_count {
            let holder_sets = holders.chunks_exact(self.replica_count);
            for ((holder_set, is_candidate), last_holder) in
                holder_sets.zip(&mut *candidate_flags).zip(&mut *last_holders)
            {
                *last_holder = self.old_to_new[holder_set[replica_index] as usize];
                *is_candidate |= *last_holder == NOBODY;
            }
        }
        if !self.added_nodes.is_empty() {
            self.scores.mark_outscored(positions, last_holders, &self.added_nodes, candidate_flags);
        }
        memchr::memchr_iter(1, bytemuck::cast_slice(candidate_flags)).collect()
    }

    /// Replaces the old `holders` of at most `BLOCK` `positions` with their holders in `after`.
    pub fn update_holders(&self, positions: &[u64], holders: &mut [u32], after: &mut Assigner) {
        let candidate_indices = self.find_candidates(positions, holders);
        holders.iter_mut().for_each(|holder| *holder = self.old_to_new[*holder as usize]);
        self.look_up_keys(positions, &candidate_indices, after, holders);
    }

    /// Overwrites the `holders` of the keys at `key_indices` with those from `assigner`.
    fn look_up_keys(
        &self,
        positions: &[u64],
        key_indices: &[usize],
        assigner: &mut Assigner,
        holders: &mut [u32],
    ) {
        let positions: Vec<_> = key_indices.iter().map(|&key_index| positions[key_index]).collect();
        let holder_sets = assigner.assign(&positions);
        // One pass per replica avoids a `memcpy` call per key.
        for replica_index in 0..self.replica_count {
            let holder_sets = holder_sets.chunks_exact(self.replica_count);
            for (&key_index, holder_set) in key_indices.iter().zip(holder_sets) {
                holders[key_index * self.replica_count + replica_index] = holder_set[replica_index];
            }
        }
    }

    /// Writes the holders before a join to `old_holders`, given `new_holders`, and returns the
    /// indices of the remapped keys. Only those keys need a lookup in `before`.
    pub fn derive_old_holders(
        &self,
        positions: &[u64],
        new_holders: &[u32],
        before: &mut Assigner,
        old_holders: &mut Vec<u32>,
    ) -> Vec<usize> {
        old_holders.resize(new_holders.len(), NOBODY);
        let mut moved_indices = vec![0; new_holders.len()];
        let mut moved_count = 0;
        for (index, (old_holder, &new_holder)) in
            old_holders.iter_mut().zip(new_holders).enumerate()
        {
            *old_holder = self.new_to_old[new_holder as usize];
            moved_indices[moved_count] = index;
            moved_count += usize::from(*old_holder == NOBODY);
        }
        moved_indices.truncate(moved_count);
        if self.replica_count > 1 {
            moved_indices.iter_mut().for_each(|index| *index /= self.replica_count);
            moved_indices.dedup();
        }
        self.look_up_keys(positions, &moved_indices, before, old_holders);
        moved_indices
    }
}
