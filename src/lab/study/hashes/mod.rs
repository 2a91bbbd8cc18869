//! Quality tests of hash functions for key placement.

mod avalanche;
mod external;
mod points;
mod timing;
mod uniformity;
mod verdict;

pub use external::{BatchHasher, ExternalHash, HashSource};
use rayon::prelude::*;
pub(crate) use timing::average_over_key_sets;
pub use timing::{HashRecommendation, HashTiming};
pub use uniformity::Bucketing;
pub use verdict::{BucketTest, HashRemark, HashRow, TestFailure, Verdict};

use self::timing::Workload;
use self::uniformity::KeyTests;
use self::verdict::HashMeasurements;
use super::{Context, Study};
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::{Purpose, TrialSeed};
use crate::hashing::template::Template;
use crate::lab::keys::{GeneratedKeys, KeySource, Keys, LoadOptions, Popularity};
use crate::util::byte_strings::BLOCK;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::limits;

const DEFAULT_KEY_SETS: [(&str, &str); 4] = [
    ("sequential", "user:{i}"),
    ("uuid", "{uuid}"),
    ("address", "{ip}"),
    ("url", "https://static.example.com/assets/catalog/products/images/large/{i}.jpg"),
];

const DEFAULT_KEY_BYTES: [u64; 7] = [4, 8, 16, 32, 64, 256, 1024];

/// The estimated time to test one key, in nanoseconds.
const NANOS_PER_KEY: f64 = 50.0;

/// Evaluates the suitability of hash functions for key placement. [`HashComparison`] has further
/// parameters.
#[derive(Clone, Debug)]
pub struct Hashes {
    /// The hash functions to evaluate.
    pub hashes: Vec<Hash>,
    /// External hash functions, each as a name and its values for a set of distinct keys. A
    /// function's width is the bit length of its largest value.
    pub values: Vec<(String, Vec<u64>)>,
    /// The key sets. If empty: sequential ids, UUIDs, IP addresses and URLs.
    pub keys: Vec<KeySource>,
    /// The number of keys in each of the four default key sets, used if `keys` is empty.
    pub default_count: u64,
    /// Whether to also benchmark the hash functions.
    pub timed: bool,
}

/// A [`Hashes`] study with external functions and a choice of timed key lengths.
///
/// ```
/// use ringlab::study::{Context, ExternalHash, HashComparison, HashSource, Hashes, Study, Verdict};
///
/// let even_values = HashSource::Values((0..4096).map(|index| 2 * index).collect());
/// let mut study = HashComparison::new(Hashes::new([]));
/// study.external.push(ExternalHash::new("even", None, even_values));
/// let row = &study.run(Context::default())?.rows[0];
/// assert_eq!((row.bits, row.key_verdict), (13, Some(Verdict::Bad)));
/// # Ok::<(), ringlab::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HashComparison {
    /// The built-in hash functions and the key sets.
    pub base: Hashes,
    /// The hash functions that are computed outside ringlab.
    pub external: Vec<ExternalHash>,
    /// The key lengths to time if `base.timed` is set, in bytes. By default from 4 to 1,024.
    pub key_bytes: Vec<u64>,
}

/// The result of [`Hashes`] or [`HashComparison`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HashesOutcome {
    /// One row per hash function and key set.
    pub rows: Vec<HashRow>,
    /// The load of each bucket, for each of `rows`.
    pub buckets: Vec<BucketLoad>,
    /// The avalanche bias of each function, by input byte and output bit.
    pub avalanche: Vec<AvalancheBias>,
    /// One timing per function and key length, and per function and key set. Empty unless `timed`.
    pub timings: Vec<HashTiming>,
}

/// The avalanche bias of one output bit with respect to one input byte.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AvalancheBias {
    /// The hash's name.
    pub hash: String,
    /// The index of the byte in an 8-byte key.
    pub input_byte: usize,
    /// The index of the output bit, from the least significant.
    pub output_bit: usize,
    /// The maximum of `|2p - 1|` over the byte's bits, where `p` is the probability that flipping
    /// the input bit flips the output bit.
    pub bias: f64,
}

/// The load of one of about 100 buckets, under the bucketing for which the hash is least uniform.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BucketLoad {
    /// The hash's name.
    pub hash: String,
    /// The name of the key set.
    pub key_set: String,
    /// The mapping from hash values to buckets.
    pub by: Bucketing,
    /// The bucket's index.
    pub bucket: usize,
    /// The bucket's key count divided by its expected count.
    pub ratio: f64,
}

struct KeySet {
    name: String,
    keys: Keys,
}

impl Hashes {
    /// Creates a study of `hashes` on one million keys per default set, without benchmarks.
    pub fn new(hashes: impl Into<Vec<Hash>>) -> Self {
        Self {
            hashes: hashes.into(),
            values: Vec::new(),
            keys: Vec::new(),
            default_count: 1_000_000,
            timed: false,
        }
    }

    fn load_key_sets(&self, context: Context) -> Result<Vec<KeySet>> {
        let seed = context.seed;
        let mut key_sets = Vec::new();
        for source in &self.keys {
            let name = match source {
                KeySource::Generated { template, popularity: Popularity::Uniform, .. } => {
                    template.to_string()
                }
                KeySource::Files(_) => "file".into(),
                KeySource::Listed(_) => "listed".into(),
                _ => bail!(
                    "`keys` must be distinct, uniformly weighted keys to evaluate hashes; exact shares and popularity do not apply"
                ),
            };
            let keys = context
                .load_keys(source, &LoadOptions { keep_texts: true, ..LoadOptions::default() })?;
            key_sets.push(KeySet { name, keys });
        }
        if key_sets.is_empty() {
            let first_block = TrialSeed { seed, trial: 0 }.derive_seed(Purpose::Sample) % 9000;
            for (name, template) in DEFAULT_KEY_SETS {
                let keys = GeneratedKeys::new(
                    Template::from_literal(template),
                    self.default_count,
                    Popularity::Uniform,
                    seed,
                )?;
                key_sets.push(KeySet {
                    name: name.into(),
                    keys: Keys::Generated(keys.with_start_block(first_block)),
                });
            }
        }
        Ok(key_sets)
    }
}

impl HashesOutcome {
    /// Returns the fastest functions in `timings` with a good verdict. Empty if `timings` is empty.
    pub fn build_recommendation(&self) -> HashRecommendation {
        HashRecommendation::from_timings(&self.timings)
    }

    /// Tests the ring points of `hash`, and combines that with `key_tests` (one for each of
    /// `key_sets`) and with the hashes of the avalanche inputs.
    fn from_function(
        hash: &Hash,
        key_sets: &[KeySet],
        key_tests: &[KeyTests],
        avalanche_values: &[u64],
        seed: u64,
    ) -> Result<Self> {
        let point_test = points::test_ring_points(hash, seed)?;
        let mut outcome = Self::default();
        let biases = avalanche::compute_biases(avalanche_values, hash.bits());
        for (input_byte, bit_biases) in biases.into_iter().enumerate() {
            for (output_bit, bias) in bit_biases.into_iter().enumerate() {
                let hash = hash.to_string();
                outcome.avalanche.push(AvalancheBias { hash, input_byte, output_bit, bias });
            }
        }
        let avalanche_bias = outcome.avalanche.iter().map(|cell| cell.bias).fold(0.0, f64::max);
        for (key_set, key_tests) in key_sets.iter().zip(key_tests) {
            let measurements = HashMeasurements {
                bits: hash.bits(),
                key_tests,
                point_test: Some(&point_test),
                avalanche_bias,
            };
            outcome.add_measurements(measurements, hash.name(), &key_set.name);
        }
        Ok(outcome)
    }

    fn add_measurements(&mut self, measurements: HashMeasurements, hash: &str, key_set: &str) {
        self.rows.push(measurements.build_row(hash, key_set));
        let get_severity = |distribution: &&uniformity::BucketDistribution| {
            distribution.test.map_or(f64::MIN, |test| test.compute_severity())
        };
        let distributions = measurements.key_tests.distributions.iter();
        let Some(worst_distribution) =
            distributions.max_by(|a, b| get_severity(a).total_cmp(&get_severity(b)))
        else {
            return;
        };
        for (bucket, &ratio) in worst_distribution.load_ratios.iter().enumerate() {
            self.buckets.push(BucketLoad {
                hash: hash.into(),
                key_set: key_set.into(),
                by: worst_distribution.bucketing,
                bucket,
                ratio,
            });
        }
    }
}

impl Study for Hashes {
    type Outcome = HashesOutcome;

    fn run(&self, context: Context) -> Result<HashesOutcome> {
        compare_hashes(self, &[], &DEFAULT_KEY_BYTES, context)
    }
}

impl HashComparison {
    /// Creates a study with no external functions and the default key lengths.
    pub fn new(base: Hashes) -> Self {
        Self { base, external: Vec::new(), key_bytes: DEFAULT_KEY_BYTES.into() }
    }

    /// Fails if any of `key_bytes` is 0 or exceeds the maximum length of a key.
    pub(crate) fn check_key_bytes(key_bytes: &[u64]) -> Result<()> {
        if key_bytes.contains(&0) {
            bail!("a key length must be at least 1 byte, got 0");
        }
        key_bytes.iter().try_for_each(|&length| limits::LINE.check(length as f64))
    }
}

impl Study for HashComparison {
    type Outcome = HashesOutcome;

    fn run(&self, context: Context) -> Result<HashesOutcome> {
        Self::check_key_bytes(&self.key_bytes).at("`key_bytes`")?;
        compare_hashes(&self.base, &self.external, &self.key_bytes, context)
    }
}

fn check_names(study: &Hashes, external: &[ExternalHash]) -> Result<()> {
    let mut names: Vec<_> = study.hashes.iter().map(Hash::name).collect();
    names.extend(study.values.iter().map(|(name, _)| &**name));
    names.extend(external.iter().map(|hash| &*hash.name));
    if let Some(index) = (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
        bail!("two hashes are named `{}`; give each its own name", names[index]);
    }
    if names.is_empty() {
        bail!("there is no hash to evaluate: `hashes` and `values` are both empty");
    }
    Ok(())
}

fn compare_hashes(
    study: &Hashes,
    external: &[ExternalHash],
    key_bytes: &[u64],
    context: Context,
) -> Result<HashesOutcome> {
    check_names(study, external)?;
    let key_sets = study.load_key_sets(context)?;
    // External functions are evaluated first, because only they can fail.
    let mut external_outcomes = Vec::new();
    for (name, values) in &study.values {
        let outcome = external::evaluate_values(name, None, values);
        external_outcomes.push(outcome.at(format_args!("the hash `{name}`"))?);
    }
    for hash in external {
        let outcome = hash.evaluate(&key_sets, context.seed);
        external_outcomes.push(outcome.at(format_args!("the hash `{}`", hash.name))?);
    }

    let key_counts = key_sets.iter().filter_map(|key_set| key_set.keys.key_count());
    let key_read_count: f64 =
        key_counts.map(|count| count as f64 * uniformity::count_passes(count) as f64).sum();
    context.progress.expect(key_read_count * NANOS_PER_KEY * study.hashes.len() as f64);
    let hash_outcomes =
        study.hashes.par_iter().with_max_len(1).map(|hash| evaluate_hash(hash, &key_sets, context));
    let mut outcome = HashesOutcome::default();
    for part in hash_outcomes.collect::<Result<Vec<_>>>()?.into_iter().chain(external_outcomes) {
        outcome.rows.extend(part.rows);
        outcome.buckets.extend(part.buckets);
        outcome.avalanche.extend(part.avalanche);
    }
    if study.timed {
        let mut workloads: Vec<_> = key_bytes.iter().copied().map(Workload::from_length).collect();
        workloads.extend(key_sets.iter().map(|set| Workload::from_key_set(&set.name, &set.keys)));
        outcome.timings = timing::time_hashes(&study.hashes, &workloads, &outcome.rows);
    }
    Ok(outcome)
}

fn test_keys(hash: &Hash, keys: &Keys, context: Context) -> KeyTests {
    let mut reader = keys.create_reader();
    let mut values = [0; BLOCK];
    uniformity::test_uniformity(hash.bits(), keys.key_count().unwrap_or(0), |visit_block| {
        for block_index in 0..keys.block_count() {
            let texts = reader.read_texts(block_index);
            hash.of_each(texts, 64, &mut values[..texts.len()]);
            visit_block(&values[..texts.len()]);
            context.progress.advance(texts.len() as f64 * NANOS_PER_KEY);
        }
    })
}

fn evaluate_hash(hash: &Hash, key_sets: &[KeySet], context: Context) -> Result<HashesOutcome> {
    let tests: Vec<_> =
        key_sets.par_iter().map(|key_set| test_keys(hash, &key_set.keys, context)).collect();
    let avalanche_values = avalanche::hash_inputs(hash, context.seed);
    HashesOutcome::from_function(hash, key_sets, &tests, &avalanche_values, context.seed)
}
