//! The studies, one per module. Each takes its parameters as a struct and returns a typed outcome.

mod balance;
mod caveat;
mod context;
mod diff;
mod hashes;
mod load_units;
mod locate;
mod log;
mod plan;
mod real_cluster;
mod replay;
mod scenario;
mod size;
mod snapshot;
mod sweep;
mod thresholds;
mod tune;

pub(crate) use balance::FALSE_ALARM_RATE;
pub use balance::{Advice, Diagnosis, Mitigation, MitigationResult};
pub use balance::{Balance, BalanceOutcome, Cause, ObservedFit, TopKey, UnexplainedNode, ZoneLoss};
pub use caveat::{Caveat, KeySample};
pub use context::{Context, KeysId, Study};
pub use diff::{Diff, DiffOutcome, Flow, OnMoved, ShardMove, Transfer};
pub(crate) use hashes::average_over_key_sets;
pub use hashes::{
    AvalancheBias, BatchHasher, BucketLoad, BucketTest, Bucketing, ExternalHash, HashComparison,
    HashRecommendation, HashRemark, HashRow, HashSource, HashTiming, Hashes, HashesOutcome,
    TestFailure, Verdict,
};
pub(crate) use locate::{format_holder_names, locate_keys};
pub use log::{BestFitConfig, LogFit};
pub use plan::{
    AlternativeRollout, Order, OriginLoad, Plan, PlanOutcome, PlanStep, Rollout, Step, Traffic,
};
pub(crate) use real_cluster::DEFAULT_KEYS;
pub(crate) use replay::choose_key_template;
pub use replay::{CacheSize, Replay, ReplayNode, ReplayOutcome, ReplayRow, ReplayWindow, Router};
pub use scenario::{Scenario, ScenarioMetrics, ScenarioResult};
pub use size::{InfeasibilityReason, SamplePhase, Size, SizeOutcome, SizeSample, SizingMethod};
pub(crate) use snapshot::RingArc;
pub use snapshot::{NodeLoad, Snapshot, State};
pub use sweep::{Case, Comparison, SchemeId, Skipped, Sweep, SweepOutcome, SweepRow};
pub use thresholds::{Breach, MixedIds, Thresholds, Violation};
pub(crate) use tune::DEFAULT_PEAK;
pub use tune::{TargetMissReason, TradeOff, Tune, TuneOutcome, TunedNode};

pub use crate::lab::engine::Progress;
pub use crate::lab::metrics::{Evenness, Measure, PerMeasure, Statistics};
