//! One pass over the keys. Each key is hashed once for the rank queries, histograms and lookups of
//! all jobs in the pass.

use std::sync::Mutex;

use rayon::prelude::*;

use super::cell_counts::{CellCounts, CellGrid, CellRanks};
use super::chunk::{Chunk, RUN_WORDS, RunBuffer};
use super::load_counts::LoadCounts;
use super::plan::Pass;
use super::progress::ProgressCallback;
use super::rank_index::{RankIndex, count_on_index, rebuild_index};
use super::ranks::count_by_ranks;
use super::strategy::PlannedJob;
use super::tables;
use super::worker::{BlockQueue, Worker};
use crate::hashing::key_map::KeyMap;
use crate::lab::keys::Keys;
use crate::util::byte_strings::BLOCK;
use crate::util::error::Result;
use crate::util::simd::vectorized;

/// Target chunk size, in keys per arc, before clamping to `MIN_CHUNK_WORDS..=MAX_CHUNK_WORDS`. It
/// amortizes one rank query per arc per chunk against the OS zeroing the chunk's memory once.
const KEYS_PER_ARC: usize = 4;
const MIN_CHUNK_WORDS: usize = 1 << 21;
pub(super) const MAX_CHUNK_WORDS: usize = 12 << 20;
/// Size in `u64` words at which a partition is split into several work items. A poorly distributed
/// hash may map all keys to one partition.
const MAX_PARTITION_WORDS: usize = 1 << 20;

/// Runs `pass` over `keys` and returns the counts of each of its jobs.
pub(super) fn run_pass(
    pass: &Pass,
    keys: &Keys,
    advance: ProgressCallback,
) -> Result<Vec<LoadCounts>> {
    if keys.is_weighted() {
        run_with_entries::<2>(pass, keys, advance)
    } else {
        run_with_entries::<1>(pass, keys, advance)
    }
}

fn run_with_entries<const WORDS: usize>(
    pass: &Pass,
    keys: &Keys,
    advance: ProgressCallback,
) -> Result<Vec<LoadCounts>> {
    let Some(map) = pass.ranked_map else {
        let mut workers = Worker::<WORDS>::create_per_thread(pass, keys, None, advance)?;
        let blocks = BlockQueue::new(0..keys.block_count());
        workers.par_iter_mut().try_for_each(|worker| worker.read_run(&blocks))?;
        return merge_workers(pass, workers);
    };
    let grid = match keys.key_count() {
        Some(key_count) if !keys.is_weighted() => {
            CellGrid::new_if_cheaper(&pass.jobs, map.bits(), key_count)?
        }
        _ => None,
    };
    let mut workers = Worker::<WORDS>::create_per_thread(pass, keys, grid.as_ref(), advance)?;
    let rings = pass.jobs.iter().filter_map(|planned_job| planned_job.job.placement.points());
    let arc_count: usize = rings.map(|points| points.len()).sum();
    let chunk_words = (arc_count * KEYS_PER_ARC * WORDS).clamp(MIN_CHUNK_WORDS, MAX_CHUNK_WORDS);
    let mut chunk = allocate_chunk::<WORDS>(keys, map, chunk_words)?;
    let blocks_per_flush =
        grid.as_ref().map_or(u64::MAX, |grid| grid.compute_flush_interval() * workers.len() as u64);
    let mut next_block = 0;
    while next_block < keys.block_count() {
        let end_block = keys.block_count().min(next_block.saturating_add(blocks_per_flush));
        let blocks = BlockQueue::new(next_block..end_block);
        while !blocks.is_empty() {
            fill_chunk(&mut workers, &mut chunk, &blocks)?;
            let partitions = chunk.collect_partitions(MAX_PARTITION_WORDS).into_iter();
            let partitions = partitions.filter(|partition| partition.len > 0);
            distribute_work(&mut workers, partitions, |worker, partition| {
                rebuild_index(&mut worker.rank_index, &partition, &mut worker.unsorted_entries);
                count_on_index(&worker.rank_index, &pass.jobs, &mut worker.job_counts);
                Ok(())
            })?;
        }
        next_block = end_block;
        if let Some(grid) = &grid {
            flush_cell_counts(&mut workers, grid, next_block < keys.block_count())?;
        }
    }
    merge_workers(pass, workers)
}

/// Returns a rank index for each partition of `keys` under `map`, in order of position.
pub(super) fn build_rank_indices<const WORDS: usize>(
    keys: &Keys,
    map: &KeyMap,
) -> Result<Vec<RankIndex<WORDS>>> {
    let pass = Pass { ranked_map: Some(map), ..Pass::default() };
    let mut workers = Worker::<WORDS>::create_per_thread(&pass, keys, None, &|_| {})?;
    let mut chunk = allocate_chunk::<WORDS>(keys, map, usize::MAX)?;
    fill_chunk(&mut workers, &mut chunk, &BlockQueue::new(0..keys.block_count()))?;
    let partitions = chunk.collect_partitions(usize::MAX);
    let mut indices: Vec<_> = partitions.iter().map(|_| RankIndex::default()).collect();
    distribute_work(
        &mut workers,
        indices.iter_mut().zip(partitions),
        |worker, (index, partition)| {
            rebuild_index(index, &partition, &mut worker.unsorted_entries);
            Ok(())
        },
    )?;
    Ok(indices)
}

/// Allocates the smallest chunk that divides `keys` into as few chunks as `max_words` would.
fn allocate_chunk<const WORDS: usize>(
    keys: &Keys,
    map: &KeyMap,
    max_words: usize,
) -> Result<Chunk> {
    let run_count = (keys.block_count() as usize).div_ceil(RUN_WORDS / WORDS / BLOCK);
    let chunk_count = run_count.div_ceil(max_words.div_ceil(RUN_WORDS));
    // Each thread's last run may be partly empty.
    Chunk::new(run_count.div_ceil(chunk_count) + rayon::current_num_threads(), map.bits())
}

/// Reads `blocks` until none is left or `chunk` is full.
fn fill_chunk<const WORDS: usize>(
    workers: &mut [Worker<WORDS>],
    chunk: &mut Chunk,
    blocks: &BlockQueue,
) -> Result<()> {
    let runs = chunk.reset_runs().take_while(|_| !blocks.is_empty());
    distribute_work(workers, runs, |worker, run: RunBuffer| {
        worker.read_run(blocks)?;
        run.fill::<WORDS>(worker.entries.as_chunks().0);
        Ok(())
    })
}

/// Adds the keys in the workers' `cell_counts` to their `job_counts`.
fn flush_cell_counts<const WORDS: usize>(
    workers: &mut [Worker<WORDS>],
    grid: &CellGrid,
    has_more_keys: bool,
) -> Result<()> {
    let thread_counts: Vec<_> =
        workers.iter_mut().filter_map(|worker| worker.cell_counts.take()).collect();
    distribute_work(workers, 0..grid.range_count(), |worker, range_index| {
        let Worker { pass, cell_ranks, job_counts, .. } = worker;
        count_cell_range(cell_ranks, grid, &thread_counts, range_index, &pass.jobs, job_counts);
        Ok(())
    })?;
    if has_more_keys {
        for (worker, mut counts) in workers.iter_mut().zip(thread_counts) {
            counts.reset();
            worker.cell_counts = Some(counts);
        }
    }
    Ok(())
}

vectorized! {
    fn count_cell_range(
        ranks: &mut CellRanks,
        grid: &CellGrid,
        thread_counts: &[CellCounts],
        range_index: usize,
        jobs: &[&PlannedJob],
        job_counts: &mut [LoadCounts],
    ) {
        ranks.rebuild(grid, thread_counts, range_index);
        for (planned_job, counts) in jobs.iter().zip(job_counts) {
            count_by_ranks(planned_job, ranks, counts);
        }
    }
}

/// Sums the counts of `workers`, then computes the counts that are derived from histograms.
fn merge_workers<const WORDS: usize>(
    pass: &Pass,
    mut workers: Vec<Worker<WORDS>>,
) -> Result<Vec<LoadCounts>> {
    let Worker { mut job_counts, mut histograms, .. } =
        workers.pop().expect("`workers` must not be empty");
    for worker in workers {
        job_counts
            .iter_mut()
            .zip(worker.job_counts)
            .for_each(|(total_counts, partial_counts)| total_counts.merge(partial_counts));
        histograms.iter_mut().zip(&worker.histograms).for_each(
            |(total_histogram, partial_histogram)| total_histogram.merge(partial_histogram),
        );
    }
    let mut histogram_views = Vec::new();
    for (planned_histogram, full_histogram) in pass.histograms.iter().zip(&histograms) {
        for &pairs in &planned_histogram.requested_layouts {
            let layout = pairs.resolve_layout(planned_histogram.layout);
            let is_smaller = layout.bin_count() < planned_histogram.layout.bin_count();
            let folded_histogram = if is_smaller {
                Some(full_histogram.fold_modulo(layout.bin_count())?)
            } else {
                None
            };
            histogram_views.push((
                (planned_histogram.map, pairs),
                layout,
                full_histogram,
                folded_histogram,
            ));
        }
    }
    pass.jobs.par_iter().zip(&mut job_counts).for_each(|(planned_job, counts)| {
        let get_histogram = |pairs| {
            let requested_key = (planned_job.job.placement.key_map(), pairs);
            let matching_view =
                histogram_views.iter().find(|(view_key, ..)| *view_key == requested_key);
            let (_, layout, full_histogram, folded_histogram) =
                matching_view.expect("`Pass::histograms` must cover every requested layout");
            (*layout, folded_histogram.as_ref().unwrap_or(full_histogram))
        };
        tables::count_by_histogram(planned_job, get_histogram, counts);
    });
    Ok(job_counts)
}

/// Runs `work` on each of `items`, using the next idle worker.
fn distribute_work<W: Send, T>(
    workers: &mut [W],
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(&mut W, T) -> Result<()> + Sync,
) -> Result<()> {
    let items = Mutex::new(items);
    let next_item = || items.lock().ok()?.next();
    workers.par_iter_mut().try_for_each(|worker| {
        while let Some(item) = next_item() {
            work(worker, item)?;
        }
        Ok(())
    })
}
