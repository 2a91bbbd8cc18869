//! Finds the rules that affect a backend's hash input, in the backend and in its frontends.
//!
//! Rules are scanned from last to first. A rule is a step if it writes an attribute that the
//! `balance` line or a later step reads.

use foldhash::{HashMap, HashSet};

use super::attributes::Attribute::{
    Capture, Destination, Header, Path, Query, Source, TargetForm, Variable,
};
use super::attributes::{Attribute, list_action_writes, list_read_attributes};
use super::sample::split_call;
use super::syntax::{ConfigLine, ConfigSection, HaproxyConfig};
use crate::lab::system::key_steps::{KeyStep, StepRole};
use crate::util::error::Result;

/// The request-processing phase of a rule. Variants are in execution order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Connection,
    Session,
    Content,
    Http,
    /// After the rules of both the frontend and the backend.
    Forwarding,
}

struct Rule<'a> {
    line: &'a ConfigLine,
    phase: Phase,
    /// The rule's keywords, without arguments.
    name: String,
    /// The words that determine the rule's effect.
    arguments: Vec<&'a str>,
    writes: Vec<Attribute>,
}

impl<'a> Rule<'a> {
    /// Returns `None` if `line` is not a rule that runs before a server is selected.
    fn from_line(line: &'a ConfigLine) -> Option<Self> {
        let words = line.words();
        let build_rule = |phase, keyword_count: usize, writes| Self {
            line,
            phase,
            name: split_call(&words[..keyword_count].join(" ")).0.into(),
            arguments: words[keyword_count - 1..].to_vec(),
            writes,
        };
        let build_header_rule = |default_name| {
            let name = words.windows(2).find(|pair| pair[0] == "header").map(|pair| pair[1]);
            let header = Attribute::from_header(name.unwrap_or(default_name));
            let mut rule = build_rule(Phase::Forwarding, 2, vec![header]);
            rule.arguments.push("src");
            rule
        };
        Some(match words[..] {
            ["http-request", action, ref arguments @ ..] => {
                build_rule(Phase::Http, 2, list_action_writes(action, arguments))
            }
            ["tcp-request", phase, action, ref arguments @ ..] => {
                let phase = match phase {
                    "connection" => Phase::Connection,
                    "session" => Phase::Session,
                    _ => Phase::Content,
                };
                build_rule(phase, 3, list_action_writes(action, arguments))
            }
            ["set-var" | "set-var-fmt", name, ..] => {
                build_rule(Phase::Connection, 1, vec![Variable(Some(name.into()))])
            }
            ["capture", "request", ..] => build_rule(Phase::Content, 2, vec![Capture]),
            ["reqrep" | "reqirep", ..] => {
                build_rule(Phase::Http, 1, vec![Path, Query, Header(None)])
            }
            ["reqadd" | "reqdel" | "reqidel", ..] => build_rule(Phase::Http, 1, vec![Header(None)]),
            ["option", "forwardfor", ..] => build_header_rule("x-forwarded-for"),
            ["option", "originalto", ..] => build_header_rule("x-original-to"),
            ["option", "forwarded", ..] => build_header_rule("forwarded"),
            _ => return None,
        })
    }

    /// Returns whether the rule skips the rest of its phase.
    fn ends_phase(&self) -> bool {
        matches!(self.arguments.first(), Some(&("allow" | "accept")))
    }
}

/// Returns whether the `bind` line `words` accepts HTTP/2 or HTTP/3, whose requests have an
/// absolute URI. With `ssl`, HAProxy offers HTTP/2 by default from 2.8.
fn accepts_http2(words: &[&str]) -> bool {
    match words.windows(2).find(|pair| ["alpn", "npn", "proto"].contains(&pair[0])) {
        Some(pair) => pair[1].split(',').any(|protocol| ["h2", "h3"].contains(&protocol)),
        None => words.contains(&"ssl") && !words.contains(&"no-alpn"),
    }
}

/// Returns one rule for each option of the `bind` lines that changes a request.
fn find_bind_rules<'a>(lines: &[&'a ConfigLine]) -> Vec<Rule<'a>> {
    let find_rule = |name: &'static str, has_option: fn(&[&str]) -> bool, writes| {
        let line =
            lines.iter().find(|line| line.words[0] == "bind" && has_option(&line.words()))?;
        Some(Rule { line, phase: Phase::Session, name: name.into(), arguments: vec![name], writes })
    };
    let rules = [
        find_rule(
            "bind accept-proxy",
            |words| words.contains(&"accept-proxy"),
            vec![Source, Destination],
        ),
        find_rule("bind with HTTP/2", accepts_http2, vec![TargetForm]),
    ];
    rules.into_iter().flatten().collect()
}

fn build_step(line: &ConfigLine, name: &str, arguments: &[&str]) -> KeyStep {
    // Tokens can contain spaces, so the list is quoted.
    let definition = format!("{:?} {arguments:?}", line.condition_text);
    KeyStep { line: line.number, name: name.into(), definition, role: StepRole::Unapplied }
}

/// Returns the steps in a proxy's `lines` that write `attributes`, in execution order, and adds the
/// attributes that those steps read to `attributes`.
fn trace_proxy(lines: &[&ConfigLine], attributes: &mut HashSet<Attribute>) -> Vec<KeyStep> {
    let mut rules = find_bind_rules(lines);
    rules.extend(lines.iter().filter_map(|line| Rule::from_line(line)));
    rules.sort_by_key(|rule| rule.phase);
    let mut acl_lines: HashMap<&str, Vec<&ConfigLine>> = HashMap::default();
    for line in lines {
        if let ["acl", name, ..] = line.words()[..] {
            acl_lines.entry(name).or_default().push(line);
        }
    }

    let mut steps = Vec::new();
    let mut last_step_phase = None;
    for rule in rules.iter().rev() {
        let is_read = |written: &Attribute| attributes.iter().any(|read| read.overlaps(written));
        let skips_step = rule.ends_phase() && last_step_phase == Some(rule.phase);
        if !skips_step && !rule.writes.iter().any(is_read) {
            continue;
        }
        last_step_phase = Some(rule.phase);
        steps.push(build_step(rule.line, &rule.name, &rule.arguments));
        attributes
            .extend(rule.arguments.iter().skip(1).flat_map(|word| list_read_attributes(word)));
        let condition = rule.arguments.iter().skip_while(|word| !["if", "unless"].contains(word));
        for acl_line in
            condition.filter_map(|word| acl_lines.remove(word.trim_start_matches('!'))).flatten()
        {
            let words = acl_line.words();
            steps.push(build_step(acl_line, "acl", &words));
            attributes.extend(words.get(2).into_iter().flat_map(|word| list_read_attributes(word)));
        }
    }
    steps.reverse();
    steps
}

/// Returns whether a proxy with these `lines` can send a request to the backend `name`.
fn uses_backend(lines: &[&ConfigLine], name: &str) -> bool {
    let default_backend = lines.iter().rfind(|line| line.words[0] == "default_backend");
    let switching_rules = lines.iter().filter(|line| line.words[0] == "use_backend");
    // A name with a format string or an environment variable can be any backend.
    let mut targets = switching_rules.chain(default_backend).filter_map(|line| line.words.get(1));
    targets.any(|target| target == name || target.contains(['%', '$']))
}

/// Returns the steps that affect `hashed_attributes` before `backend` selects a server.
pub(super) fn find_rewrite_steps(
    config: &HaproxyConfig,
    backend: &ConfigSection,
    hashed_attributes: Vec<Attribute>,
) -> Result<Vec<KeyStep>> {
    let mut attributes: HashSet<_> = hashed_attributes.into_iter().collect();
    let backend_steps = trace_proxy(&config.collect_lines(backend)?, &mut attributes);

    let mut all_attributes = attributes.clone();
    let mut frontend_steps = Vec::new();
    for frontend in config.find_sections(&["frontend", "listen"]) {
        if frontend.index == backend.index {
            continue;
        }
        let lines = config.collect_lines(frontend)?;
        if uses_backend(&lines, backend.name()) {
            let mut frontend_attributes = attributes.clone();
            frontend_steps.push(trace_proxy(&lines, &mut frontend_attributes));
            all_attributes.extend(frontend_attributes);
        }
    }
    // Sort and deduplicate `frontend_steps`: frontend order and duplicates do not affect keys.
    let list_definitions = |steps: &Vec<KeyStep>| -> Vec<String> {
        steps.iter().map(|step| step.definition.clone()).collect()
    };
    frontend_steps.sort_by_cached_key(list_definitions);
    frontend_steps.dedup_by_key(|steps| list_definitions(steps));

    let global_lines: Vec<_> =
        config.find_sections(&["global"]).flat_map(|section| &section.lines).collect();
    let global_steps = trace_proxy(&global_lines, &mut all_attributes);
    Ok([global_steps, frontend_steps.concat(), backend_steps].concat())
}
