//! Tokenizer and section parser for HAProxy's config syntax.

use std::rc::Rc;

use foldhash::HashMap;

use crate::util::error::{Result, bail};

/// Keywords that start a section.
#[rustfmt::skip]
const SECTION_KEYWORDS: &[&str] = &[
    "global", "defaults", "frontend", "backend", "listen", "userlist", "peers", "resolvers",
    "mailers", "cache", "program", "ring", "http-errors", "log-forward", "fcgi-app", "crt-store",
    "traces", "acme", "log-profile", "healthcheck", "namespace_list", "loggers", "http-hardening",
];

pub(super) struct HaproxyConfig {
    sections: Vec<ConfigSection>,
}

#[derive(Debug)]
pub(super) struct ConfigLine {
    pub number: usize,
    pub words: Vec<String>,
    /// Line number of the innermost enclosing `.if`, if any.
    pub condition_line: Option<usize>,
    /// The directives that select the line's branch of that `.if`.
    pub condition_text: Option<Rc<str>>,
}

#[derive(Debug)]
pub(super) struct ConfigSection {
    /// Index in `HaproxyConfig::sections`.
    pub index: usize,
    pub header: ConfigLine,
    pub lines: Vec<ConfigLine>,
    /// Index of the `defaults` section that this section inherits from.
    defaults: Option<usize>,
}

/// An `.if` whose `.endif` has not been parsed yet.
struct OpenCondition {
    line: usize,
    text: Rc<str>,
    /// `text`, followed by the current `.elif` or `.else`.
    branch_text: Rc<str>,
}

impl ConfigLine {
    pub fn words(&self) -> Vec<&str> {
        self.words.iter().map(String::as_str).collect()
    }
}

impl ConfigSection {
    pub fn is_kind(&self, kind: &str) -> bool {
        self.header.words[0] == kind
    }

    pub fn name(&self) -> &str {
        self.header.words.get(1).map_or("", String::as_str)
    }

    /// Returns the section name that follows `from` in the header.
    fn parent_name(&self) -> Option<&str> {
        self.header.words.windows(2).find(|pair| pair[0] == "from").map(|pair| &*pair[1])
    }
}

/// Splits `line` into tokens. Returns `None` if it has an unterminated quote.
fn tokenize_line(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars();
    while let Some(character) = chars.next() {
        match (character, quote) {
            ('#', None) => break,
            (_, None) if character.is_whitespace() => words.extend(word.take()),
            ('"' | '\'', None) => (quote, word) = (Some(character), word.or(Some(String::new()))),
            ('\\', None | Some('"')) => word.get_or_insert_default().extend(chars.next()),
            _ if Some(character) == quote => quote = None,
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

impl HaproxyConfig {
    pub fn parse(text: &str) -> Result<Self> {
        let mut sections: Vec<ConfigSection> = Vec::new();
        let mut conditions: Vec<OpenCondition> = Vec::new();
        for (number, text) in (1..).zip(text.lines()) {
            let Some(words) = tokenize_line(text) else {
                bail!("line {number}: a quote is never closed")
            };
            let line = ConfigLine {
                number,
                words,
                condition_line: conditions.last().map(|condition| condition.line),
                condition_text: conditions.last().map(|condition| condition.branch_text.clone()),
            };
            match line.words.first().map(String::as_str) {
                Some(".if") => {
                    let text: Rc<str> = line.words.join(" ").into();
                    conditions.push(OpenCondition {
                        line: number,
                        branch_text: text.clone(),
                        text,
                    });
                }
                Some(".elif" | ".else") => {
                    if let Some(condition) = conditions.last_mut() {
                        condition.branch_text =
                            format!("{} {}", condition.text, line.words.join(" ")).into();
                    }
                }
                Some(".endif") => drop(conditions.pop()),
                None | Some(".diag" | ".notice" | ".warning" | ".alert") => {}
                Some(keyword) if SECTION_KEYWORDS.contains(&keyword) => {
                    let index = sections.len();
                    sections.push(ConfigSection {
                        index,
                        header: line,
                        lines: Vec::new(),
                        defaults: None,
                    });
                }
                Some(_) => {
                    if let Some(section) = sections.last_mut() {
                        check_section_accepts(section, &line)?;
                        section.lines.push(line);
                    }
                }
            }
        }
        link_defaults(&mut sections);
        Ok(Self { sections })
    }

    /// Returns the `backend` and `listen` sections, which can contain servers.
    pub fn backends(&self) -> impl Iterator<Item = &ConfigSection> {
        self.find_sections(&["backend", "listen"])
    }

    pub fn find_sections(&self, kinds: &[&str]) -> impl Iterator<Item = &ConfigSection> {
        self.sections.iter().filter(|section| kinds.iter().any(|kind| section.is_kind(kind)))
    }

    pub fn has_defaults(&self) -> bool {
        self.sections.iter().any(|section| section.is_kind("defaults"))
    }

    /// Returns the lines that apply to `section`, with those inherited from `defaults` first.
    pub fn collect_lines<'a>(&'a self, section: &'a ConfigSection) -> Result<Vec<&'a ConfigLine>> {
        let get_parent =
            |section: &&ConfigSection| section.defaults.map(|index| &self.sections[index]);
        let chain: Vec<_> = std::iter::successors(Some(section), get_parent).collect();
        let root = chain[chain.len() - 1];
        if let Some(name) = root.parent_name() {
            bail!("line {}: there is no `defaults {name}` above it", root.header.number);
        }
        Ok(chain.into_iter().rev().flat_map(|section| &section.lines).collect())
    }

    /// Returns, for each section, the last line starting with `keyword`, including inherited lines.
    pub fn find_last_lines(&self, keyword: &str) -> Vec<Option<&ConfigLine>> {
        let mut last_lines = Vec::new();
        for section in &self.sections {
            let local_line = section.lines.iter().rfind(|line| line.words[0] == keyword);
            last_lines
                .push(local_line.or(section.defaults.and_then(|defaults| last_lines[defaults])));
        }
        last_lines
    }
}

/// Rejects a backend directive `line` in a non-backend `section`, which would silently ignore it.
fn check_section_accepts(section: &ConfigSection, line: &ConfigLine) -> Result<()> {
    const KINDS_WITH_SERVERS: [&str; 7] =
        ["backend", "listen", "defaults", "frontend", "peers", "ring", "loggers"];
    let (kind, keyword) = (&section.header.words[0], &line.words[0]);
    if ["server", "server-template", "balance", "hash-type"].contains(&keyword.as_str())
        && !KINDS_WITH_SERVERS.contains(&kind.as_str())
    {
        bail!(
            "line {}: `{keyword}` is in the `{kind}` section that line {} starts; move it into its backend",
            line.number,
            section.header.number
        );
    }
    Ok(())
}

/// Sets each section's `defaults` to the section named by `from`. A proxy without `from` inherits
/// from the preceding `defaults` section.
fn link_defaults(sections: &mut [ConfigSection]) {
    let mut index_by_name: HashMap<String, usize> = HashMap::default();
    let mut last_defaults_index = None;
    for section in sections {
        section.defaults = match section.parent_name() {
            Some(name) => index_by_name.get(name).copied(),
            None if section.is_kind("defaults") => None,
            None => last_defaults_index,
        };
        if section.is_kind("defaults") {
            last_defaults_index = Some(section.index);
            index_by_name.insert(section.name().into(), section.index);
        }
    }
}
