//! A consistent-hashing simulator: how even is the load, what moves when the cluster changes,
//! which hash function is fit for the job, and why.
//!
//! - [`HashRing`] is a ready ring for applications, and [`single`] has the other schemes for them.
//! - [`NamedScheme`] builds any scheme or real system of the [`catalog`] on a [`Cluster`].
//! - `study` has a type for each question that the command answers.
//! - [`Scheme`] and [`Hash::new`] put a scheme or a hash of your own through those studies.
//!
//! ```
//! use ringlab::{Cluster, NamedScheme};
//!
//! let cluster = Cluster::of_names(["10.0.0.1:8080", "10.0.0.2:8080", "10.0.0.3:8080"])?;
//! let nginx: NamedScheme = "nginx".parse()?;
//! let placement = nginx.scheme.place(&cluster)?;
//! println!("nginx sends it to {}", placement.locate("/img/logo.svg")?[0].name);
//! # Ok::<(), ringlab::Error>(())
//! ```
//!
//! Each feature includes those above it.
//!
//! | feature | adds |
//! | --- | --- |
//! | none | [`HashRing`], the textbook schemes, XXH3, and schemes and hashes of your own |
//! | `hashes` | the other built-in hash functions |
//! | `lab` | real systems and their files, keys, and the studies |
//! | `cli`, the default | the command, with experiment files, reports and charts |

#![cfg_attr(feature = "_internals", allow(missing_docs, missing_debug_implementations))]

#[cfg(feature = "cli")]
mod app;
pub mod catalog;
// A lower tier also has items for the tiers above it, so dead code shows only in the full build.
#[cfg_attr(not(feature = "lab"), allow(dead_code, unused_imports))]
mod hashing;
#[cfg(feature = "lab")]
#[cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
mod lab;
#[cfg(all(test, feature = "lab"))]
mod test_support;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod util;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use app::cli;
pub use catalog::NamedScheme;
pub use hashing::cluster::{Cluster, Node};
pub use hashing::hash::Hash;
pub use hashing::hash_ring::{HashRing, KeyHasher, Replicas, Xxh3};
pub use hashing::placement::{self, Placement};
pub use hashing::scheme::{self, Scheme};
pub use hashing::{single, template};
#[cfg(feature = "lab")]
pub use lab::study;
pub use util::byte_strings as texts;
pub use util::error::{Error, ErrorKind, Result};

/// Nodes, clusters, and the changes that turn one cluster into another.
pub mod cluster {
    pub use crate::hashing::cluster::*;
    #[cfg(feature = "lab")]
    pub use crate::lab::{
        change::{Amount, Change},
        node_series::NodeSeries,
    };
}

/// The keys to place, and the mapping from a key to its position.
pub mod keys {
    pub use crate::hashing::key_map::KeyMap;
    #[cfg(feature = "lab")]
    pub use crate::lab::keys::*;
}

/// Number formatting, as in ringlab's reports.
pub mod words {
    pub use crate::util::format::{number, percent, times};
}

/// The private items that `tools/record_benchmarks/` and `fuzz/` use.
#[cfg(feature = "_internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::app::experiment::{
        Experiment, Gallery, OutputDirectory, ResultMetadata, build_report_files,
    };
    pub use crate::app::output::{ReportDocument, Summary, TextTable};
    pub use crate::app::{chart, unit::Unit};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
