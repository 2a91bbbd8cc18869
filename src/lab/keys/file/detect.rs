//! Heuristics that detect when a file is not in the assumed format.

use std::path::Path;

use super::format::KeyFormat;
use super::log;
use crate::util::byte_strings::Texts;
use crate::util::error::{Result, bail};

pub(super) fn has_csv_extension(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    name.ends_with(".csv") || name.ends_with(".tsv")
}

pub(super) fn format_hint(detected_format: KeyFormat) -> String {
    format!(
        "pass --key-format {detected_format}, or --key-format lines to take each whole line as a key"
    )
}

/// Splits a `line` of `uniq -c` output into `(padded_count, key)`, or returns `None` on mismatch.
pub(super) fn split_count(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let padding_len = line.iter().take_while(|&&byte| byte == b' ').count();
    let digit_count = line[padding_len..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (count, rest) = line.split_at(padding_len + digit_count);
    let key = if rest.is_empty() { rest } else { rest.strip_prefix(b" ")? };
    (digit_count > 0).then_some((count, key))
}

/// Returns an error if `first_line` is actually several lines, each terminated by a lone CR.
pub(super) fn check_line_endings(first_line: &[u8]) -> Result<()> {
    if first_line.trim_ascii_end().contains(&b'\r') {
        bail!("lines end in a lone CR; convert the line endings to LF or CRLF");
    }
    Ok(())
}

/// Returns whether the first 100 non-blank `lines` are several, and all end in whitespace. Such
/// whitespace is more likely padding than part of the keys.
pub(super) fn has_trailing_whitespace(lines: Texts) -> bool {
    let sample_lines: Vec<_> =
        lines.iter().filter(|line| !line.trim_ascii().is_empty()).take(100).collect();
    sample_lines.len() > 1 && sample_lines.iter().all(|line| line.trim_ascii_end() != *line)
}

/// Returns an error if the first 100 non-empty `lines` match a format other than `Lines`.
pub(super) fn check_plain_lines(lines: Texts) -> Result<()> {
    let sample_lines: Vec<_> = lines.iter().filter(|line| !line.is_empty()).take(100).collect();
    let Some(&first_line) = sample_lines.first() else { return Ok(()) };
    let contains_bytes = |line: &[u8], needle: &[u8]| memchr::memmem::find(line, needle).is_some();
    let has_key_header = |line: &[u8]| {
        let mut cells = line.split(|byte| b",;\t".contains(byte)).map(<[u8]>::trim_ascii);
        cells.any(|cell| cell.eq_ignore_ascii_case(b"key") || cell.eq_ignore_ascii_case(b"\"key\""))
    };
    // GNU `uniq -c` pads `count` to 7 columns, and BSD `uniq -c` to 4.
    let has_count_prefix = |line: &&[u8]| {
        split_count(line)
            .is_some_and(|(count, key)| count.len() >= 4 && count.len() + key.len() < line.len())
    };
    let is_padded = |line: &&[u8]| line.starts_with(b" ");
    let detected_format = if first_line.starts_with(b"key=") && contains_bytes(first_line, b" exp=")
    {
        KeyFormat::Metadump
    } else if let Some(log_format) = sample_lines.iter().find_map(|line| log::detect_format(line)) {
        log_format
    } else if sample_lines.iter().all(has_count_prefix) && sample_lines.iter().any(is_padded) {
        KeyFormat::Counts
    } else if has_key_header(first_line)
        || sample_lines.iter().take(5).any(|line| has_key_header(line) && line.len() > 5)
    {
        KeyFormat::Csv
    } else if first_line.trim_ascii_start().starts_with(b"1) \"") {
        bail!("detected redis-cli's numbered output; dump the keys with `redis-cli --scan > FILE`")
    } else if sample_lines.iter().all(|line| matches!(line, [b'"', .., b'"'])) {
        bail!(
            "every key is in quotes, as in redis-cli's terminal output; dump the keys with `redis-cli --raw --scan > FILE`, \
            or pass --key-format lines if the quotes are part of the keys"
        )
    } else if first_line.starts_with(b"mg ")
        && sample_lines.iter().all(|line| line.starts_with(b"mg ") || *line == b"EN")
    {
        bail!(
            "detected memcached's `mgdump` output; dump the keys with `lru_crawler metadump all`, and pass --key-format metadump"
        )
    } else if sample_lines.iter().all(|line| line.starts_with(b"{\"") && line.ends_with(b"}")) {
        bail!(
            "detected JSON records; extract the keys, for example with `jq -r .FIELD`, or pass --key-format lines if each whole line is a key"
        )
    } else if sample_lines.iter().all(|line| contains_bytes(line, b" HTTP/")) {
        bail!(
            "detected an access log in a custom format; extract the keys, or pass --key-format lines if each whole line is a key"
        )
    } else if has_trailing_whitespace(lines) {
        bail!(
            "every line ends in whitespace; remove it, or pass --key-format lines if it is part of the keys"
        )
    } else {
        return Ok(());
    };
    bail!("this looks like the {detected_format} format; {}", format_hint(detected_format))
}
