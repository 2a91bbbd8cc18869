//! `ringlab sweep`: arguments and study setup.

mod data;
mod findings;
mod names;
mod ranking;
mod report;
mod tables;

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use foldhash::HashSet;

use super::args::keys::KeyArgs;
use super::args::serialize::serialize_as_text;
use super::args::series::SeriesArgs;
use super::definition::{ArgsParser, RunOptions, StudyArgs, StudyCommand, StudyOutput};
use crate::catalog::{self, NamedScheme};
use crate::hashing::hash::Hash;
use crate::hashing::scheme::Spec;
use crate::lab::change::{Amount, Change};
use crate::lab::keys::KeyCount;
use crate::lab::study::{Context, Study, Sweep};
use crate::util::error::{Error, Result, bail};
use crate::util::grouping::collect_unique;
use crate::util::limits;
use crate::util::parse::{parse_count, parse_fraction};
use std::path::PathBuf;

pub(super) const COMMAND: StudyCommand = StudyCommand {
    name: "sweep",
    about: "Compare schemes over cluster sizes",
    examples: EXAMPLES,
    parser: ArgsParser::new::<SweepArgs>(),
    layout: &report::LAYOUT,
};

const EXAMPLES: &str = "\
Every combination of the listed values is run, by default on 10M keys.
Trials are added until each confidence interval is within 5% of its mean, or negligibly narrow.
Without --scheme, it compares modulo, a plain ring and a 160-vnode ring on 3 to 1,000 nodes.

Examples:
  ringlab sweep --out charts
  ringlab sweep --scheme ring --vnodes 10,100,1000 --nodes 50 --trials 100 --keys exact
  ringlab sweep --scheme jump --scheme maglev --nodes 8..16 --change add:1,remove:1 --keys 1M --csv";

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
struct SweepArgs {
    /// A scheme, such as ring:vnodes=100; repeat the flag for several. `ringlab list` has them all
    #[arg(long)]
    scheme: Vec<Spec>,
    /// Hash functions to compare. They apply to each textbook scheme that does not set `hash` itself
    #[arg(long, value_name = "H,..", value_delimiter = ',')]
    hash: Vec<Hash>,
    /// Virtual node counts to compare. They apply to each textbook ring that does not set `vnodes` itself
    #[arg(long, value_name = "V,..", value_delimiter = ',')]
    vnodes: Vec<f64>,
    /// Cluster sizes: counts, or inclusive ranges such as 2..64 [default: 100 with --scheme, else 3 to 1,000]
    #[arg(long, value_name = "N,..", value_delimiter = ',')]
    nodes: Vec<NodeCounts>,
    /// The change to measure: add:N, remove:N, remove-last:N, replace:N or reweight:F; N may be a percentage [default: add:1]
    #[arg(long, value_name = "C,..", value_delimiter = ',')]
    change: Vec<Change>,
    /// Trials for each combination [default: as many as --precision needs]
    #[arg(long, value_name = "T", value_parser = parse_count)]
    trials: Option<u64>,
    /// Target half-width of each 95% confidence interval, relative to its mean [default: 5%]
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, conflicts_with = "trials")]
    precision: Option<f64>,
    /// Use the same keys in all trials. By default, modulo and other schemes that ignore node names get new keys in each
    #[arg(long)]
    same_keys: bool,
    #[command(flatten)]
    #[serde(flatten)]
    series: SeriesArgs,
    #[command(flatten)]
    #[serde(flatten)]
    keys: KeyArgs,
}

/// One cluster size, or an inclusive range of them.
#[derive(Clone, Debug)]
struct NodeCounts(RangeInclusive<usize>);

fn fill_if_empty<T>(axis: &mut Vec<T>, values: impl IntoIterator<Item = T>) {
    if axis.is_empty() {
        axis.extend(values);
    }
}

impl StudyArgs for SweepArgs {
    fn command(&self) -> &'static StudyCommand {
        &COMMAND
    }

    fn resolve(&mut self) -> Result<()> {
        let to_node_counts = |count| NodeCounts(count..=count);
        // Defaults without `--scheme`: modulo, and rings with 1 and 160 vnodes, at 3 to 1,000 nodes.
        if self.scheme.is_empty() {
            self.scheme = vec![Spec::named("modulo"), Spec::named("ring")];
            fill_if_empty(&mut self.vnodes, [1.0, 160.0]);
            fill_if_empty(&mut self.nodes, [3, 10, 30, 100, 300, 1000].map(to_node_counts));
        }
        fill_if_empty(&mut self.nodes, [to_node_counts(100)]);
        fill_if_empty(&mut self.change, [Change::Add(Amount::Nodes(1))]);
        self.change = collect_unique(&self.change);
        if self.trials.is_none() {
            self.precision.get_or_insert(Sweep::DEFAULT_PRECISION);
        }
        self.keys.check_single_template()?;
        self.keys.resolve(KeyCount::Keys(10_000_000))?;
        self.build_study(&mut Vec::new())?.validate()?;
        Ok(())
    }

    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        self.keys.key_file.iter_mut().collect()
    }

    fn run(&self, context: Context, _: RunOptions) -> Result<StudyOutput> {
        let mut notes = Vec::new();
        let outcome = self.build_study(&mut notes)?.run(context)?;
        notes.extend(findings::describe_skipped_cases(&outcome));
        Ok(StudyOutput::new(outcome, notes))
    }
}

impl SweepArgs {
    fn build_study(&self, notes: &mut Vec<String>) -> Result<Sweep> {
        let mut seen_sizes = HashSet::default();
        let sizes = self.nodes.iter().flat_map(|counts| counts.0.clone());
        Ok(Sweep {
            schemes: self.build_schemes(notes)?,
            sizes: sizes.filter(|&size| seen_sizes.insert(size)).collect(),
            changes: self.change.clone(),
            keys: self.keys.build_sources(),
            trials: self.trials,
            precision: self.precision.unwrap_or(Sweep::DEFAULT_PRECISION),
            same_keys: self.same_keys,
            series: self.series.to_node_series(),
        })
    }

    /// Returns the schemes, expanded over the `vnodes` and `hash` axes.
    fn build_schemes(&self, notes: &mut Vec<String>) -> Result<Vec<NamedScheme>> {
        let specs = expand_axis(self.scheme.clone(), "vnodes", &self.vnodes, notes);
        let specs = expand_axis(specs, "hash", &self.hash, notes);
        collect_unique(&specs).into_iter().map(NamedScheme::from_spec).collect()
    }
}

/// Expands each `catalog::TEXTBOOK` spec in `specs` that has `option` unset into one spec per
/// element of `values`.
/// Appends to `notes` if `values` applies to no scheme.
fn expand_axis(
    specs: Vec<Spec>,
    option: &str,
    values: &[impl fmt::Display],
    notes: &mut Vec<String>,
) -> Vec<Spec> {
    if values.is_empty() {
        return specs;
    }
    let is_option_unset = |spec: &Spec| {
        let entry = catalog::TEXTBOOK.iter().find(|entry| entry.name == spec.name);
        entry.is_some_and(|entry| entry.find_option(option).is_some())
            && spec.option(option).is_none()
    };
    if !specs.iter().any(is_option_unset) {
        notes.push(format!("--{option} was not used: it fills textbook schemes that have that option and leave it open."));
    }
    let mut expanded_specs = Vec::new();
    for spec in specs {
        if is_option_unset(&spec) {
            expanded_specs.extend(values.iter().map(|value| spec.clone().with(option, value)));
        } else {
            expanded_specs.push(spec);
        }
    }
    expanded_specs
}

impl FromStr for NodeCounts {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let first = parse_count(first)?;
        let last = parse_count(last.trim_start_matches('='))?;
        limits::NODES.check(last as f64)?;
        if first > last {
            bail!("the range `{text}` is empty; write {last}..{first}");
        }
        Ok(Self(first as usize..=last as usize))
    }
}

impl fmt::Display for NodeCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0.start(), self.0.end()) {
            (first, last) if first == last => write!(f, "{first}"),
            (first, last) => write!(f, "{first}..{last}"),
        }
    }
}

serialize_as_text!(NodeCounts);
