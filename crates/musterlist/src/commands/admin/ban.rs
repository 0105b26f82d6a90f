//! `ban`: keeps a server, an address or a network off an app's list.

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use musterlist_api::admin::{AppStatus, Ban, BanTarget};

use super::{Args, app_path, encoded, or_dash, table_or};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Remove the matching servers now, and refuse their heartbeats
    Add {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
        /// An address, a CIDR network or a server id
        target: BanTarget,
        /// What the host is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List an app's bans
    List {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
    },
    /// Lift a ban
    Remove {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
        /// The address, network or server id that was banned
        target: BanTarget,
    },
}

pub(crate) fn run(Args { action, flags }: Args<Action>) -> anyhow::Result<ExitCode> {
    let admin = flags.connect()?;
    let path = |app: &str| app_path(app) + "/bans";
    match action {
        Action::Add { app, target, reason } => {
            let live = || {
                let status: AppStatus = admin.ask("GET", &app_path(&app))?;
                anyhow::Ok(status.listed_servers + status.hidden_servers)
            };
            let before = live()?;
            let ban: Ban = admin.send("POST", &path(&app), &Ban { target, reason })?;
            let after = live()?;
            flags.show(&ban, |ban| {
                let (kind, target) = (kind(ban), &ban.target);
                format!("Banned the {kind} {target}. Live servers: {before} before, {after} now.")
            })
        }
        Action::List { app } => flags.show(&admin.ask("GET", &path(&app))?, |bans: &Vec<Ban>| {
            let row =
                |ban: &Ban| vec![ban.target.to_string(), kind(ban).into(), or_dash(&ban.reason)];
            table_or("No bans.", &["TARGET", "KIND", "REASON"], bans.iter().map(row))
        }),
        Action::Remove { app, target } => {
            let path = format!("{}?target={}", path(&app), encoded(&target.to_string()));
            flags.show(&admin.ask("DELETE", &path)?, |ban: &Ban| {
                format!("Lifted the ban on {}.", ban.target)
            })
        }
    }
}

fn kind(ban: &Ban) -> &'static str {
    match ban.target {
        BanTarget::Network(_) => "network",
        BanTarget::ServerId(_) => "server id",
    }
}
