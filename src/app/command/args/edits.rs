//! Cluster edit arguments, which preserve command-line order across different flags.

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::hashing::cluster::Edit;

/// Edits in command-line order.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Edits(pub Vec<Edit>);

/// Hidden flag that takes `VERB ARGUMENT`, so that an experiment file can list edits in order.
const EDITS_FLAG: &str = "edits";

impl clap::Args for Edits {
    fn augment_args(command: Command) -> Command {
        let build_arg = |name| {
            Arg::new(name)
                .long(name)
                .action(ArgAction::Append)
                .help_heading("Edits, applied in the order given")
        };
        let verb_args = Edit::VERBS.map(|(verb, value_name, help)| {
            build_arg(verb)
                .value_name(value_name)
                .help(help)
                .value_parser(move |argument: &str| Edit::parse(verb, argument))
        });
        command
            .args(verb_args)
            .arg(build_arg(EDITS_FLAG).hide(true).value_parser(clap::value_parser!(Edit)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Edits {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = Edit::VERBS.map(|verb| verb.0).into_iter().chain([EDITS_FLAG]);
        let indexed_edits = flags.filter_map(|flag| {
            Some(matches.indices_of(flag)?.zip(matches.get_many::<Edit>(flag)?))
        });
        let mut edits: Vec<_> = indexed_edits.flatten().collect();
        edits.sort_by_key(|&(index, _)| index);
        Ok(Self(edits.into_iter().map(|(_, edit)| edit.clone()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|edits| *self = edits)
    }
}
