//! Invalid arguments exit with 2, report the cause and the fix, and preserve existing results.

use crate::support::TestDirectory;

#[test]
fn invalid_arguments_and_exceeded_limits_are_rejected() {
    let directory = TestDirectory::new();
    directory.run_ok("sweep --scheme modulo --keys 100 --out out");
    let original_files = directory.read_files("out");
    let cases: [(&str, &[&str]); 27] = [
        ("sweep --node 3", &["--nodes"]),
        ("sweep --scheme rign", &["did you mean `ring`"]),
        ("sweep --scheme ring,jump", &["repeat --scheme"]),
        ("sweep --scheme ring:vnode=3", &["did you mean `vnodes`"]),
        ("sweep --scheme ring:bits=65", &["bits", "1 to 64"]),
        ("sweep --scheme maglev:size=100", &["prime", "101"]),
        ("sweep --hash murmur3", &["murmur3_32"]),
        ("sweep --vnodes 0", &["greater than 0"]),
        ("sweep --nodes 9..3", &["3..9"]),
        ("sweep --change grow:1", &["add"]),
        ("sweep --keys 1,000,000", &["not a count"]),
        ("sweep --key-template 'a{j}'", &["{i}"]),
        ("sweep --keys exact --popularity zipf:1", &["give --keys a count"]),
        ("sweep --scheme jump --weights 1,2", &["jump", "no weights"]),
        ("sweep --nodes 1000001", &["1,000,000 nodes"]),
        ("sweep --nodes 1000000 --vnodes 1", &["add:1", "1,000,000 nodes"]),
        ("sweep --nodes 1000 --vnodes 250001", &["250,000,000 points"]),
        ("sweep --scheme nginx --nodes 10 --weights 1e6", &["250,000,000 points"]),
        ("sweep --keys 2e12", &["1,000,000,000,000 generated keys"]),
        ("sweep --trials 1e9", &["10,000,000 rows"]),
        ("size --nodes 10 --peak 0.1", &["above 1"]),
        ("size --nodes 1000 --peak 1.0001", &["250,000,000 points"]),
        ("size --nodes 10 --peak 1.1 --scheme jump", &["no option for its virtual node count"]),
        ("balance missing.txt", &["missing.txt"]),
        ("balance - --key-file -", &["only once"]),
        ("diff nodes.txt", &["no change"]),
        ("diff nodes.txt --add x --max-moved 10", &["10%"]),
    ];
    for (arguments, expected_parts) in cases {
        directory.assert_fails(&format!("{arguments} --out out"), expected_parts);
    }
    assert_eq!(directory.read_files("out"), original_files);
}

#[test]
fn invalid_experiment_file_fails_before_any_experiment_runs() {
    let directory = TestDirectory::new();
    directory.write_file(
        "experiments/a-good-one.toml",
        "title = 'a'\n[sweep]\nscheme = 'modulo'\nkeys = 10\n",
    );
    let cases: [(&str, &[&str]); 9] = [
        ("[sweep]\nnode = 3", &["line 3", "did you mean `nodes`"]),
        ("[sweep]\n\nnodes = 'many'", &["line 4", "nodes", "not a count"]),
        ("[sweep]\ntrials = [1, 2]", &["line 3", "one value"]),
        ("[sweep]\nscheme = 'rign'", &["did you mean `ring`"]),
        ("[sweep]\nvnodes = 1e9", &["250,000,000"]),
        ("[sweep]\n[[chart]]\nx = 'nodes'\ny = 'peak'", &["chart 1", "peak_to_mean"]),
        ("[sweep]\n[hashes]", &["exactly one"]),
        ("[size]\nnodes = 3", &["peak"]),
        ("titel = 'b'\n[sweep]", &["line 2", "titel"]),
    ];
    for (text, expected_parts) in cases {
        directory.write_file("experiments/b.toml", format!("title = 'b'\n{text}\n"));
        let output = directory.run_command("run");
        assert_eq!((output.exit_code, &*output.stdout), (2, ""), "{text}: {}", output.stderr);
        for part in [&["b.toml"], expected_parts].concat() {
            assert!(
                output.stderr.contains(part),
                "{text}: expected {part:?} in: {}",
                output.stderr
            );
        }
    }
    directory
        .write_file("other/a-good-one.toml", directory.read_file("experiments/a-good-one.toml"));
    directory.assert_fails("run experiments/a-good-one.toml other", &["the same stem"]);
    assert!(!directory.resolve_path("results").exists());
}

#[test]
fn unsupported_combination_is_reported_and_skipped() {
    let directory = TestDirectory::new();
    let output = directory.run_command("sweep --scheme jump --scheme ring --keys exact --nodes 2 --trials 1 --change add:1,remove:5 --csv --out out");
    assert_eq!((output.exit_code, output.stdout.lines().count()), (0, 2));
    for text in [output.stderr, directory.read_file("out/report.md")] {
        assert!(
            text.contains("Skipped jump")
                && text.contains("no exact shares")
                && text.contains("remove:5 needs more"),
            "{text}"
        );
    }
}

#[test]
fn thresholds_set_the_exit_status_and_the_result_is_still_printed() {
    let directory = TestDirectory::new();
    let cases = [
        ("balance nginx.conf --max-peak 1.5", 0),
        ("balance nginx.conf --max-peak 1.001", 1),
        ("diff nginx.conf --add 10.0.0.5:8080 --max-moved 0.3 --max-peak 1.5", 0),
        ("diff nginx.conf --add 10.0.0.5:8080 --max-moved 5%", 1),
        ("diff nodes.txt --scheme ketama --down cache-1 --max-peak 9", 1),
        ("diff nodes.txt --scheme modulo --add a --add b --add c --add d --max-moved 50%", 0),
    ];
    for (arguments, exit_code) in cases {
        let output = directory.run_command(arguments);
        assert_eq!(
            (output.exit_code, output.stdout.is_empty(), output.stderr.contains("threshold:")),
            (exit_code, false, exit_code == 1),
            "{arguments}"
        );
    }
}

#[test]
fn max_moved_is_refused_if_the_balance_factor_changes() {
    let directory = TestDirectory::new();
    let diff = "diff nginx.conf --scheme envoy-ring --to-scheme envoy-ring:balance-factor=150";
    directory.run_ok(diff);
    directory
        .assert_fails(&format!("{diff} --max-moved 1%"), &["balance factor", "ringlab replay"]);
}
