//! The load on each node of a real cluster, the causes of its imbalance, and the cost of failures.

mod advice;
mod causes;
mod failure;
mod mitigations;
mod observed;
mod scenarios;
mod simulation;
mod top;

use std::sync::Arc;

pub use advice::{Advice, Cause, Diagnosis};
pub use mitigations::{Mitigation, MitigationResult};
pub(crate) use observed::FALSE_ALARM_RATE;
pub use observed::{ObservedFit, UnexplainedNode};
pub use top::TopKey;

use self::failure::FailureInputs;
use super::caveat::Caveat;
use super::log::{self, LogFit};
use super::real_cluster::{self};
use super::scenario::{self, ScenarioResult};
use super::snapshot::get_holder_name;
use super::{Breach, Context, MixedIds, Snapshot, Study, Thresholds};
use crate::catalog::NamedScheme;
use crate::hashing::cluster::{Capacity, Cluster};
use crate::hashing::placement::Placement;
use crate::lab::keys::{KeySource, Keys, WeightConcentration};
use crate::lab::metrics::{Availability, Evenness, Loads, MINOR_LOSS_FRACTION};
use crate::util::error::{Result, bail};
use crate::util::parse::unknown_name_error;

/// Measures the load balance of a cluster and attributes the imbalance to its causes.
#[derive(Clone, Debug)]
pub struct Balance {
    /// The placement scheme.
    pub scheme: NamedScheme,
    /// The cluster to analyse.
    pub cluster: Cluster,
    /// Overrides of the nodes' capacities.
    pub capacities: Vec<Capacity>,
    /// The key source. If `None`, exact shares where supported, and otherwise generated keys.
    pub keys: Option<KeySource>,
    /// The number of heaviest keys and hash tags to list.
    pub top: usize,
    /// The node whose `top` keys and hash tags are listed. If `None`, all nodes.
    pub top_of: Option<String>,
    /// The thresholds that the cluster must meet.
    pub thresholds: Thresholds,
}

/// The result of [`Balance`]. The squared CV components sum to about `load_cv` squared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BalanceOutcome {
    /// The load on the cluster.
    pub cluster: Snapshot,
    /// The component of `load_cv` due to the scheme's unequal shares of the key space.
    pub placement_cv: f64,
    /// The component of `load_cv` due to sampling noise (a small key count) or key skew.
    #[doc(alias = "sampling_noise_cv")]
    pub chance_cv: f64,
    /// The component of `load_cv` due to poor hash distribution of keys or points, or `None` if not
    /// measured.
    pub hash_cv: Option<f64>,
    /// With replicas, the component of `load_cv` due to zones of unequal size.
    pub zone_cv: Option<f64>,
    /// The cause with the largest component of `load_cv`.
    pub main_cause: Cause,
    /// The diagnosis, and the simulated mitigations.
    pub advice: Advice,
    /// The worst single-machine failure, ranked by unserved load and then by peak-to-mean load.
    /// Holds the name of the machine's first node.
    #[doc(alias = "worst_failure")]
    pub worst_to_lose: Option<Arc<str>>,
    /// The peak-to-mean load after `worst_to_lose` fails.
    pub peak_after_loss: Option<f64>,
    /// Over all evaluated failures, the largest ratio of a survivor's load to its fair load before
    /// the failure. If a down node keeps its keys, the larger of that while down and once removed.
    pub peak_to_first_after_loss: Option<f64>,
    /// If a down node keeps its keys, the same ratio before the failed machine is removed.
    pub peak_to_first_while_down: Option<f64>,
    /// The failure that causes `peak_to_first_after_loss`. It can differ from `worst_to_lose`,
    /// for example if capacities are unequal.
    pub worst_for_survivors: Option<Arc<str>>,
    /// The fraction of the load that is unserved after `worst_to_lose` fails, if a down node
    /// retains its keys.
    pub unserved_until_removed: Option<f64>,
    /// The number of single-machine failures evaluated.
    #[doc(alias = "evaluated_failure_count")]
    pub losses_tried: usize,
    /// With replicas, the two-node failure that loses quorum on the most load. Empty if none does.
    pub worst_pair: Option<Vec<Arc<str>>>,
    /// The fraction of the load without a quorum after `worst_pair` fails.
    pub worst_pair_no_quorum: Option<f64>,
    /// The fraction of two-node failures that lose quorum on a non-zero fraction of the load.
    pub pairs_losing_quorum: Option<f64>,
    /// The fraction of two-node failures whose load without quorum exceeds 1% of
    /// `worst_pair_no_quorum`.
    pub pairs_losing_much_quorum: Option<f64>,
    /// The comparison with the counts given to [`Balance::run_with_observed`].
    pub observed_fit: Option<ObservedFit>,
    /// The fraction of an access log's proxied requests that went to the predicted server.
    pub log_agreement: Option<f64>,
    /// The comparison with the access log, if the keys come from one that names servers.
    pub log_fit: Option<LogFit>,
    /// The effect of the failure of each zone.
    pub zones: Vec<ZoneLoss>,
    /// The heaviest keys.
    pub top_keys: Vec<TopKey>,
    /// The heaviest hash tags.
    pub top_tags: Vec<TopKey>,
    /// The kind of `top_tags`, such as `hash tag` or `/24 network`. `None` if full keys are hashed.
    pub tag_kind: Option<&'static str>,
    /// The main metrics under the HAProxy releases that mix the server id.
    pub mixed_ids: Option<MixedIds>,
    /// The thresholds that are exceeded.
    pub breaches: Vec<Breach>,
    /// The metrics in each scenario, starting with the default scenario.
    pub scenarios: Vec<ScenarioResult>,
    /// Caveats on the metrics, including each scenario that changes a metric.
    pub caveats: Vec<Caveat>,
    /// Notes needed to interpret the metrics.
    pub notes: Vec<String>,
}

/// The availability immediately after a zone fails, before any keys are remapped.
#[derive(Clone, Debug)]
pub struct ZoneLoss {
    /// The zone's name.
    pub zone: Arc<str>,
    /// The zone's fraction of the load, counting every replica.
    pub share: f64,
    /// The fraction of the load whose keys have no live replica after the failure.
    pub unserved_fraction: f64,
    /// The fraction of the load whose keys have no quorum after the failure.
    pub no_quorum_fraction: f64,
}

/// A placement and its measured loads: the shared input of each part of the study.
struct BalanceContext<'a> {
    scheme: &'a NamedScheme,
    placement: &'a Placement,
    source: &'a KeySource,
    keys: &'a Keys,
    spread: WeightConcentration,
    loads: Loads,
    evenness: Evenness,
    context: Context<'a>,
}

impl Balance {
    /// Creates a study of `cluster` with the default keys.
    pub fn new(scheme: NamedScheme, cluster: Cluster) -> Self {
        Self {
            scheme,
            cluster,
            capacities: Vec::new(),
            keys: None,
            top: 0,
            top_of: None,
            thresholds: Thresholds::default(),
        }
    }

    fn resolve_top_node(&self, cluster: &Cluster) -> Result<Option<u32>> {
        let Some(name) = &self.top_of else { return Ok(None) };
        match cluster.iter().position(|node| *node.name == **name) {
            Some(index) => Ok(Some(index as u32)),
            None => Err(unknown_name_error("node", name, cluster.iter().map(|node| &*node.name))),
        }
    }
}

impl Study for Balance {
    type Outcome = BalanceOutcome;

    fn run(&self, context: Context) -> Result<BalanceOutcome> {
        self.run_with_observed(context, None)
    }
}

impl Balance {
    /// Runs the study, and compares the result with `observed_counts`: the key or request count of
    /// each node of `cluster`, in order. `thresholds` also apply to the observed load.
    pub fn run_with_observed(
        &self,
        context: Context,
        observed_counts: Option<&[f64]>,
    ) -> Result<BalanceOutcome> {
        let scheme = &self.scheme;
        let count_shares = observed_counts
            .map(|counts| observed::compute_shares(counts, self.cluster.len()))
            .transpose()?;
        Capacity::check_names(&self.capacities, &[&self.cluster])?;
        let cluster = self.cluster.with_capacities(&self.capacities)?;
        let placement = &real_cluster::build_placement(scheme, &cluster, context)?;
        let top_node = self.resolve_top_node(placement.cluster())?;

        let job = failure::build_load_job(placement, scheme);
        let source = &self.keys.clone().map_or_else(
            || real_cluster::choose_default_keys(scheme, &[&job], &self.thresholds),
            Ok,
        )?;
        let mut load_options = real_cluster::build_load_options(&[&job]);
        load_options.top_key_count = self.top;
        load_options.keep_texts = self.top > 0
            && top::needs_every_key(placement.key_map().part().can_merge_keys(), top_node);
        let (keys, log) =
            log::load_keys_and_compare_log(source, &load_options, scheme, placement, context)?;
        let keys = &keys;
        let (counts, holders) = failure::count_loads(&job, scheme, keys, context)?;
        let loads = Loads::new(placement, &counts, keys);
        let availability =
            Availability::with_holders(placement, &counts, keys, holders.as_ref(), true)?;
        let mut snapshot =
            Snapshot::new(&scheme.spec, placement, &loads, availability.current_outage(), keys)?;
        let log_shares = real_cluster::get_log_shares(log.as_ref(), source);
        if log_shares.is_some() && count_shares.is_some() {
            bail!("both the access log and the observed counts give each node's load; give one");
        }
        let observed_shares = count_shares.as_deref().or(log_shares);
        for (node, &share) in snapshot.nodes.iter_mut().zip(observed_shares.unwrap_or_default()) {
            node.observed_share = Some(share);
        }
        let concentration = keys.compute_concentration(placement.key_map())?;
        let balance = &BalanceContext {
            scheme,
            placement,
            source,
            keys,
            spread: concentration,
            loads,
            evenness: snapshot.evenness,
            context,
        };

        let observed_fit = observed_counts
            .map(|counts| observed::compare_counts(balance, counts, &mut snapshot))
            .transpose()?;
        let causes = causes::decompose_cv(balance)?;
        let advice = advice::recommend_mitigations(&causes, balance, self.keys.is_none())?;
        let hash_cv = libm::hypot(causes.key_hash, causes.point_hash);
        let has_hashed_keys = keys.key_count().is_some() && causes.dump_node_count.is_none();
        let inputs = self.build_failure_inputs(scheme, placement, keys, &balance.loads, context);
        let inputs = FailureInputs { holders: holders.as_ref(), ..inputs };
        let worst_failure = failure::find_worst_failure(&inputs, &counts, &availability)?;
        let has_pairs = placement.copies() > 1 && availability.live_machines().len() > 1;
        let worst_pair = availability.find_worst_pair();
        let pair_names = worst_pair
            .iter()
            .flat_map(|(pair, _)| pair)
            .map(|&node| get_holder_name(placement, node as usize));
        let top_lists = top::find_top_keys(balance, self.top, top_node)?;
        let mut scenarios = self.run_scenarios(balance, &snapshot, &worst_failure)?;
        scenarios.extend(
            observed_shares
                .and_then(|shares| self.evaluate_observed_shares(shares, &balance.loads)),
        );
        Ok(BalanceOutcome {
            placement_cv: causes.placement,
            chance_cv: causes.sampling_noise,
            hash_cv: (has_hashed_keys || hash_cv > 0.0).then_some(hash_cv),
            zone_cv: (placement.copies() > 1).then_some(causes.zones),
            main_cause: advice.diagnosis.to_cause(),
            advice,
            worst_to_lose: worst_failure
                .failure
                .map(|failure| get_holder_name(placement, failure.machine as usize)),
            peak_after_loss: worst_failure
                .failure
                .map(|failure| failure.peak)
                .filter(|peak| peak.is_finite()),
            peak_to_first_after_loss: worst_failure
                .for_survivors
                .map(|failure| failure.peak_to_first),
            worst_for_survivors: worst_failure
                .for_survivors
                .map(|failure| get_holder_name(placement, failure.machine as usize)),
            peak_to_first_while_down: worst_failure.peak_to_first_while_down,
            unserved_until_removed: worst_failure.unserved_fraction,
            losses_tried: worst_failure.evaluated_count,
            worst_pair: has_pairs.then(|| pair_names.collect()),
            worst_pair_no_quorum: has_pairs.then(|| {
                worst_pair.map_or(snapshot.no_quorum_fraction, |(_, no_quorum_fraction)| {
                    no_quorum_fraction
                })
            }),
            pairs_losing_quorum: has_pairs
                .then(|| availability.compute_quorum_loss_pair_fraction(0.0)),
            pairs_losing_much_quorum: worst_pair.filter(|_| has_pairs).map(
                |(_, no_quorum_fraction)| {
                    let worst_loss = no_quorum_fraction - snapshot.no_quorum_fraction;
                    availability.compute_quorum_loss_pair_fraction(MINOR_LOSS_FRACTION * worst_loss)
                },
            ),
            observed_fit,
            tag_kind: top::get_tag_kind(placement.key_map().part()),
            zones: evaluate_zone_failures(&snapshot, &availability),
            top_keys: top_lists.keys,
            top_tags: top_lists.tags,
            breaches: self.thresholds.find_breaches(&scenarios, log.as_ref())?,
            mixed_ids: MixedIds::from_results(&scenarios, log.as_ref()),
            caveats: scenario::collect_caveats(
                &scenarios,
                log.as_ref(),
                placement.key_map().hash(),
            ),
            scenarios,
            log_agreement: log.as_ref().map(|log| log.agreement),
            log_fit: log,
            notes: real_cluster::collect_notes(scheme, None, placement),
            cluster: snapshot,
        })
    }
}

fn evaluate_zone_failures(snapshot: &Snapshot, availability: &Availability) -> Vec<ZoneLoss> {
    let mut share_by_zone = foldhash::HashMap::<_, f64>::default();
    for node in &snapshot.nodes {
        *share_by_zone.entry(node.zone.as_ref()).or_default() += node.share;
    }
    let build_row = |(index, zone): (usize, &Arc<str>)| {
        let outage = availability.compute_zone_outage(index);
        ZoneLoss {
            zone: zone.clone(),
            share: share_by_zone[&Some(zone)],
            unserved_fraction: outage.unserved,
            no_quorum_fraction: outage.no_quorum,
        }
    };
    availability.zones.iter().enumerate().map(build_row).collect()
}
