//! Experiments: reads settings and chart specifications, and writes result directories.

mod directory;
mod document;
mod embed;
mod file;
mod flags;
mod gallery;
#[cfg(feature = "_internals")]
mod inspection;
mod manifest;
mod results;

pub use directory::{HTML_REPORT, OutputDirectory, OutputFile};
pub use embed::{FilledDocument, describe_outdated_result};
pub use file::Experiment;
pub use gallery::Gallery;
pub use manifest::ResultMetadata;
#[cfg(feature = "_internals")]
pub use results::build_report_files;
pub use results::{ResultWriter, find_stale_files, regenerate_report};
