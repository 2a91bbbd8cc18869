//! The metrics of a cluster in each open scenario.

use super::failure::{self, FailureInputs, WorstFailure};
use super::{Balance, BalanceContext};
use crate::catalog::NamedScheme;
use crate::hashing::placement::Placement;
use crate::lab::engine::Job;
use crate::lab::keys::Keys;
use crate::lab::metrics::{Availability, Loads};
use crate::lab::study::real_cluster::MeasuredPlacement;
use crate::lab::study::scenario::{self, Evaluation, Scenario, ScenarioResult};
use crate::lab::study::{Context, Snapshot};
use crate::util::error::{Result, unsupported};

impl Balance {
    pub(super) fn build_failure_inputs<'a>(
        &self,
        scheme: &'a NamedScheme,
        placement: &'a Placement,
        keys: &'a Keys,
        loads: &'a Loads,
        context: Context<'a>,
    ) -> FailureInputs<'a> {
        let is_exhaustive = self.thresholds.max_load.is_some();
        FailureInputs { scheme, placement, keys, loads, context, is_exhaustive, holders: None }
    }

    /// Evaluates every predicted scenario, reusing the given results for `Scenario::DEFAULT`.
    pub(super) fn run_scenarios(
        &self,
        balance: &BalanceContext,
        snapshot: &Snapshot,
        worst_failure: &WorstFailure,
    ) -> Result<Vec<ScenarioResult>> {
        let mut evaluation = Evaluation::from_snapshot(snapshot);
        evaluation.metrics.peak_to_first = self.get_load_to_check(worst_failure)?;
        if self.keys.is_none() {
            evaluation.add_key_samples(balance.placement, balance.keys, &balance.loads)?;
        }
        let has_down_nodes =
            self.thresholds.max_load.is_some() || self.cluster.iter().any(|node| node.down);
        let alternatives = scenario::list_scheme_scenarios(&[&self.scheme], has_down_nodes);
        scenario::run_scenarios(evaluation, &alternatives, |scenario| {
            self.evaluate_scenario(scenario, balance)
        })
    }

    /// Returns the value that `max_load` applies to. Fails if `max_load` is set and no failure can
    /// be simulated, since the threshold would then pass unchecked.
    fn get_load_to_check(&self, worst_failure: &WorstFailure) -> Result<Option<f64>> {
        let ratio = worst_failure.for_survivors.map(|failure| failure.peak_to_first);
        if let (None, Some(limit)) = (ratio, self.thresholds.max_load) {
            unsupported!(
                "`max_load` ({limit}) applies after a node fails, but no failure of this cluster can be \
                simulated under {}; use --max-peak, or `diff` with a second file",
                self.scheme.spec
            );
        }
        Ok(ratio)
    }

    fn evaluate_scenario(
        &self,
        scenario: Scenario,
        balance: &BalanceContext,
    ) -> Result<Evaluation> {
        let context = balance.context;
        let scheme = &scenario.apply_to(&self.scheme)?;
        let placement = &match scheme.spec == self.scheme.spec {
            true => balance.placement.clone(),
            false => scheme.scheme.place(&self.cluster.with_capacities(&self.capacities)?)?,
        };
        let sample_keys = scenario.keys.map(|sample| sample.open_keys(&[placement])).transpose()?;
        let keys = sample_keys.as_ref().unwrap_or(balance.keys);
        // Failure simulation is slow, so non-default scenarios run it only if `max_load` is set.
        let simulates_failures = self.thresholds.max_load.is_some();
        let job = match simulates_failures {
            true => failure::build_load_job(placement, scheme),
            false => Job::new(placement.clone()),
        };
        let MeasuredPlacement { counts, loads, snapshot } =
            MeasuredPlacement::new(&job, scheme, keys, context)?;
        let mut evaluation = Evaluation::from_snapshot(&snapshot);
        if simulates_failures {
            let availability = Availability::new(placement, &counts, keys, false)?;
            let inputs = self.build_failure_inputs(scheme, placement, keys, &loads, context);
            let worst_failure = failure::find_worst_failure(&inputs, &counts, &availability)?;
            evaluation.metrics.peak_to_first = self.get_load_to_check(&worst_failure)?;
        }
        if self.keys.is_none() && scenario.keys.is_none() {
            evaluation.add_key_samples(placement, keys, &loads)?;
        }
        Ok(evaluation)
    }

    /// Returns the observed scenario. The failure of another node cannot lower the load of the most
    /// loaded one, so the observed peak is a lower bound on `peak_to_first`.
    pub(super) fn evaluate_observed_shares(
        &self,
        shares: &[f64],
        loads: &Loads,
    ) -> Option<ScenarioResult> {
        let mut result = ScenarioResult::from_observed_shares(shares, loads)?;
        result.metrics.peak_to_first = self.thresholds.max_load.and(result.metrics.peak_to_mean);
        Some(result)
    }
}
