//! Graphite's carbon-relay 1.1.10, with `consistent-hashing`. The ring has only 65,536 positions,
//! so points often collide; collisions are resolved by linear probing. A down node keeps its keys.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet, HashSetExt};

use crate::hashing::cluster::{Cluster, Node, NodeMatching};
use crate::hashing::hash::Hash;
use crate::hashing::hash::simple::{fnv1a_32, zero_extend_bytes};
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points};
use crate::hashing::placement::{Arcs, NOBODY, Placement, ReplicaRule, Shape};
use crate::hashing::scheme::{
    Capabilities, CostEstimate, DependsOn, Entry, MinimalDisruption, OptionSpec, Scheme,
    SchemeOptions, collect_unweighted_nodes,
};
use crate::util::byte_strings::{TextBlock, Texts};
use crate::util::error::{Result, bail};
use crate::util::limits;

pub(crate) const ENTRY: Entry = Entry {
    name: "carbon",
    summary: "Graphite's carbon-relay; nodes are host:port or host:port:instance",
    option_specs: &[
        OptionSpec::new("replicas", "1", "REPLICATION_FACTOR"),
        OptionSpec::new("diverse", "true", "DIVERSE_REPLICAS: one copy on a host at most"),
        OptionSpec::new("hash", "carbon_ch", "ROUTER_HASH_TYPE: carbon_ch or fnv1a_ch"),
    ],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::LastNodeOnly,
    },
    build,
};

const POINTS_PER_NODE: usize = 100;
const POSITION_BITS: u32 = 16;

/// The first two bytes of MD5, big-endian.
static CARBON_CH: LazyLock<Hash> = LazyLock::new(|| {
    let md5 = Hash::from_built_in_name("md5");
    let hash_keys = move |keys: Texts, values: &mut [u64]| {
        md5.of_each(keys, POSITION_BITS, values);
        values.iter_mut().for_each(|value| *value = (*value as u16).swap_bytes().into());
    };
    Hash::from_batch_function("carbon_ch", POSITION_BITS, Box::new(hash_keys))
});

static FNV1A_CH: LazyLock<Hash> = LazyLock::new(|| {
    Hash::new("fnv1a_ch", POSITION_BITS, |key| {
        let hash = fnv1a_32(zero_extend_bytes(key));
        (hash ^ (hash >> 16)).into()
    })
});

struct Carbon {
    replicas: u32,
    diverse: bool,
    hash: Hash,
}

fn build(options: &SchemeOptions) -> Result<Arc<dyn Scheme>> {
    let hashes = [("carbon_ch", CARBON_CH.clone()), ("fnv1a_ch", FNV1A_CH.clone())];
    Ok(Arc::new(Carbon {
        replicas: options.parse_replica_count()?,
        diverse: options.parse_bool("diverse")?,
        hash: options.parse_choice("hash", &hashes)?,
    }))
}

/// A node's identity in carbon, which excludes the port.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CarbonDestination<'a> {
    host: &'a str,
    instance: Option<&'a str>,
}

impl<'a> CarbonDestination<'a> {
    /// Parses `host:port:instance`, or carbon-c-relay's `host:port=instance`.
    fn from_node(node: &'a Node) -> Self {
        let (address, relay_instance) = match node.name.split_once('=') {
            Some((address, instance)) => (address, Some(instance)),
            None => (&*node.name, None),
        };
        let bracketed_parts = address.strip_prefix('[').and_then(|rest| rest.split_once("]:"));
        let (host, rest) = bracketed_parts.or(address.split_once(':')).unwrap_or((address, ""));
        let instance = relay_instance.or(rest.split_once(':').map(|(_, instance)| instance));
        Self { host, instance }
    }
}

/// The hashes of a node's labels: the positions of its points, unless they collide.
type LabelHashes = [u16; POINTS_PER_NODE];

/// The `LabelHashes` under `hash`, by node index. `None` for a node that is not on the ring.
struct LabelHashCache {
    hash: Hash,
    by_node: Vec<Option<LabelHashes>>,
}

impl Carbon {
    fn hash_labels(&self, CarbonDestination { host, instance }: CarbonDestination) -> LabelHashes {
        let (prefix, suffix) = match instance {
            _ if self.hash == *FNV1A_CH => {
                (String::new(), format!("-{}", instance.unwrap_or("None")))
            }
            // Matches Python's `repr` of the `(host, instance)` tuple.
            Some(instance) => (format!("('{host}', '{instance}'):"), String::new()),
            None => (format!("('{host}', None):"), String::new()),
        };
        let mut labels = TextBlock::default();
        for point in 0..POINTS_PER_NODE {
            let start = labels.bytes.len();
            write!(labels.bytes, "{prefix}{point}{suffix}").expect("a `Vec` accepts any write");
            labels.finish_string(start);
        }
        let mut hashes = [0; POINTS_PER_NODE];
        self.hash.of_each(labels.texts(), POSITION_BITS, &mut hashes);
        hashes.map(|hash| hash as u16)
    }

    /// Returns the `LabelHashes` that `before` has for each node of `cluster`.
    fn find_cached_hashes(
        &self,
        before: &Placement,
        cluster: &Cluster,
    ) -> Option<Vec<Option<LabelHashes>>> {
        let cache: &LabelHashCache = before.build_cache.as_ref()?.downcast_ref()?;
        let matching = NodeMatching::match_by_name(before.cluster(), cluster);
        let get_hashes = |old_index: &Option<u32>| cache.by_node[(*old_index)? as usize];
        (cache.hash == self.hash).then(|| matching.new_to_old().iter().map(get_hashes).collect())
    }

    /// Builds the ring, and reuses the label hashes of `before`. A change to one node can move the
    /// colliding points of all later nodes, so every point is inserted again.
    fn build_placement(&self, cluster: &Cluster, before: Option<&Placement>) -> Result<Placement> {
        let members = collect_unweighted_nodes(&cluster.map_nodes(|_, node| node.down = false)?)?;
        limits::ENTRIES.check((members.len() * POINTS_PER_NODE) as f64)?;
        let cached_hashes = before.and_then(|before| self.find_cached_hashes(before, cluster));
        let mut by_node = cached_hashes.unwrap_or_else(|| vec![None; cluster.len()]);
        let mut destinations = HashSet::with_capacity(members.len());
        let mut table = PositionTable::new(members.len() * POINTS_PER_NODE);
        let mut sources = Vec::new();
        for &index in &members {
            let node = &cluster[index as usize];
            let destination = CarbonDestination::from_node(node);
            if !destinations.insert(destination) {
                bail!(
                    "`{}` has the host and instance of an earlier node, which carbon does not \
                     allow; name it host:port:instance",
                    node.name
                );
            }
            let hashes =
                by_node[index as usize].get_or_insert_with(|| self.hash_labels(destination));
            hashes.iter().for_each(|&hash| table.insert_point(hash.into(), index));
            sources.push(PointSource::new(index, &node.name, POINTS_PER_NODE as f64));
        }
        let ring = Arcs::from_successor_points(table.into_points(sources));
        let ring = ring.with_replicas(&self.build_replica_rule(cluster, &members)?)?;
        let mut placement = Placement::new(cluster, self.key_map(), Shape::Arcs(ring));
        placement.build_cache = Some(Arc::new(LabelHashCache { hash: self.hash.clone(), by_node }));
        Ok(placement)
    }

    fn build_replica_rule(&self, cluster: &Cluster, members: &[u32]) -> Result<ReplicaRule> {
        if !self.diverse || self.replicas == 1 {
            let replica_count = members.len().min(self.replicas as usize);
            return Ok(ReplicaRule::without_zones(cluster.len(), replica_count));
        }
        let host_zoned_cluster = cluster.map_nodes(|_, node| {
            node.zone = Some(CarbonDestination::from_node(node).host.into())
        })?;
        let hosts: HashSet<_> =
            members.iter().map(|&node| &host_zoned_cluster[node as usize].zone).collect();
        ReplicaRule::new(
            &host_zoned_cluster,
            members.iter().copied(),
            self.replicas.min(hosts.len() as u32),
        )
    }
}

/// The node at each position. Linear probing does not wrap around, so points can lie beyond the
/// highest position of a key.
struct PositionTable {
    nodes: Vec<u32>,
    /// One bit per position, in words of 64, which is set if the position is free.
    free_masks: Vec<u64>,
    /// For each word with no free position, a later word such that none in between has one.
    next_words: Vec<u32>,
}

impl PositionTable {
    fn new(point_count: usize) -> Self {
        let word_count = ((1 << POSITION_BITS) + point_count).div_ceil(64);
        Self {
            nodes: vec![NOBODY; 64 * word_count],
            free_masks: vec![u64::MAX; word_count],
            next_words: (1..=word_count as u32).collect(),
        }
    }

    /// Assigns the first free position at or after `start` to `node`.
    fn insert_point(&mut self, start: usize, node: u32) {
        let mut word = start / 64;
        let mut free_mask = self.free_masks[word] & u64::MAX << (start % 64);
        if free_mask == 0 {
            let first_word = word;
            while free_mask == 0 {
                word = self.next_words[word] as usize;
                free_mask = self.free_masks[word];
            }
            // Path compression, so that each run of occupied positions is scanned once.
            let mut skipped_word = first_word;
            while skipped_word != word {
                skipped_word =
                    std::mem::replace(&mut self.next_words[skipped_word], word as u32) as usize;
            }
        }
        self.free_masks[word] ^= free_mask.isolate_lowest_one();
        self.nodes[64 * word + free_mask.trailing_zeros() as usize] = node;
    }

    fn into_points(self, sources: Vec<PointSource>) -> Points {
        let point_count = PointSource::count_points(&sources);
        let (mut positions, mut nodes) = (vec![0; point_count], vec![0; point_count]);
        // Branchless compaction: a free position is written and then overwritten.
        let (mut point_index, mut position) = (0, 0);
        while point_index < point_count {
            (positions[point_index], nodes[point_index]) = (position as u64, self.nodes[position]);
            point_index += usize::from(self.nodes[position] != NOBODY);
            position += 1;
        }
        Points {
            positions: positions.into(),
            nodes: nodes.into(),
            sources: sources.into(),
            bits: POSITION_BITS,
        }
    }
}

impl Scheme for Carbon {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.build_placement(cluster, None)
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        self.build_placement(after, Some(before))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let replica_count = cluster.len().min(self.replicas as usize);
        let entry_count = cluster.len() as f64 * POINTS_PER_NODE as f64 * replica_count as f64;
        Ok(CostEstimate { entry_count, nanos_per_key: 0.0 })
    }

    fn caveats(&self, _before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        let mut caveats = Vec::new();
        let mut names_by_instance = HashMap::default();
        let find_shared_instance = |node: &Node| {
            let instance = CarbonDestination::from_node(node).instance.map(String::from);
            let earlier_name = names_by_instance.insert(instance, node.name.clone())?;
            Some((earlier_name, node.name.clone()))
        };
        if self.hash == *FNV1A_CH
            && let Some((first_name, second_name)) = cluster.iter().find_map(find_shared_instance)
        {
            caveats.push(format!(
                "Under fnv1a_ch, carbon hashes only the instance, so `{first_name}` and \
                 `{second_name}` share all points, and the first listed gets nearly all their keys. \
                 Give each node its own instance. carbon-c-relay hashes `<i>-<host>:<port>` if there \
                 is none: to model that, name each node host:port=host:port."
            ));
        }
        if cluster.iter().any(|node| node.name.contains('=')) {
            caveats.push(
                "Colliding points are resolved as in carbon. carbon-c-relay orders them by host, so \
                 the keys of those points may differ."
                    .into(),
            );
        }
        caveats
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hashing::hash::mix::compute_splitmix64;

    #[test]
    fn position_table_matches_linear_probing() {
        // The points crowd the end of the ring, so runs span many words and exceed `POSITION_BITS`.
        const POINT_COUNT: u32 = 1500;
        let mut table = PositionTable::new(POINT_COUNT as usize);
        let mut expected = std::collections::BTreeMap::new();
        let mut is_occupied = vec![false; 70_000];
        for node in 0..POINT_COUNT {
            let start = 65_535 - (compute_splitmix64(0, node.into()) % 1200) as usize;
            table.insert_point(start, node);
            let position = (start..).find(|&position| !is_occupied[position]).unwrap();
            is_occupied[position] = true;
            expected.insert(position as u64, node);
        }
        let sources = (0..POINT_COUNT).map(|node| PointSource::new(node, &"".into(), 1.0));
        let points = table.into_points(sources.collect());
        assert!(points.positions.iter().zip(points.nodes.iter()).eq(&expected));
    }
}
