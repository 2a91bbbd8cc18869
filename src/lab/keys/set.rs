//! [`Keys`], the result of opening a `KeySource`, and its block reader.

use super::concentration::WeightConcentration;
use super::generated::GeneratedKeys;
use super::loaded::LoadedKeys;
use crate::hashing::key_map::KeyMap;
use crate::hashing::template::TemplateRenderer;
use crate::util::byte_strings::{BLOCK, Texts};
use crate::util::error::Result;

/// A set of distinct keys with weights.
pub(crate) enum Keys {
    /// Every value of the key hash, once: the limit of infinitely many uniformly hashed keys.
    Exact,
    /// Keys generated from a template.
    Generated(GeneratedKeys),
    /// Keys read from files.
    Loaded(LoadedKeys),
}

impl Keys {
    /// Returns the number of distinct keys, or `None` for [`Keys::Exact`].
    pub fn key_count(&self) -> Option<u64> {
        match self {
            Self::Exact => None,
            Self::Generated(keys) => Some(keys.count()),
            Self::Loaded(keys) => Some(keys.count()),
        }
    }

    /// Returns whether the keys have unequal weights.
    pub fn is_weighted(&self) -> bool {
        match self {
            Self::Exact => false,
            Self::Generated(keys) => keys.is_weighted(),
            Self::Loaded(keys) => keys.is_weighted(),
        }
    }

    /// Returns whether the keys are in input order: by index if generated, else in file order.
    pub fn is_in_input_order(&self) -> bool {
        !matches!(self, Self::Loaded(keys) if !keys.is_in_input_order)
    }

    /// Returns the load represented by one unit of `LoadCounts` under `map`.
    pub fn weight_unit(&self, map: &KeyMap) -> f64 {
        match self {
            Self::Exact => libm::scalbn(1.0, -(map.bits() as i32)),
            Self::Generated(keys) => keys.weight_unit(),
            Self::Loaded(keys) => keys.weight_unit(),
        }
    }

    /// Computes the concentration of weight over the key parts that `map` hashes.
    pub fn compute_concentration(&self, map: &KeyMap) -> Result<WeightConcentration> {
        match self {
            Self::Exact => Ok(WeightConcentration::default()),
            Self::Generated(keys) => keys.compute_concentration(map.part()),
            Self::Loaded(keys) => keys.get_concentration(map.part()),
        }
    }

    /// The number of blocks of up to [`BLOCK`] keys.
    pub(crate) fn block_count(&self) -> u64 {
        self.key_count().unwrap_or(0).div_ceil(BLOCK as u64)
    }

    pub(crate) fn create_reader(&self) -> KeySetReader<'_> {
        let writer = match self {
            Self::Generated(keys) => Some(keys.create_writer()),
            _ => None,
        };
        KeySetReader { keys: self, writer }
    }
}

/// Random-access reader for the blocks of a key set. Each thread uses a separate reader.
pub(crate) struct KeySetReader<'a> {
    keys: &'a Keys,
    writer: Option<TemplateRenderer<'a>>,
}

impl KeySetReader<'_> {
    /// Returns the number of keys in block `block_index`.
    pub fn get_block_len(&self, block_index: u64) -> usize {
        (self.keys.key_count().unwrap_or(0) - block_index * BLOCK as u64).min(BLOCK as u64) as usize
    }

    /// Returns the texts of block `block_index`. `Keys::Loaded` requires `LoadOptions::keep_texts`.
    pub fn read_texts(&mut self, block_index: u64) -> Texts<'_> {
        match (self.keys, &mut self.writer) {
            (Keys::Generated(keys), Some(writer)) => {
                writer.render_range(b"", keys.get_index_range(block_index))
            }
            (Keys::Loaded(keys), _) => keys.get_texts(block_index),
            _ => unreachable!("`Keys::Exact` has no blocks"),
        }
    }

    pub fn read_positions(
        &mut self,
        block_index: u64,
        map: &KeyMap,
        positions: &mut [u64],
    ) -> Result<()> {
        match self.keys {
            Keys::Loaded(keys) => keys.read_positions(block_index, map, positions),
            _ => map.positions(self.read_texts(block_index), positions),
        }
    }

    /// Writes the weights of block `block_index` to `weights`, in units of [`Keys::weight_unit`].
    pub fn read_weights(&self, block_index: u64, weights: &mut [u64]) {
        match self.keys {
            Keys::Generated(keys) if keys.is_weighted() => keys.fill_weights(block_index, weights),
            Keys::Loaded(keys) if keys.is_weighted() => keys.fill_weights(block_index, weights),
            _ => weights.fill(1),
        }
    }
}
