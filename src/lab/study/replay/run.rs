//! Feeds the same requests to all simulations: the warm-up, then the phases around the change.

use std::ops::Range;

use rayon::prelude::*;

use super::Replay;
use super::requests::{
    CHUNK_LEN, Population, RequestChunk, RequestKeyReader, Requests, run_pipeline,
};
use super::simulation::{Simulation, list_capacities};
use super::timeline::compute_window_len;
use crate::hashing::hash::mix::{Purpose, TrialSeed};
use crate::lab::keys::file::check_log_keys;
use crate::lab::keys::{KeyFormat, KeySource, Keys, LoadOptions};
use crate::lab::study::Context;
use crate::util::error::{Result, bail};
use crate::util::format::{format_count, number};
use crate::util::limits;

/// The maximum length of an automatic warm-up, in requests.
const WARMUP_BUDGET: u64 = 50_000_000;
const MIN_WARMUP_ROUND: u64 = 1 << 14;
const NANOS_PER_REQUEST: f64 = 35.0;

pub(super) struct Runner<'a> {
    pub replay: &'a Replay,
    pub context: Context<'a>,
    pub simulations: Vec<Simulation<'a>>,
}

impl Runner<'_> {
    /// Serves independent draws, and returns the number of distinct keys.
    pub fn run_draws(&mut self) -> Result<u64> {
        let request_count = self.replay.requests.unwrap_or(Replay::DEFAULT_REQUESTS);
        let at = self.replay.has_change().then(|| self.resolve_at(request_count)).transpose()?;
        let population = self.load_population(request_count)?;
        // The counted draws have their own seed, so they do not depend on the warm-up's length.
        let [warmup_seed, counted_seed] = [0, 1].map(|trial| {
            TrialSeed { seed: self.context.seed, trial }.derive_seed(Purpose::Requests)
        });
        self.context.progress.expect(self.estimate_nanos(request_count, |_| true));

        let budget = self.replay.warmup.unwrap_or(WARMUP_BUDGET);
        let is_cold = |simulation: &Simulation| !simulation.is_warm();
        let mut warmup_count = 0;
        while warmup_count < budget && self.simulations.iter().any(is_cold) {
            // `round_len` grows with `warmup_count`, so a full cache evicts its initial entries.
            let round_len = self.replay.warmup.unwrap_or(MIN_WARMUP_ROUND.max(warmup_count / 2));
            let round = warmup_count..budget.min(warmup_count + round_len);
            warmup_count = round.end;
            self.context.progress.expect(self.estimate_nanos(round.end - round.start, is_cold));
            self.serve_draws(&population, warmup_seed, round, CHUNK_LEN as u64, is_cold)?;
            let cold_simulations = self.simulations.iter_mut().filter(|other| is_cold(other));
            cold_simulations.for_each(Simulation::finish_warmup_round);
        }

        let window_len = compute_window_len(request_count);
        let mut start = 0;
        for end in at.into_iter().chain([request_count]) {
            self.serve_draws(&population, counted_seed, start..end, window_len, |_| true)?;
            self.simulations.iter_mut().for_each(Simulation::finish_phase);
            start = end;
        }
        Ok(population.key_count)
    }

    /// Serves the keys in input order, and returns the number of distinct keys.
    pub fn run_stream(&mut self) -> Result<u64> {
        let (replay, warmup) = (self.replay, self.replay.warmup.unwrap_or(0));
        let mut at = replay.at;
        if replay.has_change() && at.is_none() {
            let total = RequestKeyReader::new(replay, self.context)?.count_requests()?;
            check_warmup(warmup, total)?;
            at = Some(self.resolve_at(total - warmup)?);
        }
        let change_index = at.map(|at| warmup.saturating_add(at));
        let mut reader = RequestKeyReader::new(replay, self.context)?;
        let mut served_count = 0;
        run_pipeline(&mut |chunk| reader.read_chunk(chunk), &mut |chunk| {
            self.add_keys(chunk)?;
            let mut remaining = chunk.as_requests();
            while !remaining.keys.is_empty() {
                let boundaries = [Some(warmup), change_index].into_iter().flatten();
                let boundary = boundaries.filter(|&index| index > served_count).min();
                let requests =
                    remaining.split_off_first(boundary.unwrap_or(u64::MAX) - served_count);
                self.serve(requests, |_| true)?;
                served_count += requests.keys.len() as u64;
                if served_count == warmup {
                    self.simulations.iter_mut().for_each(Simulation::finish_warmup_round);
                } else if Some(served_count) == change_index {
                    self.simulations.iter_mut().for_each(Simulation::finish_phase);
                }
            }
            Ok(())
        })?;
        check_warmup(warmup, served_count)?;
        at.map(|at| check_at(at, served_count - warmup)).transpose()?;
        self.simulations.iter_mut().for_each(Simulation::finish_phase);
        Ok(reader.key_count())
    }

    fn resolve_at(&self, request_count: u64) -> Result<u64> {
        let at = self.replay.at.unwrap_or((request_count / 2).max(1));
        check_at(at, request_count).map(|()| at)
    }

    fn load_population(&mut self, request_count: u64) -> Result<Population> {
        let KeySource::Generated { count, .. } = self.replay.keys else {
            let reader = RequestKeyReader::new(self.replay, self.context)?;
            let population = Population::from_reader(reader, &mut |chunk| self.add_keys(chunk))?;
            self.check_memory(population.key_count, request_count, population.compute_mean_size())?;
            return Ok(population);
        };
        self.check_memory(count, request_count, None)?;
        let keys = self.context.load_keys(&self.replay.keys, &LoadOptions::default())?;
        let Keys::Generated(generated_keys) = &keys else {
            unreachable!("the source is generated")
        };
        let tables = self.simulations.iter_mut().flat_map(|simulation| &mut simulation.plan.tables);
        let (population, routed) = rayon::join(
            || Population::from_generated_keys(generated_keys, count.max(1)),
            || tables.into_iter().try_for_each(|table| table.add_key_set(&keys)),
        );
        routed.and(population)
    }

    /// Returns an error if the route tables or the full caches would exceed a memory limit.
    fn check_memory(
        &self,
        key_count: u64,
        request_count: u64,
        mean_size: Option<f64>,
    ) -> Result<()> {
        let key_count = key_count as f64;
        let max_miss_count = (request_count + self.replay.warmup.unwrap_or(WARMUP_BUDGET)) as f64;
        let unit_size = mean_size.filter(|_| self.replay.counts_bytes()).unwrap_or(1.0);
        let (mut entry_count, mut object_count) = (0.0, 0.0);
        for plan in self.simulations.iter().map(|simulation| &simulation.plan) {
            let entries_per_key = plan.tables.iter().map(|table| table.count_entries_per_key());
            let entries_per_key = entries_per_key.sum::<usize>() as f64;
            entry_count += entries_per_key * key_count;
            let is_by_key = plan.tables.iter().all(|table| table.uses_keys() && !table.uses_load());
            let max_objects =
                max_miss_count.min(if is_by_key { entries_per_key * key_count } else { f64::MAX });
            let count_objects = |capacities: Vec<Option<u64>>| {
                let node_objects =
                    capacities.iter().flatten().map(|&units| units as f64 / unit_size);
                node_objects.map(|objects| objects.min(key_count)).sum::<f64>().min(max_objects)
            };
            let phase_objects = plan.tables.iter().map(|table| {
                list_capacities(self.replay, plan, table).map(count_objects).sum::<f64>()
            });
            object_count += phase_objects.fold(0.0, f64::max);
        }
        limits::ROUTE_ENTRIES.check(entry_count)?;
        limits::CACHED_OBJECTS.check(object_count.round())
    }

    fn add_keys(&mut self, chunk: &RequestChunk) -> Result<()> {
        let tables = self.simulations.iter_mut().flat_map(|simulation| &mut simulation.plan.tables);
        let mut entry_count = 0;
        for table in tables.filter(|table| table.uses_keys()) {
            if let KeySource::Files(files) = &self.replay.keys
                && files.format.is_some_and(KeyFormat::is_log)
            {
                let key_maps = std::slice::from_ref(table.placement.key_map());
                check_log_keys(chunk.new_keys.texts(), files.log.field, key_maps)?;
            }
            table.add_keys(chunk.new_keys.texts())?;
            entry_count += table.holders.len() + table.search_starts.len();
        }
        limits::ROUTE_ENTRIES.check(entry_count as f64)
    }

    fn serve_draws(
        &mut self,
        population: &Population,
        seed: u64,
        mut indices: Range<u64>,
        window_len: u64,
        is_selected: SimulationFilter,
    ) -> Result<()> {
        self.simulations.iter_mut().for_each(|simulation| simulation.set_window_len(window_len));
        let mut draw_chunk = |chunk: &mut RequestChunk| {
            let end = indices.end.min(indices.start + CHUNK_LEN as u64);
            population.draw_chunk(seed, std::mem::replace(&mut indices.start, end)..end, chunk);
            Ok(())
        };
        run_pipeline(&mut draw_chunk, &mut |chunk| {
            let requests = chunk.as_requests();
            self.context
                .progress
                .advance(self.estimate_nanos(requests.keys.len() as u64, is_selected));
            self.serve(requests, is_selected)
        })
    }

    fn serve(&mut self, requests: Requests, is_selected: SimulationFilter) -> Result<()> {
        (self.simulations.par_iter_mut())
            .filter(|simulation| is_selected(simulation))
            .for_each(|simulation| simulation.serve(requests));
        let object_count: u64 = self.simulations.iter().map(Simulation::count_cached_objects).sum();
        limits::CACHED_OBJECTS.check(object_count as f64)
    }

    fn estimate_nanos(&self, request_count: u64, is_selected: SimulationFilter) -> f64 {
        let simulation_count = self.simulations.iter().filter(|other| is_selected(other)).count();
        (simulation_count * self.replay.cache_sizes.len()) as f64
            * request_count as f64
            * NANOS_PER_REQUEST
    }
}

type SimulationFilter = fn(&Simulation) -> bool;

fn check_warmup(warmup: u64, total: u64) -> Result<()> {
    if total <= warmup {
        bail!(
            "the input has {}, so none is counted after --warmup {warmup}",
            format_count(total as f64, "request")
        );
    }
    Ok(())
}

fn check_at(at: u64, request_count: u64) -> Result<()> {
    if at >= request_count {
        bail!(
            "--at must be below the number of counted requests, {}, got {}",
            number(request_count as f64),
            number(at as f64)
        );
    }
    Ok(())
}
