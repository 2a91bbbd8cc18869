//! `hash-type map-based`, the default: a table in which each usable server's slot count equals its
//! weight. The table is rebuilt when a server goes down, which remaps most keys.

use super::ring::MAX_WEIGHT;
use crate::hashing::cluster::Cluster;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{EmptyKeyPolicy, Placement, Shape, SlotTable};
use crate::hashing::scheme::{BalanceModel, CostEstimate, DependsOn, Scheme};
use crate::lab::system::weights::get_integer_weight;
use crate::util::error::{Result, unsupported};

/// Maximum of slot count times server count. Filling each slot scans every server.
const MAX_BUILD_OPERATIONS: f64 = 4e9;

pub(super) struct MapBased {
    pub key_map: KeyMap,
    pub empty_key: EmptyKeyPolicy,
}

struct WeightedServer {
    node: u32,
    weight: i64,
    credit: i64,
}

fn build_slots(cluster: &Cluster) -> Result<Vec<u32>> {
    let mut servers = Vec::new();
    for (node, server) in cluster.live() {
        servers.push(WeightedServer {
            node,
            weight: get_integer_weight(server, MAX_WEIGHT)?.into(),
            credit: 0,
        });
    }
    // With equal weights the table repeats in round-robin order, so one period is sufficient.
    if servers.iter().all(|server| server.weight == servers[0].weight) {
        return Ok(servers.iter().map(|server| server.node).collect());
    }
    let total_weight: i64 = servers.iter().map(|server| server.weight).sum();
    if total_weight as f64 * servers.len() as f64 > MAX_BUILD_OPERATIONS {
        unsupported!(
            "the map for {} servers with unequal weights takes too long to build; use fewer servers",
            servers.len()
        );
    }
    let mut slots = Vec::new();
    for _ in 0..total_weight {
        let mut best_index = 0;
        let mut best_rank = i64::MIN;
        for (index, server) in servers.iter_mut().enumerate() {
            server.credit += server.weight;
            // `rank` is rounded down, unlike in smooth weighted round robin.
            let rank = server.credit.div_euclid(total_weight);
            if rank > best_rank {
                best_index = index;
                best_rank = rank;
            }
        }
        servers[best_index].credit -= total_weight;
        slots.push(servers[best_index].node);
    }
    Ok(slots)
}

impl Scheme for MapBased {
    fn key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let shape = Shape::Table(SlotTable::modulo(build_slots(cluster)?));
        Ok(Placement::new(cluster, self.key_map(), shape).with_empty_key(self.empty_key))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let entry_count = cluster.live().map(|(_, node)| node.weight.min(MAX_WEIGHT.into())).sum();
        Ok(CostEstimate { entry_count, nanos_per_key: 1.0 })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn balance_model(&self) -> BalanceModel {
        BalanceModel::Perfect
    }
}
