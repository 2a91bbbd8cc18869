//! Comparison of schemes across cluster sizes, changes and key sets.

mod axes;
mod comparison;
mod noise;
mod outcome;
mod ranking;
mod sample;
mod stopping;
mod trials;

pub use axes::Sweep;
pub use comparison::Comparison;
pub use outcome::{Case, SchemeId, Skipped, SweepOutcome, SweepRow};
use rayon::prelude::*;

use self::ranking::Tiers;
use self::sample::{CaseSample, Variation};
use self::trials::TrialRunner;
use super::{Context, KeysId, Study};
use crate::catalog::NamedScheme;
use crate::hashing::hash::TrialSeed;
use crate::hashing::scheme::{CostEstimate, DependsOn};
use crate::lab::keys::{Keys, LoadOptions};
use crate::util::error::{Result, bail, ignore_unsupported};
use crate::util::grouping::collect_unique;
use crate::util::limits;

impl Study for Sweep {
    type Outcome = SweepOutcome;

    fn run(&self, context: Context) -> Result<SweepOutcome> {
        self.validate()?;
        let load_options = LoadOptions {
            maps: self.schemes.iter().map(|scheme| scheme.scheme.key_map()).collect(),
            preserve_order: self.schemes.iter().any(|scheme| scheme.scheme.needs_keys_in_order()),
            ..LoadOptions::default()
        };
        // Per key set, one sample for each scheme, size and change, in that order.
        let mut samples_by_keys = Vec::new();
        for source in &self.keys {
            let keys = context.load_keys(source, &load_options)?;
            let mut samples = self.create_samples(&keys)?;
            let runner = TrialRunner { series: &self.series, keys: &keys, context };
            let mut ranked_keys = None;
            while runner.run_round(&mut samples, &mut ranked_keys)? && self.trials.is_none() {
                let active_samples =
                    samples.par_iter_mut().filter(|sample| sample.failure.is_none());
                active_samples.for_each(|sample| sample.plan_next_round(self.precision));
            }
            samples_by_keys.push(samples.into_iter());
        }
        let mut samples = Vec::new();
        while samples_by_keys[0].len() > 0 {
            samples.extend(samples_by_keys.iter_mut().filter_map(Iterator::next));
        }
        self.build_outcome(samples, context.seed)
    }
}

impl Sweep {
    fn classify_variation(&self, scheme: &NamedScheme, keys: &Keys) -> Result<Variation> {
        let generated_keys = match keys {
            Keys::Generated(keys) if !self.same_keys => Some(keys),
            _ => None,
        };
        Ok(match (scheme.scheme.depends_on(), generated_keys) {
            (DependsOn::Names, _) if !self.series.names.varies_by_trial() => Variation::SameNames,
            (DependsOn::Names | DependsOn::Trial, _) => {
                Variation::Placement { shares_keys: generated_keys.is_some() }
            }
            (DependsOn::Order, _) if keys.key_count().is_none() => Variation::Exact,
            (DependsOn::Order, Some(keys))
                if keys.can_resample(scheme.scheme.key_map().part())? =>
            {
                Variation::Keys
            }
            (DependsOn::Order, _) => Variation::SameKeys,
        })
    }

    /// Returns an empty sample for each scheme, size and change.
    fn create_samples(&self, keys: &Keys) -> Result<Vec<CaseSample<'_>>> {
        let key_count = keys.key_count().unwrap_or(0) as f64;
        let row_count =
            self.schemes.len() * self.sizes.len() * self.changes.len() * self.keys.len();
        let mut samples = Vec::new();
        for scheme in &self.schemes {
            let key_map = scheme.scheme.key_map();
            let scheme_id = SchemeId {
                spec: scheme.spec.clone(),
                hash: key_map.hash().to_string(),
                vnodes: scheme.vnodes(),
            };
            let variation = self.classify_variation(scheme, keys)?;
            let weight_concentration = keys.compute_concentration(&key_map)?;
            let costs =
                self.sizes.par_iter().map(|&node_count| self.estimate_cost(scheme, node_count));
            for (&node_count, cost) in self.sizes.iter().zip(costs.collect::<Result<Vec<_>>>()?) {
                let regenerated_key_count =
                    if variation == Variation::Keys { key_count } else { 0.0 };
                let max_trials = stopping::compute_max_trials(
                    cost,
                    node_count,
                    key_count,
                    regenerated_key_count,
                )
                .min(limits::ROWS.max / row_count as u64);
                for &change in &self.changes {
                    let mut sample = CaseSample {
                        case: Case {
                            scheme: scheme_id.clone(),
                            nodes: node_count,
                            change,
                            keys: KeysId::from_keys(keys),
                        },
                        scheme,
                        cost,
                        variation,
                        weight_concentration,
                        max_trials,
                        target_trial_count: 1,
                        trial_values: Vec::new(),
                        point_count: None,
                        replica_count: 1,
                        failure: None,
                    };
                    if sample.has_distinct_trials() {
                        sample.target_trial_count = self
                            .trials
                            .unwrap_or(stopping::compute_initial_trial_count(max_trials));
                    }
                    samples.push(sample);
                }
            }
        }
        Ok(samples)
    }

    /// Returns the cost of one placement, or zero if `scheme` does not support the cluster. In that
    /// case the first trial returns the error.
    fn estimate_cost(&self, scheme: &NamedScheme, node_count: usize) -> Result<CostEstimate> {
        let cluster = self.series.build_cluster(node_count as u64, TrialSeed::default())?;
        let cost = ignore_unsupported(scheme.scheme.estimate_cost(&cluster))
            .map_err(|error| error.at(&scheme.spec))?;
        Ok(cost.unwrap_or(CostEstimate { entry_count: 0.0, nanos_per_key: 0.0 }))
    }

    /// Builds the outcome. `samples` must be grouped by scheme, with the same case order in each.
    fn build_outcome(&self, samples: Vec<CaseSample>, seed: u64) -> Result<SweepOutcome> {
        let tiers = self.rank_samples(&samples, seed)?;
        let has_equal_weights = collect_unique(&self.series.weights).len() <= 1;
        let build_row = |(sample, tiers): (CaseSample, Tiers)| {
            if let Some(reason) = &sample.failure {
                return rayon::iter::Either::Right(Skipped {
                    reason: reason.to_string(),
                    case: sample.case,
                });
            }
            let is_homogeneous =
                has_equal_weights && (sample.replica_count == 1 || self.series.zones.is_none());
            let mut row = sample.into_row(self.trials, self.precision, is_homogeneous);
            [row.peak_to_mean_tier, row.load_cv_tier, row.moved_fraction_tier] = tiers;
            rayon::iter::Either::Left(row)
        };
        let (rows, skipped) = samples.into_par_iter().zip(tiers).partition_map(build_row);
        let outcome = SweepOutcome { rows, skipped };
        if outcome.rows.is_empty() {
            let reasons = outcome.skipped.iter().map(|skipped_case| {
                format!("{}: {}", skipped_case.case.scheme.spec, skipped_case.reason)
            });
            bail!(
                "no combination can run. {}",
                collect_unique(&reasons.take(100).collect::<Vec<_>>()).join("; ")
            );
        }
        Ok(outcome)
    }
}
