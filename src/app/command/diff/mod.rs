//! `ringlab diff`: arguments and study setup.

mod findings;
mod flows;
mod report;

use std::path::PathBuf;

use self::report::DiffReport;
use super::args::cluster::{ClusterArgs, build_run_time_caveat};
use super::args::edits::Edits;
use super::args::keys::KeyArgs;
use super::definition::{ArgsParser, RunOptions, StudyArgs, StudyCommand, StudyOutput};
use super::shared::threshold_args::ThresholdArgs;
use crate::catalog;
use crate::hashing::cluster::Capacity;
use crate::hashing::scheme::Spec;
use crate::lab::cluster_file::ClusterFile;
use crate::lab::study::{Context, Diff, Thresholds};
use crate::util::error::{Result, bail, invalid};
use crate::util::grouping::collect_unique;
use crate::util::parse::parse_fraction;

pub(super) const COMMAND: StudyCommand = StudyCommand {
    name: "diff",
    about: "Show the keys that a change remaps, and the load after it",
    examples: EXAMPLES,
    parser: ArgsParser::new::<DiffArgs>(),
    layout: &report::LAYOUT,
};

const EXAMPLES: &str = "\
Without key flags, it uses exact shares where possible, and otherwise generated keys.

Examples:
  ringlab diff nginx.conf --add 10.0.0.9:8080 --max-moved 30%
  ringlab diff nodes.txt --scheme modulo --to-scheme ring
  ringlab diff nutcracker.yml --remove cache-2 --key-file keys.txt --moved-keys moved.csv";

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
struct DiffArgs {
    #[command(flatten)]
    #[serde(flatten)]
    cluster: ClusterArgs,
    /// The cluster after the change
    after: Option<PathBuf>,
    /// The pool in AFTER, if it is not the one that --pool names
    #[arg(long, value_name = "NAME", requires = "after")]
    to_pool: Option<String>,
    /// The scheme after the change. ring:vnodes=200 on a ring changes only `vnodes`
    #[arg(long, value_name = "SCHEME")]
    to_scheme: Option<Spec>,
    #[command(flatten)]
    edits: Edits,
    /// Rebalance the slots of a Redis cluster, even if no node is added or removed
    #[arg(long)]
    rebalance: bool,
    /// Node capacities, which set the fair shares: `equal` (all 1) or `weights`. NAME=C overrides one node
    #[arg(long, value_name = "equal|weights|NAME=C")]
    capacity: Vec<Capacity>,
    /// Assume that a node keeps its data when its address changes [default: it starts empty]
    #[arg(long)]
    by_name: bool,
    /// Treat OLD and NEW as one node that was renamed
    #[arg(long, value_name = "OLD=NEW")]
    same: Vec<String>,
    /// Confirm that the two files have no node in common
    #[arg(long)]
    all_new: bool,
    /// Compare two configs even if they build the hash key differently, such as by a new rewrite
    #[arg(long, requires = "after")]
    assume_same_keys: bool,
    #[command(flatten)]
    #[serde(flatten)]
    thresholds: ThresholdArgs,
    /// Exit with 1 if more than SHARE of the load is remapped, such as 0.1 or 10%
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, help_heading = "Thresholds")]
    max_moved: Option<f64>,
    #[command(flatten)]
    #[serde(flatten)]
    keys: KeyArgs,
}

impl StudyArgs for DiffArgs {
    fn command(&self) -> &'static StudyCommand {
        &COMMAND
    }

    fn resolve(&mut self) -> Result<()> {
        self.cluster.validate_scheme()?;
        if self.after.is_none()
            && self.edits.0.is_empty()
            && self.to_scheme.is_none()
            && !self.rebalance
        {
            bail!(
                "there is no change to evaluate; give a second file, an edit such as --add NAME, or --to-scheme"
            );
        }
        self.cluster.resolve_keys(self.after.as_ref(), &mut self.keys)
    }

    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        self.cluster.list_paths_mut(self.after.as_mut(), &mut self.keys)
    }

    fn run(&self, context: Context, options: RunOptions) -> Result<StudyOutput> {
        if options.on_moved.is_some() && !self.keys.has_key_text() {
            bail!("--moved-keys needs keys to list; give --key-file, or --keys with a count");
        }
        let (before_file, after_file) = self.cluster.read_before_and_after(
            self.after.as_deref(),
            self.to_pool.as_deref(),
            self.assume_same_keys,
        )?;
        let mut after_file = after_file.unwrap_or_else(|| before_file.clone());
        // If `after_file.spec` is `None`, it inherits `before_file.spec`.
        after_file.spec = after_file.spec.or(before_file.spec.clone());
        let scheme =
            ClusterArgs::build_load_scheme(before_file.spec_with(self.cluster.scheme.as_ref()))?;
        let to_scheme = ClusterArgs::build_load_scheme(self.resolve_target_spec(&after_file)?)?;
        if self.max_moved.is_some()
            && get_balance_factor(&scheme.spec) != get_balance_factor(&to_scheme.spec)
        {
            bail!(
                "the balance factor changes, and how many requests that reroutes depends on the \
                 traffic, so --max-moved cannot be checked; compare the two with `ringlab replay`"
            );
        }
        let study = Diff {
            to_scheme: Some(to_scheme),
            after: self.after.is_some().then(|| after_file.cluster.clone()),
            by_name: self.by_name,
            capacities: self.capacity.clone(),
            thresholds: Thresholds { max_moved: self.max_moved, ..self.thresholds.to_thresholds() },
            same: self.parse_renames()?,
            all_new: self.all_new,
            keys: self.keys.build_source_for_file(&before_file)?,
            ..Diff::new(scheme, before_file.cluster.clone(), self.edits.0.clone())
        };
        let mut outcome = study.run_listing(context, options.on_moved)?;
        outcome.caveats.extend(build_run_time_caveat(&[&before_file, &after_file]));
        let breaches = outcome.breaches.clone();
        let notes =
            collect_unique(before_file.notes.iter().chain(&after_file.notes).chain(&outcome.notes));
        Ok(StudyOutput::new(DiffReport::from(outcome), notes).with_breaches(&breaches))
    }
}

/// Returns the `balance-factor` option of `spec`, or `None` if it is unset or 0.
fn get_balance_factor(spec: &Spec) -> Option<&str> {
    spec.option("balance-factor").filter(|&factor| factor != "0")
}

impl DiffArgs {
    fn parse_renames(&self) -> Result<Vec<(String, String)>> {
        let parse_rename = |pair: &String| {
            let (old_name, new_name) =
                pair.split_once('=').ok_or_else(|| invalid!("--same {pair}: write OLD=NEW"))?;
            Ok((old_name.into(), new_name.into()))
        };
        self.same.iter().map(parse_rename).collect()
    }

    fn resolve_target_spec(&self, after_file: &ClusterFile) -> Result<Spec> {
        let base_spec = after_file.spec_with(self.cluster.scheme.as_ref());
        let spec = match &self.to_scheme {
            None => base_spec,
            Some(target_spec)
                if target_spec.name == base_spec.name && target_spec.options().next().is_some() =>
            {
                base_spec.overridden_by(target_spec)
            }
            Some(target_spec) => after_file.spec_with(Some(target_spec)),
        };
        if self.rebalance && catalog::entry(&spec.name)?.find_option("rebalance").is_none() {
            bail!("--rebalance is for Redis Cluster, and this is {}", spec.name);
        }
        Ok(if self.rebalance { spec.with("rebalance", true) } else { spec })
    }
}
