//! Byte strings packed into one buffer. Hashing a complete block is several times faster than
//! hashing each string immediately after writing it.

use std::num::NonZeroUsize;

/// Default number of strings per block. The low digits of decimal counters repeat with this period.
#[doc(alias = "BLOCK_SIZE")]
pub const BLOCK: usize = 1000;

/// The offset and length of one string in a buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    #[inline]
    pub fn slice_bytes(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.start as usize + self.len as usize]
    }
}

/// A borrowed block of byte strings.
#[derive(Clone, Copy, Debug)]
pub struct Texts<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) spans: &'a [Span],
    /// The length of every string, if they are known to be equally long and packed from offset 0.
    pub(crate) stride: Option<NonZeroUsize>,
}

impl<'a> Texts<'a> {
    pub(crate) fn new(bytes: &'a [u8], spans: &'a [Span]) -> Self {
        Self { bytes, spans, stride: None }
    }

    /// Returns the number of strings.
    pub fn len(self) -> usize {
        self.spans.len()
    }

    /// Returns whether the block contains no strings.
    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    /// Returns the string at `index`.
    pub fn get(self, index: usize) -> &'a [u8] {
        self.spans[index].slice_bytes(self.bytes)
    }

    /// Iterates over the strings in order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        self.spans.iter().map(move |span| span.slice_bytes(self.bytes))
    }
}

/// An owned block of byte strings, with a total size below 4 GiB.
#[derive(Clone, Debug, Default)]
pub struct TextBlock {
    pub(crate) bytes: Vec<u8>,
    pub(crate) spans: Vec<Span>,
}

impl TextBlock {
    /// Appends a string.
    pub fn push(&mut self, text: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(text);
        self.finish_string(start);
    }

    /// Records the bytes written since offset `start` as one string.
    pub(crate) fn finish_string(&mut self, start: usize) {
        let end = u32::try_from(self.bytes.len()).expect("a `TextBlock` is smaller than 4 GiB");
        self.spans.push(Span { start: start as u32, len: end - start as u32 });
    }

    /// Removes all strings and keeps the allocated capacity.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    /// Returns a borrowed view of the strings.
    pub fn texts(&self) -> Texts<'_> {
        Texts::new(&self.bytes, &self.spans)
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for TextBlock {
    fn from_iter<I: IntoIterator<Item = T>>(texts: I) -> Self {
        let mut block = Self::default();
        texts.into_iter().for_each(|text| block.push(text.as_ref()));
        block
    }
}
