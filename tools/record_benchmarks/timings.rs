//! Reads the measurements of the last `cargo bench`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ToolResult;

const RERUN_HINT: &str = "run all of `cargo bench` first, without a filter or a baseline";
const REFERENCE_SWEEP_KEYS: &str = "10000000";

/// A row of `timings.csv`: the time per key, or per iteration if the benchmark has no throughput.
#[derive(Serialize)]
pub struct Timing {
    /// The criterion group.
    pub task: String,
    pub contender: String,
    /// The benchmark's parameter, such as a node count or a key length.
    pub size: String,
    pub nanoseconds: f64,
    pub nanoseconds_low: f64,
    pub nanoseconds_high: f64,
    /// The statistic in `nanoseconds`, and the meaning of its bounds.
    pub estimate: String,
}

impl Timing {
    /// Returns half of the width of the interval, relative to `nanoseconds`.
    pub fn relative_half_width(&self) -> f64 {
        (self.nanoseconds_high - self.nanoseconds_low) / 2.0 / self.nanoseconds
    }
}

/// Criterion's `benchmark.json`.
#[derive(Deserialize)]
struct BenchmarkId {
    group_id: String,
    function_id: Option<String>,
    value_str: Option<String>,
    throughput: serde_json::Value,
}

/// Criterion's `estimates.json`. With flat sampling, criterion prints the mean.
#[derive(Deserialize)]
struct Estimates {
    mean: CriterionEstimate,
}

#[derive(Deserialize)]
struct CriterionEstimate {
    point_estimate: f64,
    confidence_interval: ConfidenceInterval,
}

#[derive(Deserialize)]
struct ConfidenceInterval {
    confidence_level: f64,
    lower_bound: f64,
    upper_bound: f64,
}

/// The file that `benches/peers/sweep.rs` writes.
#[derive(Deserialize)]
struct BaselineSweep {
    /// When `cargo bench` started, in seconds since the Unix epoch.
    start_seconds: u64,
    nanoseconds: Vec<f64>,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> ToolResult<T> {
    let bytes =
        fs::read(path).map_err(|error| format!("{}: {error}; {RERUN_HINT}", path.display()))?;
    Ok(serde_json::from_slice(&bytes).map_err(|error| format!("{}: {error}", path.display()))?)
}

/// Recursively appends the directories of criterion's latest measurements to `output_paths`.
fn find_measurement_directories(
    directory: &Path,
    output_paths: &mut Vec<PathBuf>,
) -> ToolResult<()> {
    for entry in directory
        .read_dir()
        .map_err(|error| format!("{}: {error}; {RERUN_HINT}", directory.display()))?
    {
        match entry?.path() {
            path if path.ends_with("new") => output_paths.push(path),
            path if path.is_dir() => find_measurement_directories(&path, output_paths)?,
            _ => {}
        }
    }
    Ok(())
}

fn read_measurement(directory: &Path) -> ToolResult<Timing> {
    let id: BenchmarkId = read_json(&directory.join("benchmark.json"))?;
    let Estimates { mean } = read_json(&directory.join("estimates.json"))?;
    let element_count = id.throughput["Elements"].as_f64().unwrap_or(1.0);
    let interval = mean.confidence_interval;
    Ok(Timing {
        task: id.group_id,
        contender: id.function_id.unwrap_or_default(),
        size: id.value_str.unwrap_or_default(),
        nanoseconds: mean.point_estimate / element_count,
        nanoseconds_low: interval.lower_bound / element_count,
        nanoseconds_high: interval.upper_bound / element_count,
        estimate: format!("mean and {:.0}% confidence interval", 100.0 * interval.confidence_level),
    })
}

/// Returns the measurements of the last run that timed the baseline sweep. Criterion never deletes
/// a result, so older ones are skipped.
pub fn read_timings() -> ToolResult<Vec<Timing>> {
    let target_directory =
        PathBuf::from(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let criterion_directory =
        env::var_os("CRITERION_HOME").map_or(target_directory.join("criterion"), PathBuf::from);
    let BaselineSweep { start_seconds, nanoseconds: mut run_times } =
        read_json(&target_directory.join("tmp/baseline-sweep.json"))?;
    // File timestamps come from a coarser clock, which can lag.
    let start_time = SystemTime::UNIX_EPOCH + Duration::from_secs(start_seconds.saturating_sub(2));

    let mut directories = Vec::new();
    find_measurement_directories(&criterion_directory, &mut directories)?;
    let mut timings = Vec::new();
    for directory in directories {
        let metadata = directory.join("estimates.json").metadata();
        if metadata.and_then(|metadata| metadata.modified()).is_ok_and(|time| time >= start_time) {
            timings.push(read_measurement(&directory)?);
        }
    }
    for task in ["hash", "ring-lookup", "lookup", "build", "sweep"] {
        if timings.iter().all(|timing| timing.task != task) {
            return Err(format!("the last run has no group `{task}`; {RERUN_HINT}").into());
        }
    }

    run_times.sort_by(f64::total_cmp);
    timings.push(Timing {
        task: "sweep".into(),
        contender: "yardstick".into(),
        size: REFERENCE_SWEEP_KEYS.into(),
        nanoseconds: *run_times.get(run_times.len() / 2).ok_or("the baseline sweep has no runs")?,
        nanoseconds_low: run_times[0],
        nanoseconds_high: run_times[run_times.len() - 1],
        estimate: format!("median and range of {} runs", run_times.len()),
    });
    timings.sort_by_cached_key(|timing| {
        let size = timing.size.parse::<u64>().ok();
        (timing.task.clone(), timing.contender.to_lowercase(), timing.contender.clone(), size)
    });
    Ok(timings)
}

pub fn find_timing<'a>(
    timings: &'a [Timing],
    task: &str,
    contender: &str,
    size: u64,
) -> Option<&'a Timing> {
    timings.iter().find(|timing| {
        timing.task == task && timing.contender == contender && timing.size.parse() == Ok(size)
    })
}
