//! Escaping of user-supplied text for terminals, charts, Markdown, CSV and HTML.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Returns whether `character` is a control character, a line separator, a bidirectional override,
/// or invalid in XML.
fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Replaces control characters in `text` with escape sequences, for a terminal or a chart.
pub fn escape_control_chars(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let escape_character = |character: char| match needs_escape(character) {
        true => character.escape_default().to_string(),
        false => character.into(),
    };
    text.chars().map(escape_character).collect()
}

/// Escapes `text` for a Markdown line or table cell.
pub fn escape_markdown(text: &str) -> String {
    let text = escape_control_chars(text);
    let mut escaped = String::new();
    for (offset, character) in text.char_indices() {
        let (prefix, suffix) = (&text[..offset], &text[offset + character.len_utf8()..]);
        let is_inside_word =
            prefix.ends_with(char::is_alphanumeric) && suffix.starts_with(char::is_alphanumeric);
        let is_list_marker = offset > 0
            && prefix.bytes().all(|byte| byte.is_ascii_digit())
            && suffix.starts_with(' ');
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if is_inside_word => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => {
                escaped.extend(['\\', character])
            }
            '-' | '+' | '=' if offset == 0 => escaped.extend(['\\', character]),
            '.' | ')' if is_list_marker => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Returns whether the CSV cell `text` needs a leading `'` to prevent formula injection. Leading
/// `'` and spaces in `text` are skipped, so that `strip_formula_guard` is lossless.
pub(crate) fn needs_formula_escape(text: &[u8]) -> bool {
    let first_byte = text.iter().find(|&&byte| byte != b'\'' && byte != b' ');
    first_byte.is_some_and(|first_byte| b"=+-@\t\r\n".contains(first_byte))
}

/// Escapes `text` for HTML element content or a quoted attribute value.
pub(crate) fn escape_html(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '&' | '\'' | '<' | '>' => escaped += &format!("&#{};", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Percent-encodes `text` as one segment of a URL path.
pub(crate) fn escape_url_segment(text: &str) -> String {
    const ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ENCODE_SET).to_string()
}
