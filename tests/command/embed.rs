//! `embed` and `run --check`, which keep a design doc in sync with its results.

use crate::support::TestDirectory;

const EXPERIMENT: &str = "title = 'Small'\nanswer = 'Use *two*.'\ndescription = 'Background.'\n\
    [balance]\ncluster = '../nodes.txt'\nscheme = 'modulo'\n\
    [[chart]]\nname = 'shares'\nx = 'node'\ny = 'share'\nwidth = 400\n";

/// Returns a directory in which the experiment `my pool` has been run.
fn prepare_result() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write_file("experiments/my pool.toml", EXPERIMENT);
    directory.run_ok("run");
    directory
}

fn format_block(section: &str) -> String {
    format!("<!-- from my pool: {section} -->\n<!-- end -->\n")
}

#[test]
fn changed_setting_fails_both_checks_and_writes_nothing() {
    let directory = prepare_result();
    directory.write_file("docs/a.md", format_block("Table 1"));
    directory.run_ok("embed docs/a.md");
    directory.write_file("results/my pool/mine.txt", "mine");
    directory.run_ok("run --check");
    directory.run_ok("embed docs/a.md --check");

    let read_all = || ["docs", "results", "results/my pool"].map(|name| directory.read_files(name));
    let assert_stale = |arguments: &str, expected: &str| {
        let files = read_all();
        let output = directory.run_command(arguments);
        assert_eq!(output.exit_code, 1, "{arguments}: {}", output.stderr);
        assert!(output.stderr.contains(expected), "{arguments}: {}", output.stderr);
        assert!(read_all() == files, "{arguments}");
    };
    for (old, new, key) in [
        ("*two*", "three", "answer"),
        ("400", "500", "chart"),
        ("title", "seed = 1\ntitle", "seed"),
    ] {
        directory.write_file("experiments/my pool.toml", EXPERIMENT.replace(old, new));
        assert_stale("embed docs/a.md --check", &format!("differ in `{key}`"));
    }
    directory.write_file("experiments/my pool.toml", EXPERIMENT.replace("modulo", "ring"));
    assert_stale("run --check", "nodes.csv");
    assert_stale("embed docs/a.md --check", "differ in `scheme`");
    directory.run_ok("run");
    assert_stale("embed docs/a.md --check", "a.md: line 1");
    directory.write_file("results/my pool/shares.svg", "edited");
    assert_stale("run --check", "shares.svg");
    assert_stale("run --check --out absent", "is missing");
    assert!(!directory.resolve_path("absent").exists());

    directory.run_ok("embed docs/a.md");
    std::fs::remove_file(directory.resolve_path("experiments/my pool.toml")).unwrap();
    assert_stale("embed docs/a.md --check", "my pool.toml is missing");
}

#[test]
fn sections_tables_and_charts_are_embedded() {
    let directory = prepare_result();
    let report = directory.read_file("results/my pool/report.md");
    let first_finding = report.lines().find(|line| line.starts_with("- ")).unwrap();
    for (section, expected) in [
        ("Findings", first_finding),
        ("answer", r"> **Author's note:** Use \*two\*."),
        ("Table 1", "| 25% |"),
        ("Table 1", "|\n\n*modulo on 4 nodes, exact shares*\n"),
        ("shares", "](../../results/my%20pool/shares.svg)"),
        ("shares.png", "](../../results/my%20pool/shares.png)"),
        ("Charts", "](../../results/my%20pool/shares.svg)"),
    ] {
        directory.write_file("docs/deep/a.md", format_block(section));
        directory.run_ok("embed docs/deep/a.md");
        let document = directory.read_file("docs/deep/a.md");
        assert!(document.contains(expected), "{section}: {document}");
        assert!(!document.contains("Background"), "{section}: {document}");
    }
}

#[test]
fn bytes_outside_the_markers_are_unchanged() {
    let directory = prepare_result();
    let example = "<!-- from absent: Findings -->";
    let prose = format!(
        "````\r\n```\r\n{example}\r\n````\n~~~\n{example}\n~~~\n`{example}`\n\n    {example}\n\n\
        <!-- from the old wiki -->\n1. item  \r\n"
    );
    let build_document = |first: &str, second: &str| {
        let start = "<!-- from my pool: Answer -->";
        let text = format!(
            "\u{feff}{start}{first}<!-- end -->\r\n{prose}    {start}{second}<!-- end --> caf"
        );
        [text.as_bytes(), b"\xe9"].concat()
    };
    directory.write_file("a.md", build_document("", "\nold\n"));
    directory.run_ok("embed a.md");
    let answer = r"> **Author's note:** Use \*two\*.";
    let expected = build_document(&format!("\r\n{answer}\r\n"), &format!("\n    {answer}\n    "));
    assert!(directory.read_files("")["a.md"] == expected);
    directory.run_ok("embed a.md --check");
}

#[test]
#[cfg(unix)]
fn symbolic_links_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let directory = prepare_result();
    directory.write_file("docs/a.md", format_block("Answer"));
    let [target, link] = ["docs/a.md", "link.md"].map(|path| directory.resolve_path(path));
    std::fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    symlink("docs/a.md", &link).unwrap();
    directory.run_ok("embed link.md");
    assert!(link.is_symlink() && directory.read_file("docs/a.md").contains("two"));
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(directory.read_files("docs").len(), 1);
}

#[test]
fn invalid_marker_leaves_every_document_unchanged() {
    let directory = prepare_result();
    let valid = format_block("Findings");
    directory.write_file("good.md", &valid);
    for (text, expected) in [
        (format!("<!-- from my pool: Findings -->\nMy text\n{valid}"), "no `<!-- end -->`"),
        ("<!-- from my pool -->\n<!-- end -->".into(), "EXPERIMENT: SECTION"),
        (format!("Text {valid}"), "must start its line"),
        (valid.replace("my pool", "my pol"), "`my pool`"),
        (format_block("Fndings"), "`Findings`"),
    ] {
        directory.write_file("bad.md", &text);
        directory.assert_fails("embed good.md bad.md", &["bad.md: line 1", expected]);
        assert_eq!(["good.md", "bad.md"].map(|name| directory.read_file(name)), [&*valid, &text]);
    }
}
