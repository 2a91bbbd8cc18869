//! Validation of names in cluster files: placeholders, invisible characters and passwords.

use crate::util::error::{Result, bail};

/// Marker substituted for a template's `{{ value }}`, so that the file still parses.
pub(crate) const TEMPLATE_MARKER: &str = "__TEMPLATE__";

pub(super) const ZERO_WIDTH: [char; 4] = ['\u{ad}', '\u{200b}', '\u{2060}', '\u{feff}'];

/// Error message for an unexpanded placeholder.
pub(crate) const PLACEHOLDER_ERROR: &str =
    "found an unexpanded template placeholder; render the template and pass the result";

/// Returns whether `word` contains a placeholder for a template engine, `envsubst`, `sed` or manual
/// substitution.
pub(crate) fn is_placeholder(word: &str) -> bool {
    let is_identifier = |text: &str| {
        text.starts_with(|first_char: char| first_char.is_alphabetic() || first_char == '_')
    };
    let has_delimited_name = |open_delimiter: &str,
                              close_delimiter: &str,
                              is_valid_char: fn(char) -> bool| {
        let delimited_text =
            word.split_once(open_delimiter).and_then(|(_, rest)| rest.split_once(close_delimiter));
        delimited_text.is_some_and(|(delimited_text, _)| {
            is_identifier(delimited_text) && delimited_text.chars().all(is_valid_char)
        })
    };
    let is_upper_snake_char =
        |character: char| character.is_ascii_uppercase() || "_0123456789".contains(character);
    ["${", "$(", "#{", "%{", "%(", "{{"].iter().any(|open_delimiter| word.contains(open_delimiter))
        || word.split('$').skip(1).any(is_identifier)
        || has_delimited_name("<", ">", |_| true)
        || has_delimited_name("{", "}", |_| true)
        || ["__", "%%", "%", "@"]
            .iter()
            .any(|delimiter| has_delimited_name(delimiter, delimiter, is_upper_snake_char))
}

/// Fails if `word` contains a placeholder.
pub(crate) fn check_no_placeholder(word: &str) -> Result<()> {
    if is_placeholder(word) {
        bail!("{PLACEHOLDER_ERROR}");
    }
    Ok(())
}

/// Fails if `name` contains control or zero-width characters, which are invisible but hashed.
pub(crate) fn check_no_invisible_chars(name: &str) -> Result<()> {
    if name.contains(char::is_control) || name.contains(ZERO_WIDTH) {
        bail!("the name has an invisible character, such as a tab or a colour code; remove it");
    }
    Ok(())
}

/// Fails if `address` contains a password, which would otherwise appear in every report.
pub(crate) fn check_no_password(address: &str) -> Result<()> {
    // Redis writes `host:port@bus-port`.
    let has_credentials = address
        .rsplit_once('@')
        .is_some_and(|(user, host)| user.contains(':') && host.parse::<u16>().is_err());
    let lowercase_address = address.to_lowercase();
    if has_credentials
        || ["password=", "passwd=", "pwd=", "auth="]
            .iter()
            .any(|key| lowercase_address.contains(key))
    {
        bail!("the address appears to contain a password; write it as host:port");
    }
    Ok(())
}
