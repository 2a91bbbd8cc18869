//! `just verify`: starts each real system on loopback with a generated config, sends it keys, and
//! compares the observed servers with `ringlab locate` on the same config.
//!
//! Needs nginx (with its stream module), haproxy, nutcracker, memcached and redis-server.

mod bounded_loads;
mod caches;
mod haproxy_keys;
mod harness;
mod nginx_variables;
#[path = "../support/process.rs"]
mod process;
mod proxies;
mod tuned;
