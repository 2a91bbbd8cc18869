//! Hash functions that are computed outside ringlab.

use std::fmt::Debug;
use std::sync::Arc;

use foldhash::HashMap;

use super::uniformity::{KeyTests, test_uniformity};
use super::verdict::HashMeasurements;
use super::{HashesOutcome, KeySet, avalanche, points};
use crate::hashing::hash::Hash;
use crate::util::byte_strings::{BLOCK, TextBlock};
use crate::util::error::{Error, ErrorKind, Result, bail};
use crate::util::format::number;

/// The maximum total size of the key sets for a [`BatchHasher`], whose values are held in memory.
const MAX_HASHER_KEYS: u64 = 100_000_000;

/// A hash function that takes all of its inputs in one call, such as another process.
pub trait BatchHasher: Debug + Send + Sync {
    /// Returns one value for each input, in order. `blocks` yields `input_count` inputs in all.
    fn hash_blocks(
        &self,
        blocks: &mut dyn Iterator<Item = TextBlock>,
        input_count: usize,
    ) -> Result<Vec<u64>>;
}

/// The source of the hash values of an [`ExternalHash`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum HashSource {
    /// One value for each distinct key. Only the key tests apply.
    Values(Vec<u64>),
    /// A function, which is tested on the keys, on ring points and for avalanche.
    Hasher(Arc<dyn BatchHasher>),
}

/// A hash function that is not a [`Hash`](struct@Hash). It is not timed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExternalHash {
    /// The function's name.
    pub name: String,
    /// The output width, from 1 to 64. If `None`, the bit length of the largest value.
    pub bits: Option<u32>,
    /// The source of the hash values.
    pub source: HashSource,
}

impl ExternalHash {
    /// Creates an external hash function of width `bits`, which is inferred if `None`.
    pub fn new(name: impl Into<String>, bits: Option<u32>, source: HashSource) -> Self {
        Self { name: name.into(), bits, source }
    }

    pub(super) fn evaluate(&self, key_sets: &[KeySet], seed: u64) -> Result<HashesOutcome> {
        match &self.source {
            HashSource::Values(values) => evaluate_values(&self.name, self.bits, values),
            HashSource::Hasher(hasher) => self.evaluate_hasher(&**hasher, key_sets, seed),
        }
    }

    /// Hashes the keys, the ring labels and the avalanche inputs in one `hash_blocks` call, and
    /// then runs the same tests as for a built-in `Hash`.
    fn evaluate_hasher(
        &self,
        hasher: &dyn BatchHasher,
        key_sets: &[KeySet],
        seed: u64,
    ) -> Result<HashesOutcome> {
        let key_counts: Vec<_> =
            key_sets.iter().map(|key_set| key_set.keys.key_count().unwrap_or(0)).collect();
        let key_count = key_counts.iter().sum::<u64>();
        if key_count > MAX_HASHER_KEYS {
            let [count, max] = [key_count, MAX_HASHER_KEYS].map(|count| number(count as f64));
            let message = format!(
                "{count} keys exceed the limit of {max} for an external function; use fewer"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let labels = points::list_labels(seed)?;
        let input_count = key_count as usize + labels.len() + avalanche::INPUT_COUNT;

        let key_blocks = key_sets.iter().flat_map(|KeySet { keys, .. }| {
            let mut reader = keys.create_reader();
            (0..keys.block_count()).map(move |index| reader.read_texts(index).iter().collect())
        });
        let mut blocks = key_blocks
            .chain(labels.chunks(BLOCK).map(TextBlock::from_iter))
            .chain(avalanche::generate_inputs(seed));
        let values = hasher.hash_blocks(&mut blocks, input_count)?;
        drop(blocks);
        if values.len() != input_count {
            bail!("expected {input_count} values, one for each input, got {}", values.len());
        }
        let bits = resolve_bits(self.bits, &values)?;

        let (mut key_values, other_values) = values.split_at(key_count as usize);
        let (label_values, avalanche_values) = other_values.split_at(labels.len());
        let mut key_tests = Vec::new();
        for count in key_counts {
            key_tests.push(test_values(&key_values[..count as usize], bits));
            key_values = &key_values[count as usize..];
        }
        let label_table: HashMap<_, _> =
            labels.into_iter().zip(label_values.iter().copied()).collect();
        let label_hash = Hash::new(&self.name, bits, move |label| label_table[label]);
        HashesOutcome::from_function(&label_hash, key_sets, &key_tests, avalanche_values, seed)
    }
}

/// Runs the key tests on the precomputed `values` of the function `name`.
pub(super) fn evaluate_values(
    name: &str,
    bits: Option<u32>,
    values: &[u64],
) -> Result<HashesOutcome> {
    if values.is_empty() {
        bail!("it has no values; `values` needs at least 1 per hash");
    }
    let bits = resolve_bits(bits, values)?;
    let key_tests = &test_values(values, bits);
    let mut outcome = HashesOutcome::default();
    let measurements =
        HashMeasurements { bits, key_tests, point_test: None, avalanche_bias: f64::NAN };
    outcome.add_measurements(measurements, name, "values");
    Ok(outcome)
}

fn test_values(values: &[u64], bits: u32) -> KeyTests {
    test_uniformity(bits, values.len() as u64, |visit_block| {
        values.chunks(BLOCK).for_each(visit_block)
    })
}

/// Returns `stated_bits` or, if it is `None`, the bit length of the largest of `values`. Fails if
/// `stated_bits` is outside `1..=64` or below that bit length.
fn resolve_bits(stated_bits: Option<u32>, values: &[u64]) -> Result<u32> {
    let max_value = values.iter().copied().max().unwrap_or(0);
    let inferred_bits = (u64::BITS - max_value.leading_zeros()).max(1);
    match stated_bits {
        None => Ok(inferred_bits),
        Some(bits @ (0 | 65..)) => bail!("`bits` must be from 1 to 64, got {bits}"),
        Some(bits) if bits < inferred_bits => {
            bail!("the value {max_value} has {inferred_bits} bits, but `bits` is {bits}")
        }
        Some(bits) => Ok(bits),
    }
}
