//! The manifest of the files that ringlab wrote to a directory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use crate::util::error::{ErrorContext, Result, bail, invalid};

/// The result format version that this release writes. Earlier versions are also readable.
pub(super) const FORMAT_VERSION: u32 = 2;

/// Maps each written file's name to the digest of its contents.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Manifest {
    pub format: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<ResultMetadata>,
    pub files: BTreeMap<String, String>,
}

/// Metadata of a result directory, used by the gallery and by `plot`.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct ResultMetadata {
    /// The report's title.
    pub title: String,
    /// The report's first finding.
    pub finding: String,
    /// The file stem of the first chart.
    pub chart: Option<String>,
    /// The settings that produced the tables.
    pub settings: serde_json::Value,
}

/// Returns whether `name` is a single file name, with no directory components.
pub(super) fn is_bare_file_name(name: &str) -> bool {
    Path::new(name).file_name().is_some_and(|file_name| file_name == name)
}

impl Default for Manifest {
    fn default() -> Self {
        Self { format: FORMAT_VERSION, about: None, files: BTreeMap::new() }
    }
}

impl Manifest {
    /// Reads the manifest at `path`, or returns an empty manifest if the file does not exist.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = match std::fs::read(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Self::default());
            }
            result => result.at(path.display())?,
        };
        let invalid_manifest_error = || {
            invalid!(
                "{} is not a manifest of ringlab's; move it away, or choose another --out",
                path.display()
            )
        };
        let value: serde_json::Value =
            serde_json::from_slice(&bytes).map_err(|_| invalid_manifest_error())?;
        if value["format"].as_u64() > Some(FORMAT_VERSION.into()) {
            bail!(
                "{} was written by a later ringlab; upgrade, or choose another --out",
                path.display()
            );
        }
        let manifest: Self = serde_json::from_value(value).map_err(|_| invalid_manifest_error())?;
        manifest
            .files
            .keys()
            .all(|name| is_bare_file_name(name))
            .then_some(manifest)
            .ok_or_else(invalid_manifest_error)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a manifest is plain data") + "\n"
    }
}

/// Computes the XXH3-128 digest of the file at `path`.
pub(super) fn compute_file_digest(path: &Path) -> io::Result<String> {
    compute_digest(&|out| io::copy(&mut File::open(path)?, out).map(drop))
}

/// Computes the XXH3-128 digest of the bytes that `contents` writes.
pub(super) fn compute_digest(
    contents: &dyn Fn(&mut dyn Write) -> io::Result<()>,
) -> io::Result<String> {
    let mut hasher = BufWriter::new(Xxh3::new());
    contents(&mut hasher)?;
    hasher.flush()?;
    Ok(format!("xxh3-128:{:032x}", hasher.get_ref().digest128()))
}
