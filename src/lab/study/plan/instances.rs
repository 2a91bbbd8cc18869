//! A node's name determines key placement, and its machine's cache determines which keys are warm.
//! A node instance is the combination of a name, a cache generation and an up/down state.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::hashing::cluster::{Cluster, Node};

/// Identifies a machine's cache contents between two flushes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CacheGeneration {
    /// The step at which the cache was empty, or 0 if it was warm at the start.
    pub since_step: u32,
    node_index: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct NodeInstance {
    pub name: Arc<str>,
    pub generation: CacheGeneration,
    pub is_down: bool,
}

impl NodeInstance {
    /// Returns whether a key that was on `old` at `step` counts as not remapped on `self`: either
    /// `generation` is equal, or `name` is equal and `self.generation.since_step > step`.
    pub fn is_same_location(&self, old: &Self, step: u32) -> bool {
        self.generation == old.generation
            || self.name == old.name && self.generation.since_step > step
    }
}

/// Interns all node instances created so far. An instance's id is its index.
pub(super) struct InstanceTable {
    pub instances: Vec<NodeInstance>,
    ids: HashMap<NodeInstance, u32>,
    generations_by_machine: HashMap<Arc<str>, CacheGeneration>,
    /// The values of `generations_by_machine`.
    current_generations: HashSet<CacheGeneration>,
    /// The number of nodes of the current cluster on each machine.
    node_counts_by_machine: HashMap<Arc<str>, u32>,
}

/// The instance id of keys that map to no node.
pub(super) const NO_INSTANCE: u32 = 0;

impl InstanceTable {
    pub fn new() -> Self {
        let generation = CacheGeneration { since_step: 0, node_index: u32::MAX };
        let placeholder = NodeInstance { name: "".into(), generation, is_down: false };
        Self {
            instances: vec![placeholder],
            ids: HashMap::default(),
            generations_by_machine: HashMap::default(),
            current_generations: HashSet::default(),
            node_counts_by_machine: HashMap::default(),
        }
    }

    /// Advances to `step` and returns the instance id of each node of `cluster`. `previous_nodes`
    /// and `previous_ids` are those of the step before; only the nodes that differ are visited.
    pub fn assign_ids(
        &mut self,
        (previous_nodes, previous_ids): (&[Node], &InstanceIds),
        cluster: &Cluster,
        flushed_names: &[Arc<str>],
        step: u32,
    ) -> InstanceIds {
        // A flush changes the instance of every node on the machine, so it visits all nodes.
        let is_unchanged = |(old, new): &(&Node, &Node)| {
            flushed_names.is_empty()
                && (&old.name, &old.address, old.down) == (&new.name, &new.address, new.down)
        };
        let prefix_len = previous_nodes.iter().zip(cluster.iter()).take_while(is_unchanged).count();
        let (old_nodes, new_nodes) = (&previous_nodes[prefix_len..], &cluster[prefix_len..]);
        let suffix_len =
            old_nodes.iter().rev().zip(new_nodes.iter().rev()).take_while(is_unchanged).count();
        let old_nodes = &old_nodes[..old_nodes.len() - suffix_len];
        let new_nodes = &new_nodes[..new_nodes.len() - suffix_len];

        let flushed_names: HashSet<_> = flushed_names.iter().collect();
        for node in new_nodes {
            *self.node_counts_by_machine.entry(get_machine(node).clone()).or_default() += 1;
            if flushed_names.contains(&node.name) {
                self.discard_cache(node);
            }
        }
        for node in old_nodes {
            let node_count = self.node_counts_by_machine.get_mut(node.machine());
            let node_count = node_count.expect("the previous step has registered every machine");
            *node_count -= 1;
            if *node_count == 0 {
                self.discard_cache(node);
            }
        }
        let mut instance_ids = previous_ids.0[..prefix_len].to_vec();
        for (node_index, node) in (prefix_len as u32..).zip(new_nodes) {
            let entry = self.generations_by_machine.entry(get_machine(node).clone());
            let generation = *entry.or_insert(CacheGeneration { since_step: step, node_index });
            self.current_generations.insert(generation);
            instance_ids.push(self.intern_instance(node, generation));
        }
        instance_ids.extend(&previous_ids.0[prefix_len + old_nodes.len()..]);
        InstanceIds(instance_ids)
    }

    fn discard_cache(&mut self, node: &Node) {
        if let Some(generation) = self.generations_by_machine.remove(node.machine()) {
            self.current_generations.remove(&generation);
        }
    }

    /// Like `assign_ids` for an unchanged `cluster`, but visits only `restarted_nodes`. They must
    /// include every node of their machines.
    pub fn restart_nodes(
        &mut self,
        cluster: &Cluster,
        restarted_nodes: &[u32],
        previous_ids: &InstanceIds,
        step: u32,
    ) -> InstanceIds {
        let mut instance_ids = previous_ids.0.clone();
        for &node_index in restarted_nodes {
            let node = &cluster[node_index as usize];
            let generation = self.generations_by_machine.get_mut(node.machine());
            let generation = generation.expect("`assign_ids` has registered every machine");
            if generation.since_step != step {
                self.current_generations.remove(generation);
                *generation = CacheGeneration { since_step: step, node_index };
                self.current_generations.insert(*generation);
            }
            let generation = *generation;
            instance_ids[node_index as usize] = self.intern_instance(node, generation);
        }
        InstanceIds(instance_ids)
    }

    fn intern_instance(&mut self, node: &Node, generation: CacheGeneration) -> u32 {
        let instance = NodeInstance { name: node.name.clone(), generation, is_down: node.down };
        *self.ids.entry(instance).or_insert_with_key(|instance| {
            self.instances.push(instance.clone());
            self.instances.len() as u32 - 1
        })
    }

    /// Returns whether a machine of the current cluster has the contents `generation`.
    pub fn is_current(&self, generation: CacheGeneration) -> bool {
        self.current_generations.contains(&generation)
    }
}

fn get_machine(node: &Node) -> &Arc<str> {
    node.address.as_ref().unwrap_or(&node.name)
}

/// The instance ids of one cluster's nodes, by node index, followed by `NO_INSTANCE`.
pub(super) struct InstanceIds(Vec<u32>);

impl InstanceIds {
    pub fn without_nodes() -> Self {
        Self(vec![NO_INSTANCE])
    }

    #[inline]
    pub fn get(&self, holder: u32) -> u32 {
        self.0[(holder as usize).min(self.0.len() - 1)]
    }
}
