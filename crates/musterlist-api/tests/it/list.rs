//! The public routes' answers on the wire.

use musterlist_api::{Page, Summary};
use serde_json::{from_value, json, to_value};

#[test]
fn stale_seconds_is_on_the_wire_only_when_there_is_an_age() {
    let mut page = json!({
        "error": false, "servers": [], "totalServers": 0, "returned": 0, "limit": 100, "offset": 0,
    });
    let mut summary = json!({
        "error": false, "open": false, "servers": 0, "players": 0, "versions": [], "meta": {},
    });
    for age in [None, Some(0), Some(200)] {
        if let Some(seconds) = age {
            page["staleSeconds"] = json!(seconds);
            summary["staleSeconds"] = json!(seconds);
        }
        let read: Page = from_value(page.clone()).unwrap();
        assert_eq!(read.stale_seconds, age);
        assert_eq!(to_value(read).unwrap(), page);
        let read: Summary = from_value(summary.clone()).unwrap();
        assert_eq!(read.stale_seconds, age);
        assert_eq!(to_value(read).unwrap(), summary);
    }
}
