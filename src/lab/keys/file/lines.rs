//! Readers for the line-based formats: `lines`, `counts`, `metadump` and access logs.

use std::io::Read;

use memchr::{memchr, memchr_iter};

use super::batch::{KeyBatch, KeyReader};
use super::log::LogKeyParser;
use super::size::to_size;
use super::{KeyFiles, KeyFormat, SizeSource, detect};
use crate::lab::input::file::Input;
use crate::util::byte_strings::{Span, TextBlock};
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::parse::parse_non_negative;
use crate::util::simd::{iter_set_flags, vectorized};

const READ_BYTES: usize = 1 << 18;

pub(super) struct LineKeyReader<'a> {
    source: Input,
    files: &'a KeyFiles,
    size_column: Option<&'a str>,
    /// The read buffer: `spans` covers the complete lines, and `bytes` also ends in `partial_line`.
    lines: TextBlock,
    partial_line: Vec<u8>,
    lines_read: usize,
    needs_format_check: bool,
    log: Option<LogKeyParser<'a>>,
}

impl<'a> LineKeyReader<'a> {
    pub fn new(source: Input, files: &'a KeyFiles, sizes: SizeSource<'a>) -> Self {
        let needs_format_check = files.format != Some(KeyFormat::Lines);
        Self {
            source,
            files,
            size_column: sizes.column(),
            lines: TextBlock::default(),
            partial_line: Vec::new(),
            lines_read: 0,
            needs_format_check,
            log: files
                .format
                .filter(|format| format.is_log())
                .map(|format| LogKeyParser::new(format, &files.log, sizes)),
        }
    }

    /// Issues a single read, so that keys from a pipe are processed as they arrive. Returns `false`
    /// at end of file.
    fn read_lines(&mut self) -> Result<bool> {
        let TextBlock { bytes, spans } = &mut self.lines;
        spans.clear();
        let partial_len = self.partial_line.len();
        let bytes_read = if self.log.is_some() && self.lines_read == 0 {
            // Read up to `READ_BYTES`, so that `NginxLayout::detect` ignores pipe chunking.
            bytes.clone_from(&self.partial_line);
            self.source.by_ref().take(READ_BYTES as u64).read_to_end(bytes)
        } else {
            bytes.resize(partial_len + READ_BYTES, 0);
            bytes[..partial_len].copy_from_slice(&self.partial_line);
            self.source.read(&mut bytes[partial_len..])
        };
        let bytes_read = bytes_read.at_line(self.lines_read + 1)?;
        bytes.truncate(partial_len + bytes_read);
        if bytes_read == 0 && partial_len > 0 {
            bytes.push(b'\n');
        }
        let start = split_lines(bytes, spans);
        self.lines_read += spans.len();
        self.partial_line.clear();
        self.partial_line.extend_from_slice(&bytes[start..]);
        Ok(bytes_read > 0)
    }
}

vectorized! {
    /// Appends a span for each complete line in `bytes`, without its LF or CRLF. Returns the offset
    /// after the last complete line. For short lines, one mask per chunk is faster than `memchr`.
    fn split_lines(bytes: &[u8], spans: &mut Vec<Span>) -> usize {
        const CHUNK_SIZE: usize = 64;
        let (chunks, remainder) = bytes.as_chunks::<CHUNK_SIZE>();
        let mut last_chunk = [0; CHUNK_SIZE];
        last_chunk[..remainder.len()].copy_from_slice(remainder);
        let mut start = 0;
        for (chunk_index, chunk) in chunks.iter().chain([&last_chunk]).enumerate() {
            for offset in iter_set_flags(chunk.map(|byte| byte == b'\n')) {
                let end = chunk_index * CHUNK_SIZE + offset;
                let carriage_return_len = usize::from(end > start && bytes[end - 1] == b'\r');
                spans.push(Span { start: start as u32, len: (end - start - carriage_return_len) as u32 });
                start = end + 1;
            }
        }
        start
    }
}

impl KeyReader for LineKeyReader<'_> {
    fn fill_batch(&mut self, batch: &mut KeyBatch) -> Result<bool> {
        let first_line_number = self.lines_read + 1;
        let has_more = self.read_lines()?;
        let lines = self.lines.texts();
        if self.needs_format_check && lines.iter().any(|line| !line.is_empty()) {
            if lines.len() == 1 {
                detect::check_line_endings(lines.get(0))?;
            }
            if self.files.format.is_none() {
                detect::check_plain_lines(lines)?;
            }
            if self.files.format == Some(KeyFormat::Counts)
                && detect::has_trailing_whitespace(lines)
            {
                bail!(
                    "every line ends in whitespace; remove it, or quote the keys in a CSV file if it is part of them"
                );
            }
            self.needs_format_check = false;
        }
        if let Some(log) = &mut self.log {
            batch.keys.clear();
            log.add_lines(lines, first_line_number, batch)?;
            if !has_more {
                log.check_has_keys()?;
            }
            return Ok(has_more);
        }
        let parse_line: fn(&[u8], &KeyFiles, &mut Vec<u8>) -> Result<f64> = match self.files.format
        {
            Some(KeyFormat::Counts) => parse_counts,
            Some(KeyFormat::Metadump) => parse_metadump,
            _ => {
                std::mem::swap(&mut batch.keys, &mut self.lines);
                // A whitespace-only line is a key only if the format was not auto-detected.
                let TextBlock { bytes, spans } = &mut batch.keys;
                let is_blank = |span: &Span| {
                    let line = &bytes[span.start as usize..][..span.len as usize];
                    self.files.format.is_none() && line.iter().all(u8::is_ascii_whitespace)
                };
                spans.retain(|span| span.len > 0 && !is_blank(span));
                return Ok(has_more);
            }
        };
        batch.keys.clear();
        for (line_number, line) in
            (first_line_number..).zip(lines.iter()).filter(|line| !line.1.trim_ascii().is_empty())
        {
            let start = batch.keys.bytes.len();
            let weight =
                parse_line(line, self.files, &mut batch.keys.bytes).at_line(line_number)?;
            if batch.keys.bytes.len() > start {
                batch.keys.finish_string(start);
                batch.weights.push(weight);
                if let Some(name) = self.size_column {
                    let size = parse_metadump_number(line, name).and_then(to_size);
                    batch.sizes.push(size.at_line(line_number)?);
                }
            }
        }
        Ok(has_more)
    }
}

/// Appends the key of `line` to `keys` and returns its weight.
fn parse_counts(line: &[u8], files: &KeyFiles, keys: &mut Vec<u8>) -> Result<f64> {
    let (count, key) = detect::split_count(line)
        .ok_or_else(|| invalid!("expected a count, one space and a key, as `uniq -c` prints"))?;
    let count = parse_non_negative(str::from_utf8(count.trim_ascii_start()).unwrap_or_default())?;
    keys.extend_from_slice(key);
    // `count` is the number of duplicates, so the weight is 1 if `files.distinct` is set.
    Ok(if files.distinct { 1.0 } else { count })
}

/// Appends the key of `line`, if any, to `keys` and returns its weight.
fn parse_metadump(line: &[u8], files: &KeyFiles, keys: &mut Vec<u8>) -> Result<f64> {
    if line.trim_ascii() == b"END" {
        return Ok(0.0);
    }
    let key = find_metadump_field(line, "key")?;
    if key.len() + "key=".len() == line.len() {
        bail!("the line ends after its `key=` field, so the dump may be truncated");
    }
    let weight = match &files.weight_column {
        Some(name) => parse_metadump_number(line, name)?,
        None => 1.0,
    };
    keys.extend(percent_encoding::percent_decode(key));
    Ok(weight)
}

fn find_metadump_field<'a>(line: &'a [u8], name: &str) -> Result<&'a [u8]> {
    let mut starts = [0].into_iter().chain(memchr_iter(b' ', line).map(|space| space + 1));
    let value = starts.find_map(|start| {
        let rest = line[start..].strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
        Some(&rest[..memchr(b' ', rest).unwrap_or(rest.len())])
    });
    value.ok_or_else(|| {
        invalid!("missing `{name}=` field, which is required on every metadump line")
    })
}

fn parse_metadump_number(line: &[u8], name: &str) -> Result<f64> {
    parse_non_negative(&String::from_utf8_lossy(find_metadump_field(line, name)?)).at(name)
}

#[cfg(test)]
mod tests {
    use super::split_lines;
    use crate::hashing::hash::mix::compute_splitmix64;

    #[test]
    fn lines_match_those_of_the_standard_library() {
        for len in 0..300 {
            // Longer texts have longer lines.
            let get_char = |index| match compute_splitmix64(len, index) % (3 + len / 4) {
                0 => '\n',
                1 => '\r',
                _ => 'x',
            };
            let text: String = (0..len).map(get_char).collect();
            let mut spans = Vec::new();
            let end = split_lines(text.as_bytes(), &mut spans);
            assert_eq!(end, text.rfind('\n').map_or(0, |offset| offset + 1), "{text:?}");
            let lines = spans.iter().map(|span| span.slice_bytes(text.as_bytes()));
            assert!(lines.eq(text[..end].lines().map(str::as_bytes)), "{text:?}");
        }
    }
}
