//! The shapes of query that are measured, each drawn afresh with random parameters.

use fastrand::Rng;
use musterlist_api::{Family, Operator, Query};

use crate::fleet::{Fleet, MAPS, MODES, VERSIONS, WORDS, skewed};

/// One kind of request for the list.
#[derive(Clone, Copy)]
pub struct Shape {
    /// Its row in a table.
    pub name: &'static str,
    /// The least share of nginx's rate that it should reach.
    pub target: Option<f64>,
    /// Whether it asks for gzip.
    pub gzip: bool,
    /// Makes one query of this shape, with random parameters.
    pub draw: fn(&mut Rng, Fleet) -> Query,
}

const fn shape(
    name: &'static str,
    target: Option<f64>,
    draw: fn(&mut Rng, Fleet) -> Query,
) -> Shape {
    Shape { name, target, gzip: false, draw }
}

/// What a server browser asks most.
pub const MAIN: [Shape; 7] = [
    shape("default order", Some(1.0 / 2.0), |_, _| Query::new()),
    shape("deep offset", Some(1.0 / 3.0), |rng, fleet| {
        Query::new().offset(rng.u64(fleet.size / 4..fleet.size * 9 / 10) as u32)
    }),
    shape("hasSlots, version and meta filters", Some(1.0 / 3.0), |rng, _| {
        let query = Query::new().has_slots(true).version(skewed(rng, &VERSIONS));
        let query = query.meta("map", Operator::Eq, skewed(rng, &MAPS));
        query.meta("mode", Operator::Eq, skewed(rng, &MODES))
    }),
    shape("numeric range, sorted by another meta key", Some(1.0 / 3.0), |rng, _| {
        let least = rng.u32(500..2000);
        let query = sorted("-meta.level").meta("rating", Operator::Ge, least);
        query.meta("rating", Operator::Lt, least + rng.u32(200..1000))
    }),
    shape("latency sort with a ceiling", Some(1.0 / 3.0), nearest),
    shape("name search", Some(1.0 / 12.0), |rng, _| Query::new().search(start_of_a_word(rng))),
    Shape { gzip: true, ..shape("latency sort with gzip", Some(1.5), nearest) },
];

/// The rest of the query language.
pub const OTHERS: [Shape; 10] = [
    shape("`q`, the same texts as the name search", None, |rng, _| {
        Query::new().q(start_of_a_word(rng))
    }),
    shape("`q`, two words", None, |rng, _| {
        Query::new().q(&[(); 2].map(|()| start_of_a_word(rng)).join(" "))
    }),
    shape("`minFreeSlots` and `family`", None, |rng, _| {
        Query::new().min_free_slots(rng.u32(2..=8)).family(Family::V4)
    }),
    shape("`limit=500`", None, |rng, _| Query::new().limit(500).offset(rng.u32(..2000))),
    shape("`sort=name`", None, |rng, _| sorted("name").has_slots(true).offset(rng.u32(..500))),
    shape("`sort=-updatedAt`", None, |rng, _| sorted("-updatedAt").offset(rng.u32(..500))),
    shape("`ne`", None, |rng, _| Query::new().meta("map", Operator::Ne, skewed(rng, &MAPS))),
    shape("`in`", None, |rng, _| {
        Query::new().meta("map", Operator::In, [(); 3].map(|()| skewed(rng, &MAPS)).join(","))
    }),
    shape("`contains`", None, |rng, _| {
        Query::new().meta("map", Operator::Contains, &skewed(rng, &MAPS)[1..4])
    }),
    shape("`after`", None, |rng, fleet| {
        Query::new().after(&fleet.row(rng.u64(..fleet.size)).server_id)
    }),
];

/// A query in the order that a URL calls `order`.
pub fn sorted(order: &str) -> Query {
    Query::new().sort(order.parse().expect("the order is one of ours"))
}

fn start_of_a_word(rng: &mut Rng) -> &'static str {
    let word = WORDS[rng.usize(..WORDS.len())];
    &word[..rng.usize(4..=word.len())]
}

/// A player who is near one location, and anywhere from all the others.
fn nearest(rng: &mut Rng, fleet: Fleet) -> Query {
    let locations = fleet.game.locations();
    let query = sorted("latency").max_latency_ms(rng.u32(60..150));
    let query = locations.iter().fold(query, |query, id| query.latency(id, rng.u32(30..300)));
    query.latency(skewed(rng, locations), rng.u32(5..40))
}

impl Shape {
    /// Endless queries of this shape, the same in every run.
    pub fn queries(self, fleet: Fleet) -> impl Iterator<Item = Query> + Send + use<> {
        let mut rng = Rng::with_seed(1);
        std::iter::repeat_with(move || (self.draw)(&mut rng, fleet))
    }
}
