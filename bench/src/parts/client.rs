//! The game's side: what a frame costs, and how long the whole list takes to read.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use musterlist_client::{Browser, BrowserConfig, Host, HostConfig, ListingState, Query};

use super::{Run, SERVERS};
use crate::fleet::{Fleet, Game};
use crate::process::output;
use crate::service::{self, App};
use crate::table::{Table, time, under, verdict};

const INSIDE: &str = "MUSTERLIST_BENCH_IN_NAMESPACE";
const ROUNDS: usize = 5;
const FRAMES: usize = 100_000;
const FRAME_BUDGET: Duration = Duration::from_micros(20);

pub(super) fn run(run: &Run) -> Result<()> {
    if env::var_os(INSIDE).is_none() {
        return run_in_namespace(run);
    }
    let served = run.service(&["--server-ttl", "3600"])?;
    let app = served.launch("arena", Fleet::new(Game::Arena, SERVERS))?;
    let service = musterlist_client::Service::new(&format!("http://127.0.0.1:{}", served.port))?;
    whole_list(&service, &app)?;
    frames(&service, &app)
}

/// A host and a browser broadcast, which must not reach a real network.
fn run_in_namespace(run: &Run) -> Result<()> {
    let cores = format!("{},{}", run.cores.tested, run.cores.load);
    let mut command = Command::new("taskset");
    command.args(["-c", &cores, "unshare", "--map-root-user", "--net"]);
    command.args(["sh", "-c", "ip link set lo up && exec \"$0\" client"]).arg(env::current_exe()?);
    let report = output(command.env(INSIDE, "1"))?;
    report.lines().skip(1).for_each(|line| println!("{line}"));
    Ok(())
}

fn whole_list(service: &musterlist_client::Service, app: &App) -> Result<()> {
    let mut table = Table::new("Reading 100,000 servers", &["Way", "Best of 5", "Target"]);
    let crawl = best(|| {
        let count = service.crawl(&app.id, &Query::new()).try_fold(0, |n, row| row.map(|_| n + 1));
        Ok(count?)
    })?;
    table.row("`Service::crawl`", &[time(crawl), under(crawl, 2000)]);
    for (flags, mark) in [(&["--all", "--json"][..], "\"sources\""), (&["--all"], "\n")] {
        let taken = best(|| {
            let mut browse = service::command()?;
            browse.args(["browse", "--url", service.url(), "--app", &app.id]).args(flags);
            Ok(output(&mut browse)?.trim().matches(mark).count() as u64)
        })?;
        table.row(&format!("`browse {}`", flags.join(" ")), &[time(taken), String::new()]);
    }
    Ok(())
}

fn best(mut read: impl FnMut() -> Result<u64>) -> Result<Duration> {
    (0..ROUNDS).try_fold(Duration::MAX, |best, _| {
        let start = Instant::now();
        let count = read()?;
        ensure!(count == SERVERS, "{count} servers were read");
        Ok(best.min(start.elapsed()))
    })
}

fn frames(service: &musterlist_client::Service, app: &App) -> Result<()> {
    let server = musterlist_client::Description::parse(app.fleet.body(0).as_bytes())?;
    let mut host = Host::start(server, HostConfig::new().lan(7).list(service, &app.token))?;
    let mut browser = Browser::open(BrowserConfig::new().lan(7).list(service, &app.id))?;
    let start = Instant::now();
    while host.listing().state != ListingState::Listed
        || browser.status().loading
        || !browser.servers().iter().any(|server| server.lan.is_some())
    {
        ensure!(start.elapsed() < Duration::from_secs(30), "{}", host.listing());
        host.poll();
        browser.poll();
        browser.wait(Duration::from_millis(1));
    }

    let columns = ["Call", "Median", "99th percentile", "Target"];
    let mut table = Table::new("An idle frame, on the LAN and the list", &columns);
    let mut row = |name: &str, frame: &mut dyn FnMut()| {
        let timed = |_| {
            let start = Instant::now();
            frame();
            start.elapsed()
        };
        let mut times: Vec<Duration> = (0..FRAMES).map(timed).collect();
        times.sort_unstable();
        let [median, slow] = [50, 99].map(|percent| times[FRAMES * percent / 100]);
        table.row(name, &[time(median), time(slow), verdict("under 20 µs", slow < FRAME_BUDGET)]);
    };
    row("`Host::update` with no change, and `poll`", &mut || {
        drop((host.update(|_| {}), host.poll()));
    });
    row("`Browser::poll`, 100 rows", &mut || _ = browser.poll());
    Ok(())
}
