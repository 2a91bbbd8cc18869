//! Parses experiment files, and serializes them with every setting resolved.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Spanned, Table, Value};

use super::flags::{self, SettingEntry};
use crate::app::chart::ChartStyle;
use crate::app::command::{STUDY_COMMANDS, StudyArgs};
use crate::app::escape::escape_control_chars;
use crate::app::output::{ChartSpec, Expectation, PublishedValues};
use crate::lab::input::file;
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::format::format_list_with_and;
use crate::util::parse::unknown_name_error;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::de::DeTable;

/// A study and the presentation settings of its report.
#[derive(Clone, Debug)]
pub struct Experiment {
    /// The report's title: the question that the experiment answers.
    pub title: String,
    /// The author's conclusion, shown first in the report.
    pub answer: Option<String>,
    /// Additional text for the report.
    pub description: Option<String>,
    pub(crate) study: Box<dyn StudyArgs>,
    pub seed: u64,
    /// Custom charts. If empty, the study's default charts are drawn.
    pub charts: Vec<ChartSpec>,
    /// Published reference values, which the report compares with the measured values.
    pub published: Vec<PublishedValues>,
    /// Bounds that the result must satisfy.
    pub expectations: Vec<Expectation>,
    /// The line number of each of `published`, and of each of `expectations`.
    pub(super) published_lines: Vec<usize>,
    pub(super) expectation_lines: Vec<usize>,
    pub style: ChartStyle,
}

type StudyTable = BTreeMap<Spanned<String>, Value>;

/// The top-level keys of [`CommonKeys`].
const COMMON_KEYS: [&str; 8] =
    ["title", "answer", "description", "seed", "chart", "published", "expect", "style"];

/// An experiment file without its study table.
#[derive(Deserialize)]
struct CommonKeys {
    title: String,
    answer: Option<String>,
    description: Option<String>,
    seed: Option<u64>,
    #[serde(default)]
    chart: Vec<ChartSpec>,
    #[serde(default)]
    published: Vec<Spanned<PublishedValues>>,
    #[serde(default)]
    expect: Vec<Spanned<Expectation>>,
    #[serde(default)]
    style: ChartStyle,
}

const SEED_KEY: &str = "seed";

impl Experiment {
    /// Creates an experiment with the default title and charts.
    pub(crate) fn new(study: Box<dyn StudyArgs>, seed: u64) -> Self {
        let title = study.layout().title.into();
        Self {
            title,
            answer: None,
            style: ChartStyle::default(),
            description: None,
            study,
            seed,
            charts: Vec::new(),
            published: Vec::new(),
            expectations: Vec::new(),
            published_lines: Vec::new(),
            expectation_lines: Vec::new(),
        }
    }

    /// Reads the experiment file at `path`, resolving input paths relative to its directory.
    pub fn read(path: &Path) -> Result<Self> {
        let mut experiment = Self::parse(&file::read_text(path)?).at(file::format_path(path))?;
        for input in experiment.study.input_files_mut() {
            *input = path.parent().unwrap_or(Path::new("")).join(&input);
        }
        Ok(experiment)
    }

    /// Parses the TOML text of an experiment file.
    pub fn parse(text: &str) -> Result<Self> {
        let get_line_number =
            |offset: usize| 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let locate_error = |error: toml::de::Error| {
            let line = get_line_number(error.span().map_or(0, |span| span.start));
            invalid!("line {line}: {}", error.message())
        };
        let mut root = DeTable::parse(text).map_err(locate_error)?;
        let mut study_tables = Vec::new();
        for &command in STUDY_COMMANDS {
            study_tables.extend(root.get_mut().remove(command.name).map(|table| (command, table)));
        }
        let command_names = STUDY_COMMANDS.iter().map(|command| command.name);
        if let Some(key) =
            root.get_ref().keys().find(|key| !COMMON_KEYS.contains(&&**key.get_ref()))
        {
            let known_keys = COMMON_KEYS.into_iter().chain(command_names);
            return Err(unknown_name_error("key", key.get_ref(), known_keys))
                .at_line(get_line_number(key.span().start));
        }
        let common_keys =
            CommonKeys::deserialize(root.into_deserializer()).map_err(locate_error)?;
        let Ok([(command, table)]) = <[_; 1]>::try_from(study_tables) else {
            let tables =
                format_list_with_and(command_names.map(|name| format!("[{name}]")), usize::MAX);
            bail!("an experiment needs exactly one of the tables {tables}");
        };
        let settings = StudyTable::deserialize(table.into_deserializer()).map_err(locate_error)?;
        // Cluster edits apply in file order.
        let mut settings: Vec<_> = settings.into_iter().collect();
        settings.sort_by_key(|(key, _)| key.span().start);
        let entries = settings.into_iter().map(|(key, value)| SettingEntry {
            line: get_line_number(key.span().start),
            key: key.into_inner(),
            value,
        });
        let (seeds, entries): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.key == SEED_KEY);
        let seed = match &seeds[..] {
            [seed] => flags::format_values(&seed.value)?
                .join(",")
                .parse()
                .at(SEED_KEY)
                .at_line(seed.line)?,
            _ => common_keys.seed.unwrap_or(0),
        };
        let study = flags::parse_study_args(command, &entries)?;
        study.layout().resolve_chart_stems(&common_keys.chart)?;
        let mut experiment = Self {
            title: common_keys.title,
            answer: common_keys.answer,
            description: common_keys.description,
            style: common_keys.style,
            charts: common_keys.chart,
            ..Self::new(study, seed)
        };
        let layout = experiment.study.layout();
        for table in common_keys.published {
            let line = get_line_number(table.span().start);
            table.get_ref().validate(layout).at_line(line)?;
            experiment.published.push(table.into_inner());
            experiment.published_lines.push(line);
        }
        for table in common_keys.expect {
            let line = get_line_number(table.span().start);
            table.get_ref().validate(layout).at_line(line)?;
            experiment.expectations.push(table.into_inner());
            experiment.expectation_lines.push(line);
        }
        Ok(experiment)
    }

    /// Returns a copy with input paths relative to `directory`, so that no absolute path is saved.
    pub(super) fn with_paths_relative_to(&self, directory: &Path) -> Result<Self> {
        let (mut experiment, directory) =
            (self.clone(), directory.canonicalize().at(directory.display())?);
        for input in experiment.study.input_files_mut() {
            // `canonicalize` fails for a pipe, so its path is left unchanged.
            if let Some(relative_path) = input
                .canonicalize()
                .ok()
                .and_then(|canonical_path| pathdiff::diff_paths(canonical_path, &directory))
            {
                *input = relative_path;
            }
        }
        Ok(experiment)
    }

    /// Returns the study's settings and the seed, omitting empty lists and `false` flags.
    pub(super) fn collect_settings(&self) -> Result<Table> {
        let to_integer = |value: Value| {
            value.as_str().and_then(|text| text.parse::<i64>().ok()).map_or(value, Value::Integer)
        };
        let mut settings = self.study.to_toml()?;
        settings.retain(|_, value| {
            value.as_array().is_none_or(|values| !values.is_empty())
                && value.as_bool() != Some(false)
        });
        for (_, value) in
            settings.iter_mut().filter(|(key, _)| ["nodes", "keys"].contains(&key.as_str()))
        {
            value
                .as_array_mut()
                .into_iter()
                .flatten()
                .for_each(|count| *count = to_integer(count.clone()));
        }
        settings.insert(SEED_KEY.into(), to_integer(self.seed.to_string().into()));
        Ok(settings)
    }

    /// Serializes the experiment as an experiment file.
    pub(super) fn to_toml(&self) -> Result<String> {
        let mut file = Table::from_iter([("title".into(), self.title.as_str().into())]);
        file.extend(self.answer.as_deref().map(|text| ("answer".into(), text.into())));
        file.extend(self.description.as_deref().map(|text| ("description".into(), text.into())));
        file.insert(self.study.command().name.into(), self.collect_settings()?.into());
        if self.style != ChartStyle::default() {
            file.insert("style".into(), Value::try_from(&self.style).at("cannot write [style]")?);
        }
        for (key, tables) in [
            ("chart", Value::try_from(&self.charts)),
            ("published", Value::try_from(&self.published)),
            ("expect", Value::try_from(&self.expectations)),
        ] {
            let tables = tables.at("cannot write the experiment as TOML")?;
            file.extend((tables != Value::Array(Vec::new())).then(|| (key.into(), tables)));
        }
        Ok(file.to_string())
    }

    /// Returns the shell command that reproduces the results.
    pub(super) fn to_command(&self) -> Result<String> {
        let entries = self
            .collect_settings()?
            .into_iter()
            .filter(|(key, _)| key != SEED_KEY)
            .map(|(key, value)| SettingEntry { line: 0, key, value });
        let mut arguments = vec!["ringlab".to_owned()];
        for argument in flags::build_arguments(self.study.command(), &entries.collect::<Vec<_>>())?
        {
            match argument
                .split_once('=')
                .filter(|(flag, value)| flag.starts_with("--") && !value.starts_with('-'))
            {
                Some(("--edits", edit)) => match edit.split_once(' ') {
                    Some((flag, value)) if value.starts_with('-') => {
                        arguments.push(format!("--{flag}={value}"))
                    }
                    _ => arguments.extend(format!("--{edit}").splitn(2, ' ').map(String::from)),
                },
                Some((flag, value)) => arguments.extend([flag.into(), value.into()]),
                None => arguments.push(argument),
            }
        }
        arguments.extend([format!("--{SEED_KEY}"), self.seed.to_string()]);
        let is_shell_safe = |word: &str| {
            !word.is_empty()
                && word
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_.,:=/%".contains(&byte))
        };
        let quote_argument = |word: &String| match escape_control_chars(word) {
            word if is_shell_safe(&word) => Ok(word.into_owned()),
            word => shlex::try_quote(&word)
                .map(String::from)
                .at(format_args!("cannot shell-quote `{word}`")),
        };
        Ok(arguments.iter().map(quote_argument).collect::<Result<Vec<_>>>()?.join(" "))
    }
}
