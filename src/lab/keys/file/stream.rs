//! Streams the keys of several files, one batch at a time.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use super::batch::{KeyBatch, KeyReader};
use super::csv::CsvKeyReader;
use super::lines::LineKeyReader;
use super::{KeyFiles, KeyFormat, SizeSource, detect};
use crate::lab::input::file::{self, BytesRead};
use crate::util::error::{ErrorContext, Result, bail};

impl KeyFiles {
    pub(crate) fn open_stream(&self) -> KeyStream<'_> {
        KeyStream {
            files: self,
            sizes: SizeSource::Ignored,
            pending_paths: &self.paths,
            current_file: None,
            bytes_read: BytesRead::default(),
        }
    }
}

/// Reads the keys of several files sequentially.
pub struct KeyStream<'a> {
    files: &'a KeyFiles,
    sizes: SizeSource<'a>,
    pending_paths: &'a [PathBuf],
    current_file: Option<OpenFile<'a>>,
    bytes_read: BytesRead,
}

struct OpenFile<'a> {
    path: &'a Path,
    reader: Box<dyn KeyReader + 'a>,
    has_keys: bool,
}

impl<'a> KeyStream<'a> {
    /// Makes the stream fill `KeyBatch::sizes` from `sizes`.
    pub(crate) fn with_sizes(self, sizes: SizeSource<'a>) -> Self {
        Self { sizes, ..self }
    }

    /// Returns the number of bytes read from disk since the previous call.
    pub fn take_bytes_read(&self) -> u64 {
        self.bytes_read.swap(0, Ordering::Relaxed)
    }

    /// Refills `batch` with at least one key. Returns `false` at the end of the last file.
    pub fn next_batch(&mut self, batch: &mut KeyBatch) -> Result<bool> {
        batch.sum_duplicates =
            !self.files.distinct && self.files.format != Some(KeyFormat::Metadump);
        batch.requests.clear();
        loop {
            // The reader clears `batch.keys.bytes`, unless it can overwrite them.
            batch.keys.spans.clear();
            batch.weights.clear();
            batch.sizes.clear();
            let Some(file) = &mut self.current_file else {
                let Some(path) = self.pending_paths.split_off_first() else { return Ok(false) };
                self.current_file = Some(self.open_file(path)?);
                continue;
            };
            let has_more = file.reader.fill_batch(batch).at(file::format_path(file.path))?;
            let batch_has_keys = !batch.keys.texts().is_empty();
            file.has_keys |= batch_has_keys;
            if !has_more && !file.has_keys {
                bail!("{}: the file contains no keys", file::format_path(file.path));
            }
            if !has_more {
                self.current_file = None;
            }
            if batch_has_keys {
                return Ok(true);
            }
        }
    }

    fn open_file(&self, path: &'a Path) -> Result<OpenFile<'a>> {
        let (source, file_name) =
            (file::open_input(path, self.bytes_read.clone())?, file::format_path(path));
        let reader: Box<dyn KeyReader> = match self.files.format {
            Some(KeyFormat::Csv) => {
                Box::new(CsvKeyReader::new(source, self.files, self.sizes.column()).at(file_name)?)
            }
            None if detect::has_csv_extension(path) => {
                bail!(
                    "{file_name}: the file extension indicates CSV; {}",
                    detect::format_hint(KeyFormat::Csv)
                )
            }
            _ => Box::new(LineKeyReader::new(source, self.files, self.sizes)),
        };
        Ok(OpenFile { path, reader, has_keys: false })
    }
}
