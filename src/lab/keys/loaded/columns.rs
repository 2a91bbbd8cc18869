//! Per-key columns that use 32-bit elements when the values fit.

use crate::hashing::key_map::KeyMap;

/// Key positions under one key map.
pub(super) enum PositionColumn {
    Narrow(Vec<u32>),
    Wide(Vec<u64>),
}

impl PositionColumn {
    pub fn for_map(map: &KeyMap) -> Self {
        if map.bits() <= 32 { Self::Narrow(Vec::new()) } else { Self::Wide(Vec::new()) }
    }

    pub fn extend(&mut self, positions: impl Iterator<Item = u64>) {
        match self {
            Self::Narrow(values) => values.extend(positions.map(|position| position as u32)),
            Self::Wide(values) => values.extend(positions),
        }
    }

    pub fn append(&mut self, other: Self) {
        match other {
            Self::Narrow(other) => self.extend(other.into_iter().map(u64::from)),
            Self::Wide(other) => self.extend(other.into_iter()),
        }
    }
}

/// Key weights. An index at or beyond the vector's length has weight 1.
pub(super) enum WeightColumn {
    /// Used while every weight is exact in `f32`, as counts and sizes usually are.
    Narrow(Vec<f32>),
    Wide(Vec<f64>),
}

impl WeightColumn {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Narrow(weights) if weights.is_empty())
    }

    #[inline]
    pub fn get(&self, index: usize) -> f64 {
        match self {
            Self::Narrow(weights) => weights.get(index).map_or(1.0, |&weight| weight.into()),
            Self::Wide(weights) => weights.get(index).copied().unwrap_or(1.0),
        }
    }

    #[inline]
    pub fn set(&mut self, index: usize, weight: f64) {
        fn set_padded<T: Copy + From<u8>>(weights: &mut Vec<T>, index: usize, weight: T) {
            weights.resize(weights.len().max(index + 1), T::from(1));
            weights[index] = weight;
        }
        match self {
            Self::Narrow(weights) if f64::from(weight as f32) == weight => {
                set_padded(weights, index, weight as f32)
            }
            Self::Narrow(weights) => {
                let mut wide_weights =
                    weights.iter().map(|&narrow_weight| narrow_weight.into()).collect();
                set_padded(&mut wide_weights, index, weight);
                *self = Self::Wide(wide_weights);
            }
            Self::Wide(weights) => set_padded(weights, index, weight),
        }
    }
}
