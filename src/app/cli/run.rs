//! `ringlab run` and `ringlab plot`: write result directories from experiment files.

use std::path::{Path, PathBuf};

use super::diagnostic::print_diagnostic;
use super::output::{Status, print_notes, write_stdout};
use super::progress::TerminalProgress;
use crate::app::chart::Theme;
use crate::app::command::{RunOptions, StudyOutput};
use crate::app::experiment::{self, Experiment, Gallery, HTML_REPORT, ResultWriter};
use crate::app::output::Terminal;
use crate::lab::study::Context;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::format::format_count;

#[derive(clap::Args)]
pub(super) struct RunArgs {
    /// Experiment files, or directories of them
    #[arg(value_name = "FILE|DIR", default_value = "experiments")]
    paths: Vec<PathBuf>,
    /// The directory for the result directories and their gallery
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// The theme of the charts and reports, overriding the experiment's
    #[arg(long)]
    theme: Option<Theme>,
    /// Overwrite results that were edited
    #[arg(long)]
    force: bool,
    /// Let experiment files run the programs of their `hash-command`
    #[arg(long)]
    allow_commands: bool,
    /// Write nothing, and exit with 1 if the results differ from a fresh run. Timings are ignored
    #[arg(long, conflicts_with = "force")]
    check: bool,
}

/// A validated experiment that has not run yet.
struct PendingRun {
    file: PathBuf,
    experiment: Experiment,
    directory: PathBuf,
}

impl PendingRun {
    fn run_study(&self) -> Result<StudyOutput> {
        let context = Context { seed: self.experiment.seed, progress: &TerminalProgress::new() };
        let options = RunOptions { measure_timings: true, on_moved: None };
        self.experiment.study.run(context, options).at(self.file.display())
    }

    /// Prints the notes, threshold violations and failed expectations of `output`.
    fn print_diagnostics(&self, output: &StudyOutput) -> Result<Status> {
        let mut status = print_notes(output);
        for failure in self.experiment.check_expectations(output).at(self.file.display())? {
            print_diagnostic("expect", &format!("{}: {failure}", self.file.display()));
            status = Status::CheckFailed;
        }
        Ok(status)
    }

    fn print_findings(&self, output: &StudyOutput) -> Result<Status> {
        let mut lines = vec![self.experiment.title.clone()];
        let mut findings = self.experiment.collect_findings(output);
        findings.extend(output.report.build_timing_summary().findings);
        lines.extend(findings.iter().map(|finding| format!("  {finding}")));
        lines.push(format!("  → {}", self.directory.join(HTML_REPORT).display()));
        let text = Terminal::detect_stdout().format_findings(&lines);
        write_stdout(|out| writeln!(out, "{text}"))
    }
}

/// Prints the name of each stale file in `files` to stderr.
fn print_stale_files(directory: &Path, files: &[String]) -> Status {
    for file in files {
        print_diagnostic("stale", &directory.join(file).to_string_lossy());
    }
    if files.is_empty() { Status::Success } else { Status::CheckFailed }
}

impl RunArgs {
    pub fn execute(self, seed: Option<u64>) -> Result<Status> {
        let runs = self.read_experiments(seed)?;
        if self.check { self.check_results(&runs) } else { self.write_results(&runs) }
    }

    fn write_results(&self, runs: &[PendingRun]) -> Result<Status> {
        let mut writers = Vec::new();
        for PendingRun { file, experiment, directory } in runs {
            writers.push(ResultWriter::check(directory, experiment, Some(file), self.force)?);
        }
        let gallery = Gallery::check(&self.out, self.force)?;
        let mut status = Status::Success;
        for (run, writer) in runs.iter().zip(writers) {
            let output = run.run_study()?;
            writer.write(&run.experiment, &output)?;
            gallery.write()?;
            run.print_findings(&output)?;
            status = status.max(run.print_diagnostics(&output)?);
        }
        Ok(status)
    }

    fn check_results(&self, runs: &[PendingRun]) -> Result<Status> {
        let (mut status, mut freshness) = (Status::Success, Status::Success);
        for run in runs {
            if !run.directory.is_dir() {
                print_diagnostic("stale", &format!("{} is missing", run.directory.display()));
                freshness = Status::CheckFailed;
                continue;
            }
            let output = run.run_study()?;
            let files = experiment::find_stale_files(&run.directory, &run.experiment, &output)?;
            freshness = freshness.max(print_stale_files(&run.directory, &files));
            status = status.max(run.print_diagnostics(&output)?);
        }
        if self.out.is_dir() {
            let files = Gallery::find_stale_files(&self.out)?;
            freshness = freshness.max(print_stale_files(&self.out, &files));
        }
        if freshness == Status::Success {
            let count = format_count(runs.len() as f64, "result");
            let suffix = if status == Status::Success {
                ""
            } else {
                ", but an expectation or threshold failed"
            };
            write_stdout(|out| writeln!(out, "Up to date: {count}{suffix}."))?;
        } else {
            print_diagnostic("note", "A fresh run differs. Run again without --check to update.");
        }
        Ok(status.max(freshness))
    }

    fn read_experiments(&self, seed: Option<u64>) -> Result<Vec<PendingRun>> {
        let mut pending_runs: Vec<PendingRun> = Vec::new();
        for file in self.list_experiment_files()? {
            let normalize_stem =
                |file: &Path| file.file_stem().unwrap_or_default().to_ascii_lowercase();
            if let Some(PendingRun { file: other_file, .. }) =
                pending_runs.iter().find(|run| normalize_stem(&run.file) == normalize_stem(&file))
            {
                bail!(
                    "{} and {} have the same stem, so they would share a result directory; rename one",
                    other_file.display(),
                    file.display()
                );
            }
            let stem = file.file_stem().unwrap_or_default();
            if stem.as_encoded_bytes().iter().all(|&byte| byte == b'.') {
                bail!("{}: its stem cannot name a result directory; rename it", file.display());
            }
            let mut experiment = Experiment::read(&file)?;
            if experiment.study.runs_commands() && !self.allow_commands {
                bail!(
                    "{}: its `hash-command` runs a program; if you trust the file, pass --allow-commands",
                    file.display()
                );
            }
            experiment.seed = seed.unwrap_or(experiment.seed);
            experiment.style.theme = self.theme.or(experiment.style.theme);
            experiment.study.resolve().map_err(|error| error.at(file.display()))?;
            let directory = ResultWriter::choose_path(&self.out, stem, &experiment)?;
            pending_runs.push(PendingRun { file, experiment, directory });
        }
        Ok(pending_runs)
    }

    fn list_experiment_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in &self.paths {
            if !path.metadata().at(path.display())?.is_dir() {
                files.push(path.clone());
                continue;
            }
            let entries = path
                .read_dir()
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .at(path.display())?;
            let visible_paths = entries
                .iter()
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
                .map(|entry| entry.path());
            let mut toml_files: Vec<_> = visible_paths
                .filter(|file| {
                    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
                })
                .collect();
            if toml_files.is_empty() {
                bail!(
                    "{} has no .toml file in it; give experiment files, or a directory of them",
                    path.display()
                );
            }
            toml_files.sort();
            files.extend(toml_files);
        }
        Ok(files)
    }
}

pub(super) fn execute_plot(directory: &Path, theme: Option<Theme>, force: bool) -> Result<Status> {
    experiment::regenerate_report(directory, theme, force)?;
    Gallery::find_in_parent(directory).map(|gallery| gallery.write()).transpose()?;
    print_diagnostic("wrote", &directory.join(HTML_REPORT).to_string_lossy());
    Ok(Status::Success)
}
