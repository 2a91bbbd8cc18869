//! End-to-end tests of the `ringlab` binary.

mod advice;
mod directories;
mod docs;
mod embed;
mod errors;
mod expectations;
mod golden;
mod hashes;
mod help;
mod key_derivation;
mod locate;
mod log_privacy;
mod long_runs;
mod observed_counts;
mod output;
#[path = "../support/process.rs"]
mod process;
mod proxy_configs;
mod reports;
mod support;
mod thresholds;
