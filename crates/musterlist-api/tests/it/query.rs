use musterlist_api::{Heartbeat, Invalid, LatencyRules, Operator, ParsedQuery, Query, Row};
use proptest::prelude::*;
use serde_json::value::RawValue;

fn parse(encoded: &str) -> Result<ParsedQuery, Invalid> {
    Query::parse(encoded, LatencyRules { is_known: &|id| id.contains('-'), most: 32 })
}

fn row(body: &str) -> Row {
    Heartbeat::parse(body.as_bytes()).unwrap().into_row([192, 0, 2, 1].into())
}

fn row_with(id: usize, value: &str) -> Row {
    row(&format!(
        r#"{{"serverId":"{id:02}","name":"a","port":1,"players":0,"maxPlayers":0,"meta":{{"k":{value}}}}}"#
    ))
}

fn select<'a>(query: &Query, rows: &'a [Row]) -> Vec<&'a str> {
    let mut found: Vec<_> = rows.iter().filter(|row| query.matches(row)).collect();
    found.sort_by_cached_key(|row| query.sort_key(row, query.latency_of(row), 0));
    found.into_iter().map(|row| row.server_id.as_str()).collect()
}

#[test]
fn the_recorded_queries_have_their_answers() {
    #[derive(serde::Deserialize)]
    struct Cases {
        heartbeats: Vec<Box<RawValue>>,
        cases: Vec<serde_json::Value>,
    }
    let file: Cases = serde_json::from_str(include_str!("../list-queries.json")).unwrap();
    let rows: Vec<_> = file.heartbeats.iter().map(|body| row(body.get())).collect();
    assert_eq!(file.cases.len(), 43);
    for case in file.cases {
        let query = parse(case["query"].as_str().unwrap()).unwrap().query;
        let found = select(&query, &rows);
        let page: Vec<_> =
            found.iter().skip(query.offset as usize).take(query.limit as usize).collect();
        let answer = serde_json::json!({"query": case["query"], "serverIds": page,
            "totalServers": found.len(), "limit": query.limit, "offset": query.offset});
        assert_eq!(answer, case);
    }
}

#[test]
fn conditions_compare_as_documented() {
    let cases = [
        (r#""10""#, "[gt]=9", true),
        ("1", "[gt]=.5", true),
        ("0", "[lt]=1E-05", true),
        ("5", "[le]=5.", true),
        ("5", "[ge]=%2B5", true),
        ("-0", "[ge]=0", true),
        ("-0", "[ne]=0", false),
        ("5", "[ge]=+5", false),
        ("5", "[ge]=", false),
        ("17", "[gt]=0x10", false),
        ("5", "[lt]=Infinity", false),
        ("5", "[lt]=1e999", false),
        (r#""NaN""#, "[ne]=nan", false),
        (r#""1e999""#, "[gt]=1", false),
        ("true", "[gt]=0", false),
        ("true", "[ne]=1", true),
        ("null", "[ne]=1", false),
        ("[1]", "[ne]=1", false),
        ("{}", "[contains]=", false),
        ("2.0", "=2", true),
        ("2.0", "=2.0", true),
        ("2.0", "=2.00", false),
        ("2.50", "[in]=1,2.5", true),
        ("1E3", "=1000", true),
        ("1E3", "=1e3", true),
        ("1e21", "=1e%2B21", true),
        ("-0.0", "=0", true),
        ("2", "=2.0", false),
        (r#""2.0""#, "=2", false),
        (r#""""#, "=", true),
        (r#""""#, "[in]=,", false),
        (r#""Straße""#, "[in]=+x+,,+STRASSE+", true),
        (r#""ΣΊΣΥΦΟΣ""#, "[contains]=φος", true),
        ("1234", "[contains]=23", true),
    ];
    for (value, condition, expected) in cases {
        let query = parse(&format!("meta.k{condition}")).unwrap().query;
        assert_eq!(query.matches(&row_with(0, value)), expected, "{value} {condition}");
    }
}

#[test]
fn meta_order_has_numbers_then_texts_then_the_rest() {
    let values = ["null", r#""b""#, "10", r#""9""#, "true", r#""B""#, "10.0", "-0", "0", "[]"];
    let rows: Vec<_> = values.iter().enumerate().map(|(id, value)| row_with(id, value)).collect();
    let order = |sort| select(&parse(sort).unwrap().query, &rows).join(" ");
    assert_eq!(order("sort=meta.k"), "07 08 03 02 06 01 05 04 00 09");
    assert_eq!(order("sort=-meta.k"), "04 01 05 02 06 03 07 08 00 09");
}

#[test]
fn integers_of_any_length_are_clamped_and_the_first_counts() {
    let paging = |text: &str| parse(text).map(|p| (p.query.limit, p.query.offset)).unwrap();
    let huge = "9".repeat(40);
    assert_eq!(paging(&format!("limit={huge}&offset={huge}")), (500, 2147483647));
    assert_eq!(paging(&format!("limit=-{huge}&offset=-{huge}")), (1, 0));
    assert_eq!(paging(&format!("limit={huge}x&offset=%2B007")), (100, 7));
    assert_eq!(paging("limit=5&limit=6&offset=1.0&offset=2"), (5, 0));
}

#[test]
fn what_had_no_effect_is_named_once_in_order() {
    let ignored = |text: &str| parse(text).unwrap().ignored.join(" ");
    assert_eq!(ignored("search=&version=&ids=&limit=0&limit=x&hasSlots=TRUE&meta.a.b=1"), "");
    assert_eq!(
        ignored("maxLatencyMs=5&z=1&meta.x[between]=1&z=2&sort=Name&latency.Ams=4&meta.x[between]"),
        "maxLatencyMs z meta.x[between] sort latency.Ams"
    );
    assert_eq!(ignored("after=a&sort=-serverId&Limit=1&meta.x[EQ]=1"), "after Limit meta.x[EQ]");
    assert_eq!(
        ignored("maxLatencyMs=0&latency.a-b=10001&latency.c-d=0"),
        "maxLatencyMs latency.a-b"
    );
    let many: Vec<_> = (0..40).map(|n| format!("x{n}")).collect();
    assert_eq!(ignored(&many.join("&")), many[..16].join(" "));
}

#[test]
fn the_first_32_locations_in_byte_order_count() {
    let entries: Vec<_> = (0..34).rev().map(|n| format!("latency.z-{n:02}={n}")).collect();
    let parsed = parse(&format!("latency.a-a=x&{}", entries.join("&"))).unwrap();
    assert_eq!(parsed.query.latencies.into_values().collect::<Vec<_>>(), Vec::from_iter(0..32));
    assert_eq!(parsed.ignored, ["latency.a-a", "latency.z-33", "latency.z-32"]);
}

#[test]
fn an_unusable_latency_entry_does_not_shadow_a_later_one() {
    let parsed = parse("latency.a-a=x&latency.a-a=5&latency.a-a=6").unwrap();
    assert_eq!(parsed.query, Query::new().latency("a-a", 5));
}

#[test]
fn only_three_limits_refuse_a_query() {
    let refusal = |text: String| parse(&text).err().map(|invalid| invalid.to_string());
    assert_eq!(refusal("x".repeat(8192)), None);
    assert!(refusal("x".repeat(8193)).unwrap().contains("8 KiB"));
    assert_eq!(refusal("meta.a=1&".repeat(32) + "meta.a[odd]=1"), None);
    assert!(refusal("meta.a=1&".repeat(33)).unwrap().contains("32 meta conditions"));
    assert_eq!(refusal(format!("ids={}", "a,".repeat(100))), None);
    assert!(refusal(format!("ids={}", "a,".repeat(101))).unwrap().contains("100"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_built_query_reads_back_the_same(
        key in "[a.\\[\\]&=é]{1,6}",
        text in ".{0,12}",
        operator in prop::sample::select(vec![Operator::Eq, Operator::Le, Operator::In]),
        number in any::<u32>(),
    ) {
        let query = Query::new().limit(number).offset(number).search(&text).version(&text)
            .has_slots(number % 2 == 0).meta(&key, operator, &text).latency("a-b", number)
            .max_latency_ms(number).ids(["a", "[::1]:2"]).after(&text);
        prop_assert_eq!(parse(&query.to_string()), Ok(ParsedQuery { query, ignored: vec![] }));
    }
}

#[test]
fn no_ids_match_no_server_here_or_at_the_service() {
    let server = musterlist_api::Heartbeat { server_id: Some("a".into()), ..Default::default() };
    let row = server.into_row([192, 0, 2, 1].into());
    let rules = musterlist_api::LatencyRules { is_known: &|_| true, most: 1 };
    for (ids, is_match) in
        [(&[][..], false), (&["", " "], false), (&["a,b"], false), (&["", "a"], true)]
    {
        let query = Query::new().ids(ids.iter().copied());
        let received = Query::parse(&query.to_string(), rules).unwrap().query;
        assert_eq!([query.matches(&row), received.matches(&row)], [is_match; 2], "{ids:?}");
    }
}
