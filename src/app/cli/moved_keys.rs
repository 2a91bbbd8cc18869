//! The file of remapped keys that `ringlab diff --moved-keys` writes.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use super::output::{OutputArgs, Status};
use crate::app::command::{RunOptions, StudyArgs};
use crate::app::interrupt::with_signals_deferred;
use crate::app::output::{ReportLayout, csv};
use crate::util::error::{ErrorContext, Result, bail};

pub(super) const FLAG: &str = "moved-keys";

/// Builds the `--moved-keys` argument. It is an output flag, so experiment files cannot set it.
pub(super) fn build_flag() -> clap::Arg {
    clap::Arg::new(FLAG)
        .long(FLAG)
        .value_name("FILE")
        .value_parser(clap::value_parser!(PathBuf))
        .help("Write the keys that move, with their old and new nodes, to this file as CSV")
}

/// Runs `study` as [`OutputArgs::run_and_print`] does, and writes its remapped keys to `path`.
pub(super) fn run_and_write(
    path: &Path,
    study: Box<dyn StudyArgs>,
    output: &OutputArgs,
    seed: u64,
) -> Result<Status> {
    let directory = check_output_path(path, &*study, output)?;
    // The --out directory may not exist yet, and a failed run must not create it.
    let is_new_output_directory =
        !directory.exists() && output.out.as_ref().is_some_and(|out| is_same_path(out, directory));
    let existing_ancestor = directory
        .ancestors()
        .find(|directory| directory.is_dir() || !is_new_output_directory)
        .unwrap_or(Path::new("."));
    output.run_and_print_with(study, seed, |study, context| {
        let error_context = format!("cannot write {}", path.display());
        // An unnamed temporary file is deleted if the process is interrupted.
        let mut temp_file = tempfile::tempfile_in(existing_ancestor).at(&error_context)?;
        let mut writer =
            csv::CsvWriter::new(&temp_file, &["key", "from", "to"]).at(&error_context)?;
        let mut write_row = |key: &[u8], from: &str, to: &str| {
            writer.write_row(&[key, from.as_bytes(), to.as_bytes()]).at(&error_context)
        };
        let study_output = study
            .run(context, RunOptions { measure_timings: false, on_moved: Some(&mut write_row) })?;
        writer.flush().at(&error_context)?;
        drop(writer);
        with_signals_deferred(|| persist_atomically(&mut temp_file, directory, path))
            .at(&error_context)?;
        Ok(study_output)
    })
}

/// Atomically replaces the file at `path` with the contents of `temp_file`.
fn persist_atomically(temp_file: &mut File, directory: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    // `File::create_new` gives default permissions; temporary files are otherwise owner-only.
    let mut file = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
    temp_file.rewind()?;
    io::copy(temp_file, file.as_file_mut())?;
    file.persist(path)?.sync_all()
}

/// Returns whether `a` and `b` resolve to the same path, which need not exist.
fn is_same_path(a: &Path, b: &Path) -> bool {
    let resolve_path =
        |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    resolve_path(a).is_some_and(|a| Some(a) == resolve_path(b))
}

/// Checks that `path` may be overwritten, and returns its parent directory.
fn check_output_path<'a>(
    path: &'a Path,
    study: &dyn StudyArgs,
    output: &OutputArgs,
) -> Result<&'a Path> {
    let (display_path, directory) = (
        path.display(),
        path.parent().filter(|parent| parent != &Path::new("")).unwrap_or(Path::new(".")),
    );

    let stem = path.file_stem().unwrap_or_default();
    let ReportLayout { tables, charts, .. } = study.layout();
    let reserved_stems = [tables, charts, &["manifest", "experiment", "report"][..]].concat();
    let is_output_directory = output.out.as_ref().is_some_and(|out| is_same_path(out, directory));
    let is_result_file = (is_output_directory || directory.join("manifest.json").exists())
        && reserved_stems.iter().any(|name| *name == stem);
    let mut inputs = study.list_input_files();
    inputs.extend(study.reads_stdin().then(|| "/dev/stdin".into()));
    if inputs.iter().any(|input| is_same_path(input, path)) {
        bail!("{display_path} is both an input and --moved-keys; name another file");
    } else if is_result_file {
        bail!("{display_path} is a file that --out writes; name another for --moved-keys");
    } else if path == Path::new("-") || path.exists() && !path.is_file() {
        bail!("--moved-keys must be a regular file, got {display_path}");
    } else if path.exists() && !output.force {
        bail!(
            "{display_path} exists; name another file for --moved-keys, or pass --force to overwrite it"
        );
    }
    Ok(directory)
}
