//! Writes results to stdout (text, CSV or JSON) and to the output directory, and notes to stderr.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use super::diagnostic::print_diagnostic;
use super::progress::TerminalProgress;
use crate::app::chart::Theme;
use crate::app::command::{RunOptions, StudyArgs, StudyOutput};
use crate::app::escape::escape_control_chars;
use crate::app::experiment::{Experiment, HTML_REPORT, ResultWriter};
use crate::app::output::table::Table;
use crate::app::output::{Summary, Terminal, csv, json};
use crate::lab::study::Context;
use crate::util::error::{ErrorContext, Result};

/// The exit status of a command that returned no error.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    Success,
    /// A threshold, an expectation or `--check` failed.
    CheckFailed,
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputFormat {
    /// Print the main table as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Print the whole result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(super) struct OutputArgs {
    #[command(flatten)]
    format: OutputFormat,
    /// Also write CSV files, charts, a report and the settings to this directory
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The theme of the charts and the report in --out
    #[arg(long, requires = "out")]
    theme: Option<Theme>,
    /// Overwrite results that were edited
    #[arg(long)]
    pub force: bool,
}

/// Calls `write` with buffered stdout. A broken pipe is not an error.
pub(super) fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Status> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Status::Success),
        write_result => {
            write_result.map(|()| Status::Success).at("cannot write to standard output")
        }
    }
}

/// Prints the notes and threshold violations of `output` to stderr, and returns the exit status.
pub(super) fn print_notes(output: &StudyOutput) -> Status {
    for note in &output.notes {
        print_diagnostic("note", note);
    }
    let mut status = Status::Success;
    for violation in output.breaches.iter().flatten() {
        print_diagnostic("threshold", violation);
        status = Status::CheckFailed;
    }
    status
}

impl OutputFormat {
    pub fn print(self, tables: &[Table], summary: &Summary) -> Result<Status> {
        write_stdout(|out| match self {
            Self { csv: true, .. } if io::stdout().is_terminal() => {
                let mut text = Vec::new();
                csv::write(&tables[0], &mut text)?;
                String::from_utf8_lossy(&text)
                    .lines()
                    .try_for_each(|line| writeln!(out, "{}", escape_control_chars(line)))
            }
            Self { csv: true, .. } => csv::write(&tables[0], out),
            Self { json: true, .. } => json::write(tables, out),
            _ => out.write_all(Terminal::detect_stdout().format_summary(summary).as_bytes()),
        })
    }
}

impl OutputArgs {
    /// Validates the output directory, runs `study`, then writes and prints its output.
    pub fn run_and_print(&self, study: Box<dyn StudyArgs>, seed: u64) -> Result<Status> {
        let measure_timings = self.out.is_some() || !(self.format.csv || self.format.json);
        self.run_and_print_with(study, seed, |study, context| {
            study.run(context, RunOptions { measure_timings, on_moved: None })
        })
    }

    /// Like [`Self::run_and_print`], but calls `run` to run the study.
    pub fn run_and_print_with(
        &self,
        mut study: Box<dyn StudyArgs>,
        seed: u64,
        run: impl FnOnce(&dyn StudyArgs, Context) -> Result<StudyOutput>,
    ) -> Result<Status> {
        study.resolve()?;
        let mut experiment = Experiment::new(study, seed);
        experiment.style.theme = self.theme;
        let check_directory =
            |path: &PathBuf| ResultWriter::check(path, &experiment, None, self.force);
        let destination = self.out.as_ref().map(check_directory).transpose()?;
        let output = run(&*experiment.study, Context { seed, progress: &TerminalProgress::new() })?;
        // Defer the error in `write_result`, so that `output` is printed even if writing failed.
        let write_result =
            destination.as_ref().map(|directory| directory.write(&experiment, &output));
        let mut tables = output.tables();
        tables.push(Table::from_values("findings", "finding", &output.summary.findings));
        let (mut summary, timings) = (output.summary.clone(), output.report.build_timing_summary());
        summary.tables.extend(timings.tables);
        summary.findings.extend(timings.findings);
        self.format.print(&tables, &summary)?;
        let status = print_notes(&output);
        write_result.transpose()?;
        if let Some(directory) = destination {
            print_diagnostic("wrote", &directory.path().join(HTML_REPORT).to_string_lossy());
        }
        Ok(status)
    }
}
