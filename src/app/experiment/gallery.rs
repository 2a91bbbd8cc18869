//! The Markdown and HTML index pages of a directory of results.

use std::path::Path;

use super::directory::{HTML_REPORT, MANIFEST, MARKDOWN_REPORT};
use super::manifest::Manifest;
use super::results::build_text_file;
use super::{OutputDirectory, OutputFile};
use crate::app::escape::{escape_control_chars, escape_markdown, escape_url_segment};
use crate::app::output::html::{self, GalleryEntry};
use crate::util::error::{ErrorContext, Result};

const MARKDOWN_PAGE: &str = "README.md";
const HTML_PAGE: &str = "gallery.html";
const GALLERY_MANIFEST: &str = "gallery.manifest.json";

/// The index pages of one output directory.
pub struct Gallery(OutputDirectory);

impl Gallery {
    /// Checks that a gallery can be written to `path`.
    pub fn check(path: &Path, force: bool) -> Result<Self> {
        let directory = OutputDirectory::open(path, &[GALLERY_MANIFEST], force)?;
        directory.check_writable(&[MARKDOWN_PAGE.into(), HTML_PAGE.into()], |_| false, &[])?;
        Ok(Self(directory))
    }

    /// Returns the gallery in the parent of `result_directory`, if it exists and is writable.
    pub fn find_in_parent(result_directory: &Path) -> Option<Self> {
        let parent = result_directory.canonicalize().ok()?.parent()?.to_owned();
        parent.join(GALLERY_MANIFEST).is_file().then(|| Self::check(&parent, false).ok()).flatten()
    }

    /// Regenerates the gallery from the result directories that currently exist.
    pub fn write(&self) -> Result<()> {
        self.0.commit(&Self::build_pages(self.0.path())?, |_| false, None)
    }

    /// Returns the gallery files in `path` that `write` would change. Writes nothing.
    pub fn find_stale_files(path: &Path) -> Result<Vec<String>> {
        let directory = OutputDirectory::open_read_only(path, &[GALLERY_MANIFEST]);
        directory.find_stale_files(&Self::build_pages(path)?, None)
    }

    fn build_pages(path: &Path) -> Result<[OutputFile<'static>; 2]> {
        let mut names: Vec<_> = path
            .read_dir()
            .at(path.display())?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect();
        names.sort();
        let mut markdown = String::from(
            "# Results\n\nWritten by `ringlab run`. Each directory has a report, its charts as SVG and PNG, and its data as CSV.\n",
        );
        let mut entries = Vec::new();
        for name in names {
            let Ok(Manifest { about: Some(metadata), files, .. }) =
                Manifest::read(&path.join(&name).join(MANIFEST))
            else {
                continue;
            };
            let title = escape_markdown(&metadata.title);
            let encoded_name = escape_url_segment(&name);
            let chart = metadata
                .chart
                .map(|chart| format!("{encoded_name}/{}.svg", escape_url_segment(&chart)));
            markdown += &format!(
                "\n## [{title}]({encoded_name}/{MARKDOWN_REPORT})\n\n{}\n",
                escape_markdown(&metadata.finding)
            );
            markdown.extend(chart.as_ref().map(|chart| format!("\n![{title}]({chart})\n")));
            // A result in an older format has no `HTML_REPORT` until `ringlab plot` regenerates it.
            let report =
                if files.contains_key(HTML_REPORT) { HTML_REPORT } else { MARKDOWN_REPORT };
            entries.push(GalleryEntry {
                title: escape_control_chars(&metadata.title).into(),
                finding: escape_control_chars(&metadata.finding).into(),
                report_url: format!("{encoded_name}/{report}"),
                chart_url: chart,
            });
        }
        Ok([
            build_text_file(MARKDOWN_PAGE, markdown),
            build_text_file(HTML_PAGE, html::render_gallery(&entries)?),
        ])
    }
}
