//! Arguments that select the key source.

use std::path::PathBuf;

use serde::{Serialize, Serializer};

use crate::hashing::template::Template;
use crate::lab::cluster_file::ClusterFile;
use crate::lab::input::file::is_stdin;
use crate::lab::keys::file::{KeyFiles, KeyFormat, LogField, LogReading};
use crate::lab::keys::{DEFAULT_TEMPLATE, GeneratedKeys, KeyCount, KeySource, Popularity};
use crate::lab::study::DEFAULT_KEYS;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::grouping::collect_unique;

#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Keys")]
#[serde(rename_all = "kebab-case")]
pub struct KeyArgs {
    /// Number of keys to generate (10k, 10M, 1e9), or `exact` for each node's share of the hash range
    #[arg(long, value_name = "K", value_delimiter = ',')]
    pub keys: Vec<KeyCount>,
    /// Template of generated keys, with the fields {i}, {i:08}, {i%5000}, {uuid}, {hex}, {ip} and {le64} [default: user:{i}]
    #[arg(long, value_name = "TEMPLATE")]
    #[serde(serialize_with = "serialize_templates")]
    pub key_template: Vec<Template>,
    /// Popularity of generated keys: uniform, zipf:S or lognormal:SIGMA [default: uniform]
    #[arg(long, value_name = "P", value_delimiter = ',')]
    pub popularity: Vec<Popularity>,
    /// A file of real keys: plain, gzip or zstd; `-` is standard input. Repeatable
    #[arg(long, value_name = "FILE")]
    pub key_file: Vec<PathBuf>,
    /// Format of --key-file: lines, counts (as `uniq -c` prints), csv, metadump (memcached's), nginx-log or haproxy-log [default: lines]
    #[arg(long, value_name = "FORMAT")]
    key_format: Option<KeyFormat>,
    /// The log field to use as the key: target, path, uri (nginx's $uri) or client [default: what the config hashes]
    #[arg(long, value_name = "FIELD")]
    key_field: Option<LogField>,
    /// The CSV column of the keys: a name, or a number from 1 if there is no header [default: key]
    #[arg(long, value_name = "COLUMN")]
    key_column: Option<String>,
    /// The CSV column or metadump field of the keys' weights
    #[arg(long, value_name = "COLUMN")]
    weight_column: Option<String>,
    /// Count a repeated key once. By default repeats add up, as requests do
    #[arg(long)]
    distinct: bool,
}

/// Serializes `templates` as a string if it has one element, else as a list (`hashes` only).
fn serialize_templates<S: Serializer>(
    templates: &[Template],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match templates {
        [template] => template.serialize(serializer),
        _ => templates.serialize(serializer),
    }
}

impl KeyArgs {
    pub fn check_single_template(&self) -> Result<()> {
        if self.key_template.len() > 1 {
            bail!(
                "only `hashes` takes several values of --key-template, got {}; give one",
                self.key_template.len()
            );
        }
        Ok(())
    }

    /// Returns `true` if `keys`, `key_template`, `popularity` and `key_file` are all empty.
    pub fn is_unset(&self) -> bool {
        !self.has_generator_flags() && self.key_file.is_empty()
    }

    /// Returns `true` if the flags select generated keys or a key file, and not `--keys exact`.
    pub fn has_key_text(&self) -> bool {
        !self.is_unset() && self.keys != [KeyCount::Exact]
    }

    fn has_generator_flags(&self) -> bool {
        !self.keys.is_empty() || !self.key_template.is_empty() || !self.popularity.is_empty()
    }

    /// Rejects conflicting key file flags and missing files. `other_inputs` are the run's other
    /// input paths; at most one of all paths may be standard input.
    pub fn check_files(&self, other_inputs: &[&PathBuf]) -> Result<()> {
        let has_columns = self.key_column.is_some() || self.weight_column.is_some();
        if self.key_file.is_empty() && (has_columns || self.key_format.is_some() || self.distinct) {
            bail!("--key-format, --key-column, --weight-column and --distinct need a --key-file");
        }
        if self.key_field.is_some() && !self.key_format.is_some_and(KeyFormat::is_log) {
            bail!("--key-field needs --key-format nginx-log or --key-format haproxy-log");
        }
        if self.key_column.is_some() && self.key_format != Some(KeyFormat::Csv) {
            bail!("--key-column needs --key-format csv");
        }
        if has_columns && !matches!(self.key_format, Some(KeyFormat::Csv | KeyFormat::Metadump)) {
            bail!("--weight-column needs --key-format csv or --key-format metadump");
        }
        if self
            .key_file
            .iter()
            .chain(other_inputs.iter().copied())
            .filter(|path| is_stdin(path))
            .count()
            > 1
        {
            bail!("standard input can be read only once; give `-` once, and put the rest in files");
        }
        let mut files = self.key_file.iter().filter(|path| !is_stdin(path));
        files.try_for_each(|path| path.metadata().map(drop).at(path.display()))
    }

    /// Validates the flags and fills in defaults. `default_count` applies if `--keys` is unset.
    pub fn resolve(&mut self, default_count: KeyCount) -> Result<()> {
        self.check_files(&[])?;
        if !self.key_file.is_empty() {
            if self.has_generator_flags() {
                bail!(
                    "--key-file replaces --keys, --key-template and --popularity; give one or the other"
                );
            }
            return Ok(());
        }
        if self.keys.is_empty() {
            self.keys.push(default_count);
        }
        if self.keys.iter().all(|&count| count == KeyCount::Exact) {
            if !self.key_template.is_empty()
                || self.popularity.iter().any(|&popularity| popularity != Popularity::Uniform)
            {
                bail!(
                    "`exact` uses no keys, so --key-template and --popularity do nothing; give --keys a count"
                );
            }
            return Ok(());
        }
        if self.key_template.is_empty() {
            self.key_template.push(Template::from_literal(DEFAULT_TEMPLATE));
        }
        if self.popularity.is_empty() {
            self.popularity.push(Popularity::Uniform);
        }
        for source in self.build_sources() {
            if let KeySource::Generated { count, template, popularity } = source {
                GeneratedKeys::new(template, count, popularity, 0).at("--key-template")?;
            }
        }
        Ok(())
    }

    /// Like [`Self::resolve`], but applies no defaults if [`Self::is_unset`].
    pub fn resolve_if_set(&mut self, other_inputs: &[&PathBuf]) -> Result<()> {
        self.check_files(other_inputs)?;
        if self.is_unset() { Ok(()) } else { self.resolve(KeyCount::Keys(DEFAULT_KEYS)) }
    }

    /// Returns every key source that the [resolved](Self::resolve) flags specify.
    pub fn build_sources(&self) -> Vec<KeySource> {
        if !self.key_file.is_empty() {
            return vec![KeySource::Files(KeyFiles {
                paths: self.key_file.clone(),
                format: self.key_format,
                key_column: self.key_column.clone(),
                weight_column: self.weight_column.clone(),
                distinct: self.distinct,
                log: LogReading {
                    field: self.key_field.unwrap_or_default(),
                    ..LogReading::default()
                },
            })];
        }
        let mut sources = Vec::new();
        for count in collect_unique(&self.keys) {
            let KeyCount::Keys(count) = count else {
                sources.push(KeySource::Exact);
                continue;
            };
            for template in collect_unique(&self.key_template) {
                for popularity in collect_unique(&self.popularity) {
                    sources.push(KeySource::Generated {
                        count,
                        template: template.clone(),
                        popularity,
                    });
                }
            }
        }
        sources
    }

    /// Returns the only element of [`Self::build_sources`], `None` if it is empty, or an error if
    /// it has several.
    pub fn build_source(&self) -> Result<Option<KeySource>> {
        self.check_single_template()?;
        let mut sources = self.build_sources();
        if sources.len() > 1 {
            bail!("only a sweep takes several values of --keys or --popularity; give one");
        }
        Ok(sources.pop())
    }

    /// Like [`Self::build_source`], but extracts keys from logs as the config in `file` does.
    pub fn build_source_for_file(&self, file: &ClusterFile) -> Result<Option<KeySource>> {
        let mut source = self.build_source()?;
        if let Some(KeySource::Files(files)) = &mut source
            && files.format.is_some_and(KeyFormat::is_log)
        {
            files.log = file.log.clone();
            match (self.key_field, &file.hashed) {
                (Some(LogField::Path), _) if file.log.field == LogField::NormalPath => {}
                (Some(field), _) => files.log.field = field,
                (None, Some(hashed)) if hashed.log_field.is_none() => bail!(
                    "the config hashes `{}`, whose final value a logged request does not have; log it, and extract it into a key file, \
or pass --key-field if one of target, path, uri and client is the same",
                    hashed.written
                ),
                (None, _) => {}
            }
        }
        Ok(source)
    }
}
