//! Long-running commands, signal handling and terminal output.

#![cfg(unix)]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::process::{ChildProcess, capture_output, wait_until};
use crate::support::TestDirectory;

/// Sends SIGTERM, which `ringlab` handles like SIGINT. A background job would ignore SIGINT.
fn send_sigterm(child: &ChildProcess) {
    let kill_command = format!("kill -TERM {}", child.id());
    assert!(capture_output(Command::new("sh").args(["-c", &kill_command])).status.success());
}

fn list_entry_names(directory: &TestDirectory, subdirectory: &str) -> Vec<String> {
    let entries = directory.resolve_path(subdirectory).read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn long_run_prints_a_note_first() {
    let directory = TestDirectory::new();
    let mut command =
        directory.build_command("sweep --scheme ring --nodes 10 --trials 1 --keys 1e12");
    let mut child = ChildProcess::spawn(command.stderr(Stdio::piped()));
    let note = BufReader::new(child.stderr.take().unwrap()).lines().next();
    drop(child);
    assert!(note.unwrap().unwrap().starts_with("note: This run may take several minutes"));
}

#[test]
fn sigterm_while_writing_moved_keys_leaves_no_file() {
    let directory = TestDirectory::new();
    directory.write_file("pool", "a\nb\n");
    let initial_names = list_entry_names(&directory, "");
    let mut command =
        directory.build_command("diff pool --add c --key-file - --moved-keys moved.csv");
    let mut child = ChildProcess::spawn(command.stdin(Stdio::piped()));
    // `keys` exceeds the pipe buffer, so the child has started reading when `write_all` returns.
    let keys: String = (0..200_000).map(|index| format!("key:{index}\n")).collect();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(keys.as_bytes()).unwrap();
    send_sigterm(&child);
    assert_eq!(child.wait().code(), None);
    assert_eq!(list_entry_names(&directory, ""), initial_names);
}

#[test]
fn sigterm_while_writing_a_result_leaves_it_complete() {
    let directory = TestDirectory::new();
    let sweep = "sweep --scheme ring:vnodes=1 --nodes 3,5 --keys exact --trials 20000";
    directory.run_ok(&format!("{sweep} --out whole"));
    let mut command = directory.build_command(&format!("{sweep} --out stopped"));
    let child = ChildProcess::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
    wait_until("the first entry in the output directory", || {
        directory
            .resolve_path("stopped")
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some())
    });
    send_sigterm(&child);
    child.wait();
    assert_eq!(list_entry_names(&directory, "stopped"), list_entry_names(&directory, "whole"));
    assert_eq!(directory.read_file("stopped/trials.csv"), directory.read_file("whole/trials.csv"));
}

/// Uses util-linux `script` to attach the command to a pseudo-terminal.
#[test]
#[cfg(target_os = "linux")]
fn csv_on_a_terminal_has_no_escape_codes_from_keys() {
    let directory = TestDirectory::new();
    directory.write_file("pool", "a\n");
    directory.write_file("keys", "red\x1b[31mkey\n");
    let locate = "locate pool --key-file keys --csv";
    assert!(directory.run_ok(locate).contains("red\x1b[31mkey"));
    let command = format!("'{}' {locate}", env!("CARGO_BIN_EXE_ringlab"));
    let mut script = Command::new("script");
    script.args(["-qec", &command, "/dev/null"]).current_dir(directory.resolve_path(""));
    let terminal_output = String::from_utf8(capture_output(&mut script).stdout).unwrap();
    assert!(
        terminal_output.contains("[31mkey") && !terminal_output.contains('\x1b'),
        "{terminal_output:?}"
    );
}
