//! `ringlab balance`: arguments and study setup.

mod advice;
mod report;
mod summary;

use self::report::BalanceReport;
use super::args::cluster::{ClusterArgs, build_run_time_caveat};
use super::args::keys::KeyArgs;
use super::definition::{ArgsParser, RunOptions, StudyArgs, StudyCommand, StudyOutput};
use super::shared::threshold_args::ThresholdArgs;
use crate::hashing::cluster::Capacity;
use crate::lab::input::file::{format_path, read_text};
use crate::lab::input::observed_counts::{parse_observed_column, parse_observed_counts};
use crate::lab::study::{Balance, Context};
use crate::util::error::{ErrorContext, Result, bail};
use std::path::PathBuf;

/// The default of `--top` when only `--top-of` is set.
const DEFAULT_TOP_COUNT: u32 = 10;

pub(super) const COMMAND: StudyCommand = StudyCommand {
    name: "balance",
    about: "Show the load on each node, the cause of any imbalance, and the worst failure",
    examples: EXAMPLES,
    parser: ArgsParser::new::<BalanceArgs>(),
    layout: &report::LAYOUT,
};

const EXAMPLES: &str = "\
Without key flags, it uses exact shares if the scheme has them, and otherwise generated keys.

Examples:
  ringlab balance nginx.conf --max-peak 1.25
  ringlab balance nutcracker.yml --key-file keys.txt --top 10 --out balance
  ringlab balance nutcracker.yml --observed counts.txt";

const MAX_LOAD_HELP: &str = "Exit with 1 if a single-node failure puts a survivor above RATIO times its original fair share";

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(mut_arg("max_load", |arg| arg.help(MAX_LOAD_HELP)))]
struct BalanceArgs {
    #[command(flatten)]
    #[serde(flatten)]
    cluster: ClusterArgs,
    /// Node capacities, which set the fair shares: `equal` (all 1) or `weights`. NAME=C overrides one node
    #[arg(long, value_name = "equal|weights|NAME=C")]
    capacity: Vec<Capacity>,
    /// Compare with a count for each node, as `name count` lines or a table; `-` is standard input
    #[arg(long, value_name = "FILE")]
    observed: Option<PathBuf>,
    /// List the top keys of this node only
    #[arg(long, value_name = "NODE")]
    top_of: Option<String>,
    /// List this many top keys and hash tags, by weight
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=1_000_000))]
    top: Option<u32>,
    #[command(flatten)]
    #[serde(flatten)]
    thresholds: ThresholdArgs,
    #[command(flatten)]
    #[serde(flatten)]
    keys: KeyArgs,
}

impl StudyArgs for BalanceArgs {
    fn command(&self) -> &'static StudyCommand {
        &COMMAND
    }

    fn resolve(&mut self) -> Result<()> {
        self.cluster.validate_scheme()?;
        if self.top_of.is_some() {
            self.top.get_or_insert(DEFAULT_TOP_COUNT);
        }
        if self.top > Some(0) && !self.keys.has_key_text() {
            bail!("--top needs keys to list; give --key-file, or --keys with --popularity");
        }
        self.cluster.resolve_keys(self.observed.as_ref(), &mut self.keys)
    }

    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        self.cluster.list_paths_mut(self.observed.as_mut(), &mut self.keys)
    }

    fn run(&self, context: Context, _: RunOptions) -> Result<StudyOutput> {
        let (file, text) = self.cluster.read_cluster_and_text()?;
        let observed_counts = match &self.observed {
            Some(path) => Some(
                parse_observed_counts(&read_text(path)?, &file.cluster).at(format_path(path))?,
            ),
            None => parse_observed_column(&text, &file.cluster)
                .at(format_path(&self.cluster.cluster))?,
        };
        let scheme = ClusterArgs::build_load_scheme(file.spec_with(self.cluster.scheme.as_ref()))?;
        let study = Balance {
            capacities: self.capacity.clone(),
            keys: self.keys.build_source_for_file(&file)?,
            top: self.top.unwrap_or(0) as usize,
            top_of: self.top_of.clone(),
            thresholds: self.thresholds.to_thresholds(),
            ..Balance::new(scheme, file.cluster.clone())
        };
        let mut outcome = study.run_with_observed(context, observed_counts.as_deref())?;
        outcome.caveats.extend(build_run_time_caveat(&[&file]));
        let notes = [file.notes, outcome.notes.clone()].concat();
        let breaches = outcome.breaches.clone();
        Ok(StudyOutput::new(BalanceReport::from(outcome), notes).with_breaches(&breaches))
    }
}
