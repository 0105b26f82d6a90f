//! One field of many servers: its distinct values in order, each with the slots that have it.
//!
//! The same structure filters, sorts and counts. Its size follows the values stored: a bitset
//! exists only beside a list of slots that is about as large.

mod bands;
mod chunk;
mod filter;
mod menu;
mod walk;

use std::sync::OnceLock;

use fixedbitset::FixedBitSet;
use musterlist_api::{Comparable, ValueCount};

use self::bands::Bands;
use self::chunk::{Chunk, Entry, Holders};
pub(crate) use self::menu::fits_menu;
use crate::list::{Place, SlotList};
use crate::servers::Servers;

#[derive(Clone, Default)]
pub(crate) struct Column {
    /// None is empty.
    chunks: Vec<Chunk>,
    /// Those that are not in use are empty, and listed in `free_groups`.
    groups: Vec<Group>,
    free_groups: Vec<u32>,
    /// How many groups have a spelling.
    spelled: usize,
    /// How many distinct values there are.
    distinct: usize,
    /// How many slots have a value.
    len: usize,
    present: Mirror,
    /// Made by the first range query, and then kept up to date.
    bands: OnceLock<Box<Bands>>,
    /// Made by a summary, and dropped by any change.
    menu: OnceLock<Box<[ValueCount]>>,
}

/// The two or more slots that share a value.
#[derive(Clone, Default)]
struct Group {
    slots: SlotList,
    mirror: Mirror,
    /// The value as one of them sent it, if it is for a menu.
    spelling: Option<Box<str>>,
}

/// A set of slots as a bitset too, while it is dense enough to pay for one.
#[derive(Clone, Default)]
struct Mirror(Option<Box<FixedBitSet>>);

impl Mirror {
    /// Follows a change to a set that now has `len` slots, and says whether it needs filling.
    #[must_use]
    fn follow(&mut self, slot: u32, present: bool, len: usize, capacity: usize) -> bool {
        match &mut self.0 {
            None => return len >= 16 && len * 64 >= capacity,
            Some(_) if len * 128 < capacity => self.0 = None,
            Some(bits) => {
                bits.grow(slot as usize + 1);
                bits.set(slot as usize, present);
            }
        }
        false
    }
}

/// A value that is compared as a number alone.
pub(crate) fn number(number: u64) -> Comparable<'static> {
    Comparable { folded: "", number: Some(number as f64), is_float: false }
}

/// A value that is compared as a text alone.
pub(crate) fn text(text: &str) -> Comparable<'_> {
    Comparable { folded: text, number: None, is_float: false }
}

impl Column {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Gives `slot`, which has no value, one. With a `spelling` it may be shown in a menu.
    pub(crate) fn insert(
        &mut self,
        slot: u32,
        value: Comparable<'_>,
        spelling: Option<&str>,
        servers: &Servers,
    ) {
        if self.chunks.is_empty() {
            self.chunks = vec![Chunk::default()];
        }
        let (at, found) = self.find(value);
        let (Ok(index) | Err(index)) = found;
        let chunk = &mut self.chunks[at];
        chunk.slots += 1;
        if found.is_ok() {
            let number = match chunk.entries[index].holders() {
                Holders::Group(number) => number,
                Holders::One(first) => self.new_group(first, spelling, servers),
            };
            self.chunks[at].entries[index].set_holders(Holders::Group(number));
            let group = &mut self.groups[number as usize];
            group.slots.insert(slot, &servers.labels);
            if group.mirror.follow(slot, true, group.slots.len(), servers.capacity()) {
                group.mirror.0 = Some(Box::new(group.slots.iter().map(|slot| slot as _).collect()));
            }
        } else {
            self.distinct += 1;
            chunk.insert(index, value, slot);
            if chunk.entries.len() == Chunk::MAX {
                let upper = chunk.split(|entry| size(&self.groups, entry));
                self.chunks.insert(at + 1, upper);
            }
        }
        self.len += 1;
        self.changed(slot, value, true, servers);
    }

    /// Takes from `slot` the value that it was given.
    pub(crate) fn remove(&mut self, slot: u32, value: Comparable<'_>, servers: &Servers) {
        let (at, found) = self.find(value);
        let (chunk, index) =
            (&mut self.chunks[at], found.expect("a slot's value is in its column"));
        chunk.slots -= 1;
        if let Holders::Group(number) = chunk.entries[index].holders() {
            let group = &mut self.groups[number as usize];
            group.slots.remove(slot, &servers.labels);
            let _ = group.mirror.follow(slot, false, group.slots.len(), servers.capacity());
            if group.slots.len() == 1 {
                chunk.entries[index].set_holders(Holders::One(group.slots.chunks()[0][0]));
                self.spelled -= usize::from(std::mem::take(group).spelling.is_some());
                self.free_groups.push(number);
            }
        } else {
            self.distinct -= 1;
            chunk.remove(index);
            let left = chunk.entries.len();
            if left == 0 || (at > 0 && self.chunks[at - 1].entries.len() + left <= Chunk::MAX / 2) {
                let rest = self.chunks.remove(at);
                self.chunks[..at].last_mut().into_iter().for_each(|chunk| chunk.append(&rest));
            }
        }
        self.len -= 1;
        self.changed(slot, value, false, servers);
        if self.free_groups.len() > self.distinct + 16 {
            self.drop_free_groups();
        }
    }

    fn new_group(&mut self, first: u32, spelling: Option<&str>, servers: &Servers) -> u32 {
        let mut group = Group { spelling: spelling.map(Box::from), ..Group::default() };
        group.slots.insert(first, &servers.labels);
        self.spelled += usize::from(spelling.is_some());
        let number = self.free_groups.pop().unwrap_or_else(|| {
            self.groups.reserve_exact(usize::from(self.groups.is_empty()));
            self.groups.push(Group::default());
            self.groups.len() as u32 - 1
        });
        self.groups[number as usize] = group;
        number
    }

    /// Otherwise a fleet could pass through key after key and leave each at its largest.
    fn drop_free_groups(&mut self) {
        let mut old = std::mem::take(&mut self.groups);
        self.free_groups = Vec::new();
        for entry in self.chunks.iter_mut().flat_map(|chunk| &mut chunk.entries) {
            if let Holders::Group(number) = entry.holders() {
                entry.set_holders(Holders::Group(self.groups.len() as u32));
                self.groups.push(std::mem::take(&mut old[number as usize]));
            }
        }
    }

    /// Brings all that is derived from the values up to date.
    fn changed(&mut self, slot: u32, value: Comparable<'_>, present: bool, servers: &Servers) {
        self.menu.take();
        if self.present.follow(slot, present, self.len, servers.capacity()) {
            self.present.0 = Some(Box::new(self.present(servers.capacity()).into_owned()));
        }
        if let Some(bands) = self.bands.get_mut()
            && !(self.present.0.is_some() && bands.follow(slot, value.number, present))
        {
            self.bands.take();
        }
    }

    /// The chunk and the index at which `value` is, or belongs. There must be a chunk.
    fn find(&self, value: Comparable<'_>) -> (usize, Result<usize, usize>) {
        let (key, others) = (chunk::key(value), &self.chunks[..self.chunks.len() - 1]);
        let at = others.partition_point(|chunk| chunk.is_before(key, value));
        (at, self.chunks[at].find(key, value))
    }

    /// The place of the first value that is not `before`.
    #[inline]
    fn seek(&self, before: impl Fn(Comparable<'_>) -> bool) -> Place {
        let Some((_, others)) = self.chunks.split_last() else { return (0, 0) };
        let at = others.partition_point(|chunk| before(chunk.value(chunk.entries.len() - 1)));
        (at, self.chunks[at].seek(before))
    }

    /// The values from `place` on.
    fn values_from(&self, (at, index): Place) -> impl Iterator<Item = (Comparable<'_>, Entry)> {
        self.chunks[at..].iter().enumerate().flat_map(move |(passed, chunk)| {
            let indexes = if passed == 0 { index } else { 0 }..chunk.entries.len();
            indexes.map(|index| (chunk.value(index), chunk.entries[index]))
        })
    }

    /// Adds the slots that have `entry` to `bits`, which has room for any slot.
    #[inline]
    fn mark(&self, entry: Entry, bits: &mut FixedBitSet) {
        match entry.holders() {
            Holders::One(slot) => bits.insert(slot as usize),
            Holders::Group(number) => self.groups[number as usize].mark(bits),
        }
    }
}

impl Group {
    fn mark(&self, bits: &mut FixedBitSet) {
        match &self.mirror.0 {
            Some(mirror) => bits.union_with(mirror),
            None => self.slots.iter().for_each(|slot| bits.insert(slot as usize)),
        }
    }
}

/// How many slots have `entry`.
fn size(groups: &[Group], entry: Entry) -> usize {
    match entry.holders() {
        Holders::One(_) => 1,
        Holders::Group(number) => groups[number as usize].slots.len(),
    }
}
