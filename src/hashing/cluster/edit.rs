//! Edits to a real cluster. Each has the same effect as editing the node's line in the config.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use super::zones::check_zone_spellings;
use super::{Cluster, Node};
use crate::util::error::{Error, ErrorContext, Result, bail, invalid};
use crate::util::parse::{parse_non_negative, unknown_name_error};

/// A cluster edit, written as a verb and an argument: `add cache-4=2`.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Appends a node. The weight defaults to the common weight of the existing nodes.
    Add(String, Option<f64>),
    /// Removes a node from the config.
    Remove(String),
    /// Marks a node, and every other node on the same machine, as failed.
    Down(String),
    /// Marks every node of a zone as failed.
    DownZone(String),
    /// Marks a node, and every other node on the same machine, as up.
    Up(String),
    /// Replaces a node with an empty machine that inherits its index and settings. The new name may
    /// equal the old name.
    Replace(String, String),
    /// Sets a node's weight.
    Reweight(String, f64),
    /// Sets a node's zone.
    Zone(String, String),
}

impl Edit {
    /// The `(verb, argument syntax, description)` of each edit.
    pub const VERBS: [(&str, &str, &str); 8] = [
        ("add", "NAME[=WEIGHT]", "Append a node"),
        ("remove", "NAME", "Remove a node from the config"),
        ("down", "NAME", "Mark a node's machine as failed"),
        ("down-zone", "ZONE", "Mark every node of a zone as failed"),
        ("up", "NAME", "Mark a node's machine as working again"),
        ("replace", "OLD=NEW", "Replace a node with an empty machine; NEW may equal OLD"),
        ("reweight", "NAME=WEIGHT", "Set a node's weight"),
        ("zone", "NAME=ZONE", "Set a node's zone, such as that of an added node"),
    ];

    /// Parses an edit from its `verb` and `argument`.
    pub fn parse(verb: &str, argument: &str) -> Result<Self> {
        let Some((_, syntax, _)) = Self::VERBS.iter().find(|entry| entry.0 == verb) else {
            return Err(unknown_name_error("edit", verb, Self::VERBS.map(|entry| entry.0)));
        };
        let pair = argument.rsplit_once('=').map(|(name, value)| (name.to_owned(), value));
        Ok(match (verb, pair) {
            ("add", None) => Self::Add(argument.into(), None),
            ("add", Some((name, weight))) => Self::Add(name, Some(parse_non_negative(weight)?)),
            ("remove", _) => Self::Remove(argument.into()),
            ("down", _) => Self::Down(argument.into()),
            ("up", _) => Self::Up(argument.into()),
            ("down-zone", _) => Self::DownZone(argument.into()),
            ("replace", Some((old_name, new_name))) => Self::Replace(old_name, new_name.into()),
            ("reweight", Some((name, weight))) => Self::Reweight(name, parse_non_negative(weight)?),
            ("zone", Some((name, zone))) => Self::Zone(name, zone.into()),
            _ => bail!("`{argument}` has no `=`; write --{verb} {syntax}"),
        })
    }

    fn apply(&self, nodes: &mut Vec<Node>) -> Result<()> {
        match self {
            Self::Add(name, weight) => {
                check_new_name(name, nodes)?;
                let weight = weight.map_or_else(|| find_common_weight(nodes, name), Ok)?;
                let mut node = Node::from_config_name(name).weighing(weight);
                node.zone = find_common_value(nodes.iter().map(|node| node.zone.clone())).flatten();
                nodes.push(node);
            }
            Self::Remove(name) => drop(nodes.remove(find_node_index(name, nodes)?)),
            Self::Down(name) | Self::Up(name) => {
                let machine = nodes[find_node_index(name, nodes)?].machine().to_owned();
                for node in nodes.iter_mut().filter(|node| node.machine() == machine) {
                    node.set_down(matches!(self, Self::Down(_)));
                }
            }
            Self::DownZone(zone) => {
                let iter_zones = || nodes.iter().filter_map(|node| node.zone.as_deref());
                if !iter_zones().any(|node_zone| node_zone == zone) {
                    return Err(unknown_name_error(
                        "zone",
                        zone,
                        iter_zones().collect::<BTreeSet<_>>(),
                    ));
                }
                nodes
                    .iter_mut()
                    .filter(|node| node.zone.as_deref() == Some(zone))
                    .for_each(|node| node.set_down(true));
            }
            Self::Reweight(name, weight) => {
                let index = find_node_index(name, nodes)?;
                nodes[index].weight = *weight;
            }
            Self::Zone(name, zone) => {
                let index = find_node_index(name, nodes)?;
                nodes[index].zone = Some((&**zone).into());
            }
            Self::Replace(old_name, new_name) => {
                let index = find_node_index(old_name, nodes)?;
                let node = &mut nodes[index];
                node.down = false;
                if old_name == new_name {
                    // The new machine reuses the address, so nodes at `machine` lose their keys.
                    let machine = node.machine().to_owned();
                    for node in nodes.iter_mut().filter(|node| node.machine() == machine) {
                        node.down = false;
                        node.replaces.get_or_insert_with(|| node.name.clone());
                    }
                    return Ok(());
                }
                check_new_name(new_name, nodes)?;
                let node = &mut nodes[index];
                // An alias `label` is set to `new_name`. Any other names the old host, so clear it.
                let is_alias = node.native().label.as_ref() == Some(&node.name);
                node.replace_with((&**new_name).into());
                node.native_mut().label = is_alias.then(|| node.name.clone());
            }
        }
        Ok(())
    }
}

impl Node {
    /// Marks the node as failed or healthy, which replaces a draining or degraded status.
    fn set_down(&mut self, is_down: bool) {
        self.down = is_down;
        if self.native().resting.is_some() {
            self.native_mut().resting = None;
        }
    }
}

fn find_node_index(name: &str, nodes: &[Node]) -> Result<usize> {
    let index = nodes.iter().position(|node| &*node.name == name);
    index.ok_or_else(|| unknown_name_error("node", name, nodes.iter().map(|node| &*node.name)))
}

/// Returns the common value if all `values` are equal, or `None` if they differ or are empty.
fn find_common_value<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first_value = values.next()?;
    values.all(|value| value == first_value).then_some(first_value)
}

fn check_new_name(name: &str, nodes: &[Node]) -> Result<()> {
    if nodes.iter().any(|node| &*node.name == name) {
        bail!("the cluster already has a node `{name}`");
    }
    if has_unexpected_separator(name, nodes) {
        bail!(
            "`{name}` has a space or a comma, unlike the other names; pass a single node name, as `balance` prints it"
        );
    }
    Ok(())
}

/// Returns whether `name` contains a space or a comma that no name in `nodes` contains. Such a
/// `name` is probably a config line or a list, and would be hashed verbatim.
fn has_unexpected_separator(name: &str, nodes: &[Node]) -> bool {
    let is_unexpected = |separator: char| {
        name.contains(separator) && nodes.iter().all(|node| !node.name.contains(separator))
    };
    is_unexpected(' ') || is_unexpected(',')
}

fn find_common_weight(nodes: &[Node], new_name: &str) -> Result<f64> {
    let mut weights = nodes.iter().map(|node| node.weight).filter(|&weight| weight > 0.0);
    let first_weight = weights.next().unwrap_or(1.0);
    (weights.all(|weight| weight == first_weight).then_some(first_weight)).ok_or_else(|| {
        invalid!("the existing nodes' weights differ, so specify one: --add {new_name}=WEIGHT")
    })
}

impl Cluster {
    /// Clears each node's Redis `slots`, which are runtime state and are reassigned after an edit.
    pub(crate) fn without_slots(mut self) -> Self {
        if self.iter().any(|node| !node.native().slots.is_empty()) {
            let nodes = std::sync::Arc::make_mut(&mut self.nodes);
            nodes.iter_mut().for_each(|node| node.native_mut().slots.clear());
        }
        self
    }

    /// Returns the cluster after applying `edits` in order.
    #[doc(alias = "apply_edits")]
    pub fn edited(&self, edits: &[Edit]) -> Result<Self> {
        let mut nodes = self.clone().without_slots().to_vec();
        nodes.iter_mut().for_each(|node| node.replaces = None);
        for edit in edits {
            edit.apply(&mut nodes).at(format_args!("--{edit}"))?;
        }
        let cluster = Self::new(nodes).at("after the edits")?;
        if edits.iter().any(|edit| matches!(edit, Edit::Zone(..))) {
            check_zone_spellings(cluster.iter().map(|node| (None, node)))?;
        }
        Ok(cluster)
    }

    /// Returns the cluster after each of `edits`, skipping stages with no live node. `Edit::Zone`
    /// applies from the first stage, since an added node needs its `zone` for replica placement.
    pub(crate) fn build_stages(&self, edits: &[Edit]) -> Result<Vec<Self>> {
        let final_cluster = self.edited(edits)?;
        let zone_edits: Vec<_> =
            edits.iter().filter(|edit| matches!(edit, Edit::Zone(..))).collect();
        let mut nodes = self.edited(&[])?.to_vec();
        let mut stages = Vec::new();
        for edit in &edits[..edits.len().saturating_sub(1)] {
            edit.apply(&mut nodes)?;
            // `zone_edit` fails until its node is added, and is retried at the next stage.
            zone_edits.iter().for_each(|zone_edit| drop(zone_edit.apply(&mut nodes)));
            stages.extend(Self::new(nodes.clone()).ok());
        }
        stages.push(final_cluster);
        Ok(stages)
    }
}

impl FromStr for Edit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (verb, argument) = text.split_once(' ').unwrap_or((text, ""));
        Self::parse(verb, argument)
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Add(name, None) => write!(f, "add {name}"),
            Self::Add(name, Some(weight)) => write!(f, "add {name}={weight}"),
            Self::Remove(name) => write!(f, "remove {name}"),
            Self::Down(name) => write!(f, "down {name}"),
            Self::Up(name) => write!(f, "up {name}"),
            Self::DownZone(zone) => write!(f, "down-zone {zone}"),
            Self::Replace(old_name, new_name) => write!(f, "replace {old_name}={new_name}"),
            Self::Reweight(name, weight) => write!(f, "reweight {name}={weight}"),
            Self::Zone(name, zone) => write!(f, "zone {name}={zone}"),
        }
    }
}
