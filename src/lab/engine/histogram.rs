//! Histograms of key weights.

use crate::lab::huge_page_buffer::HugePageBuffer;
use crate::util::error::Result;
use crate::util::simd::vectorized;

/// Total key weight per bin.
pub(super) trait BinWeights {
    fn get_weight(&self, bin: u64) -> u128;

    /// Sums the bin weights by bin index modulo `modulus`, which must divide the bin count.
    fn sum_by_remainder(&self, modulus: usize) -> Vec<u128>;
}

/// Unweighted keys use the `u8` `counts`, so that 8 times as many bins fit in the CPU cache.
pub(super) struct Histogram {
    counts: Vec<u8>,
    /// Per-bin sums of explicit weights and of carries from `counts`.
    sums: HugePageBuffer<u64>,
    /// Whether `sums` has been written. While false, its pages are never accessed.
    has_sums: bool,
}

/// The amount added to `sums` when a `u8` count overflows.
const CARRY: u64 = 1 << u8::BITS;

vectorized! {
    /// Adds `counts[i]` to `sums[i % sums.len()]` for each `i`.
    fn add_cyclic<T: Copy + Into<u64>>(sums: &mut [u64], counts: &[T]) {
        for chunk in counts.chunks(sums.len()) {
            for (sum, &count) in sums.iter_mut().zip(chunk) {
                *sum += count.into();
            }
        }
    }
}

impl Histogram {
    pub fn new(bin_count: u64) -> Result<Self> {
        let bin_count = bin_count as usize;
        Ok(Self {
            counts: vec![0; bin_count],
            sums: HugePageBuffer::zeroed(bin_count)?,
            has_sums: false,
        })
    }

    /// Adds one key to each bin in `bins`, with weight 1 if `weights` is `None`.
    pub fn add_keys(&mut self, bins: &[u32], weights: Option<&[u64]>) {
        let counts = &mut *self.counts;
        let sums = &mut *self.sums;
        if let Some(weights) = weights {
            for (&bin, weight) in bins.iter().zip(weights) {
                sums[bin as usize] += weight;
            }
            self.has_sums = true;
            return;
        }
        let mut increment_bin = |bin: u32| {
            let count = &mut counts[bin as usize];
            *count = count.wrapping_add(1);
            if *count == 0 {
                std::hint::cold_path();
                sums[bin as usize] += CARRY;
                self.has_sums = true;
            }
        };
        // The compiler does not unroll a loop with branches by itself.
        let (groups, remainder) = bins.as_chunks::<8>();
        groups.iter().for_each(|group| group.iter().copied().for_each(&mut increment_bin));
        remainder.iter().copied().for_each(increment_bin);
    }

    /// Adds the bins of `other`, which another thread filled.
    pub fn merge(&mut self, other: &Self) {
        let mut has_carried = false;
        for (count, &other_count) in self.counts.iter_mut().zip(other.counts.iter()) {
            *count = count.wrapping_add(other_count);
            has_carried |= *count < other_count;
        }
        if has_carried {
            let counts = self.counts.iter().zip(other.counts.iter());
            for (sum, (count, other_count)) in self.sums.iter_mut().zip(counts) {
                *sum += CARRY * u64::from(count < other_count);
            }
        }
        if other.has_sums {
            add_cyclic(&mut self.sums, &other.sums);
        }
        self.has_sums |= has_carried | other.has_sums;
    }

    fn fold_into(&self, sums: &mut [u64]) {
        add_cyclic(sums, &self.counts);
        if self.has_sums {
            add_cyclic(sums, &self.sums);
        }
    }

    /// Returns the histogram reduced modulo `bin_count`, which must divide the current bin count.
    pub fn fold_modulo(&self, bin_count: u64) -> Result<Self> {
        let mut histogram = Self { has_sums: true, ..Self::new(bin_count)? };
        self.fold_into(&mut histogram.sums);
        Ok(histogram)
    }
}

impl BinWeights for &Histogram {
    #[inline]
    fn get_weight(&self, bin: u64) -> u128 {
        let sum = if self.has_sums { self.sums[bin as usize] } else { 0 };
        (sum + u64::from(self.counts[bin as usize])).into()
    }

    fn sum_by_remainder(&self, modulus: usize) -> Vec<u128> {
        let mut sums = vec![0; modulus];
        self.fold_into(&mut sums);
        sums.into_iter().map(u128::from).collect()
    }
}
