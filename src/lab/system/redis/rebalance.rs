//! `redis-cli --cluster rebalance --cluster-use-empty-masters`, in `f32` arithmetic like redis-cli.

use foldhash::HashMap;

pub(super) struct Master {
    /// The value that identifies this master in the `holders` array.
    pub id: u32,
    pub weight: f32,
}

/// Reassigns slots in `holders` if any master's slot count deviates from its target count by more
/// than `threshold` percent. `masters` must be in redis-cli's listing order.
pub(super) fn rebalance_slots(holders: &mut [u32], masters: &[Master], threshold: f32) {
    let mut slots_by_master: HashMap<u32, Vec<usize>> =
        masters.iter().map(|master| (master.id, Vec::new())).collect();
    for (slot, holder) in holders.iter().enumerate() {
        slots_by_master.entry(*holder).or_default().push(slot);
    }
    let total_weight: f32 = masters.iter().map(|master| master.weight).sum();
    let total_slot_count = holders.len() as f32;
    let mut exceeds_threshold = false;
    let mut compute_surplus = |master: &Master| {
        let slot_count = slots_by_master[&master.id].len() as i64;
        let target_count = (total_slot_count / total_weight * master.weight) as i64;
        exceeds_threshold |= match slot_count {
            0 => target_count > 1,
            _ => (100.0 - 100.0 * target_count as f64 / slot_count as f64).abs() as f32 > threshold,
        };
        (slot_count - target_count, master.id)
    };
    let mut surpluses: Vec<_> = masters.iter().map(&mut compute_surplus).collect();
    if !exceeds_threshold || threshold == 0.0 {
        return;
    }

    // `target_count` is rounded down, so `remainder` is distributed among masters with no surplus.
    let remainder = surpluses.iter().map(|(surplus, _)| surplus).sum::<i64>().max(0);
    let receivers: Vec<_> = (0..surpluses.len()).filter(|&index| surpluses[index].0 <= 0).collect();
    receivers.iter().cycle().take(remainder as usize).for_each(|&index| surpluses[index].0 -= 1);

    surpluses.sort_by_key(|&(surplus, _)| surplus);
    let mut receiver_index = 0;
    let mut donor_index = surpluses.len() - 1;
    while receiver_index < donor_index
        && surpluses[receiver_index].0 <= 0
        && surpluses[donor_index].0 >= 0
    {
        let slot_count = surpluses[donor_index].0.min(-surpluses[receiver_index].0);
        for slot in slots_by_master
            .entry(surpluses[donor_index].1)
            .or_default()
            .drain(..slot_count as usize)
        {
            holders[slot] = surpluses[receiver_index].1;
        }
        surpluses[receiver_index].0 += slot_count;
        surpluses[donor_index].0 -= slot_count;
        receiver_index += usize::from(surpluses[receiver_index].0 == 0);
        donor_index -= usize::from(surpluses[donor_index].0 == 0);
    }
}
