//! `-h`, `--help` and `list`, and the width of default output.

use crate::support::TestDirectory;

fn list_commands(directory: &TestDirectory) -> Vec<String> {
    let help = directory.run_ok("--help");
    let lines = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let entries = lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = entries.filter_map(|line| line.split_whitespace().next());
    names.filter(|&name| name != "help").map(String::from).collect()
}

#[track_caller]
fn assert_fits(arguments: &str, text: &str) {
    for line in text.lines() {
        assert!(line.chars().count() <= 100, "ringlab {arguments}: {line}");
    }
}

/// Returns the help text of `flag`, or `None` if `help` does not list it.
fn find_flag_help(help: &str, flag: &str) -> Option<String> {
    let (_, rest) = help.split_once(&format!("\n      {flag}"))?;
    Some(rest.split("\n      --").next()?.split("\n\n").next()?.into())
}

#[test]
fn short_help_has_at_most_45_lines() {
    let directory = TestDirectory::new();
    let commands = list_commands(&directory);
    assert!(commands.len() >= 13, "{commands:?}");
    for command in commands.iter().map(String::as_str).chain([""]) {
        let help = directory.run_ok(&format!("{command} -h"));
        assert!(help.lines().count() <= 45, "{command}:\n{help}");
        assert_fits(command, &help);
        assert_fits(command, &directory.run_ok(&format!("{command} --help")));
    }
    assert!(directory.run_ok("diff --help").contains("--weight-column"));
}

#[test]
fn help_offers_a_shared_flag_only_if_the_command_accepts_it() {
    let directory = TestDirectory::new();
    directory.write_file("keys.csv", "key,size\na,1\nb,2\nc,1\n");
    for command in list_commands(&directory) {
        let help = directory.run_ok(&format!("{command} --help"));
        let required = match &*command {
            _ if find_flag_help(&help, "--keys ").is_none() => continue,
            "sweep" => "--scheme modulo --nodes 2 --trials 2",
            "size" => "--nodes 1 --peak 9",
            "hashes" => "--hash java",
            "diff" => "nodes.txt --add x",
            "plan" => "nodes.txt --restart",
            "tune" => "nodes.txt --peak 9",
            "replay" => "--nodes 2 --cache-size 9",
            _ => "nodes.txt",
        };
        let csv = "--key-file keys.csv --key-format csv";
        for (flag, value, arguments) in [
            ("--keys ", "exact", "--keys exact".into()),
            ("--popularity", "zipf", "--keys 50 --popularity zipf:1".into()),
            ("--key-template", "", "--keys 50 --key-template k{i}".into()),
            ("--distinct", "", "--key-file keys.txt --distinct".into()),
            ("--weight-column", "", format!("{csv} --weight-column size")),
        ] {
            let limit = if command == "replay" && !arguments.contains("keys.txt") {
                "--requests 99 --warmup 0"
            } else {
                ""
            };
            let is_offered = find_flag_help(&help, flag).is_some_and(|text| text.contains(value));
            let arguments = format!("{command} {required} {arguments} {limit} --csv");
            let output = directory.run_command(&arguments);
            assert_eq!(output.exit_code != 2, is_offered, "{arguments}: {}", output.stderr);
        }
    }
}

#[test]
fn list_shows_one_entry() {
    let directory = TestDirectory::new();
    let text = directory.run_ok("list ring");
    assert!(text.contains("vnodes") && text.contains("160") && !text.contains("maglev"), "{text}");
    assert_eq!(directory.run_json("list ring")["schemes"].as_array().unwrap().len(), 1);
    assert!(directory.run_ok("list crc32 --csv").starts_with("name,bits,summary\ncrc32,32,"));
    directory.assert_fails("list maglve", &["`maglev`"]);
}

#[test]
fn default_output_fits_100_columns() {
    let directory = TestDirectory::new();
    let format_name = |node| format!("{}-{node}.eu-west-1.example.com:11211\n", "cache".repeat(9));
    directory.write_file("long.txt", (0..4).map(format_name).collect::<String>());
    for arguments in [
        "list",
        "list haproxy",
        "list unknown",
        "sweep --scheme twemproxy:hash=md5,distribution=ketama --scheme modulo --nodes 3 --change add:1,remove:1 --keys 1k --trials 3",
        "balance long.txt --max-peak 1",
        "diff long.txt --add x",
        "plan long.txt --restart --batch 2",
    ] {
        let output = directory.run_command(arguments);
        assert_fits(arguments, &(output.stdout + &output.wrapped_stderr));
    }
}

/// Uses util-linux `script` to attach the command to a pseudo-terminal.
#[test]
#[cfg(target_os = "linux")]
fn terminal_output_has_its_width_and_honours_no_color() {
    let directory = TestDirectory::new();
    let run_on_terminal = |environment: &str| {
        let command = format!(
            "stty cols 80 rows 24; env -i TERM=xterm {environment} '{}' diff nginx.conf --add x:80 --max-moved 1%",
            env!("CARGO_BIN_EXE_ringlab")
        );
        let mut script = std::process::Command::new("script");
        script.args(["-qec", &command, "/dev/null"]).current_dir(directory.resolve_path(""));
        String::from_utf8(crate::process::capture_output(&mut script).stdout).unwrap()
    };
    assert!(run_on_terminal("").contains("\x1b[1m"));
    let text = run_on_terminal("NO_COLOR=1");
    assert!(text.contains("threshold:") && !text.contains("\x1b[1"), "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
}
