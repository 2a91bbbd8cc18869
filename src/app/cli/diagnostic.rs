//! Diagnostics on stderr.

use std::io::{self, Write};

use crate::app::output::{Emphasis, Terminal};

/// Writes `kind: text` to stderr. Ignores write errors, which cannot be reported.
pub(super) fn print_diagnostic(kind: &str, text: &str) {
    let emphasis = if matches!(kind, "note" | "wrote") { Emphasis::BOLD } else { Emphasis::ERROR };
    let message = Terminal::detect_stderr().format_diagnostic(kind, emphasis, text);
    io::stderr().write_all(message.as_bytes()).ok();
}
