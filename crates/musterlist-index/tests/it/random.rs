//! Seeded rows and queries, thick with ties and awkward values.

use fastrand::Rng;
use musterlist_api::{Heartbeat, Operator, Query, Row};

const WORDS: [&str; 9] = [
    "Straße",
    "STRASSE",
    "attic",
    "Attic ",
    "EU",
    "日本語",
    "#1",
    "aaaa",
    "a long name for a server",
];
const KEYS: [&str; 5] = ["odd", "xp", "tag", "location", "rare"];
const LOCATIONS: [&str; 5] = ["ams", "AMS", "nyc", "syd", "7"];
const VERSIONS: [&str; 4] = ["1.0", "1.0a", "1.0A", ""];
const ODD: &str =
    r#"2|2.0|"2.0"|"2"|2e0|-0|0|10|"1E1"|true|"TRUE"|null|[2]|""|"ß"|"ss"|1e999|-3.5"#;

pub(crate) fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Runs of ids that ascend, descend and close in on one place, as well as scattered ones.
pub(crate) fn id(number: usize) -> String {
    match number % 4 {
        0 => format!("a{number:06}"),
        1 => format!("b{:06}", 999_999 - number),
        2 => format!("203.0.113.{}:{number}", number * 7919 % 251),
        _ => format!("Z{number}"),
    }
}

fn value(rng: &mut Rng, key: &str) -> String {
    match key {
        "xp" if rng.u8(..8) == 0 => format!("7.{}", "0".repeat(rng.usize(1..200))),
        "xp" if rng.u8(..20) > 0 => rng.i32(-300..300).to_string(),
        "tag" => format!(r#""{}{:x}""#, pick(rng, &WORDS), rng.u16(..400)),
        "location" if rng.u8(..10) > 0 => format!(r#""{}""#, pick(rng, &LOCATIONS)),
        "location" => "7".to_owned(),
        _ => pick(rng, &ODD.split('|').collect::<Vec<_>>()).to_owned(),
    }
}

pub(crate) fn row(rng: &mut Rng, id: String) -> Row {
    let mut members = Vec::new();
    for key in KEYS {
        if rng.u8(..100) < if key == "rare" { 2 } else { 85 } {
            members.push(format!(r#""{key}":{}"#, value(rng, key)));
        }
    }
    let beat = Heartbeat {
        name: format!("{} {}{}", pick(rng, &WORDS), pick(rng, &WORDS), rng.u8(..6)),
        port: 7777,
        players: if rng.bool() { rng.u32(..3) } else { rng.u32(..200) },
        max_players: rng.u32(..100),
        server_id: Some(id),
        version: (rng.u8(..5) > 0).then(|| pick(rng, &VERSIONS).to_owned()),
        // A saved list may hold numbers that a heartbeat may not, so it is read as that would be.
        meta: (rng.u8(..20) > 0)
            .then(|| serde_json::from_str(&format!("{{{}}}", members.join(","))).unwrap()),
        ..Heartbeat::default()
    };
    beat.into_row([203, 0, 113, 9].into())
}

fn part(rng: &mut Rng, text: &str) -> String {
    text.chars().skip(rng.usize(..3)).take(rng.usize(..24)).collect()
}

pub(crate) fn query(rng: &mut Rng, ids: usize) -> Query {
    let mut query = Query::new().limit(pick(rng, &[1, 3, 20, 100, 500]));
    for _ in 0..rng.u8(..4) {
        query = match rng.u8(..12) {
            0 => query.has_slots(rng.bool()),
            1 => query.version(pick(rng, &VERSIONS)),
            2 | 3 => {
                let name = row(rng, String::new()).name;
                query.search(&part(rng, &name))
            }
            4 => query.ids((0..rng.u8(..30)).map(|_| id(rng.usize(..ids)))),
            5 => query.max_latency_ms(rng.u32(1..4)),
            _ => condition(rng, query),
        };
    }
    for location in LOCATIONS.into_iter().filter(|_| rng.bool()).collect::<Vec<_>>() {
        query = query.latency(location, rng.u32(..5));
    }
    let field = match rng.u8(..8) {
        0..5 => pick(rng, &["players", "name", "updatedAt", "latency", "serverId"]).to_owned(),
        _ => format!("meta.{}", pick(rng, &KEYS)),
    };
    query = query.sort(format!("{}{field}", pick(rng, &["", "-"])).parse().unwrap());
    if rng.u8(..12) == 0 { query.after(&id(rng.usize(..ids))) } else { query }
}

fn condition(rng: &mut Rng, query: Query) -> Query {
    let key = pick(rng, &KEYS);
    let operator = pick(rng, &["eq", "ne", "gt", "ge", "lt", "le", "contains", "in"]);
    let mut operand = || value(rng, key).replace('"', "");
    let operand = match operator {
        "in" => [operand(), operand(), operand()].join(","),
        "contains" => {
            let whole = operand();
            part(rng, &whole)
        }
        _ => operand(),
    };
    query.meta(key, Operator::from_name(operator).unwrap(), operand)
}
