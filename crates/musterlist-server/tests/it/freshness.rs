//! A write that has been answered is in every later response, while others read and write.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use serde_json::{Value, json};

use crate::harness::{App, Harness};

const WRITERS: usize = 3;
const STEPS: u64 = 120;
const BYSTANDERS: u64 = 1500;

/// How far one server's writer has come. Step `n` sets all that it reports to `n`, or delists it.
#[derive(Default)]
struct Progress {
    sent: AtomicU64,
    answered: AtomicU64,
}

fn is_listed_after(step: u64) -> bool {
    !step.is_multiple_of(7)
}

fn write(service: &Harness, app: &App, id: &str, progress: &Progress) {
    for step in 1..=STEPS {
        progress.sent.store(step, SeqCst);
        let meta = json!({"step": step, "tag": "written"});
        let fields =
            json!({"serverId": id, "name": format!("w{step}"), "players": step, "meta": meta});
        match is_listed_after(step) {
            true => service.heartbeat(app, fields).send().ok(),
            false => service.delist(app, id).send().ok(),
        };
        progress.answered.store(step, SeqCst);
    }
}

/// Reads until the writers are done. `query` must match just their servers.
fn read(service: &Harness, app: &App, query: &str, writers: &[Progress], done: impl Fn() -> bool) {
    let mut is_last = false;
    while !is_last {
        is_last = done();
        let oldest: Vec<u64> = writers.iter().map(|writer| writer.answered.load(SeqCst)).collect();
        let page = service.list(app, query).ok();
        let rows: &Vec<Value> = page["servers"].as_array().unwrap();
        assert_eq!(page["totalServers"], rows.len());
        assert!(rows.is_sorted_by_key(|row| !row["players"].as_u64().unwrap()), "{page}");
        for (number, writer) in writers.iter().enumerate() {
            let mut possible = oldest[number]..=writer.sent.load(SeqCst);
            match rows.iter().find(|row| row["serverId"] == format!("writer{number}")) {
                Some(row) => {
                    let step = row["players"].as_u64().unwrap();
                    assert!(possible.contains(&step), "{row} is not of {possible:?}");
                    assert_eq!(row["meta"]["step"], step);
                }
                None => assert!(possible.any(|step| !is_listed_after(step)), "missing: {page}"),
            }
        }
    }
}

#[test]
fn no_reader_sees_a_state_older_than_an_answered_write() {
    let service = &Harness::new();
    let app = &service.app(json!({}));
    // With so many values to read, the last query is an expensive one and takes the lane.
    for number in 0..BYSTANDERS {
        let fields = json!({"serverId": format!("s{number}"), "meta": {"tag": number}});
        service.heartbeat(app, fields).send().ok();
    }
    let slow = "meta.tag[contains]=writ&".repeat(32);
    let writers: &[Progress; WRITERS] = &Default::default();
    thread::scope(|scope| {
        let writing = Vec::from_iter(writers.iter().enumerate().map(|(number, progress)| {
            scope.spawn(move || write(service, app, &format!("writer{number}"), progress))
        }));
        let done = || writing.iter().all(|writer| writer.is_finished());
        thread::scope(|scope| {
            for query in ["meta.step[ge]=1&sort=-meta.step", "search=w", &slow] {
                scope.spawn(move || read(service, app, query, writers, done));
            }
        });
    });
}
