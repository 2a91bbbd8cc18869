//! The scheme spec syntax: `name` or `name:option=value,option=value`.

use std::fmt;
use std::str::FromStr;

use crate::util::error::{Error, Result, bail};

/// A scheme name and its explicit options, not yet validated against the catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The scheme name, without options.
    pub name: String,
    options: Vec<(String, String)>,
    /// Whether this names a custom scheme that has the `name` of a catalog entry.
    pub(crate) shadows_entry: bool,
}

impl Spec {
    /// Creates a spec with `name` and no options.
    #[doc(alias = "new")]
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), options: Vec::new(), shadows_entry: false }
    }

    /// Returns the name under which to look up the scheme's catalog entry or system hooks. It
    /// matches none if `shadows_entry` is set.
    pub(crate) fn catalog_name(&self) -> &str {
        if self.shadows_entry { "custom" } else { &self.name }
    }

    /// Returns the spec with `option` set to `value`.
    pub fn with(mut self, option: &str, value: impl ToString) -> Self {
        match self.options.iter_mut().find(|pair| pair.0 == option) {
            Some(pair) => pair.1 = value.to_string(),
            None => self.options.push((option.into(), value.to_string())),
        }
        self
    }

    /// Returns the spec with every option of `other` set, replacing existing values.
    pub fn overridden_by(self, other: &Self) -> Self {
        other.options().fold(self, |spec, (option, value)| spec.with(option, value))
    }

    /// Returns the spec with `option` removed.
    pub fn without(mut self, option: &str) -> Self {
        self.options.retain(|pair| pair.0 != option);
        self
    }

    /// Returns the value of `option`, or `None` if it is not set.
    pub fn option(&self, option: &str) -> Option<&str> {
        self.options().find(|pair| pair.0 == option).map(|pair| pair.1)
    }

    /// Returns the explicit options as `(name, value)` pairs.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().map(|(option, value)| (&**option, &**value))
    }
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, option_text) = text.split_once(':').unwrap_or((text, ""));
        if name.contains(',') {
            bail!("`{text}` names several schemes; repeat --scheme for each");
        }
        if text.ends_with('\\') || name.trim_end().ends_with('\\') {
            bail!("`{text}` has a stray backslash, which can only escape a comma; remove it");
        }
        let mut parts: Vec<String> = Vec::new();
        for segment in option_text.split(',').filter(|_| !option_text.is_empty()) {
            match parts.last_mut().filter(|last| last.ends_with('\\')) {
                Some(last) => last.replace_range(last.len() - 1.., &format!(",{segment}")),
                None => parts.push(segment.into()),
            }
        }
        let mut spec = Self::named(name.trim());
        for part in parts {
            let Some((option, value)) = part.split_once('=') else {
                bail!(
                    "`{part}` in `{text}` is not option=value; write `\\,` for a comma in a value"
                );
            };
            if spec.option(option.trim()).is_some() {
                bail!("duplicate option `{option}` in `{text}`; remove one occurrence");
            }
            spec = spec.with(option.trim(), value);
        }
        Ok(spec)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        for (index, (option, value)) in self.options().enumerate() {
            let assignment = format!("{option}={value}").replace(',', "\\,");
            write!(f, "{}{assignment}", if index == 0 { ':' } else { ',' })?;
        }
        Ok(())
    }
}
