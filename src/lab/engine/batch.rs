//! Counts jobs in batches whose memory use is limited by `BATCH_BYTES`.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::count::count_jobs;
use super::job::Job;
use super::load_counts::LoadCounts;
use super::progress::{BATCH_BYTES, JobCost, Progress};
use super::ranked_keys::RankedKeys;
use crate::lab::keys::Keys;
use crate::util::error::Result;

/// Memory budget for all jobs that are built concurrently, regardless of the thread count. A job
/// whose `peak_bytes` exceeds it is built alone and parallelizes internally.
const BUILD_BUDGET_BYTES: f64 = 1.5e9;

/// A job after it was built.
#[expect(clippy::large_enum_variant, reason = "`R` can be as large as a job")]
enum BatchEntry<X, R> {
    /// It needs a pass over the keys.
    Pending(Job, X),
    Finished(R),
}

/// Builds one job per element of `costs`, counts it on each of `key_sets`, and reduces the counts
/// with `finish`. `ranked_keys` is a cache, which calls with the same `key_sets` may share.
///
/// An `Unsupported` error becomes the result of its job. Any other error aborts the run.
pub(crate) fn count_all<X: Send + Sync, R: Send>(
    ranked_keys: &mut Option<RankedKeys>,
    key_sets: &[Keys],
    costs: &[JobCost],
    progress: &dyn Progress,
    build: impl Fn(usize) -> Result<(Job, X)> + Sync,
    finish: impl Fn(&Job, &X, Vec<Result<LoadCounts>>) -> Result<R> + Sync,
) -> Result<Vec<Result<R>>> {
    let total_key_count: f64 =
        key_sets.iter().filter_map(Keys::key_count).map(|count| count as f64).sum();
    // A job that needs no pass over the keys is counted at once, while it is in the CPU cache.
    let try_finish = |ranked_keys: &Option<RankedKeys>, index: usize, job: Job, context: X| {
        let job_counts = match key_sets {
            _ if total_key_count == 0.0 => {
                Some(key_sets.iter().map(|keys| job.count(keys)).collect())
            }
            [keys] => ranked_keys
                .as_ref()
                .and_then(|ranks| ranks.try_count(&job, keys))
                .map(|counts| vec![Ok(counts)]),
            _ => None,
        };
        let Some(job_counts) = job_counts else { return Ok(BatchEntry::Pending(job, context)) };
        progress.advance(costs[index].count_nanos);
        finish(&job, &context, job_counts).map(BatchEntry::Finished)
    };
    let mut results = Vec::with_capacity(costs.len());
    let mut pending = 0..0;
    while results.len() < costs.len() {
        let first_index = results.len();
        pending.start = first_index;
        if pending.is_empty() {
            pending.end = first_index + count_concurrent_jobs(&costs[first_index..]);
        }
        let mut batch = build_batch(pending.clone(), |index| {
            let build_result = build(index);
            progress.advance(costs[index].build_nanos);
            let (job, context) = build_result?;
            try_finish(ranked_keys, index, job, context)
        })?;

        // The jobs of the next batch are likely to have the key map of this batch's last job.
        if let ([keys], Some(Ok(BatchEntry::Pending(last_job, _)))) = (key_sets, batch.last())
            && first_index + batch.len() < costs.len()
        {
            RankedKeys::update_cache(ranked_keys, last_job, keys)?;
            batch = try_map_parallel((first_index..).zip(batch), |(index, entry)| match entry? {
                BatchEntry::Pending(job, context) => try_finish(ranked_keys, index, job, context),
                finished_entry => Ok(finished_entry),
            })?;
        }

        let job_counts =
            count_pending_jobs(&batch, &costs[first_index..], key_sets, total_key_count, progress)?;
        results.extend(try_map_parallel(batch.into_iter().zip(job_counts), |(entry, counts)| {
            match entry? {
                BatchEntry::Pending(job, context) => finish(&job, &context, counts),
                BatchEntry::Finished(result) => Ok(result),
            }
        })?);
    }
    Ok(results)
}

/// Returns, for each entry of `batch`, its counts on each of `key_sets`, or none unless it is
/// pending.
fn count_pending_jobs<X, R>(
    batch: &[Result<BatchEntry<X, R>>],
    costs: &[JobCost],
    key_sets: &[Keys],
    total_key_count: f64,
    progress: &dyn Progress,
) -> Result<Vec<Vec<Result<LoadCounts>>>> {
    let mut indices = Vec::new();
    let mut jobs = Vec::new();
    for (index, entry) in batch.iter().enumerate() {
        if let Ok(BatchEntry::Pending(job, _)) = entry {
            indices.push(index);
            jobs.push(job);
        }
    }
    let batch_nanos: f64 = indices.iter().map(|&index| costs[index].count_nanos).sum();
    let advance = |keys_done: f64| progress.advance(batch_nanos * keys_done / total_key_count);
    let mut job_counts: Vec<_> = batch.iter().map(|_| Vec::new()).collect();
    for keys in key_sets {
        for (&index, counts) in indices.iter().zip(count_jobs(&jobs, keys, &advance)?) {
            job_counts[index].push(counts);
        }
    }
    Ok(job_counts)
}

/// Returns how many leading jobs of `costs` can run in parallel within `BUILD_BUDGET_BYTES`.
fn count_concurrent_jobs(costs: &[JobCost]) -> usize {
    let thread_count = rayon::current_num_threads();
    let mut max_bytes = 0.0_f64;
    for (index, cost) in costs.iter().enumerate() {
        max_bytes = max_bytes.max(cost.peak_bytes);
        if max_bytes * thread_count.min(index + 1) as f64 > BUILD_BUDGET_BYTES {
            return index.max(1);
        }
    }
    costs.len()
}

/// Builds jobs from the start of `pending` until the pending ones take `BATCH_BYTES`.
fn build_batch<X: Send, R: Send>(
    pending: Range<usize>,
    build: impl Fn(usize) -> Result<BatchEntry<X, R>> + Sync,
) -> Result<Vec<Result<BatchEntry<X, R>>>> {
    let thread_count = rayon::current_num_threads();
    let first_index = pending.start;
    let batch_bytes = AtomicUsize::new(0);
    try_map_parallel(pending.take_while(|_| batch_bytes.load(Relaxed) < BATCH_BYTES), |index| {
        let entry = build(index)?;
        // A sequential job uses one thread, so the batch needs `thread_count` such jobs.
        if let BatchEntry::Pending(job, _) = &entry
            && (!job.placement.depends_on_order() || index + 1 - first_index >= thread_count)
        {
            batch_bytes.fetch_add(job.estimate_bytes(thread_count), Relaxed);
        }
        Ok(entry)
    })
}

/// Maps `items` with `work` in parallel, preserving order. Items start in order and none starts
/// after a failure, so the returned error has the lowest index for any thread count.
fn try_map_parallel<T: Send, R: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<Result<R>>> {
    let failure_count = AtomicUsize::new(0);
    let parallel_items =
        items.take_while(|_| failure_count.load(Relaxed) == 0).enumerate().par_bridge();
    let run_item = |(index, item)| {
        let result = match work(item) {
            Ok(value) => Ok(Ok(value)),
            Err(error) if error.is_unsupported() => Ok(Err(error)),
            Err(error) => Err(error),
        };
        failure_count.fetch_add(result.is_err().into(), Relaxed);
        (index, result)
    };
    let mut results: Vec<_> = parallel_items.map(run_item).collect();
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_job_count_respects_memory_budget() {
        let count_with_threads = |thread_count: usize, gigabytes: &[f64]| {
            let create_cost =
                |gigabytes: &f64| JobCost { peak_bytes: gigabytes * 1e9, ..JobCost::default() };
            let costs: Vec<_> = gigabytes.iter().map(create_cost).collect();
            let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
            pool.install(|| count_concurrent_jobs(&costs))
        };
        assert_eq!(count_with_threads(8, &[4.0; 20]), 1);
        assert_eq!(count_with_threads(8, &[0.4; 20]), 3);
        assert_eq!(count_with_threads(2, &[0.4; 20]), 20);
        assert_eq!(count_with_threads(8, &[0.01, 0.01, 4.0, 0.01]), 2);
    }
}
