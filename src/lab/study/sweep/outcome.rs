//! The result types of a sweep.

use crate::hashing::scheme::Spec;
use crate::lab::change::Change;
use crate::lab::metrics::{Measure, PerMeasure, Statistics};
use crate::lab::study::KeysId;

/// The result of a sweep.
#[derive(Clone, Debug, Default)]
pub struct SweepOutcome {
    /// A row for each combination that ran.
    pub rows: Vec<SweepRow>,
    /// The unsupported combinations.
    pub skipped: Vec<Skipped>,
}

/// Identifies the scheme of a row.
#[derive(Clone, Debug, PartialEq)]
pub struct SchemeId {
    /// The scheme's name and options, unique within the sweep.
    pub spec: Spec,
    /// The name of the key hash function.
    pub hash: String,
    /// The vnode count, if the scheme has that option.
    pub vnodes: Option<f64>,
}

/// One combination of the sweep axes, which identifies a row.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The placement scheme.
    pub scheme: SchemeId,
    /// The number of nodes before the change.
    pub nodes: usize,
    /// The membership change.
    pub change: Change,
    /// The identifier of the key set.
    pub keys: KeysId,
}

/// The trial results of one case. Balance measures describe the cluster before the change.
#[derive(Clone, Debug)]
pub struct SweepRow {
    /// The combination of axis values.
    pub case: Case,
    /// The number of trials.
    pub trials: u64,
    /// The number of trials that were simulated: 1 if all trials are identical.
    pub distinct_trials: u64,
    /// The expected `load_cv` under ideal hashing, or NaN if there is no formula.
    pub load_cv_theory: f64,
    /// The expected `peak_to_mean` under ideal hashing, or NaN if there is no formula.
    pub peak_to_mean_theory: f64,
    /// The 1-based `peak_to_mean` tier among rows with the same size, change and keys, lowest
    /// first. Rows with no significant difference share a tier. `None` for a single random
    /// placement.
    pub peak_to_mean_tier: Option<u32>,
    /// The `load_cv` tier, defined like `peak_to_mean_tier`.
    pub load_cv_tier: Option<u32>,
    /// The `moved_fraction` tier, defined like `peak_to_mean_tier`.
    pub moved_fraction_tier: Option<u32>,
    /// Whether the means reached `Sweep::precision`. `None` if `Sweep::trials` was set or the row
    /// has a single sample.
    pub precise: Option<bool>,
    /// The statistics of each measure over the trials.
    pub measures: PerMeasure<Statistics>,
    /// The measured values of each distinct trial.
    #[doc(alias = "trial_values")]
    pub draws: Vec<PerMeasure<f64>>,
}

impl SweepOutcome {
    /// Returns the schemes in sweep order.
    pub(crate) fn schemes(&self) -> Vec<&SchemeId> {
        let rows_by_scheme = self.rows.chunk_by(|a, b| a.case.scheme == b.case.scheme);
        rows_by_scheme.map(|rows| &rows[0].case.scheme).collect()
    }
}

impl SweepRow {
    /// Returns the row's tier for `measure`, or `None` if it is unranked.
    pub fn tier(&self, measure: Measure) -> Option<u32> {
        match measure {
            Measure::PeakToMean => self.peak_to_mean_tier,
            Measure::LoadCv => self.load_cv_tier,
            Measure::MovedFraction => self.moved_fraction_tier,
            _ => None,
        }
    }
}

/// A combination that was skipped as unsupported.
#[derive(Clone, Debug)]
pub struct Skipped {
    /// The combination of axis values.
    pub case: Case,
    /// The error message that explains why it is unsupported.
    pub reason: String,
}
