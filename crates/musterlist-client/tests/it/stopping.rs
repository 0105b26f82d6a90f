//! Stopping in the middle of each kind of wait. Were one not cut short, the stop would take as long
//! as that wait's timeout, and the peer would see no hang-up meanwhile.

use std::io::Read;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use musterlist_client::{Browser, BrowserConfig, Query, ReasonCode, Service};
use musterlist_client::{Description, Host};
use serde_json::json;

use crate::fake::{Fake, expect_hang_up};

/// Less than any timeout of a connection, and far more than a stop needs on a busy machine.
const NO_TIMEOUT_PASSED: Duration = Duration::from_secs(4);

fn open(service: &Service, query: Query) -> Browser {
    Browser::open(BrowserConfig::new().list(service, "app").query(query)).unwrap()
}

#[track_caller]
fn stops_at_once(browser: Browser) {
    let start = Instant::now();
    assert_eq!(browser.shutdown(Duration::MAX), Ok(()));
    assert!(start.elapsed() < NO_TIMEOUT_PASSED);
}

fn after_first_byte(mut stream: TcpStream) -> TcpStream {
    stream.read_exact(&mut [0]).unwrap();
    stream
}

#[test]
fn a_browser_stops_while_it_reads_from_a_hanging_service() {
    let fake = Fake::new();
    let browser = open(&fake.service, Query::new());
    let request = fake.next();
    stops_at_once(browser);
    request.expect_hang_up();
}

#[test]
fn a_browser_stops_in_the_middle_of_a_tls_handshake() {
    let fake = Fake::new();
    let service = Service::new(&fake.service.url().replace("http:", "https:")).unwrap();
    let browser = open(&service, Query::new());
    let stream = after_first_byte(fake.accept());
    stops_at_once(browser);
    expect_hang_up(stream);
}

#[test]
fn a_browser_has_rows_while_its_locations_hang_and_stops_in_the_middle_of_measuring() {
    let (fake, beacon) = (Fake::new(), Fake::new());
    let mut browser = open(&fake.service, Query::new().sort("latency".parse().unwrap()));
    let ping_url = beacon.service.url().replace("http:", "ws:");
    let location =
        |n| json!({"id": format!("l{n}"), "name": "", "pingUrl": ping_url, "enabled": true});
    for request in [fake.next(), fake.next()] {
        if request.line.contains("/v1/locations") {
            let locations = Vec::from_iter((0..40).map(location));
            request
                .answer("200 OK", json!({"error": false, "locations": locations, "returned": 40}));
        } else {
            request.page(&["attic"], 1);
        }
    }
    let stream = after_first_byte(beacon.accept());
    while browser.servers().is_empty() {
        browser.wait(Duration::MAX);
        browser.poll();
    }
    stops_at_once(browser);
    expect_hang_up(stream);
}

#[test]
fn a_host_stops_within_its_limit_and_says_that_its_delist_got_no_answer() {
    let fake = Fake::new();
    let server = Description { name: "Attic".into(), port: 7777, ..Default::default() };
    let host = Host::start(server, fake.host_config()).unwrap();
    let request = fake.next();
    let start = Instant::now();
    let error = host.shutdown(Duration::from_millis(100)).unwrap_err();
    assert!(start.elapsed() < NO_TIMEOUT_PASSED);
    assert_eq!(error.reason_code(), ReasonCode::NoAnswer);
    request.expect_hang_up();
}
