//! The cost of each kind of request, beside the peers.

use std::iter::once;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use musterlist_api::{HeartbeatAnswer, Page, Row};

use super::{DRAWN, Run, SERVERS};
use crate::fleet::{Fleet, Game};
use crate::peers::{Nginx, Postgres};
use crate::queries::{COMPRESSED, MAIN, OTHERS, Shape};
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
const HEARTBEAT_TARGET: f64 = 0.7;
/// A shared machine's speed changes from second to second, so the service and nginx take turns.
const ROUNDS: usize = 3;

/// PostgreSQL's schema, and the rarer queries, are those of the arena fleet alone.
pub(super) fn run(run: &Run, fleet: Fleet) -> Result<()> {
    let (service, is_arena) = (run.service(&[])?, fleet.game == Game::Arena);
    let wanted = is_arena && !run.options.no_postgres;
    let postgres = wanted.then(|| Postgres::start(run.cores.tested, fleet)).transpose()?;
    let app = service.launch("game", fleet)?;
    postgres.iter().try_for_each(|postgres| expect_same_answers(postgres, &service, &app))?;
    let title = format!("{:?}, {} servers", fleet.game, fleet.size);
    let mut rows = Rows::new(run, &title, &service, &app, postgres)?;

    let beats = service.beat(std::slice::from_ref(&app))?;
    let others = OTHERS.into_iter().filter(|_| is_arena);
    COMPRESSED.into_iter().chain(MAIN).chain(others).try_for_each(|shape| rows.list(shape))?;
    if is_arena && run.wants("summary") {
        let cost = run.cost(&service, once(app.summary()))?;
        let peer = rows.nginx_serving(once(app.summary()), false)?;
        rows.print("summary", cost, peer, None, None);
    }
    let beaten = beats.stop()?.count() as u64;
    rows.refreshes()?;
    rows.heartbeats(fleet.size + beaten)?;
    if is_arena {
        rows.join_codes()?;
    }
    service.expect_whole(&app)
}

pub(super) fn spread(run: &Run) -> Result<()> {
    let columns = ["Setting", "CPU", "p99", "Answers a second"];
    let mut table = Table::new("Many apps, and two cores", &columns);
    let (one, both) = ([run.cores.tested], [run.cores.tested, run.cores.load]);
    // The load takes least of the second core where an answer costs the service most.
    let costly = &COMPRESSED[2..3];
    for (name, count, cores, shapes) in [
        ("main queries, one app of 100,000", 1, &one[..], &MAIN[..]),
        ("main queries, 100 apps of 1,000", 100, &one, &MAIN),
        ("main queries, on both cores beside the load", 1, &both, &MAIN),
        ("gzip of new pages, on one core", 1, &one, costly),
        ("gzip of new pages, on both cores beside the load", 1, &both, costly),
    ] {
        if run.wants(name) {
            let (service, size) = (Service::start(cores, &[])?, SERVERS / count);
            let fleet = |app| Fleet { game: Game::Arena, size, first: app * size };
            let apps = (0..count).map(|app| service.launch(&format!("app{app}"), fleet(app)));
            let apps: Vec<App> = apps.collect::<Result<_>>()?;
            let mut kinds: Vec<_> =
                apps.iter().flat_map(|app| shapes.iter().map(|&shape| app.lists(shape))).collect();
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

/// Our cost and nginx's, from the round in which their ratio is the median.
fn median_round(mut measure: impl FnMut() -> Result<(Cost, Cost)>) -> Result<(Cost, Cost)> {
    let mut rounds = (0..ROUNDS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    rounds.sort_by(|a, b| a.0.share_of(a.1).total_cmp(&b.0.share_of(b.1)));
    Ok(rounds[ROUNDS / 2])
}

/// Whether PostgreSQL is given queries of this shape. Its index for `search` would serve `q` alike.
fn is_compared(shape: &Shape) -> bool {
    shape.target.is_some() && shape.codings.is_none() && !shape.name.starts_with("`q`")
}

/// A comparison is fair only if both do the same work.
fn expect_same_answers(postgres: &Postgres, service: &Service, app: &App) -> Result<()> {
    for query in
        MAIN.into_iter().filter(is_compared).flat_map(|shape| shape.queries(app.fleet).take(2))
    {
        let ours: Page = serde_json::from_slice(service.connect()?.ask(&app.list(&query))?)?;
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
        let is_compressed = shape.codings.is_some();
        let (cost, peer) = median_round(|| {
            let cost = self.run.cost(self.service, app.lists(shape).take(DRAWN))?;
            // To gzip one page over and over, a processor learns its every branch by heart.
            let count = if is_compressed { 200 } else { 1 };
            let pages = app.lists(Shape { codings: None, ..shape }).take(count);
            Ok((cost, self.nginx_serving(pages, is_compressed)?))
        })?;
        let postgres = self.postgres.as_ref().filter(|_| is_compared(&shape));
        let database = postgres.map(|postgres| postgres.list(shape.queries(app.fleet), seconds));
        let (mut name, mut small_enough) = (shape.name.to_owned(), true);
        if is_compressed {
            name += &format!(" ({:.0} bytes; nginx {:.0})", cost.bytes, peer.bytes);
            small_enough = cost.bytes <= peer.bytes;
        }
        let target = shape.target.map(|target| (target, small_enough));
        self.print(&name, cost, peer, target, database.transpose()?);
        Ok(())
    }

    /// Players ask again for what they have. nginx sends one such page whole.
    fn refreshes(&mut self) -> Result<()> {
        const NAME: &str = "players' own latencies, unchanged: 304";
        if !self.run.wants(NAME) {
            return Ok(());
        }
        let (app, mut connection) = (self.app, self.service.connect()?);
        let mut requests = Vec::new();
        for query in COMPRESSED[0].queries(app.fleet).take(DRAWN / 4) {
            let tag = connection.ask_tag(&app.list(&query))?;
            requests.push(app.list_with(&query, &format!("If-None-Match: {tag}\r\n")));
        }
        let cost = self.run.cost(self.service, requests.into_iter())?;
        ensure!(cost.bytes < 1000.0, "pages were sent again");
        let peer = self.nginx_serving(app.lists(MAIN[4]).take(1), false)?;
        self.print(NAME, cost, peer, None, None);
        Ok(())
    }

    /// Goes on from the beat with the number `first`, since one that the service has had would change
    /// nothing. It goes back and forth between two rounds, so that 30% always change something.
    fn heartbeats(&mut self, mut first: u64) -> Result<()> {
        if self.run.wants("heartbeat") {
            let (app, seconds) = (self.app, self.run.options.seconds);
            let (cost, peer) = median_round(|| {
                let beats = (first..first + 2 * app.fleet.size).map(|beat| app.heartbeat(beat));
                let cost = self.run.cost(self.service, beats)?;
                first += cost.answers as u64;
                Ok((cost, self.nginx.serve(&[vec![b' '; 200]], false, seconds)?))
            })?;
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
