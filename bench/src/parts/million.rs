//! Ten times the fleet.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{DRAWN, Run, SERVERS};
use crate::fleet::{Fleet, Game};
use crate::pace::Paced;
use crate::queries::{MAIN, Shape};
use crate::service::{App, Service};
use crate::table::{Table, time, under, verdict};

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

    // A long life, so that on a slow machine none expires before the last is listed.
    let service = run.service(&["--server-ttl", "3600"])?;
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
    let kept_up = under(beats.p99(), 1000);
    println!("\nHeartbeats had a p99 of {p99}. The table holds only if they kept up ({kept_up}).");
    println!("Resident memory was {resident:.0} MB.");
    if run.wants(EXPIRY) { expire(run, service, &app) } else { Ok(()) }
}

/// After more than a life away every restored server is overdue, and a short life means no grace.
fn expire(run: &Run, service: Service, app: &App) -> Result<()> {
    let start = Instant::now();
    let away = Duration::from_secs(91);
    let service = service.restart(away, &[run.cores.tested], &["--server-ttl", "1"])?;
    println!(
        "Stopping, starting and loading the saved list took {}.",
        time(start.elapsed() - away)
    );
    ensure!(service.listed(app)? > app.fleet.size * 9 / 10, "the list was not restored");
    let start = Instant::now();
    let players = Paced::start(service.port, 1000.0, app.lists(MAIN[0]))?;
    while service.listed(app)? > 0 {
        ensure!(start.elapsed() < Duration::from_secs(300), "the servers did not expire");
        sleep(Duration::from_millis(100));
    }
    let (taken, delays) = (start.elapsed(), players.stop()?);
    let columns = ["Event", "Gone after", "Slowest list", "p99 of lists", "Target"];
    let cells = [time(taken), time(delays.worst()), time(delays.p99()), under(delays.p99(), 10)];
    Table::new("A mass expiry of 1,000,000 servers", &columns).row(EXPIRY, &cells);
    Ok(())
}
