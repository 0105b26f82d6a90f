//! The columns of one set of servers. Listed and hidden servers have a shelf each, so a player's
//! query never has to step over a hidden one.

use std::borrow::Cow;

use fixedbitset::FixedBitSet;
use musterlist_api::{Comparable, Folded, Meta, MetaValue, Row, Summary};

use crate::column::{Column, fits_menu, number, text};
use crate::keys::Keys;
use crate::list::SlotList;
use crate::servers::Servers;

#[derive(Default)]
pub(crate) struct Shelf {
    pub(crate) members: FixedBitSet,
    pub(crate) by_id: SlotList,
    pub(crate) players: Column,
    pub(crate) names: Column,
    pub(crate) updated_at: Column,
    pub(crate) versions: Column,
    /// Apart from the meta key, since a latency's location is matched exactly.
    pub(crate) locations: Column,
    pub(crate) meta: Keys,
    pub(crate) total_players: u64,
}

/// A row, and when it was reported.
pub(crate) type State<'a> = Option<(&'a Row, u64)>;

impl Shelf {
    pub(crate) fn len(&self) -> usize {
        self.by_id.len()
    }

    /// Adds, updates or removes a server, touching only the columns in which it differs.
    pub(crate) fn change(&mut self, slot: u32, old: State<'_>, new: State<'_>, servers: &Servers) {
        if old.is_none() {
            self.members.grow_and_insert(slot as usize);
            self.by_id.insert(slot, &servers.labels);
        } else if new.is_none() {
            self.members.remove(slot as usize);
            self.by_id.remove(slot, &servers.labels);
        }
        let states = [old, new];
        let times = states.map(|state| state.map(|(_, at)| at));
        replace(&mut self.updated_at, slot, times, number, None, servers);

        let rows = states.map(|state| state.map(|(row, _)| row));
        let players = rows.map(|row| row.map(|row| u64::from(row.players)));
        self.total_players = self.total_players + players[1].unwrap_or(0) - players[0].unwrap_or(0);
        replace(&mut self.players, slot, players, number, None, servers);

        let names = rows.map(|row| row.map(|row| &row.name));
        if names[0] != names[1] {
            let names = names.map(|name| name.map(|name| Folded::new(name)));
            let names = names.each_ref().map(|name| name.as_deref());
            replace(&mut self.names, slot, names, text, None, servers);
        }

        let versions = rows.map(|row| row?.version.as_deref());
        let spelling = versions[1].filter(|version| is_menu_version(version));
        replace(&mut self.versions, slot, versions, text, spelling, servers);

        let metas = rows.map(|row| row?.meta.as_ref());
        if metas[0] != metas[1] {
            self.change_meta(slot, metas.map(values), servers);
        }
    }

    /// Notes a heartbeat that changed nothing else.
    pub(crate) fn touch(&mut self, slot: u32, old: u64, new: u64, servers: &Servers) {
        replace(&mut self.updated_at, slot, [Some(old), Some(new)], number, None, servers);
    }

    fn change_meta(&mut self, slot: u32, [old, new]: [Values<'_>; 2], servers: &Servers) {
        let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
        while let Some((key, _)) =
            old.peek().into_iter().chain(new.peek()).copied().min_by_key(|member| &member.0)
        {
            let values = [&mut old, &mut new]
                .map(|members| members.next_if(|member| member.0 == *key).map(|member| &member.1));
            if values[0] == values[1] {
                continue;
            }
            self.meta.change(slot, key, values[0], values[1], servers);
            if key == Meta::LOCATION {
                let locations = values.map(|value| value?.as_str());
                replace(&mut self.locations, slot, locations, text, None, servers);
            }
        }
    }

    pub(crate) fn summary(&self, servers: &Servers) -> Summary {
        let spell = |slot| servers.row(slot).version.filter(|version| is_menu_version(version));
        Summary {
            servers: self.len() as u32,
            players: self.total_players,
            versions: self.versions.menu(spell, |_| {}),
            meta: self.meta.menus(self.len(), servers),
            ..Summary::default()
        }
    }
}

fn replace<'a, T: PartialEq>(
    column: &mut Column,
    slot: u32,
    [old, new]: [Option<T>; 2],
    value: impl Fn(T) -> Comparable<'a>,
    spelling: Option<&str>,
    servers: &Servers,
) {
    if old != new {
        old.into_iter().for_each(|old| column.remove(slot, value(old), servers));
        new.into_iter().for_each(|new| column.insert(slot, value(new), spelling, servers));
    }
}

/// An empty version is no filter, so no menu can offer it.
fn is_menu_version(version: &str) -> bool {
    !version.is_empty() && fits_menu(version)
}

/// Sorted by key, each key once.
type Values<'a> = Vec<(Cow<'a, str>, MetaValue<'a>)>;

fn values(meta: Option<&Meta>) -> Values<'_> {
    let mut values = Vec::with_capacity(16);
    values.extend(meta.into_iter().flat_map(Meta::values));
    values.sort_by(|a, b| a.0.cmp(&b.0));
    values.dedup_by(|a, b| a.0 == b.0);
    values
}
