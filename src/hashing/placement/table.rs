//! Slot tables, which map each slot index to a holder.

use std::sync::Arc;

use super::lookup::Lookup;
use crate::util::simd::vectorized;

/// Division by a constant through multiplication (Barrett reduction).
#[derive(Clone, Copy, Debug)]
pub(crate) struct Divisor {
    divisor: u64,
    inverse: u64,
}

impl Divisor {
    pub fn new(divisor: u64) -> Self {
        Self { divisor, inverse: u64::MAX / divisor }
    }

    #[inline(always)]
    pub fn compute_remainder(self, value: u64) -> u64 {
        // `quotient` is exact or 1 too low.
        let quotient = ((u128::from(value) * u128::from(self.inverse)) >> 64) as u64;
        let remainder = value - quotient * self.divisor;
        remainder.min(remainder.wrapping_sub(self.divisor))
    }
}

vectorized! {
    /// Writes each of `values` modulo `divisor` to `output`. SIMD has no widening 64-bit multiply,
    /// so the fractional part of `value / divisor` is summed from the two halves of `value`.
    pub(crate) fn compute_remainders(values: &[u64], divisor: u32, output: &mut [u32]) {
        /// Bounds the rounding error of `fraction`, which has three terms of less than 2^32 each.
        const MAX_ERROR: u64 = 3 << 32;
        let divisor = u64::from(divisor);
        // The fractional parts of 1 / `divisor` and 2^32 / `divisor`, in units of 2^-64.
        let low_fraction = u64::MAX / divisor;
        let high_fraction = ((u128::from((1 << 32) % divisor) << 64) / u128::from(divisor)) as u64;
        if low_fraction <= MAX_ERROR {
            for (remainder, &value) in output.iter_mut().zip(values) {
                *remainder = (value % divisor) as u32;
            }
            return;
        }
        for (remainder, &value) in output.iter_mut().zip(values) {
            let fraction = (value >> 32)
                .wrapping_mul(high_fraction)
                .wrapping_add(u64::from(value as u32).wrapping_mul(low_fraction))
                .wrapping_add(MAX_ERROR);
            *remainder = (((fraction >> 32) * divisor) >> 32) as u32;
        }
    }
}

/// A monotone slot function: as the table grows, a position keeps its slot or moves to a new slot.
#[derive(Debug)]
pub(crate) struct MonotoneSlotFunction {
    pub name: &'static str,
    /// Takes positions and the slot count, and writes each position's slot index.
    pub compute_slots: fn(&[u64], u32, &mut [u32]),
}

impl PartialEq for MonotoneSlotFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// The mapping from a position to a slot index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SlotRule {
    Modulo,
    Monotone(&'static MonotoneSlotFunction),
}

/// A holder for each slot, and a rule that computes the slot from the position and the table size.
#[derive(Clone, Debug)]
pub struct SlotTable {
    rule: SlotRule,
    /// The primary holder of each slot.
    holders: Arc<Vec<u32>>,
    /// `replica_count` holders per slot. Shares the allocation of `holders` if that count is 1.
    replica_sets: Arc<Vec<u32>>,
    replica_count: usize,
    size: Divisor,
}

impl SlotTable {
    /// Creates a table that maps position `p` to `holders[p % holders.len()]`.
    ///
    /// # Panics
    /// If `holders` is empty, or has 2^31 slots or more.
    pub fn modulo(holders: Vec<u32>) -> Self {
        let slot_count = holders.len();
        assert!(
            (1..1 << 31).contains(&slot_count),
            "expected 1 to 2^31 - 1 slots, got {slot_count}"
        );
        Self::new(SlotRule::Modulo, holders)
    }

    pub(crate) fn new(rule: SlotRule, holders: Vec<u32>) -> Self {
        let size = Divisor::new(holders.len() as u64);
        let holders = Arc::new(holders);
        Self { rule, size, replica_sets: holders.clone(), replica_count: 1, holders }
    }

    /// Like [`Self::modulo`], with `replica_count` consecutive holders per slot in `replica_sets`.
    pub(crate) fn from_replica_sets(replica_sets: Vec<u32>, replica_count: usize) -> Self {
        if replica_count == 1 {
            return Self::modulo(replica_sets);
        }
        let table = Self::modulo(replica_sets.iter().step_by(replica_count).copied().collect());
        Self { replica_sets: replica_sets.into(), replica_count, ..table }
    }

    /// Returns all holders of `slot`, primary first.
    #[inline]
    pub(crate) fn get_holders(&self, slot: usize) -> &[u32] {
        &self.replica_sets[slot * self.replica_count..][..self.replica_count]
    }

    pub(crate) fn rule(&self) -> SlotRule {
        self.rule
    }

    /// Returns the primary holder of each slot.
    pub fn slots(&self) -> &[u32] {
        &self.holders
    }
}

impl Lookup for SlotTable {
    fn holders(&self, positions: &[u64], holders: &mut [u32]) {
        if self.replica_count > 1 {
            for (replica_set, &position) in
                holders.chunks_exact_mut(self.replica_count).zip(positions)
            {
                replica_set.copy_from_slice(
                    self.get_holders(self.size.compute_remainder(position) as usize),
                );
            }
            return;
        }
        let slots = self.slots();
        match self.rule {
            SlotRule::Modulo => compute_remainders(positions, slots.len() as u32, holders),
            SlotRule::Monotone(rule) => {
                (rule.compute_slots)(positions, slots.len() as u32, holders)
            }
        }
        holders.iter_mut().for_each(|holder| *holder = slots[*holder as usize]);
    }

    #[inline]
    fn primary(&self, position: u64) -> u32 {
        let mut slot = [0];
        match self.rule {
            SlotRule::Modulo => slot[0] = self.size.compute_remainder(position) as u32,
            SlotRule::Monotone(rule) => {
                (rule.compute_slots)(&[position], self.holders.len() as u32, &mut slot)
            }
        }
        self.holders[slot[0] as usize]
    }

    fn copies(&self) -> usize {
        self.replica_count
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.replica_sets[..])
    }
}

#[cfg(test)]
mod tests {
    use super::compute_remainders;
    use crate::hashing::hash::mix::compute_splitmix64;

    #[test]
    fn simd_remainders_match_integer_modulo() {
        let random_divisors =
            (0..200).map(|index| 1 + (compute_splitmix64(1, index) >> (34 + index % 30)) as u32);
        for divisor in
            random_divisors.chain([1, 2, 3, 1 << 30, 1_431_655_765, 1_431_655_766, (1 << 31) - 1])
        {
            let divisor_u64 = u64::from(divisor);
            let mut values = vec![0, u64::from(u32::MAX), 1 << 32, u64::MAX];
            for index in 0..100 {
                let multiple =
                    (compute_splitmix64(2, index) >> (index % 64)) / divisor_u64 * divisor_u64;
                let offsets = [
                    u64::MAX,
                    0,
                    1,
                    divisor_u64 / 2,
                    divisor_u64 / 2 + 1,
                    compute_splitmix64(3, index),
                ];
                values.extend(offsets.map(|offset| multiple.wrapping_add(offset)));
            }
            let mut actual = vec![0; values.len()];
            compute_remainders(&values, divisor, &mut actual);
            for (value, actual) in values.into_iter().zip(actual) {
                assert_eq!(u64::from(actual), value % divisor_u64, "{value} % {divisor}");
            }
        }
    }
}
