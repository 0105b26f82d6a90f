//! The benchmarks, one to a subcommand.

mod admin;
mod against;
mod catalog;
mod client;
mod cluster;
mod hostile;
mod https;
mod index;
mod joining;
mod list;
mod memory;
mod million;
mod relay;
mod restart;
mod siege;
mod soak;
mod tunnel;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};

use crate::fleet::{Fleet, Game};
use crate::process::Cores;
use crate::service::Service;
use crate::wrk::{self, Cost};

/// The size of fleet at which the targets are set.
const SERVERS: u64 = 100_000;
/// How many requests of a shape are drawn for wrk to go through.
const DRAWN: usize = 20_000;
/// It is set when this program runs again in a network of its own.
const ISOLATED: &str = "MUSTERLIST_BENCH_ISOLATED";

/// Measures the service over HTTP and prints Markdown tables. With no command, runs the main parts.
#[derive(Parser)]
#[command(name = "scripts/bench")]
pub struct Options {
    #[command(subcommand)]
    part: Option<Part>,
    /// How long each figure is measured for
    #[arg(long, global = true, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=60))]
    seconds: u32,
    /// Measure only the rows whose names contain one of these
    #[arg(long, global = true, value_delimiter = ',', value_name = "TEXT")]
    only: Vec<String>,
    /// Leave out PostgreSQL
    #[arg(long, global = true)]
    no_postgres: bool,
    /// The size of the fleet in the parts list, against, restart and client
    #[arg(long, global = true, default_value_t = SERVERS, value_parser = clap::value_parser!(u64).range(100..=SERVERS))]
    servers: u64,
    /// Only this fleet, in the parts list, https and against
    #[arg(long, global = true)]
    fleet: Option<Game>,
}

#[derive(Clone, Subcommand)]
enum Part {
    /// Hosts and players over HTTPS, beside nginx
    Https,
    /// Queries and heartbeats on each fleet, beside nginx and PostgreSQL
    List,
    /// Quick-joins at 100,000 servers, beside PostgreSQL, and on a cluster
    Joining,
    /// 100 small apps, and two cores
    Spread,
    /// 1,000,000 servers, and their expiry all at once
    Million,
    /// The worst queries, and what a stream of them does to everyone else
    Hostile,
    /// Resident memory: at rest, after turnover, and with keys chosen to waste it
    Memory,
    /// A start with a saved list
    Restart,
    /// Nodes on Valkey, beside one node alone
    Cluster,
    /// Admin changes at 100,000 servers, and how long they hold up other requests
    Admin,
    /// Imports, edits and exports of a very large catalog
    Catalog,
    /// Honest traffic beside every load that a stranger can make, under a memory cap
    Siege,
    /// The index alone, with no HTTP (not part of the default run)
    Index,
    /// Lists, joins and relayed games beside stalled and malformed requests; not run by default
    Soak {
        /// How long
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=600))]
        minutes: u64,
    },
    /// This build beside another, in short turns, which suits a busy host; not run by default
    Against {
        /// The other build's `musterlist`
        program: PathBuf,
    },
    /// The client library and the command: an idle frame, and reading the list
    Client,
    /// The relay beside coturn, the delay that it adds to 500 games, and an idle lease's memory
    Relay,
    /// What the library's two local hops add to a round trip on a direct path
    Tunnel,
}

impl Part {
    const DEFAULT: &[Self] = &[
        Self::Https,
        Self::List,
        Self::Joining,
        Self::Spread,
        Self::Million,
        Self::Hostile,
        Self::Memory,
        Self::Restart,
        Self::Cluster,
        Self::Admin,
        Self::Catalog,
        Self::Siege,
        Self::Client,
        Self::Relay,
        Self::Tunnel,
    ];
}

/// What every part is given.
struct Run {
    options: Options,
    cores: Cores,
}

/// Runs the chosen parts.
pub fn run(options: Options) -> Result<()> {
    let run = Run { options, cores: Cores::claim()? };
    let about = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = about.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let (model, seconds) = (model.map_or("unknown", |(_, name)| name), run.options.seconds);
    if !is_isolated() {
        println!("Processor: {model}. Each figure is measured for {seconds} s.");
    }
    for part in run.options.part.as_ref().map_or(Part::DEFAULT, std::slice::from_ref) {
        match part {
            Part::Https => run.fleets().try_for_each(|fleet| https::run(&run, fleet))?,
            Part::List => run.fleets().try_for_each(|fleet| list::run(&run, fleet))?,
            Part::Against { program } => {
                run.fleets().try_for_each(|fleet| against::run(&run, fleet, program))?;
            }
            Part::Spread => list::spread(&run)?,
            Part::Joining => joining::run(&run)?,
            Part::Million => million::run(&run)?,
            Part::Hostile => hostile::run(&run)?,
            Part::Admin => admin::run(&run)?,
            Part::Catalog => catalog::run(&run)?,
            Part::Siege => siege::run(&run)?,
            Part::Client => client::run(&run)?,
            Part::Relay => relay::run(&run)?,
            Part::Tunnel => tunnel::run(&run)?,
            Part::Cluster => cluster::run(&run)?,
            Part::Memory => memory::run(&run)?,
            Part::Restart => restart::run(&run)?,
            Part::Index => index::run(&run),
            Part::Soak { minutes } => soak::run(&run, *minutes)?,
        }
    }
    Ok(())
}

fn is_isolated() -> bool {
    env::var_os(ISOLATED).is_some()
}

impl Run {
    /// Runs this program again for `part` and its flags, in a network that has only loopback.
    fn isolate(&self, part: &str) -> Result<()> {
        let Options { seconds, servers, only, .. } = &self.options;
        let cores = format!("{},{}", self.cores.tested, self.cores.load);
        let mut command = Command::new("taskset");
        command.args(["-c", &cores, "unshare", "--map-root-user", "--net"]);
        command.args(["sh", "-c", r#"ip link set lo up && exec "$0" "$@""#]);
        command.arg(env::current_exe()?).args(part.split(' ')).env(ISOLATED, "1");
        command.args([format!("--seconds={seconds}"), format!("--servers={servers}")]);
        command.args(only.iter().map(|text| format!("--only={text}")));
        ensure!(command.status()?.success(), "the part {part} has failed");
        Ok(())
    }

    /// The fleets that were asked for.
    fn fleets(&self) -> impl Iterator<Item = Fleet> {
        let games = Game::value_variants().iter().copied();
        let wanted = games.filter(|&game| self.options.fleet.is_none_or(|only| only == game));
        wanted.map(|game| Fleet::new(game, self.options.servers))
    }

    /// The fleet with the largest rows, of the size that was asked for.
    fn survival_fleet(&self) -> Fleet {
        Fleet::new(Game::Survival, self.options.servers)
    }

    /// Whether the row with this name is to be measured.
    fn wants(&self, row: &str) -> bool {
        let only = &self.options.only;
        only.is_empty() || only.iter().any(|text| row.contains(text))
    }

    /// A service on its one core.
    fn service(&self, flags: &[&str]) -> Result<Service> {
        Service::start(&[self.cores.tested], flags)
    }

    /// What `requests` cost `service` at full load.
    fn cost(&self, service: &Service, requests: impl Iterator<Item = String>) -> Result<Cost> {
        wrk::run(&service.process, &wrk::url(service.port), requests, self.options.seconds)
    }
}
