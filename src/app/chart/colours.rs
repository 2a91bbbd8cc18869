//! Colours. Each has a light and a dark theme value, so that one layout serves both themes.

use plotters::style::RGBColor;

/// A light or dark colour theme.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Theme {
    #[default]
    Light,
    Dark,
}

impl Theme {
    /// Returns the name used in flags, experiment files and CSS.
    pub fn name(self) -> &'static str {
        match self {
            Self::Light => "light",
            Self::Dark => "dark",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Colour {
    light: RGBColor,
    dark: RGBColor,
}

pub(super) const FOREGROUND: Colour = Colour::new(0x1f2328, 0xe6edf3);
pub(super) const MUTED: Colour = Colour::new(0x57606a, 0xa5afba);
pub(super) const AXIS_LINE: Colour = Colour::new(0x9aa1a9, 0x747d88);
pub(super) const GRID: Colour = Colour::new(0xe6e8eb, 0x2d333b);
pub(super) const BACKGROUND: Colour = Colour::new(0xffffff, 0x14181d);

const fn unpack_rgb(packed_rgb: u32) -> RGBColor {
    let [_, red, green, blue] = packed_rgb.to_be_bytes();
    RGBColor(red, green, blue)
}

/// Returns the luma, from 0 for black to 1 for white.
fn compute_luma(RGBColor(red, green, blue): RGBColor) -> f64 {
    (0.299 * f64::from(red) + 0.587 * f64::from(green) + 0.114 * f64::from(blue)) / 255.0
}

fn mix_rgb(from: RGBColor, to: RGBColor, fraction: f64) -> RGBColor {
    let mix_channel = |from: u8, to: u8| {
        (f64::from(from) + fraction * (f64::from(to) - f64::from(from))).round() as u8
    };
    RGBColor(mix_channel(from.0, to.0), mix_channel(from.1, to.1), mix_channel(from.2, to.2))
}

impl Colour {
    pub const fn new(light: u32, dark: u32) -> Self {
        Self { light: unpack_rgb(light), dark: unpack_rgb(dark) }
    }

    /// Converts the override `packed_rgb`, used unchanged in `theme`. In the other theme it
    /// is blended with `FOREGROUND` if its luma is below 0.3 (dark theme) or above 0.75 (light).
    pub fn from_override(packed_rgb: u32, theme: Theme) -> Self {
        let mut colour = Self::new(packed_rgb, packed_rgb);
        match theme {
            Theme::Light if compute_luma(colour.dark) < 0.3 => {
                colour.dark = mix_rgb(colour.dark, FOREGROUND.dark, 0.45)
            }
            Theme::Dark if compute_luma(colour.light) > 0.75 => {
                colour.light = mix_rgb(colour.light, FOREGROUND.light, 0.4)
            }
            _ => {}
        }
        colour
    }

    pub fn to_rgb(self, theme: Theme) -> RGBColor {
        match theme {
            Theme::Light => self.light,
            Theme::Dark => self.dark,
        }
    }

    /// Formats the colour as `#RRGGBB`, for SVG and CSS.
    pub fn to_hex(self, theme: Theme) -> String {
        let RGBColor(red, green, blue) = self.to_rgb(theme);
        format!("#{red:02X}{green:02X}{blue:02X}")
    }

    /// Returns the weighted RGB distance to `other`, minimized over both themes, from 0 to 765.
    pub fn distance(self, other: Self) -> f64 {
        let compute_rgb_distance = |a: RGBColor, b: RGBColor| {
            let square_difference = |a: u8, b: u8| f64::from(a.abs_diff(b)).powi(2);
            (3.0 * square_difference(a.0, b.0)
                + 4.0 * square_difference(a.1, b.1)
                + 2.0 * square_difference(a.2, b.2))
            .sqrt()
        };
        compute_rgb_distance(self.light, other.light)
            .min(compute_rgb_distance(self.dark, other.dark))
    }
}

pub(super) fn blend_colours(from: Colour, to: Colour, fraction: f64) -> Colour {
    Colour {
        light: mix_rgb(from.light, to.light, fraction),
        dark: mix_rgb(from.dark, to.dark, fraction),
    }
}
