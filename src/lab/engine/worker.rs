//! One thread's share of a pass: it reads blocks of keys and adds them to its own counts.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;

use super::block_reader::BlockReader;
use super::cell_counts::{CellCounts, CellGrid, CellRanks};
use super::chunk::{KeyEntry, RUN_WORDS};
use super::histogram::Histogram;
use super::load_counts::LoadCounts;
use super::lookups::LookupCounter;
use super::monotone_slots::MonotoneSlots;
use super::plan::Pass;
use super::progress::ProgressCallback;
use super::rank_index::RankIndex;
use super::strategy::CountingStrategy;
use crate::lab::keys::Keys;
use crate::util::byte_strings::BLOCK;
use crate::util::error::Result;

/// The number of consecutive blocks that a thread claims at once. It divides the blocks of a run.
const BLOCKS_PER_CLAIM: u64 = 4;

/// The indices of the unread blocks, shared by all threads.
pub(super) struct BlockQueue(Mutex<Range<u64>>);

impl BlockQueue {
    pub fn new(block_indices: Range<u64>) -> Self {
        Self(Mutex::new(block_indices))
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().map_or(true, |unread| unread.is_empty())
    }

    /// Removes and returns up to `BLOCKS_PER_CLAIM` block indices.
    fn claim_blocks(&self) -> Option<Range<u64>> {
        let mut unread = self.0.lock().ok()?;
        let claimed = unread.start..unread.end.min(unread.start + BLOCKS_PER_CLAIM);
        unread.start = claimed.end;
        (!claimed.is_empty()).then_some(claimed)
    }
}

/// Per-thread buffers and counts.
pub(super) struct Worker<'a, const WORDS: usize> {
    pub pass: &'a Pass<'a>,
    advance: ProgressCallback<'a>,
    block_reader: BlockReader<'a>,
    /// If present, only the keys that it passes through are added to `entries`.
    pub cell_counts: Option<CellCounts<'a>>,
    pub cell_ranks: CellRanks,
    /// The entries of the current run, flattened to `u64` words.
    pub entries: Vec<u64>,
    pub unsorted_entries: Vec<KeyEntry<WORDS>>,
    pub rank_index: RankIndex<WORDS>,
    /// One histogram per element of `pass.histograms`.
    pub histograms: Vec<Histogram>,
    /// One counter per element of `pass.jobs`, or `None` if the job needs no lookups.
    lookups: Vec<Option<LookupCounter<'a>>>,
    pub job_counts: Vec<LoadCounts>,
}

impl<'a, const WORDS: usize> Worker<'a, WORDS> {
    pub fn create_per_thread(
        pass: &'a Pass<'a>,
        keys: &'a Keys,
        grid: Option<&'a CellGrid>,
        advance: ProgressCallback<'a>,
    ) -> Result<Vec<Self>> {
        let thread_indices = (0..rayon::current_num_threads()).into_par_iter();
        thread_indices.map(|_| Self::new(pass, keys, grid, advance)).collect()
    }

    fn new(
        pass: &'a Pass<'a>,
        keys: &'a Keys,
        grid: Option<&'a CellGrid>,
        advance: ProgressCallback<'a>,
    ) -> Result<Self> {
        let select_lookups = |strategy| {
            if let CountingStrategy::Lookups(after) = strategy { Some(after) } else { None }
        };
        let mut lookups: Vec<_> = pass
            .jobs
            .iter()
            .map(|planned_job| LookupCounter::new(planned_job, keys, select_lookups))
            .collect();
        LookupCounter::link_supersets(&mut lookups);
        let maps = lookups.iter().flatten().flat_map(LookupCounter::key_maps);
        let maps =
            maps.chain(pass.histograms.iter().map(|planned_histogram| planned_histogram.map));
        let histograms = pass
            .histograms
            .iter()
            .map(|planned_histogram| Histogram::new(planned_histogram.layout.bin_count()));
        Ok(Self {
            pass,
            advance,
            block_reader: BlockReader::new(keys, maps.chain(pass.ranked_map)),
            cell_counts: grid.map(CellCounts::new).transpose()?,
            cell_ranks: CellRanks::default(),
            entries: Vec::new(),
            unsorted_entries: Vec::new(),
            rank_index: RankIndex::default(),
            histograms: histograms.collect::<Result<_>>()?,
            lookups,
            job_counts: pass
                .jobs
                .iter()
                .map(|planned_job| planned_job.job.create_empty_counts())
                .collect(),
        })
    }

    /// Reads `blocks` until none is left or `entries` has a full run.
    pub fn read_run(&mut self, blocks: &BlockQueue) -> Result<()> {
        self.entries.clear();
        while self.entries.len() + BLOCKS_PER_CLAIM as usize * BLOCK * WORDS <= RUN_WORDS
            && let Some(block_indices) = blocks.claim_blocks()
        {
            let mut key_count = 0;
            for block_index in block_indices {
                key_count += self.block_reader.read_block(block_index)?;
                self.add_block();
            }
            (self.advance)(key_count as f64);
        }
        Ok(())
    }

    /// Adds the keys in `block_reader` to the histograms, the lookups and `entries`.
    fn add_block(&mut self) {
        let weights = self.block_reader.weights();
        let mut histograms = self.histograms.iter_mut();
        for planned_histograms in self.pass.histograms.chunk_by(|a, b| a.map == b.map) {
            let positions = self.block_reader.get_positions(planned_histograms[0].map);
            let mut slots = MonotoneSlots::new(positions);
            for (planned_histogram, histogram) in planned_histograms.iter().zip(&mut histograms) {
                planned_histogram.layout.add_keys(&mut slots, weights, histogram);
            }
        }
        for (job_index, counts) in self.job_counts.iter_mut().enumerate() {
            if let (earlier_counters, [Some(counter), ..]) = self.lookups.split_at_mut(job_index) {
                counter.add_block(&self.block_reader, earlier_counters, counts);
            }
        }
        let Some(map) = self.pass.ranked_map else { return };
        let positions = self.block_reader.get_positions(map);
        match (weights, &mut self.cell_counts) {
            (None, Some(cell_counts)) => cell_counts.add_keys(positions, &mut self.entries),
            (None, None) => self.entries.extend_from_slice(positions),
            (Some(weights), _) => {
                for (&position, &weight) in positions.iter().zip(weights) {
                    self.entries.extend([position, weight]);
                }
            }
        }
    }
}
