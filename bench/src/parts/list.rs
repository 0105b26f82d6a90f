//! The cost of each kind of request, beside the peers.

use std::iter::once;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use musterlist_api::{HeartbeatAnswer, Page, Row};

use super::{DRAWN, Run, SERVERS};
use crate::fleet::{Fleet, Game};
use crate::peers::{Nginx, Postgres};
use crate::queries::{MAIN, OTHERS, Shape};
use crate::service::{App, Service};
use crate::table::{Table, time, verdict};
use crate::wrk::Cost;

const COLUMNS: [&str; 8] = [
    "Request",
    "CPU",
    "p99",
    "nginx CPU",
    "nginx p99",
    "Share of nginx's rate",
    "Target",
    "PostgreSQL CPU",
];
const HEARTBEAT_TARGET: f64 = 0.55;

pub(super) fn tuned(run: &Run) -> Result<()> {
    let (service, fleet) = (run.service(&[])?, Fleet::new(Game::Arena, SERVERS));
    let wanted = !run.options.no_postgres;
    let postgres = wanted.then(|| Postgres::start(run.cores.tested, fleet)).transpose()?;
    let app = service.launch("arena", fleet)?;
    postgres.iter().try_for_each(|postgres| expect_same_answers(postgres, &service, &app))?;
    let mut rows = Rows::new(run, "100,000 servers", &service, &app, postgres)?;

    let beats = service.beat(std::slice::from_ref(&app))?;
    MAIN.into_iter().chain(OTHERS).try_for_each(|shape| rows.list(shape))?;
    if run.wants("summary") {
        let cost = run.cost(&service, once(app.summary()))?;
        let peer = rows.nginx_serving(once(app.summary()), false)?;
        rows.print("summary", cost, peer, None, None);
    }
    beats.stop()?;
    rows.heartbeats()?;
    rows.join_codes()?;
    service.expect_whole(&app)
}

pub(super) fn untuned(run: &Run) -> Result<()> {
    let service = run.service(&[])?;
    let app = service.launch("survival", run.untuned_fleet())?;
    let title = format!("{} servers of the untuned fleet", app.fleet.size);
    let mut rows = Rows::new(run, &title, &service, &app, None)?;
    let beats = service.beat(std::slice::from_ref(&app))?;
    MAIN.into_iter().try_for_each(|shape| rows.list(shape))?;
    beats.stop()?;
    rows.heartbeats()?;
    service.expect_whole(&app)
}

pub(super) fn spread(run: &Run) -> Result<()> {
    let columns = ["Setting", "CPU", "p99", "Answers a second"];
    let mut table = Table::new("The uncompressed main queries, mixed", &columns);
    let (one, both) = ([run.cores.tested], [run.cores.tested, run.cores.load]);
    for (name, count, cores) in [
        ("one app of 100,000", 1, &one[..]),
        ("100 apps of 1,000", 100, &one),
        ("one app of 100,000, on both cores beside the load", 1, &both),
    ] {
        if run.wants(name) {
            let (service, size) = (Service::start(cores, &[])?, SERVERS / count);
            let fleet = |app| Fleet { game: Game::Arena, size, first: app * size };
            let apps = (0..count).map(|app| service.launch(&format!("app{app}"), fleet(app)));
            let apps: Vec<App> = apps.collect::<Result<_>>()?;
            let shapes = || MAIN.into_iter().filter(|shape| !shape.gzip);
            let mut kinds: Vec<_> =
                apps.iter().flat_map(|app| shapes().map(|shape| app.lists(shape))).collect();
            let mut rng = fastrand::Rng::with_seed(1);
            let mixed = (0..DRAWN).filter_map(|_| rng.choice(&mut kinds)?.next());
            let beats = service.beat(&apps)?;
            let cost = run.cost(&service, mixed)?;
            beats.stop()?;
            table.row(name, &[time(cost.cpu), time(cost.p99), format!("{:.0}", cost.rate)]);
        }
    }
    Ok(())
}

/// A comparison is fair only if both do the same work.
fn expect_same_answers(postgres: &Postgres, service: &Service, app: &App) -> Result<()> {
    for query in MAIN.into_iter().flat_map(|shape| shape.queries(app.fleet).take(2)) {
        let ours: Page = serde_json::from_slice(service.connect()?.ask(&app.list(&query, false))?)?;
        let (total, rows) = postgres.answer(&query)?;
        let rows: Vec<Row> = serde_json::from_str(&rows)?;
        ensure!((ours.total_servers, ours.servers) == (total, rows), "answers differ for {query}");
    }
    Ok(())
}

/// A table of requests, each measured on the service and then on its peers.
struct Rows<'a> {
    run: &'a Run,
    service: &'a Service,
    app: &'a App,
    nginx: Nginx,
    postgres: Option<Postgres>,
    table: Table,
}

impl<'a> Rows<'a> {
    fn new(
        run: &'a Run,
        title: &str,
        service: &'a Service,
        app: &'a App,
        postgres: Option<Postgres>,
    ) -> Result<Self> {
        let table = Table::new(title, &COLUMNS[..COLUMNS.len() - usize::from(postgres.is_none())]);
        Ok(Self { run, service, app, nginx: Nginx::start(run.cores.tested)?, postgres, table })
    }

    fn list(&mut self, shape: Shape) -> Result<()> {
        if !self.run.wants(shape.name) {
            return Ok(());
        }
        let (app, seconds) = (self.app, self.run.options.seconds);
        let cost = self.run.cost(self.service, app.lists(shape).take(DRAWN))?;
        // To gzip one page over and over, a processor learns its every branch by heart.
        let pages =
            app.lists(Shape { gzip: false, ..shape }).take(if shape.gzip { 200 } else { 1 });
        let peer = self.nginx_serving(pages, shape.gzip)?;
        let postgres = self.postgres.as_ref().filter(|_| shape.target.is_some() && !shape.gzip);
        let database = postgres.map(|postgres| postgres.list(shape.queries(app.fleet), seconds));
        let (mut name, mut small_enough) = (shape.name.to_owned(), true);
        if shape.gzip {
            name += &format!(" ({:.0} bytes; nginx {:.0})", cost.bytes, peer.bytes);
            small_enough = cost.bytes <= peer.bytes;
        }
        let target = shape.target.map(|target| (target, small_enough));
        self.print(&name, cost, peer, target, database.transpose()?);
        Ok(())
    }

    /// Goes back and forth between two rounds, so that 30% of the beats always change something.
    fn heartbeats(&mut self) -> Result<()> {
        if self.run.wants("heartbeat") {
            let (app, seconds) = (self.app, self.run.options.seconds);
            let beats = (app.fleet.size..app.fleet.size * 3).map(|beat| app.heartbeat(beat));
            let cost = self.run.cost(self.service, beats)?;
            let peer = self.nginx.serve(&[vec![b' '; 200]], false, seconds)?;
            let database = self.postgres.as_ref().map(|postgres| postgres.heartbeat(seconds));
            let target = Some((HEARTBEAT_TARGET, true));
            self.print("heartbeat", cost, peer, target, database.transpose()?);
        }
        Ok(())
    }

    /// A fifth of the fleet gets a code by turning unlisted, and keeps it when it turns public again.
    fn join_codes(&mut self) -> Result<()> {
        const NAME: &str = "a lookup by join code";
        if !self.run.wants(NAME) {
            return Ok(());
        }
        let (app, mut connection) = (self.app, self.service.connect()?);
        let mut lookups = Vec::new();
        for beat in 0..app.fleet.size / 5 {
            let body = app.fleet.body(beat).replacen('{', r#"{"visibility":"unlisted","#, 1);
            let answer: HeartbeatAnswer =
                serde_json::from_slice(connection.ask(&app.heartbeat_with(&body))?)?;
            lookups.push(app.by_code(answer.join_code.context("no join code came")?));
            connection.ask(&app.heartbeat(beat))?;
        }
        let cost = self.run.cost(self.service, lookups.iter().cloned())?;
        let peer = self.nginx_serving(lookups.into_iter().take(1), false)?;
        self.print(NAME, cost, peer, None, None);
        Ok(())
    }

    /// What nginx takes to serve our answers to `requests` from files.
    fn nginx_serving(
        &mut self,
        requests: impl Iterator<Item = String>,
        gzip: bool,
    ) -> Result<Cost> {
        let mut connection = self.service.connect()?;
        let answers = requests.map(|request| connection.ask(&request).map(Vec::from));
        self.nginx.serve(&answers.collect::<Result<Vec<_>>>()?, gzip, self.run.options.seconds)
    }

    /// A `target` is a share, and whether all else that it asks holds.
    fn print(
        &mut self,
        name: &str,
        cost: Cost,
        peer: Cost,
        target: Option<(f64, bool)>,
        database: Option<Duration>,
    ) {
        let share = cost.share_of(peer);
        let mut cells = [cost.cpu, cost.p99, peer.cpu, peer.p99].map(time).to_vec();
        cells.push(format!("{share:.2}"));
        cells.push(target.map_or_else(String::new, |(least, rest)| {
            verdict(format_args!("{least:.2}"), share >= least && rest)
        }));
        let database =
            database.map(|cpu| format!("{} ({:.0}×)", time(cpu), cpu.div_duration_f64(cost.cpu)));
        cells.extend(self.postgres.as_ref().map(|_| database.unwrap_or_default()));
        self.table.row(name, &cells);
    }
}
