//! The row schemas of the `hashes` report.

use crate::app::output::labels::capitalize;
use crate::app::output::schema::{Describe, Value, describe_all, enum_values, schema};
use crate::lab::study::{
    AvalancheBias, BucketLoad, BucketTest, Bucketing, HashRemark, HashRow, HashTiming, TestFailure,
    Verdict,
};
use crate::util::format::{number, percent};

/// The maximum number of failures in a `reason` column.
const MAX_LISTED_FAILURES: usize = 3;

/// The serializable form of [`HashRow`], with its test failures as text.
pub struct HashReportRow {
    pub hash: String,
    pub bits: u32,
    pub key_set: String,
    pub key_count: u64,
    pub collisions: u64,
    pub collisions_expected: f64,
    pub collisions_p: f64,
    pub modulo_pow2: BucketTest,
    pub modulo_prime: BucketTest,
    pub ring32: BucketTest,
    pub ring64: BucketTest,
    pub avalanche_bias: f64,
    pub avalanche_noise_floor: f64,
    pub points_cv: f64,
    pub points_cv_theory: f64,
    pub points_p: f64,
    pub points_lost: f64,
    pub key_verdict: Option<Verdict>,
    pub point_verdict: Option<Verdict>,
    pub verdict: Option<Verdict>,
    pub key_reason: String,
    pub point_reason: String,
    pub reason: String,
    pub remarks: String,
}

impl From<HashRow> for HashReportRow {
    fn from(row: HashRow) -> Self {
        Self {
            hash: row.hash,
            bits: row.bits,
            key_set: row.key_set,
            key_count: row.keys,
            collisions: row.collisions,
            collisions_expected: row.collisions_expected,
            collisions_p: row.collisions_p,
            modulo_pow2: row.modulo_pow2,
            modulo_prime: row.modulo_prime,
            ring32: row.ring32,
            ring64: row.ring64,
            avalanche_bias: row.avalanche_bias,
            avalanche_noise_floor: row.avalanche_noise_floor,
            points_cv: row.points_cv,
            points_cv_theory: row.points_cv_theory,
            points_p: row.points_p,
            points_lost: row.points_lost,
            key_verdict: row.key_verdict,
            point_verdict: row.point_verdict,
            verdict: row.verdict,
            key_reason: describe_failures(&row.key_failures),
            point_reason: describe_failures(&row.point_failures),
            reason: describe_failures(&row.failures),
            remarks: describe_all(&row.remarks).join("; "),
        }
    }
}

/// An external hash function, from `--hash-values` or `--hash-command`.
pub struct ExternalRow {
    pub hash: String,
    /// Whether the bit width was inferred from the largest value, since `:BITS` was omitted.
    pub bits_inferred: bool,
}

impl HashReportRow {
    /// Returns whether the row is from an older format, with one verdict for keys and points.
    pub fn has_combined_verdict(&self) -> bool {
        self.verdict.is_some() && self.key_verdict.or(self.point_verdict).is_none()
    }
}

/// Returns the verdict of `row` for keys, or the combined verdict of an older format.
pub fn get_key_verdict(row: &HashReportRow) -> Option<Verdict> {
    if row.has_combined_verdict() { row.verdict } else { row.key_verdict }
}

/// Returns the first of one function's `rows` with the most severe verdict for keys.
pub fn find_worst_key_row(rows: &[HashReportRow]) -> &HashReportRow {
    rows.iter().rev().max_by_key(|row| get_key_verdict(row)).unwrap_or(&rows[0])
}

pub fn format_verdict(verdict: Option<Verdict>) -> String {
    verdict.to_cell().to_string()
}

schema! { HashReportRow {
    "hash" => hash,
    "bits" => bits,
    "key_set" => key_set,
    "keys" => key_count,
    "collisions" => collisions,
    "collisions_expected" => collisions_expected,
    "collisions_p" => collisions_p,
    "modulo_pow2" => modulo_pow2,
    "modulo_prime" => modulo_prime,
    "ring32" => ring32,
    "ring64" => ring64,
    "avalanche_bias" => avalanche_bias,
    "points_cv" => points_cv,
    "points_cv_theory" => points_cv_theory,
    "points_p" => points_p,
    "points_lost" => points_lost,
    "verdict" => verdict,
    "reason" => reason,
    "remarks" => remarks,
    "key_verdict" => key_verdict,
    "point_verdict" => point_verdict,
    "key_reason" => key_reason,
    "point_reason" => point_reason,
    "avalanche_noise_floor" => avalanche_noise_floor,
} }

schema! { prefixed BucketTest {
    "p" => p,
    "excess_cv" => excess_cv,
} }

schema! { AvalancheBias {
    "hash" => hash,
    "input_byte" => input_byte,
    "output_bit" => output_bit,
    "bias" => bias,
} }

schema! { BucketLoad {
    "hash" => hash,
    "key_set" => key_set,
    "by" => by,
    "bucket" => bucket,
    "ratio" => ratio,
} }

enum_values!(Bucketing { LowBits = "modulo_pow2", ModuloPrime = "modulo_prime", Ring32 = "ring32", Ring64 = "ring64" });
schema! { HashTiming {
    "hash" => hash,
    "key_bytes" => key_bytes,
    "nanoseconds" => nanoseconds,
    "nanoseconds_low" => nanoseconds_low,
    "nanoseconds_high" => nanoseconds_high,
    "key_set" => key_set,
    "key_verdict" => key_verdict,
    "point_verdict" => point_verdict,
} }

enum_values!(Verdict { Good = "good", Weak = "weak", Bad = "bad" });

schema! { ExternalRow {
    "hash" => hash,
    "bits_inferred" => bits_inferred,
} }

impl Describe for TestFailure {
    /// Formats the effect size, followed by the details in parentheses.
    fn describe(&self) -> String {
        match *self {
            Self::TooNarrow { bits, points_lost } => format!(
                "only {bits} bits (up to {} of a ring's points collide)",
                percent(points_lost)
            ),
            Self::PoorPointDistribution { cv, expected_cv } => format!(
                "load CV {} (of a ring with its points, where an ideal hash gives {})",
                percent(cv),
                percent(expected_cv)
            ),
            Self::PoorKeyDistribution { bucketing, bucket_count, excess_cv } => {
                let mapping = match bucketing {
                    Bucketing::LowBits => "by its low bits",
                    Bucketing::ModuloPrime => "modulo a prime",
                    Bucketing::Ring32 => "along a 32-bit ring",
                    Bucketing::Ring64 => "along a 64-bit ring",
                };
                let (cv, count) = (percent(excess_cv), number(bucket_count as f64));
                format!("excess CV {cv} (beyond sampling noise, in {count} buckets {mapping})")
            }
            Self::Collisions { observed, expected } => {
                format!("{} collisions ({} expected)", number(observed as f64), number(expected))
            }
            Self::TooFewKeys => "too few keys for a chi-square test".into(),
        }
    }
}

fn describe_failures(failures: &[TestFailure]) -> String {
    if failures.is_empty() {
        return "No test failed.".into();
    }
    let listed_failures = &failures[..failures.len().min(MAX_LISTED_FAILURES)];
    capitalize(&describe_all(listed_failures).join("; ")) + "."
}

impl Describe for HashRemark {
    fn describe(&self) -> String {
        String::from(match self {
            Self::FewCollisions => "fewer collisions than random",
            Self::ExcessUniformity => "more uniform than random",
            Self::AvalancheBias => "avalanche bias",
        })
    }
}
