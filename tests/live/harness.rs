//! Server processes scoped to a test, and the comparison with `ringlab locate`.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::process::{ChildProcess, capture_output, wait_until};

pub const KEY_COUNT: usize = 400;
pub const SOCKET_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns a loopback address with an unused port below the ephemeral range.
pub fn find_free_address() -> SocketAddr {
    static NEXT_PORT: Mutex<u16> = Mutex::new(21_000);
    let mut next_port = NEXT_PORT.lock().unwrap();
    let address = (*next_port..30_000)
        .find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()?.local_addr().ok())
        .unwrap();
    *next_port = address.port() + 1;
    address
}

pub fn build_command(name: &str, directory: &Path) -> Command {
    let mut command = Command::new(name);
    command
        .env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()))
        .current_dir(directory);
    command
}

/// A server process that is killed on drop.
pub struct ServerProcess {
    _process: ChildProcess,
}

impl ServerProcess {
    /// Spawns the program `name` and waits until it accepts connections at `address`. Its stdout
    /// is redirected to `{name}.out` in `directory`.
    pub fn start(name: &str, arguments: &str, directory: &Path, address: SocketAddr) -> Self {
        let stdout_file = std::fs::File::create(directory.join(format!("{name}.out"))).unwrap();
        let mut command = build_command(name, directory);
        command.args(arguments.split_whitespace()).stdout(stdout_file);
        let process = ChildProcess::spawn(&mut command);
        wait_until(&format!("{name} to listen at {address}"), || {
            assert_eq!(process.try_wait(), None, "{name} exited during startup");
            TcpStream::connect_timeout(&address, SOCKET_TIMEOUT).is_ok()
        });
        Self { _process: process }
    }
}

/// Sends `request` to `address`, and reads the reply until `is_complete` accepts it or EOF.
pub fn send_request(
    address: SocketAddr,
    request: &str,
    is_complete: impl Fn(&str) -> bool,
) -> String {
    let deadline = Instant::now() + SOCKET_TIMEOUT;
    let mut stream = TcpStream::connect_timeout(&address, SOCKET_TIMEOUT).unwrap();
    stream.set_read_timeout(Some(SOCKET_TIMEOUT)).unwrap();
    stream.set_write_timeout(Some(SOCKET_TIMEOUT)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let (mut reply, mut buffer) = (Vec::new(), [0; 4096]);
    while !is_complete(&String::from_utf8_lossy(&reply)) {
        assert!(Instant::now() < deadline, "request {request:?} to {address} timed out");
        match stream.read(&mut buffer).unwrap() {
            0 => break,
            byte_count => reply.extend(&buffer[..byte_count]),
        }
    }
    stream.shutdown(Shutdown::Both).ok();
    String::from_utf8(reply).unwrap()
}

pub fn run_ringlab(directory: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringlab"));
    let output = capture_output(command.args(arguments).current_dir(directory));
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Asserts that `ringlab locate` with `arguments` maps `keys` to `observed_nodes`.
#[track_caller]
pub fn assert_predicted(
    directory: &Path,
    arguments: &[&str],
    keys: &[String],
    observed_nodes: &[String],
) {
    std::fs::write(directory.join("keys"), keys.join("\n")).unwrap();
    let locate_stdout =
        run_ringlab(directory, &[&["locate", "--key-file", "keys"], arguments].concat());
    let predicted_nodes: Vec<_> =
        locate_stdout.lines().map(|line| line.split_once('\t').unwrap().0).collect();
    assert!(
        observed_nodes.iter().any(|node| *node != observed_nodes[0]),
        "{arguments:?}: all keys map to one node"
    );
    assert_eq!(predicted_nodes, observed_nodes, "{arguments:?}");
}
