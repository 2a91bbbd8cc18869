//! Counts the loads after each of many single-machine failures. Every key is looked up once, and
//! again only under the failure of a machine that has one of its replicas.

use rayon::prelude::*;

use super::LoadCounts;
use super::progress::ProgressCallback;
use crate::hashing::cluster::NodeMatching;
use crate::hashing::placement::{Assigner, NOBODY, Placement};
use crate::lab::keys::{KeySetReader, Keys};
use crate::util::byte_strings::{BLOCK, TextBlock};
use crate::util::error::Result;

/// The maximum number of stored holders, at 2 bytes each. The other keys are looked up again.
const MAX_STORED_HOLDERS: usize = 1 << 26;
/// The number of affected keys that are looked up together under one failure.
const AFFECTED_BATCH_SIZE: usize = 256;

/// A placement with one machine down or removed.
pub struct DegradedPlacement {
    /// The index of the first node of the failed machine.
    pub machine: u32,
    pub placement: Placement,
}

/// The result of looking up every key under one placement.
pub struct KeyHolders<'a> {
    placement: &'a Placement,
    keys: &'a Keys,
    /// Stripe `i` has the blocks whose index is `i` modulo `stripes.len()`.
    stripes: Vec<Stripe>,
}

struct Stripe {
    counts: LoadCounts,
    /// The holders of the stripe's first blocks. `NOBODY` is truncated to `u16::MAX`.
    holders: Vec<u16>,
}

/// The effect of one failure on the keys of one stripe.
struct LoadChange<'a> {
    placement: &'a Placement,
    /// The load of the affected keys, by node index before and after the failure.
    before: LoadCounts,
    after: LoadCounts,
    /// The affected keys that are not yet in `after`, as either `texts` or `positions`.
    texts: TextBlock,
    positions: Vec<u64>,
    weights: Vec<u64>,
}

fn create_counts(placement: &Placement) -> LoadCounts {
    LoadCounts { loads: vec![0; placement.cluster().len() + 1], movements: Vec::new() }
}

fn add_loads(counts: &mut LoadCounts, holders: &[u32], replica_count: usize, weights: &[u64]) {
    for replica_index in 0..replica_count {
        for (holder_set, &weight) in holders.chunks_exact(replica_count).zip(weights) {
            counts.add_load(holder_set[replica_index], weight.into());
        }
    }
}

impl<'a> KeyHolders<'a> {
    /// Looks up `keys`, which must not be `Keys::Exact`. Calls `advance` with the number of keys
    /// processed since the previous call.
    pub fn new(
        placement: &'a Placement,
        keys: &'a Keys,
        advance: ProgressCallback,
    ) -> Result<Self> {
        let are_indices_narrow = placement.cluster().len() <= u16::MAX.into();
        let max_stored_holders = if are_indices_narrow { MAX_STORED_HOLDERS } else { 0 };
        Self::with_limit(placement, keys, advance, max_stored_holders)
    }

    fn with_limit(
        placement: &'a Placement,
        keys: &'a Keys,
        advance: ProgressCallback,
        max_stored_holders: usize,
    ) -> Result<Self> {
        let stripe_count = rayon::current_num_threads();
        let block_size = BLOCK * placement.copies();
        let stored_block_count = (max_stored_holders / block_size / stripe_count)
            .min(keys.block_count().div_ceil(stripe_count as u64) as usize);
        let fill_stripe = |stripe_index: usize| {
            let mut counts = create_counts(placement);
            let mut stored_holders = Vec::with_capacity(stored_block_count * block_size);
            let (mut reader, mut assigner) = (keys.create_reader(), placement.assigner(0));
            let (mut positions, mut weights) = ([0; BLOCK], [0; BLOCK]);
            for block_index in (stripe_index as u64..keys.block_count()).step_by(stripe_count) {
                let len = reader.get_block_len(block_index);
                reader.read_weights(block_index, &mut weights[..len]);
                reader.read_positions(block_index, placement.key_map(), &mut positions[..len])?;
                let holders = assigner.assign(&positions[..len]);
                add_loads(&mut counts, holders, placement.copies(), &weights);
                if stored_holders.len() < stored_block_count * block_size {
                    stored_holders.extend(holders.iter().map(|&holder| holder as u16));
                }
                advance(len as f64);
            }
            Ok(Stripe { counts, holders: stored_holders })
        };
        let stripes: Vec<_> = (0..stripe_count).into_par_iter().map(fill_stripe).collect();
        Ok(Self { placement, keys, stripes: stripes.into_iter().collect::<Result<_>>()? })
    }

    /// Returns the loads before any failure.
    pub fn sum_loads(&self) -> LoadCounts {
        let mut counts = create_counts(self.placement);
        self.stripes.iter().for_each(|stripe| counts.merge(stripe.counts.clone()));
        counts
    }

    fn iter_blocks(&self, stripe_index: usize) -> impl Iterator<Item = u64> {
        (stripe_index as u64..self.keys.block_count()).step_by(self.stripes.len())
    }

    /// Overwrites `holders` with those of block `block_index`. Uses `assigner` if not stored.
    fn read_holders(
        &self,
        block_index: u64,
        reader: &mut KeySetReader,
        assigner: &mut Assigner,
        holders: &mut Vec<u32>,
    ) -> Result<()> {
        let stripe_count = self.stripes.len() as u64;
        let stripe = &self.stripes[(block_index % stripe_count) as usize];
        let mut stored_blocks = stripe.holders.chunks(BLOCK * self.placement.copies());
        holders.clear();
        if let Some(stored_holders) = stored_blocks.nth((block_index / stripe_count) as usize) {
            let widen = |&holder: &u16| if holder == u16::MAX { NOBODY } else { holder.into() };
            holders.extend(stored_holders.iter().map(widen));
        } else {
            let positions = &mut [0; BLOCK][..reader.get_block_len(block_index)];
            reader.read_positions(block_index, self.placement.key_map(), positions)?;
            holders.extend_from_slice(assigner.assign(positions));
        }
        Ok(())
    }

    /// Like [`fold_holder_sets`](super::fold_holder_sets), without looking up the keys again.
    pub fn fold_holder_sets<Accumulator: Send>(
        &self,
        init: impl Fn() -> Accumulator + Sync,
        visit: impl Fn(&mut Accumulator, [&[u32]; 1], u128) + Sync,
    ) -> Result<Vec<Accumulator>> {
        let fold_stripe = |stripe_index: usize| {
            let mut accumulator = init();
            let (mut reader, mut assigner) =
                (self.keys.create_reader(), self.placement.assigner(0));
            let (mut weights, mut holders) = ([0; BLOCK], Vec::new());
            for block_index in self.iter_blocks(stripe_index) {
                self.read_holders(block_index, &mut reader, &mut assigner, &mut holders)?;
                reader.read_weights(block_index, &mut weights[..reader.get_block_len(block_index)]);
                for (holder_set, &weight) in holders.chunks(self.placement.copies()).zip(&weights) {
                    visit(&mut accumulator, [holder_set], weight.into());
                }
            }
            Ok(accumulator)
        };
        let results: Vec<_> = (0..self.stripes.len()).into_par_iter().map(fold_stripe).collect();
        results.into_iter().collect()
    }

    /// Returns the loads of each of `failures`, which must remap only the keys that have a replica
    /// on the failed machine.
    pub fn count_after_failures(&self, failures: &[DegradedPlacement]) -> Result<Vec<LoadCounts>> {
        let cluster = self.placement.cluster();
        let mut failure_by_machine = vec![NOBODY; cluster.len()];
        for (failure_index, failure) in (0..).zip(failures) {
            failure_by_machine[failure.machine as usize] = failure_index;
        }
        let machines = cluster.compute_machine_indices();
        let failure_by_node: Vec<_> =
            machines.iter().map(|&machine| failure_by_machine[machine as usize]).collect();
        let count_stripe =
            |stripe_index| self.count_stripe(stripe_index, failures, &failure_by_node);
        let changes: Vec<_> = (0..self.stripes.len()).into_par_iter().map(count_stripe).collect();
        let changes_by_stripe = changes.into_iter().collect::<Result<Vec<_>>>()?;

        let baseline = self.sum_loads();
        let mut failure_counts = Vec::new();
        for (failure_index, DegradedPlacement { placement, .. }) in failures.iter().enumerate() {
            let iter_changes = || changes_by_stripe.iter().map(|changes| &changes[failure_index]);
            let mut counts = create_counts(placement);
            iter_changes().for_each(|change| counts.merge(change.after.clone()));
            let matching = NodeMatching::match_by_name(cluster, placement.cluster());
            for (node, load) in baseline.loads.iter().enumerate() {
                let affected_load: u128 =
                    iter_changes().map(|change| change.before.loads[node]).sum();
                let new_index = matching.old_to_new().get(node).copied().flatten();
                counts.add_load(new_index.unwrap_or(NOBODY), load - affected_load);
            }
            failure_counts.push(counts);
        }
        Ok(failure_counts)
    }

    /// `failure_by_node` has the index in `failures` of each node's machine, or `NOBODY`.
    fn count_stripe<'b>(
        &self,
        stripe_index: usize,
        failures: &'b [DegradedPlacement],
        failure_by_node: &[u32],
    ) -> Result<Vec<LoadChange<'b>>> {
        let Self { placement, keys, .. } = *self;
        let replica_count = placement.copies();
        let create_change = |failure: &'b DegradedPlacement| LoadChange {
            placement: &failure.placement,
            before: create_counts(placement),
            after: create_counts(&failure.placement),
            texts: TextBlock::default(),
            positions: Vec::new(),
            weights: Vec::new(),
        };
        let mut changes: Vec<_> = failures.iter().map(create_change).collect();
        let get_failure = |&holder: &u32| *failure_by_node.get(holder as usize).unwrap_or(&NOBODY);
        // Unless it needs the texts, a scheme has the same key map after a failure.
        let uses_texts =
            matches!(keys, Keys::Generated(_)) || placement.key_map().needs_key_texts();

        let (mut reader, mut assigner) = (keys.create_reader(), placement.assigner(0));
        let (mut positions, mut weights, mut holders) = ([0; BLOCK], [0; BLOCK], Vec::new());
        for block_index in self.iter_blocks(stripe_index) {
            let len = reader.get_block_len(block_index);
            self.read_holders(block_index, &mut reader, &mut assigner, &mut holders)?;
            reader.read_weights(block_index, &mut weights[..len]);
            if !uses_texts {
                reader.read_positions(block_index, placement.key_map(), &mut positions[..len])?;
            }
            let texts = uses_texts.then(|| reader.read_texts(block_index));
            for (holder_index, failure_index) in holders.iter().map(get_failure).enumerate() {
                let Some(change) = changes.get_mut(failure_index as usize) else { continue };
                let key_index = (holder_index as u32 / replica_count as u32) as usize;
                let holder_set = &holders[key_index * replica_count..][..replica_count];
                // Two replicas can be on one machine, whose failure affects the key once.
                let earlier_holders = &holders[key_index * replica_count..holder_index];
                if earlier_holders.iter().any(|holder| get_failure(holder) == failure_index) {
                    continue;
                }
                for &holder in holder_set {
                    change.before.add_load(holder, weights[key_index].into());
                }
                match texts {
                    Some(texts) => change.texts.push(texts.get(key_index)),
                    None => change.positions.push(positions[key_index]),
                }
                change.weights.push(weights[key_index]);
                if change.weights.len() == AFFECTED_BATCH_SIZE {
                    change.flush_keys()?;
                }
            }
        }
        changes.iter_mut().try_for_each(LoadChange::flush_keys)?;
        Ok(changes)
    }
}

impl LoadChange<'_> {
    /// Looks up the buffered keys, and adds them to `after`.
    fn flush_keys(&mut self) -> Result<()> {
        if self.positions.is_empty() {
            self.positions.resize(self.weights.len(), 0);
            self.placement.key_map().positions(self.texts.texts(), &mut self.positions)?;
        }
        let mut assigner = self.placement.assigner(0);
        let holders = assigner.assign(&self.positions);
        add_loads(&mut self.after, holders, self.placement.copies(), &self.weights);
        self.texts.clear();
        self.positions.clear();
        self.weights.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hashing::cluster::Edit;
    use crate::lab::engine::Job;
    use crate::lab::keys::{KeySource, LoadOptions};
    use crate::test_support::{build_cluster, generate_keys, parse_scheme};

    #[test]
    fn loads_equal_a_recount_for_each_failure() {
        // Node 4 is down, and nodes 5 and 6 are on one machine.
        let cluster = build_cluster(8).map_nodes(|index, node| {
            node.down = index == 4;
            node.address = matches!(index, 5 | 6).then(|| "shared".into());
            node.zone = Some(["a", "b"][index % 2].into());
        });
        let cluster = cluster.unwrap();
        let get_name = |index: usize| cluster[index].name.to_string();
        let specs = [
            "spymemcached",
            "dalli",
            "go-redis",
            "pymemcache",
            "multiprobe:probes=3",
            "anchor",
            "memento",
            "rendezvous:replicas=2",
            "choosek:replicas=3",
            "rendezvous:replicas=3,down=keep",
        ];
        for spec in specs {
            let scheme = parse_scheme(spec).scheme;
            let placement = scheme.place(&cluster).unwrap();
            let fail_machine = |nodes: &[usize]| {
                let edit = if spec.ends_with("keep") { Edit::Remove } else { Edit::Down };
                let edits: Vec<_> = nodes.iter().map(|&node| edit(get_name(node))).collect();
                let degraded_cluster = cluster.edited(&edits).unwrap();
                DegradedPlacement {
                    machine: nodes[0] as u32,
                    placement: scheme.place_after(&placement, &degraded_cluster).unwrap(),
                }
            };
            let failures = [&[5, 6][..], &[0]].map(fail_machine);
            let options =
                LoadOptions { maps: vec![placement.key_map().clone()], ..LoadOptions::default() };
            let listed_keys = KeySource::listed((0..2500).map(|index| (index % 2100).to_string()));
            let key_sets = [
                generate_keys("user:{i}", 4500, "zipf:0.7"),
                listed_keys.open(0, &options).unwrap(),
            ];
            // The first limit stores one block of each stripe.
            let limits = [BLOCK * placement.copies() * rayon::current_num_threads(), usize::MAX];
            for (keys, limit) in key_sets.iter().zip(limits) {
                let recount =
                    |placement: &Placement| Job::new(placement.clone()).count(keys).unwrap();
                let holders = KeyHolders::with_limit(&placement, keys, &|_| {}, limit).unwrap();
                assert_eq!(holders.sum_loads(), recount(&placement), "{spec}");
                let add_holders = |counts: &mut LoadCounts, [holder_set]: [&[u32]; 1], weight| {
                    holder_set.iter().for_each(|&holder| counts.add_load(holder, weight));
                };
                let mut folded_counts = create_counts(&placement);
                for counts in
                    holders.fold_holder_sets(|| create_counts(&placement), add_holders).unwrap()
                {
                    folded_counts.merge(counts);
                }
                assert_eq!(folded_counts, holders.sum_loads(), "{spec}");
                let counts = holders.count_after_failures(&failures).unwrap();
                for (DegradedPlacement { machine, placement }, counts) in
                    failures.iter().zip(counts)
                {
                    assert_eq!(counts, recount(placement), "{spec} without machine {machine}");
                }
            }
        }
    }
}
