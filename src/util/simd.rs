//! Auto-vectorized loops with runtime CPU dispatch.

/// Compiles a function for each SIMD target, and selects one on the first call. Dispatch is
/// by branch, because an indirect call takes a quarter of the time of a single-key kernel.
macro_rules! vectorized {
    ($function:item) => {
        #[multiversion::multiversion(
            targets(
                "x86_64+avx512f+avx512dq+avx512vl+avx512bw+bmi2+lzcnt+popcnt",
                "x86_64+avx2+bmi2+lzcnt+popcnt",
            ),
            dispatcher = "direct"
        )]
        $function
    };
}
pub(crate) use vectorized;

/// Runs `simd_kernel` on blocks of `LANES` positions. The `remainder` is padded to a full block if
/// `remainder.len() > 2`, and otherwise uses `scalar_kernel`.
#[inline(always)]
pub(crate) fn map_lanes<const LANES: usize, T: Copy>(
    positions: &[u64],
    results: &mut [T],
    simd_kernel: impl Fn(&[u64; LANES]) -> [T; LANES],
    scalar_kernel: impl Fn(&[u64; 1]) -> [T; 1],
) {
    let (blocks, remainder) = positions.as_chunks();
    let (block_results, remainder_results) = results.as_chunks_mut();
    for (block, result) in blocks.iter().zip(block_results) {
        *result = simd_kernel(block);
    }
    if remainder.len() > 2 {
        return remainder_results
            .copy_from_slice(&simd_kernel(&pad_block(remainder))[..remainder.len()]);
    }
    for (&position, result) in remainder.iter().zip(remainder_results) {
        [*result] = scalar_kernel(&[position]);
    }
}

/// Returns the first index `i` for which `predicate(a[i], b[i])` holds. Optimized for long scans.
#[inline(always)]
pub(crate) fn find_first_pair<T: Copy>(
    a: &[T],
    b: &[T],
    predicate: impl Fn(T, T) -> bool,
) -> Option<usize> {
    const LANES: usize = 16;
    let mut start = 0;
    for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        let mut has_match = false;
        for lane in 0..LANES {
            has_match |= predicate(a[lane], b[lane]);
        }
        if has_match {
            break;
        }
        start += LANES;
    }
    let offset = a[start..].iter().zip(&b[start..]).position(|(&a, &b)| predicate(a, b))?;
    Some(start + offset)
}

/// Copies 1 to `LANES` positions into a block, and pads it with `positions[0]`.
#[inline(always)]
pub(crate) fn pad_block<const LANES: usize>(positions: &[u64]) -> [u64; LANES] {
    let mut block = [positions[0]; LANES];
    block[..positions.len()].copy_from_slice(positions);
    block
}

/// Iterates over the indices of the set `flags`, in ascending order.
#[inline(always)]
pub(crate) fn iter_set_flags(flags: [bool; 64]) -> impl Iterator<Item = usize> {
    // The multiplication gathers the low bit of each of 8 bytes into the highest byte.
    let pack_word =
        |word: u64| (u64::from_le(word).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let words: [u64; 8] = bytemuck::cast(flags.map(u8::from));
    let mut mask = u64::from_le_bytes(words.map(pack_word));
    std::iter::from_fn(move || {
        let index = mask.lowest_one()?;
        mask &= mask - 1;
        Some(index as usize)
    })
}
