//! The summary sentences of a plan.

use super::report::PlanReport;
use crate::app::command::shared::breach::split_finding;
use crate::app::output::schema::Describe;
use crate::lab::study::{AlternativeRollout, PlanStep};
use crate::util::format::{format_count, number, percent, times};

pub(super) const KEY_SAMPLE_CAVEAT: &str = "These times assume that --key-file lists every cached key; with more keys, warming takes longer.";

/// Returns the name and the length in seconds of the time unit in which to display `seconds`.
pub(super) fn select_time_unit(seconds: f64) -> (&'static str, f64) {
    match seconds {
        ..300.0 => ("second", 1.0),
        ..10_800.0 => ("minute", 60.0),
        ..259_200.0 => ("hour", 3600.0),
        _ => ("day", 86_400.0),
    }
}

fn format_duration(seconds: f64) -> String {
    let (unit, unit_seconds) = select_time_unit(seconds);
    format_count(seconds / unit_seconds, unit)
}

/// Builds the findings: failures and origin load first, then remapping and peak load. Origin load
/// precedes failures if `is_search_result` or `is_searched` is set.
pub(super) fn build_findings(report: &PlanReport) -> Vec<String> {
    let mut sections = [describe_failures(report), describe_origin(report)];
    if report.is_search_result || report.is_searched == Some(true) {
        sections.reverse();
    }
    let mut findings = sections.concat();
    findings.extend(describe_remapping(report));
    findings.extend(describe_peak(report));
    findings.extend(report.alternatives.iter().cloned());
    findings.extend(report.caveats.iter().flat_map(|caveat| split_finding(caveat)));
    findings
}

fn describe_peak(report: &PlanReport) -> Option<String> {
    let worst_step = report.find_worst_step(|step| step.peak_to_mean)?;
    let peak = times(worst_step.peak_to_mean);
    if report.steps.len() > 1 && report.steps.iter().all(|step| times(step.peak_to_mean) == peak) {
        return Some(format!("Peak-to-mean load is {peak} at every step."));
    }
    Some(format!("Highest peak-to-mean load: {peak}, at step {}.", worst_step.step))
}

fn describe_worst_step(
    report: &PlanReport,
    metric: fn(&PlanStep) -> f64,
    predicate: &str,
) -> Option<String> {
    let step = report.find_worst_step(metric)?;
    Some(format!("At step {}, {} of the load {predicate}.", step.step, percent(metric(step))))
}

fn describe_failures(report: &PlanReport) -> Vec<String> {
    let mut findings = Vec::from_iter(report.find_failure_step().map(|step| {
        format!(
            "At step {}, the most loaded node carries {} its original fair share.",
            step.step,
            times(step.peak_to_first)
        )
    }));
    let has_replicas = report.replicas > 1;
    let predicate = if has_replicas { "has every replica down or emptied" } else { "is unserved" };
    findings.extend(describe_worst_step(report, |step| step.unserved_fraction, predicate));
    // With two replicas, any restart loses the quorum.
    if report.replicas > 2 {
        findings.extend(describe_worst_step(
            report,
            |step| step.no_quorum_fraction,
            "has no quorum",
        ));
    }
    findings
}

/// Returns the schedule as a noun phrase, followed by a sentence on its length.
fn describe_schedule(report: &PlanReport) -> String {
    let step_count = report.steps.len();
    if step_count == 1 {
        return "a single step.".into();
    }
    let steps = format_count(step_count as f64, "step");
    let batch = report.batch.map(|batch| format!("batch size {}", number(batch as f64)));
    let batch = batch.unwrap_or_else(|| "the steps as given".into());
    match report.wait {
        Some(wait) => {
            let duration = format_duration((step_count - 1) as f64 * wait);
            format!(
                "{batch}, with {} s between steps. The plan takes {steps} and {duration}.",
                number(wait)
            )
        }
        None => format!("{batch}, with a full warm-up between steps. The plan has {steps}."),
    }
}

fn describe_origin(report: &PlanReport) -> Vec<String> {
    let Some(step) = report.find_peak_origin_step() else { return Vec::new() };
    let schedule = describe_schedule(report);
    let averaging = report.window.map(|window| format!(" (averaged over {} s)", number(window)));
    let peak = format!(
        "Origin load peaks at {} its baseline, after step {}{}.",
        times(step.origin_multiple.unwrap_or(f64::NAN)),
        step.step,
        averaging.unwrap_or_default()
    );
    let limit = report.max_origin.unwrap_or(f64::NAN);
    let constraint = report.fixed_flag.as_ref().map(|flag| format!(" with your --{flag}"));
    let constraint = constraint.unwrap_or_default();
    let mut findings = split_finding(&if report.is_search_result {
        format!("Fastest plan found for --max-origin {limit}{constraint}: {schedule} {peak}")
    } else if report.is_searched == Some(true) {
        format!(
            "The search found no plan that meets the thresholds{constraint}. The table shows the slowest plan tried: {schedule} {peak}"
        )
    } else {
        format!("{peak} Schedule: {schedule}")
    });
    if report.wait.is_none() && report.steps.len() > 1 {
        findings.extend(describe_wait_flags(report));
    }
    findings.extend(report.recovery_time.filter(|&time| time > 0.0).map(|time| {
        format!("  The origin recovers {} after the last step.", format_duration(time))
    }));
    findings
}

/// Names the missing flags that the search for a wait needs, or `None` if all are set.
fn describe_wait_flags(report: &PlanReport) -> Option<String> {
    let flags = match (report.max_origin, report.window) {
        (None, None) => "--max-origin, --rate, and either --key-file or --keys N",
        (None, Some(_)) => "--max-origin",
        (Some(_), None) if report.is_search_result => "--rate, and either --key-file or --keys N",
        (Some(_), _) => return None,
    };
    Some(format!("  To get the time between steps, add {flags}."))
}

fn describe_remapping(report: &PlanReport) -> Vec<String> {
    let subject = if report.replicas > 1 { "replicas" } else { "load" };
    let total_moved = percent(report.total_moved);
    let cold_fraction: f64 = report.steps.iter().map(|step| step.cold_fraction).sum();
    let total_cold = percent(cold_fraction);
    let mut findings = split_finding(&match report.total_moved {
        0.0 => "No keys are remapped.".to_owned(),
        _ if report.moved_again > 0.0 => format!(
            "Remapped: {total_moved} of the {subject}, summed over the steps. {} is remapped more than once. From start to end, the net remapping is {}.",
            percent(report.moved_again),
            percent(report.net_moved)
        ),
        _ => format!("Remapped: {total_moved} of the {subject}, none of it twice."),
    });
    // A restart of every node makes all load cold once, which needs no mention.
    let is_full_restart = report.total_moved == 0.0 && (cold_fraction - 1.0).abs() < 1e-6;
    if total_cold != total_moved && !is_full_restart {
        findings.push(format!(
            "Summed over the steps, {total_cold} of the {subject} lands on a cold cache."
        ));
    }
    let details = [
        describe_worst_step(
            report,
            |step| step.stale_fraction,
            "returns to nodes that missed its writes, and may be stale",
        ),
        describe_worst_step(
            report,
            |step| step.several_copies_fraction,
            "has more than one replica remapped or emptied",
        ),
    ];
    findings.extend(details.into_iter().flatten().map(|detail| format!("  {detail}")));
    findings
}

impl Describe for AlternativeRollout {
    fn describe(&self) -> String {
        match *self {
            Self::KeepNames { cold_fraction, baseline_cold_fraction } => format!(
                "If the new machines keep the old names, nothing is remapped, and the cold load is {} instead of {}.",
                percent(cold_fraction),
                percent(baseline_cold_fraction)
            ),
            Self::Reorder {
                order,
                batch_size,
                cold_fraction,
                baseline_cold_fraction,
                max_step_cold,
            } => format!(
                "With --order {order} --batch {batch_size}, the total cold load is {} instead of {}, but one step has up to {}.",
                percent(cold_fraction),
                percent(baseline_cold_fraction),
                percent(max_step_cold)
            ),
        }
    }
}
