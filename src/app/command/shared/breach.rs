//! Descriptions and rows of threshold violations, scenarios and caveats.

use crate::app::output::labels::capitalize;
use crate::app::output::schema::{Describe, schema};
use crate::app::unit::Unit;
use crate::lab::study::{
    Breach, Caveat, MixedIds, Scenario, ScenarioMetrics, ScenarioResult, Violation,
};
use crate::util::format::{format_list_with_and, number, percent, times};

/// A row of the `violations` table.
#[derive(Clone, Debug)]
pub struct ViolationRow {
    threshold: String,
    limit: f64,
    value: f64,
    scenario: String,
    /// The row of the `breaches` table.
    pub message: String,
}

schema! { ViolationRow {
    "threshold" => threshold,
    "limit" => limit,
    "value" => value,
    "scenario" => scenario,
} defaults { message } }

impl From<&Breach> for ViolationRow {
    fn from(breach: &Breach) -> Self {
        let Violation { threshold, limit, value, scenario } = breach.to_violation();
        let (threshold, scenario) = (threshold.into(), scenario.to_string());
        Self { threshold, limit, value, scenario, message: breach.describe() }
    }
}

/// A row of the `scenarios` table.
pub struct ScenarioRow {
    scenario: String,
    peak_to_mean: Option<f64>,
    peak_to_first: Option<f64>,
    moved_fraction: Option<f64>,
    unserved_fraction: f64,
    no_quorum_fraction: f64,
}

schema! { ScenarioRow {
    "scenario" => scenario,
    "peak_to_mean" => peak_to_mean,
    "peak_to_first" => peak_to_first,
    "moved_fraction" => moved_fraction,
    "unserved_fraction" => unserved_fraction,
    "no_quorum_fraction" => no_quorum_fraction,
} }

impl From<&ScenarioResult> for ScenarioRow {
    fn from(ScenarioResult { scenario, metrics }: &ScenarioResult) -> Self {
        Self {
            scenario: scenario.to_string(),
            peak_to_mean: metrics.peak_to_mean,
            peak_to_first: metrics.peak_to_first,
            moved_fraction: metrics.moved_fraction,
            unserved_fraction: metrics.unserved_fraction,
            no_quorum_fraction: metrics.no_quorum_fraction,
        }
    }
}

/// Splits `text` into a finding (the first sentence) and one detail line per remaining sentence.
pub fn split_finding(text: &str) -> Vec<String> {
    let format_line = |(index, sentence): (usize, &str)| {
        format!("{}{}", if index == 0 { "" } else { "  " }, sentence.trim_end())
    };
    text.split_inclusive(". ").enumerate().map(format_line).collect()
}

/// Returns the assumptions of `scenario` as a clause, such as "if a down node's keys are not reassigned".
fn describe_assumptions(scenario: Scenario) -> String {
    let mut clauses = Vec::new();
    if scenario.system_option == Scenario::MIXED_IDS.system_option {
        clauses.push("on HAProxy releases from 3.0 that mix the id".into());
    } else if let Some((option, value)) = scenario.system_option {
        clauses.push(format!("with {option}={value}"));
    }
    if let Some(sample) = scenario.keys {
        let kind = sample.template.map_or("of mixed lengths".into(), |template| {
            format!("like {}", template.replace("{i}", "N").replace("{ip}", "10.0.0.N"))
        });
        clauses.push(format!("on {} keys {kind}", number(sample.key_count as f64)));
    }
    clauses.extend(
        scenario.keeps_down_nodes.then(|| "if a down node's keys are not reassigned".into()),
    );
    clauses.extend(scenario.uses_old_weights.then(|| "if node capacities are unchanged".into()));
    clauses.extend(scenario.is_observed.then(|| "in the observed load".into()));
    clauses.join(", ")
}

/// Returns one sentence per assumption of `scenario`, describing its mitigation.
fn describe_mitigations(scenario: Scenario) -> String {
    let mut text = String::new();
    if let Some((option, _)) = scenario.system_option {
        text += &format!(
            " To say which you run, set the scheme option {option}=true or {option}=false."
        );
    }
    if let Some(sample) = scenario.keys {
        text += match sample.template {
            Some(_) => {
                " Give your keys with --key-file, or assume a uniform hash with --keys exact."
            }
            None => " Give your keys with --key-file or --key-template.",
        };
    }
    if scenario.keeps_down_nodes {
        text += " That is down=keep; the tables show down=remove. To check only one of them, set `down` in --scheme.";
    }
    if scenario.uses_old_weights {
        text += " To confirm that, pass --capacity equal, or --capacity NAME=C for each node. If capacities change with the weights, pass --capacity weights.";
    }
    text
}

impl Describe for Breach {
    fn describe(&self) -> String {
        let Violation { threshold, limit, value, scenario } = self.to_violation();
        let ratio_limit = format!("--{threshold} {limit}");
        let percent_limit = format!("--{threshold} {}", Unit::Percent.format_tick(limit));
        let [ratio, share] =
            [Unit::Ratio, Unit::Percent].map(|unit| unit.format_beside_limit(value, limit));
        let statement = match *self {
            Self::Agreement { .. } => {
                return format!(
                    "Only {share} of the log's requests went to the predicted server, below {percent_limit}."
                );
            }
            _ if value.is_nan() => {
                format!("no load reaches a live node, so {ratio_limit} cannot hold")
            }
            Self::Peak { .. } | Self::Target { .. } => {
                format!("peak-to-mean load {ratio} is above {ratio_limit}")
            }
            Self::Load { .. } => {
                format!("a node carries {ratio} its original fair share, above {ratio_limit}")
            }
            Self::Moved { .. } => format!("{share} of the load is remapped, above {percent_limit}"),
            Self::Origin { step, .. } => format!(
                "after step {step}, origin load is {ratio} its baseline, above {ratio_limit}"
            ),
            Self::HitRatio { .. } => format!("hit ratio {share} is below {percent_limit}"),
            Self::Unserved { .. } => {
                format!(
                    "{share} of the load is unserved. This is checked whenever any threshold is set"
                )
            }
            Self::NoQuorum { .. } => {
                format!(
                    "{share} of the load has no quorum. This is checked whenever any threshold is set"
                )
            }
        };
        if scenario == Scenario::DEFAULT {
            return format!("{}.", capitalize(&statement));
        }
        let assumptions = capitalize(&describe_assumptions(scenario));
        format!("{assumptions}, {statement}.{}", describe_mitigations(scenario))
    }
}

/// Describes the metrics of `result` that differ from `baseline`.
fn describe_scenario(result: &ScenarioResult, baseline: &ScenarioMetrics, hash: &str) -> String {
    let ScenarioResult { scenario, metrics } = result;
    let mut clauses = Vec::new();
    let mut add_clause = |get_value: fn(&ScenarioMetrics) -> Option<f64>,
                          format_clause: fn(f64) -> String| {
        let clause = get_value(metrics).filter(|value| !value.is_nan()).map(format_clause);
        if clause != get_value(baseline).map(format_clause) {
            clauses.extend(clause);
        }
    };
    add_clause(
        |m| Some(m.unserved_fraction),
        |share| format!("{} of the load is unserved", percent(share)),
    );
    if metrics.replica_count > 1 {
        add_clause(
            |m| Some(m.no_quorum_fraction),
            |share| format!("{} of the load has no quorum", percent(share)),
        );
    }
    // That `down=keep` remaps nothing needs no mention.
    if !scenario.keeps_down_nodes || metrics.moved_fraction != Some(0.0) {
        add_clause(|m| m.moved_fraction, |share| format!("{} is remapped", percent(share)));
    }
    if scenario.keeps_down_nodes {
        add_clause(
            |m| m.peak_to_first,
            |ratio| format!("a survivor carries up to {} its original fair share", times(ratio)),
        );
    } else {
        add_clause(|m| m.peak_to_mean, |peak| format!("peak-to-mean load is {}", times(peak)));
    }
    add_clause(
        |m| m.worst_origin_load.map(|(_, multiple)| multiple),
        |multiple| format!("origin load is {}", times(multiple)),
    );
    add_clause(|m| m.hit_ratio, |hit_ratio| format!("hit ratio is {}", percent(hit_ratio)));
    if clauses.is_empty() {
        clauses.push("the figures differ slightly".into());
    }
    let assumptions = describe_assumptions(*scenario);
    let condition = match scenario.keys {
        Some(_) => format!("{hash} is a weak hash: {assumptions}"),
        None if scenario.uses_old_weights => format!(
            "The figures above assume that capacities change with the weights. {}",
            capitalize(&assumptions)
        ),
        None => capitalize(&assumptions),
    };
    format!("{condition}, {}.{}", format_list_with_and(clauses, 6), describe_mitigations(*scenario))
}

impl Describe for Caveat {
    fn describe(&self) -> String {
        match self {
            Self::Scenario { result, baseline, hash } => describe_scenario(result, baseline, hash),
            Self::Log(fit) => fit.describe(),
            Self::AddressChanged(names) => format!(
                "{} {} to another address, and keys stay on their machine. If the data moves with the name, pass --by-name.",
                format_list_with_and(names, 6),
                if names.len() == 1 { "now leads" } else { "now lead" }
            ),
            Self::RunTime(settings) => format!(
                "These figures assume new keys, an idle system, and the server states in the file. At run time, {} can send a key elsewhere.",
                format_list_with_and(
                    settings
                        .iter()
                        .map(|setting| format!("{} (line {})", setting.name, setting.line)),
                    20
                )
            ),
        }
    }
}

/// Returns the scenario caveats of a stored result that has no `scenarios` table, from legacy
/// columns such as `mixed_ids`.
pub(super) fn describe_stored_scenarios(
    mixed_ids: Option<&MixedIds>,
    peak_by_old_weights: Option<f64>,
) -> Vec<String> {
    let describe = |scenario, peak, moved_fraction| {
        let baseline = ScenarioMetrics::default();
        let metrics = ScenarioMetrics { peak_to_mean: Some(peak), moved_fraction, ..baseline };
        describe_scenario(&ScenarioResult { scenario, metrics }, &baseline, "")
    };
    let mixed_ids_caveat = mixed_ids
        .filter(|mixed_ids| mixed_ids.log_agreement.is_none_or(|agreement| agreement >= 0.9))
        .map(|ids| describe(Scenario::MIXED_IDS, ids.peak_to_mean, ids.moved_fraction));
    let weights_caveat =
        peak_by_old_weights.map(|peak| describe(Scenario::OLD_WEIGHTS, peak, None));
    mixed_ids_caveat.into_iter().chain(weights_caveat).collect()
}
