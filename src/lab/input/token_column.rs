//! Parses the `tokens` column of a node table.

use foldhash::{HashMap, HashMapExt};

use crate::hashing::cluster::Node;
use crate::hashing::hash::low_bits_mask;
use crate::hashing::scheme::Spec;
use crate::util::error::{Result, bail};

/// The name of the scheme whose tokens are unsigned.
pub(crate) const TOKENS_SCHEME: &str = "tokens";
/// The default value of the `bits` option of `TOKENS_SCHEME`.
pub(crate) const DEFAULT_TOKEN_BITS: &str = "32";
/// A ring width is rejected if uniformly distributed tokens would all fit in the observed bit width
/// with a probability below `2^-IMPLAUSIBLE_BITS`.
const IMPLAUSIBLE_BITS: usize = 16;

/// The range of the tokens in a table, which depends on the scheme. Tokens are stored as `i64` bit
/// patterns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TokenFormat {
    /// Signed 64-bit decimal integers, as in Cassandra.
    Signed,
    /// Decimal or hexadecimal integers below `2^bits`.
    Unsigned { bits: u32, is_explicit: bool },
    /// Either format, for a scheme that does not use the column.
    Unused,
}

impl TokenFormat {
    /// Returns the token format for `scheme`, or Cassandra's (`Signed`) if `scheme` is `None`.
    pub fn from_scheme(scheme: Option<&Spec>) -> Self {
        match scheme {
            Some(spec) if spec.name == TOKENS_SCHEME => {
                let bits = spec.option("bits").unwrap_or(DEFAULT_TOKEN_BITS).trim().parse();
                // The scheme itself reports an invalid `bits`.
                let bits = bits.ok().filter(|bits| (1..=64).contains(bits)).unwrap_or(64);
                Self::Unsigned { bits, is_explicit: spec.option("bits").is_some() }
            }
            Some(spec) if spec.name != "cassandra" => Self::Unused,
            _ => Self::Signed,
        }
    }

    /// Parses the tokens in `cell`, which are separated by whitespace or commas.
    pub fn parse_cell(self, cell: &str) -> Result<Vec<i64>> {
        self.check_no_digit_grouping(cell)?;
        cell.split(|character: char| character == ',' || character.is_whitespace())
            .filter(|text| !text.is_empty())
            .map(|text| self.parse_token(text))
            .collect()
    }

    /// Fails if `cell` has a number with thousands separators, which would be split into tokens.
    fn check_no_digit_grouping(self, cell: &str) -> Result<()> {
        let max_token = match self {
            Self::Unsigned { bits, .. } => low_bits_mask(bits),
            Self::Signed => u64::MAX,
            Self::Unused => return Ok(()),
        };
        let is_grouped_number = |text: &str, separators: &[char]| {
            let digits = text.trim_start_matches('-');
            // The first group has 1 to 3 bytes, which rules out most tokens without splitting them.
            let has_short_first_group = (1..=3)
                .any(|len| digits.get(len..).is_some_and(|rest| rest.starts_with(separators)));
            if !has_short_first_group {
                return false;
            }
            let groups: Vec<_> = digits.split(separators).collect();
            !groups[0].is_empty()
                && groups[1..].iter().all(|group| group.len() == 3)
                && groups.concat().parse::<u64>().is_ok_and(|number| number <= max_token)
        };
        // A space is also a token delimiter, so treat it as a thousands separator only if `cell`
        // has a group with a leading zero.
        let is_space_grouped = is_grouped_number(cell, &[' ']) && cell.contains(" 0");
        let grouped_number = cell
            .split([' ', '\n'])
            .find(|word| is_grouped_number(word, &[',', '\u{a0}', '\u{202f}']))
            .or(is_space_grouped.then_some(cell));
        if let Some(number) = grouped_number {
            bail!(
                "`{number}` could be one token with thousands separators, or several tokens; write tokens without separators, with a space between them"
            );
        }
        Ok(())
    }

    fn parse_token(self, text: &str) -> Result<i64> {
        // Data frame libraries export 7 as the float `7.0`, which loses precision above 15 digits.
        let text = text.strip_suffix(".0").filter(|digits| digits.len() <= 15).unwrap_or(text);
        let hex_digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
        let unsigned_token = match hex_digits {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        };
        match (self, text.parse::<i64>().ok(), unsigned_token) {
            (Self::Signed | Self::Unused, Some(token), _) => Ok(token),
            (Self::Unused, _, Some(token)) => Ok(token as i64),
            (Self::Unsigned { bits, .. }, _, Some(token)) if token <= low_bits_mask(bits) => {
                Ok(token as i64)
            }
            (Self::Unsigned { bits, .. }, _, Some(_)) => bail!(
                "the token `{text}` is out of range for `bits={bits}`, whose maximum is {}; correct it, or set `bits` to the ring's width",
                low_bits_mask(bits)
            ),
            (Self::Unsigned { bits, .. }, Some(_), None) => bail!(
                "the token `{text}` is negative, and `tokens` takes unsigned ones; add 2^{bits} to it, or pass --scheme cassandra"
            ),
            (Self::Signed, None, Some(_)) => bail!(
                "the token `{text}` is not a signed 64-bit decimal, as Cassandra's are; for another ring, pass --scheme tokens:bits=N with its width"
            ),
            _ if text.contains("E+") => bail!(
                "the token `{text}` was rounded by a spreadsheet; format the column as text and export it again"
            ),
            _ => bail!("the token `{text}` is not a decimal or 0x integer of at most 64 bits"),
        }
    }

    /// Validates the tokens of `nodes`, which are paired with their line numbers.
    pub fn check_ring(self, nodes: &[(usize, Node)]) -> Result<()> {
        if self == Self::Unused {
            return Ok(());
        }
        let token_count = nodes.iter().map(|(_, node)| node.native().tokens.len()).sum();
        let mut lines_by_token = HashMap::with_capacity(token_count);
        for (line_number, node) in nodes {
            for &token in &node.native().tokens {
                if let Some(first_line) = lines_by_token.insert(token, line_number) {
                    let token =
                        if self == Self::Signed { token.into() } else { i128::from(token as u64) };
                    bail!(
                        "line {line_number}: the token {token} is listed twice, first on line {first_line}; tokens must be unique"
                    );
                }
            }
        }
        if lines_by_token.is_empty() {
            return Ok(());
        }
        if self != Self::Signed
            && let Some((line_number, node)) =
                nodes.iter().find(|(_, node)| node.is_live() && node.native().tokens.is_empty())
        {
            bail!(
                "line {line_number}: `{}` has no tokens; list them, or delete the row",
                node.name
            );
        }
        self.check_width(&lines_by_token.into_keys().collect::<Vec<_>>())
    }

    /// Fails if the unused high bits of all `tokens` total more than `IMPLAUSIBLE_BITS`. They then
    /// come from a narrower ring, and the first token would own nearly all positions.
    fn check_width(self, tokens: &[i64]) -> Result<()> {
        let has_negative_tokens = self == Self::Signed && tokens.iter().any(|&token| token < 0);
        let count_bits = |&token: &i64| match has_negative_tokens {
            true => 65 - (if token < 0 { !token } else { token }).leading_zeros(),
            false => 64 - token.leading_zeros(),
        };
        let width = tokens.iter().map(count_bits).max().unwrap_or(0).max(1);
        let is_implausible = |bits: u32| {
            tokens.len() > 1 && (bits - width) as usize * tokens.len() > IMPLAUSIBLE_BITS
        };
        match self {
            Self::Signed if is_implausible(64) => {
                let bits = if width <= 32 && width > 24 { 32 } else { width };
                let conversion = match has_negative_tokens {
                    true => format!("add 2^{bits} to each negative token, and "),
                    false => String::new(),
                };
                bail!(
                    "all tokens fit in {bits} bits, so they are not Cassandra's, which span 64; {conversion}pass --scheme tokens:bits={bits}"
                )
            }
            Self::Unsigned { bits, is_explicit: false } if is_implausible(bits) => bail!(
                "all tokens fit in {width} bits, but `bits` defaults to {bits}; state the ring's width, as in --scheme tokens:bits={width}"
            ),
            _ => Ok(()),
        }
    }
}
