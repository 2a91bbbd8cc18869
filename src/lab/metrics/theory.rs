//! Closed-form results for ideal hashing. Charts plot them as reference curves; they are never
//! substituted for measured values.

use statrs::function::beta::beta_reg;
use statrs::function::erf::erfc;

use super::probability::compute_gamma_tail;

/// Returns the expected `load_cv` of an ideal scheme. `concentration` is the sum of squared key
/// shares.
pub fn compute_noise_cv(node_count: usize, replica_count: usize, concentration: f64) -> f64 {
    ((node_count as f64 / replica_count as f64 - 1.0).max(0.0) * concentration).sqrt()
}

/// Returns the expected `load_cv` of the exact shares of a ring with `point_count` random points.
pub fn compute_ring_cv(node_count: usize, point_count: f64) -> f64 {
    ((node_count as f64 - 1.0) / (point_count + 1.0)).sqrt()
}

/// Returns the expected `load_cv` of a ring with one point per node and `replica_count` replicas.
pub fn compute_replicated_ring_cv(node_count: usize, replica_count: usize) -> f64 {
    ((node_count - replica_count) as f64 / (replica_count * (node_count + 1)) as f64).sqrt()
}

/// Returns the expected `load_cv` on sampled keys of a placement whose exact shares have
/// `exact_cv`.
pub fn add_sampling_noise(exact_cv: f64, noise_cv: f64, concentration: f64) -> f64 {
    (exact_cv * exact_cv * (1.0 - concentration) + noise_cv * noise_cv).sqrt()
}

/// Returns the mean `peak_to_mean` of the exact shares of a ring with `vnodes` random points per
/// node.
pub fn compute_ring_peak(node_count: usize, vnodes: f64) -> f64 {
    // The expected maximum of n Gamma(v) variables is the integral of 1 - F^n. Uses Simpson's rule.
    const STEP_COUNT: u32 = 200;
    let lower_bound = (vnodes - 8.0 * vnodes.sqrt()).max(0.0);
    let step = (vnodes + 9.0 * vnodes.sqrt() + 26.0 - lower_bound) / f64::from(STEP_COUNT);
    let compute_term = |index: u32| {
        let weight =
            if index.is_multiple_of(STEP_COUNT) { 1.0 } else { f64::from(2 + index % 2 * 2) };
        weight
            * compute_union_probability(
                node_count as f64,
                compute_gamma_tail(vnodes, lower_bound + step * f64::from(index)),
            )
    };
    (lower_bound + (0..=STEP_COUNT).map(compute_term).sum::<f64>() * step / 3.0) / vnodes
}

/// Returns the probability that at least one of `event_count` independent events occurs, each with
/// `probability`.
pub(crate) fn compute_union_probability(event_count: f64, probability: f64) -> f64 {
    -libm::expm1(event_count * libm::log1p(-probability))
}

/// Returns the probability that a node with `node_points` of a ring's `point_count` random points
/// owns more than `share`.
pub fn compute_share_tail(node_points: f64, point_count: f64, share: f64) -> f64 {
    let other_points = point_count - node_points;
    if share >= 1.0 || other_points <= 0.0 {
        return f64::from(u8::from(share < 1.0));
    }
    if node_points < 500.0 || other_points < 500.0 {
        return beta_reg(other_points, node_points, 1.0 - share);
    }
    // The continued fraction in `beta_reg` terminates before converging if `node_points` and
    // `other_points` are at least 500, where Paulson's cube-root approximation is accurate.
    let cube_root = libm::cbrt(share / (1.0 - share) * other_points / node_points);
    let (a, b) = (1.0 / (9.0 * node_points), 1.0 / (9.0 * other_points));
    erfc(((1.0 - b) * cube_root - (1.0 - a)) / (2.0 * (a + b * cube_root * cube_root)).sqrt()) / 2.0
}

/// Returns the probability that a node with `node_points` of a ring's `point_count` random points
/// gets more than `max_load` of `key_count` random keys: the tail of a beta-binomial distribution.
pub(crate) fn compute_load_tail(
    node_points: f64,
    point_count: f64,
    key_count: f64,
    max_load: f64,
) -> f64 {
    let (other_points, mut load) = (point_count - node_points, max_load.floor() + 1.0);
    if load > key_count || other_points <= 0.0 {
        return f64::from(u8::from(load <= key_count));
    }
    let compute_log_beta = |a: f64, b: f64| libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
    let mut probability = libm::exp(
        compute_log_beta(load + node_points, key_count - load + other_points)
            - compute_log_beta(node_points, other_points)
            - compute_log_beta(load + 1.0, key_count - load + 1.0),
    ) / (key_count + 1.0);
    let mut tail = probability;
    while load < key_count && probability > 1e-12 * tail {
        probability *= (key_count - load) * (load + node_points)
            / ((load + 1.0) * (key_count - load - 1.0 + other_points));
        tail += probability;
        load += 1.0;
    }
    tail.min(1.0)
}

/// Returns the expected number of collisions (keys minus distinct values) for `key_count` random
/// `bits`-bit hashes.
pub fn estimate_collisions(key_count: f64, bits: u32) -> f64 {
    let value_count = libm::scalbn(1.0, bits as i32);
    match key_count / value_count {
        // The closed form suffers catastrophic cancellation if `load_factor < 1e-4`.
        load_factor if load_factor < 1e-4 => {
            (key_count - 1.0) * load_factor / 2.0 * (1.0 - load_factor / 3.0)
        }
        _ => key_count - value_count * compute_union_probability(key_count, 1.0 / value_count),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn load_tail_matches_reference_values() {
        // Expected values are from `scipy.stats.betabinom.sf`.
        let test_cases = [
            (1.0, 10.0, 30.0, 6.5, 1.32359e-01),
            (1.0, 2.0, 100.0, 60.0, 3.96040e-01),
            (160.0, 16000.0, 100000.0, 1250.0, 2.70478e-03),
            (1080.0, 54000.0, 1000000.0, 22000.0, 8.25659e-04),
        ];
        for (node_points, point_count, key_count, max_load, expected) in test_cases {
            let tail = compute_load_tail(node_points, point_count, key_count, max_load);
            assert!((tail / expected - 1.0).abs() < 1e-4, "{tail} != {expected}");
        }
    }

    #[test]
    fn formulas_match_reference_values() {
        assert!((compute_ring_cv(100, 16_000.0) - 0.0787).abs() < 5e-5);
        assert!((compute_ring_peak(100, 160.0) - 1.2096).abs() < 1e-4);
        assert!((compute_ring_peak(100, 1.0) - 5.187).abs() < 1e-3);
        // Expected values are from `scipy.stats.beta.sf`.
        let test_cases = [
            (1.0, 10.0, 0.5, 1.95312e-03),
            (160.0, 16000.0, 0.0125, 1.46884e-03),
            (499.0, 249500000.0, 2.3e-06, 6.60810e-04),
            (1200.0, 120000.0, 0.011, 3.59336e-04),
            (50000.0, 500000.0, 0.1012, 2.40344e-03),
        ];
        for (node_points, point_count, share, expected) in test_cases {
            assert!(
                (compute_share_tail(node_points, point_count, share) / expected - 1.0).abs() < 2e-3
            );
        }
    }
}
