//! Iterates over the full holder set of each key, for metrics that node loads cannot provide.

use rayon::prelude::*;

use super::slot_pairs::gcd;
use crate::hashing::hash::low_bits_mask;
use crate::hashing::placement::{Placement, Shape, SlotRule};
use crate::lab::keys::Keys;
use crate::util::byte_strings::BLOCK;
use crate::util::error::{Result, unsupported};

/// Calls `visit` for each key, or for each position range if `keys` is `Keys::Exact`, with its
/// holders under each of `placements` and its weight. Returns one accumulator per thread, each
/// created by `init`. `depends_on_order()` must be false for all `placements`.
pub(crate) fn fold_holder_sets<const N: usize, Accumulator: Send>(
    placements: [&Placement; N],
    keys: &Keys,
    init: impl Fn() -> Accumulator + Sync,
    visit: impl Fn(&mut Accumulator, [&[u32]; N], u128) + Sync,
) -> Result<Vec<Accumulator>> {
    if keys.key_count().is_none() {
        let mut accumulator = init();
        for_each_range(placements, |holder_sets, weight| {
            visit(&mut accumulator, holder_sets, weight)
        })?;
        return Ok(vec![accumulator]);
    }
    let stripe_count = rayon::current_num_threads();
    let fold_stripe = |stripe_index: usize| {
        let mut accumulator = init();
        let mut reader = keys.create_reader();
        let mut assigners = placements.map(|placement| placement.assigner(0));
        let mut positions = [0; BLOCK];
        let mut weights = [0; BLOCK];
        for block_index in (stripe_index as u64..keys.block_count()).step_by(stripe_count) {
            let len = reader.get_block_len(block_index);
            reader.read_weights(block_index, &mut weights[..len]);
            let mut holders = [&[][..]; N];
            for (holders, assigner) in holders.iter_mut().zip(&mut assigners) {
                reader.read_positions(
                    block_index,
                    assigner.placement().key_map(),
                    &mut positions[..len],
                )?;
                *holders = assigner.assign(&positions[..len]);
            }
            for (key_index, &weight) in weights[..len].iter().enumerate() {
                let holder_sets = holders.map(|block_holders| {
                    &block_holders[key_index * block_holders.len() / len
                        ..(key_index + 1) * block_holders.len() / len]
                });
                visit(&mut accumulator, holder_sets, weight.into());
            }
        }
        Ok(accumulator)
    };
    (0..stripe_count).into_par_iter().map(fold_stripe).collect()
}

/// Splits the hash space at the arc ends of all `placements` and calls `visit` for each range.
fn for_each_range<const N: usize>(
    placements: [&Placement; N],
    mut visit: impl FnMut([&[u32]; N], u128),
) -> Result<()> {
    if let Shape::Table(_) = placements[0].shape() {
        return for_each_remainder(placements, visit);
    }
    let mut rings = Vec::new();
    for placement in placements {
        let Shape::Arcs(arcs) = placement.shape() else {
            unsupported!("exact replica sets require a ring placement")
        };
        rings.push(arcs);
    }
    let max_position = low_bits_mask(placements[0].key_map().bits());
    let mut arc_indices = [0; N];
    let mut range_start = 0;
    loop {
        let get_arc_end = |ring_index: usize, arc_index: usize| {
            rings[ring_index]
                .ends()
                .get(arc_index)
                .map_or(max_position, |&end| end.min(max_position))
        };
        let end = (0..N)
            .map(|ring_index| get_arc_end(ring_index, arc_indices[ring_index]))
            .min()
            .unwrap_or(max_position);
        let range_end = u128::from(end) + 1;
        if range_end > range_start {
            visit(
                std::array::from_fn(|ring_index| {
                    rings[ring_index].get_holders(arc_indices[ring_index])
                }),
                range_end - range_start,
            );
        }
        if end == max_position {
            return Ok(());
        }
        range_start = range_end;
        for (ring_index, arc_index) in arc_indices.iter_mut().enumerate() {
            *arc_index += usize::from(get_arc_end(ring_index, *arc_index) == end);
        }
    }
}

/// Calls `visit` for each remainder of the position modulo the LCM of the table sizes.
fn for_each_remainder<const N: usize>(
    placements: [&Placement; N],
    mut visit: impl FnMut([&[u32]; N], u128),
) -> Result<()> {
    let mut tables = Vec::new();
    let mut period = 1;
    for placement in placements {
        match placement.shape() {
            Shape::Table(table) if table.rule() == SlotRule::Modulo => {
                let slot_count = table.slots().len() as u64;
                period = period / gcd(period, slot_count) * slot_count;
                tables.push(table);
            }
            _ => unsupported!("exact replica sets require rings only, or modulo tables only"),
        }
    }
    let max_position = low_bits_mask(placements[0].key_map().bits());
    for remainder in 0..=max_position.min(period - 1) {
        let holder_sets = std::array::from_fn(|index| {
            tables[index].get_holders(remainder as usize % tables[index].slots().len())
        });
        visit(holder_sets, u128::from((max_position - remainder) / period) + 1);
    }
    Ok(())
}
