//! Counting for `Keys::Exact`: every position in the hash space has weight 1, and no key is hashed.

use super::histogram::BinWeights;
use super::load_counts::LoadCounts;
use super::ranks::{self, RankQuery};
use super::strategy::PlannedJob;
use super::tables;
use crate::hashing::hash::low_bits_mask;

pub(super) fn count_exact(planned_job: &PlannedJob) -> LoadCounts {
    let positions =
        AllPositions { max_position: low_bits_mask(planned_job.job.placement.key_map().bits()) };
    let mut counts = planned_job.job.create_empty_counts();
    ranks::count_by_ranks(planned_job, &positions, &mut counts);
    tables::count_by_histogram(
        planned_job,
        |pairs| (pairs, positions.count_remainders(pairs.bin_count())),
        &mut counts,
    );
    counts.finalize()
}

#[derive(Clone, Copy)]
struct AllPositions {
    max_position: u64,
}

impl AllPositions {
    fn count_remainders(self, modulus: u64) -> RemainderCounts {
        let quotient = self.total_weight() / u128::from(modulus);
        let excess = (self.total_weight() % u128::from(modulus)) as u64;
        RemainderCounts { positions: self, quotient, excess }
    }
}

impl RankQuery for AllPositions {
    fn min_position(&self) -> u64 {
        0
    }

    fn max_position(&self) -> u64 {
        self.max_position
    }

    fn total_weight(&self) -> u128 {
        u128::from(self.max_position) + 1
    }

    fn get_cumulative_weight(&self, position: u64) -> u64 {
        position + 1
    }
}

/// Each remainder occurs `quotient` times, and remainders below `excess` occur once more.
struct RemainderCounts {
    positions: AllPositions,
    quotient: u128,
    excess: u64,
}

impl BinWeights for RemainderCounts {
    fn get_weight(&self, remainder: u64) -> u128 {
        self.quotient + u128::from(remainder < self.excess)
    }

    fn sum_by_remainder(&self, modulus: usize) -> Vec<u128> {
        let remainders = self.positions.count_remainders(modulus as u64);
        (0..modulus as u64).map(|remainder| remainders.get_weight(remainder)).collect()
    }
}
