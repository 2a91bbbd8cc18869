//! The node of each request in a sequence, without caches.

use super::clients::Clients;
use super::dispatcher::Dispatcher;
use super::routes::RouteTable;
use super::{Router, derive_routing_seed};
use crate::catalog::NamedScheme;
use crate::hashing::placement::Placement;
use crate::util::byte_strings::Texts;
use crate::util::error::Result;
use crate::util::limits;

/// Routes requests as a replay does at a miss cost of 1.
pub(in crate::lab::study) struct RequestLocator {
    routes: RouteTable,
    dispatcher: Dispatcher,
    nodes: Vec<u32>,
}

impl RequestLocator {
    pub fn new(
        scheme: &NamedScheme,
        placement: &Placement,
        concurrency: u64,
        seed: u64,
    ) -> Result<Self> {
        limits::CONCURRENCY.check(concurrency as f64)?;
        let routes = RouteTable::new(&Router::Scheme(scheme.clone()), placement.clone())?;
        let clients =
            routes.uses_load().then(|| Clients::new(concurrency, 1.0, routes.cluster().len()));
        let dispatcher = Dispatcher::new(&routes, clients, derive_routing_seed(seed));
        Ok(Self { routes, dispatcher, nodes: Vec::new() })
    }

    /// Returns one node index for each of `keys`, the next requests.
    pub fn route_keys(&mut self, keys: Texts) -> Result<&[u32]> {
        self.routes.clear_keys();
        self.routes.add_keys(keys)?;
        let key_ids: Vec<_> = (0..keys.len() as u32).collect();
        self.dispatcher.route(&self.routes, &key_ids, &mut self.nodes);
        Ok(&self.nodes)
    }
}
