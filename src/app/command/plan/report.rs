//! The `plan` report.

use super::{charts, findings};
use crate::app::chart::Figure;
use crate::app::command::shared::breach::ScenarioRow;
use crate::app::command::shared::snapshot::describe_key_set;
use crate::app::output::dimension::{Coordinates, Dimension};
use crate::app::output::plot::Datum;
use crate::app::output::schema::{Value, describe_all, schema};
use crate::app::output::table::Table;
use crate::app::output::{Report, ReportLayout, ResultReader, Summary, TextTable};
use crate::app::unit::Unit;
use crate::lab::study::{KeysId, OriginLoad, PlanOutcome, PlanStep};
use crate::util::error::Result;
use crate::util::format::number;

pub const LAYOUT: ReportLayout = ReportLayout {
    title: "What does this rollout cost?",
    tables: &[
        "steps",
        "summary",
        "origin",
        "cheaper",
        "scenarios",
        "caveats",
        "breaches",
        "violations",
        "notes",
    ],
    charts: &["origin", "peak", "cold"],
    dimensions: &[Dimension::Step],
    measures: &[
        "moved_fraction",
        "cold_fraction",
        "stale_fraction",
        "peak_to_mean",
        "miss_ratio",
        "origin_multiple",
        "peak_to_first",
    ],
    summary_measures: &["total_moved", "net_moved", "worst_peak", "batch", "wait", "recovery_time"],
    read: read_report,
};

/// The serializable form of [`PlanOutcome`], with its findings as text.
pub struct PlanReport {
    pub(super) steps: Vec<PlanStep>,
    pub(super) total_moved: f64,
    pub(super) net_moved: f64,
    pub(super) moved_again: f64,
    pub(super) returned: f64,
    pub(super) worst_peak: f64,
    pub(super) batch: Option<usize>,
    pub(super) wait: Option<f64>,
    pub(super) is_search_result: bool,
    pub(super) max_origin: Option<f64>,
    pub(super) spec: String,
    pub(super) replicas: usize,
    pub(super) keys: KeysId,
    pub(super) origin: Vec<OriginLoad>,
    pub(super) alternatives: Vec<String>,
    scenarios: Vec<ScenarioRow>,
    pub(super) caveats: Vec<String>,
    pub(super) is_searched: Option<bool>,
    pub(super) recovery_time: Option<f64>,
    /// The seconds over which the origin load is averaged, or `None` without a request rate.
    pub(super) window: Option<f64>,
    /// The flag that limits the search, `wait` or `batch`, if the user gave one.
    pub(super) fixed_flag: Option<String>,
}

impl From<PlanOutcome> for PlanReport {
    fn from(outcome: PlanOutcome) -> Self {
        let mut caveats = describe_all(&outcome.caveats);
        caveats.extend(outcome.is_timed_on_key_file.then(|| findings::KEY_SAMPLE_CAVEAT.into()));
        Self {
            steps: outcome.steps,
            total_moved: outcome.total_moved,
            net_moved: outcome.net_moved,
            moved_again: outcome.moved_again,
            returned: outcome.returned,
            worst_peak: outcome.worst_peak,
            batch: outcome.batch,
            wait: outcome.wait,
            is_search_result: outcome.is_found,
            max_origin: outcome.max_origin,
            spec: outcome.spec,
            replicas: outcome.replicas,
            keys: outcome.keys,
            origin: outcome.origin,
            alternatives: describe_all(&outcome.alternatives),
            scenarios: outcome.scenarios.iter().map(ScenarioRow::from).collect(),
            caveats,
            is_searched: Some(outcome.is_searched),
            recovery_time: outcome.recovery_time,
            window: None,
            fixed_flag: None,
        }
    }
}

/// Maximum step count for a full table. Above it, only steps 1 and 2, the last step and
/// `worst_steps` are shown.
const MAX_ROWS: usize = 12;
/// A step is a failure if `peak_to_first` exceeds `peak_to_mean` by this factor.
const FAILURE_RATIO: f64 = 1.005;

schema! { PlanReport {
    "total_moved" => total_moved,
    "net_moved" => net_moved,
    "moved_again" => moved_again,
    "worst_peak" => worst_peak,
    "batch" => batch,
    "wait" => wait,
    "returned" => returned,
    "is_found" => is_search_result,
    "max_origin" => max_origin,
    "spec" => spec,
    "replicas" => replicas,
    _ => keys,
    "is_searched" => is_searched,
    "recovery_time" => recovery_time,
    "window" => window,
    "fixed_flag" => fixed_flag,
} defaults { steps, origin, alternatives, scenarios, caveats } }

schema! { PlanStep {
    "step" => step,
    "moved_fraction" => moved_fraction,
    "cold_fraction" => cold_fraction,
    "stale_fraction" => stale_fraction,
    "peak_to_mean" => peak_to_mean,
    "miss_ratio" => miss_ratio,
    "origin_multiple" => origin_multiple,
    "peak_to_first" => peak_to_first,
    "largest_intake" => largest_intake,
    "unserved_fraction" => unserved_fraction,
    "no_quorum_fraction" => no_quorum_fraction,
    "several_copies_fraction" => several_copies_fraction,
    "action" => action,
} }

schema! { OriginLoad {
    "time" => time,
    "origin_multiple" => origin_multiple,
} }

fn read_report(reader: &ResultReader) -> Result<Box<dyn Report>> {
    Ok(Box::new(PlanReport {
        steps: reader.read_non_empty_rows("steps")?,
        origin: reader.read_rows("origin")?,
        alternatives: reader.read_list("cheaper", "way")?,
        scenarios: reader.read_rows("scenarios")?,
        caveats: reader.read_list("caveats", "caveat")?,
        ..reader.read_record("summary")?
    }))
}

impl PlanReport {
    /// Returns the first step that maximizes `metric`, or `None` if `metric` is never above 0.
    pub(super) fn find_worst_step(&self, metric: impl Fn(&PlanStep) -> f64) -> Option<&PlanStep> {
        let steps = self.steps.iter().rev().filter(|step| metric(step) > 0.0);
        steps.max_by(|a, b| metric(a).total_cmp(&metric(b)))
    }

    pub(super) fn find_peak_origin_step(&self) -> Option<&PlanStep> {
        self.find_worst_step(|step| step.origin_multiple.unwrap_or(0.0))
    }

    /// Returns the step with the highest `peak_to_first`, or `None` unless some step has
    /// `peak_to_first > FAILURE_RATIO * peak_to_mean`.
    pub(super) fn find_failure_step(&self) -> Option<&PlanStep> {
        let has_failure =
            self.steps.iter().any(|step| step.peak_to_first > FAILURE_RATIO * step.peak_to_mean);
        self.find_worst_step(|step| step.peak_to_first).filter(|_| has_failure)
    }
}

impl Report for PlanReport {
    fn tables(&self) -> Vec<Table<'_>> {
        vec![
            Table::new("steps", &self.steps),
            Table::from_record("summary", self),
            Table::new("origin", &self.origin),
            Table::from_values("cheaper", "way", &self.alternatives),
            Table::new("scenarios", &self.scenarios),
            Table::from_values("caveats", "caveat", &self.caveats),
        ]
    }

    fn build_summary(&self) -> Summary {
        let mut title = format!("{}, {}", self.spec, self.describe_inputs());
        let mut steps: Vec<_> = self.steps.iter().collect();
        if steps.len() > MAX_ROWS {
            let worst_steps = [
                self.find_peak_origin_step(),
                self.find_worst_step(|step| step.cold_fraction),
                self.find_worst_step(|step| step.stale_fraction),
                self.find_worst_step(|step| step.peak_to_mean),
                self.find_failure_step(),
            ];
            let last_step = steps.len() as u32;
            steps.retain(|step| {
                [1, 2, last_step].contains(&step.step)
                    || worst_steps.iter().flatten().any(|worst_step| worst_step.step == step.step)
            });
            title += &format!(": first, worst and last of {} steps", number(last_step.into()));
        }
        let (steps, has_stale_load) =
            (&steps, self.find_worst_step(|step| step.stale_fraction).is_some());
        let has_failure = self.find_failure_step().is_some();
        let table = TextTable::with_title(title)
            .add_numeric_column("step", Unit::Count, steps, |step| f64::from(step.step))
            .add_numeric_column("remapped", Unit::Percent, steps, |step| step.moved_fraction)
            .add_numeric_column("cold", Unit::Percent, steps, |step| step.cold_fraction)
            .define_last_column("share of the load that this step makes uncached")
            .add_numeric_column("stale", Unit::Percent, steps, |step| {
                has_stale_load.then_some(step.stale_fraction)
            })
            .add_numeric_column("max/original", Unit::Ratio, steps, |step| {
                has_failure.then_some(step.peak_to_first)
            })
            .define_last_column("highest ratio of a node's load to its fair share before step 1")
            .add_numeric_column("max/mean", Unit::Ratio, steps, |step| step.peak_to_mean)
            .add_numeric_column("origin", Unit::Ratio, steps, |step| step.origin_multiple)
            .define_last_column("total misses, as a multiple of the baseline (all caches warm)")
            .add_text_column("action", steps, |step| &step.action);
        Summary { findings: findings::build_findings(self), tables: vec![table] }
    }

    fn build_charts(&self) -> Vec<Figure> {
        charts::build_charts(self)
    }

    fn describe_inputs(&self) -> String {
        describe_key_set(self.keys)
    }

    fn get_column_data(&self, column: &str) -> Vec<Datum> {
        Datum::from_column(&self.steps, column, |step| {
            Coordinates::from_cells([(Dimension::Step, step.step.to_cell())])
        })
    }
}
