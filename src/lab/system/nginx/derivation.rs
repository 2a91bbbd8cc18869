//! Finds the directives that the hash key depends on, transitively through variables.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::includes::{DirectiveTree, ScopedDirective};
use super::routes::UpstreamRoutes;
use super::variables::{self, ANY_HEADER, DataFlow, MAP_DIRECTIVES, URI, list_variables};
use crate::lab::system::hashed::LogField;
use crate::lab::system::parse_context::ParseContext;

/// Maximum number of enclosing blocks that are part of a step's definition.
const MAX_CONDITION_DEPTH: usize = 64;

struct DerivationAnalysis<'a> {
    tree: &'a DirectiveTree<'a>,
    config: &'a [ScopedDirective<'a>],
    routes: UpstreamRoutes,
}

/// Records in `context` the steps of `config` that affect `key`, the hash key of `upstream`.
pub(super) fn record_key_steps(
    tree: &DirectiveTree,
    config: &[ScopedDirective],
    upstream: &ScopedDirective,
    key: &str,
    context: &mut ParseContext,
) {
    let routes = UpstreamRoutes::new(config, &upstream.directive.words[1]);
    let analysis = DerivationAnalysis { tree, config, routes };
    let indices = analysis.find_steps(upstream, key);

    // The order of steps matters only within a block, and not for declarations such as `map`.
    let mut sequences = BTreeMap::<_, Vec<_>>::new();
    for index in indices {
        let item = &config[index];
        let name = &*item.directive.words[0];
        let is_declaration = item.server.or(item.location).is_none() || name.contains("real_ip");
        let sequence_key = (item.server, item.location, is_declaration.then_some(index));
        sequences.entry(sequence_key).or_default().push(index);
    }
    let format_definitions = |indices: &Vec<usize>| -> Vec<_> {
        indices.iter().map(|&index| analysis.format_definition(index)).collect()
    };
    let sorted_sequences: BTreeMap<_, _> =
        sequences.values().rev().map(|indices| (format_definitions(indices), indices)).collect();
    for (definitions, indices) in sorted_sequences {
        for (definition, &index) in definitions.into_iter().zip(indices) {
            let directive = config[index].directive;
            context.record_key_step(
                directive.line,
                &format_step_name(&directive.words),
                definition,
            );
        }
    }
    // A log has the client address after realip, but the request line before any rewrite.
    if let Some(hashed) = &mut context.hashed
        && hashed.log_field == Some(LogField::NormalPath)
        && !context.key_steps.is_empty()
    {
        hashed.log_field = None;
    }
}

/// Returns the directive's name, with the variable that it defines. Other words may be secrets.
fn format_step_name(words: &[String]) -> String {
    let name = &words[0];
    let variable = match &**name {
        _ if MAP_DIRECTIVES.contains(&&**name) => words.get(2).or(words.get(1)),
        "if" | "rewrite" | "try_files" => None,
        _ => words.get(1),
    };
    let is_variable = |word: &&String| {
        word.strip_prefix('$').is_some_and(|name| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        })
    };
    variable.filter(is_variable).map_or(name.clone(), |variable| format!("{name} {variable}"))
}

impl<'a> DerivationAnalysis<'a> {
    /// Returns the indices in `config` of the directives that `key` depends on.
    fn find_steps(&self, upstream: &ScopedDirective, key: &str) -> BTreeSet<usize> {
        let mut flows = HashMap::default();
        let mut writers: HashMap<String, Vec<usize>> = HashMap::default();
        let mut unresolved_includes = Vec::new();
        for (index, item) in self.config.iter().enumerate() {
            if !item.shares_module(upstream) || !self.may_apply(index) {
                continue;
            }
            if let [name, path] = &item.directive.words[..]
                && name == "include"
                && !path.ends_with("mime.types")
            {
                unresolved_includes.push(index);
            }
            let flow = DataFlow::new(item, &self.list_entries(index));
            for output in flow.outputs {
                writers.entry(output).or_default().push(index);
            }
            flows.insert(index, flow.inputs);
        }

        let mut steps = BTreeSet::new();
        let mut visited_variables = HashSet::default();
        let mut pending_variables: Vec<_> = list_variables(key).collect();
        while let Some(variable) = pending_variables.pop() {
            if !visited_variables.insert(variable.clone()) {
                continue;
            }
            pending_variables.extend(variable.starts_with("http_").then(|| ANY_HEADER.into()));
            let Some(indices) = writers.get(&variable) else {
                if !variables::is_built_in(&variable) {
                    steps.extend(unresolved_includes.drain(..));
                }
                continue;
            };
            for &index in indices {
                steps.insert(index);
                pending_variables.extend(flows.remove(&index).into_iter().flatten());
                let conditions = self.list_conditions(index).filter(|words| words[0] == "if");
                pending_variables
                    .extend(conditions.flatten().flat_map(|word| list_variables(word)));
                // `URI` selects the location, and thus which definition in `indices` applies.
                if indices.len() > 1 && self.config[index].location.is_some() {
                    pending_variables.push(URI.into());
                }
            }
        }
        steps
    }

    /// Returns whether the directive at `index` can act on a request that reaches the upstream.
    fn may_apply(&self, index: usize) -> bool {
        let item = &self.config[index];
        let [name, candidates @ .., target] = &item.directive.words[..] else { return true };
        let changes_uri = self.routes.redirects.contains(&index) && !target.starts_with('@');
        match &**name {
            "error_page" => changes_uri,
            "try_files" => {
                let is_proxied = item
                    .location
                    .is_some_and(|index| self.routes.passing_locations.contains(&index));
                changes_uri || is_proxied && candidates.iter().any(|path| path != "$uri")
            }
            _ => self.routes.contains(item),
        }
    }

    /// Returns the words of each entry of a block such as `map`, whose entries are not directives.
    fn list_entries(&self, index: usize) -> Vec<&'a [String]> {
        let directive = self.config[index].directive;
        if !directive.has_block || directive.is_scope() {
            return Vec::new();
        }
        let entries = self.tree.expand_block_if_possible(directive.index);
        entries.into_iter().map(|entry| &entry.words[..]).collect()
    }

    /// Yields the `if` and `location` lines that enclose the directive at `index`, innermost first.
    fn list_conditions(&self, index: usize) -> impl Iterator<Item = &'a [String]> {
        let config = self.config;
        let parents = std::iter::successors(config[index].parent, |&parent| config[parent].parent);
        let blocks = parents.map(|parent| &config[parent].directive.words[..]);
        blocks.take(MAX_CONDITION_DEPTH).filter(|words| words[0] == "if" || words[0] == "location")
    }

    fn format_definition(&self, index: usize) -> String {
        let words = &self.config[index].directive.words;
        let mut entries = self.list_entries(index);
        // Only a `map`'s regex entries are order-dependent, so sort the other `entries`.
        if words[0] == "map" {
            entries.sort_by_key(|entry| (!entry[0].starts_with('~')).then(|| &entry[0]));
        }
        let conditions: Vec<_> = self.list_conditions(index).collect();
        format!("{words:?} {entries:?} {conditions:?}")
    }
}
