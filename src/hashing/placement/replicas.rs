//! Zone-aware replica selection, following Cassandra's algorithm.

use foldhash::HashMap;

use crate::hashing::cluster::Cluster;
use crate::util::error::{Result, bail};

/// Selects the next distinct nodes of a ring traversal, in distinct zones while unused zones
/// remain.
#[derive(Clone, Debug)]
pub(crate) struct ReplicaRule {
    replica_count: usize,
    /// Number of replicas that must share a zone with an earlier replica.
    zone_repeats: usize,
    zones: Vec<u32>,
}

impl ReplicaRule {
    /// Maximum replica count.
    pub const MAX_REPLICAS: u32 = 100;

    /// Creates the rule for `requested_count` replicas. `members` are the indices of the nodes of
    /// `cluster` that are on the ring.
    pub fn new(
        cluster: &Cluster,
        members: impl Iterator<Item = u32>,
        requested_count: u32,
    ) -> Result<Self> {
        if requested_count == 1 {
            return Ok(Self::without_zones(0, 1));
        }
        let mut zone_ids = HashMap::default();
        let mut zones = vec![0; cluster.len()];
        let mut node_without_zone = None;
        let mut member_count = 0;
        for member in members {
            let node = &cluster[member as usize];
            let next_id = zone_ids.len() as u32;
            zones[member as usize] = *zone_ids.entry(node.zone.as_deref()).or_insert(next_id);
            if node.zone.is_none() {
                node_without_zone.get_or_insert(&node.name);
            }
            member_count += 1;
        }
        if let Some(name) = node_without_zone
            && zone_ids.len() > 1
        {
            bail!(
                "`{name}` has no zone, but other nodes have; assign one (in a diff: --zone {name}=ZONE)"
            );
        }
        let replica_count = member_count.min(requested_count as usize);
        Ok(Self {
            replica_count,
            zone_repeats: replica_count.saturating_sub(zone_ids.len()),
            zones,
        })
    }

    /// Creates the rule for `requested_count` replicas on the live nodes of `cluster`.
    pub fn from_live_nodes(cluster: &Cluster, requested_count: u32) -> Result<Self> {
        Self::new(cluster, cluster.live().map(|(index, _)| index), requested_count)
    }

    /// Creates a rule that ignores zones and selects the next `replica_count` distinct nodes.
    pub fn without_zones(node_count: usize, replica_count: usize) -> Self {
        Self { replica_count, zone_repeats: replica_count - 1, zones: vec![0; node_count] }
    }

    pub fn replica_count(&self) -> usize {
        self.replica_count
    }

    /// Returns the maximum number of replicas in one zone.
    pub fn max_replicas_per_zone(&self) -> usize {
        self.zone_repeats + 1
    }

    /// Returns the rank of the replica that the higher-ranked `added_node` displaces if its zone is
    /// in use and all `zone_repeats` are taken: the last of the `selected_count` replicas that
    /// would share a zone. Otherwise returns `None`.
    #[inline]
    pub fn find_displaced_rank(
        &self,
        added_node: u32,
        selected_count: usize,
        get_replica: impl Fn(usize) -> u32,
    ) -> Option<usize> {
        if self.zone_repeats + 1 == self.replica_count {
            return None;
        }
        let get_zone = |rank| self.zones[get_replica(rank) as usize];
        let new_zone = self.zones[added_node as usize];
        let repeats_zone =
            |rank| (0..rank).any(|earlier_rank| get_zone(earlier_rank) == get_zone(rank));
        let last_in_zone = (0..selected_count).rfind(|&rank| get_zone(rank) == new_zone)?;
        if (0..selected_count).filter(|&rank| repeats_zone(rank)).count() < self.zone_repeats {
            return None;
        }
        Some(
            (last_in_zone..selected_count)
                .rfind(|&rank| repeats_zone(rank))
                .unwrap_or(last_in_zone),
        )
    }

    /// Overwrites `replicas` with the nodes that the rule selects from `candidates`, in order.
    #[inline]
    pub fn select_replicas(&self, candidates: impl Iterator<Item = u32>, replicas: &mut Vec<u32>) {
        replicas.clear();
        let mut zone_repeats = self.zone_repeats;
        for node in candidates {
            let zone = self.zones[node as usize];
            let shares_zone = replicas.iter().any(|&replica| self.zones[replica as usize] == zone);
            if shares_zone && (zone_repeats == 0 || replicas.contains(&node)) {
                continue;
            }
            zone_repeats -= usize::from(shares_zone);
            replicas.push(node);
            if replicas.len() == self.replica_count {
                return;
            }
        }
    }
}
