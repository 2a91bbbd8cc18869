//! Helpers for the studies of a real cluster: default keys, placement and load counting.

use super::{Context, LogFit, Snapshot, Thresholds};
use crate::catalog::NamedScheme;
use crate::hashing::cluster::Cluster;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::Placement;
use crate::hashing::scheme::CostEstimate;
use crate::hashing::template::Template;
use crate::lab::engine::{Job, JobCost, KeyHolders, LoadCounts};
use crate::lab::keys::{DEFAULT_TEMPLATE, KeySource, Keys, LoadOptions, Popularity};
use crate::lab::metrics::{Availability, Loads};
use crate::util::error::{Result, ignore_unsupported};
use crate::util::limits;

/// The minimum number of keys to generate when exact shares are unavailable.
pub(crate) const DEFAULT_KEYS: u64 = 1_000_000;
/// With this many keys per node, sampling noise adds about 2% to the peak-to-mean load.
const KEYS_PER_NODE: f64 = 20_000.0;
/// The margin of `max_peak` above the mean, in standard deviations of the sampling noise.
const THRESHOLD_MARGIN_SIGMAS: f64 = 8.0;
/// The lookup time budget, in nanoseconds, that limits key counts above `DEFAULT_KEYS`.
const MAX_LOOKUP_NANOS: f64 = 6e9;

/// Returns a template for generated keys that every key map in `key_maps` can hash.
pub(super) fn choose_default_template(key_maps: &[KeyMap]) -> Template {
    let required_template =
        key_maps.iter().find_map(|key_map| key_map.part().get_required_template());
    Template::from_literal(required_template.unwrap_or(DEFAULT_TEMPLATE))
}

/// Returns a source of at least `min_keys_per_node` generated keys per node, and more if sampling
/// noise could breach `thresholds.max_peak`. `scheme` is the scheme of the last of `jobs`.
pub(super) fn choose_generated_keys(
    scheme: &NamedScheme,
    jobs: &[&Job],
    thresholds: &Thresholds,
    min_keys_per_node: f64,
) -> Result<KeySource> {
    let cluster = jobs[jobs.len() - 1].placement().cluster();
    let smallest_share =
        cluster.fair_shares().into_iter().filter(|&share| share > 0.0).fold(1.0, f64::min);
    let max_peak = thresholds.max_peak.or(thresholds.target_peak);
    let keys_for_threshold =
        max_peak.map_or(0.0, |limit| (THRESHOLD_MARGIN_SIGMAS / (limit - 1.0)).powi(2));
    let required_key_count = min_keys_per_node.max(keys_for_threshold) / smallest_share;
    let max_key_count =
        MAX_LOOKUP_NANOS / scheme.scheme.estimate_cost(cluster)?.nanos_per_key.max(10.0);
    // Round `count` to a multiple of `DEFAULT_KEYS`, so that it is easy to specify in a later run.
    let count = DEFAULT_KEYS
        * ((required_key_count.min(max_key_count) / DEFAULT_KEYS as f64).round() as u64).max(1);
    let template = choose_default_template(&collect_key_maps(jobs));
    Ok(KeySource::Generated { count, template, popularity: Popularity::Uniform })
}

/// Returns exact shares if all `jobs` support them, and otherwise generated keys. `scheme` is the
/// scheme of the last job.
pub(super) fn choose_default_keys(
    scheme: &NamedScheme,
    jobs: &[&Job],
    thresholds: &Thresholds,
) -> Result<KeySource> {
    if jobs.iter().all(|job| job.check_keys(&Keys::Exact).is_ok()) {
        return Ok(KeySource::Exact);
    }
    choose_generated_keys(scheme, jobs, thresholds, KEYS_PER_NODE)
}

/// Returns the placement after changing `initial_placement` to each cluster of `stages` in order.
pub(super) fn place_through_stages(
    initial_placement: Placement,
    stages: &[Cluster],
    scheme: &NamedScheme,
) -> Result<Placement> {
    let Some((final_cluster, intermediate_clusters)) = stages.split_last() else {
        return Ok(initial_placement);
    };
    let mut placement = initial_placement;
    for cluster in intermediate_clusters {
        // If `scheme` does not support `cluster`, its changes are applied with the next stage.
        placement = ignore_unsupported(scheme.scheme.place_after(&placement, cluster))?
            .unwrap_or(placement);
    }
    scheme.scheme.place_after(&placement, final_cluster)
}

fn collect_key_maps(jobs: &[&Job]) -> Vec<KeyMap> {
    jobs.iter().map(|job| job.placement().key_map().clone()).collect()
}

/// Returns the options with which to load a key file for `jobs`.
pub(super) fn build_load_options(jobs: &[&Job]) -> LoadOptions {
    let needs_order = jobs.iter().any(|job| job.placement().depends_on_order());
    LoadOptions {
        maps: collect_key_maps(jobs),
        preserve_order: needs_order,
        ..LoadOptions::default()
    }
}

/// Returns each node's share of the requests in `log`, unless `source` counts a repeated key once:
/// its loads are then not comparable with request counts.
pub(super) fn get_log_shares<'a>(log: Option<&'a LogFit>, source: &KeySource) -> Option<&'a [f64]> {
    let counts_requests = matches!(source, KeySource::Files(files) if !files.distinct);
    log.filter(|_| counts_requests).map(|log| &*log.shares)
}

/// Returns the notes needed to interpret the metrics of `placement`. `before` is the cluster
/// before the change, if any.
pub(super) fn collect_notes(
    scheme: &NamedScheme,
    before: Option<&Cluster>,
    placement: &Placement,
) -> Vec<String> {
    let mut notes = scheme.scheme.caveats(before, placement.cluster());
    let replica_count = placement.copies();
    let requested_replicas =
        scheme.spec.option("replicas").and_then(|text| text.trim().parse::<usize>().ok());
    if let Some(requested_replicas) =
        requested_replicas.filter(|&requested_replicas| requested_replicas > replica_count)
    {
        notes.push(format!(
            "There are too few nodes for {requested_replicas} replicas, so each key has {replica_count}."
        ));
    }
    notes
}

/// Builds the placement of `cluster`, reporting the estimated work to `context.progress` first.
pub(super) fn build_placement(
    scheme: &NamedScheme,
    cluster: &Cluster,
    context: Context,
) -> Result<Placement> {
    // Nanoseconds per point of a large ring, including the sorting and counting that follow.
    const NANOS_PER_ENTRY: f64 = 250.0;
    let add_scheme_context = |error: crate::Error| error.at(&scheme.spec);
    let entry_count = scheme.scheme.estimate_cost(cluster).map_err(add_scheme_context)?.entry_count;
    limits::ENTRIES.check(entry_count).map_err(add_scheme_context)?;
    context.progress.expect(entry_count * NANOS_PER_ENTRY);
    let placement = scheme.scheme.place(cluster).map_err(add_scheme_context)?;
    context.progress.advance(entry_count * NANOS_PER_ENTRY);
    Ok(placement)
}

/// Counts the loads of `job` on `keys`, reporting progress.
pub(super) fn count_loads(
    job: &Job,
    scheme: &NamedScheme,
    keys: &Keys,
    context: Context,
) -> Result<LoadCounts> {
    job.check_keys(keys)?;
    let nanos_per_key = expect_pass(job, scheme, keys, context)?;
    job.count_with_progress(keys, &|key_count| context.progress.advance(nanos_per_key * key_count))
}

/// Looks up each of `keys` under `placement`, reporting progress.
pub(super) fn find_key_holders<'a>(
    placement: &'a Placement,
    scheme: &NamedScheme,
    keys: &'a Keys,
    context: Context,
) -> Result<KeyHolders<'a>> {
    let nanos_per_key = expect_pass(&Job::new(placement.clone()), scheme, keys, context)?;
    KeyHolders::new(placement, keys, &|key_count| {
        context.progress.advance(nanos_per_key * key_count)
    })
}

/// Reports the work of counting `job` to `context.progress`. Returns it in nanoseconds per key.
fn expect_pass(job: &Job, scheme: &NamedScheme, keys: &Keys, context: Context) -> Result<f64> {
    let cost_estimate = CostEstimate {
        entry_count: 0.0,
        ..scheme.scheme.estimate_cost(job.placement().cluster())?
    };
    let total_nanos =
        JobCost::estimate(cost_estimate, 0, 1 + job.comparisons(), std::slice::from_ref(keys), 1)
            .total_nanos();
    context.progress.expect(total_nanos);
    Ok(total_nanos / keys.key_count().unwrap_or(1) as f64)
}

/// The load and availability of one placement.
pub(super) struct MeasuredPlacement {
    pub counts: LoadCounts,
    pub loads: Loads,
    pub snapshot: Snapshot,
}

impl MeasuredPlacement {
    pub fn new(job: &Job, scheme: &NamedScheme, keys: &Keys, context: Context) -> Result<Self> {
        Self::from_counts(job.placement(), count_loads(job, scheme, keys, context)?, scheme, keys)
    }

    pub fn from_counts(
        placement: &Placement,
        counts: LoadCounts,
        scheme: &NamedScheme,
        keys: &Keys,
    ) -> Result<Self> {
        let loads = Loads::new(placement, &counts, keys);
        let all_nodes_up = placement.cluster().iter().all(|node| !node.down);
        let outage = if all_nodes_up {
            Default::default()
        } else {
            Availability::new(placement, &counts, keys, false)?.current_outage()
        };
        let snapshot = Snapshot::new(&scheme.spec, placement, &loads, outage, keys)?;
        Ok(Self { counts, loads, snapshot })
    }
}
