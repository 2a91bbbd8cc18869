//! Derives a verdict from the measurements. A test lowers the verdict only if it is statistically
//! significant and its effect size is large enough to affect placement.

use super::avalanche::compute_noise_floor;
use super::points::{NODE_COUNT, PointTest, VNODES_PER_NODE};
use super::uniformity::{Bucketing, KeyTests};
use crate::lab::metrics::probability::compute_poisson_tail;
use crate::lab::metrics::{round_significant, theory};

/// The p-value threshold per test. A `HashRow` has fewer than 20 tests, so the false positive rate
/// per row is far below 1 in 10,000.
pub(super) const SIGNIFICANCE_LEVEL: f64 = 1e-7;
const NOTABLE_BIAS: f64 = 0.1;

/// The minimum effect sizes for a `Weak` and a `Bad` verdict.
#[derive(Clone, Copy)]
struct EffectThresholds {
    weak: f64,
    bad: f64,
}

const EXCESS_CV: EffectThresholds = EffectThresholds { weak: 0.02, bad: 0.10 };
const EXCESS_COLLISIONS: EffectThresholds = EffectThresholds { weak: 0.001, bad: 0.05 };
const POINT_CV_RATIO: EffectThresholds = EffectThresholds { weak: 1.2, bad: 2.0 };
const POINT_COLLISIONS: EffectThresholds = EffectThresholds { weak: 0.01, bad: 0.5 };

/// The suitability of a hash function for placement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No deviation from an ideal hash is large enough to affect placement.
    Good,
    /// Measurably less uniform than an ideal hash.
    Weak,
    /// Far less uniform than an ideal hash.
    Bad,
}

/// The test results of one hash function on one key set. `docs/hashes.md` describes the tests.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HashRow {
    /// The hash's name.
    pub hash: String,
    /// The output width, in bits.
    pub bits: u32,
    /// The name of the key set.
    pub key_set: String,
    /// The number of distinct keys.
    pub keys: u64,
    /// The number of keys minus the number of distinct hash values.
    pub collisions: u64,
    /// The expected number of collisions for a random function.
    pub collisions_expected: f64,
    /// The p-value of `collisions`, by a Poisson test.
    pub collisions_p: f64,
    /// The test of [`Bucketing::LowBits`].
    pub modulo_pow2: BucketTest,
    /// The test of [`Bucketing::ModuloPrime`].
    pub modulo_prime: BucketTest,
    /// The test of [`Bucketing::Ring32`].
    pub ring32: BucketTest,
    /// The test of [`Bucketing::Ring64`].
    pub ring64: BucketTest,
    /// The maximum [`AvalancheBias::bias`](super::AvalancheBias::bias). NaN for precomputed values.
    pub avalanche_bias: f64,
    /// The `avalanche_bias` that an ideal hash exceeds in 1 of 1,000 runs, by sampling noise.
    pub avalanche_noise_floor: f64,
    /// The `load_cv` of rings whose points the hash generates. NaN for precomputed values.
    pub points_cv: f64,
    /// The expected `load_cv` of rings with random points.
    pub points_cv_theory: f64,
    /// The p-value of `points_cv`, by a chi-square test of the variance.
    pub points_p: f64,
    /// The maximum fraction of a ring's points that collide with another point.
    pub points_lost: f64,
    /// The verdict on the key distribution, or `None` if `keys` is too small for a chi-square test.
    pub key_verdict: Option<Verdict>,
    /// The verdict on the ring point distribution, or `None` for precomputed values.
    pub point_verdict: Option<Verdict>,
    /// The worse of `key_verdict` and `point_verdict`.
    pub verdict: Option<Verdict>,
    /// The failures that determine `key_verdict`, most severe first.
    pub key_failures: Vec<TestFailure>,
    /// The failures that determine `point_verdict`, most severe first.
    pub point_failures: Vec<TestFailure>,
    /// All failures, most severe first.
    pub failures: Vec<TestFailure>,
    /// Deviations from a random function that do not affect placement.
    pub remarks: Vec<HashRemark>,
}

/// The worst of three chi-square tests of the key counts per bucket, for different bucket counts.
/// The fields are NaN if no test applies.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BucketTest {
    /// The p-value.
    pub p: f64,
    /// The coefficient of variation of the counts, in excess of sampling noise.
    pub excess_cv: f64,
}

/// The reason for a verdict other than [`Verdict::Good`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum TestFailure {
    /// The output width `bits` is too small to avoid collisions between ring points.
    TooNarrow {
        /// The output width.
        bits: u32,
        /// The fraction of points that collide with another point.
        points_lost: f64,
    },
    /// A ring whose points the hash generates is less balanced than a random ring.
    PoorPointDistribution {
        /// The coefficient of variation of the node loads.
        cv: f64,
        /// The expected `cv` for uniformly random points.
        expected_cv: f64,
    },
    /// The keys are not uniform over buckets.
    PoorKeyDistribution {
        /// The mapping from hash values to buckets.
        bucketing: Bucketing,
        /// The number of buckets.
        bucket_count: usize,
        /// The coefficient of variation of the key counts, in excess of sampling noise.
        excess_cv: f64,
    },
    /// The keys collide more often than under a random function.
    Collisions {
        /// The number of keys minus the number of distinct hash values.
        observed: u64,
        /// The expected value of `observed` for a random function.
        expected: f64,
    },
    /// The key count is too small for a chi-square test, so there is no verdict for keys.
    TooFewKeys,
}

/// A significant deviation from a random function that does not affect placement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HashRemark {
    /// There are fewer collisions than under a random function.
    FewCollisions,
    /// The keys are more uniform than under a random function.
    ExcessUniformity,
    /// The avalanche bias exceeds 0.1, which is about twice its noise floor.
    AvalancheBias,
}

pub(super) struct HashMeasurements<'a> {
    pub bits: u32,
    pub key_tests: &'a KeyTests,
    pub point_test: Option<&'a PointTest>,
    pub avalanche_bias: f64,
}

fn grade_test(p: f64, effect_size: f64, thresholds: EffectThresholds) -> Verdict {
    if p < SIGNIFICANCE_LEVEL && effect_size >= thresholds.bad {
        Verdict::Bad
    } else if p < SIGNIFICANCE_LEVEL && effect_size >= thresholds.weak {
        Verdict::Weak
    } else {
        Verdict::Good
    }
}

impl HashMeasurements<'_> {
    fn compute_expected_collisions(&self) -> f64 {
        theory::estimate_collisions(self.key_tests.key_count as f64, self.bits)
    }

    fn compute_collision_p_value(&self) -> f64 {
        compute_poisson_tail(self.key_tests.collisions as f64, self.compute_expected_collisions())
    }

    /// Returns each potential failure of the ring point tests, with its verdict.
    fn grade_point_tests(&self) -> Vec<(Verdict, TestFailure)> {
        let Some(&PointTest { cv, expected_cv, p, collision_fraction }) = self.point_test else {
            return Vec::new();
        };
        let point_count = NODE_COUNT as f64 * VNODES_PER_NODE;
        let expected_collision_fraction =
            theory::estimate_collisions(point_count, self.bits) / point_count;
        vec![
            (
                grade_test(0.0, expected_collision_fraction, POINT_COLLISIONS),
                TestFailure::TooNarrow { bits: self.bits, points_lost: collision_fraction },
            ),
            (
                grade_test(p, cv / expected_cv, POINT_CV_RATIO),
                TestFailure::PoorPointDistribution { cv, expected_cv },
            ),
        ]
    }

    /// Returns each potential failure of the key tests, with its verdict. A passed collision test
    /// is omitted, because a small key set rarely has collisions under any hash.
    fn grade_key_tests(&self) -> Vec<(Verdict, TestFailure)> {
        let mut failures = Vec::new();
        let mut tests: Vec<_> = (self.key_tests.distributions.iter())
            .filter_map(|distribution| Some((distribution.bucketing, distribution.test?)))
            .collect();
        tests.sort_by(|(_, a), (_, b)| b.excess_cv.total_cmp(&a.excess_cv));
        for (bucketing, test) in tests {
            let failure = TestFailure::PoorKeyDistribution {
                bucketing,
                bucket_count: test.bucket_count,
                excess_cv: test.excess_cv,
            };
            failures.push((grade_test(test.p, test.excess_cv, EXCESS_CV), failure));
        }
        let collision_count = self.key_tests.collisions;
        let expected_collisions = self.compute_expected_collisions();
        let excess_collision_fraction =
            (collision_count as f64 - expected_collisions) / self.key_tests.key_count as f64;
        let collision_verdict = grade_test(
            self.compute_collision_p_value(),
            excess_collision_fraction,
            EXCESS_COLLISIONS,
        );
        if collision_verdict > Verdict::Good {
            failures.push((
                collision_verdict,
                TestFailure::Collisions {
                    observed: collision_count,
                    expected: expected_collisions,
                },
            ));
        }
        failures
    }

    fn list_remarks(&self) -> Vec<HashRemark> {
        let mut remarks = Vec::new();
        let upper_tail_p = compute_poisson_tail(
            self.key_tests.collisions as f64 + 1.0,
            self.compute_expected_collisions(),
        );
        if 1.0 - upper_tail_p < SIGNIFICANCE_LEVEL {
            remarks.push(HashRemark::FewCollisions);
        }
        if self
            .key_tests
            .distributions
            .iter()
            .filter_map(|distribution| distribution.test)
            .any(|test| test.lower_tail_p < SIGNIFICANCE_LEVEL)
        {
            remarks.push(HashRemark::ExcessUniformity);
        }
        if self.avalanche_bias > NOTABLE_BIAS {
            remarks.push(HashRemark::AvalancheBias);
        }
        remarks
    }

    pub fn build_row(&self, hash: &str, key_set: &str) -> HashRow {
        let key_failures = self.grade_key_tests();
        let point_failures = self.grade_point_tests();
        let key_verdict = key_failures.iter().map(|&(verdict, _)| verdict).max();
        let point_verdict = point_failures.iter().map(|&(verdict, _)| verdict).max();
        let select_failures = |failures: &[&[(Verdict, TestFailure)]], is_untested: bool| {
            let mut failures = failures.concat();
            failures.retain(|(verdict, _)| *verdict > Verdict::Good);
            failures.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
            failures
                .into_iter()
                .map(|(_, failure)| failure)
                .chain(is_untested.then_some(TestFailure::TooFewKeys))
                .collect()
        };
        let get_bucket_test = |bucketing| {
            let distribution = self
                .key_tests
                .distributions
                .iter()
                .find(|distribution| distribution.bucketing == bucketing);
            match distribution.and_then(|distribution| distribution.test) {
                Some(test) => {
                    BucketTest { p: round_significant(test.p), excess_cv: test.excess_cv }
                }
                None => BucketTest { p: f64::NAN, excess_cv: f64::NAN },
            }
        };
        let get_point_metric =
            |get_field: fn(&PointTest) -> f64| self.point_test.map_or(f64::NAN, get_field);
        HashRow {
            hash: hash.into(),
            bits: self.bits,
            key_set: key_set.into(),
            keys: self.key_tests.key_count,
            collisions: self.key_tests.collisions,
            collisions_expected: round_significant(self.compute_expected_collisions()),
            collisions_p: round_significant(self.compute_collision_p_value()),
            modulo_pow2: get_bucket_test(Bucketing::LowBits),
            modulo_prime: get_bucket_test(Bucketing::ModuloPrime),
            ring32: get_bucket_test(Bucketing::Ring32),
            ring64: get_bucket_test(Bucketing::Ring64),
            avalanche_bias: self.avalanche_bias,
            avalanche_noise_floor: self
                .point_test
                .map_or(f64::NAN, |_| compute_noise_floor(self.bits)),
            points_cv: get_point_metric(|point_test| point_test.cv),
            points_cv_theory: get_point_metric(|point_test| point_test.expected_cv),
            points_p: get_point_metric(|point_test| round_significant(point_test.p)),
            points_lost: get_point_metric(|point_test| point_test.collision_fraction),
            key_verdict,
            point_verdict,
            verdict: key_verdict.max(point_verdict),
            key_failures: select_failures(&[&key_failures], key_verdict.is_none()),
            point_failures: select_failures(&[&point_failures], false),
            failures: select_failures(&[&point_failures, &key_failures], key_verdict.is_none()),
            remarks: self.list_remarks(),
        }
    }
}
