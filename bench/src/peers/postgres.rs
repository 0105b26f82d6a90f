//! PostgreSQL with indexes made for the measured queries: what a studio would otherwise build.
//! It is spared HTTP, planning, and heartbeats while it answers queries.

use std::fmt::Write;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use musterlist_api::{Folded, Operator, Query, SortField};
use tempfile::TempDir;

use crate::fleet::Fleet;
use crate::process::{Process, output};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A throwaway database that holds a fleet.
pub struct Postgres {
    process: Process,
    client: Client,
    fleet: Fleet,
}

struct Client {
    programs: PathBuf,
    folder: TempDir,
}

impl Client {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.folder).env_remove("PGPORT").env_remove("PGHOSTADDR");
        // A socket in our own folder, since any local user could reach a port.
        command.env("PGHOST", self.folder.path());
        command.envs([("PGUSER", "bench"), ("PGDATABASE", "postgres")]);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn psql(&self, arguments: [&str; 2]) -> Result<String> {
        output(self.command("psql").args(["-XqtA", "-vON_ERROR_STOP=1"]).args(arguments))
    }
}

impl Postgres {
    /// Starts on `core`, and loads `fleet`.
    pub fn start(core: usize, fleet: Fleet) -> Result<Self> {
        let versions =
            fs::read_dir("/usr/lib/postgresql").context("PostgreSQL is not installed")?;
        let newest = versions.flatten().map(|version| version.path()).max().unwrap_or_default();
        let folder =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let client = Client { programs: newest.join("bin"), folder };
        let folder = client.folder.path();
        if rustix::process::geteuid().is_root() {
            chown(folder, Some(NOBODY), Some(NOBODY))?;
        }
        let init = ["-Ddata", "-Ubench", "-Atrust", "-EUTF8", "--locale=C.UTF-8", "--no-sync"];
        output(client.command("initdb").args(init))?;
        let mut server = client.command("postgres");
        server.args(["-Ddata", "-F", "-h", "", "-k"]).arg(folder);
        server.args(["-cshared_buffers=512MB", "-cwork_mem=64MB", "-crandom_page_cost=1.1"]);
        server.args([
            "-cjit=off",
            "-cmax_parallel_workers_per_gather=0",
            "-csynchronous_commit=off",
        ]);
        let mut process = Process::start(&mut server, &[core], folder)?;
        process.wait_for(|| client.psql(["-c", "select"]))?;
        fs::write(folder.join("rows"), rows(fleet)?)?;
        fs::write(folder.join("schema.sql"), include_str!("schema.sql"))?;
        client.psql(["-f", "schema.sql"])?;
        Ok(Self { process, client, fleet })
    }

    /// The total and the rows that it answers to `query`.
    pub fn answer(&self, query: &Query) -> Result<(u32, String)> {
        let answer = self.client.psql(["-c", &sql(query)?])?;
        let (total, rows) = answer.trim_end().split_once('|').context("not an answer")?;
        Ok((total.parse()?, format!("[{rows}]")))
    }

    /// The processor time for one of `queries`, of which it takes 50.
    pub fn list(&self, queries: impl Iterator<Item = Query>, seconds: u32) -> Result<Duration> {
        let scripts: Result<Vec<_>> = queries.take(50).map(|query| sql(&query)).collect();
        self.bench(&scripts?, seconds)
    }

    /// The processor time for a heartbeat, three in ten changing the player count.
    pub fn heartbeat(&self, seconds: u32) -> Result<Duration> {
        let pick = format!("\\set n random(0, {})\n\\set p random(0, 16)\n", self.fleet.size - 1);
        let script = |more| format!("{pick}update servers set seen = now(){more} where n = :n;");
        let scripts = (0..10).map(|turn| script(if turn < 3 { ", players = :p" } else { "" }));
        self.bench(&scripts.collect::<Vec<_>>(), seconds)
    }

    /// The processor time for picking a server and holding a seat on it, by 100 of `filters`, once
    /// the servers with the numbers `held` have no seat left. It checks no token and no cap.
    pub fn quick_join(
        &self,
        held: impl Iterator<Item = u64>,
        filters: impl Iterator<Item = Query>,
        seconds: u32,
    ) -> Result<Duration> {
        let folder = self.client.folder.path();
        fs::write(
            folder.join("held"),
            String::from_iter(held.map(|number| format!("{number}\n"))),
        )?;
        fs::write(folder.join("seats.sql"), include_str!("seats.sql"))?;
        self.client.psql(["-f", "seats.sql"])?;
        self.bench(&Vec::from_iter(filters.take(100).map(|query| quick_join_sql(&query))), seconds)
    }

    fn bench(&self, scripts: &[String], seconds: u32) -> Result<Duration> {
        let mut pgbench = self.client.command("pgbench");
        pgbench.args(["-n", "-Mprepared", "-c2", &format!("-T{seconds}")]);
        for (number, script) in scripts.iter().enumerate() {
            fs::write(self.client.folder.path().join(format!("{number}.sql")), script)?;
            pgbench.arg(format!("-f{number}.sql"));
        }
        let before = self.process.cpu()?;
        let report = output(&mut pgbench)?;
        let cpu = self.process.cpu()? - before;
        let done = report.lines().find_map(|line| line.split_once("actually processed: "));
        Ok(cpu / done.with_context(|| format!("pgbench said: {report}"))?.1.parse::<u32>()?)
    }
}

/// The fleet as `copy` reads it. A made-up row has no tab or backslash.
fn rows(fleet: Fleet) -> Result<String> {
    let mut rows = String::new();
    for number in 0..fleet.size {
        let row = fleet.row(number);
        let (id, name, version) = (&row.server_id, Folded::new(&row.name), row.version.as_deref());
        write!(rows, "{number}\t{id}\t{}\t{}\t{}\t", &*name, row.players, row.has_slots())?;
        write!(rows, "{}\t", version.unwrap_or_default())?;
        for key in ["map", "mode", "location", "rating", "level"] {
            let value = row.meta.as_ref().and_then(|meta| meta.get(key)).context(key)?;
            write!(rows, "{}\t", &*Folded::new(value.text()))?;
        }
        writeln!(rows, "{}", serde_json::to_string(&row)?)?;
    }
    Ok(rows)
}

/// One statement that finds the best server of each location in an index, and takes the best of those.
fn quick_join_sql(query: &Query) -> String {
    let mut filter =
        format!("has_slots and version = '{}'", query.version.as_deref().unwrap_or_default());
    for condition in &query.meta {
        filter += &format!(" and {} = '{}'", condition.key(), condition.operand());
    }
    let mut steps: Vec<_> = query.latencies.iter().map(|(id, ms)| (ms / 25, id)).collect();
    steps.sort();
    let steps = Vec::from_iter(steps.iter().map(|(step, id)| format!("({step},'{id}')"))).join(",");
    format!(
        "\\set player random(1, 1000000)\n\\set key random(1, 1000000000000)\n\
         with taken as (update servers set free = free - 1, has_slots = free > 1 where free > 0 and n = (\
         select n from (values {steps}) near (step, place), lateral (select n, players, id from servers \
         where location = place and {filter} order by players desc, id limit 1) best \
         order by step, players desc, id limit 1) returning n, json), \
         hold as (insert into holds (player, key, server, seats, expires) \
         select :player, :key, n, 1, now() + interval '60 s' from taken returning id) \
         select id, json from taken, hold;"
    )
}

/// One statement for a query's total and page. The page is found in an index alone.
fn sql(query: &Query) -> Result<String> {
    let mut filters = vec!["true".to_owned()];
    filters.extend(query.has_slots.map(|free| format!("has_slots = {free}")));
    filters.extend(query.version.iter().map(|version| format!("version = '{version}'")));
    filters.extend(query.search.as_deref().map(|text| format!("name like '%{text}%'")));
    for condition in &query.meta {
        let operator = match condition.operator() {
            Operator::Eq => "=",
            Operator::Ge => ">=",
            Operator::Lt => "<",
            other => bail!("the schema was not made for {other:?}"),
        };
        filters.push(format!("{} {operator} '{}'", condition.key(), condition.operand()));
    }
    let near = query.latencies.iter().filter(|(_, ms)| Some(**ms) <= query.ceiling());
    let mut near: Vec<_> = near.map(|(id, ms)| (ms, format!("'{id}'"))).collect();
    near.sort();
    let (filter, limit, offset) = (filters.join(" and "), query.limit, query.offset);
    let mut count = format!("select count(*) from servers where {filter}");
    let page = match &query.order().field {
        SortField::Latency => {
            let ids: Vec<_> = near.iter().map(|(_, id)| id.as_str()).collect();
            count += &format!(" and location in ({})", ids.join(","));
            let near: Vec<_> = near.iter().map(|(ms, id)| format!("({ms},{id})")).collect();
            format!(
                "select n from (values {}) near (ms, place), lateral (select n, players, id from \
                 servers where location = place order by players desc, id limit {limit}) best \
                 order by ms, players desc, id",
                near.join(",")
            )
        }
        SortField::Meta(key) => {
            format!("select n from servers where {filter} order by {key} desc, id")
        }
        _ => format!("select n from servers where {filter} order by players desc, id"),
    };
    if filters.len() == 1 && near.is_empty() {
        count = "table total".to_owned();
    }
    Ok(format!(
        "select ({count}), string_agg((select json from servers where n = page.n), ',') \
         from ({page} limit {limit} offset {offset}) page;"
    ))
}
