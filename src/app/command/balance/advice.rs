//! Descriptions of the cause of an imbalance, its mitigations, and the fit of observed counts.

use crate::app::output::labels::capitalize;
use crate::app::output::schema::Describe;
use crate::lab::study::{
    Advice, DEFAULT_PEAK, Diagnosis, FALSE_ALARM_RATE, Mitigation, MitigationResult, ObservedFit,
    TradeOff, UnexplainedNode,
};
use crate::util::format::{format_count, format_list, number, percent, times};

/// The maximum number of nodes with unexplained load that a summary lists.
const MAX_NAMED_NODES: usize = 8;

impl Describe for Advice {
    fn describe(&self) -> String {
        let mut sentences = vec![self.diagnosis.describe()];
        for MitigationResult { mitigation, peak, moved_fraction, .. } in &self.effective_mitigations
        {
            sentences.push(format!(
                "{} gives a peak of {}, and remaps {} of the load.",
                capitalize(&mitigation.describe()),
                times(*peak),
                percent(*moved_fraction)
            ));
        }
        if let Some(TradeOff { peak_to_mean, moved_fraction }) = self.tuning_preview {
            let (peak, remapped) = (times(peak_to_mean), percent(moved_fraction));
            // If the preview misses the target, the full search may still reach it.
            sentences.push(if peak_to_mean <= DEFAULT_PEAK {
                format!("Tuning for {DEFAULT_PEAK}× (`ringlab tune`) gives a peak of {peak}, and remaps {remapped} of the load.")
            } else {
                format!("Tuning the weights (`ringlab tune`) gives a peak of {peak} or less.")
            });
        }
        if let Some(MitigationResult { mitigation, load_cv, .. }) = &self.ineffective_mitigation {
            sentences.push(format!(
                "{} is no fix: the CV would be {} (now {}).",
                capitalize(&mitigation.describe()),
                percent(*load_cv),
                percent(self.load_cv)
            ));
        }
        sentences.join(" ")
    }
}

impl Describe for Diagnosis {
    fn describe(&self) -> String {
        let cause = match self {
            Self::NoLoad => return "No load reaches a live node.".into(),
            Self::Balanced { tolerance } => {
                return format!(
                    "Each live node is within {} of its fair share.",
                    percent(*tolerance)
                );
            }
            Self::PartialDump { node_count } => format!(
                "these keys are all on {}, though the hash spreads others well. \
                They seem to be from part of the cluster: scan them all, from every node or master",
                format_count(*node_count as f64, "node")
            ),
            Self::PoorKeyDistribution { hash } => {
                format!("the hash ({hash}) distributes these keys poorly")
            }
            Self::PoorPointDistribution => "the hash distributes the virtual nodes poorly".into(),
            Self::NarrowRing { bits } => {
                format!("virtual nodes are hashed to only {bits} bits, so many collide")
            }
            Self::UnevenZones { perfect_peak } => format!(
                "replicas span zones of unequal size, so even a perfect scheme gives {}",
                times(*perfect_peak)
            ),
            Self::HeavyNodes { perfect_peak } => format!(
                "a node holds at most one replica of each key, so even a perfect scheme gives {}",
                times(*perfect_peak)
            ),
            Self::HeavyKeys { share: 1.0, unit, .. } if *unit != "key" => {
                format!("all keys are in one {unit}, which is hashed as one key")
            }
            Self::HeavyKeys { load_ratio, share, unit } => format!(
                "key skew. The heaviest {unit} carries {} of the load, while the average node carries {}",
                percent(*share),
                percent(share / load_ratio)
            ),
            Self::FewKeys { keys_per_node } => format!(
                "sampling noise from too few keys, about {} per node",
                number(*keys_per_node)
            ),
            Self::DefaultKeyNoise => {
                "sampling noise in the generated keys; a higher --keys reduces it".into()
            }
            Self::UnevenPlacement => "the nodes own unequal ranges of hash values".into(),
        };
        format!("Main cause: {cause}.")
    }
}

impl Describe for Mitigation {
    fn describe(&self) -> String {
        match self {
            Self::SetOption { option, value } => format!("setting {option}={value}"),
            Self::MultiplyWeights(factor) => {
                format!("multiplying all weights by {factor} (more vnodes)")
            }
            Self::WeightsAsCapacities => "setting each weight to the node's capacity".into(),
            Self::Rebalance => "rebalancing the slots".into(),
        }
    }
}

impl Describe for UnexplainedNode {
    fn describe(&self) -> String {
        let difference = self.count / self.predicted_count - 1.0;
        if !difference.is_finite() {
            return format!("{} (none predicted)", self.node);
        }
        let direction = if difference > 0.0 { "above" } else { "below" };
        format!(
            "{} (count {}, {} {direction} the expected {})",
            self.node,
            number(self.count),
            percent(difference.abs()),
            number(self.predicted_count)
        )
    }
}

impl Describe for ObservedFit {
    fn describe(&self) -> String {
        let explained_sentence = self.explained_fraction.map(|fraction| {
            format!("The placement explains {} of the observed variance. ", percent(fraction))
        });
        let nodes = self.unexplained_nodes.iter().map(Describe::describe);
        let verdict = match self.unexplained_nodes.len() {
            0 => "Each node's remaining deviation is within sampling noise.".into(),
            _ => format!(
                "The placement does not explain {}. \
                 If you counted requests, a hot key can be the cause; to check, count keys instead.",
                format_list(nodes, MAX_NAMED_NODES)
            ),
        };
        format!(
            "{}{verdict} Test: a z-test per node at the {} level, with a Bonferroni correction.",
            explained_sentence.unwrap_or_default(),
            percent(FALSE_ALARM_RATE)
        )
    }
}
