//! A temporary working directory in which to run the `ringlab` binary.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::capture_output;

pub struct TestDirectory(tempfile::TempDir);

pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout_bytes: Vec<u8>,
    pub stdout: String,
    /// Standard error with each wrapped diagnostic joined into one line.
    pub stderr: String,
    pub wrapped_stderr: String,
}

pub fn resolve_project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl TestDirectory {
    /// Creates a temporary directory with a copy of `examples/data`.
    pub fn new() -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        directory.copy_directory(&resolve_project_path("examples/data"), "");
        directory
    }

    /// Copies `source` recursively to the relative path `destination`.
    pub fn copy_directory(&self, source: &Path, destination: &str) {
        for entry in source.read_dir().unwrap().flatten() {
            let relative_path =
                Path::new(destination).join(entry.file_name()).display().to_string();
            if entry.path().is_dir() {
                self.copy_directory(&entry.path(), &relative_path);
            } else {
                self.write_file(&relative_path, fs::read(entry.path()).unwrap());
            }
        }
    }

    pub fn resolve_path(&self, relative_path: &str) -> PathBuf {
        self.0.path().join(relative_path)
    }

    pub fn write_file(&self, relative_path: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.resolve_path(relative_path).parent().unwrap()).unwrap();
        fs::write(self.resolve_path(relative_path), contents).unwrap();
    }

    pub fn read_file(&self, relative_path: &str) -> String {
        fs::read_to_string(self.resolve_path(relative_path)).unwrap()
    }

    /// Returns the name and contents of each file in `subdirectory`, without recursing.
    pub fn read_files(&self, subdirectory: &str) -> BTreeMap<String, Vec<u8>> {
        let files = self
            .resolve_path(subdirectory)
            .read_dir()
            .unwrap()
            .flatten()
            .filter(|entry| entry.path().is_file());
        files
            .map(|entry| {
                (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
            })
            .collect()
    }

    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ringlab"));
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        command
    }

    pub fn run_command(&self, arguments: &str) -> CommandOutput {
        let output = capture_output(&mut self.build_command(arguments));
        let decode_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        CommandOutput {
            exit_code: output.status.code().unwrap(),
            stdout: decode_text(&output.stdout),
            stderr: crate::process::unwrap_lines(&decode_text(&output.stderr)),
            wrapped_stderr: decode_text(&output.stderr),
            stdout_bytes: output.stdout,
        }
    }

    /// Runs `ringlab` with `arguments`, asserts exit code 0, and returns stdout.
    #[track_caller]
    pub fn run_ok(&self, arguments: &str) -> String {
        let output = self.run_command(arguments);
        assert_eq!(output.exit_code, 0, "ringlab {arguments}: {}", output.stderr);
        output.stdout
    }

    pub fn run_json(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.run_ok(&format!("{arguments} --json"))).unwrap()
    }

    /// Asserts exit code 2, empty stdout, and that stderr contains all of `expected_parts`.
    #[track_caller]
    pub fn assert_fails(&self, arguments: &str, expected_parts: &[&str]) {
        let CommandOutput { exit_code, stdout, stderr, .. } = self.run_command(arguments);
        assert_eq!((exit_code, &*stdout), (2, ""), "ringlab {arguments}: {stderr}");
        assert!(
            expected_parts.iter().all(|part| stderr.contains(part)),
            "ringlab {arguments}: expected {expected_parts:?} in: {stderr}"
        );
    }
}
