//! `ringlab tune`: arguments and study setup.

mod report;

use self::report::TuneReport;
use super::args::cluster::{ClusterArgs, build_run_time_caveat};
use super::args::keys::KeyArgs;
use super::definition::{ArgsParser, RunOptions, StudyArgs, StudyCommand, StudyOutput};
use super::shared::threshold_args::AgreementArgs;
use crate::hashing::cluster::Capacity;
use crate::lab::study::{Context, DEFAULT_PEAK, Tune, TunedNode};
use crate::lab::system::find_hooks;
use crate::util::error::Result;
use crate::util::grouping::group_items;
use crate::util::parse::{parse_fraction, parse_ratio};
use std::path::PathBuf;

pub(super) const COMMAND: StudyCommand = StudyCommand {
    name: "tune",
    about: "Find weights that balance a pool and remap few keys",
    examples: EXAMPLES,
    parser: ArgsParser::new::<TuneArgs>(),
    layout: &report::LAYOUT,
};

const EXAMPLES: &str = "\
Prints the server lines, and edits no file. Exits with 1 if the new weights miss the target.

Examples:
  ringlab tune nutcracker.yml --peak 1.03 --keys exact
  ringlab tune nutcracker.yml --key-file keys.txt --max-moved 10%";

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
struct TuneArgs {
    #[command(flatten)]
    #[serde(flatten)]
    cluster: ClusterArgs,
    /// The target peak-to-mean load (max/mean) [default: 1.05]
    #[arg(long, value_name = "RATIO", value_parser = parse_ratio)]
    peak: Option<f64>,
    /// Remap at most this share of the load, such as 0.1 or 10%
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction)]
    max_moved: Option<f64>,
    /// Node capacities, which set the fair shares: `equal` (all 1) or `weights`. NAME=C overrides one node
    #[arg(long, value_name = "equal|weights|NAME=C")]
    capacity: Vec<Capacity>,
    #[command(flatten)]
    #[serde(flatten)]
    agreement: AgreementArgs,
    #[command(flatten)]
    #[serde(flatten)]
    keys: KeyArgs,
}

impl StudyArgs for TuneArgs {
    fn command(&self) -> &'static StudyCommand {
        &COMMAND
    }

    fn resolve(&mut self) -> Result<()> {
        self.cluster.validate_scheme()?;
        self.peak.get_or_insert(DEFAULT_PEAK);
        self.keys.resolve_if_set(&[&self.cluster.cluster])?;
        Ok(())
    }

    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        self.cluster.list_paths_mut(None, &mut self.keys)
    }

    fn run(&self, context: Context, _: RunOptions) -> Result<StudyOutput> {
        let file = self.cluster.read_cluster()?;
        let study = Tune {
            capacities: self.capacity.clone(),
            peak: self.peak.unwrap_or(DEFAULT_PEAK),
            max_moved: self.max_moved,
            keys: self.keys.build_source_for_file(&file)?,
            ..Tune::new(self.cluster.build_scheme(&file)?, file.cluster.clone())
        };
        let mut outcome = study.run_with_min_agreement(context, self.agreement.min_agreement)?;
        let hooks = find_hooks(file.spec.as_ref().map_or("", |spec| &spec.name));
        for (row, node) in outcome.nodes.iter_mut().zip(file.cluster.iter()) {
            row.line = if node.is_live() {
                (hooks.format_server_line)(node, row.new_weight)
            } else {
                format!("# {} stays as it is", node.name)
            };
        }
        outcome.caveats.extend(build_run_time_caveat(&[&file]));
        let mut notes = [file.notes, outcome.notes.clone()].concat();
        if self.capacity.is_empty() && file.cluster.iter().all(|node| node.capacity.is_none()) {
            notes.extend(describe_capacity_flags(&outcome.nodes));
        }
        let breaches = outcome.breaches.clone();
        Ok(StudyOutput::new(TuneReport::from(outcome), notes).with_breaches(&breaches))
    }
}

/// Returns a note with the `--capacity` flags that preserve the old weights as capacities, or
/// `None` if all weights were scaled by the same factor. The flags set every node's capacity, so
/// they are valid for both the old and the new config.
fn describe_capacity_flags(nodes: &[TunedNode]) -> Option<String> {
    const MAX_FLAGS: usize = 8;
    let live_nodes = nodes.iter().filter(|node| node.ratio.is_some());
    let mut factors = live_nodes.clone().map(|node| node.new_weight / node.weight);
    let first_factor = factors.next()?;
    if factors.all(|factor| factor == first_factor) {
        return None;
    }
    let format_flag =
        |node: &TunedNode, unit: f64| format!("--capacity {}={}", node.node, node.weight / unit);
    let weighted_nodes = nodes.iter().filter(|node| node.weight > 0.0);
    // `equal` gives capacity 1, which stands for the most common weight.
    let groups = group_items(live_nodes, |node| node.weight.to_bits());
    let common_weight = groups.iter().max_by_key(|(_, group)| group.len())?.1[0].weight;
    let exceptions: Vec<_> = (weighted_nodes.clone())
        .filter(|node| node.weight != common_weight)
        .map(|node| format_flag(node, common_weight))
        .collect();
    let flags = match exceptions.len() {
        0 => "--capacity equal".into(),
        _ if nodes.len() <= MAX_FLAGS => {
            weighted_nodes.map(|node| format_flag(node, 1.0)).collect::<Vec<_>>().join(" ")
        }
        1..MAX_FLAGS => format!("--capacity equal {}", exceptions.join(" ")),
        _ => "--capacity NAME=OLD-WEIGHT for every node".to_owned(),
    };
    Some(format!(
        "The new weights no longer match the machines' capacities. In later commands, pass {flags}."
    ))
}
