//! Strips Markdown fences, template tags and ConfigMap wrappers from a config, preserving line
//! numbers.

use std::borrow::Cow;

use super::yaml::YamlDocument;
use crate::hashing::cluster::validation::TEMPLATE_MARKER;
use crate::util::error::{Result, bail};
use crate::util::format::format_list;

/// Replaces each Markdown code fence line in `text` with an empty line.
pub(crate) fn strip_code_fences(text: &str) -> Cow<'_, str> {
    if !text.contains("```") {
        return text.into();
    }
    text.split_inclusive('\n')
        .map(|line| if line.starts_with("```") { "\n" } else { line })
        .collect()
}

/// Rejects template loops and conditionals in `text`, and replaces each template expression with
/// `TEMPLATE_MARKER`. Parsers reject the marker in values that affect placement.
pub(crate) fn replace_template_tags(text: &str) -> Result<Cow<'_, str>> {
    if !["{{", "{%", "<%", "%{"].iter().any(|open_delimiter| text.contains(open_delimiter)) {
        return Ok(text.into());
    }
    let mut output = String::with_capacity(text.len());
    for (line_number, line) in (1..).zip(text.split_inclusive('\n')) {
        if has_template_logic(line) {
            bail!(
                "line {line_number}: this is a template, with a loop or a condition; \
     render it and pass the result"
            );
        }
        output += &replace_expressions(&replace_expressions(line, "{{", "}}"), "<%=", "%>");
    }
    Ok(output.into())
}

fn has_template_logic(line: &str) -> bool {
    const STATEMENTS: [&str; 9] =
        ["for", "if", "else", "range", "with", "end", "endfor", "endif", "include"];
    let starts_statement = |tag: &str| {
        let tag = tag.trim_start_matches(['-', '+', '~', '#', ' ']);
        let first_word = tag.split([' ', '}', '%']).next().unwrap_or_default();
        STATEMENTS.contains(&first_word)
    };
    let has_erb_code = line.split("<%").skip(1).any(|tag| tag.starts_with([' ', '-', '\n']));
    has_erb_code
        || ["{{", "{%", "%{"].iter().any(|tag| line.split(tag).skip(1).any(starts_statement))
}

fn replace_expressions(line: &str, open_delimiter: &str, close_delimiter: &str) -> String {
    let mut segments = line.split(open_delimiter);
    let mut output = String::from(segments.next().unwrap_or_default());
    for segment in segments {
        // Nested braces indicate a Lua table, not a template expression.
        match segment
            .split_once(close_delimiter)
            .filter(|(expression, _)| !expression.contains(['{', '}']))
        {
            Some((_, rest)) => output.extend([TEMPLATE_MARKER, rest]),
            None => output.extend([open_delimiter, segment]),
        }
    }
    output
}

/// Returns the single config embedded in the Kubernetes ConfigMaps of `text`, or `None` if `text`
/// has no ConfigMap.
pub(crate) fn extract_from_config_map(
    text: &str,
    is_config: impl Fn(&str) -> bool,
) -> Result<Option<String>> {
    let declares_config_map = |line: &str| line.contains("kind") && line.contains("ConfigMap");
    if !text.lines().any(|line| declares_config_map(line) && !line.trim_start().starts_with('#')) {
        return Ok(None);
    }
    let document = YamlDocument::parse(text)?;
    let mut configs = Vec::new();
    for config_map in document.descendants().filter(|value| value.get_str("kind") == "ConfigMap") {
        for (name, value) in config_map.get("data").into_iter().flat_map(|data| data.entries()) {
            if value.as_str().is_some_and(&is_config) {
                configs.push((name, value));
            }
        }
    }
    match configs[..] {
        [] => bail!("the Kubernetes ConfigMap contains no config in a supported format"),
        // A block scalar starts on the line after its key.
        [(_, value)] => Ok(Some("\n".repeat(value.line) + value.as_str().unwrap_or_default())),
        _ => bail!(
            "the Kubernetes ConfigMap contains several configs ({}); copy one to a separate file",
            format_list(configs.iter().map(|(name, _)| name), 10)
        ),
    }
}
