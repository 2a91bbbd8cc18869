//! `[[expect]]` and `[[published]]` tables, and the provenance of reports.

use crate::process::capture_output;
use crate::support::{CommandOutput, TestDirectory};

/// Going from n to n + 1 nodes, modulo remaps n / (n + 1) of the keys: 75% at 3, and 80% at 4.
const SWEEP: &str =
    "title = 't'\nanswer = 'a'\n[sweep]\nscheme = 'modulo'\nnodes = [3, 4]\nkeys = 'exact'\n";
const CHART: &str = "[[chart]]\nname = 'moved'\nx = 'nodes'\ny = 'moved_fraction'\nwidth = 400\n";

fn run_experiment(directory: &TestDirectory, tables: &str) -> CommandOutput {
    directory.write_file("e.toml", format!("{SWEEP}{tables}\n{CHART}"));
    directory.run_command("run e.toml")
}

#[test]
fn expectations_set_the_exit_status() {
    let directory = TestDirectory::new();
    for (table, exit_code, expected) in [
        ("values.moved_fraction = [0.74, '81%']", 0, ""),
        ("only.nodes = 3\nvalues.moved_fraction_max = [-inf, 0.76]", 0, ""),
        ("values.moved_fraction = [0, 0.76]", 1, "e.toml: line 7: moved_fraction is 80% (4 nodes)"),
        ("values.moved_fraction = [0.76, 1]", 1, "at least 76%"),
        ("only.nodes = [3, 5]\nvalues.moved_fraction = [0, 1]", 2, "no row matches nodes = 5"),
        ("only.nodes = []\nvalues.moved_fraction = [0, 1]", 2, "no row matches"),
        ("values.moved_fractoin = [0, 1]", 2, "`moved_fraction`"),
        ("values.moved_fraction = [1, 0]", 2, "1 is above 0"),
        ("values.moved_fraction = [0, nan]", 2, "line 8"),
        ("values = {}", 2, "is empty"),
    ] {
        let output = run_experiment(&directory, &format!("[[expect]]\n{table}"));
        assert_eq!(output.exit_code, exit_code, "{table}: {}", output.stderr);
        assert!(output.stderr.contains(expected), "{table}: {}", output.stderr);
        let report = directory.read_file("results/e/report.md");
        assert_eq!(report.contains("Failed expectation"), exit_code != 0, "{table}");
        assert_eq!(report.contains("note:** (May not hold"), exit_code != 0, "{table}");
    }
}

#[test]
fn expectations_apply_to_the_metrics_of_a_whole_result() {
    // Going from 4 to 5 nodes, modulo remaps 80% of the keys, and stays perfectly balanced.
    let diff = "[diff]\ncluster = 'nodes.txt'\nscheme = 'modulo'\nadd = 'x'\nkeys = 'exact'";
    // No node of two can exceed twice the mean, so one virtual node is enough.
    let size = "[size]\nnodes = 2\npeak = 2";
    let directory = TestDirectory::new();
    for (study, table, exit_code, expected) in [
        (diff, "values = { moved_fraction = [0.79, 0.81], peak_to_mean = [1, 1.001] }", 0, ""),
        (diff, "values.moved_fraction = [0, 0.5]", 1, "moved_fraction is 80%"),
        (diff, "only.to = 'x'\nvalues.moved_fraction = [0, 1]", 2, "`only` does not apply"),
        (size, "values.vnodes = [1, 1]", 0, ""),
        (size, "values.vnodes = [2, 9]", 1, "vnodes is 1;"),
    ] {
        let chart = if study == size {
            "x = 'vnodes'\ny = 'share_met'"
        } else {
            "x = 'to'\ny = 'fraction'"
        };
        let text =
            format!("title = 't'\n{study}\n[[expect]]\n{table}\n[[chart]]\n{chart}\nwidth = 400");
        directory.write_file("e.toml", text);
        let output = directory.run_command("run e.toml");
        assert_eq!(output.exit_code, exit_code, "{table}: {}", output.stderr);
        assert!(output.stderr.contains(expected), "{table}: {}", output.stderr);
    }
}

#[test]
fn published_figures_are_compared_and_drawn() {
    let directory = TestDirectory::new();
    let table = "[[published]]\nsource = 'A paper'\nonly.nodes = 4\nvalues.moved_fraction = 0.33";
    let output = run_experiment(&directory, table);
    assert!(output.stdout.contains("differs by up to 142.5%"), "{}", output.stdout);
    let svg = directory.read_file("results/e/moved.svg");
    assert!(svg.contains("published") && svg.contains("A paper"));
    let output = run_experiment(&directory, &table.replace("= 4", "= 5"));
    assert!(output.exit_code == 2 && output.stderr.contains("line 7"), "{}", output.stderr);
}

#[test]
fn plot_discloses_edited_tables() {
    let directory = TestDirectory::new();
    run_experiment(&directory, "");
    let table = directory.read_file("results/e/summary.csv");
    directory.write_file("results/e/summary.csv", table.replace(",4,add:1", ",9,add:1"));
    // The second iteration checks that `--force` does not mark the edited file as generated.
    for _ in 0..2 {
        directory.assert_fails("plot results/e", &["summary.csv was edited", "--force"]);
        directory.run_ok("plot results/e --force");
        for name in ["e/report.md", "e/report.html", "e/moved.svg", "README.md"] {
            assert!(directory.read_file(&format!("results/{name}")).contains("edited"), "{name}");
        }
    }
}

#[test]
fn command_in_a_report_accepts_names_that_start_with_a_hyphen() {
    let directory = TestDirectory::new();
    directory.write_file("pool.txt", "-a\nb\nc\n");
    let expected = directory.run_ok("diff pool.txt --remove=-a --add=--d --csv --out out");
    let report = directory.read_file("out/report.md");
    let arguments = report.lines().last().unwrap().trim().strip_prefix("ringlab ").unwrap();
    let mut command = directory.build_command(&format!("{arguments} --csv"));
    let output = capture_output(command.current_dir(directory.resolve_path("out")));
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected, "{arguments}");
}

#[test]
fn isolated_jump_is_not_part_of_a_line() {
    let directory = TestDirectory::new();
    for (scheme, has_jump) in [("ketama", true), ("nginx", false), ("modulo", false)] {
        let sweep =
            format!("scheme = '{scheme}'\nnodes = [20, 25, 30]\nkeys = 'exact'\ntrials = 5");
        directory.write_file("e.toml", format!("title = 't'\n[sweep]\n{sweep}\n{CHART}"));
        directory.run_ok("run e.toml");
        let svg = directory.read_file("results/e/moved.svg");
        assert_eq!(svg.contains("unconnected"), has_jump, "{scheme}");
    }
}
