//! Concentration of the weight in a key set.

/// Concentration of a key set's weight over its units of placement: keys, or hash tags.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WeightConcentration {
    /// Sum of the squared weight shares (Herfindahl index): 1/K for K keys of equal weight, and 0
    /// for `Keys::Exact`.
    pub herfindahl_index: f64,
    /// The largest weight share.
    pub max_share: f64,
}

/// Running sums from which a [`WeightConcentration`] is computed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WeightMoments {
    pub sum: f64,
    sum_of_squares: f64,
    pub max: f64,
}

impl WeightMoments {
    pub fn from_weights(weights: impl IntoIterator<Item = f64>) -> Self {
        let from_weight =
            |weight: f64| Self { sum: weight, sum_of_squares: weight * weight, max: weight };
        weights.into_iter().map(from_weight).fold(Self::default(), Self::merge)
    }

    pub fn from_unit_weights(count: u64) -> Self {
        Self { sum: count as f64, sum_of_squares: count as f64, max: 1.0 }
    }

    pub fn merge(self, other: Self) -> Self {
        let max = if other.max > self.max { other.max } else { self.max };
        Self {
            sum: self.sum + other.sum,
            sum_of_squares: self.sum_of_squares + other.sum_of_squares,
            max,
        }
    }

    pub fn to_concentration(self) -> WeightConcentration {
        WeightConcentration {
            herfindahl_index: self.sum_of_squares / self.sum / self.sum,
            max_share: self.max / self.sum,
        }
    }

    /// Returns the value of one fixed-point weight unit. It is a power of two, so integer weights
    /// stay exact. Fixed-point sums are independent of order, and the total stays below 2^62.
    pub fn compute_weight_unit(self) -> f64 {
        libm::scalbn(1.0, libm::ilogb(self.sum) - 61)
    }
}
