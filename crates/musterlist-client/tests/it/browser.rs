//! A browser's wiring, on real sockets. When it fetches is tested in virtual time, beside its code.

use std::time::Duration;

use musterlist_client::{Browser, BrowserConfig, Query, ReasonCode};

use crate::fake::{Fake, eventually};

fn loaded(browser: &mut Browser) -> Vec<String> {
    eventually(|| (browser.poll() && !browser.status().loading).then_some(()));
    browser.servers().iter().map(|server| server.row.name.clone()).collect()
}

#[test]
fn rows_and_their_age_stay_through_a_failure_until_a_current_answer() {
    let fake = Fake::new();
    let mut browser = Browser::open(BrowserConfig::new().list(&fake.service, "app")).unwrap();
    fake.next().stale_page(&["attic"], 1, Some(200));
    assert_eq!(loaded(&mut browser), ["attic"]);
    assert_eq!(browser.stale_seconds(), Some(200));
    assert_eq!(browser.status().stale, None, "the fetch itself succeeded");

    browser.refresh();
    fake.next().answer("429 Busy", r#"{"error":true,"message":"too many"}"#);
    assert_eq!(loaded(&mut browser), ["attic"]);
    assert_eq!(browser.status().stale.as_ref().unwrap().to_string(), "too many (HTTP 429)");
    assert_eq!(browser.stale_seconds(), Some(200));

    browser.refresh();
    fake.next().page(&["barn"], 1);
    assert_eq!(loaded(&mut browser), ["barn"]);
    assert_eq!((browser.stale_seconds(), &browser.status().stale), (None, &None));
}

#[test]
fn a_new_query_hangs_up_on_the_old_one_and_the_same_query_asks_nothing() {
    let fake = Fake::new();
    let mut browser = Browser::open(BrowserConfig::new().list(&fake.service, "app")).unwrap();
    let first = fake.next();
    browser.set_query(Query::new().search("bar"));
    first.expect_hang_up();

    let second = fake.next();
    assert!(second.line.contains("?search=bar "), "{}", second.line);
    second.page(&["barn"], 1);
    assert_eq!(loaded(&mut browser), ["barn"]);

    browser.set_query(Query::new().search("bar"));
    assert!(!browser.poll() && !browser.status().loading);
    assert_eq!(browser.shutdown(Duration::ZERO), Ok(()));
}

#[test]
fn a_code_that_is_unknown_is_told_from_a_service_that_knows_no_codes() {
    const NOTHING: &str = r#"{"error":true,"message":"nothing here"}"#;
    for (status, whoami, code) in [
        ("200 OK", r#"{"error":false,"ip":"192.0.2.1"}"#, ReasonCode::NotFound),
        ("404 Not Found", NOTHING, ReasonCode::ServiceTooOld),
    ] {
        let fake = Fake::new();
        let config = BrowserConfig::new().code(&fake.service, "app", "k7qm 2xwd".parse().unwrap());
        let mut browser = Browser::open(config).unwrap();
        let lookup = fake.next();
        assert_eq!(lookup.line, "GET /v1/apps/app/codes/K7QM-2XWD HTTP/1.1");
        lookup.answer("404 Not Found", NOTHING);
        fake.next().answer(status, whoami);
        assert!(loaded(&mut browser).is_empty());
        assert_eq!(browser.status().stale.as_ref().unwrap().reason_code(), code);
    }
}
