//! Random heartbeats, verdicts, delists and expiries, with queries between them.

use fastrand::Rng;
use musterlist_api::{Operator, Query};
use musterlist_index::{Index, Scope, Selection, SlowQuery};

use crate::plain::{Plain, Server};
use crate::{random, summary};

struct Pair {
    index: Index,
    plain: Plain,
    rng: Rng,
    ids: usize,
    now: u64,
    /// The most rows that can have been in use at once.
    peak: usize,
    removed_since_compaction: usize,
    /// Rows also have many keys that they share with one other, which uses up the columns' memory.
    is_wasteful: bool,
}

impl Pair {
    fn new(seed: u64, ids: usize) -> Self {
        let (index, plain) = Default::default();
        Self {
            index,
            plain,
            rng: Rng::with_seed(seed),
            ids,
            now: 1 << 50,
            peak: 0,
            removed_since_compaction: 0,
            is_wasteful: false,
        }
    }

    /// Mostly later than the last, but with ties and stragglers.
    fn time(&mut self) -> u64 {
        self.now += self.rng.u64(..3);
        self.now - if self.rng.u8(..10) == 0 { self.rng.u64(..500) } else { 0 }
    }

    fn put(&mut self, id: String) {
        let mut row = random::row(&mut self.rng, id.clone());
        if let Some(Server { row: old, .. }) = self.plain.0.get(&id).filter(|_| self.rng.bool()) {
            let meta = old.meta.as_ref().map(|meta| meta.with("xp", self.rng.u8(..)));
            let players = row.players;
            row = old.clone();
            (row.players, row.meta) = (players, meta);
        }
        if self.is_wasteful && self.rng.bool() {
            let group = self.rng.usize(..self.ids);
            let keys: String = (0..100).map(|key| format!(r#""{group}-{key}":0,"#)).collect();
            let own =
                random::row(&mut self.rng, String::new()).meta.unwrap_or_default().with("z", 0);
            row.meta = serde_json::from_str(&format!("{{{keys}{}", &own.as_json()[1..])).unwrap();
        }
        let (listed, updated_at) = (self.rng.u8(..5) > 0, self.time());
        let before = self.index.row_id(&id);
        let row_id = self.index.put(&row, listed, updated_at);
        let free_seats = self.rng.u32(..12);
        self.index.set_free_seats(row_id, free_seats);
        self.plain.0.insert(id, Server { row, listed, updated_at, free_seats });
        self.peak = self.peak.max(self.plain.0.len() + self.removed_since_compaction);
        assert!(before.is_none_or(|before| before == row_id), "a row id is stable");
        assert!((row_id.0 as usize) < self.peak, "row ids are reused");
    }

    fn remove(&mut self, id: &str) {
        self.index.remove(self.index.row_id(id).unwrap());
        self.plain.0.remove(id);
        self.removed_since_compaction += 1;
        assert_eq!(self.index.row_id(id), None);
    }

    fn compact_fully(&mut self) {
        self.index.compact(usize::MAX);
        assert!(!self.index.needs_compaction());
        self.removed_since_compaction = 0;
    }

    fn step(&mut self) {
        match self.rng.u8(..40) {
            0 => self.compact_fully(),
            1..10 => self.index.compact(1),
            _ => {}
        }
        let (id, now) = (random::id(self.rng.usize(..self.ids)), self.time());
        match (self.rng.u8(..9), self.index.row_id(&id), self.plain.0.get_mut(&id)) {
            (0, Some(_), _) => self.remove(&id),
            (1, Some(row_id), Some(server)) => {
                server.listed = self.rng.bool();
                self.index.set_listed(row_id, server.listed);
            }
            (2 | 3, Some(row_id), Some(server)) => {
                server.updated_at = now;
                self.index.touch(row_id, now);
                assert_eq!(self.index.updated_at(row_id), now);
            }
            (4, Some(row_id), Some(server)) => {
                server.free_seats = self.rng.u32(..12);
                self.index.set_free_seats(row_id, server.free_seats);
            }
            _ => self.put(id),
        }
    }

    fn expire(&mut self, percent: usize) {
        let mut oldest: Vec<_> =
            self.plain.0.iter().map(|(id, server)| (server.updated_at, id.clone())).collect();
        oldest.sort();
        oldest[..oldest.len() * percent / 100].iter().for_each(|(_, id)| self.remove(id));
    }

    /// Runs `query` in steps, with writes between them.
    fn select_slowly(&mut self, query: &Query, scope: Scope) -> Selection {
        let mut slow = SlowQuery::new(&self.index, query, scope);
        loop {
            (0..self.rng.usize(..self.ids.min(60) + 1)).for_each(|_| self.step());
            if let Some(found) = slow.step(&self.index) {
                return found;
            }
        }
    }

    fn ask(&mut self) {
        let query = random::query(&mut self.rng, self.ids);
        let seating = Scope::Seating(self.rng.u32(1..12).try_into().unwrap());
        let scopes = [Scope::Listed, Scope::Listed, Scope::Hidden, Scope::All, seating];
        let scope = random::pick(&mut self.rng, &scopes);
        let found = self.select_slowly(&query, scope);
        assert_eq!(found, self.index.select(&query, scope), "in steps: {scope:?} {query}");
        if self.rng.bool() {
            self.compact_fully();
        }
        let all = self.plain.select(&query, scope);
        let end = all.len().saturating_sub(2);
        for offset in [0, self.rng.usize(..=all.len()), self.rng.usize(..=all.len()), end, 1 << 30]
        {
            let query = query.clone().offset(offset as u32);
            let found = self.index.select(&query, scope);
            let page: Vec<_> = all.iter().skip(offset).take(query.limit as usize).collect();
            let ids: Vec<_> =
                found.row_ids.iter().map(|&row_id| self.index.server_id(row_id)).collect();
            let expected: Vec<_> = page.iter().map(|row| row.server_id.as_str()).collect();
            assert_eq!((found.total as usize, ids), (all.len(), expected), "{scope:?} {query}");
            if let Some(row) = page.first() {
                assert_eq!(self.index.json(found.row_ids[0]), serde_json::to_vec(row).unwrap());
            }
        }
    }

    fn run(mut self, rounds: usize, steps: usize, queries: usize) {
        (0..self.ids).for_each(|number| self.put(random::id(number)));
        for round in 1..=rounds {
            for _ in 0..queries {
                (0..steps).for_each(|_| self.step());
                self.ask();
            }
            assert_eq!(self.index.counts(), self.plain.counts());
            let in_order = self.index.rows_after("a0").map(|row_id| self.index.server_id(row_id));
            assert!(in_order.eq(self.plain.0.keys().filter(|id| id.as_str() > "a0")));
            assert_eq!(self.index.live_rows().count_ones(..), self.plain.0.len());
            self.compact_fully();
            summary::check(&self.index.summary(), &self.plain);
            self.expire([100, 5, 90, 30][round % 4]);
        }
    }
}

#[test]
fn small_fleets_agree_with_the_plain_list() {
    for seed in 0..24 {
        Pair::new(seed, 1 + seed as usize * 3).run(5, 3, 25);
    }
}

#[test]
fn a_middling_fleet_agrees_with_the_plain_list() {
    Pair::new(100, 700).run(5, 15, 100);
}

#[test]
fn a_fleet_of_many_chunks_agrees_with_the_plain_list() {
    Pair::new(200, 5000).run(3, 80, 45);
}

#[test]
fn a_loaded_fleet_agrees_with_the_plain_list() {
    // A damaged list may have a server twice, and a wasteful one uses up the columns' memory.
    for (repeated_at, is_wasteful) in [(None, false), (Some(7000), false), (None, true)] {
        let mut pair = Pair { index: Index::loading(), ..Pair::new(700, 8000) };
        for number in 0..pair.ids {
            pair.is_wasteful = is_wasteful && number > 6500;
            pair.put(random::id(number));
            if repeated_at == Some(number) {
                pair.put(random::id(number - 1));
            }
        }
        pair.index.finish_loading();
        if !is_wasteful {
            summary::check(&pair.index.summary(), &pair.plain);
        }
        for order in ["name", "-updatedAt", "meta.tag"] {
            let query = Query::new().sort(order.parse().unwrap()).offset(5000);
            let found = pair.index.select(&query, Scope::Listed).row_ids;
            let ids = found.into_iter().map(|row_id| pair.index.server_id(row_id));
            let all = pair.plain.select(&query, Scope::Listed);
            assert!(ids.eq(all[5000..5100].iter().map(|row| &row.server_id)), "{order}");
        }
        let at_address = Query::new().q("203.0.113.9:1");
        let found = pair.index.select(&at_address, Scope::Listed);
        assert_eq!(found.total as usize, pair.plain.select(&at_address, Scope::Listed).len());
        // Removing a row finds each of its values again.
        pair.expire(100);
        pair.compact_fully();
    }
}

#[test]
fn a_ceiling_alone_counts_and_pages_as_a_filter_would() {
    let mut pair = Pair::new(800, 900);
    (0..pair.ids).for_each(|number| pair.put(random::id(number)));
    let measured = Query::new().latency("ams", 20).latency("nyc", 20).latency("7", 5);
    let measured = measured.latency("syd", 90).latency("nowhere", 1).limit(500);
    for (order, ceiling) in [("latency", 1), ("latency", 5), ("latency", 20), ("-latency", 20)] {
        let query = measured.clone().sort(order.parse().unwrap()).max_latency_ms(ceiling);
        let all = pair.plain.select(&query, Scope::Listed);
        let found = pair.index.select(&query, Scope::Listed);
        let ids = found.row_ids.iter().map(|&row_id| pair.index.server_id(row_id));
        assert_eq!(found.total as usize, all.len(), "{query}");
        assert!(ids.eq(all.iter().map(|row| &row.server_id)), "{query}");
    }
}

#[test]
fn a_search_of_long_values_takes_many_steps_and_misses_no_row_that_moves() {
    let mut pair = Pair::new(500, 20_000);
    for number in 0..pair.ids {
        let mut row = random::row(&mut pair.rng, random::id(number));
        let tag = format!("{:x}{}", pair.rng.u32(..), "-".repeat(100));
        row.meta = Some(row.meta.unwrap_or_default().with("tag", tag));
        pair.index.put(&row, true, 0);
        pair.plain.0.insert(
            row.server_id.clone(),
            Server { row, listed: true, updated_at: 0, free_seats: 0 },
        );
    }
    pair.peak = pair.ids;
    let query = Query::new().meta("tag", Operator::Contains, "a").search("a").q("t i").limit(500);
    let mut slow = SlowQuery::new(&pair.index, &query, Scope::Listed);
    assert!((0..20).all(|_| slow.step(&pair.index).is_none()));
    for _ in 0..5 {
        let found = pair.select_slowly(&query, Scope::Listed);
        assert_eq!(found, pair.index.select(&query, Scope::Listed));
        assert_eq!(found.total as usize, pair.plain.select(&query, Scope::Listed).len());
    }
}

#[test]
fn ids_that_arrive_in_order_stay_in_order() {
    let mut pair = Pair::new(300, 1);
    for number in 0..6000 {
        pair.put(format!("m{number:05}"));
        pair.put(format!("n{:05}", 9999 - number));
    }
    let query = Query::new().after("").limit(500);
    let pages = (0..24).flat_map(|page| {
        pair.index.select(&query.clone().offset(page * 500), Scope::Listed).row_ids
    });
    let ids = pages.map(|row_id| pair.index.server_id(row_id));
    assert!(ids.eq(pair.plain.listed().map(|row| &row.server_id)));
}

#[test]
fn only_queries_that_read_very_many_values_are_expensive() {
    let mut pair = Pair::new(400, 1);
    (0..3000).for_each(|number| pair.put(random::id(number)));
    let scan = |query: Query| query.meta("tag", Operator::Contains, "a");
    let cheap = scan(Query::new().search("attic").has_slots(true));
    assert!(pair.index.cost(&cheap) <= SlowQuery::STEP);
    assert!(pair.index.cost(&(0..32).fold(Query::new(), |query, _| scan(query))) > SlowQuery::STEP);
}

#[test]
fn values_beyond_the_columns_memory_agree_with_the_plain_list() {
    let mut pair = Pair { is_wasteful: true, ..Pair::new(600, 600) };
    (0..pair.ids).for_each(|number| pair.put(random::id(number)));
    let by_tag = Query::new().meta("tag", Operator::Ne, "");
    assert!(pair.index.cost(&by_tag) > SlowQuery::STEP, "no value was left out of the columns");
    (0..40).for_each(|_| pair.ask());
    pair.expire(100);
    pair.compact_fully();
    assert!(pair.index.cost(&by_tag).is_zero());
}
