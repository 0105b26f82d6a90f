//! TOML files whose keys are a command's flags, so that each setting is defined and checked once.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Command, ValueHint};
use toml::de::{DeTable, DeValue};

/// The arguments that a table's keys stand for, by the name of their flag.
pub(crate) type Arguments = BTreeMap<String, Vec<OsString>>;

pub(crate) struct FlagFile<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> FlagFile<'a> {
    pub(crate) fn read(path: &'a Path) -> anyhow::Result<Self> {
        let text = fs::read_to_string(path)
            .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        Ok(Self { path, text: text.trim_start_matches('\u{feff}').to_owned() })
    }

    pub(crate) fn table(&self) -> anyhow::Result<DeTable<'_>> {
        // The parser's own report would quote the line, which may hold a token or a password.
        DeTable::parse(&self.text).map(toml::Spanned::into_inner).map_err(|error| {
            anyhow!("{}: {}", self.at(error.span().unwrap_or_default().start), error.message())
        })
    }

    /// `table` as arguments that `command`, which takes no program name, has accepted one by one.
    pub(crate) fn arguments(
        &self,
        command: &Command,
        table: &DeTable<'_>,
    ) -> anyhow::Result<Arguments> {
        let mut all = Arguments::new();
        for (key, value) in table {
            let mut add = || {
                let (name, flag) = flag_named(command, key.get_ref())?;
                let arguments = self.arguments_for(name, flag, value.get_ref())?;
                match command.clone().try_get_matches_from(&arguments) {
                    // Another key may bring what this one requires.
                    Err(error) if error.kind() != ErrorKind::MissingRequiredArgument => {
                        bail!("{key}: {}", gist(&error))
                    }
                    _ => ensure!(
                        all.insert(name.into(), arguments).is_none(),
                        "{key} is given twice"
                    ),
                }
                Ok(())
            };
            add().with_context(|| self.at(key.span().start))?;
        }
        Ok(all)
    }

    fn arguments_for(
        &self,
        name: &str,
        flag: &Arg,
        value: &DeValue<'_>,
    ) -> anyhow::Result<Vec<OsString>> {
        let one = |value: &DeValue<'_>| {
            let mut argument = OsString::from(format!("--{name}="));
            let text = text(value).with_context(|| format!("{name} takes one value"))?;
            // A path is relative to the file, since a service's working folder is anyone's guess.
            match self.path.parent().filter(|_| flag.get_value_hint() == ValueHint::AnyPath) {
                Some(folder) => argument.push(folder.join(text)),
                None => argument.push(text),
            }
            Ok(argument)
        };
        match (value, flag.get_action()) {
            (DeValue::Array(items), ArgAction::Append) => {
                items.iter().map(|item| one(item.get_ref())).collect()
            }
            (_, action) if action.takes_values() => Ok(vec![one(value)?]),
            (DeValue::Boolean(on), _) => Ok(Vec::from_iter(on.then(|| format!("--{name}").into()))),
            _ => bail!("{name} must be true or false"),
        }
    }

    pub(crate) fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    /// The place of a byte, for a message.
    pub(crate) fn at(&self, offset: usize) -> String {
        format!("{}, line {}", self.path.display(), self.line(offset))
    }
}

/// `max-players`, `max_players` and `maxPlayers` are one key.
fn flag_named<'a>(command: &'a Command, key: &str) -> anyhow::Result<(&'a str, &'a Arg)> {
    let bare = |name: &str| name.replace(['-', '_'], "").to_ascii_lowercase();
    let flags = || {
        let named = command.get_arguments().filter_map(|flag| Some((flag.get_long()?, flag)));
        named.filter(|(name, _)| *name != "config")
    };
    flags().find(|(name, _)| bare(name) == bare(key)).with_context(|| {
        let known: Vec<&str> = flags().map(|(name, _)| name).collect();
        format!("unknown key {key}; the keys are {}", known.join(", "))
    })
}

/// The cause alone, without clap's usage text.
pub(crate) fn gist(error: &clap::Error) -> String {
    if let (Some(cause), Some(value)) = (error.source(), error.get(ContextKind::InvalidValue)) {
        return format!("{cause} (found '{value}')");
    }
    let report = error.to_string();
    let cause = report.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    cause.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A single value as a flag would take it. A float stays as written, since version 1.10 is not 1.1.
pub(crate) fn text(value: &DeValue<'_>) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(n) => i128::from_str_radix(n.as_str(), n.radix()).ok()?.to_string(),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(_) | DeValue::Table(_) => return None,
    })
}
