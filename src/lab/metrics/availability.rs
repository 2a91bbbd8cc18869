//! Computes which keys lose all replicas or their quorum: in the current cluster, and immediately
//! after one machine, two machines or a zone fail, before any re-replication.

use std::sync::Arc;

use foldhash::HashMap;

use crate::hashing::placement::Placement;
use crate::lab::engine::{KeyHolders, LoadCounts, fold_holder_sets};
use crate::lab::keys::Keys;
use crate::util::error::Result;

/// A two-machine failure is minor if its loss is at most this fraction of the worst pair's loss.
pub(crate) const MINOR_LOSS_FRACTION: f64 = 0.01;

/// The fractions of the load that are unavailable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outage {
    /// The load fraction of keys with no live replica.
    pub unserved: f64,
    /// The load fraction of keys without a live majority of replicas.
    pub no_quorum: f64,
}

/// Outage statistics for a placement. A machine is identified by the index of its first node.
pub struct Availability {
    /// The zones, in order of first appearance.
    pub zones: Vec<Arc<str>>,
    /// The machines with at least one live node.
    live_machines: Vec<u32>,
    sums: OutageSums,
    total_load: f64,
}

/// The total weight of the keys that lose all replicas, and of those that lose quorum.
#[derive(Clone, Copy, Default)]
struct LostWeight {
    all_replicas: u128,
    quorum: u128,
}

#[derive(Clone, Default)]
struct OutageSums {
    baseline: LostWeight,
    /// The additional loss if each machine, or each zone, fails.
    by_machine: Vec<LostWeight>,
    by_zone: Vec<LostWeight>,
    /// Per machine pair, the quorum loss if both fail, minus the sum of their `by_machine` losses.
    by_pair: HashMap<(u32, u32), i128>,
    /// Scratch buffer: the machines or zones of one key, each with its live replica count.
    replica_counts: Vec<(u32, usize)>,
}

/// The machine index and zone index of each node.
struct FailureDomains<'a> {
    placement: &'a Placement,
    machines: Vec<u32>,
    zones: Vec<Option<u32>>,
    include_pairs: bool,
}

impl LostWeight {
    fn add(&mut self, other: Self) {
        self.all_replicas += other.all_replicas;
        self.quorum += other.quorum;
    }
}

impl OutageSums {
    fn add(&mut self, domains: &FailureDomains, holders: &[u32], weight: u128) {
        let cluster = domains.placement.cluster();
        let assigned_nodes =
            holders.iter().map(|&holder| holder as usize).filter(|&node| node < cluster.len());
        let live_nodes = assigned_nodes.clone().filter(|&node| !cluster[node].down);
        let replica_count = assigned_nodes.count();
        if replica_count == 0 {
            return;
        }
        let live_count = live_nodes.clone().count();
        let quorum = replica_count / 2 + 1;
        let select_weight = |is_lost: bool| if is_lost { weight } else { 0 };
        let loses_quorum =
            |failed_count: usize| live_count >= quorum && live_count - failed_count < quorum;
        let compute_loss = |failed_count: usize| LostWeight {
            all_replicas: select_weight(failed_count == live_count),
            quorum: select_weight(loses_quorum(failed_count)),
        };
        self.baseline.add(LostWeight {
            all_replicas: select_weight(live_count == 0),
            quorum: select_weight(live_count < quorum),
        });

        count_occurrences(
            live_nodes.clone().filter_map(|node| domains.zones[node]),
            &mut self.replica_counts,
        );
        for &(zone, failed_count) in &self.replica_counts {
            self.by_zone[zone as usize].add(compute_loss(failed_count));
        }
        count_occurrences(live_nodes.map(|node| domains.machines[node]), &mut self.replica_counts);
        for (index, &(machine, failed_count)) in self.replica_counts.iter().enumerate() {
            self.by_machine[machine as usize].add(compute_loss(failed_count));
            for &(other_machine, other_failed_count) in
                self.replica_counts[..index].iter().filter(|_| domains.include_pairs)
            {
                let joint_loss = i128::from(loses_quorum(failed_count + other_failed_count));
                let extra_loss = joint_loss
                    - i128::from(loses_quorum(failed_count))
                    - i128::from(loses_quorum(other_failed_count));
                if extra_loss != 0 {
                    *self.by_pair.entry(sort_pair(machine, other_machine)).or_default() +=
                        extra_loss * weight as i128;
                }
            }
        }
    }

    fn merge(&mut self, other: Self) {
        self.baseline.add(other.baseline);
        self.by_machine.iter_mut().zip(other.by_machine).for_each(|(sum, addend)| sum.add(addend));
        self.by_zone.iter_mut().zip(other.by_zone).for_each(|(sum, addend)| sum.add(addend));
        for (pair, extra_loss) in other.by_pair {
            *self.by_pair.entry(pair).or_default() += extra_loss;
        }
    }
}

fn sort_pair(a: u32, b: u32) -> (u32, u32) {
    (a.min(b), a.max(b))
}

/// Overwrites `counts` with each distinct value in `items` and its number of occurrences.
fn count_occurrences(items: impl Iterator<Item = u32>, counts: &mut Vec<(u32, usize)>) {
    counts.clear();
    for item in items {
        match counts.iter_mut().find(|(value, _)| *value == item) {
            Some((_, count)) => *count += 1,
            None => counts.push((item, 1)),
        }
    }
}

impl Availability {
    /// Computes the outage statistics. `load_counts` must be the result of counting `keys` under
    /// `placement`. Two-machine failures are evaluated only if `include_pairs` is `true`.
    pub fn new(
        placement: &Placement,
        load_counts: &LoadCounts,
        keys: &Keys,
        include_pairs: bool,
    ) -> Result<Self> {
        Self::with_holders(placement, load_counts, keys, None, include_pairs)
    }

    /// Like [`new`](Self::new), but reuses `key_holders`, the holders of `keys` under `placement`.
    pub fn with_holders(
        placement: &Placement,
        load_counts: &LoadCounts,
        keys: &Keys,
        key_holders: Option<&KeyHolders>,
        include_pairs: bool,
    ) -> Result<Self> {
        let cluster = placement.cluster();
        let mut index_by_zone = HashMap::default();
        let mut zones = Vec::new();
        let mut get_zone_index = |zone: &Arc<str>| {
            *index_by_zone.entry(zone.clone()).or_insert_with(|| {
                zones.push(zone.clone());
                zones.len() as u32 - 1
            })
        };
        let zone_indices =
            cluster.iter().map(|node| node.zone.as_ref().map(&mut get_zone_index)).collect();
        let domains = FailureDomains {
            placement,
            machines: cluster.compute_machine_indices(),
            zones: zone_indices,
            include_pairs,
        };
        let create_sums = || OutageSums {
            by_machine: vec![LostWeight::default(); cluster.len()],
            by_zone: vec![LostWeight::default(); zones.len()],
            ..OutageSums::default()
        };

        let mut sums = create_sums();
        if placement.copies() == 1 {
            for (node, &load) in (0..).zip(&load_counts.loads) {
                sums.add(&domains, &[node], load);
            }
        } else {
            let add_holders = |sums: &mut OutageSums, [holders]: [&[u32]; 1], weight| {
                sums.add(&domains, holders, weight)
            };
            let partial_sums = match key_holders {
                Some(key_holders) => key_holders.fold_holder_sets(create_sums, add_holders)?,
                None => fold_holder_sets([placement], keys, create_sums, add_holders)?,
            };
            partial_sums.into_iter().for_each(|partial_sums| sums.merge(partial_sums));
        }
        let mut live_machines: Vec<_> =
            cluster.live().map(|(node, _)| domains.machines[node as usize]).collect();
        live_machines.sort_unstable();
        live_machines.dedup();
        let total_load =
            (load_counts.loads.iter().sum::<u128>() / placement.copies() as u128) as f64;
        Ok(Self { zones, live_machines, sums, total_load })
    }

    fn compute_outage(&self, mut loss: LostWeight) -> Outage {
        loss.add(self.sums.baseline);
        Outage {
            unserved: loss.all_replicas as f64 / self.total_load,
            no_quorum: loss.quorum as f64 / self.total_load,
        }
    }

    pub fn current_outage(&self) -> Outage {
        self.compute_outage(LostWeight::default())
    }

    pub fn compute_machine_outage(&self, machine: u32) -> Outage {
        self.compute_outage(self.sums.by_machine[machine as usize])
    }

    pub fn compute_zone_outage(&self, zone: usize) -> Outage {
        self.compute_outage(self.sums.by_zone[zone])
    }

    pub fn live_machines(&self) -> &[u32] {
        &self.live_machines
    }

    fn get_machine_loss(&self, machine: u32) -> i128 {
        self.sums.by_machine[machine as usize].quorum as i128
    }

    fn compute_pair_loss(&self, pair: (u32, u32)) -> i128 {
        self.get_machine_loss(pair.0)
            + self.get_machine_loss(pair.1)
            + self.sums.by_pair.get(&pair).unwrap_or(&0)
    }

    /// Returns the pair of machines whose failure causes the largest quorum loss, and the total
    /// load fraction then without quorum. Ties are broken by the lowest machine indices. Returns
    /// `None` if no pair causes a loss.
    pub fn find_worst_pair(&self) -> Option<([u32; 2], f64)> {
        // Losses of pairs not in `by_pair` are additive, so each machine is paired only with the
        // first such machine in `machines_by_loss`.
        let mut machines_by_loss = self.live_machines.clone();
        machines_by_loss.sort_by_key(|&machine| -self.get_machine_loss(machine));
        let disjoint_pairs = machines_by_loss.iter().filter_map(|&machine| {
            let pairs = machines_by_loss
                .iter()
                .filter(|&&other_machine| other_machine != machine)
                .map(|&other_machine| sort_pair(machine, other_machine));
            pairs.into_iter().find(|pair| !self.sums.by_pair.contains_key(pair))
        });
        let candidates = self.sums.by_pair.keys().copied().chain(disjoint_pairs);
        let worst_pair = candidates.min_by_key(|&pair| (-self.compute_pair_loss(pair), pair))?;
        let quorum_loss = Some(self.compute_pair_loss(worst_pair) as u128)
            .filter(|&quorum_loss| quorum_loss > 0)?;
        Some((
            [worst_pair.0, worst_pair.1],
            self.compute_outage(LostWeight { all_replicas: 0, quorum: quorum_loss }).no_quorum,
        ))
    }

    /// Returns the fraction of live machine pairs whose failure adds more than `min_loss` to the
    /// load fraction without quorum, or NaN if there are no pairs.
    pub fn compute_quorum_loss_pair_fraction(&self, min_loss: f64) -> f64 {
        let min_weight = (min_loss * self.total_load) as i128;
        // Count as if all losses were additive, and then correct for the pairs in `by_pair`.
        let mut losses: Vec<_> =
            self.live_machines.iter().map(|&machine| self.get_machine_loss(machine)).collect();
        losses.sort_unstable();
        let mut losing_count = 0;
        for (index, loss) in losses.iter().enumerate() {
            let within_count = losses[..index].partition_point(|other| loss + other <= min_weight);
            losing_count += (index - within_count) as i64;
        }
        for (&(a, b), extra_loss) in &self.sums.by_pair {
            let additive_loss = self.get_machine_loss(a) + self.get_machine_loss(b);
            losing_count += i64::from(additive_loss + extra_loss > min_weight)
                - i64::from(additive_loss > min_weight);
        }
        losing_count as f64 / (losses.len() * losses.len().saturating_sub(1) / 2) as f64
    }
}
