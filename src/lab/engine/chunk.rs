//! A chunk of keys, partitioned by the top bits of their positions so that each partition fits in
//! the CPU cache.
//!
//! A chunk consists of runs, which threads fill independently. Each run is partitioned separately,
//! so a partition consists of one slice of every run.

use crate::lab::huge_page_buffer::HugePageBuffer;
use crate::util::byte_strings::BLOCK;
use crate::util::error::Result;

/// A key's position, followed by its weight if `WORDS == 2`.
pub(super) type KeyEntry<const WORDS: usize> = [u64; WORDS];

/// Size of a run in `u64` words, small enough to stay in the CPU cache during partitioning.
pub(super) const RUN_WORDS: usize = 48 * BLOCK;
const MAX_PARTITIONS: usize = 256;
const PARTITION_WORDS: usize = 1 << 14;

/// Start offset of each partition in a run, followed by the end offset of the last.
type PartitionOffsets = [u32; MAX_PARTITIONS + 1];

pub(super) struct Chunk {
    words: HugePageBuffer<u64>,
    starts: Vec<PartitionOffsets>,
    /// Right shift that maps a position to its partition index.
    shift: u32,
    partition_count: usize,
}

/// Mutable view of one run's `words` and `starts` in a [`Chunk`].
pub(super) struct RunBuffer<'a> {
    words: &'a mut [u64],
    starts: &'a mut PartitionOffsets,
    shift: u32,
}

/// The keys with positions in `min_position..=max_position`.
pub(super) struct KeyPartition<'a, const WORDS: usize> {
    pub slices: Vec<&'a [KeyEntry<WORDS>]>,
    pub len: usize,
    pub min_position: u64,
    pub max_position: u64,
}

impl Chunk {
    /// Allocates a chunk of `run_count` runs for positions that are `bits` bits wide.
    pub fn new(run_count: usize, bits: u32) -> Result<Self> {
        let partition_bits =
            (run_count * RUN_WORDS / PARTITION_WORDS).clamp(2, MAX_PARTITIONS).ilog2().min(bits);
        Ok(Self {
            words: HugePageBuffer::zeroed(run_count * RUN_WORDS)?,
            starts: vec![[0; MAX_PARTITIONS + 1]; run_count],
            shift: bits - partition_bits,
            partition_count: 1 << partition_bits,
        })
    }

    /// Resets `starts` to 0 and returns one writable [`RunBuffer`] per run.
    pub fn reset_runs(&mut self) -> impl Iterator<Item = RunBuffer<'_>> + Send {
        self.starts.fill([0; MAX_PARTITIONS + 1]);
        let shift = self.shift;
        let runs = self.words.chunks_mut(RUN_WORDS).zip(&mut self.starts);
        runs.map(move |(words, starts)| RunBuffer { words, starts, shift })
    }

    /// Returns the partitions in order of position. One that reaches `max_words` is split.
    pub fn collect_partitions<const WORDS: usize>(
        &self,
        max_words: usize,
    ) -> Vec<KeyPartition<'_, WORDS>> {
        let mut partitions = Vec::new();
        for partition_index in 0..self.partition_count {
            let min_position = (partition_index as u64) << self.shift;
            let max_position = min_position + ((1 << self.shift) - 1);
            let new_partition =
                || KeyPartition { slices: Vec::new(), len: 0, min_position, max_position };
            let mut partition = new_partition();
            for (words, starts) in self.words.chunks(RUN_WORDS).zip(&self.starts) {
                let (entries, _) = words.as_chunks();
                let slice = &entries
                    [starts[partition_index] as usize..starts[partition_index + 1] as usize];
                partition.slices.push(slice);
                partition.len += slice.len();
                if partition.len * WORDS >= max_words {
                    partitions.push(std::mem::replace(&mut partition, new_partition()));
                }
            }
            partitions.push(partition);
        }
        partitions
    }
}

impl RunBuffer<'_> {
    /// Stores `entries`, grouped by partition with a counting sort.
    pub fn fill<const WORDS: usize>(self, entries: &[KeyEntry<WORDS>]) {
        let get_partition_index =
            |entry: &KeyEntry<WORDS>| usize::from((entry[0] >> self.shift) as u8);
        let mut cursors = [0_u32; MAX_PARTITIONS];
        entries.iter().for_each(|entry| cursors[get_partition_index(entry)] += 1);
        for (partition_index, cursor) in cursors.iter_mut().enumerate() {
            self.starts[partition_index + 1] = self.starts[partition_index] + *cursor;
            *cursor = self.starts[partition_index];
        }
        // Zeroing loads `words` into the CPU cache much faster than scattered writes would.
        let words = &mut self.words[..entries.len() * WORDS];
        words.fill(0);
        let (sorted_entries, _) = words.as_chunks_mut();
        for entry in entries {
            let cursor = &mut cursors[get_partition_index(entry)];
            let index = *cursor as usize;
            *cursor += 1;
            sorted_entries[index] = *entry;
        }
    }
}
