//! The summary of a sweep: the best schemes, a ranking for each metric, and caveats.

use super::names::SchemeNames;
use super::ranking::{find_representative_case, format_ranking};
use crate::app::output::dimension::{format_change, format_key_count, format_popularity};
use crate::app::output::labels::capitalize;
use crate::lab::keys::{KeyCount, Popularity};
use crate::lab::study::{Case, Comparison, KeysId, Measure, SchemeId, SweepOutcome, SweepRow};
use crate::util::format::{format_count, format_list, format_list_with_and, number};
use crate::util::grouping::{collect_unique, group_by_key};

/// The maximum number of rankings per metric, and of sentences per kind of caveat.
const MAX_FINDINGS_PER_KIND: usize = 3;
const MAX_LIST_ITEMS: usize = 12;
const MAX_NAMED_SCHEMES: usize = 4;
/// A CV significantly above this multiple of the theoretical value is attributed to the hash.
const THEORY_EXCESS_FACTOR: f64 = 1.2;

struct SweepSummary<'a> {
    outcome: &'a SweepOutcome,
    names: SchemeNames<'a>,
    comparisons: Vec<Comparison<'a>>,
    /// The rows of each combination of size, change and keys.
    cases: Vec<Vec<&'a SweepRow>>,
    /// All cluster sizes, in ascending order.
    sizes: Vec<usize>,
}

pub fn describe_findings(outcome: &SweepOutcome) -> Vec<String> {
    let summary = SweepSummary {
        outcome,
        names: SchemeNames::new(&outcome.schemes()),
        comparisons: outcome.compare_rows(),
        cases: outcome.group_by_case(),
        sizes: collect_sizes(&outcome.rows),
    };
    let mut findings = summary.describe_best_schemes();
    findings.extend(summary.describe_rankings(Measure::PeakToMean));
    findings.extend(summary.describe_rankings(Measure::MovedFraction));
    if summary.comparisons.iter().any(|comparison| comparison.significant == Some(true)) {
        findings.extend([
            "Each difference is a scheme's mean minus the best scheme's mean.".into(),
            "  Differences are tested by Welch's t-test, with a Bonferroni correction.".into(),
        ]);
    }
    findings.extend(summary.describe_order_across_sizes());
    findings.extend(summary.describe_caveats());
    findings
}

/// Returns one note per scheme and reason, listing the skipped combinations.
pub fn describe_skipped_cases(outcome: &SweepOutcome) -> Vec<String> {
    let mut notes = Vec::new();
    for skipped in outcome.skipped.chunk_by(|a, b| a.case.scheme == b.case.scheme) {
        for (reason, group) in
            group_by_key(skipped.iter().take(10_000), |skipped_case| &skipped_case.reason)
                .into_iter()
                .take(MAX_LIST_ITEMS)
        {
            let format_values = |format_field: fn(&Case) -> String| {
                format_list(
                    collect_unique(
                        &group
                            .iter()
                            .take(200)
                            .map(|skipped_case| format_field(&skipped_case.case))
                            .collect::<Vec<_>>(),
                    ),
                    6,
                )
            };
            notes.push(format!(
                "Skipped {} (nodes {}; change {}; keys {}): {reason}.",
                group[0].case.scheme.spec,
                format_values(|case| case.nodes.to_string()),
                format_values(|case| case.change.to_string()),
                format_values(|case| case.keys.keys.to_string())
            ));
        }
    }
    notes
}

fn collect_sizes<'a>(rows: impl IntoIterator<Item = &'a SweepRow>) -> Vec<usize> {
    let mut sizes: Vec<_> = rows.into_iter().map(|row| row.case.nodes).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

fn format_key_set(keys: KeysId) -> String {
    match keys.popularity {
        None | Some(Popularity::Uniform) => format_key_count(keys.keys),
        Some(popularity) => {
            format!("{}, {}", format_key_count(keys.keys), format_popularity(popularity))
        }
    }
}

impl<'a> SweepSummary<'a> {
    fn format_schemes(&self, schemes: &[&SchemeId]) -> String {
        let names = schemes.iter().map(|scheme| self.names.format_inline_name(scheme));
        format_list_with_and(names, MAX_NAMED_SCHEMES)
    }

    /// Formats `sizes` as "at every cluster size" or "at 3, 24 to 30 and 50 nodes". A range covers
    /// consecutive entries of `self.sizes`.
    fn format_sizes(&self, sizes: &[usize]) -> String {
        if sizes.len() > 1 && sizes == self.sizes {
            return "at every cluster size".into();
        }
        let find_size_index = |size: &usize| self.sizes.partition_point(|other| other < size);
        let mut parts = Vec::new();
        for run in sizes.chunk_by(|a, b| find_size_index(a) + 1 == find_size_index(b)) {
            match run {
                [first, _, _, .., last] => {
                    parts.push(format!("{} to {}", number(*first as f64), number(*last as f64)))
                }
                _ => parts.extend(run.iter().map(|&size| number(size as f64))),
            }
        }
        format!(
            "at {} {}",
            format_list_with_and(parts, MAX_LIST_ITEMS),
            if sizes == [1] { "node" } else { "nodes" }
        )
    }

    /// Returns the schemes that are ranked in every case, and never significantly worse than the
    /// best in `measure`.
    fn find_best_schemes(&self, measure: Measure) -> Vec<&'a SchemeId> {
        let mut schemes = self.outcome.schemes();
        schemes.retain(|scheme| {
            let best_cases = self.comparisons.iter().filter(|comparison| {
                comparison.measure == measure
                    && comparison.significant == Some(false)
                    && comparison.row.case.scheme == **scheme
            });
            best_cases.count() == self.cases.len()
        });
        schemes
    }

    /// Reports the best schemes for each `measure` in which every row has a tier. Empty if
    /// `scheme_count < 2`.
    fn describe_best_schemes(&self) -> Vec<String> {
        let scheme_count = self.outcome.schemes().len();
        let mut findings = Vec::new();
        for (measure, heading) in [
            (Measure::PeakToMean, "Best balance"),
            (Measure::MovedFraction, "Fewest keys remapped"),
        ] {
            if scheme_count < 2 || self.outcome.rows.iter().any(|row| row.tier(measure).is_none()) {
                continue;
            }
            let best_schemes = self.find_best_schemes(measure);
            let answer = match best_schemes.len() {
                0 => "no scheme is best in every case".into(),
                count if count == scheme_count => "no significant difference".into(),
                1 => self.format_schemes(&best_schemes),
                _ => format!("a tie between {}", self.format_schemes(&best_schemes)),
            };
            findings.push(format!("{heading}: {answer}."));
        }
        findings
    }

    /// Returns a heading and a line per scheme, for each key set (balance) or change (remapping).
    fn describe_rankings(&self, measure: Measure) -> Vec<String> {
        // Balance is measured before the change, and remapping barely depends on the keys.
        let groups = group_by_key(&self.cases, |rows| {
            let case = &rows[0].case;
            if measure.is_movement() { (Some(case.change), None) } else { (None, Some(case.keys)) }
        });
        let alpha = self.outcome.compute_alpha(self.cases.len());
        let mut findings = Vec::new();
        for (_, cases) in groups.iter().take(MAX_FINDINGS_PER_KIND) {
            let rows = find_representative_case(cases);
            let Case { nodes, change, keys, .. } = rows[0].case;
            let node_count = format_count(nodes as f64, "node");
            let heading = if measure.is_movement() {
                format!("Keys remapped at {node_count}, {}", format_change(change))
            } else {
                format!("Peak-to-mean load at {node_count}, {}", format_key_set(keys))
            };
            let mut comparisons = self.comparisons.clone();
            comparisons.retain(|comparison| {
                comparison.measure == measure
                    && rows.iter().any(|&row| std::ptr::eq(row, comparison.row))
            });
            findings.extend(format_ranking(&heading, comparisons, &self.names, alpha));
        }
        if let omitted_count @ 1.. = groups.len().saturating_sub(MAX_FINDINGS_PER_KIND) {
            let omitted = format_count(omitted_count as f64, "more case");
            findings.push(format!("The table `comparisons` has {omitted}."));
        }
        findings
    }

    /// Reports whether the tiers at the largest cluster size are the same at the other `sizes`.
    fn describe_order_across_sizes(&self) -> Option<String> {
        let list_tiers = |rows: &[&'a SweepRow]| -> Vec<_> {
            let get_tiers = |row: &&'a SweepRow| {
                (&row.case.scheme, row.peak_to_mean_tier, row.moved_fraction_tier)
            };
            rows.iter().map(get_tiers).collect()
        };
        let has_order = self
            .outcome
            .rows
            .iter()
            .any(|row| row.peak_to_mean_tier.max(row.moved_fraction_tier) > Some(1));
        if self.sizes.len() < 2 || !has_order {
            return None;
        }
        let mut differing_rows = Vec::new();
        for (_, cases) in group_by_key(&self.cases, |rows| (rows[0].case.change, rows[0].case.keys))
        {
            let expected_tiers = list_tiers(find_representative_case(&cases));
            let differing_cases = cases.iter().filter(|rows| list_tiers(rows) != expected_tiers);
            differing_rows.extend(differing_cases.map(|rows| rows[0]));
        }
        Some(match collect_sizes(differing_rows).len() {
            0 if self.sizes.len() == 2 => "The ranking is the same at both cluster sizes.".into(),
            0 => format!("The ranking is the same at all {} cluster sizes.", self.sizes.len()),
            count => format!(
                "The order or the ties differ at {count} of the {} cluster sizes: see the table `comparisons`.",
                self.sizes.len()
            ),
        })
    }

    /// Returns a sentence for each group of schemes that have rows matching `predicate` at the
    /// same sizes. `describe` takes the formatted schemes and sizes.
    fn describe_rows_where(
        &self,
        predicate: &dyn Fn(&SweepRow) -> bool,
        describe: &dyn Fn(&str, &str) -> String,
    ) -> Vec<String> {
        let rows_by_scheme = self.outcome.rows.chunk_by(|a, b| a.case.scheme == b.case.scheme);
        let mut groups = group_by_key(rows_by_scheme, |rows| {
            collect_sizes(rows.iter().filter(|row| predicate(row)))
        });
        groups.retain(|(sizes, _)| !sizes.is_empty());
        let mut findings = Vec::new();
        for (sizes, rows_by_scheme) in groups.iter().take(MAX_FINDINGS_PER_KIND) {
            let schemes: Vec<_> = rows_by_scheme.iter().map(|rows| &rows[0].case.scheme).collect();
            findings.push(describe(&self.format_schemes(&schemes), &self.format_sizes(sizes)));
        }
        if groups.len() > MAX_FINDINGS_PER_KIND {
            findings.push("  The table `summary` has more such schemes.".into());
        }
        findings
    }

    fn describe_weak_key_hashes(&self) -> Vec<String> {
        let rows = self.outcome.rows.iter().filter(|row| has_unranked_key_hash(row));
        let hashes = collect_unique(rows.map(|row| &row.case.scheme.hash));
        if hashes.is_empty() {
            return Vec::new();
        }
        let hashes = format_list_with_and(hashes, MAX_LIST_ITEMS);
        vec![format!(
            "Exact shares hide the effect of a weak key hash ({hashes}). To rank it, pass --keys 1M."
        )]
    }

    fn describe_caveats(&self) -> Vec<String> {
        let mut findings = self.describe_weak_key_hashes();
        // With a single case, the ranking already shows this remapping.
        if self.cases.len() > 1 {
            findings.extend(self.describe_rows_where(
                &|row| row.measures[Measure::NeedlessFraction].mean > 0.0,
                &|schemes, sizes| {
                    let sizes = capitalize(sizes);
                    format!("{sizes}, these schemes remap keys between unchanged nodes: {schemes}.")
                },
            ));
        }
        findings.extend(self.describe_rows_where(&is_above_theory, &|schemes, sizes| {
            format!("Less balanced than theory predicts for an ideal hash {sizes}: {schemes}.")
        }));
        findings.extend(self.describe_rows_where(&is_single_sample, &|schemes, _| {
            format!(
                "One sample, not a mean: {schemes}. Other node names or keys give other figures."
            )
        }));
        findings.extend(self.describe_rows_where(
            &|row| row.precise == Some(false),
            &|schemes, sizes| {
                format!("Confidence intervals are wider than --precision {sizes}: {schemes}.")
            },
        ));
        findings
    }
}

/// Returns whether `row` has a `KeyCount::Exact` estimate but no `peak_to_mean_tier`, which
/// indicates a weak key hash.
fn has_unranked_key_hash(row: &SweepRow) -> bool {
    row.case.keys.keys == KeyCount::Exact
        && row.peak_to_mean_tier.is_none()
        && row.measures[Measure::PeakToMean].ci.is_finite()
}

fn is_above_theory(row: &SweepRow) -> bool {
    let cv = row.measures[Measure::LoadCv];
    cv.mean - 2.0 * cv.ci > THEORY_EXCESS_FACTOR * row.load_cv_theory && cv.mean > 1e-3
}

fn is_single_sample(row: &SweepRow) -> bool {
    let peak = row.measures[Measure::PeakToMean];
    peak.ci.is_nan() && peak.p5.is_nan()
}
