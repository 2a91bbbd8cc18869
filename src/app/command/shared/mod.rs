//! Row schemas, message formatting and charts that several commands share.

pub mod breach;
pub mod line_chart;
pub mod load_chart;
mod load_comparison;
mod log_fit;
pub mod ring_chart;
pub mod scenario_tables;
pub mod snapshot;
pub mod threshold_args;
