//! The slots of one block of keys under a monotone slot function, for descending table sizes.

use crate::hashing::placement::MonotoneSlotFunction;
use crate::util::byte_strings::BLOCK;

/// Shrinking a table changes only the keys of its removed slots, so tables of similar sizes share
/// most of the work.
pub(super) struct MonotoneSlots<'a> {
    positions: &'a [u64],
    /// The function and table size of `slots`, or `None` before the first `resize`.
    table: Option<(&'static MonotoneSlotFunction, u32)>,
    slots: Vec<u32>,
}

impl<'a> MonotoneSlots<'a> {
    /// `positions` has at most `BLOCK` elements.
    pub fn new(positions: &'a [u64]) -> Self {
        Self { positions, table: None, slots: Vec::new() }
    }

    pub fn positions(&self) -> &'a [u64] {
        self.positions
    }

    /// Returns each key's slot in a table of `size` slots under `function`.
    pub fn resize(&mut self, function: &'static MonotoneSlotFunction, size: u32) -> &[u32] {
        let is_similar = |(old_function, old_size)| {
            old_function == function && (old_size / 2..=old_size).contains(&size)
        };
        if self.table.is_some_and(is_similar) {
            self.recompute_removed_slots(function, size);
        } else {
            self.slots.resize(self.positions.len(), 0);
            (function.compute_slots)(self.positions, size, &mut self.slots);
        }
        self.table = Some((function, size));
        &self.slots
    }

    fn recompute_removed_slots(&mut self, function: &MonotoneSlotFunction, size: u32) {
        // Branchless: each index is written, and overwritten unless its key moves.
        let mut moved_indices = [0_u16; BLOCK];
        let mut moved_count = 0;
        for (key_index, &slot) in self.slots.iter().enumerate() {
            moved_indices[moved_count] = key_index as u16;
            moved_count += usize::from(slot >= size);
        }
        let moved_indices = moved_indices[..moved_count].iter().map(|&index| usize::from(index));
        let positions: Vec<_> = moved_indices.clone().map(|index| self.positions[index]).collect();
        let mut new_slots = vec![0; moved_count];
        (function.compute_slots)(&positions, size, &mut new_slots);
        moved_indices.zip(new_slots).for_each(|(index, slot)| self.slots[index] = slot);
    }
}
