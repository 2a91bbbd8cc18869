//! twemproxy: placement and the config parser.

mod config;
mod hooks;
mod rule;

pub(crate) use config::READER;
pub(crate) use hooks::HOOKS;
pub(crate) use rule::ENTRY;
