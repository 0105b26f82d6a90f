//! From a player token to admission, through a client that is as strict as PingCore's SDK.

use serde_json::{Value, json};

use crate::harness::{App, Harness, Reply, Request, Responder};

const RESERVED: &str = "createdAt error expiresAt expiresIn ip ownerKind ownerPlayerId port replayed \
    reservationId seats server serverId status";
const PASS: &str =
    "context error expiresAt ownerKind ownerPlayerId playerIds reservationId seats serverId valid";

/// A 200 with exactly these `fields`, null or not, which no cache may keep.
#[track_caller]
fn strictly(reply: &Reply, fields: &str) -> Value {
    let answer = reply.ok();
    let mut keys: Vec<&String> = answer.as_object().unwrap().keys().collect();
    keys.sort();
    assert_eq!(keys, Vec::from_iter(fields.split(' ')));
    assert_eq!(reply.header("cache-control"), Some("no-store"));
    answer
}

/// The holder of a player token, or of a token that may allocate.
struct Client<'a> {
    harness: &'a Harness,
    app: &'a App,
    token: String,
    id: String,
}

impl<'a> Client<'a> {
    fn player(harness: &'a Harness, app: &'a App) -> Self {
        let reply = harness.request("POST", &format!("/v1/apps/{}/player-tokens", app.id)).send();
        let issued = strictly(&reply, "error expiresAt expiresIn playerId token tokenType");
        assert_eq!(
            (&issued["tokenType"], &issued["expiresIn"]),
            (&json!("anonymous"), &json!(21_600))
        );
        let text = |key: &str| issued[key].as_str().unwrap().to_owned();
        assert!(text("playerId").strip_prefix("anon:").is_some_and(|uuid| uuid.len() == 36));
        Self { harness, app, token: text("token"), id: text("playerId") }
    }

    fn with_scope(harness: &'a Harness, app: &'a App, scope: &str) -> Self {
        let issued =
            harness.admin("POST", &format!("/apps/{}/tokens", app.id), json!({"scope": scope}));
        Self { harness, app, token: issued["token"].as_str().unwrap().into(), id: String::new() }
    }

    fn request(&self, method: &str, path: &str) -> Request {
        self.harness.request(method, &format!("/v1/apps/{}/{path}", self.app.id)).token(&self.token)
    }

    fn reserve(&self, server_id: &str, body: Value) -> Reply {
        self.request("POST", &format!("servers/{server_id}/reservations"))
            .body(body.to_string())
            .send()
    }

    fn quick_join(&self, body: Value) -> Reply {
        self.request("POST", "quick-join").body(body.to_string()).send()
    }
}

fn verify(harness: &Harness, token: &str, id_and_query: &str) -> Request {
    harness.request("GET", &format!("/v1/reservations/verify/{id_and_query}")).token(token)
}

fn app_with_server(harness: &Harness) -> App {
    let app = harness.app(json!({}));
    harness.heartbeat(&app, json!({"serverId": "a", "ip": "192.0.2.1", "players": 5})).send().ok();
    app
}

#[test]
fn a_party_goes_from_token_to_admission_in_a_closed_app() {
    let harness = Harness::new();
    let app = app_with_server(&harness);
    let leader = Client::player(&harness, &app);
    let body =
        json!({"idempotencyKey": "k", "seats": 2, "playerIds": ["x", "y"], "context": {"team": 1}});
    let held = strictly(&leader.quick_join(body.clone()), RESERVED);
    let expected = json!(["a", "pending", 2, "192.0.2.1", 7777, 60, false, "player", leader.id]);
    let fields = [
        "serverId",
        "status",
        "seats",
        "ip",
        "port",
        "expiresIn",
        "replayed",
        "ownerKind",
        "ownerPlayerId",
    ];
    assert_eq!(json!(fields.map(|field| &held[field])), expected);
    let created_at = held["createdAt"].as_u64().unwrap();
    assert!(created_at > 1_700_000_000_000 && held["expiresAt"] == created_at + 60_000);
    assert_eq!(held["server"], harness.list(&app, "hasSlots=true").ok()["servers"][0]);

    let again = leader.quick_join(body.clone()).ok();
    assert_eq!(
        (&again["reservationId"], &again["replayed"]),
        (&held["reservationId"], &json!(true))
    );
    let stranger = Client::player(&harness, &app);
    assert_eq!(stranger.quick_join(body).refused(409, "no_seats").get("available"), None);
    assert_eq!(stranger.reserve("a", json!({"seats": 2})).refused(409, "no_seats")["available"], 1);

    let id = held["reservationId"].as_str().unwrap();
    let ask = |query: &str| verify(&harness, &app.token, &format!("{id}?{query}")).send();
    let pass = strictly(&ask("serverId=a&playerId=y"), PASS);
    assert_eq!((&pass["playerIds"], &pass["context"]), (&json!(["x", "y"]), &json!({"team": 1})));
    for (query, reason) in [
        ("serverId=a&playerId=z", "not_in_reservation"),
        ("serverId=b&playerId=x", "wrong_server"),
        ("playerId=x", "wrong_server"),
    ] {
        assert_eq!(ask(query).ok(), json!({"error": false, "valid": false, "reason": reason}));
    }
    for unknown in ["nobody", "a%20b", "%ff"] {
        let answer = verify(&harness, &app.token, &format!("{unknown}?serverId=a")).send().ok();
        assert_eq!(answer, json!({"error": false, "valid": false}));
    }

    let path = format!("reservations/{id}");
    let shown = "createdAt error expiresAt ownerKind ownerPlayerId playerIds reservationId seats serverId status";
    stranger.request("GET", &path).send().refused(404, "reservation");
    for (client, is_kept) in [(&stranger, true), (&leader, false)] {
        strictly(&leader.request("GET", &path).send(), shown);
        let released = client.request("DELETE", &path).send().ok();
        assert_eq!(released, json!({"error": false, "reservationId": id, "released": true}));
        assert_eq!(ask("serverId=a").ok()["valid"], is_kept);
    }
    leader.request("GET", &path).send().refused(404, "reservation");
    let ended = strictly(&leader.quick_join(json!({"idempotencyKey": "k"})), RESERVED);
    assert_eq!(
        json!([ended["status"], ended["ip"], ended["port"], ended["replayed"]]),
        json!(["released", null, null, true])
    );
}

#[test]
fn in_an_open_app_the_service_counts_the_seats_and_says_only_whether_a_player_passes() {
    let (harness, echo) = (Harness::new(), Responder::echo());
    let app = harness.app(json!({"open": true, "verification": "udp-echo"}));
    let secret = ("Server-Secret", "sixteen letters!");
    let fields = json!({"serverId": "a", "port": echo.port, "visibility": "unlisted"});
    let code =
        harness.heartbeat(&app, fields).header(secret.0, secret.1).send().ok()["joinCode"].clone();
    harness.verdict(&app, "a", "verified");
    let leader = Client::player(&harness, &app);
    leader.reserve("a", json!({})).refused(404, "joinCode");
    leader.quick_join(json!({"idempotencyKey": "k"})).refused(409, "no_seats");
    let held = leader.reserve(
        "a",
        json!({"reservationId": "r", "seats": 2, "ttlSeconds": 300, "joinCode": code}),
    );
    assert_eq!(strictly(&held, RESERVED)["expiresIn"], 60);

    let passes = |query: &str, has_secret: bool| {
        let request = verify(&harness, &app.token, &format!("r?{query}"));
        let reply = if has_secret { request.header(secret.0, secret.1) } else { request }.send();
        strictly(&reply, "error valid")["valid"].as_bool().unwrap()
    };
    assert!(!passes("serverId=a&playerId=thief", false));
    assert!(
        !passes("serverId=a", true)
            && !passes("playerId=x", true)
            && !passes("serverId=b&playerId=x", true)
    );
    let arrivals = ["friend", "third", &leader.id, "friend"];
    assert_eq!(
        arrivals.map(|id| passes(&format!("serverId=a&playerId={id}"), true)),
        [true, false, true, true]
    );

    let studio = Client::with_scope(&harness, &app, "both");
    let pass =
        strictly(&verify(&harness, &studio.token, "r?serverId=a&playerId=third").send(), PASS);
    assert_eq!(pass["playerIds"], Value::Null);
}

#[test]
fn a_token_needs_its_scope_its_app_and_its_kind() {
    let harness = Harness::new();
    let (app, other) = (app_with_server(&harness), app_with_server(&harness));
    let backend = Client::with_scope(&harness, &app, "allocate");
    let held = strictly(&backend.reserve("a", json!({"ttlSeconds": 300})), RESERVED);
    assert_eq!(
        json!([held["ownerKind"], held["ownerPlayerId"], held["expiresIn"]]),
        json!(["backend", null, 300])
    );
    let as_host = App { id: app.id.clone(), token: backend.token.clone() };
    harness.heartbeat(&as_host, json!({})).send().refused(403, "scope");
    verify(&harness, &backend.token, "r").send().refused(403, "scope");
    Client::with_scope(&harness, &app, "heartbeat").reserve("a", json!({})).refused(403, "scope");
    Client { app: &other, ..backend }.reserve("a", json!({})).refused(404, "app");

    let player = Client::player(&harness, &app);
    let with = |token: &str, app| Client {
        harness: &harness,
        app,
        token: token.into(),
        id: String::new(),
    };
    with(&player.token, &other).reserve("a", json!({})).refused(401, "audience_mismatch");
    with("junk", &app).reserve("a", json!({})).refused(401, "malformed_token");
    for token in ["", "dsc_unknown"] {
        assert_eq!(
            with(token, &app).reserve("a", json!({})).refused(401, "token").get("reason"),
            None
        );
    }
    player.reserve("a", json!({"seats": 9})).refused(400, "seats");
    player
        .quick_join(json!({"idempotencyKey": "k", "maxLatencyMs": 9}))
        .refused(400, "max_latency_without_map");
    player.request("POST", "tickets").send().refused(404, "not served");

    harness.admin("PATCH", &format!("/apps/{}", app.id), json!({"playerTokens": "off"}));
    player.reserve("a", json!({})).refused(403, "anonymous_tokens_disabled");
    player.request("POST", "player-tokens").send().refused(403, "anonymous_tokens_disabled");
}

#[test]
fn tokens_and_holds_outlast_a_restart_and_the_key_is_in_no_export() {
    let harness = Harness::new();
    let app = app_with_server(&harness);
    let before = harness.admin("GET", "/export", Value::Null);
    let player = Client::player(&harness, &app);
    let (token, body) = (player.token.clone(), json!({"idempotencyKey": "k", "seats": 3}));
    let held = player.quick_join(body.clone()).ok();
    assert_eq!(harness.admin("GET", "/export", Value::Null), before);

    let harness = Harness::loading(harness.stop(), |_| {});
    let player = Client { harness: &harness, app: &app, token, id: String::new() };
    let again = player.quick_join(body).ok();
    assert_eq!(
        json!([again["reservationId"], again["status"]]),
        json!([held["reservationId"], "pending"])
    );
    player.reserve("a", json!({})).refused(409, "no_seats");
}

#[test]
fn an_address_that_hoards_meets_its_cap_while_others_still_join() {
    let harness = Harness::new();
    let app = harness.app(json!({}));
    harness.heartbeat(&app, json!({"serverId": "a", "maxPlayers": 100})).send().ok();
    let from = |source: &str, seats: u32| {
        let body = json!({"idempotencyKey": "k", "seats": seats}).to_string();
        Client::player(&harness, &app).request("POST", "quick-join").from(source).body(body).send()
    };
    for _ in 0..4 {
        from("192.0.2.66", 8).ok();
    }
    let refusal = from("192.0.2.66", 1).refused(409, "too_many_reservations");
    assert_eq!([&refusal["limit"], &refusal["active"]], [32, 32]);
    from("192.0.2.9", 8).ok();
}

/// Whether `per_minute` requests in a row get no 429, and no more than were earned meanwhile.
fn allowed(per_minute: u64, mut send: impl FnMut() -> Reply) -> bool {
    let started = std::time::Instant::now();
    let count = (0..3 * per_minute).take_while(|_| send().status != 429).count() as u64;
    (per_minute..=per_minute + 1 + started.elapsed().as_millis() as u64 * per_minute / 60_000)
        .contains(&count)
}

#[test]
fn addresses_and_players_are_limited_and_a_ticket_that_passes_never_is() {
    let harness = Harness::with(|settings| settings.rate_limit = 20);
    let app = app_with_server(&harness);
    let player = Client::player(&harness, &app);
    player.reserve("a", json!({"reservationId": "r"})).ok();
    assert!(allowed(10, || player.request("POST", "player-tokens").from("192.0.2.1").send()));
    let stranger = Client { token: "junk".into(), id: String::new(), ..player };
    assert!(allowed(100, || stranger.request("GET", "reservations/r").from("192.0.2.2").send()));
    let busy = Client::player(&harness, &app);
    assert!(allowed(60, || busy.request("GET", "reservations/r").from("192.0.2.3").send()));
    let guess = json!({"joinCode": "0000-0000"}).to_string();
    assert!(allowed(20, || player
        .request("POST", "servers/b/reservations")
        .from("192.0.2.4")
        .body(guess.clone())
        .send()));
    assert!(allowed(100, || verify(&harness, &app.token, "junk?serverId=a")
        .from("192.0.2.5")
        .send()));
    assert_eq!(
        verify(&harness, &app.token, "r?serverId=a").from("192.0.2.5").send().ok()["valid"],
        true
    );
}

#[test]
fn a_page_on_any_origin_may_call_the_players_routes() {
    let harness = Harness::new();
    for path in ["player-tokens", "quick-join", "servers/a/reservations", "reservations/r"] {
        let reply = harness.request("OPTIONS", &format!("/v1/apps/dscp_a/{path}")).send();
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), (204, Some("*")));
        assert!(reply.header("access-control-allow-methods").unwrap().contains("POST, DELETE"));
        assert!(reply.header("access-control-allow-headers").unwrap().contains("Authorization"));
    }
}
