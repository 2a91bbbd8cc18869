//! Customizes the help of shared flags per command, and limits the length of `-h` output.

use clap::{Arg, Command};

const MAX_SHORT_HELP_LINES: usize = 45;

/// A shared `flag` that `command` rejects, or for which it has different values or defaults.
struct Restriction {
    command: &'static str,
    flag: &'static str,
    /// The help text that lists only the accepted values, or `None` to hide the flag.
    help: Option<&'static str>,
}

/// A hidden flag is still parsed, so that the command can report a specific error.
const RESTRICTIONS: &[Restriction] = &[
    Restriction { command: "hashes", flag: "popularity", help: None },
    Restriction { command: "replay", flag: "distinct", help: None },
    Restriction {
        command: "sweep",
        flag: "csv",
        help: Some("Print one CSV row per trial. For the means, use --json or --out"),
    },
    Restriction {
        command: "hashes",
        flag: "keys",
        help: Some("Number of keys in each set [default: 1M]"),
    },
    Restriction {
        command: "locate",
        flag: "keys",
        help: Some("Number of keys to generate, such as 10k"),
    },
    Restriction {
        command: "replay",
        flag: "keys",
        help: Some("Number of distinct keys [default: 1M]"),
    },
    Restriction {
        command: "replay",
        flag: "popularity",
        help: Some("Key popularity: uniform, zipf:S or lognormal:SIGMA [default: zipf:0.9]"),
    },
];

/// Flags that `-h` never lists.
const LONG_HELP_FLAGS: &[&str] = &[
    "all-new",
    "assume-same-keys",
    "by-name",
    "distinct",
    "key-column",
    "key-field",
    "min-agreement",
    "rebalance",
    "same",
    "same-keys",
    "size-column",
    "theme",
    "to-pool",
    "weight-column",
];

/// Flags omitted from `-h`, in this order, until it fits in `MAX_SHORT_HELP_LINES`.
const SECONDARY_FLAGS: &[&str] = &[
    "force",
    "from",
    "key-template",
    "zone",
    "up",
    "window",
    "names",
    "capacity",
    "moved-keys",
    "key-format",
    "popularity",
    "pool",
    "replace",
    "down-zone",
    "reweight",
    "order",
    "precision",
    "zones",
    "weights",
    "miss-cost",
    "warmup",
    "object-size",
    "at",
    "to-scheme",
    "csv",
    "step",
];

/// Applies `edit` to the argument `--flag` of `command`, if it has one.
fn edit_flag(command: Command, flag: &str, edit: impl Fn(Arg) -> Arg) -> Command {
    command.mut_args(|arg| if arg.get_long() == Some(flag) { edit(arg) } else { arg })
}

/// Removes the flags and values that `command` rejects from its help and its completions.
pub(super) fn hide_unsupported_flags(mut command: Command) -> Command {
    let name = command.get_name().to_owned();
    for restriction in RESTRICTIONS.iter().filter(|restriction| restriction.command == name) {
        command = edit_flag(command, restriction.flag, |arg| match restriction.help {
            Some(help) => arg.help(help).long_help(None),
            None => arg.hide(true),
        });
    }
    command
}

/// Returns up to two examples from `epilogue`, followed by a reference to `--help`.
fn shorten_epilogue(epilogue: &str) -> String {
    let examples: Vec<_> =
        epilogue.lines().filter(|line| line.starts_with("  ringlab ")).take(2).collect();
    format!("Examples:\n{}\n\nSee --help for all flags and details.", examples.join("\n"))
}

/// Moves flags and text from `-h` to `--help` until `-h` has at most `MAX_SHORT_HELP_LINES` lines.
pub(super) fn shorten_help(mut command: Command) -> Command {
    let epilogue = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command = command.after_help(shorten_epilogue(&epilogue));
    let hide_flag = |command, flag| edit_flag(command, flag, |arg| arg.hide_short_help(true));
    for flag in LONG_HELP_FLAGS {
        command = hide_flag(command, flag);
    }
    for flag in SECONDARY_FLAGS {
        // Reserve one line, since the usage line may wrap once the program name is prepended.
        let help = command.clone().max_term_width(100).render_help().to_string();
        if help.lines().count() < MAX_SHORT_HELP_LINES {
            break;
        }
        command = hide_flag(command, flag);
    }
    command
}
