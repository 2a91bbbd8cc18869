//! Compiles against the public API of release 0.1.0. A compile error here is a breaking change.
//!
//! `impl Trait` parameters are instantiated with one representative type.

#![allow(clippy::type_complexity, reason = "signatures are written out in full")]

use std::fmt::{Debug, Display};
use std::ops::{Deref, Index, RangeInclusive};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use ringlab::catalog::{self, ClusterFile, Entry, Hashed, ReadOptions, RunTimeSetting};
use ringlab::cluster::{
    self, Amount, Capacity, Change, Edit, Listing, Native, NodeSeries, Resting,
};
use ringlab::keys::{
    KeyCount, KeyFiles, KeyFormat, KeyMap, KeySource, LogField, LogReading, Popularity,
};
use ringlab::placement::{self, Assigner, Lookup, Shape};
use ringlab::scheme::{self, Spec};
use ringlab::single::{self, AnchorHash, MaglevHash, RendezvousHash};
use ringlab::study::{
    Balance, BalanceOutcome, Breach, Case, Cause, Context, Diff, DiffOutcome, Evenness, Flow,
    HashRow, Hashes, HashesOutcome, KeysId, Measure, MixedIds, NodeLoad, OnMoved, Order,
    OriginLoad, PerMeasure, Plan, PlanOutcome, PlanStep, Progress, Rollout, SchemeId, Size,
    SizeOutcome, SizeSample, Skipped, Snapshot, State, Statistics, Step, Study, Sweep,
    SweepOutcome, SweepRow, Thresholds, TopKey, TradeOff, Traffic, Transfer, Tune, TuneOutcome,
    TunedNode, Verdict, ZoneLoss,
};
use ringlab::template::Template;
use ringlab::texts::{self, TextBlock, Texts};
use ringlab::{
    Cluster, Error, ErrorKind, Hash, HashRing, KeyHasher, NamedScheme, Node, Placement, Replicas,
    Result, Scheme, Xxh3, words,
};

/// Asserts the type of each listed field. Without a trailing `..`, also asserts that the struct has
/// no other field and is exhaustive, which struct literals and `..base` updates require.
macro_rules! assert_fields {
    ($name:ident { $($field:ident: $type:ty),+ $(,)? } $($rest:tt)?) => {
        let _: fn($name) = |value| {
            let $name { $($field,)+ $($rest)? } = value;
            $(let _: $type = $field;)+
        };
    };
}

/// Asserts that a type implements each listed trait.
macro_rules! assert_traits {
    ($type:ty: $($bound:path),+) => {{
        fn check_bounds<T>() where $(T: $bound),+ {}
        check_bounds::<$type>();
    }};
}

#[test]
fn root_signatures_are_unchanged() {
    let _: fn(&Error) -> ErrorKind = Error::kind;
    let _: fn(&Error) -> bool = Error::is_unsupported;
    assert_traits!(Error: Clone, Debug, PartialEq, Eq, Display, Send, Sync);
    let _: fn(ErrorKind) = |value| match value {
        ErrorKind::Invalid | ErrorKind::Unsupported | ErrorKind::TooLarge | ErrorKind::Io => {}
        _ => {}
    };
    assert_traits!(ErrorKind: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    let _: fn(&Hash) -> &str = Hash::name;
    let _: fn(&Hash) -> &'static str = Hash::summary;
    let _: fn(&Hash) -> u32 = Hash::bits;
    let _: fn(&Hash, &[u8]) -> u64 = Hash::of;
    let _: fn(&Hash, Texts, u32, &mut [u64]) = Hash::of_each;
    let _: fn() -> &'static [Hash] = Hash::all;
    assert_traits!(Hash: Clone, PartialEq, Display, Debug, Default, FromStr<Err = Error>, Send, Sync);
    let _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;
    let _: Result<u8, ()> = Ok(0);
    let _: fn(ErrorKind, String) -> Error = Error::new;
    let _: fn(Error, usize) -> Error = Error::at;
    let _: fn(&str, u32, fn(&[u8]) -> u64) -> Hash =
        |name, bits, function| Hash::new(name, bits, function);
    let _: [fn(f64) -> String; 3] = [words::number, words::percent, words::times];
    assert_traits!(Error: std::error::Error);
    assert_traits!(Hash: KeyHasher);
}

#[test]
fn texts_signatures_are_unchanged() {
    let _: fn(Texts<'static>) -> usize = Texts::len;
    let _: fn(Texts<'static>) -> bool = Texts::is_empty;
    let _: fn(Texts<'static>, usize) -> &'static [u8] = Texts::get;
    assert_traits!(Texts<'static>: Clone, Copy, Debug, Send, Sync);
    let _: fn(&mut TextBlock, &[u8]) = TextBlock::push;
    let _: fn(&mut TextBlock) = TextBlock::clear;
    let _: fn(&TextBlock) -> Texts<'_> = TextBlock::texts;
    assert_traits!(TextBlock: Clone, Debug, Default, Send, Sync);
    let _: usize = texts::BLOCK;
    let _: fn(Texts<'static>) -> (usize, Option<&'static [u8]>) =
        |texts| (texts.iter().len(), texts.iter().clone().next());
    assert_traits!(TextBlock: FromIterator<String>, FromIterator<&'static [u8]>);
}

#[test]
fn catalog_signatures_are_unchanged() {
    assert_fields!(NamedScheme { spec: Spec, scheme: Arc<dyn Scheme> });
    let _: fn(Spec) -> Result<NamedScheme> = NamedScheme::from_spec;
    let _: fn(Spec, &Hash) -> Result<NamedScheme> = NamedScheme::with_hash;
    let _: fn(&NamedScheme) -> Option<f64> = NamedScheme::vnodes;
    assert_traits!(NamedScheme: Clone, Debug, FromStr<Err = Error>, Send, Sync);
    assert_fields!(ClusterFile {
        cluster: Cluster, spec: Option<Spec>, notes: Vec<String>, hashed: Option<Hashed>,
        run_time: Vec<RunTimeSetting>, log: LogReading,
    });
    let _: fn(&str, Option<&str>, Option<&str>) -> Result<ClusterFile> = ClusterFile::parse;
    let _: fn(&str, ReadOptions) -> Result<ClusterFile> = ClusterFile::parse_with;
    let _: fn(&ClusterFile, Option<&Spec>) -> Spec = ClusterFile::spec_with;
    assert_traits!(ClusterFile: Clone, Debug, Send, Sync);
    assert_fields!(ReadOptions {
        from: Option<&str>, pool: Option<&str>, scheme: Option<&Spec>,
    });
    assert_traits!(ReadOptions<'static>: Clone, Copy, Debug, Default, Send, Sync);
    assert_fields!(Entry { name: &'static str, summary: &'static str } ..);
    let _: fn(&Entry, &Spec) -> Result<Arc<dyn Scheme>> = Entry::build;
    assert_traits!(Entry: Debug, Send, Sync);
    assert_fields!(Hashed { source: String, written: String, log_field: Option<LogField> });
    assert_traits!(Hashed: Clone, Debug, PartialEq, Eq, Send, Sync);
    assert_fields!(RunTimeSetting { line: usize, name: String });
    assert_traits!(RunTimeSetting: Clone, Debug, PartialEq, Eq, Send, Sync);
    let _: [&'static [Entry]; 2] = [catalog::TEXTBOOK, catalog::SYSTEMS];
    let _: fn() -> Option<&'static Entry> = || catalog::entries().next();
    let _: fn(&str) -> Result<&'static Entry> = catalog::entry;
    let _: fn(&Entry) -> Option<&'static str> = |entry| entry.options().next();
    let _: fn(&str, FirstNodeScheme) -> NamedScheme = NamedScheme::new;
    let _: fn(catalog::NamedScheme) -> NamedScheme = |scheme| scheme;
}

#[test]
fn cluster_signatures_are_unchanged() {
    assert_fields!(Node {
        name: Arc<str>, address: Option<Arc<str>>, weight: f64, capacity: Option<f64>,
        zone: Option<Arc<str>>, down: bool, replaces: Option<Arc<str>>, native: Option<Arc<Native>>,
    });
    let _: fn(Node, f64) -> Node = Node::weighing;
    let _: fn(Node, &str) -> Node = Node::at;
    let _: fn(&Node) -> &str = Node::machine;
    let _: fn(&Node) -> f64 = Node::capacity;
    let _: fn(&Node) -> bool = Node::is_live;
    let _: fn(&Node) -> &Native = Node::native;
    let _: fn(&Node) -> bool = Node::states_tokens;
    let _: fn(&mut Node) -> &mut Native = Node::native_mut;
    assert_traits!(Node: Clone, Debug, PartialEq, Send, Sync);
    assert_fields!(Native {
        id: Option<u32>, hash_key: Option<Arc<str>>, tokens: Vec<i64>, tokens_are_predicted: bool,
        slots: Vec<RangeInclusive<u16>>, label: Option<Arc<str>>, listings: Vec<Listing>,
        resting: Option<Resting>,
    });
    assert_traits!(Native: Clone, Debug, Default, PartialEq, Send, Sync);
    assert_fields!(Listing { place: usize, weight: u32, down: bool });
    assert_traits!(Listing: Clone, Copy, Debug, PartialEq, Send, Sync);
    let _: fn(Resting) = |value| match value {
        Resting::Draining | Resting::Degraded => {}
    };
    assert_traits!(Resting: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    let _: fn(&Cluster) -> bool = Cluster::has_equal_weights;
    let _: fn(&Cluster) -> Vec<f64> = Cluster::weight_shares;
    let _: fn(&Cluster) -> Vec<f64> = Cluster::fair_shares;
    let _: fn(&Cluster, &[Edit]) -> Result<Cluster> = Cluster::edited;
    assert_traits!(Cluster: Clone, Debug, PartialEq, Send, Sync);
    let _: fn(String, f64) -> Capacity = Capacity::Of;
    let _: fn(Capacity) = |value| match value {
        Capacity::Equal | Capacity::Of(..) => {}
        _ => {}
    };
    assert_traits!(Capacity: Clone, Debug, PartialEq, FromStr<Err = Error>, Display, Send, Sync);
    let _: fn(u64) -> Amount = Amount::Nodes;
    let _: fn(f64) -> Amount = Amount::Percent;
    let _: fn(Amount) = |value| match value {
        Amount::Nodes(..) | Amount::Percent(..) => {}
    };
    assert_traits!(Amount: Clone, Copy, Debug, PartialEq, FromStr<Err = Error>, Display, Send, Sync);
    let _: fn(Amount) -> Change = Change::Add;
    let _: fn(Amount) -> Change = Change::Remove;
    let _: fn(Amount) -> Change = Change::RemoveLast;
    let _: fn(Amount) -> Change = Change::Replace;
    let _: fn(f64) -> Change = Change::Reweight;
    let _: fn(Change) = |value| match value {
        Change::Add(..)
        | Change::Remove(..)
        | Change::RemoveLast(..)
        | Change::Replace(..)
        | Change::Reweight(..) => {}
    };
    let _: fn(Change) -> bool = Change::is_drawn;
    let _: fn(Change, usize) -> usize = Change::most_nodes;
    let _: fn(Change, &Cluster, &NodeSeries, u64) -> Result<Cluster> = Change::apply;
    assert_traits!(Change: Clone, Copy, Debug, PartialEq, FromStr<Err = Error>, Display, Send, Sync);
    let _: fn(String, Option<f64>) -> Edit = Edit::Add;
    let _: fn(String) -> Edit = Edit::Remove;
    let _: fn(String) -> Edit = Edit::Down;
    let _: fn(String) -> Edit = Edit::DownZone;
    let _: fn(String) -> Edit = Edit::Up;
    let _: fn(String, String) -> Edit = Edit::Replace;
    let _: fn(String, f64) -> Edit = Edit::Reweight;
    let _: fn(String, String) -> Edit = Edit::Zone;
    let _: fn(Edit) = |value| match value {
        Edit::Add(..)
        | Edit::Remove(..)
        | Edit::Down(..)
        | Edit::DownZone(..)
        | Edit::Up(..)
        | Edit::Replace(..)
        | Edit::Reweight(..)
        | Edit::Zone(..) => {}
    };
    let _: fn(&str, &str) -> Result<Edit> = Edit::parse;
    assert_traits!(Edit: Clone, Debug, PartialEq, FromStr<Err = Error>, Display, Send, Sync);
    assert_fields!(NodeSeries { names: Template, weights: Vec<f64>, zones: Option<u32> });
    assert_traits!(NodeSeries: Clone, Debug, Default, Send, Sync);
    let _: fn(String) -> Node = Node::new;
    let _: fn(Vec<Node>) -> Result<Cluster> = Cluster::new;
    let _: fn([&'static str; 2]) -> Result<Cluster> = Cluster::of_names;
    let _: fn(&Cluster) -> Option<(u32, &Node)> = |cluster| cluster.live().clone().next();
    let _: [(&str, &str, &str); 8] = Edit::VERBS;
    let _: fn(cluster::Cluster, cluster::Node) -> (Cluster, Node) = |cluster, node| (cluster, node);
    assert_traits!(Cluster: Deref<Target = [Node]>);
}

#[test]
fn keys_signatures_are_unchanged() {
    let _: fn(Hash) -> KeyMap = KeyMap::new;
    let _: fn(KeyMap, u32) -> KeyMap = KeyMap::low_bits;
    let _: fn(&KeyMap) -> &Hash = KeyMap::hash;
    let _: fn(&KeyMap) -> u32 = KeyMap::bits;
    let _: fn(&KeyMap, &[u8]) -> Result<u64> = KeyMap::position;
    let _: fn(&KeyMap, Texts, &mut [u64]) -> Result<()> = KeyMap::positions;
    assert_traits!(KeyMap: Clone, Debug, PartialEq, Send, Sync);
    assert_fields!(KeyFiles {
        paths: Vec<PathBuf>, format: Option<KeyFormat>, key_column: Option<String>,
        weight_column: Option<String>, distinct: bool, log: LogReading,
    });
    assert_traits!(KeyFiles: Clone, Debug, Default, Send, Sync);
    let _: fn(KeyFormat) = |value| match value {
        KeyFormat::Lines
        | KeyFormat::Counts
        | KeyFormat::Csv
        | KeyFormat::Metadump
        | KeyFormat::NginxLog
        | KeyFormat::HaproxyLog => {}
    };
    assert_traits!(KeyFormat: Clone, Copy, Debug, PartialEq, Eq, FromStr<Err = Error>, Display, Send, Sync);
    let _: fn(LogField) = |value| match value {
        LogField::Target | LogField::Path | LogField::NormalPath | LogField::Client => {}
    };
    assert_traits!(LogField: Clone, Copy, Debug, Default, PartialEq, Eq, FromStr<Err = Error>, Display, Send, Sync);
    assert_fields!(LogReading {
        field: LogField, backend: Option<String>, servers: Vec<String>, other_servers: Vec<String>,
    } ..);
    assert_traits!(LogReading: Clone, Debug, Default, Send, Sync);
    let _: fn(f64) -> Popularity = Popularity::Zipf;
    let _: fn(f64) -> Popularity = Popularity::LogNormal;
    let _: fn(Popularity) = |value| match value {
        Popularity::Uniform | Popularity::Zipf(..) | Popularity::LogNormal(..) => {}
    };
    assert_traits!(Popularity: Clone, Copy, Debug, Default, PartialEq, FromStr<Err = Error>, Display, Send, Sync);
    let _: fn(u64) -> KeyCount = KeyCount::Keys;
    let _: fn(KeyCount) = |value| match value {
        KeyCount::Keys(..) | KeyCount::Exact => {}
    };
    assert_traits!(KeyCount: Clone, Copy, Debug, PartialEq, Eq, std::hash::Hash, FromStr<Err = Error>, Display, Send, Sync);
    let _: fn(KeyFiles) -> KeySource = KeySource::Files;
    let _: fn(Arc<[(Vec<u8>, f64)]>) -> KeySource = KeySource::Listed;
    let _: fn(KeySource) = |value| match value {
        KeySource::Generated { count, template, popularity } => {
            let _: (u64, Template, Popularity) = (count, template, popularity);
        }
        KeySource::Exact | KeySource::Files(..) | KeySource::Listed(..) => {}
    };
    let _: fn(u64) -> KeySource = KeySource::counted;
    assert_traits!(KeySource: Clone, Debug, Send, Sync);
    let _: fn(Vec<String>) -> KeySource = KeySource::listed;
}

#[test]
fn placement_signatures_are_unchanged() {
    let _: fn(Arc<dyn Lookup>) -> Shape = Shape::Computed;
    let _: fn(Shape) = |value| assert!(matches!(value, Shape::Computed(..)));
    assert_traits!(Shape: Clone, Debug, Send, Sync);
    let _: fn(&Cluster, KeyMap, Shape) -> Placement = Placement::new;
    let _: fn(&Placement) -> &Cluster = Placement::cluster;
    let _: fn(&Placement) -> &KeyMap = Placement::key_map;
    let _: fn(&Placement) -> &Shape = Placement::shape;
    let _: fn(&Placement) -> usize = Placement::copies;
    let _: fn(&Placement) -> usize = Placement::bytes;
    let _: fn(&Placement) -> usize = Placement::index_bytes;
    let _: fn(&Placement) -> bool = Placement::depends_on_order;
    let _: fn(&Placement, u64) -> Assigner<'_> = Placement::assigner;
    let _: for<'a> fn(&'a Placement, &[u8]) -> Result<Option<&'a Node>> = Placement::primary;
    assert_traits!(Placement: Clone, Debug, Send, Sync);
    let _: fn(&Assigner<'static>) -> &'static Placement = Assigner::placement;
    let _: for<'a> fn(&'a mut Assigner<'static>, &[u64]) -> &'a [u32] = Assigner::assign;
    let _: for<'a> fn(&'a mut Assigner<'static>, Texts) -> Result<&'a [u32]> =
        Assigner::assign_keys;
    assert_traits!(Assigner<'static>: Debug);
    let _: u32 = placement::NOBODY;
    let _: fn(&Cluster, KeyMap, fn(&Node) -> Vec<u64>) -> Result<Placement> = Placement::ring;
    let _: fn(&Placement) -> Option<&FirstNodeLookup> = Placement::lookup::<FirstNodeLookup>;
    let _: fn(&Placement, String) -> Result<Vec<&Node>> = Placement::locate;
    let _: fn(placement::Placement) -> Placement = |placement| placement;
}

#[test]
fn scheme_and_template_signatures_are_unchanged() {
    assert_fields!(Spec { name: String }..);
    let _: fn(&str) -> Spec = Spec::named;
    let _: fn(Spec, &Spec) -> Spec = Spec::overridden_by;
    let _: fn(Spec, &str) -> Spec = Spec::without;
    let _: for<'a> fn(&'a Spec, &str) -> Option<&'a str> = Spec::option;
    assert_traits!(Spec: Clone, Debug, PartialEq, Eq, FromStr<Err = Error>, Display, Send, Sync);
    assert_traits!(Template: Clone, Debug, PartialEq, Eq, FromStr<Err = Error>, Display, Send, Sync);
    let _: fn(Spec, &str, u32) -> Spec = Spec::with;
    let _: fn(&Spec) -> Option<(&str, &str)> = |spec| spec.options().next();
    let _: fn(&dyn scheme::Scheme) -> &dyn Scheme = |scheme| scheme;
}

#[test]
fn single_signatures_are_unchanged() {
    let _: fn(u32, u32) -> Result<AnchorHash> = AnchorHash::new;
    let _: fn(&mut AnchorHash) -> Result<u32> = AnchorHash::add;
    let _: fn(&mut AnchorHash, u32) -> Result<()> = AnchorHash::remove;
    let _: fn(&AnchorHash, u64) -> u32 = AnchorHash::get;
    assert_traits!(AnchorHash: Clone, Debug, Send, Sync);
    let _: fn(&Cluster, u32) -> Result<MaglevHash> = MaglevHash::new;
    assert_traits!(MaglevHash: Clone, Debug, Send, Sync);
    let _: fn(&Cluster) -> Result<RendezvousHash> = RendezvousHash::new;
    assert_traits!(RendezvousHash: Clone, Debug, Send, Sync);
    let _: [fn(u64, u32) -> u32; 3] = [single::flip, single::jump, single::jump_back];
    let _: fn(&MaglevHash, String) -> &Node = MaglevHash::get;
    let _: fn(&RendezvousHash, String) -> &Node = RendezvousHash::get;
}

#[test]
fn study_common_signatures_are_unchanged() {
    assert_fields!(Context { seed: u64, progress: &dyn Progress });
    assert_traits!(Context<'static>: Clone, Copy, Default, Debug);
    assert_fields!(KeysId { keys: KeyCount, popularity: Option<Popularity> });
    assert_traits!(KeysId: Clone, Copy, Debug, PartialEq, Send, Sync);
    assert_fields!(Snapshot {
        spec: Spec, keys: KeysId, live_nodes: usize, replicas: usize, evenness: Evenness,
        unserved_fraction: f64, no_quorum_fraction: f64, placement_bytes: usize,
        fullest: Option<Arc<str>>, emptiest: Option<Arc<str>>, nodes: Vec<NodeLoad>,
    } ..);
    assert_traits!(Snapshot: Clone, Debug, Send, Sync);
    assert_fields!(NodeLoad {
        node: Arc<str>, weight: f64, load: f64, share: f64, ratio: Option<f64>,
        fair_share: Option<f64>, zone: Option<Arc<str>>, state: State, points: Option<usize>,
        lost_points: Option<usize>, address: Option<Arc<str>>, capacity: Option<f64>,
        tokens: Option<Vec<Arc<str>>>, observed_share: Option<f64>, exact_share: Option<f64>,
    } ..);
    assert_traits!(NodeLoad: Clone, Debug, Send, Sync);
    let _: fn(State) = |value| match value {
        State::Up | State::Down => {}
    };
    assert_traits!(State: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    assert_fields!(Thresholds { max_peak: Option<f64>, max_moved: Option<f64> } ..);
    assert_traits!(Thresholds: Clone, Copy, Debug, Default, Send, Sync);
    #[allow(unreachable_patterns, reason = "callers must allow for new variants")]
    let _: fn(Breach) = |value| match value {
        Breach::Peak { peak, limit, mixed_ids, .. } => {
            let _: (f64, f64, bool) = (peak, limit, mixed_ids);
        }
        Breach::Moved { share, limit, mixed_ids, .. } => {
            let _: (f64, f64, bool) = (share, limit, mixed_ids);
        }
        Breach::Origin { step, multiple, limit, mixed_ids, .. } => {
            let _: (u32, f64, f64, bool) = (step, multiple, limit, mixed_ids);
        }
        Breach::Unserved { share, .. } => {
            let _: (f64,) = (share,);
        }
        Breach::NoQuorum { share, .. } => {
            let _: (f64,) = (share,);
        }
        _ => {}
    };
    assert_traits!(Breach: Clone, Copy, Debug, PartialEq, Send, Sync);
    assert_fields!(MixedIds {
        peak_to_mean: f64, load_cv: f64, moved_fraction: Option<f64>, log_agreement: Option<f64>,
    });
    assert_traits!(MixedIds: Clone, Debug, Send, Sync);
    assert_fields!(Evenness {
        load_variance: f64,
        load_cv: f64,
        peak_to_mean: f64,
        min_to_mean: f64,
        p1_to_mean: f64,
        p99_to_mean: f64,
        noise_cv: f64,
        unplaced_fraction: f64,
    });
    assert_traits!(Evenness: Clone, Copy, Debug, PartialEq, Send, Sync);
    let _: fn(Measure) = |value| match value {
        Measure::LoadVariance
        | Measure::LoadCv
        | Measure::PeakToMean
        | Measure::MinToMean
        | Measure::P1ToMean
        | Measure::P99ToMean
        | Measure::NoiseCv
        | Measure::MovedFraction
        | Measure::IdealFraction
        | Measure::NeedlessFraction
        | Measure::PlacementBytes => {}
    };
    let _: fn(Measure) -> &'static str = Measure::name;
    assert_traits!(Measure: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    assert_fields!(Statistics { mean: f64, ci: f64, p5: f64, median: f64, p95: f64, max: f64 });
    assert_traits!(Statistics: Clone, Copy, Debug, Default, PartialEq, Send, Sync);
    assert_traits!(PerMeasure<f64>: Clone, Copy, Debug, PartialEq, Index<Measure, Output = f64>);
    assert_traits!((): Progress);
}

#[test]
fn balance_signatures_are_unchanged() {
    assert_fields!(Balance {
        scheme: NamedScheme, cluster: Cluster, capacities: Vec<Capacity>, keys: Option<KeySource>,
        top: usize, top_of: Option<String>, thresholds: Thresholds,
    });
    let _: fn(NamedScheme, Cluster) -> Balance = Balance::new;
    assert_traits!(Balance: Clone, Debug, Send, Sync);
    assert_fields!(BalanceOutcome {
        cluster: Snapshot, placement_cv: f64, chance_cv: f64, hash_cv: Option<f64>,
        zone_cv: Option<f64>, main_cause: Cause, worst_to_lose: Option<Arc<str>>,
        peak_after_loss: Option<f64>, unserved_until_removed: Option<f64>, losses_tried: usize,
        worst_pair: Option<Vec<Arc<str>>>, worst_pair_no_quorum: Option<f64>,
        pairs_losing_quorum: Option<f64>, log_agreement: Option<f64>, zones: Vec<ZoneLoss>,
        top_keys: Vec<TopKey>, top_tags: Vec<TopKey>, mixed_ids: Option<MixedIds>,
        breaches: Vec<Breach>, notes: Vec<String>,
    } ..);
    assert_traits!(BalanceOutcome: Clone, Debug, Send, Sync);
    assert_fields!(ZoneLoss {
        zone: Arc<str>, share: f64, unserved_fraction: f64, no_quorum_fraction: f64,
    });
    assert_traits!(ZoneLoss: Clone, Debug, Send, Sync);
    let _: fn(Cause) = |value| match value {
        Cause::None
        | Cause::Placement
        | Cause::Chance
        | Cause::Hash
        | Cause::Zones
        | Cause::Keys => {}
    };
    assert_traits!(Cause: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    assert_fields!(TopKey { key: String, weight: f64, share: f64, node: String });
    assert_traits!(TopKey: Clone, Debug, Send, Sync);
    assert_traits!(Balance: Study<Outcome = BalanceOutcome>);
}

#[test]
fn diff_signatures_are_unchanged() {
    assert_fields!(Diff {
        scheme: NamedScheme, cluster: Cluster, to_scheme: Option<NamedScheme>,
        after: Option<Cluster>, edits: Vec<Edit>, same: Vec<(String, String)>, by_name: bool,
        capacities: Vec<Capacity>, thresholds: Thresholds, all_new: bool, keys: Option<KeySource>,
    });
    let _: fn(NamedScheme, Cluster, Vec<Edit>) -> Diff = Diff::new;
    let _: fn(&Diff, Context, Option<OnMoved>) -> Result<DiffOutcome> = Diff::run_listing;
    assert_traits!(Diff: Clone, Debug, Send, Sync);
    assert_fields!(DiffOutcome {
        moved_fraction: f64, ideal_fraction: f64, needless_fraction: f64, excess_fraction: f64,
        peak_by_old_weights: Option<f64>, log_agreement: Option<f64>, transfers: Vec<Transfer>,
        mixed_ids: Option<MixedIds>, breaches: Vec<Breach>, only_before: Vec<Arc<str>>,
        only_after: Vec<Arc<str>>, flows: Vec<Flow>, before: Snapshot, after: Snapshot,
        notes: Vec<String>,
    } ..);
    assert_traits!(DiffOutcome: Clone, Debug, Send, Sync);
    assert_fields!(Flow { from: Arc<str>, to: Arc<str>, fraction: f64 });
    assert_traits!(Flow: Clone, Debug, Send, Sync);
    assert_fields!(Transfer { node: Arc<str>, gained: f64, lost: f64 });
    assert_traits!(Transfer: Clone, Debug, Send, Sync);
    assert_traits!(Diff: Study<Outcome = DiffOutcome>);
    let _: fn(&mut (dyn FnMut(&[u8], &str, &str) -> Result<()> + 'static)) = |callback| {
        let _: OnMoved = callback;
    };
}

#[test]
fn hashes_signatures_are_unchanged() {
    assert_fields!(Hashes {
        hashes: Vec<Hash>, values: Vec<(String, Vec<u64>)>, keys: Vec<KeySource>,
        default_count: u64, timed: bool,
    });
    assert_traits!(Hashes: Clone, Debug, Send, Sync);
    assert_fields!(HashesOutcome { rows: Vec<HashRow> } ..);
    assert_traits!(HashesOutcome: Clone, Debug, Default, Send, Sync);
    assert_fields!(HashRow {
        hash: String, bits: u32, key_set: String, keys: u64, collisions: u64,
        collisions_expected: f64, points_cv: f64, points_cv_theory: f64,
        key_verdict: Option<Verdict>, point_verdict: Option<Verdict>, verdict: Option<Verdict>,
    } ..);
    assert_traits!(HashRow: Clone, Debug, Send, Sync);
    let _: fn(Verdict) = |value| match value {
        Verdict::Good | Verdict::Weak | Verdict::Bad => {}
    };
    assert_traits!(Verdict: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Send, Sync);
    assert_traits!(Hashes: Study<Outcome = HashesOutcome>);
    let _: fn(Vec<Hash>) -> Hashes = Hashes::new;
}

#[test]
fn plan_signatures_are_unchanged() {
    assert_fields!(Plan {
        scheme: NamedScheme, cluster: Cluster, rollout: Rollout, batch: Option<usize>,
        traffic: Option<Traffic>, capacities: Vec<Capacity>, max_peak: Option<f64>,
        keys: Option<KeySource>,
    });
    let _: fn(NamedScheme, Cluster, Rollout) -> Plan = Plan::new;
    assert_traits!(Plan: Clone, Debug, Send, Sync);
    assert_fields!(Traffic {
        hit_rate: f64, rate: Option<f64>, wait: Option<f64>, window: f64, max_origin: Option<f64>,
    });
    assert_traits!(Traffic: Clone, Copy, Debug, Send, Sync);
    let _: fn(Cluster, Order) -> Rollout = Rollout::Replace;
    let _: fn(Vec<Step>) -> Rollout = Rollout::Steps;
    let _: fn(Rollout) = |value| match value {
        Rollout::Replace(..) | Rollout::Restart | Rollout::Steps(..) => {}
    };
    assert_traits!(Rollout: Clone, Debug, Send, Sync);
    let _: fn(Order) = |value| match value {
        Order::Swap | Order::AddFirst | Order::RemoveFirst => {}
    };
    assert_traits!(Order: Clone, Copy, Debug, Default, PartialEq, Eq, FromStr<Err = Error>, Display, Send, Sync);
    assert_traits!(Step: Clone, Debug, FromStr<Err = Error>, Display, Send, Sync);
    assert_fields!(PlanOutcome {
        steps: Vec<PlanStep>, total_moved: f64, net_moved: f64, moved_again: f64, returned: f64,
        worst_peak: f64, batch: Option<usize>, wait: Option<f64>, is_found: bool,
        max_origin: Option<f64>, spec: String, replicas: usize, keys: KeysId,
        origin: Vec<OriginLoad>, breaches: Vec<Breach>, notes: Vec<String>,
    } ..);
    assert_traits!(PlanOutcome: Clone, Debug, Send, Sync);
    assert_fields!(PlanStep {
        step: u32, moved_fraction: f64, cold_fraction: f64, stale_fraction: f64, peak_to_mean: f64,
        miss_ratio: Option<f64>, origin_multiple: Option<f64>, peak_to_first: f64,
        largest_intake: f64, unserved_fraction: f64, no_quorum_fraction: f64,
        several_copies_fraction: f64, action: String,
    });
    assert_traits!(PlanStep: Clone, Debug, Send, Sync);
    assert_fields!(OriginLoad { time: f64, origin_multiple: f64 });
    assert_traits!(OriginLoad: Clone, Debug, Send, Sync);
    assert_traits!(Plan: Study<Outcome = PlanOutcome>);
}

#[test]
fn size_signatures_are_unchanged() {
    assert_fields!(
        Size { nodes: u64, peak: f64, confidence: f64, series: NodeSeries, keys: KeySource }..
    );
    let _: fn(Spec, u64, f64) -> Result<Size> = Size::new;
    assert_traits!(Size: Clone, Debug, Send, Sync);
    assert_fields!(SizeOutcome {
        vnodes: Option<f64>, vnodes_low: Option<f64>, vnodes_high: Option<f64>,
        placement_bytes: Option<usize>, sizes: Vec<SizeSample>, notes: Vec<String>,
    } ..);
    assert_traits!(SizeOutcome: Clone, Debug, Send, Sync);
    assert_fields!(
        SizeSample {
            vnodes: f64,
            rings: usize,
            share_met: f64,
            median_peak: f64,
            peak_at_confidence: f64,
            load_cv: f64,
            placement_bytes: usize,
        }..
    );
    assert_traits!(SizeSample: Clone, Debug, Send, Sync);
    assert_traits!(Size: Study<Outcome = SizeOutcome>);
    let _: fn(&str, fn(f64) -> Result<Arc<dyn Scheme>>, u64, f64) -> Size = Size::of_own;
}

#[test]
fn sweep_signatures_are_unchanged() {
    assert_fields!(Sweep {
        schemes: Vec<NamedScheme>, sizes: Vec<usize>, changes: Vec<Change>, keys: Vec<KeySource>,
        trials: Option<u64>, precision: f64, same_keys: bool, series: NodeSeries,
    });
    let _: fn(Vec<NamedScheme>, Vec<usize>, KeySource) -> Sweep = Sweep::new;
    assert_traits!(Sweep: Clone, Debug, Send, Sync);
    assert_fields!(SweepOutcome { rows: Vec<SweepRow>, skipped: Vec<Skipped> });
    assert_traits!(SweepOutcome: Clone, Debug, Default, Send, Sync);
    assert_fields!(SchemeId { spec: Spec, hash: String, vnodes: Option<f64> });
    assert_traits!(SchemeId: Clone, Debug, PartialEq, Send, Sync);
    assert_fields!(Case { scheme: SchemeId, nodes: usize, change: Change, keys: KeysId });
    assert_traits!(Case: Clone, Debug, PartialEq, Send, Sync);
    assert_fields!(SweepRow {
        case: Case, trials: u64, distinct_trials: u64, load_cv_theory: f64,
        peak_to_mean_theory: f64, peak_to_mean_tier: Option<u32>, load_cv_tier: Option<u32>,
        moved_fraction_tier: Option<u32>, precise: Option<bool>, measures: PerMeasure<Statistics>,
        draws: Vec<PerMeasure<f64>>,
    });
    let _: fn(&SweepRow, Measure) -> Option<u32> = SweepRow::tier;
    assert_traits!(SweepRow: Clone, Debug, Send, Sync);
    assert_fields!(Skipped { case: Case, reason: String });
    assert_traits!(Skipped: Clone, Debug, Send, Sync);
    assert_traits!(Sweep: Study<Outcome = SweepOutcome>);
    let _: f64 = Sweep::DEFAULT_PRECISION;
}

#[test]
fn tune_signatures_are_unchanged() {
    assert_fields!(Tune {
        scheme: NamedScheme, cluster: Cluster, capacities: Vec<Capacity>, peak: f64,
        max_moved: Option<f64>, keys: Option<KeySource>,
    });
    let _: fn(NamedScheme, Cluster) -> Tune = Tune::new;
    assert_traits!(Tune: Clone, Debug, Send, Sync);
    assert_fields!(TuneOutcome {
        nodes: Vec<TunedNode>, peak_before: f64, peak_after: f64, moved_fraction: f64, target: f64,
        trade_offs: Vec<TradeOff>, spec: String, keys: KeysId, notes: Vec<String>,
    } ..);
    let _: fn(&TuneOutcome) -> bool = TuneOutcome::meets_target;
    assert_traits!(TuneOutcome: Clone, Debug, Send, Sync);
    assert_fields!(TunedNode {
        node: Arc<str>, weight: f64, new_weight: f64, ratio: Option<f64>, new_ratio: Option<f64>,
    } ..);
    assert_traits!(TunedNode: Clone, Debug, Send, Sync);
    assert_fields!(TradeOff { peak_to_mean: f64, moved_fraction: f64 });
    assert_traits!(TradeOff: Clone, Copy, Debug, PartialEq, Send, Sync);
    assert_traits!(Tune: Study<Outcome = TuneOutcome>);
}

#[test]
fn hash_ring_signatures_are_unchanged() {
    type Ring = HashRing<String>;
    let _: fn(u32) -> HashRing<String, Xxh3> = Ring::new;
    let _: fn(u32, LengthHasher) -> HashRing<String, LengthHasher> = HashRing::with_hasher;
    let _: fn(&mut Ring, String) -> Result<bool> = Ring::add;
    let _: fn(&mut Ring, Vec<String>) -> Result<usize> = Ring::extend;
    let _: fn(&mut Ring, Vec<(String, f64)>) -> Result<usize> = Ring::extend_weighted;
    let _: fn(&mut Ring, char, f64) -> Result<()> = Ring::set_weight;
    let _: fn(&mut Ring, char) -> Option<String> = Ring::remove;
    let _: fn(&Ring, char) -> bool = Ring::contains;
    let _: fn(&Ring, char) -> Option<f64> = Ring::weight;
    let _: fn(&Ring) -> usize = Ring::len;
    let _: fn(&Ring) -> bool = Ring::is_empty;
    let _: fn(&Ring) -> &[String] = Ring::nodes;
    let _: fn(&Ring, Vec<u8>) -> Option<&String> = Ring::get;
    let _: for<'a> fn(&'a Ring, &[Vec<u8>]) -> Vec<&'a String> = Ring::get_batch;
    let _: fn(&Ring, Vec<u8>, usize) -> Replicas<'_, String> = Ring::replicas;
    assert_traits!(Ring: Clone, Debug, Send, Sync);
    assert_traits!(HashRing<String, LengthHasher>: Clone, Debug);
    assert_traits!(Replicas<'static, u8>: ExactSizeIterator<Item = &'static u8>, Debug);
    assert_traits!(Xxh3: KeyHasher, Clone, Copy, Debug, Default);
    assert_traits!(fn(&[u8]) -> u64: KeyHasher);
}

struct LengthHasher;

impl KeyHasher for LengthHasher {
    fn hash(&self, bytes: &[u8]) -> u64 {
        bytes.len() as u64
    }
}

/// Assigns every position to node 0. Implements only the required methods.
struct FirstNodeLookup;

impl Lookup for FirstNodeLookup {
    fn holders(&self, _positions: &[u64], holders: &mut [u32]) {
        holders.fill(0);
    }

    fn bytes(&self) -> usize {
        0
    }
}

/// Assigns every key to node 0. Implements only the required methods.
struct FirstNodeScheme;

impl Scheme for FirstNodeScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(Hash::default())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        Ok(Placement::new(cluster, self.key_map(), Shape::Computed(Arc::new(FirstNodeLookup))))
    }
}

struct SilentProgress;

impl Progress for SilentProgress {
    fn expect(&self, _work: f64) {}

    fn advance(&self, _work: f64) {}

    fn note(&self, _text: &str) {}
}

#[test]
fn provided_trait_method_signatures_are_unchanged() {
    type Custom = FirstNodeScheme;
    let _: fn(&Custom, &Cluster, usize) -> Result<Placement> = Scheme::place_to_grow;
    let _: fn(&Custom, &Placement, &Cluster) -> Result<Placement> = Scheme::place_after;
    let _: fn(&Custom) -> bool = Scheme::takes_edits_together;
    let _: fn(&Custom, &Cluster) -> Result<()> = Scheme::check_locates;
    let _: fn(&Custom, Option<&Cluster>, &Cluster) -> Vec<String> = Scheme::caveats;
    let _: fn(&Custom, &Placement) -> Option<Placement> = Scheme::successors;
    let _: fn(&FirstNodeLookup, u64) -> u32 = Lookup::primary;
    let _: [fn(&FirstNodeLookup) -> usize; 2] = [Lookup::copies, Lookup::index_bytes];
    let _: fn(&Balance, Context) -> Result<BalanceOutcome> = Study::run;
}

#[test]
fn hashes_match_published_check_values() -> Result<()> {
    assert_eq!("crc32".parse::<Hash>()?.of(b"123456789"), 0xcbf4_3926);
    assert_eq!("crc16".parse::<Hash>()?.of(b"123456789"), 0x31c3);
    assert_eq!("fnv1a_32".parse::<Hash>()?.of(b"a"), 0xe40c_292c);
    assert_eq!(Xxh3.hash(b""), 0x2d06_8005_38d3_94c2);
    // From the test vectors of Guava's `Hashing.consistentHash`.
    assert_eq!(single::jump(10_863_919_174_838_991, 11), 6);
    Ok(())
}

#[test]
fn custom_scheme_with_one_loaded_node_of_four_breaches_max_peak() -> Result<()> {
    let cluster = Cluster::of_names(["a", "b", "c", "d"])?;
    let mut balance = Balance::new(NamedScheme::new("first-node", FirstNodeScheme), cluster);
    balance.keys = Some(KeySource::counted(1000));
    balance.thresholds = Thresholds::default();
    balance.thresholds.max_peak = Some(2.0);
    let outcome = balance.run(Context { seed: 0, progress: &SilentProgress })?;
    assert_eq!(outcome.cluster.evenness.peak_to_mean, 4.0);
    assert!(matches!(outcome.breaches[..], [Breach::Peak { peak: 4.0, limit: 2.0, .. }]));
    Ok(())
}

#[test]
fn modulo_moves_four_fifths_of_keys_from_four_nodes_to_five() -> Result<()> {
    let cluster = Cluster::of_names(["a", "b", "c", "d"])?;
    let diff = Diff::new("modulo".parse()?, cluster, vec![Edit::Add("e".into(), None)]);
    let outcome = diff.run(Context::default())?;
    assert!(
        (outcome.moved_fraction - 0.8).abs() < 1e-6,
        "moved_fraction = {}",
        outcome.moved_fraction
    );
    assert!(
        (outcome.ideal_fraction - 0.2).abs() < 1e-6,
        "ideal_fraction = {}",
        outcome.ideal_fraction
    );
    Ok(())
}
