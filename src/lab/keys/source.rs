//! The source of a study's keys.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::file::{KeyBatch, KeyFiles, KeyFormat, check_log_keys};
use super::{GeneratedKeys, Keys, LoadOptions, LoadedKeys, Popularity};
use crate::hashing::template::Template;
use crate::lab::input::file::is_stdin;
use crate::util::byte_strings::BLOCK;
use crate::util::error::{Error, Result};
use crate::util::limits;
use crate::util::parse::{parse_count, parse_non_negative};

/// The default template for generated keys.
pub(crate) const DEFAULT_TEMPLATE: &str = "user:{i}";

/// The source of a study's input keys.
#[derive(Clone, Debug)]
pub enum KeySource {
    /// No keys: every value of the key hash counts once.
    Exact,
    /// Keys generated from a template.
    Generated {
        /// Number of keys.
        count: u64,
        /// Template for the key text.
        template: Template,
        /// Distribution of the key weights.
        popularity: Popularity,
    },
    /// Keys read from files.
    Files(KeyFiles),
    /// In-memory `(key, weight)` pairs. The weights of duplicate keys are summed.
    Listed(Arc<[(Vec<u8>, f64)]>),
}

impl KeySource {
    /// Generates `count` keys `user:0`, `user:1` and so on, each with weight 1.
    #[doc(alias = "from_count")]
    pub fn counted(count: u64) -> Self {
        let template = Template::from_literal(DEFAULT_TEMPLATE);
        Self::Generated { count, template, popularity: Popularity::Uniform }
    }

    /// Uses the in-memory `keys`, each with weight 1.
    #[doc(alias = "from_keys")]
    pub fn listed(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::Listed(keys.into_iter().map(|key| (key.as_ref().to_vec(), 1.0)).collect())
    }

    /// Returns whether `open` can be called repeatedly: `false` if a path is not a regular file.
    pub(crate) fn is_rereadable(&self) -> bool {
        let Self::Files(files) = self else { return true };
        files.paths.iter().all(|path| !is_stdin(path) && path.is_file())
    }

    pub(crate) fn open(&self, seed: u64, options: &LoadOptions) -> Result<Keys> {
        self.open_with_observer(seed, options, &mut |_, _| Ok(()))
    }

    /// Returns the total size of `KeyFiles::paths` on disk, in bytes. A pipe counts as 0.
    pub(crate) fn get_file_size(&self) -> u64 {
        let Self::Files(files) = self else { return 0 };
        files
            .paths
            .iter()
            .filter_map(|path| path.metadata().ok())
            .map(|metadata| metadata.len())
            .sum()
    }

    /// Like `open`, but calls `on_batch` with each batch of a file and the number of bytes read for
    /// it. This allows a second consumer of a pipe, which can be read only once.
    pub(crate) fn open_with_observer(
        &self,
        seed: u64,
        options: &LoadOptions,
        on_batch: &mut (dyn FnMut(&KeyBatch, u64) -> Result<()> + Send),
    ) -> Result<Keys> {
        match self {
            Self::Exact => Ok(Keys::Exact),
            Self::Generated { count, template, popularity } => {
                GeneratedKeys::new(template.clone(), *count, *popularity, seed).map(Keys::Generated)
            }
            Self::Files(files) => {
                let mut stream = files.open_stream();
                let (file_size, mut total_bytes_read) = (self.get_file_size(), 0);
                let mut next_batch = |batch: &mut KeyBatch| {
                    let has_more = stream.next_batch(batch)?;
                    if files.format.is_some_and(KeyFormat::is_log) {
                        check_log_keys(batch.keys.texts(), files.log.field, &options.maps)?;
                    }
                    let bytes_read = stream.take_bytes_read();
                    total_bytes_read += bytes_read;
                    batch.read_fraction = (1..=file_size)
                        .contains(&total_bytes_read)
                        .then(|| total_bytes_read as f64 / file_size as f64);
                    on_batch(batch, bytes_read).map(|()| has_more)
                };
                LoadedKeys::from_batches(&mut next_batch, options).map(Keys::Loaded)
            }
            Self::Listed(keys) => {
                let mut blocks = keys.chunks(BLOCK);
                let mut next_batch =
                    |batch: &mut KeyBatch| fill_batch(batch, blocks.next().unwrap_or_default());
                LoadedKeys::from_batches(&mut next_batch, options).map(Keys::Loaded)
            }
        }
    }
}

/// Replaces the contents of `batch` with `keys`. Returns `false` if `keys` is empty.
pub(crate) fn fill_batch(batch: &mut KeyBatch, keys: &[(Vec<u8>, f64)]) -> Result<bool> {
    *batch = KeyBatch { sum_duplicates: true, ..KeyBatch::default() };
    for (key, weight) in keys {
        limits::LINE.check(key.len() as f64)?;
        if !(1e-30..=1e30).contains(weight) {
            parse_non_negative(&weight.to_string())?;
        }
        batch.keys.push(key);
        batch.weights.push(*weight);
    }
    Ok(!keys.is_empty())
}

/// A number of distinct keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyCount {
    /// An explicit key count.
    Keys(u64),
    /// No keys: every value of the key hash counts once.
    Exact,
}

impl FromStr for KeyCount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim() == "exact" {
            return Ok(Self::Exact);
        }
        let count = parse_count(text)?;
        limits::KEYS.check(count as f64)?;
        Ok(Self::Keys(count))
    }
}

impl fmt::Display for KeyCount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Keys(count) => write!(f, "{count}"),
            Self::Exact => f.write_str("exact"),
        }
    }
}
