//! The shards that a change reassigns, under a scheme with the option `shards`.

use std::sync::Arc;

use super::placement_pair::PlacementPair;
use crate::hashing::hash::mix::Purpose;
use crate::hashing::placement::{Placement, Shape};
use crate::hashing::template::TemplateRenderer;
use crate::lab::engine::MoveRule;
use crate::lab::study::snapshot::get_holder_name;
use crate::util::format::escape_invalid_utf8;

/// A shard that a machine gains in a change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShardMove {
    /// The shard's index, from 0.
    pub shard: u64,
    /// The shard's label after the change.
    pub label: String,
    /// The nodes that hold the shard before the change, primary first.
    pub from: Vec<Arc<str>>,
    /// The nodes that hold the shard after the change, primary first.
    pub to: Vec<Arc<str>>,
}

/// Lists the reassigned shards in index order. The result is empty unless both `placements` have
/// the same key-to-shard mapping.
pub(super) fn list_shard_moves(placements: &PlacementPair) -> Vec<ShardMove> {
    let PlacementPair { before, after, matching } = placements;
    let (Some(_), Some(shards), Shape::Table(old_table), Shape::Table(new_table)) =
        (before.shards(), after.shards(), before.shape(), after.shape())
    else {
        return Vec::new();
    };
    let shard_count = old_table.slots().len();
    if shard_count != new_table.slots().len() || before.key_map() != after.key_map() {
        return Vec::new();
    }
    let rule = MoveRule::new(before.cluster(), after.cluster(), matching, false);
    let trial_seed = after.cluster().trial_seed().unwrap_or_default();
    let mut renderer = TemplateRenderer::new(&shards.label, trial_seed, Purpose::Keys);
    let list_names = |placement: &Placement, holders: &[u32]| {
        holders.iter().map(|&holder| get_holder_name(placement, holder as usize)).collect()
    };
    let mut moves = Vec::new();
    for index in 0..shard_count {
        let (old_holders, new_holders) =
            (old_table.get_holders(index), new_table.get_holders(index));
        if rule.is_remapped(old_holders, new_holders) {
            let shard = index as u64;
            moves.push(ShardMove {
                shard,
                label: escape_invalid_utf8(renderer.render_range(&[], shard..shard + 1).get(0))
                    .into(),
                from: list_names(before, old_holders),
                to: list_names(after, new_holders),
            });
        }
    }
    moves
}
