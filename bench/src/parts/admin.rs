//! What an operator's change costs everyone else.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::cluster::{Valkey, send_round};
use super::{Run, SERVERS};
use crate::fleet::{Fleet, Game};
use crate::pace::Paced;
use crate::queries::MAIN;
use crate::service::{App, Service};
use crate::table::{Table, time, under};

const FLAGS: [&str; 2] = ["--server-ttl=600", "--max-connections-per-address=1024"];
/// Longer than the compaction that follows the largest change.
const AFTERMATH: Duration = Duration::from_secs(3);

/// One after another on the same app. The fleet is on documentation addresses, so nothing is probed.
fn changes() -> [(&'static str, &'static str, &'static str, Value); 8] {
    [
        ("issue a token", "POST", "/tokens", json!({})),
        ("ban an id", "POST", "/bans", json!({"target": "cheat"})),
        ("probe all servers, which hides them", "PATCH", "", json!({"verification": "enet"})),
        ("probe none, which lists them", "PATCH", "", json!({"verification": "none"})),
        ("ban a third of them", "POST", "/bans", json!({"target": "203.0.113.0/24"})),
        ("make the app open", "PATCH", "", json!({"open": true, "verification": "enet"})),
        ("ban all of them", "POST", "/bans", json!({"target": "0.0.0.0/0"})),
        ("delete the app", "DELETE", "", json!({})),
    ]
}

pub(super) fn run(run: &Run) -> Result<()> {
    let columns = ["Change", "Acknowledged after", "Slowest other request", "Target"];
    let mut table = Table::new("Admin changes at 100,000 servers, on one node", &columns);
    measure(&run.service(&FLAGS)?, &mut table)?;
    let valkey = Valkey::start(run.cores.load)?;
    let mut table = Table::new("The same on a node of a cluster", &columns);
    measure(&run.service(&[FLAGS[0], FLAGS[1], "--valkey", &valkey.url])?, &mut table)
}

fn measure(service: &Service, table: &mut Table) -> Result<()> {
    let other = service.launch("other", Fleet::new(Game::Arena, 1000))?;
    let mut large = None;
    for (number, (name, method, path, body)) in changes().into_iter().enumerate() {
        // The first changes leave the fleet whole, and each of the others gets a new one.
        if number == 0 || number > 4 {
            if let Some(App { id, .. }) = large.take() {
                service.admin("DELETE", &format!("/admin/v1/apps/{id}"), &json!({}))?;
            }
            let app = service.create_app("large", Fleet::new(Game::Arena, SERVERS))?;
            send_round(service, &app, 0)?;
            large = Some(app);
            sleep(AFTERMATH);
        }
        let app = large.as_ref().expect("it was made above");
        let beats = (0..).map({
            let other = other.clone();
            move |beat| other.heartbeat(beat)
        });
        let mut bystanders = vec![
            // A cluster answers a heartbeat only after a round trip, so one host must not queue
            // behind another on a single connection.
            Paced::start_on(8, service.port, 500.0, beats)?,
            Paced::start(service.port, 500.0, other.lists(MAIN[2]))?,
        ];
        if method != "DELETE" {
            bystanders.push(Paced::start(service.port, 500.0, app.lists(MAIN[2]))?);
        }
        let start = Instant::now();
        service.admin(method, &format!("/admin/v1/apps/{}{path}", app.id), &body)?;
        let acknowledged = start.elapsed();
        sleep(AFTERMATH);
        let mut slowest = Duration::ZERO;
        for paced in bystanders {
            slowest = slowest.max(paced.stop()?.worst());
        }
        table.row(name, &[time(acknowledged), time(slowest), under(slowest, 20)]);
    }
    Ok(())
}
