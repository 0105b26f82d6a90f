//! A catalog that is lost, replaced or very large.

use std::fs;
use std::io::Read;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::service::{Served, eventually, failure, musterlist, output, serve};

#[test]
fn edits_are_refused_once_the_catalogs_file_has_been_replaced() {
    let served = Served::start(&[]);
    served.json("app create game");
    let [file, copy] = ["catalog.sqlite", "copy"].map(|name| served.data.path().join(name));
    fs::copy(&file, &copy).unwrap();
    fs::rename(&copy, &file).unwrap();
    let health = eventually("the alarm", || served.request("GET", "/health", None, None).err());
    assert!(health.to_string().contains("storage"), "{health}");
    let refusal = failure(&mut served.command(["app", "create", "other"]));
    assert!(refusal.contains("was not made") && refusal.contains("replaced"), "{refusal}");
    assert!(output(&mut served.command(["export"])).contains("game"));
}

#[test]
fn a_lost_catalog_stops_the_start_and_its_cure_works() {
    let mut served = Served::start(&[]);
    served.json("app create game");
    served.process.signal("TERM");
    served.process.wait();
    let file = served.data.path().join("catalog.sqlite");
    fs::remove_file(&file).unwrap();
    assert!(failure(&mut serve(served.data.path())).contains("missing or empty"));
    fs::write(&file, "").unwrap();
    assert!(failure(&mut serve(served.data.path())).contains("delete live-list.jsonl"));
    fs::remove_file(served.data.path().join("live-list.jsonl")).unwrap();
    Served::start_in(served.data.clone(), &[]).json("app create game");
}

#[test]
fn an_import_whose_answer_is_lost_says_that_its_outcome_is_unknown() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.accept().unwrap().0.read(&mut [0; 4096]));
    let mut import = musterlist();
    import.args(["import", "-"]).env("MUSTERLIST_URL", url).env("MUSTERLIST_ADMIN_TOKEN", "a");
    let message = failure(&mut import);
    assert!(message.contains("outcome is unknown") && !message.contains("nothing"), "{message}");
}

#[test]
fn a_catalog_of_over_32_mib_is_exported_whole() {
    let served = Served::start(&[]);
    served.json("app create game");
    let mut export: Value = serde_json::from_str(&output(&mut served.command(["export"]))).unwrap();
    let ban = |number| json!({"target": format!("{number:0>128}"), "reason": "語".repeat(200)});
    export["apps"][0]["bans"] = (0..46_000).map(ban).collect();
    let file = served.data.path().join("large.json");
    fs::write(&file, export.to_string()).unwrap();
    assert!(file.metadata().unwrap().len() > 32 << 20);
    output(served.command(["import"]).arg(&file));
    let again: Value = serde_json::from_str(&output(&mut served.command(["export"]))).unwrap();
    assert!(again == export);
}
