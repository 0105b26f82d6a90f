//! Which rows are at an address, and which have an address of a family.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use fixedbitset::FixedBitSet;
use musterlist_api::{Family, Row};

use crate::bitset::set_row;

/// The hash of an IP address, a port and a row. The hash takes half of what an address would.
/// It has 64 bits and a secret key, so nobody can make two addresses share one.
type Place = (u64, u16, u32);

#[derive(Default)]
pub(crate) struct Addresses {
    places: BTreeSet<Place>,
    /// While a list is loaded, the new places wait here, since sorting them once is far quicker.
    backlog: Option<Vec<Place>>,
    hasher: RandomState,
    by_family: [FixedBitSet; 2],
}

impl Addresses {
    /// Only new rows may come between this and [`finish_loading`](Self::finish_loading).
    pub(crate) fn begin_loading(&mut self) {
        self.backlog.get_or_insert_default();
    }

    pub(crate) fn finish_loading(&mut self) {
        if let Some(backlog) = self.backlog.take() {
            self.places.append(&mut BTreeSet::from_iter(backlog));
        }
    }

    /// Follows a change of one row.
    pub(crate) fn change(&mut self, row_id: u32, old: Option<&Row>, new: Option<&Row>) {
        let addresses = |row| Option::into_iter(row).flat_map(Row::all_addresses);
        if addresses(old).eq(addresses(new)) {
            return;
        }
        for address in addresses(old) {
            self.places.remove(&(self.hasher.hash_one(address.ip()), address.port(), row_id));
            self.by_family[Family::of(address.ip()) as usize].remove(row_id as usize);
        }
        for address in addresses(new) {
            let place = (self.hasher.hash_one(address.ip()), address.port(), row_id);
            match &mut self.backlog {
                Some(backlog) => backlog.push(place),
                None => _ = self.places.insert(place),
            }
            set_row(&mut self.by_family[Family::of(address.ip()) as usize], row_id, true);
        }
    }

    /// The rows at `ip`, and at `port` if one is given.
    pub(crate) fn rows_at(&self, ip: IpAddr, port: Option<u16>) -> impl Iterator<Item = u32> {
        let hash = self.hasher.hash_one(ip);
        let range = (hash, port.unwrap_or(0), 0)..=(hash, port.unwrap_or(u16::MAX), u32::MAX);
        self.places.range(range).map(|&(_, _, row_id)| row_id)
    }

    pub(crate) fn rows_of(&self, family: Family) -> &FixedBitSet {
        &self.by_family[family as usize]
    }
}
