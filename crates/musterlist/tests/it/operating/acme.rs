//! Certificates from Pebble, the ACME test authority, in a network of their own.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;
use std::{fs, io, thread};

use super::acme_proxy::{AcmeProxy, Answer, Request};
use super::authority::Authority;
use super::pebble::{Pebble, acme_command, health, start};
use super::{curl, name_loopback, sh};
use crate::lan::namespace::isolated;
use crate::service::{Process, eventually, output};

#[test]
#[ignore = "needs namespaces, pebble and curl; scripts/test runs it"]
fn a_certificate_is_ordered_until_it_comes_and_kept_for_the_next_start() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let first = start(&own);
        first.line_with("url=https://list.example.test admin=http://127.0.0.1:8080");
        first.line_with("cannot get a certificate");
        assert!(output(curl().arg("http://127.0.0.1:8080/health")).contains("certificate"));

        let pebble = Pebble::default().start(&own);
        first.line_with("using a certificate");
        assert!(health(&own).ends_with(r#""degraded":[]} 2"#));
        let stored = sh(&format!("find {}/acme", own.path("data").display()));
        assert!(stored.contains("/list.example.test.pem") && stored.contains("/account.der"));
        for path in stored.lines() {
            assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path}");
        }

        drop((first, pebble));
        let second = start(&own);
        second.line_with("listening");
        assert!(health(&own).ends_with("} 2"));
        assert!(!second.text().contains("ordering"));
    });
}

#[test]
#[ignore = "needs namespaces, pebble and curl; scripts/test runs it"]
fn a_beacon_renews_its_certificate_while_it_runs() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let _pebble = Pebble { lifetime_seconds: 21, ..Pebble::default() }.start(&own);
        let beacon = Process::spawn(&mut acme_command(&own, "latency-beacon"));
        beacon.line_with("url=wss://list.example.test/ws/");
        beacon.line_with("using a certificate");
        eventually("a renewal", || beacon.text().matches("using a certificate").nth(1).map(drop));
        assert!(health(&own).contains(r#""status":"ok""#));
    });
}

/// Passes each connection on to the service's port 443 after `delay`.
fn slow_relay(port: u16, delay: Duration) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        _ = io::copy(&mut from, &mut to);
        _ = to.shutdown(Shutdown::Write);
    };
    thread::spawn(move || {
        for validator in listener.incoming().map(Result::unwrap) {
            thread::spawn(move || {
                thread::sleep(delay);
                let service = TcpStream::connect("127.0.0.1:443").unwrap();
                thread::scope(|scope| {
                    scope.spawn(|| copy(&validator, &service));
                    copy(&service, &validator);
                });
            });
        }
    });
}

#[test]
#[ignore = "needs namespaces, pebble and curl; scripts/test runs it"]
fn an_authority_that_takes_three_seconds_to_validate_is_asked_once() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        slow_relay(4443, Duration::from_secs(3));
        let _pebble = Pebble { validation_port: 4443, ..Pebble::behind_proxy() }.start(&own);
        let proxy = AcmeProxy::start(&own, Request::forward);
        let service = start(&own);
        service.line_with("using a certificate");
        assert!(health(&own).ends_with(r#""degraded":[]} 2"#));
        assert_eq!(proxy.requests("/chalZ/").len(), 1);
        let registration = proxy.requests("/sign-me-up")[0].signed("payload");
        assert_eq!(registration["contact"][0], "mailto:admin@example.test");
    });
}

#[test]
#[ignore = "needs namespaces, pebble and curl; scripts/test runs it"]
fn each_bad_answer_is_logged_with_the_time_of_the_next_attempt() {
    let bad_nonce_url = r#"{"newNonce": "a b", "newAccount": "", "newOrder": ""}"#;
    let forged_line = r#"{"detail": "no\nforged"}"#;
    let stranger = Authority::new().issue("list.example.test", 2999).0;
    let cases = [
        ("/dir", Answer::new(200, r#"["a b", "", "", "", "", "", ""]"#), "not a JSON object"),
        ("/dir", Answer::new(200, bad_nonce_url), "newNonce is not a URL"),
        ("/dir", Answer::new(200, &" ".repeat(2 << 20)), "length limit"),
        ("/nonce-plz", Answer::new(200, ""), "no nonce"),
        ("/sign-me-up", Answer::new(502, "<html>"), "502 Bad Gateway"),
        ("/order-plz", Answer::new(403, forged_line), r"no\nforged"),
        ("/my-order/", Answer::new(200, "{}").retry_after(u64::MAX), "missing field"),
        ("/certZ/", Answer::new(200, "hello"), "must be PEM text"),
        ("/certZ/", Answer::new(200, &stranger), "does not belong"),
    ];
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let _pebble = Pebble::behind_proxy().start(&own);
        let proxy = AcmeProxy::start(&own, Request::forward);
        for (path, answer, cause) in cases {
            proxy.answer_with(move |request| match request.path.starts_with(path) {
                true => answer.clone(),
                false => request.forward(),
            });
            let service = start(&own);
            let line = service.line_with("cannot get a certificate");
            assert!(line.contains(cause) && line.contains("next_attempt_in="), "{path}: {line}");
            assert!(output(curl().arg("http://127.0.0.1:8080/health")).contains("certificate"));
            drop(service);
            fs::remove_dir_all(own.path("data")).unwrap();
        }
    });
}

#[test]
#[ignore = "needs namespaces, pebble and curl; scripts/test runs it"]
fn damaged_files_are_replaced() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let _pebble = Pebble::default().start(&own);
        start(&own).line_with("using a certificate");
        let stored = sh(&format!("find {}/acme -type f", own.path("data").display()));
        for path in stored.lines() {
            fs::write(path, "damaged").unwrap();
        }
        let service = start(&own);
        service.line_with("using a certificate");
        assert_eq!(service.text().matches("a damaged ACME file").count(), 3);
        assert!(stored.lines().all(|path| fs::read(path).unwrap() != b"damaged"));
        assert!(health(&own).ends_with(r#""degraded":[]} 2"#));
    });
}
