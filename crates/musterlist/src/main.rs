//! The `musterlist` command.

mod commands;
mod connection;
mod data_folder;
mod flag_file;
mod paste;
mod terminal;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};
use commands::{admin, serve};

/// Once a fleet has left holes in glibc's heap, a query's allocations take a seventh of its time.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How players find game servers, on the LAN and on the internet.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the list service
    Serve(serve::Args),
    /// Create and change apps, one for each game
    App(admin::Args<admin::app::Action>),
    /// Issue and revoke the tokens that game servers heartbeat with
    Token(admin::Args<admin::token::Action>),
    /// Add and remove the public keys that check signed player tokens
    PlayerKey(admin::Args<admin::player_key::Action>),
    /// Name the zones to which players measure their latency
    Location(admin::Args<admin::location::Action>),
    /// Keep a server, an address or a network off an app's list
    Ban(admin::Args<admin::ban::Action>),
    /// Give admins, moderators and monitoring their own tokens
    Operator(admin::Args<admin::operator::Action>),
    /// Show who changed what and when, newest first
    Audit(admin::operator::AuditArgs),
    /// Print all apps, tokens (as hashes), bans and locations as JSON
    Export(admin::Flags),
    /// Add what 'export' printed to a service
    Import(admin::transfer::ImportArgs),
    /// Answer latency measurements, in one zone
    LatencyBeacon(serve::BeaconArgs),
    /// Lend UDP ports to hosts behind routers, in one zone
    Relay(serve::relay::Args),
    /// Make a game server findable, with no change to the game
    Announce(commands::announce::Args),
    /// Show the servers that a player would find
    Browse(commands::browse::Args),
    /// Get seats on a server, and print its addresses and a join ticket
    Join(commands::join::Args),
    /// Find out why a server is not listed, given the flags of announce
    Doctor(commands::doctor::Args),
    /// Measure the round trip to every location
    Latency(commands::latency::Args),
    /// Keep a file of servers' identity keys
    #[command(subcommand)]
    KnownHosts(commands::known_hosts::Command),
    /// Print shell completions
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| blame_environment(error).exit());
    run(cli.command).unwrap_or_else(|error| {
        if terminal::reader_left(&error) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {}", terminal::lines(&connection::explain_chain(&error)));
        ExitCode::FAILURE
    })
}

/// Clap names the flag even when the bad value came from the flag's variable.
fn blame_environment(mut error: clap::Error) -> clap::Error {
    let text = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (usage, value) = (text(ContextKind::InvalidArg), text(ContextKind::InvalidValue));
    let flag = usage.split(' ').next().unwrap_or_default().trim_start_matches('-');
    let variable = format!("MUSTERLIST_{}", flag.to_uppercase().replace('-', "_"));
    if std::env::var(&variable).is_ok_and(|set| set.split(',').any(|part| part == value)) {
        error.insert(ContextKind::InvalidArg, ContextValue::String(variable));
    }
    error
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(args),
        Command::App(args) => admin::app::run(args),
        Command::Token(args) => admin::token::run(args),
        Command::PlayerKey(args) => admin::player_key::run(args),
        Command::Location(args) => admin::location::run(args),
        Command::Ban(args) => admin::ban::run(args),
        Command::Operator(args) => admin::operator::run(args),
        Command::Audit(args) => admin::operator::audit(args),
        Command::Export(flags) => admin::transfer::export(flags),
        Command::Import(args) => admin::transfer::import(args),
        Command::LatencyBeacon(args) => serve::run_beacon(args),
        Command::Relay(args) => serve::relay::run(args),
        Command::Announce(args) => commands::announce::run(args),
        Command::Browse(args) => commands::browse::run(args),
        Command::Join(args) => commands::join::run(args),
        Command::Doctor(args) => commands::doctor::run(args),
        Command::Latency(args) => commands::latency::run(args),
        Command::KnownHosts(command) => commands::known_hosts::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "musterlist", &mut script);
            terminal::print(String::from_utf8_lossy(&script))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
