//! Runs the program of a `--hash-command`, with a timeout, and terminates it on every exit path.

use std::io::{BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::external::{HashCommand, read_values};
use crate::app::interrupt::{is_signal_pending, with_signals_deferred};
use crate::lab::study::BatchHasher;
use crate::util::byte_strings::TextBlock;
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::format::{format_count, number};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The time added to `timeout` per pending input, since a program may read all of its input
/// before writing any output.
const TIMEOUT_PER_PENDING_INPUT: Duration = Duration::from_micros(50);
const QUEUED_BLOCK_COUNT: usize = 8;
const STDERR_TAIL_BYTES: usize = 400;
const STDERR_TAIL_LINES: usize = 3;
const STDERR_TIMEOUT: Duration = Duration::from_millis(500);

/// A hash function that a child process computes.
#[derive(Debug)]
pub struct ProcessHasher {
    pub command: HashCommand,
    pub working_directory: PathBuf,
    /// The inactivity timeout: the maximum time without a read or write by the child process.
    pub timeout: Duration,
}

/// A child process in its own process group. Dropping it kills the group.
struct ProcessGroup(Child);

impl ProcessGroup {
    fn kill(&mut self) {
        // Both calls fail only if the processes have already exited.
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
        }
        self.0.kill().ok();
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
        self.0.wait().ok();
    }
}

/// An event from an I/O thread for one of the child's pipes. These threads are never joined,
/// since a descendant outside the process group could keep a pipe open.
enum PipeEvent {
    /// A block was written to standard input. The field is its input count.
    BlockWritten(usize),
    /// Standard output reached EOF or contained an invalid line.
    OutputEnded(Result<Vec<u64>>),
}

impl BatchHasher for ProcessHasher {
    /// Runs the program twice: on the first block, and then on all blocks. The first run detects
    /// most failures early, and comparing the runs detects a per-process seed.
    fn hash_blocks(
        &self,
        blocks: &mut dyn Iterator<Item = TextBlock>,
        input_count: usize,
    ) -> Result<Vec<u64>> {
        let first_block = blocks.next().unwrap_or_default();
        let first_values =
            self.run_process(&mut [first_block.clone()].into_iter(), first_block.texts().len())?;
        let values = self.run_process(&mut [first_block].into_iter().chain(blocks), input_count)?;
        if let Some((first, second)) = first_values.iter().zip(&values).find(|(a, b)| a != b) {
            bail!(
                "two runs of the command printed {first} and {second} for the same input, so its clients would disagree on placement; give the function a fixed seed"
            );
        }
        Ok(values)
    }
}

impl ProcessHasher {
    fn spawn_process(&self) -> Result<ProcessGroup> {
        let (program, arguments) = (&self.command.words[0], &self.command.words[1..]);
        let context = format!("cannot run `{program}`");
        // The platforms differ in how they resolve a relative path with `current_dir`.
        let path = match program.contains(std::path::is_separator) {
            true => std::path::absolute(self.working_directory.join(program)).at(&context)?,
            false => program.into(),
        };
        let mut command = Command::new(path);
        command.args(arguments).current_dir(&self.working_directory);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.spawn().map(ProcessGroup).at(context)
    }

    fn run_process(
        &self,
        blocks: &mut dyn Iterator<Item = TextBlock>,
        input_count: usize,
    ) -> Result<Vec<u64>> {
        // Ctrl-C does not reach the child's process group, so it must be killed before exiting.
        with_signals_deferred(|| {
            let mut process = self.spawn_process()?;
            let stderr_tail = spawn_stderr_reader(process.0.stderr.take().expect("it is piped"));
            let result = self.exchange_data(&mut process, blocks, input_count);
            drop(process);
            result.map_err(|error| match stderr_tail.recv_timeout(STDERR_TIMEOUT) {
                Ok(tail) if !tail.is_empty() => invalid!("{error}. Its standard error: {tail}"),
                _ => error,
            })
        })
    }

    /// Writes `blocks` to `process` and reads its values, until it exits or times out.
    fn exchange_data(
        &self,
        process: &mut ProcessGroup,
        blocks: &mut dyn Iterator<Item = TextBlock>,
        input_count: usize,
    ) -> Result<Vec<u64>> {
        let (event_sender, events) = mpsc::channel();
        let value_count = Arc::new(AtomicUsize::new(0));
        let (stdin, stdout) = (process.0.stdin.take(), process.0.stdout.take());
        let mut block_sender =
            Some(spawn_writer(stdin.expect("it is piped"), event_sender.clone()));
        let reader = OutputReader {
            bits: self.command.declaration.bits,
            input_count,
            value_count: value_count.clone(),
        };
        reader.spawn(stdout.expect("it is piped"), event_sender.clone());
        // Dropping `block_sender` closes the child's standard input.
        let mut queue_block = || match (blocks.next(), &block_sender) {
            (Some(block), Some(sender)) => drop(sender.send(block)),
            _ => block_sender = None,
        };
        (0..QUEUED_BLOCK_COUNT).for_each(|_| queue_block());

        let (mut output, mut exit_status, mut written_count) = (None, None, 0);
        let (mut last_counts, mut last_progress_time) = ((0, 0), Instant::now());
        while !is_signal_pending() {
            match events.recv_timeout(POLL_INTERVAL) {
                Ok(PipeEvent::BlockWritten(count)) => {
                    written_count += count;
                    queue_block();
                }
                Ok(PipeEvent::OutputEnded(values)) => {
                    output = Some(values.at("the command's output")?);
                }
                Err(_) => {}
            }
            if exit_status.is_none() {
                exit_status = process.0.try_wait().at("cannot wait for the command")?;
                if exit_status.is_some() {
                    // A background process would otherwise keep standard output open.
                    process.kill();
                }
            }
            if let Some(status) = exit_status
                && let Some(values) = output.take()
            {
                return check_result(status, values, input_count);
            }
            let counts = (written_count, value_count.load(Relaxed));
            if counts != last_counts {
                (last_counts, last_progress_time) = (counts, Instant::now());
            }
            let pending_count = written_count.saturating_sub(counts.1) as f64;
            let timeout = self.timeout + TIMEOUT_PER_PENDING_INPUT.mul_f64(pending_count);
            if last_progress_time.elapsed() > timeout {
                bail!(
                    "the command timed out after printing {} of {}: it did not read, print or exit for {} s. It must exit at the end of its input; if it is only slow, raise --command-timeout",
                    number(counts.1 as f64),
                    format_count(input_count as f64, "value"),
                    number(timeout.as_secs_f64())
                );
            }
        }
        bail!("the command was interrupted by a signal")
    }
}

fn check_result(status: ExitStatus, values: Vec<u64>, input_count: usize) -> Result<Vec<u64>> {
    if !status.success() {
        bail!("the command failed ({status})");
    }
    if values.len() < input_count {
        bail!(
            "the command printed too few values: {} for {}; it must print one value for each line of its input",
            number(values.len() as f64),
            format_count(input_count as f64, "input")
        );
    }
    Ok(values)
}

/// Starts a thread that writes each received block to `stdin`, as lines of hexadecimal digits.
fn spawn_writer(mut stdin: ChildStdin, events: Sender<PipeEvent>) -> Sender<TextBlock> {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let (sender, blocks) = mpsc::channel::<TextBlock>();
    thread::spawn(move || {
        let mut lines = Vec::new();
        for block in blocks {
            lines.clear();
            for input in block.texts().iter() {
                for &byte in input {
                    lines.extend([DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]);
                }
                lines.push(b'\n');
            }
            // Ignore a broken pipe: the exit status or `value_count` reports the error.
            let event = PipeEvent::BlockWritten(block.texts().len());
            if stdin.write_all(&lines).is_err() || events.send(event).is_err() {
                return;
            }
        }
    });
    sender
}

struct OutputReader {
    bits: Option<u32>,
    input_count: usize,
    /// The number of values read so far.
    value_count: Arc<AtomicUsize>,
}

impl OutputReader {
    fn spawn(self, stdout: ChildStdout, events: Sender<PipeEvent>) {
        thread::spawn(move || {
            let mut values = Vec::with_capacity(self.input_count);
            let mut stdout = BufReader::new(stdout);
            let result = read_values(&mut stdout, self.bits, &mut |value| {
                if values.len() == self.input_count {
                    bail!(
                        "there are more values than the {}; print one value for each line of input",
                        format_count(self.input_count as f64, "input")
                    );
                }
                values.push(value);
                self.value_count.store(values.len(), Relaxed);
                Ok(())
            });
            let is_invalid = result.is_err();
            if events.send(PipeEvent::OutputEnded(result.map(|()| values))).is_ok() && is_invalid {
                // Closing the pipe before the child is killed would add a broken-pipe message to
                // its standard error.
                std::io::copy(&mut stdout, &mut std::io::sink()).ok();
            }
        });
    }
}

/// Starts a thread that drains `stderr`, and then sends its last lines.
fn spawn_stderr_reader(mut stderr: ChildStderr) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let (mut tail, mut buffer) = (Vec::new(), [0; 8192]);
        while let Ok(byte_count @ 1..) = stderr.read(&mut buffer) {
            tail.extend_from_slice(&buffer[..byte_count]);
            tail.drain(..tail.len().saturating_sub(STDERR_TAIL_BYTES));
        }
        let text = String::from_utf8_lossy(&tail);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        sender.send(lines[lines.len().saturating_sub(STDERR_TAIL_LINES)..].join(" | ")).ok();
    });
    receiver
}
