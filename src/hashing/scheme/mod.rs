//! The [`Scheme`] trait and the [`Spec`] syntax that selects a scheme. The textbook algorithms are
//! implemented here, one per file, and are exposed through the [catalog](crate::catalog).

pub(crate) mod anchor;
pub(crate) mod bounded;
mod buckets;
pub(crate) mod choosek;
pub(crate) mod down;
pub(crate) mod entry;
pub(crate) mod flip;
mod interface;
pub(crate) mod jump;
pub(crate) mod jumpback;
pub(crate) mod maglev;
pub(crate) mod memento;
pub(crate) mod modulo;
pub(crate) mod multiprobe;
pub(crate) mod partitions;
mod rejection;
pub(crate) mod rendezvous;
pub(crate) mod ring;
pub(crate) mod ring_rule;
pub(crate) mod sharded;
mod spec;
pub(crate) mod spread;
#[cfg(all(test, feature = "lab"))]
mod tests;

pub(crate) use entry::{
    Capabilities, Entry, HASH, MinimalDisruption, OptionSpec, REPLICAS, SchemeOptions,
};
pub use interface::Scheme;
pub(crate) use interface::{BalanceModel, CostEstimate, DependsOn, collect_unweighted_nodes};
pub use spec::Spec;
