//! `--config`: many servers in one TOML file.
//!
//! Its keys are turned into flags, so that each setting is defined and checked once. A server's own
//! keys win over the command line, which wins over the keys at the top of the file.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, anyhow, bail, ensure};
use clap::{CommandFactory, Parser};
use musterlist_client::Meta;
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Args;
use super::plan::Plan;
use super::source::Source;

const MOST_SERVERS: usize = 1000;
/// Named relative to the file, not to where the command runs.
const PATHS: [&str; 2] = ["status-file", "ca-cert"];

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true, disable_help_flag = true)]
struct Flags {
    #[command(flatten)]
    args: Args,
}

/// The keys of one table.
#[derive(Clone, Default)]
struct Keys {
    flags: BTreeMap<String, Vec<OsString>>,
    meta: Map<String, Value>,
}

pub(super) fn read(path: &Path) -> anyhow::Result<Vec<Plan>> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    // After the program's name and the subcommand's.
    let command_line: Vec<OsString> = env::args_os().skip(2).collect();
    File { path, text: text.trim_start_matches('\u{feff}') }.plans(&command_line)
}

struct File<'a> {
    path: &'a Path,
    text: &'a str,
}

impl File<'_> {
    fn plans(&self, command_line: &[OsString]) -> anyhow::Result<Vec<Plan>> {
        // The parser's own report would quote the line, which may hold a token.
        let mut top = DeTable::parse(self.text)
            .map_err(|e| {
                anyhow!("{}: {}", self.at(e.span().unwrap_or_default().start), e.message())
            })?
            .into_inner();
        let servers = top.remove("server").or_else(|| top.remove("servers"));
        let shared = self.keys(&top)?;
        let servers = servers.as_ref().and_then(|servers| servers.get_ref().as_array());
        let servers = servers.filter(|servers| (1..=MOST_SERVERS).contains(&servers.len()));
        let servers = servers.with_context(|| {
            format!("{} needs 1 to {MOST_SERVERS} tables headed [[server]]", self.path.display())
        })?;

        let (mut plans, mut lines_by_identity) = (Vec::new(), HashMap::new());
        for server in servers {
            let (start, table) = (server.span().start, server.get_ref().as_table());
            let own =
                self.keys(table.with_context(|| format!("{}: expected a table", self.at(start)))?)?;
            let mut plan = plan(&shared, command_line, own).with_context(|| self.at(start))?;
            if let Some(identity) = identity(&plan)
                && let Some(first) = lines_by_identity.insert(identity, self.line(start))
            {
                bail!(
                    "{}: this would replace the server on line {first}; give each its own port or server-id",
                    self.at(start)
                );
            }
            let label = plan.given.server_id.clone().or(Some(plan.given.name.clone()));
            let by_line = || format!("line {}", self.line(start));
            plan.label = Some(label.filter(|label| !label.is_empty()).unwrap_or_else(by_line));
            plans.push(plan);
        }
        Ok(plans)
    }

    fn keys(&self, table: &DeTable<'_>) -> anyhow::Result<Keys> {
        let mut keys = Keys::default();
        for (key, value) in table {
            self.add(&mut keys, key.get_ref(), value).with_context(|| self.at(key.span().start))?;
        }
        Ok(keys)
    }

    fn add(&self, keys: &mut Keys, key: &str, value: &Spanned<DeValue<'_>>) -> anyhow::Result<()> {
        let (flag, action) = flag_named(key)?;
        let is_list = matches!(action, clap::ArgAction::Append);
        let one = |value: &Spanned<DeValue<'_>>| -> anyhow::Result<OsString> {
            let mut argument = OsString::from(format!("--{flag}="));
            let text = text(value.get_ref()).with_context(|| format!("{key} takes one value"))?;
            match self.path.parent().filter(|_| PATHS.contains(&flag.as_str())) {
                Some(folder) => argument.push(folder.join(text)),
                None => argument.push(text),
            }
            Ok(argument)
        };
        let arguments = match value.get_ref() {
            DeValue::Table(table) if flag == "meta" => {
                keys.meta = object(table);
                return Ok(());
            }
            DeValue::Array(items) if is_list => items.iter().map(one).collect::<Result<_, _>>()?,
            _ if action.takes_values() => vec![one(value)?],
            DeValue::Boolean(on) => Vec::from_iter(on.then(|| format!("--{flag}").into())),
            _ => bail!("{key} must be true or false"),
        };
        Flags::try_parse_from(&arguments).map_err(|error| anyhow!("{key}: {}", gist(&error)))?;
        ensure!(keys.flags.insert(flag, arguments).is_none(), "{key} is given twice");
        Ok(())
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn at(&self, offset: usize) -> String {
        format!("{}, line {}", self.path.display(), self.line(offset))
    }
}

fn plan(shared: &Keys, command_line: &[OsString], own: Keys) -> anyhow::Result<Plan> {
    let inherited = shared.flags.iter().filter(|(flag, _)| !own.flags.contains_key(*flag));
    let arguments = inherited.flat_map(|(_, arguments)| arguments);
    let arguments = arguments.chain(command_line).chain(own.flags.values().flatten());
    let mut args = Flags::try_parse_from(arguments).map_err(|error| anyhow!(gist(&error)))?.args;

    let listing = &mut args.settings.listing;
    listing.meta.retain(|(key, _)| !own.meta.contains_key(key));
    for (key, value) in shared.meta.clone().into_iter().chain(own.meta) {
        listing.typed_meta =
            Some(listing.typed_meta.take().unwrap_or_else(Meta::default).with(&key, value));
    }
    Plan::new(&args.settings, &args.connection)
}

/// What two servers have in common if the service would take them for one.
fn identity(plan: &Plan) -> Option<String> {
    let (list, given) = (plan.config.list.as_ref()?, &plan.given);
    let elsewhere = match &plan.source {
        Some(Source::File(path)) => path.to_str(),
        Some(Source::A2s(game) | Source::Minecraft(game)) => Some(game.host.as_str()),
        None => None,
    };
    let place = format!("{:?} {:?} {elsewhere:?} {}", given.ip, list.bind, given.port);
    Some(format!(
        "{} {} {}",
        list.service.url(),
        list.token,
        given.server_id.clone().unwrap_or(place)
    ))
}

/// `max-players`, `max_players` and `maxPlayers` are one key.
fn flag_named(key: &str) -> anyhow::Result<(String, clap::ArgAction)> {
    let bare = |name: &str| name.replace(['-', '_'], "").to_ascii_lowercase();
    let command = Flags::command();
    let flags = || {
        let all =
            command.get_arguments().filter_map(|arg| Some((arg.get_long()?, arg.get_action())));
        all.filter(|(flag, _)| *flag != "config")
    };
    let found = flags().find(|(flag, _)| bare(flag) == bare(key));
    found.map(|(flag, action)| (flag.to_owned(), action.clone())).with_context(|| {
        let known: Vec<&str> = flags().map(|(flag, _)| flag).collect();
        format!(
            "unknown key {key}; under [[server]] or above it, the keys are {}",
            known.join(", ")
        )
    })
}

/// The cause alone, without clap's usage text.
fn gist(error: &clap::Error) -> String {
    let report = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    report.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

/// A float stays as it was written, since version 1.10 is not 1.1.
fn text(value: &DeValue<'_>) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(n) => i128::from_str_radix(n.as_str(), n.radix()).ok()?.to_string(),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(_) | DeValue::Table(_) => return None,
    })
}

fn object(table: &DeTable<'_>) -> Map<String, Value> {
    table.iter().map(|(key, value)| (key.get_ref().to_string(), json(value.get_ref()))).collect()
}

fn json(value: &DeValue<'_>) -> Value {
    match value {
        DeValue::Table(table) => object(table).into(),
        DeValue::Array(items) => items.iter().map(|item| json(item.get_ref())).collect(),
        DeValue::String(text) => text.as_ref().into(),
        other => text(other).map_or(Value::Null, |text| text.parse().unwrap_or(text.into())),
    }
}
