//! Cache misses during warm-up, with the reads of each key modelled as a Poisson process.
//!
//! A key is cached once it has been read on its current owner. The time on that owner is measured
//! in step intervals, so one `Trace` is valid for any `rate` and `wait`.

use foldhash::HashMap;

use crate::lab::study::load_units::LoadUnits;

/// Keys whose `f64` weights have the same `BAND_BITS` leading significand bits and the same
/// exponent form one band. The approximation error is second-order.
const BAND_BITS: u32 = 7;

/// Load units, grouped into bands of nearly equal weight.
pub(super) struct PopularityBands {
    pub band_by_unit: Vec<u16>,
    /// Per band, the mean fraction of all reads that one replica of a key receives.
    shares: Vec<f64>,
    replica_count: usize,
}

impl PopularityBands {
    pub fn new(units: &LoadUnits, replica_count: usize) -> Self {
        #[derive(Clone, Copy, Default)]
        struct BandTotals {
            weight: f64,
            key_count: f64,
        }
        let mut band_indices = HashMap::default();
        let mut band_totals = Vec::new();
        let mut band_by_unit = Vec::with_capacity(units.len());
        for &weight in &units.weights {
            let leading_bits = (weight as f64).to_bits() >> (f64::MANTISSA_DIGITS - BAND_BITS);
            let band_index = *band_indices.entry(leading_bits).or_insert(band_totals.len());
            band_totals.resize(band_totals.len().max(band_index + 1), BandTotals::default());
            band_totals[band_index].weight += weight as f64;
            band_totals[band_index].key_count += 1.0;
            band_by_unit.push(band_index as u16);
        }
        let total_weight = units.total_weight as f64 * replica_count as f64;
        Self {
            band_by_unit,
            replica_count,
            shares: band_totals
                .iter()
                .map(|totals| totals.weight / totals.key_count / total_weight)
                .collect(),
        }
    }
}

/// The replicas of the keys in `band` that have `down_count` replicas down, and have been read for
/// the same number of step intervals.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Cohort {
    band: u16,
    down_count: u32,
    /// The bits of a non-negative `f64`. It is fractional only if `down_count` has changed.
    interval_count_bits: u64,
}

impl Cohort {
    pub fn new(band: u16, down_count: usize, interval_count: f64) -> Self {
        Self { band, down_count: down_count as u32, interval_count_bits: interval_count.to_bits() }
    }
}

/// The signed change in each cohort's fraction of the replicas' load, for one step.
pub(super) type Arrivals = Vec<(Cohort, f64)>;

/// The request rate, the interval between steps and the averaging window.
#[derive(Clone, Copy)]
pub(super) struct WarmupParameters {
    pub rate: f64,
    /// The interval between steps, in seconds. `f64::MAX` if caches warm fully between steps.
    pub wait: f64,
    pub window: f64,
}

/// Returns the cold miss ratio for each step, in the window that starts at each of `delays`.
pub(super) fn compute_cold_miss_ratios(
    bands: &PopularityBands,
    steps: &[Arrivals],
    parameters: WarmupParameters,
    delays: &[f64],
) -> Vec<Vec<f64>> {
    // A key's reads are spread over its live replicas, so each band has a rate per `down_count`.
    let compute_rate_factor = |down_count: u32| {
        bands.replica_count as f64 / (bands.replica_count as f64 - f64::from(down_count))
    };
    let max_down_count = steps.iter().flatten().map(|(cohort, _)| cohort.down_count).max();
    let band_shares: Vec<f64> = (0..=max_down_count.unwrap_or(0))
        .map(compute_rate_factor)
        .flat_map(|factor| bands.shares.iter().map(move |share| share * factor))
        .collect();
    let compute_cold_probability =
        |share: f64, time: f64| libm::exp(-share * parameters.rate * time);
    let decay_per_interval: Vec<_> =
        band_shares.iter().map(|&share| compute_cold_probability(share, parameters.wait)).collect();
    // Only the first read of a cold key within `parameters.window` is a cache miss.
    let compute_miss_factors = |delay: &f64| -> Vec<f64> {
        let compute_miss_factor = |&share: &f64| {
            let read_count = share * parameters.rate * parameters.window;
            if read_count > 0.0 {
                compute_cold_probability(share, *delay) * -libm::expm1(-read_count) / read_count
            } else {
                0.0
            }
        };
        band_shares.iter().map(compute_miss_factor).collect()
    };
    let miss_factors: Vec<_> = delays.iter().map(compute_miss_factors).collect();

    let mut cold_shares = vec![0.0; band_shares.len()];
    let mut miss_ratios = Vec::with_capacity(steps.len());
    for arrivals in steps {
        cold_shares.iter_mut().zip(&decay_per_interval).for_each(|(share, decay)| *share *= decay);
        for &(Cohort { band, down_count, interval_count_bits }, share) in arrivals {
            let index = down_count as usize * bands.shares.len() + usize::from(band);
            let decay =
                pow_deterministic(decay_per_interval[index], f64::from_bits(interval_count_bits));
            cold_shares[index] += share * compute_rate_factor(down_count) * decay;
        }
        let compute_dot_product =
            |factors: &Vec<f64>| cold_shares.iter().zip(factors).map(|(a, b)| a * b).sum::<f64>();
        miss_ratios.push(
            miss_factors.iter().map(|factors| compute_dot_product(factors).max(0.0)).collect(),
        );
    }
    miss_ratios
}

/// Returns `base` raised to `exponent`. Unlike `powi`, the result is platform-independent.
fn pow_deterministic(mut base: f64, exponent: f64) -> f64 {
    if exponent.fract() != 0.0 {
        return libm::pow(base, exponent);
    }
    let (mut result, mut exponent) = (1.0, exponent as u64);
    while exponent > 0 {
        if exponent & 1 == 1 {
            result *= base;
        }
        base *= base;
        exponent >>= 1;
    }
    result
}
