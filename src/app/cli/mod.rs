//! The command-line interface: parses arguments, runs a study and prints its output.

mod diagnostic;
mod embed;
mod flags;
mod help;
mod list;
mod locate;
mod moved_keys;
mod output;
mod progress;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::diagnostic::print_diagnostic;
use self::output::{OutputArgs, Status};
use crate::app::command::{STUDY_COMMANDS, StudyCommand};
use crate::util::error::{ErrorContext, Result};

use crate::app::chart::Theme;

/// A consistent-hashing simulator: load balance, and the keys remapped when a cluster changes
#[derive(Parser)]
#[command(name = "ringlab", version, after_help = help::MAIN, max_term_width = 100)]
struct Cli {
    /// Number of threads [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "Global options")]
    threads: Option<u16>,
    /// Random seed [default: 0]
    #[arg(long, global = true, value_name = "N", help_heading = "Global options")]
    seed: Option<u64>,
}

// The commands that are not in `STUDY_COMMANDS`. clap would print a doc comment as help.
#[derive(Subcommand)]
enum UtilityCommand {
    /// Run experiment files; each writes OUT/<file stem>/
    #[command(after_help = help::RUN)]
    Run(run::RunArgs),
    /// Redraw the charts and the report of a result directory from its CSV files
    #[command(after_help = help::PLOT)]
    Plot {
        /// A directory that `run` or --out wrote
        dir: PathBuf,
        /// The theme, overriding the experiment's
        #[arg(long)]
        theme: Option<Theme>,
        /// Overwrite edited charts and reports, and plot edited CSV files
        #[arg(long)]
        force: bool,
    },
    /// Copy findings, tables and charts from reports into Markdown documents
    #[command(after_help = help::EMBED)]
    Embed(embed::EmbedArgs),
    /// Print the node of each key
    #[command(after_help = help::LOCATE)]
    Locate(Box<locate::LocateArgs>),
    /// List the schemes, systems and hashes, or show one with its options
    #[command(after_help = help::LIST)]
    List(list::ListArgs),
    /// Print a shell's completion script
    #[command(after_help = help::COMPLETIONS)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the CLI. The exit status is 0 on success, 1 if a threshold or check failed, and 2 on invalid
/// arguments or an input or output error.
pub fn main() -> ExitCode {
    let mut parser = build_parser();
    // `shorten_help` renders each command's help several times, so run it only for `-h`.
    if std::env::args_os().any(|argument| argument == "-h") {
        parser = parser.mut_subcommands(flags::shorten_help);
        if std::env::args_os().nth(1).is_some_and(|argument| argument != "-h") {
            parser = parser.mut_args(|arg| arg.hide_short_help(true));
        }
    }
    match execute(&parser.get_matches()) {
        Ok(Status::Success) => ExitCode::SUCCESS,
        Ok(Status::CheckFailed) => ExitCode::from(1),
        Err(error) => {
            print_diagnostic("error", &error.to_string());
            ExitCode::from(2)
        }
    }
}

fn build_parser() -> clap::Command {
    let mut parser = Cli::command().subcommand_required(true).arg_required_else_help(true);
    for command in STUDY_COMMANDS {
        let mut subcommand = OutputArgs::augment_args(command.build_subcommand());
        if command.name == "diff" {
            subcommand = subcommand.arg(moved_keys::build_flag());
        }
        parser = parser.subcommand(subcommand);
    }
    UtilityCommand::augment_subcommands(parser).mut_subcommands(flags::hide_unsupported_flags)
}

fn parse_or_exit<T: FromArgMatches>(matches: &ArgMatches) -> T {
    T::from_arg_matches(matches).unwrap_or_else(|error| error.exit())
}

fn execute_study(command: &StudyCommand, matches: &ArgMatches, seed: u64) -> Result<Status> {
    let study = command.parse_args(matches).unwrap_or_else(|error| error.exit());
    let output: OutputArgs = parse_or_exit(matches);
    match matches.try_get_one::<PathBuf>(moved_keys::FLAG) {
        Ok(Some(path)) => moved_keys::run_and_write(path, study, &output, seed),
        _ => output.run_and_print(study, seed),
    }
}

fn execute(matches: &ArgMatches) -> Result<Status> {
    let cli: Cli = parse_or_exit(matches);
    let pool_builder =
        rayon::ThreadPoolBuilder::new().num_threads(cli.threads.map_or(0, usize::from));
    pool_builder.use_current_thread().build_global().at("cannot start the thread pool")?;
    let seed = cli.seed.unwrap_or(0);
    for command in STUDY_COMMANDS {
        if let Some(matches) = matches.subcommand_matches(command.name) {
            return execute_study(command, matches, seed);
        }
    }
    match parse_or_exit(matches) {
        UtilityCommand::Run(run) => run.execute(cli.seed),
        UtilityCommand::Plot { dir, theme, force } => run::execute_plot(&dir, theme, force),
        UtilityCommand::Locate(locate) => locate.execute(seed),
        UtilityCommand::Embed(embed) => embed.execute(),
        UtilityCommand::List(list) => list.execute(),
        UtilityCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut build_parser(), "ringlab", &mut script);
            output::write_stdout(|out| out.write_all(&script))
        }
    }
}
