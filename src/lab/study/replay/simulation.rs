//! The state of one router and of its caches of all sizes.

use rayon::prelude::*;

use super::Replay;
use super::caches::{CacheSet, NodeBatches, PhaseCounts};
use super::clients::Clients;
use super::dispatcher::Dispatcher;
use super::requests::Requests;
use super::routes::RouteTable;
use super::routing_plan::RoutingPlan;

/// The hit ratio is steady if at most this fraction of the requests miss a cache that is not yet
/// full. Under independent draws a full LRU cache is stationary, so this bounds the remaining drift.
const MAX_STEADY_COLD_MISSES: f64 = 0.001;

pub(super) struct Simulation<'a> {
    replay: &'a Replay,
    pub plan: RoutingPlan,
    /// The caches of all sizes, in order, grouped by the dispatcher that serves them.
    groups: Vec<CacheGroup>,
    /// The counts of each completed phase, for each cache size.
    pub phases: Vec<Vec<PhaseCounts>>,
    pub warmup_requests: u64,
    /// For each cache size, whether the last round of an automatic warm-up was steady.
    pub steady_flags: Option<Vec<bool>>,
}

/// Caches that receive the same requests on the same nodes.
struct CacheGroup {
    dispatcher: Dispatcher,
    cache_sets: Vec<CacheSet>,
    /// Whether routing depends on which requests hit. Then `cache_sets` has one element.
    has_feedback: bool,
    nodes: Vec<u32>,
    batches: NodeBatches,
}

impl<'a> Simulation<'a> {
    pub fn new(replay: &'a Replay, plan: RoutingPlan, seed: u64) -> Self {
        let routes = &plan.tables[0];
        let uses_load = plan.tables.iter().any(RouteTable::uses_load);
        let has_feedback = uses_load && replay.miss_cost != 1.0;
        let sizes_per_group = if has_feedback { 1 } else { replay.cache_sizes.len() };
        let mut capacities = list_capacities(replay, &plan, routes);
        let mut groups = Vec::new();
        for _ in 0..replay.cache_sizes.len() / sizes_per_group {
            let clients = uses_load.then(|| {
                Clients::new(replay.get_concurrency(), replay.miss_cost, routes.cluster().len())
            });
            let cache_sets = (capacities.by_ref().take(sizes_per_group))
                .map(|capacities| CacheSet::new(&capacities, replay.counts_bytes()));
            groups.push(CacheGroup {
                dispatcher: Dispatcher::new(routes, clients, seed),
                cache_sets: cache_sets.collect(),
                has_feedback,
                nodes: Vec::new(),
                batches: NodeBatches::default(),
            });
        }
        drop(capacities);
        Self { replay, plan, groups, phases: Vec::new(), warmup_requests: 0, steady_flags: None }
    }

    pub fn serve(&mut self, requests: Requests) {
        let routes = &self.plan.tables[self.phases.len()];
        self.groups.par_iter_mut().for_each(|group| group.serve(routes, requests));
    }

    fn cache_sets_mut(&mut self) -> impl Iterator<Item = &mut CacheSet> {
        self.groups.iter_mut().flat_map(|group| &mut group.cache_sets)
    }

    pub fn set_window_len(&mut self, window_len: u64) {
        self.cache_sets_mut().for_each(|caches| caches.set_window_len(window_len));
    }

    fn take_counts(&mut self) -> Vec<PhaseCounts> {
        let mut counts = Vec::new();
        for CacheGroup { dispatcher, cache_sets, .. } in &mut self.groups {
            let spilled_count = std::mem::take(&mut dispatcher.spilled_count);
            counts.extend(cache_sets.iter_mut().map(|caches| caches.take_counts(spilled_count)));
        }
        counts
    }

    /// Discards the counts of the requests since the previous call.
    pub fn finish_warmup_round(&mut self) {
        let counts = self.take_counts();
        self.warmup_requests += counts[0].series.request_count;
        if self.replay.warmup.is_none() {
            self.steady_flags = Some(counts.iter().map(is_steady).collect());
        }
    }

    pub fn is_warm(&self) -> bool {
        self.steady_flags.as_ref().is_some_and(|flags| !flags.contains(&false))
    }

    /// Stores the counts of the current phase, and applies the change if one follows.
    pub fn finish_phase(&mut self) {
        let counts = self.take_counts();
        self.phases.push(counts);
        let Some(routes) = self.plan.tables.get(self.phases.len()) else { return };
        // A node of weight 0 had no cache, so allocate a cache for its new weight.
        let old_nodes = self.plan.tables[0].cluster().iter().zip(&self.plan.old_to_new);
        let cache_heirs: Vec<_> = old_nodes
            .map(|(node, new_index)| new_index.filter(|_| node.capacity() > 0.0))
            .collect();
        let mut capacities = list_capacities(self.replay, &self.plan, routes);
        for group in &mut self.groups {
            group.dispatcher.apply_change(routes, &self.plan.old_to_new);
            for (caches, capacities) in group.cache_sets.iter_mut().zip(&mut capacities) {
                caches.apply_change(&capacities, &cache_heirs);
            }
        }
    }

    pub fn count_cached_objects(&self) -> u64 {
        self.groups
            .iter()
            .flat_map(|group| &group.cache_sets)
            .map(CacheSet::count_cached_objects)
            .sum()
    }
}

pub(super) fn compute_cold_miss_fraction(counts: &PhaseCounts) -> f64 {
    counts.fill_miss_count as f64 / counts.series.request_count as f64
}

pub(super) fn is_steady(counts: &PhaseCounts) -> bool {
    compute_cold_miss_fraction(counts) <= MAX_STEADY_COLD_MISSES
}

/// Returns, for each cache size, the capacities of the nodes of `routes`.
pub(super) fn list_capacities(
    replay: &Replay,
    plan: &RoutingPlan,
    routes: &RouteTable,
) -> impl Iterator<Item = Vec<Option<u64>>> {
    replay.cache_sizes.iter().map(move |size| {
        let unit_size = replay.object_size.filter(|_| size.is_in_bytes()).unwrap_or(1);
        plan.compute_capacities(routes.cluster(), size.amount(), unit_size)
    })
}

impl CacheGroup {
    fn serve(&mut self, routes: &RouteTable, requests: Requests) {
        if self.has_feedback {
            let caches = &mut self.cache_sets[0];
            let serve_request = |index, node| caches.serve_request(requests, index, node);
            self.dispatcher.route_and_serve(routes, requests.keys, &mut self.nodes, serve_request);
            return caches.record_hits(requests);
        }
        self.dispatcher.route(routes, requests.keys, &mut self.nodes);
        self.batches.sort_requests(requests, &self.nodes, routes.cluster().len());
        self.cache_sets
            .par_iter_mut()
            .for_each(|caches| caches.serve_batches(requests, &self.batches));
    }
}
