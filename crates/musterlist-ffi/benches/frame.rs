//! What a frame costs through C, beside the Rust API. `scripts/bench-c` sets it up and runs it.

use std::error::Error;
use std::fmt::Write;
use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use musterlist_client::{
    Browser, BrowserConfig, Description, Host, HostConfig, Meta, Server, Service, game_id,
};

const ROUNDS: u32 = 30;
const CALLS: u32 = 200;
const STEPS: [&str; 6] = [
    "host: idle poll",
    "host: update that changes nothing",
    "browser: idle poll",
    "read 30 rows after a change",
    "read every row after a change",
    "read every row again",
];

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [program, url, host_token, fleet_token, app, ..] = arguments.as_slice() else {
        return Err("run scripts/bench-c".into());
    };
    let service = Service::new(url)?;
    let mut listed = 0;
    for rows in [100, 100_000] {
        for number in listed..rows {
            service.heartbeat(fleet_token, &member(number))?;
        }
        listed = rows;
        let c = Command::new(program).args([url, host_token, app, &rows.to_string()]).output()?;
        assert!(c.status.success(), "{}", String::from_utf8_lossy(&c.stderr));
        let rust = through_rust(&service, host_token, app, rows as usize)?;
        println!("\n{:36}{:>12}{:>12}", format!("{rows} servers, in µs"), "C", "Rust");
        for ((step, c), rust) in STEPS.iter().zip(str::from_utf8(&c.stdout)?.lines()).zip(rust) {
            println!("{step:36}{:12.2}{rust:12.2}", c.parse::<f64>()?);
        }
    }
    Ok(())
}

fn member(number: u32) -> Description {
    Description {
        name: format!("Server {number} of the night shift"),
        ip: Some([203, 0, 113, (number % 250) as u8 + 1].into()),
        port: 20_000 + (number / 250) as u16,
        players: number % 17,
        max_players: 16,
        version: Some("1.4.2".into()),
        meta: Some(Meta::default().with("map", "coastline").with("wave", number % 30)),
        ..Description::default()
    }
}

fn through_rust(
    service: &Service,
    token: &str,
    app: &str,
    rows: usize,
) -> Result<[f64; 6], Box<dyn Error>> {
    let meta = Some(Meta::default().with("map", "coastline").with("mode", "co-op"));
    let me = Description { name: "Attic".into(), port: 7777, meta, ..Description::default() };
    let mut host = Host::start(me, HostConfig::new().lan(game_id("hosted")?).list(service, token))?;
    let mut config = BrowserConfig::new().lan(game_id("browsed")?).list(service, app);
    config.list.iter_mut().for_each(|list| list.all = true);
    let mut browser = Browser::open(config)?;
    while browser.status().loading {
        browser.wait(Duration::from_millis(5));
        browser.poll();
    }
    assert_eq!(browser.servers().len(), rows);

    let times = [
        best(CALLS, || drop(black_box(host.poll()))),
        best(CALLS, || host.update(|server| server.players = black_box(0)).unwrap()),
        best(CALLS, || _ = black_box(browser.poll())),
        best(1, || read(&browser.servers()[rows / 2..][..30])),
        best(1, || read(browser.servers())),
        best(1, || read(browser.servers())),
    ];
    host.shutdown(Duration::from_secs(5))?;
    Ok(times)
}

/// What a row on the screen needs: the name, the players, and the address as text.
fn read(servers: &[Server]) {
    let mut ip = String::new();
    for server in servers {
        ip.clear();
        write!(ip, "{}", server.addresses()[0].ip()).unwrap();
        black_box((&server.row.name, server.row.players, &ip));
    }
}

fn best(calls: u32, mut call: impl FnMut()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..calls).for_each(|_| call());
        start.elapsed().as_secs_f64() * 1e6 / f64::from(calls)
    };
    (0..ROUNDS).map(round).fold(f64::INFINITY, f64::min)
}
