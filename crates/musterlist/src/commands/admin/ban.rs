//! `ban`: keeps a server, an address or a network off an app's list.

use std::process::ExitCode;

use musterlist_api::admin::{Ban, BanTarget};

use super::{Args, app_path, encoded, or_dash, table_or};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Remove the matching servers now, and refuse their heartbeats
    Add {
        /// The app's name or public id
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
        app: String,
    },
    /// Lift a ban
    Remove {
        /// The app's name or public id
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
            let ban: Ban = admin.send("POST", &path(&app), &Ban { target, reason })?;
            flags.show(&ban, |ban| format!("Banned the {} {}.", kind(ban), ban.target))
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
