//! If no node exceeds its capacity, bounded loads equal the loads of the unbounded ring. Checking
//! this with rank queries is much faster than `CountingStrategy::Sequential`.

use super::job::{ComparisonTarget, Job, JobComparison};
use super::load_counts::LoadCounts;
use super::segments::Segments;
use crate::hashing::placement::{BoundedLoadRing, Placement, Shape};

/// A bounded-load job, converted to jobs on `Shape::Arcs` rings with no capacity limit.
pub(super) struct UncappedJob {
    /// One job per placement. `jobs[0]` also contains the comparisons.
    pub jobs: Vec<Job>,
    /// Per-node capacities for each element of `jobs`.
    caps: Vec<Vec<u64>>,
}

impl UncappedJob {
    /// Returns `None` unless all placements of `job` are `Shape::Capped` and use the same key map.
    pub fn from_job(job: &Job, key_count: u64) -> Option<Self> {
        let mut uncapped_job = Self { jobs: Vec::new(), caps: Vec::new() };
        let old_ring = uncapped_job.add_placement(&job.placement, key_count)?;
        for JobComparison { rule, after } in &job.comparisons {
            let ComparisonTarget::Placement(after) = after else { return None };
            if after.key_map() != job.placement.key_map() {
                return None;
            }
            let new_ring = uncapped_job.add_placement(after, key_count)?;
            let after = ComparisonTarget::Segments(Segments::from_arcs(
                &old_ring.arcs,
                &new_ring.arcs,
                rule,
            ));
            uncapped_job.jobs[0].comparisons.push(JobComparison { rule: rule.clone(), after });
        }
        Some(uncapped_job)
    }

    fn add_placement<'a>(
        &mut self,
        placement: &'a Placement,
        key_count: u64,
    ) -> Option<&'a BoundedLoadRing> {
        let Shape::Capped(capped_ring) = placement.shape() else { return None };
        let cluster = placement.cluster();
        let ring = Shape::Arcs(capped_ring.arcs.clone());
        self.jobs.push(Job::new(Placement::new(cluster, placement.key_map().clone(), ring)));
        self.caps.push(
            cluster
                .weight_shares()
                .into_iter()
                .map(|share| capped_ring.compute_capacity(key_count, share))
                .collect(),
        );
        Some(capped_ring)
    }

    /// Returns the counts of the bounded-load job from `job_counts` (one per element of `jobs`), or
    /// `None` if a load exceeds its element of `caps`.
    pub fn resolve_counts(&self, mut job_counts: Vec<LoadCounts>) -> Option<LoadCounts> {
        for (counts, caps) in job_counts.iter().zip(&self.caps) {
            if counts.loads.iter().zip(caps).any(|(&load, &cap)| load > cap.into()) {
                return None;
            }
        }
        Some(job_counts.swap_remove(0))
    }
}
