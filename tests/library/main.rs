//! Tests of the library API and of the command's JSON output.
//! Random cases are seeded, so every run is deterministic.

mod allocator;
mod bug_reports;
mod calibration;
mod chart_labels;
mod conclusions;
mod configs;
mod diagnosis;
mod hash_ring;
mod hashes;
mod json;
mod key_file_dialects;
mod key_files;
mod layering;
mod log_layouts;
mod logs;
mod machines;
mod nginx_configs;
mod node_misreads;
mod node_tables;
mod own_systems;
mod parsers;
mod plans;
#[path = "../support/process.rs"]
mod process;
mod published;
mod replay;
mod schemes;
mod settings;
mod single;
mod sizing;
mod studies;
mod support;
mod sweeps;
mod systems;
mod templates;
mod tuning;
mod wrappers;
