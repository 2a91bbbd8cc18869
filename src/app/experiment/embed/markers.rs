//! Finds the `<!-- from EXPERIMENT: SECTION -->` … `<!-- end -->` blocks of a Markdown document.
//! Offsets are in bytes, so that text outside the blocks may have any ASCII-compatible encoding.

use std::ops::Range;

use memchr::memmem;

use crate::util::error::{ErrorContext, Result, invalid};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// The minimum indentation of an indented code block outside a list.
const CODE_INDENT: usize = 4;

/// A block delimited by a start marker and an end marker.
pub(super) struct Block {
    /// The line number of the start marker.
    pub line: usize,
    pub experiment: String,
    pub section: String,
    /// The byte range between the markers.
    pub content: Range<usize>,
    /// The whitespace before the start marker.
    indent: String,
    line_ending: &'static str,
}

impl Block {
    /// Returns `text` as the block's content, with the start marker's indent and line ending.
    pub fn format_content(&self, text: &str) -> String {
        let mut content = self.line_ending.to_owned();
        for line in text.lines() {
            let indent = if line.is_empty() { "" } else { &self.indent };
            content += &format!("{indent}{line}{}", self.line_ending);
        }
        content + &self.indent
    }
}

/// Returns `line` without a leading list marker, or `None` if it has none.
fn strip_list_marker(line: &[u8]) -> Option<&[u8]> {
    let digit_count = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let markers: &[u8] = if digit_count == 0 { b"-*+" } else { b".)" };
    match &line[digit_count..] {
        [marker, b' ' | b'\t', rest @ ..] if markers.contains(marker) => {
            Some(rest.trim_ascii_start())
        }
        _ => None,
    }
}

fn count_leading(text: &[u8], byte: u8) -> usize {
    text.iter().take_while(|&&other| other == byte).count()
}

/// The opening line of a fenced code block.
#[derive(Clone, Copy)]
struct Fence {
    byte: u8,
    length: usize,
    indent: usize,
}

/// Tracks fenced and indented code blocks, line by line.
#[derive(Default)]
struct CodeTracker {
    fence: Option<Fence>,
    is_in_list: bool,
}

impl CodeTracker {
    /// Consumes `line`, and returns whether it is code.
    fn advance(&mut self, line: &[u8]) -> bool {
        let text = line.trim_ascii();
        let whitespace = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t'));
        let indent: usize =
            whitespace.map(|&byte| if byte == b' ' { 1 } else { CODE_INDENT }).sum();
        if let Some(fence) = self.fence {
            let is_fence = count_leading(text, fence.byte) == text.len();
            if is_fence && text.len() >= fence.length && indent < fence.indent + CODE_INDENT {
                self.fence = None;
            }
            return true;
        }
        if indent >= CODE_INDENT && !self.is_in_list {
            return true;
        }
        let item = strip_list_marker(text);
        if item.is_some() || indent == 0 && !text.is_empty() {
            self.is_in_list = item.is_some();
        }
        let content = item.unwrap_or(text);
        for byte in *b"`~" {
            let length = count_leading(content, byte);
            if length >= 3 && (byte == b'~' || !content[length..].contains(&b'`')) {
                let indent = if self.is_in_list { indent + text.len() - content.len() } else { 0 };
                self.fence = Some(Fence { byte, length, indent });
            }
        }
        self.fence.is_some()
    }
}

/// Returns the byte range of each HTML comment of `line` that is outside code spans.
fn find_comments(line: &[u8]) -> Vec<Range<usize>> {
    let mut comments = Vec::new();
    let mut offset = 0;
    while offset < line.len() {
        let rest = &line[offset..];
        let tick_count = count_leading(rest, b'`');
        if tick_count > 0 {
            let span_length = memmem::find(&rest[tick_count..], &rest[..tick_count]);
            offset += tick_count + span_length.map_or(0, |length| length + tick_count);
        } else if let Some(length) =
            rest.strip_prefix(b"<!--").and_then(|body| memmem::find(body, b"-->"))
        {
            let end = offset + "<!--".len() + length + "-->".len();
            comments.push(offset..end);
            offset = end;
        } else {
            offset += 1;
        }
    }
    comments
}

pub(super) fn find_blocks(document: &[u8]) -> Result<Vec<Block>> {
    let mut offset = if document.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let lines = document[offset..].split_inclusive(|&byte| byte == b'\n');
    let mut code_tracker = CodeTracker::default();
    let mut blocks = Vec::new();
    let mut open_block: Option<Block> = None;
    // The line number of a malformed `from` marker. It is an error only if an `end` marker follows.
    let mut malformed_line = None;
    let mut line_ending = "\n";
    let report_unclosed = |block: Block| {
        Err(invalid!("this block has no `<!-- end -->`; add one on the next line"))
            .at_line(block.line)
    };
    for (line_number, line) in (1..).zip(lines) {
        if line.ends_with(b"\n") {
            line_ending = if line.ends_with(b"\r\n") { "\r\n" } else { "\n" };
        }
        let comments = if code_tracker.advance(line) { Vec::new() } else { find_comments(line) };
        for comment in comments {
            let text = String::from_utf8_lossy(&line[comment.start + 4..comment.end - 3]);
            let prefix = String::from_utf8_lossy(&line[..comment.start]);
            if text.trim() == "end" {
                if let Some(mut block) = open_block.take() {
                    block.content.end = offset + comment.start;
                    blocks.push(block);
                } else if let Some(line) = malformed_line {
                    return Err(invalid!("expected `<!-- from EXPERIMENT: SECTION -->`"))
                        .at_line(line);
                }
            } else if let Some(source) = text.trim().strip_prefix("from ") {
                if let Some(block) = open_block {
                    return report_unclosed(block);
                }
                let names = source.split_once(':').filter(|(_, rest)| !rest.starts_with("//"));
                malformed_line = names.is_none().then_some(line_number);
                let Some((experiment, section)) = names else { continue };
                if !prefix.trim().is_empty() {
                    return Err(invalid!(
                        "a `from` marker must start its line; move it to a new one"
                    ))
                    .at_line(line_number);
                }
                open_block = Some(Block {
                    line: line_number,
                    experiment: experiment.trim().into(),
                    section: section.trim().into(),
                    content: offset + comment.end..0,
                    indent: prefix.into(),
                    line_ending,
                });
            }
        }
        offset += line.len();
    }
    open_block.map_or(Ok(blocks), report_unclosed)
}
