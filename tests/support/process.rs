//! Child processes and polling loops with a deadline. Each test crate includes this module through
//! `#[path]`.

#![allow(dead_code, reason = "each test crate uses a different subset")]

use std::io::Read;
use std::process::{
    Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Output, Stdio,
};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// Maximum lifetime of a child process, and maximum duration of [`wait_until`].
const TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Polls `condition` until it returns `true`. Panics with `description` after [`TIMEOUT`].
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out after {TIMEOUT:?} waiting for {description}");
        thread::sleep(POLL_INTERVAL);
    }
}

/// Runs `command` with empty stdin and captures its output. Kills it and panics after [`TIMEOUT`].
#[track_caller]
pub fn capture_output(command: &mut Command) -> Output {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    ChildProcess::spawn(command).wait_with_output()
}

/// A child process that is killed on drop, or by a watchdog thread after [`TIMEOUT`].
///
/// The kill closes the child's end of each pipe, so blocking reads and writes also return.
pub struct ChildProcess {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    child: Arc<Mutex<Child>>,
    deadline: Instant,
    timeout_message: String,
    /// Dropping this sender stops the watchdog thread.
    _watchdog_guard: Sender<()>,
}

impl ChildProcess {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot spawn {command:?}; is it installed? {error}"),
        };
        let (sender, receiver) = mpsc::channel();
        let process = Self {
            stdin: child.stdin.take(),
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            child: Arc::new(Mutex::new(child)),
            deadline: Instant::now() + TIMEOUT,
            timeout_message: format!("{command:?} timed out after {TIMEOUT:?}"),
            _watchdog_guard: sender,
        };
        let (child, timeout_message) = (process.child.clone(), process.timeout_message.clone());
        thread::spawn(move || {
            if receiver.recv_timeout(TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                eprintln!("{timeout_message}");
                child.lock().unwrap().kill().ok();
            }
        });
        process
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Returns the exit status, or `None` if the child is running. Panics after [`TIMEOUT`].
    #[track_caller]
    pub fn try_wait(&self) -> Option<ExitStatus> {
        let status = self.child.lock().unwrap().try_wait();
        assert!(Instant::now() < self.deadline, "{}", self.timeout_message);
        status.unwrap()
    }

    /// Waits for the child to exit. Panics after [`TIMEOUT`].
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        loop {
            match self.try_wait() {
                Some(status) => return status,
                None => thread::sleep(POLL_INTERVAL),
            }
        }
    }

    /// Closes stdin, reads the remaining pipes to EOF and waits for the child to exit. Panics after
    /// [`TIMEOUT`].
    #[track_caller]
    pub fn wait_with_output(mut self) -> Output {
        drop(self.stdin.take());
        let receivers = [spawn_reader(self.stdout.take()), spawn_reader(self.stderr.take())];
        let [stdout, stderr] = receivers.map(|receiver| {
            let remaining_time = self.deadline.saturating_duration_since(Instant::now());
            receiver.recv_timeout(remaining_time).expect(&self.timeout_message)
        });
        Output { status: self.wait(), stdout, stderr }
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        let mut child = self.child.lock().unwrap();
        child.kill().and_then(|()| child.wait()).ok();
    }
}

/// Reads `pipe` to EOF on a new thread, which sends the bytes to the returned receiver.
fn spawn_reader(pipe: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            pipe.read_to_end(&mut bytes).unwrap();
        }
        sender.send(bytes).ok();
    });
    receiver
}

/// Joins each indented line of `text` to the line before it.
pub fn unwrap_lines(text: &str) -> String {
    text.split("\n  ").map(|part| part.trim_start_matches(' ')).collect::<Vec<_>>().join(" ")
}
