//! `--config FILE`. Its keys become the defaults of the flags, so each value has one parser.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use clap::{Arg, ArgAction, Args as _, Command, FromArgMatches, ValueHint};
use toml::{Spanned, Value};

use super::Args;

/// `args` again, with its file filling in what neither a flag nor the environment gave.
pub(super) fn apply(args: Args) -> anyhow::Result<Args> {
    let Some(path) = &args.config else { return Ok(args) };
    let text = fs::read_to_string(path)
        .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    let serve = with_defaults(Args::augment_args(Command::new("serve")), path, &text)?;
    let matches = Command::new("musterlist").subcommand(serve).try_get_matches()?;
    Ok(Args::from_arg_matches(matches.subcommand_matches("serve").unwrap_or(&matches))?)
}

fn with_defaults(mut command: Command, path: &Path, text: &str) -> anyhow::Result<Command> {
    let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
    // The library's own message quotes the line, which may hold a password.
    let keys: BTreeMap<Spanned<String>, Value> = toml::from_str(text).map_err(|error| {
        let line = line_at(error.span().unwrap_or_default().start);
        anyhow!("{} is not valid TOML: line {line}: {}", path.display(), error.message())
    })?;
    let mut seen = Vec::new();
    for (key, value) in keys {
        let line = line_at(key.span().start);
        let place = || format!("{}, line {line}: {key}", path.display());
        let flag = flag_for(&command, key.get_ref()).with_context(place)?;
        if seen.contains(flag.get_id()) {
            return Err(anyhow!("this is set twice").context(place()));
        }
        let values = values_for(flag, value, path).with_context(place)?;
        let id = flag.get_id().clone();
        command = command.mut_arg(&id, |flag| flag.default_values(values));
        seen.push(id);
    }
    Ok(command)
}

fn flag_for<'a>(command: &'a Command, key: &str) -> anyhow::Result<&'a Arg> {
    let name = key.to_lowercase().replace('_', "-");
    let flags = || command.get_arguments().filter(|flag| flag.get_long() != Some("config"));
    flags().find(|flag| flag.get_long() == Some(&name)).with_context(|| {
        let known: Vec<_> = flags().filter_map(Arg::get_long).collect();
        format!("no such key; the keys are {}", known.join(", "))
    })
}

/// `value` as the words that `flag` would take, once its parser has accepted them.
fn values_for(flag: &Arg, value: Value, file: &Path) -> anyhow::Result<Vec<String>> {
    let values = match value {
        Value::Array(values) if matches!(flag.get_action(), ArgAction::Append) => values,
        value => vec![value],
    };
    let word = |value| {
        let word = match value {
            // A path is relative to the file, since a service's working folder is anyone's guess.
            Value::String(path) if flag.get_value_hint() == ValueHint::AnyPath => {
                file.with_file_name(path).to_string_lossy().into_owned()
            }
            Value::String(text) => text,
            Value::Integer(number) => number.to_string(),
            Value::Boolean(flag) => flag.to_string(),
            other => bail!(
                "this takes one string, integer or boolean, and was given a value of type {}",
                other.type_str()
            ),
        };
        let alone =
            Arg::new("value").value_parser(flag.get_value_parser().clone()).ignore_case(true);
        let parsed = Command::new("").arg(alone).try_get_matches_from(["", "--", &word]);
        parsed.map(|_| word).map_err(|error| {
            let cause = error.to_string().replace(" for '[value]'", "");
            let cause =
                cause.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            anyhow!("{}", cause.split_whitespace().collect::<Vec<_>>().join(" "))
        })
    };
    values.into_iter().map(word).collect()
}
