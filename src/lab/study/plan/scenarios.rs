//! Evaluates one batch size in every scenario that the inputs leave open.

use super::origin::OriginModel;
use super::outcome::{PlanStep, find_worst_step};
use super::rollout::Rollout;
use super::rollout_steps::RolloutSteps;
use super::trace::Trace;
use super::tracing::{ScenarioScheme, TraceRunner, TracedKeys};
use crate::hashing::placement::Placement;
use crate::lab::study::caveat::{KeySample, find_key_samples};
use crate::lab::study::log::LogFit;
use crate::lab::study::scenario::{self, Evaluation, Scenario, ScenarioMetrics, ScenarioResult};
use crate::lab::study::{Breach, Thresholds, real_cluster};
use crate::util::error::Result;

/// Every step's placement is tested for a weak key hash while `step * node_count` is at most this
/// value. Beyond it, only power-of-two steps and the last step are tested, since consecutive
/// placements are similar.
const MAX_FULLY_TESTED_WORK: usize = 4096;

pub(super) struct PlanEvaluator<'a> {
    pub runner: TraceRunner<'a>,
    /// The scheme of each scenario, starting with the default scenario.
    pub schemes: &'a [ScenarioScheme],
    pub thresholds: Thresholds,
    pub log: Option<&'a LogFit>,
}

/// A `batch_size` with its `wait`, evaluated in all scenarios.
pub(super) struct PlanCandidate {
    pub batch_size: usize,
    pub wait: Option<f64>,
    /// The trace of the default scenario.
    pub trace: Trace,
    pub scenarios: Vec<ScenarioResult>,
    pub breaches: Vec<Breach>,
}

/// The key samples on which a rollout's loads differ from its loads on the default keys.
#[derive(Default)]
struct KeySamples {
    /// The samples whose loads differ on the initial cluster or after any step.
    all: Vec<KeySample>,
    /// The samples whose loads differ after any step.
    after_steps: Vec<KeySample>,
}

impl PlanEvaluator<'_> {
    pub fn origin_model(&self) -> Option<OriginModel<'_>> {
        let bands = self.runner.keys.bands.as_ref();
        self.runner.plan.traffic.map(|traffic| OriginModel { traffic, bands })
    }

    fn set_origin_loads(&self, trace: &mut Trace, wait: Option<f64>) {
        if let Some(origin) = self.origin_model() {
            origin.set_step_loads(trace, wait);
        }
    }

    /// Returns whether the first `step_count` steps of `batch_size` fail in the default scenario,
    /// even with the longest allowed wait.
    pub fn fails_within(&self, batch_size: usize, step_count: usize) -> bool {
        let plan = self.runner.plan;
        let steps = plan.build_steps(&self.schemes[0], batch_size);
        let find_breaches = || {
            let mut trace =
                self.runner.trace_steps(RolloutSteps { max_step_count: step_count, ..steps })?;
            self.set_origin_loads(&mut trace, plan.traffic.and_then(|traffic| traffic.wait));
            let metrics = evaluate_trace(&trace).metrics;
            let result = ScenarioResult { scenario: Scenario::DEFAULT, metrics };
            self.thresholds.find_breaches(&[result], self.log)
        };
        !find_breaches().is_ok_and(|breaches| breaches.is_empty())
    }

    pub fn evaluate_batch_size(&self, batch_size: usize) -> Result<PlanCandidate> {
        let (mut traces, mut samples) = (Vec::new(), Vec::new());
        for scheme in self.schemes {
            let (trace, key_samples) = self.trace_and_find_samples(scheme, batch_size)?;
            traces.push(trace);
            samples.push(key_samples);
        }
        // `wait` requires explicit keys, so no key sample adds a trace beyond `traces`.
        let wait = self
            .origin_model()
            .and_then(|origin| origin.traffic.wait.or_else(|| origin.find_shortest_wait(&traces)));
        traces.iter_mut().for_each(|trace| self.set_origin_loads(trace, wait));

        let evaluate = |scenario: Scenario| {
            let scheme_scenario = Scenario { keys: None, ..scenario };
            let index = self.schemes.iter().position(|scheme| scheme.scenario == scheme_scenario);
            let index = index.expect("`run_scenarios` adds only keys to the given scenarios");
            let Some(sample) = scenario.keys else {
                let key_samples = samples[index].all.clone();
                return Ok(Evaluation { key_samples, ..evaluate_trace(&traces[index]) });
            };
            let evaluation = self.evaluate_sample(&self.schemes[index], sample, batch_size)?;
            if samples[index].after_steps.contains(&sample) {
                return Ok(evaluation);
            }
            // `sample` is not in `after_steps`, so its peaks differ by sampling noise only.
            let metrics = evaluation.metrics;
            Ok(ScenarioMetrics { peak_to_mean: None, peak_to_first: None, ..metrics }.into())
        };
        let alternatives: Vec<_> = self.schemes[1..].iter().map(|scheme| scheme.scenario).collect();
        let mut scenarios =
            scenario::run_scenarios(evaluate(Scenario::DEFAULT)?, &alternatives, evaluate)?;
        let trace = traces.swap_remove(0);
        scenarios.extend(self.evaluate_observed_load(&trace)?);
        let breaches = self.thresholds.find_breaches(&scenarios, self.log)?;
        Ok(PlanCandidate { batch_size, wait, trace, scenarios, breaches })
    }

    fn trace_and_find_samples(
        &self,
        scheme: &ScenarioScheme,
        batch_size: usize,
    ) -> Result<(Trace, KeySamples)> {
        let TraceRunner { plan, keys, .. } = self.runner;
        let steps = plan.build_steps(scheme, batch_size);
        if plan.keys.is_some() {
            return Ok((self.runner.trace_steps(steps)?, KeySamples::default()));
        }
        let add_samples = |placement: &Placement, samples: &mut Vec<KeySample>| -> Result<()> {
            for result in find_key_samples(placement, &keys.keys, &keys.count_loads(placement)?)? {
                if !samples.contains(&result.sample) {
                    samples.push(result.sample);
                }
            }
            Ok(())
        };
        let mut after_steps = Vec::new();
        let mut untested_placement = None;
        let trace = self.runner.trace_and_visit(steps, &mut |state| {
            let is_tested = match plan.rollout {
                Rollout::Restart => false,
                Rollout::Steps(_) => true,
                Rollout::Replace(..) => {
                    state.step as usize * plan.cluster.len() <= MAX_FULLY_TESTED_WORK
                        || state.step.is_power_of_two()
                }
            };
            untested_placement = (!is_tested).then(|| state.placement.clone());
            if is_tested { add_samples(&state.placement, &mut after_steps) } else { Ok(()) }
        })?;
        if let Some(placement) = &untested_placement {
            add_samples(placement, &mut after_steps)?;
        }
        let mut all = after_steps.clone();
        if !matches!(plan.rollout, Rollout::Restart) {
            add_samples(&scheme.initial_placement, &mut all)?;
        }
        Ok((trace, KeySamples { all, after_steps }))
    }

    fn evaluate_sample(
        &self,
        scheme: &ScenarioScheme,
        sample: KeySample,
        batch_size: usize,
    ) -> Result<Evaluation> {
        let (plan, placement) = (self.runner.plan, &scheme.initial_placement);
        let keys = &TracedKeys::new(plan, sample.open_keys(&[placement])?, placement)?;
        let runner = TraceRunner { keys, step_work: 0.0, ..self.runner };
        let mut trace = runner.trace_steps(plan.build_steps(scheme, batch_size))?;
        self.set_origin_loads(&mut trace, None);
        Ok(evaluate_trace(&trace))
    }

    /// Returns the observed scenario, if a log gives the load on the initial cluster and some step
    /// ends on that cluster.
    fn evaluate_observed_load(&self, trace: &Trace) -> Result<Option<ScenarioResult>> {
        let TraceRunner { plan, keys, .. } = self.runner;
        let source = plan.keys.as_ref().filter(|_| trace.revisits_initial_cluster);
        let Some(shares) = source.and_then(|source| real_cluster::get_log_shares(self.log, source))
        else {
            return Ok(None);
        };
        let loads = keys.count_loads(&self.schemes[0].initial_placement)?;
        let Some(mut result) = ScenarioResult::from_observed_shares(shares, &loads) else {
            return Ok(None);
        };
        result.metrics.peak_to_first = result.metrics.peak_to_mean;
        // Warm-up depends on each key's rate on its observed server, which is not recorded.
        if let Some(traffic) = plan.traffic.filter(|traffic| traffic.rate.is_none()) {
            let step_loads = (1..).zip(&trace.restarted_nodes).map(|(step, nodes)| {
                let cold_fraction: f64 = nodes.iter().map(|&node| shares[node as usize]).sum();
                (step, traffic.compute_origin_multiple(cold_fraction))
            });
            result.metrics.worst_origin_load =
                step_loads.reduce(|worst, load| if load.1 > worst.1 { load } else { worst });
        }
        Ok(Some(result))
    }
}

/// Returns the highest value of each metric over the steps of `trace`.
fn evaluate_trace(trace: &Trace) -> Evaluation {
    let find_max = |metric: fn(&PlanStep) -> f64| find_worst_step(&trace.steps, metric).1;
    let has_origin = trace.steps.iter().any(|step| step.origin_multiple.is_some());
    let metrics = ScenarioMetrics {
        peak_to_mean: Some(find_max(|step| step.peak_to_mean)),
        peak_to_first: Some(find_max(|step| step.peak_to_first)),
        worst_origin_load: has_origin
            .then(|| find_worst_step(&trace.steps, |step| step.origin_multiple.unwrap_or(0.0))),
        unserved_fraction: find_max(|step| step.unserved_fraction),
        no_quorum_fraction: find_max(|step| step.no_quorum_fraction),
        replica_count: trace.replica_count,
        ..ScenarioMetrics::default()
    };
    Evaluation { peak_by_old_weights: trace.peak_by_old_weights, ..metrics.into() }
}
