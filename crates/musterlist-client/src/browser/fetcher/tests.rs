//! Browsing in virtual time, against a service that answers queries as the real one does.

use std::collections::{BTreeMap, VecDeque};

use musterlist_api::{Meta, Row};
use serde_json::json;

use super::*;
use crate::browser::rows;
use crate::driver::sim::{Fate, Network, ROUND_TRIP, Sim, TIMEOUT, ms, refusal, secs, unreachable};
use crate::{Description, ReasonCode};

/// When a location connects and what it measures, or `None` if it is down.
type Reach = Option<(Duration, u32)>;

struct FakeService {
    rows: Vec<Row>,
    /// What the next requests for pages fail with, where it is not `None`.
    failures: VecDeque<Option<Error>>,
    loss_percent: u32,
    random: Rng,
    round_trip: Duration,
    /// The `staleSeconds` of the next pages.
    ages: VecDeque<Option<u32>>,
    page_bytes: usize,
    /// Whether every page has new rows, and promises more.
    is_endless: bool,
    /// The locations, or how long `/v1/locations` takes to fail.
    locations: Result<Vec<(&'static str, Reach)>, Duration>,
    pages: Vec<(Duration, Query)>,
    measurements: usize,
    /// An old one has no `/v1/whoami`, and ignores `q` and `minFreeSlots`.
    is_old: bool,
    whoamis: usize,
    lookups: usize,
}

impl Network<Fetcher> for FakeService {
    fn handle(&mut self, now: Duration, request: Request) -> Fate<Fetcher> {
        match request {
            Request::Page(query) => {
                self.pages.push((now, query.clone()));
                if self.random.u32(..100) < self.loss_percent {
                    return Fate::after(TIMEOUT, Err(unreachable(ReasonCode::NoAnswer)));
                }
                let failure = self.failures.pop_front().flatten();
                Fate::after(self.round_trip, failure.map_or_else(|| Ok(self.page(&query)), Err))
            }
            Request::Code(_) => {
                self.lookups += 1;
                let answer = self.rows.first().map(|row| json!({"error": false, "server": row}));
                let found = answer.map(|answer| serde_json::from_str(&answer.to_string()).unwrap());
                Fate::after(ROUND_TRIP, found.map(Answer::Found).ok_or(refusal(404, None, None)))
            }
            Request::WhoAmI if self.is_old => {
                self.whoamis += 1;
                Fate::after(ROUND_TRIP, Err(Error::ServiceTooOld { url: String::new() }))
            }
            Request::WhoAmI => {
                self.whoamis += 1;
                Fate::after(ROUND_TRIP, Ok(Answer::OwnIp([192, 0, 2, self.whoamis as u8].into())))
            }
            Request::Sort(mut servers, query) => {
                rows::sort(&mut servers, &query);
                Fate::after(ms(1), Ok(Answer::Sorted(servers)))
            }
            Request::Measure => self.measure(),
        }
    }
}

impl FakeService {
    fn page(&mut self, query: &Query) -> Answer {
        let mut query = query.clone();
        let mut ignored = Vec::new();
        if self.is_old && query.q.take().is_some() {
            ignored.push("q".into());
        }
        if self.is_old && std::mem::take(&mut query.min_free_slots) > 0 {
            ignored.push("minFreeSlots".into());
        }
        if self.is_endless {
            let first = self.pages.len() * 1000;
            self.rows = (first..first + 1000).map(|n| row(&format!("{n:09}"), "")).collect();
        }
        let mut matches = Vec::from_iter(self.rows.iter().filter(|row| query.matches(row)));
        matches.sort_by_cached_key(|row| query.sort_key(row, query.latency_of(row), 0));
        let skipped = if self.is_endless { 0 } else { query.offset as usize };
        let servers = matches.iter().copied().skip(skipped).take(query.limit as usize);
        let servers = Vec::from_iter(servers.cloned());
        let page = Page {
            error: false,
            total_servers: if self.is_endless { u32::MAX } else { matches.len() as u32 },
            returned: servers.len() as u32,
            servers,
            limit: query.limit,
            offset: query.offset,
            ignored,
            stale_seconds: self.ages.pop_front().flatten(),
        };
        Answer::Page { page, bytes: self.page_bytes }
    }

    fn measure(&mut self) -> Fate<Fetcher> {
        self.measurements += 1;
        let locations = match &self.locations {
            Ok(locations) => locations,
            Err(after) => return Fate::after(*after, Err(refusal(503, None, None))),
        };
        let mut progress = Vec::new();
        for &(id, reach) in locations {
            let mut tell =
                |after, step| progress.push((after, LocationStep { location: id.into(), step }));
            match reach {
                Some((connects, figure)) => {
                    tell(connects, Measurement::Connected);
                    tell(connects + ms(figure.into()) * 6, Measurement::Finished(Ok(figure)));
                }
                None => {
                    tell(secs(5), Measurement::Finished(Err(unreachable(ReasonCode::Unreachable))))
                }
            }
        }
        progress.sort_by_key(|(after, _)| *after);
        let ends_after = progress.last().map_or(ROUND_TRIP, |(after, _)| *after);
        Fate { progress, ..Fate::after(ends_after, Ok(Answer::Measured)) }
    }
}

type BrowserSim = Sim<Fetcher, FakeService>;

fn row(name: &str, location: &str) -> Row {
    let meta = (!location.is_empty()).then(|| Meta::default().with(Meta::LOCATION, location));
    Description { name: name.into(), server_id: Some(name.into()), meta, ..Default::default() }
        .into_row([192, 0, 2, 1].into())
}

fn browser(query: Query, all: bool) -> BrowserSim {
    let service = FakeService {
        rows: vec![row("attic", "far"), row("barn", "near")],
        failures: VecDeque::new(),
        loss_percent: 0,
        random: Rng::with_seed(1),
        round_trip: ROUND_TRIP,
        ages: VecDeque::new(),
        page_bytes: 20_000,
        is_endless: false,
        locations: Ok(vec![("near", Some((ms(100), 10))), ("far", Some((ms(400), 200)))]),
        pages: Vec::new(),
        measurements: 0,
        is_old: false,
        whoamis: 0,
        lookups: 0,
    };
    let settings =
        FetchSettings { url: "https://list.test".into(), refresh_every: secs(15), all, code: None };
    Sim::new(Fetcher::new(settings, query, 1), service)
}

fn sorted_by(field: &str) -> Query {
    Query::new().sort(field.parse().unwrap())
}

fn many_rows(count: usize) -> Vec<Row> {
    (0..count).map(|n| row(&format!("s{n:04}"), "")).collect()
}

impl BrowserSim {
    /// Each set of rows that the game was given, with its time.
    fn lists(&self) -> Vec<(Duration, Vec<&str>)> {
        let lists = self.events.iter().filter_map(|(at, update)| {
            let servers = &update.listed.as_ref()?.servers;
            Some((*at, servers.iter().map(|server| server.row.name.as_str()).collect()))
        });
        lists.collect()
    }

    fn names(&self) -> Vec<&str> {
        self.lists().pop().unwrap().1
    }

    fn status(&self) -> &ListStatus {
        &self.events.last().unwrap().1.status
    }

    fn stale_seconds(&self) -> Option<u32> {
        self.events
            .iter()
            .rev()
            .find_map(|(_, update)| update.listed.as_ref())
            .unwrap()
            .stale_seconds
    }

    /// When the spinner first ended.
    fn loaded_at(&self) -> Duration {
        self.events.iter().find(|(_, update)| !update.status.loading).unwrap().0
    }

    fn request_times(&self) -> Vec<Duration> {
        self.network.pages.iter().map(|(at, _)| *at).collect()
    }
}

#[test]
fn the_list_is_fetched_at_once_and_then_every_15_seconds_with_no_spinner() {
    let mut sim = browser(Query::new(), false);
    sim.run(secs(31));
    assert_eq!(sim.request_times(), [ms(0), ms(15_050), ms(30_100)]);
    assert_eq!((sim.names(), sim.status().total), (vec!["attic", "barn"], 2));
    assert!(sim.events.iter().all(|(_, update)| !update.status.loading));
    assert_eq!(sim.network.measurements, 0);
}

#[test]
fn a_rate_limited_player_keeps_the_last_rows_and_not_even_a_refresh_jumps_the_queue() {
    let mut sim = browser(Query::new(), false);
    sim.network.failures = [None, Some(refusal(429, None, Some(secs(20))))].into();
    sim.run(secs(16));
    assert_eq!(sim.status().stale.as_ref().unwrap().reason_code(), ReasonCode::RateLimited);
    assert_eq!(sim.lists().len(), 1);

    sim.machine.refresh();
    sim.machine.set_query(sorted_by("-name"));
    sim.run(secs(20));
    assert_eq!(sim.request_times(), [ms(0), ms(15_050), ms(35_100)]);
    assert_eq!((sim.names(), &sim.status().stale), (vec!["barn", "attic"], &None));
}

#[test]
fn typing_costs_two_requests_a_second_and_an_old_querys_answer_is_not_shown() {
    let mut sim = browser(Query::new(), false);
    sim.network.round_trip = ms(300);
    for text in ["a", "at", "a", "b", "ba", "bar"] {
        sim.run(ms(120));
        sim.machine.set_query(Query::new().search(text));
    }
    sim.run(secs(1));
    assert_eq!(sim.request_times(), [ms(0), ms(500), ms(1000)]);
    assert_eq!(sim.lists(), [(ms(1300), vec!["barn"])]);
    assert_eq!(sim.loaded_at(), ms(1300));
}

#[test]
fn a_game_that_refreshes_faster_than_the_service_answers_still_gets_rows() {
    let mut sim = browser(Query::new(), false);
    sim.network.round_trip = secs(2);
    for _ in 0..50 {
        sim.machine.refresh();
        sim.run(ms(100));
    }
    assert_eq!(sim.lists().len(), 2);
}

#[test]
fn a_game_that_did_not_poll_gets_only_the_latest_rows_of_its_present_query() {
    let mut sim = browser(Query::new(), false);
    let fetcher = &mut sim.machine;
    let mut fetch = |fetcher: &mut Fetcher, now| {
        fetcher.handle_timeout(now);
        let Some(Transmit::Start(id, Request::Page(query))) = fetcher.poll_transmit() else {
            panic!("no page is asked for");
        };
        sim.network.rows.push(row(&format!("{now:?}"), ""));
        fetcher.handle_response(now, id, Ok(sim.network.page(&query)));
    };
    fetch(fetcher, secs(0));
    fetch(fetcher, secs(20));
    assert_eq!(fetcher.poll_event().unwrap().listed.unwrap().servers.len(), 4);
    assert!(fetcher.poll_event().is_none());

    fetch(fetcher, secs(40));
    fetcher.set_query(Query::new().search("barn"));
    let update = fetcher.poll_event().unwrap();
    assert!(update.listed.is_none() && update.status.loading);
}

#[test]
fn through_loss_the_whole_list_comes_or_nothing_does() {
    for seed in 0..20 {
        let mut sim = browser(sorted_by("name"), true);
        sim.network.rows = many_rows(1100);
        sim.network.random = Rng::with_seed(seed);
        sim.network.loss_percent = 40;
        sim.run(secs(300));
        assert!(sim.events.iter().any(|(_, update)| update.status.stale.is_some()), "seed {seed}");
        sim.network.loss_percent = 0;
        sim.run(TIMEOUT + LONGEST_BACKOFF + secs(1));
        assert_eq!((&sim.status().stale, sim.status().total), (&None, 1100), "seed {seed}");
        assert!(sim.lists().iter().all(|(_, names)| names.len() == 1100 && names.is_sorted()));
    }
}

#[test]
fn a_fetch_of_several_pages_waits_out_the_rate_limit_and_is_as_stale_as_its_oldest() {
    // The first order is paged by id, and the second by offset.
    for field in ["name", "updatedAt"] {
        let mut sim = browser(sorted_by(field), true);
        sim.network.rows = many_rows(1600);
        sim.network.ages = [Some(5), Some(90), Some(7), None].into();
        sim.network.failures = [None, Some(refusal(429, None, Some(secs(7))))].into();
        sim.run(secs(7));
        assert_eq!((sim.status().progress, &sim.status().stale), (Some((500, 1600)), &None));
        sim.run(secs(1));
        assert_eq!(sim.request_times()[..3], [ms(0), ms(50), ms(7100)]);
        assert_eq!((sim.names().len(), sim.stale_seconds()), (1600, Some(90)), "{field}");
        assert_eq!(sim.status().progress, None);
        sim.run(secs(16));
        assert_eq!(sim.stale_seconds(), None, "{field}");
    }
}

#[test]
fn an_endless_list_ends_at_256_mib() {
    for field in ["name", "updatedAt"] {
        let mut sim = browser(sorted_by(field), true);
        sim.network.is_endless = true;
        sim.network.page_bytes = 8 << 20;
        sim.run(secs(2));
        assert_eq!(sim.network.pages.len(), 33);
        assert_eq!(sim.status().stale.as_ref().unwrap().reason_code(), ReasonCode::AnswerTooLarge);
        assert!(sim.lists().is_empty() && sim.machine.fetch.is_none());
    }
}

#[test]
fn rows_come_at_once_and_again_in_order_once_the_locations_are_measured() {
    for all in [false, true] {
        let mut sim = browser(sorted_by("latency"), all);
        sim.run(secs(10));
        let [(first_at, first), (second_at, second)] = &sim.lists()[..] else { panic!() };
        assert!(*first_at < ms(60) && *second_at < ms(1660));
        assert_eq!([first, second], [&["attic", "barn"], &["barn", "attic"]]);
        assert_eq!(sim.loaded_at(), *second_at);
        assert_eq!(
            sim.status().latencies,
            BTreeMap::from([("far".into(), 200), ("near".into(), 10)])
        );

        sim.run(secs(600));
        assert_eq!(sim.network.measurements, 2, "figures last five minutes");
    }
}

#[test]
fn rows_come_at_once_when_no_location_answers_or_the_service_names_none() {
    for locations in [Ok(vec![("near", None), ("far", None)]), Err(ms(50)), Err(TIMEOUT)] {
        let mut sim = browser(sorted_by("latency").max_latency_ms(50), false);
        let working = std::mem::replace(&mut sim.network.locations, locations);
        sim.run(secs(100));
        let answered = Vec::from_iter(sim.request_times().iter().map(|&at| at + ROUND_TRIP));
        assert_eq!(Vec::from_iter(sim.lists().iter().map(|(at, _)| *at)), answered);
        assert!(answered.len() == 7 && sim.loaded_at() <= ms(1050));
        assert!(sim.events.iter().all(|(_, update)| update.status.stale.is_none()));

        sim.network.locations = working;
        sim.run(secs(40));
        assert_eq!(sim.names(), ["barn"]);
    }
}

#[test]
fn a_location_that_is_down_or_late_holds_up_no_other() {
    let mut sim = browser(sorted_by("-latency"), false);
    sim.network.rows.push(row("cellar", "down"));
    sim.network.locations =
        Ok(vec![("down", None), ("near", Some((ms(100), 10))), ("far", Some((secs(2), 200)))]);
    sim.run(secs(10));
    let ordered =
        [(ms(1150), vec!["barn", "attic", "cellar"]), (ms(3250), vec!["attic", "barn", "cellar"])];
    assert_eq!(sim.lists()[1..], ordered);
    assert_eq!(sim.loaded_at(), ms(1150));
}

#[test]
fn on_a_slow_link_the_spinner_still_waits_for_the_order() {
    let mut sim = browser(sorted_by("latency"), false);
    sim.network.round_trip = secs(3);
    sim.network.locations = Ok(vec![("near", Some((ms(3800), 300)))]);
    sim.run(secs(10));
    assert_eq!(sim.lists().pop(), Some((sim.loaded_at(), vec!["barn", "attic"])));
}

#[test]
fn a_search_finds_what_lies_beyond_the_first_page_of_an_old_service() {
    for all in [false, true] {
        let mut sim = browser(Query::new().q("S0250"), all);
        sim.network.rows = many_rows(300);
        sim.network.is_old = true;
        sim.run(secs(1));
        assert_eq!((sim.lists().len(), sim.names(), sim.status().total), (1, vec!["s0250"], 1));
        assert!(sim.status().ignored.is_empty() && !sim.status().loading);
        sim.run(secs(15));
        assert_eq!(sim.network.pages.len(), 3, "only the first fetch is made twice");
    }
}

#[test]
fn a_filter_that_an_old_service_ignores_is_applied_to_its_rows() {
    for all in [false, true] {
        let mut sim = browser(Query::new().min_free_slots(2), all);
        sim.network.rows[1].max_players = 2;
        sim.network.is_old = true;
        sim.run(secs(1));
        assert_eq!((sim.names(), sim.status().total), (vec!["barn"], 1));
        assert_eq!(sim.status().ignored, ["minFreeSlots"]);
    }
}

#[test]
fn the_players_address_is_asked_for_only_once_it_is_wanted_and_then_every_five_minutes() {
    for (is_old, addresses) in
        [(false, [Some([192, 0, 2, 1]), Some([192, 0, 2, 2])]), (true, [None; 2])]
    {
        let mut sim = browser(Query::new(), false);
        sim.network.is_old = is_old;
        sim.run(secs(100));
        assert_eq!(sim.network.whoamis, 0);

        sim.machine.want_own_ip();
        sim.run(ROUND_TRIP / 2);
        assert!(sim.machine.status.loading);
        for (address, time) in addresses.into_iter().zip([ROUND_TRIP, secs(400)]) {
            sim.run(time);
            let (_, update) = sim.events.last().unwrap();
            assert_eq!((update.own_ip, update.status.loading), (address.map(IpAddr::from), false));
        }
        assert_eq!(sim.network.whoamis, 2);
    }
}

#[test]
fn a_code_gives_one_row_while_its_game_lasts_and_a_miss_is_not_hurried() {
    let mut sim = browser(Query::new(), true);
    sim.machine.settings.code = "K7QM-2XWD".parse().ok();
    sim.run(secs(1));
    assert_eq!((sim.names(), sim.status().total, sim.loaded_at()), (vec!["attic"], 1, ROUND_TRIP));

    sim.network.rows.clear();
    sim.run(secs(60));
    assert_eq!((sim.names(), sim.status().total), (vec![], 0));
    assert_eq!(sim.status().stale.as_ref().unwrap().reason_code(), ReasonCode::NotFound);
    assert_eq!((sim.network.lookups, sim.network.pages.len()), (5, 0));
}
