//! Ways in for the fuzzer to parsers that are otherwise private. Not part of the API.

use std::io::Cursor;
use std::time::Duration;

use musterlist_api::admin::App;
use musterlist_api::{Query, VerificationMode};
use musterlist_index::Scope;

use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::directory::Directory;
use crate::probe::exchange::{self, Step};
use crate::store::saved_list::restore;

/// Restores `lines` under a right checksum, so that they are parsed, and reads the result.
pub fn saved_list(lines: &[u8]) {
    let (clock, mut catalog) = (Clock::new(), Catalog::default());
    for (id, open) in [("dscp_closed", false), ("dscp_open", true)] {
        let app = App { open, allow_private: true, ..App::new(id.into(), id.into(), 0) };
        catalog.put_app(app).expect("the names differ");
    }
    let directory = Directory::default().succeed(catalog, clock.now());
    let checksum = format!("{{\"checksum\":{}}}", xxhash_rust::xxh3::xxh3_64(lines));
    let file = Cursor::new([lines, checksum.as_bytes()].concat());
    _ = restore(file, &directory, Duration::from_secs(90), &clock, 0);
    for app in directory.apps.values() {
        let (mut fleet, later) = (app.state.fleet.write(), clock.now() + Duration::from_secs(999));
        for slot in fleet.index().select(&Query::new(), Scope::All).slots {
            assert!(fleet.describe(slot, later).is_some());
        }
        while let Some(ticket) = fleet.take_round(later) {
            fleet.finish_round(&ticket, Ok(()), later, 0.5);
        }
        let overdue = fleet.overdue(later);
        fleet.expire(&overdue, later);
        assert_eq!(fleet.index().counts(), Default::default());
    }
}

/// Whether `answer` passes a UDP probe in `mode` whose random bytes were all 7.
pub fn probe_passes(mode: VerificationMode, answer: &[u8]) -> bool {
    exchange::of(mode).is_some_and(|mut exchange| {
        exchange.open([7; 16]);
        matches!(exchange.receive(answer), Step::Passed(_))
    })
}
