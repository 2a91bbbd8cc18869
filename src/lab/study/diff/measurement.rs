//! The metrics of a change in one scenario.

use super::Diff;
use super::placement_pair::PlacementPair;
use crate::catalog::NamedScheme;
use crate::lab::engine::{Job, LoadCounts};
use crate::lab::keys::Keys;
use crate::lab::metrics::{MovementMetrics, reads};
use crate::lab::study::Context;
use crate::lab::study::caveat::{KeySample, find_key_samples};
use crate::lab::study::real_cluster::MeasuredPlacement;
use crate::lab::study::scenario::{self, Evaluation, ScenarioMetrics, ScenarioResult};
use crate::util::error::Result;

/// The loads before and after a change, and the remapped load.
pub(super) struct MeasuredChange {
    pub before: MeasuredPlacement,
    pub after: MeasuredPlacement,
    pub movement: MovementMetrics,
    pub peak_to_first: f64,
    pub peak_by_old_weights: Option<f64>,
}

impl PlacementPair {
    /// Returns the job that counts `before` and the remapped load, and the job that counts `after`.
    pub fn build_jobs(&self, record_flows: bool) -> [Job; 2] {
        let mut change_job = Job::new(self.before.clone());
        change_job.add_comparison(&self.after, &self.matching, record_flows);
        [change_job, Job::new(self.after.clone())]
    }

    /// Returns the loads of `after`, from the loads and flows in `change_counts`. Returns `None`
    /// unless the flows cover all remapped load, and each node of `after` has its own machine.
    fn derive_new_counts(&self, change_counts: &LoadCounts, keys: &Keys) -> Option<LoadCounts> {
        let (old_count, new_count) = (self.before.cluster().len(), self.after.cluster().len());
        let movement = &change_counts.movements[0];
        let has_all_flows = self.before.copies() == 1
            && self.after.copies() == 1
            && movement.flows.iter().map(|flow| flow.amount).sum::<u128>() == movement.moved;
        let shares_machines =
            (0..new_count).any(|node| self.matching.get_new_machine_id(node) as usize != node);
        // Exact shares are cheap to count, and their unit depends on the key map.
        if !has_all_flows || shares_machines || keys.key_count().is_none() {
            return None;
        }
        let mut retained_loads = change_counts.loads.clone();
        let mut loads = vec![0; new_count + 1];
        for flow in &movement.flows {
            retained_loads[flow.from as usize] -= flow.amount;
            loads[flow.to as usize] += flow.amount;
        }
        loads[new_count] += retained_loads[old_count];
        for (node, &load) in
            retained_loads[..old_count].iter().enumerate().filter(|(_, load)| **load > 0)
        {
            loads[self.matching.get_old_machine_id(node)? as usize] += load;
        }
        Some(LoadCounts { loads, movements: Vec::new() })
    }
}

impl MeasuredChange {
    /// `jobs` must be the result of [`PlacementPair::build_jobs`].
    pub fn new(
        placements: &PlacementPair,
        [change_job, after_job]: &[Job; 2],
        [old_scheme, new_scheme]: [&NamedScheme; 2],
        keys: &Keys,
        context: Context,
    ) -> Result<Self> {
        let PlacementPair { before: old_placement, after: new_placement, matching } = placements;
        let (old_cluster, new_cluster) = (old_placement.cluster(), new_placement.cluster());
        let mut before = MeasuredPlacement::new(change_job, old_scheme, keys, context)?;
        let mut after = match placements.derive_new_counts(&before.counts, keys) {
            Some(counts) => {
                MeasuredPlacement::from_counts(new_placement, counts, new_scheme, keys)?
            }
            None => MeasuredPlacement::new(after_job, new_scheme, keys, context)?,
        };
        let old_reads = reads::compute_read_shares(old_placement, &before.loads, keys)?;
        let new_reads = reads::compute_read_shares(new_placement, &after.loads, keys)?;
        let served_fraction = old_reads.iter().sum();
        let old_ratios =
            reads::compute_ratios_to_first(&old_reads, &before.loads.fair_shares, served_fraction);
        let first_shares = new_cluster.compute_first_shares(old_cluster, matching);
        let new_ratios = reads::compute_ratios_to_first(&new_reads, &first_shares, served_fraction);
        for (side, ratios) in [(&mut before, &old_ratios), (&mut after, &new_ratios)] {
            for (node, &ratio) in side.snapshot.nodes.iter_mut().zip(ratios) {
                node.ratio_to_first = ratio;
            }
        }
        Ok(Self {
            movement: MovementMetrics::from_placements(old_placement, new_placement, matching)
                .with_counts(&before.counts, 0),
            peak_to_first: reads::find_max_ratio(&new_ratios),
            peak_by_old_weights: new_cluster
                .compute_shares_by_old_weights(old_cluster, matching)
                .map(|shares| after.loads.with_fair_shares(shares).peak_to_mean()),
            before,
            after,
        })
    }

    fn to_evaluation(&self) -> Evaluation {
        let metrics = ScenarioMetrics {
            peak_to_first: Some(self.peak_to_first),
            moved_fraction: Some(self.movement.moved_fraction),
            ..ScenarioMetrics::from_snapshot(&self.after.snapshot)
        };
        Evaluation { peak_by_old_weights: self.peak_by_old_weights, ..metrics.into() }
    }
}

impl Diff {
    /// Evaluates every open scenario. `change` is the measurement of `placements` on `keys`.
    pub(super) fn run_scenarios(
        &self,
        placements: &PlacementPair,
        change: &MeasuredChange,
        keys: &Keys,
        context: Context,
    ) -> Result<Vec<ScenarioResult>> {
        let schemes = [&self.scheme, self.get_target_scheme()];
        let mut nodes = placements.before.cluster().iter().chain(&**placements.after.cluster());
        let alternatives = scenario::list_scheme_scenarios(&schemes, nodes.any(|node| node.down));
        // The samples whose loads differ significantly from `change.after.loads`.
        let mut after_samples = Vec::new();
        let default_evaluation = Evaluation {
            key_samples: self.find_key_samples(placements, change, keys, &mut after_samples)?,
            ..change.to_evaluation()
        };
        scenario::run_scenarios(default_evaluation, &alternatives, |scenario| {
            let schemes = [&scenario.apply_to(schemes[0])?, &scenario.apply_to(schemes[1])?];
            let placements = &PlacementPair::new(self, schemes[0], schemes[1])?;
            let jobs = &placements.build_jobs(false);
            let Some(sample) = scenario.keys else {
                let change = MeasuredChange::new(placements, jobs, schemes, keys, context)?;
                let key_samples =
                    self.find_key_samples(placements, &change, keys, &mut after_samples)?;
                return Ok(Evaluation { key_samples, ..change.to_evaluation() });
            };
            let keys = &sample.open_keys(&[&placements.before, &placements.after])?;
            let change = MeasuredChange::new(placements, jobs, schemes, keys, context)?;
            if after_samples.contains(&sample) {
                return Ok(change.to_evaluation());
            }
            // This sample's loads differ from `change.after.loads` by sampling noise only.
            let moved_fraction = Some(change.movement.moved_fraction);
            Ok(ScenarioMetrics { moved_fraction, ..ScenarioMetrics::default() }.into())
        })
    }

    /// Returns the samples whose loads differ significantly from `change.before` or `change.after`.
    /// Appends the samples that differ from `change.after` to `after_samples`.
    fn find_key_samples(
        &self,
        placements: &PlacementPair,
        change: &MeasuredChange,
        keys: &Keys,
        after_samples: &mut Vec<KeySample>,
    ) -> Result<Vec<KeySample>> {
        if self.keys.is_some() {
            return Ok(Vec::new());
        }
        let results = find_key_samples(&placements.after, keys, &change.after.loads)?;
        let mut samples: Vec<_> = results.iter().map(|result| result.sample).collect();
        after_samples.extend(&samples);
        for result in find_key_samples(&placements.before, keys, &change.before.loads)? {
            if !samples.contains(&result.sample) {
                samples.push(result.sample);
            }
        }
        // Either placement may reject a sample, for example if its scheme hashes IP addresses.
        let sides = [&placements.before, &placements.after];
        samples.retain(|sample| sides.iter().all(|side| sample.is_accepted_by(side)));
        Ok(samples)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hashing::cluster::{Edit, NodeMatching};
    use crate::test_support::{build_cluster, build_placement, generate_keys};

    #[test]
    fn loads_derived_from_flows_equal_a_recount() {
        let cluster = build_cluster(7);
        let edits = [Edit::Remove(cluster[1].name.to_string()), Edit::Add("new".into(), None)];
        let new_cluster = cluster.edited(&edits).unwrap();
        let keys = generate_keys("user:{i}", 3000, "zipf:0.7");
        for [old_spec, new_spec] in
            [["rendezvous"; 2], ["ring"; 2], ["jump"; 2], ["modulo"; 2], ["ketama", "go-redis"]]
        {
            let placements = PlacementPair {
                before: build_placement(old_spec, &cluster),
                after: build_placement(new_spec, &new_cluster),
                matching: NodeMatching::match_by_name(&cluster, &new_cluster),
            };
            for record_flows in [true, false] {
                let [change_counts, new_counts] =
                    placements.build_jobs(record_flows).map(|job| job.count(&keys).unwrap());
                let expected = record_flows.then_some(new_counts);
                assert_eq!(
                    placements.derive_new_counts(&change_counts, &keys),
                    expected,
                    "{new_spec}"
                );
            }
        }
    }
}
