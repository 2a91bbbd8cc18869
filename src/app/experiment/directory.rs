//! Transactional updates of a result directory. Unmanaged files are preserved, and the managed
//! files always come from a single run.
//!
//! New files are written to a staging subdirectory, and renaming it commits the run. Old files are
//! then removed (reports first) and new files moved in (reports last). SIGINT is deferred
//! throughout. If the process is killed, the next open of the directory completes the commit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::manifest::{
    FORMAT_VERSION, Manifest, ResultMetadata, compute_digest, compute_file_digest,
    is_bare_file_name,
};
use crate::app::interrupt::with_signals_deferred;
use crate::app::output::TIMINGS_PREFIX;
use crate::util::error::{ErrorContext, Result, bail};

const STAGING_DIRECTORY: &str = ".ringlab-staging";
const COMMITTED_DIRECTORY: &str = ".ringlab-committed";
/// The file in the staging or committed directory that lists the old files to remove.
const OBSOLETE_LIST: &str = ".obsolete";
pub(super) const MARKDOWN_REPORT: &str = "report.md";
/// The self-contained HTML report.
pub const HTML_REPORT: &str = "report.html";
pub(super) const MANIFEST: &str = "manifest.json";
/// Timings are nondeterministic, so their digests have a separate manifest.
const TIMINGS_MANIFEST: &str = "timings.manifest.json";

/// A file name and a callback that writes the file's contents.
pub type OutputFile<'a> = (String, Box<dyn Fn(&mut dyn Write) -> io::Result<()> + Sync + 'a>);

/// A directory that ringlab writes to. It need not exist yet.
pub struct OutputDirectory {
    path: PathBuf,
    /// The file names of its manifests, the main manifest first.
    manifests: &'static [&'static str],
    force: bool,
}

impl OutputDirectory {
    /// Opens a result directory. With `force`, managed files are overwritten even if edited.
    pub fn for_results(path: &Path, force: bool) -> Result<Self> {
        Self::open(path, &[MANIFEST, TIMINGS_MANIFEST], force)
    }

    pub(super) fn open(
        path: &Path,
        manifests: &'static [&'static str],
        force: bool,
    ) -> Result<Self> {
        let directory = Self { path: path.into(), manifests, force };
        if path.join(COMMITTED_DIRECTORY).is_dir() {
            directory.lock().and_then(|_lock| directory.finish_commit()).at(path.display())?;
        }
        Ok(directory)
    }

    /// Opens a directory without completing an interrupted commit, so that nothing is written.
    pub(super) fn open_read_only(path: &Path, manifests: &'static [&'static str]) -> Self {
        Self { path: path.into(), manifests, force: false }
    }

    /// Returns the names of the files that committing `files` would create, change or remove,
    /// except for timings.
    pub(super) fn find_stale_files(
        &self,
        files: &[OutputFile],
        metadata: Option<ResultMetadata>,
    ) -> Result<Vec<String>> {
        let digests = files
            .par_iter()
            .filter(|(name, _)| !name.starts_with(TIMINGS_PREFIX))
            .map(|(name, contents)| Ok((name.clone(), compute_digest(contents)?)));
        let files = digests.collect::<io::Result<_>>().at(self.path.display())?;
        let manifest = Manifest { format: FORMAT_VERSION, about: metadata, files };
        let mut names = Vec::new();
        for (name, digest) in &manifest.files {
            if compute_file_digest(&self.path.join(name)).ok().as_ref() != Some(digest) {
                names.push(name.clone());
            }
        }
        let manifest_path = self.path.join(self.manifests[0]);
        let stored_files = Manifest::read(&manifest_path).unwrap_or_default().files;
        names.extend(stored_files.into_keys().filter(|name| !manifest.files.contains_key(name)));
        if fs::read(manifest_path).ok() != Some(manifest.to_json().into_bytes()) {
            names.push(self.manifests[0].into());
        }
        Ok(names)
    }

    /// Returns the entries of `names` that exist and are unmanaged or have a changed digest.
    pub(super) fn find_edited_files(&self, mut names: Vec<String>) -> Result<Vec<String>> {
        let managed_files = self.read_managed_files()?;
        names.retain(|name| {
            compute_file_digest(&self.path.join(name))
                .is_ok_and(|digest| managed_files.get(name) != Some(&digest))
        });
        Ok(names)
    }

    /// Returns the directory's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the format version from the main manifest.
    pub(super) fn read_format_version(&self) -> Result<u32> {
        Ok(Manifest::read(&self.path.join(self.manifests[0]))?.format)
    }

    pub(super) fn read_metadata(&self) -> Result<Option<ResultMetadata>> {
        Ok(Manifest::read(&self.path.join(self.manifests[0]))?.about)
    }

    /// Reads the names and digests of the managed files: those that ringlab wrote.
    pub(super) fn read_managed_files(&self) -> Result<BTreeMap<String, String>> {
        let manifests = self.manifests.iter().map(|name| Manifest::read(&self.path.join(name)));
        Ok(manifests
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flat_map(|manifest| manifest.files)
            .collect())
    }

    /// Checks that the directory is writable, and that writing `names` and removing the managed
    /// files that fail `should_keep` would not overwrite or delete one of `inputs`, an unmanaged
    /// file, or (unless `force` is set) a file whose digest has changed.
    pub fn check_writable(
        &self,
        names: &[String],
        should_keep: impl Fn(&str) -> bool,
        inputs: &[PathBuf],
    ) -> Result<()> {
        let managed_files = self.read_managed_files()?;
        let inputs: Vec<_> = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
        for name in names.iter().chain(managed_files.keys().filter(|name| !should_keep(name))) {
            let path = self.path.join(name);
            let display_path = path.display();
            match managed_files.get(name) {
                _ if path.symlink_metadata().is_err() => {}
                _ if path
                    .canonicalize()
                    .is_ok_and(|canonical_path| inputs.contains(&canonical_path)) =>
                {
                    bail!("{display_path} is both an input and an output; choose another --out")
                }
                None => bail!(
                    "{display_path} already exists, and ringlab did not write it; move it, or choose another --out"
                ),
                Some(expected_digest)
                    if compute_file_digest(&path).at(&display_path)? == *expected_digest
                        || self.force => {}
                Some(_) => bail!(
                    "{display_path} was edited since ringlab wrote it; move it, or pass --force to overwrite it"
                ),
            }
        }
        let existing_ancestor = self
            .path
            .ancestors()
            .find(|path| path.symlink_metadata().is_ok())
            .unwrap_or(Path::new("."));
        tempfile::tempfile_in(existing_ancestor)
            .map(drop)
            .at(format_args!("cannot write to {}", self.path.display()))
    }

    /// Atomically writes `files` and removes the managed files that fail `should_keep`.
    pub fn commit(
        &self,
        files: &[OutputFile],
        should_keep: impl Fn(&str) -> bool,
        metadata: Option<ResultMetadata>,
    ) -> Result<()> {
        let error_context = format!("cannot write to {}", self.path.display());
        let _lock = fs::create_dir_all(&self.path).and_then(|()| self.lock()).at(&error_context)?;
        self.finish_commit().at(&error_context)?;
        self.check_writable(
            &files.iter().map(|file| file.0.clone()).collect::<Vec<_>>(),
            &should_keep,
            &[],
        )?;
        let (retained_files, obsolete_files) = self
            .read_managed_files()?
            .into_iter()
            .partition::<BTreeMap<_, _>, _>(|(name, _)| should_keep(name));

        let staging_directory = self.path.join(STAGING_DIRECTORY);
        // If `retained_files` is not empty, keep the format version that they were written in.
        let format =
            if retained_files.is_empty() { FORMAT_VERSION } else { self.read_format_version()? };
        let manifest = Manifest { format, about: metadata, files: retained_files };
        with_signals_deferred(|| {
            let staging_result = self.stage_files(
                &staging_directory,
                files,
                manifest,
                obsolete_files.into_keys().collect(),
            );
            if staging_result.is_err() {
                fs::remove_dir_all(&staging_directory).ok();
            }
            staging_result?;
            fs::rename(&staging_directory, self.path.join(COMMITTED_DIRECTORY))?;
            self.finish_commit()
        })
        .at(error_context)
    }

    fn stage_files(
        &self,
        staging_directory: &Path,
        files: &[OutputFile],
        base_manifest: Manifest,
        mut obsolete_files: Vec<String>,
    ) -> io::Result<()> {
        let Manifest { format, about: metadata, files: mut digests } = base_manifest;
        // The lock is held, so an existing `staging_directory` is stale output of a killed process.
        if staging_directory.exists() {
            fs::remove_dir_all(staging_directory)?;
        }
        fs::create_dir(staging_directory)?;
        let write_file = |name: &str, contents: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
            let mut file = BufWriter::new(File::create_new(staging_directory.join(name))?);
            contents(&mut file)?;
            file.into_inner()?.sync_all()?;
            compute_file_digest(&staging_directory.join(name))
        };
        let new_digests = files
            .par_iter()
            .with_max_len(1)
            .map(|(name, contents)| Ok((name.clone(), write_file(name, contents)?)));
        digests.extend(new_digests.collect::<io::Result<Vec<_>>>()?);

        let mut manifests = vec![Manifest { format, ..Manifest::default() }; self.manifests.len()];
        manifests[0].about = metadata;
        for (name, digest) in digests {
            let index = if name.starts_with(TIMINGS_PREFIX) { manifests.len() - 1 } else { 0 };
            manifests[index].files.insert(name, digest);
        }
        for (name, manifest) in self.manifests.iter().zip(manifests) {
            obsolete_files.push((*name).into());
            if !manifest.files.is_empty() {
                write_file(name, &|out| out.write_all(manifest.to_json().as_bytes()))?;
            }
        }
        obsolete_files.sort_by_key(|name| name != MARKDOWN_REPORT && name != HTML_REPORT);
        write_file(OBSOLETE_LIST, &|out| out.write_all(obsolete_files.join("\n").as_bytes()))
            .map(drop)
    }

    fn finish_commit(&self) -> io::Result<()> {
        let committed_directory = self.path.join(COMMITTED_DIRECTORY);
        // Do not follow a symlink: its target is not managed by ringlab.
        if !committed_directory.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(());
        }
        if committed_directory.join(OBSOLETE_LIST).exists() {
            let obsolete_files = fs::read_to_string(committed_directory.join(OBSOLETE_LIST))?;
            let paths = obsolete_files
                .lines()
                .filter(|name| is_bare_file_name(name))
                .map(|name| self.path.join(name));
            paths.filter(|path| path.symlink_metadata().is_ok()).try_for_each(fs::remove_file)?;
            fs::remove_file(committed_directory.join(OBSOLETE_LIST))?;
        }
        let mut names = fs::read_dir(&committed_directory)?
            .map(|entry| Ok(entry?.file_name()))
            .collect::<io::Result<Vec<_>>>()?;
        names.sort_by_key(|name| (name == MANIFEST, name == MARKDOWN_REPORT, name == HTML_REPORT));
        names.iter().try_for_each(|name| {
            fs::rename(committed_directory.join(name), self.path.join(name))
        })?;
        fs::remove_dir(committed_directory)
    }

    /// Takes an exclusive lock on the directory. Returns `None` if locking is unsupported.
    fn lock(&self) -> io::Result<Option<File>> {
        if !cfg!(unix) {
            return Ok(None);
        }
        let directory = File::open(&self.path)?;
        // Some network file systems do not support locks; write without a lock there.
        Ok(directory.lock().is_ok().then_some(directory))
    }
}
