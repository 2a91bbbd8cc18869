//! Envoy: the RING_HASH and MAGLEV load balancers, and parsers for configs and admin output.

mod admin;
mod config;
mod endpoints;
mod fields;
mod health;
mod hooks;
mod hosts;
mod load_bound;
mod mt19937;
mod policy;
mod rewrites;
mod routes;
mod rule;
mod runtime;

pub(crate) use config::READER;
pub(crate) use hooks::HOOKS;
pub(crate) use rule::{MAGLEV, RING};
