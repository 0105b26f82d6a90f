//! `musterlist browse`: shows the servers that a player would see.

mod output;

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use musterlist_lan::beacon::game_id;
use musterlist_lan::socket::LanBrowser;
use musterlist_lan::{BrowserConfig, KnownHosts};

use super::lan::{self, LanArgs, log};
use super::stop::Stop;
use crate::terminal;

const PROBING_TIME: Duration = Duration::from_secs(1);
/// The longest that a server stays silent.
const LISTENING_TIME: Duration = Duration::from_secs(15);
const REDRAW_GAP: Duration = Duration::from_millis(100);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Look on the LAN for this game: a number, or a name that stands for its hash
    #[arg(long, value_name = "ID", value_parser = game_id)]
    game: Option<u32>,
    /// Mark servers that claim a key from this file of `HOST HEXKEY` lines
    #[arg(long, value_name = "FILE")]
    known_hosts: Option<PathBuf>,
    /// How long to listen [default: 1, or 15 with no game to probe for]
    #[arg(long, value_name = "N", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Keep the table current until interrupted
    #[arg(long, conflicts_with = "seconds")]
    watch: bool,
    /// Print one JSON array; with --watch, one event a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    lan: LanArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let stop = Stop::on_signals()?;
    let config = BrowserConfig {
        game: args.game,
        version: None,
        known_hosts: args
            .known_hosts
            .as_deref()
            .map(read_known_hosts)
            .transpose()?
            .unwrap_or_default(),
        network: args.lan.config()?,
    };
    let mut browser = LanBrowser::open(config).context(args.lan.port_problem())?;
    if let Some(error) = browser.listen_error() {
        log(format!("warning: only probing, as the beacon port will not open: {error}"));
    }

    let time = args.seconds.unwrap_or(args.game.map_or(LISTENING_TIME, |_| PROBING_TIME));
    if args.game.is_none() {
        let how_long = if args.watch { String::new() } else { format!(" for {time:?}") };
        log(format!("no --game to probe for, so listening to every game{how_long}"));
    }
    if args.watch {
        args.watch(&mut browser, &stop, time)?;
    } else {
        args.look_once(&mut browser, &stop, time)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn look_once(&self, browser: &mut LanBrowser, stop: &Stop, time: Duration) -> io::Result<()> {
        let start = Instant::now();
        browser.poll();
        while let Some(left) = time.checked_sub(start.elapsed()).filter(|_| !stop.is_asked()) {
            browser.wait(left);
            browser.poll();
        }
        let servers = output::sorted(browser.servers());
        if servers.is_empty() {
            self.explain_silence(browser);
        }
        if self.json {
            terminal::print_json(&servers.into_iter().map(output::row).collect::<Vec<_>>())
        } else if servers.is_empty() {
            Ok(())
        } else {
            terminal::print(output::table(&servers, self.game.is_none()))
        }
    }

    fn watch(&self, browser: &mut LanBrowser, stop: &Stop, patience: Duration) -> io::Result<()> {
        let start = Instant::now();
        let clear = if io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
        let (mut drawn, mut is_stale, mut owes_hint) = (start, !self.json, true);
        while !stop.is_asked() {
            for event in browser.poll() {
                owes_hint = false;
                if self.json {
                    terminal::print_json(&output::event(&event))?;
                } else {
                    is_stale = true;
                }
            }
            if is_stale && drawn.elapsed() >= REDRAW_GAP {
                let table = output::table(&output::sorted(browser.servers()), self.game.is_none());
                terminal::print(format_args!("{clear}{table}\n"))?;
                (drawn, is_stale) = (Instant::now(), false);
            }
            if owes_hint && start.elapsed() >= patience {
                self.explain_silence(browser);
                owes_hint = false;
            }
            browser.wait(if is_stale { REDRAW_GAP } else { Duration::MAX });
        }
        Ok(())
    }

    fn explain_silence(&self, browser: &LanBrowser) {
        log(match self.game {
            Some(game) => format!("No server of game {game:#010x} answered. Probes went to:"),
            None => "No server was heard. Listened for beacons to:".to_owned(),
        });
        let routes =
            browser.routes().filter(|r| self.game.is_some() || r.destination.interface.is_some());
        routes.for_each(|route| log(format!("  {}", lan::describe(route))));
        let causes = "The usual causes:
  - The server has another --game or --lan-port. Leave out --game to hear every game.
  - A firewall on either machine drops UDP to the beacon port.
  - Guest Wi-Fi, a VPN or a container keeps broadcasts out. Try --to SERVER here, and from
    another subnet also --allow-from THIS_NETWORK on the server.";
        causes.lines().for_each(log);
    }
}

fn read_known_hosts(path: &Path) -> anyhow::Result<KnownHosts> {
    let read = || -> anyhow::Result<_> { Ok(fs::read_to_string(path)?.parse()?) };
    read().with_context(|| format!("cannot read --known-hosts {}", path.display()))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds, such as 3 or 0.5")
}
