//! Redis Cluster 7.0: 16,384 slots, assigned by `redis-cli --cluster create` and migrated by
//! `rebalance`.

use std::sync::Arc;

use foldhash::HashMap;

use super::rebalance::{Master, rebalance_slots};
use crate::hashing::cluster::{Cluster, NodeMatching};
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::{NOBODY, Placement, Shape, SlotTable};
use crate::hashing::scheme::{
    Capabilities, CostEstimate, DependsOn, Entry, MinimalDisruption, OptionSpec, Scheme,
};
use crate::util::error::{Result, bail, invalid, unsupported};

pub(crate) const ENTRY: Entry = Entry {
    name: "redis",
    summary: "Redis Cluster; a change moves the slots that `rebalance` would",
    option_specs: &[
        OptionSpec::new(
            "threshold",
            "2",
            "rebalance only if a master is off by more than this percentage",
        ),
        OptionSpec::new(
            "entry",
            "",
            "the master that `rebalance` connects to; by default `myself`, or the first",
        ),
        OptionSpec::new(
            "rebalance",
            "false",
            "run `rebalance` even after a change that needs none",
        ),
    ],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Never,
    },
    build: |options| {
        Ok(Arc::new(Redis {
            threshold: options.parse_in_range("threshold", 0.0..=100.0)?,
            always_rebalances: options.parse_bool("rebalance")?,
            entry: options.get_explicit("entry").map(Into::into),
        }))
    },
};

const SLOT_BITS: u32 = 14;
pub(super) const SLOT_COUNT: usize = 1 << SLOT_BITS;

struct Redis {
    threshold: f32,
    entry: Option<String>,
    always_rebalances: bool,
}

fn has_explicit_slots(cluster: &Cluster) -> bool {
    cluster.iter().any(|node| !node.native().slots.is_empty())
}

fn collect_explicit_slots(cluster: &Cluster) -> Result<Vec<u32>> {
    let mut holders = vec![NOBODY; SLOT_COUNT];
    for (index, node) in (0..).zip(cluster.iter()) {
        for slot in node.native().slots.iter().cloned().flatten() {
            let holder = holders
                .get_mut(usize::from(slot))
                .ok_or_else(|| invalid!("there is no slot {slot}; slots range from 0 to 16383"))?;
            if let Some(previous_holder) = cluster.get(std::mem::replace(holder, index) as usize) {
                bail!("slot {slot} belongs to both `{}` and `{}`", previous_holder.name, node.name);
            }
        }
    }
    Ok(holders)
}

/// Assigns slots as `create` does: equal ranges, to masters ordered round-robin by host.
fn assign_initial_slots(cluster: &Cluster) -> Result<Vec<u32>> {
    let mut hosts = HashMap::default();
    let mut order = Vec::new();
    for (index, node) in (0_u32..).zip(cluster.iter()).filter(|(_, node)| node.weight > 0.0) {
        let host = node.name.rsplit_once(':').map_or(&*node.name, |(host, _)| host);
        let host_count = hosts.len();
        let (host_index, round) = hosts.entry(host).or_insert((host_count, 0));
        order.push((*round, *host_index, index));
        *round += 1;
    }
    if !(3..=SLOT_COUNT).contains(&order.len()) {
        unsupported!("Redis Cluster needs from 3 to 16,384 masters, got {}", order.len());
    }
    order.sort_unstable();
    let slots_per_master = SLOT_COUNT as f32 / order.len() as f32;
    let mut cursor = 0.0_f32;
    let mut holders = Vec::new();
    for &(_, _, master) in &order {
        cursor += slots_per_master;
        let end = ((cursor - 1.0).round() as usize + 1).max(holders.len() + 1);
        holders.resize(end, master);
    }
    holders.resize(SLOT_COUNT, order[order.len() - 1].2);
    Ok(holders)
}

impl Redis {
    fn build_placement(&self, cluster: &Cluster, holders: Vec<u32>) -> Placement {
        Placement::new(cluster, self.key_map(), Shape::Table(SlotTable::modulo(holders)))
    }
}

impl Scheme for Redis {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(Hash::from_built_in_name("crc16"))
            .low_bits(SLOT_BITS)
            .with_part(KeyPart::Tag(*b"{}"))
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        if has_explicit_slots(cluster) {
            return Ok(self.build_placement(cluster, collect_explicit_slots(cluster)?));
        }
        let mut holders = assign_initial_slots(cluster)?;
        if !cluster.has_equal_weights() {
            let weighted_nodes = (0..).zip(cluster.iter()).filter(|(_, node)| node.weight > 0.0);
            let masters =
                weighted_nodes.map(|(id, node)| Master { id, weight: node.weight as f32 });
            rebalance_slots(&mut holders, &masters.collect::<Vec<_>>(), self.threshold);
        }
        Ok(self.build_placement(cluster, holders))
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let (Shape::Table(table), false) = (before.shape(), has_explicit_slots(after)) else {
            return self.place(after);
        };
        let old_cluster = before.cluster();
        let matching = NodeMatching::match_by_replacement(before.cluster(), after);
        if after.len() > SLOT_COUNT {
            unsupported!("Redis Cluster cannot have more than 16,384 masters, got {}", after.len());
        }
        // Removed masters get IDs from `after.len()` upward, and are rebalanced with weight 0.
        let get_id =
            |index: usize| matching.old_to_new()[index].unwrap_or((after.len() + index) as u32);
        let mut holders: Vec<_> = table
            .slots()
            .iter()
            .map(|&holder| if holder == NOBODY { NOBODY } else { get_id(holder as usize) })
            .collect();
        let get_weight = |id: u32| after.get(id as usize).map_or(0.0, |node| node.weight);
        if !self.always_rebalances
            && old_cluster.len() == after.len()
            && (0..old_cluster.len())
                .all(|index| get_weight(get_id(index)) == old_cluster[index].weight)
        {
            return Ok(self.build_placement(after, holders));
        }
        if let Some(down_master) =
            after.iter().zip(0..).find(|(node, id)| node.down && holders.contains(id))
        {
            unsupported!(
                "a cluster cannot be rebalanced while `{}` is down; replace it first",
                down_master.0.name
            );
        }

        let mut old_indices: Vec<_> = (0..old_cluster.len()).collect();
        old_indices.sort_by_key(|&index| self.entry.as_deref() != Some(&old_cluster[index].name));
        let added_ids = (0..)
            .zip(matching.new_to_old())
            .filter(|(_, old_index)| old_index.is_none())
            .map(|(id, _)| id);
        let is_participant = |id: &u32| {
            after.get(*id as usize).map_or_else(|| holders.contains(id), |node| !node.down)
        };
        let ids = old_indices.into_iter().map(get_id).chain(added_ids).filter(is_participant);
        let masters: Vec<_> = ids.map(|id| Master { id, weight: get_weight(id) as f32 }).collect();
        rebalance_slots(&mut holders, &masters, self.threshold);
        if holders.iter().any(|&holder| holder != NOBODY && holder as usize >= after.len()) {
            unsupported!(
                "`rebalance` leaves slots on a removed master; lower `threshold` from {}, but not to 0",
                self.threshold
            );
        }
        Ok(self.build_placement(after, holders))
    }

    fn takes_edits_together(&self) -> bool {
        true
    }

    fn estimate_cost(&self, _: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate { entry_count: SLOT_COUNT as f64, nanos_per_key: 0.2 })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        let Some(before) = before.filter(|_| !has_explicit_slots(cluster)) else {
            return Vec::new();
        };
        let matching = NodeMatching::match_by_replacement(before, cluster);
        if matching.new_to_old().iter().filter(|old_index| old_index.is_none()).count() < 2 {
            return Vec::new();
        }
        vec![
            "Which new master gets which slots follows their order in `CLUSTER NODES`, which is \
             known only after they join. Give that reply then, with --rebalance."
                .into(),
        ]
    }
}
