//! Access log contents never appear in any output, unless a flag requests keys.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

use crate::support::TestDirectory;

/// Every text field contains `MARKERS[0]`, and every address contains `MARKERS[1]`.
const MARKERS: [&str; 2] = ["zqmark", "203.0.113."];
const LINE_COUNT: usize = 60;

const NGINX_CONFIG: &str = "upstream u { hash $request_uri consistent; server 10.0.0.1:80; server 10.0.0.2:80; server 10.0.0.3:80; }";
const NGINX_FORMAT: &str = r#"log_format f '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for" $upstream_addr';"#;
const HAPROXY_CONFIG: &str = "backend u\n balance uri\n server 10.0.0.1:80 10.0.0.1:80\n server 10.0.0.2:80 10.0.0.2:80\n server c 10.0.0.3:80\n";

/// Template placeholders: `T` expands to text with `MARKERS[0]`, `A` to an address with
/// `MARKERS[1]`, and `S` to a configured server or a marked address or socket path.
const NGINX_PREFIX: &str = r#"A - T [T] "GET /T/{T}?T HTTP/1.1" T T "T" "T""#;
const HAPROXY_LINE: &str =
    r#"T T[1]: A:1 [T] T u/S T/T T T T T ---- 1/1/0/0/R 0/0 {T} "GET /T/{T}?T HTTP/1.1""#;

fn generate_log(template: &str, rng: &mut SplitMix64) -> String {
    let template = template.replace("GET", "\u{1}").replace("HTTP", "\u{2}");
    let mut lines = Vec::new();
    for _ in 0..LINE_COUNT / 2 {
        let expand_symbol = |symbol| match (symbol, rng.random_range(1..5)) {
            ('T', number) => format!("{}{number}", MARKERS[0]),
            ('A', number) => format!("{}{number}", MARKERS[1]),
            ('S', number @ (1 | 2)) => format!("10.0.0.{number}:80"),
            ('S', 3) => format!("{}3:80", MARKERS[1]),
            ('S', _) => format!("unix:/{}", MARKERS[0]),
            ('R', number) => if number == 1 { "+1" } else { "0" }.into(),
            ('\u{1}', _) => "GET".into(),
            ('\u{2}', _) => "HTTP".into(),
            _ => symbol.to_string(),
        };
        lines.push(template.chars().map(expand_symbol).collect::<String>() + "\n");
    }
    // One hot key triggers the findings about key skew.
    lines.concat() + &lines[0].repeat(LINE_COUNT / 2)
}

/// Runs `arguments`, and returns whether the command failed, and whether its output or `out/`
/// contains one of `MARKERS`.
fn run_and_find_marker(directory: &TestDirectory, arguments: &str) -> (bool, bool) {
    let output = directory.run_command(arguments);
    let mut text = output.stdout + &output.stderr;
    if directory.resolve_path("out").exists() {
        for contents in directory.read_files("out").values() {
            text += &String::from_utf8_lossy(contents);
        }
        std::fs::remove_dir_all(directory.resolve_path("out")).unwrap();
    }
    (output.exit_code > 1, MARKERS.iter().any(|marker| text.to_lowercase().contains(marker)))
}

/// Runs each command on a log of lines like `template`, as a valid input and as an invalid one.
fn assert_log_is_private(config: &str, format: &str, template: &str, seed: u64) {
    let directory = TestDirectory::new();
    let log = generate_log(template, &mut SplitMix64::seed_from_u64(seed));
    directory.write_file("conf", config);
    directory.write_file("log", &log);
    let check_command = |command: &str, expects_error: bool, expects_marker: bool| {
        let arguments = command.replace("LOG", &format!("--key-file log --key-format {format}"));
        assert_eq!(
            run_and_find_marker(&directory, &arguments),
            (expects_error, expects_marker),
            "seed {seed}, {template}: ringlab {arguments}"
        );
    };
    for command in [
        "balance conf LOG",
        "balance conf LOG --json --key-field client",
        "balance conf LOG --scheme redis --json",
        "balance conf LOG --out out",
        "diff conf --remove 10.0.0.1:80 LOG --json",
        "plan conf --restart LOG --json",
        "hashes --hash crc16 LOG --json",
        "tune conf LOG --peak 3 --json",
        "balance conf LOG --max-peak 1.01",
        "sweep --scheme ring --nodes 3 --trials 2 LOG --json",
    ] {
        check_command(command, false, false);
    }
    for command in [
        "balance conf LOG --scheme nginx:method=ip-hash",
        "sweep --scheme nginx:key=address --nodes 3 LOG",
        "diff conf --to-scheme nginx:method=ip-hash LOG",
        "balance conf --key-file log",
        "balance conf --key-file log --key-format csv",
        "balance conf --key-file log --key-format csv --key-column 1 --weight-column 1",
        "balance conf --key-file log --key-format counts",
        "balance conf --key-file log --key-format metadump",
        "balance log",
    ] {
        check_command(command, true, false);
    }
    check_command("balance conf LOG --top 3", false, true);

    let marker = MARKERS[0];
    directory.write_file("log", format!("message repeated {marker} times: [ {log}"));
    check_command("balance conf LOG", false, false);
}

#[test]
fn nginx_log_with_client_addresses_is_private() {
    let template = format!(r#"{NGINX_PREFIX} "A:5000""#);
    assert_log_is_private(NGINX_CONFIG, "nginx-log", &template, 1);
}

#[test]
fn nginx_log_with_unknown_servers_is_private() {
    assert_log_is_private(NGINX_CONFIG, "nginx-log", &format!("{NGINX_PREFIX} T=T [S, S : S]"), 2);
}

#[test]
fn nginx_log_in_the_log_format_of_the_config_is_private() {
    let template = NGINX_PREFIX.replace("\" T T \"", "\" 200 1 \"") + r#" "A:80" S"#;
    assert_log_is_private(&format!("{NGINX_FORMAT} {NGINX_CONFIG}"), "nginx-log", &template, 3);
}

#[test]
fn haproxy_log_is_private() {
    assert_log_is_private(HAPROXY_CONFIG, "haproxy-log", HAPROXY_LINE, 4);
}
