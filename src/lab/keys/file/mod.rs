//! Key files, streamed one batch at a time.

mod batch;
mod csv;
mod delimiter;
mod detect;
mod format;
mod lines;
mod log;
mod size;
mod stream;

use std::path::PathBuf;

pub use batch::{KeyBatch, LoggedRequests};
pub use format::KeyFormat;
pub use log::{LogField, LogReading, NginxLogFormat};
pub(crate) use log::{check_log_keys, split_variable_name};
pub(crate) use size::SizeSource;

/// Paths of key files, and the options for parsing them.
#[derive(Clone, Debug, Default)]
pub struct KeyFiles {
    /// Paths of the key files, which may be compressed. `-` is standard input.
    pub paths: Vec<PathBuf>,
    /// The file format. If `None`, files are parsed as [`KeyFormat::Lines`], and rejected if
    /// another format is detected.
    pub format: Option<KeyFormat>,
    /// The CSV key column: a name, or a 1-based number if there is no header.
    pub key_column: Option<String>,
    /// The CSV column or metadump field that contains the key weights.
    pub weight_column: Option<String>,
    /// Whether to deduplicate keys. If `false`, the weights of duplicates are summed, as for
    /// requests.
    #[doc(alias = "deduplicate")]
    pub distinct: bool,
    /// Options for access logs.
    pub log: LogReading,
}
