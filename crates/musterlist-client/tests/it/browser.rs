use std::time::{Duration, Instant};

use musterlist_client::{Browser, BrowserConfig, Query};

use crate::fake::{Fake, eventually};

fn loaded(browser: &mut Browser) -> Vec<String> {
    eventually(|| (browser.poll() && !browser.status().loading).then_some(()));
    browser.servers().iter().map(|server| server.row.name.clone()).collect()
}

#[test]
fn a_rate_limited_player_keeps_the_last_rows_marked_stale_with_the_reason() {
    let fake = Fake::new();
    let mut browser = Browser::open(BrowserConfig::new().list(&fake.service, "app")).unwrap();
    fake.next().page(&["attic"], 1);
    assert_eq!(loaded(&mut browser), ["attic"]);

    browser.refresh();
    let (request, refused) = (fake.next(), Instant::now());
    request.answer("429 Busy\r\nRetry-After: 2", r#"{"error":true,"message":"too many"}"#);
    assert_eq!(loaded(&mut browser), ["attic"]);
    assert_eq!(browser.status().stale.as_ref().unwrap().to_string(), "too many (HTTP 429)");

    browser.refresh();
    fake.next().page(&["barn"], 1);
    assert!(refused.elapsed() >= Duration::from_secs(2), "not even a refresh jumps the queue");
    assert_eq!(loaded(&mut browser), ["barn"]);
    assert_eq!(browser.status().stale, None);
}

#[test]
fn the_age_of_stale_rows_stays_with_them_until_a_current_answer() {
    let fake = Fake::new();
    let mut browser = Browser::open(BrowserConfig::new().list(&fake.service, "app")).unwrap();
    fake.next().stale_page(&["attic"], 1, Some(200));
    assert_eq!(loaded(&mut browser), ["attic"]);
    assert_eq!(browser.stale_seconds(), Some(200));
    assert_eq!(browser.status().stale, None, "the fetch itself succeeded");

    browser.refresh();
    fake.next().answer("503 Down", "");
    assert_eq!(loaded(&mut browser), ["attic"]);
    assert_eq!(browser.stale_seconds(), Some(200));

    browser.refresh();
    fake.next().page(&["attic"], 1);
    assert_eq!(loaded(&mut browser), ["attic"]);
    assert_eq!(browser.stale_seconds(), None);
}

#[test]
fn a_fetch_of_several_pages_is_as_stale_as_its_oldest() {
    // The first order is paged by id, where the total counts down, and the second by offset.
    for (sort, totals) in [("name", [4, 3, 2, 1]), ("updatedAt", [4; 4])] {
        let fake = Fake::new();
        let query = Query::new().sort(sort.parse().unwrap());
        let mut config = BrowserConfig::new().list(&fake.service, "app").query(query);
        config.list.as_mut().unwrap().all = true;
        let mut browser = Browser::open(config).unwrap();
        let pages = [("a", Some(5)), ("b", Some(90)), ("c", Some(7)), ("d", None)];
        for ((id, stale_seconds), total) in pages.into_iter().zip(totals) {
            fake.next().stale_page(&[id], total, stale_seconds);
        }
        assert_eq!(loaded(&mut browser), ["a", "b", "c", "d"], "{sort}");
        assert_eq!(browser.stale_seconds(), Some(90), "{sort}");

        browser.refresh();
        fake.next().page(&["a"], 1);
        assert_eq!(loaded(&mut browser), ["a"], "{sort}");
        assert_eq!(browser.stale_seconds(), None, "{sort}");
    }
}

#[test]
fn typing_costs_one_request_and_an_old_querys_answer_is_not_shown() {
    let fake = Fake::new();
    let mut browser = Browser::open(BrowserConfig::new().list(&fake.service, "app")).unwrap();
    let first = fake.next();
    ["b", "ba", "bar"].into_iter().for_each(|text| browser.set_query(Query::new().search(text)));
    first.page(&["attic"], 1);

    let second = fake.next();
    browser.poll();
    assert!(browser.servers().is_empty() && browser.status().loading);
    assert!(second.line.contains("?search=bar "), "{}", second.line);
    second.page(&["barn"], 1);
    assert_eq!(loaded(&mut browser), ["barn"]);

    browser.set_query(Query::new().search("bar"));
    assert!(fake.stays_quiet());
}
