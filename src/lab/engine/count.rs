//! Counts a list of jobs on one key set.

use rayon::prelude::*;

use super::block_reader::BlockReader;
use super::job::Job;
use super::load_counts::LoadCounts;
use super::lookups::LookupCounter;
use super::progress::ProgressCallback;
use super::strategy::{CountingStrategy, PlannedJob};
use super::uncapped::UncappedJob;
use super::{exact, pass, plan};
use crate::lab::keys::Keys;
use crate::util::error::Result;

impl Job {
    /// Counts `keys` with the fastest `CountingStrategy` that each placement's `Shape` supports.
    pub fn count(&self, keys: &Keys) -> Result<LoadCounts> {
        self.count_with_progress(keys, &|_| {})
    }

    /// Like [`count`](Self::count), but calls `advance` with the number of keys processed since the
    /// previous call.
    pub(crate) fn count_with_progress(
        &self,
        keys: &Keys,
        advance: ProgressCallback,
    ) -> Result<LoadCounts> {
        count_jobs(&[self], keys, advance)?.remove(0)
    }
}

/// Returns the counts of each job, or a per-job error if the job does not support `keys`. The outer
/// result is an error if `keys` cannot be read.
pub(super) fn count_jobs(
    jobs: &[&Job],
    keys: &Keys,
    advance: ProgressCallback,
) -> Result<Vec<Result<LoadCounts>>> {
    let Some(key_count) = keys.key_count() else {
        return Ok(jobs
            .iter()
            .map(|job| Ok(exact::count_exact(&PlannedJob::new(job, keys)?)))
            .collect());
    };
    let job_fraction = 1.0 / jobs.len() as f64;
    let planned_jobs: Vec<_> = jobs.iter().map(|job| PlannedJob::new(job, keys)).collect();
    let uncapped_counts = count_without_caps(&planned_jobs, keys, key_count)?;
    let sequential_results = planned_jobs.par_iter().zip(uncapped_counts).with_max_len(1).map(
        |(planned_job, uncapped_counts)| {
            let advance = |keys_done| advance(keys_done * job_fraction);
            match (planned_job, uncapped_counts) {
                (Err(error), _) => Ok(Err(error.clone())),
                (Ok(planned_job), None) => count_sequentially(planned_job, keys, &advance).map(Ok),
                (Ok(_), Some(counts)) => {
                    advance(key_count as f64);
                    Ok(Ok(counts))
                }
            }
        },
    );
    let mut job_counts: Vec<Result<LoadCounts>> = sequential_results.collect::<Result<_>>()?;

    let mut passes = Vec::new();
    for (index, planned_job) in planned_jobs.iter().enumerate() {
        // If `load_strategy` is `Sequential`, so is every element of `change_strategies`.
        if let Ok(planned_job) = planned_job
            && !matches!(planned_job.load_strategy, CountingStrategy::Sequential(_))
        {
            plan::add_job(&mut passes, index, planned_job);
        }
    }
    for pass in &passes {
        let unreported_job_count =
            pass.jobs.iter().filter(|planned_job| !planned_job.is_sequential()).count();
        let pass_counts = pass::run_pass(pass, keys, &|keys_done| {
            advance(keys_done * job_fraction * unreported_job_count as f64)
        })?;
        for (&index, partial_counts) in pass.indices.iter().zip(pass_counts) {
            if let Ok(counts) = &mut job_counts[index] {
                counts.merge(partial_counts);
            }
        }
    }
    Ok(job_counts.into_iter().map(|counts| counts.map(LoadCounts::finalize)).collect())
}

/// Returns one element per job in `planned_jobs`: its counts if it is a bounded-load job in which
/// no node exceeds its capacity, or else `None`.
fn count_without_caps(
    planned_jobs: &[Result<PlannedJob>],
    keys: &Keys,
    key_count: u64,
) -> Result<Vec<Option<LoadCounts>>> {
    let remove_caps = |planned_job: &Result<PlannedJob>| {
        UncappedJob::from_job(planned_job.as_ref().ok()?.job, key_count)
    };
    let uncapped_jobs: Vec<_> = planned_jobs.iter().map(remove_caps).collect();
    let ring_jobs: Vec<_> =
        uncapped_jobs.iter().flatten().flat_map(|uncapped_job| &uncapped_job.jobs).collect();
    if ring_jobs.is_empty() {
        return Ok(vec![None; planned_jobs.len()]);
    }
    let mut job_counts =
        count_jobs(&ring_jobs, keys, &|_| {})?.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
    let resolve_counts = |uncapped_job: Option<UncappedJob>| {
        let uncapped_job = uncapped_job?;
        uncapped_job.resolve_counts(job_counts.by_ref().take(uncapped_job.jobs.len()).collect())
    };
    Ok(uncapped_jobs.into_iter().map(resolve_counts).collect())
}

/// Computes the counts of `planned_job` that use [`CountingStrategy::Sequential`].
fn count_sequentially(
    planned_job: &PlannedJob,
    keys: &Keys,
    advance: ProgressCallback,
) -> Result<LoadCounts> {
    let mut counts = planned_job.job.create_empty_counts();
    let select_sequential = |strategy| {
        if let CountingStrategy::Sequential(after) = strategy { Some(after) } else { None }
    };
    if let Some(mut lookups) = LookupCounter::new(planned_job, keys, select_sequential) {
        let mut block_reader = BlockReader::new(keys, lookups.key_maps());
        for block_index in 0..keys.block_count() {
            let key_count = block_reader.read_block(block_index)?;
            lookups.add_block(&block_reader, &[], &mut counts);
            advance(key_count as f64);
        }
    }
    Ok(counts)
}
