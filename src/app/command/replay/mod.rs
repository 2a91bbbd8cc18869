//! `ringlab replay`: arguments and study setup.

mod charts;
mod report;
mod summary;

use std::path::PathBuf;

use self::report::ReplayReport;
use super::args::cluster::{ClusterArgs, build_run_time_caveat, parse_max_peak};
use super::args::edits::Edits;
use super::args::keys::KeyArgs;
use super::args::serialize::serialize_as_text;
use super::args::series::SeriesArgs;
use super::definition::{ArgsParser, RunOptions, StudyArgs, StudyCommand, StudyOutput};
use super::shared::breach::ViolationRow;
use crate::app::output::schema::Describe;
use crate::hashing::cluster::Capacity;
use crate::hashing::hash::TrialSeed;
use crate::hashing::scheme::Spec;
use crate::lab::cluster_file::{ClusterFile, ReadOptions};
use crate::lab::input::file;
use crate::lab::keys::KeyCount;
use crate::lab::study::{
    CacheSize, Context, DEFAULT_KEYS, Replay, Router, Study, choose_key_template,
};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::grouping::collect_unique;
use crate::util::parse::{parse_count, parse_fraction, parse_non_negative};

pub(super) const COMMAND: StudyCommand = StudyCommand {
    name: "replay",
    about: "Simulate requests and caches, and measure the hit ratio",
    examples: EXAMPLES,
    parser: ArgsParser::new::<ReplayArgs>(),
    layout: &report::LAYOUT,
};

const EXAMPLES: &str = "\
Requests are sampled from generated keys (by default 1M, of popularity zipf:0.9), or from a key file
with weights. Any other key file or log is replayed in order.

Examples:
  ringlab replay --nodes 24 --cache-size 5k,20k,80k
  ringlab replay --scheme modulo --scheme ring --add node-20
  ringlab replay haproxy.cfg --key-file haproxy.log --key-format haproxy-log --cache-size 2GB";

const DEFAULT_NODE_COUNT: u64 = 20;
/// The default node name template. Unlike random addresses, these names are usable in `--down`.
const DEFAULT_NAMES: &str = "node-{i}";
const DEFAULT_SCHEMES: [&str; 3] = ["round-robin", "ring", "bounded"];

serialize_as_text!(CacheSize);

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
#[command(mut_arg("names", |arg| arg.default_value(DEFAULT_NAMES)))]
#[serde(rename_all = "kebab-case")]
struct ReplayArgs {
    /// A node list, a node table, or a config such as nginx.conf; `-` is standard input
    cluster: Option<PathBuf>,
    /// Number of nodes to generate, instead of a CLUSTER file [default: 20]
    #[arg(long, value_name = "N", value_parser = parse_count, conflicts_with = "cluster")]
    nodes: Option<u64>,
    /// Any scheme, or one of round-robin, random and least-connections. Repeatable [default: the file's system,
    /// else round-robin, ring and bounded]
    #[arg(long)]
    scheme: Vec<Spec>,
    /// Cache size of an average node, in objects (50k) or bytes (2GB, 2GiB)
    #[arg(long, value_name = "C,..", value_delimiter = ',', default_value = "10k")]
    cache_size: Vec<CacheSize>,
    /// Number of requests to generate, after the warm-up [default: 5M]
    #[arg(long, value_name = "R", value_parser = parse_count)]
    requests: Option<u64>,
    /// Warm-up requests, which are not measured [default: until the hit ratio is steady; 0 for keys
    /// replayed in order]
    #[arg(long, value_name = "N", value_parser = parse_count_or_zero)]
    warmup: Option<u64>,
    /// The number of clients, each with one request in flight [default: 10 per node that is live at the start]
    #[arg(long, value_name = "K", value_parser = parse_count)]
    concurrency: Option<u64>,
    /// How many times longer a miss takes than a hit
    #[arg(long, value_name = "COST", value_parser = parse_non_negative, default_value = "1")]
    miss_cost: f64,
    /// The size of every object, such as 100kB
    #[arg(long, value_name = "BYTES", value_parser = parse_object_size)]
    object_size: Option<u64>,
    /// The CSV column or metadump field of the object sizes, in bytes
    #[arg(long, value_name = "COLUMN")]
    size_column: Option<String>,
    /// The scheme after the change. If it is the same scheme, omitted options keep their values
    #[arg(long, value_name = "SCHEME")]
    to_scheme: Option<Spec>,
    /// Apply the change after this many measured requests [default: halfway]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    at: Option<u64>,
    /// Node capacities: `equal` (all 1) or `weights` (the default). NAME=C overrides one node
    #[arg(long, value_name = "equal|weights|NAME=C")]
    capacity: Vec<Capacity>,
    /// The format of the cluster file: list, table, nginx, haproxy, twemproxy, envoy, redis or cassandra
    #[arg(long, value_name = "KIND", requires = "cluster")]
    from: Option<String>,
    /// The upstream, backend, pool, cluster or data centre, if the file has several
    #[arg(long, value_name = "NAME", requires = "cluster")]
    pool: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    series: SeriesArgs,
    /// Exit with 1 if the hit ratio is below SHARE. With a change, the lowest point counts
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, help_heading = "Thresholds")]
    min_hit_ratio: Option<f64>,
    /// Exit with 1 if the peak-to-mean load of requests is above this
    #[arg(long, value_name = "RATIO", value_parser = parse_max_peak, help_heading = "Thresholds")]
    max_peak: Option<f64>,
    #[command(flatten)]
    edits: Edits,
    #[command(flatten)]
    #[serde(flatten)]
    keys: KeyArgs,
}

fn parse_count_or_zero(text: &str) -> Result<u64> {
    if text.trim() == "0" { Ok(0) } else { parse_count(text) }
}

/// Parses `text` as an object size. The default unit is bytes.
fn parse_object_size(text: &str) -> Result<u64> {
    text.parse().map(CacheSize::amount)
}

impl StudyArgs for ReplayArgs {
    fn command(&self) -> &'static StudyCommand {
        &COMMAND
    }

    fn resolve(&mut self) -> Result<()> {
        for spec in self.scheme.iter().chain(&self.to_scheme) {
            Router::from_spec(spec.clone())?;
        }
        if self.cluster.is_none() {
            self.nodes.get_or_insert(DEFAULT_NODE_COUNT);
            if self.scheme.is_empty() {
                self.scheme = DEFAULT_SCHEMES.map(Spec::named).into();
            }
        } else if !self.series.has_only_names(DEFAULT_NAMES) {
            bail!(
                "--names, --weights and --zones describe generated nodes; leave them out with a cluster file"
            );
        }
        if self.keys.key_file.is_empty() {
            self.requests.get_or_insert(Replay::DEFAULT_REQUESTS);
            if self.keys.keys.contains(&KeyCount::Exact) {
                bail!("`exact` has no keys to request; give --keys a count");
            }
            if self.keys.keys.is_empty() {
                self.keys.keys.push(KeyCount::Keys(DEFAULT_KEYS));
            }
            if self.keys.popularity.is_empty() {
                self.keys.popularity.push(Replay::DEFAULT_POPULARITY);
            }
        }
        // Validate a clone of `keys`, since the default key template depends on the cluster file.
        self.keys.clone().resolve_if_set(&Vec::from_iter(&self.cluster))
    }

    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        self.cluster.iter_mut().chain(&mut self.keys.key_file).collect()
    }

    fn run(&self, context: Context, _: RunOptions) -> Result<StudyOutput> {
        let file = self.read_cluster()?;
        let study = self.build_study(file.as_ref(), context.seed)?;
        let outcome = study.run(context)?;
        let mut report = ReplayReport::new(&study, &outcome);
        report
            .caveats
            .extend(build_run_time_caveat(&Vec::from_iter(&file)).map(|caveat| caveat.describe()));
        let mut violations = Vec::new();
        for (row, summary_row) in outcome.rows.iter().zip(&report.rows) {
            for mut violation in row.breaches.iter().map(ViolationRow::from) {
                violation.message.insert_str(0, &report.format_row_prefix(summary_row));
                violations.push(violation);
            }
        }
        let notes = collect_unique(file.iter().flat_map(|file| &file.notes).chain(&outcome.notes));
        Ok(StudyOutput::new(report, notes).with_violations(violations))
    }
}

impl ReplayArgs {
    /// Parses the cluster file. The scheme that it configures is validated only if it is selected.
    fn read_cluster(&self) -> Result<Option<ClusterFile>> {
        let Some(path) = &self.cluster else { return Ok(None) };
        let text = file::read_text(path)?;
        let parse_for = |scheme| {
            let options =
                ReadOptions { from: self.from.as_deref(), pool: self.pool.as_deref(), scheme };
            ClusterFile::parse_with(&text, options).at(file::format_path(path))
        };
        let mut file = parse_for(self.scheme.first())?;
        for spec in self.scheme.iter().skip(1).chain(&self.to_scheme) {
            let candidate = parse_for(Some(spec))?;
            if candidate.spec.as_ref().is_some_and(|file_spec| file_spec.name == spec.name) {
                file = candidate;
            }
        }
        file.remove_load_bound_setting();
        Ok(Some(file))
    }

    fn build_study(&self, file: Option<&ClusterFile>, seed: u64) -> Result<Replay> {
        let with_file_options =
            |spec: &Spec| file.map_or_else(|| spec.clone(), |file| file.spec_with(Some(spec)));
        let specs: Vec<_> = match file.and_then(|file| file.spec.clone()) {
            _ if !self.scheme.is_empty() => self.scheme.iter().map(with_file_options).collect(),
            Some(file_spec) => vec![file_spec],
            None => DEFAULT_SCHEMES.map(Spec::named).into(),
        };
        // If `--to-scheme` names the same scheme, the study merges its options into the old ones.
        let to_spec = self.to_scheme.as_ref().map(|target| {
            let changes_options = target.options().next().is_some()
                && specs.iter().all(|spec| spec.name == target.name);
            if changes_options { target.clone() } else { with_file_options(target) }
        });
        let routers =
            collect_unique(&specs).into_iter().map(build_router).collect::<Result<_>>()?;
        let cluster = match file {
            Some(file) => file.cluster.clone(),
            None => (self.series.to_node_series()).build_cluster(
                self.nodes.unwrap_or(DEFAULT_NODE_COUNT),
                TrialSeed { seed, trial: 0 },
            )?,
        };
        let mut study = Replay::new(routers, cluster, collect_unique(&self.cache_size));
        study.to_router = to_spec.map(Router::from_spec).transpose()?;

        let mut keys = self.keys.clone();
        if keys.key_file.is_empty() && keys.key_template.is_empty() {
            keys.key_template
                .push(choose_key_template(study.routers.iter().chain(&study.to_router)));
        }
        let source =
            file.map_or_else(|| keys.build_source(), |file| keys.build_source_for_file(file))?;
        study.keys = source.unwrap_or(study.keys);
        study.requests = self.requests;
        study.warmup = self.warmup;
        study.concurrency = self.concurrency;
        study.miss_cost = self.miss_cost;
        study.object_size = self.object_size;
        study.size_column.clone_from(&self.size_column);
        study.capacities.clone_from(&self.capacity);
        study.edits.clone_from(&self.edits.0);
        study.at = self.at;
        study.thresholds.min_hit_ratio = self.min_hit_ratio;
        study.thresholds.max_peak = self.max_peak;
        Ok(study)
    }
}

fn build_router(spec: Spec) -> Result<Router> {
    match Router::from_spec(spec.clone())? {
        Router::Scheme(_) => ClusterArgs::build_load_scheme(spec).map(Router::Scheme),
        router => Ok(router),
    }
}
