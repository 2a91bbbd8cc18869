//! The placements before and after a change, and the matching between their machines.

use std::net::SocketAddr;
use std::sync::Arc;

use super::Diff;
use crate::catalog::NamedScheme;
use crate::hashing::cluster::{Capacity, Cluster, Node, NodeMatching};
use crate::hashing::placement::Placement;
use crate::hashing::scheme::{DependsOn, Spec};
use crate::lab::study::real_cluster;
use crate::util::error::{Result, bail};
use crate::util::format::format_list;

pub(in crate::lab::study) struct PlacementPair {
    pub before: Placement,
    pub after: Placement,
    pub matching: NodeMatching,
}

impl PlacementPair {
    /// Builds both placements of `diff` under `old_scheme` and `new_scheme`, which may differ from
    /// the schemes of `diff`.
    pub fn new(diff: &Diff, old_scheme: &NamedScheme, new_scheme: &NamedScheme) -> Result<Self> {
        let renames: Vec<_> =
            diff.same.iter().map(|(old_name, new_name)| (&**old_name, &**new_name)).collect();
        let initial_cluster = diff.cluster.with_capacities(&diff.capacities)?;
        let mut stages = build_stages(diff, new_scheme)?;
        Capacity::check_names(
            &diff.capacities,
            &[&initial_cluster].into_iter().chain(stages.last()).collect::<Vec<_>>(),
        )?;
        for stage in &mut stages {
            *stage = with_renames(stage, &renames)?.with_capacities(&diff.capacities)?;
        }
        if let Some(final_stage) = stages.last_mut() {
            *final_stage = final_stage.with_inherited_capacities(&diff.cluster)?;
        }

        let max_node_count = stages.iter().map(|stage| stage.len()).max().unwrap_or(0);
        let place_initial =
            |scheme: &NamedScheme| scheme.scheme.place_to_grow(&initial_cluster, max_node_count);
        let before = place_initial(old_scheme).map_err(|error| error.at(&old_scheme.spec))?;
        // A history-dependent `new_scheme` starts from `initial_cluster`, if it supports it.
        let initial_placement = if old_scheme.spec == new_scheme.spec {
            Some(before.clone())
        } else if old_scheme.spec.catalog_name() == new_scheme.spec.catalog_name() {
            place_initial(new_scheme).ok()
        } else {
            None
        };
        let after = match initial_placement {
            Some(initial_placement) => {
                real_cluster::place_through_stages(initial_placement, &stages, new_scheme)
            }
            None => new_scheme.scheme.place(stages.last().unwrap_or(&initial_cluster)),
        };
        let after = after
            .map_err(|error| error.at(format_args!("{} after the change", new_scheme.spec)))?;
        let matching = match_machines(diff, &renames, before.cluster(), after.cluster())?;
        Ok(Self { before, after, matching })
    }

    pub fn collect_notes(&self, diff: &Diff) -> Vec<String> {
        let new_scheme = diff.get_target_scheme();
        let mut notes =
            Vec::from_iter(describe_omitted_options(&diff.scheme.spec, &new_scheme.spec));
        notes.extend(real_cluster::collect_notes(
            new_scheme,
            Some(self.before.cluster()),
            &self.after,
        ));
        if new_scheme.scheme.depends_on() != DependsOn::Order {
            notes
                .extend(describe_name_format_mismatch(self.before.cluster(), self.after.cluster()));
        }
        notes
    }

    /// Returns each node after the change, with the matching node before the change, if any.
    pub fn iter_node_pairs(&self) -> impl Iterator<Item = (&Node, Option<&Node>)> {
        let old_nodes =
            self.matching.new_to_old().iter().map(|old_index| {
                old_index.map(|old_index| &self.before.cluster()[old_index as usize])
            });
        self.after.cluster().iter().zip(old_nodes)
    }

    /// Returns the names of the nodes whose name is unchanged but whose address changes.
    pub fn list_address_changes(&self) -> Vec<Arc<str>> {
        let has_new_address = |new_node: &Node, old_node: &Node| {
            new_node.name == old_node.name
                && new_node.machine() != old_node.machine()
                && new_node.replaces.is_none()
        };
        let pairs = self.iter_node_pairs().filter(|&(new_node, old_node)| {
            old_node.is_some_and(|old_node| has_new_address(new_node, old_node))
        });
        pairs.map(|(new_node, _)| new_node.name.clone()).collect()
    }
}

/// Returns the intermediate clusters of the change: `diff.after`, then one per edit.
fn build_stages(diff: &Diff, new_scheme: &NamedScheme) -> Result<Vec<Cluster>> {
    let mut stages: Vec<_> = diff.after.iter().cloned().collect();
    let base_cluster = diff.after.as_ref().unwrap_or(&diff.cluster);
    let rebalances = new_scheme.spec.option("rebalance") == Some("true");
    if new_scheme.scheme.takes_edits_together() && (rebalances || !diff.edits.is_empty()) {
        stages.push(base_cluster.edited(&diff.edits)?);
    } else if !diff.edits.is_empty() {
        stages.extend(base_cluster.build_stages(&diff.edits)?);
    }
    Ok(stages)
}

/// Sets `replaces` to the old name on each node that `renames` lists as `(old, new)`.
fn with_renames(cluster: &Cluster, renames: &[(&str, &str)]) -> Result<Cluster> {
    cluster.map_nodes(|_, node| {
        if let Some(&(old_name, _)) = renames.iter().find(|(_, new_name)| **new_name == *node.name)
        {
            node.replaces.get_or_insert(old_name.into());
        }
    })
}

fn match_machines(
    diff: &Diff,
    renames: &[(&str, &str)],
    before: &Cluster,
    after: &Cluster,
) -> Result<NodeMatching> {
    let matching =
        NodeMatching::with_renames(before, after, renames).map_err(|error| error.at("--same"))?;
    let matching = matching.with_machine_ids(before, after, renames, diff.by_name);
    let is_retained = |old_index: usize| {
        matching.old_to_new()[old_index].or(matching.get_old_machine_id(old_index)).is_some()
    };
    if diff.after.is_some() && !diff.all_new && !(0..before.len()).any(is_retained) {
        bail!(
            "the two files share no node, so every key would count as remapped. The first starts \
            with {} and the second with {}. If nodes were renamed, pass --same OLD=NEW for each; if \
            all were replaced, pass --all-new",
            before[0].name,
            after[0].name
        );
    }
    Ok(matching)
}

fn describe_omitted_options(old_spec: &Spec, new_spec: &Spec) -> Option<String> {
    let omitted_options = old_spec
        .options()
        .filter(|(option, _)| old_spec.name == new_spec.name && new_spec.option(option).is_none());
    let omitted_options =
        format_list(omitted_options.map(|(option, value)| format!("{option}={value}")), 10);
    (!omitted_options.is_empty())
        .then(|| format!("After the change, the default applies in place of {omitted_options}."))
}

/// Returns a note if all nodes of `before` are named by `ip:port` and a node of `after` is not,
/// since the real system is unlikely to hash its host name.
fn describe_name_format_mismatch(before: &Cluster, after: &Cluster) -> Option<String> {
    let is_address = |node: &Node| node.name.parse::<SocketAddr>().is_ok();
    let host_named_node =
        after.iter().find(|node| !is_address(node)).filter(|_| before.iter().all(is_address))?;
    Some(format!(
        "`{}` is hashed as it is written, while the other nodes go by ip:port.",
        host_named_node.name
    ))
}
