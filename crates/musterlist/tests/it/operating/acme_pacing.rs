//! When the service orders: after failures, across restarts, and when the authority says.

use std::time::{Duration, SystemTime};
use std::{fs, thread};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use x509_parser::extensions::ParsedExtension;

use super::acme_proxy::{AcmeProxy, Answer, Request};
use super::authority::Authority;
use super::pebble::{DIRECTORY_PORT, Pebble, health, start, start_later};
use super::{name_loopback, sh};
use crate::lan::namespace::isolated;
use crate::service::{Process, eventually};

const HOUR: Duration = Duration::from_secs(60 * 60);
/// Long enough for a service that does not wait to place its next order.
const QUIET: Duration = Duration::from_secs(4);

/// The whole minutes in the field `name` of the first line that contains `part`.
fn logged_minutes(service: &Process, part: &str, name: &str) -> u64 {
    let line = service.line_with(part);
    let (_, value) = line.split_once(&format!("{name}=\"")).expect(&line);
    humantime::parse_duration(value.split('"').next().unwrap()).unwrap().as_secs() / 60
}

#[test]
#[ignore = "needs namespaces, pebble, faketime and curl; scripts/test runs it"]
fn before_dns_is_ready_orders_are_minutes_apart_even_across_restarts() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let hosts = fs::read(own.path("hosts")).unwrap();
        fs::write(own.path("hosts"), "127.0.0.1 localhost\n").unwrap();
        let _pebble = Pebble::behind_proxy().start(&own);
        let proxy = AcmeProxy::start(&own, Request::forward);
        let validations = || proxy.requests("/chalZ/").len();

        let service = start(&own);
        let failure = service.line_with("cannot get a certificate");
        thread::sleep(QUIET);
        assert_eq!(validations(), 1);
        assert!(failure.contains("lookup list.example.test"), "{failure}");
        assert!((4..=6).contains(&logged_minutes(&service, "cannot get", "next_attempt_in")));
        drop(service);

        for _ in 0..5 {
            let service = start(&own);
            assert!((3..=6).contains(&logged_minutes(&service, "waiting", "next_attempt_in")));
        }
        let service = start_later(&own, "+7m");
        assert!((9..=12).contains(&logged_minutes(&service, "cannot get", "next_attempt_in")));
        assert_eq!(validations(), 2);
        drop(service);

        // The operator mends DNS and does as the log says. Pebble keeps the hosts file for 5 s.
        fs::write(own.path("hosts"), hosts).unwrap();
        thread::sleep(Duration::from_secs(6));
        let advice = start(&own).line_with("delete this file and restart");
        fs::remove_file(advice.split("file=").nth(1).unwrap().trim_matches('"')).unwrap();
        let service = start(&own);
        service.line_with("using a certificate");
        assert!(health(&own).ends_with(r#""degraded":[]} 2"#));
    });
}

#[test]
#[ignore = "needs namespaces, pebble and curl; scripts/test runs it"]
fn an_order_counts_though_the_process_is_killed_before_its_outcome() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let _pebble = Pebble { validation_port: 4443, ..Pebble::behind_proxy() }.start(&own);
        // The validator connects and gets no answer, so the order has no outcome yet.
        let _silent = std::net::TcpListener::bind("127.0.0.1:4443").unwrap();
        let proxy = AcmeProxy::start(&own, Request::forward);
        let service = start(&own);
        eventually("the challenge", || proxy.requests("/chalZ/").pop());
        assert!(!service.text().contains("cannot get"));
        drop(service);

        let _service = start(&own);
        thread::sleep(QUIET);
        assert_eq!(proxy.requests("/order-plz").len(), 1);
    });
}

#[test]
#[ignore = "needs namespaces, pebble, faketime and curl; scripts/test runs it"]
fn retry_after_is_honoured_even_across_restarts() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let _pebble = Pebble::behind_proxy().start(&own);
        let proxy = AcmeProxy::start(&own, Request::forward);
        for path in ["/dir", "/sign-me-up", "/order-plz"] {
            proxy.answer_with(move |request| {
                if request.path != path {
                    return request.forward();
                }
                let problem =
                    json!({"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too many"});
                Answer::new(429, &problem.to_string()).retry_after(3 * HOUR.as_secs())
            });
            let service = start(&own);
            let failure = service.line_with("cannot get a certificate");
            let sent = proxy.requests("/").len();
            thread::sleep(QUIET);
            assert_eq!(proxy.requests("/").len(), sent, "{path}");
            assert!(failure.contains("too many"), "{failure}");
            let minutes = logged_minutes(&service, "cannot get", "next_attempt_in");
            assert!((179..=180).contains(&minutes), "{failure}");
            drop(service);

            proxy.answer_with(Request::forward);
            let minutes = logged_minutes(&start_later(&own, "+2h"), "waiting", "next_attempt_in");
            assert!((58..60).contains(&minutes), "{path}: {minutes}");
            assert_eq!(proxy.requests("/").len(), sent, "{path}");
            start_later(&own, "+3h").line_with("using a certificate");
            fs::remove_dir_all(own.path("data")).unwrap();
        }
    });
}

/// Adds ARI to Pebble, with a window of one hour that opens at `opens`.
fn with_renewal_window(request: &Request, opens: SystemTime) -> Answer {
    match request.path.as_str() {
        "/dir" => {
            let url = format!("https://localhost:{DIRECTORY_PORT}/renewal-info");
            request.forward().with_field("renewalInfo", url)
        }
        "/order-plz" => {
            request.forward().with_field("replaces", request.signed("payload")["replaces"].clone())
        }
        path if path.starts_with("/renewal-info/") => {
            let date = |time| humantime::format_rfc3339_seconds(time).to_string();
            let window = json!({"start": date(opens), "end": date(opens + HOUR)});
            Answer::new(200, &json!({"suggestedWindow": window}).to_string()).retry_after(21_600)
        }
        _ => request.forward(),
    }
}

/// The stored certificate's name in ARI: its issuer's key identifier and its serial number.
fn stored_identifier(own: &Authority) -> String {
    let pem = sh(&format!("openssl x509 -in {}/acme/*/*.pem", own.path("data").display()));
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem.as_bytes()).unwrap();
    let leaf = pem.parse_x509().unwrap();
    let issuer = leaf.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::AuthorityKeyIdentifier(issuer) => issuer.key_identifier.clone(),
        _ => None,
    });
    let encode = |bytes| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    format!("{}.{}", encode(issuer.unwrap().0), encode(leaf.raw_serial()))
}

fn wait_for_renewal(service: &Process) {
    eventually("a renewal", || service.text().matches("using a certificate").nth(1).map(drop));
}

#[test]
#[ignore = "needs namespaces, pebble, faketime and openssl; scripts/test runs it"]
fn renewal_follows_the_authoritys_window_and_names_the_old_certificate() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        // The certificates last a day, so without ARI they would be renewed after 16 hours.
        let _pebble = Pebble::behind_proxy().start(&own);
        let now = SystemTime::now();
        let proxy = AcmeProxy::start(&own, move |it| with_renewal_window(it, now + 19 * HOUR));
        start(&own).line_with("using a certificate");
        let old = stored_identifier(&own);

        let service = start_later(&own, "+17h");
        thread::sleep(QUIET);
        assert_eq!(proxy.requests("/order-plz").len(), 1, "the window is later");
        assert!((118..=180).contains(&logged_minutes(&service, "when to renew", "renewal_in")));
        assert!(!proxy.requests(&format!("/renewal-info/{old}")).is_empty());
        drop(service);

        proxy.answer_with(move |request| with_renewal_window(request, now));
        wait_for_renewal(&start_later(&own, "+2h"));
        let orders = proxy.requests("/order-plz");
        assert_eq!(orders.len(), 2);
        assert_eq!(orders[1].signed("payload")["replaces"], old);
        assert_ne!(stored_identifier(&own), old);
    });
}

#[test]
#[ignore = "needs namespaces, pebble, faketime and curl; scripts/test runs it"]
fn renewal_goes_on_when_the_authoritys_ari_fails() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let _pebble = Pebble::behind_proxy().start(&own);
        let proxy = AcmeProxy::start(&own, |request| {
            if request.path.starts_with("/renewal-info/") {
                return Answer::new(200, "{}").retry_after(u64::MAX);
            }
            if request.path == "/order-plz" && request.signed("payload")["replaces"].is_string() {
                let problem = json!({"type": "urn:ietf:params:acme:error:alreadyReplaced"});
                return Answer::new(409, &problem.to_string());
            }
            with_renewal_window(request, SystemTime::now())
        });
        let service = start(&own);
        let minutes = logged_minutes(&service, "cannot ask the authority", "renewal_in");
        assert!((958..=960).contains(&minutes), "two thirds of a day, not {minutes} minutes");
        drop(service);

        wait_for_renewal(&start_later(&own, "+17h"));
        let orders = proxy.requests("/order-plz");
        let replacing = orders.iter().map(|order| order.signed("payload")["replaces"].is_string());
        assert_eq!(replacing.collect::<Vec<_>>(), [false, true, false]);
    });
}
