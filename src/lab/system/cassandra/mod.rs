//! Cassandra: its tokens, their allocator, and the output of `nodetool ring`.

mod allocate;
mod nodetool;
mod ownership;
mod rule;
mod token;

pub(crate) use nodetool::READER;
pub(crate) use rule::ENTRY;

use super::hooks::SystemHooks;

pub(crate) const HOOKS: SystemHooks = SystemHooks {
    scheme_names: &["cassandra"],
    required_for_load: Some((
        "replicas",
        "Cassandra's load depends on the replication factor, which is not given; state it, as in --scheme cassandra:replicas=3",
    )),
    tuning_error: Some(
        "a Cassandra node's tokens cannot be changed in place; `diff --add` shows what a new node would take",
    ),
    ..SystemHooks::DEFAULT
};
