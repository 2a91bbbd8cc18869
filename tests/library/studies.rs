//! Every study accepts a custom scheme, hash, cluster and keys, all in memory.

use std::sync::{Arc, LazyLock};

use ringlab::keys::{KeyMap, KeySource};
use ringlab::placement::{Lookup, Shape};
use ringlab::study::{
    Balance, Breach, Context, Diff, Hashes, Measure, Size, Study, Sweep, Thresholds, Verdict,
};
use ringlab::{Cluster, Hash, NamedScheme, Placement, Result, Scheme};

use crate::support::{assert_near, parse_scheme};

/// Maps a key to the node at index `key.len() % node_count`.
struct KeyLengthScheme;

struct ModuloLookup(u64);

fn get_length_hash() -> Hash {
    static LENGTH_HASH: LazyLock<Hash> =
        LazyLock::new(|| Hash::new("length", 32, |key| key.len() as u64));
    LENGTH_HASH.clone()
}

impl Scheme for KeyLengthScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(get_length_hash())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let lookup = Arc::new(ModuloLookup(cluster.len() as u64));
        Ok(Placement::new(cluster, self.key_map(), Shape::Computed(lookup)))
    }
}

impl Lookup for ModuloLookup {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        for (holder, position) in holders.iter_mut().zip(positions) {
            *holder = (position % self.0) as u32;
        }
    }

    fn bytes(&self) -> usize {
        0
    }
}

/// With 2 nodes, node 0 holds `bb` (twice) and `dddd`. With 3 nodes, only `a` is not remapped.
fn build_keys() -> KeySource {
    KeySource::listed(["a", "bb", "bb", "dddd"])
}

#[test]
fn sweep_balance_and_diff_accept_a_custom_scheme() {
    let custom_scheme = NamedScheme::new("by-length", KeyLengthScheme);
    let cluster = Cluster::of_names(["x", "y"]).unwrap();
    let context = Context::default();

    let mut sweep = Sweep::new(vec![custom_scheme.clone()], vec![2], build_keys());
    sweep.trials = Some(2);
    let measures = sweep.run(context).unwrap().rows[0].measures;
    assert_eq!(measures[Measure::PeakToMean].mean, 1.5);
    assert_eq!(measures[Measure::MovedFraction].mean, 0.75);

    let balance = Balance {
        keys: Some(build_keys()),
        top: 1,
        ..Balance::new(custom_scheme.clone(), cluster.clone())
    };
    let balance = balance.run(context).unwrap();
    assert_eq!(balance.cluster.fullest.as_deref(), Some("x"));
    assert_eq!((&*balance.top_keys[0].key, balance.top_keys[0].share), ("bb", 0.5));

    let mut thresholds = Thresholds::default();
    thresholds.max_moved = Some(0.5);
    let diff = Diff {
        keys: Some(build_keys()),
        thresholds,
        ..Diff::new(custom_scheme, cluster, vec!["add z".parse().unwrap()])
    };
    assert!(matches!(
        diff.run(context).unwrap().breaches[..],
        [Breach::Moved { share: 0.75, limit: 0.5, mixed_ids: false, .. }]
    ));
}

#[test]
fn custom_scheme_is_distinct_from_a_built_in_scheme_with_the_same_name() {
    // The key lengths differ modulo 4 and are equal modulo 3, so one survivor gets every key.
    let keys = || Some(KeySource::listed([3, 6, 9, 12].map(|length| "k".repeat(length))));
    let cluster = Cluster::of_names(["w", "x", "y", "z"]).unwrap();
    let run_balance = |name| {
        let scheme = NamedScheme::new(name, KeyLengthScheme);
        assert_eq!((&*scheme.spec.to_string(), scheme.vnodes()), (name, None));
        let balance = Balance { keys: keys(), ..Balance::new(scheme, cluster.clone()) };
        balance.run(Context::default()).unwrap()
    };
    for name in ["by-length", "rendezvous", "ring"] {
        assert_eq!(run_balance(name).peak_after_loss, Some(3.0), "{name}");
    }
}

#[test]
fn custom_hash_is_distinct_from_a_built_in_hash_with_the_same_name() {
    let constant_hash = Hash::new("crc32", 32, |_| 0);
    for name in ["modulo", "ring", "jump", "rendezvous", "maglev"] {
        let custom_scheme = NamedScheme::with_hash(name.parse().unwrap(), &constant_hash).unwrap();
        let sweep = Sweep {
            trials: Some(1),
            ..Sweep::new(vec![custom_scheme], vec![4], KeySource::counted(99))
        };
        assert_eq!(
            sweep.run(Context::default()).unwrap().rows[0].measures[Measure::PeakToMean].mean,
            4.0,
            "{name}"
        );
    }
    assert!(NamedScheme::with_hash("kafka".parse().unwrap(), &constant_hash).is_err());
}

#[test]
fn hashes_and_size_accept_custom_implementations() {
    let keys = KeySource::listed((0..1000).map(|index| format!("{index:04}")));
    let hashes = Hashes { keys: vec![keys], ..Hashes::new([get_length_hash()]) };
    let row = &hashes.run(Context::default()).unwrap().rows[0];
    assert_eq!((row.collisions, row.verdict), (999, Some(Verdict::Bad)));

    // With 2 nodes of v vnodes each, the probability that either share exceeds 75% is
    // 2 × P(Beta(v, v) > 0.75): 0.5, 0.31 and 0.21 for v from 1 to 3.
    let build_ring = |vnodes: f64| Ok(parse_scheme(&format!("ring:vnodes={vnodes}")).scheme);
    let mut size = Size::of_own("own", build_ring, 2, 1.5);
    size.confidence = 0.75;
    assert_near(size.run(Context::default()).unwrap().vnodes.unwrap(), 3.0, 0.0);
}
