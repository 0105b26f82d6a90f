//! `export` and `import`: backups, and moves to another service.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context;
use musterlist_api::admin::Holdings;
use serde_json::value::RawValue;

use super::Flags;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct ImportArgs {
    /// What 'export' printed, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn export(flags: Flags) -> anyhow::Result<ExitCode> {
    terminal::print_json(&flags.connect()?.ask::<Box<RawValue>>("GET", "/export")?)?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn import(ImportArgs { file, flags }: ImportArgs) -> anyhow::Result<ExitCode> {
    let text = if file == Path::new("-") {
        io::read_to_string(io::stdin())
    } else {
        fs::read_to_string(&file)
    };
    let text = text.with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?;
    let held = flags.connect()?.request("POST", "/import", Some(text.as_bytes()));
    let held = held.with_context(|| format!("importing {}", file.display()))?;
    flags.show(&held, |Holdings { apps, tokens, bans, locations }| {
        format!("Imported. The service now holds apps: {apps}, tokens: {tokens}, bans: {bans}, locations: {locations}.")
    })
}
