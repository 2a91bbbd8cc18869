//! Defers SIGINT and SIGTERM so that no temporary files or child processes remain.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

struct SignalState {
    /// Whether a signal terminates the process immediately.
    terminate_immediately: Arc<AtomicBool>,
    /// The deferred signal number, or 0 if none.
    pending_signal: Arc<AtomicUsize>,
}

static SIGNAL_STATE: LazyLock<io::Result<SignalState>> = LazyLock::new(|| {
    let state = SignalState {
        terminate_immediately: Arc::new(true.into()),
        pending_signal: Arc::default(),
    };
    for signal in [SIGINT, SIGTERM] {
        flag::register_usize(signal, state.pending_signal.clone(), signal as usize)?;
        flag::register_conditional_default(signal, state.terminate_immediately.clone())?;
    }
    Ok(state)
});

/// Runs `operation` to completion, then handles any SIGINT or SIGTERM received during it.
pub fn with_signals_deferred<T>(operation: impl FnOnce() -> T) -> T {
    let Ok(state) = &*SIGNAL_STATE else { return operation() };
    state.terminate_immediately.store(false, SeqCst);
    let result = operation();
    state.terminate_immediately.store(true, SeqCst);
    let signal = state.pending_signal.load(SeqCst);
    if signal != 0 {
        low_level::emulate_default_handler(signal as i32).ok();
    }
    result
}

/// Returns whether [`with_signals_deferred`] has deferred a signal, so that a long `operation`
/// can clean up and return early.
pub fn is_signal_pending() -> bool {
    SIGNAL_STATE.as_ref().is_ok_and(|state| state.pending_signal.load(SeqCst) != 0)
}
