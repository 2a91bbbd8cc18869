//! Converts the counts of the simulations of one router to result rows.

use foldhash::HashMap;

use super::caches::PhaseCounts;
use super::routes::Policy;
use super::simulation::{Simulation, compute_cold_miss_fraction, is_steady};
use super::timeline::{Dip, compute_window_len, estimate_standard_error};
use super::{Replay, ReplayNode, ReplayRow, Router};
use crate::lab::study::scenario::{self, Evaluation, ScenarioMetrics};
use crate::util::error::{Result, invalid};

/// The number of trailing windows averaged for `hit_ratio_before`, unless the row is `steady`.
const BASELINE_WINDOW_COUNT: usize = 10;

/// Returns the row for `replay.cache_sizes[size_index]`. `simulations` has one element for each
/// scenario, starting with the default one.
pub(super) fn build_row(
    replay: &Replay,
    router: &Router,
    simulations: &[Simulation],
    size_index: usize,
) -> Result<ReplayRow> {
    let measure = |simulation| measure_row(replay, router, simulation, size_index);
    let (mut row, default_evaluation) = measure(&simulations[0]);
    let alternatives: Vec<_> = simulations[1..].iter().map(|other| other.plan.scenario).collect();
    let results = scenario::run_scenarios(default_evaluation, &alternatives, |scenario| {
        let simulation = simulations.iter().find(|simulation| simulation.plan.scenario == scenario);
        Ok(measure(simulation.ok_or_else(|| invalid!("scenario `{scenario}` was not simulated"))?)
            .1)
    })?;
    let hash = simulations[0].plan.tables[0].placement.key_map().hash();
    row.breaches = replay.thresholds.find_breaches(&results, None)?;
    row.caveats = scenario::collect_caveats(&results, None, hash);
    Ok(row)
}

fn measure_row(
    replay: &Replay,
    router: &Router,
    simulation: &Simulation,
    size_index: usize,
) -> (ReplayRow, Evaluation) {
    let tables = &simulation.plan.tables;
    let phases: Vec<_> = simulation.phases.iter().map(|counts| &counts[size_index]).collect();
    let sum_phases = |get_count: &dyn Fn(&PhaseCounts) -> u128| {
        phases.iter().map(|&phase| get_count(phase)).sum::<u128>() as f64
    };
    let requests: u64 = phases.iter().map(|phase| phase.series.request_count).sum();
    let window_len = compute_window_len(requests);
    let mut timeline = phases[0].series.to_windows(0, window_len);
    let cold_miss_fraction = compute_cold_miss_fraction(phases[0]);
    let steady = replay.draws_requests().then(|| match &simulation.steady_flags {
        Some(flags) => flags[size_index],
        None => is_steady(phases[0]),
    });
    // Even if `steady`, `hit_ratio` may be up to `cold_miss_fraction` below its stationary value.
    let hit_ratio_ci = steady.map(|steady| {
        estimate_standard_error(&timeline, requests).half_width()
            + if steady { cold_miss_fraction } else { 0.0 }
    });
    let mut dip = None;
    if let Some(phase) = phases.get(1) {
        let after = phase.series.to_windows(phases[0].series.request_count, window_len);
        let baseline_len =
            if steady == Some(true) { timeline.len() } else { BASELINE_WINDOW_COUNT };
        let baseline = &timeline[timeline.len().saturating_sub(baseline_len)..];
        dip = Some(Dip::new(baseline, &after, replay.draws_requests()));
        timeline.extend(after);
    }
    let hits = timeline.iter().map(|window| window.hits).sum::<u64>();
    let hit_ratio = hits as f64 / requests as f64;

    let mut peaks = Vec::new();
    let mut unserved_count = 0;
    for (phase, table) in phases.iter().zip(tables) {
        peaks.push(compute_peak(phase, &table.cluster().fair_shares()));
        let is_down = table.cluster().iter().map(|node| node.down).chain([true]);
        let down_nodes = phase.nodes.iter().zip(is_down).filter(|&(_, is_down)| is_down);
        unserved_count += down_nodes.map(|(counts, _)| counts.requests).sum::<u64>();
    }
    let byte_hit_ratio =
        sum_phases(&|phase| phase.hit_bytes) / sum_phases(&|phase| phase.requested_bytes);
    let row = ReplayRow {
        spec: router.to_spec(),
        bound_factor: match &tables[0].policy {
            Policy::Bounded(bound) => Some(bound.factor),
            _ => None,
        },
        cache_size: replay.cache_sizes[size_index],
        requests,
        hits,
        hit_ratio,
        hit_ratio_ci,
        byte_hit_ratio: match replay.object_size {
            Some(_) => Some(hit_ratio),
            None => Some(byte_hit_ratio).filter(|ratio| !ratio.is_nan()),
        },
        peak_to_mean: peaks.iter().copied().fold(f64::NAN, f64::max),
        spilled_fraction: (tables.iter().any(|table| table.uses_keys()))
            .then(|| sum_phases(&|phase| phase.spilled_count.into()) / requests as f64),
        unserved_fraction: unserved_count as f64 / requests as f64,
        warmup_requests: simulation.warmup_requests,
        steady,
        cold_miss_fraction,
        hit_ratio_before: dip.as_ref().map(|dip| dip.hit_ratio_before),
        min_hit_ratio: dip.as_ref().map(|dip| dip.min_hit_ratio),
        recovery_requests: dip.and_then(|dip| dip.recovery_requests),
        timeline,
        nodes: collect_nodes(simulation, &phases),
        breaches: Vec::new(),
        caveats: Vec::new(),
    };
    let metrics = ScenarioMetrics {
        peak_to_mean: Some(row.peak_to_mean),
        hit_ratio: Some(row.min_hit_ratio.unwrap_or(1.0).min(hit_ratio)),
        unserved_fraction: row.unserved_fraction,
        replica_count: tables[tables.len() - 1].placement.copies(),
        ..ScenarioMetrics::default()
    };
    let peak_by_old_weights = (simulation.plan.shares_by_old_weights.as_ref().zip(phases.get(1)))
        .map(|(shares, phase)| compute_peak(phase, shares).max(peaks[0]));
    (row, Evaluation { peak_by_old_weights, ..metrics.into() })
}

/// Returns the peak-to-mean load over the nodes with a fair share, or NaN if they had no requests.
fn compute_peak(phase: &PhaseCounts, fair_shares: &[f64]) -> f64 {
    let live_nodes = phase.nodes.iter().zip(fair_shares).filter(|&(_, &share)| share > 0.0);
    let live_total: u64 = live_nodes.clone().map(|(counts, _)| counts.requests).sum();
    let ratios =
        live_nodes.map(|(counts, share)| counts.requests as f64 / (share * live_total as f64));
    ratios.fold(f64::NAN, f64::max)
}

/// Sums the counts of each node name over `phases`.
fn collect_nodes(simulation: &Simulation, phases: &[&PhaseCounts]) -> Vec<ReplayNode> {
    let (mut rows, mut index_by_name) = (Vec::new(), HashMap::default());
    for (phase, table) in phases.iter().zip(&simulation.plan.tables) {
        for (node, counts) in table.cluster().iter().zip(&phase.nodes) {
            let index = *index_by_name.entry(&node.name).or_insert_with(|| {
                rows.push(ReplayNode { node: node.name.clone(), requests: 0, hits: 0 });
                rows.len() - 1
            });
            rows[index].requests += counts.requests;
            rows[index].hits += counts.hits;
        }
    }
    rows
}
