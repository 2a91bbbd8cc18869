//! Times each command under each scheme and cluster size, as a whole process.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ringlab::internals::{Summary, TextTable, Unit};
use ringlab::words::number;
use ringlab::{Hash, catalog};
use serde::{Deserialize, Serialize};

use crate::ToolResult;

const SIZES: [usize; 3] = [10, 100, 1000];
const TOKENS_PER_NODE: usize = 160;
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// Each command's arguments, without `--scheme`. The placeholders are in capitals.
const COMMAND_LINES: [&str; 8] = [
    "sweep --nodes N --keys 1M --trials 10",
    "balance OLD",
    "diff OLD GROWN",
    "locate OLD --keys 100k",
    "plan OLD NEW --hit-rate 90% --max-origin 1.05",
    "tune OLD",
    "size --nodes N --peak 1.2",
    "replay OLD --requests 1M",
];

/// A row of `timings.csv`.
#[derive(Deserialize, Serialize)]
pub struct CommandTiming {
    command: String,
    scheme: String,
    nodes: usize,
    seconds: f64,
    status: RunStatus,
    /// The error message, if the command refused the case.
    error: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum RunStatus {
    /// Exit status 0, or 1 for a threshold that does not hold.
    Completed,
    Refused,
    TimedOut,
}

fn get_command_name(command_line: &str) -> &str {
    command_line.split(' ').next().unwrap_or(command_line)
}

fn add_required_options(scheme: &str) -> &str {
    match scheme {
        "cassandra" => "cassandra:replicas=3",
        "tokens" => "tokens:bits=64,hash=xxh3",
        _ => scheme,
    }
}

/// Writes a node table of the nodes `indices`, with a `tokens` column if `has_tokens`.
fn write_nodes(path: &Path, indices: std::ops::Range<usize>, has_tokens: bool) -> ToolResult<()> {
    let hash = Hash::default();
    let mut lines = vec![if has_tokens { "name,tokens" } else { "name" }.to_owned()];
    for index in indices {
        let name = format!("10.0.{}.{}:11211", index / 250, index % 250 + 1);
        let format_token = |token| hash.of(format!("{name} {token}").as_bytes()).to_string();
        if has_tokens {
            let tokens: Vec<_> = (0..TOKENS_PER_NODE).map(format_token).collect();
            lines.push(format!("{name},{}", tokens.join(" ")));
        } else {
            lines.push(name);
        }
    }
    Ok(fs::write(path, lines.join("\n"))?)
}

fn time_command(
    executable: &Path,
    directory: &Path,
    command_line: &'static str,
    scheme: &'static str,
    node_count: usize,
) -> ToolResult<CommandTiming> {
    let expand_placeholder = |argument: &str| match argument {
        "N" => node_count.to_string(),
        "OLD" | "GROWN" | "NEW" => format!("{}.csv", argument.to_lowercase()),
        _ => argument.to_owned(),
    };
    let error_path = directory.join("stderr");
    let mut command = Command::new(executable);
    command
        .args(command_line.split(' ').map(expand_placeholder))
        .args(["--scheme", add_required_options(scheme)])
        .current_dir(directory)
        .stdout(Stdio::null())
        .stderr(File::create(&error_path)?);
    let start_time = Instant::now();
    let mut child = command.spawn()?;
    while child.try_wait()?.is_none() && start_time.elapsed() < TIMEOUT {
        std::thread::sleep(POLL_INTERVAL);
    }
    let seconds = start_time.elapsed().as_secs_f64();
    let standard_error = fs::read_to_string(&error_path)?;
    let (status, error) = match child.try_wait()?.map(|exit_status| exit_status.code()) {
        None => {
            child.kill()?;
            child.wait()?;
            (RunStatus::TimedOut, String::new())
        }
        Some(Some(0 | 1)) => (RunStatus::Completed, String::new()),
        Some(Some(2)) => {
            (RunStatus::Refused, standard_error.split_whitespace().collect::<Vec<_>>().join(" "))
        }
        Some(_) => return Err(format!("{command:?} crashed: {standard_error}").into()),
    };
    let (command, scheme) = (get_command_name(command_line).into(), scheme.into());
    Ok(CommandTiming { command, scheme, nodes: node_count, seconds, status, error })
}

/// Runs `executable` once for each command, scheme and size. If `schemes` is not empty, the other
/// schemes keep their recorded timings.
pub fn time_commands(executable: &Path, schemes: &[String]) -> ToolResult<Vec<CommandTiming>> {
    let executable = executable.canonicalize()?;
    let temporary_directory = tempfile::tempdir()?;
    let directory = temporary_directory.path();
    let mut timings = Vec::new();
    if !schemes.is_empty() {
        let mut reader = csv::Reader::from_path("results/commands/timings.csv")?;
        timings = reader.deserialize().collect::<Result<_, _>>()?;
        timings.retain(|timing: &CommandTiming| !schemes.contains(&timing.scheme));
    }
    let entries: Vec<_> = match schemes {
        [] => catalog::entries().collect(),
        _ => schemes.iter().map(|scheme| catalog::entry(scheme)).collect::<Result<_, _>>()?,
    };
    for entry in entries {
        eprintln!("timing {}", entry.name);
        let has_tokens = entry.name == "tokens";
        for size in SIZES {
            write_nodes(&directory.join("old.csv"), 0..size, has_tokens)?;
            write_nodes(&directory.join("grown.csv"), 0..size + 1, has_tokens)?;
            write_nodes(&directory.join("new.csv"), size..2 * size, has_tokens)?;
            for command_line in COMMAND_LINES {
                timings.push(time_command(&executable, directory, command_line, entry.name, size)?);
            }
        }
    }
    Ok(timings)
}

fn format_timing(timing: &CommandTiming) -> String {
    match timing.status {
        RunStatus::Completed => Unit::Nanoseconds.format_value(timing.seconds * 1e9),
        RunStatus::Refused => String::new(),
        RunStatus::TimedOut => format!("over {} s", TIMEOUT.as_secs()),
    }
}

/// Returns the timings of `command_line` at `size` that were not refused, fastest first.
fn select_timings<'a>(
    timings: &'a [CommandTiming],
    command_line: &str,
    size: usize,
) -> Vec<&'a CommandTiming> {
    let is_selected = |timing: &&CommandTiming| {
        timing.command == get_command_name(command_line)
            && timing.nodes == size
            && timing.status != RunStatus::Refused
    };
    let mut selected_timings: Vec<_> = timings.iter().filter(is_selected).collect();
    selected_timings.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    selected_timings
}

fn build_overview_table(timings: &[CommandTiming]) -> TextTable {
    let mut table = TextTable::with_title("The median scheme and the slowest").add_text_column(
        "command",
        &COMMAND_LINES,
        |command_line| *command_line,
    );
    for size in SIZES {
        let format_cell = |command_line: &&str| {
            let selected_timings = select_timings(timings, command_line, size);
            let Some(slowest) = selected_timings.last() else { return String::new() };
            let median = format_timing(selected_timings[selected_timings.len() / 2]);
            format!("{median}; {} {}", slowest.scheme, format_timing(slowest))
        };
        let heading = format!("{} nodes", number(size as f64));
        table = table.add_formatted_column(&heading, &COMMAND_LINES, format_cell);
    }
    table
}

fn build_size_table(timings: &[CommandTiming], size: usize) -> TextTable {
    let schemes: Vec<_> = catalog::entries().map(|entry| entry.name).collect();
    let mut table = TextTable::with_title(format!("{} nodes", number(size as f64)))
        .add_text_column("scheme", &schemes, |scheme| *scheme);
    for command_line in COMMAND_LINES {
        let selected_timings = select_timings(timings, command_line, size);
        table = table.add_formatted_column(get_command_name(command_line), &schemes, |scheme| {
            let timing = selected_timings.iter().find(|timing| timing.scheme == *scheme);
            timing.map(|timing| format_timing(timing)).unwrap_or_default()
        });
    }
    table
}

pub fn summarize_timings(timings: &[CommandTiming]) -> Summary {
    let run_timings = timings.iter().filter(|timing| timing.status != RunStatus::Refused);
    let fast_count = run_timings.clone().filter(|timing| timing.seconds < 1.0).count();
    let finding = format!(
        "{fast_count} of the {} supported combinations of command, scheme and size take under 1 s.",
        run_timings.count()
    );
    let mut tables = vec![build_overview_table(timings)];
    tables.extend(SIZES.map(|size| build_size_table(timings, size)));
    Summary { findings: vec![finding], tables }
}
