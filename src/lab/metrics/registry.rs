//! The registry of sweep metrics. To add a metric, add a [`Measure`] variant and a `METRICS` entry.

use std::ops::Index;

use super::{Evenness, Loads, MovementMetrics};
use crate::hashing::placement::Placement;

/// A metric that each trial of a sweep measures. `docs/measures.md` defines them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "Metric")]
#[expect(missing_docs, reason = "each variant is named as its column")]
pub enum Measure {
    LoadVariance,
    LoadCv,
    PeakToMean,
    MinToMean,
    P1ToMean,
    P99ToMean,
    NoiseCv,
    MovedFraction,
    IdealFraction,
    NeedlessFraction,
    PlacementBytes,
}

/// A metric's column name, unit, chart titles, aggregation method and extraction function.
pub(crate) struct MetricDefinition {
    pub measure: Measure,
    /// The column name.
    pub name: &'static str,
    pub unit: Unit,
    pub axis_title: &'static str,
    pub chart_title: &'static str,
    pub kind: MetricKind,
    pub aggregation: Aggregation,
    pub extract: fn(&TrialData) -> f64,
}

/// The results of one trial, from which each metric is extracted.
pub(crate) struct TrialData<'a> {
    pub placement: &'a Placement,
    pub loads: &'a Loads,
    pub balance: Evenness,
    pub movement: MovementMetrics,
}

/// The unit of a value, which determines its display format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A number with no unit.
    Plain,
    /// An integer count.
    Count,
    /// A fraction, formatted as a percentage.
    Percent,
    /// A ratio, such as load over fair share.
    Ratio,
    /// A size in bytes.
    Bytes,
    /// A duration in nanoseconds.
    Nanoseconds,
}

/// The category of a metric, which determines the error terms of its confidence interval.
#[derive(Clone, Copy)]
pub(crate) enum MetricKind {
    /// A metric of the load distribution before the change. If all trials share one key sample, a
    /// relative error `e` in the imbalance gives `mean` an error of `e * sensitivity(mean)`.
    Balance { sensitivity: fn(mean: f64) -> f64 },
    /// A metric of the keys that the cluster change remaps.
    Movement,
    /// A property of the placement or the key set, independent of the key-to-node assignment.
    Static,
}

/// The method of averaging a metric's per-trial values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aggregation {
    Mean,
    /// For a coefficient of variation, whose arithmetic mean is 3% too low at ten nodes.
    RootMeanSquare,
}

const LOAD_RATIO: MetricKind = MetricKind::Balance { sensitivity: |mean| (mean - 1.0).abs() };

/// The metrics, in the order of the variants of [`Measure`] and of the columns.
pub(crate) const METRICS: &[MetricDefinition] = &[
    MetricDefinition {
        measure: Measure::LoadVariance,
        name: "load_variance",
        unit: Unit::Plain,
        axis_title: "Variance of node load (load squared)",
        chart_title: "Load variance",
        kind: MetricKind::Balance { sensitivity: |mean| 2.0 * mean },
        aggregation: Aggregation::Mean,
        extract: |trial| trial.balance.load_variance,
    },
    MetricDefinition {
        measure: Measure::LoadCv,
        name: "load_cv",
        unit: Unit::Percent,
        axis_title: "Load CV (standard deviation / mean)",
        chart_title: "Coefficient of variation of load",
        kind: MetricKind::Balance { sensitivity: |mean| mean },
        aggregation: Aggregation::RootMeanSquare,
        extract: |trial| trial.balance.load_cv,
    },
    MetricDefinition {
        measure: Measure::PeakToMean,
        name: "peak_to_mean",
        unit: Unit::Ratio,
        axis_title: "Peak-to-mean load (max / mean)",
        chart_title: "Peak-to-mean load",
        kind: LOAD_RATIO,
        aggregation: Aggregation::Mean,
        extract: |trial| trial.loads.peak_to_mean(),
    },
    MetricDefinition {
        measure: Measure::MinToMean,
        name: "min_to_mean",
        unit: Unit::Ratio,
        axis_title: "Minimum-to-mean load (min / mean)",
        chart_title: "Load on the least loaded node",
        kind: LOAD_RATIO,
        aggregation: Aggregation::Mean,
        extract: |trial| trial.balance.min_to_mean,
    },
    MetricDefinition {
        measure: Measure::P1ToMean,
        name: "p1_to_mean",
        unit: Unit::Ratio,
        axis_title: "1st percentile of load / mean",
        chart_title: "1st percentile of node load",
        kind: LOAD_RATIO,
        aggregation: Aggregation::Mean,
        extract: |trial| trial.balance.p1_to_mean,
    },
    MetricDefinition {
        measure: Measure::P99ToMean,
        name: "p99_to_mean",
        unit: Unit::Ratio,
        axis_title: "99th percentile of load / mean",
        chart_title: "99th percentile of node load",
        kind: LOAD_RATIO,
        aggregation: Aggregation::Mean,
        extract: |trial| trial.balance.p99_to_mean,
    },
    MetricDefinition {
        measure: Measure::NoiseCv,
        name: "noise_cv",
        unit: Unit::Percent,
        axis_title: "Load CV of a perfect scheme on these keys",
        chart_title: "Noise floor",
        kind: MetricKind::Static,
        aggregation: Aggregation::RootMeanSquare,
        extract: |trial| trial.balance.noise_cv,
    },
    MetricDefinition {
        measure: Measure::MovedFraction,
        name: "moved_fraction",
        unit: Unit::Percent,
        axis_title: "Keys remapped (share of load)",
        chart_title: "Keys remapped",
        kind: MetricKind::Movement,
        aggregation: Aggregation::Mean,
        extract: |trial| trial.movement.moved_fraction,
    },
    MetricDefinition {
        measure: Measure::IdealFraction,
        name: "ideal_fraction",
        unit: Unit::Percent,
        axis_title: "Minimum share of load to remap",
        chart_title: "Ideal remapping",
        kind: MetricKind::Movement,
        aggregation: Aggregation::Mean,
        extract: |trial| trial.movement.ideal_fraction,
    },
    MetricDefinition {
        measure: Measure::NeedlessFraction,
        name: "needless_fraction",
        unit: Unit::Percent,
        axis_title: "Load remapped between unchanged nodes",
        chart_title: "Keys remapped between unchanged nodes",
        kind: MetricKind::Movement,
        aggregation: Aggregation::Mean,
        extract: |trial| trial.movement.needless_fraction,
    },
    MetricDefinition {
        measure: Measure::PlacementBytes,
        name: "placement_bytes",
        unit: Unit::Bytes,
        axis_title: "Lookup memory",
        chart_title: "Memory",
        kind: MetricKind::Static,
        aggregation: Aggregation::Mean,
        extract: |trial| trial.placement.bytes() as f64,
    },
];

const _: () = {
    let mut index = 0;
    while index < METRICS.len() {
        assert!(METRICS[index].measure as usize == index, "METRICS must be in variant order");
        index += 1;
    }
};

impl Measure {
    /// The metrics that determine a sweep's trial count and the ranking of its schemes.
    pub(crate) const RANKED: [Self; 3] = [Self::PeakToMean, Self::LoadCv, Self::MovedFraction];

    pub(crate) const NAMES: [&str; METRICS.len()] = {
        let mut names = [""; METRICS.len()];
        let mut index = 0;
        while index < names.len() {
            names[index] = METRICS[index].name;
            index += 1;
        }
        names
    };

    /// Returns the column name.
    pub fn name(self) -> &'static str {
        self.definition().name
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        METRICS.iter().find(|metric| metric.name == name).map(|metric| metric.measure)
    }

    pub(crate) fn definition(self) -> &'static MetricDefinition {
        &METRICS[self as usize]
    }

    pub(crate) fn is_movement(self) -> bool {
        matches!(self.definition().kind, MetricKind::Movement)
    }

    pub(crate) fn is_root_mean_square(self) -> bool {
        self.definition().aggregation == Aggregation::RootMeanSquare
    }
}

/// A value for each [`Measure`], indexed by it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PerMeasure<T>([T; METRICS.len()]);

impl<T> PerMeasure<T> {
    pub(crate) fn from_fn(mut get_value: impl FnMut(Measure) -> T) -> Self {
        Self(std::array::from_fn(|index| get_value(METRICS[index].measure)))
    }
}

impl<T> Index<Measure> for PerMeasure<T> {
    type Output = T;

    fn index(&self, measure: Measure) -> &T {
        &self.0[measure as usize]
    }
}
