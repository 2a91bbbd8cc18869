//! The caches of all nodes for one cache size, and their counters.

use rayon::prelude::*;

use super::lru::Lru;
use super::requests::Requests;
use super::timeline::HitSeries;

enum Cache {
    Objects(Lru<u8>),
    Bytes(Lru<u64>),
}

/// The number of requests that a node received, and how many of them were hits.
#[derive(Clone, Copy, Default)]
pub(super) struct CacheCounters {
    pub requests: u64,
    pub hits: u64,
}

pub(super) struct NodeCache {
    /// `None` if the node is down.
    cache: Option<Cache>,
    counts: CacheCounters,
}

/// The counts of the warm-up, or of the requests before or after the change.
pub(super) struct PhaseCounts {
    /// The counters by node index. The extra last element counts requests that reached no node.
    pub nodes: Vec<CacheCounters>,
    pub series: HitSeries,
    pub requested_bytes: u128,
    pub hit_bytes: u128,
    /// The misses of caches that were not yet full.
    pub fill_miss_count: u64,
    pub spilled_count: u64,
}

pub(super) struct CacheSet {
    /// The caches by node index, plus a last element whose `cache` is `None`.
    nodes: Vec<NodeCache>,
    is_in_bytes: bool,
    series: HitSeries,
    requested_bytes: u128,
    hit_bytes: u128,
    reported_fill_miss_count: u64,
    /// The results of the current requests, in order of arrival and in the order of `NodeBatches`.
    hits: Vec<bool>,
    batch_hits: Vec<bool>,
}

impl CacheSet {
    /// Creates empty caches. `capacities` has each node's capacity, or `None` if it is down.
    pub fn new(capacities: &[Option<u64>], is_in_bytes: bool) -> Self {
        let create_cache = |capacity| match is_in_bytes {
            true => Cache::Bytes(Lru::new(capacity)),
            false => Cache::Objects(Lru::new(capacity)),
        };
        let caches = capacities.iter().map(|capacity| capacity.map(create_cache)).chain([None]);
        Self {
            nodes: caches
                .map(|cache| NodeCache { cache, counts: CacheCounters::default() })
                .collect(),
            is_in_bytes,
            series: HitSeries::default(),
            requested_bytes: 0,
            hit_bytes: 0,
            reported_fill_miss_count: 0,
            hits: Vec::new(),
            batch_hits: Vec::new(),
        }
    }

    /// Switches to the nodes after a change. A node keeps the cache of its counterpart in
    /// `old_to_new`, and otherwise gets an empty cache of its element of `capacities`.
    pub fn apply_change(&mut self, capacities: &[Option<u64>], old_to_new: &[Option<u32>]) {
        let old_set = std::mem::replace(self, Self::new(capacities, self.is_in_bytes));
        for (old_node, new_index) in old_set.nodes.into_iter().zip(old_to_new) {
            if let (Some(old_cache), Some(new_index)) = (old_node.cache, new_index)
                && let Some(cache) = &mut self.nodes[*new_index as usize].cache
            {
                *cache = old_cache;
            }
        }
        self.reported_fill_miss_count = self.count_fill_misses();
    }

    /// Serves one request. Call `record_hits` after the last request of `requests`.
    #[inline(always)]
    pub fn serve_request(&mut self, requests: Requests, index: usize, node: u32) -> bool {
        let (node, key) = (&mut self.nodes[node as usize], requests.keys[index]);
        let is_hit = match &mut node.cache {
            Some(Cache::Objects(lru)) => lru.access(key, 1),
            Some(Cache::Bytes(lru)) => lru.access(key, requests.sizes[index].max(1)),
            None => false,
        };
        node.counts.requests += 1;
        node.counts.hits += u64::from(is_hit);
        self.hits.push(is_hit);
        is_hit
    }

    /// Serves `requests`, which `batches` has grouped by node, with the nodes in parallel.
    pub fn serve_batches(&mut self, requests: Requests, batches: &NodeBatches) {
        self.batch_hits.resize(requests.keys.len(), false);
        let (mut remaining_hits, mut tasks) = (&mut self.batch_hits[..], Vec::new());
        for (node, &[start, end]) in self.nodes.iter_mut().zip(batches.offsets.array_windows()) {
            let (hits, rest) = remaining_hits.split_at_mut((end - start) as usize);
            remaining_hits = rest;
            if !hits.is_empty() {
                tasks.push((node, start as usize, hits));
            }
        }
        tasks.into_par_iter().for_each(|(node, start, hits)| {
            let keys = &batches.keys[start..][..hits.len()];
            match &mut node.cache {
                Some(Cache::Objects(lru)) => lru.access_all(keys, |_| 1, hits),
                Some(Cache::Bytes(lru)) => {
                    lru.access_all(keys, |index| batches.sizes[start + index].max(1), hits)
                }
                None => hits.fill(false),
            }
            node.counts.requests += hits.len() as u64;
            node.counts.hits += super::timeline::count_hits(hits);
        });
        let batch_hits = &self.batch_hits;
        self.hits.extend(batches.batch_indices.iter().map(|&index| batch_hits[index as usize]));
        self.record_hits(requests);
    }

    /// Adds the results of `requests` to the timeline and to the byte counts.
    pub fn record_hits(&mut self, requests: Requests) {
        self.series.extend(&self.hits);
        for (&size, &is_hit) in requests.sizes.iter().zip(&self.hits) {
            self.requested_bytes += u128::from(size);
            self.hit_bytes += u128::from(size * u64::from(is_hit));
        }
        self.hits.clear();
    }

    /// Sets the timeline's resolution, if the window length is known before the phase starts.
    pub fn set_window_len(&mut self, window_len: u64) {
        self.series = HitSeries::with_bin_len(window_len);
    }

    /// Returns the counts since the previous call, and resets them.
    pub fn take_counts(&mut self, spilled_count: u64) -> PhaseCounts {
        let total_fill_misses = self.count_fill_misses();
        let previous_total =
            std::mem::replace(&mut self.reported_fill_miss_count, total_fill_misses);
        PhaseCounts {
            nodes: self.nodes.iter_mut().map(|node| std::mem::take(&mut node.counts)).collect(),
            series: std::mem::take(&mut self.series),
            requested_bytes: std::mem::take(&mut self.requested_bytes),
            hit_bytes: std::mem::take(&mut self.hit_bytes),
            fill_miss_count: total_fill_misses - previous_total,
            spilled_count,
        }
    }

    fn count_fill_misses(&self) -> u64 {
        self.sum_over_caches(Lru::fill_miss_count, Lru::fill_miss_count)
    }

    pub fn count_cached_objects(&self) -> u64 {
        self.sum_over_caches(|lru| lru.entry_count() as u64, |lru| lru.entry_count() as u64)
    }

    fn sum_over_caches(
        &self,
        by_objects: fn(&Lru<u8>) -> u64,
        by_bytes: fn(&Lru<u64>) -> u64,
    ) -> u64 {
        let get_value = |node: &NodeCache| match &node.cache {
            Some(Cache::Objects(lru)) => by_objects(lru),
            Some(Cache::Bytes(lru)) => by_bytes(lru),
            None => 0,
        };
        self.nodes.iter().map(get_value).sum()
    }
}

/// Requests sorted by node, so that each cache serves its requests consecutively.
#[derive(Default)]
pub(super) struct NodeBatches {
    /// Node `i` has the elements `offsets[i]..offsets[i + 1]` of `keys` and `sizes`.
    offsets: Vec<u32>,
    keys: Vec<u32>,
    sizes: Vec<u64>,
    /// Each request's index in `keys`, in order of arrival.
    batch_indices: Vec<u32>,
}

impl NodeBatches {
    /// Replaces the contents by a counting sort of `requests`. Each of `nodes` is `<= node_count`.
    pub fn sort_requests(&mut self, requests: Requests, nodes: &[u32], node_count: usize) {
        self.offsets.clear();
        self.offsets.resize(node_count + 2, 0);
        // `cursors[i]` is first the count of node `i`, then its start, and finally its end.
        let cursors = &mut self.offsets[1..];
        nodes.iter().for_each(|&node| cursors[node as usize] += 1);
        let mut prefix_sum = 0;
        cursors.iter_mut().for_each(|cursor| prefix_sum += std::mem::replace(cursor, prefix_sum));

        self.keys.resize(nodes.len(), 0);
        self.batch_indices.resize(nodes.len(), 0);
        let sorted_keys = &mut self.keys[..];
        for ((&node, &key), index) in nodes.iter().zip(requests.keys).zip(&mut self.batch_indices) {
            let cursor = cursors[node as usize];
            (cursors[node as usize], *index) = (cursor + 1, cursor);
            sorted_keys[cursor as usize] = key;
        }
        self.sizes.resize(requests.sizes.len(), 0);
        for (&size, &index) in requests.sizes.iter().zip(&self.batch_indices) {
            self.sizes[index as usize] = size;
        }
    }
}
