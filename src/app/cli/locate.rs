//! `ringlab locate`: streams one output line per input key.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use super::diagnostic::print_diagnostic;
use super::output::{OutputFormat, Status, write_stdout};
use super::progress::TerminalProgress;
use crate::app::command::args::cluster::{ClusterArgs, build_run_time_caveat};
use crate::app::command::args::keys::KeyArgs;
use crate::app::escape::escape_control_chars;
use crate::app::output::csv;
use crate::app::output::schema::Describe;
use crate::hashing::placement::Placement;
use crate::lab::cluster_file::ClusterFile;
use crate::lab::keys::KeySource;
use crate::lab::study::{Context, format_holder_names, locate_keys};
use crate::util::byte_strings::Texts;
use crate::util::error::{Result, bail, invalid};
use crate::util::format::escape_invalid_utf8;
use crate::util::limits;
use crate::util::parse::parse_count;

#[derive(clap::Args)]
pub(super) struct LocateArgs {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Keys to place
    #[arg(value_name = "KEY")]
    listed: Vec<OsString>,
    /// Route the keys as requests, with this many in flight, under the scheme's load bound
    #[arg(long, value_name = "K", value_parser = parse_count)]
    concurrency: Option<u64>,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    format: OutputFormat,
}

impl LocateArgs {
    /// Returns the key flags, defaulting to stdin if there are no key arguments or key flags.
    fn resolve_key_flags(&self) -> Result<KeyArgs> {
        let mut flags = self.keys.clone();
        if self.listed.is_empty() && flags.is_unset() {
            flags.key_file.push("-".into());
        }
        flags.resolve_if_set(&[&self.cluster.cluster])?;
        Ok(flags)
    }

    fn build_key_source(&self, flags: &KeyArgs, file: &ClusterFile) -> Result<KeySource> {
        match flags.build_source_for_file(file)? {
            None => Ok(KeySource::listed(self.listed.iter().map(|key| key.as_encoded_bytes()))),
            Some(_) if !self.listed.is_empty() => {
                bail!("give keys either as arguments or through the key flags, not both")
            }
            Some(KeySource::Exact) => bail!("`exact` has no keys to locate; give --keys a count"),
            Some(source) => Ok(source),
        }
    }

    pub fn execute(self, seed: u64) -> Result<Status> {
        self.listed.iter().try_for_each(|key| limits::LINE.check(key.len() as f64))?;
        if let Some(file) = self.listed.iter().map(Path::new).find(|key| key.is_file()) {
            let display_path = file.display();
            print_diagnostic(
                "note",
                &format!("`{display_path}` is taken as a key; to read that file, pass --key-file."),
            );
        }
        let flags = self.resolve_key_flags()?;
        let mut file = self.cluster.read_cluster()?;
        if self.concurrency.is_some() {
            file.remove_load_bound_setting();
        }
        let keys = self.build_key_source(&flags, &file)?;
        let scheme = self.cluster.build_scheme(&file)?;
        file.notes.iter().for_each(|note| print_diagnostic("note", note));
        if let Some(caveat) = build_run_time_caveat(&[&file]) {
            print_diagnostic("note", &caveat.describe());
        }
        let mut printer = LocationPrinter {
            format: self.format,
            is_terminal: io::stdout().is_terminal(),
            has_started: false,
        };
        let mut locate_result = Ok(());
        let status = write_stdout(|out| {
            // An error in `write_result` aborts `locate_keys`, and takes precedence over its error.
            let mut write_result = Ok(());
            locate_result = locate_keys(
                &scheme,
                &file.cluster,
                &keys,
                self.concurrency,
                Context { seed, progress: &TerminalProgress::new() },
                &mut |placement, keys, holders| {
                    write_result = printer.write_batch(out, placement, keys, holders);
                    write_result.as_ref().map(drop).map_err(|error| invalid!("{error}"))
                },
            );
            if write_result.is_err() {
                locate_result = Ok(());
            }
            write_result.and_then(|()| {
                if self.format.json && locate_result.is_ok() {
                    writeln!(out, "\n]")
                } else {
                    Ok(())
                }
            })
        })?;
        locate_result.map(|()| status)
    }
}

#[derive(serde::Serialize)]
struct KeyLocation<'a> {
    key: Cow<'a, str>,
    node: Cow<'a, str>,
}

struct LocationPrinter {
    format: OutputFormat,
    is_terminal: bool,
    has_started: bool,
}

impl LocationPrinter {
    fn write_batch(
        &mut self,
        out: &mut dyn Write,
        placement: &Placement,
        keys: Texts,
        holders: &[u32],
    ) -> io::Result<()> {
        let (cluster, mut buffer) = (placement.cluster(), Vec::new());
        let assignments =
            keys.iter().zip(holders.chunks((holders.len() / keys.len().max(1)).max(1)));
        if self.format.csv {
            let header: &[&str] = if self.has_started { &[] } else { &["key", "node"] };
            let mut writer = csv::CsvWriter::new(&mut buffer, header)?;
            for (key, key_holders) in assignments {
                let node = format_holder_names(cluster, key_holders);
                if self.is_terminal {
                    writer.write_row(&[
                        escape_control_chars(&escape_invalid_utf8(key)).as_bytes(),
                        escape_control_chars(&node).as_bytes(),
                    ])?;
                } else {
                    writer.write_row(&[key, node.as_bytes()])?;
                }
            }
            writer.flush()?;
        } else if self.format.json {
            for (key, key_holders) in assignments {
                let is_first = !std::mem::replace(&mut self.has_started, true);
                buffer.extend_from_slice(if is_first { b"[\n  " } else { b",\n  " });
                let row = KeyLocation {
                    key: escape_invalid_utf8(key),
                    node: format_holder_names(cluster, key_holders),
                };
                serde_json::to_writer(&mut buffer, &row)?;
            }
        } else if self.is_terminal {
            assignments.into_iter().try_for_each(|(key, key_holders)| {
                writeln!(
                    buffer,
                    "{}\t{}",
                    escape_control_chars(&format_holder_names(cluster, key_holders)),
                    escape_control_chars(&escape_invalid_utf8(key))
                )
            })?;
        } else {
            for (key, key_holders) in assignments {
                [format_holder_names(cluster, key_holders).as_bytes(), b"\t", key, b"\n"]
                    .iter()
                    .for_each(|part| buffer.extend_from_slice(part));
            }
        }
        self.has_started = true;
        out.write_all(&buffer)?;
        out.flush()
    }
}
