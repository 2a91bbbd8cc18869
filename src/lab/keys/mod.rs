//! Key sets: generated, loaded from files, or exact (every position once).

mod concentration;
pub(crate) mod file;
mod fingerprint_table;
mod generated;
mod loaded;
mod popularity;
mod set;
mod source;

pub(crate) use concentration::WeightConcentration;
pub use file::{KeyFiles, KeyFormat, LogField, LogReading, NginxLogFormat};
pub(crate) use fingerprint_table::FingerprintTable;
pub(crate) use generated::GeneratedKeys;
pub(crate) use loaded::{LoadOptions, LoadedKeys};
pub use popularity::Popularity;
pub(crate) use set::{KeySetReader, Keys};
pub(crate) use source::{DEFAULT_TEMPLATE, fill_batch};
pub use source::{KeyCount, KeySource};
