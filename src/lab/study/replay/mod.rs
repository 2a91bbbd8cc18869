//! Hit ratios: requests pass through a router to nodes with finite LRU caches.
//!
//! Each chunk of requests is routed, sorted by node, and served by the nodes' caches in parallel.
//! Requests are served sequentially only if routing depends on cache hits (`has_feedback`).

mod cache_size;
mod caches;
mod clients;
mod dispatcher;
mod locate;
mod lru;
mod outcome;
mod requests;
mod router;
mod routes;
mod routing_plan;
mod rows;
mod run;
mod sampler;
mod schedulers;
mod settings;
mod simulation;
mod timeline;

use rayon::prelude::*;

pub use cache_size::CacheSize;
pub(super) use locate::RequestLocator;
pub use outcome::{ReplayNode, ReplayOutcome, ReplayRow, ReplayWindow};
pub use router::Router;
pub(crate) use router::choose_key_template;
pub use settings::Replay;

use self::routing_plan::RoutingPlan;
use self::run::Runner;
use self::simulation::Simulation;
use super::scenario::Scenario;
use super::{Context, KeysId, Study};
use crate::hashing::hash::mix::{Purpose, TrialSeed};
use crate::lab::keys::{KeyCount, KeySource};
use crate::util::error::Result;
use crate::util::grouping::collect_unique;
use crate::util::limits;

impl Study for Replay {
    type Outcome = ReplayOutcome;

    fn run(&self, context: Context) -> Result<ReplayOutcome> {
        self.validate()?;
        let row_count = (self.routers.len() * self.cache_sizes.len()) as f64;
        limits::CACHES.check(row_count * self.cluster.len() as f64)?;
        let plans: Vec<_> = self
            .routers
            .par_iter()
            .map(|router| RoutingPlan::for_all_scenarios(self, router))
            .collect();
        let mut simulations = Vec::new();
        for plan in plans.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            simulations.push(Simulation::new(self, plan, derive_routing_seed(context.seed)));
        }
        let mut runner = Runner { replay: self, context, simulations };
        let key_count =
            if self.draws_requests() { runner.run_draws() } else { runner.run_stream() }?;

        let (mut rows, mut notes) = (Vec::new(), Vec::new());
        let groups = runner.simulations.chunk_by(|_, next| next.plan.scenario != Scenario::DEFAULT);
        for (router, simulations) in self.routers.iter().zip(groups) {
            notes.extend(simulations[0].plan.notes.iter().cloned());
            for size_index in 0..self.cache_sizes.len() {
                rows.push(rows::build_row(self, router, simulations, size_index)?);
            }
        }
        let popularity = match self.keys {
            KeySource::Generated { popularity, .. } => Some(popularity),
            _ => None,
        };
        let first_phase = &runner.simulations[0].phases[0][0];
        Ok(ReplayOutcome {
            rows,
            keys: KeysId { keys: KeyCount::Keys(key_count), popularity },
            is_drawn: self.draws_requests(),
            concurrency: self.get_concurrency(),
            at: self.has_change().then_some(first_phase.series.request_count),
            notes: collect_unique(&notes),
        })
    }
}

fn derive_routing_seed(seed: u64) -> u64 {
    TrialSeed { seed, trial: 0 }.derive_seed(Purpose::Routing)
}
