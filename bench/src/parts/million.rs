//! Ten times the fleet.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{DRAWN, Run, SERVERS};
use crate::fleet::{Fleet, Game};
use crate::pace::Paced;
use crate::process::Signal;
use crate::queries::{MAIN, Shape};
use crate::service::{App, Service};
use crate::table::{Table, time, under, verdict};

const LIFE_SECONDS: u64 = 60;
const EXPIRY: &str = "all expire at once";

pub(super) fn run(run: &Run) -> Result<()> {
    let shapes: Vec<Shape> = MAIN.into_iter().filter(|shape| run.wants(shape.name)).collect();
    let mut smaller = Vec::new();
    {
        let service = run.service(&[])?;
        let app = service.launch("arena", Fleet::new(Game::Arena, SERVERS))?;
        let beats = service.beat(std::slice::from_ref(&app))?;
        for &shape in &shapes {
            smaller.push(run.cost(&service, app.lists(shape).take(DRAWN))?.cpu);
        }
        beats.stop()?;
    }

    let service = run.service(&["--server-ttl", &LIFE_SECONDS.to_string()])?;
    let app = service.launch("arena", Fleet::new(Game::Arena, 10 * SERVERS))?;
    let beats = service.beat(std::slice::from_ref(&app))?;
    let columns =
        ["Request", "CPU", "Times that at 100,000", "Target", "p99 at half load", "Target"];
    let mut table = Table::new("1,000,000 servers, sending 33,000 heartbeats a second", &columns);
    for (shape, smaller) in shapes.into_iter().zip(smaller) {
        let cpu = run.cost(&service, app.lists(shape).take(DRAWN))?.cpu;
        let players = Paced::start(service.port, 0.5 / cpu.as_secs_f64(), app.lists(shape))?;
        sleep(Duration::from_secs(run.options.seconds.into()));
        let p99 = players.stop()?.p99();
        let growth = cpu.div_duration_f64(smaller);
        let most = if shape.name.contains("search") { 20.0 } else { 10.0 };
        let (growth, target) = (format!("{growth:.1}"), verdict(most, growth <= most));
        table.row(shape.name, &[time(cpu), growth, target, time(p99), under(p99, 10)]);
    }
    let beats = beats.stop()?;
    service.expect_whole(&app)?;
    let (p99, resident) = (time(beats.p99()), service.process.resident_mb()?);
    println!("\nHeartbeats meanwhile had a p99 of {p99}. Resident memory was {resident:.0} MB.");
    if run.wants(EXPIRY) { expire(&service, &app) } else { Ok(()) }
}

/// The service is frozen for a whole life, so that it wakes to find every server overdue.
fn expire(service: &Service, app: &App) -> Result<()> {
    service.process.signal(Signal::STOP)?;
    sleep(Duration::from_secs(LIFE_SECONDS + 1));
    service.process.signal(Signal::CONT)?;
    let start = Instant::now();
    let players = Paced::start(service.port, 1000.0, app.lists(MAIN[0]))?;
    while service.listed(app)? > 0 {
        ensure!(start.elapsed() < Duration::from_secs(120), "the servers did not expire");
        sleep(Duration::from_millis(100));
    }
    let (taken, delays) = (start.elapsed(), players.stop()?);
    let columns = ["Event", "Gone after", "Slowest list", "p99 of lists", "Target"];
    let cells = [time(taken), time(delays.worst()), time(delays.p99()), under(delays.p99(), 10)];
    Table::new("A mass expiry of 1,000,000 servers", &columns).row(EXPIRY, &cells);
    Ok(())
}
