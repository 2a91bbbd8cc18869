//! Output format, determinism and escaping.

use crate::support::TestDirectory;

#[test]
fn output_is_independent_of_thread_count() {
    let directory = TestDirectory::new();
    let command_lines = [
        "sweep --scheme ring --scheme modulo --scheme rendezvous --nodes 3,40 --trials 4 --change add:1,remove:1 --keys 300k --popularity uniform,lognormal:1",
        "sweep --scheme ring:vnodes=9 --scheme jump --nodes 3,12 --keys 3k --precision 10%",
        "hashes --hash xxh3,java --keys 30k",
        "size --nodes 4 --peak 1.6 --keys 100k",
        "balance nutcracker.yml --key-file keys.txt --top 3",
        "diff nodes.txt --scheme bounded --add x --keys 200k",
    ];
    for arguments in command_lines {
        let run_with_threads = |thread_count: u32| {
            let stdout =
                directory.run_ok(&format!("{arguments} --json --threads {thread_count} --out out"));
            (
                stdout,
                directory
                    .read_files("out")
                    .into_iter()
                    .filter(|(name, _)| !name.starts_with("timings"))
                    .collect::<Vec<_>>(),
            )
        };
        let single_threaded = run_with_threads(1);
        assert!(
            single_threaded == run_with_threads(2) && single_threaded == run_with_threads(5),
            "{arguments}"
        );
    }
}

#[test]
fn tables_have_the_documented_columns() {
    let directory = TestDirectory::new();
    let headers = [
        (
            "sweep --scheme modulo --keys 10",
            "scheme,spec,hash,vnodes,nodes,change,keys,trial,load_variance,load_cv,peak_to_mean,min_to_mean,p1_to_mean,p99_to_mean,noise_cv,moved_fraction,ideal_fraction,needless_fraction,placement_bytes",
        ),
        ("balance nodes.txt", "node,weight,load,share,ratio"),
        ("diff nodes.txt --to-scheme ring", "from,to,fraction\n"),
        ("locate nodes.txt a", "key,node\n"),
    ];
    for (arguments, header) in headers {
        assert!(directory.run_ok(&format!("{arguments} --csv")).starts_with(header), "{arguments}");
    }
    let (sweep, diff) = (
        directory.run_json("sweep --scheme modulo --keys 10"),
        directory.run_json("diff nodes.txt --add x --zone x=east --scheme ring:replicas=2"),
    );
    assert!(
        sweep["trials"][0]["vnodes"].is_null() && sweep["summary"][0]["moved_fraction_ci"].is_f64()
    );
    assert!(
        diff["moved_fraction"].is_f64()
            && diff["needless_fraction"].is_null()
            && diff["flows"] == serde_json::json!([])
    );
    assert_eq!(
        [&diff["before"], &diff["after"]].map(|side| side["nodes"].as_array().unwrap().len()),
        [4, 5]
    );
    assert!(directory.run_json("size --nodes 2 --peak 1.5")["vnodes"].is_u64());
    let scheme_count = ringlab::catalog::entries().count();
    assert_eq!(directory.run_json("list")["schemes"].as_array().unwrap().len(), scheme_count);
    assert_eq!(
        directory.read_files("").len(),
        TestDirectory::new().read_files("").len(),
        "without --out, nothing is written"
    );
}

#[test]
fn metrics_match_their_definitions() {
    // The `java` hash of one letter is its ASCII code, so modulo 3 maps c, f to x; a to y; and
    // b, e, h to z.
    let directory = TestDirectory::new();
    directory.write_file("three.txt", "x\ny\nz\n");
    directory.write_file("letters.txt", "a\nb\nc\ne\nf\nh\n");
    let balance =
        directory.run_json("balance three.txt --scheme modulo:hash=java --key-file letters.txt");
    let expected = [
        ("load_variance", 2.0 / 3.0),
        ("load_cv", (2.0_f64 / 3.0).sqrt() / 2.0),
        ("peak_to_mean", 1.5),
        ("min_to_mean", 0.5),
        ("p99_to_mean", 1.49),
        ("noise_cv", (2.0_f64 / 6.0).sqrt()),
    ];
    for (metric, value) in expected {
        assert!((balance[metric].as_f64().unwrap() - value).abs() < 1e-12, "{metric}");
    }
}

#[test]
fn names_are_escaped_in_every_output_format() {
    let directory = TestDirectory::new();
    directory.write_file("odd.csv", "name\n=1+1\n&<b\na|b\n[x](y)\n");
    directory.write_file("red.txt", "\u{1b}[31mred\n");
    let output = directory.run_command(
        "diff odd.csv --add @new --keys 500 --key-template='-{i}' --moved-keys moved.csv --out out",
    );
    let balance_stdout = directory.run_ok("balance odd.csv --key-file red.txt --top 1");
    assert!(
        balance_stdout.contains(r"\u{1b}[31mred")
            && !(balance_stdout + &output.stdout + &output.stderr).contains('\u{1b}')
    );
    assert!(
        directory.read_file("out/after-nodes.csv").contains("\n'=1+1,")
            && directory
                .read_file("moved.csv")
                .lines()
                .skip(1)
                .all(|line| line.starts_with("'-") && line.ends_with(",'@new"))
    );
    let (svg, report) = (directory.read_file("out/load.svg"), directory.read_file("out/report.md"));
    assert!(svg.contains("&amp;&lt;b") && !svg.contains('\u{1b}'));
    assert!(
        [r"a\|b", "&amp;&lt;b", r"\[x\](y)"].iter().all(|text| report.contains(text))
            && !report.contains('\u{1b}')
    );
    assert_eq!(directory.run_json("balance odd.csv")["nodes"][0]["node"], "=1+1");
}

#[test]
fn output_contains_no_password_or_key() {
    let directory = TestDirectory::new();
    directory.write_file(
        "secret.yml",
        directory.read_file("nutcracker.yml") + "  redis_auth: hunter2\n",
    );
    let output = directory.run_command("balance secret.yml --key-file keys.txt --out out");
    let key = directory.read_file("keys.txt").lines().next().unwrap().to_owned();
    let mut outputs = directory.read_files("out");
    outputs.insert("stdout".into(), output.stdout_bytes);
    outputs.insert("stderr".into(), output.stderr.into());
    for (name, bytes) in outputs {
        assert!(
            !["hunter2", &key].iter().any(|text| String::from_utf8_lossy(&bytes).contains(text)),
            "{name}"
        );
    }
}

#[test]
fn completions_include_subcommand_flags() {
    assert!(TestDirectory::new().run_ok("completions bash").contains("--moved-keys"));
}
