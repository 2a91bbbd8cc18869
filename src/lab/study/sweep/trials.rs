//! Runs the pending trials of all samples for one key set.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::sample::{CaseSample, SweepTrial, Variation};
use crate::hashing::cluster::NodeMatching;
use crate::hashing::hash::TrialSeed;
use crate::lab::engine::{self, Job, JobCost, LoadCounts, RankedKeys};
use crate::lab::keys::Keys;
use crate::lab::metrics::{Loads, MovementMetrics, PerMeasure, TrialData};
use crate::lab::node_series::NodeSeries;
use crate::lab::study::Context;
use crate::util::error::Result;

/// The maximum number of tasks per `engine::count_all` call, which bounds memory use.
const MAX_BATCH_SIZE: usize = 1 << 16;

/// The maximum number of changes that share one job, which bounds its memory use.
const MAX_CHANGES_PER_TASK: usize = 4;

/// One trial of samples that differ only in their change, and so share the initial placement.
#[derive(Clone)]
struct Task {
    sample_indices: Range<usize>,
    trial: u64,
}

impl Task {
    /// Returns the first sample, for the settings that all samples of the task share.
    fn get_first_sample<'a, 'b>(&self, samples: &'a [CaseSample<'b>]) -> &'a CaseSample<'b> {
        &samples[self.sample_indices.start]
    }
}

/// The result of a task for each of its samples.
type TaskResult = Result<Vec<Result<SweepTrial>>>;

pub(super) struct TrialRunner<'a> {
    pub series: &'a NodeSeries,
    pub keys: &'a Keys,
    pub context: Context<'a>,
}

impl TrialRunner<'_> {
    /// Runs one round. Returns `false` if no sample had pending trials. All rounds share
    /// `ranked_keys`.
    pub fn run_round(
        &self,
        samples: &mut [CaseSample],
        ranked_keys: &mut Option<RankedKeys>,
    ) -> Result<bool> {
        let mut tasks = self.list_tasks(samples);
        // Sort by descending `entry_count`, so that no thread idles while a large task finishes.
        let get_entry_count = |task: &Task| task.get_first_sample(samples).cost.entry_count;
        tasks.sort_by(|a, b| get_entry_count(b).total_cmp(&get_entry_count(a)));
        let batches = self.group_into_batches(samples, &tasks);
        let work = batches
            .iter()
            .flat_map(|(_, batch)| self.estimate_costs(samples, batch))
            .map(JobCost::total_nanos)
            .sum();
        self.context.progress.expect(work);

        // Trials with regenerated keys form small batches, so those batches run in parallel.
        let (shared_key_batches, regenerated_key_batches): (Vec<_>, Vec<_>) =
            batches.into_iter().partition(|(key_trial, _)| *key_trial == 0);
        for (_, batch) in shared_key_batches {
            let results = self.run_batch(samples, &batch, self.keys, ranked_keys)?;
            record_results(samples, &batch, results);
        }
        for batches in regenerated_key_batches.chunks(1024) {
            let run_regenerated_batch = |(trial_index, batch): &(u64, Vec<Task>)| {
                let keys = match self.keys {
                    Keys::Generated(keys) => &Keys::Generated(keys.for_trial(*trial_index)),
                    fixed_keys => fixed_keys,
                };
                self.run_batch(samples, batch, keys, &mut None)
            };
            let results: Vec<_> =
                batches.par_iter().map(run_regenerated_batch).collect::<Result<_>>()?;
            for ((_, batch), results) in batches.iter().zip(results) {
                record_results(samples, batch, results);
            }
        }
        Ok(!tasks.is_empty())
    }

    /// Returns a task for each pending trial, in ascending order of trial for each sample.
    fn list_tasks(&self, samples: &[CaseSample]) -> Vec<Task> {
        let get_pending_trials = |sample: &CaseSample| match sample.failure {
            Some(_) => 0..0,
            None => sample.trial_values.len() as u64..sample.target_trial_count,
        };
        let shares_placement = |a: &CaseSample, b: &CaseSample| {
            let get_max_nodes =
                |sample: &CaseSample| sample.case.change.most_nodes(sample.case.nodes);
            std::ptr::eq(a.scheme, b.scheme)
                && a.case.nodes == b.case.nodes
                && (get_max_nodes(a) == get_max_nodes(b) || !a.scheme.scheme.uses_max_nodes())
                // With exact shares, one unsupported comparison would fail the whole job.
                && self.keys.key_count().is_some()
        };
        let groups = samples.chunk_by(shares_placement);
        let mut tasks = Vec::new();
        let mut first_index = 0;
        for group in groups.flat_map(|group| group.chunks(MAX_CHANGES_PER_TASK)) {
            let end_trial = group.iter().map(|sample| get_pending_trials(sample).end).max();
            for trial in 0..end_trial.unwrap_or(0) {
                let is_pending = |sample: &CaseSample| get_pending_trials(sample).contains(&trial);
                let mut start = first_index;
                for run in group.chunk_by(|a, b| is_pending(a) == is_pending(b)) {
                    if is_pending(&run[0]) {
                        tasks.push(Task { sample_indices: start..start + run.len(), trial });
                    }
                    start += run.len();
                }
            }
            first_index += group.len();
        }
        tasks
    }

    /// Groups `tasks` into batches by the trial index of their keys, which is 0 unless `variation`
    /// is `Variation::Keys`. A batch shares one pass over the keys.
    fn group_into_batches(&self, samples: &[CaseSample], tasks: &[Task]) -> Vec<(u64, Vec<Task>)> {
        let mut tasks_by_key_trial = BTreeMap::<u64, Vec<Task>>::new();
        for task in tasks {
            let regenerates_keys = task.get_first_sample(samples).variation == Variation::Keys;
            tasks_by_key_trial
                .entry(if regenerates_keys { task.trial } else { 0 })
                .or_default()
                .push(task.clone());
        }
        tasks_by_key_trial
            .iter()
            .flat_map(|(&trial_index, tasks)| {
                tasks.chunks(MAX_BATCH_SIZE).map(move |batch| (trial_index, batch.to_vec()))
            })
            .collect()
    }

    fn estimate_costs(&self, samples: &[CaseSample], batch: &[Task]) -> Vec<JobCost> {
        let estimate_task_cost = |task: &Task| {
            let sample = task.get_first_sample(samples);
            JobCost::estimate(
                sample.cost,
                sample.case.nodes,
                1 + task.sample_indices.len(),
                std::slice::from_ref(self.keys),
                batch.len(),
            )
        };
        batch.iter().map(estimate_task_cost).collect()
    }

    fn run_batch(
        &self,
        samples: &[CaseSample],
        batch: &[Task],
        keys: &Keys,
        ranked_keys: &mut Option<RankedKeys>,
    ) -> Result<Vec<TaskResult>> {
        let build_job = |index: usize| {
            let task = &batch[index];
            match self.build_job(&samples[task.sample_indices.clone()], task.trial) {
                Ok((job, moves)) => Ok((job, (task, moves))),
                Err(error) if error.is_unsupported() => Err(error),
                Err(error) => Err(error.at(&task.get_first_sample(samples).scheme.spec)),
            }
        };
        let finish_job = |job: &Job,
                          (task, moves): &(&Task, Vec<Result<MovementMetrics>>),
                          mut counts: Vec<Result<LoadCounts>>| {
            let sample = task.get_first_sample(samples);
            Ok(measure_trials(sample, job, moves, &counts.remove(0), keys))
        };
        engine::count_all(
            ranked_keys,
            std::slice::from_ref(keys),
            &self.estimate_costs(samples, batch),
            self.context.progress,
            build_job,
            finish_job,
        )
    }

    /// Builds the job of one task. It has a comparison for each of `samples` whose element of the
    /// returned list is `Ok`; the other changes are unsupported.
    fn build_job(
        &self,
        samples: &[CaseSample],
        trial_index: u64,
    ) -> Result<(Job, Vec<Result<MovementMetrics>>)> {
        let CaseSample { case, scheme, variation, .. } = &samples[0];
        let scheme = &scheme.scheme;
        let varies_placement = matches!(variation, Variation::Placement { .. });
        let trial_seed = TrialSeed {
            seed: self.context.seed,
            trial: if varies_placement { trial_index } else { 0 },
        };
        let cluster = self.series.build_cluster(case.nodes as u64, trial_seed)?;
        let mut job = Job::new(scheme.place_to_grow(&cluster, case.change.most_nodes(case.nodes))?);
        let mut planned_moves = Vec::new();
        for sample in samples {
            let changed_cluster = sample.case.change.apply(&cluster, self.series, trial_index);
            match changed_cluster.and_then(|after| scheme.place_after(job.placement(), &after)) {
                Ok(after) => {
                    let matching = NodeMatching::match_by_name(&cluster, after.cluster());
                    let moves =
                        MovementMetrics::from_placements(job.placement(), &after, &matching);
                    planned_moves.push(Ok(moves));
                    job.add_comparison(&after, &matching, false);
                }
                Err(error) if error.is_unsupported() && samples.len() > 1 => {
                    planned_moves.push(Err(error));
                }
                Err(error) => return Err(error),
            }
        }
        Ok((job, planned_moves))
    }
}

/// Returns a trial, or the reason that there is none, for each element of `planned_moves`.
fn measure_trials(
    sample: &CaseSample,
    job: &Job,
    planned_moves: &[Result<MovementMetrics>],
    counts: &Result<LoadCounts>,
    keys: &Keys,
) -> Vec<Result<SweepTrial>> {
    let placement = job.placement();
    let measurement = counts.as_ref().map(|counts| {
        let loads = Loads::new(placement, counts, keys);
        (counts, loads.compute_metrics(sample.weight_concentration), loads)
    });
    let mut comparison_index = 0;
    let measure_trial = |planned_moves: &Result<MovementMetrics>| {
        let planned_moves = planned_moves.clone()?;
        let (counts, balance, loads) = measurement.as_ref().map_err(|&error| error.clone())?;
        let movement = planned_moves.with_counts(counts, comparison_index);
        comparison_index += 1;
        let data = TrialData { placement, loads, balance: *balance, movement };
        Ok(SweepTrial {
            values: PerMeasure::from_fn(|measure| (measure.definition().extract)(&data)),
            point_count: placement.points().map(|points| points.len()),
            replica_count: placement.copies(),
        })
    };
    planned_moves.iter().map(measure_trial).collect()
}

fn record_results(samples: &mut [CaseSample], batch: &[Task], results: Vec<TaskResult>) {
    for (task, task_result) in batch.iter().zip(results) {
        let samples = &mut samples[task.sample_indices.clone()];
        let trials = task_result
            .unwrap_or_else(|error| samples.iter().map(|_| Err(error.clone())).collect());
        for (sample, trial) in samples.iter_mut().zip(trials) {
            match trial {
                Ok(trial) => sample.add_trial(trial),
                Err(error) => drop(sample.failure.get_or_insert(error)),
            }
        }
    }
}
