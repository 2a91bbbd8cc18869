//! Searches for node weights that balance a cluster while remapping as little load as possible.

mod evaluator;
mod scenarios;
mod search;

use std::sync::Arc;

use self::evaluator::WeightEvaluator;
use self::search::WeightSearch;
use super::caveat::Caveat;
use super::scenario::{self, ScenarioResult};
use super::thresholds::exceeds_limit;
use super::{Breach, Context, KeysId, Study, Thresholds, real_cluster};
use crate::catalog::{self, NamedScheme};
use crate::hashing::cluster::{Capacity, Cluster, NodeMatching};
use crate::hashing::placement::Placement;
use crate::lab::engine::Job;
use crate::lab::keys::{KeySource, Keys};
use crate::lab::metrics::{Availability, Loads, MovementMetrics};
use crate::lab::system::find_hooks;
use crate::util::error::{Result, bail, unsupported};
use crate::util::limits;

/// The default target for the peak-to-mean load.
pub(crate) const DEFAULT_PEAK: f64 = 1.05;
/// The approximate maximum number of rows in the peak versus remapped load trade-off table.
const MAX_TRADE_OFF_ROWS: usize = 12;

/// A study that searches for node weights that balance a cluster.
#[derive(Clone, Debug)]
pub struct Tune {
    /// The placement scheme.
    pub scheme: NamedScheme,
    /// The cluster to tune. Node capacities are held constant.
    pub cluster: Cluster,
    /// Overrides for the node capacities.
    pub capacities: Vec<Capacity>,
    /// The target peak-to-mean load.
    pub peak: f64,
    /// The maximum fraction of the load that may be remapped.
    pub max_moved: Option<f64>,
    /// The key source. If `None`, exact shares where supported, and otherwise generated keys.
    pub keys: Option<KeySource>,
}

/// The result of a weight search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuneOutcome {
    /// The old and new weight of each node.
    pub nodes: Vec<TunedNode>,
    /// The peak-to-mean load with the old weights.
    pub peak_before: f64,
    /// The peak-to-mean load with the new weights and the same capacities.
    pub peak_after: f64,
    /// The fraction of the load that the new weights remap.
    pub moved_fraction: f64,
    /// The target peak-to-mean load.
    pub target: f64,
    /// The reason that `target` is not met, or `None` if it is.
    pub shortfall: Option<TargetMissReason>,
    /// Points on the Pareto front, by increasing remapped fraction and decreasing peak.
    pub trade_offs: Vec<TradeOff>,
    /// The load above `target` on the old weights: a lower bound on the `moved_fraction` that meets
    /// `target`. `None` if nodes share a machine, since moves within a machine are not counted.
    pub min_moved_fraction: Option<f64>,
    /// The equivalent of `min_moved_fraction` for a range of target peaks, by decreasing peak.
    pub lower_bounds: Vec<TradeOff>,
    /// The scheme specification string.
    pub spec: String,
    /// The identifier of the key set.
    pub keys: KeysId,
    /// The thresholds that the new weights exceed.
    pub breaches: Vec<Breach>,
    /// The metrics of the new weights in each scenario.
    pub scenarios: Vec<ScenarioResult>,
    /// Caveats on the metrics, including each scenario that changes a metric.
    pub caveats: Vec<Caveat>,
    /// Notes on how to interpret the results.
    pub notes: Vec<String>,
}

/// A node with its old and new weight.
#[derive(Clone, Debug)]
pub struct TunedNode {
    /// The node name.
    pub node: Arc<str>,
    /// The weight before tuning.
    pub weight: f64,
    /// The weight after tuning.
    pub new_weight: f64,
    /// The load divided by the fair share before tuning, or `None` if the node is not live.
    pub ratio: Option<f64>,
    /// The load divided by the fair share after tuning, or `None` if the node is not live.
    pub new_ratio: Option<f64>,
    /// The node's line in the configuration file.
    pub(crate) line: String,
}

/// An achievable peak-to-mean load and the remapped fraction that it requires.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TradeOff {
    /// The peak-to-mean load.
    pub peak_to_mean: f64,
    /// The fraction of the load that is remapped.
    pub moved_fraction: f64,
}

/// The reason that [`Tune`] does not meet its target.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are named as in the variants' text")]
pub enum TargetMissReason {
    /// The fraction `share` of the load remains on down nodes.
    Unserved { share: f64 },
    /// The heaviest key alone causes a peak-to-mean load of at least `min_peak` on any node.
    HeavyKey { min_peak: f64 },
    /// The target requires a remapped fraction above `limit`. `required_fraction` is `Some` if the
    /// search found weights that meet the target.
    MaxMoved { limit: f64, required_fraction: Option<f64> },
    /// The search found no weights that meet the target.
    NoSolution,
    /// The weights meet the target in the searched scenario, but miss it in another open scenario.
    OtherScenario,
    /// The placement's agreement with the access log is below `min_agreement`.
    LogDisagrees,
}

impl Tune {
    /// Creates a study with a target peak-to-mean load of 1.05, on the default keys.
    pub fn new(scheme: NamedScheme, cluster: Cluster) -> Self {
        Self {
            scheme,
            cluster,
            capacities: Vec::new(),
            peak: DEFAULT_PEAK,
            max_moved: None,
            keys: None,
        }
    }
}

impl TuneOutcome {
    /// Returns whether the new weights meet `target` in every open scenario, with no unserved load.
    pub fn meets_target(&self) -> bool {
        self.shortfall.is_none()
    }
}

fn check_tunable(scheme: &NamedScheme, cluster: &Cluster) -> Result<()> {
    if let Some(node) = cluster.iter().find(|node| node.native().listings.len() > 1) {
        unsupported!(
            "node `{}` is listed on several lines, so it has no single weight to tune; list it once",
            node.name
        );
    }
    if let Some(message) = find_hooks(scheme.spec.catalog_name()).tuning_error {
        unsupported!("{message}");
    }
    Ok(())
}

/// Returns the error of a scheme without weights, so that no keys are counted first.
fn check_accepts_weights(scheme: &NamedScheme, placement: &Placement) -> Result<()> {
    if catalog::entry(scheme.spec.catalog_name())
        .is_ok_and(|entry| !entry.capabilities.supports_weights)
    {
        let cluster =
            placement.cluster().map_nodes(|index, node| node.weight *= (1 + index) as f64)?;
        scheme.scheme.place_after(placement, &cluster)?;
    }
    Ok(())
}

/// The work limit of [`estimate_tuning`], which keeps `balance` interactive.
const MAX_PREVIEW_WORK: f64 = 1e8;

/// Returns the best trade-off of the search's first trials, which the full search matches or
/// improves. Returns `None` if that only multiplies all weights by one factor, which `balance`
/// simulates itself.
pub(super) fn estimate_tuning(
    scheme: &NamedScheme,
    placement: &Placement,
    keys: &Keys,
    loads: &Loads,
) -> Result<Option<TradeOff>> {
    check_tunable(scheme, placement.cluster())?;
    let mut search = WeightSearch::new(
        WeightEvaluator::new(scheme, placement, keys, loads)?,
        DEFAULT_PEAK,
        &(),
    )?;
    search.max_work = MAX_PREVIEW_WORK;
    search.reduce_weights_at_each_scale();
    let best_trial = search.select_best(f64::INFINITY);
    let nodes = placement.cluster().live();
    let mut factors = nodes.map(|(index, node)| best_trial.weights[index as usize] / node.weight);
    let first_factor = factors.next();
    if factors.all(|factor| Some(factor) == first_factor) {
        return Ok(None);
    }
    Ok(Some(TradeOff { peak_to_mean: best_trial.peak, moved_fraction: best_trial.moved_fraction }))
}

impl Study for Tune {
    type Outcome = TuneOutcome;

    fn run(&self, context: Context) -> Result<TuneOutcome> {
        self.run_with_min_agreement(context, None)
    }
}

impl Tune {
    /// Runs the study with [`Thresholds::min_agreement`] set to `min_agreement`.
    pub fn run_with_min_agreement(
        &self,
        context: Context,
        min_agreement: Option<f64>,
    ) -> Result<TuneOutcome> {
        let scheme = &self.scheme;
        let add_scheme_context = |error: crate::Error| error.at(&scheme.spec);
        check_tunable(scheme, &self.cluster)?;
        if self.peak.is_nan() || self.peak < 1.0 {
            bail!(
                "`peak` must be at least 1, got {}; 1.05 allows 5% above the fair share",
                self.peak
            );
        }
        Capacity::check_names(&self.capacities, &[&self.cluster])?;
        let cluster = self.cluster.with_capacities(&self.capacities)?;
        let initial_placement = &real_cluster::build_placement(scheme, &cluster, context)?;
        check_accepts_weights(scheme, initial_placement).map_err(add_scheme_context)?;
        let job = Job::new(initial_placement.clone());
        let thresholds = Thresholds {
            target_peak: Some(self.peak),
            max_moved: self.max_moved,
            min_agreement,
            ..Thresholds::default()
        };
        let source = match &self.keys {
            Some(source) => source.clone(),
            None => real_cluster::choose_default_keys(scheme, &[&job], &thresholds)?,
        };
        let load_options = real_cluster::build_load_options(&[&job]);
        let (keys, log) = super::log::load_keys_and_compare_log(
            &source,
            &load_options,
            scheme,
            initial_placement,
            context,
        )?;
        let keys = &keys;
        // Search in `confirmed_scenario` if it is set, and otherwise in the default scenario.
        let confirmed_scenario = log.as_ref().and_then(|log| log.confirmed_scenario);
        let scheme = &confirmed_scenario.unwrap_or_default().apply_to(scheme)?;
        let initial_placement = &match scheme.spec == self.scheme.spec {
            true => initial_placement.clone(),
            false => real_cluster::build_placement(scheme, &cluster, context)?,
        };
        let job = Job::new(initial_placement.clone());
        if initial_placement.points().is_some() {
            limits::TRACKED_KEYS.check(keys.key_count().unwrap_or(0) as f64)?;
        }
        let loads = Loads::new(
            initial_placement,
            &real_cluster::count_loads(&job, scheme, keys, context)?,
            keys,
        );

        let max_moved = self.max_moved.unwrap_or(f64::INFINITY);
        let evaluator = WeightEvaluator::new(scheme, initial_placement, keys, &loads)?;
        let mut search = WeightSearch::new(evaluator, self.peak, context.progress)
            .map_err(add_scheme_context)?;
        search.reduce_weights_at_each_scale();
        search.run_greedy_search();
        search.run_local_search();
        search.retry_with_stricter_targets();
        search.run_random_walk();
        search.rescale_all_weights(max_moved);

        // Re-measure `weights` independently of the evaluator, in the same way as `Diff`.
        let weights = &search.select_best(max_moved).weights;
        let is_unchanged = *weights == search.evaluator.build_baseline_trial().weights;
        let tuned_placement = &match is_unchanged {
            true => initial_placement.clone(),
            false => scheme
                .scheme
                .place_after(initial_placement, &search.evaluator.build_cluster(weights)?)?,
        };
        let (old_cluster, new_cluster) = (initial_placement.cluster(), tuned_placement.cluster());
        let matching = NodeMatching::match_by_name(old_cluster, new_cluster).with_machine_ids(
            old_cluster,
            new_cluster,
            &[],
            false,
        );
        let mut diff_job = Job::new(initial_placement.clone());
        diff_job.add_comparison(tuned_placement, &matching, false);
        let counts = real_cluster::count_loads(&diff_job, scheme, keys, context)?;
        let moved_fraction =
            MovementMetrics::from_placements(initial_placement, tuned_placement, &matching)
                .with_counts(&counts, 0)
                .moved_fraction;
        let counts =
            real_cluster::count_loads(&Job::new(tuned_placement.clone()), scheme, keys, context)?;
        let new_loads = Loads::new(tuned_placement, &counts, keys);

        let unserved_fraction =
            Availability::new(tuned_placement, &counts, keys, false)?.current_outage().unserved;
        let max_fair_share = loads.fair_shares.iter().copied().fold(0.0, f64::max);
        let min_peak = keys.compute_concentration(initial_placement.key_map())?.max_share
            / initial_placement.copies() as f64
            / max_fair_share;
        let best_unconstrained_trial = search.select_best(f64::INFINITY);
        let required_fraction = (!exceeds_limit(best_unconstrained_trial.peak, self.peak))
            .then_some(best_unconstrained_trial.moved_fraction);
        let miss_reason = match self.max_moved {
            _ if unserved_fraction > 0.0 => TargetMissReason::Unserved { share: unserved_fraction },
            _ if min_peak > self.peak => TargetMissReason::HeavyKey { min_peak },
            Some(limit)
                if required_fraction.is_some()
                    || best_unconstrained_trial.moved_fraction > limit =>
            {
                TargetMissReason::MaxMoved { limit, required_fraction }
            }
            _ => TargetMissReason::NoSolution,
        };
        let build_row = |(index, node): (usize, &crate::Node)| TunedNode {
            node: node.name.clone(),
            weight: node.weight,
            new_weight: weights[index],
            ratio: loads.load_ratio(index),
            new_ratio: new_loads.load_ratio(index),
            line: String::new(),
        };
        let new_cluster = &search.evaluator.build_cluster(weights)?;
        let new_cluster = if is_unchanged { &cluster } else { new_cluster };
        let mut scenarios = self.run_scenarios([&cluster, new_cluster], keys, context)?;
        // A log shows the load under the old weights only.
        if is_unchanged && let Some(shares) = real_cluster::get_log_shares(log.as_ref(), &source) {
            scenarios.extend(ScenarioResult::from_observed_shares(shares, &loads));
        }
        let breaches = thresholds.find_breaches(&scenarios, log.as_ref())?;
        let misses_target =
            unserved_fraction > 0.0 || exceeds_limit(new_loads.peak_to_mean(), self.peak);
        let shortfall = match breaches.first() {
            _ if misses_target => Some(miss_reason),
            Some(Breach::Agreement { .. }) => Some(TargetMissReason::LogDisagrees),
            Some(_) => Some(TargetMissReason::OtherScenario),
            None => None,
        };
        let mut caveats = Vec::from_iter(log.clone().map(Caveat::Log));
        caveats.extend(scenario::collect_caveats(
            &scenarios,
            log.as_ref(),
            tuned_placement.key_map().hash(),
        ));
        let has_lower_bound =
            cluster.compute_machine_indices().into_iter().eq(0..cluster.len() as u32);
        Ok(TuneOutcome {
            nodes: old_cluster.iter().enumerate().map(build_row).collect(),
            peak_before: loads.peak_to_mean(),
            peak_after: new_loads.peak_to_mean(),
            moved_fraction,
            target: self.peak,
            shortfall,
            breaches,
            scenarios,
            trade_offs: select_trade_offs(&search, search.select_best(max_moved).peak),
            min_moved_fraction: has_lower_bound.then(|| loads.compute_excess_fraction(self.peak)),
            lower_bounds: if has_lower_bound {
                list_lower_bounds(
                    &loads,
                    self.peak.min(search.pareto_front[search.pareto_front.len() - 1].peak),
                )
            } else {
                Vec::new()
            },
            spec: scheme.spec.to_string(),
            keys: KeysId::from_keys(keys),
            caveats,
            notes: real_cluster::collect_notes(scheme, None, initial_placement),
        })
    }
}

/// Returns the minimum remapped fraction for evenly spaced peaks, from that of `loads` to `min_peak`.
fn list_lower_bounds(loads: &Loads, min_peak: f64) -> Vec<TradeOff> {
    let peak_range = loads.peak_to_mean() - min_peak;
    let build_row = |index: usize| {
        let peak = loads.peak_to_mean() - peak_range * index as f64 / MAX_TRADE_OFF_ROWS as f64;
        TradeOff { peak_to_mean: peak, moved_fraction: loads.compute_excess_fraction(peak) }
    };
    (0..=MAX_TRADE_OFF_ROWS).filter(|_| peak_range > 0.0).map(build_row).collect()
}

/// Returns both ends of the Pareto front, the point at `selected_peak`, and points with about
/// evenly spaced peaks.
fn select_trade_offs(search: &WeightSearch, selected_peak: f64) -> Vec<TradeOff> {
    let (first_trial, last_trial) =
        (&search.pareto_front[0], &search.pareto_front[search.pareto_front.len() - 1]);
    let min_peak_gap = (first_trial.peak - last_trial.peak) / MAX_TRADE_OFF_ROWS as f64;
    let mut rows: Vec<TradeOff> = Vec::new();
    for trial in &search.pareto_front {
        if rows.last().is_none_or(|row| row.peak_to_mean - trial.peak >= min_peak_gap)
            || [selected_peak, last_trial.peak].contains(&trial.peak)
        {
            rows.push(TradeOff { peak_to_mean: trial.peak, moved_fraction: trial.moved_fraction });
        }
    }
    rows
}
