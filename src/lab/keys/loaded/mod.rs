//! Keys that are read once from files and stored as positions and weights.

mod columns;
mod hashed_batch;
mod read;
mod shard;
mod top_keys;

use self::columns::PositionColumn;
use super::WeightConcentration;
use crate::hashing::hash::low_bits_mask;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::util::byte_strings::{BLOCK, TextBlock, Texts};
use crate::util::error::{Error, Result, invalid};

/// The data to store for loaded keys, in addition to their weights.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// Key maps for which the key positions are stored.
    pub maps: Vec<KeyMap>,
    /// Whether to preserve the order of first occurrence. Loading is faster if `false`.
    pub preserve_order: bool,
    /// Number of top keys by weight whose text is stored.
    pub top_key_count: usize,
    /// Whether to store the text of all keys. Implies `preserve_order`.
    pub keep_texts: bool,
}

/// The distinct keys of a list of files.
pub struct LoadedKeys {
    count: usize,
    pub(super) is_in_input_order: bool,
    columns: Vec<(KeyMap, PositionColumn)>,
    /// Key weights in multiples of `weight_unit`. Empty if every weight equals `weight_unit`.
    weights: Vec<u64>,
    weight_unit: f64,
    concentrations: Vec<(KeyPart, WeightConcentration)>,
    texts: Vec<TextBlock>,
    top_keys: Vec<(Vec<u8>, f64)>,
}

impl LoadedKeys {
    /// The top `LoadOptions::top_key_count` keys with their weights, in descending order.
    pub fn top_keys(&self) -> &[(Vec<u8>, f64)] {
        &self.top_keys
    }

    pub(super) fn count(&self) -> u64 {
        self.count as u64
    }

    pub(super) fn is_weighted(&self) -> bool {
        !self.weights.is_empty()
    }

    pub(super) fn weight_unit(&self) -> f64 {
        self.weight_unit
    }

    pub(super) fn get_concentration(&self, part: KeyPart) -> Result<WeightConcentration> {
        let part = if part.can_merge_keys() { part } else { KeyPart::Whole };
        let entry = self.concentrations.iter().find(|entry| entry.0 == part);
        entry.map(|entry| entry.1).ok_or_else(missing_key_map_error)
    }

    pub(super) fn get_texts(&self, block_index: u64) -> Texts<'_> {
        self.texts[block_index as usize].texts()
    }

    pub(super) fn fill_weights(&self, block_index: u64, weights: &mut [u64]) {
        weights.copy_from_slice(&self.weights[block_index as usize * BLOCK..][..weights.len()]);
    }

    pub(super) fn read_positions(
        &self,
        block_index: u64,
        map: &KeyMap,
        positions: &mut [u64],
    ) -> Result<()> {
        fn copy_masked<T: Copy + Into<u64>>(
            stored_positions: &[T],
            mask: u64,
            positions: &mut [u64],
        ) {
            positions
                .iter_mut()
                .zip(stored_positions)
                .for_each(|(position, &stored_position)| *position = stored_position.into() & mask);
        }
        let is_compatible = |stored_map: &KeyMap| {
            stored_map.has_same_hash_values(map) && stored_map.bits() >= map.bits()
        };
        let first_index = block_index as usize * BLOCK;
        match self.columns.iter().find(|column| is_compatible(&column.0)) {
            Some((_, PositionColumn::Narrow(stored_positions))) => {
                copy_masked(&stored_positions[first_index..], low_bits_mask(map.bits()), positions)
            }
            Some((_, PositionColumn::Wide(stored_positions))) => {
                copy_masked(&stored_positions[first_index..], low_bits_mask(map.bits()), positions)
            }
            None if self.texts.is_empty() => return Err(missing_key_map_error()),
            None => map.positions(self.get_texts(block_index), positions)?,
        }
        Ok(())
    }
}

fn missing_key_map_error() -> Error {
    invalid!("the keys were loaded without this scheme's key map; add it to `LoadOptions::maps`")
}
