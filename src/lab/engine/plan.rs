//! Groups the jobs of a batch into passes over the keys, and plans the histograms of each pass.

use super::slot_pairs::SlotPairs;
use super::strategy::{CountingStrategy, PlannedJob};
use crate::hashing::key_map::KeyMap;

/// Limit on the total `bin_count` of `Pass::histograms`, which bounds their memory use.
const MAX_BINS_PER_PASS: u64 = 1 << 22;

/// The jobs and histograms that share one hashing pass over the keys.
#[derive(Default)]
pub(super) struct Pass<'a> {
    pub jobs: Vec<&'a PlannedJob<'a>>,
    /// Batch index of each element of `jobs`.
    pub indices: Vec<usize>,
    /// The key map shared by all `jobs` with `uses_ranks()`, or `None` if there are none.
    pub ranked_map: Option<&'a KeyMap>,
    pub histograms: Vec<PlannedHistogram<'a>>,
}

pub(super) struct PlannedHistogram<'a> {
    pub map: &'a KeyMap,
    pub layout: SlotPairs,
    /// The requested layouts that were merged into `layout`.
    pub requested_layouts: Vec<SlotPairs>,
}

/// Adds `planned_job` to the first of `passes` for which `can_accept` is true, or to a new pass.
pub(super) fn add_job<'a>(
    passes: &mut Vec<Pass<'a>>,
    job_index: usize,
    planned_job: &'a PlannedJob<'a>,
) {
    let pass_index =
        passes.iter().position(|pass| pass.can_accept(planned_job)).unwrap_or(passes.len());
    if pass_index == passes.len() {
        passes.push(Pass::default());
    }
    let pass = &mut passes[pass_index];
    let map = planned_job.job.placement.key_map();
    pass.jobs.push(planned_job);
    pass.indices.push(job_index);
    if planned_job.uses_ranks() {
        pass.ranked_map = Some(map);
    }
    iter_layouts(planned_job).for_each(|pairs| pass.add_histogram(map, pairs));
}

fn iter_layouts(planned_job: &PlannedJob) -> impl Iterator<Item = SlotPairs> {
    planned_job.iter_strategies().filter_map(|strategy| match strategy {
        CountingStrategy::Histogram { pairs, .. } => Some(pairs),
        _ => None,
    })
}

impl<'a> Pass<'a> {
    fn can_accept(&self, planned_job: &PlannedJob) -> bool {
        let map = planned_job.job.placement.key_map();
        if !self.jobs[0].job.placement.key_map().has_same_hash_values(map) {
            return false;
        }
        if planned_job.uses_ranks() {
            return self.ranked_map.is_none_or(|ranked_map| ranked_map == map);
        }
        let bin_count: u64 =
            self.histograms.iter().map(|histogram| histogram.layout.bin_count()).sum();
        bin_count < MAX_BINS_PER_PASS
            || iter_layouts(planned_job).all(|pairs| self.has_histogram(map, pairs))
    }

    fn has_histogram(&self, map: &KeyMap, pairs: SlotPairs) -> bool {
        self.histograms
            .iter()
            .any(|histogram| histogram.map == map && histogram.requested_layouts.contains(&pairs))
    }

    fn add_histogram(&mut self, map: &'a KeyMap, pairs: SlotPairs) {
        if self.has_histogram(map, pairs) {
            return;
        }
        for histogram in self.histograms.iter_mut().filter(|histogram| histogram.map == map) {
            if let Some(merged_layout) = histogram.layout.try_merge(pairs) {
                histogram.layout = merged_layout;
                histogram.requested_layouts.push(pairs);
                return;
            }
        }
        self.histograms.push(PlannedHistogram {
            map,
            layout: pairs,
            requested_layouts: vec![pairs],
        });
        self.histograms.sort_by_key(|histogram| histogram.layout.get_sort_key());
    }
}
