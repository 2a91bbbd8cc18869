//! The `[style]` table of an experiment file, and the resolution of a chart's series styles.

use std::collections::BTreeMap;

use super::colours::{Colour, Theme};
use super::series_style::{MARKER_COUNT, PALETTE, SeriesStyle, compute_shade};
use crate::util::error::{Result, invalid};

/// The minimum `Colour::distance` at which two colours are distinguishable.
const MIN_COLOUR_DISTANCE: f64 = 75.0;

/// The maximum number of schemes that get distinct colours if the colours do not identify them.
const MAX_DECORATIVE_COLOURS: usize = 6;

/// Fallback colours, used if no `PALETTE` colour is `MIN_COLOUR_DISTANCE` from all used colours.
const EXTRA_COLOURS: [Colour; 9] = [
    Colour::new(0xe8112d, 0xff3040),
    Colour::new(0xc01fd0, 0xe24df0),
    Colour::new(0x5fb800, 0x7be02a),
    Colour::new(0x7b52ff, 0x5a55f5),
    Colour::new(0x74400f, 0xb07848),
    Colour::new(0x00bfc4, 0x19f0f0),
    Colour::new(0xff3d94, 0xff66b8),
    Colour::new(0x06404f, 0x2c8494),
    Colour::new(0xff8a66, 0xffa27a),
];

/// The user's theme and colour overrides.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartStyle {
    /// If `None`, chart files use the light theme, and HTML follows the browser's preference.
    pub theme: Option<Theme>,
    /// Colour overrides, keyed by scheme name, series label or bar label.
    #[serde(default, alias = "colours", skip_serializing_if = "BTreeMap::is_empty")]
    pub colors: BTreeMap<String, HexColour>,
}

/// A colour parsed from `#rgb` or `#rrggbb`. Stored as an integer to prevent CSS injection.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HexColour(u32);

impl TryFrom<String> for HexColour {
    type Error = crate::Error;

    fn try_from(text: String) -> Result<Self> {
        let syntax_error =
            || invalid!("`{text}` is not a colour; write it as \"#0b5fff\" or \"#05f\"");
        let digits = text.strip_prefix('#').filter(|digits| matches!(digits.len(), 3 | 6));
        let digits = digits.ok_or_else(syntax_error)?;
        let mut rgb = 0;
        for digit in digits.chars() {
            let value = digit.to_digit(16).ok_or_else(syntax_error)?;
            rgb = if digits.len() == 3 { rgb * 256 + value * 17 } else { rgb * 16 + value };
        }
        Ok(Self(rgb))
    }
}

impl From<HexColour> for String {
    fn from(colour: HexColour) -> Self {
        format!("#{:06x}", colour.0)
    }
}

/// A series, bar or ring node whose style is to be resolved.
pub(super) struct StyledElement<'a> {
    pub label: &'a str,
    pub style: &'a mut SeriesStyle,
}

/// Elements that share one style.
struct StyleGroup<'a> {
    label: &'a str,
    initial_style: SeriesStyle,
    resolved_style: Option<SeriesStyle>,
}

impl ChartStyle {
    fn get_override(&self, name: &str) -> Option<Colour> {
        Some(Colour::from_override(self.colors.get(name)?.0, self.theme.unwrap_or_default()))
    }

    /// Applies the overrides in `self.colors` to `elements`, and reassigns other colours that are
    /// within `MIN_COLOUR_DISTANCE` of a used one. If `unique_per_label`, as for a chart with a
    /// legend, each label gets a distinct style.
    pub(super) fn resolve_styles(&self, elements: Vec<StyledElement>, unique_per_label: bool) {
        let needs_distinct_style =
            |element: &StyledElement| unique_per_label || self.colors.contains_key(element.label);
        let mut groups: Vec<StyleGroup> = Vec::new();
        let mut members = Vec::new();
        for element in elements {
            let label = if needs_distinct_style(&element) { element.label } else { "" };
            let initial_style = *element.style;
            let group_index = groups
                .iter()
                .position(|group| group.label == label && group.initial_style == initial_style);
            members.push((group_index.unwrap_or(groups.len()), element.style));
            if group_index.is_none() {
                groups.push(StyleGroup { label, initial_style, resolved_style: None });
            }
        }
        // Sorting by `precedence` resolves a conflict between schemes identically in every chart.
        let mut group_order: Vec<usize> = (0..groups.len()).collect();
        group_order.sort_by_key(|&index| groups[index].initial_style.precedence());

        let mut used_styles: Vec<SeriesStyle> = Vec::new();
        let mut seen_schemes: Vec<&str> = Vec::new();
        for &index in &group_order {
            let group = &mut groups[index];
            let scheme = group.initial_style.scheme.unwrap_or_default();
            let mut override_colour = self.get_override(group.label);
            if override_colour.is_none() {
                let repeat_count =
                    seen_schemes.iter().filter(|&&seen_scheme| seen_scheme == scheme).count();
                override_colour = match (self.get_override(scheme), repeat_count) {
                    (colour, 0) => colour,
                    (Some(colour), 1) => compute_shade(colour, 1)
                        .filter(|&shade| shade.distance(colour) >= MIN_COLOUR_DISTANCE),
                    _ => None,
                };
                seen_schemes.push(scheme);
            }
            if let Some(colour) = override_colour {
                let style = assign_least_used_marker(
                    SeriesStyle { colour, ..group.initial_style },
                    &used_styles,
                );
                group.resolved_style = Some(style);
                used_styles.push(style);
            }
        }
        // A bar or a panel is identified by its label, so many colours would only distract.
        let is_decorative =
            |group: &StyleGroup| group.label.is_empty() && group.initial_style.scheme.is_some();
        let decorative_count = groups.iter().filter(|group| is_decorative(group)).count();
        let shared_style = assign_distinct_colour(SeriesStyle::from_index(0), &used_styles);
        for &index in &group_order {
            if decorative_count > MAX_DECORATIVE_COLOURS && is_decorative(&groups[index]) {
                groups[index].resolved_style.get_or_insert(shared_style);
            } else if groups[index].resolved_style.is_none() {
                let style = assign_least_used_marker(
                    assign_distinct_colour(groups[index].initial_style, &used_styles),
                    &used_styles,
                );
                groups[index].resolved_style = Some(style);
                used_styles.push(style);
            }
        }
        for (index, style) in members {
            *style = groups[index].resolved_style.unwrap_or(*style);
        }
    }
}

fn assign_distinct_colour(style: SeriesStyle, used_styles: &[SeriesStyle]) -> SeriesStyle {
    let compute_min_distance = |colour: Colour| {
        used_styles
            .iter()
            .map(|used_style| used_style.colour.distance(colour))
            .fold(f64::INFINITY, f64::min)
    };
    if compute_min_distance(style.colour) >= MIN_COLOUR_DISTANCE {
        return style;
    }
    let mut best_colour = style.colour;
    let list_shades = |shade_index| {
        PALETTE.into_iter().filter_map(|colour| compute_shade(colour, shade_index)).collect()
    };
    // Stop after the first set of `candidates` with a colour at least `MIN_COLOUR_DISTANCE` away.
    for candidates in [PALETTE.to_vec(), EXTRA_COLOURS.to_vec(), list_shades(1), list_shades(2)] {
        for colour in candidates {
            if compute_min_distance(colour) > compute_min_distance(best_colour) {
                best_colour = colour;
            }
        }
        if compute_min_distance(best_colour) >= MIN_COLOUR_DISTANCE {
            break;
        }
    }
    SeriesStyle { colour: best_colour, ..style }
}

/// Returns `style` with the marker that is least frequent in `used_styles`, preferring
/// `style.marker` on a tie.
fn assign_least_used_marker(style: SeriesStyle, used_styles: &[SeriesStyle]) -> SeriesStyle {
    let Some(current_marker) = style.marker else { return style };
    let count_uses = |marker: &usize| {
        used_styles.iter().filter(|used_style| used_style.marker == Some(*marker)).count()
    };
    let marker = (0..MARKER_COUNT)
        .map(|offset| (current_marker + offset) % MARKER_COUNT)
        .min_by_key(count_uses);
    SeriesStyle { marker, ..style }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve_scheme_styles(style_toml: &str, schemes: &[&str]) -> Vec<SeriesStyle> {
        let mut styles: Vec<_> =
            schemes.iter().map(|name| SeriesStyle::from_scheme(name, false)).collect();
        let elements =
            schemes.iter().zip(&mut styles).map(|(label, style)| StyledElement { label, style });
        toml::from_str::<ChartStyle>(style_toml).unwrap().resolve_styles(elements.collect(), true);
        styles
    }

    #[test]
    fn scheme_colours_are_distinct_pairwise_and_in_one_chart() {
        let schemes: Vec<_> = crate::catalog::entries().map(|entry| entry.name).collect();
        let combined_styles = resolve_scheme_styles("", &schemes);
        for second_index in 0..schemes.len() {
            for first_index in 0..second_index {
                let pair =
                    resolve_scheme_styles("", &[schemes[first_index], schemes[second_index]]);
                assert!(pair[0].colour.distance(pair[1].colour) >= MIN_COLOUR_DISTANCE, "{pair:?}");
                assert_ne!(pair[0].marker, pair[1].marker);
                assert!(
                    combined_styles[first_index]
                        .colour
                        .distance(combined_styles[second_index].colour)
                        > 40.0
                );
            }
        }
    }

    #[test]
    fn colour_override_is_exact_and_reassigns_conflicts() {
        let modulo_hex = SeriesStyle::from_scheme("modulo", false).colour.to_hex(Theme::Light);
        let styles =
            resolve_scheme_styles(&format!("colors.jump = '{modulo_hex}'"), &["modulo", "jump"]);
        assert_eq!(styles[1].colour.to_hex(Theme::Light), modulo_hex);
        assert!(styles[0].colour.distance(styles[1].colour) >= MIN_COLOUR_DISTANCE);
    }

    #[test]
    fn hex_colour_rejects_other_syntax() {
        let parse_colour = |text: &str| HexColour::try_from(text.to_owned()).map(String::from).ok();
        assert_eq!(parse_colour("#05F").unwrap(), "#0055ff");
        for text in ["red", "0b5fff", "#12345", "#+12345", "#ééé", "#000;}", ""] {
            assert_eq!(parse_colour(text), None, "{text}");
        }
    }
}
