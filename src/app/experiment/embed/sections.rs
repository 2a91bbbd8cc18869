//! Extracts the sections, tables and charts of a stored `report.md`.

use std::path::{Component, Path};

use crate::app::escape::{escape_markdown, escape_url_segment};
use crate::app::experiment::directory::MARKDOWN_REPORT;
use crate::lab::input::file::read_text;
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::format::format_list;
use crate::util::parse::unknown_name_error;

/// A part of a report that can be embedded.
struct Section {
    /// The section's Markdown-escaped lookup names. Error messages show `names[0]`.
    names: Vec<String>,
    markdown: String,
}

pub(super) struct StoredReport {
    experiment: String,
    sections: Vec<Section>,
}

/// Returns the relative URL of `directory` from `base`, with a trailing slash unless it is empty.
fn build_link_prefix(directory: &Path, base: &Path) -> Result<String> {
    let directory = directory.canonicalize().at(directory.display())?;
    let path = pathdiff::diff_paths(&directory, base).filter(|path| path.is_relative());
    let path =
        path.ok_or_else(|| invalid!("there is no relative path to {}", directory.display()))?;
    let encode =
        |component: Component| escape_url_segment(&component.as_os_str().to_string_lossy()) + "/";
    Ok(path.components().map(encode).collect())
}

/// Parses the image `![title](stem.svg)`, and prepends `link_prefix` to its URL.
fn parse_chart(line: &str, link_prefix: &str) -> Option<Section> {
    let (title, stem) = line.strip_prefix("![")?.strip_suffix(".svg)")?.rsplit_once("](")?;
    Some(Section {
        names: vec![escape_markdown(stem), escape_markdown(&format!("{stem}.svg")), title.into()],
        markdown: format!("![{title}]({link_prefix}{stem}.svg)"),
    })
}

fn parse_sections(report: &str, link_prefix: &str) -> Vec<Section> {
    let mut sections = Vec::new();
    let mut parts = report.split("\n## ");
    let introduction = parts.next().and_then(|part| part.split_once('\n'));
    if let Some((_, answer)) = introduction.filter(|(_, text)| !text.trim().is_empty()) {
        let names = vec!["Answer".into(), "Author's note".into()];
        sections.push(Section { names, markdown: answer.trim().into() });
    }
    let mut table_count = 0;
    for (heading, body) in parts.filter_map(|part| part.split_once('\n')) {
        let mut section = Section { names: vec![heading.into()], markdown: body.trim().into() };
        if section.markdown.starts_with('|') {
            table_count += 1;
            // A marker that gives only the number has no caption of its own.
            let markdown = format!("{}\n\n*{heading}*", section.markdown);
            sections.push(Section { names: vec![format!("Table {table_count}")], markdown });
        } else if heading == "Findings" {
            // The description follows the list, under the same heading.
            section.markdown.truncate(section.markdown.find("\n\n").unwrap_or(usize::MAX));
        } else if heading == "Charts" {
            let charts: Vec<_> =
                body.lines().filter_map(|line| parse_chart(line, link_prefix)).collect();
            let images: Vec<_> = charts.iter().map(|chart| &*chart.markdown).collect();
            section.markdown = images.join("\n\n");
            sections.extend(charts.into_iter().flat_map(add_png_variant));
        }
        sections.push(section);
    }
    sections
}

/// Returns `chart`, and a section named `STEM.png` that links to its PNG file.
fn add_png_variant(chart: Section) -> [Section; 2] {
    let link_start = chart.markdown.trim_end_matches(".svg)");
    let names = vec![format!("{}.png", chart.names[0])];
    let png = Section { names, markdown: format!("{link_start}.png)") };
    [chart, png]
}

impl StoredReport {
    /// Reads the report of `experiment` in `results`, with links relative to `base`.
    pub fn read(results: &Path, experiment: &str, base: &Path) -> Result<Self> {
        let directory = results.join(experiment);
        if !directory.join(MARKDOWN_REPORT).is_file() {
            let entries = results.read_dir().into_iter().flatten().flatten();
            let mut names: Vec<_> = entries
                .filter(|entry| entry.path().join(MARKDOWN_REPORT).is_file())
                .map(|entry| entry.file_name().to_string_lossy().into_owned())
                .collect();
            if names.is_empty() {
                bail!(
                    "`{}` has no result `{experiment}`; use `ringlab run` first, or give --results",
                    results.display()
                );
            }
            names.sort();
            let error = unknown_name_error("result", experiment, names.iter().map(String::as_str));
            return Err(error.at(format_args!("in `{}`", results.display())));
        }
        let report = read_text(&directory.join(MARKDOWN_REPORT))?.replace("\r\n", "\n");
        let sections = parse_sections(&report, &build_link_prefix(&directory, base)?);
        Ok(Self { experiment: experiment.into(), sections })
    }

    /// Returns the section that matches `name`, trying an exact match, a case-insensitive match
    /// and a unique prefix match, in that order.
    pub fn find_section(&self, name: &str) -> Result<String> {
        let escaped_name = escape_markdown(name);
        let lowercase_name = escaped_name.to_lowercase();
        let matchers: [&dyn Fn(&String) -> bool; 3] = [
            &|candidate| *candidate == escaped_name || candidate == name,
            &|candidate| candidate.to_lowercase() == lowercase_name,
            &|candidate| {
                let candidate = candidate.to_lowercase();
                let rest = candidate.strip_prefix(&lowercase_name);
                rest.is_some_and(|rest| rest.starts_with([' ', ',', ':']))
            },
        ];
        let list_names = |sections: Vec<&Section>| {
            let names = sections.into_iter().map(|section| format!("`{}`", section.names[0]));
            format_list(names.filter(|name| !name.ends_with(".png`")), usize::MAX)
        };
        for is_match in matchers {
            let sections = self.sections.iter();
            let matches: Vec<_> =
                sections.filter(|section| section.names.iter().any(is_match)).collect();
            match matches[..] {
                [] => {}
                [section] => return Ok(section.markdown.clone()),
                _ => bail!("`{name}` is ambiguous; use one of {}", list_names(matches)),
            }
        }
        bail!(
            "the report of {} has no section, table or chart `{name}`; it has {}",
            self.experiment,
            list_names(self.sections.iter().collect())
        )
    }
}
