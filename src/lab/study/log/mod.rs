//! Validation of a placement against the servers recorded in an access log.

mod best_fit;
mod confusion_matrix;

pub use best_fit::BestFitConfig;

use self::best_fit::RequestSample;
use self::confusion_matrix::ConfusionMatrix;
use super::Context;
use super::scenario::{self, Scenario};
use crate::catalog::NamedScheme;
use crate::hashing::placement::Placement;
use crate::lab::keys::file::KeyBatch;
use crate::lab::keys::{KeySource, Keys, LoadOptions};
use crate::util::error::Result;

/// The minimum `agreement` for `LogFit::is_good`. It is below 1 because server failures and config
/// reloads make even a correct model mispredict some requests.
const GOOD_AGREEMENT: f64 = 0.99;
/// The minimum agreement for a scenario to become the `confirmed_scenario`.
const DECISIVE_AGREEMENT: f64 = 0.9;

/// The agreement of a placement with an access log.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogFit {
    /// The number of proxied requests.
    pub request_count: u64,
    /// The number of requests that were excluded because they were logged without a complete URL.
    pub missing_target_count: u64,
    /// The number of requests that were not proxied to this upstream pool.
    pub other_pool_count: u64,
    /// The number of requests that HAProxy redispatched, whose first server is not logged.
    pub redispatch_count: u64,
    /// The fraction of the requests that went to the predicted server, excluding redispatched ones.
    pub agreement: f64,
    /// The agreement in each scenario other than the default.
    pub(crate) scenario_agreements: Vec<(Scenario, f64)>,
    /// The scenario that the log confirms, or `None` if the log is inconclusive.
    pub(crate) confirmed_scenario: Option<Scenario>,
    /// Each node's share of the requests.
    pub shares: Vec<f64>,
    /// The number of logged servers that are not in the cluster. Their names are not kept, since a
    /// result must contain no text from a log.
    pub unknown_server_count: usize,
    /// The fraction of the requests that went to servers that are not in the cluster.
    pub unknown_server_share: f64,
    /// Whether logged addresses were matched to host names by inference from the predictions.
    pub has_inferred_hosts: bool,
    /// The configuration with the highest agreement, if `agreement` is low and can be improved.
    pub best_fit: Option<BestFitConfig>,
}

impl LogFit {
    /// Returns whether `agreement` is at least 99%.
    pub fn is_good(&self) -> bool {
        self.agreement >= GOOD_AGREEMENT
    }

    /// Returns whether `confirmed_scenario` is set and differs from `scenario`.
    pub(super) fn rules_out(&self, scenario: Scenario) -> bool {
        self.confirmed_scenario.is_some_and(|confirmed_scenario| confirmed_scenario != scenario)
    }

    pub(super) fn get_agreement(&self, scenario: Scenario) -> Option<f64> {
        let entry = self.scenario_agreements.iter().find(|(candidate, _)| *candidate == scenario);
        entry.map(|&(_, agreement)| agreement)
    }
}

/// Returns the scenario with the highest agreement, if that agreement is at least
/// `DECISIVE_AGREEMENT` and not tied.
fn find_confirmed_scenario(
    default_agreement: f64,
    alternatives: &[(Scenario, f64)],
) -> Option<Scenario> {
    let mut ranked_scenarios = [&[(Scenario::DEFAULT, default_agreement)], alternatives].concat();
    ranked_scenarios.sort_by(|a, b| b.1.total_cmp(&a.1));
    let [(scenario, highest_agreement), (_, second_agreement), ..] = ranked_scenarios[..] else {
        return None;
    };
    (highest_agreement >= DECISIVE_AGREEMENT && highest_agreement > second_agreement)
        .then_some(scenario)
}

/// Loads the keys of `source`. If it is an access log that records servers, also compares
/// `placement` with it.
pub(super) fn load_keys_and_compare_log(
    source: &KeySource,
    load_options: &LoadOptions,
    scheme: &NamedScheme,
    placement: &Placement,
    context: Context,
) -> Result<(Keys, Option<LogFit>)> {
    let log = match source {
        KeySource::Files(files) if files.format.is_some_and(|format| format.is_log()) => &files.log,
        _ => return Ok((context.load_keys(source, load_options)?, None)),
    };
    let cluster = placement.cluster();
    let mut matrix = ConfusionMatrix::default();
    let mut alternatives = Vec::new();
    for scenario in scenario::list_alternatives(&[scheme]) {
        let placement = scenario.apply_to(scheme)?.scheme.place(cluster)?;
        alternatives.push((scenario, placement, ConfusionMatrix::default()));
    }
    let mut sample = RequestSample::default();
    let (mut missing_target_count, mut other_pool_count) = (0, 0);
    let mut on_batch = |batch: &KeyBatch| {
        missing_target_count += batch.requests.missing_target_count;
        other_pool_count += batch.requests.outside_pool_count;
        let keys = batch.requests.extract_keys(log.field);
        let (keys, servers) = (keys.texts(), batch.requests.servers.texts());
        // With bounded loads, a key's node is unknown until all keys have been read.
        if placement.depends_on_order() {
            return Ok(());
        }
        matrix.record_redispatches(batch.requests.redispatch_servers.texts());
        if servers.is_empty() {
            return Ok(());
        }
        sample.add_requests(&batch.requests);
        for (_, placement, matrix) in &mut alternatives {
            matrix.record_requests(placement, keys, servers)?;
        }
        matrix.record_requests(placement, keys, servers)
    };
    let keys = context.load_keys_with_callback(source, load_options, &mut on_batch)?;
    if matrix.count_requests() == 0 {
        return Ok((keys, None));
    }

    let comparison = matrix.compute_agreement(cluster);
    let scenario_agreements: Vec<_> = alternatives
        .iter()
        .map(|(scenario, _, matrix)| (*scenario, matrix.compute_agreement(cluster).agreement))
        .collect();
    let has_enough_keys = keys.key_count() >= Some(best_fit::MIN_KEYS as u64);
    let confirmed_scenario = find_confirmed_scenario(comparison.agreement, &scenario_agreements)
        .filter(|_| has_enough_keys);
    let mut fit = LogFit {
        request_count: matrix.count_requests(),
        missing_target_count,
        other_pool_count,
        redispatch_count: matrix.count_redispatches(),
        agreement: comparison.agreement,
        scenario_agreements,
        confirmed_scenario,
        shares: comparison.shares,
        unknown_server_count: comparison.unknown_server_count,
        unknown_server_share: comparison.unknown_server_share,
        has_inferred_hosts: comparison.has_inferred_hosts,
        best_fit: None,
    };
    if !fit.is_good() {
        fit.best_fit = best_fit::find_best_fit(&sample, log.field, scheme, cluster, &fit.shares);
    }
    Ok((keys, Some(fit)))
}
