//! Conversion of sweep rows to chart data.

use crate::app::chart::{Band, ReferenceValue, SeriesStyle};
use crate::app::output::dimension::Coordinates;
use crate::app::output::plot::Datum;
use crate::app::unit::Unit;
use crate::lab::study::{Measure, SweepRow};

/// Returns the chart data of `column` in `rows`. If `column` names a `Measure`, each value is its
/// mean, with a band from `p5` to `p95`.
pub fn extract_column(rows: &[SweepRow], column: &str) -> Vec<Datum> {
    let Some(measure) = Measure::from_name(column) else {
        return Datum::from_column(rows, column, |row| Coordinates::from_case(&row.case));
    };
    let build_datum = |row: &SweepRow| {
        let statistics = row.measures[measure];
        Datum {
            coordinates: Coordinates::from_case(&row.case),
            value: statistics.mean,
            is_mean: row.distinct_trials > 1,
            percentile_band: Some(Band { low: statistics.p5, high: statistics.p95 })
                .filter(|band| band.low.is_finite()),
            interval: (statistics.ci > 0.0).then_some(Band {
                low: (statistics.mean - statistics.ci).max(0.0),
                high: statistics.mean + statistics.ci,
            }),
            references: build_references(row, measure),
        }
    };
    rows.iter().map(build_datum).filter(|datum| datum.value.is_finite()).collect()
}

fn build_references(row: &SweepRow, measure: Measure) -> Vec<ReferenceValue> {
    let build_dashed_line =
        |label, value| ReferenceValue { label, style: SeriesStyle::DASHED, value };
    let mut references = Vec::new();
    match measure {
        Measure::LoadCv => {
            let noise_cv = row.measures[Measure::NoiseCv].mean;
            if row.load_cv_theory > 1.001 * noise_cv {
                references.push(build_dashed_line("theory", row.load_cv_theory));
            }
            if noise_cv > 0.0 {
                references.push(ReferenceValue {
                    label: "noise floor (perfect scheme)",
                    style: SeriesStyle::DOTTED,
                    value: noise_cv,
                });
            }
        }
        Measure::PeakToMean => references.extend([
            build_dashed_line("theory", row.peak_to_mean_theory),
            ReferenceValue::FAIR_SHARE,
        ]),
        _ if measure.definition().unit == Unit::Ratio => {
            references.push(ReferenceValue::FAIR_SHARE)
        }
        Measure::MovedFraction => {
            references.push(build_dashed_line("ideal", row.measures[Measure::IdealFraction].mean))
        }
        _ => {}
    }
    references.retain(|reference| reference.value.is_finite());
    references
}
