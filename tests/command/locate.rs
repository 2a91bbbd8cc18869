//! `locate`, and its agreement with `balance` and `diff`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::process::ChildProcess;
use crate::support::TestDirectory;

#[test]
fn balance_and_diff_match_counts_from_locate() {
    let directory = TestDirectory::new();
    let format_node_list =
        |count| (0..count).map(|node| format!("10.0.0.{node}:11211\n")).collect::<String>();
    directory.write_file("old", format_node_list(5));
    directory.write_file("new", format_node_list(6));
    // Redis slot assignment depends on the cluster's history, so the file must list the slots.
    directory.write_file("old-slots", "name,slots\na,0-9000\nb,9001-16383\n");
    directory.write_file("new-slots", "name,slots\na,0-5000\nc,5001-12000\nb,12001-16383\n");
    // No file format records the history that `partitions` depends on.
    let schemes = ringlab::catalog::entries().map(|entry| entry.name);
    let schemes = schemes.filter(|name| !["cassandra", "partitions", "tokens"].contains(name));
    for scheme in
        schemes.chain(["cassandra:tokens=8,replicas=2", "ring:replicas=3", "rendezvous:replicas=2"])
    {
        let ([old_file, new_file], flags) = (
            if scheme == "redis" { ["old-slots", "new-slots"] } else { ["old", "new"] },
            format!("--scheme {scheme} --key-file keys.txt"),
        );
        let locate_outputs =
            [old_file, new_file].map(|file| directory.run_ok(&format!("locate {file} {flags}")));
        let [before, after] = locate_outputs.each_ref().map(|text| {
            text.lines().map(|line| line.split_once('\t').unwrap()).collect::<Vec<_>>()
        });

        let (mut loads, mut replica_count, mut moved_count, mut expected_csv) =
            (BTreeMap::<&str, u64>::new(), 0.0, 0.0, String::from("key,from,to\n"));
        for ((old_holders, key), (new_holders, _)) in before.iter().zip(&after) {
            old_holders.split(' ').for_each(|node| *loads.entry(node).or_default() += 1);
            let new_holder_count = new_holders
                .split(' ')
                .filter(|node| !old_holders.split(' ').any(|old_holder| old_holder == *node))
                .count();
            (replica_count, moved_count) = (
                replica_count + new_holders.split(' ').count() as f64,
                moved_count + new_holder_count as f64,
            );
            expected_csv.extend(
                (new_holder_count > 0).then(|| format!("{key},{old_holders},{new_holders}\n")),
            );
        }
        let balance = directory.run_json(&format!("balance {old_file} {flags}"));
        let balance_loads = balance["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|node| (node["node"].as_str().unwrap(), node["load"].as_u64().unwrap()));
        assert_eq!(balance_loads.collect::<BTreeMap<_, _>>(), loads, "{scheme}");
        assert_eq!(
            directory.run_json(&format!(
                "diff {old_file} {new_file} {flags} --moved-keys moved.csv --force"
            ))["moved_fraction"],
            moved_count / replica_count,
            "{scheme}"
        );
        assert!(directory.read_file("moved.csv") == expected_csv, "{scheme}");
    }
}

#[test]
fn locate_preserves_key_bytes_and_order() {
    let directory = TestDirectory::new();
    directory.write_file("one", "only");
    directory.write_file("odd", b" b \n\xff\x1b\n b \n");
    assert_eq!(
        directory.run_command("locate one --key-file odd").stdout_bytes,
        b"only\t b \nonly\t\xff\x1b\nonly\t b \n"
    );
    assert_eq!(
        directory.run_command("locate one --key-file odd --distinct").stdout_bytes,
        b"only\t b \nonly\t\xff\x1b\n"
    );
    assert_eq!(directory.run_ok("locate nginx.conf ''"), "?\t\n");
}

#[test]
fn locate_streams_results_and_ignores_a_broken_pipe() {
    let directory = TestDirectory::new();
    let mut command = directory.build_command("locate nodes.txt");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = ChildProcess::spawn(&mut command);
    let (mut stdin, mut stdout_lines) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for key in ["first", "second"] {
        writeln!(stdin, "{key}").unwrap();
        assert!(stdout_lines.next().unwrap().unwrap().ends_with(key), "{key}");
    }
    drop(stdout_lines);
    writeln!(stdin, "unheard").unwrap();
    drop(stdin);
    let output = child.wait_with_output();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}
