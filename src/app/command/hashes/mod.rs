//! `ringlab hashes`: arguments and study setup.

mod charts;
mod external;
mod findings;
mod process;
mod report;
mod rows;
mod timings;

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::ArgPredicate;
use serde::{Serialize, Serializer};

use self::external::{HashCommand, HashValuesFile, read_values};
use self::process::ProcessHasher;
use self::report::HashesReport;
use self::rows::ExternalRow;
use super::args::keys::KeyArgs;
use super::definition::{ArgsParser, RunOptions, StudyArgs, StudyCommand, StudyOutput};
use crate::hashing::hash::Hash;
use crate::lab::input::file;
use crate::lab::keys::{KeyCount, Popularity};
use crate::lab::study::{
    Context, DEFAULT_KEYS, ExternalHash, HashComparison, HashSource, Hashes, Study,
};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::grouping::collect_unique;

pub(super) const COMMAND: StudyCommand = StudyCommand {
    name: "hashes",
    about: "Compare hash functions by quality and speed",
    examples: EXAMPLES,
    parser: ArgsParser::new::<HashesArgs>(),
    layout: &report::LAYOUT,
};

const EXAMPLES: &str = "\
Examples:
  ringlab hashes --out hashes
  ringlab hashes --hash crc32,fnv1a_32,xxh3 --key-file keys.txt --key-bytes 16,100";

const DEFAULT_TIMEOUT_SECONDS: u32 = 20;

#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(mut_arg("key_template", |arg| arg.help(KEY_TEMPLATE_HELP).long_help(KEY_TEMPLATE_LONG_HELP)))]
struct HashesArgs {
    /// Built-in functions to compare [default: all; none with --hash-command]
    #[arg(long, value_name = "H,..", value_delimiter = ',')]
    hash: Vec<Hash>,
    /// Test your own function, in any language. Repeatable
    ///
    /// COMMAND is split as a shell would split it, and run without one. It reads one input per
    /// line, in hexadecimal, and prints one unsigned value per line, in decimal or after 0x.
    /// NAME:BITS=COMMAND states the width, which is otherwise that of the largest value.
    #[arg(long, value_name = "NAME=COMMAND")]
    hash_command: Vec<HashCommand>,
    /// Test precomputed values, one per line for each distinct key. Repeatable
    ///
    /// There is no verdict for ring points. NAME:BITS=FILE states the width.
    #[arg(long, value_name = "NAME=FILE")]
    hash_values: Vec<HashValuesFile>,
    /// Key lengths to time [default: 4,8,16,32,64,256,1024]
    #[arg(long, value_name = "L,..", value_delimiter = ',')]
    key_bytes: Vec<u64>,
    /// How long a --hash-command may go without reading or printing [default: 20]
    #[arg(long, value_name = "SECONDS", hide_short_help = true)]
    command_timeout: Option<u32>,
    /// The working directory of a --hash-command [default: the current one, or the experiment file's]
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    #[arg(default_value_if("hash_command", ArgPredicate::IsPresent, "."))]
    #[serde(serialize_with = "serialize_directory")]
    command_directory: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    keys: KeyArgs,
}

const KEY_TEMPLATE_HELP: &str =
    "A key set, such as user:{i}. Repeatable [default: ids, UUIDs, addresses, URLs]";
const KEY_TEMPLATE_LONG_HELP: &str = "\
A key set, from the fields {i}, {i:08}, {i%5000}, {uuid}, {hex}, {ip} and {le64}. Repeatable \
[default: a million each of sequential ids, UUIDs, IP addresses and URLs]";

/// Serializes an empty relative path as `.`, because the flag's parser rejects an empty value.
fn serialize_directory<S: Serializer>(
    directory: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let directory = directory.as_deref();
    directory
        .map(|path| if path == Path::new("") { Path::new(".") } else { path })
        .serialize(serializer)
}

impl HashesArgs {
    fn check_flags(&self) -> Result<()> {
        let is_skewed =
            self.keys.popularity.iter().any(|&popularity| popularity != Popularity::Uniform);
        if is_skewed || self.keys.keys.contains(&KeyCount::Exact) {
            bail!(
                "hashes are evaluated on distinct keys, so `exact` and --popularity do not apply; give --keys a count"
            );
        }
        if collect_unique(&self.keys.keys).len() > 1 {
            bail!("only a sweep takes several values of --keys; give one");
        }
        self.keys
            .check_files(&self.hash_values.iter().map(|file| &file.path).collect::<Vec<_>>())?;
        HashComparison::check_key_bytes(&self.key_bytes).at("--key-bytes")?;
        if self.command_timeout == Some(0) {
            bail!("--command-timeout must be at least 1 second, got 0");
        }
        match &self.command_directory {
            Some(path) if !path.is_dir() => {
                bail!("--command-directory: {} is not a directory", path.display())
            }
            directory
                if !self.runs_commands()
                    && (directory.is_some() || self.command_timeout.is_some()) =>
            {
                bail!("--command-timeout and --command-directory need a --hash-command")
            }
            _ => Ok(()),
        }
    }

    fn build_external_hashes(&self) -> Result<Vec<ExternalHash>> {
        let mut sources = Vec::new();
        for command in &self.hash_command {
            let timeout = self.command_timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
            let hasher = ProcessHasher {
                command: command.clone(),
                working_directory: self.command_directory.clone().unwrap_or(".".into()),
                timeout: Duration::from_secs(timeout.into()),
            };
            sources.push((&command.declaration, HashSource::Hasher(Arc::new(hasher))));
        }
        for file in &self.hash_values {
            sources.push((&file.declaration, HashSource::Values(read_values_file(file)?)));
        }
        let hashes = sources.into_iter().map(|(declaration, source)| {
            ExternalHash::new(&declaration.name, declaration.bits, source)
        });
        Ok(hashes.collect())
    }
}

fn read_values_file(HashValuesFile { declaration, path }: &HashValuesFile) -> Result<Vec<u64>> {
    let mut input = BufReader::new(file::open_input(path, Default::default())?);
    let mut values = Vec::new();
    let result = read_values(&mut input, declaration.bits, &mut |value| {
        values.push(value);
        Ok(())
    });
    result.at(file::format_path(path))?;
    if values.is_empty() {
        bail!("{}: there are no values in it", file::format_path(path));
    }
    Ok(values)
}

impl StudyArgs for HashesArgs {
    fn command(&self) -> &'static StudyCommand {
        &COMMAND
    }

    fn resolve(&mut self) -> Result<()> {
        self.check_flags()?;
        self.key_bytes.sort_unstable();
        self.key_bytes.dedup();
        if self.hash.is_empty() && !self.runs_commands() {
            // `--hash-values` needs no keys, so test the built-in functions only if `keys` is set.
            if !self.hash_values.is_empty() && self.keys.is_unset() {
                return Ok(());
            }
            self.hash = Hash::all().into();
        }
        self.hash = collect_unique(&self.hash);
        // An empty `key_template` selects the four default key sets, so `resolve` must not fill it.
        let templates = self.keys.key_template.clone();
        self.keys.resolve(KeyCount::Keys(DEFAULT_KEYS))?;
        self.keys.key_template = templates;
        Ok(())
    }

    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        let value_files = self.hash_values.iter_mut().map(|file| &mut file.path);
        value_files.chain(&mut self.keys.key_file).chain(&mut self.command_directory).collect()
    }

    fn runs_commands(&self) -> bool {
        !self.hash_command.is_empty()
    }

    fn run(&self, context: Context, options: RunOptions) -> Result<StudyOutput> {
        let mut study = HashComparison::new(Hashes {
            timed: options.measure_timings,
            keys: self.keys.build_sources(),
            ..Hashes::new(self.hash.clone())
        });
        if let [KeyCount::Keys(count), ..] = self.keys.keys[..] {
            study.base.default_count = count;
        }
        if !self.key_bytes.is_empty() {
            study.key_bytes.clone_from(&self.key_bytes);
        }
        study.external = self.build_external_hashes()?;
        let external_rows = (study.external.iter()).map(|hash| ExternalRow {
            hash: hash.name.clone(),
            bits_inferred: hash.bits.is_none(),
        });
        let report = HashesReport::new(study.run(context)?, external_rows.collect());
        Ok(StudyOutput::new(report, Vec::new()))
    }
}
