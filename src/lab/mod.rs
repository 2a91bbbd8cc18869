//! The simulator (feature `lab`): system models, config parsers, key sources and studies.

pub mod change;
pub mod cluster_file;
pub mod engine;
pub mod huge_page_buffer;
pub mod input;
pub mod keys;
pub mod metrics;
pub mod node_series;
pub mod study;
pub mod system;
