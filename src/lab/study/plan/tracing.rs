//! The inputs of a plan's traces: a scheme with its initial placement, and a set of keys.

use super::bounds::PlanBounds;
use super::rollout::Rollout;
use super::rollout_steps::{RolloutSteps, StepState};
use super::settings::Plan;
use super::trace::{Trace, trace_plan};
use super::warmup::PopularityBands;
use crate::catalog::NamedScheme;
use crate::hashing::placement::Placement;
use crate::lab::engine::Job;
use crate::lab::keys::Keys;
use crate::lab::metrics::Loads;
use crate::lab::study::Context;
use crate::lab::study::load_units::LoadUnits;
use crate::lab::study::scenario::Scenario;
use crate::util::error::{Result, ignore_unsupported};
use crate::util::limits;

/// The plan's scheme under the options of one scenario.
pub(super) struct ScenarioScheme {
    pub scenario: Scenario,
    pub scheme: NamedScheme,
    pub initial_placement: Placement,
}

impl ScenarioScheme {
    pub fn new(plan: &Plan, scenario: Scenario, bounds: &PlanBounds) -> Result<Self> {
        let scheme = scenario.apply_to(&plan.scheme)?;
        let cluster = plan.cluster.with_capacities(&plan.capacities)?;
        let placement = scheme.scheme.place_to_grow(&cluster, bounds.max_node_count);
        let initial_placement = placement.map_err(|error| error.at(&scheme.spec))?;
        Ok(Self { scenario, scheme, initial_placement })
    }

    /// Returns the estimated time per step in nanoseconds. On a ring or in a restart, only the
    /// affected keys are visited.
    pub fn estimate_step_work(&self, rollout: &Rollout, keys: &Keys) -> Result<f64> {
        let node_count = self.initial_placement.cluster().len() as f64;
        let key_count = keys.key_count().unwrap_or(0) as f64;
        let cost = self.scheme.scheme.estimate_cost(self.initial_placement.cluster())?;
        if matches!(rollout, Rollout::Restart) {
            return Ok((200.0 * cost.entry_count.max(key_count) + key_count * cost.nanos_per_key)
                / node_count);
        }
        let nanos_per_key = match self.initial_placement.points() {
            Some(_) => 200.0 / node_count,
            None => 10.0 + cost.nanos_per_key,
        };
        Ok(20.0 * cost.entry_count + 1000.0 * node_count + key_count * nanos_per_key)
    }
}

/// A set of keys, prepared for tracing.
pub(super) struct TracedKeys {
    pub keys: Keys,
    /// `None` for exact shares, whose units depend on the steps.
    pub units: Option<LoadUnits>,
    /// `None` if the plan has no request rate.
    pub bands: Option<PopularityBands>,
}

impl TracedKeys {
    pub const EXACT: Self = Self { keys: Keys::Exact, units: None, bands: None };

    pub fn new(plan: &Plan, keys: Keys, placement: &Placement) -> Result<Self> {
        limits::TRACKED_KEYS.check(keys.key_count().unwrap_or(0) as f64)?;
        Job::new(placement.clone()).check_keys(&keys)?;
        let units = LoadUnits::from_keys(&keys, placement)?;
        let has_rate = plan.traffic.is_some_and(|traffic| traffic.rate.is_some());
        let bands = has_rate.then(|| PopularityBands::new(&units, placement.copies()));
        Ok(Self { keys, units: Some(units), bands })
    }

    pub fn count_loads(&self, placement: &Placement) -> Result<Loads> {
        let counts = Job::new(placement.clone()).count(&self.keys)?;
        Ok(Loads::new(placement, &counts, &self.keys))
    }
}

impl Plan {
    /// Returns all steps of the plan's rollout under `scheme`.
    pub(super) fn build_steps<'a>(
        &'a self,
        scheme: &'a ScenarioScheme,
        batch_size: usize,
    ) -> RolloutSteps<'a> {
        RolloutSteps {
            scheme: &scheme.scheme,
            initial_placement: &scheme.initial_placement,
            rollout: &self.rollout,
            batch_size,
            max_step_count: usize::MAX,
            max_cold_fraction: f64::INFINITY,
            capacities: &self.capacities,
        }
    }
}

/// Traces rollouts of one plan on one set of keys, and reports the progress.
#[derive(Clone, Copy)]
pub(super) struct TraceRunner<'a> {
    pub plan: &'a Plan,
    pub keys: &'a TracedKeys,
    pub context: Context<'a>,
    /// The result of [`ScenarioScheme::estimate_step_work`].
    pub step_work: f64,
}

impl TraceRunner<'_> {
    pub fn trace_steps(self, steps: RolloutSteps) -> Result<Trace> {
        self.trace_and_visit(steps, &mut |_| Ok(()))
    }

    /// Like `trace_steps`, and calls `visit` with the state after each step. If the trace restarts,
    /// `visit` is called again for the same steps.
    pub fn trace_and_visit(
        self,
        steps: RolloutSteps,
        visit: &mut dyn FnMut(&StepState) -> Result<()>,
    ) -> Result<Trace> {
        let TracedKeys { keys, units, bands } = self.keys;
        let cluster = &self.plan.cluster;
        let mut trace_units = |units: &LoadUnits| {
            trace_plan(steps, cluster, (keys, units), bands.as_ref(), &mut |state| {
                self.context.progress.advance(self.step_work);
                visit(state)
            })
        };
        if let Some(units) = units {
            return trace_units(units);
        }
        if let Some(units) = steps.guess_exact_units()
            && let Some(trace) = ignore_unsupported(trace_units(&units))?
        {
            return Ok(trace);
        }
        trace_units(&steps.build_exact_units(cluster)?)
    }
}
