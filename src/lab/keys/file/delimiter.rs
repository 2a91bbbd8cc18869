//! Determines the delimiter of a CSV key file that has no header.

use crate::util::error::{Result, bail};
use crate::util::format::format_list_with_and;

/// The supported delimiters. Ties in `split_header` are resolved in favour of the last element.
pub(super) const DELIMITERS: [u8; 3] = *b"\t;,";

/// Parses Excel's `sep=;` line, which states the delimiter.
pub(super) fn parse_delimiter_line(line: &[u8]) -> Option<u8> {
    match line.strip_prefix(b"sep=")? {
        [delimiter] | [delimiter, b'\n'] | [delimiter, b'\r', b'\n'] => Some(*delimiter),
        _ => None,
    }
}

/// Returns the number of unquoted occurrences of `delimiter` in each non-empty row of `sample`.
fn count_delimiters(sample: &[u8], delimiter: u8) -> Vec<usize> {
    let mut counts = Vec::new();
    let (mut count, mut has_content, mut is_in_quotes) = (0, false, false);
    for &byte in sample.iter().chain(b"\n") {
        is_in_quotes ^= byte == b'"';
        has_content |= !byte.is_ascii_whitespace() && !DELIMITERS.contains(&byte);
        count += usize::from(byte == delimiter && !is_in_quotes);
        if byte == b'\n' && !is_in_quotes {
            counts.extend(has_content.then_some(count));
            (count, has_content) = (0, false);
        }
    }
    counts
}

/// Returns the only delimiter that splits all rows of `sample` into the same number of cells, or a
/// comma if the rows have one cell. Returns an error if the delimiter is ambiguous.
pub(super) fn detect_delimiter(sample: &[u8]) -> Result<u8> {
    let (mut regular_delimiters, mut frequent_delimiters) = (Vec::new(), Vec::new());
    for delimiter in DELIMITERS {
        let counts = count_delimiters(sample, delimiter);
        if 2 * counts.iter().filter(|&&count| count > 0).count() > counts.len() {
            frequent_delimiters.push(delimiter);
            if counts.iter().all(|&count| count == counts[0]) {
                regular_delimiters.push(delimiter);
            }
        }
    }
    let (cause, candidates) = match (&regular_delimiters[..], &frequent_delimiters[..]) {
        ([delimiter], _) => return Ok(*delimiter),
        ([], [] | [b',']) => return Ok(b','),
        ([], _) => ("the rows have unequal numbers of", frequent_delimiters),
        _ => ("every row has", regular_delimiters),
    };
    let names = candidates.iter().map(|delimiter| format!("`{}`", delimiter.escape_ascii()));
    bail!(
        "the delimiter is ambiguous: {cause} {}; add a header row and pass --key-column NAME, \
         or state the delimiter in a first line such as `sep=;`",
        format_list_with_and(names, 3)
    )
}
