//! Key derivation: the config steps that transform a request before its key is hashed.

use super::hashed::Hashed;
use crate::util::error::{Result, bail};
use crate::util::format::format_list_with_and;

/// A config step that affects the hash input, such as a variable definition or a rewrite.
/// It has no `Debug`, because `definition` may contain a secret.
#[derive(Clone)]
pub(crate) struct KeyStep {
    pub line: usize,
    /// The directive's name, without its arguments. Messages quote it.
    pub name: String,
    /// The step's normalized text. It is compared between configs and never printed.
    pub definition: String,
    pub role: StepRole,
}

/// How the simulation handles a `KeyStep`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepRole {
    /// The scheme does not apply the step, so input keys must already be transformed.
    Unapplied,
    /// The scheme applies the step to each key.
    Applied,
    /// The step selects a server regardless of the hash. It is reported as a run-time setting.
    Bypass,
}

/// Returns a 16-bit checksum that replaces the potentially secret `text` in messages.
pub(super) fn redact_text(text: &str) -> String {
    format!("#{:04x}", crc32fast::hash(text.as_bytes()) as u16)
}

impl KeyStep {
    fn is_equivalent(&self, other: &Self) -> bool {
        self.name == other.name && self.definition == other.definition
    }

    fn format_location(&self) -> String {
        format!("`{}` (line {})", self.name, self.line)
    }
}

/// How one config derives the hashed value from a request.
#[derive(Clone, Default)]
pub(crate) struct KeyDerivation {
    /// Whether the file is a config with a placement rule. `false` for a node list.
    pub has_rule: bool,
    pub source: Option<Hashed>,
    /// The steps, in execution order.
    pub steps: Vec<KeyStep>,
}

impl KeyDerivation {
    /// Returns notes that name the steps.
    pub fn build_notes(&self) -> Vec<String> {
        let list_steps = |role: StepRole| {
            let mut steps: Vec<_> = self.steps.iter().filter(|step| step.role == role).collect();
            steps.sort_by_key(|step| step.line);
            let mut locations: Vec<_> = steps.into_iter().map(KeyStep::format_location).collect();
            locations.dedup();
            (!locations.is_empty()).then(|| format_list_with_and(locations, 8))
        };
        let unapplied_note = list_steps(StepRole::Unapplied).map(|steps| {
            format!(
                "The hash key depends on {steps}, which ringlab does not apply. If you give keys, apply it to them first."
            )
        });
        let applied_note = list_steps(StepRole::Applied)
            .map(|steps| format!("As in the config, keys pass through {steps} before hashing."));
        unapplied_note.into_iter().chain(applied_note).collect()
    }

    /// Returns an error if a request's hash input may differ between `self` and `after`.
    pub fn check_same_keys(&self, after: &Self) -> Result<()> {
        // A partial config without routes has neither `source` nor `steps`.
        if !self.has_rule || !after.has_rule || self.source.is_some() != after.source.is_some() {
            return Ok(());
        }
        if let (Some(old_source), Some(new_source)) = (&self.source, &after.source)
            && old_source.source != new_source.source
        {
            bail!(
                "the first file hashes `{}` and the second `{}`, so a request's key may change, \
                 and nearly all requests may be remapped",
                old_source.written,
                new_source.written
            );
        }
        if let Some(difference) = describe_difference(&self.steps, &after.steps) {
            bail!("{difference}, so requests may be remapped even between unchanged servers");
        }
        Ok(())
    }
}

/// Describes the first difference between `old_steps` and `new_steps`, or returns `None` if they
/// are equivalent.
fn describe_difference(old_steps: &[KeyStep], new_steps: &[KeyStep]) -> Option<String> {
    let common_count =
        old_steps.iter().zip(new_steps).take_while(|(old, new)| old.is_equivalent(new)).count();
    let (old_steps, new_steps) = (&old_steps[common_count..], &new_steps[common_count..]);
    let is_in =
        |step: &KeyStep, steps: &[KeyStep]| steps.iter().any(|other| step.is_equivalent(other));
    let removed_step = old_steps.first().filter(|step| !is_in(step, new_steps));
    let added_step = new_steps.first().filter(|step| !is_in(step, old_steps));
    Some(match (removed_step, added_step) {
        (Some(old_step), Some(new_step)) => format!(
            "{} of the first file differs from {} of the second",
            old_step.format_location(),
            new_step.format_location()
        ),
        (Some(step), None) => format!("only the first file has {}", step.format_location()),
        (None, Some(step)) => format!("only the second file has {}", step.format_location()),
        (None, None) => {
            format!(
                "the second file runs {} in another order",
                new_steps.first()?.format_location()
            )
        }
    })
}
