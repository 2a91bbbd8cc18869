//! Detects two spellings of one zone, which replica placement would treat as distinct zones.

use foldhash::HashMap;

use super::Node;
use super::validation::ZERO_WIDTH;
use crate::util::error::{Result, invalid};

/// Returns whether `character` attaches to the preceding one in Unicode's decomposed form (NFD):
/// a diacritic, a kana voicing mark, or a Hangul vowel or final consonant.
fn is_combining(character: char) -> bool {
    matches!(character, '\u{300}'..='\u{36f}' | '\u{3099}'..='\u{309a}' | '\u{1160}'..='\u{11ff}')
}

/// Lowercases `zone`, strips trailing dots and `ZERO_WIDTH` characters, and maps Unicode dashes,
/// whitespace and full-width forms to ASCII.
fn fold_spelling(zone: &str) -> String {
    let fold_character = |character: char| match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        // Full-width forms of ASCII.
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(character) - 0xfee0) as u8),
        _ if character.is_whitespace() => ' ',
        _ => character,
    };
    zone.to_lowercase()
        .trim_end_matches('.')
        .chars()
        .filter(|character| !ZERO_WIDTH.contains(character))
        .map(fold_character)
        .collect()
}

/// Replaces each non-ASCII letter of `zone`, composed or decomposed, with one wildcard character.
fn mask_accented_letters(zone: &str) -> String {
    let mut masked_zone = String::new();
    for character in fold_spelling(zone).chars() {
        if is_combining(character) {
            masked_zone.pop();
        }
        masked_zone.push(if character.is_ascii() { character } else { '\0' });
    }
    masked_zone
}

/// Fails if two of `nodes` spell one zone differently. Each node is paired with its line number,
/// if it has one.
pub(crate) fn check_zone_spellings<'a>(
    nodes: impl IntoIterator<Item = (Option<usize>, &'a Node)>,
) -> Result<()> {
    let mut zones_by_folded_spelling = HashMap::default();
    let mut zones_by_mask = HashMap::default();
    for (line_number, node) in nodes {
        let Some(zone) = node.zone.as_deref() else { continue };
        let folded_match = *zones_by_folded_spelling.entry(fold_spelling(zone)).or_insert(zone);
        let masked_match = *zones_by_mask.entry(mask_accented_letters(zone)).or_insert(zone);
        let error = if folded_match != zone {
            invalid!(
                "the zones `{folded_match}` and `{zone}` differ only in case, width, a trailing dot, a dash or an invisible character; use one spelling, or distinct names"
            )
        } else if masked_match.contains(is_combining) != zone.contains(is_combining) {
            invalid!(
                "the zones `{masked_match}` and `{zone}` differ in Unicode normalization: one has a composed letter (NFC), the other a combining mark (NFD); copy one spelling to both"
            )
        } else {
            continue;
        };
        return Err(match line_number {
            Some(line_number) => error.at(format_args!("line {line_number}")),
            None => error,
        });
    }
    Ok(())
}
