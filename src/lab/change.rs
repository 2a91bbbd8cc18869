//! The membership changes that a sweep applies to a synthetic cluster.

use std::fmt;
use std::str::FromStr;

use rand::SeedableRng;
use rand::seq::index;
use rand_xoshiro::SplitMix64;

use crate::hashing::cluster::Cluster;
use crate::hashing::hash::mix::Purpose;
use crate::lab::node_series::NodeSeries;
use crate::util::error::{Error, ErrorContext, Result, bail, unsupported};
use crate::util::format::format_count;
use crate::util::limits;
use crate::util::parse::{parse_count, parse_non_negative, unknown_name_error};

/// The number of nodes that a change affects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// An absolute node count.
    Nodes(u64),
    /// A percentage of the cluster size, rounded up.
    Percent(f64),
}

/// A change to a cluster of any size, such as `add:1` or `remove:10%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// Appends nodes.
    Add(Amount),
    /// Removes nodes chosen at random from the seed and trial.
    Remove(Amount),
    /// Removes nodes from the end of the list.
    RemoveLast(Amount),
    /// Replaces randomly chosen nodes with new ones at the same indices.
    Replace(Amount),
    /// Multiplies the weight of one randomly chosen node by this factor.
    Reweight(f64),
}

impl Amount {
    fn to_node_count(self, node_count: usize) -> usize {
        match self {
            Self::Nodes(count) => count as usize,
            // The 1e-12 tolerance keeps `ceil` from returning 12 for 1.1% of 1,000, which is
            // slightly above 11 in `f64`.
            Self::Percent(percent) => {
                (node_count as f64 * percent / 100.0 * (1.0 - 1e-12)).ceil() as usize
            }
        }
    }
}

impl Change {
    /// Returns whether the affected nodes are chosen at random in each trial.
    #[doc(alias = "is_random")]
    pub fn is_drawn(self) -> bool {
        matches!(self, Self::Remove(_) | Self::Replace(_) | Self::Reweight(_))
    }

    /// Returns the larger of `node_count` and the cluster size after the change.
    #[doc(alias = "max_node_count")]
    pub fn most_nodes(self, node_count: usize) -> usize {
        match self {
            Self::Add(amount) => node_count.saturating_add(amount.to_node_count(node_count)),
            _ => node_count,
        }
    }

    /// Returns the cluster after the change. `series` generated `before` and supplies new nodes.
    /// `trial` seeds the random choice of nodes.
    pub fn apply(self, before: &Cluster, series: &NodeSeries, trial: u64) -> Result<Cluster> {
        let (node_count, mut trial_seed) = (before.len(), before.trial_seed().unwrap_or_default());
        limits::NODES.check(self.most_nodes(node_count) as f64)?;
        let create_nodes = move |count: usize| {
            series.generate_nodes(node_count as u64..(node_count + count) as u64, trial_seed)
        };
        trial_seed.trial = trial;
        let mut rng = SplitMix64::seed_from_u64(trial_seed.derive_seed(Purpose::Change));
        let mut sample_indices = |count| index::sample(&mut rng, node_count, count).into_vec();

        let mut nodes = before.to_vec();
        match self {
            Self::Add(amount) => nodes.extend(create_nodes(amount.to_node_count(node_count))?),
            Self::Remove(amount) | Self::RemoveLast(amount) | Self::Replace(amount)
                if amount.to_node_count(node_count) > node_count =>
            {
                unsupported!("{self} needs more than {}", format_count(node_count as f64, "node"))
            }
            Self::Remove(amount) => {
                let mut is_retained = vec![true; node_count];
                sample_indices(amount.to_node_count(node_count))
                    .into_iter()
                    .for_each(|index| is_retained[index] = false);
                let mut is_retained = is_retained.into_iter();
                nodes.retain(|_| is_retained.next() == Some(true));
            }
            Self::RemoveLast(amount) => {
                nodes.truncate(node_count - amount.to_node_count(node_count))
            }
            Self::Replace(amount) => {
                let count = amount.to_node_count(node_count);
                for (index, new_node) in sample_indices(count).into_iter().zip(create_nodes(count)?)
                {
                    nodes[index].replace_with(new_node.name);
                }
            }
            Self::Reweight(factor) => nodes[sample_indices(1)[0]].weight *= factor,
        }
        match Cluster::from_unique_nodes(nodes, before.trial_seed()) {
            Ok(after) => Ok(after),
            Err(_) => unsupported!("{self} leaves no live nodes"),
        }
    }
}

impl FromStr for Amount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.strip_suffix('%').map(parse_non_negative).transpose()? {
            Some(0.0) => bail!("the percentage must be above 0, got `{text}`"),
            Some(percent) => Ok(Self::Percent(percent)),
            None => parse_count(text).map(Self::Nodes),
        }
    }
}

impl FromStr for Change {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, size) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        let change = match kind {
            "add" => size.parse().map(Self::Add),
            "remove" => size.parse().map(Self::Remove),
            "remove-last" => size.parse().map(Self::RemoveLast),
            "replace" => size.parse().map(Self::Replace),
            "reweight" => parse_non_negative(size).map(Self::Reweight),
            _ => {
                let kinds = ["add", "remove", "remove-last", "replace", "reweight"];
                return Err(unknown_name_error("change", kind, kinds));
            }
        };
        if size.is_empty() {
            bail!("the change `{kind}` needs a size, such as `{kind}:2`");
        }
        change.at(kind)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nodes(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Add(amount) => write!(f, "add:{amount}"),
            Self::Remove(amount) => write!(f, "remove:{amount}"),
            Self::RemoveLast(amount) => write!(f, "remove-last:{amount}"),
            Self::Replace(amount) => write!(f, "replace:{amount}"),
            Self::Reweight(factor) => write!(f, "reweight:{factor}"),
        }
    }
}
