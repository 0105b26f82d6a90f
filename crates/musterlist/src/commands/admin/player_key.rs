//! `player-key`: the public keys of a studio's login service.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use musterlist_api::admin::{NewPlayerKey, PlayerKey};

use super::{Args, app_path, encoded, table_or};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Take player tokens that this key has signed with ES256
    Add {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
        /// A P-256 public key, as 'openssl pkey -pubout' writes it
        #[arg(value_name = "PUBLIC.pem")]
        file: PathBuf,
        /// The kid in those tokens' headers, if they have one
        #[arg(long, value_name = "ID")]
        kid: Option<String>,
    },
    /// List an app's keys
    List {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
    },
    /// Refuse the tokens of a key from now on
    Remove {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
        /// The kid that 'player-key list' shows
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        kid: String,
    },
}

pub(crate) fn run(Args { action, flags }: Args<Action>) -> anyhow::Result<ExitCode> {
    let admin = flags.connect()?;
    let path = |app: &str| app_path(app) + "/player-keys";
    match action {
        Action::Add { app, file, kid } => {
            let bytes =
                fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            // This follows a byte order mark, such as that of Windows PowerShell's UTF-16.
            let pem = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
            ensure!(
                !pem.contains("PRIVATE KEY"),
                "{} is a private key, which must stay with your login service: give its public \
                 half, from 'openssl pkey -pubout'",
                file.display()
            );
            let key: PlayerKey = admin.send("POST", &path(&app), &NewPlayerKey { kid, pem })?;
            flags.show(&key, |PlayerKey { kid, .. }| {
                format!(
                    "Added the key {kid}. Its tokens count while --player-tokens is signed or both."
                )
            })
        }
        Action::List { app } => {
            flags.show(&admin.ask("GET", &path(&app))?, |keys: &Vec<PlayerKey>| {
                table_or("No player keys.", &["KID"], keys.iter().map(|key| vec![key.kid.clone()]))
            })
        }
        Action::Remove { app, kid } => {
            let key: PlayerKey =
                admin.ask("DELETE", &format!("{}/{}", path(&app), encoded(&kid)))?;
            flags.show(&key, |key| format!("Removed the key {}.", key.kid))
        }
    }
}
