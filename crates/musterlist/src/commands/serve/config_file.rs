//! `--config FILE`, which ranks below flags and the environment.

use std::env;

use anyhow::anyhow;
use clap::parser::ValueSource;
use clap::{Args as _, Command, FromArgMatches};

use super::Args;
use crate::flag_file::{FlagFile, gist};

/// `args` again, with its file filling in what neither a flag nor the environment gave.
pub(super) fn apply(args: Args) -> anyhow::Result<Args> {
    let Some(path) = &args.config else { return Ok(args) };
    let command = Args::augment_args(Command::new("serve")).no_binary_name(true);
    let file = FlagFile::read(path)?;
    let mut from_file = file.arguments(&command, &file.table()?)?;

    // After the program's name and the subcommand's.
    let command_line = || env::args_os().skip(2);
    let given = command.clone().try_get_matches_from(command_line())?;
    for flag in command.get_arguments() {
        if given.value_source(flag.get_id().as_str()) > Some(ValueSource::DefaultValue) {
            from_file.remove(flag.get_long().unwrap_or_default());
        }
    }
    let matches =
        command.try_get_matches_from(from_file.into_values().flatten().chain(command_line()));
    let matches = matches.map_err(|error| anyhow!("{}: {}", path.display(), gist(&error)))?;
    Ok(Args::from_arg_matches(&matches)?)
}
