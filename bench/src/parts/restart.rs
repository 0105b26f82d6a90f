//! A restart with a full list, into HTTPS, and what requests cost there.

use std::fs;
use std::iter::once;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use musterlist_api::{Page, Query};

use super::{DRAWN, Run};
use crate::http::{Connection, request};
use crate::peers::Nginx;
use crate::process::{Process, free_port};
use crate::queries::MAIN;
use crate::service::{ADMIN_TOKEN, App, Service, command};
use crate::table::{Table, time, under};
use crate::wrk;

pub(super) fn run(run: &Run) -> Result<()> {
    let service = run.service(&[])?;
    let app = service.launch("survival", run.untuned_fleet())?;
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let pem = service.folder.path().join("tls.pem");
    fs::write(pem, made.cert.pem() + &made.key_pair.serialize_pem())?;
    let tls_port = free_port()?;
    let service = restart(run, service, &app, tls_port)?;
    https(run, &service, &app, tls_port)
}

/// The plain port stays, as the admin listener, which serves the public routes too.
fn restart(run: &Run, old: Service, app: &App, tls_port: u16) -> Result<Service> {
    let Service { process, port, folder } = old;
    let start = Instant::now();
    drop(process);
    let stopping = start.elapsed();

    let mut serve = command()?;
    serve.args(["serve", "--rate-limit=60000000", "--data=data"]).current_dir(&folder);
    serve.args(["--tls-cert=tls.pem", "--tls-key=tls.pem"]);
    serve.arg(format!("--listen=127.0.0.1:{tls_port}"));
    serve
        .arg(format!("--admin-listen=127.0.0.1:{port}"))
        .env("MUSTERLIST_ADMIN_TOKEN", ADMIN_TOKEN);
    let start = Instant::now();
    let process = Process::start(&mut serve, &[run.cores.tested], folder.path())?;
    let mut service = Service { process, port, folder };
    service.process.wait_for(|| Connection::open(port))?;
    let mut refusals = 0;
    let first: Page = loop {
        match service.connect()?.ask(&app.list(&Query::new(), false)) {
            Ok(page) => break serde_json::from_slice(page)?,
            Err(error) if error.to_string().starts_with("the answer was 503") => refusals += 1,
            Err(error) => return Err(error),
        }
        ensure!(start.elapsed() < Duration::from_secs(60), "the list does not load");
        std::thread::sleep(Duration::from_millis(10));
    };
    let (ready, cpu) = (start.elapsed(), service.process.cpu()?);
    ensure!(u64::from(first.total_servers) == app.fleet.size, "the first list was not whole");

    let title = format!("A restart with {} servers of the untuned fleet", app.fleet.size);
    let mut table = Table::new(&title, &["Step", "Time", "Target"]);
    table.row("from SIGTERM to the exit, saving the list", &[time(stopping), String::new()]);
    let name = format!("from the start to the first list, whole after {refusals} answers of 503");
    table.row(&name, &[time(ready), under(ready, 2000)]);
    table.row("processor time in that", &[time(cpu), String::new()]);
    Ok(service)
}

fn https(run: &Run, service: &Service, app: &App, tls_port: u16) -> Result<()> {
    let (root, nginx_port) = (service.folder.path(), free_port()?);
    fs::write(root.join("page"), service.connect()?.ask(&app.list(&Query::new(), false))?)?;
    fs::write(root.join("answer"), service.connect()?.ask(&app.heartbeat(0))?)?;
    let root = root.display();
    let server = format!(
        "server {{ listen 127.0.0.1:{nginx_port} ssl; root {root}; ssl_protocols TLSv1.3;
           ssl_certificate {root}/tls.pem; ssl_certificate_key {root}/tls.pem; }}"
    );
    let nginx = Nginx::start_with(run.cores.tested, &server)?;

    let columns = ["Request", "CPU", "nginx CPU", "Share of nginx's rate"];
    let mut table = Table::new("The same servers over HTTP/1.1 and TLS 1.3", &columns);
    let mut row = |name: &str, requests: &mut dyn Iterator<Item = String>, get: String| {
        let (url, seconds) = (|port| format!("https://127.0.0.1:{port}"), run.options.seconds);
        let cost = wrk::run(&service.process, &url(tls_port), requests, seconds)?;
        let peer = wrk::run(&nginx.process, &url(nginx_port), once(get), seconds)?;
        table.row(name, &[time(cost.cpu), time(peer.cpu), format!("{:.2}", cost.share_of(peer))]);
        anyhow::Ok(())
    };
    // So that no restored server expires while it is measured.
    let beats = || (app.fleet.size..app.fleet.size * 3).map(|beat| app.heartbeat(beat));
    service.connect()?.ask_all(beats())?;
    row("heartbeat", &mut beats(), request("GET", "/answer", "", ""))?;
    const CLOSE: &str = "Connection: close\r\n";
    let mut closing = beats().map(|beat| beat.replacen("\r\n", &format!("\r\n{CLOSE}"), 1));
    row("heartbeat on a new connection", &mut closing, request("GET", "/answer", CLOSE, ""))?;

    let beating = service.beat(std::slice::from_ref(app))?;
    let name = format!("list, {}", MAIN[0].name);
    row(&name, &mut app.lists(MAIN[0]).take(DRAWN), request("GET", "/page", "", ""))?;
    beating.stop()?;
    service.expect_whole(app)
}
