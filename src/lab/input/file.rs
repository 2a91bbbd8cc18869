//! Opens input files or standard input, with transparent decompression, as UTF-8 bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::util::error::{ErrorContext, Result};
use crate::util::limits;

pub(crate) type Input = Box<dyn Read + Send>;

/// Shared count of the bytes read from disk, before decompression.
pub(crate) type BytesRead = Arc<AtomicU64>;

/// Returns whether `path` is `-`, which means standard input.
pub(crate) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Formats `path` for error messages.
pub(crate) fn format_path(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Opens `path`. Reads fail on a line longer than `limits::LINE` or on a corrupt archive.
pub(crate) fn open_input(path: &Path, bytes_read: BytesRead) -> Result<Input> {
    let text = open_text(path, bytes_read).at(format_path(path))?;
    Ok(Box::new(LineLengthLimiter { source: text, line_length: 0 }))
}

fn open_text(path: &Path, bytes_read: BytesRead) -> io::Result<Input> {
    let raw_input: Input = if is_stdin(path) {
        Box::new(io::stdin())
    } else {
        Box::new(CountingReader { file: File::open(path)?, bytes_read })
    };
    let decompressed_input: Input = match detect_format(raw_input)? {
        (InputFormat::Gzip, raw_input) => Box::new(DecompressingReader(GzipMembers(Some(
            GzDecoder::new(BufReader::new(raw_input)),
        )))),
        (InputFormat::Zstd, raw_input) => Box::new(DecompressingReader(ZstdFrames {
            source: BufReader::new(raw_input),
            frame: FrameDecoder::new(),
        })),
        (_, raw_input) => raw_input,
    };
    let description = match detect_format(decompressed_input)? {
        (InputFormat::Text, decompressed_input) => {
            let text = DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .strip_bom(true)
                .build(decompressed_input);
            return Ok(Box::new(text));
        }
        (InputFormat::Gzip | InputFormat::Zstd, _) => "compressed twice",
        (InputFormat::Other(description), _) => description,
    };
    Err(io::Error::other(format!("the input is {description}; expected plain text, gzip or zstd")))
}

enum InputFormat {
    Text,
    Gzip,
    Zstd,
    Other(&'static str),
}

/// Detects the format of `input` from its magic bytes, and returns it with the unconsumed stream.
fn detect_format(input: Input) -> io::Result<(InputFormat, Input)> {
    const TAR_MAGIC_OFFSET: usize = 257;
    // A pipe may deliver one byte per read, or block after one line, so read to `\n` at most.
    let mut input = BufReader::new(input);
    let mut prefix = Vec::new();
    input.by_ref().take(TAR_MAGIC_OFFSET as u64 + 8).read_until(b'\n', &mut prefix)?;
    // Append the buffered bytes to `prefix`, so that the first read returns enough lines for a
    // parser to detect its format.
    prefix.extend_from_slice(input.buffer());
    let input = input.into_inner();
    let format = match prefix[..] {
        [0x1f, 0x8b, ..] => InputFormat::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => InputFormat::Zstd,
        [b'P', b'K', 3, 4, ..] => InputFormat::Other("a workbook or a zip archive"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => InputFormat::Other("a workbook"),
        [0xfd, b'7', b'z', b'X', ..] => InputFormat::Other("an xz archive"),
        [b'7', b'z', 0xbc, 0xaf, ..] => InputFormat::Other("a 7z archive"),
        [b'B', b'Z', b'h', _, 0x31, 0x41, ..] => InputFormat::Other("a bzip2 archive"),
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => {
            InputFormat::Other("an lz4 archive")
        }
        _ => match prefix.get(TAR_MAGIC_OFFSET..TAR_MAGIC_OFFSET + 8) {
            Some(b"ustar\x0000" | b"ustar  \0") => InputFormat::Other("a tar archive"),
            _ => InputFormat::Text,
        },
    };
    Ok((format, Box::new(io::Cursor::new(prefix).chain(input))))
}

/// Reads all of `path` as text with `\n` line endings. Invalid UTF-8 becomes U+FFFD.
/// `limits::CLUSTER_FILE` applies but `limits::LINE` does not, since JSON is often a single line.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let input = open_text(path, BytesRead::default()).at(format_path(path))?;
    let read_result = input.take(limits::CLUSTER_FILE.max + 1).read_to_end(&mut bytes);
    read_result.at_line(memchr::memchr_iter(b'\n', &bytes).count() + 1).at(format_path(path))?;
    limits::CLUSTER_FILE.check(bytes.len() as f64).at(format_path(path))?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into()
    })
}

struct CountingReader {
    file: File,
    bytes_read: BytesRead,
}

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.file.read(buffer)?;
        self.bytes_read.fetch_add(byte_count as u64, Ordering::Relaxed);
        Ok(byte_count)
    }
}

/// Wraps a decompressor, and converts its errors to user-facing messages.
struct DecompressingReader<R>(R);

impl<R: Read> Read for DecompressingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Unsupported => error,
            _ => io::Error::other(format!("the archive is truncated or corrupt ({error})")),
        })
    }
}

/// Decodes every member of a gzip file, and skips zero padding after a member, which
/// `MultiGzDecoder` rejects. `None` is the end of the file.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let byte_count = member.read(buffer)?;
            if byte_count > 0 || buffer.is_empty() {
                return Ok(byte_count);
            }
            let source = member.get_mut();
            while let [0, ..] = source.fill_buf()? {
                source.consume(1);
            }
            let has_next_member = !source.fill_buf()?.is_empty();
            let finished_member = self.0.take().filter(|_| has_next_member);
            self.0 = finished_member.map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Decodes every frame of a zstd file. The `ruzstd` reader stops after the first frame and does
/// not verify checksums.
struct ZstdFrames<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use FrameDecoderError::ReadFrameHeaderError as Header;
        let Self { source, frame } = self;
        while frame.can_collect() == 0 {
            if !frame.is_finished() {
                let decode_result =
                    frame.decode_blocks(&mut *source, BlockDecodingStrategy::UptoBlocks(1));
                decode_result.map_err(io::Error::other)?;
            } else if frame
                .get_checksum_from_data()
                .is_some_and(|checksum| Some(checksum) != frame.get_calculated_checksum())
            {
                return Err(io::Error::other("checksum mismatch"));
            } else if source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                match frame.reset(&mut *source) {
                    Err(Header(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                        if io::copy(&mut source.take(length.into()), &mut io::sink())?
                            < length.into()
                        {
                            return Err(io::ErrorKind::UnexpectedEof.into());
                        }
                    }
                    result => result.map_err(convert_frame_error)?,
                }
            }
        }
        frame.read(buffer)
    }
}

/// Distinguishes a valid zstd frame that is not supported from a corrupt one.
fn convert_frame_error(error: FrameDecoderError) -> io::Error {
    let message = match error {
        FrameDecoderError::WindowSizeTooBig { requested, max } => format!(
            "the zstd window of {} MiB is above the limit of {} MiB; decompress the file with \
             `zstd -d --long=31`",
            requested >> 20,
            max >> 20
        ),
        FrameDecoderError::DictNotProvided { dict_id } => format!(
            "the zstd archive needs dictionary {dict_id}; decompress it with `zstd -d -D DICTIONARY`"
        ),
        _ => return io::Error::other(error),
    };
    io::Error::new(io::ErrorKind::Unsupported, message)
}

/// Fails on a line longer than `limits::LINE`, so that no parser buffers an unbounded line.
struct LineLengthLimiter<R> {
    source: R,
    /// Number of bytes since the last newline.
    line_length: usize,
}

impl<R: Read> Read for LineLengthLimiter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Read at most `limits::LINE.max` bytes, so that only a line spanning reads can exceed it.
        let max_len = buffer.len().min(limits::LINE.max as usize);
        let byte_count = self.source.read(&mut buffer[..max_len])?;
        let chunk = &buffer[..byte_count];
        let first_newline = memchr::memchr(b'\n', chunk).unwrap_or(byte_count);
        let carriage_return_len =
            usize::from(chunk[..first_newline].last().is_none_or(|&byte| byte == b'\r'));
        let length = (self.line_length + first_newline).saturating_sub(carriage_return_len);
        limits::LINE.check(length as f64).map_err(io::Error::other)?;
        self.line_length = memchr::memrchr(b'\n', chunk)
            .map_or(self.line_length + byte_count, |last_newline| byte_count - last_newline - 1);
        Ok(byte_count)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::{InputFormat, detect_format};

    #[test]
    fn gzip_is_detected_when_magic_bytes_span_reads() {
        let (format, mut input) =
            detect_format(Box::new((&[0x1f][..]).chain(&[0x8b, 8][..]))).unwrap();
        assert!(matches!(format, InputFormat::Gzip));
        let mut bytes = Vec::new();
        input.read_to_end(&mut bytes).unwrap();
        assert_eq!(bytes, [0x1f, 0x8b, 8]);
    }
}
