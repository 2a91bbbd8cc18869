//! Output directories: reproducibility, replotting and overwrite protection.

use std::fs;
use std::process::Stdio;

use crate::process::{ChildProcess, capture_output};
use crate::support::{TestDirectory, resolve_project_path};

const SWEEP: &str = "sweep --scheme ring --nodes 3,5,9 --trials 4 --keys 2000";

#[test]
fn saved_settings_and_plot_reproduce_the_output_files() {
    let directory = TestDirectory::new();
    directory.write_file("odd.txt", "=1+1\n007\n'-x\n");
    let command_lines = [
        SWEEP,
        "sweep --scheme 'ring:label={node}\\,{i}' --weights 1,2.5 --nodes 2..3 --key-file keys.txt --seed 18446744073709551615",
        "size --nodes 3 --peak 1.9",
        "balance odd.txt --key-file odd.txt --top 2",
        "diff nutcracker.yml --add x=1 --remove cache-1 --add cache-1=3",
        "plan nutcracker.yml --step 'down cache-1' --step 'up cache-1' --hit-rate 90% --rate 99 --wait 1m --keys 999",
        "tune nutcracker.yml --keys exact",
    ];
    for (run_number, arguments) in (1..).zip(command_lines) {
        directory.run_ok(&format!("{arguments} --out a/first"));
        let files = directory.read_files("a/first");
        assert!(
            ["report.md", "experiment.toml", "manifest.json"]
                .iter()
                .all(|name| files.contains_key(*name)),
            "{arguments}"
        );
        assert!(
            files.values().all(|bytes| {
                !String::from_utf8_lossy(bytes)
                    .contains(&*directory.resolve_path("").to_string_lossy())
            }),
            "{arguments}"
        );
        directory.run_ok("run a/first/experiment.toml --out b");
        // Each rerun gets a new directory, and overwrites no earlier result.
        let rerun_directory = format!("b/experiment-{run_number}").replace("-1", "");
        assert!(directory.read_files(&rerun_directory) == files, "{arguments}");

        files.keys().filter(|name| name.ends_with(".png") || name.ends_with(".md")).for_each(
            |name| fs::remove_file(directory.resolve_path("a/first").join(name)).unwrap(),
        );
        directory.run_ok("plot a/first");
        assert!(directory.read_files("a/first") == files, "{arguments}");
    }
    assert!(directory.read_file("b/README.md").contains("(experiment/report.md)"));
}

#[test]
fn command_in_a_report_reproduces_its_values() {
    let directory = TestDirectory::new();
    let expected_stdout = directory.run_ok(
        "diff nutcracker.yml --add 'a&b=1' --down cache-1 --keys 5k --seed 4 --csv --out out",
    );
    let report = directory.read_file("out/report.md");
    let command = report.lines().last().unwrap().trim().strip_prefix("ringlab ").unwrap();
    let mut rerun_command = directory.build_command(&format!("{command} --csv"));
    let rerun_output = capture_output(rerun_command.current_dir(directory.resolve_path("out")));
    assert_eq!(String::from_utf8(rerun_output.stdout).unwrap(), expected_stdout);
}

#[test]
fn plot_applies_edited_charts_and_removes_stale_files() {
    let directory = TestDirectory::new();
    directory.run_ok(&format!("{SWEEP} --out out"));
    directory.write_file("out/mine.svg", "mine");
    let settings = directory.read_file("out/experiment.toml")
        + "\n[[chart]]\nx = 'nodes'\ny = 'min_to_mean'\ntitle = 'My own'\nwidth = 500\nheight = 400\n";
    directory.write_file("out/experiment.toml", &settings);
    directory.run_ok("plot out");
    let charts: Vec<_> =
        directory.read_files("out").into_keys().filter(|name| name.ends_with(".svg")).collect();
    assert_eq!(charts, ["min-to-mean-by-nodes.svg", "mine.svg"]);
    let svg = directory.read_file("out/min-to-mean-by-nodes.svg");
    assert!(svg.contains("My own") && svg.contains(r#"width="500" height="400""#));

    directory.write_file("out/experiment.toml", settings.replace("trials = 4", "trials = 400"));
    directory.assert_fails("plot out", &["no longer match", "ringlab run"]);
}

/// Copies `results/{result}` to `out`, and sets `column` to `value` in the first row of `table`.
fn copy_result_with_cell(result: &str, table: &str, column: &str, value: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.copy_directory(&resolve_project_path("results").join(result), "out");
    let path = format!("out/{table}.csv");
    let text = directory.read_file(&path);
    let mut rows: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
    let column_index = rows[0].iter().position(|&name| name == column).unwrap();
    rows[1][column_index] = value;
    directory.write_file(&path, rows.iter().map(|row| row.join(",") + "\n").collect::<String>());
    directory
}

#[test]
fn plot_renders_or_rejects_edited_tables() {
    for (result, table, column, value) in [
        ("9-fourth-server-virtual-nodes", "arcs", "end", "1e20"),
        ("rolling-replacement", "origin", "origin_multiple", "1e308"),
        ("tuned-weights", "trade_offs", "moved_fraction", ""),
        ("2-virtual-nodes", "summary", "ideal_fraction_mean", "-1e308"),
    ] {
        let directory = copy_result_with_cell(result, table, column, value);
        let output = directory.run_command("plot out --force");
        assert_eq!(output.exit_code, 0, "{result}/{table}: {column}={value}: {}", output.stderr);
    }
    let directory = copy_result_with_cell("1-ring-or-modulo", "summary", "peak_to_mean_p95", "inf");
    directory.assert_fails("plot out --force", &["summary.csv", "line 2", "peak_to_mean_p95"]);

    // Modulo has the lowest imbalance, so removing its row leaves the first tier empty.
    let directory = TestDirectory::new();
    directory
        .run_ok("sweep --scheme modulo --scheme ring:vnodes=1 --nodes 9 --keys exact --out out");
    assert!(directory.read_file("out/report.md").contains("Best balance: modulo"));
    let summary = directory.read_file("out/summary.csv");
    let remaining_rows = summary.split_inclusive('\n').filter(|row| !row.contains("modulo"));
    directory.write_file("out/summary.csv", remaining_rows.collect::<String>());
    directory.run_ok("plot out --force");
    assert!(!directory.read_file("out/report.md").contains("Best balance: modulo"));
}

#[test]
fn only_unmodified_generated_files_are_overwritten() {
    let directory = TestDirectory::new();
    directory.write_file("theirs/report.md", "mine");
    directory
        .assert_fails(&format!("{SWEEP} --out theirs --force"), &["report.md", "did not write"]);
    assert_eq!(directory.read_files("theirs").len(), 1);

    directory.run_ok(&format!("{SWEEP} --out out"));
    directory.write_file("out/notes.txt", "mine");
    directory.write_file("out/report.md", "edited");
    directory.assert_fails(&format!("{SWEEP} --out out"), &["edited", "--force"]);
    directory.assert_fails("plot out", &["edited", "--force"]);
    directory.run_ok("balance nodes.txt --out out --force");
    assert_eq!(
        (directory.read_file("out/notes.txt"), directory.resolve_path("out/trials.csv").exists()),
        ("mine".into(), false)
    );

    directory
        .assert_fails("balance out/nodes.csv --out out --force", &["both an input and an output"]);
    directory.assert_fails(
        "diff nodes.txt --add a --key-file keys.txt --moved-keys keys.txt --force",
        &["both an input"],
    );
    directory.assert_fails("diff nodes.txt --add a --keys 9 --moved-keys nginx.conf", &["exists"]);
    directory.assert_fails(&format!("{SWEEP} --out keys.txt/out"), &["cannot write"]);
}

/// A file size limit makes a write fail, or kills the process with SIGXFSZ, during output.
#[cfg(unix)]
#[test]
fn write_failure_or_kill_preserves_the_previous_result() {
    let directory = TestDirectory::new();
    directory.run_ok(&format!("{SWEEP} --out out"));
    let original_files = directory.read_files("out");
    for (trap_command, exit_code) in [("trap '' XFSZ;", Some(2)), ("", None)] {
        let script = format!(
            "{trap_command} ulimit -c 0; ulimit -f 20; exec \"$0\" {SWEEP} --seed 1 --out out"
        );
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_ringlab")])
            .current_dir(directory.resolve_path(""));
        assert_eq!(capture_output(&mut shell).status.code(), exit_code, "{script}");
        assert!(directory.read_files("out") == original_files, "{script}");
    }
    directory.run_ok(&format!("{SWEEP} --out out"));
    assert_eq!(directory.resolve_path("out").read_dir().unwrap().count(), original_files.len());
}

#[test]
fn interrupted_commit_is_completed() {
    let directory = TestDirectory::new();
    directory.run_ok(&format!("{SWEEP} --out out"));
    directory.run_ok("balance nodes.txt --out new");
    // Simulates a kill after the commit: the new files are staged, and one old file is deleted.
    let (old_files, new_files) = (directory.read_files("out"), directory.read_files("new"));
    fs::rename(directory.resolve_path("new"), directory.resolve_path("out/.ringlab-committed"))
        .unwrap();
    directory.write_file(
        "out/.ringlab-committed/.obsolete",
        old_files.into_keys().collect::<Vec<_>>().join("\n"),
    );
    fs::remove_file(directory.resolve_path("out/report.md")).unwrap();
    directory.run_ok("plot out");
    assert!(directory.read_files("out") == new_files);
}

/// The directories in `tests/stored/format-1` were written by release 0.1.0.
#[test]
fn format_1_results_can_be_replotted_and_rerun() {
    let directory = TestDirectory::new();
    directory.copy_directory(&resolve_project_path("tests/stored/format-1"), "old");
    for study in ["sweep", "size", "hashes", "balance", "diff"] {
        let stored_files = directory.read_files(&format!("old/{study}"));
        let list_chart_names =
            || stored_files.keys().filter(|name| name.ends_with(".svg") || name.ends_with(".png"));
        list_chart_names().for_each(|name| {
            fs::remove_file(directory.resolve_path(&format!("old/{study}/{name}"))).unwrap()
        });
        directory.run_ok(&format!("plot old/{study}"));
        let replotted_files = directory.read_files(&format!("old/{study}"));
        assert!(
            directory.read_file(&format!("old/{study}/manifest.json")).contains("\"format\": 1"),
            "{study}"
        );
        assert!(list_chart_names().all(|name| replotted_files.contains_key(name)), "{study}");

        // The stored `balance` experiment exceeds its threshold, so `exit_code` is 1.
        let exit_code = directory
            .run_command(&format!("run old/{study}/experiment.toml --out new-{study}"))
            .exit_code;
        assert_eq!(exit_code, i32::from(study == "balance"), "{study}");
        let rerun_files = directory.read_files(&format!("new-{study}/experiment"));
        for (name, bytes) in stored_files.iter().filter(|(name, _)| name.ends_with(".csv")) {
            assert!(replotted_files[name] == *bytes, "{study}/{name}");
        }
        // A scheme's first trial and a real cluster's loads are unchanged since 0.1.0.
        for (name, line_count) in [("trials.csv", 2), ("nodes.csv", 7), ("flows.csv", 9)] {
            if let Some(bytes) = stored_files.get(name) {
                let decode_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                let (old, new) = (decode_text(bytes), decode_text(&rerun_files[name]));
                assert!(
                    old.lines()
                        .zip(new.lines())
                        .take(line_count)
                        .all(|(old, new)| new.starts_with(old)),
                    "{study}/{name}"
                );
            }
        }
    }
}

#[test]
fn committed_results_load_and_replot_identically() {
    let directory = TestDirectory::new();
    for result_entry in resolve_project_path("results")
        .read_dir()
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().join("experiment.toml").exists())
    {
        let name = result_entry.file_name().into_string().unwrap();
        directory.copy_directory(&result_entry.path(), &name);
        let read_text_files = || {
            directory
                .read_files(&name)
                .into_iter()
                .filter(|(name, _)| name.ends_with(".svg") || name.ends_with(".md"))
                .collect::<Vec<_>>()
        };
        let committed_files = read_text_files();
        directory.run_ok(&format!("plot {name}"));
        assert!(
            read_text_files() == committed_files,
            "results/{name} is stale; run `just experiment`"
        );
    }
}

#[test]
fn moved_keys_file_can_be_in_a_new_output_directory() {
    let directory = TestDirectory::new();
    directory.run_ok(
        "diff nutcracker.yml --remove cache-1 --keys 99 --out new --moved-keys new/moved.csv",
    );
    assert!(directory.read_file("new/moved.csv").starts_with("key,from,to\n"));
}

#[test]
fn saved_experiment_rereads_its_config() {
    let directory = TestDirectory::new();
    directory.run_ok("balance nutcracker.yml --out first");
    directory.write_file(
        "nutcracker.yml",
        directory.read_file("nutcracker.yml").replace("fnv1a_64", "md5"),
    );
    directory.write_file("first/again.toml", directory.read_file("first/experiment.toml"));
    directory.run_ok("run first/again.toml --out second");
    assert!(directory.read_file("second/again/summary.csv").contains("hash=md5"));
}

#[cfg(unix)]
#[test]
fn moved_keys_and_symlinks_overwrite_no_other_file() {
    let directory = TestDirectory::new();
    let diff = "diff nutcracker.yml --remove cache-1 --force --key-file";
    directory.run_ok(&format!("{diff} keys.txt --out out"));
    assert_eq!(
        directory.run_command(&format!("{diff} keys.txt --moved-keys out/manifest.json")).exit_code,
        2
    );
    let mut overwrite_command = directory.build_command(&format!("{diff} - --moved-keys keys.txt"));
    let keys = fs::File::open(directory.resolve_path("keys.txt")).unwrap();
    overwrite_command.stdin(keys).stderr(Stdio::null());
    assert_eq!(ChildProcess::spawn(&mut overwrite_command).wait().code(), Some(2));

    directory.write_file("mine/precious", "x");
    std::os::unix::fs::symlink(
        directory.resolve_path("mine"),
        directory.resolve_path("out/.ringlab-committed"),
    )
    .unwrap();
    directory.run_command(&format!("{diff} keys.txt --out out"));
    assert_eq!(directory.read_file("mine/precious"), "x");
}
