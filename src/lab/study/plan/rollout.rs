//! The steps of a plan and the intermediate clusters that they produce.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use foldhash::HashSet;

use super::machines::{Machine, MachinePair, find_running_machines, get_zone, pair_machines};
use crate::hashing::cluster::{Cluster, Edit, Node};
use crate::util::error::{Error, ErrorContext, Result, bail};
use crate::util::format::format_list_with_and;
use crate::util::limits;
use crate::util::parse::parse_choice;

/// The change that a plan applies to a cluster.
#[derive(Clone, Debug)]
pub enum Rollout {
    /// Transforms the initial cluster into the given `Cluster`. Removed and added machines are
    /// paired by zone, and within a zone in list order.
    Replace(Cluster, Order),
    /// Flushes the cache of each machine, zone by zone, and keeps its node names.
    Restart,
    /// Applies the given steps in order.
    Steps(Vec<Step>),
}

/// The order of additions and removals when a batch of machines is replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Adds the new machines and removes the old ones in one step.
    #[default]
    Swap,
    /// Adds the new machines, then removes the old ones in a second step.
    AddFirst,
    /// Removes the old machines, then adds the new ones in a second step.
    RemoveFirst,
}

pub(super) const ORDERS: [(&str, Order); 3] =
    [("swap", Order::Swap), ("add-first", Order::AddFirst), ("remove-first", Order::RemoveFirst)];

impl FromStr for Order {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        parse_choice("order", name, &ORDERS)
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(ORDERS[*self as usize].0)
    }
}

/// Actions that are applied atomically: edits and `restart NAME`, separated by `;`.
#[derive(Clone, Debug)]
pub struct Step {
    text: String,
    edits: Vec<Edit>,
    /// Names of the nodes whose machines are flushed, if they exist after the step.
    flushed_names: Vec<Arc<str>>,
}

impl FromStr for Step {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut step =
            Self { text: text.trim().into(), edits: Vec::new(), flushed_names: Vec::new() };
        for action in text.split(';').map(str::trim).filter(|action| !action.is_empty()) {
            let Some((verb, argument)) = action.split_once(char::is_whitespace) else {
                bail!(
                    "action `{action}` needs a verb and a node, as in `down cache-1` or `restart cache-1`"
                );
            };
            let is_restart = verb == "restart";
            let edit = Edit::parse(if is_restart { "up" } else { verb }, argument.trim())?;
            match &edit {
                Edit::Up(name) if is_restart => step.flushed_names.push((**name).into()),
                Edit::Remove(name) | Edit::Replace(_, name) => {
                    step.flushed_names.push((**name).into())
                }
                _ => {}
            }
            step.edits.push(edit);
        }
        if step.edits.is_empty() {
            bail!("step `{text}` is empty; expected actions such as `down a` or `up a; add e=2`");
        }
        Ok(step)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// One step, resolved against the cluster that it applies to.
pub(super) struct ResolvedStep {
    pub action: String,
    /// The cluster after each edit. Empty if the step only flushes machines.
    pub clusters: Vec<Cluster>,
    pub flushed_names: Vec<Arc<str>>,
}

type StepVisitor<'a> = &'a mut dyn FnMut(ResolvedStep) -> Result<()>;

fn describe_action(verb: &str, nodes: &[&Node]) -> Option<String> {
    let names = nodes.iter().map(|node| &node.name);
    (!nodes.is_empty()).then(|| format!("{verb} {}", format_list_with_and(names, 3)))
}

impl Rollout {
    /// Returns the zone of each machine, or machine pair, in the order of the rollout.
    pub(super) fn list_machine_zones<'a>(
        &'a self,
        initial_cluster: &'a Cluster,
    ) -> Vec<Option<&'a str>> {
        match self {
            Self::Replace(final_cluster, _) => pair_machines(initial_cluster, final_cluster)
                .iter()
                .map(MachinePair::zone)
                .collect(),
            Self::Restart => find_running_machines(initial_cluster).iter().map(get_zone).collect(),
            Self::Steps(_) => Vec::new(),
        }
    }

    /// Returns the number of machines, or machine pairs, to divide into batches. It is at least 1.
    pub(super) fn count_machines(&self, initial_cluster: &Cluster) -> usize {
        self.list_machine_zones(initial_cluster).len().max(1)
    }

    /// Returns the machines in rollout order, if the first step flushes or removes the first
    /// `batch_size` machines. Otherwise the result is empty.
    pub(super) fn list_emptied_machines<'a>(
        &'a self,
        initial_cluster: &'a Cluster,
    ) -> Vec<Machine<'a>> {
        match self {
            Self::Replace(final_cluster, Order::Swap | Order::RemoveFirst) => {
                let pairs = pair_machines(initial_cluster, final_cluster);
                pairs.into_iter().map(|pair| pair.removed).collect()
            }
            Self::Restart => find_running_machines(initial_cluster),
            Self::Replace(_, Order::AddFirst) | Self::Steps(_) => Vec::new(),
        }
    }

    /// Returns the removed nodes if every `MachinePair` has equal node counts and at least one pair
    /// differs in node name, or else `None`.
    pub(super) fn find_renamed_nodes<'a>(
        &'a self,
        initial_cluster: &'a Cluster,
    ) -> Option<Vec<&'a Node>> {
        let Self::Replace(final_cluster, _) = self else { return None };
        let pairs = pair_machines(initial_cluster, final_cluster);
        let has_equal_counts = pairs.iter().all(|pair| pair.removed.len() == pair.added.len());
        let has_renamed_node =
            has_equal_counts && pairs.iter().any(|pair| pair.removed[0].name != pair.added[0].name);
        has_renamed_node.then(|| pairs.into_iter().flat_map(|pair| pair.removed).collect())
    }

    /// Calls `visit` with each step in order, up to `max_step_count` steps. Errors are annotated
    /// with the step number.
    pub(super) fn for_each_step(
        &self,
        initial_cluster: &Cluster,
        batch_size: usize,
        max_step_count: usize,
        visit: StepVisitor,
    ) -> Result<()> {
        let mut step_number = 1;
        let visit: StepVisitor = &mut |step| visit(step).map(|()| step_number += 1);
        let result = match self {
            Self::Replace(final_cluster, order) => {
                let clusters = [initial_cluster, final_cluster];
                visit_replace_steps(clusters, *order, batch_size, max_step_count, visit)
            }
            Self::Restart => {
                visit_restart_steps(initial_cluster, batch_size, max_step_count, visit)
            }
            Self::Steps(steps) => visit_explicit_steps(
                initial_cluster,
                &steps[..steps.len().min(max_step_count)],
                visit,
            ),
        };
        result.at(format_args!("step {step_number}"))
    }
}

fn visit_explicit_steps(
    initial_cluster: &Cluster,
    steps: &[Step],
    visit: StepVisitor,
) -> Result<()> {
    let mut cluster = initial_cluster.clone();
    for step in steps {
        let stages = cluster.build_stages(&step.edits)?;
        cluster = stages[stages.len() - 1].clone();
        visit(ResolvedStep {
            action: step.text.clone(),
            clusters: stages,
            flushed_names: step.flushed_names.clone(),
        })?;
    }
    Ok(())
}

fn visit_restart_steps(
    initial_cluster: &Cluster,
    batch_size: usize,
    max_step_count: usize,
    visit: StepVisitor,
) -> Result<()> {
    for machines in find_running_machines(initial_cluster).chunks(batch_size).take(max_step_count) {
        let nodes = machines.concat();
        visit(ResolvedStep {
            action: describe_action("restart", &nodes).unwrap_or_default(),
            clusters: Vec::new(),
            flushed_names: nodes.iter().map(|node| node.name.clone()).collect(),
        })?;
    }
    Ok(())
}

fn visit_replace_steps(
    [initial_cluster, final_cluster]: [&Cluster; 2],
    order: Order,
    batch_size: usize,
    max_step_count: usize,
    visit: StepVisitor,
) -> Result<()> {
    let pairs = pair_machines(initial_cluster, final_cluster);
    let mut steps: Vec<MachinePair> = Vec::new();
    for pairs in pairs.chunks(batch_size) {
        let removed = pairs.iter().flat_map(|pair| pair.removed.clone()).collect();
        let added = pairs.iter().flat_map(|pair| pair.added.clone()).collect();
        let empty = Vec::new;
        steps.extend(match order {
            Order::Swap => [MachinePair { removed, added }, MachinePair::default()],
            Order::AddFirst => {
                [MachinePair { removed: empty(), added }, MachinePair { removed, added: empty() }]
            }
            Order::RemoveFirst => {
                [MachinePair { removed, added: empty() }, MachinePair { removed: empty(), added }]
            }
        });
    }
    steps.retain(|step| !step.removed.is_empty() || !step.added.is_empty());
    if steps.is_empty() {
        steps.push(MachinePair::default());
    }

    let mut nodes = initial_cluster.to_vec();
    let mut names: HashSet<_> = initial_cluster.iter().map(|node| &node.name).collect();
    let mut keeps_slots = true;
    for (index, MachinePair { removed, added }) in steps.iter().enumerate().take(max_step_count) {
        // An added node reuses a removed node's list index, which affects order-dependent schemes.
        let removed_machines: HashSet<_> = removed.iter().map(|node| node.machine()).collect();
        let mut pending_nodes = added.iter().map(|&node| node.clone());
        nodes.retain_mut(|node| {
            if !removed_machines.contains(node.machine()) {
                return true;
            }
            let Some(mut new_node) = pending_nodes.next() else { return false };
            if new_node.native().slots != node.native().slots {
                new_node.native_mut().slots = node.native().slots.clone();
            }
            *node = new_node;
            true
        });
        // Redis slots are inherited by list index until `removed.len() != added.len()` in a step.
        keeps_slots &= removed.len() == added.len();
        nodes.extend(pending_nodes);
        removed.iter().for_each(|node| _ = names.remove(&node.name));
        let duplicate = added.iter().find(|node| !names.insert(&node.name));
        if order == Order::AddFirst
            && let Some(duplicate) = duplicate
        {
            bail!(
                "two machines would have the name `{}` in the same step; pass --order swap",
                duplicate.name
            );
        }
        // The last step uses `final_cluster`, which applies all remaining differences.
        let cluster = if index + 1 == steps.len() {
            final_cluster.clone()
        } else {
            // Each node is from a valid cluster, so only the list as a whole can be invalid.
            let cluster = match duplicate.is_none() && nodes.len() as u64 <= limits::NODES.max {
                true => Cluster::from_unique_nodes(nodes.clone(), None),
                false => Cluster::new(nodes.clone()),
            };
            let cluster = cluster.at("with this --batch and --order")?;
            if keeps_slots { cluster } else { cluster.without_slots() }
        };
        let actions = [describe_action("remove", removed), describe_action("add", added)];
        let mut action = actions.into_iter().flatten().collect::<Vec<_>>().join("; ");
        if action.is_empty() {
            action = "load the second file".into();
        }
        visit(ResolvedStep { action, clusters: vec![cluster], flushed_names: Vec::new() })?;
    }
    Ok(())
}
