//! Seeded rows and queries, thick with ties and awkward values.

use std::net::SocketAddr;

use fastrand::Rng;
use musterlist_api::{Family, Heartbeat, Operator, Query, Row};

const WORDS: [&str; 16] = [
    "São",
    "sao",
    "İzmir",
    "ＡＴ\u{200b}TIC",
    "!!!",
    "#10",
    "007",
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
const IPS: [&str; 4] = ["203.0.113.9", "203.0.113.90", "2001:db8::1", "2001:db8::2"];
const TAGS: [&str; 2] = ["official", "ranked"];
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
    let number = if rng.bool() { rng.u16(..6) } else { rng.u16(..) };
    let beat = Heartbeat {
        name: format!("{} {}{number}", pick(rng, &WORDS), pick(rng, &WORDS)),
        port: rng.u16(1..4),
        unlimited: rng.u8(..10) == 0,
        locked: rng.u8(..10) == 0,
        players: if rng.bool() { rng.u32(..3) } else { rng.u32(..200) },
        max_players: if rng.bool() { rng.u32(..12) } else { rng.u32(..100) },
        server_id: Some(id),
        version: (rng.u8(..5) > 0).then(|| pick(rng, &VERSIONS).to_owned()),
        // A saved list may hold numbers that a heartbeat may not, so it is read as that would be.
        meta: (rng.u8(..20) > 0)
            .then(|| serde_json::from_str(&format!("{{{}}}", members.join(","))).unwrap()),
        ..Heartbeat::default()
    };
    let mut row = beat.into_row(pick(rng, &IPS).parse().unwrap());
    if row.ip.is_ipv4() && rng.bool() {
        row.addresses =
            vec![row.address(), SocketAddr::new(pick(rng, &IPS[2..]).parse().unwrap(), 2)];
    }
    row.tags = TAGS.iter().filter(|_| rng.u8(..4) == 0).map(|&tag| tag.to_owned()).collect();
    row
}

fn part(rng: &mut Rng, text: &str) -> String {
    text.chars().skip(rng.usize(..3)).take(rng.usize(..24)).collect()
}

/// What a player may type: parts of a name in another order, an id or an address.
fn typed(rng: &mut Rng, ids: usize) -> String {
    let server_id = id(rng.usize(..ids));
    let row = row(rng, server_id);
    match rng.u8(..8) {
        0 => row.server_id,
        1 => row.ip.to_string(),
        2 => row.address().to_string(),
        _ => row.name.rsplit(' ').take(2).map(|word| part(rng, word) + " ").collect(),
    }
}

pub(crate) fn query(rng: &mut Rng, ids: usize) -> Query {
    let mut query = Query::new().limit(pick(rng, &[1, 3, 20, 100, 500]));
    for _ in 0..rng.u8(..4) {
        query = match rng.u8(..18) {
            0 => query.has_slots(rng.bool()),
            1 => query.version(pick(rng, &VERSIONS)),
            2 | 3 => {
                let name = row(rng, String::new()).name;
                query.search(&part(rng, &name))
            }
            4 => query.ids((0..rng.u8(..30)).map(|_| id(rng.usize(..ids)))),
            5 => query.max_latency_ms(rng.u32(1..4)),
            6 | 7 => query.q(&typed(rng, ids)),
            8 => query.tag(pick(rng, &["official", "ranked", "unused"])),
            9 => query.family(pick(rng, &[Family::V4, Family::V6])),
            10 if rng.bool() => query.not_empty(),
            10 | 11 => query.min_free_slots(pick(rng, &[1, 2, 7, 8, 9, 40, u32::MAX])),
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
