//! The command-line application (feature `cli`): parses flags and experiment files, and renders
//! tables and charts.

pub mod chart;
#[allow(rustdoc::invalid_html_tags, reason = "its doc comments are the text of --help")]
pub mod cli;
pub mod command;
pub mod escape;
pub mod experiment;
pub mod interrupt;
pub mod output;
pub mod unit;
