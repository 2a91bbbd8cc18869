//! Search for the configuration that best fits an access log, over key fields, scheme options and
//! down servers.

use std::sync::Arc;

use foldhash::HashSet;

use super::confusion_matrix::ConfusionMatrix;

use crate::catalog::NamedScheme;
use crate::hashing::cluster::Cluster;
use crate::hashing::scheme::Spec;
use crate::lab::keys::LogField;
use crate::lab::keys::file::LoggedRequests;
use crate::lab::system::find_hooks;

const SAMPLE_REQUESTS: usize = 20_000;
/// The minimum distinct key count. Below it, a candidate config may match as a false positive.
pub(super) const MIN_KEYS: usize = 30;
/// The minimum `agreement` for a candidate config to be reported.
const MIN_AGREEMENT: f64 = 0.9;

/// The first `SAMPLE_REQUESTS` requests of a log.
#[derive(Default)]
pub(super) struct RequestSample(LoggedRequests);

impl RequestSample {
    pub fn add_requests(&mut self, requests: &LoggedRequests) {
        let remaining_capacity = SAMPLE_REQUESTS - self.0.servers.texts().len();
        for index in 0..requests.servers.texts().len().min(remaining_capacity) {
            self.0.servers.push(requests.servers.texts().get(index));
            self.0.targets.push(requests.targets.texts().get(index));
            self.0.clients.push(requests.clients.texts().get(index));
        }
    }

    /// Returns the fraction of requests that `spec` predicts when hashing `field`, or `None` if the
    /// candidate cannot be evaluated.
    fn compute_agreement(&self, field: LogField, spec: &Spec, cluster: &Cluster) -> Option<f64> {
        let keys = self.0.extract_keys(field);
        if keys.texts().iter().collect::<HashSet<_>>().len() < MIN_KEYS {
            return None;
        }
        let placement = NamedScheme::from_spec(spec.clone()).ok()?.scheme.place(cluster).ok()?;
        let mut matrix = ConfusionMatrix::default();
        matrix.record_requests(&placement, keys.texts(), self.0.servers.texts()).ok()?;
        Some(matrix.compute_agreement(cluster).agreement)
    }
}

/// The differences between the best-fitting candidate and the user's config.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BestFitConfig {
    /// The log field to hash, if it differs.
    pub field: Option<LogField>,
    /// The scheme's name, with the options that differ.
    pub scheme: Option<Spec>,
    /// The nodes that appear to have been down.
    pub down_nodes: Vec<Arc<str>>,
    /// The fraction of the requests whose server the candidate predicts.
    pub agreement: f64,
    /// The number of requests that the candidate was evaluated on.
    pub request_count: usize,
}

/// Returns the candidate that best fits `sample`. `shares` holds each node's fraction of the
/// requests in the whole log. Ties resolve to the earlier, simpler candidate.
pub(super) fn find_best_fit(
    sample: &RequestSample,
    configured_field: LogField,
    scheme: &NamedScheme,
    cluster: &Cluster,
    shares: &[f64],
) -> Option<BestFitConfig> {
    let system = scheme.spec.catalog_name();
    let candidates = &find_hooks(system).log_candidates;
    let idle_nodes = cluster.live().filter(|&(index, _)| shares[index as usize] == 0.0);
    let idle_nodes: Vec<_> = idle_nodes.map(|(_, node)| node.name.clone()).collect();
    let mut cluster_states = vec![(Vec::new(), cluster.clone())];
    if !idle_nodes.is_empty() {
        let degraded_cluster =
            cluster.map_nodes(|index, node| node.down |= shares[index] == 0.0).ok()?;
        cluster_states.push((idle_nodes, degraded_cluster));
    }

    // A candidate must at least halve the misprediction rate, `1 - baseline_agreement`.
    let baseline_agreement =
        sample.compute_agreement(configured_field, &scheme.spec, cluster).unwrap_or(0.0);
    let mut best_agreement = MIN_AGREEMENT.max((1.0 + baseline_agreement) / 2.0);
    let mut best_fit = None;
    for (down_nodes, cluster) in &cluster_states {
        for &(field, key_options) in [(configured_field, &[][..])].iter().chain(candidates.keys) {
            for scheme_options in candidates.methods {
                let overrides =
                    collect_overrides(scheme, key_options.iter().chain(*scheme_options));
                let spec = scheme.spec.clone().overridden_by(&overrides);
                let Some(agreement) = sample.compute_agreement(field, &spec, cluster) else {
                    continue;
                };
                if agreement > best_agreement {
                    best_agreement = agreement;
                    best_fit = Some(BestFitConfig {
                        field: (field != configured_field).then_some(field),
                        scheme: (overrides != Spec::named(system)).then_some(overrides),
                        down_nodes: down_nodes.clone(),
                        agreement,
                        request_count: sample.0.servers.texts().len(),
                    });
                }
            }
        }
    }
    best_fit
}

fn collect_overrides<'a>(
    scheme: &NamedScheme,
    options: impl Iterator<Item = &'a (&'a str, &'a str)>,
) -> Spec {
    let entry = crate::catalog::entry(scheme.spec.catalog_name()).ok();
    let mut overrides = Spec::named(&scheme.spec.name);
    for &(option, value) in options {
        let default_value = entry
            .and_then(|entry| entry.find_option(option))
            .map(|option_spec| option_spec.default);
        if scheme.spec.option(option).or(default_value) != Some(value) {
            overrides = overrides.with(option, value);
        }
    }
    overrides
}
