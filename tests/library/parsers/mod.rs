//! Mutated input never causes a panic, a hang or a NaN. `just fuzz` covers more inputs.

mod checks;

use rand::RngExt;
use rand::seq::IndexedRandom;
use ringlab::keys::KeyFormat;
use ringlab::scheme::Spec;

use crate::process::capture_output;
use crate::support::create_rng;
use crate::{configs, node_tables, wrappers};

const MUTATION_TOKENS: [&str; 36] = [
    "",
    " ",
    "\n",
    "\r",
    "\t",
    "\"",
    "'",
    "\\",
    "#",
    "{",
    "}",
    "[",
    "]",
    ",",
    ";",
    ":",
    "=",
    "-",
    ".",
    "%",
    "$",
    "é",
    "\0",
    "0",
    "1",
    "-1",
    "0.5",
    "1e-30",
    "1e308",
    "NaN",
    "inf",
    "4294967296",
    "99999999999999999999",
    "&a ",
    "*a",
    "{i}",
];

/// The number of mutated inputs that a parser accepted and rejected.
#[derive(Debug, Default)]
struct ParseCounts {
    accepted: u64,
    rejected: u64,
}

impl ParseCounts {
    /// Asserts that `parser` accepted at least `min_accepted` inputs and rejected at least
    /// `min_rejected`, so that the mutations cover both its success path and its error path.
    #[track_caller]
    fn assert_at_least(&self, parser: &str, min_accepted: u64, min_rejected: u64) {
        let Self { accepted, rejected } = *self;
        let message = format!(
            "{parser}: {accepted} accepted (minimum {min_accepted}), \
             {rejected} rejected (minimum {min_rejected})"
        );
        println!("{message}");
        assert!(accepted >= min_accepted && rejected >= min_rejected, "{message}");
    }
}

/// Calls `check` on `case_count` seeded mutations of `samples`, and reports the input if it panics.
/// `check` returns whether the parser accepted the input.
fn fuzz_with_mutations(
    samples: &[&str],
    case_count: u64,
    check: impl Fn(&str) -> bool + std::panic::RefUnwindSafe,
) -> ParseCounts {
    let mut counts = ParseCounts::default();
    for case in 0..case_count {
        let mut rng = create_rng(case);
        let mut text: Vec<char> = samples.choose(&mut rng).unwrap().chars().collect();
        for _ in 0..rng.random_range(1..4) {
            let start = rng.random_range(0..=text.len());
            let end = text.len().min(start + [0, 0, 1, 1, 3, 20, 1000].choose(&mut rng).unwrap());
            let copy_start = rng.random_range(0..=text.len());
            let replacement: Vec<_> = match rng.random_bool(0.8) {
                true => MUTATION_TOKENS.choose(&mut rng).unwrap().chars().collect(),
                false => text[copy_start..].iter().copied().take(rng.random_range(0..60)).collect(),
            };
            text.splice(start..end, replacement);
        }
        let text = String::from_iter(text);
        match std::panic::catch_unwind(|| check(&text)) {
            Ok(true) => counts.accepted += 1,
            Ok(false) => counts.rejected += 1,
            Err(_) => panic!("case {case}: {text:?}"),
        }
    }
    counts
}

#[test]
fn scheme_parser_handles_mutated_input() {
    let samples = [
        "ring:vnodes=2.5,bits=12,hash=crc16,point-hash=md5,label={node}\\,{i},direction=ccw,replicas=2",
        "maglev:size=251",
        "bounded:factor=1.5,vnodes=3",
        "anchor:capacity=8",
        "multiprobe:probes=3",
        "twemproxy:hash-tag={},eject=true,distribution=modula",
        "envoy-ring:min-size=8,max-size=64",
        "cassandra:tokens=4,replicas=3",
        "redis:threshold=2",
        "haproxy:key=source,avalanche=true",
        "groupcache:vnodes=5",
        "haproxy:type=map-based,key=uri,len=5,depth=1,path-only=true",
        "nginx:method=ip-hash",
        "cassandra:allocate=1,tokens=3",
        "envoy-maglev:size=7,panic=70.5,overprovisioning=100,key=redis-tag",
        "carbon:replicas=2,diverse=false,hash=fnv1a_ch",
    ];
    for invalid_spec in ["ring\\\r", "ring\\:", "ring:label=\\"] {
        assert!(invalid_spec.parse::<Spec>().is_err(), "{invalid_spec}");
    }
    fuzz_with_mutations(&samples, 15_000, checks::check_scheme).assert_at_least("scheme", 120, 600);
}

#[test]
fn log_parsers_handle_mutated_input() {
    let samples = [
        "::1 - a [t] \"GET http://h/a/../%2f\\x22?q HTTP/1.1\" 200 1 \"-\" \"b\" ua=\"10.0.0.1:80, unix:/s : [::1]:80\"\n",
        "<1>Jan 4 h haproxy[4]: message repeated 3 times: [ ::1:9 [t] f b/s 0/0/0 200 {x} \"GET /#22 HTTP/1.1\"]\n",
    ];
    for (format, name) in
        [(KeyFormat::NginxLog, "nginx-log"), (KeyFormat::HaproxyLog, "haproxy-log")]
    {
        fuzz_with_mutations(&samples, 300, |text| checks::check_key_file(text.as_bytes(), format))
            .assert_at_least(name, 10, 30);
    }
}

#[test]
fn template_parser_handles_mutated_input() {
    let samples = ["user:{i}", "{{{uuid}}}-{hex}/{ip}{le64}", "{node}#{trial}"];
    fuzz_with_mutations(&samples, 2000, checks::check_template)
        .assert_at_least("template", 200, 200);
}

#[test]
fn flag_value_parsers_handle_mutated_input() {
    let samples = [
        "add:10%",
        "remove:1",
        "remove-last:2",
        "replace:1",
        "reweight:0.5",
        "zipf:1.1",
        "lognormal:2",
        "10k",
        "add a=2",
        "replace node-1:11211=b",
        "down node-0:11211; add e=2",
        "restart node-1:11211;replace node-2:11211=x; up x",
    ];
    fuzz_with_mutations(&samples, 6000, checks::check_flag_value).assert_at_least(
        "flag value",
        300,
        600,
    );
}

#[test]
fn cluster_file_parsers_handle_mutated_input() {
    let samples = [
        configs::NGINX,
        configs::HAPROXY,
        configs::TWEMPROXY,
        configs::ENVOY,
        configs::REDIS,
        configs::NODETOOL,
        wrappers::NGINX_DUMP,
        wrappers::CONFIG_MAP,
        node_tables::CLEAN,
        "title\nname;weight;id;tokens;slots;down\na;1,5;3;-1 5;0-100;no\n\"b\";2;;7;101;yes\n",
        "a 1 east # first\nb 2,5 west\n",
    ];
    fuzz_with_mutations(&samples, 6000, |text| checks::check_cluster_file(text, None))
        .assert_at_least("cluster file", 600, 600);
}

#[test]
fn experiment_parser_handles_mutated_input() {
    let samples = [
        include_str!("../../../experiments/2-virtual-nodes.toml"),
        include_str!("../../../experiments/published-chord.toml"),
        "title = 'a'\n[diff]\ncluster = 'a'\nadd = ['b=2']\nmax-moved = '10%'\ndistinct = true\nseed = 3\n",
        "title = 'a'\n[size]\nnodes = 3\npeak = 1.5\nweights = [1, 2]\n",
    ];
    // The empty `b.toml` is always invalid, so `a.toml` is validated and no experiment runs.
    // The error refers to `b.toml` only if `a.toml` was accepted.
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("b.toml"), "").unwrap();
    let counts = fuzz_with_mutations(&samples, 300, |text| {
        std::fs::write(directory.path().join("a.toml"), text).unwrap();
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ringlab"));
        let output = capture_output(command.args(["run", "."]).current_dir(directory.path()));
        assert_eq!(output.status.code(), Some(2), "{text}");
        String::from_utf8_lossy(&output.stderr).contains("b.toml")
    });
    counts.assert_at_least("experiment", 10, 30);
}

#[test]
fn key_file_parsers_handle_mutated_input() {
    let samples = [
        (KeyFormat::Lines, "a\r\n{b}c\n\nd e\n"),
        (KeyFormat::Counts, "      3 a\n12345678 b c\n"),
        (KeyFormat::Metadump, "key=a%20b exp=-1 size=70\nkey=c exp=1 size=3\nEND\n"),
        (KeyFormat::Csv, "title\ndb,key,size\n0,\"a,b\",1.5\n0,c,2\n"),
        (KeyFormat::Csv, "0;a;1\n0;b;2\n"),
    ];
    for (format, sample) in samples {
        // `KeyFormat::Lines` accepts almost any text, so its `min_rejected` is 0.
        let min_rejected = if matches!(format, KeyFormat::Lines) { 0 } else { 10 };
        fuzz_with_mutations(&[sample], 150, |text| checks::check_key_file(text.as_bytes(), format))
            .assert_at_least(&format!("key file {sample:?}"), 10, min_rejected);
    }
}
