//! A filter for the nodes that a change affects, which a vectorized loop tests in one comparison.

/// A range of node indices.
#[derive(Clone, Copy)]
pub(super) struct NodeRange {
    start: u32,
    len: u32,
}

impl NodeRange {
    /// Returns the smallest range that contains the ascending `nodes`.
    pub fn enclosing(mut nodes: impl Iterator<Item = u32>) -> Self {
        match nodes.next() {
            Some(start) => Self { start, len: nodes.last().unwrap_or(start) - start + 1 },
            None => Self { start: 0, len: 0 },
        }
    }

    pub fn len(self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn contains(self, node: u32) -> bool {
        node.wrapping_sub(self.start) < self.len
    }
}
