//! `hash_balance_factor`, as in `BoundedLoadHashingLoadBalancer`.

use foldhash::HashMap;

use super::mt19937::Mt19937;
use super::rule::BALANCE_FACTOR;
use crate::hashing::placement::{Placement, Shape};
use crate::hashing::scheme::Spec;
use crate::lab::system::load_bound::{BalanceFactor, LoadBound, OverflowRule};
use crate::util::error::Result;

pub(super) fn build_load_bound(spec: &Spec, placement: &Placement) -> Result<Option<LoadBound>> {
    let Some(factor) = BalanceFactor::from_option(spec, BALANCE_FACTOR.name)? else {
        return Ok(None);
    };
    let is_in_panic = assigns_keys_to_down_hosts(placement);
    let cluster = placement.cluster().map_nodes(|_, node| node.down &= !is_in_panic)?;
    let shares = cluster.weight_shares();
    // A host is eligible with at most `slots` requests in flight, so its limit is `slots + 1`.
    let compute_limit = move |node: usize, in_flight_count| {
        let slots = (factor.count_total_slots(in_flight_count) as f64 * shares[node]).ceil();
        (slots as u64).max(1) + 1
    };
    let hosts = cluster.live().map(|(index, _)| index).collect();
    Ok(Some(LoadBound {
        factor: factor.to_ratio(),
        compute_limit: Box::new(compute_limit),
        overflow: Box::new(ShuffleOverflow { hosts }),
    }))
}

fn assigns_keys_to_down_hosts(placement: &Placement) -> bool {
    let holders = match placement.shape() {
        Shape::Arcs(arcs) => arcs.all_holders(),
        Shape::Table(table) => table.slots(),
        _ => &[],
    };
    holders.iter().any(|&holder| placement.cluster()[holder as usize].down)
}

/// Probes `hosts` in the order of a Fisher-Yates shuffle seeded by the key's hash. The total slot
/// count exceeds the in-flight request count, so at least one host is eligible.
struct ShuffleOverflow {
    hosts: Vec<u32>,
}

impl OverflowRule for ShuffleOverflow {
    fn compute_search_start(&self, position: u64) -> u32 {
        position as u32
    }

    fn find_node(&self, seed: u32, has_capacity: &dyn Fn(u32) -> bool) -> Option<u32> {
        let mut generator = Mt19937::new(seed);
        // Only the swapped entries are stored, since the search usually ends within a few steps.
        let mut swapped_hosts: HashMap<usize, u32> = HashMap::default();
        for step in 0..self.hosts.len() {
            let remaining_count = (self.hosts.len() - step) as u64;
            let offset = loop {
                let offset = u64::from(generator.next_u32()) / ((1 << 32) / remaining_count);
                if offset < remaining_count {
                    break offset as usize;
                }
            };
            let get_host = |index| swapped_hosts.get(&index).copied().unwrap_or(self.hosts[index]);
            let (host, skipped_host) = (get_host(step + offset), get_host(step));
            if has_capacity(host) {
                return Some(host);
            }
            swapped_hosts.insert(step + offset, skipped_host);
        }
        None
    }
}
