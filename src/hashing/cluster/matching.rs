//! Maps the nodes before a change to the nodes after it.

use foldhash::{HashMap, HashSet};

use super::{Cluster, Node};
use crate::util::error::{Result, bail};
use crate::util::grouping::match_by_key;
use crate::util::parse::unknown_name_error;

/// The nodes of two clusters, matched by name, and the machines that store their keys.
#[derive(Clone, Debug)]
pub struct NodeMatching {
    old_to_new: Vec<Option<u32>>,
    new_to_old: Vec<Option<u32>>,
    /// `None` if no machine is shared, so that each matched node pair is one machine.
    machines: Option<MachineIds>,
}

/// Machine IDs by node index. A machine's ID is the index of its first node after the change.
#[derive(Clone, Debug)]
struct MachineIds {
    /// `None` if the machine was removed, or replaced by an empty one.
    old_ids: Vec<Option<u32>>,
    new_ids: Vec<u32>,
}

impl NodeMatching {
    /// Matches nodes with equal names.
    pub fn match_by_name(before: &Cluster, after: &Cluster) -> Self {
        let old_to_new = match_by_key(before, after, |node| &*node.name);
        let mut new_to_old = vec![None; after.len()];
        for (old_index, new_index) in (0..).zip(&old_to_new) {
            new_index.inspect(|&new_index| new_to_old[new_index as usize] = Some(old_index));
        }
        Self { old_to_new, new_to_old, machines: None }
    }

    /// Matches each node of `after` with the node of `before` that it
    /// [replaces](super::Node::replaces), and the remaining nodes by name.
    pub(crate) fn match_by_replacement(before: &Cluster, after: &Cluster) -> Self {
        let mut matching = Self::match_by_name(before, after);
        // If `replaces` is unchanged, the replacement happened in an earlier change.
        let is_new_replacement = |new_index: usize| {
            matching.new_to_old[new_index].is_none_or(|old_index| {
                before[old_index as usize].replaces != after[new_index].replaces
            })
        };
        let successors: HashMap<_, _> = (0..after.len())
            .filter_map(|new_index| Some((after[new_index].replaces.as_deref()?, new_index)))
            .filter(|&(_, new_index)| is_new_replacement(new_index))
            .collect();
        for (old_index, node) in before.iter().enumerate().filter(|_| !successors.is_empty()) {
            successors
                .get(&*node.name)
                .inspect(|&&new_index| matching.link_nodes(old_index, new_index));
        }
        matching
    }

    /// Matches the `(old, new)` names in `renames`, and other nodes by name.
    pub fn with_renames(
        before: &Cluster,
        after: &Cluster,
        renames: &[(&str, &str)],
    ) -> Result<Self> {
        let find_index = |cluster: &Cluster, name: &str| {
            let index = cluster.iter().position(|node| &*node.name == name);
            index.ok_or_else(|| {
                unknown_name_error("node", name, cluster.iter().map(|node| &*node.name))
            })
        };
        let mut matching = Self::match_by_name(before, after);
        for (rename_index, &(old_name, new_name)) in renames.iter().enumerate() {
            if renames[..rename_index].iter().any(|pair| pair.0 == old_name || pair.1 == new_name) {
                bail!(
                    "the rename `{old_name}={new_name}` uses a node that is already in another rename"
                );
            }
            matching.link_nodes(find_index(before, old_name)?, find_index(after, new_name)?);
        }
        Ok(matching)
    }

    /// Sets `machines`, so that stored keys are tracked by machine address. Each pair in `renames`
    /// is one machine regardless of address. If `by_name`, addresses are ignored: each matched pair
    /// is one machine, which no other node shares.
    pub(crate) fn with_machine_ids(
        mut self,
        before: &Cluster,
        after: &Cluster,
        renames: &[(&str, &str)],
        by_name: bool,
    ) -> Self {
        // A node with `replaces` set is a new machine, even at the old address, unless its name is
        // in `renames`.
        let is_renamed = |node: &Node| renames.iter().any(|&(_, new_name)| *new_name == *node.name);
        let old_names: HashSet<_> = before.iter().map(|node| &node.name).collect();
        let is_replaced_in_place = |node: &Node| {
            node.replaces.is_some() && old_names.contains(&node.name) && !is_renamed(node)
        };
        let mut id_by_address = HashMap::default();
        let mut new_ids = Vec::new();
        for (index, node) in (0..).zip(after.iter()) {
            let has_dedicated_machine = by_name || is_replaced_in_place(node);
            new_ids.push(if has_dedicated_machine {
                index
            } else {
                *id_by_address.entry(node.machine()).or_insert(index)
            });
        }
        for (node, matched_index) in before.iter().zip(&self.old_to_new) {
            if let Some(new_index) =
                matched_index.filter(|&new_index| is_renamed(&after[new_index as usize]))
            {
                id_by_address.insert(node.machine(), new_ids[new_index as usize]);
            }
        }
        let get_machine_id = |(node, matched_index): (&Node, &Option<u32>)| {
            let matched_node = matched_index.map(|new_index| &after[new_index as usize]);
            match matched_node {
                Some(matched_node) if is_replaced_in_place(matched_node) => None,
                _ if by_name => *matched_index,
                _ => id_by_address.get(node.machine()).copied(),
            }
        };
        let old_ids = before.iter().zip(&self.old_to_new).map(get_machine_id).collect();
        self.machines = Some(MachineIds { old_ids, new_ids });
        self
    }

    /// Returns the machine ID of node `old_index`, or `None` if that machine was removed or
    /// replaced.
    pub(crate) fn get_old_machine_id(&self, old_index: usize) -> Option<u32> {
        self.machines
            .as_ref()
            .map_or(self.old_to_new[old_index], |machines| machines.old_ids[old_index])
    }

    /// Returns the machine ID of node `new_index`: the index of the first node on its machine.
    pub(crate) fn get_new_machine_id(&self, new_index: usize) -> u32 {
        self.machines.as_ref().map_or(new_index as u32, |machines| machines.new_ids[new_index])
    }

    fn link_nodes(&mut self, old_index: usize, new_index: usize) {
        self.old_to_new[old_index]
            .inspect(|&previous_match| self.new_to_old[previous_match as usize] = None);
        self.new_to_old[new_index]
            .inspect(|&previous_match| self.old_to_new[previous_match as usize] = None);
        (self.old_to_new[old_index], self.new_to_old[new_index]) =
            (Some(new_index as u32), Some(old_index as u32));
    }

    /// Returns, for each old node, its index in the new cluster.
    pub fn old_to_new(&self) -> &[Option<u32>] {
        &self.old_to_new
    }

    /// Returns, for each new node, its index in the old cluster.
    pub fn new_to_old(&self) -> &[Option<u32>] {
        &self.new_to_old
    }
}
