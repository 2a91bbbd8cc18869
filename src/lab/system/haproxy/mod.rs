//! HAProxy: the `consistent` and `map-based` hash types, and the config parser.

mod attributes;
mod balance;
mod config;
mod functions;
mod hooks;
mod keywords;
mod load_bound;
mod map;
mod rewrites;
mod ring;
mod rule;
mod sample;
mod servers;
mod syntax;

pub(crate) use config::READER;
pub(crate) use hooks::HOOKS;
pub(crate) use rule::ENTRY;
