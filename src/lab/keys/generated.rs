//! Keys generated from a template, one block at a time, in constant memory.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashSet;
use rayon::prelude::*;

use super::concentration::{WeightConcentration, WeightMoments};
use super::{FingerprintTable, Popularity};
use crate::hashing::hash::mix::{Purpose, TrialSeed};
use crate::hashing::key_part::KeyPart;
use crate::hashing::template::{Field, Template, TemplateRenderer};
use crate::util::byte_strings::BLOCK;
use crate::util::error::Result;
use crate::util::limits;

/// A fixed number of keys generated from a template.
#[derive(Clone, Debug)]
pub struct GeneratedKeys {
    template: Template,
    count: u64,
    first_index: u64,
    popularity: Popularity,
    trial_seed: TrialSeed,
    moments: OnceLock<WeightMoments>,
}

impl GeneratedKeys {
    /// Creates a set of `count` keys from `template`.
    pub fn new(template: Template, count: u64, popularity: Popularity, seed: u64) -> Result<Self> {
        limits::KEYS.check(count as f64)?;
        template.check_disallowed_fields(
            &[Field::Node, Field::Trial],
            "keys, which all trials share",
        )?;
        template.check_capacity(count, "keys", 0)?;
        let trial_seed = TrialSeed { seed, trial: 0 };
        Ok(Self {
            template,
            count: count.max(1),
            first_index: 0,
            popularity,
            trial_seed,
            moments: OnceLock::new(),
        })
    }

    /// Starts the key indices at `block_index * BLOCK` instead of 0.
    pub(crate) fn with_start_block(self, block_index: u64) -> Self {
        Self { first_index: block_index * BLOCK as u64, ..self }
    }

    /// Returns the keys for `trial`: the same count and weights, but different text if `trial > 0`.
    /// `first_index` is then offset by a value derived from `trial_seed`.
    pub(crate) fn for_trial(&self, trial: u64) -> Self {
        // Bounds `start_block`: collisions between seeds are rare, and indices have few digits.
        const START_BLOCK_RANGE: u64 = 1_000_000;
        self.get_moments();
        let start_block = self.trial_seed.derive_seed(Purpose::Sample) % START_BLOCK_RANGE;
        self.clone().with_start_block(if trial == 0 {
            0
        } else {
            start_block + trial * self.block_count()
        })
    }

    /// Returns whether [other trials](Self::for_trial) give an independent sample to a scheme that
    /// hashes `part`.
    pub(crate) fn can_resample(&self, part: KeyPart) -> Result<bool> {
        let fingerprint_parts = |keys: &Self| {
            part.with_parts(
                keys.create_writer().render_range(b"", keys.get_index_range(0)),
                FingerprintTable::compute_fingerprints,
            )
        };
        let has_groups = self.compute_concentration(part)? != self.get_moments().to_concentration();
        Ok(self.template.is_unbounded()
            && !has_groups
            && fingerprint_parts(self)? != fingerprint_parts(&self.for_trial(1))?)
    }

    /// The distribution of the key weights.
    pub fn popularity(&self) -> Popularity {
        self.popularity
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn is_weighted(&self) -> bool {
        use Popularity::{LogNormal, Uniform, Zipf};
        !matches!(self.popularity, Uniform | Zipf(0.0) | LogNormal(0.0))
    }

    pub(super) fn weight_unit(&self) -> f64 {
        if self.is_weighted() { self.get_moments().compute_weight_unit() } else { 1.0 }
    }

    pub(super) fn create_writer(&self) -> TemplateRenderer<'_> {
        TemplateRenderer::new(&self.template, self.trial_seed, Purpose::Keys)
    }

    pub(super) fn get_index_range(&self, block_index: u64) -> Range<u64> {
        let start_index = block_index * BLOCK as u64;
        self.first_index + start_index
            ..self.first_index + self.count.min(start_index + BLOCK as u64)
    }

    fn block_count(&self) -> u64 {
        self.count.div_ceil(BLOCK as u64)
    }

    pub(crate) fn iter_float_weights(&self, block_index: u64) -> impl Iterator<Item = f64> {
        let mut weights = [0.0; BLOCK];
        self.popularity.fill_weights(
            self.trial_seed.derive_seed(Purpose::Popularity),
            block_index,
            &mut weights,
        );
        weights.into_iter().take(self.get_index_range(block_index).count())
    }

    pub(super) fn fill_weights(&self, block_index: u64, weights: &mut [u64]) {
        let scale = 1.0 / self.weight_unit();
        for (weight, float_weight) in weights.iter_mut().zip(self.iter_float_weights(block_index)) {
            *weight = (float_weight * scale) as i64 as u64;
        }
    }

    fn get_moments(&self) -> WeightMoments {
        // `STRIPE_COUNT` is fixed, so that rounding does not depend on the thread count.
        const STRIPE_COUNT: u64 = 64;
        if let Some(moments) = self.moments.get() {
            return *moments;
        }
        let compute_stripe_moments = |stripe_index| {
            let block_indices = (stripe_index..self.block_count()).step_by(STRIPE_COUNT as usize);
            block_indices
                .map(|block_index| {
                    WeightMoments::from_weights(self.iter_float_weights(block_index))
                })
                .fold(WeightMoments::default(), WeightMoments::merge)
        };
        // Computed outside `get_or_init`: a thread that blocks in rayon may re-enter this function.
        let moments = if self.is_weighted() {
            let stripe_moments: Vec<_> =
                (0..STRIPE_COUNT).into_par_iter().map(compute_stripe_moments).collect();
            stripe_moments.into_iter().fold(WeightMoments::default(), WeightMoments::merge)
        } else {
            WeightMoments::from_unit_weights(self.count)
        };
        *self.moments.get_or_init(|| moments)
    }

    pub(super) fn compute_concentration(&self, part: KeyPart) -> Result<WeightConcentration> {
        // Unless `template.has_modulus()`, fields are unique per key, so any duplicate `part`
        // values already occur in block 0.
        let mut writer = self.create_writer();
        let has_duplicates = part
            .with_parts(writer.render_range(b"", self.get_index_range(0)), |parts| {
                parts.iter().collect::<HashSet<_>>().len() < parts.len()
            })?;
        if !has_duplicates && (part == KeyPart::Whole || !self.template.has_modulus()) {
            return Ok(self.get_moments().to_concentration());
        }
        let (mut group_table, mut weights) = (FingerprintTable::new()?, Vec::new());
        for block_index in 0..self.block_count() {
            let fingerprints = part.with_parts(
                writer.render_range(b"", self.get_index_range(block_index)),
                FingerprintTable::compute_fingerprints,
            )?;
            let group_ids = group_table.assign_ids(&fingerprints)?;
            weights.resize(group_table.len(), 0.0);
            for (group_id, weight) in
                group_ids.into_iter().zip(self.iter_float_weights(block_index))
            {
                weights[group_id as usize] += weight;
            }
        }
        Ok(WeightMoments::from_weights(weights).to_concentration())
    }

    /// Returns the `count` keys of highest weight, with their weights, in descending order.
    pub fn find_top_keys(&self, count: usize) -> Vec<(Vec<u8>, f64)> {
        let scanned_block_count = match self.popularity {
            Popularity::LogNormal(_) => self.block_count(),
            _ => self.block_count().min(count.div_ceil(BLOCK) as u64),
        };
        let mut top_keys: Vec<(u64, f64)> = Vec::new();
        for block_index in 0..scanned_block_count {
            let min_weight =
                top_keys.get(count.saturating_sub(1)).map_or(-1.0, |last_key| last_key.1);
            top_keys.extend(
                self.get_index_range(block_index)
                    .zip(self.iter_float_weights(block_index))
                    .filter(|key| key.1 > min_weight),
            );
            top_keys.sort_by(|a, b| b.1.total_cmp(&a.1));
            top_keys.truncate(count);
        }
        let mut writer = self.create_writer();
        let render_key =
            |(index, weight)| (writer.render_range(b"", index..index + 1).get(0).to_vec(), weight);
        top_keys.into_iter().map(render_key).collect()
    }
}
