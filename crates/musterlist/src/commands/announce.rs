//! `musterlist announce`: makes a game server findable, with no change to the game.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use musterlist_api::IdentityKey;
use musterlist_lan::beacon::{MAX_TEXT, game_id, shorten};
use musterlist_lan::socket::LanAnnouncer;
use musterlist_lan::{ServerInfo, Version};

use super::lan::{self, LanArgs, log};
use super::stop::Stop;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name that players see
    #[arg(long, value_name = "TEXT")]
    name: String,
    /// The port that players connect to
    #[arg(long, value_name = "N", value_parser = lan::port)]
    port: u16,
    /// Players now
    #[arg(long, value_name = "N", default_value_t = 0)]
    players: u32,
    /// Players at most
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_players: u32,
    /// The game's version; of 1.4.2 a beacon carries only 1.4
    #[arg(long, value_name = "VERSION")]
    game_version: Option<String>,
    /// The server's X25519 identity public key, as 64 hex digits
    #[arg(long, value_name = "HEX")]
    key: Option<IdentityKey>,
    #[command(flatten)]
    beacon: BeaconArgs,
    #[command(flatten)]
    lan: LanArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Local network")]
struct BeaconArgs {
    /// Announce on the LAN as this game: a number, or a name that stands for its hash
    #[arg(long, value_name = "ID", value_parser = game_id)]
    game: u32,
    /// The version of the game's network protocol
    #[arg(long, value_name = "N", default_value_t = 0)]
    wire: u16,
    /// Bits whose meaning is up to the game
    #[arg(long, value_name = "BITS", default_value_t = 0, value_parser = bits)]
    modes: u32,
    /// 0x1: a login is needed; 0x2: accounts can be made here
    #[arg(long, value_name = "BITS", default_value_t = 0, value_parser = bits)]
    flags: u32,
    /// How to reach you, in 64 bytes at most; everyone on the network can read it
    #[arg(long, value_name = "TEXT")]
    contact: Option<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let stop = Stop::on_signals()?;
    let (info, config) = (args.info()?, args.lan.config()?);
    ensure!(
        info.port != config.port,
        "the game and its beacons cannot share port {}; pick another --lan-port on both sides",
        info.port
    );
    let mut announcer = LanAnnouncer::open(info, config).context(args.lan.port_problem())?;
    let ServerInfo { name, port, game, .. } = announcer.info();
    log(format!("announcing \"{name}\" on the LAN: game {game:#010x}, port {port}"));

    let mut told = BTreeSet::new();
    while !stop.is_asked() {
        announcer.poll().into_iter().for_each(log);
        let routes: BTreeSet<String> = announcer.routes().map(lan::describe).collect();
        routes.difference(&told).for_each(|route| log(format!("beacons go to {route}")));
        told = routes;
        announcer.wait(Duration::MAX);
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn info(&self) -> anyhow::Result<ServerInfo> {
        let BeaconArgs { game, wire, modes, flags, .. } = self.beacon;
        let contact = self.beacon.contact.clone().unwrap_or_default();
        // Half an address reaches nobody, or somebody else, so a contact is never shortened.
        ensure!(contact.len() <= MAX_TEXT, "--contact is over {MAX_TEXT} bytes; shorten it");

        let name = shorten(&self.name).to_owned();
        if name != self.name {
            log(format!(
                "warning: a beacon holds {MAX_TEXT} bytes of the name, so it is shortened to \"{name}\""
            ));
        }
        let version = self.game_version.as_deref().unwrap_or("0");
        let version = Version::parse(wire, version).unwrap_or_else(|| {
            log(format!(
                "warning: a beacon's version is two numbers up to 65535, so \"{version}\" goes out as 0.0"
            ));
            Version { wire, ..Version::default() }
        });
        let [players, capacity] =
            [self.players, self.max_players].map(|count| count.try_into().unwrap_or(u16::MAX));
        Ok(ServerInfo {
            game,
            version,
            port: self.port,
            players,
            capacity,
            modes,
            flags,
            instance: 0,
            name,
            contact,
            key: self.key.map(|key| key.0),
        })
    }
}

fn bits(text: &str) -> Result<u32, &'static str> {
    let bits = match text.to_ascii_lowercase().split_at_checked(2) {
        Some(("0x", digits)) => u32::from_str_radix(digits, 16),
        Some(("0b", digits)) => u32::from_str_radix(digits, 2),
        _ => text.parse(),
    };
    bits.or(Err("expected 32 bits, written as in 9, 0x9 or 0b1001"))
}
