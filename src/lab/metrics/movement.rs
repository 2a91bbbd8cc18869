//! Metrics for the keys that a cluster change remaps.

use super::ideal::compute_ideal_shares;
use crate::hashing::cluster::NodeMatching;
use crate::hashing::placement::Placement;
use crate::lab::engine::LoadCounts;

/// Remapping metrics, as fractions of the load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MovementMetrics {
    /// The fraction of the load remapped. With replication, the fraction of replicas assigned to a
    /// node that held no replica of the key before the change.
    pub moved_fraction: f64,
    /// The fraction of the load that an ideal scheme would remap.
    pub ideal_fraction: f64,
    /// The fraction remapped between unchanged nodes. NaN unless `replica_counts == [1, 1]`.
    pub needless_fraction: f64,
    replica_counts: [usize; 2],
}

/// Returns the fraction that an ideal scheme remaps between `old_shares` and `new_shares`: the sum
/// of the per-machine share increases. `replica_ratio` is the old replica count over the new one.
pub fn compute_ideal_fraction(
    old_shares: &[f64],
    new_shares: &[f64],
    replica_ratio: f64,
    matching: &NodeMatching,
) -> f64 {
    let mut gains = vec![0.0; new_shares.len()];
    for (node, share) in new_shares.iter().enumerate() {
        gains[matching.get_new_machine_id(node) as usize] += share;
    }
    for (node, share) in old_shares.iter().enumerate() {
        if let Some(machine) = matching.get_old_machine_id(node) {
            gains[machine as usize] -= share * replica_ratio;
        }
    }
    // A `gain` of at most `1e-11 * share` is a rounding error between equal shares.
    let significant_gains =
        gains.into_iter().zip(new_shares).filter(|&(gain, share)| gain > 1e-11 * share);
    significant_gains.fold(0.0, |sum, (gain, _)| sum + gain).min(1.0)
}

impl MovementMetrics {
    /// Computes `ideal_fraction`, which needs no keys. `moved_fraction` and `needless_fraction` are
    /// NaN until [`Self::with_counts`] sets them.
    pub fn from_placements(before: &Placement, after: &Placement, matching: &NodeMatching) -> Self {
        let old_shares = compute_ideal_shares(before, |_, node| node.is_live());
        let new_shares = compute_ideal_shares(after, |_, node| node.is_live());
        let ideal_fraction = compute_ideal_fraction(
            &old_shares,
            &new_shares,
            before.copies() as f64 / after.copies() as f64,
            matching,
        );
        Self {
            moved_fraction: f64::NAN,
            ideal_fraction,
            needless_fraction: f64::NAN,
            replica_counts: [before.copies(), after.copies()],
        }
    }

    /// Sets `moved_fraction` and `needless_fraction` from `counts.movements[comparison_index]`.
    pub fn with_counts(self, counts: &LoadCounts, comparison_index: usize) -> Self {
        let total_weight =
            (counts.loads.iter().sum::<u128>() / self.replica_counts[0] as u128) as f64;
        let movement = &counts.movements[comparison_index];
        Self {
            moved_fraction: movement.moved as f64 / (total_weight * self.replica_counts[1] as f64),
            needless_fraction: if self.replica_counts == [1, 1] {
                movement.moved_between_unchanged as f64 / total_weight
            } else {
                f64::NAN
            },
            ..self
        }
    }
}
