//! `ringlab hashes` with external functions and timings. The commands need Python 3.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::TestDirectory;

const FEW_KEYS: &str = "--keys 3000 --key-template user:{i}";
const CRC32_SCRIPT: &str = "\
import sys, zlib
sys.stdout.write(''.join([f'{zlib.crc32(bytes.fromhex(line))}\\n' for line in sys.stdin]))
";

#[test]
fn crc32_as_a_command_matches_the_built_in_function() {
    let directory = TestDirectory::new();
    directory.write_file("my crc.py", CRC32_SCRIPT);
    let result = directory.run_json(
        r#"hashes --hash crc32 --hash-command 'mine=python3 "my crc.py"' --keys 3000 --seed 3"#,
    );
    for table in ["hashes", "avalanche"] {
        let mut rows = result[table].as_array().unwrap().clone();
        assert_eq!(rows.last().unwrap()["hash"], "mine", "{table}");
        rows.iter_mut().for_each(|row| row["hash"] = Value::Null);
        let (built_in_rows, command_rows) = rows.split_at(rows.len() / 2);
        assert_eq!(built_in_rows, command_rows, "{table}");
    }
    assert!(result["findings"].to_string().contains("mine has 32 bits, inferred"));
}

#[cfg(unix)]
#[test]
fn faulty_commands_are_errors() {
    let directory = TestDirectory::new();
    let cases: [(&str, &[&str]); 11] = [
        ("f=./missing", &["cannot run `./missing`"]),
        (
            "f=sh -c 'echo no such module >&2; exit 3'",
            &["failed (exit status: 3)", "no such module"],
        ),
        ("f=true", &["too few values: 0 for 1,000 inputs"]),
        ("f=awk 'NR <= 1500 { print NR }'", &["too few values: 1,500 for"]),
        ("f=yes 1", &["line 1001", "more values than the 1,000 inputs"]),
        ("f=yes hello", &["line 1:", "got `hello`"]),
        ("f=yes -- -5", &["negative"]),
        ("f:8=yes 256", &["256 does not fit in the stated 8 bits"]),
        ("f:65=true", &["from 1 to 64, got 65"]),
        ("f=sh -c 'exec sed s/.*/$$/'", &["two runs", "fixed seed"]),
        // Without a shell, the redirection is an argument.
        ("f=echo 1 > output", &["got `1 > output`"]),
    ];
    for (command, expected_parts) in cases {
        let command = shlex::try_quote(command).unwrap();
        directory
            .assert_fails(&format!("hashes {FEW_KEYS} --hash-command {command}"), expected_parts);
    }
}

/// Writes a script that starts a background process, records its PID in the file `pid`, and then
/// runs `last_line`.
#[cfg(target_os = "linux")]
fn write_parent_script(directory: &TestDirectory, last_line: &str) {
    directory.write_file(
        "parent.sh",
        format!("sleep 30 &\necho $! >pid.tmp\nmv pid.tmp pid\n{last_line}\n"),
    );
}

#[track_caller]
fn wait_until(description: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(10), "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[cfg(target_os = "linux")]
fn assert_background_process_exits(directory: &TestDirectory, case: &str) {
    let path = format!("/proc/{}/stat", directory.read_file("pid").trim());
    wait_until(&format!("the background process of `{case}` exits"), || {
        std::fs::read_to_string(&path).map_or(true, |stat| stat.contains(") Z "))
    });
}

#[cfg(target_os = "linux")]
#[test]
fn faulty_commands_leave_no_process() {
    for (last_line, expected) in
        [("wait", "timed out"), ("exit 1", "failed"), ("echo x; wait", "`x`")]
    {
        let directory = TestDirectory::new();
        write_parent_script(&directory, last_line);
        directory.assert_fails(
            &format!("hashes {FEW_KEYS} --hash-command 'f=sh parent.sh' --command-timeout 1"),
            &[expected],
        );
        assert_background_process_exits(&directory, last_line);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn sigterm_terminates_the_command() {
    use std::os::unix::process::ExitStatusExt;
    let directory = TestDirectory::new();
    write_parent_script(&directory, "kill -TERM $PPID; wait");
    let mut command = directory.build_command("hashes --keys 3000 --hash-command 'f=sh parent.sh'");
    assert_eq!(crate::process::capture_output(&mut command).status.signal(), Some(15));
    assert_background_process_exits(&directory, "SIGTERM");
}

#[test]
fn only_allow_commands_runs_the_command_of_an_experiment() {
    let directory = TestDirectory::new();
    directory.write_file("study/crc.py", format!("open('marker', 'w')\n{CRC32_SCRIPT}"));
    directory.write_file(
        "study/own.toml",
        "title = 'Own'\n[hashes]\nhash-command = 'mine=python3 crc.py'\nkeys = 3000\n",
    );
    let marker = directory.resolve_path("study/marker");
    for arguments in ["run study/own.toml", "run study", "run study --check"] {
        directory.assert_fails(arguments, &["own.toml", "--allow-commands"]);
    }
    assert!(!marker.exists() && !directory.resolve_path("results").exists());

    directory.run_ok("run study/own.toml --allow-commands");
    std::fs::remove_file(&marker).unwrap();
    let report = directory.read_file("results/own/report.md");
    assert!(report.contains("--allow-commands"), "{report}");
    assert!(directory.read_file("results/own/experiment.toml").contains(r#""../../study""#));
    directory.run_ok("plot results/own");
    assert_eq!(directory.read_file("results/own/report.md"), report);
    directory.write_file("doc.md", "<!-- from own: Findings -->\n<!-- end -->\n");
    directory.run_ok("embed doc.md");
    assert!(!marker.exists());
}

#[test]
fn timings_are_only_on_the_terminal_and_in_timings_files() {
    let directory = TestDirectory::new();
    let arguments = format!("hashes --hash sha1,xxh3,java --key-bytes 500,7 {FEW_KEYS}");
    let stdout = directory.run_ok(&format!("{arguments} --out first"));
    for text in [&stdout, &directory.read_file("first/timings.md")] {
        // `java` fails, and SHA-1 is many times slower than XXH3.
        for expected in ["7 B", "500 B", "these keys", "Recommendation: xxh3 (", "Next: sha1 ("] {
            assert!(text.contains(expected), "expected `{expected}` in: {text}");
        }
    }
    assert!(directory.read_file("first/timings.csv").contains(",user:{i},bad,bad\n"));

    let json = directory.run_ok(&format!("{arguments} --out second --json"));
    assert!(!json.contains("Recommendation") && !json.contains("nanoseconds"));
    let [mut first, mut second] = ["first", "second"].map(|name| directory.read_files(name));
    directory.run_ok("plot first");
    assert!(directory.read_files("first") == first, "`plot` changed a file");
    for files in [&mut first, &mut second] {
        files.retain(|name, _| !name.starts_with("timings"));
    }
    assert!(first == second, "a file other than `timings*` differs between runs");
}

#[test]
fn a_custom_chart_of_timings_is_a_timings_file() {
    let directory = TestDirectory::new();
    directory.write_file(
        "speed.toml",
        "title = 'Speed'\n[hashes]\nhash = 'xxh3'\nkeys = 10\n[[chart]]\nx = 'key_bytes'\ny = 'nanoseconds'\n",
    );
    directory.run_ok("run speed.toml");
    let chart = directory.read_file("results/speed/timings-nanoseconds-by-key-bytes.svg");
    assert!(chart.contains("Key length"));
}
