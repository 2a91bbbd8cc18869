//! An exact LRU cache without a linked list.
//!
//! Each access appends the object's size to a log, and zeroes its previous entry. The cached objects
//! are the longest suffix of the log that fits in the capacity. A hash table maps each key to its
//! log index, so a hit test is one comparison, and eviction only advances an index.

use std::hint::select_unpredictable;
use std::ops::Range;

/// The number of log entries by which `Lru::boundary` advances in one step.
const BOUNDARY_LEN: usize = 64;
/// The slots per entry after a rebuild. The next rebuild occurs before this ratio falls below half.
const SLOTS_PER_ENTRY: usize = 4;
/// The size of the log after a rebuild, in bytes per slot, if that is at least one entry per slot.
const LOG_BYTES_PER_SLOT: usize = 8;
/// The number of slots that are loaded together, so that their CPU cache misses overlap.
const PREFETCH_COUNT: usize = 64;

/// The size of an object, at least 1: `u8` if the capacity is an object count, or `u64` for bytes.
pub(super) trait ObjectSize: Copy + Default + PartialEq + Into<u64> {
    /// Whether all objects have the same size, so that a hit need not read the stored size.
    const IS_CONSTANT: bool;
}

impl ObjectSize for u8 {
    const IS_CONSTANT: bool = true;
}

impl ObjectSize for u64 {
    const IS_CONSTANT: bool = false;
}

#[derive(Clone, Copy, Default)]
struct Slot {
    key: u32,
    /// The index of the key's last access in `Lru::log`. 0 in an empty slot.
    log_index: u32,
}

pub(super) struct Lru<Size> {
    capacity: u64,
    /// A hash table with linear probing. Each probe sequence is ordered by recency, so a slot of an
    /// evicted key is equivalent to an empty slot, and keys are never deleted.
    slots: Vec<Slot>,
    /// The object size for each access, or 0 if a later hit superseded it. Entry 0 is unused.
    log: Vec<Size>,
    log_end: usize,
    /// Entries before this range of `log` are evicted, and entries after it are cached.
    boundary: Range<usize>,
    /// The total size of the entries after `boundary`.
    recent_size: u64,
    /// The number of non-zero entries from `boundary.start` on.
    entry_count: usize,
    /// The number of misses before the first eviction, or `None` until that eviction.
    fill_miss_count: Option<usize>,
}

impl<Size: ObjectSize> Lru<Size> {
    pub fn new(capacity: u64) -> Self {
        Self {
            capacity,
            slots: Vec::new(),
            log: vec![Size::default()],
            log_end: 1,
            boundary: 1..1,
            recent_size: 0,
            entry_count: 0,
            fill_miss_count: None,
        }
    }

    /// Returns the number of objects in memory, which may include `BOUNDARY_LEN` evicted objects.
    pub fn entry_count(&self) -> usize {
        self.entry_count
    }

    /// Returns the number of misses that occurred while the cache was not yet full.
    pub fn fill_miss_count(&self) -> u64 {
        self.fill_miss_count.unwrap_or(self.entry_count) as u64
    }

    /// Accesses `keys` in order, and writes the results to `hits`. `get_size` takes an index into
    /// `keys`.
    pub fn access_all(
        &mut self,
        keys: &[u32],
        get_size: impl Fn(usize) -> Size,
        hits: &mut [bool],
    ) {
        let groups = keys.chunks(PREFETCH_COUNT).zip(hits.chunks_mut(PREFETCH_COUNT));
        for (group_index, (keys, hits)) in groups.enumerate() {
            let home_slots = keys.iter().filter_map(|&key| self.slots.get(self.get_home_slot(key)));
            std::hint::black_box(home_slots.fold(0, |checksum, slot| checksum ^ slot.key));
            for (offset, (&key, is_hit)) in keys.iter().zip(hits).enumerate() {
                *is_hit = self.access(key, get_size(group_index * PREFETCH_COUNT + offset));
            }
        }
    }

    /// Returns whether `key` is cached, and makes it the most recently used key. A miss inserts it
    /// with `size`, unless `size > capacity`. A hit keeps the stored size.
    #[inline(always)]
    pub fn access(&mut self, key: u32, size: Size) -> bool {
        if self.log_end == self.log.len() || self.entry_count * 2 > self.slots.len() {
            self.rebuild();
        }
        if size.into() > self.capacity && !self.contains(key) {
            return false;
        }
        let previous_index = self.insert_slot(Slot { key, log_index: self.log_end as u32 });
        let is_recent = previous_index >= self.boundary.end;
        let is_hit = self.is_cached(previous_index);
        // `is_hit` is unpredictable, so the update is branchless.
        let (log, log_end) = (&mut self.log[..], self.log_end);
        let superseded_index = select_unpredictable(is_hit, previous_index, log_end);
        let stored_size = std::mem::take(&mut log[superseded_index]);
        let size = select_unpredictable(is_hit && !Size::IS_CONSTANT, stored_size, size);
        log[log_end] = size;
        self.log_end = log_end + 1;
        self.recent_size += select_unpredictable(is_recent, 0, size.into());
        self.entry_count += usize::from(!is_hit);
        if self.recent_size > self.capacity {
            self.advance_boundary();
        }
        is_hit
    }

    #[inline(always)]
    fn is_cached(&self, log_index: usize) -> bool {
        let Range { start, end } = self.boundary;
        if log_index.wrapping_sub(start) < end - start {
            std::hint::cold_path();
            return self.recent_size + sum_sizes(&self.log[log_index..end]) <= self.capacity;
        }
        log_index >= end
    }

    #[inline(always)]
    fn get_home_slot(&self, key: u32) -> usize {
        const GOLDEN_RATIO: u32 = 0x9e37_79b1;
        ((u64::from(key.wrapping_mul(GOLDEN_RATIO)) * self.slots.len() as u64) >> 32) as usize
    }

    #[cold]
    fn contains(&self, key: u32) -> bool {
        let (before_home, from_home) = self.slots.split_at(self.get_home_slot(key));
        (from_home.iter().chain(before_home))
            .take_while(|slot| slot.log_index as usize >= self.boundary.start)
            .any(|slot| slot.key == key && self.is_cached(slot.log_index as usize))
    }

    /// Inserts `new_slot`, and returns the previous log index of its key. The result is below
    /// `boundary.start` if the key was absent.
    #[inline(always)]
    fn insert_slot(&mut self, new_slot: Slot) -> usize {
        let mut slot_index = self.get_home_slot(new_slot.key);
        let mut displaced_slot = new_slot;
        loop {
            let slot = &mut self.slots[slot_index];
            let log_index = slot.log_index as usize;
            // Test for a key match or an evicted slot in one branch. Each condition alone is
            // unpredictable, but their disjunction is usually true.
            let other_key_index = select_unpredictable(slot.key == new_slot.key, 0, log_index);
            if other_key_index < self.boundary.start {
                *slot = displaced_slot;
                return log_index;
            }
            let is_older = slot.log_index < displaced_slot.log_index;
            (*slot, displaced_slot) =
                select_unpredictable(is_older, (displaced_slot, *slot), (*slot, displaced_slot));
            slot_index = if slot_index + 1 == self.slots.len() { 0 } else { slot_index + 1 };
        }
    }

    #[inline(never)]
    fn advance_boundary(&mut self) {
        self.fill_miss_count.get_or_insert(self.entry_count);
        while self.recent_size > self.capacity {
            let evicted_sizes = &self.log[self.boundary.clone()];
            self.entry_count -= usize::from(
                evicted_sizes.iter().map(|&size| u8::from(size.into() > 0)).sum::<u8>(),
            );
            self.boundary = self.boundary.end..self.log_end.min(self.boundary.end + BOUNDARY_LEN);
            self.recent_size -= sum_sizes(&self.log[self.boundary.clone()]);
        }
    }

    /// Removes the evicted and superseded entries from `log`, and resizes `log` and `slots`.
    #[cold]
    #[inline(never)]
    fn rebuild(&mut self) {
        let Range { start, end } = self.boundary;
        let mut new_indices = vec![0_u32; self.log_end - start + 1];
        let mut new_end = 1;
        for (old_index, new_index) in (start..self.log_end).zip(&mut new_indices) {
            let size = self.log[old_index];
            (self.log[new_end], *new_index) = (size, new_end as u32);
            new_end += usize::from(size != Size::default());
        }
        new_indices[self.log_end - start] = new_end as u32;
        (self.boundary, self.log_end) = (1..new_indices[end - start] as usize, new_end);

        let slot_count = (SLOTS_PER_ENTRY * self.entry_count).max(32);
        self.log
            .resize(slot_count * (LOG_BYTES_PER_SLOT / size_of::<Size>()).max(1), Size::default());
        let mut old_slots = std::mem::replace(&mut self.slots, vec![Slot::default(); slot_count]);
        let mut retained_count = 0;
        for slot_index in 0..old_slots.len() {
            let slot = old_slots[slot_index];
            old_slots[retained_count] = slot;
            retained_count += usize::from(slot.log_index as usize >= start);
        }
        for slot in &old_slots[..retained_count] {
            let log_index = new_indices[slot.log_index as usize - start];
            self.insert_slot(Slot { key: slot.key, log_index });
        }
    }
}

fn sum_sizes<Size: ObjectSize>(sizes: &[Size]) -> u64 {
    sizes.iter().map(|&size| size.into()).sum()
}
