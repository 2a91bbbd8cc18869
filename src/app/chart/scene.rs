//! The scene: drawing primitives in pixel coordinates, and text measurement.

use std::sync::Once;

use plotters::style::{FontDesc, FontFamily, FontStyle, register_font};

use super::colours::{Colour, FOREGROUND, MUTED};
use crate::app::escape::escape_control_chars;

/// The embedded font, followed by fallbacks of similar width for SVG viewers that lack it.
const FONT_FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";

pub(super) const MARGIN: f64 = 18.0;

/// X and y in pixels, from the top left corner.
pub(super) type PixelPoint = (f64, f64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Font {
    pub size: f64,
    is_bold: bool,
    pub colour: Colour,
}

impl Font {
    pub const TITLE: Self = Self { size: 17.0, is_bold: true, colour: FOREGROUND };
    pub const PANEL: Self = Self { size: 12.5, is_bold: true, colour: FOREGROUND };
    pub const LABEL: Self = Self { size: 12.5, is_bold: false, colour: FOREGROUND };
    pub const NOTE: Self = Self { size: 12.5, is_bold: false, colour: MUTED };
    pub const TICK: Self = Self { size: 12.0, is_bold: false, colour: MUTED };
    pub const FOOTER: Self = Self { size: 11.0, is_bold: false, colour: MUTED };

    /// Returns the plotters font descriptor, with the size multiplied by `scale`.
    pub fn to_font_desc(self, scale: f64) -> FontDesc<'static> {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            for (style, bytes) in [
                (FontStyle::Normal, dejavu::sans::regular()),
                (FontStyle::Bold, dejavu::sans::bold()),
            ] {
                assert!(
                    register_font(FONT_FAMILY, style, bytes).is_ok(),
                    "the embedded font is valid"
                );
            }
        });
        FontDesc::new(
            FontFamily::Name(FONT_FAMILY),
            self.size * scale,
            if self.is_bold { FontStyle::Bold } else { FontStyle::Normal },
        )
    }

    pub fn with_colour(self, colour: Colour) -> Self {
        Self { colour, ..self }
    }

    pub fn line_height(self) -> f64 {
        (self.size * 1.38).round()
    }

    pub fn measure_width(self, text: &str) -> f64 {
        // Plotters truncates widths to integers, so the text is measured at `SCALE` times its size.
        // Plotters' font size is the line height, which is 1.164 em for DejaVu Sans.
        const SCALE: f64 = 10.0;
        let text = escape_control_chars(text);
        let width = self.to_font_desc(SCALE * 1.164).box_size(&text).map_or(0, |size| size.0);
        // The font has no CJK glyphs, and a viewer's fallback glyphs are wider than `.notdef`.
        f64::from(width) / SCALE
            + text.chars().filter(|&character| character >= '\u{2e80}').count() as f64
                * 0.45
                * self.size
    }

    /// Truncates `text` to `width` pixels with a middle ellipsis, since names usually differ at
    /// their ends.
    pub fn truncate(self, text: &str, width: f64) -> String {
        let characters: Vec<_> = text.chars().collect();
        if characters.len() < 300 && self.measure_width(text) <= width + 0.01 {
            return text.into();
        }
        let truncate_to = |length: usize| {
            characters[..length * 2 / 5]
                .iter()
                .chain(&['…'])
                .chain(&characters[characters.len() + length * 2 / 5 - length..])
                .collect::<String>()
        };
        let lengths: Vec<_> = (0..characters.len().min(300)).collect();
        truncate_to(
            lengths
                .partition_point(|&length| self.measure_width(&truncate_to(length)) <= width)
                .saturating_sub(1),
        )
    }

    /// Wraps `text` into at most `max_lines` lines of `width` pixels. The last line is truncated.
    pub fn wrap(self, text: &str, width: f64, max_lines: usize) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split_whitespace() {
            let is_last_line = lines.len() >= max_lines;
            match lines.last_mut() {
                Some(line)
                    if is_last_line || self.measure_width(&format!("{line} {word}")) <= width =>
                {
                    line.extend([" ", word])
                }
                _ => lines.push(word.into()),
            }
        }
        lines.iter().map(|line| self.truncate(line, width)).collect()
    }
}

/// The horizontal alignment of text at its origin. Text is always centred vertically.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TextAnchor {
    Start,
    Middle,
    End,
    /// Rotated 90° counterclockwise, and aligned at its end.
    VerticalEnd,
}

/// An axis-aligned rectangle, in pixels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rect {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Rect {
    pub fn new(left: f64, top: f64, right: f64, bottom: f64) -> Self {
        Self { left, top, right, bottom }
    }

    /// Returns the bounding box of `text` drawn at `(x, y)`.
    pub fn from_text(text: &str, (x, y): PixelPoint, anchor: TextAnchor, font: Font) -> Self {
        let (width, half_height) = (font.measure_width(text), font.size / 2.0);
        match anchor {
            TextAnchor::Start => Self::new(x, y - half_height, x + width, y + half_height),
            TextAnchor::Middle => {
                Self::new(x - width / 2.0, y - half_height, x + width / 2.0, y + half_height)
            }
            TextAnchor::End => Self::new(x - width, y - half_height, x, y + half_height),
            TextAnchor::VerticalEnd => Self::new(x - half_height, y, x + half_height, y + width),
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }

    pub fn contains(self, other: Self) -> bool {
        self.left <= other.left
            && self.top <= other.top
            && self.right >= other.right
            && self.bottom >= other.bottom
    }
}

#[derive(Clone, Debug)]
pub(super) enum Mark {
    Line { points: Vec<PixelPoint>, colour: Colour, width: f64, dash: Option<(f64, f64)> },
    Polygon { points: Vec<PixelPoint>, colour: Colour, opacity: f64 },
    Rect(Rect, Colour),
    Circle(PixelPoint, f64, Colour),
    Text(String, PixelPoint, TextAnchor, Font),
}

impl Mark {
    pub fn colour(&self) -> Colour {
        match self {
            Self::Line { colour, .. } | Self::Polygon { colour, .. } => *colour,
            Self::Rect(_, colour) | Self::Circle(_, _, colour) => *colour,
            Self::Text(.., font) => font.colour,
        }
    }
}

/// A tooltip and its hover area. Only HTML output has tooltips.
pub(super) struct Tooltip {
    pub bounds: Rect,
    pub text: String,
}

/// The marks of a chart, laid out from top to bottom.
pub(super) struct Scene {
    pub width: f64,
    /// The y coordinate of the bottom of the content added so far.
    pub bottom: f64,
    pub marks: Vec<Mark>,
    pub tooltips: Vec<Tooltip>,
}

impl Scene {
    pub fn new(width: f64) -> Self {
        Self { width, bottom: MARGIN * 0.7, marks: Vec::new(), tooltips: Vec::new() }
    }

    /// Returns the width between the margins.
    pub fn inner_width(&self) -> f64 {
        self.width - 2.0 * MARGIN
    }

    pub fn add_line(
        &mut self,
        points: Vec<PixelPoint>,
        colour: Colour,
        width: f64,
        dash: Option<(f64, f64)>,
    ) {
        self.marks.push(Mark::Line { points, colour, width, dash });
    }

    pub fn add_polygon(&mut self, points: Vec<PixelPoint>, colour: Colour, opacity: f64) {
        self.marks.push(Mark::Polygon { points, colour, opacity });
    }

    pub fn add_rect(&mut self, bounds: Rect, colour: Colour) {
        self.marks.push(Mark::Rect(bounds, colour));
    }

    pub fn add_circle(&mut self, centre: PixelPoint, radius: f64, colour: Colour) {
        self.marks.push(Mark::Circle(centre, radius, colour));
    }

    pub fn add_text(&mut self, text: &str, origin: PixelPoint, anchor: TextAnchor, font: Font) {
        if !text.is_empty() {
            self.marks.push(Mark::Text(escape_control_chars(text).into(), origin, anchor, font));
        }
    }

    pub fn add_tooltip(&mut self, bounds: Rect, text: String) {
        self.tooltips.push(Tooltip { bounds, text });
    }

    /// Appends wrapped `text` at `self.bottom`, and advances `self.bottom`.
    pub fn add_paragraph(&mut self, text: &str, font: Font) {
        self.bottom = self.add_text_block(
            text,
            (MARGIN, self.bottom),
            self.inner_width(),
            TextAnchor::Start,
            font,
        );
    }

    /// Adds `text` wrapped to `width` at `(left, top)`, and returns the y coordinate of its bottom.
    pub fn add_text_block(
        &mut self,
        text: &str,
        (left, mut top): PixelPoint,
        width: f64,
        anchor: TextAnchor,
        font: Font,
    ) -> f64 {
        let x = if anchor == TextAnchor::Middle { left + width / 2.0 } else { left };
        for line in font.wrap(text, width, 10) {
            self.add_text(&line, (x, top + font.line_height() / 2.0), anchor, font);
            top += font.line_height();
        }
        top
    }

    #[cfg(feature = "_internals")]
    pub fn find_label_errors(&self) -> Vec<String> {
        let mut labels: Vec<(&String, Rect)> = Vec::new();
        let mut errors = Vec::new();
        for mark in &self.marks {
            let Mark::Text(text, origin, anchor, font) = mark else { continue };
            let bounds = Rect::from_text(text, *origin, *anchor, *font);
            if !Rect::new(0.0, 0.0, self.width, self.bottom).contains(bounds) {
                errors.push(format!("`{text}` is clipped"));
            }
            errors.extend(
                labels
                    .iter()
                    .filter(|other_label| other_label.1.overlaps(bounds))
                    .map(|other_label| format!("`{text}` overlaps `{}`", other_label.0)),
            );
            labels.push((text, bounds));
        }
        errors
    }

    /// Returns the width and height, rounded up to whole pixels.
    pub fn pixel_size(&self) -> [u32; 2] {
        [self.width, self.bottom].map(|length| length.ceil() as u32)
    }
}
