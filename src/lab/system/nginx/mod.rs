//! nginx: the three hash-based load balancing methods, and the config parser.

mod config;
mod derivation;
mod hooks;
mod includes;
mod listings;
mod ring;
mod routes;
mod rule;
mod servers;
mod syntax;
mod variables;
mod weighted_list;

pub(crate) use config::READER;
pub(crate) use hooks::HOOKS;
pub(crate) use rule::ENTRY;
