//! Host eligibility in Envoy: only healthy hosts receive keys, except in panic mode, when all do.

use crate::hashing::cluster::{Cluster, Node, Resting};
use crate::hashing::scheme::{OptionSpec, SchemeOptions};
use crate::lab::system::weights::get_integer_weight;
use crate::util::error::{Result, unsupported};

pub(super) const PANIC: OptionSpec =
    OptionSpec::new("panic", "50", "healthy_panic_threshold, in percent; 0 turns panic off");
pub(super) const OVERPROVISIONING: OptionSpec =
    OptionSpec::new("overprovisioning", "140", "overprovisioning_factor, in percent");
pub(super) const STANDBY: OptionSpec =
    OptionSpec::new("standby", "false", "the cluster also has hosts of a lower priority");

fn is_healthy(node: &Node) -> bool {
    !node.down && node.native().resting.is_none()
}

pub(super) struct HealthPolicy {
    panic_threshold: f64,
    overprovisioning_factor: usize,
    has_standby: bool,
}

impl HealthPolicy {
    pub fn from_options(options: &SchemeOptions) -> Result<Self> {
        Ok(Self {
            // Envoy truncates the threshold to an integer percentage.
            panic_threshold: options.parse_in_range(PANIC.name, 0.0..=100.0_f64)?.floor(),
            overprovisioning_factor: options.parse_in_range(OVERPROVISIONING.name, 1..=u32::MAX)?
                as usize,
            has_standby: options.parse_bool(STANDBY.name)?,
        })
    }

    pub fn is_in_panic(&self, cluster: &Cluster) -> Result<bool> {
        let mut host_count = 0;
        let mut healthy_count = 0;
        let mut degraded_count = 0;
        for node in cluster.iter().filter(|node| node.weight > 0.0) {
            let inactive_state = node.native().resting;
            host_count += usize::from(inactive_state != Some(Resting::Draining));
            healthy_count += usize::from(is_healthy(node));
            degraded_count += usize::from(inactive_state == Some(Resting::Degraded));
        }
        let to_availability = |count: usize| {
            (self.overprovisioning_factor * count).checked_div(host_count).unwrap_or(0)
        };
        let healthy_availability = to_availability(healthy_count);
        if self.has_standby && healthy_availability < 100 {
            unsupported!(
                "with {healthy_count} of {host_count} hosts healthy, Envoy sends part of the keys to standby \
                 hosts, which ringlab does not model"
            );
        }
        // Panic mode is off, regardless of `panic_threshold`, if the availability reaches 100%.
        if healthy_availability + to_availability(degraded_count) >= 100 {
            return Ok(false);
        }
        let to_percent = |count: usize| 100.0 * count as f64 / host_count.max(1) as f64;
        Ok(to_percent(healthy_count) + to_percent(degraded_count) < self.panic_threshold)
    }

    /// Returns a copy of `cluster` whose live nodes are the hosts that can serve requests. In panic
    /// mode, these include the draining and degraded hosts.
    pub fn mark_serving_hosts(&self, cluster: &Cluster) -> Result<Cluster> {
        if cluster.iter().all(|node| node.native().resting.is_none()) {
            return Ok(cluster.clone());
        }
        let is_in_panic = self.is_in_panic(cluster)?;
        cluster.map_nodes(|_, node| {
            if node.native().resting.is_some() {
                node.down = !is_in_panic;
            }
        })
    }

    /// Returns a copy of `cluster` whose live nodes are the hosts that Envoy assigns keys to.
    pub fn apply_panic_mode(&self, cluster: &Cluster) -> Result<Cluster> {
        for node in cluster.iter() {
            get_integer_weight(node, u32::MAX)?;
        }
        if self.is_in_panic(cluster)? {
            return cluster.map_nodes(|_, node| node.down = false);
        }
        self.mark_serving_hosts(cluster)
    }

    pub fn describe_panic_mode(&self, cluster: &Cluster) -> Option<String> {
        self.is_in_panic(cluster).ok()?.then(|| {
            format!(
                "Fewer than {}% of the hosts are available, so Envoy is in panic and sends keys \
                 to all of them, failed ones too.",
                self.panic_threshold
            )
        })
    }
}
