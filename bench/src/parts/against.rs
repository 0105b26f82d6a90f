//! This build beside another. They take turns so short that a busy host slows both alike.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::{Run, joining};
use crate::fleet::Fleet;
use crate::http::Connection;
use crate::queries::{COMPRESSED, MAIN};
use crate::service::{App, Service};
use crate::table::{Table, time};

const FLAGS: [&str; 1] = ["--server-ttl=3600"];
const TURNS: usize = 21;
const REQUESTS_A_TURN: usize = 1200;
const REQUESTS: usize = TURNS * REQUESTS_A_TURN;
const CONNECTIONS: usize = 16;
/// At full load, about one request in this many is the fleet's heartbeat.
const REQUESTS_A_HEARTBEAT: usize = 16;

/// One of the two builds, with its fleet.
struct Build {
    service: Service,
    app: App,
    next_beat: u64,
}

pub(super) fn run(run: &Run, fleet: Fleet, other: &Path) -> Result<()> {
    let ours = Build::launch(run.service(&FLAGS)?, fleet)?;
    let other = Build::launch(Service::start_other(other, &[run.cores.tested], &FLAGS)?, fleet)?;
    let mut builds = [ours, other];
    let title = format!("{:?}: this build beside the other, in the median turn", fleet.game);
    let mut table = Table::new(&title, &["Request", "CPU", "Other's CPU", "Ratio"]);
    let mut row = |name: &str, draw: &dyn Fn(&mut Build) -> Result<Vec<String>>| -> Result<()> {
        if run.wants(name) {
            let requests = [draw(&mut builds[0])?, draw(&mut builds[1])?];
            let [ours, other] = median_turn(&builds, &requests)?;
            let ratio = format!("{:.2}", ours.div_duration_f64(other));
            table.row(name, &[time(ours), time(other), ratio]);
        }
        Ok(())
    };
    for shape in COMPRESSED.into_iter().chain(MAIN) {
        row(shape.name, &|build| {
            let mut requests: Vec<String> = build.app.lists(shape).take(REQUESTS).collect();
            for request in requests.iter_mut().step_by(REQUESTS_A_HEARTBEAT) {
                *request = build.heartbeat();
            }
            Ok(requests)
        })?;
    }
    row("heartbeat", &|build| Ok((0..REQUESTS).map(|_| build.heartbeat()).collect()))?;
    row("quick-join", &|build| joining::requests(&build.service, &build.app, REQUESTS))
}

/// Each build's time for a request, in the turn in which their ratio is the median.
fn median_turn(builds: &[Build; 2], requests: &[Vec<String>; 2]) -> Result<[Duration; 2]> {
    let mut turns = Vec::new();
    for first in (0..REQUESTS).step_by(REQUESTS_A_TURN) {
        let cost = |at: usize| builds[at].cost(&requests[at][first..first + REQUESTS_A_TURN]);
        turns.push([cost(0)?, cost(1)?]);
    }
    let ratio = |[ours, other]: &[Duration; 2]| ours.div_duration_f64(*other);
    turns.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    Ok(turns[TURNS / 2])
}

impl Build {
    fn launch(service: Service, fleet: Fleet) -> Result<Self> {
        let app = service.launch("game", fleet)?;
        Ok(Self { service, app, next_beat: fleet.size })
    }

    fn heartbeat(&mut self) -> String {
        self.next_beat += 1;
        self.app.heartbeat(self.next_beat - 1)
    }

    /// The time for each of `requests`, with one under way on each connection.
    fn cost(&self, requests: &[String]) -> Result<Duration> {
        let connections = (0..CONNECTIONS).map(|_| self.service.connect());
        let mut connections = connections.collect::<Result<Vec<Connection>>>()?;
        let before = self.cpu_once_idle()?;
        for number in 0..requests.len() + CONNECTIONS {
            let connection = &mut connections[number % CONNECTIONS];
            if number >= CONNECTIONS {
                connection.receive()?;
            }
            if let Some(request) = requests.get(number) {
                connection.send(request)?;
            }
        }
        Ok(self.cpu_once_idle()?.saturating_sub(before) / requests.len() as u32)
    }

    /// The kernel brings a thread's time up to date when the thread goes to sleep.
    fn cpu_once_idle(&self) -> Result<Duration> {
        sleep(Duration::from_millis(1));
        self.service.process.cpu_of_threads()
    }
}
