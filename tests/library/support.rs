//! Shared test helpers.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use rand::SeedableRng;
use rand_xoshiro::SplitMix64;
use ringlab::catalog::ClusterFile;

use ringlab::{Cluster, NamedScheme, Placement};

pub use crate::json::{JsonResult, JsonRow};
use crate::process::capture_output;

pub fn create_rng(seed: u64) -> SplitMix64 {
    SplitMix64::seed_from_u64(seed)
}

pub fn resolve_project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn build_cluster(node_count: usize) -> Cluster {
    Cluster::of_names((0..node_count).map(|index| format!("node-{index}:11211"))).unwrap()
}

pub fn parse_scheme(spec: &str) -> NamedScheme {
    spec.parse().unwrap()
}

pub fn build_placement(spec: &str, cluster: &Cluster) -> Placement {
    parse_scheme(spec).scheme.place(cluster).unwrap()
}

/// Returns the space-separated names of the nodes that hold `key`.
pub fn locate_node_names(placement: &Placement, key: impl AsRef<[u8]>) -> String {
    let nodes = placement.locate(key).unwrap();
    nodes.iter().map(|node| &*node.name).collect::<Vec<_>>().join(" ")
}

pub fn parse_cluster_file(text: &str) -> ClusterFile {
    ClusterFile::parse(text, None, None).unwrap()
}

#[track_caller]
pub fn assert_contains_all(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in: {message}");
}

/// Like [`assert_contains_all`], with `case` in the failure message.
#[track_caller]
pub fn assert_case_contains_all(case: impl Display, message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    let contains_all = parts.iter().all(|part| message.contains(part));
    assert!(contains_all, "case {case}: expected {parts:?} in: {message}");
}

/// Converts the study table of an experiment file to command-line arguments.
fn build_arguments(table: &str) -> Result<Vec<String>, String> {
    let file: toml::Table = table.parse().map_err(|error| format!("{error}"))?;
    let (command, settings) = file.into_iter().next().unwrap();
    let mut arguments = vec![command, "--json".into()];
    for (key, value) in settings.as_table().unwrap() {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            arguments.push(match key.as_str() {
                "cluster" | "after" => text,
                _ if value.is_bool() => format!("--{key}"),
                _ => format!("--{key}={text}"),
            });
        }
    }
    Ok(arguments)
}

/// Runs the study in the TOML `table` in a temporary directory that contains `files`. Returns the
/// exit code and the JSON result, or stderr if the exit code is 2.
pub fn try_run_study(table: &str, files: &[(&str, &[u8])]) -> Result<(i32, JsonResult), String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(directory.path().join(name), bytes).unwrap();
    }
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ringlab"));
    let output =
        capture_output(command.args(build_arguments(table)?).current_dir(directory.path()));
    let stderr = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(exit_code @ (0 | 1)) => {
            Ok((exit_code, JsonResult(serde_json::from_slice(&output.stdout).unwrap())))
        }
        Some(2) => Err(crate::process::unwrap_lines(&stderr)),
        _ => panic!("{table}: {stderr}"),
    }
}

pub fn run_study(table: &str) -> JsonResult {
    try_run_study(table, &[]).unwrap().1
}

/// Runs the subcommand `command` on a cluster file whose contents are `cluster`.
pub fn run_on_cluster(command: &str, cluster: &str, settings: &str) -> JsonResult {
    try_run_study(
        &format!("[{command}]\ncluster = 'nodes'\n{settings}"),
        &[("nodes", cluster.as_bytes())],
    )
    .unwrap()
    .1
}

pub fn join_lines(names: impl IntoIterator<Item = String>) -> String {
    names.into_iter().map(|name| name + "\n").collect()
}

pub fn get_column(result: &JsonResult, table: &str, column: &str) -> Vec<f64> {
    result.get(table).rows().map(|row| row.get_number(column).unwrap()).collect()
}

pub fn get_summary(result: &JsonResult) -> JsonRow<'_> {
    result.get("summary").first()
}

pub fn get_summary_value(result: &JsonResult, column: &str) -> f64 {
    get_summary(result).get_number(column).unwrap()
}

/// Like [`assert_near`], with `case` in the failure message.
#[track_caller]
pub fn assert_case_near(case: impl Display, value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value - expected).abs() <= tolerance,
        "case {case}: {value} is not within {tolerance} of {expected}"
    );
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value - expected).abs() <= tolerance,
        "{value} is not within {tolerance} of {expected}"
    );
}
