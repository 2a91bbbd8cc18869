//! A YAML and JSON parser that keeps line numbers. Scalars remain strings, as in Envoy and
//! twemproxy, and an alias references its anchor's value without copying it.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use saphyr_parser::{Event, Parser, ScalarStyle};

use super::setting::{check_no_template_marker, parse_u32};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::limits;

/// Overhead per value, in bytes, counted towards `limits::CLUSTER_FILE` in addition to its text.
const BYTES_PER_VALUE: usize = 32;

/// All documents in a file. Values reference each other by their index in `values`.
pub(crate) struct YamlDocument {
    values: Vec<YamlValue>,
    roots: Vec<usize>,
}

struct YamlValue {
    line: usize,
    /// Size in bytes, with all aliases expanded.
    size: usize,
    content: YamlContent,
}

enum YamlContent {
    Null,
    Scalar { text: Box<str>, is_plain: bool },
    Sequence(Vec<usize>),
    Mapping(Vec<MappingEntry>),
}

#[derive(Clone, Copy)]
struct MappingEntry {
    key: usize,
    value: usize,
}

/// A sequence or mapping whose end event has not been parsed yet.
struct OpenCollection {
    line: usize,
    anchor: usize,
    children: Vec<usize>,
}

impl YamlDocument {
    pub fn parse(text: &str) -> Result<Self> {
        let mut document = Self { values: Vec::new(), roots: Vec::new() };
        let mut anchors: HashMap<usize, usize> = HashMap::default();
        let mut open_collections: Vec<OpenCollection> = Vec::new();
        let mut total_size = 0;
        for event in Parser::new_from_str(&decode_surrogate_pairs(text)) {
            let (event, span) = match event {
                Ok(event) => event,
                Err(error) => {
                    check_no_template_marker(text)?;
                    // Omit the message of `error`: it could quote a line that has a password.
                    bail!(
                        "line {}: not valid YAML or JSON at column {}; {}",
                        error.marker().line(),
                        error.marker().col() + 1,
                        suggest_syntax_fix(text, error.marker().line())
                    );
                }
            };
            let line = span.start.line();
            let index = match event {
                Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                    open_collections.push(OpenCollection { line, anchor, children: Vec::new() });
                    continue;
                }
                Event::Alias(anchor) => {
                    let Some(&index) = anchors.get(&anchor) else {
                        bail!("line {line}: recursive alias: it is inside its own anchor");
                    };
                    total_size += document.get_size(index);
                    index
                }
                Event::Scalar(text, style, anchor, tag) => {
                    total_size += BYTES_PER_VALUE + text.len();
                    let is_plain = style == ScalarStyle::Plain && tag.is_none();
                    let index = document.add_scalar(line, &text, is_plain);
                    anchors.insert(anchor, index);
                    index
                }
                Event::SequenceEnd | Event::MappingEnd => {
                    let Some(collection) = open_collections.pop() else { continue };
                    total_size += BYTES_PER_VALUE;
                    let anchor = collection.anchor;
                    let index = document.add_collection(collection, event == Event::MappingEnd)?;
                    anchors.insert(anchor, index);
                    index
                }
                _ => continue,
            };
            limits::CLUSTER_FILE.check(total_size as f64).at_line(line)?;
            match open_collections.last_mut() {
                Some(parent) => parent.children.push(index),
                None => document.roots.push(index),
            }
        }
        Ok(document)
    }

    fn get_size(&self, index: usize) -> usize {
        self.values[index].size
    }

    fn add_scalar(&mut self, line: usize, text: &str, is_plain: bool) -> usize {
        let is_null = is_plain && ["", "~", "null", "Null", "NULL"].contains(&text);
        let content = if is_null {
            YamlContent::Null
        } else {
            YamlContent::Scalar { text: text.into(), is_plain }
        };
        self.values.push(YamlValue { line, size: BYTES_PER_VALUE + text.len(), content });
        self.values.len() - 1
    }

    fn add_collection(&mut self, collection: OpenCollection, is_mapping: bool) -> Result<usize> {
        let children_size: usize =
            collection.children.iter().map(|&child| self.get_size(child)).sum();
        let content = if is_mapping {
            YamlContent::Mapping(self.build_entries(&collection.children)?)
        } else {
            YamlContent::Sequence(collection.children)
        };
        self.values.push(YamlValue {
            line: collection.line,
            size: BYTES_PER_VALUE + children_size,
            content,
        });
        Ok(self.values.len() - 1)
    }

    /// Pairs `children` into key-value entries, followed by the entries merged with `<<`.
    fn build_entries(&self, children: &[usize]) -> Result<Vec<MappingEntry>> {
        let mut entries = Vec::new();
        let mut merged_entries = Vec::new();
        let mut seen_keys = HashSet::default();
        for &[key, value] in children.as_chunks().0 {
            match self.get_value(key).as_str() {
                Some("<<") => {
                    let merge_source = self.get_value(value);
                    merged_entries.extend(
                        merge_source.items().chain([merge_source]).flat_map(Yaml::raw_entries),
                    );
                }
                Some(name) if !seen_keys.insert(name) => {
                    let line = self.values[key].line;
                    bail!("line {line}: a mapping key is repeated; keep one");
                }
                _ => entries.push(MappingEntry { key, value }),
            }
        }
        for entry in merged_entries {
            if self.get_value(entry.key).as_str().is_some_and(|name| seen_keys.insert(name)) {
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    fn get_value(&self, index: usize) -> Yaml<'_> {
        Yaml { document: self, index, line: self.values[index].line }
    }

    pub fn roots(&self) -> impl Iterator<Item = Yaml<'_>> {
        self.roots.iter().map(|&root| self.get_value(root))
    }

    /// Iterates over all values in all documents.
    pub fn descendants(&self) -> impl Iterator<Item = Yaml<'_>> {
        self.roots().flat_map(Yaml::descendants)
    }
}

/// Returns the advice for a syntax error on line `error_line` of `text`. The parser can report the
/// line before or after the one with an invisible character.
fn suggest_syntax_fix(text: &str, error_line: usize) -> &'static str {
    let mut lines = text.lines().take(error_line + 1).skip(error_line.saturating_sub(2));
    if lines.clone().any(|line| line.contains('\u{a0}')) {
        "replace the no-break spaces (U+00A0) with ordinary ones"
    } else if lines.any(|line| line.trim_start_matches(' ').starts_with('\t'))
        && !text.starts_with('{')
    {
        "YAML does not allow tabs in indentation, so replace them with spaces"
    } else {
        "check the indentation, quotes and brackets"
    }
}

/// Decodes escaped UTF-16 surrogate pairs, which JSON uses for characters above U+FFFF and YAML
/// does not support.
fn decode_surrogate_pairs(text: &str) -> Cow<'_, str> {
    const ESCAPED_PAIR_LEN: usize = r"\ud83d\ude00".len();
    let decode_pair = |pair: &str| {
        let (high, low) = pair.strip_prefix(r"\u")?.split_once(r"\u")?;
        let code_units = [u16::from_str_radix(high, 16).ok()?, u16::from_str_radix(low, 16).ok()?];
        char::decode_utf16(code_units).next()?.ok().filter(|character| character.len_utf16() == 2)
    };
    let mut decoded_text = String::new();
    let mut copied_len = 0;
    for (offset, _) in text.match_indices(r"\u") {
        if let Some(character) = text
            .get(offset..offset + ESCAPED_PAIR_LEN)
            .filter(|_| offset >= copied_len)
            .and_then(decode_pair)
        {
            decoded_text += &text[copied_len..offset];
            decoded_text.push(character);
            copied_len = offset + ESCAPED_PAIR_LEN;
        }
    }
    if copied_len == 0 { text.into() } else { (decoded_text + &text[copied_len..]).into() }
}

/// Returns whether keys `a` and `b` are equal ignoring case and underscores, so that snake_case
/// matches camelCase.
pub(crate) fn are_keys_equal(a: &str, b: &str) -> bool {
    fn normalise_key(key: &str) -> impl Iterator<Item = u8> {
        key.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    normalise_key(a).eq(normalise_key(b))
}

/// A reference to one value in a document.
#[derive(Clone, Copy)]
pub(crate) struct Yaml<'a> {
    document: &'a YamlDocument,
    index: usize,
    /// Line number of the value's key, or of the value itself if it has no key.
    pub line: usize,
}

impl<'a> Yaml<'a> {
    fn content(self) -> &'a YamlContent {
        &self.document.values[self.index].content
    }

    fn raw_entries(self) -> impl Iterator<Item = MappingEntry> {
        let entries = match self.content() {
            YamlContent::Mapping(entries) => &entries[..],
            _ => &[],
        };
        entries.iter().copied()
    }

    /// Iterates over the keys and values of a mapping.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.raw_entries().map(move |entry| {
            let key = self.document.get_value(entry.key);
            (key.as_str().unwrap_or_default(), Self { index: entry.value, ..key })
        })
    }

    /// Iterates over the items of a sequence.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = match self.content() {
            YamlContent::Sequence(items) => &items[..],
            _ => &[],
        };
        items.iter().map(move |&item| self.document.get_value(item))
    }

    /// Returns the value for `key`, or `None` if it is missing or null.
    pub fn get(self, key: &str) -> Option<Self> {
        let (_, value) = self.entries().find(|(name, _)| are_keys_equal(name, key))?;
        (!matches!(value.content(), YamlContent::Null)).then_some(value)
    }

    /// Returns the nested value at the path `keys`.
    pub fn get_path(self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self, |value, key| value.get(key))
    }

    /// Returns the items of the sequence at `key`. A non-sequence value is one item, as in Envoy.
    pub fn get_list(self, key: &str) -> Vec<Self> {
        match self.get(key) {
            Some(list) if matches!(list.content(), YamlContent::Sequence(_)) => {
                list.items().collect()
            }
            other => other.into_iter().collect(),
        }
    }

    /// Returns the text of a scalar, or `None` for any other value.
    pub fn as_str(self) -> Option<&'a str> {
        match self.content() {
            YamlContent::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Returns whether this is a plain (unquoted) scalar, which a program may parse as a number.
    pub fn is_plain(self) -> bool {
        matches!(self.content(), YamlContent::Scalar { is_plain: true, .. })
    }

    /// Returns the scalar text at `key`, or an empty string if there is none.
    pub fn get_str(self, key: &str) -> &'a str {
        self.get(key).and_then(Self::as_str).unwrap_or_default()
    }

    /// Returns the text of a scalar, which may be inside a protobuf `value` wrapper.
    pub fn unwrap_scalar(self) -> &'a str {
        self.get("value").unwrap_or(self).as_str().unwrap_or_default()
    }

    /// Parses the integer at `key`, which must be in `range`. Returns `None` if `key` is missing.
    pub fn get_u32(self, key: &str, range: std::ops::RangeInclusive<u32>) -> Result<Option<u32>> {
        let parse_value =
            |value: Self| parse_u32(key, value.unwrap_scalar(), range).at_line(value.line);
        self.get(key).map(parse_value).transpose()
    }

    /// Parses the boolean at `key`. Returns `false` if `key` is missing.
    pub fn get_bool(self, key: &str) -> Result<bool> {
        let Some(value) = self.get(key) else { return Ok(false) };
        match &*value.unwrap_scalar().to_lowercase() {
            "true" => Ok(true),
            "false" => Ok(false),
            _ => bail!("line {}: {key} must be true or false", value.line),
        }
    }

    /// Iterates over this value and its descendants, in document order.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let value = stack.pop()?;
            let first_child_index = stack.len();
            stack.extend(value.items().chain(value.entries().map(|(_, child)| child)));
            stack[first_child_index..].reverse();
            Some(value)
        })
    }
}
