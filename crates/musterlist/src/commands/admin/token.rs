//! `token`: what game servers heartbeat with.

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use musterlist_api::admin::{IssuedToken, NewToken, Token};

use super::{Args, app_path, encoded, or_dash, table_or};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Issue another token, which is shown only once
    Create {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
        /// Make this the meta.location of every server that uses the token
        #[arg(long, value_name = "ID")]
        location: Option<String>,
        /// Keep it from players: in an open app it may then do all that it could in a closed one
        #[arg(long)]
        trusted: bool,
        /// Give its servers this tag, such as official; implies --trusted (repeatable)
        #[arg(long, value_name = "TAG")]
        tag: Vec<String>,
        /// What you call it, for 'token list'
        #[arg(long, value_name = "TEXT")]
        label: Option<String>,
    },
    /// List an app's tokens, without their secrets
    List {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
    },
    /// Refuse a token from the next request on
    Revoke {
        /// The app's name or public id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        app: String,
        /// The id that 'token list' shows
        token_id: String,
    },
}

pub(crate) fn run(Args { action, flags }: Args<Action>) -> anyhow::Result<ExitCode> {
    let admin = flags.connect()?;
    let path = |app: &str| app_path(app) + "/tokens";
    match action {
        Action::Create { app, location, trusted, tag, label } => {
            let advice =
                if trusted || !tag.is_empty() { " Never ship it in the game." } else { "" };
            let request = NewToken { location, trusted, tags: tag, label };
            let issued: IssuedToken = admin.send("POST", &path(&app), &request)?;
            flags.show(&issued, |IssuedToken { token, token_id }| {
                format!(
                    "token     {token}\ntoken id  {token_id}\n\nThe token is shown only this once.{advice}"
                )
            })
        }
        Action::List { app } => {
            flags.show(&admin.ask("GET", &path(&app))?, |tokens: &Vec<Token>| {
                let header = ["TOKEN ID", "CREATED", "LABEL", "LOCATION", "TAGS", "STATE"];
                table_or("No tokens.", &header, tokens.iter().map(row))
            })
        }
        Action::Revoke { app, token_id } => {
            anyhow::ensure!(
                !token_id.starts_with("dsc_"),
                "that is the token itself: give its id (tok_...), which 'token list' shows"
            );
            let token: Token =
                admin.ask("DELETE", &format!("{}/{}", path(&app), encoded(&token_id)))?;
            flags.show(&token, |token| format!("Revoked {}.", token.token_id))
        }
    }
}

fn row(token: &Token) -> Vec<String> {
    // The formatter panics past the year 9999.
    let seconds = std::time::Duration::from_secs(token.created_at.min(253_402_300_799));
    vec![
        token.token_id.clone(),
        humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + seconds).to_string(),
        or_dash(&token.label),
        or_dash(&token.location),
        or_dash(&Some(token.tags.join(",")).filter(|tags| !tags.is_empty())),
        match (token.revoked, token.trusted) {
            (true, _) => "revoked",
            (false, true) => "active, trusted",
            (false, false) => "active",
        }
        .into(),
    ]
}
