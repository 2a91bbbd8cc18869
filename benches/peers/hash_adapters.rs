//! Adapters that make crates based on `std::hash::Hash` use the same single XXH3 call as ringlab.

use core::fmt::NumBuffer;
use std::cell::RefCell;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use xxhash_rust::xxh3::xxh3_64;

pub type OneShotXxh3 = BuildHasherDefault<OneShotXxh3Hasher>;

#[derive(Default)]
pub struct OneShotXxh3Hasher(u64);

impl Hasher for OneShotXxh3Hasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64(bytes);
    }

    /// Stores `position` unchanged, because it is already a hash.
    #[inline]
    fn write_u64(&mut self, position: u64) {
        self.0 = position;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// A byte slice whose `Hash` implementation omits the length prefix.
#[derive(Clone, Copy)]
pub struct RawBytes<'a>(pub &'a [u8]);

impl Hash for RawBytes<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.0);
    }
}

/// A virtual node for the `hashring` crate. Limited to 8 bytes to minimize the ring's size.
pub struct VirtualNode {
    pub node: u32,
    /// The index into [`POSITIONS`].
    position_index: u32,
}

thread_local! {
    /// The point positions of the ring under construction. Points are hashed only during
    /// construction.
    static POSITIONS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

impl Hash for VirtualNode {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher
            .write_u64(POSITIONS.with_borrow(|positions| positions[self.position_index as usize]));
    }
}

/// Builds a `hashring` ring with the same points as ringlab's `ring:bits=64`.
pub fn build_hashring(
    names: &[String],
    vnodes: u32,
) -> hashring::HashRing<VirtualNode, OneShotXxh3> {
    let mut label = Vec::new();
    let mut points = Vec::new();
    let mut positions = Vec::new();
    for (node, name) in (0..).zip(names) {
        for index in 0..vnodes {
            label.clear();
            for part in [name, "#", index.format_into(&mut NumBuffer::new())] {
                label.extend_from_slice(part.as_bytes());
            }
            points.push(VirtualNode { node, position_index: positions.len() as u32 });
            positions.push(xxh3_64(&label));
        }
    }
    POSITIONS.set(positions);
    let mut ring = hashring::HashRing::with_hasher(OneShotXxh3::default());
    ring.batch_add(points);
    ring
}
