//! Times the socket driver. It broadcasts, so it runs itself in a new network namespace, which
//! needs Linux, `unshare` and `ip`.

use std::env;
use std::net::Ipv6Addr;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use musterlist_lan::beacon::{MAX_PACKET, Packet};
use musterlist_lan::socket::{LanAnnouncer, LanBrowser};
use musterlist_lan::{Arrival, Browser, BrowserConfig, Config, ServerInfo};

const INSIDE: &str = "--inside-namespace";
const TICK: Duration = Duration::from_millis(5);

fn main() -> ExitCode {
    if env::args().any(|argument| argument == INSIDE) {
        first_row();
        idle_polls();
        full_list();
        return ExitCode::SUCCESS;
    }
    let script = "ip link set lo up && ip link add name lan0 type veth peer name lan1 &&
        ip address add 192.0.2.1/24 dev lan0 && ip link set lan0 up && ip link set lan1 up &&
        sleep 3 && exec \"$@\"";
    let status = Command::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-c", script, "sh"])
        .arg(env::current_exe().expect("the benchmark has a path"))
        .arg(INSIDE)
        .status()
        .expect("unshare is installed");
    ExitCode::from(u8::from(!status.success()))
}

fn announcer(game: u32, port: u16) -> LanAnnouncer {
    let info = ServerInfo { game, port, name: "Attic".into(), ..ServerInfo::default() };
    LanAnnouncer::open(info, Config::default()).expect("the beacon port is free")
}

fn browser(game: u32) -> LanBrowser {
    LanBrowser::open(BrowserConfig::for_game(game)).expect("sockets can be opened")
}

/// From before `open` to the first row, with a server that sleeps on another thread. Each round has
/// a server of its own, as one would stop answering so many probes from one address.
fn first_row() {
    let round = |game| {
        let mut announcer = announcer(game, 7777);
        announcer.poll();
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    announcer.wait(TICK);
                    announcer.poll();
                }
            });
            thread::sleep(TICK);
            let start = Instant::now();
            let mut browser = browser(game);
            while browser.poll().is_empty() {
                assert!(start.elapsed() < Duration::from_secs(5), "the server was not found");
                browser.wait(TICK);
            }
            done.store(true, Ordering::Relaxed);
            start.elapsed()
        })
    };
    report("open to first row", (0..200).map(round).collect());
}

fn idle_polls() {
    let mut browser = browser(0);
    let mut announcers: Vec<_> = (1..=50).map(|port| announcer(0, port)).collect();
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(1500) {
        announcers.iter_mut().for_each(|announcer| drop(announcer.poll()));
        browser.poll();
        browser.wait(TICK);
    }
    assert_eq!(browser.servers().len(), 50);
    report("idle browser poll, 50 rows", (0..100_000).map(|_| time(|| browser.poll())).collect());
    report("idle announcer poll", (0..100_000).map(|_| time(|| announcers[0].poll())).collect());
}

/// The worst case for one announce: the list is full, and half of the senders are not in it.
fn full_list() {
    let mut browser = Browser::new(BrowserConfig::for_game(0));
    let hear = |n: u32| {
        let host = (n % 2048) as u16;
        let info =
            ServerInfo { port: 7777, instance: u32::from(host) + 1, ..ServerInfo::default() };
        let mut buffer = [0; MAX_PACKET];
        let length = Packet::Announce((&info).into()).build(&mut buffer).expect("the packet fits");
        let arrival =
            Arrival::from_source((Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 1, host), 1).into());
        time(|| {
            browser.handle_datagram(Duration::from_micros(n.into()), arrival, &buffer[..length])
        })
    };
    report("one announce, 1,024 rows", (0..100_000).map(hear).collect());
    assert_eq!(browser.servers().len(), 1024);
}

fn time<T>(call: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    call();
    start.elapsed()
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let [median, slow] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!("{what}: median {median:.2?}, 99th percentile {slow:.2?}");
}
