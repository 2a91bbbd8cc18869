//! `ringlab size`: arguments and study setup.

mod report;

use self::report::SizeReport;
use super::args::keys::KeyArgs;
use super::args::series::SeriesArgs;
use super::definition::{ArgsParser, RunOptions, StudyArgs, StudyCommand, StudyOutput};
use crate::catalog;
use crate::hashing::scheme::Spec;
use crate::lab::keys::{KeyCount, KeySource};
use crate::lab::study::{Context, DEFAULT_KEYS, Size, Study};
use crate::util::error::Result;
use crate::util::parse::{parse_count, parse_fraction, parse_ratio};
use std::path::PathBuf;

pub(super) const COMMAND: StudyCommand = StudyCommand {
    name: "size",
    about: "Find the minimum virtual node count for a target peak-to-mean load",
    examples: EXAMPLES,
    parser: ArgsParser::new::<SizeArgs>(),
    layout: &report::LAYOUT,
};

const EXAMPLES: &str = "\
Without key flags, it uses exact shares, or 1M generated keys for `bounded`.

Examples:
  ringlab size --nodes 50 --peak 1.10
  ringlab size --nodes 12 --peak 1.2 --confidence 99% --scheme cassandra:replicas=3 --zones 3";

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
struct SizeArgs {
    /// The number of nodes
    #[arg(long, value_name = "N", value_parser = parse_count)]
    nodes: u64,
    /// The target peak-to-mean load (max/mean), such as 1.10
    #[arg(long, value_name = "RATIO", value_parser = parse_ratio)]
    peak: f64,
    /// The fraction of random rings that must meet the target
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, default_value = "0.95")]
    confidence: f64,
    /// The scheme to size: ring, bounded, groupcache or cassandra, with any options
    #[arg(long, default_value = "ring")]
    scheme: Spec,
    #[command(flatten)]
    #[serde(flatten)]
    series: SeriesArgs,
    #[command(flatten)]
    #[serde(flatten)]
    keys: KeyArgs,
}

impl StudyArgs for SizeArgs {
    fn command(&self) -> &'static StudyCommand {
        &COMMAND
    }

    fn resolve(&mut self) -> Result<()> {
        let is_exact = self.keys.is_unset()
            && (catalog::entry(&self.scheme.name)?.capabilities.has_exact_shares
                || self.scheme.option("shards").is_some());
        self.keys.resolve(if is_exact { KeyCount::Exact } else { KeyCount::Keys(DEFAULT_KEYS) })?;
        self.build_study()?.validate()?;
        Ok(())
    }

    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        self.keys.key_file.iter_mut().collect()
    }

    fn run(&self, context: Context, _: RunOptions) -> Result<StudyOutput> {
        let outcome = self.build_study()?.run(context)?;
        let notes = outcome.notes.clone();
        Ok(StudyOutput::new(SizeReport::from(outcome), notes))
    }
}

impl SizeArgs {
    fn build_study(&self) -> Result<Size> {
        let mut study = Size::new(self.scheme.clone(), self.nodes, self.peak)?;
        study.confidence = self.confidence;
        study.series = self.series.to_node_series();
        study.keys = self.keys.build_source()?.unwrap_or(KeySource::Exact);
        Ok(study)
    }
}
