//! Multi-step cluster changes: remapped and cold load per step, and the minimum wait between steps.

mod alternatives;
mod bounds;
mod instances;
mod machines;
mod origin;
mod outcome;
mod rollout;
mod rollout_steps;
mod run;
mod scenarios;
mod search;
mod settings;
mod trace;
mod tracer;
mod tracing;
mod unit_index;
mod warmup;

pub use outcome::{AlternativeRollout, OriginLoad, PlanOutcome, PlanStep};
pub use rollout::{Order, Rollout, Step};
pub use settings::{Plan, Traffic};
