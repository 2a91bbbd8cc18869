//! The template language for keys, node names and point labels.
//!
//! | field | text |
//! | --- | --- |
//! | `{i}` | the index, from 0 |
//! | `{i:08}`, `{i%5000}` | the index padded with zeros to 8 digits, or modulo 5,000; or both, as `{i%5000:04}` |
//! | `{trial}` | the trial index |
//! | `{node}` | the node's name, in a label |
//! | `{ip}` | consecutive IPv4 addresses, from a random start in 10.0.0.0/8 |
//! | `{uuid}`, `{hex}` | a random UUID, or 16 random hexadecimal digits |
//! | `{le64}` | the index as 8 little-endian bytes |
//!
//! `{{` and `}}` are literal braces.

mod renderer;

use std::fmt;
use std::str::FromStr;

pub(crate) use renderer::TemplateRenderer;

use crate::util::error::{Error, Result, bail};
use crate::util::format::number;
use crate::util::limits;
use crate::util::parse::parse_choice;

/// A pattern that generates a sequence of strings, such as `user:{i}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    text: String,
    segments: Vec<TemplateSegment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum TemplateSegment {
    Literal(String),
    Field(Field),
    /// The index, reduced by an optional `modulus` and zero-padded to `width` digits.
    Counter {
        modulus: Option<u64>,
        width: usize,
    },
}

impl TemplateSegment {
    /// Parses `field`, including its braces.
    fn parse(field: &str) -> Result<Self> {
        let Some(format) = field.strip_prefix("{i").filter(|rest| rest.starts_with(['%', ':']))
        else {
            return parse_choice("template field", field, &FIELDS).map(Self::Field);
        };
        let format = format.trim_end_matches('}');
        let (modulus_spec, padding) = format.split_once(':').unwrap_or((format, "01"));
        let modulus = modulus_spec.strip_prefix('%').map(|digits| digits.parse().unwrap_or(0));
        match padding.strip_prefix('0').map(str::parse) {
            Some(Ok(width @ 1..=100)) if modulus != Some(0) => Ok(Self::Counter { modulus, width }),
            _ => bail!(
                "`{field}` is not a counter; write {{i:08}} to pad with zeros, or {{i%5000}} to wrap"
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Index,
    Trial,
    Node,
    Ip,
    Uuid,
    Hex,
    Le64,
}

const FIELDS: [(&str, Field); 7] = [
    ("{i}", Field::Index),
    ("{trial}", Field::Trial),
    ("{node}", Field::Node),
    ("{ip}", Field::Ip),
    ("{uuid}", Field::Uuid),
    ("{hex}", Field::Hex),
    ("{le64}", Field::Le64),
];

impl Template {
    /// Parses a hard-coded template, and panics if `text` is malformed.
    pub(crate) fn from_literal(text: &str) -> Self {
        text.parse().expect("a built-in template is well formed")
    }

    pub(crate) fn has_field(&self, field: Field) -> bool {
        self.segments.contains(&TemplateSegment::Field(field))
    }

    fn iter_moduli(&self) -> impl Iterator<Item = u64> {
        self.segments.iter().filter_map(|segment| match segment {
            TemplateSegment::Counter { modulus, .. } => *modulus,
            _ => None,
        })
    }

    /// Returns whether any `TemplateSegment::Counter` has a `modulus`.
    pub(crate) fn has_modulus(&self) -> bool {
        self.iter_moduli().next().is_some()
    }

    /// Returns the number of distinct strings that the template generates before repeating.
    fn compute_period(&self) -> u64 {
        let mut period = 1_u64;
        for modulus in self.iter_moduli() {
            // The combined period is the least common multiple of the moduli.
            let mut gcd_operands = [period, modulus];
            while gcd_operands[1] > 0 {
                gcd_operands = [gcd_operands[1], gcd_operands[0] % gcd_operands[1]];
            }
            period = (period / gcd_operands[0]).saturating_mul(modulus);
        }
        for segment in &self.segments {
            match segment {
                TemplateSegment::Field(Field::Ip) => period = period.max(1 << 32),
                TemplateSegment::Field(Field::Index | Field::Uuid | Field::Hex | Field::Le64)
                | TemplateSegment::Counter { modulus: None, .. } => return u64::MAX,
                _ => {}
            }
        }
        period
    }

    /// Returns whether the period is at least 2^32, far more than any in-memory key set.
    pub(crate) fn is_unbounded(&self) -> bool {
        self.compute_period() >= 1 << 32
    }

    /// Returns whether the generated strings depend on the trial.
    pub(crate) fn varies_by_trial(&self) -> bool {
        [Field::Trial, Field::Ip, Field::Uuid, Field::Hex]
            .into_iter()
            .any(|field| self.has_field(field))
    }

    /// Fails if the template uses any of `disallowed_fields`. `usage` describes the generated
    /// strings in the error message, such as "node names".
    pub(crate) fn check_disallowed_fields(
        &self,
        disallowed_fields: &[Field],
        usage: &str,
    ) -> Result<()> {
        match FIELDS
            .iter()
            .find(|(_, field)| disallowed_fields.contains(field) && self.has_field(*field))
        {
            Some((name, _)) => bail!("`{self}`: {name} cannot be used in {usage}; remove it"),
            None => Ok(()),
        }
    }

    /// Fails if the template cannot generate `count` distinct strings, or if they exceed
    /// `limits::LINE` when `{node}` expands to `node_len` bytes.
    pub(crate) fn check_capacity(&self, count: u64, usage: &str, node_len: usize) -> Result<()> {
        let digit_count = count.max(1).ilog10() as usize + 1;
        let get_max_length = |segment: &TemplateSegment| match segment {
            TemplateSegment::Literal(text) => text.len(),
            TemplateSegment::Counter { width, .. } => digit_count.max(*width),
            TemplateSegment::Field(Field::Node) => node_len,
            TemplateSegment::Field(Field::Index) => digit_count,
            TemplateSegment::Field(Field::Trial | Field::Le64) => 8,
            TemplateSegment::Field(Field::Ip) => 15,
            TemplateSegment::Field(Field::Uuid) => 36,
            TemplateSegment::Field(Field::Hex) => 16,
        };
        limits::LINE.check(self.segments.iter().map(get_max_length).sum::<usize>() as f64)?;
        if count > self.compute_period() {
            let count = number(count as f64);
            bail!(
                "the template `{self}` cannot generate {count} distinct {usage}; add {{i}} to it"
            );
        }
        Ok(())
    }
}

impl FromStr for Template {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        limits::LINE.check(text.len() as f64)?;
        let mut segments = Vec::new();
        let mut rest = text;
        while let Some(character) = rest.chars().next() {
            let is_escaped_brace = rest.starts_with("{{") || rest.starts_with("}}");
            if is_escaped_brace || !matches!(character, '{' | '}') {
                match segments.last_mut() {
                    Some(TemplateSegment::Literal(literal)) => literal.push(character),
                    _ => segments.push(TemplateSegment::Literal(character.into())),
                }
                rest = &rest[character.len_utf8() + usize::from(is_escaped_brace)..];
            } else if let (Some(end), '{') = (rest.find('}'), character) {
                segments.push(TemplateSegment::parse(&rest[..=end])?);
                rest = &rest[end + 1..];
            } else {
                bail!(
                    "`{text}` has an unmatched `{character}`; write `{character}{character}` for a literal brace"
                );
            }
        }
        if segments.is_empty() {
            bail!("a template cannot be empty; try `user:{{i}}`");
        }
        Ok(Self { text: text.into(), segments })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
