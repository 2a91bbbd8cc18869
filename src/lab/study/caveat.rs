//! Caveats on the metrics of a real cluster, and the test for keys that change those metrics.

use std::sync::Arc;

use super::log::LogFit;
use super::scenario::{ScenarioMetrics, ScenarioResult};
use crate::hashing::hash::mix::compute_splitmix64;
use crate::hashing::placement::Placement;
use crate::hashing::template::Template;
use crate::lab::engine::Job;
use crate::lab::keys::{KeySource, Keys, LoadOptions, Popularity};
use crate::lab::metrics::{Loads, probability, theory};
use crate::lab::system::RunTimeSetting;
use crate::util::error::Result;

/// Templates of typical keys that differ only in a counter, which exposes weak hash functions.
const SAMPLE_TEMPLATES: [&str; 2] = ["/img/{i}", "user:{i}"];
const MIN_SAMPLE_KEYS: u64 = 100_000;
const SAMPLE_KEYS_PER_NODE: u64 = 200;
const MAX_SAMPLE_KEYS: u64 = 2_000_000;
/// The number of prefix lengths among the keys of mixed lengths.
const PREFIX_LENGTH_COUNT: u64 = 100;

/// A limitation that affects the interpretation of a study's metrics.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Caveat {
    /// A scenario that the inputs do not rule out has different metrics than `baseline`.
    #[non_exhaustive]
    Scenario {
        /// The scenario and its metrics.
        result: ScenarioResult,
        /// The metrics of the result tables.
        baseline: ScenarioMetrics,
        /// The name of the key hash function.
        hash: String,
    },
    /// These node names are unchanged, but refer to a different machine after the change.
    AddressChanged(Vec<Arc<str>>),
    /// Config settings that take effect only at run time, so the placement does not model them.
    RunTime(Vec<RunTimeSetting>),
    /// The keys come from an access log. Holds the initial placement's agreement with that log.
    Log(LogFit),
}

/// A fixed sample of realistically formatted keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeySample {
    /// The template of the keys, or `None` for keys of mixed lengths.
    pub template: Option<&'static str>,
    /// The number of keys.
    pub key_count: u64,
}

/// A `KeySample` whose loads differ significantly from the loads on the default keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SampleResult {
    pub sample: KeySample,
    /// The peak-to-mean load on `sample`.
    pub peak: f64,
}

impl KeySample {
    /// Returns a mixed-length sample sized for `node_count`, or `None` if `node_count <= 1` or the
    /// key count would exceed `MAX_SAMPLE_KEYS`.
    pub(super) fn for_nodes(node_count: usize) -> Option<Self> {
        let key_count = MIN_SAMPLE_KEYS.max(SAMPLE_KEYS_PER_NODE * node_count as u64);
        (node_count > 1 && key_count <= MAX_SAMPLE_KEYS)
            .then_some(Self { template: None, key_count })
    }

    pub(super) fn to_source(self) -> KeySource {
        let Some(template) = self.template else {
            return KeySource::Listed((0..self.key_count).map(build_mixed_length_key).collect());
        };
        let template = Template::from_literal(template);
        KeySource::Generated { count: self.key_count, template, popularity: Popularity::Uniform }
    }

    /// Returns whether `placement` can hash keys of this format.
    pub(super) fn is_accepted_by(self, placement: &Placement) -> bool {
        let count_one_key = || {
            let keys = Self { key_count: 1, ..self }.open_keys(&[placement])?;
            Job::new(placement.clone()).count(&keys)
        };
        count_one_key().is_ok()
    }

    /// Opens the keys for counting on `placements`, or any placement with the same `KeyPart`.
    pub(super) fn open_keys(self, placements: &[&Placement]) -> Result<Keys> {
        let load_options = LoadOptions {
            maps: placements.iter().map(|placement| placement.key_map().clone()).collect(),
            preserve_order: true,
            keep_texts: true,
            ..LoadOptions::default()
        };
        self.to_source().open(0, &load_options)
    }
}

/// Returns a key of weight 1: a prefix of pseudorandom length, and 16 pseudorandom letters.
fn build_mixed_length_key(index: u64) -> (Vec<u8>, f64) {
    let prefix_length = (compute_splitmix64(1, index) % PREFIX_LENGTH_COUNT) as usize;
    let random_bits = compute_splitmix64(0, index);
    let mut key = vec![b'x'; prefix_length + 16];
    for (letter_index, letter) in key[prefix_length..].iter_mut().enumerate() {
        *letter = b'a' + (random_bits >> (4 * letter_index) & 15) as u8;
    }
    (key, 1.0)
}

/// Returns the samples whose loads on `placement` differ significantly from `default_loads`, its
/// loads on `default_keys`. Exact shares are compared with realistic keys, which count only if the
/// peak increases. Generated keys have almost equal lengths, and are compared with mixed lengths.
pub(super) fn find_key_samples(
    placement: &Placement,
    default_keys: &Keys,
    default_loads: &Loads,
) -> Result<Vec<SampleResult>> {
    let node_count = default_loads.load_ratios().count();
    let Some(KeySample { key_count, .. }) = KeySample::for_nodes(node_count) else {
        return Ok(Vec::new());
    };
    let is_exact = default_keys.key_count().is_none();
    let templates = match (is_exact, placement.key_map().part().get_required_template()) {
        (true, Some(template)) => vec![Some(template)],
        (true, None) => SAMPLE_TEMPLATES.map(Some).to_vec(),
        (false, Some(_)) => Vec::new(),
        (false, None) => vec![None],
    };
    let is_clearly_above =
        |peak: f64, other_peak: f64| peak > 1.0 + 1.25 * (other_peak - 1.0) + 0.02;
    let mut results = Vec::new();
    for template in templates {
        let sample = KeySample { template, key_count };
        // Skip keys that the scheme rejects.
        let Ok(keys) = sample.open_keys(&[placement]) else { continue };
        let Ok(counts) = Job::new(placement.clone()).count(&keys) else { continue };
        // The key map may reduce `keys` to a few distinct values, which `noise_cv` accounts for.
        let herfindahl_index = keys.compute_concentration(placement.key_map())?.herfindahl_index
            + default_keys.compute_concentration(placement.key_map())?.herfindahl_index;
        let noise_cv = theory::compute_noise_cv(node_count, placement.copies(), herfindahl_index);
        let loads = Loads::new(placement, &counts, &keys);
        let deviation =
            loads.compute_rms_deviation(|node| default_loads.load_ratio(node).unwrap_or(1.0));
        let is_significant = deviation > 2.0 * noise_cv
            && probability::compute_cv_tail(deviation, noise_cv, node_count as f64 - 1.0) < 1e-7;
        let (peak, default_peak) = (loads.peak_to_mean(), default_loads.peak_to_mean());
        let changes_peak = is_clearly_above(peak, default_peak)
            || !is_exact && is_clearly_above(default_peak, peak);
        if is_significant && changes_peak {
            results.push(SampleResult { sample, peak });
        }
    }
    Ok(results)
}

/// Returns the `KeySample` result with the highest peak-to-mean load, if any sample exposes a weak
/// key hash on `placement`. `exact_loads` are its loads with exact shares.
pub(super) fn detect_weak_hash(
    placement: &Placement,
    exact_loads: &Loads,
) -> Result<Option<SampleResult>> {
    let results = find_key_samples(placement, &Keys::Exact, exact_loads)?;
    Ok(results.into_iter().max_by(|a, b| a.peak.total_cmp(&b.peak)))
}
