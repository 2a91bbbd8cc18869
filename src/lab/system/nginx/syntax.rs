//! Parser for nginx's config syntax: a directive is a token list terminated by `;` or a `{}` block.

use std::iter::Peekable;
use std::str::Chars;

use crate::util::error::{Result, bail};

/// A directive. A file's directives are stored in a flat list, in preorder.
#[derive(Debug)]
pub(super) struct Directive {
    /// Index in the flat list.
    pub index: usize,
    pub line: usize,
    /// The name and arguments. The code of a Lua block is the last argument.
    pub words: Vec<String>,
    /// Index of the enclosing block's directive, or `None` at the top level.
    pub parent: Option<usize>,
    pub has_block: bool,
}

impl Directive {
    /// Returns whether the directive has a block of request-processing directives.
    pub fn is_scope(&self) -> bool {
        const SCOPES: [&str; 6] = ["http", "stream", "server", "location", "if", "limit_except"];
        self.has_block && SCOPES.contains(&&*self.words[0])
    }
}

struct Scanner<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

impl Scanner<'_> {
    fn next_if(&mut self, predicate: impl Fn(char) -> bool) -> Option<char> {
        let character = self.chars.next_if(|&character| predicate(character))?;
        self.line += usize::from(character == '\n');
        Some(character)
    }

    /// Scans a quoted string whose opening `quote` has been consumed.
    fn scan_quoted_token(&mut self, quote: char) -> Result<String> {
        let line = self.line;
        let mut word = String::new();
        loop {
            match self.next_if(|_| true) {
                Some('\\') => {
                    word.push(match self.next_if(|character| "\"'\\trn".contains(character)) {
                        Some('t') => '\t',
                        Some('r') => '\r',
                        Some('n') => '\n',
                        character => character.unwrap_or('\\'),
                    })
                }
                Some(character) if character == quote => return Ok(word),
                Some(character) => word.push(character),
                None => bail!("line {line}: a quote is never closed"),
            }
        }
    }

    /// Scans an unquoted token that starts with `first_char`. As in nginx, `#` and `}` do not terminate
    /// it, nor does `{` after `$`.
    fn scan_unquoted_token(&mut self, first_char: char) -> String {
        let mut word = String::from(first_char);
        loop {
            let is_escaped = word.ends_with('\\');
            let is_variable_start = word.ends_with('$');
            let is_delimiter = |character: char| {
                character.is_whitespace()
                    || character == ';'
                    || character == '{' && !is_variable_start
            };
            match self.next_if(|character| is_escaped || !is_delimiter(character)) {
                Some(character) => word.push(character),
                None => return word,
            }
        }
    }

    /// Scans a Lua block whose opening brace has been consumed. Returns its code without comments,
    /// and with each run of whitespace reduced to one space.
    fn scan_lua_block(&mut self) -> Result<String> {
        let line = self.line;
        let mut code = String::new();
        let mut depth = 0;
        loop {
            if let Some(text) = self.scan_lua_long_string()? {
                code += &format!("{text:?}");
                continue;
            }
            match self.next_if(|_| true) {
                None => bail!("line {line}: this block is never closed"),
                Some('}') if depth == 0 => return Ok(code.trim().into()),
                Some(quote @ ('"' | '\'')) => {
                    code += &format!("{:?}", self.scan_quoted_token(quote)?)
                }
                Some('-') if self.next_if(|character| character == '-').is_some() => {
                    if self.scan_lua_long_string()?.is_none() {
                        self.skip_line();
                    }
                }
                Some(character) if character.is_whitespace() => {
                    code.extend((!code.ends_with(' ')).then_some(' '))
                }
                Some(character) => {
                    depth += i32::from(character == '{') - i32::from(character == '}');
                    code.push(character);
                }
            }
        }
    }

    /// Scans `[[text]]`, `[=[text]=]` and so on, if one is next, and returns `text`.
    fn scan_lua_long_string(&mut self) -> Result<Option<String>> {
        let mut lookahead = self.chars.clone();
        if lookahead.next() != Some('[') {
            return Ok(None);
        }
        let equals_signs: String = std::iter::from_fn(|| lookahead.next_if_eq(&'=')).collect();
        if lookahead.next() != Some('[') {
            return Ok(None);
        }
        self.chars = lookahead;
        let (line, terminator) = (self.line, format!("]{equals_signs}]"));
        let mut text = String::new();
        while let Some(character) = self.next_if(|_| true) {
            text.push(character);
            if let Some(content) = text.strip_suffix(&terminator) {
                return Ok(Some(content.into()));
            }
        }
        bail!("line {line}: a Lua long string or comment is never closed by `{terminator}`")
    }

    fn skip_line(&mut self) {
        while self.next_if(|character| character != '\n').is_some() {}
    }
}

pub(super) fn parse_directives(text: &str) -> Result<Vec<Directive>> {
    let mut scanner = Scanner { chars: text.chars().peekable(), line: 1 };
    // `nginx -T` output starts with the results of its config test.
    for _ in text.lines().take_while(|line| line.starts_with("nginx: ")) {
        scanner.skip_line();
        scanner.next_if(|_| true);
    }
    let mut directives: Vec<Directive> = Vec::new();
    let mut words = Vec::<String>::new();
    let mut line = 1;
    let mut parent = None::<usize>;
    while let Some(character) = scanner.next_if(|_| true) {
        if words.is_empty() {
            line = scanner.line;
        }
        match character {
            '#' => scanner.skip_line(),
            '{' if words.first().is_some_and(|name| name.contains("_by_lua_block")) => {
                words.push(scanner.scan_lua_block()?);
                directives.push(Directive {
                    index: directives.len(),
                    line,
                    words: std::mem::take(&mut words),
                    parent,
                    has_block: false,
                });
            }
            ';' | '{' if words.is_empty() => bail!("line {line}: unexpected `{character}`"),
            ';' | '{' => {
                directives.push(Directive {
                    index: directives.len(),
                    line,
                    words: std::mem::take(&mut words),
                    parent,
                    has_block: character == '{',
                });
                parent = if character == '{' { Some(directives.len() - 1) } else { parent };
            }
            '}' if !words.is_empty() => break,
            '}' => match parent {
                Some(block_index) => parent = directives[block_index].parent,
                None => bail!("line {line}: unmatched `}}`"),
            },
            '"' | '\'' => words.push(scanner.scan_quoted_token(character)?),
            _ if character.is_whitespace() => {}
            _ => words.push(scanner.scan_unquoted_token(character)),
        }
    }
    match parent {
        _ if !words.is_empty() => bail!("line {line}: the directive does not end in `;`"),
        Some(block_index) => {
            bail!("line {}: this block is never closed", directives[block_index].line)
        }
        None => Ok(directives),
    }
}
