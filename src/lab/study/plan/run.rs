//! Runs a plan: opens its keys, selects the best candidate, and builds the outcome.

use super::alternatives;
use super::bounds::PlanBounds;
use super::outcome::{PlanOutcome, find_worst_step};
use super::rollout::Rollout;
use super::rollout_steps::RolloutSteps;
use super::scenarios::{PlanCandidate, PlanEvaluator};
use super::search::find_best_candidate;
use super::settings::Plan;
use super::tracing::{ScenarioScheme, TraceRunner, TracedKeys};
use crate::hashing::placement::Placement;
use crate::lab::engine::Job;
use crate::lab::keys::{KeySource, LoadOptions};
use crate::lab::study::load_units::LoadUnits;
use crate::lab::study::log::{self, LogFit};
use crate::lab::study::scenario::{self, Scenario};
use crate::lab::study::{Caveat, Context, KeysId, Study, Thresholds, real_cluster};
use crate::util::error::{Result, ignore_unsupported};
use crate::util::limits;

impl Study for Plan {
    type Outcome = PlanOutcome;

    fn run(&self, context: Context) -> Result<PlanOutcome> {
        self.run_with_thresholds(context, Thresholds::default())
    }
}

impl Plan {
    /// Runs the study with further limits, which apply at every step: `max_peak`, `max_load` and
    /// `min_agreement`. If [`Plan::max_peak`] is also set, the lower `max_peak` applies.
    pub fn run_with_thresholds(
        &self,
        context: Context,
        thresholds: Thresholds,
    ) -> Result<PlanOutcome> {
        self.validate()?;
        let thresholds = Thresholds {
            max_peak: thresholds.max_peak.into_iter().chain(self.max_peak).reduce(f64::min),
            max_origin: self.max_origin(),
            ..thresholds
        };
        let bounds = self.compute_bounds()?;
        let mut schemes = vec![ScenarioScheme::new(self, Scenario::DEFAULT, &bounds)?];
        for scenario in scenario::list_scheme_scenarios(&[&self.scheme], bounds.has_down_nodes) {
            schemes.push(ScenarioScheme::new(self, scenario, &bounds)?);
        }
        let run_on_keys = |schemes: &[ScenarioScheme], keys: &TracedKeys, log: Option<&LogFit>| {
            let step_work = schemes[0].estimate_step_work(&self.rollout, &keys.keys)?;
            let runner = TraceRunner { plan: self, keys, context, step_work };
            let evaluator = PlanEvaluator { runner, schemes, thresholds, log };
            Ok(build_outcome(&evaluator, find_best_candidate(&evaluator)?))
        };
        let exact_outcome = match self.keys {
            None => ignore_unsupported(run_on_keys(&schemes, &TracedKeys::EXACT, None))?,
            Some(KeySource::Exact) => Some(run_on_keys(&schemes, &TracedKeys::EXACT, None)?),
            Some(_) => None,
        };
        if let Some(outcome) = exact_outcome {
            return Ok(outcome);
        }
        let (keys, log) =
            self.open_keys(&schemes[0].initial_placement, &bounds, &thresholds, context)?;
        if log.as_ref().is_some_and(|log| log.confirmed_scenario == Some(Scenario::DEFAULT)) {
            schemes.retain(|scheme| scheme.scenario.system_option.is_none());
        }
        run_on_keys(&schemes, &keys, log.as_ref())
    }

    /// Opens `self.keys`, or generated keys if that is `None`.
    fn open_keys(
        &self,
        placement: &Placement,
        bounds: &PlanBounds,
        thresholds: &Thresholds,
        context: Context,
    ) -> Result<(TracedKeys, Option<LogFit>)> {
        let job = Job::new(placement.clone());
        let source = match &self.keys {
            Some(source) => source.clone(),
            None => real_cluster::choose_generated_keys(&self.scheme, &[&job], thresholds, 0.0)?,
        };
        if let KeySource::Generated { count, .. } = source {
            limits::TRACKED_KEYS.check(count as f64)?;
        }
        // Some clients rehash the keys of a down node, which requires the key text.
        let load_options = LoadOptions {
            keep_texts: bounds.has_down_nodes,
            ..real_cluster::build_load_options(&[&job])
        };
        let (keys, log) = log::load_keys_and_compare_log(
            &source,
            &load_options,
            &self.scheme,
            placement,
            context,
        )?;
        Ok((TracedKeys::new(self, keys, placement)?, log))
    }
}

fn build_outcome(evaluator: &PlanEvaluator, candidate: PlanCandidate) -> PlanOutcome {
    let PlanCandidate { batch_size, wait, trace, scenarios, breaches } = candidate;
    let TraceRunner { plan, keys, .. } = evaluator.runner;
    let scheme = &evaluator.schemes[0];
    let placement = &scheme.initial_placement;
    let has_batches = !matches!(plan.rollout, Rollout::Steps(_));
    let has_open_wait =
        plan.traffic.is_some_and(|traffic| traffic.rate.is_some() && traffic.wait.is_none());
    let is_searched =
        plan.max_origin().is_some() && (has_batches && plan.batch.is_none() || has_open_wait);
    let origin = evaluator.origin_model();
    let recovery_time = origin.and_then(|origin| origin.find_recovery_time(&trace, wait));
    let unit_count = keys.units.as_ref().map_or(0, LoadUnits::len).max(placement.bytes() / 8);
    let trace_alternative = |rollout: &Rollout, batch_size, max_cold_fraction| {
        let steps = plan.build_steps(scheme, batch_size);
        evaluator.runner.trace_steps(RolloutSteps { rollout, max_cold_fraction, ..steps })
    };
    let mut caveats =
        scenario::collect_caveats(&scenarios, evaluator.log, placement.key_map().hash());
    caveats.extend(evaluator.log.cloned().map(Caveat::Log));
    PlanOutcome {
        total_moved: trace.steps.iter().map(|step| step.moved_fraction).sum(),
        net_moved: trace.net_moved,
        moved_again: trace.moved_again,
        returned: trace.returned,
        worst_peak: find_worst_step(&trace.steps, |step| step.peak_to_mean).1,
        batch: has_batches.then_some(batch_size),
        wait,
        is_found: is_searched && breaches.is_empty(),
        is_searched,
        is_timed_on_key_file: keys.bands.is_some()
            && matches!(plan.keys, Some(KeySource::Files(_))),
        recovery_time,
        max_origin: plan.max_origin(),
        spec: plan.scheme.spec.to_string(),
        replicas: placement.copies(),
        keys: KeysId::from_keys(&keys.keys),
        origin: origin
            .map(|origin| origin.compute_load_series(&trace, wait, recovery_time))
            .unwrap_or_default(),
        breaches,
        scenarios,
        alternatives: alternatives::find_alternatives(
            plan,
            &trace,
            batch_size,
            unit_count,
            trace_alternative,
        ),
        caveats,
        notes: trace.notes,
        steps: trace.steps,
    }
}
