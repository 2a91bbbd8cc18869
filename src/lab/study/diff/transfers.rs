//! The replicas that a change transfers, per node and per key.

use std::sync::Arc;

use super::placement_pair::PlacementPair;
use crate::lab::engine::{MoveRule, fold_holder_sets};
use crate::lab::keys::Keys;
use crate::lab::study::format_holder_names;
use crate::util::error::Result;

/// The replicas that one node gains and loses, as fractions of all replicas after the change.
#[derive(Clone, Debug)]
pub struct Transfer {
    /// The node's name.
    pub node: Arc<str>,
    /// The replicas assigned to the node that its machine did not hold before.
    pub gained: f64,
    /// The replicas that the node held and that its machine no longer holds.
    pub lost: f64,
}

/// Callback for each remapped key, with the names of its holders before and after the change.
pub type OnMoved<'a> = &'a mut dyn FnMut(&[u8], &str, &str) -> Result<()>;

#[derive(Clone)]
struct TransferTotals {
    lost: Vec<u128>,
    gained: Vec<u128>,
    replica_weight: u128,
}

/// Computes the gain and loss of each node. With replication this replaces flows, because a
/// transferred replica has no single source node.
pub(super) fn compute_transfers(placements: &PlacementPair, keys: &Keys) -> Result<Vec<Transfer>> {
    let PlacementPair { before, after, matching } = placements;
    if before.copies().max(after.copies()) == 1
        || before.depends_on_order()
        || after.depends_on_order()
    {
        return Ok(Vec::new());
    }
    let rule = MoveRule::new(before.cluster(), after.cluster(), matching, false);
    let create_totals = || TransferTotals {
        lost: vec![0; before.cluster().len()],
        gained: vec![0; after.cluster().len()],
        replica_weight: 0,
    };
    let accumulate_transfers = |totals: &mut TransferTotals,
                                [old_holders, new_holders]: [&[u32]; 2],
                                weight: u128| {
        totals.replica_weight += weight * new_holders.len() as u128;
        for &old_index in old_holders.iter().filter(|&&old_index| {
            !new_holders.iter().any(|&new_index| rule.is_same_machine(old_index, new_index))
        }) {
            totals.lost.get_mut(old_index as usize).into_iter().for_each(|lost| *lost += weight);
        }
        for &new_index in new_holders.iter().filter(|&&new_index| {
            !old_holders.iter().any(|&old_index| rule.is_same_machine(old_index, new_index))
        }) {
            totals
                .gained
                .get_mut(new_index as usize)
                .into_iter()
                .for_each(|gained| *gained += weight);
        }
    };
    let partial_totals =
        fold_holder_sets([before, after], keys, create_totals, accumulate_transfers)?;
    let total_weight =
        partial_totals.iter().map(|totals| totals.replica_weight).sum::<u128>() as f64;
    let compute_lost_fraction = |old_index: usize| {
        partial_totals.iter().map(|totals| totals.lost[old_index]).sum::<u128>() as f64
            / total_weight
    };
    let compute_gained_fraction = |new_index: usize| {
        partial_totals.iter().map(|totals| totals.gained[new_index]).sum::<u128>() as f64
            / total_weight
    };

    let mut rows = Vec::new();
    for (new_index, (node, old_index)) in
        after.cluster().iter().zip(matching.new_to_old()).enumerate()
    {
        rows.push(Transfer {
            node: node.name.clone(),
            gained: compute_gained_fraction(new_index),
            lost: old_index.map_or(0.0, |old_index| compute_lost_fraction(old_index as usize)),
        });
    }
    for (old_index, node) in before
        .cluster()
        .iter()
        .enumerate()
        .filter(|&(old_index, _)| matching.old_to_new()[old_index].is_none())
    {
        rows.push(Transfer {
            node: node.name.clone(),
            gained: 0.0,
            lost: compute_lost_fraction(old_index),
        });
    }
    Ok(rows)
}

pub(super) fn list_moved_keys(
    placements: &PlacementPair,
    keys: &Keys,
    on_moved: OnMoved,
) -> Result<()> {
    let PlacementPair { before, after, matching } = placements;
    let rule = MoveRule::new(before.cluster(), after.cluster(), matching, false);
    let key_count = keys.key_count().unwrap_or(0);
    let mut reader = keys.create_reader();
    let mut old_assigner = before.assigner(key_count);
    let mut new_assigner = after.assigner(key_count);
    for block_index in 0..keys.block_count() {
        let texts = reader.read_texts(block_index);
        let old_holder_sets = old_assigner.assign_keys(texts)?.chunks(before.copies());
        let new_holder_sets = new_assigner.assign_keys(texts)?.chunks(after.copies());
        for ((key, old_holders), new_holders) in
            texts.iter().zip(old_holder_sets).zip(new_holder_sets)
        {
            if rule.is_remapped(old_holders, new_holders) {
                on_moved(
                    key,
                    &format_holder_names(before.cluster(), old_holders),
                    &format_holder_names(after.cluster(), new_holders),
                )?;
            }
        }
    }
    Ok(())
}
