//! Tells what differs between one set of rows and the next, for `--watch --json`.

use std::collections::HashMap;

use musterlist_client::Server;
use musterlist_client::lan::Change;

/// A row keeps its identity when it joins or leaves the LAN or the list, as long as it stays on one.
pub(super) fn between<'a>(old: &'a [Server], new: &'a [Server]) -> Vec<(Change, &'a Server)> {
    let listed_id = |server: &'a Server| server.listed.then_some(server.row.server_id.as_str());
    let lan_id = |server: &Server| server.lan.as_ref().map(|lan| lan.id);
    let positions = || old.iter().enumerate();
    let by_listed_id: HashMap<_, _> =
        positions().filter_map(|(at, s)| Some((listed_id(s)?, at))).collect();
    let by_lan_id: HashMap<_, _> =
        positions().filter_map(|(at, s)| Some((lan_id(s)?, at))).collect();

    let mut unmatched: Vec<Option<&Server>> = old.iter().map(Some).collect();
    let mut earlier: Vec<Option<&Server>> = (new.iter())
        .map(|server| unmatched[*by_listed_id.get(listed_id(server)?)?].take())
        .collect();
    for (server, earlier) in new.iter().zip(&mut earlier).filter(|(_, earlier)| earlier.is_none()) {
        *earlier = lan_id(server).and_then(|id| unmatched[*by_lan_id.get(&id)?].take());
    }

    let changes = new.iter().zip(earlier).filter_map(|(server, earlier)| match earlier {
        None => Some((Change::Found, server)),
        Some(earlier) if earlier.row.instance != server.row.instance => {
            Some((Change::Restarted, server))
        }
        Some(earlier) => (earlier != server).then_some((Change::Updated, server)),
    });
    unmatched.into_iter().flatten().map(|server| (Change::Lost, server)).chain(changes).collect()
}
