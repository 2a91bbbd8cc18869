//! `ringlab plan`: arguments and study setup.

mod charts;
mod findings;
mod report;

use std::path::PathBuf;

use self::report::PlanReport;
use super::args::cluster::{ClusterArgs, build_run_time_caveat};
use super::args::keys::KeyArgs;
use super::definition::{ArgsParser, RunOptions, StudyArgs, StudyCommand, StudyOutput};
use super::shared::threshold_args::ThresholdArgs;
use crate::hashing::cluster::Capacity;
use crate::hashing::scheme::Spec;
use crate::lab::study::{Context, Order, Plan, Rollout, Step, Traffic};
use crate::lab::system::find_hooks;
use crate::util::error::{Result, bail};
use crate::util::grouping::collect_unique;
use crate::util::parse::{parse_fraction, parse_non_negative, parse_ratio};

const DEFAULT_WINDOW_SECONDS: f64 = 1.0;

pub(super) const COMMAND: StudyCommand = StudyCommand {
    name: "plan",
    about: "Plan a rollout: how fast may nodes be replaced or restarted?",
    examples: EXAMPLES,
    parser: ArgsParser::new::<PlanArgs>(),
    layout: &report::LAYOUT,
};

const EXAMPLES: &str = "\
Thresholds apply at every step. With --max-origin, it searches for the fastest --batch and --wait,
unless you set them.

Examples:
  ringlab plan nutcracker.yml --restart --hit-rate 90% --max-origin 4
  ringlab plan nutcracker.yml --restart --hit-rate 90% --max-origin 4 --rate 500 --key-file keys.txt
  ringlab plan nutcracker.yml --step 'down cache-1' --step 'up cache-1; restart cache-2'";

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
struct PlanArgs {
    #[command(flatten)]
    #[serde(flatten)]
    cluster: ClusterArgs,
    /// The final cluster. Its added nodes replace the removed ones, paired in list order within each zone
    after: Option<PathBuf>,
    /// Instead of AFTER: restart every machine with an empty cache, zone by zone
    #[arg(long)]
    restart: bool,
    /// Instead of AFTER: one step's edits, such as 'down a; add e; restart b'. Repeat it for each step
    #[arg(long, value_name = "EDITS")]
    step: Vec<Step>,
    /// Machines per batch [default: with --max-origin, the size that finishes soonest; otherwise 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    /// How a batch is replaced: swap, add-first or remove-first [default: swap]
    #[arg(long)]
    order: Option<Order>,
    /// Compare two configs even if they build the hash key differently, such as by a new rewrite
    #[arg(long, requires = "after")]
    assume_same_keys: bool,
    /// Node capacities, which set the fair shares: `equal` (all 1) or `weights`. NAME=C overrides one node
    #[arg(long, value_name = "equal|weights|NAME=C")]
    capacity: Vec<Capacity>,
    /// The hit ratio of a warm cache, such as 0.95 or 95%
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, help_heading = "Origin load")]
    hit_rate: Option<f64>,
    /// Total reads per second, used to compute the warm-up time. Needs --key-file with every cached key, or --keys with the key count
    #[arg(long, value_name = "N", value_parser = parse_rate, help_heading = "Origin load")]
    rate: Option<f64>,
    /// The time between steps, such as 90s or 5m; needs --rate [default with --max-origin: the shortest that meets it]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, help_heading = "Origin load")]
    wait: Option<f64>,
    /// The time after a step over which misses are averaged [default: 1]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, help_heading = "Origin load")]
    window: Option<f64>,
    /// Exit with 1 if the origin load (cache misses) exceeds RATIO times its level with warm caches
    #[arg(long, value_name = "RATIO", value_parser = parse_ratio, help_heading = "Thresholds")]
    max_origin: Option<f64>,
    #[command(flatten)]
    #[serde(flatten)]
    thresholds: ThresholdArgs,
    #[command(flatten)]
    #[serde(flatten)]
    keys: KeyArgs,
}

/// Returns `spec` without its system's `source_options`, which record the origin of the config
/// and do not affect placement.
fn strip_source_options(spec: &Spec) -> Spec {
    let options = find_hooks(&spec.name).source_options;
    options.iter().fold(spec.clone(), |spec, option| spec.without(option))
}

fn parse_rate(text: &str) -> Result<f64> {
    parse_non_negative(text).or_else(|_| Ok(crate::util::parse::parse_count(text)? as f64))
}

fn parse_seconds(text: &str) -> Result<f64> {
    for (unit, unit_seconds) in
        [("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("m", 60.0), ("h", 3600.0)]
    {
        if let Some(number) = text.trim().strip_suffix(unit) {
            return Ok(parse_non_negative(number.trim())? * unit_seconds);
        }
    }
    parse_non_negative(text)
}

impl StudyArgs for PlanArgs {
    fn command(&self) -> &'static StudyCommand {
        &COMMAND
    }

    fn resolve(&mut self) -> Result<()> {
        self.cluster.validate_scheme()?;
        let mode_flags = [self.after.is_some(), self.restart, !self.step.is_empty()];
        if mode_flags.iter().filter(|&&is_set| is_set).count() != 1 {
            bail!("pass exactly one of these: a second file (AFTER), --restart, or --step");
        }
        if self.order.is_some() && self.after.is_none() {
            bail!("--order needs a second file, whose machines replace those of the first");
        }
        if self.batch.is_some() && !self.step.is_empty() {
            bail!("--step lists the steps explicitly, so --batch does nothing; remove it");
        }
        if self.hit_rate.is_none() && self.rate.or(self.max_origin).is_some() {
            bail!(
                "--rate and --max-origin need --hit-rate, which gives the origin's baseline load"
            );
        }
        if self.rate.is_none() && self.wait.or(self.window).is_some() {
            bail!("--wait and --window need --rate, since reads are what warms a cache");
        }
        if self.rate.is_some() && !self.keys.has_key_text() {
            bail!(
                "--rate needs the cached keys, which determine the warm-up time; pass --key-file, or their count as --keys"
            );
        }
        self.cluster.resolve_keys(self.after.as_ref(), &mut self.keys)
    }

    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        self.cluster.list_paths_mut(self.after.as_mut(), &mut self.keys)
    }

    fn run(&self, context: Context, _: RunOptions) -> Result<StudyOutput> {
        let (before_file, after_file) = self.cluster.read_before_and_after(
            self.after.as_deref(),
            None,
            self.assume_same_keys,
        )?;
        let spec = before_file.spec_with(self.cluster.scheme.as_ref());
        let rollout = match &after_file {
            Some(after_file) => {
                let after_spec = after_file.spec_with(self.cluster.scheme.as_ref());
                if after_file.spec.is_some()
                    && strip_source_options(&after_spec) != strip_source_options(&spec)
                {
                    bail!(
                        "the first file has the scheme `{spec}` and the second `{after_spec}`; a plan keeps one scheme, so use `diff` to evaluate a scheme change"
                    );
                }
                Rollout::Replace(after_file.cluster.clone(), self.order.unwrap_or_default())
            }
            None if self.restart => Rollout::Restart,
            None => Rollout::Steps(self.step.clone()),
        };
        let traffic = self.hit_rate.map(|hit_rate| Traffic {
            hit_rate,
            rate: self.rate,
            wait: self.wait,
            window: self.window.unwrap_or(DEFAULT_WINDOW_SECONDS),
            max_origin: self.max_origin,
        });
        let study = Plan {
            batch: self.batch.map(|batch| batch as usize),
            traffic,
            capacities: self.capacity.clone(),
            keys: self.keys.build_source_for_file(&before_file)?,
            ..Plan::new(ClusterArgs::build_load_scheme(spec)?, before_file.cluster.clone(), rollout)
        };
        let mut outcome = study.run_with_thresholds(context, self.thresholds.to_thresholds())?;
        let files: Vec<_> = [&before_file].into_iter().chain(&after_file).collect();
        outcome.caveats.extend(build_run_time_caveat(&files));
        let notes = collect_unique(files.iter().flat_map(|file| &file.notes).chain(&outcome.notes));
        let breaches = outcome.breaches.clone();
        let window = traffic
            .filter(|traffic| traffic.rate.is_some())
            .map(|traffic| traffic.window.min(outcome.wait.unwrap_or(f64::INFINITY)));
        let mut report = PlanReport::from(outcome);
        report.window = window;
        report.fixed_flag =
            self.wait.map(|_| "wait").or(self.batch.map(|_| "batch")).map(Into::into);
        Ok(StudyOutput::new(report, notes).with_breaches(&breaches))
    }
}
