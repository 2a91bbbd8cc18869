//! The study commands, one module each. Both the CLI and experiment files use [`STUDY_COMMANDS`].

pub mod args;
mod balance;
mod definition;
mod diff;
mod hashes;
mod plan;
mod replay;
mod shared;
mod size;
mod sweep;
mod tune;

pub(crate) use definition::{RunOptions, StudyArgs, StudyCommand, StudyOutput};

/// Every study command, in the order of `--help`.
// A `static` is always compiled, and would pull every command into the unit tests.
pub(crate) const STUDY_COMMANDS: &[&StudyCommand] = &[
    &sweep::COMMAND,
    &size::COMMAND,
    &hashes::COMMAND,
    &balance::COMMAND,
    &diff::COMMAND,
    &plan::COMMAND,
    &tune::COMMAND,
    &replay::COMMAND,
];
