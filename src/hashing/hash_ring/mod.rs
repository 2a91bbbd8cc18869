//! A consistent-hash ring for use in applications.

mod index;

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use self::index::{ReplicaCursor, RingIndex};
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::Hash;
use crate::hashing::placement::Placement;
use crate::hashing::scheme::Scheme;
use crate::hashing::scheme::ring::RingScheme;
use crate::util::error::{Result, bail};
use crate::util::parse::unknown_name_error;

/// A hash function for a [`HashRing`], implemented for any `Fn(&[u8]) -> u64`. Only the low 32 bits
/// are used.
pub trait KeyHasher: Send + Sync + 'static {
    /// Returns the hash of `bytes`, which is a key or a point's label.
    fn hash(&self, bytes: &[u8]) -> u64;
}

impl<F: Fn(&[u8]) -> u64 + Send + Sync + 'static> KeyHasher for F {
    #[inline]
    fn hash(&self, bytes: &[u8]) -> u64 {
        self(bytes)
    }
}

impl KeyHasher for Hash {
    fn hash(&self, bytes: &[u8]) -> u64 {
        self.of(bytes)
    }
}

/// XXH3, the default hash of a [`HashRing`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Xxh3;

impl KeyHasher for Xxh3 {
    #[inline(always)]
    fn hash(&self, bytes: &[u8]) -> u64 {
        xxh3_64(bytes)
    }
}

/// A ring of 2^32 positions with virtual nodes, identical to the simulator's `ring` scheme.
/// A node is identified by its `Display` output.
///
/// An update takes time linear in the number of points, and leaves the ring unchanged on error.
/// Lookups do no lazy initialization. The ring uses about 45 bytes per point, shared by clones.
///
/// ```
/// let mut ring = ringlab::HashRing::new(160);
/// ring.extend(["10.0.0.1:11211", "10.0.0.2:11211"])?;
/// let before = *ring.get("user:42").unwrap();
///
/// // A key either keeps its node or is remapped to the added node.
/// ring.add("10.0.0.3:11211")?;
/// assert!([before, "10.0.0.3:11211"].contains(ring.get("user:42").unwrap()));
/// # Ok::<(), ringlab::Error>(())
/// ```
pub struct HashRing<N, H = Xxh3> {
    nodes: Vec<N>,
    hasher: Arc<H>,
    ring: RingScheme,
    /// The name and weight of each node.
    members: Vec<Node>,
    /// `None` if no node has a positive weight.
    placement: Option<Placement>,
    index: RingIndex,
}

impl<N: Display> HashRing<N> {
    /// Creates an empty ring with `vnodes` points per node (at least 1).
    pub fn new(vnodes: u32) -> Self {
        Self::with_hasher(vnodes, Xxh3)
    }
}

impl<N: Display, H: KeyHasher> HashRing<N, H> {
    /// Creates an empty ring that uses a custom `hasher`.
    ///
    /// ```
    /// let seeded = |bytes: &[u8]| xxhash_rust::xxh3::xxh3_64_with_seed(bytes, 7);
    /// let mut ring = ringlab::HashRing::with_hasher(100, seeded);
    /// ring.add(std::net::Ipv4Addr::LOCALHOST)?;
    /// assert!(ring.get("any key").unwrap().is_loopback());
    /// # Ok::<(), ringlab::Error>(())
    /// ```
    pub fn with_hasher(vnodes: u32, hasher: H) -> Self {
        let hasher = Arc::new(hasher);
        let point_hasher = hasher.clone();
        let ring = RingScheme::new(
            Hash::new("custom", 64, move |label| point_hasher.hash(label)),
            vnodes.into(),
        );
        Self {
            nodes: Vec::new(),
            hasher,
            ring,
            members: Vec::new(),
            placement: None,
            index: RingIndex::default(),
        }
    }

    /// Adds `node` with weight 1. Returns `false` and changes nothing if its name is already
    /// present. Fails only if the name is empty, or the node or point count exceeds its limit.
    pub fn add(&mut self, node: N) -> Result<bool> {
        Ok(self.extend([node])? == 1)
    }

    /// Adds `nodes` with a single rebuild, much faster than repeated [`add`](Self::add) calls.
    /// Returns the number of new nodes.
    pub fn extend(&mut self, nodes: impl IntoIterator<Item = N>) -> Result<usize> {
        self.insert_nodes(nodes.into_iter().map(|node| (node, None)))
    }

    /// Adds `(node, weight)` pairs, and returns the number of new nodes. A node gets `vnodes`
    /// points per unit of weight, and none at weight 0. Fails if a node is already present with a
    /// different weight; use [`set_weight`](Self::set_weight) to change a weight.
    pub fn extend_weighted(&mut self, nodes: impl IntoIterator<Item = (N, f64)>) -> Result<usize> {
        self.insert_nodes(nodes.into_iter().map(|(node, weight)| (node, Some(weight))))
    }

    fn insert_nodes(&mut self, nodes: impl Iterator<Item = (N, Option<f64>)>) -> Result<usize> {
        let mut members = self.members.clone();
        let mut weights: HashMap<_, _> =
            members.iter().map(|member| (member.name.clone(), member.weight)).collect();
        let mut added_nodes = Vec::new();
        for (node, weight) in nodes {
            let member = Node::new(node.to_string()).weighing(weight.unwrap_or(1.0));
            match (weights.get(&member.name), weight) {
                (Some(&current_weight), Some(weight)) if current_weight != weight => {
                    bail!(
                        "node `{node}` already has weight {current_weight}; use `set_weight` for {weight}"
                    )
                }
                (Some(_), _) => {}
                (None, _) => {
                    weights.insert(member.name.clone(), member.weight);
                    members.push(member);
                    added_nodes.push(node);
                }
            }
        }
        let added_count = added_nodes.len();
        if added_count > 0 {
            self.rebuild_ring(members)?;
            self.nodes.extend(added_nodes);
        }
        Ok(added_count)
    }

    /// Sets the weight of an existing `node`. Keys are remapped only to or from that node.
    pub fn set_weight(&mut self, node: impl Display, weight: f64) -> Result<()> {
        let Some(index) = self.find_node_index(&node) else {
            let names = self.members.iter().map(|member| &*member.name);
            return Err(unknown_name_error("node", &node.to_string(), names));
        };
        let mut members = self.members.clone();
        members[index].weight = weight;
        self.rebuild_ring(members)
    }

    /// Removes and returns the node whose `Display` output equals that of `node`.
    pub fn remove(&mut self, node: impl Display) -> Option<N> {
        let index = self.find_node_index(node)?;
        let mut members = self.members.clone();
        members.remove(index);
        self.rebuild_ring(members).expect("a smaller ring is within the limits");
        Some(self.nodes.remove(index))
    }

    fn rebuild_ring(&mut self, members: Vec<Node>) -> Result<()> {
        members.iter().try_for_each(Node::validate)?;
        self.placement = match &self.placement {
            _ if !members.iter().any(Node::is_live) => None,
            Some(previous_placement) => {
                Some(self.ring.place_after(previous_placement, &Cluster::new(members.clone())?)?)
            }
            None => Some(self.ring.place(&Cluster::new(members.clone())?)?),
        };
        let points = self.placement.as_ref().and_then(Placement::points);
        self.index = points.map(RingIndex::new).unwrap_or_default();
        self.members = members;
        Ok(())
    }

    fn find_node_index(&self, node: impl Display) -> Option<usize> {
        let name = node.to_string();
        self.members.iter().position(|member| *member.name == name)
    }

    /// Returns whether the ring has a node whose `Display` output equals that of `node`.
    pub fn contains(&self, node: impl Display) -> bool {
        self.find_node_index(node).is_some()
    }

    /// Returns the weight of `node`, or `None` if it is not in the ring.
    pub fn weight(&self, node: impl Display) -> Option<f64> {
        Some(self.members[self.find_node_index(node)?].weight)
    }

    /// Returns the number of nodes.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Returns whether the ring has no nodes.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Returns the nodes in insertion order.
    pub fn nodes(&self) -> &[N] {
        &self.nodes
    }

    /// Returns the node for `key`, or `None` if no node has a positive weight.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&N> {
        self.nodes.get(self.index.find_node(self.hasher.hash(key.as_ref()) as u32))
    }

    /// Returns the node for each of `keys`, or an empty vector if no node has a positive weight.
    /// Faster than calling [`get`](Self::get) in a loop.
    pub fn get_batch(&self, keys: &[impl AsRef<[u8]>]) -> Vec<&N> {
        const BLOCK_SIZE: usize = 256;
        if self.placement.is_none() {
            return Vec::new();
        }
        let mut owners = Vec::with_capacity(keys.len());
        let mut positions = [0; BLOCK_SIZE];
        // Hashing `BLOCK_SIZE` keys first keeps the lookup loop short, so that its reads overlap.
        for keys in keys.chunks(BLOCK_SIZE) {
            for (position, key) in positions.iter_mut().zip(keys) {
                *position = self.hasher.hash(key.as_ref()) as u32;
            }
            let positions = positions[..keys.len()].iter();
            owners.extend(positions.map(|&position| &self.nodes[self.index.find_node(position)]));
        }
        owners
    }

    /// Iterates over the first `count` distinct nodes clockwise from `key`, or over all nodes with
    /// a positive weight if there are fewer. The first is the result of [`get`](Self::get), and
    /// each later one would own `key` if the preceding ones were removed. Does not allocate.
    ///
    /// ```
    /// let mut ring = ringlab::HashRing::new(160);
    /// ring.extend(["a", "b", "c", "d"])?;
    /// let replicas: Vec<_> = ring.replicas("user:42", 3).copied().collect();
    /// ring.remove(replicas[0]);
    /// assert_eq!(ring.get("user:42"), Some(&replicas[1]));
    /// # Ok::<(), ringlab::Error>(())
    /// ```
    #[inline]
    pub fn replicas(&self, key: impl AsRef<[u8]>, count: usize) -> Replicas<'_, N> {
        let position = self.hasher.hash(key.as_ref()) as u32;
        Replicas { nodes: &self.nodes, cursor: self.index.iter_replicas(position, count) }
    }
}

/// The iterator returned by [`HashRing::replicas`].
pub struct Replicas<'a, N> {
    nodes: &'a [N],
    cursor: ReplicaCursor<'a>,
}

impl<'a, N> Iterator for Replicas<'a, N> {
    type Item = &'a N;

    #[inline]
    fn next(&mut self) -> Option<&'a N> {
        self.nodes.get(self.cursor.next_node()?)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.cursor.remaining_count(), Some(self.cursor.remaining_count()))
    }
}

impl<N> ExactSizeIterator for Replicas<'_, N> {}

impl<N: Debug> Debug for Replicas<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(Self { ..*self }).finish()
    }
}

impl<N: Clone, H> Clone for HashRing<N, H> {
    fn clone(&self) -> Self {
        Self {
            nodes: self.nodes.clone(),
            hasher: self.hasher.clone(),
            ring: self.ring.clone(),
            members: self.members.clone(),
            placement: self.placement.clone(),
            index: self.index.clone(),
        }
    }
}

impl<N: Debug, H> Debug for HashRing<N, H> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("HashRing").field("nodes", &self.nodes).finish_non_exhaustive()
    }
}
