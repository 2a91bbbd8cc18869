//! The order in which a rollout restarts or replaces machines.

use foldhash::{HashMap, HashSet};

use crate::hashing::cluster::{Cluster, Node};

/// The nodes on one machine.
pub(super) type Machine<'a> = Vec<&'a Node>;

/// A removed machine and its replacement. Either may be empty.
#[derive(Default)]
pub(super) struct MachinePair<'a> {
    pub removed: Machine<'a>,
    pub added: Machine<'a>,
}

impl<'a> MachinePair<'a> {
    pub fn zone(&self) -> Option<&'a str> {
        get_zone(if self.removed.is_empty() { &self.added } else { &self.removed })
    }
}

pub(super) fn get_zone<'a>(machine: &Machine<'a>) -> Option<&'a str> {
    machine.first()?.zone.as_deref()
}

/// Returns the machines of `cluster` that have no node in `excluded_nodes`, in list order.
fn find_machines_not_in<'a>(cluster: &'a Cluster, excluded_nodes: &[Node]) -> Vec<Machine<'a>> {
    let excluded_machines: HashSet<_> = excluded_nodes.iter().map(Node::machine).collect();
    let mut machines: Vec<Machine> = Vec::new();
    let mut indices = HashMap::default();
    for node in cluster.iter().filter(|node| !excluded_machines.contains(node.machine())) {
        let index = *indices.entry(node.machine()).or_insert(machines.len());
        machines.resize(machines.len().max(index + 1), Vec::new());
        machines[index].push(node);
    }
    machines
}

/// Groups `items` by zone, with the zones in order of first appearance. The sort is stable.
fn sort_by_zone<'a, T>(items: &mut [T], get_zone: impl Fn(&T) -> Option<&'a str>) {
    let mut zone_ranks = HashMap::default();
    for item in items.iter() {
        let zone_count = zone_ranks.len();
        zone_ranks.entry(get_zone(item)).or_insert(zone_count);
    }
    items.sort_by_cached_key(|item| zone_ranks[&get_zone(item)]);
}

/// Returns the machines that have a node that is up, ordered by zone.
pub(super) fn find_running_machines(cluster: &Cluster) -> Vec<Machine<'_>> {
    let mut machines = find_machines_not_in(cluster, &[]);
    machines.retain(|nodes| nodes.iter().any(|node| !node.down));
    sort_by_zone(&mut machines, get_zone);
    machines
}

/// Pairs removed with added machines: by node name where it is reused, then within each zone, and
/// then in list order. The pairs are ordered by zone.
pub(super) fn pair_machines<'a>(
    initial_cluster: &'a Cluster,
    final_cluster: &'a Cluster,
) -> Vec<MachinePair<'a>> {
    let mut pairs: Vec<_> = find_machines_not_in(initial_cluster, final_cluster)
        .into_iter()
        .map(|removed| MachinePair { removed, added: Vec::new() })
        .collect();
    let indices_by_name: HashMap<_, _> =
        pairs.iter().enumerate().map(|(index, pair)| (&pair.removed[0].name, index)).collect();
    let mut renamed_machines = Vec::new();
    for machine in find_machines_not_in(final_cluster, initial_cluster) {
        match indices_by_name.get(&machine[0].name) {
            Some(&index) => pairs[index].added = machine,
            None => renamed_machines.push(machine),
        }
    }

    let mut open_indices_by_zone: HashMap<_, Vec<usize>> = HashMap::default();
    for (index, pair) in pairs.iter().enumerate().rev().filter(|(_, pair)| pair.added.is_empty()) {
        open_indices_by_zone.entry(pair.zone()).or_default().push(index);
    }
    let mut unpaired_machines = Vec::new();
    for machine in renamed_machines {
        match open_indices_by_zone.get_mut(&get_zone(&machine)).and_then(Vec::pop) {
            Some(index) => pairs[index].added = machine,
            None => unpaired_machines.push(machine),
        }
    }

    sort_by_zone(&mut pairs, MachinePair::zone);
    sort_by_zone(&mut unpaired_machines, get_zone);
    let mut unpaired_machines = unpaired_machines.into_iter();
    for pair in pairs.iter_mut().filter(|pair| pair.added.is_empty()) {
        pair.added = unpaired_machines.next().unwrap_or_default();
    }
    pairs.extend(unpaired_machines.map(|added| MachinePair { removed: Vec::new(), added }));
    sort_by_zone(&mut pairs, MachinePair::zone);
    pairs
}
