//! The deterministic findings of the `hashes` report.

use super::report::HashesReport;
use super::rows::{
    ExternalRow, HashReportRow, find_worst_key_row, format_verdict, get_key_verdict,
};
use crate::lab::study::Verdict;
use crate::util::format::{format_count, format_list_with_and, percent};

const MAX_LISTED_HASHES: usize = 30;
const RING_BITS: u32 = 32;

/// Returns whether a hash function's `rows` are `Verdict::Good` for all key sets and ring points.
pub fn is_passing(rows: &[HashReportRow]) -> bool {
    rows.iter()
        .all(|row| row.verdict == Some(Verdict::Good) && row.key_verdict == row.point_verdict)
}

fn is_failing(rows: &[HashReportRow]) -> bool {
    rows.iter().any(|row| row.verdict > Some(Verdict::Good))
}

pub fn build_findings(report: &HashesReport) -> Vec<String> {
    let hashes = report.group_by_hash();
    let mut findings = Vec::new();
    let passing: Vec<_> =
        hashes.iter().filter(|rows| is_passing(rows)).map(|rows| &rows[0].hash).collect();
    let names = format_list_with_and(&passing, MAX_LISTED_HASHES);
    match passing.len() {
        0 => {}
        1..=4 => findings.push(format!("Good for these keys and for ring points: {names}.")),
        count => findings.extend([
            format!(
                "{count} of {} functions are good for these keys and for ring points:",
                hashes.len()
            ),
            format!("  {names}."),
        ]),
    }
    for rows in hashes.iter().filter(|rows| !is_passing(rows) && !is_failing(rows)) {
        findings.push(describe_verdicts(rows));
    }
    let failing: Vec<_> = hashes.iter().filter(|rows| is_failing(rows)).collect();
    if !failing.is_empty() {
        let count = format_count(failing.len() as f64, "function");
        let verb = if failing.len() == 1 { "fails" } else { "fail" };
        findings.push(format!("{count} {verb} a test:"));
        findings.extend(failing.iter().map(|rows| format!("  {}", describe_verdicts(rows))));
    }
    for external in &report.external {
        let row = report.rows.iter().find(|row| row.hash == external.hash);
        findings.extend(row.and_then(|row| describe_width(external, row.bits)));
    }
    findings
}

/// Returns the first clause of `reason`, which is its most severe failure, without the
/// parenthesized details.
fn abbreviate_reason(reason: &str) -> String {
    let clause = reason.split(['(', ';']).next().unwrap_or_default().trim_end_matches([' ', '.']);
    let mut characters = clause.chars();
    characters.next().into_iter().flat_map(char::to_lowercase).chain(characters).collect()
}

fn describe_point_failure(row: &HashReportRow) -> String {
    let reason = abbreviate_reason(&row.point_reason);
    if reason.starts_with("load CV") {
        return format!("{reason}, ideal {}", percent(row.points_cv_theory));
    }
    reason
}

fn describe_verdicts(rows: &[HashReportRow]) -> String {
    let row = find_worst_key_row(rows);
    let (hash, verdict) = (&row.hash, format_verdict(get_key_verdict(row)));
    if row.has_combined_verdict() {
        return format!("{hash}: {verdict} ({}).", abbreviate_reason(&row.reason));
    }
    let key_set = if rows.len() > 1 { &row.key_set } else { "these" };
    let key_clause = match row.key_verdict {
        None => "too few keys to test".into(),
        Some(Verdict::Good) => "good for these keys".into(),
        Some(_) => format!("{verdict} for {key_set} keys ({})", abbreviate_reason(&row.key_reason)),
    };
    let point_clause = match row.point_verdict {
        None => "ring points need --hash-command".into(),
        Some(Verdict::Good) => "good for ring points".into(),
        verdict => {
            format!("{} for ring points ({})", format_verdict(verdict), describe_point_failure(row))
        }
    };
    format!("{hash}: {key_clause}; {point_clause}.")
}

/// Describes the width of an external function, if it is inferred or less than `RING_BITS`.
fn describe_width(external: &ExternalRow, bits: u32) -> Option<String> {
    let origin =
        if external.bits_inferred { "inferred from its largest value" } else { "as stated" };
    let width = format!("{} has {}, {origin}", external.hash, format_count(bits.into(), "bit"));
    if bits < RING_BITS {
        let coverage = percent(libm::scalbn(1.0, bits as i32 - RING_BITS as i32));
        return Some(format!("{width}: too narrow for a 32-bit ring (covers {coverage})."));
    }
    external.bits_inferred.then(|| format!("{width}."))
}
