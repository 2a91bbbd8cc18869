//! Reads keys one block at a time, as positions under several key maps.

use crate::hashing::hash::low_bits_mask;
use crate::hashing::key_map::KeyMap;
use crate::lab::keys::{KeySetReader, Keys};
use crate::util::byte_strings::BLOCK;
use crate::util::error::Result;

/// Buffers one block. Each key is hashed once for all key maps that use the same hash values.
pub(super) struct BlockReader<'a> {
    reader: KeySetReader<'a>,
    /// Sorted by descending `map.bits()`, so that narrower columns can be masked from wider ones.
    columns: Vec<PositionBuffer<'a>>,
    weights: Option<[u64; BLOCK]>,
    len: usize,
}

struct PositionBuffer<'a> {
    map: &'a KeyMap,
    positions: [u64; BLOCK],
}

impl<'a> BlockReader<'a> {
    pub fn new(keys: &'a Keys, maps: impl Iterator<Item = &'a KeyMap>) -> Self {
        let mut columns: Vec<PositionBuffer> = Vec::new();
        for map in maps {
            if columns.iter().all(|column| column.map != map) {
                columns.push(PositionBuffer { map, positions: [0; BLOCK] });
            }
        }
        columns.sort_by_key(|column| std::cmp::Reverse(column.map.bits()));
        let weights = keys.is_weighted().then_some([0; BLOCK]);
        Self { reader: keys.create_reader(), columns, weights, len: 0 }
    }

    /// Reads the block at `block_index` and returns its key count.
    pub fn read_block(&mut self, block_index: u64) -> Result<usize> {
        self.len = self.reader.get_block_len(block_index);
        for column_index in 0..self.columns.len() {
            let (filled_columns, remaining_columns) = self.columns.split_at_mut(column_index);
            let PositionBuffer { map, positions } = &mut remaining_columns[0];
            match filled_columns
                .iter()
                .find(|wider_column| wider_column.map.has_same_hash_values(map))
            {
                Some(wider_column) => {
                    *positions =
                        wider_column.positions.map(|value| value & low_bits_mask(map.bits()))
                }
                None => self.reader.read_positions(block_index, map, &mut positions[..self.len])?,
            }
        }
        if let Some(weights) = &mut self.weights {
            self.reader.read_weights(block_index, &mut weights[..self.len]);
        }
        Ok(self.len)
    }

    pub fn get_positions(&self, map: &KeyMap) -> &[u64] {
        let column = self.columns.iter().find(|column| column.map == map);
        &column.expect("`map` must be one of the key maps passed to `new`").positions[..self.len]
    }

    /// Returns the key weights, or `None` if every weight is 1.
    pub fn weights(&self) -> Option<&[u64]> {
        self.weights.as_ref().map(|weights| &weights[..self.len])
    }
}
