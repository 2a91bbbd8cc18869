//! Placements: a scheme built on a cluster, represented as a `Shape`. The engine has a counting
//! strategy for each `Shape` variant. Nodes are identified by their index in the cluster.

mod arcs;
mod bounded_load;
mod difference;
mod index;
mod lookup;
mod node_range;
pub(crate) mod points;
mod replicas;
mod scores;
mod sort;
mod table;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub(crate) use arcs::Arcs;
pub(crate) use bounded_load::BoundedLoadRing;
pub(crate) use difference::for_each_difference;
pub use lookup::{Lookup, NOBODY};
pub(crate) use replicas::ReplicaRule;
pub(crate) use scores::Scores;
pub(crate) use table::{Divisor, MonotoneSlotFunction, SlotRule, SlotTable, compute_remainders};

use self::bounded_load::BoundedLoadState;
use self::points::{PointSource, Points, TieBreak};
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::low_bits_mask;
use crate::hashing::key_map::KeyMap;
use crate::hashing::template::Template;
use crate::util::byte_strings::{TextBlock, Texts};
use crate::util::error::{Result, unsupported};

/// The mapping from positions to nodes. To build a custom ring, see [`Placement::ring`].
#[derive(Clone)]
#[non_exhaustive]
pub enum Shape {
    /// An arbitrary lookup, evaluated for each key.
    Computed(Arc<dyn Lookup>),
    /// Ring arcs, counted by the rank of each arc's end among the sorted key positions.
    #[doc(hidden)]
    Arcs(Arcs),
    /// A slot table, counted with one histogram for all tables of the same size.
    #[doc(hidden)]
    Table(SlotTable),
    /// Ring arcs with bounded loads, where a key's node depends on the preceding keys.
    #[doc(hidden)]
    Capped(BoundedLoadRing),
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Computed(_) => "Computed",
            Self::Arcs(_) => "Arcs",
            Self::Table(_) => "Table",
            Self::Capped(_) => "Capped",
        })
    }
}

/// How a system handles an empty key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EmptyKeyPolicy {
    Hashed,
    PositionZero,
    Unplaced,
}

/// A scheme built on a cluster.
#[derive(Clone, Debug)]
pub struct Placement {
    cluster: Cluster,
    key_map: KeyMap,
    shape: Shape,
    empty_key: EmptyKeyPolicy,
    /// Whether `shape` was built as if the down nodes of `cluster` were up.
    pub(crate) includes_down_nodes: bool,
    shards: Option<Arc<ShardAssignment>>,
    /// Intermediate results that the scheme reuses in `place_after`.
    pub(crate) build_cache: Option<Arc<dyn Any + Send + Sync>>,
}

/// The second level of a placement whose slots are shards.
#[derive(Clone, Debug)]
pub(crate) struct ShardAssignment {
    /// The placement of the shard labels, from which the next one is derived after a change.
    pub placement: Placement,
    pub shard_count: u64,
    pub label: Template,
}

impl Placement {
    /// Creates a placement. `shape` refers to the nodes of `cluster` by index.
    pub fn new(cluster: &Cluster, key_map: KeyMap, shape: Shape) -> Self {
        Self {
            cluster: cluster.clone(),
            key_map,
            shape,
            empty_key: EmptyKeyPolicy::Hashed,
            includes_down_nodes: false,
            shards: None,
            build_cache: None,
        }
    }

    /// Builds a ring from custom points. It has exact shares and is counted as fast as the built-in
    /// ring. `get_points` returns the positions of a live node; as with keys, only their low
    /// [`bits`](KeyMap::bits) are used. A key maps to the first point at or after its position.
    /// If points have equal positions, the node with the lexicographically smallest name is used.
    ///
    /// ```
    /// use ringlab::{Cluster, Hash, Placement, keys::KeyMap};
    ///
    /// let cluster = Cluster::of_names(["50", "150"])?;
    /// let length = KeyMap::new(Hash::new("length", 8, |key| key.len() as u64));
    /// let ring = Placement::ring(&cluster, length, |node| node.name.parse::<u64>())?;
    /// assert_eq!(&*ring.locate("x".repeat(51))?[0].name, "150");
    /// assert_eq!(&*ring.locate("x".repeat(151))?[0].name, "50");
    /// # Ok::<(), ringlab::Error>(())
    /// ```
    pub fn ring<P: IntoIterator<Item = u64>>(
        cluster: &Cluster,
        key_map: KeyMap,
        mut get_points: impl FnMut(&Node) -> P,
    ) -> Result<Self> {
        let mut positions = Vec::new();
        let mut start_offsets = vec![0; cluster.len()];
        let mut sources = Vec::new();
        for (index, node) in cluster.live() {
            let start = positions.len();
            positions.extend(
                get_points(node)
                    .into_iter()
                    .map(|position| position & low_bits_mask(key_map.bits())),
            );
            start_offsets[index as usize] = start;
            sources.push(PointSource::new(index, &node.name, (positions.len() - start) as f64));
        }
        let write_points = |sources: &[PointSource], output: &mut [u64]| {
            output.copy_from_slice(
                &positions[start_offsets[sources[0].node as usize]..][..output.len()],
            );
        };
        let points =
            Points::build(sources, key_map.bits(), TieBreak::FirstLabel, None, write_points)?;
        Ok(Self::new(cluster, key_map, Shape::Arcs(Arcs::from_successor_points(points))))
    }

    pub(crate) fn with_empty_key(self, empty_key: EmptyKeyPolicy) -> Self {
        Self { empty_key, ..self }
    }

    /// Replaces the cluster with one that has the same nodes in the same order, of which some may
    /// be down.
    pub(crate) fn with_cluster(self, cluster: &Cluster) -> Self {
        let includes_down_nodes = cluster.iter().any(|node| node.down);
        Self { cluster: cluster.clone(), includes_down_nodes, ..self }
    }

    /// Returns the cluster, as interpreted by the scheme.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Returns the mapping from keys to positions.
    pub fn key_map(&self) -> &KeyMap {
        &self.key_map
    }

    /// Returns the mapping from positions to nodes.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub(crate) fn with_shards(self, shards: ShardAssignment) -> Self {
        Self { shards: Some(Arc::new(shards)), ..self }
    }

    /// Returns the placement of the shards, or `None` if keys map to nodes directly.
    pub(crate) fn shards(&self) -> Option<&ShardAssignment> {
        self.shards.as_deref()
    }

    /// Returns the ring's points, or `None` if the placement is not a ring.
    pub(crate) fn points(&self) -> Option<&Points> {
        match &self.shape {
            Shape::Arcs(arcs) => Some(arcs.points()),
            Shape::Capped(ring) => Some(ring.arcs.points()),
            Shape::Table(_) | Shape::Computed(_) => None,
        }
    }

    /// Returns the lookup of a computed placement, or `None` if it is not of type `L`.
    pub fn lookup<L: Lookup>(&self) -> Option<&L> {
        let Shape::Computed(lookup) = &self.shape else { return None };
        (&**lookup as &dyn Any).downcast_ref()
    }

    #[inline]
    fn as_stateless_lookup(&self) -> &dyn Lookup {
        match &self.shape {
            Shape::Arcs(arcs) => arcs,
            Shape::Table(table) => table,
            Shape::Computed(lookup) => &**lookup,
            Shape::Capped(ring) => &ring.arcs,
        }
    }

    /// Returns the number of replicas of each key.
    #[doc(alias = "replica_count")]
    pub fn copies(&self) -> usize {
        self.as_stateless_lookup().copies()
    }

    /// Returns the memory that lookups require, in bytes.
    pub fn bytes(&self) -> usize {
        let counter_bytes =
            if self.depends_on_order() { self.cluster.len() * size_of::<u64>() } else { 0 };
        self.as_stateless_lookup().bytes() + counter_bytes
    }

    /// Returns the additional memory used by lookup indexes, in bytes.
    pub fn index_bytes(&self) -> usize {
        let link_count =
            if let Shape::Capped(ring) = &self.shape { ring.arcs.ends().len() } else { 0 };
        self.as_stateless_lookup().index_bytes() + link_count * size_of::<u32>()
    }

    /// Returns whether a key's node depends on the preceding keys.
    #[inline]
    pub fn depends_on_order(&self) -> bool {
        matches!(self.shape, Shape::Capped(_))
    }

    /// Creates an [`Assigner`]. `key_count` is the number of distinct keys that will be assigned,
    /// and is used only if the placement [depends on their order](Self::depends_on_order).
    pub fn assigner(&self, key_count: u64) -> Assigner<'_> {
        let load_state = match &self.shape {
            Shape::Capped(ring) => Some(BoundedLoadState::new(ring, &self.cluster, key_count)),
            _ => None,
        };
        Assigner { placement: self, load_state, positions: Vec::new(), holders: Vec::new() }
    }

    /// Returns the nodes for `key`, primary first. Empty if the system does not route it by key.
    pub fn locate(&self, key: impl AsRef<[u8]>) -> Result<Vec<&Node>> {
        let holders = self.find_holders(key.as_ref())?;
        Ok(holders.into_iter().filter_map(|holder| self.cluster.get(holder as usize)).collect())
    }

    /// Returns the primary node for `key` without allocating. This is the fast path for single
    /// keys.
    #[inline(always)]
    pub fn primary(&self, key: &[u8]) -> Result<Option<&Node>> {
        let holder = match &self.shape {
            Shape::Arcs(arcs) if !key.is_empty() => arcs.primary(self.key_map.position(key)?),
            _ => self.find_primary_holder(key)?,
        };
        Ok(self.cluster.get(holder as usize))
    }

    /// Slow path of `primary`. Not inlined, so that the fast path for rings stays small.
    #[inline(never)]
    fn find_primary_holder(&self, key: &[u8]) -> Result<u32> {
        if key.is_empty() || self.depends_on_order() {
            return Ok(self.find_holders(key)?[0]);
        }
        Ok(self.as_stateless_lookup().primary(self.key_map.position(key)?))
    }

    #[cold]
    fn find_holders(&self, key: &[u8]) -> Result<Vec<u32>> {
        if self.depends_on_order() {
            unsupported!(
                "under bounded loads a key's node depends on the other keys; use an assigner"
            );
        }
        Ok(self.assigner(1).assign_keys(TextBlock::from_iter([key]).texts())?.to_vec())
    }
}

/// Assigns blocks of keys to nodes in order, reusing its buffers.
#[derive(Debug)]
pub struct Assigner<'a> {
    placement: &'a Placement,
    load_state: Option<BoundedLoadState<'a>>,
    positions: Vec<u64>,
    holders: Vec<u32>,
}

impl<'a> Assigner<'a> {
    /// Returns the underlying placement.
    pub fn placement(&self) -> &'a Placement {
        self.placement
    }

    /// Returns [`Placement::copies`] holders for each of `positions`: node indices, or [`NOBODY`].
    pub fn assign(&mut self, positions: &[u64]) -> &[u32] {
        self.holders.resize(positions.len() * self.placement.copies(), NOBODY);
        match &mut self.load_state {
            Some(load_state) => load_state.assign(positions, &mut self.holders),
            None => self.placement.as_stateless_lookup().holders(positions, &mut self.holders),
        }
        &self.holders
    }

    /// Like [`assign`](Self::assign), but hashes `keys` to positions first.
    pub fn assign_keys(&mut self, keys: Texts) -> Result<&[u32]> {
        let Placement { key_map, empty_key, .. } = self.placement;
        let empty_keys = || (0..keys.len()).filter(|&index| keys.get(index).is_empty());
        let mut positions = std::mem::take(&mut self.positions);
        positions.resize(keys.len(), 0);
        key_map.positions(keys, &mut positions)?;
        if *empty_key == EmptyKeyPolicy::PositionZero {
            empty_keys().for_each(|index| positions[index] = 0);
        }
        self.assign(&positions);
        self.positions = positions;
        if *empty_key == EmptyKeyPolicy::Unplaced {
            let replica_count = self.placement.copies();
            empty_keys().for_each(|index| {
                self.holders[index * replica_count..][..replica_count].fill(NOBODY)
            });
        }
        Ok(&self.holders)
    }
}
