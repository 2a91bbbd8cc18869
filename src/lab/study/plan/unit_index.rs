//! The load units of each node.

/// An index from each node to its load units, so that a restart visits only the affected units.
pub(super) struct UnitIndex<'a> {
    pub holders: &'a [u32],
    pub units_by_node: Vec<Vec<u32>>,
}

impl<'a> UnitIndex<'a> {
    pub fn new(holders: &'a [u32], replica_count: usize, node_count: usize) -> Self {
        let mut units_by_node = vec![Vec::new(); node_count];
        for (unit_index, nodes) in (0..).zip(holders.chunks(replica_count)) {
            for &node in nodes {
                if let Some(units) = units_by_node.get_mut(node as usize) {
                    units.push(unit_index);
                }
            }
        }
        Self { holders, units_by_node }
    }
}
