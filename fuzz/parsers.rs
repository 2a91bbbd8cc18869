//! Fuzzes the parser selected by the `RINGLAB_PARSER` environment variable. Run with `just fuzz`.

#![no_main]

#[path = "../tests/library/parsers/checks.rs"]
mod checks;

use std::sync::LazyLock;

use ringlab::internals::Experiment;

static PARSER: LazyLock<String> = LazyLock::new(|| {
    std::env::var("RINGLAB_PARSER").expect("RINGLAB_PARSER must be set to a parser name")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(format) = PARSER.parse() {
        checks::check_key_file(bytes, format);
        return;
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    match PARSER.as_str() {
        "scheme" => checks::check_scheme(text),
        "template" => checks::check_template(text),
        "value" => checks::check_flag_value(text),
        "experiment" => Experiment::parse(text).and_then(Experiment::validate).is_ok(),
        kind => checks::check_cluster_file(text, Some(kind)),
    };
});
