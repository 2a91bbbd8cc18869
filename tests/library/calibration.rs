//! Confidence intervals against closed forms, and tiers against known equal or different schemes.

use rand::RngExt;
use rayon::prelude::*;
use ringlab::keys::{KeySource, Popularity};
use ringlab::study::{Context, Measure, Study, Sweep, SweepRow};

use crate::support::{create_rng, parse_scheme};

const SEED_COUNT: u64 = 400;
/// A relative half-width of 100%, at which a sweep stops after the minimum trial count.
const MIN_PRECISION: f64 = 1.0;

fn build_sweep(schemes: &[&str], node_count: usize, keys: KeySource) -> Sweep {
    Sweep::new(schemes.iter().map(|text| parse_scheme(text)).collect(), vec![node_count], keys)
}

fn run_with_seeds(sweep: &Sweep, seed_count: u64) -> Vec<Vec<SweepRow>> {
    let run_with_seed = |seed| sweep.run(Context { seed, ..Context::default() }).unwrap().rows;
    (0..seed_count).into_par_iter().map(run_with_seed).collect()
}

#[track_caller]
fn assert_coverage(
    sweep: &Sweep,
    true_means: &[(Measure, f64)],
    seed_count: u64,
    range: std::ops::RangeInclusive<f64>,
) {
    let runs = run_with_seeds(sweep, seed_count);
    for &(measure, true_mean) in true_means {
        let covers_true_mean = |rows: &&Vec<SweepRow>| {
            let estimate = rows[0].measures[measure];
            (estimate.mean - true_mean).abs() <= estimate.ci
        };
        let coverage = runs.iter().filter(covers_true_mean).count() as f64 / seed_count as f64;
        println!("{:?} on {:?}, {measure:?}: {coverage}", sweep.schemes, sweep.sizes);
        assert!(
            range.contains(&coverage),
            "{:?} on {:?}, {measure:?}: {coverage}",
            sweep.schemes,
            sweep.sizes
        );
    }
}

fn compute_single_vnode_expectations(node_count: usize) -> [(Measure, f64); 3] {
    let node_count_f64 = node_count as f64;
    [
        (Measure::MovedFraction, 1.0 / (node_count_f64 + 1.0)),
        (Measure::LoadCv, ((node_count_f64 - 1.0) / (node_count_f64 + 1.0)).sqrt()),
        (Measure::PeakToMean, (1..=node_count).map(|rank| 1.0 / rank as f64).sum()),
    ]
}

/// With 2,500 seeds, the standard error of a 95% coverage is 0.44%, so `0.93..=0.97` allows over 4
/// standard errors on each side.
#[test]
fn at_the_default_precision_intervals_cover_about_95_percent() {
    assert_coverage(
        &build_sweep(&["ring:vnodes=1"], 3, KeySource::Exact),
        &compute_single_vnode_expectations(3),
        2500,
        0.93..=0.97,
    );
    let true_means =
        [(Measure::MovedFraction, 1.0 / 11.0), (Measure::LoadCv, (9.0_f64 / 201.0).sqrt())];
    assert_coverage(
        &build_sweep(&["ring:vnodes=20"], 10, KeySource::Exact),
        &true_means,
        2500,
        0.93..=0.97,
    );
}

#[test]
fn intervals_cover_90_percent_at_the_minimum_trial_count() {
    for node_count in [3, 50] {
        let low_precision_sweep = Sweep {
            precision: MIN_PRECISION,
            ..build_sweep(&["ring:vnodes=1"], node_count, KeySource::Exact)
        };
        assert_coverage(
            &low_precision_sweep,
            &compute_single_vnode_expectations(node_count),
            SEED_COUNT,
            0.9..=0.99,
        );
        // A sweep may stop an expensive row after 10 trials, so check the coverage at
        // `trials: Some(10)`.
        assert_coverage(
            &Sweep { trials: Some(10), ..low_precision_sweep },
            &compute_single_vnode_expectations(node_count),
            SEED_COUNT,
            0.9..=0.99,
        );
    }
}

/// Returns the mean peak-to-mean load when each key is assigned to a uniformly random node.
fn simulate_uniform_peak(shares: &[f64], node_count: usize) -> f64 {
    const ROUND_COUNT: u64 = 20_000;
    let simulate_peak = |round| {
        let mut rng = create_rng(round);
        let mut loads = vec![0.0; node_count];
        for share in shares {
            loads[rng.random_range(0..node_count)] += share;
        }
        loads.into_iter().fold(0.0, f64::max) * node_count as f64
    };
    (0..ROUND_COUNT).map(simulate_peak).sum::<f64>() / ROUND_COUNT as f64
}

#[test]
fn intervals_cover_90_percent_under_skewed_popularity() {
    for (exponent, node_count) in [(1.0, 10), (0.8, 100), (1.3, 40)] {
        let weights: Vec<_> = (1..=500).map(|rank| f64::from(rank).powf(-exponent)).collect();
        let shares: Vec<_> =
            weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect();
        let concentration: f64 = shares.iter().map(|share| share * share).sum();
        let node_count_f64 = node_count as f64;
        let noise_variance = (node_count_f64 - 1.0) * concentration;
        let template = "user:{i}".parse().unwrap();
        let keys =
            KeySource::Generated { count: 500, template, popularity: Popularity::Zipf(exponent) };
        let build_low_precision_sweep = |text| Sweep {
            precision: MIN_PRECISION,
            ..build_sweep(&[text], node_count, keys.clone())
        };
        let moved = (Measure::MovedFraction, 1.0 / (node_count_f64 + 1.0));

        let peak = (Measure::PeakToMean, simulate_uniform_peak(&shares, node_count));
        assert_coverage(
            &build_low_precision_sweep("jumpback"),
            &[moved, (Measure::LoadCv, noise_variance.sqrt()), peak],
            SEED_COUNT,
            0.9..=1.0,
        );
        let ring_variance =
            (node_count_f64 - 1.0) / (4.0 * node_count_f64 + 1.0) * (1.0 - concentration);
        assert_coverage(
            &build_low_precision_sweep("ring:vnodes=4"),
            &[moved, (Measure::LoadCv, (ring_variance + noise_variance).sqrt())],
            SEED_COUNT,
            0.9..=1.0,
        );
    }
}

fn is_split(rows: &&Vec<SweepRow>) -> bool {
    let ranked_measures = [Measure::PeakToMean, Measure::LoadCv, Measure::MovedFraction];
    rows.iter().any(|row| ranked_measures.iter().any(|&measure| row.tier(measure) != Some(1)))
}

#[test]
fn equal_schemes_rarely_get_different_tiers() {
    let hashes = ["xxh3", "xxh64", "rapidhash", "murmur3_128", "siphash13", "murmur3_32"];
    let rings = hashes.map(|hash| format!("ring:vnodes=3,hash={hash}"));
    let rings = rings.each_ref().map(String::as_str);
    for (scheme_count, trial_count) in [(2, 5), (2, 40), (3, 20), (6, 5), (6, 20)] {
        let mut equal_sweep = Sweep {
            trials: Some(trial_count),
            ..build_sweep(&rings[..scheme_count], 8, KeySource::Exact)
        };
        if scheme_count == 3 {
            equal_sweep.sizes = vec![3, 5, 8];
        }
        let split_count = run_with_seeds(&equal_sweep, SEED_COUNT).iter().filter(is_split).count();
        println!("{scheme_count} schemes, {trial_count} trials: {split_count} splits");
        assert!(
            split_count <= 26,
            "{scheme_count} schemes in {trial_count} trials: {split_count} of {SEED_COUNT}"
        );
    }
}

#[test]
fn different_schemes_always_get_different_tiers() {
    for node_count in [3, 30] {
        let sweep =
            build_sweep(&["ring:vnodes=40", "ring:vnodes=160"], node_count, KeySource::Exact);
        for (seed, rows) in run_with_seeds(&sweep, 40).iter().enumerate() {
            for measure in [Measure::PeakToMean, Measure::LoadCv] {
                assert_eq!(
                    [rows[0].tier(measure), rows[1].tier(measure)],
                    [Some(2), Some(1)],
                    "{node_count} nodes, seed {seed}, {measure:?}"
                );
            }
        }
    }
}
