//! Zero-initialized buffers backed by huge pages.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::util::error::{ErrorContext, Result};

const HUGE_PAGE_SIZE: usize = 2 << 20;

/// A zeroed buffer backed by huge pages where the OS supports them. With regular pages, the page
/// faults for a key buffer cost about as much as hashing the keys.
pub(crate) struct HugePageBuffer<T> {
    memory: MmapMut,
    byte_len: usize,
    item_type: PhantomData<T>,
}

impl<T: Pod> HugePageBuffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        // The kernel aligns the mapping only if `mapped_len` is a multiple of `HUGE_PAGE_SIZE`.
        let byte_len = len * size_of::<T>();
        let mapped_len = if byte_len > HUGE_PAGE_SIZE / 2 {
            byte_len.next_multiple_of(HUGE_PAGE_SIZE)
        } else {
            byte_len
        };
        let memory = MmapMut::map_anon(mapped_len).at("out of memory")?;
        // `Advice::HugePage` is only a performance hint, so errors are ignored.
        #[cfg(target_os = "linux")]
        memory.advise(memmap2::Advice::HugePage).ok();
        Ok(Self { memory, byte_len, item_type: PhantomData })
    }
}

impl<T: Pod> Deref for HugePageBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory[..self.byte_len])
    }
}

impl<T: Pod> DerefMut for HugePageBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.memory[..self.byte_len])
    }
}
