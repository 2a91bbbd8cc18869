//! Renders a template's strings one block at a time.
//!
//! Consecutive blocks are nearly identical: in 1,000 keys `user:{i}`, one digit per key changes.
//! The previous block is therefore reused, and patched in place if its layout is still valid.

use core::fmt::NumBuffer;
use std::num::NonZeroUsize;
use std::ops::Range;

use super::{Field, Template, TemplateSegment};
use crate::hashing::hash::mix::{Purpose, TrialSeed, compute_splitmix64};
use crate::util::byte_strings::{BLOCK, TextBlock, Texts};

/// Renders blocks of strings from one template.
pub(crate) struct TemplateRenderer<'a> {
    template: &'a Template,
    trial: u64,
    seed: u64,
    block: TextBlock,
    /// The common length of the block's strings, or `None` if their lengths differ.
    stride: Option<NonZeroUsize>,
    /// For each template segment, its byte offset in `block` for each string.
    offsets: Vec<Vec<u32>>,
    /// The template index of the first string in `block`.
    first_index: u64,
    /// The `{node}` value that `block` was rendered with.
    node: Vec<u8>,
}

impl<'a> TemplateRenderer<'a> {
    pub fn new(template: &'a Template, trial_seed: TrialSeed, purpose: Purpose) -> Self {
        Self {
            template,
            trial: trial_seed.trial,
            seed: trial_seed.derive_seed(purpose),
            block: TextBlock::default(),
            stride: None,
            offsets: vec![Vec::new(); template.segments.len()],
            first_index: 0,
            node: Vec::new(),
        }
    }

    /// Renders the strings for `indices`, substituting `node` for `{node}`.
    pub fn render_range(&mut self, node: &[u8], indices: Range<u64>) -> Texts<'_> {
        let string_count = (indices.end - indices.start) as usize;
        if string_count <= self.block.spans.len() && self.can_reuse_layout(node, indices.start) {
            self.patch_block(node, indices.start);
        } else {
            self.render_block(node, indices.clone());
        }
        self.first_index = indices.start;
        self.node.clear();
        self.node.extend_from_slice(node);
        Texts {
            bytes: &self.block.bytes,
            spans: &self.block.spans[..string_count],
            stride: self.stride,
        }
    }

    fn can_reuse_layout(&self, node: &[u8], first_index: u64) -> bool {
        let compute_log10 = |index: u64| index.checked_ilog10();
        let has_same_low_digits = first_index.is_multiple_of(BLOCK as u64)
            && self.first_index.is_multiple_of(BLOCK as u64)
            && self.block.spans.len() <= BLOCK
            && compute_log10(first_index) == compute_log10(self.first_index);
        let can_patch = |segment: &TemplateSegment| {
            !matches!(segment, TemplateSegment::Field(Field::Ip) | TemplateSegment::Counter { .. })
        };
        node.len() == self.node.len()
            && (first_index == self.first_index
                || (has_same_low_digits && self.template.segments.iter().all(can_patch)))
    }

    fn patch_block(&mut self, node: &[u8], first_index: u64) {
        let (bytes, seed) = (&mut self.block.bytes[..], self.seed);
        for (segment, offsets) in self.template.segments.iter().zip(&self.offsets) {
            match segment {
                TemplateSegment::Field(Field::Node) => {
                    replace_bytes(bytes, offsets, &self.node, node)
                }
                _ if first_index == self.first_index => {}
                TemplateSegment::Field(Field::Index) => {
                    let (mut old_digits, mut new_digits) = (NumBuffer::new(), NumBuffer::new());
                    let (old_digits, new_digits) = (
                        self.first_index.format_into(&mut old_digits),
                        first_index.format_into(&mut new_digits),
                    );
                    let (old_digits, new_digits) = (old_digits.as_bytes(), new_digits.as_bytes());
                    // Only `{i}` can vary in width here, so equal lengths imply equal offsets.
                    match self.stride {
                        Some(stride) => {
                            let offset = offsets[0] as usize;
                            replace_columns(bytes, stride.get(), offset, old_digits, new_digits);
                        }
                        None => replace_bytes(bytes, offsets, old_digits, new_digits),
                    }
                }
                TemplateSegment::Field(Field::Uuid) => {
                    overwrite_field(bytes, offsets, first_index, |index| format_uuid(seed, index))
                }
                TemplateSegment::Field(Field::Hex) => {
                    overwrite_field(bytes, offsets, first_index, |index| {
                        format_hex(compute_splitmix64(seed, index))
                    })
                }
                TemplateSegment::Field(Field::Le64) => {
                    overwrite_field(bytes, offsets, first_index, u64::to_le_bytes)
                }
                TemplateSegment::Field(Field::Trial | Field::Ip)
                | TemplateSegment::Literal(_)
                | TemplateSegment::Counter { .. } => {}
            }
        }
    }

    fn render_block(&mut self, node: &[u8], indices: Range<u64>) {
        self.block.clear();
        self.offsets.iter_mut().for_each(Vec::clear);
        // Start in the lower half of 10.0.0.0/8, so that `first_ip + index` stays in that subnet.
        let first_ip = (10 << 24) + (self.seed >> 41) as u32;
        for index in indices {
            let text_start = self.block.bytes.len();
            for (segment, offsets) in self.template.segments.iter().zip(&mut self.offsets) {
                let buffer = &mut self.block.bytes;
                offsets.push(buffer.len() as u32);
                match segment {
                    TemplateSegment::Literal(text) => buffer.extend_from_slice(text.as_bytes()),
                    TemplateSegment::Field(Field::Node) => buffer.extend_from_slice(node),
                    TemplateSegment::Field(Field::Index) => push_decimal(buffer, index),
                    TemplateSegment::Counter { modulus, width } => {
                        let mut digits = NumBuffer::new();
                        let digits = modulus
                            .map_or(index, |modulus| index % modulus)
                            .format_into(&mut digits);
                        buffer.resize(buffer.len() + width.saturating_sub(digits.len()), b'0');
                        buffer.extend_from_slice(digits.as_bytes());
                    }
                    TemplateSegment::Field(Field::Trial) => push_decimal(buffer, self.trial),
                    TemplateSegment::Field(Field::Ip) => {
                        push_ip(buffer, first_ip.wrapping_add(index as u32))
                    }
                    TemplateSegment::Field(Field::Uuid) => {
                        buffer.extend(format_uuid(self.seed, index))
                    }
                    TemplateSegment::Field(Field::Hex) => {
                        buffer.extend(format_hex(compute_splitmix64(self.seed, index)))
                    }
                    TemplateSegment::Field(Field::Le64) => buffer.extend(index.to_le_bytes()),
                }
            }
            self.block.finish_string(text_start);
        }
        let mut lengths = self.block.spans.iter().map(|span| span.len as usize);
        let common_length =
            lengths.next().filter(|&first_length| lengths.all(|length| length == first_length));
        self.stride = common_length.and_then(NonZeroUsize::new);
    }
}

/// Overwrites `old_text` with `new_text` at each of `offsets`, writing only the bytes that differ.
fn replace_bytes(bytes: &mut [u8], offsets: &[u32], old_text: &[u8], new_text: &[u8]) {
    for (offset, byte) in iter_changed_bytes(old_text, new_text) {
        let shifted_bytes = &mut bytes[offset..];
        offsets.iter().for_each(|&field_offset| shifted_bytes[field_offset as usize] = byte);
    }
}

/// Like [`replace_bytes`], for a text at `text_offset` in each string of `stride` bytes.
fn replace_columns(
    bytes: &mut [u8],
    stride: usize,
    text_offset: usize,
    old_text: &[u8],
    new_text: &[u8],
) {
    for (offset, byte) in iter_changed_bytes(old_text, new_text) {
        // The constant `column` makes the bounds check loop-invariant.
        let column = text_offset + offset;
        bytes.chunks_exact_mut(stride).for_each(|string| string[column] = byte);
    }
}

/// Yields the offset and value of each byte of `new_text` that differs from `old_text`.
fn iter_changed_bytes(old_text: &[u8], new_text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let byte_pairs = old_text.iter().zip(new_text).enumerate();
    byte_pairs.filter_map(|(offset, (old, &new))| (*old != new).then_some((offset, new)))
}

fn overwrite_field<const N: usize>(
    bytes: &mut [u8],
    offsets: &[u32],
    first_index: u64,
    format_field: impl Fn(u64) -> [u8; N],
) {
    for (index, &field_offset) in (first_index..).zip(offsets) {
        bytes[field_offset as usize..][..N].copy_from_slice(&format_field(index));
    }
}

fn push_decimal(buffer: &mut Vec<u8>, value: u64) {
    buffer.extend_from_slice(value.format_into(&mut NumBuffer::new()).as_bytes());
}

/// Each octet's decimal digits and a dot, with their length. `Ipv4Addr`'s `Display` is 10× slower.
static OCTETS: [([u8; 4], usize); 256] = {
    let mut octets = [([b'.'; 4], 0); 256];
    let mut octet = 0_usize;
    while octet < 256 {
        let digit_count = 1 + (octet >= 10) as usize + (octet >= 100) as usize;
        let (mut rest, mut digit_index) = (octet, digit_count);
        while digit_index > 0 {
            digit_index -= 1;
            octets[octet].0[digit_index] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        octets[octet].1 = digit_count + 1;
        octet += 1;
    }
    octets
};

fn push_ip(buffer: &mut Vec<u8>, address: u32) {
    let mut end = buffer.len();
    buffer.extend([0; 16]);
    for octet in address.to_be_bytes() {
        let (text, len) = OCTETS[usize::from(octet)];
        buffer[end..end + 4].copy_from_slice(&text);
        end += len;
    }
    buffer.truncate(end - 1);
}

/// Formats `value` as 16 hexadecimal digits, eight at a time (SWAR).
#[inline]
fn format_hex(value: u64) -> [u8; 16] {
    const LOW_BIT_PER_BYTE: u64 = 0x0101_0101_0101_0101;
    let format_half = |half: u64| {
        let expanded_bits = (half | half << 16) & 0x0000_ffff_0000_ffff;
        let expanded_bits = (expanded_bits | expanded_bits << 8) & 0x00ff_00ff_00ff_00ff;
        let nibbles = (expanded_bits | expanded_bits << 4) & (0x0f * LOW_BIT_PER_BYTE);
        let letter_flags = (nibbles + 6 * LOW_BIT_PER_BYTE) >> 4 & LOW_BIT_PER_BYTE;
        (nibbles + u64::from(b'0') * LOW_BIT_PER_BYTE + letter_flags * u64::from(b'a' - b'9' - 1))
            .to_be_bytes()
    };
    bytemuck::cast([format_half(value >> 32), format_half(value & 0xffff_ffff)])
}

/// Formats a random version 4 UUID (RFC 9562) derived from `seed` and `index`.
#[inline]
fn format_uuid(seed: u64, index: u64) -> [u8; 36] {
    let high = format_hex(compute_splitmix64(seed, index) & !0xf000 | 0x4000);
    let low = format_hex(compute_splitmix64(!seed, index) >> 2 | 1 << 63);
    let mut text = [b'-'; 36];
    text[..8].copy_from_slice(&high[..8]);
    text[9..13].copy_from_slice(&high[8..12]);
    text[14..18].copy_from_slice(&high[12..]);
    text[19..23].copy_from_slice(&low[..4]);
    text[24..].copy_from_slice(&low[4..]);
    text
}
