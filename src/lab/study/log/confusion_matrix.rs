//! Confusion matrix of the logged server against the predicted node of each request.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;

use crate::hashing::cluster::{Cluster, Node, address};
use crate::hashing::placement::Placement;
use crate::util::byte_strings::Texts;
use crate::util::error::Result;
use crate::util::format::escape_invalid_utf8;

/// Request counts by logged server and predicted node.
#[derive(Default)]
pub(super) struct ConfusionMatrix {
    /// The index of each logged server name, in order of first appearance.
    server_indices: HashMap<Box<[u8]>, usize>,
    counts: HashMap<ServerPrediction, u64>,
    /// Number of redispatched requests that each server answered. They have no prediction.
    redispatch_counts: HashMap<usize, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct ServerPrediction {
    server: usize,
    predicted_node: u32,
}

pub(super) struct LogAgreement {
    pub agreement: f64,
    pub shares: Vec<f64>,
    pub unknown_server_count: usize,
    pub unknown_server_share: f64,
    pub has_inferred_hosts: bool,
}

impl ConfusionMatrix {
    pub fn record_requests(
        &mut self,
        placement: &Placement,
        keys: Texts,
        servers: Texts,
    ) -> Result<()> {
        let mut assigner = placement.assigner(0);
        let holder_sets = assigner.assign_keys(keys)?.chunks(placement.copies());
        for (name, holders) in servers.iter().zip(holder_sets) {
            let server = self.intern_server(name);
            *self
                .counts
                .entry(ServerPrediction { server, predicted_node: holders[0] })
                .or_default() += 1;
        }
        Ok(())
    }

    pub fn record_redispatches(&mut self, servers: Texts) {
        for name in servers.iter() {
            let server = self.intern_server(name);
            *self.redispatch_counts.entry(server).or_default() += 1;
        }
    }

    fn intern_server(&mut self, name: &[u8]) -> usize {
        self.server_indices.get(name).copied().unwrap_or_else(|| {
            self.server_indices.insert(name.into(), self.server_indices.len());
            self.server_indices.len() - 1
        })
    }

    pub fn count_redispatches(&self) -> u64 {
        self.redispatch_counts.values().sum()
    }

    /// Returns the number of requests, including the redispatched ones.
    pub fn count_requests(&self) -> u64 {
        self.counts.values().sum::<u64>() + self.count_redispatches()
    }

    pub fn compute_agreement(&self, cluster: &Cluster) -> LogAgreement {
        let mut server_names = vec![Arc::from(""); self.server_indices.len()];
        for (name, &server) in &self.server_indices {
            server_names[server] = escape_invalid_utf8(name).into();
        }
        // HAProxy logs a server's name, and nginx its address.
        let mut node_by_server: Vec<Option<usize>> = Vec::new();
        for name in &server_names {
            let machine = address::normalise_address(name);
            let index_by_name = cluster.iter().position(|node| node.name == *name);
            node_by_server.push(
                index_by_name.or_else(|| cluster.iter().position(|node| node.machine() == machine)),
            );
        }
        let has_inferred_hosts = self.infer_hosts(cluster, &server_names, &mut node_by_server);

        let (mut matching_requests, mut unknown_server_requests) = (0, 0);
        let mut request_counts = vec![0; cluster.len()];
        for (pair, count) in &self.counts {
            let Some(mut node) = node_by_server[pair.server] else {
                unknown_server_requests += count;
                continue;
            };
            // Several nodes may share one address, so a match by address accepts any of them.
            let matches_by_name = cluster[node].name == server_names[pair.server];
            let predicted_node = pair.predicted_node as usize;
            let is_alias = |candidate: &Node| {
                !matches_by_name && candidate.machine() == cluster[node].machine()
            };
            if predicted_node == node || cluster.get(predicted_node).is_some_and(is_alias) {
                matching_requests += count;
                node = predicted_node;
            }
            request_counts[node] += count;
        }
        for (&server, count) in &self.redispatch_counts {
            match node_by_server[server] {
                Some(node) => request_counts[node] += count,
                None => unknown_server_requests += count,
            }
        }
        let request_count = self.count_requests() as f64;
        let compared_count = self.count_requests() - self.count_redispatches();
        LogAgreement {
            agreement: matching_requests as f64 / compared_count.max(1) as f64,
            shares: request_counts
                .into_iter()
                .map(|node_request_count| node_request_count as f64 / request_count)
                .collect(),
            unknown_server_count: node_by_server.iter().filter(|node| node.is_none()).count(),
            unknown_server_share: unknown_server_requests as f64 / request_count,
            has_inferred_hosts,
        }
    }

    /// nginx logs the address that a host name resolved to. Matches each unknown address to an
    /// unmatched host name with the same port, in descending order of request count. Returns
    /// whether any address was matched.
    fn infer_hosts(
        &self,
        cluster: &Cluster,
        server_names: &[Arc<str>],
        node_by_server: &mut [Option<usize>],
    ) -> bool {
        let mut counts: Vec<_> = self.counts.iter().collect();
        counts.sort_by_key(|&(pair, count)| (std::cmp::Reverse(count), pair));
        let mut has_inferred = false;
        for (pair, _) in counts {
            let predicted_node = pair.predicted_node as usize;
            let Some(node) = cluster.get(predicted_node) else { continue };
            let (logged_host, logged_port) = address::split_host_port(&server_names[pair.server]);
            let (host, port) = address::split_host_port(node.machine());
            let may_resolve = logged_host.parse::<IpAddr>().is_ok()
                && host.parse::<IpAddr>().is_err()
                && port == logged_port;
            if may_resolve
                && node_by_server[pair.server].is_none()
                && !node_by_server.contains(&Some(predicted_node))
            {
                node_by_server[pair.server] = Some(predicted_node);
                has_inferred = true;
            }
        }
        has_inferred
    }
}
