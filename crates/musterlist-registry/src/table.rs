//! Where entries are kept, with all that is derived from them. It knows no rule.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::net::{IpAddr, SocketAddr};

use fixedbitset::FixedBitSet;
use musterlist_api::{JoinCode, Row};
use musterlist_index::{Index, RowId};
use serde_json::value::RawValue;

use crate::entry::{Endpoint, Entry, ShownAddresses};
use crate::moment::Moment;
use crate::owners::Owners;
use crate::sender::{RelayLease, TokenMark};
use crate::snapshot::SavedEntry;

/// A time, and the serial and row of the endpoint that waits for it. The serial settles every tie, so
/// the order is the same on all nodes.
pub(crate) type Timer = (Moment, u32, RowId);

/// When something is due for an endpoint, if ever.
type Deadline = fn(&Endpoint) -> Option<Moment>;
const EXPIRY: Deadline = |endpoint| Some(endpoint.expires_at);
const NEXT_PROBE: Deadline = |endpoint| endpoint.probing.due_at();

#[derive(Default)]
pub(crate) struct Table {
    index: Index,
    /// By row id.
    entries: Vec<Option<Entry>>,
    expiries: BTreeSet<Timer>,
    probes: BTreeSet<Timer>,
    join_codes: HashMap<JoinCode, RowId>,
    lent_addresses: HashMap<SocketAddr, RowId>,
    /// How many entries have each token, and how many are at each relay.
    pub(crate) by_token: BTreeMap<TokenMark, u32>,
    pub(crate) by_relay: BTreeMap<IpAddr, u32>,
    /// In an open app, the revision from which entries are among the owners, and those owners.
    owners: Option<(u32, Owners)>,
    /// The sum of the entries' hashes, which does not depend on their order.
    hash: u64,
    snapshot: Option<OpenSnapshot>,
    /// While a snapshot is loaded there are no timers, since sorting them once is far quicker.
    is_loading: bool,
}

/// A snapshot that is being read while commands go on. An entry is copied when the reader reaches
/// it or just before it first changes, so each copy is the entry as it was at the start.
struct OpenSnapshot {
    /// The rows that were live at the start and have not been copied.
    uncopied: FixedBitSet,
    /// The last server id that the reader has passed. The reader goes in the order of the ids, since
    /// entries load fastest in that order. Only those that were copied early come out of turn.
    read_to: String,
    copies: Vec<SavedEntry<Box<RawValue>>>,
}

impl Table {
    /// An empty table that only takes entries and holds, until [`finish_loading`](Self::finish_loading).
    pub(crate) fn loading() -> Self {
        Self { index: Index::loading(), is_loading: true, ..Self::default() }
    }

    pub(crate) fn finish_loading(&mut self) {
        self.is_loading = false;
        self.index.finish_loading();
        let timers = |deadline: Deadline| {
            let entries = (0..).map(RowId).zip(&self.entries);
            entries
                .flat_map(|(row_id, entry)| timers_of(row_id, entry.as_ref(), deadline))
                .collect()
        };
        (self.expiries, self.probes) = (timers(EXPIRY), timers(NEXT_PROBE));
    }

    pub(crate) fn index(&self) -> &Index {
        &self.index
    }

    pub(crate) fn get(&self, row_id: RowId) -> Option<&Entry> {
        self.entries.get(row_id.0 as usize)?.as_ref()
    }

    /// The entry of a row that one of the table's own look-ups gave.
    pub(crate) fn entry(&self, row_id: RowId) -> &Entry {
        self.get(row_id).expect("a look-up names only live rows")
    }

    pub(crate) fn find(&self, server_id: &str) -> Option<&Entry> {
        self.get(self.index.row_id(server_id)?)
    }

    /// The endpoint that waits for a timer.
    pub(crate) fn endpoint(&self, &(_, serial, row_id): &Timer) -> &Endpoint {
        let mut endpoints = self.entry(row_id).endpoints();
        endpoints.find(|endpoint| endpoint.serial == serial).expect("a timer has its endpoint")
    }

    pub(crate) fn with_join_code(&self, code: JoinCode) -> Option<RowId> {
        self.join_codes.get(&code).copied()
    }

    /// The relayed entry at `address`.
    pub(crate) fn with_lent_address(&self, address: SocketAddr) -> Option<RowId> {
        self.lent_addresses.get(&address).copied()
    }

    pub(crate) fn expiries(&self) -> &BTreeSet<Timer> {
        &self.expiries
    }

    pub(crate) fn probes(&self) -> &BTreeSet<Timer> {
        &self.probes
    }

    pub(crate) fn owners(&self) -> Option<&Owners> {
        self.owners.as_ref().map(|(_, owners)| owners)
    }

    pub(crate) fn hash(&self) -> u64 {
        self.hash
    }

    /// Forgets the owners. With a revision, counts each entry among them once it has reached that.
    pub(crate) fn reset_owners(&mut self, since: Option<u32>) {
        self.owners = since.map(|since| (since, Owners::default()));
    }

    /// Stores an entry, and its row with the entry's addresses. `known` is the row id of the server with that id, if any.
    pub(crate) fn put(&mut self, known: Option<RowId>, row: &Row, entry: Entry) {
        if let Some(row_id) = known {
            self.copy_for_snapshot(row_id);
        }
        let mut row = Cow::Borrowed(row);
        if ShownAddresses::of(&row) != entry.shown_addresses() {
            entry.shown_addresses().write_to(row.to_mut());
        }
        let row_id = self.index.put(&row, entry.is_listed(), entry.heard_at.0);
        self.set(row_id, Some(entry));
    }

    /// Replaces the entry of a live row.
    pub(crate) fn update(&mut self, row_id: RowId, entry: Entry) {
        if self.entry(row_id).shown_addresses() != entry.shown_addresses() {
            return self.put(Some(row_id), &self.index.row(row_id), entry);
        }
        self.copy_for_snapshot(row_id);
        self.index.set_listed(row_id, entry.is_listed());
        self.index.touch(row_id, entry.heard_at.0);
        self.set(row_id, Some(entry));
    }

    /// Changes how many of a live server's seats are held.
    pub(crate) fn set_held(&mut self, row_id: RowId, held: u32) {
        if let Some(entry) = &mut self.entries[row_id.0 as usize] {
            entry.held = held;
            self.index.set_free_seats(row_id, entry.seats_for_quick_join(self.owners.is_some()));
        }
    }

    pub(crate) fn remove(&mut self, row_id: RowId) {
        self.copy_for_snapshot(row_id);
        self.index.remove(row_id);
        self.set(row_id, None);
    }

    /// Drops everything without reading it, so it also works on a table that a panic left torn.
    pub(crate) fn clear(&mut self) {
        self.index.clear();
        *self = Self { index: std::mem::take(&mut self.index), ..Self::default() };
    }

    pub(crate) fn compact(&mut self, rows: usize) {
        self.index.compact(rows);
    }

    /// The one place where an entry changes, so that all that is derived from it stays true.
    fn set(&mut self, row_id: RowId, new: Option<Entry>) {
        let position = row_id.0 as usize;
        if position >= self.entries.len() {
            self.entries.resize(position + 1, None);
        }
        let old = std::mem::replace(&mut self.entries[position], new);
        let (old, new) = (old.as_ref(), self.entries[position].as_ref());

        if let Some(new) = new {
            self.index.set_free_seats(row_id, new.seats_for_quick_join(self.owners.is_some()));
        }
        if !self.is_loading {
            move_timers(&mut self.expiries, row_id, [old, new], EXPIRY);
            move_timers(&mut self.probes, row_id, [old, new], NEXT_PROBE);
        }
        move_key(&mut self.join_codes, row_id, [old, new], Entry::join_code);
        let lent_address = |entry: &Entry| entry.relay_lease().map(RelayLease::address);
        move_key(&mut self.lent_addresses, row_id, [old, new], lent_address);
        move_count(&mut self.by_token, [old, new], |entry| Some(entry.token));
        move_count(&mut self.by_relay, [old, new], |entry| Some(entry.relay_lease()?.ip));
        if let Some((since, owners)) = &mut self.owners {
            let is_counted = |entry: &&Entry| entry.revision >= *since;
            owners.update(row_id, old.filter(is_counted), new.filter(is_counted));
        }
        self.hash = self.hash.wrapping_sub(old.map_or(0, Entry::hash));
        self.hash = self.hash.wrapping_add(new.map_or(0, Entry::hash));
    }

    pub(crate) fn begin_snapshot(&mut self) {
        let uncopied = self.index.live_rows();
        self.snapshot = Some(OpenSnapshot { uncopied, read_to: String::new(), copies: Vec::new() });
    }

    pub(crate) fn end_snapshot(&mut self) {
        self.snapshot = None;
    }

    /// Up to `most` more entries of the open snapshot, or `None` if none is open.
    pub(crate) fn read_snapshot(&mut self, most: usize) -> Option<Vec<SavedEntry<Box<RawValue>>>> {
        let snapshot = self.snapshot.as_ref()?;
        let mut last_passed = None;
        let unread = self.index.rows_after(&snapshot.read_to).inspect(|&it| last_passed = Some(it));
        let uncopied = unread.filter(|row_id| snapshot.uncopied.contains(row_id.0 as usize));
        let next: Vec<RowId> = uncopied.take(most.saturating_sub(snapshot.copies.len())).collect();
        for row_id in next {
            self.copy_for_snapshot(row_id);
        }
        let snapshot = self.snapshot.as_mut()?;
        if let Some(last) = last_passed {
            snapshot.read_to = self.index.server_id(last).to_owned();
        }
        Some(snapshot.copies.split_off(snapshot.copies.len().saturating_sub(most)))
    }

    fn copy_for_snapshot(&mut self, row_id: RowId) {
        let position = row_id.0 as usize;
        if let Some(snapshot) = &mut self.snapshot
            && snapshot.uncopied.contains(position)
            && let Some(entry) = &self.entries[position]
        {
            snapshot.uncopied.remove(position);
            snapshot.copies.push(SavedEntry::new(&self.index.rendered(row_id).json, entry));
        }
    }
}

/// Replaces the key that an entry had in `rows` with the one that it has now.
fn move_key<K: Eq + Hash>(
    rows: &mut HashMap<K, RowId>,
    row_id: RowId,
    old_and_new: [Option<&Entry>; 2],
    key_of: impl Fn(&Entry) -> Option<K>,
) {
    let [old, new] = old_and_new.map(|entry| key_of(entry?));
    if old != new {
        if let Some(key) = old {
            rows.remove(&key);
        }
        rows.extend(new.map(|key| (key, row_id)));
    }
}

/// Counts an entry under the key that it has now, in place of the one that it had.
fn move_count<K: Ord>(
    counts: &mut BTreeMap<K, u32>,
    old_and_new: [Option<&Entry>; 2],
    key_of: impl Fn(&Entry) -> Option<K>,
) {
    let [old, new] = old_and_new.map(|entry| key_of(entry?));
    if old == new {
        return;
    }
    if let Some((key, count @ 2..)) = old.and_then(|key| counts.remove_entry(&key)) {
        counts.insert(key, count - 1);
    }
    if let Some(key) = new {
        *counts.entry(key).or_default() += 1;
    }
}

/// Replaces the timers that an entry's endpoints had with those that they have now.
fn move_timers(
    timers: &mut BTreeSet<Timer>,
    row_id: RowId,
    old_and_new: [Option<&Entry>; 2],
    deadline: Deadline,
) {
    let [old, new] = old_and_new.map(|entry| timers_of(row_id, entry, deadline));
    if old.clone().eq(new.clone()) {
        return;
    }
    for timer in old {
        timers.remove(&timer);
    }
    timers.extend(new);
}

fn timers_of(
    row_id: RowId,
    entry: Option<&Entry>,
    deadline: Deadline,
) -> impl Iterator<Item = Timer> + Clone {
    let endpoints = entry.into_iter().flat_map(Entry::endpoints);
    endpoints.filter_map(move |endpoint| Some((deadline(endpoint)?, endpoint.serial, row_id)))
}
