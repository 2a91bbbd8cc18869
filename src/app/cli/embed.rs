//! `ringlab embed`: fills the marked blocks of Markdown documents from reports.

use std::path::PathBuf;

use super::diagnostic::print_diagnostic;
use super::output::{Status, write_stdout};
use crate::app::experiment::{FilledDocument, describe_outdated_result};
use crate::util::error::{ErrorContext, Result};
use crate::util::format::format_count;
use crate::util::grouping::collect_unique;

#[derive(clap::Args)]
pub(super) struct EmbedArgs {
    /// The Markdown files to update
    #[arg(value_name = "DOC.md", required = true)]
    documents: Vec<PathBuf>,
    /// The directory that `run` wrote the results to
    #[arg(long, value_name = "DIR", default_value = "results")]
    results: PathBuf,
    /// Write nothing, and exit with 1 if a block is out of date
    #[arg(long)]
    check: bool,
}

impl EmbedArgs {
    pub fn execute(self) -> Result<Status> {
        // Fill every document first, so that an error in one leaves all of them unchanged.
        let mut documents = Vec::new();
        for path in &self.documents {
            documents.push(FilledDocument::read(path, &self.results).at(path.display())?);
        }
        let blocks = documents.iter().flat_map(|document| &document.blocks);
        let experiments: Vec<_> = blocks.map(|block| &*block.experiment).collect();
        if experiments.is_empty() {
            print_diagnostic("note", "No `<!-- from EXPERIMENT: SECTION -->` marker was found.");
        }
        let mut problems: Vec<_> = collect_unique(&experiments)
            .into_iter()
            .filter_map(|name| describe_outdated_result(&self.results, name))
            .collect();
        for (path, document) in self.documents.iter().zip(&documents) {
            if self.check {
                for block in document.blocks.iter().filter(|block| block.is_stale) {
                    problems.push(format!(
                        "{}: line {}: `{}: {}` differs from its report; run `ringlab embed` without --check",
                        path.display(),
                        block.line,
                        block.experiment,
                        block.section
                    ));
                }
            } else if document.is_stale() {
                document.write().at(path.display())?;
                print_diagnostic("wrote", &path.to_string_lossy());
            }
        }
        for problem in &problems {
            print_diagnostic(if self.check { "stale" } else { "note" }, problem);
        }
        if !self.check {
            return Ok(Status::Success);
        }
        if !problems.is_empty() {
            return Ok(Status::CheckFailed);
        }
        let count = format_count(experiments.len() as f64, "block");
        write_stdout(|out| writeln!(out, "Up to date: {count}."))
    }
}
