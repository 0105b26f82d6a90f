//! The writes of `writes.lua`, as a node words them and reads their outcomes.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::time::Duration;

use redis::Cmd;

use super::valkey::micros;
use crate::address::{self, SITE_FACTOR};
use crate::catalog::Rules;
use crate::fleet::{Check, Listing, UNVERIFIED_PAUSE};
use crate::probe::Target;
use crate::refusal::Refusal;
use crate::store::records::json;

/// Twice as long as a round. It is also the pause after a failed one.
const LEASE: Duration = UNVERIFIED_PAUSE;

pub(super) struct Write {
    verb: &'static str,
    app: String,
    id: String,
    detail: String,
    listing: String,
}

#[derive(Debug)]
pub(super) enum Outcome {
    /// With the lease, for a claim.
    Done(i64),
    /// There is no such server or app, or it is no longer what the write was about.
    Absent,
    /// Valkey has another row, or none.
    SendRow,
    Refused(Refusal),
    /// The round may start only after this long.
    NotDue(Duration),
    /// Nothing was done, because the catalog changed or the batch came late.
    Again,
}

impl Write {
    fn new(verb: &'static str, app: &str, id: &str, detail: String) -> Self {
        Self { verb, app: app.to_owned(), id: id.to_owned(), detail, listing: String::new() }
    }

    /// A heartbeat that seems to change nothing.
    pub(super) fn renew(app: &str, listing: &Listing) -> Self {
        Self::new("renew", app, &listing.row.server_id, fingerprint(listing))
    }

    pub(super) fn put(rules: &Rules, listing: &Listing) -> Self {
        let source = listing.source;
        let site = address::site(source).map_or("-".into(), |site| site.to_string());
        let cap = rules.address_cap(source);
        let detail = format!(
            "{} {} {site} {} {cap} {} {}",
            fingerprint(listing),
            address::sender(source),
            place(listing.target()),
            cap.saturating_mul(SITE_FACTOR),
            rules.app.max_servers,
        );
        let put = Self::new("put", &rules.app.public_id, &listing.row.server_id, detail);
        Self { listing: json(listing), ..put }
    }

    pub(super) fn restore(rules: &Rules, listing: &Listing, check: Check) -> Self {
        let put = Self::put(rules, listing);
        let standing = standing(check, check.first_round(rand::random()));
        Self { verb: "restore", detail: format!("{} {standing}", put.detail), ..put }
    }

    pub(super) fn delist(app: &str, id: &str, source: IpAddr) -> Self {
        Self::new("delist", app, id, address::sender(source).to_string())
    }

    /// For a server that the rules forbade at the cluster's time `at`.
    pub(super) fn evict(app: &str, id: &str, at: i64) -> Self {
        Self::new("evict", app, id, at.to_string())
    }

    pub(super) fn claim(app: &str, id: &str, target: Target) -> Self {
        Self::new("claim", app, id, format!("{} {}", place(target), micros(LEASE)))
    }

    pub(super) fn verdict(app: &str, id: &str, lease: i64, check: Check) -> Self {
        let standing = standing(check, check.next_round(rand::random()));
        Self::new("verdict", app, id, format!("{lease} {standing}"))
    }

    pub(super) fn add_to(&self, call: &mut Cmd) {
        call.arg(self.verb).arg(&self.app).arg(&self.id).arg(&self.detail).arg(&self.listing);
    }
}

impl Outcome {
    pub(super) fn new(number: i64, value: i64) -> Self {
        match number {
            0 => Self::Done(value),
            2 => Self::SendRow,
            3 => Self::Refused(Refusal::NotOwner),
            4 => Self::Refused(Refusal::AddressCap(value as u32)),
            5 => Self::Refused(Refusal::AppCap(value as u32)),
            6 => Self::NotDue(Duration::from_micros(value as u64)),
            _ => Self::Absent,
        }
    }
}

/// The source is there in full, so that a forged digest cannot get past ownership.
fn fingerprint(listing: &Listing) -> String {
    format!("{:x}@{}", listing.digest, listing.source)
}

fn place(target: Target) -> String {
    let query_port = target.query_port.map_or(0, NonZeroU16::get);
    format!("{} {query_port}", SocketAddr::new(target.ip, target.port))
}

fn standing(check: Check, wait: Option<Duration>) -> String {
    format!("{} {} {}", wait.map_or(0, micros), u8::from(check.ever_passed()), json(&check))
}
