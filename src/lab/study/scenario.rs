//! Scenarios: alternative assumptions for the settings that a study's inputs leave unspecified.
//!
//! A study lists its scheme scenarios with [`list_scheme_scenarios`], evaluates them with
//! [`run_scenarios`], and passes the results to `Thresholds::find_breaches` and [`collect_caveats`].

use std::fmt;
use std::sync::Arc;

use super::caveat::{Caveat, KeySample, find_key_samples};
use super::log::LogFit;
use super::snapshot::Snapshot;
use super::thresholds::exceeds_limit;
use crate::catalog::{self, NamedScheme};
use crate::hashing::hash::Hash;
use crate::hashing::placement::Placement;
use crate::hashing::scheme::REPLICAS;
use crate::hashing::scheme::down::{DOWN, KeepDownNodes};
use crate::lab::keys::Keys;
use crate::lab::metrics::Loads;
use crate::lab::system::find_hooks;
use crate::util::error::Result;

/// The assumptions in which an evaluation differs from that of a study's result tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scenario {
    /// An option that the real system's config does not specify, and its assumed value.
    pub system_option: Option<(&'static str, &'static str)>,
    /// Whether down nodes keep their keys, under a textbook scheme without the option `down`.
    pub keeps_down_nodes: bool,
    /// The sample that replaces the default keys.
    pub keys: Option<KeySample>,
    /// Whether capacities follow the weights before the change.
    pub uses_old_weights: bool,
    /// Whether the load is observed, in a log or in counts, and not predicted.
    pub is_observed: bool,
}

/// The metrics that thresholds apply to. A metric is `None` if the scenario does not measure it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ScenarioMetrics {
    /// The peak-to-mean load, or NaN if no load reaches a live node.
    pub peak_to_mean: Option<f64>,
    /// The coefficient of variation of the load.
    pub load_cv: Option<f64>,
    /// The largest ratio of a node's load to its fair load before the change or failure.
    pub peak_to_first: Option<f64>,
    /// The remapped fraction of the load.
    pub moved_fraction: Option<f64>,
    /// In a plan, the step with the highest origin load, and that load divided by its baseline.
    pub worst_origin_load: Option<(u32, f64)>,
    /// In a replay, the lowest hit ratio.
    pub hit_ratio: Option<f64>,
    /// The fraction of the load whose keys have no live replica.
    pub unserved_fraction: f64,
    /// The fraction of the load whose keys have no live majority of replicas.
    pub no_quorum_fraction: f64,
    /// The number of replicas per key.
    pub replica_count: usize,
}

/// A scenario and its metrics.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScenarioResult {
    /// The assumptions.
    pub scenario: Scenario,
    /// The metrics under those assumptions.
    pub metrics: ScenarioMetrics,
}

/// The metrics of one scenario, and the further scenarios that its evaluation revealed.
#[derive(Default)]
pub(super) struct Evaluation {
    pub metrics: ScenarioMetrics,
    /// The peak-to-mean load under `Scenario::uses_old_weights`, or `None` if that does not apply.
    pub peak_by_old_weights: Option<f64>,
    /// The result of `caveat::find_key_samples`. Empty if the user specified keys.
    pub key_samples: Vec<KeySample>,
}

impl From<ScenarioMetrics> for Evaluation {
    fn from(metrics: ScenarioMetrics) -> Self {
        Self { metrics, ..Self::default() }
    }
}

impl Evaluation {
    pub fn from_snapshot(snapshot: &Snapshot) -> Self {
        ScenarioMetrics::from_snapshot(snapshot).into()
    }

    /// Adds the samples on which the loads of `placement` differ from `loads`, its loads on
    /// `default_keys`.
    pub fn add_key_samples(
        &mut self,
        placement: &Placement,
        default_keys: &Keys,
        loads: &Loads,
    ) -> Result<()> {
        for result in find_key_samples(placement, default_keys, loads)? {
            if !self.key_samples.contains(&result.sample) {
                self.key_samples.push(result.sample);
            }
        }
        Ok(())
    }
}

impl ScenarioResult {
    /// Returns the observed scenario with `shares` as the node loads, or `None` if every live
    /// node's share is 0. `loads` supplies the fair shares.
    pub(super) fn from_observed_shares(shares: &[f64], loads: &Loads) -> Option<Self> {
        let observed_loads = loads.with_loads(shares.to_vec());
        let peak = Some(observed_loads.peak_to_mean()).filter(|peak| !peak.is_nan())?;
        let metrics = ScenarioMetrics {
            peak_to_mean: Some(peak),
            load_cv: Some(observed_loads.compute_rms_deviation(|_| 1.0)),
            ..ScenarioMetrics::default()
        };
        Some(Self { scenario: Scenario::OBSERVED, metrics })
    }
}

impl Scenario {
    /// The scenario of the result tables.
    pub const DEFAULT: Self = Self {
        system_option: None,
        keeps_down_nodes: false,
        keys: None,
        uses_old_weights: false,
        is_observed: false,
    };
    pub(crate) const MIXED_IDS: Self =
        Self { system_option: Some(("mixed-ids", "true")), ..Self::DEFAULT };
    pub(crate) const OLD_WEIGHTS: Self = Self { uses_old_weights: true, ..Self::DEFAULT };
    pub(crate) const OBSERVED: Self = Self { is_observed: true, ..Self::DEFAULT };

    /// Returns `scheme` with this scenario's values for the options that `scheme` does not set.
    pub(super) fn apply_to(self, scheme: &NamedScheme) -> Result<NamedScheme> {
        let is_open = |scenario: &Self| scenario.system_option == self.system_option;
        if let Some((option, value)) = self.system_option
            && list_alternatives(&[scheme]).iter().any(is_open)
        {
            return NamedScheme::from_spec(scheme.spec.clone().with(option, value));
        }
        if self.keeps_down_nodes && is_down_option_open(scheme) {
            // Wrapping, unlike rebuilding from `spec`, preserves a custom hash function.
            return Ok(NamedScheme {
                spec: scheme.spec.clone().with(DOWN.name, "keep"),
                scheme: Arc::new(KeepDownNodes(scheme.scheme.clone())),
            });
        }
        Ok(scheme.clone())
    }

    pub(super) fn with_keys(self, sample: KeySample) -> Self {
        Self { keys: Some(sample), ..self }
    }

    /// Returns whether this is a scenario that the public `mixed_ids` fields describe.
    pub(super) fn is_mixed_ids(self) -> bool {
        self.system_option == Self::MIXED_IDS.system_option
    }

    /// Returns whether `other` makes every assumption of `self`, and at least one more.
    pub(super) fn is_simpler_than(self, other: Self) -> bool {
        self != other
            && self.system_option.is_none_or(|_| self.system_option == other.system_option)
            && self.keys.is_none_or(|_| self.keys == other.keys)
            && (!self.keeps_down_nodes || other.keeps_down_nodes)
            && (!self.uses_old_weights || other.uses_old_weights)
            && (!self.is_observed || other.is_observed)
    }
}

/// Formats the identifier that CSV and JSON use, such as `default` or `down=keep, keys=user:{i}`.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        parts.extend(self.system_option.map(|(option, value)| format!("{option}={value}")));
        parts.extend(self.keeps_down_nodes.then(|| "down=keep".into()));
        parts.extend(
            self.keys.map(|sample| format!("keys={}", sample.template.unwrap_or("mixed-lengths"))),
        );
        parts.extend(self.uses_old_weights.then(|| "capacity=old-weights".into()));
        parts.extend(self.is_observed.then(|| "observed".into()));
        f.write_str(&if parts.is_empty() { "default".into() } else { parts.join(", ") })
    }
}

impl ScenarioMetrics {
    pub(crate) fn from_snapshot(snapshot: &Snapshot) -> Self {
        let rejected_fraction = match find_hooks(snapshot.spec.catalog_name()).rejects_unplaced_keys
        {
            true => snapshot.evenness.unplaced_fraction,
            false => 0.0,
        };
        Self {
            peak_to_mean: Some(snapshot.evenness.peak_to_mean),
            load_cv: Some(snapshot.evenness.load_cv),
            unserved_fraction: snapshot.unserved_fraction + rejected_fraction,
            no_quorum_fraction: snapshot.no_quorum_fraction,
            replica_count: snapshot.replicas,
            ..Self::default()
        }
    }

    /// Returns whether any metric is worse than in `other`.
    fn is_worse_than(&self, other: &Self) -> bool {
        let list_costs = |metrics: &Self| {
            [
                metrics.peak_to_mean,
                metrics.peak_to_first,
                metrics.moved_fraction,
                metrics.worst_origin_load.map(|(_, multiple)| multiple),
                metrics.hit_ratio.map(|hit_ratio| 1.0 - hit_ratio),
                Some(metrics.unserved_fraction),
                Some(metrics.no_quorum_fraction),
            ]
        };
        let cost_pairs = list_costs(self).into_iter().zip(list_costs(other));
        cost_pairs
            .filter_map(|(cost, other_cost)| cost.zip(other_cost))
            .any(|(cost, other_cost)| !other_cost.is_nan() && exceeds_limit(cost, other_cost))
    }
}

/// Lists the non-default scenarios for the system options that none of `schemes` specifies.
pub(super) fn list_alternatives(schemes: &[&NamedScheme]) -> Vec<Scenario> {
    let mut scenarios = Vec::new();
    for scheme in schemes {
        let hooks = find_hooks(scheme.spec.catalog_name());
        for (option, value) in (hooks.list_scenarios)(&scheme.spec) {
            // If only one of `schemes` sets `option`, that difference is the change under study.
            let is_specified =
                schemes.iter().any(|compared_scheme| compared_scheme.spec.option(option).is_some());
            let scenario = Scenario { system_option: Some((option, value)), ..Scenario::DEFAULT };
            if !is_specified && !scenarios.contains(&scenario) {
                scenarios.push(scenario);
            }
        }
    }
    scenarios
}

/// Returns whether `scheme` may have replicas, and has the option `down` but does not set it.
fn is_down_option_open(scheme: &NamedScheme) -> bool {
    let Ok(entry) = catalog::entry(scheme.spec.catalog_name()) else { return false };
    let default_replicas = entry.find_option(REPLICAS.name).map(|option| option.default);
    let replicas = scheme.spec.option(REPLICAS.name).or(default_replicas).unwrap_or("1");
    entry.find_option(DOWN.name).is_some()
        && scheme.spec.option(DOWN.name).is_none()
        && replicas.trim().parse() != Ok(1)
}

/// Lists the non-default scenarios that change a scheme: `list_alternatives`, and `down=keep` if
/// `has_down_nodes` at any point of the study.
pub(super) fn list_scheme_scenarios(
    schemes: &[&NamedScheme],
    has_down_nodes: bool,
) -> Vec<Scenario> {
    let mut scenarios = list_alternatives(schemes);
    if has_down_nodes && schemes.iter().any(|scheme| is_down_option_open(scheme)) {
        scenarios.push(Scenario { keeps_down_nodes: true, ..Scenario::DEFAULT });
    }
    scenarios
}

/// Returns the results of the default scenario, of `alternatives`, and of their combinations with
/// the key samples and old weights that each [`Evaluation`] reports. The first result is that of
/// `default_evaluation`; `evaluate` computes the others.
pub(super) fn run_scenarios(
    default_evaluation: Evaluation,
    alternatives: &[Scenario],
    mut evaluate: impl FnMut(Scenario) -> Result<Evaluation>,
) -> Result<Vec<ScenarioResult>> {
    let mut evaluations = vec![(Scenario::DEFAULT, default_evaluation)];
    for &scenario in alternatives {
        let evaluation = evaluate(scenario)?;
        // The `replica_count` of `spread` depends on the zones, so check it after evaluation.
        if !scenario.keeps_down_nodes || evaluation.metrics.replica_count > 1 {
            evaluations.push((scenario, evaluation));
        }
    }
    for index in 0..evaluations.len() {
        for sample in std::mem::take(&mut evaluations[index].1.key_samples) {
            let scenario = evaluations[index].0.with_keys(sample);
            evaluations.push((scenario, evaluate(scenario)?));
        }
    }
    let mut results = Vec::new();
    for (scenario, Evaluation { metrics, peak_by_old_weights, .. }) in evaluations {
        results.push(ScenarioResult { scenario, metrics });
        if peak_by_old_weights.is_some() {
            results.push(ScenarioResult {
                scenario: Scenario { uses_old_weights: true, ..scenario },
                metrics: ScenarioMetrics {
                    peak_to_mean: peak_by_old_weights,
                    load_cv: None,
                    ..metrics
                },
            });
        }
    }
    Ok(results)
}

/// Returns the `results` that `log` does not rule out.
pub(super) fn select_open_results(
    results: &[ScenarioResult],
    log: Option<&LogFit>,
) -> Vec<ScenarioResult> {
    let is_open = |result: &&ScenarioResult| {
        let system_scenario =
            Scenario { system_option: result.scenario.system_option, ..Scenario::DEFAULT };
        result.scenario.is_observed || !log.is_some_and(|log| log.rules_out(system_scenario))
    };
    results.iter().filter(is_open).copied().collect()
}

/// Returns a caveat for each open scenario that changes the metrics. `hash` names the key hash.
pub(super) fn collect_caveats(
    results: &[ScenarioResult],
    log: Option<&LogFit>,
    hash: &Hash,
) -> Vec<Caveat> {
    let baseline = results[0].metrics;
    let open_results = select_open_results(results, log);
    let changes_answer = |ScenarioResult { scenario, metrics }: &&ScenarioResult| {
        let mut simpler_results = open_results.iter().filter(|other| {
            other.scenario != Scenario::DEFAULT && other.scenario.is_simpler_than(*scenario)
        });
        // If two scenarios differ only in `keys`, report only the higher `peak_to_mean`.
        let has_worse_sample = open_results.iter().any(|other| {
            scenario.keys.is_some_and(|sample| other.scenario.with_keys(sample) == *scenario)
                && other.scenario.keys.is_some()
                && other.metrics.peak_to_mean > metrics.peak_to_mean
        });
        !scenario.is_observed
            && (metrics.is_worse_than(&baseline) || baseline.is_worse_than(metrics))
            && simpler_results.all(|other| metrics.is_worse_than(&other.metrics))
            && !has_worse_sample
    };
    let build_caveat = |result: &ScenarioResult| Caveat::Scenario {
        result: *result,
        baseline,
        hash: hash.to_string(),
    };
    open_results.iter().filter(changes_answer).map(build_caveat).collect()
}
