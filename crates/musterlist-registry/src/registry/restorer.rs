//! Builds a registry from what was stored.

use std::time::Duration;

use musterlist_api::VerificationMode;

use super::Registry;
use crate::entry::Entry;
use crate::listing::Listing;
use crate::moment::Moment;
use crate::probe::{Probing, Reachability};
use crate::reservation::Reservation;
use crate::rules::Rules;
use crate::snapshot::{RegistryState, SavedEntry};
use crate::table::Table;

/// Builds a registry from a snapshot.
pub struct Restorer(Registry);

impl Restorer {
    /// Starts from a snapshot's first part. If `rules` may be newer than the snapshot, apply
    /// [`Command::SetRules`](crate::Command::SetRules) to the finished registry.
    pub fn new(rules: Rules, state: RegistryState) -> Self {
        Self(Registry::empty(rules, state, Table::loading()))
    }

    /// Adds one of the snapshot's entries.
    pub fn add(&mut self, saved: SavedEntry) {
        let (row, entry) = saved.into_parts();
        self.0.table.put(None, &row, entry);
    }

    /// Adds one of the snapshot's reservations, once all of its entries have been added.
    pub fn add_reservation(&mut self, reservation: Reservation) {
        self.0.reservations.restore(reservation, &mut self.0.table);
    }

    /// Adds a server from a store that kept only its last heartbeat, and what probes by `mode` had
    /// shown.
    pub fn add_listing(
        &mut self,
        listing: &Listing,
        heard_at: Moment,
        life: Duration,
        mode: VerificationMode,
        reachability: Reachability,
    ) {
        let registry = &mut self.0;
        let mut endpoint = registry.new_endpoint(listing, mode, heard_at + life);
        // The digest is as good as a random number for spreading the rounds.
        endpoint.probing = Probing::spread(reachability, registry.state.now, listing.digest as u16);
        let number = registry.next_entry_number();
        let entry = Entry::new(number, listing, mode, endpoint, heard_at, registry.state.revision);
        registry.table.put(None, &listing.row, entry);
    }

    /// How many servers and reservations have been added.
    pub fn added(&self) -> usize {
        self.0.snapshot_len()
    }

    /// The registry, once every entry has been added. This takes a while for a large fleet.
    pub fn finish(mut self) -> Registry {
        self.0.table.finish_loading();
        self.0
    }
}
