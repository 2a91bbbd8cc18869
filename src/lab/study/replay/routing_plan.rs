//! One router in one scenario: its route tables before and after the change.

use super::routes::RouteTable;
use super::{Replay, Router};
use crate::catalog::NamedScheme;
use crate::hashing::cluster::{Cluster, Edit};
use crate::lab::study::Diff;
use crate::lab::study::diff::PlacementPair;
use crate::lab::study::scenario::{Scenario, list_scheme_scenarios};
use crate::util::error::Result;
use crate::util::limits;

pub(super) struct RoutingPlan {
    pub scenario: Scenario,
    /// The table before the change and, if there is a change, the one after it.
    pub tables: Vec<RouteTable>,
    /// For each node before the change, the node that keeps its cache.
    pub old_to_new: Vec<Option<u32>>,
    /// The fair shares after the change with the old weights as capacities, or `None` if the
    /// `uses_old_weights` scenario does not apply.
    pub shares_by_old_weights: Option<Vec<f64>>,
    pub notes: Vec<String>,
}

impl RoutingPlan {
    /// Builds a plan for each scenario that `router` leaves open, starting with the default one.
    pub fn for_all_scenarios(replay: &Replay, router: &Router) -> Result<Vec<Self>> {
        let to_router = resolve_target_router(router, replay.to_router.as_ref())?;
        let routers = [router, &to_router];
        let default_plan = Self::new(replay, routers, Scenario::DEFAULT)?;
        let schemes: Vec<_> = routers.into_iter().filter_map(Router::as_scheme).collect();
        let mut nodes = default_plan.tables.iter().flat_map(|table| table.cluster().iter());
        let alternatives = list_scheme_scenarios(&schemes, nodes.any(|node| node.down));
        let other_plans =
            alternatives.into_iter().map(|scenario| Self::new(replay, routers, scenario));
        [Ok(default_plan)].into_iter().chain(other_plans).collect()
    }

    fn new(replay: &Replay, routers: [&Router; 2], scenario: Scenario) -> Result<Self> {
        let [old_scheme, new_scheme] = routers.map(|router| match router.as_scheme() {
            Some(scheme) => scenario.apply_to(scheme),
            // Only the cluster of this placement is used. The scheme accepts any cluster.
            None => "rendezvous".parse(),
        });
        let (old_scheme, new_scheme) = (old_scheme?, new_scheme?);
        for scheme in [&old_scheme, &new_scheme] {
            // `estimate_cost` may reject a cluster that `new_scheme` accepts after the edits.
            if let Ok(estimate) = scheme.scheme.estimate_cost(&replay.cluster) {
                limits::ENTRIES
                    .check(estimate.entry_count)
                    .map_err(|error| error.at(&scheme.spec))?;
            }
        }
        let mut diff = Diff::new(old_scheme.clone(), replay.cluster.clone(), replay.edits.clone());
        diff.to_scheme = Some(new_scheme.clone());
        diff.capacities.clone_from(&replay.capacities);
        let pair = PlacementPair::new(&diff, &old_scheme, &new_scheme)?;
        let notes =
            if routers[1].as_scheme().is_some() { pair.collect_notes(&diff) } else { Vec::new() };

        let PlacementPair { before, after, matching } = pair;
        let keeps_machine = |old_index: usize, new_index: &u32| {
            matching.get_old_machine_id(old_index)
                == Some(matching.get_new_machine_id(*new_index as usize))
        };
        // A node that is removed and added again is a new node.
        let is_removed = |old_index: usize| {
            replay.edits.contains(&Edit::Remove(before.cluster()[old_index].name.to_string()))
        };
        let old_to_new = (matching.old_to_new().iter().enumerate())
            .map(|(old_index, new_index)| {
                new_index.filter(|index| keeps_machine(old_index, index) && !is_removed(old_index))
            })
            .collect();
        let shares_by_old_weights = (replay.capacities.is_empty())
            .then(|| after.cluster().compute_shares_by_old_weights(before.cluster(), &matching))
            .flatten();
        let mut tables = vec![RouteTable::new(routers[0], before)?];
        if replay.has_change() {
            tables.push(RouteTable::new(routers[1], after)?);
        }
        Ok(Self { scenario, tables, old_to_new, shares_by_old_weights, notes })
    }

    /// Returns the cache capacity of each node in `cluster`, or `None` for a node that is down.
    /// `mean_size` is the cache size of a node of mean capacity before the change. The results are
    /// in units of `unit_size`.
    pub fn compute_capacities(
        &self,
        cluster: &Cluster,
        mean_size: u64,
        unit_size: u64,
    ) -> Vec<Option<u64>> {
        /// The upper limit on a capacity, so that sums of object sizes cannot overflow `u64`.
        const MAX_CAPACITY: u64 = 1 << 56;
        let first_nodes = self.tables[0].cluster().live();
        let mean_capacity = first_nodes.clone().map(|(_, node)| node.capacity()).sum::<f64>()
            / first_nodes.count() as f64;
        let scale_size =
            |capacity: f64| (mean_size as f64 * capacity / mean_capacity).round() as u64;
        let to_units = |capacity| scale_size(capacity).clamp(1, MAX_CAPACITY) / unit_size;
        cluster.iter().map(|node| (!node.down).then(|| to_units(node.capacity()))).collect()
    }
}

fn resolve_target_router(router: &Router, to_router: Option<&Router>) -> Result<Router> {
    match (router, to_router) {
        (Router::Scheme(old), Some(Router::Scheme(new)))
            if old.spec.name == new.spec.name && new.spec.options().next().is_some() =>
        {
            let spec = old.spec.clone().overridden_by(&new.spec);
            // Rebuilding from `spec` would drop a custom hash function.
            let scheme = if spec == new.spec { new.clone() } else { NamedScheme::from_spec(spec)? };
            Ok(Router::Scheme(scheme))
        }
        _ => Ok(to_router.unwrap_or(router).clone()),
    }
}
