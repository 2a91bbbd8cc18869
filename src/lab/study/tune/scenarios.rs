//! Checks tuned weights in every open scenario.

use super::Tune;
use crate::hashing::cluster::{Cluster, NodeMatching};
use crate::lab::engine::Job;
use crate::lab::keys::Keys;
use crate::lab::metrics::MovementMetrics;
use crate::lab::study::Context;
use crate::lab::study::real_cluster::MeasuredPlacement;
use crate::lab::study::scenario::{self, Evaluation, Scenario, ScenarioResult};
use crate::util::error::Result;

impl Tune {
    /// Measures the change from `old_cluster` to `new_cluster` in each scenario.
    pub(super) fn run_scenarios(
        &self,
        [old_cluster, new_cluster]: [&Cluster; 2],
        default_keys: &Keys,
        context: Context,
    ) -> Result<Vec<ScenarioResult>> {
        let evaluate = |scenario: Scenario| -> Result<Evaluation> {
            let scheme = &scenario.apply_to(&self.scheme)?;
            let before = scheme.scheme.place(old_cluster)?;
            let after = match old_cluster == new_cluster {
                true => before.clone(),
                false => scheme.scheme.place_after(&before, new_cluster)?,
            };
            let sample_keys =
                scenario.keys.map(|sample| sample.open_keys(&[&after])).transpose()?;
            let keys = sample_keys.as_ref().unwrap_or(default_keys);
            // The remapped fraction is symmetric, so one job yields both it and the new loads.
            let matching = NodeMatching::match_by_name(after.cluster(), before.cluster())
                .with_machine_ids(after.cluster(), before.cluster(), &[], false);
            let mut job = Job::new(after.clone());
            job.add_comparison(&before, &matching, false);
            let measured = MeasuredPlacement::new(&job, scheme, keys, context)?;
            let movement = MovementMetrics::from_placements(&after, &before, &matching)
                .with_counts(&measured.counts, 0);
            let uses_default_keys = self.keys.is_none() && scenario.keys.is_none();
            let mut evaluation = Evaluation::from_snapshot(&measured.snapshot);
            evaluation.metrics.moved_fraction = Some(movement.moved_fraction);
            if uses_default_keys {
                evaluation.add_key_samples(&after, keys, &measured.loads)?;
            }
            Ok(evaluation)
        };
        let has_down_nodes = old_cluster.iter().any(|node| node.down);
        let alternatives = scenario::list_scheme_scenarios(&[&self.scheme], has_down_nodes);
        scenario::run_scenarios(evaluate(Scenario::DEFAULT)?, &alternatives, evaluate)
    }
}
