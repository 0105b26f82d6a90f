//! `musterlist known-hosts`: keeps a file of servers' identity keys.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use musterlist_client::known_hosts::ChangedKey;
use serde_json::json;

use super::lan::log;
use super::progress::Progress;
use crate::connection::ServiceArgs;
use crate::terminal;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Refresh FILE from the identity keys in an app's list
    Sync {
        /// The app's public id
        #[arg(long, value_name = "PUBLIC_ID")]
        app: String,
        /// The file of `HOST HEXKEY` lines; made if it does not exist
        file: PathBuf,
        /// Replace a key on file that differs from the listed one
        #[arg(long)]
        accept_changed: bool,
        /// Print what was done as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        connection: ServiceArgs,
    },
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    let Command::Sync { app, file, accept_changed, json, connection } = command;
    let mut progress = Progress::new();
    let report =
        connection.service()?.sync_known_hosts(&app, &file, accept_changed, |done, all| {
            progress.show(format_args!("read {done} of {all} servers"));
        })?;
    drop(progress);

    for host in &report.unpinned {
        log(format!("{host} is not pinned, because the servers there have different keys"));
    }
    for address in &report.ambiguous {
        log(format!("warning: {address} is listed with more than one key, and is left out"));
    }
    for ChangedKey { host, old, new, .. } in &report.changed {
        log(format!("the key of {host} has changed from {old} to {new}"));
    }
    let changed = report.changed.len();
    if json {
        let describe = |key: &ChangedKey| json!({"host": key.host, "old": key.old, "new": key.new});
        terminal::print_json(&json!({
            "added": report.added, "changed": Vec::from_iter(report.changed.iter().map(describe)),
            "accepted": accept_changed, "shared": report.shared, "ambiguous": report.ambiguous,
            "unpinned": report.unpinned,
        }))?;
    } else {
        let replaced = if accept_changed { changed } else { 0 };
        let summary =
            format!("{}: {} added, {replaced} replaced", file.display(), report.added.len());
        terminal::print(terminal::text(&summary))?;
    }
    ensure!(
        accept_changed || changed == 0,
        "the keys on file were kept; once you know why they changed, run again with --accept-changed"
    );
    ensure!(
        report.unpinned.is_empty(),
        "netchan keeps one key for a host, whatever the port, and accepts any key where it has \
         none: give the servers of a host one key, or give each an address of its own"
    );
    Ok(ExitCode::SUCCESS)
}
