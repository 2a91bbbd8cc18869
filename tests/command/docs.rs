//! The commands in the README, the docs and `--help` run, and their output matches the docs.

use crate::support::{TestDirectory, resolve_project_path};

/// Returns the contents of the fenced code blocks in `page` that are tagged with `language`.
fn find_code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn read_doc_pages() -> Vec<String> {
    let paths = resolve_project_path("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([resolve_project_path("README.md")]);
    paths.map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

/// In a `console` block, a `...` line matches any lines, and a final `[exit N]` is the exit code.
#[test]
fn console_transcripts_match_actual_output() {
    let mut transcript_count = 0;
    for page in read_doc_pages() {
        let directory = TestDirectory::new();
        for transcript in
            find_code_blocks(&page, "console").flat_map(|block| block.split("$ ringlab ").skip(1))
        {
            let (arguments, expected_output) = transcript.split_once('\n').unwrap();
            let (expected_output, exit_code) = expected_output
                .rsplit_once("[exit ")
                .map_or((expected_output, 0), |(expected_output, exit_code)| {
                    (expected_output, exit_code[..1].parse().unwrap())
                });
            let output = directory.run_command(arguments);
            assert_eq!(output.exit_code, exit_code, "ringlab {arguments}: {}", output.stderr);
            let actual_output = output.stdout + &output.wrapped_stderr;
            let remainder = expected_output
                .split("...\n")
                .try_fold(&*actual_output, |rest, part| Some(rest.split_once(part)?.1));
            assert!(remainder.is_some(), "ringlab {arguments} now prints:\n{actual_output}");
            transcript_count += 1;
        }
    }
    assert!(transcript_count >= 10, "only {transcript_count} transcripts were found");
}

#[test]
fn experiment_files_in_the_docs_run() {
    let (directory, pages) = (TestDirectory::new(), read_doc_pages());
    let files: Vec<_> = pages
        .iter()
        .flat_map(|page| find_code_blocks(page, "toml"))
        .filter(|block| block.starts_with("title"))
        .collect();
    assert!(files.len() >= 2);
    for file in files {
        directory.write_file("example.toml", file);
        directory.run_ok("run example.toml");
    }
}

/// Returns `example` with `--trials`, `--keys`, `--hash` or `--nodes` overridden to cut run time.
fn reduce_workload(example: &str) -> String {
    let mut arguments: Vec<_> = example.split(' ').collect();
    let overrides: &[(&str, &str)] = match arguments[0] {
        "sweep" => &[("--trials", "2"), ("--keys", "2k")],
        "hashes" => &[("--hash", "crc32,xxh3"), ("--keys", "2k")],
        "size" => &[("--nodes", "6")],
        _ => &[],
    };
    for &(flag, value) in overrides {
        match arguments.iter().position(|&argument| argument == flag) {
            Some(index) if arguments[index + 1] == "exact" => {}
            Some(index) => arguments[index + 1] = value,
            None if flag == "--keys" && arguments.contains(&"--key-file") => {}
            None => arguments.extend([flag, value]),
        }
    }
    arguments.join(" ")
}

#[test]
fn help_examples_run() {
    let directory = TestDirectory::new();
    for file in ["experiments/small.toml", "my-question.toml"] {
        directory.write_file(file, "title = 'small'\n[sweep]\nscheme = 'modulo'\nkeys = 10\n");
    }
    directory.write_file("design.md", "<!-- from small: Findings -->\n<!-- end -->\n");
    for command in [
        "",
        "run",
        "embed",
        "list",
        "sweep",
        "hashes",
        "size",
        "plot",
        "locate",
        "balance",
        "diff",
        "plan",
        "tune",
        "completions",
    ] {
        let help = directory.run_ok(&format!("{command} --help"));
        let examples: Vec<_> =
            help.lines().filter_map(|line| line.strip_prefix("  ringlab ")).collect();
        assert!(!examples.is_empty(), "{command}");
        for example in examples {
            let example = example.split("  ").next().unwrap().split(" > ").next().unwrap();
            // A trailing `--help` parses the original flags and values without running the study.
            directory.run_ok(&format!("{example} --help"));
            directory.run_ok(&reduce_workload(example));
        }
    }
}

#[test]
fn docs_list_every_scheme_option_and_hash() {
    let (pages, catalog) = (read_doc_pages().concat(), TestDirectory::new().run_json("list"));
    for (table, column) in [("schemes", "name"), ("options", "option"), ("hashes", "name")] {
        for name in
            catalog[table].as_array().unwrap().iter().map(|row| row[column].as_str().unwrap())
        {
            assert!(pages.contains(&format!("`{name}`")), "the docs do not mention `{name}`");
        }
    }
}
