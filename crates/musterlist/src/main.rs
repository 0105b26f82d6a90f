//! The `musterlist` command.

mod commands;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// How players find game servers, on the LAN and on the internet.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a game server findable, with no change to the game
    Announce(commands::announce::Args),
    /// Show the servers that a player would find
    Browse(commands::browse::Args),
    /// Print shell completions
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        if terminal::reader_left(&error) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {}", terminal::lines(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Announce(args) => return commands::announce::run(args),
        Command::Browse(args) => return commands::browse::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "musterlist", &mut script);
            terminal::print(String::from_utf8_lossy(&script))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
