//! Parser invariants that hold for any input, shared by the mutation tests and `fuzz/`.
//! Each public function returns whether the parser accepted the input.

use ringlab::catalog::ClusterFile;
use ringlab::cluster::{Capacity, Change, Edit};
use ringlab::keys::{KeyCount, KeyFiles, KeyFormat, KeySource, LogField, LogReading, Popularity};
use ringlab::placement::NOBODY;
use ringlab::scheme::Spec;
use ringlab::study::{Balance, Context, Plan, Rollout, Snapshot, Study};
use ringlab::texts::TextBlock;
use ringlab::{Cluster, NamedScheme};

fn build_cluster(node_count: usize) -> Cluster {
    Cluster::of_names((0..node_count).map(|index| format!("node-{index}:11211"))).unwrap()
}

/// Assigns two keys, unless `scheme` rejects `cluster`, `cost.entry_count >= 1e5`,
/// `cost.nanos_per_key >= 1e3` or `token_allocation_cost` exceeds 1e4.
fn place_keys(scheme: &NamedScheme, cluster: &Cluster) {
    let cost = scheme.scheme.estimate_cost(cluster);
    let is_small = cost.is_ok_and(|cost| cost.entry_count < 1e5 && cost.nanos_per_key < 1e3);
    if !is_small || scheme.scheme.token_allocation_cost(cluster) > 1e4 {
        return;
    }
    let Ok(placement) = scheme.scheme.place(cluster) else { return };
    let keys: TextBlock = ["10.0.0.1", "10.9.8.7"].into_iter().collect();
    // Some schemes accept only numeric keys, or no keys.
    for &holder in placement.assigner(2).assign_keys(keys.texts()).unwrap_or_default() {
        assert!(holder == NOBODY || (holder as usize) < cluster.len(), "holder {holder}");
    }
    assert!(placement.cluster().weight_shares().iter().all(|share| share.is_finite()));
}

/// Returns the load of `keys` on 3 nodes, or `None` if the keys are rejected.
fn compute_load(keys: KeySource) -> Option<Snapshot> {
    let scheme = "modulo".parse().unwrap();
    let balance = Balance { keys: Some(keys), ..Balance::new(scheme, build_cluster(3)) };
    let load = balance.run(Context::default()).ok()?.cluster;
    assert!((0.999..3.001).contains(&load.evenness.peak_to_mean));
    Some(load)
}

pub fn check_scheme(text: &str) -> bool {
    let Ok(spec) = text.parse::<Spec>() else { return false };
    let formatted = spec.to_string();
    assert_eq!(formatted.parse::<Spec>().unwrap().to_string(), formatted);
    let Ok(scheme) = NamedScheme::from_spec(spec) else { return false };
    place_keys(&scheme, &build_cluster(4));
    true
}

pub fn check_template(text: &str) -> bool {
    let Ok(template) = text.parse() else { return false };
    let keys = KeySource::Generated { count: 2100, template, popularity: Popularity::Uniform };
    if let Some(load) = compute_load(keys) {
        assert_eq!(load.nodes.iter().map(|node| node.load).sum::<f64>(), 2100.0);
    }
    true
}

/// Parses `text` as each flag value type: change, edit, step, popularity, capacity and key count.
pub fn check_flag_value(text: &str) -> bool {
    let mut is_accepted = text.parse::<Change>().is_ok() || text.parse::<KeyCount>().is_ok();
    if let Ok(change) = text.parse::<Change>()
        && change.most_nodes(5) < 1000
        && let Ok(after) = change.apply(&build_cluster(5), &Default::default(), 0)
    {
        assert!(after.iter().all(|node| node.weight.is_finite()));
    }
    if let Ok(after) = text.parse::<Edit>().and_then(|edit| build_cluster(3).edited(&[edit])) {
        is_accepted = true;
        assert!(after.len() <= 4);
    }
    if let Ok(step) = text.parse() {
        is_accepted = true;
        let plan =
            Plan::new("modulo".parse().unwrap(), build_cluster(3), Rollout::Steps(vec![step]));
        if let Ok(outcome) = plan.run(Context::default()) {
            assert!((0.0..=1.0).contains(&outcome.total_moved));
        }
    }
    if let Ok(popularity) = text.parse() {
        is_accepted = true;
        let template = "{i}".parse().unwrap();
        assert!(compute_load(KeySource::Generated { count: 50, template, popularity }).is_some());
    }
    if let Ok(capacity) = text.parse::<Capacity>() {
        is_accepted = true;
        assert_eq!(capacity.to_string().parse(), Ok(capacity));
    }
    assert_ne!(text.parse(), Ok(KeyCount::Keys(0)));
    is_accepted
}

/// Parses `text` with format auto-detection, and as the format `from`.
pub fn check_cluster_file(text: &str, from: Option<&str>) -> bool {
    let mut is_accepted = false;
    for (from, pool) in [(None, None), (from, Some("alpha")), (from, Some("east")), (from, None)] {
        if let Ok(file) = ClusterFile::parse(text, from, pool) {
            is_accepted = true;
            place_keys(&NamedScheme::from_spec(file.spec_with(None)).unwrap(), &file.cluster);
        }
    }
    is_accepted
}

/// Reads `bytes` with no format, as `format`, and as `format` with its format-specific options.
pub fn check_key_file(bytes: &[u8], format: KeyFormat) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let default_files = KeyFiles { paths: vec![file.path().into()], ..KeyFiles::default() };
    let mut formatted_files = KeyFiles { format: Some(format), ..default_files.clone() };
    compute_load(KeySource::Files(default_files));
    let mut is_accepted = compute_load(KeySource::Files(formatted_files.clone())).is_some();
    if matches!(format, KeyFormat::Csv) {
        // A file without a header is accepted only if `key_column` is a number.
        let headerless_files = KeyFiles { key_column: Some("2".into()), ..formatted_files.clone() };
        is_accepted |= compute_load(KeySource::Files(headerless_files)).is_some();
    }
    match format {
        KeyFormat::Csv | KeyFormat::Metadump => formatted_files.weight_column = Some("size".into()),
        KeyFormat::Lines | KeyFormat::Counts => formatted_files.distinct = true,
        KeyFormat::NginxLog | KeyFormat::HaproxyLog => {
            formatted_files.log =
                LogReading { field: LogField::NormalPath, ..LogReading::default() };
        }
    }
    compute_load(KeySource::Files(formatted_files));
    is_accepted
}
