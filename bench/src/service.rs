//! The real `musterlist serve`, and the requests that it takes.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use musterlist_api::{JoinCode, Query, Summary};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fleet::{Fleet, Game};
use crate::http::{Connection, request};
use crate::pace::Paced;
use crate::process::{Process, free_port};
use crate::queries::Shape;

/// The admin token of a throwaway service on loopback, so it guards nothing.
pub const ADMIN_TOKEN: &str = "benchmark-benchmark-benchmark-benchmark";

/// The most heartbeats a second that one connection can keep up beside the 16 of a full load.
const BEATS_A_CONNECTION: f64 = 200.0;

/// The `musterlist` that was built beside this program.
pub fn command() -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name("musterlist")))
}

/// A service with a data folder of its own.
pub struct Service {
    /// Its process.
    pub process: Process,
    /// Its port on loopback.
    pub port: u16,
    /// Holds its data folder, `data`.
    pub folder: TempDir,
}

/// An app that lists servers unprobed, and its fleet.
#[derive(Clone)]
pub struct App {
    /// Its public id.
    pub id: String,
    /// Its token.
    pub token: String,
    /// Its servers.
    pub fleet: Fleet,
}

impl Service {
    /// Starts on `cores`, with more `flags`. The rate limit is at work, but never reached.
    pub fn start(cores: &[usize], flags: &[&str]) -> Result<Self> {
        Self::start_in(tempfile::tempdir()?, cores, flags)
    }

    /// As [`start`](Self::start), with another build of the `program`.
    pub fn start_other(program: &Path, cores: &[usize], flags: &[&str]) -> Result<Self> {
        let serve = Command::new(std::path::absolute(program)?);
        Self::start_with_port(serve, "--listen", tempfile::tempdir()?, cores, flags)
    }

    /// Stops, and gives the folder for the next start.
    pub fn stop(self) -> TempDir {
        drop(self.process);
        self.folder
    }

    /// Starts on the data in `folder`, and waits until the list has loaded.
    pub fn start_in(folder: TempDir, cores: &[usize], flags: &[&str]) -> Result<Self> {
        Self::start_with_port(command()?, "--listen", folder, cores, flags)
    }

    /// Starts with HTTPS on `tls_port`, by `tls.pem` in its folder. Its own port is then the admin
    /// listener's, which serves the public routes too.
    pub fn start_https(tls_port: u16, cores: &[usize], flags: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let pem = folder.path().join("tls.pem");
        std::fs::write(&pem, made.cert.pem() + &made.key_pair.serialize_pem())?;
        let (listen, pem) = (format!("--listen=127.0.0.1:{tls_port}"), pem.display().to_string());
        let flags = [flags, &[&listen, "--tls-cert", &pem, "--tls-key", &pem]].concat();
        Self::start_with_port(command()?, "--admin-listen", folder, cores, &flags)
    }

    fn start_with_port(
        mut serve: Command,
        flag: &str,
        folder: TempDir,
        cores: &[usize],
        flags: &[&str],
    ) -> Result<Self> {
        let port = free_port()?;
        serve.args(["serve", flag, &format!("127.0.0.1:{port}")]);
        serve.env("MUSTERLIST_RATE_LIMIT", "60000000");
        serve.arg("--data").arg(folder.path().join("data")).args(flags);
        serve.env("MUSTERLIST_ADMIN_TOKEN", ADMIN_TOKEN);
        let mut process = Process::start(&mut serve, cores, folder.path())?;
        let health = request("GET", "/health", "", "");
        process.wait_for(|| Connection::open(port)?.ask(&health).map(drop))?;
        Ok(Self { process, port, folder })
    }

    /// A new connection.
    pub fn connect(&self) -> Result<Connection> {
        Connection::open(self.port)
    }

    /// Calls the admin API.
    pub fn admin(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let request = request(method, path, &bearer(ADMIN_TOKEN), &body.to_string());
        Ok(serde_json::from_slice(self.connect()?.ask(&request)?)?)
    }

    /// The value of a metric that has no labels.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let mut connection = self.connect()?;
        let text = str::from_utf8(connection.ask(&request(
            "GET",
            "/metrics",
            &bearer(ADMIN_TOKEN),
            "",
        ))?)?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("there is no metric {name}"))?.parse()?)
    }

    /// Makes an app for `fleet`, and its locations.
    pub fn create_app(&self, name: &str, fleet: Fleet) -> Result<App> {
        for id in fleet.game.locations() {
            self.admin("PUT", &format!("/admin/v1/locations/{id}"), &json!({}))?;
        }
        let settings = json!({"name": name, "verification": "none", "maxServers": 2 * fleet.size});
        Ok(App { fleet, ..self.create_bare_app(&settings)? })
    }

    /// Makes an app with these `settings`, whose heartbeats the caller makes up.
    pub fn create_bare_app(&self, settings: &Value) -> Result<App> {
        let created = self.admin("POST", "/admin/v1/apps", settings)?;
        let text = |key| created[key].as_str().map(str::to_owned).context("not a created app");
        Ok(App { id: text("publicId")?, token: text("token")?, fleet: Fleet::new(Game::Arena, 1) })
    }

    /// Makes an app, and lists `fleet` in it.
    pub fn launch(&self, name: &str, fleet: Fleet) -> Result<App> {
        let app = self.create_app(name, fleet)?;
        self.connect()?.ask_all((0..fleet.size).map(|beat| app.heartbeat(beat)))?;
        self.expect_whole(&app)?;
        Ok(app)
    }

    /// Keeps the fleets of `apps`, which are of one size, beating at their real rate.
    pub fn beat(&self, apps: &[App]) -> Result<Paced> {
        let apps = apps.to_vec();
        let count = apps.len() as u64;
        let fleet = apps[0].fleet;
        let beats =
            (0..).map(move |n| apps[(n % count) as usize].heartbeat(fleet.size + n / count));
        let rate = fleet.rate() * count as f64;
        Paced::start_on((rate / BEATS_A_CONNECTION).ceil() as usize, self.port, rate, beats)
    }

    /// How many servers `app` lists.
    pub fn listed(&self, app: &App) -> Result<u64> {
        let summary: Summary = serde_json::from_slice(self.connect()?.ask(&app.summary())?)?;
        Ok(summary.servers.into())
    }

    /// Fails unless all of the app's fleet is listed, since a figure would then flatter.
    pub fn expect_whole(&self, app: &App) -> Result<()> {
        let (listed, size) = (self.listed(app)?, app.fleet.size);
        ensure!(listed == size, "{listed} of {size} servers are listed: is the machine busy?");
        Ok(())
    }
}

impl App {
    /// The request for the fleet's heartbeat number `beat`.
    pub fn heartbeat(&self, beat: u64) -> String {
        self.heartbeat_with(&self.fleet.body(beat))
    }

    /// The request for a heartbeat with this `body`.
    pub fn heartbeat_with(&self, body: &str) -> String {
        request("POST", "/v1/heartbeat", &bearer(&self.token), body)
    }

    /// The request that delists the sender of heartbeat number `beat`.
    pub fn delist(&self, beat: u64) -> String {
        let target = format!("/v1/servers/{}", self.fleet.row(beat).server_id);
        request("DELETE", &target, &bearer(&self.token), "")
    }

    /// The request for a page.
    pub fn list(&self, query: &Query) -> String {
        self.list_with(query, "")
    }

    /// The request for a page, with more `headers`.
    pub fn list_with(&self, query: &Query, headers: &str) -> String {
        request("GET", &format!("/v1/apps/{}/servers?{query}", self.id), headers, "")
    }

    /// Endless requests for pages of one shape.
    pub fn lists(&self, shape: Shape) -> impl Iterator<Item = String> + Send + use<> {
        let app = self.clone();
        let header = shape.codings.map(|codings| format!("Accept-Encoding: {codings}\r\n"));
        let header = header.unwrap_or_default();
        shape.queries(self.fleet).map(move |query| app.list_with(&query, &header))
    }

    /// The request for the server with a join code.
    pub fn by_code(&self, code: JoinCode) -> String {
        request("GET", &format!("/v1/apps/{}/codes/{code}", self.id), "", "")
    }

    /// A request with `token` to one of the app's own routes.
    pub fn post(&self, route: &str, token: &str, body: &str) -> String {
        request("POST", &format!("/v1/apps/{}/{route}", self.id), &bearer(token), body)
    }

    /// The request for the summary.
    pub fn summary(&self) -> String {
        request("GET", &format!("/v1/apps/{}/summary", self.id), "", "")
    }
}

fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}\r\n")
}
