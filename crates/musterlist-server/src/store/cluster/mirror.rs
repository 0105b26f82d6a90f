//! The node's copy of the cluster's state, and how the stream's lines change it. No I/O.

use std::collections::{HashMap, HashSet, VecDeque};
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::de::DeserializeOwned;

use super::fault::{Cause, Fault};
use super::valkey::Entry;
use super::write::Write;
use crate::catalog::{Catalog, Rules};
use crate::clock::Moment;
use crate::fleet::{Check, Fleet, Listing};
use crate::service::Service;
use crate::store::records::Changes;

/// How far ahead of the node's clock the cluster's may drift, in microseconds.
const MAX_DRIFT: i64 = 1_000_000;

pub(super) struct Mirror<'a> {
    service: &'a Service,
    edition: &'a AtomicU64,
    /// Every edition of the catalog that this node has held; 0 is the empty one.
    pub(super) editions: HashSet<u64>,
    /// The id of the last entry that was replayed.
    pub(super) position: String,
    /// Whether it has every server that Valkey had at `position`.
    pub(super) is_whole: bool,
    /// Servers that the rules forbid and Valkey, which does not know the rules, may still count.
    pub(super) evictions: VecDeque<Write>,
    /// By app, the servers from before a load that it has not met yet.
    unconfirmed: HashMap<String, HashSet<String>>,
    /// The node's clock less the cluster's.
    offset: i64,
}

impl<'a> Mirror<'a> {
    pub(super) fn new(service: &'a Service, edition: &'a AtomicU64) -> Self {
        let (position, evictions, unconfirmed) = Default::default();
        let (editions, is_whole) = (HashSet::from([0]), false);
        Self { service, edition, editions, position, is_whole, evictions, unconfirmed, offset: 0 }
    }

    /// Notes that the cluster's clock showed `now` between `sent` and this moment. The offset only
    /// grows, but for real drift, so that heartbeats keep their order.
    pub(super) fn set_clock(&mut self, now: i64, sent: Moment) {
        let (least, most) = (sent.0 as i64 - now, self.service.clock.now().0 as i64 - now);
        if self.offset < least || self.offset > most + MAX_DRIFT {
            self.offset = least;
        }
    }

    /// The old servers stay listed until [`Mirror::finish_load`].
    pub(super) fn begin_load(&mut self, position: String) {
        let directory = self.service.directory.load();
        let ids = |fleet: &Fleet| {
            let slots = fleet.slots().filter(|&slot| fleet.entry(slot).is_some());
            slots.map(|slot| fleet.index().id(slot).to_owned()).collect()
        };
        let apps = directory.apps.iter();
        self.unconfirmed =
            apps.map(|(id, app)| (id.clone(), ids(&app.state.fleet.read()))).collect();
        self.position = position;
    }

    pub(super) async fn finish_load(&mut self) {
        let directory = self.service.directory.load_full();
        for (app, ids) in std::mem::take(&mut self.unconfirmed) {
            let Some(app) = directory.apps.get(&app) else { continue };
            for id in ids {
                remove(&mut app.state.fleet.write(), &id);
                tokio::task::coop::consume_budget().await;
            }
        }
        self.is_whole = true;
    }

    pub(super) fn replay(&mut self, (id, (previous, lines)): Entry) -> Result<(), Fault> {
        if previous != self.position {
            return Err(Fault::new(Cause::Behind, "the stream has a gap"));
        }
        self.apply(&lines)?;
        self.position = id;
        Ok(())
    }

    pub(super) fn apply(&mut self, lines: &str) -> Result<(), Fault> {
        lines.lines().try_for_each(|line| self.apply_line(Words(line)))
    }

    /// Puts in force a catalog that was made by the cluster's time `at`.
    pub(super) fn adopt(&mut self, catalog: Catalog, edition: u64, at: i64) {
        let before = self.service.directory.load_full();
        for (id, record) in &catalog.apps {
            let changed = before.apps.get(id).filter(|_| before.catalog.apps[id] != *record);
            let Some(app) = changed else { continue };
            let rules = Rules::new(record);
            if rules != *app.rules {
                let fleet = app.state.fleet.read();
                self.evictions.extend(fleet.slots().filter_map(|slot| {
                    let (entry, server) = (fleet.entry(slot)?, fleet.index().id(slot));
                    let refusal = rules.permit(server, entry.target.ip, entry.source).err();
                    refusal.map(|_| Write::evict(id, server, at))
                }));
            }
        }
        self.service.adopt(catalog);
        self.edition.store(edition, Ordering::Release);
        self.editions.insert(edition);
    }

    fn apply_line(&mut self, mut words: Words) -> Result<(), Fault> {
        let verb = words.next();
        if verb == "edit" {
            let (edition, at) = (words.number()?, words.number()?);
            let mut catalog = self.service.directory.load().catalog.clone();
            parse::<Changes>(words.0)?.apply_to(&mut catalog).map_err(Fault::unreadable)?;
            self.adopt(catalog, edition, at);
            return Ok(());
        }
        let (app_id, id, directory) = (words.next(), words.next(), self.service.directory.load());
        let Some(app) = directory.apps.get(app_id) else { return Ok(()) };
        // Valkey alone ends a server's life, so that every node agrees and an outage ends none.
        let deadline = Moment::NEVER;
        match verb {
            "put" => {
                let (heard, due) = (words.number()?, self.moment(words.number()?));
                let (check, listing) = (words.next(), parse::<Listing>(words.0)?);
                if app.rules.permit(id, listing.row.ip, listing.source).is_err() {
                    self.evictions.push_back(Write::evict(app_id, id, heard));
                    return Ok(());
                }
                let (heard, mut fleet) = (self.moment(heard), app.state.fleet.write());
                let check = read_check(check, &app.rules, listing.row.ip)?;
                fleet.put_shared(&listing, heard, check, due);
                self.unconfirmed.get_mut(app_id).map(|ids| ids.remove(id));
            }
            "renew" | "check" => {
                let (at, mut fleet) = (self.moment(words.number()?), app.state.fleet.write());
                let slot = fleet.index().slot(id);
                match slot.and_then(|slot| Some((slot, fleet.entry(slot)?.target.ip))) {
                    Some((slot, _)) if verb == "renew" => _ = fleet.renew(slot, at, deadline),
                    Some((slot, ip)) => {
                        fleet.share_check(slot, read_check(words.0, &app.rules, ip)?, at);
                    }
                    None if self.is_whole => {
                        return Err(Fault::new(Cause::Behind, "it lacks a server that Valkey has"));
                    }
                    None => {}
                }
            }
            "remove" => remove(&mut app.state.fleet.write(), id),
            _ => return Err(Fault::unreadable(format_args!("the change {verb:?}"))),
        }
        Ok(())
    }

    fn moment(&self, cluster_time: i64) -> Moment {
        Moment(cluster_time.saturating_add(self.offset).max(0) as u64)
    }
}

fn remove(fleet: &mut Fleet, id: &str) {
    if let Some(slot) = fleet.index().slot(id) {
        fleet.remove(slot);
    }
}

fn read_check(word: &str, rules: &Rules, ip: std::net::IpAddr) -> Result<Check, Fault> {
    if word == "-" { Ok(Check::new(rules.app.verification, ip)) } else { parse(word) }
}

pub(super) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(Fault::unreadable)
}

/// What is left of a line.
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn next(&mut self) -> &'a str {
        let word;
        (word, self.0) = self.0.split_once(' ').unwrap_or((self.0, ""));
        word
    }

    fn number<T: FromStr<Err: std::fmt::Display>>(&mut self) -> Result<T, Fault> {
        self.next().parse().map_err(Fault::unreadable)
    }
}
