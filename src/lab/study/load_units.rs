//! Load units: parts of the load that are remapped atomically. A unit is a key or, with exact
//! shares, a range of positions.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use crate::hashing::hash::low_bits_mask;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{Arcs, Placement, Shape, SlotRule};
use crate::lab::engine::MoveCandidateFilter;
use crate::lab::keys::Keys;
use crate::util::byte_strings::BLOCK;
use crate::util::error::Result;

pub(super) struct LoadUnits {
    pub weights: Vec<u128>,
    pub total_weight: u128,
    key_map: KeyMap,
    /// The position of each unit, in ascending order if `is_sorted`.
    positions: Vec<u64>,
    is_sorted: bool,
    /// The key index of each unit if the keys were sorted, and otherwise empty.
    key_indices: Vec<u32>,
    kind: UnitKind,
}

#[derive(Clone, Copy, PartialEq)]
enum UnitKind {
    Key,
    /// The positions after the previous unit, up to the unit's own position.
    Range,
    /// The positions with one remainder modulo the unit count.
    Remainder,
}

fn compute_positions(keys: &Keys, key_map: &KeyMap) -> Result<Vec<u64>> {
    let mut positions = vec![0; keys.key_count().unwrap_or(0) as usize];
    positions.par_chunks_mut(BLOCK).enumerate().try_for_each_init(
        || keys.create_reader(),
        |reader, (block_index, positions)| {
            reader.read_positions(block_index as u64, key_map, positions)
        },
    )?;
    Ok(positions)
}

/// Returns whether `a` and `b` are equal slot tables, so that every unit has the same holders.
fn has_same_slots(a: &Placement, b: &Placement) -> bool {
    let (Shape::Table(a_table), Shape::Table(b_table)) = (a.shape(), b.shape()) else {
        return false;
    };
    (a.key_map(), a.copies(), a_table.rule(), a_table.slots())
        == (b.key_map(), b.copies(), b_table.rule(), b_table.slots())
}

impl LoadUnits {
    fn new(key_map: &KeyMap, positions: Vec<u64>, weights: Vec<u128>, is_sorted: bool) -> Self {
        let total_weight = weights.iter().sum();
        Self {
            weights,
            total_weight,
            key_map: key_map.clone(),
            positions,
            is_sorted,
            key_indices: Vec::new(),
            kind: UnitKind::Key,
        }
    }

    /// Creates one unit per key, for placements with the key map and shape of `placement`.
    pub fn from_keys(keys: &Keys, placement: &Placement) -> Result<Self> {
        let key_map = placement.key_map();
        let positions = compute_positions(keys, key_map)?;
        let mut weights = vec![0; positions.len()];
        let blocks = weights.par_chunks_mut(BLOCK).enumerate();
        blocks.for_each(|(block_index, weights)| {
            keys.create_reader().read_weights(block_index as u64, weights)
        });
        if !matches!(placement.shape(), Shape::Arcs(_)) {
            let weights = weights.into_iter().map(u128::from).collect();
            return Ok(Self::new(key_map, positions, weights, false));
        }
        let mut sorted_keys: Vec<(u64, u32)> = positions.into_iter().zip(0..).collect();
        sorted_keys.par_sort_unstable();
        let (positions, key_indices): (_, Vec<_>) = sorted_keys.into_iter().unzip();
        let weights =
            key_indices.iter().map(|&key_index| weights[key_index as usize].into()).collect();
        Ok(Self { key_indices, ..Self::new(key_map, positions, weights, true) })
    }

    /// Creates one unit per range of the ring. `ends` holds the inclusive end position of each
    /// range.
    pub fn from_ranges(key_map: &KeyMap, mut ends: Vec<u64>) -> Self {
        let max_position = low_bits_mask(key_map.bits());
        ends.retain(|&end| end < max_position);
        ends.push(max_position);
        ends.par_sort_unstable();
        ends.dedup();
        let mut range_start = 0;
        let mut weights = Vec::with_capacity(ends.len());
        for &end in &ends {
            weights.push(u128::from(end) + 1 - range_start);
            range_start = u128::from(end) + 1;
        }
        Self { kind: UnitKind::Range, ..Self::new(key_map, ends, weights, true) }
    }

    /// Creates one unit per remainder of the position modulo `period`. The remainder determines the
    /// slot in any table whose size divides `period`.
    pub fn from_remainders(key_map: &KeyMap, period: u64) -> Self {
        let count_positions =
            |remainder: u64| u128::from((low_bits_mask(key_map.bits()) - remainder) / period) + 1;
        let weights = (0..period).map(count_positions).collect();
        Self {
            kind: UnitKind::Remainder,
            ..Self::new(key_map, (0..period).collect(), weights, false)
        }
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// Returns the arcs of `placement`, or `None` if [`Self::find_in_range`] cannot be used on
    /// them.
    pub fn get_searchable_arcs<'a>(&self, placement: &'a Placement) -> Option<&'a Arcs> {
        match placement.shape() {
            Shape::Arcs(arcs) if self.is_sorted && *placement.key_map() == self.key_map => {
                Some(arcs)
            }
            _ => None,
        }
    }

    /// Returns the indices of the units whose positions are in `range`.
    pub fn find_in_range(&self, range: RangeInclusive<u64>) -> Range<usize> {
        let start = self.positions.partition_point(|position| position < range.start());
        let following_positions = self.positions[start..].iter();
        start..start + following_positions.take_while(|&position| position <= range.end()).count()
    }

    /// Returns whether all positions of a unit are known to have the same holders in `placement`.
    pub fn are_atomic_in(&self, placement: &Placement) -> bool {
        match (self.kind, placement.shape()) {
            (UnitKind::Key, _) => true,
            (UnitKind::Remainder, Shape::Table(table)) => {
                let is_one_position_each = self.len() as u64 > low_bits_mask(self.key_map.bits());
                table.rule() == SlotRule::Modulo
                    && *placement.key_map() == self.key_map
                    && (is_one_position_each || self.len().is_multiple_of(table.slots().len()))
            }
            _ => false,
        }
    }

    /// Returns whether `range` covers part, but not all, of some unit. `indices` is the result of
    /// [`Self::find_in_range`].
    pub fn is_split_by(&self, range: &RangeInclusive<u64>, indices: &Range<usize>) -> bool {
        let max_position = low_bits_mask(self.key_map.bits());
        let get_end_before = |index: usize| Some(self.positions[index.checked_sub(1)?]);
        self.kind == UnitKind::Range
            && *range.start() <= max_position
            && (get_end_before(indices.start) != range.start().checked_sub(1)
                || get_end_before(indices.end) != Some(max_position.min(*range.end())))
    }

    /// Returns the holders of all units under `after`, given their `holders` under `before`.
    pub fn update_holders(
        &self,
        [before, after]: [&Placement; 2],
        mut holders: Vec<u32>,
        keys: &Keys,
    ) -> Result<Vec<u32>> {
        if has_same_slots(before, after) {
            return Ok(holders);
        }
        let Some(move_filter) =
            MoveCandidateFilter::match_by_name(before, after).filter(|move_filter| {
                move_filter.is_faster_than_lookup() && *after.key_map() == self.key_map
            })
        else {
            return self.compute_holders(after, keys);
        };
        let blocks = holders.par_chunks_mut(BLOCK * after.copies());
        blocks.zip(self.positions.par_chunks(BLOCK)).for_each_init(
            || after.assigner(0),
            |assigner, (holders, positions)| {
                move_filter.update_holders(positions, holders, assigner)
            },
        );
        Ok(holders)
    }

    /// Returns the holders of all units under `placement`, [`Placement::copies`] per unit.
    pub fn compute_holders(&self, placement: &Placement, keys: &Keys) -> Result<Vec<u32>> {
        let mut positions = Cow::Borrowed(&self.positions);
        if *placement.key_map() != self.key_map {
            let mut rehashed_positions = compute_positions(keys, placement.key_map())?;
            if !self.key_indices.is_empty() {
                rehashed_positions = self
                    .key_indices
                    .iter()
                    .map(|&key_index| rehashed_positions[key_index as usize])
                    .collect();
            }
            positions = Cow::Owned(rehashed_positions);
        }
        if placement.depends_on_order() {
            return Ok(placement.assigner(self.len() as u64).assign(&positions).to_vec());
        }
        let mut holders = vec![0; self.len() * placement.copies()];
        let blocks = holders.par_chunks_mut(BLOCK * placement.copies());
        blocks.zip(positions.par_chunks(BLOCK)).for_each_init(
            || placement.assigner(0),
            |assigner, (holders, positions)| holders.copy_from_slice(assigner.assign(positions)),
        );
        Ok(holders)
    }
}
