//! Runs an expensive query so that nothing but that query waits for it.

use musterlist_api::Query;
use musterlist_index::{Scope, Selection, SlowQuery};
use musterlist_registry::Registry;

use crate::store::LiveApp;

/// Runs `query` in short steps, and gives its answer to `render` while that is still true. Between
/// the steps the app's lock and the worker are free, so nothing but this query waits for it.
pub(super) async fn select_in_steps<T>(
    app: &LiveApp,
    query: &Query,
    scope: Scope,
    render: impl FnOnce(&Registry, Selection) -> T,
) -> T {
    let mut slow = SlowQuery::new(app.read().await.index(), query, scope);
    loop {
        let registry = app.read().await;
        if let Some(selection) = slow.step(registry.index()) {
            return render(&registry, selection);
        }
        drop(registry);
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn a_heartbeat_does_not_wait_for_a_slow_query_of_its_app() {
    use std::sync::Arc;

    use futures_util::FutureExt;
    use musterlist_api::admin::AppChange;
    use musterlist_api::{Operator, VerificationMode};
    use musterlist_registry::{Command, Listing, Sender};

    use crate::clock::Clock;
    use crate::settings::Settings;
    use crate::store::Store;

    let folder = tempfile::tempdir().unwrap();
    let settings = Settings::new(folder.path().into());
    let store = Arc::new(Store::open(&settings, Clock::new()).await.unwrap());
    let running = store.clone();
    tokio::spawn(async move { running.run().await });
    let verification = Some(VerificationMode::None);
    let new = AppChange { name: Some("a".into()), verification, ..AppChange::default() };
    store.edit(move |draft| draft.create_app(new.clone(), "dscp_a", 0)).await.unwrap();
    let live = store.current();
    let (app, rules) = (live.app("dscp_a").unwrap(), &live.catalog.app("dscp_a").unwrap().rules);
    let put = |port: u16| {
        let meta = format!(r#"{{"k":"{port}{}"}}"#, "a".repeat(2000));
        let body =
            format!(r#"{{"name":"a","port":{port},"players":0,"maxPlayers":1,"meta":{meta}}}"#);
        let listing =
            Listing::parse(body.as_bytes(), Sender::at([192, 0, 2, 1].into()), None, rules)
                .unwrap();
        Command::Put { listing, life: settings.server_ttl, random: 0 }
    };
    for port in 1..=300 {
        store.apply(app, &put(port)).await.unwrap();
    }

    let query = Query::new().meta("k", Operator::Contains, "a");
    assert!(app.read().await.index().cost(&query) > SlowQuery::STEP);
    let mut slow = Box::pin(select_in_steps(app, &query, Scope::Listed, |_, found| found.total));
    tokio::task::yield_now().await;
    assert_eq!((&mut slow).now_or_never(), None);
    assert!(store.apply(app, &put(301)).now_or_never().is_some());
    assert_eq!(slow.await, 301);
}
