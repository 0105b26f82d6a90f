//! What the filter menus offer.

use std::collections::BTreeMap;

use musterlist_api::{Folded, Heartbeat, Operator, Query, Summary, ValueCount};
use musterlist_index::Index;
use serde_json::json;

use crate::plain::Plain;

/// Holds a summary against the rows, which have fewer keys than a summary has room for.
pub(crate) fn check(summary: &Summary, plain: &Plain) {
    let counts = plain.counts();
    assert_eq!((summary.servers, summary.players), (counts.listed, counts.players));

    let mut versions = BTreeMap::new();
    let mut keys: BTreeMap<String, BTreeMap<(Folded, bool), u32>> = BTreeMap::new();
    for row in plain.listed() {
        if let Some(version) = row.version.clone().filter(|version| !version.is_empty()) {
            *versions.entry(version).or_insert(0) += 1;
        }
        for (key, value) in row.meta.iter().flat_map(|meta| meta.values()) {
            let value = (Folded::new(value.text()), value.is_float());
            *keys.entry(key.into()).or_default().entry(value).or_default() += 1;
        }
    }
    let mut versions: Vec<_> =
        versions.into_iter().map(|(value, servers)| ValueCount { value, servers }).collect();
    versions.sort_by_key(|item| !item.servers);
    assert_eq!(summary.versions, versions);

    let fits = |text: &str| text.chars().count() <= 64;
    let offered = |text: &str, count| (count > 1 || counts.listed <= 8) && fits(text);
    keys.retain(|_, values| values.iter().any(|((text, _), count)| offered(text, *count)));
    assert!(summary.meta.keys().eq(keys.keys()));
    for (key, menu) in &summary.meta {
        assert!(menu.len() <= 32 && menu.is_sorted_by_key(|item| !item.servers));
        for item in menu.iter().step_by(1 + counts.listed as usize / 200) {
            let filter = Query::new().meta(key, Operator::Eq, &item.value);
            let found = plain.listed().filter(|row| filter.matches(row)).count();
            assert_eq!(item.servers as usize, found, "{filter}");
        }
        let rarest = if keys[key].len() <= 32 { 0 } else { menu[menu.len() - 1].servers };
        for ((text, _), count) in keys[key].iter().filter(|((text, _), _)| fits(text)) {
            let shown = menu.iter().filter(|item| Folded::new(&item.value) == *text).count();
            assert!(shown == 1 || (shown == 0 && *count <= rarest), "{key}={text:?} in {menu:?}");
        }
    }
}

fn index_of(metas: impl IntoIterator<Item = serde_json::Value>) -> Index {
    let mut index = Index::default();
    for (meta, port) in metas.into_iter().zip(1..) {
        let meta = Some(meta.to_string().parse().unwrap());
        let beat = Heartbeat { name: "Attic".into(), port, meta, ..Heartbeat::default() };
        index.put(&beat.into_row([203, 0, 113, 9].into()), true, 0);
    }
    index
}

#[test]
fn menus_keep_spellings_and_leave_out_what_no_menu_can_use() {
    let maps = ["Coastline", "Coastline", "COASTLINE", "Dunes"];
    let rules = "x".repeat(65);
    let index = index_of((0..12).map(|n| json!({"map": maps[n % 4], "owner": n, "rules": rules})));
    assert_eq!(
        json!(index.summary().meta),
        json!({"map": [{"value": "Coastline", "servers": 9}, {"value": "Dunes", "servers": 3}]})
    );
}

#[test]
fn a_few_servers_get_menus_though_they_share_no_value() {
    let index = index_of([json!({"map": "Bay", "mode": "duel"}), json!({"map": "Dunes"})]);
    let one = |value| json!({"value": value, "servers": 1});
    assert_eq!(
        json!(index.summary().meta),
        json!({"map": [one("Bay"), one("Dunes")], "mode": [one("duel")]})
    );
}

#[test]
fn only_the_commonest_keys_have_menus() {
    let index = index_of((0..40).map(|n| (0..n).map(|key| (format!("k{key:02}"), 1)).collect()));
    let expected: Vec<_> = (0..16).map(|key| format!("k{key:02}")).collect();
    assert!(index.summary().meta.keys().eq(&expected));
}
