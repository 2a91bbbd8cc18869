//! Selects the counting strategy for each count of a job.

use super::job::{ComparisonTarget, Job, JobComparison};
use super::retained_pairs::RetainedSlotPairs;
use super::segments::Segments;
use super::slot_pairs::SlotPairs;
use crate::hashing::placement::{Placement, Shape, SlotRule, SlotTable};
use crate::lab::keys::Keys;
use crate::util::error::{Result, bail, unsupported};

/// If `bin_count > MAX_BINS`, two lookups per key are faster than a histogram.
const MAX_BINS: u64 = 1 << 21;
/// Maximum number of slot pairs that an exact comparison visits, with and without `record_flows`.
const MAX_EXACT_FLOWS: u64 = 1 << 24;
const MAX_EXACT_PAIRS: u64 = 1 << 28;

/// The algorithm for one count, with the data that it needs from the new placement.
/// `PlannedJob::load_strategy` is selected by comparing `Job::placement` with itself.
#[derive(Clone, Copy)]
pub(super) enum CountingStrategy<'a> {
    /// For rings: rank queries at each arc end. The segments are `None` for loads.
    Ranks(Option<&'a Segments>),
    /// For tables: a joint histogram of each key's old and new slot.
    Histogram { pairs: SlotPairs, before: &'a SlotTable, after: &'a SlotTable },
    /// One lookup per key, in parallel.
    Lookups(&'a Placement),
    /// One lookup per key on a single thread, because a key's node depends on all earlier keys.
    Sequential(&'a Placement),
}

/// A job with the strategy for each of its counts.
pub(super) struct PlannedJob<'a> {
    pub job: &'a Job,
    pub load_strategy: CountingStrategy<'a>,
    /// One strategy per element of `job.comparisons`.
    pub change_strategies: Vec<CountingStrategy<'a>>,
}

impl Job {
    /// Returns an error if the job cannot be counted on `keys`.
    pub fn check_keys(&self, keys: &Keys) -> Result<()> {
        PlannedJob::new(self, keys).map(drop)
    }
}

impl<'a> PlannedJob<'a> {
    pub fn new(job: &'a Job, keys: &Keys) -> Result<Self> {
        let before = &job.placement;
        let load_strategy = match before.shape() {
            Shape::Arcs(_) => CountingStrategy::Ranks(None),
            _ => select_strategy(before, before, keys),
        };
        let select_for_comparison = |comparison: &'a JobComparison| match &comparison.after {
            ComparisonTarget::Segments(segments) => CountingStrategy::Ranks(Some(segments)),
            ComparisonTarget::Placement(after) => select_strategy(before, after, keys),
        };
        let change_strategies = job.comparisons.iter().map(select_for_comparison).collect();
        let planned_job = Self { job, load_strategy, change_strategies };

        if keys.key_count().is_none() {
            planned_job.check_exact()?;
        }
        if planned_job.is_sequential() && keys.is_weighted() {
            unsupported!(
                "bounded loads require keys of equal weight; use uniform keys, or --distinct for a key file. For skewed traffic, run `ringlab replay`"
            );
        }
        if planned_job.is_sequential() && !keys.is_in_input_order() {
            bail!("bounded loads require keys in input order; set `LoadOptions::preserve_order`");
        }
        Ok(planned_job)
    }

    /// Yields `change_strategies`, then `load_strategy`, so that `load_strategy` can reuse a
    /// histogram already planned for a comparison.
    pub fn iter_strategies(&self) -> impl Iterator<Item = CountingStrategy<'a>> {
        self.change_strategies.iter().copied().chain([self.load_strategy])
    }

    /// Yields each sorted list of positions whose ranks the job queries.
    pub fn iter_end_lists(&self) -> impl Iterator<Item = &'a [u64]> {
        let shape = self.job.placement.shape();
        self.iter_strategies().filter_map(move |strategy| match (strategy, shape) {
            (CountingStrategy::Ranks(Some(segments)), _) => Some(&segments.ends[..]),
            (CountingStrategy::Ranks(None), Shape::Arcs(arcs)) => Some(arcs.ends()),
            _ => None,
        })
    }

    pub fn uses_ranks(&self) -> bool {
        matches!(self.load_strategy, CountingStrategy::Ranks(_))
    }

    pub fn is_sequential(&self) -> bool {
        self.iter_strategies().any(|strategy| matches!(strategy, CountingStrategy::Sequential(_)))
    }

    fn check_exact(&self) -> Result<()> {
        const HINT: &str = "give --keys a count";
        match self.load_strategy {
            CountingStrategy::Ranks(_) => {}
            CountingStrategy::Histogram { before, .. } if before.rule() == SlotRule::Modulo => {}
            _ => unsupported!(
                "this scheme places keys one by one, so it has no exact shares; {HINT}"
            ),
        }
        for (strategy, JobComparison { rule, .. }) in
            self.change_strategies.iter().zip(&self.job.comparisons)
        {
            match strategy {
                CountingStrategy::Ranks(_) => {}
                CountingStrategy::Histogram { pairs, before, after } => {
                    let max_pairs =
                        if rule.record_flows { MAX_EXACT_FLOWS } else { MAX_EXACT_PAIRS };
                    if pairs.bin_count() > max_pairs
                        && before.slots().len() != after.slots().len()
                        && RetainedSlotPairs::new_if_cheaper(before, after, rule)
                            .is_none_or(|retained_pairs| retained_pairs.count_pairs() > max_pairs)
                    {
                        unsupported!(
                            "an exact comparison of tables with {} and {} slots exceeds the limit of {max_pairs} slot pairs; {HINT}",
                            before.slots().len(),
                            after.slots().len()
                        );
                    }
                }
                CountingStrategy::Lookups(_) | CountingStrategy::Sequential(_) => unsupported!(
                    "exact shares cannot give the remapped load, because the two placements map keys to hash ranges differently; {HINT}"
                ),
            }
        }
        Ok(())
    }
}

/// Selects the strategy for `before` and `after`, unless both are `Shape::Arcs` with one key map.
fn select_strategy<'a>(
    before: &'a Placement,
    after: &'a Placement,
    keys: &Keys,
) -> CountingStrategy<'a> {
    if before.depends_on_order() || after.depends_on_order() {
        return CountingStrategy::Sequential(after);
    }
    if let (Shape::Table(old_table), Shape::Table(new_table)) = (before.shape(), after.shape())
        && old_table.rule() == new_table.rule()
        && before.key_map() == after.key_map()
    {
        let pairs = SlotPairs::from_tables(old_table, new_table);
        // `Keys::Exact` computes each bin weight without storing a histogram, so `MAX_BINS` does
        // not apply.
        if pairs.bin_count() <= MAX_BINS || keys.key_count().is_none() {
            return CountingStrategy::Histogram { pairs, before: old_table, after: new_table };
        }
    }
    CountingStrategy::Lookups(after)
}
