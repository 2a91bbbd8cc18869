//! HTML pages for reports and galleries. All interpolated text must pass through `escape_html`,
//! except the SVG, which plotters has already escaped.

use std::fmt::{self, Write};

use super::TIMINGS_PREFIX;
use super::document::{ReportDocument, split_paragraphs};
use super::findings::build_list_items;
use super::summary::{MAX_MARKDOWN_ROWS, TextColumn, TextTable};
use crate::app::chart::{Figure, InlineChart, Theme};
use crate::app::escape::{escape_control_chars, escape_html};
use crate::util::error::{ErrorContext, Result};
use crate::util::format::number;

const ERROR_CONTEXT: &str = "cannot render an HTML page";
const STYLE_SHEET: &str = include_str!("page.css");
const REPORT_SCRIPT: &str = include_str!("report.js");

/// One result in a gallery.
#[derive(Clone, Debug)]
pub struct GalleryEntry {
    pub title: String,
    pub finding: String,
    /// The relative URL of the report.
    pub report_url: String,
    /// The relative URL of the report's first chart.
    pub chart_url: Option<String>,
}

/// Accumulates the page-specific CSS rules and the content of `<main>`.
#[derive(Default)]
struct PageBuilder {
    css: String,
    body: String,
}

/// Escapes control characters, then HTML metacharacters.
fn escape_text(text: &str) -> String {
    escape_html(&escape_control_chars(text))
}

impl PageBuilder {
    /// Returns the complete page. `csp_directives` extends its Content Security Policy.
    fn into_html(self, title: &str, theme: Option<Theme>, csp_directives: &str) -> String {
        let Self { css, body } = self;
        let (title, theme) = (escape_text(title), theme.map_or("auto", Theme::name));
        format!(
            r#"<!DOCTYPE html>
<html lang="en" class="{theme}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; {csp_directives}">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>
{STYLE_SHEET}
{css}</style>
</head>
<body>
<main>
<h1>{title}</h1>

{body}</main>
</body>
</html>"#
        )
    }

    fn write_report(
        &mut self,
        document: &ReportDocument,
        charts: &[(&Figure, [InlineChart; 2])],
        notes: &[String],
    ) -> fmt::Result {
        for (index, paragraph) in split_paragraphs(document.answer.as_deref()).iter().enumerate() {
            let label = if index == 0 { "<strong>Author's note:</strong> " } else { "" };
            writeln!(self.body, r#"<p class="answer">{label}{}</p>"#, escape_text(paragraph))?;
        }
        self.write_list("Findings", &document.summary.findings)?;
        for paragraph in split_paragraphs(document.description) {
            writeln!(self.body, "<p>{}</p>", escape_text(&paragraph))?;
        }
        for (index, (figure, layouts)) in charts.iter().enumerate() {
            self.write_figure(index, figure, layouts)?;
        }
        for (index, table) in document.summary.iter_report_tables().enumerate() {
            self.write_table(index, table)?;
        }
        if !notes.is_empty() {
            self.write_list("Notes", notes)?;
        }
        if let Some(reproduction) = &document.reproduction {
            writeln!(
                self.body,
                "<h2>Reproduce</h2>\n<p>{}, <code>{}</code> {}:</p>\n<pre>{}</pre>",
                escape_html(&reproduction.prefix),
                escape_html(&reproduction.rerun_command),
                escape_html(reproduction.suffix),
                escape_html(&reproduction.command),
            )?;
        }
        writeln!(self.body, r#"<div id="tip" role="status" hidden></div>"#)?;
        writeln!(self.body, "<script>\n{REPORT_SCRIPT}</script>")
    }

    fn write_list(&mut self, heading: &str, items: &[String]) -> fmt::Result {
        writeln!(self.body, "<h2>{}</h2>\n<ul>", escape_text(heading))?;
        let items = build_list_items(items);
        for (index, item) in items.iter().enumerate() {
            let next_depth = items.get(index + 1).map_or(0, |next| next.depth);
            let closing_tags = match item.depth.checked_sub(next_depth) {
                Some(levels) => format!("</li>{}", "</ul></li>".repeat(levels)),
                None => "<ul>".into(),
            };
            writeln!(self.body, "<li>{}{closing_tags}", escape_text(&item.text))?;
        }
        writeln!(self.body, "</ul>")
    }

    /// Writes a chart's desktop and mobile `layouts`. A media query displays one of them.
    fn write_figure(
        &mut self,
        index: usize,
        figure: &Figure,
        layouts: &[InlineChart; 2],
    ) -> fmt::Result {
        let Self { css, body } = self;
        let title = escape_text(&figure.title);
        writeln!(body, r#"<figure data-name="{}">"#, escape_html(&figure.name))?;
        for (layout_index, (layout, class)) in layouts.iter().zip(["wide", "narrow"]).enumerate() {
            let id = format!("chart{index}-{layout_index}");
            writeln!(css, "#{id} {{ max-width: {}px }}", layout.width * 5 / 4)?;
            for colour in &layout.themed_colours {
                let value = format!("light-dark({}, {})", colour.light, colour.dark);
                for property in ["fill", "stroke"] {
                    writeln!(
                        css,
                        r#"#{id} [{property}="{}"] {{ {property}: {value} }}"#,
                        colour.svg_value
                    )?;
                }
            }
            writeln!(
                body,
                r#"<div id="{id}" class="chart {class}" role="img" aria-label="{title}">"#
            )?;
            body.push_str(&layout.svg);
            writeln!(
                body,
                r#"<svg class="tips" viewBox="0 0 {} {}">"#,
                layout.width, layout.height
            )?;
            for hotspot in &layout.hotspots {
                writeln!(
                    body,
                    r#"<rect x="{}" y="{}" width="{}" height="{}"><title>{}</title></rect>"#,
                    hotspot.x,
                    hotspot.y,
                    hotspot.width,
                    hotspot.height,
                    escape_html(&hotspot.text),
                )?;
            }
            writeln!(body, "</svg>\n</div>")?;
        }
        writeln!(body, "</figure>")
    }

    fn write_table(&mut self, index: usize, table: &TextTable) -> fmt::Result {
        let Self { css, body } = self;
        let is_complete = table.rows.len() == table.total_row_count;
        let row_count = if is_complete {
            table.total_row_count
        } else {
            table.rows.len().min(MAX_MARKDOWN_ROWS)
        };
        // A table of over `MAX_MARKDOWN_ROWS` rows is collapsed, to defer its layout on page load.
        let is_collapsed = row_count > MAX_MARKDOWN_ROWS;
        let total_row_count = number(table.total_row_count as f64);
        writeln!(body, "<h2>{}</h2>", escape_text(&table.title))?;
        if is_collapsed {
            writeln!(body, "<details><summary>{total_row_count} rows</summary>")?;
        }
        writeln!(body, r#"<div class="scroll" tabindex="0">"#)?;
        // Only `is_complete` tables are sortable: a truncated one would show false extremes.
        let class = if is_complete { r#" class="sortable""# } else { "" };
        write!(body, "<table id=\"table{index}\"{class}>\n<thead><tr>")?;
        for (column_number, TextColumn { heading, is_numeric, .. }) in (1..).zip(&table.columns) {
            let class = if *is_numeric { r#" class="number""# } else { "" };
            write!(body, r#"<th scope="col"{class}>{}</th>"#, escape_text(heading))?;
            if *is_numeric {
                writeln!(
                    css,
                    "#table{index} tr > :nth-child({column_number}) {{ text-align: right }}"
                )?;
            }
        }
        writeln!(body, "</tr></thead>\n<tbody>")?;
        for row in &table.rows[..row_count] {
            body.push_str("<tr>");
            for cell in row {
                write!(body, "<td>{}", escape_text(cell))?;
            }
            body.push('\n');
        }
        writeln!(body, "</tbody>\n</table>\n</div>")?;
        if is_collapsed {
            writeln!(body, "</details>")?;
        }
        for definition in table.list_definitions(&[]) {
            writeln!(body, "<p>{}</p>", escape_text(&definition))?;
        }
        if !is_complete {
            writeln!(
                body,
                "<p>The first {row_count} of {total_row_count} rows; the CSV files have them all.</p>"
            )?;
        }
        Ok(())
    }

    fn write_gallery_entry(&mut self, entry: &GalleryEntry) -> fmt::Result {
        let (url, title) = (escape_html(&entry.report_url), escape_html(&entry.title));
        writeln!(self.body, r#"<h2><a href="{url}">{title}</a></h2>"#)?;
        writeln!(self.body, "<p>{}</p>", escape_html(&entry.finding))?;
        if let Some(chart_url) = entry.chart_url.as_deref().map(escape_html) {
            writeln!(self.body, r#"<a href="{url}"><img src="{chart_url}" alt="{title}"></a>"#)?;
        }
        Ok(())
    }
}

impl ReportDocument<'_> {
    /// Renders `report.html`, which is self-contained.
    pub fn to_html(&self) -> Result<String> {
        let mut charts = Vec::new();
        let mut notes = self.notes.to_vec();
        for figure in self.figures {
            // Charts named with `TIMINGS_PREFIX` are omitted, so that the HTML is deterministic.
            if figure.name.starts_with(TIMINGS_PREFIX) {
                notes.push(format!("Timings are in the result directory, as {}.svg.", figure.name));
            } else {
                charts.push((figure, figure.to_inline_charts()?));
            }
        }
        let mut builder = PageBuilder::default();
        builder.write_report(self, &charts, &notes).at(ERROR_CONTEXT)?;
        Ok(builder.into_html(self.title, self.theme, "script-src 'unsafe-inline'; img-src data:"))
    }
}

/// Renders the index page that links to every result in a directory.
pub fn render_gallery(entries: &[GalleryEntry]) -> Result<String> {
    let mut builder = PageBuilder::default();
    for entry in entries {
        builder.write_gallery_entry(entry).at(ERROR_CONTEXT)?;
    }
    Ok(builder.into_html("Results", None, "img-src 'self' file: data:"))
}
