//! Writes the files of a result, and regenerates charts and reports from its tables.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::directory::{HTML_REPORT, MANIFEST, MARKDOWN_REPORT};
use super::document::Provenance;
use super::{Experiment, OutputDirectory, OutputFile, ResultMetadata};
use crate::app::chart::{Figure, Theme};
use crate::app::command::StudyOutput;
use crate::app::output::{ReportDocument, ResultReader, csv};
use crate::catalog;
use crate::lab::input::file::read_text;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::grouping::collect_unique;
use crate::util::parse::unknown_name_error;

pub(super) const SETTINGS_FILE: &str = "experiment.toml";
const TIMINGS_REPORT: &str = "timings.md";

/// An output directory that has been validated for an experiment's result.
pub struct ResultWriter(OutputDirectory);

pub(super) fn build_text_file<'a>(name: &str, text: String) -> OutputFile<'a> {
    (name.into(), Box::new(move |out| out.write_all(text.as_bytes())))
}

/// Returns the Markdown and HTML reports, and an SVG and a PNG file for each chart.
pub fn build_report_files<'a>(document: &'a ReportDocument) -> Vec<OutputFile<'a>> {
    let mut files = Vec::<OutputFile>::new();
    for figure in document.figures {
        files.push((
            format!("{}.png", figure.name),
            Box::new(|out| out.write_all(&figure.to_png().map_err(io::Error::other)?)),
        ));
        files.push((
            format!("{}.svg", figure.name),
            Box::new(|out| out.write_all(figure.to_svg().map_err(io::Error::other)?.as_bytes())),
        ));
    }
    files.push((
        HTML_REPORT.into(),
        Box::new(|out| out.write_all(document.to_html().map_err(io::Error::other)?.as_bytes())),
    ));
    files.push(build_text_file(MARKDOWN_REPORT, document.to_markdown()));
    files
}

/// Returns `TIMINGS_REPORT`, or `None` if `output` has no timings.
fn build_timings_file<'a>(title: &str, output: &StudyOutput) -> Option<OutputFile<'a>> {
    let summary = output.report.build_timing_summary();
    summary.tables.first()?;
    let document = ReportDocument { title, summary, ..ReportDocument::default() };
    Some(build_text_file(TIMINGS_REPORT, document.to_markdown()))
}

impl ResultWriter {
    /// Checks, before the study runs, that the result of `experiment` can be written to `path`.
    /// `source` is the path of the experiment file, if any.
    pub fn check(
        path: &Path,
        experiment: &Experiment,
        source: Option<&Path>,
        force: bool,
    ) -> Result<Self> {
        let directory = OutputDirectory::for_results(path, force)?;
        let layout = experiment.study.layout();
        let charts = layout
            .resolve_chart_stems(&experiment.charts)?
            .into_iter()
            .flat_map(|stem| [format!("{stem}.svg"), format!("{stem}.png")]);
        let tables = layout.tables.iter().map(|table| format!("{table}.csv"));
        let names: Vec<_> = charts
            .chain(tables)
            .chain([MARKDOWN_REPORT, HTML_REPORT, SETTINGS_FILE].map(String::from))
            .chain(layout.tables.contains(&"timings").then(|| TIMINGS_REPORT.into()))
            .collect();
        let inputs: Vec<_> = experiment
            .study
            .list_input_files()
            .into_iter()
            .chain(source.map(PathBuf::from))
            .collect();
        inputs.iter().try_for_each(|input| input.metadata().map(drop).at(input.display()))?;
        directory.check_writable(&names, |_| false, &inputs)?;
        Ok(Self(directory))
    }

    /// Returns the result directory in `out` for the file stem `stem`. If `stem` is that of
    /// `SETTINGS_FILE`, adds a numeric suffix as needed to avoid overwriting another experiment.
    pub fn choose_path(
        out: &Path,
        stem: &std::ffi::OsStr,
        experiment: &Experiment,
    ) -> Result<PathBuf> {
        let mut path = out.join(stem);
        if Some(stem) != Path::new(SETTINGS_FILE).file_stem() {
            return Ok(path);
        }
        for suffix in 2.. {
            let Ok(saved_settings) = fs::read_to_string(path.join(SETTINGS_FILE)) else { break };
            if saved_settings == experiment.with_paths_relative_to(&path)?.to_toml()? {
                break;
            }
            path = out.join(format!("{}-{suffix}", stem.display()));
        }
        Ok(path)
    }

    /// Returns the directory's path.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes `output` to the directory. If a custom chart is empty, writes the result with the
    /// default charts and then returns the error.
    pub fn write(&self, experiment: &Experiment, output: &StudyOutput) -> Result<()> {
        fs::create_dir_all(self.path())
            .at(format_args!("cannot write to {}", self.path().display()))?;
        render_result(self.path(), experiment, output, &mut |files, metadata| {
            self.0.commit(files, |_| false, Some(metadata))
        })
    }
}

/// Passes the files of the result in `path` to `consume`. If a custom chart is empty, passes the
/// default charts and then returns the error.
fn render_result(
    path: &Path,
    experiment: &Experiment,
    output: &StudyOutput,
    consume: &mut dyn FnMut(&[OutputFile], ResultMetadata) -> Result<()>,
) -> Result<()> {
    let experiment = experiment.with_paths_relative_to(path)?;
    let custom_charts = experiment.build_charts(output, &experiment.charts);
    let figures = custom_charts.clone().or_else(|_| experiment.build_charts(output, &[]))?;
    let document = experiment.build_document(output, &figures, &Provenance::FRESH)?;
    let mut files = build_report_files(&document);
    files.extend(build_timings_file(&experiment.title, output));
    files.push(build_text_file(SETTINGS_FILE, experiment.to_toml()?));
    for (index, table) in output.tables().into_iter().enumerate() {
        if index == 0 || !table.is_empty {
            let name = format!("{}.csv", table.name);
            files.push((name, Box::new(move |out| csv::write(&table, out))));
        }
    }
    consume(&files, experiment.build_metadata(output, &document, &Provenance::FRESH)?)?;
    custom_charts.at(format_args!("{} has the default charts", path.display()))?;
    check_colours(&experiment, &figures).at(format_args!("{} is written", path.display()))
}

/// Returns the files in the existing directory `path` that differ from the result `output`,
/// except for timings. Writes nothing.
pub fn find_stale_files(
    path: &Path,
    experiment: &Experiment,
    output: &StudyOutput,
) -> Result<Vec<String>> {
    let directory = OutputDirectory::open_read_only(path, &[MANIFEST]);
    let mut names = Vec::new();
    render_result(path, experiment, output, &mut |files, metadata| {
        names = directory.find_stale_files(files, Some(metadata))?;
        Ok(())
    })?;
    Ok(names)
}

/// Rejects a key of `style.colors` that is neither a label in `figures` nor a scheme name. All
/// scheme names are valid, so that a `[style]` table can be shared between experiments.
fn check_colours(experiment: &Experiment, figures: &[Figure]) -> Result<()> {
    let mut known_labels: Vec<_> = figures.iter().flat_map(Figure::list_styled_labels).collect();
    known_labels.retain(|label| !label.is_empty());
    known_labels.extend(catalog::entries().map(|entry| entry.name.to_owned()));
    known_labels.push("plain ring".into());
    match experiment.style.colors.keys().find(|name| !known_labels.contains(name)) {
        Some(name) => {
            let known_labels: Vec<_> = known_labels.iter().map(String::as_str).take(200).collect();
            Err(unknown_name_error("[style] scheme or series", name, collect_unique(&known_labels)))
        }
        None => Ok(()),
    }
}

/// Returns the result's CSV files that were edited. Fails if there are any, unless `force` is set.
fn check_tables_unedited(
    directory: &OutputDirectory,
    experiment: &Experiment,
    force: bool,
) -> Result<Vec<String>> {
    let tables = experiment.study.layout().tables.iter().map(|table| format!("{table}.csv"));
    let mut names: Vec<_> = tables.chain(directory.read_managed_files()?.into_keys()).collect();
    names.retain(|name| name.ends_with(".csv"));
    names.sort();
    names.dedup();
    let edited_names = directory.find_edited_files(names)?;
    if let Some(name) = edited_names.first().filter(|_| !force) {
        bail!(
            "{} was edited since ringlab wrote it, so the report's command would not reproduce it; \
            run the experiment again, or pass --force to plot it and say so in the report",
            directory.path().join(name).display()
        );
    }
    Ok(edited_names)
}

/// Regenerates the charts and reports in `path` from its CSV files, using the charts and style
/// of its `experiment.toml`. `theme` overrides the saved theme.
pub fn regenerate_report(path: &Path, theme: Option<Theme>, force: bool) -> Result<()> {
    let directory = OutputDirectory::for_results(path, force)?;
    let settings_path = path.join(SETTINGS_FILE);
    if !settings_path.is_file() {
        bail!(
            "{} has no {SETTINGS_FILE}; give a directory that `ringlab run` or --out wrote",
            path.display()
        );
    }
    let mut experiment =
        Experiment::parse(&read_text(&settings_path)?).at(settings_path.display())?;
    let theme_override = theme.filter(|_| theme != experiment.style.theme);
    experiment.style.theme = theme.or(experiment.style.theme);
    if directory.read_metadata()?.is_some_and(|metadata| {
        experiment
            .serialize_settings()
            .is_ok_and(|current_settings| current_settings != metadata.settings)
    }) {
        bail!(
            "{}: the settings no longer match the CSV files; `plot` takes new titles, charts and styles only, so use `ringlab run`",
            settings_path.display()
        );
    }
    let provenance = Provenance {
        format_version: directory.read_format_version()?,
        theme_override,
        edited_tables: check_tables_unedited(&directory, &experiment, force)?,
    };
    let layout = experiment.study.layout();
    let reader = ResultReader { path, files: &directory.read_managed_files()? };
    let report = (layout.read)(&reader)?;
    let output = StudyOutput {
        summary: report.build_summary(),
        report,
        notes: reader.read_list("notes", "note")?,
        breaches: Some(reader.read_list("breaches", "breach")?),
        violations: reader.read_rows("violations")?,
    };
    experiment.check_expectations(&output).at(settings_path.display())?;
    let mut figures = experiment.build_charts(&output, &experiment.charts)?;
    check_colours(&experiment, &figures).at(settings_path.display())?;
    if !provenance.edited_tables.is_empty() {
        figures.iter_mut().for_each(|figure| figure.footer += " · data edited after the run");
    }
    let document = experiment.build_document(&output, &figures, &provenance)?;
    let mut files = build_report_files(&document);
    files.extend(build_timings_file(&experiment.title, &output));
    directory.commit(
        &files,
        |name| name == SETTINGS_FILE || name.ends_with(".csv"),
        Some(experiment.build_metadata(&output, &document, &provenance)?),
    )
}
