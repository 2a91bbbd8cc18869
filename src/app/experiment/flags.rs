//! Converts the study table of an experiment file to command-line arguments, so that files and
//! flags share one parser.

use std::error::Error as _;

use clap::error::ContextKind;
use clap::{Arg, ArgAction};
use toml::Value;

use crate::app::command::{StudyArgs, StudyCommand};
use crate::util::error::{ErrorContext, Result, bail, invalid};
use crate::util::parse::unknown_name_error;

/// A key-value pair of the study table, with its line number.
pub(super) struct SettingEntry {
    pub line: usize,
    pub key: String,
    pub value: Value,
}

fn get_toml_key(flag: &Arg) -> &str {
    flag.get_long().unwrap_or(flag.get_id().as_str())
}

/// Formats `value`, or each element if it is an array, as a command-line value.
pub(super) fn format_values(value: &Value) -> Result<Vec<String>> {
    let format_scalar = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        other => {
            Err(invalid!("expected a string or a number, got a value of type {}", other.type_str()))
        }
    };
    match value {
        Value::Array(values) if values.is_empty() => {
            bail!("the list is empty; give a value or leave the key out")
        }
        Value::Array(values) => values.iter().map(format_scalar).collect(),
        scalar => Ok(vec![format_scalar(scalar)?]),
    }
}

/// Converts `entries` to arguments: the command name, positional files, then flags.
pub(super) fn build_arguments(
    command: &StudyCommand,
    entries: &[SettingEntry],
) -> Result<Vec<String>> {
    let subcommand = command.build_subcommand();
    let known_args: Vec<_> = subcommand.get_arguments().collect();
    let (mut files, mut flags) = (Vec::new(), Vec::new());
    for SettingEntry { line, key, value } in entries {
        let Some(index) = known_args.iter().position(|flag| get_toml_key(flag) == key) else {
            return Err(unknown_name_error(
                &format!("[{}] key", command.name),
                key,
                known_args.iter().map(|flag| get_toml_key(flag)).chain(["seed"]),
            ))
            .at_line(line);
        };
        let location = format!("line {line}: {key}");
        match (known_args[index].get_action(), value) {
            (ArgAction::SetTrue, Value::Boolean(is_set)) => {
                flags.extend(is_set.then(|| format!("--{key}")))
            }
            (ArgAction::SetTrue, _) => bail!("{location}: expected true or false, got {value}"),
            (ArgAction::Set, Value::Array(_)) => {
                bail!("{location}: expected one value, got the list {value}")
            }
            _ if known_args[index].is_positional() => {
                files.push((index, format_values(value).at(location)?.concat()))
            }
            _ => {
                let values = format_values(value).at(location)?;
                let joined_values =
                    known_args[index].get_value_delimiter().map(|_| vec![values.join(",")]);
                flags.extend(
                    joined_values.unwrap_or(values).iter().map(|text| format!("--{key}={text}")),
                );
            }
        }
    }
    files.sort();
    let files = files.into_iter().map(|(_, file)| {
        if file.len() > 1 && file.starts_with('-') { format!("./{file}") } else { file }
    });
    Ok([command.name.to_owned()].into_iter().chain(files).chain(flags).collect())
}

pub(super) fn parse_study_args(
    command: &StudyCommand,
    entries: &[SettingEntry],
) -> Result<Box<dyn StudyArgs>> {
    let parse_result = command
        .build_subcommand()
        .try_get_matches_from(build_arguments(command, entries)?)
        .and_then(|matches| command.parse_args(&matches));
    parse_result.map_err(|error| {
        let invalid_flag =
            error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let extract_key = |flag: &str| {
            flag.trim_start_matches(['-', '<'])
                .split([' ', '>'])
                .next()
                .unwrap_or_default()
                .to_lowercase()
        };
        let cause = error.source().map_or_else(|| error.kind().to_string(), ToString::to_string);
        match entries.iter().find(|entry| entry.key == extract_key(&invalid_flag)) {
            Some(entry) => invalid!("line {}: {}: {cause}", entry.line, entry.key),
            None => invalid!("[{}] needs the key `{}`", command.name, extract_key(&invalid_flag)),
        }
    })
}
