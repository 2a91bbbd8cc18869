//! The interface that each study command implements for the CLI and for experiment files.

use std::fmt::Debug;
use std::path::PathBuf;

use clap::ArgMatches;

use super::shared::breach::ViolationRow;
use crate::app::output::table::Table;
use crate::app::output::{Report, ReportLayout, Summary};
use crate::lab::input::file::is_stdin;
use crate::lab::study::{Breach, Context, OnMoved};
use crate::util::error::{ErrorContext, Result};

/// The definition of a study subcommand, and of its TOML table in an experiment file.
pub(crate) struct StudyCommand {
    /// The name of the subcommand and of the table.
    pub name: &'static str,
    /// The one-line description in `--help`.
    pub about: &'static str,
    /// The text at the end of `--help`.
    pub examples: &'static str,
    pub parser: ArgsParser,
    pub layout: &'static ReportLayout,
}

/// The clap parser of one [`StudyArgs`] type, with the type erased.
pub(crate) struct ArgsParser {
    add_args: fn(clap::Command) -> clap::Command,
    from_matches: fn(&ArgMatches) -> Result<Box<dyn StudyArgs>, clap::Error>,
}

impl ArgsParser {
    pub const fn new<Args: StudyArgs + clap::Args>() -> Self {
        Self {
            add_args: Args::augment_args,
            from_matches: |matches| Ok(Box::new(Args::from_arg_matches(matches)?)),
        }
    }
}

impl StudyCommand {
    /// Returns the subcommand with the study's flags, and without the output flags.
    pub fn build_subcommand(&self) -> clap::Command {
        let subcommand = (self.parser.add_args)(clap::Command::new(self.name));
        subcommand.about(self.about).after_help(self.examples)
    }

    pub fn parse_args(&self, matches: &ArgMatches) -> Result<Box<dyn StudyArgs>, clap::Error> {
        (self.parser.from_matches)(matches)
    }
}

/// The flags of a study command, which are also the keys of its table in an experiment file.
pub(crate) trait StudyArgs: ErasedArgs + Debug + Sync + 'static {
    fn command(&self) -> &'static StudyCommand;

    /// Applies the defaults, and performs the flag validation that needs no input files.
    fn resolve(&mut self) -> Result<()>;

    /// Returns the path of every input, including `-` for standard input.
    fn paths_mut(&mut self) -> Vec<&mut PathBuf>;

    /// Returns whether [`Self::run`] executes a command that the flags specify.
    fn runs_commands(&self) -> bool {
        false
    }

    /// Runs the study. The flags must be [resolved](Self::resolve).
    fn run(&self, context: Context, options: RunOptions) -> Result<StudyOutput>;
}

/// Object-safe forms of `Clone` and `Serialize`.
pub(crate) trait ErasedArgs {
    fn clone_box(&self) -> Box<dyn StudyArgs>;
    fn to_toml(&self) -> Result<toml::Table>;
}

impl<Args: StudyArgs + Clone + serde::Serialize> ErasedArgs for Args {
    fn clone_box(&self) -> Box<dyn StudyArgs> {
        Box::new(self.clone())
    }

    fn to_toml(&self) -> Result<toml::Table> {
        toml::Table::try_from(self).at("cannot serialize the settings as TOML")
    }
}

impl Clone for Box<dyn StudyArgs> {
    fn clone(&self) -> Self {
        self.clone_box()
    }
}

impl dyn StudyArgs {
    pub fn layout(&self) -> &'static ReportLayout {
        self.command().layout
    }

    /// Returns the paths of the input files, without standard input.
    pub fn list_input_files(&self) -> Vec<PathBuf> {
        self.clone_box().input_files_mut().map(|path| path.clone()).collect()
    }

    pub fn input_files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.paths_mut().into_iter().filter(|path| !is_stdin(path))
    }

    pub fn reads_stdin(&self) -> bool {
        self.clone_box().paths_mut().iter().any(|path| is_stdin(path))
    }
}

/// Per-run options that are not serialized to the experiment file.
#[derive(Default)]
pub(crate) struct RunOptions<'a> {
    /// Whether to run the benchmarks, whose timings are nondeterministic.
    pub measure_timings: bool,
    /// Called with each remapped key, and its nodes before and after the change.
    pub on_moved: Option<OnMoved<'a>>,
}

/// The report, summary, notes and threshold violations of a completed study.
pub(crate) struct StudyOutput {
    pub report: Box<dyn Report>,
    pub summary: Summary,
    pub notes: Vec<String>,
    /// One message per exceeded threshold, or `None` if the study has no thresholds.
    pub breaches: Option<Vec<String>>,
    /// The structured data for each message in `breaches`.
    pub violations: Vec<ViolationRow>,
}

impl StudyOutput {
    pub fn new(report: impl Report + 'static, notes: Vec<String>) -> Self {
        Self {
            summary: report.build_summary(),
            report: Box::new(report),
            notes,
            breaches: None,
            violations: Vec::new(),
        }
    }

    pub fn with_breaches(self, breaches: &[Breach]) -> Self {
        self.with_violations(breaches.iter().map(ViolationRow::from).collect())
    }

    /// Like `with_breaches`, for a command that edits each row's `message`.
    pub fn with_violations(self, violations: Vec<ViolationRow>) -> Self {
        let breaches = violations.iter().map(|row| row.message.clone()).collect();
        Self { breaches: Some(breaches), violations, ..self }
    }

    /// Returns the tables of `report`, followed by the `breaches`, `violations` and `notes` tables.
    pub fn tables(&self) -> Vec<Table<'_>> {
        let mut tables = self.report.tables();
        if let Some(breaches) = &self.breaches {
            tables.push(Table::from_values("breaches", "breach", breaches));
            tables.push(Table::new("violations", &self.violations));
        }
        tables.push(Table::from_values("notes", "note", &self.notes));
        tables
    }
}
