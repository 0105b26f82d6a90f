//! Resident memory.

use anyhow::Result;
use musterlist_api::Operator;

use super::{Run, SERVERS};
use crate::fleet::{Fleet, Game, OWN_KEYS};
use crate::queries::{MAIN, OTHERS, sorted};
use crate::service::{App, Service};
use crate::table::{Table, verdict};

pub(super) fn run(run: &Run) -> Result<()> {
    let mut table = Table::new("Resident memory", &["State", "MB", "Target"]);
    let mut row = |name: &str, mb: f64, most: Option<f64>| {
        let target = most.map(|most| verdict(format_args!("under {most}"), mb < most));
        table.row(name, &[format!("{mb:.0}"), target.unwrap_or_default()]);
    };

    let service = run.service(&[])?;
    row("no servers", service.process.resident_mb()?, None);
    let mut app = service.launch("arena", Fleet::new(Game::Arena, SERVERS))?;
    row("100,000 servers", in_use(&service, &app)?, Some(110.0));
    let name = "after the fleet has turned over ten times";
    if run.wants(name) {
        for _ in 0..10 {
            let old = app.clone();
            app.fleet.first += SERVERS;
            let swaps = (0..SERVERS).flat_map(|beat| [old.delist(beat), app.heartbeat(beat)]);
            service.connect()?.ask_all(swaps)?;
        }
        row(name, in_use(&service, &app)?, Some(110.0));
    }

    let name = "added by 10,000 servers with 50 keys each of their own, every key queried";
    if run.wants(name) {
        let service = run.service(&[])?;
        let before = service.process.resident_mb()?;
        let app = service.launch("keys", Fleet::new(Game::OwnKeys, 10_000))?;
        let queries = (0..app.fleet.size * OWN_KEYS).map(|number| {
            let key = format!("s{}k{}", number / OWN_KEYS, number % OWN_KEYS);
            app.list(&sorted(&format!("meta.{key}")).meta(&key, Operator::Ge, 0).limit(1), false)
        });
        service.connect()?.ask_all(queries)?;
        row(name, in_use(&service, &app)? - before, Some(150.0));
    }
    Ok(())
}

/// Resident memory once every shape of query has been asked.
fn in_use(service: &Service, app: &App) -> Result<f64> {
    let queries = MAIN.into_iter().chain(OTHERS).flat_map(|shape| app.lists(shape).take(100));
    service.connect()?.ask_all(queries)?;
    service.expect_whole(app)?;
    service.process.resident_mb()
}
