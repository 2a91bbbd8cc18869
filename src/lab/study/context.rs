//! The `Study` trait and the types that all studies share.

use crate::lab::engine::Progress;
use crate::lab::keys::file::KeyBatch;
use crate::lab::keys::{KeyCount, KeySource, Keys, LoadOptions, Popularity};
use crate::util::error::Result;

/// A runnable analysis with a typed outcome.
pub trait Study {
    /// The result type.
    type Outcome;

    /// Runs the study. For a given `context.seed`, the outcome is independent of the thread count.
    fn run(&self, context: Context) -> Result<Self::Outcome>;
}

/// The random seed and the progress callback of a study run.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The seed of all random number generation.
    pub seed: u64,
    /// Progress callback.
    pub progress: &'a dyn Progress,
}

impl Context<'_> {
    /// Loads the keys of `source`, reporting progress while key files are read.
    pub(super) fn load_keys(self, source: &KeySource, load_options: &LoadOptions) -> Result<Keys> {
        self.load_keys_with_callback(source, load_options, &mut |_| Ok(()))
    }

    /// Like `load_keys`, but also calls `on_batch` with each batch read from a file.
    pub(super) fn load_keys_with_callback(
        self,
        source: &KeySource,
        load_options: &LoadOptions,
        on_batch: &mut (dyn FnMut(&KeyBatch) -> Result<()> + Send),
    ) -> Result<Keys> {
        const NANOS_PER_BYTE: f64 = 5.0;
        let mut remaining_bytes = source.get_file_size();
        self.progress.expect(remaining_bytes as f64 * NANOS_PER_BYTE);
        source.open_with_observer(self.seed, load_options, &mut |batch, byte_count| {
            // For a named pipe or a growing log, `byte_count` can exceed `remaining_bytes`.
            let expected_bytes = byte_count.min(remaining_bytes);
            remaining_bytes -= expected_bytes;
            self.progress.advance(expected_bytes as f64 * NANOS_PER_BYTE);
            on_batch(batch)
        })
    }
}

impl Default for Context<'_> {
    fn default() -> Self {
        Self { seed: 0, progress: &() }
    }
}

impl std::fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Context").field("seed", &self.seed).finish_non_exhaustive()
    }
}

/// Identifies the key set that a metric was measured on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeysId {
    /// The number of distinct keys.
    pub keys: KeyCount,
    /// The popularity distribution, or `None` if the keys are not generated.
    pub popularity: Option<Popularity>,
}

impl KeysId {
    pub(super) fn from_keys(keys: &Keys) -> Self {
        let popularity = match keys {
            Keys::Generated(keys) => Some(keys.popularity()),
            _ => None,
        };
        Self { keys: keys.key_count().map_or(KeyCount::Exact, KeyCount::Keys), popularity }
    }
}
