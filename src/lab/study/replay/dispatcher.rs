//! The mutable part of a router: selects the node of each request.

use rayon::prelude::*;

use super::clients::Clients;
use super::routes::{Policy, RouteTable};
use super::schedulers::{NodeQueue, RoundRobin};
use crate::hashing::hash::mix::{compute_splitmix64, reduce_to_range};
use crate::hashing::placement::NOBODY;
use crate::lab::system::LoadBound;

/// Routes requests to node indices. The index after the last node means that a request failed.
pub(super) struct Dispatcher {
    seed: u64,
    request_count: u64,
    round_robin: RoundRobin,
    /// `None` if no `RouteTable` of the run uses the load.
    clients: Option<Clients>,
    /// Under `Policy::Bounded`, each node's limit while all other clients have a request in flight.
    saturated_limits: Vec<u64>,
    /// A buffer for the start of each request's overflow search.
    search_starts: Vec<u32>,
    /// Under `Policy::LeastConnections`, the nodes by their requests in flight.
    node_queue: Option<NodeQueue>,
    /// The number of requests that a load bound redirected from their first-choice node.
    pub spilled_count: u64,
}

impl Dispatcher {
    pub fn new(routes: &RouteTable, clients: Option<Clients>, seed: u64) -> Self {
        let cluster = routes.cluster();
        let (mut saturated_limits, mut node_queue) = (Vec::new(), None);
        match (&routes.policy, &clients) {
            (Policy::Bounded(bound), Some(clients)) => saturated_limits.extend(
                (0..cluster.len()).map(|node| (bound.compute_limit)(node, clients.concurrency - 1)),
            ),
            (Policy::LeastConnections, Some(clients)) => {
                node_queue =
                    Some(NodeQueue::new(cluster, |node| clients.in_flight_counts[node].into()));
            }
            _ => {}
        }
        Self {
            seed,
            request_count: 0,
            round_robin: RoundRobin::new(cluster),
            clients,
            saturated_limits,
            search_starts: Vec::new(),
            node_queue,
            spilled_count: 0,
        }
    }

    /// Switches to `routes`, keeping the requests in flight.
    pub fn apply_change(&mut self, routes: &RouteTable, old_to_new: &[Option<u32>]) {
        if let Some(clients) = &mut self.clients {
            clients.renumber_nodes(old_to_new, routes.cluster().len());
        }
        *self = Self::new(routes, self.clients.take(), compute_splitmix64(self.seed, u64::MAX));
    }

    /// Writes the node for each of `keys` to `nodes`, at a miss cost of 1.
    pub fn route(&mut self, routes: &RouteTable, keys: &[u32], nodes: &mut Vec<u32>) {
        self.select_usual_nodes(routes, keys, nodes);
        // Rotating the queue costs `concurrency` steps, so a call with fewer keys does not use it.
        if let Policy::Bounded(bound) = &routes.policy
            && let Some(clients) = &mut self.clients
            && keys.len() as u64 >= clients.concurrency
            && let Some((queue, in_flight_counts)) = clients.get_saturated_queue()
        {
            let limits = &self.saturated_limits[..];
            gather_by_key(&routes.search_starts, keys, &mut self.search_starts);
            // Each request replaces the oldest in `queue`, so the total in flight is constant.
            let search_starts = self.search_starts.chunks(queue.len());
            for (nodes, search_starts) in nodes.chunks_mut(queue.len()).zip(search_starts) {
                for ((node, oldest_node), &start) in
                    nodes.iter_mut().zip(&mut *queue).zip(search_starts)
                {
                    in_flight_counts[*oldest_node as usize] -= 1;
                    let accepts = |node: u32| {
                        u64::from(in_flight_counts[node as usize]) < limits[node as usize]
                    };
                    self.spilled_count += redirect_if_full(node, bound, || start, accepts);
                    in_flight_counts[*node as usize] += 1;
                    *oldest_node = *node;
                }
            }
            queue.rotate_left(keys.len() % queue.len());
        } else {
            self.apply_load_policy(routes, keys, nodes, |_, _| true);
        }
    }

    /// Like `route`. If requests in flight are tracked, also calls `serve` with the index and the
    /// node of each request, and uses its result as whether the request is a hit.
    pub fn route_and_serve(
        &mut self,
        routes: &RouteTable,
        keys: &[u32],
        nodes: &mut Vec<u32>,
        serve: impl FnMut(usize, u32) -> bool,
    ) {
        self.select_usual_nodes(routes, keys, nodes);
        self.apply_load_policy(routes, keys, nodes, serve);
    }

    /// Replaces the first-choice `nodes` according to the requests in flight.
    fn apply_load_policy(
        &mut self,
        routes: &RouteTable,
        keys: &[u32],
        nodes: &mut [u32],
        mut serve: impl FnMut(usize, u32) -> bool,
    ) {
        let Some(clients) = &mut self.clients else { return };
        if let Some(queue) = &mut self.node_queue {
            for (index, node) in nodes.iter_mut().enumerate() {
                if let Some(idle_node) = clients.wait_for_idle_client() {
                    queue.set_load(idle_node, clients.in_flight_counts[idle_node as usize].into());
                }
                *node = queue.select_node();
                clients.start_request(*node, serve(index, *node));
                queue.set_load(*node, clients.in_flight_counts[*node as usize].into());
            }
            return;
        }
        for (index, node) in nodes.iter_mut().enumerate() {
            clients.wait_for_idle_client();
            if let Policy::Bounded(bound) = &routes.policy {
                let accepts = |node| has_capacity(node, clients, bound, &self.saturated_limits);
                let get_search_start = || routes.search_starts[keys[index] as usize];
                self.spilled_count += redirect_if_full(node, bound, get_search_start, accepts);
            }
            clients.start_request(*node, serve(index, *node));
        }
    }

    /// Writes the first-choice node for each of `keys` to `nodes`, ignoring requests in flight.
    fn select_usual_nodes(&mut self, routes: &RouteTable, keys: &[u32], nodes: &mut Vec<u32>) {
        let (seed, first_index) = (self.seed, self.request_count);
        self.request_count += keys.len() as u64;
        let requests = keys.iter().zip(first_index..);
        nodes.clear();
        match &routes.policy {
            Policy::RoundRobin => nodes.extend(keys.iter().map(|_| self.round_robin.select_node())),
            Policy::Random(sampler) => {
                nodes.extend(requests.map(|(_, index)| sampler.draw(seed, index)))
            }
            Policy::LeastConnections => nodes.resize(keys.len(), 0),
            Policy::ByKey | Policy::Bounded(_) if routes.placement.copies() == 1 => {
                gather_by_key(&routes.holders, keys, nodes)
            }
            Policy::ByKey | Policy::Bounded(_) => {
                let replica_count = routes.placement.copies();
                let is_up: Vec<_> = routes.cluster().iter().map(|node| !node.down).collect();
                nodes.extend(requests.map(|(&key, index)| {
                    let holders = &routes.holders[key as usize * replica_count..][..replica_count];
                    select_replica(holders, &is_up, compute_splitmix64(seed, index))
                }))
            }
        }
        if routes.has_unplaced_keys {
            for node in nodes.iter_mut().filter(|node| **node == NOBODY) {
                *node = if routes.rejects_unplaced_keys {
                    routes.cluster().len() as u32
                } else {
                    self.round_robin.select_node()
                };
            }
        }
    }
}

/// Replaces the contents of `values` with the element of `table` for each of `keys`.
fn gather_by_key(table: &[u32], keys: &[u32], values: &mut Vec<u32>) {
    const TASK_LEN: usize = 1 << 14;
    values.resize(keys.len(), 0);
    values.par_chunks_mut(TASK_LEN).zip(keys.par_chunks(TASK_LEN)).for_each(|(values, keys)| {
        values.iter_mut().zip(keys).for_each(|(value, &key)| *value = table[key as usize]);
    });
}

/// Replaces `node` with its overflow node unless it `accepts` the request. Returns the number of
/// redirected requests: 0 or 1.
#[inline]
fn redirect_if_full(
    node: &mut u32,
    bound: &LoadBound,
    get_search_start: impl Fn() -> u32,
    accepts: impl Fn(u32) -> bool,
) -> u64 {
    if !accepts(*node)
        && let Some(overflow_node) = bound.overflow.find_node(get_search_start(), &accepts)
    {
        *node = overflow_node;
        return 1;
    }
    0
}

#[inline(always)]
fn has_capacity(node: u32, clients: &Clients, bound: &LoadBound, saturated_limits: &[u64]) -> bool {
    let limit = if clients.in_flight_total + 1 == clients.concurrency {
        saturated_limits[node as usize]
    } else {
        (bound.compute_limit)(node as usize, clients.in_flight_total)
    };
    u64::from(clients.in_flight_counts[node as usize]) < limit
}

/// Selects a live node of `holders` by `random_bits`, or `holders[0]` if all are down.
fn select_replica(holders: &[u32], is_up: &[bool], random_bits: u64) -> u32 {
    let mut live_holders =
        holders.iter().copied().filter(|&holder| is_up.get(holder as usize) == Some(&true));
    let live_count = live_holders.clone().count() as u64;
    live_holders.nth(reduce_to_range(random_bits, live_count) as usize).unwrap_or(holders[0])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::study::replay::Router;
    use crate::test_support::build_placement;
    use crate::util::byte_strings::TextBlock;

    #[test]
    fn saturated_path_equals_routing_request_by_request() {
        let (spec, cluster) =
            ("bounded:vnodes=8", crate::Cluster::of_names(["a", "b", "c"]).unwrap());
        let router: Router = spec.parse().unwrap();
        let mut routes = RouteTable::new(&router, build_placement(spec, &cluster)).unwrap();
        let mut texts = TextBlock::default();
        (0..9).for_each(|key| texts.push(&[key]));
        routes.add_keys(texts.texts()).unwrap();
        let create_dispatcher = || Dispatcher::new(&routes, Some(Clients::new(7, 1.0, 3)), 0);
        let (mut dispatcher, mut reference) = (create_dispatcher(), create_dispatcher());
        let (mut nodes, mut expected) = (Vec::new(), Vec::new());
        for len in [3, 20, 7, 100, 2, 45, 30] {
            let keys: Vec<_> =
                (0..len).map(|index| (compute_splitmix64(len, index) % 9) as u32).collect();
            dispatcher.route(&routes, &keys, &mut nodes);
            reference.route_and_serve(&routes, &keys, &mut expected, |_, _| true);
            assert_eq!(nodes, expected, "{len} requests");
        }
        assert!(reference.spilled_count > 0);
        assert_eq!(dispatcher.spilled_count, reference.spilled_count);
    }
}
