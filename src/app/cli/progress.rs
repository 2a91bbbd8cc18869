//! A progress bar, and a note for long-running studies.
//!
//! Neither shows an ETA, and the note has no percentage,
//! since studies schedule work incrementally and may terminate early.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::diagnostic::print_diagnostic;
use crate::lab::engine::Progress;

/// The interval between progress polls, and the delay before the first.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The elapsed time after which the long-run note is printed. It is printed earlier if the
/// projected remaining time of the scheduled work exceeds `LONG_PROJECTION`.
const LONG_RUN_THRESHOLD: Duration = Duration::from_secs(10);
const LONG_PROJECTION: Duration = Duration::from_secs(120);
/// The bar counts microseconds of work, so that long runs do not overflow its `u64` counters.
const NANOS_PER_STEP: f64 = 1000.0;

pub(super) struct TerminalProgress {
    bar: ProgressBar,
    /// The polling thread, which exits when the sender is dropped.
    poller: Option<(Sender<()>, JoinHandle<()>)>,
}

impl TerminalProgress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {elapsed} elapsed")
            .expect("the template is valid");
        let bar =
            ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden()).with_style(style);
        let (shutdown_sender, shutdown_receiver) = mpsc::channel();
        let shared_bar = bar.clone();
        let thread_count = rayon::current_num_threads();
        let poller =
            thread::spawn(move || poll_progress(&shared_bar, &shutdown_receiver, thread_count));
        Self { bar, poller: Some((shutdown_sender, poller)) }
    }
}

/// Polls `bar` every `POLL_INTERVAL` until `shutdown_receiver` disconnects. Runs on its own thread,
/// because calls to `Progress::advance` may be many seconds apart.
fn poll_progress(bar: &ProgressBar, shutdown_receiver: &Receiver<()>, thread_count: usize) {
    let mut has_warned = false;
    while shutdown_receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if bar.is_hidden() {
            // `ProgressDrawTarget::stderr` draws nothing unless stderr is a terminal.
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.tick();
        let (completed_steps, total_steps) = (bar.position(), bar.length().unwrap_or(0).max(1));
        let fraction = (completed_steps as f64 / total_steps as f64).min(1.0);
        let projected_seconds = match completed_steps {
            0 => total_steps as f64 * NANOS_PER_STEP / 1e9 / thread_count as f64,
            _ => bar.elapsed().as_secs_f64() / fraction,
        };
        let note =
            if projected_seconds - bar.elapsed().as_secs_f64() > LONG_PROJECTION.as_secs_f64() {
                "This run may take several minutes or longer. Press Ctrl-C to cancel it.".into()
            } else if bar.elapsed() > LONG_RUN_THRESHOLD {
                format!("Still running after {} s.", bar.elapsed().as_secs())
            } else {
                continue;
            };
        if !has_warned {
            has_warned = true;
            bar.suspend(|| print_diagnostic("note", &note));
        }
    }
}

impl Progress for TerminalProgress {
    fn expect(&self, work: f64) {
        self.bar.inc_length((work / NANOS_PER_STEP) as u64);
    }

    fn advance(&self, work: f64) {
        self.bar.inc((work / NANOS_PER_STEP).round() as u64);
    }

    fn note(&self, text: &str) {
        self.bar.suspend(|| print_diagnostic("note", text));
    }
}

impl Drop for TerminalProgress {
    fn drop(&mut self) {
        if let Some((shutdown_sender, poller)) = self.poller.take() {
            drop(shutdown_sender);
            poller.join().ok();
        }
        self.bar.finish_and_clear();
    }
}
