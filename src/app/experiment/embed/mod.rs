//! Copies parts of reports into the user's Markdown documents.

mod markers;
mod sections;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::markers::find_blocks;
use self::sections::StoredReport;
use super::Experiment;
use super::manifest::Manifest;
use super::results::SETTINGS_FILE;
use crate::app::interrupt::with_signals_deferred;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::format::format_list_with_and;

/// The state of one marked block of a document.
pub struct BlockStatus {
    pub line: usize,
    pub experiment: String,
    pub section: String,
    /// Whether the block's content differs from the report's.
    pub is_stale: bool,
}

/// A document whose blocks have been filled in memory.
pub struct FilledDocument {
    /// The document's path, with symbolic links resolved.
    target: PathBuf,
    contents: Vec<u8>,
    pub blocks: Vec<BlockStatus>,
}

impl FilledDocument {
    /// Reads the document at `path`, and fills its blocks from the reports in `results`.
    pub fn read(path: &Path, results: &Path) -> Result<Self> {
        if path.is_dir() {
            bail!(
                "this is a directory; give Markdown files, such as {}",
                path.join("*.md").display()
            );
        }
        let original = fs::read(path).at("cannot read it")?;
        if original.contains(&0) {
            bail!("it has NUL bytes, so it is UTF-16 or not text; save it as UTF-8");
        }
        let target = path.canonicalize().at("cannot resolve its path")?;
        let directory = target.parent().unwrap_or(&target);
        let (mut contents, mut blocks) = (Vec::new(), Vec::new());
        let mut copied_length = 0;
        for block in find_blocks(&original)? {
            let section = StoredReport::read(results, &block.experiment, directory)
                .and_then(|report| report.find_section(&block.section))
                .at_line(block.line)?;
            let content = block.format_content(&section);
            contents.extend(&original[copied_length..block.content.start]);
            contents.extend(content.as_bytes());
            copied_length = block.content.end;
            blocks.push(BlockStatus {
                line: block.line,
                is_stale: original[block.content] != *content.as_bytes(),
                experiment: block.experiment,
                section: block.section,
            });
        }
        contents.extend(&original[copied_length..]);
        Ok(Self { target, contents, blocks })
    }

    pub fn is_stale(&self) -> bool {
        self.blocks.iter().any(|block| block.is_stale)
    }

    /// Replaces the document atomically, and keeps its permissions.
    pub fn write(&self) -> Result<()> {
        with_signals_deferred(|| -> io::Result<()> {
            let metadata = self.target.metadata()?;
            if metadata.permissions().readonly() {
                return Err(io::Error::other("the file is read-only"));
            }
            let mut file =
                tempfile::NamedTempFile::new_in(self.target.parent().unwrap_or(&self.target))?;
            file.write_all(&self.contents)?;
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only a privileged process can restore another user's ownership.
                fchown(file.as_file(), None, Some(metadata.gid())).ok();
                fchown(file.as_file(), Some(metadata.uid()), None).ok();
            }
            file.as_file().set_permissions(metadata.permissions())?;
            file.as_file().sync_all()?;
            file.persist(&self.target).map(drop).map_err(|error| error.error)
        })
        .at("cannot write it")
    }
}

/// Describes how the experiment file `name` differs from the one that produced its result.
///
/// A result does not record its source path, so this searches the parent of `results` and its
/// `experiments` subdirectory. Returns `None` if the file does not differ, or may be elsewhere.
pub fn describe_outdated_result(results: &Path, name: &str) -> Option<String> {
    let (parent, directory) = (results.parent()?, results.join(name));
    let stored_settings = Manifest::read(&directory.join("manifest.json")).ok()?.about?.settings;
    let stored_experiment = Experiment::read(&directory.join(SETTINGS_FILE)).ok();
    let mut message = None;
    for source_directory in [parent.join("experiments"), parent.into()] {
        let path = source_directory.join(format!("{name}.toml"));
        let Ok(mut experiment) = Experiment::read(&path) else { continue };
        experiment.study.resolve().ok()?;
        let settings =
            experiment.with_paths_relative_to(&directory).ok()?.serialize_settings().ok()?;
        let command = experiment.study.command().name;
        let (new, old) = (&settings[command], &stored_settings[command]);
        let tables = [new, old].into_iter().filter_map(serde_json::Value::as_object);
        let mut keys: Vec<_> = tables.flat_map(|table| table.keys()).map(String::as_str).collect();
        keys.retain(|&key| new[key] != old[key]);
        if let Some(stored_experiment) = &stored_experiment {
            keys.extend(list_changed_report_keys(&experiment, stored_experiment));
        }
        if keys.is_empty() {
            return None;
        }
        keys.sort_unstable();
        keys.dedup();
        message.get_or_insert(format!(
            "{} and {} differ in {}; run that experiment again",
            path.display(),
            directory.display(),
            format_list_with_and(keys.iter().map(|key| format!("`{key}`")), 4),
        ));
    }
    // A result of `--out` has the default title, and never had an experiment file.
    let has_own_title =
        stored_experiment.is_some_and(|stored| stored.title != stored.study.layout().title);
    let expected_path = parent.join(format!("experiments/{name}.toml"));
    if message.is_none() && has_own_title && parent.join("experiments").is_dir() {
        return Some(format!(
            "{} is missing or invalid, so {} cannot be checked; if the experiment was renamed, update the marker",
            expected_path.display(),
            directory.display()
        ));
    }
    message
}

/// Lists the keys outside the study table that differ. `style` is exempt, as `--theme` overrides it.
fn list_changed_report_keys(new: &Experiment, old: &Experiment) -> Vec<&'static str> {
    let comparisons = [
        ("title", new.title != old.title),
        ("answer", new.answer != old.answer),
        ("description", new.description != old.description),
        ("chart", new.charts != old.charts),
        ("published", new.published != old.published),
        ("expect", new.expectations != old.expectations),
    ];
    comparisons.into_iter().filter(|&(_, is_changed)| is_changed).map(|(key, _)| key).collect()
}
