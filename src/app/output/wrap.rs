//! Word wrapping by display width.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Splits `text` into words, including trailing spaces. A code span of at most `max_width` columns
/// is one word, so that commands are not split, and `±` is joined to the preceding value.
fn split_words(text: &str, max_width: usize) -> Vec<&str> {
    let mut words = Vec::new();
    let (mut word_start, mut code_span_end) = (0, 0);
    for (offset, character) in text.char_indices() {
        let word = &text[word_start..offset];
        let follows_space = word.ends_with(' ') && !word.trim_start().is_empty();
        if follows_space && offset >= code_span_end && !matches!(character, ' ' | '±') {
            words.push(word);
            word_start = offset;
        }
        if character == '`'
            && offset >= code_span_end
            && let Some(length) = text[offset + 1..].find('`')
        {
            // The margin of 4 is for the backticks and adjacent punctuation.
            let fits = text[offset + 1..][..length].width() + 4 <= max_width;
            let span_end = offset + length + 2;
            code_span_end = if fits { span_end } else { code_span_end };
        }
    }
    words.push(&text[word_start..]);
    words
}

/// Joins `words` into lines of `first_width` columns, then `rest_width` columns.
fn fill_lines(words: Vec<&str>, first_width: usize, rest_width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    for word in words {
        let width = if lines.is_empty() { first_width } else { rest_width };
        if !line.is_empty() && line.width() + word.trim_end().width() > width {
            lines.push(line.trim_end().to_owned());
            line.clear();
        }
        line += word;
    }
    lines.push(line.trim_end().to_owned());
    lines
}

/// Wraps `text` at `width` columns, with `indent` spaces before each continuation line. A word
/// that is wider than a line breaks only after a comma, so that paths stay intact.
pub(crate) fn wrap_text(text: &str, width: usize, indent: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let rest_width = width.saturating_sub(indent);
    let mut words = Vec::new();
    for word in split_words(text, rest_width) {
        match word.trim_end().width() > rest_width {
            true => words.extend(word.split_inclusive(',')),
            false => words.push(word),
        }
    }
    fill_lines(words, width, rest_width).join(&format!("\n{:indent$}", ""))
}

/// Wraps a table cell so that no line exceeds `width` columns. A word that is too wide breaks
/// after punctuation, or else between characters.
pub(super) fn wrap_cell(text: &str, width: usize) -> Vec<String> {
    if text.width() <= width {
        return vec![text.into()];
    }
    let mut words = vec![text];
    for separators in [&[' '][..], &[','], &['.', ':', '/', '-', '_']] {
        let split_if_wide = |word| match str::trim_end(word).width() > width {
            true => word.split_inclusive(separators).collect(),
            false => vec![word],
        };
        words = words.into_iter().flat_map(split_if_wide).collect();
    }
    let mut pieces = Vec::new();
    for word in words {
        let (mut start, mut piece_width) = (0, 0);
        for (offset, character) in word.trim_end().char_indices() {
            let character_width = character.width().unwrap_or(0);
            if piece_width + character_width > width && offset > start {
                pieces.push(&word[start..offset]);
                (start, piece_width) = (offset, 0);
            }
            piece_width += character_width;
        }
        pieces.push(&word[start..]);
    }
    fill_lines(pieces, width, width)
}
