//! The immutable part of a router: its placement, and the nodes of each key.

use rayon::prelude::*;

use super::Router;
use super::sampler::WeightedSampler;
use crate::hashing::cluster::Cluster;
use crate::hashing::placement::{NOBODY, Placement, Shape};
use crate::lab::keys::Keys;
use crate::lab::system::{LoadBound, find_hooks};
use crate::util::byte_strings::{BLOCK, Texts};
use crate::util::error::{Result, invalid};
use crate::util::limits;

pub(super) enum Policy {
    ByKey,
    Bounded(LoadBound),
    RoundRobin,
    Random(WeightedSampler),
    LeastConnections,
}

/// A router on one cluster. Keys are identified by consecutive IDs.
pub(super) struct RouteTable {
    /// The placement without any load bound. If `policy` ignores keys, only its cluster is used.
    pub placement: Placement,
    pub policy: Policy,
    /// Whether a request without a holder fails. Otherwise it is routed by round robin.
    pub rejects_unplaced_keys: bool,
    /// `placement.copies()` node indices for each key.
    pub holders: Vec<u32>,
    /// Under `Policy::Bounded`, the start of each key's overflow search.
    pub search_starts: Vec<u32>,
    pub has_unplaced_keys: bool,
}

impl RouteTable {
    pub fn new(router: &Router, mut placement: Placement) -> Result<Self> {
        let spec = router.to_spec();
        let hooks = find_hooks(spec.catalog_name());
        let policy = match router {
            Router::Scheme(scheme) => {
                scheme
                    .scheme
                    .check_locates(placement.cluster())
                    .map_err(|error| error.at(&spec))?;
                (hooks.build_load_bound)(&spec, &placement)?.map_or(Policy::ByKey, Policy::Bounded)
            }
            Router::RoundRobin => Policy::RoundRobin,
            Router::Random => {
                let shares = placement.cluster().weight_shares();
                let sampler =
                    WeightedSampler::new(shares.iter().map(|&share| share as f32).collect());
                Policy::Random(sampler.ok_or_else(|| invalid!("the cluster has no live nodes"))?)
            }
            Router::LeastConnections => Policy::LeastConnections,
        };
        if let Shape::Capped(ring) = placement.shape() {
            let shape = Shape::Arcs(ring.arcs.clone());
            placement = Placement::new(placement.cluster(), placement.key_map().clone(), shape);
        }
        Ok(Self {
            placement,
            policy,
            rejects_unplaced_keys: hooks.rejects_unplaced_keys,
            holders: Vec::new(),
            search_starts: Vec::new(),
            has_unplaced_keys: false,
        })
    }

    pub fn cluster(&self) -> &Cluster {
        self.placement.cluster()
    }

    pub fn uses_keys(&self) -> bool {
        matches!(self.policy, Policy::ByKey | Policy::Bounded(_))
    }

    /// Returns whether the node of a request depends on the requests in flight.
    pub fn uses_load(&self) -> bool {
        matches!(self.policy, Policy::Bounded(_) | Policy::LeastConnections)
    }

    /// Returns the number of entries that the table stores for each key.
    pub fn count_entries_per_key(&self) -> usize {
        match self.policy {
            Policy::ByKey => self.placement.copies(),
            Policy::Bounded(_) => 2,
            _ => 0,
        }
    }

    pub fn clear_keys(&mut self) {
        self.holders.clear();
        self.search_starts.clear();
    }

    /// Appends `keys`, which get the next IDs.
    pub fn add_keys(&mut self, keys: Texts) -> Result<()> {
        self.add_blocks(keys.len(), &|table, block_indices| {
            let end = keys.len().min(block_indices.end * BLOCK);
            table.look_up(Texts::new(keys.bytes, &keys.spans[block_indices.start * BLOCK..end]))
        })
    }

    /// Appends all of the generated `keys`, which get the next IDs.
    pub fn add_key_set(&mut self, keys: &Keys) -> Result<()> {
        self.add_blocks(keys.key_count().unwrap_or(0) as usize, &|table, block_indices| {
            let (mut reader, mut routes) = (keys.create_reader(), KeyRoutes::default());
            for block_index in block_indices {
                let block_routes = table.look_up(reader.read_texts(block_index as u64))?;
                routes.holders.extend(block_routes.holders);
                routes.search_starts.extend(block_routes.search_starts);
            }
            Ok(routes)
        })
    }

    /// Appends `key_count` keys, whose routes `look_up` computes in parallel for ranges of blocks.
    fn add_blocks(
        &mut self,
        key_count: usize,
        look_up: &(dyn Fn(&Self, std::ops::Range<usize>) -> Result<KeyRoutes> + Sync),
    ) -> Result<()> {
        const BLOCKS_PER_TASK: usize = 16;
        if !self.uses_keys() {
            return Ok(());
        }
        let entry_count = self.holders.len() + key_count * self.placement.copies();
        limits::ROUTE_ENTRIES.check(entry_count as f64)?;
        let block_count = key_count.div_ceil(BLOCK);
        let task_results: Vec<_> = (0..block_count.div_ceil(BLOCKS_PER_TASK))
            .into_par_iter()
            .map(|task| task * BLOCKS_PER_TASK..block_count.min((task + 1) * BLOCKS_PER_TASK))
            .map(|block_indices| look_up(self, block_indices))
            .collect();
        self.holders.reserve(entry_count - self.holders.len());
        for routes in task_results {
            let routes = routes?;
            self.has_unplaced_keys |= routes.holders.contains(&NOBODY);
            self.holders.extend(routes.holders);
            self.search_starts.extend(routes.search_starts);
        }
        Ok(())
    }

    fn look_up(&self, keys: Texts) -> Result<KeyRoutes> {
        let holders = self.placement.assigner(0).assign_keys(keys)?.to_vec();
        let Policy::Bounded(LoadBound { overflow, .. }) = &self.policy else {
            return Ok(KeyRoutes { holders, search_starts: Vec::new() });
        };
        let mut positions = vec![0; keys.len()];
        self.placement.key_map().positions(keys, &mut positions)?;
        let search_starts =
            positions.iter().map(|&position| overflow.compute_search_start(position));
        Ok(KeyRoutes { holders, search_starts: search_starts.collect() })
    }
}

#[derive(Default)]
struct KeyRoutes {
    holders: Vec<u32>,
    search_starts: Vec<u32>,
}
