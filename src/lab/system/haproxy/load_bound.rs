//! `hash-balance-factor`, as in `chash_server_is_eligible` and `chash_get_server_hash`.

use super::rule::BALANCE_FACTOR;
use crate::hashing::placement::{Placement, Shape};
use crate::hashing::scheme::Spec;
use crate::lab::system::load_bound::{BalanceFactor, LoadBound, RingOverflow};
use crate::util::error::Result;

pub(super) fn build_load_bound(spec: &Spec, placement: &Placement) -> Result<Option<LoadBound>> {
    // `hash-type map-based` has no ring, and ignores the factor.
    let (Some(factor), Shape::Arcs(arcs)) =
        (BalanceFactor::from_option(spec, BALANCE_FACTOR.name)?, placement.shape())
    else {
        return Ok(None);
    };
    let mut cumulative_weights = vec![0];
    let mut total_weight = 0;
    for node in placement.cluster().iter() {
        total_weight += if node.is_live() { node.weight as u128 } else { 0 };
        cumulative_weights.push(total_weight);
    }
    // Servers get consecutive ranges of the slots, in config order. This equals HAProxy's sum of a
    // quotient and a remainder term, in which its scale of 16 per unit of weight cancels.
    let compute_limit = move |node: usize, in_flight_count| {
        let total_slots = u128::from(factor.count_total_slots(in_flight_count));
        let [first_slot, end_slot] =
            [node, node + 1].map(|index| cumulative_weights[index] * total_slots / total_weight);
        ((end_slot - first_slot) as u64).max(1)
    };
    Ok(Some(LoadBound {
        factor: factor.to_ratio(),
        compute_limit: Box::new(compute_limit),
        overflow: Box::new(RingOverflow { arcs: arcs.clone(), is_counterclockwise: false }),
    }))
}
