//! The `size` report.

use crate::app::chart::{Axis, ChartBody, Figure, LineChart, LinePanel, Series, SeriesStyle};
use crate::app::command::shared::breach::split_finding;
use crate::app::output::dimension::{Coordinates, Dimension, format_key_count};
use crate::app::output::labels::get_column_labels;
use crate::app::output::plot::Datum;
use crate::app::output::schema::{Value, enum_values, schema};
use crate::app::output::table::Table;
use crate::app::output::{Report, ReportLayout, ResultReader, Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::keys::KeyCount;
use crate::lab::study::{InfeasibilityReason, SamplePhase, SizeOutcome, SizeSample, SizingMethod};
use crate::util::error::Result;
use crate::util::format::{format_bytes, format_count, number, percent, times};

pub const LAYOUT: ReportLayout = ReportLayout {
    title: "How many virtual nodes meet the target?",
    tables: &["sizes", "summary", "notes"],
    charts: &["peak"],
    dimensions: &[Dimension::Vnodes],
    measures: &["share_met", "median_peak", "peak_at_confidence", "load_cv", "placement_bytes"],
    summary_measures: &["vnodes", "vnodes_low", "vnodes_high"],
    read: read_report,
};

const MAX_ROWS: usize = 10;
/// The minimum ratio between the `vnodes` values of consecutive row groups in the text table.
const MIN_ROW_SPACING: f64 = 1.15;

/// The minimum ring count at which a quantile is displayed; below it, sampling noise dominates.
const MIN_RINGS_FOR_QUANTILE: usize = 50;

/// The serializable form of [`SizeOutcome`], with its findings as text.
pub struct SizeReport {
    vnodes: Option<f64>,
    vnodes_low: Option<f64>,
    vnodes_high: Option<f64>,
    placement_bytes: Option<usize>,
    sizes: Vec<SizeSample>,
    option: String,
    spec: String,
    node_count: u64,
    keys: KeyCount,
    peak: f64,
    confidence: f64,
    method: Option<SizingMethod>,
    validation_ring_count: Option<usize>,
    validation_success_rate: Option<f64>,
    validation_margin: Option<f64>,
    obstacle: Option<String>,
    is_non_monotonic: Option<bool>,
}

impl From<SizeOutcome> for SizeReport {
    fn from(outcome: SizeOutcome) -> Self {
        Self {
            obstacle: outcome.obstacle.map(|reason| describe_obstacle(reason, &outcome)),
            is_non_monotonic: Some(outcome.is_non_monotonic),
            vnodes: outcome.vnodes,
            vnodes_low: outcome.vnodes_low,
            vnodes_high: outcome.vnodes_high,
            placement_bytes: outcome.placement_bytes,
            sizes: outcome.sizes,
            option: outcome.option,
            spec: outcome.spec,
            node_count: outcome.nodes,
            keys: outcome.keys,
            peak: outcome.peak,
            confidence: outcome.confidence,
            method: outcome.method,
            validation_ring_count: outcome.fresh_rings,
            validation_success_rate: outcome.fresh_share_met,
            validation_margin: outcome.fresh_share_margin,
        }
    }
}

schema! { SizeReport {
    "vnodes" => vnodes,
    "option" => option,
    "spec" => spec,
    "nodes" => node_count,
    "keys" => keys,
    "peak" => peak,
    "confidence" => confidence,
    "placement_bytes" => placement_bytes,
    "method" => method,
    "fresh_rings" => validation_ring_count,
    "fresh_share_met" => validation_success_rate,
    "fresh_share_margin" => validation_margin,
    "obstacle" => obstacle,
    "vnodes_low" => vnodes_low,
    "vnodes_high" => vnodes_high,
    "is_non_monotonic" => is_non_monotonic,
} defaults { sizes } }

schema! { SizeSample {
    "vnodes" => vnodes,
    "rings" => rings,
    "share_met" => share_met,
    "median_peak" => median_peak,
    "peak_at_confidence" => peak_at_confidence,
    "load_cv" => load_cv,
    "placement_bytes" => placement_bytes,
    "stage" => stage,
} }

enum_values!(SizingMethod { Theory = "theory", Simulation = "simulation" });
enum_values!(SamplePhase { Search = "search", Confirmation = "confirmation" });

fn read_report(reader: &ResultReader) -> Result<Box<dyn Report>> {
    Ok(Box::new(SizeReport { sizes: reader.read_rows("sizes")?, ..reader.read_record("summary")? }))
}

/// Describes why the target is infeasible (`reason`), and any mitigation.
fn describe_obstacle(reason: InfeasibilityReason, outcome: &SizeOutcome) -> String {
    let describe_noise_floor = |cause: &str, share_met: f64, median_peak: f64| {
        format!(
            "No vnode count meets the target on these keys, because of {cause}. \
             Uniformly random placement meets it in {} of trials (median peak-to-mean load {}).",
            percent(share_met),
            times(median_peak)
        )
    };
    let tried_sizes = outcome.sizes.chunk_by(|a, b| a.vnodes == b.vnodes);
    let tried_sizes: Vec<_> = tried_sizes.map(|samples| number(samples[0].vnodes)).collect();
    let tried_sentence = match &tried_sizes[..] {
        [first, .., last] => format!(
            "None of the {} vnode counts tried, from {first} to {last}, meets the target.",
            number(tried_sizes.len() as f64)
        ),
        sizes => {
            format!("The only vnode count tried, {}, does not meet the target.", sizes.concat())
        }
    };
    match reason {
        InfeasibilityReason::SamplingNoise { share_met, median_peak } => format!(
            "{} Try `ringlab tune`, which fits weights to the keys, or `--scheme bounded`, which caps each node.",
            describe_noise_floor("sampling noise", share_met, median_peak)
        ),
        InfeasibilityReason::KeySkew { share_met, median_peak } => format!(
            "{} `ringlab tune` fits weights to the keys, but no placement splits a hot key.",
            describe_noise_floor("key skew", share_met, median_peak)
        ),
        InfeasibilityReason::TooFewShards { share_met, median_peak } => format!(
            "{} Raise `shards`, or try `ringlab tune`, or `bounded` with these `shards`.",
            describe_noise_floor("too few shards per node", share_met, median_peak)
        ),
        InfeasibilityReason::SystemLimit { vnodes } => {
            format!("{tried_sentence} The real system accepts at most {}.", number(vnodes))
        }
        InfeasibilityReason::SearchLimit => format!(
            "{tried_sentence} `ringlab balance` finds the cause, such as a weak hash or unequal zones."
        ),
    }
}

fn get_quantile(size: &SizeSample) -> Option<f64> {
    (size.rings >= MIN_RINGS_FOR_QUANTILE).then_some(size.peak_at_confidence)
}

impl SizeReport {
    fn describe_result(&self) -> Option<Vec<String>> {
        let vnodes = self.vnodes?;
        let answer = format!(
            "{}={vnodes} keeps the peak-to-mean load of {} within {} in {} of rings.",
            self.option,
            format_count(self.node_count as f64, "node"),
            Unit::Ratio.format_tick(self.peak),
            Unit::Percent.format_tick(self.confidence),
        );
        let (success_rate, margin) = (self.validation_success_rate?, self.validation_margin?);
        let is_just_below = (self.confidence - margin..self.confidence).contains(&success_rate);
        let validation = format!(
            "  Validated on {} independent rings: {} met the target{}.",
            number(self.validation_ring_count? as f64),
            Unit::Percent.format_with_interval(success_rate, margin),
            if is_just_below { " (no significant shortfall)" } else { "" }
        );
        let memory = format!("  Memory: {}.", format_bytes(self.placement_bytes? as f64));
        let mut findings = vec![answer];
        findings.extend(self.describe_minimum());
        findings.extend([validation, memory]);
        Some(findings)
    }

    fn format_percentile(&self) -> String {
        format!("p{}", Unit::Percent.format_tick(self.confidence).trim_end_matches('%'))
    }

    fn describe_minimum(&self) -> Option<String> {
        let format_size = |size: f64| if size < 1000.0 { size.to_string() } else { number(size) };
        let (low, option) = (self.vnodes_low?, &self.option);
        let statement = match self.vnodes_high {
            None => format!("The exact minimum is uncertain, but at least {}", format_size(low)),
            Some(high) if high == low + 1.0 => {
                format!("Minimum: {} or {}", format_size(low), format_size(high))
            }
            Some(high) if high == low => format!("Minimum: {}", format_size(low)),
            Some(high) => format!(
                "The true minimum is between {} and {}",
                format_size(low),
                format_size(high)
            ),
        };
        let basis = match self.method? {
            SizingMethod::Theory => "computed analytically",
            _ if self.is_non_monotonic == Some(true) && low > 1.0 => {
                "each smaller count was simulated and fails"
            }
            _ if self.is_non_monotonic == Some(true) => "simulated",
            _ => "simulated, at 95% confidence",
        };
        Some(format!("  {statement} {option} ({basis})."))
    }

    fn build_findings(&self) -> Vec<String> {
        let mut findings = self
            .describe_result()
            .unwrap_or_else(|| split_finding(self.obstacle.as_deref().unwrap_or_default()));
        if self.is_non_monotonic == Some(true) && !self.sizes.is_empty() {
            findings.push(format!(
                "More {} can be worse: this scheme's points are not uniformly random.",
                self.option
            ));
        }
        findings
    }

    /// Returns the samples to display: one per factor of `spacing` in `vnodes`. A sample from
    /// `SamplePhase::Confirmation` takes precedence, and then the one with the most `rings`.
    fn select_samples(&self, spacing: f64) -> Vec<&SizeSample> {
        let get_rank = |size: &SizeSample| (size.stage == SamplePhase::Confirmation, size.rings);
        let mut selected_samples = Vec::new();
        let mut remaining_samples = &self.sizes[..];
        while let Some(first_sample) = remaining_samples.first() {
            let group_len = remaining_samples
                .partition_point(|size| size.vnodes <= spacing * first_sample.vnodes);
            let (group, tail) = remaining_samples.split_at(group_len.max(1));
            selected_samples.extend(group.iter().max_by_key(|size| get_rank(size)));
            remaining_samples = tail;
        }
        selected_samples
    }
}

impl Report for SizeReport {
    fn tables(&self) -> Vec<Table<'_>> {
        vec![Table::new("sizes", &self.sizes), Table::from_record("summary", self)]
    }

    fn build_summary(&self) -> Summary {
        let mut spacing = MIN_ROW_SPACING;
        while self.select_samples(spacing).len() > MAX_ROWS && spacing < 100.0 {
            spacing *= MIN_ROW_SPACING;
        }
        let sizes = &self.select_samples(spacing);
        let quantile_label = format!("{} peak", self.format_percentile());
        let selection = if self.sizes.len() > MAX_ROWS { " (selected rows)" } else { "" };
        let title = format!(
            "Peak-to-mean load of simulated random rings, on {}{selection}",
            format_key_count(self.keys)
        );
        let get_marker = |size: &&SizeSample| match size.stage {
            SamplePhase::Confirmation => "chosen",
            SamplePhase::Search => "",
        };
        let table = TextTable::with_title(title)
            .add_numeric_column("vnodes", Unit::Plain, sizes, |size| size.vnodes)
            .define_last_column("virtual nodes per node of weight 1")
            .add_numeric_column("rings", Unit::Count, sizes, |size| size.rings as f64)
            .add_numeric_column("meet target", Unit::Percent, sizes, |size| size.share_met)
            .add_numeric_column("median peak", Unit::Ratio, sizes, |size| size.median_peak)
            .add_numeric_column(&quantile_label, Unit::Ratio, sizes, |size| get_quantile(size))
            .add_numeric_column("memory", Unit::Bytes, sizes, |size| size.placement_bytes as f64)
            .add_text_column("", sizes, get_marker);
        Summary { findings: self.build_findings(), tables: vec![table] }
    }

    fn build_charts(&self) -> Vec<Figure> {
        if self.sizes.is_empty() {
            return Vec::new();
        }
        let sizes = self.select_samples(if self.sizes.len() > 40 { MIN_ROW_SPACING } else { 1.0 });
        let collect_points = |y: &dyn Fn(&SizeSample) -> Option<f64>| {
            sizes.iter().filter_map(|size| Some((size.vnodes, y(size)?))).collect::<Vec<_>>()
        };
        let mut style =
            SeriesStyle::from_scheme(self.spec.split(':').next().unwrap_or_default(), false);
        // If `is_non_monotonic`, interpolating between samples is invalid, so omit the line.
        if self.is_non_monotonic == Some(true) {
            style = style.without_line();
        }
        let quantile_label = format!("{} over rings", self.format_percentile());
        let mut series = vec![
            Series::new(quantile_label, style, collect_points(&get_quantile)),
            Series::new(
                "median",
                style.to_variant(2),
                collect_points(&|size| Some(size.median_peak)),
            ),
            Series::new("target", SeriesStyle::DASHED, collect_points(&|_| Some(self.peak))),
        ];
        series.retain(|series| !series.points.is_empty());
        if let Some(vnodes) = self.vnodes {
            series.push(Series::new(
                format!("{}={vnodes}", self.option),
                SeriesStyle::DOTTED,
                [(vnodes, 1.0), (vnodes, self.peak)],
            ));
        }
        let line_chart = LineChart {
            x: Axis::new(get_column_labels("vnodes").axis, Unit::Plain),
            y: Axis::new(get_column_labels("peak_to_mean").axis, Unit::Ratio),
            panels: vec![LinePanel { title: String::new(), series }],
        };
        let figure = Figure::new(
            LAYOUT.charts[0],
            "Peak-to-mean load by virtual node count",
            ChartBody::Lines(line_chart),
        );
        vec![figure.with_subtitle(format!(
            "{}, {}",
            self.spec,
            format_count(self.node_count as f64, "node")
        ))]
    }

    fn describe_inputs(&self) -> String {
        let ring_count: usize = self.sizes.iter().map(|size| size.rings).sum();
        format!(
            "{} · {} in all",
            format_key_count(self.keys),
            format_count(ring_count as f64, "ring")
        )
    }

    fn get_column_data(&self, column: &str) -> Vec<Datum> {
        Datum::from_column(&self.sizes, column, |size| {
            Coordinates::from_cells([(Dimension::Vnodes, size.vnodes.to_cell())])
        })
    }
}
