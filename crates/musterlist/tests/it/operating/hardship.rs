//! Too few descriptors, a full disk, kills and signals.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use musterlist_client::Error;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{admin_token, beat, sh};
use crate::lan::namespace::isolated;
use crate::service::{Process, Served, eventually, failure, listening_url, output};

fn connect(url: &str) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(url.trim_start_matches("http://"))?;
    stream.set_read_timeout(Some(Duration::from_secs(45))).map(|()| stream)
}

fn rest(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn with_no_descriptors_left_callers_wait_and_are_then_served() {
    const ASK: &[u8] = b"GET /openapi.json HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    let data = tempfile::tempdir().unwrap();
    // So few that the service's own share does not cover what it holds at rest.
    let script = r#"ulimit -n 21; exec "$0" serve --listen 127.0.0.1:0 --data "$1""#;
    let mut serve = Command::new("sh");
    serve.args(["-c", script, env!("CARGO_BIN_EXE_musterlist")]).arg(data.path());
    let process = Process::spawn(&mut serve);
    let url = listening_url(&process);

    let mut crowd: Vec<_> = (0..40).map(|_| connect(&url).unwrap()).collect();
    crowd.iter_mut().for_each(|stream| stream.write_all(&ASK[..20]).unwrap());
    process.line_with("turning connections away: Too many open files");
    for mut stream in crowd {
        stream.write_all(&ASK[20..]).unwrap();
        assert!(rest(stream).starts_with("HTTP/1.1 200"));
    }
    assert_eq!(process.text().matches("turning connections away").count(), 1);
}

#[test]
#[ignore = "needs namespaces; scripts/test runs it"]
fn a_full_disk_fails_admin_writes_while_listing_goes_on_and_then_recovers() {
    isolated(|_| {
        let data = Arc::new(tempfile::tempdir().unwrap());
        let folder = data.path().display();
        sh(&format!("mount -t tmpfs -o size=512k small {folder}"));
        let mut served = Served::start_in(data.clone(), &[]);
        let app = served.json("app create game --dev");
        let filler = data.path().join("filler");
        fs::write(&filler, vec![0; 1 << 20]).unwrap_err();

        let ban = |served: &Served, number: usize| {
            served.command([
                "ban",
                "add",
                "game",
                &format!("id-{number}"),
                "--reason",
                &"x".repeat(200),
            ])
        };
        let fails = |&number: &usize| !ban(&served, number).output().unwrap().status.success();
        let stored = (0..100).find(fails).expect("the database's last page fills");
        let message = failure(&mut ban(&served, stored));
        assert!(message.contains("was not made") && message.contains("disk is full"), "{message}");
        let bans = |served: &Served| served.json("ban list game").as_array().unwrap().len();
        assert_eq!(bans(&served), stored);

        served.process.line_with("cannot save the list");
        let health = |served: &Served| served.request("GET", "/health", None, None);
        assert!(health(&served).unwrap_err().to_string().contains("storage"));
        served.request("GET", "/ready", None, None).unwrap();
        served.heartbeat(&app, &beat(1)).unwrap();
        assert_eq!(served.servers(&app, "").len(), 1);

        fs::remove_file(&filler).unwrap();
        output(&mut ban(&served, stored));
        eventually("a save", || health(&served).ok());

        // Neither a stop nor a start needs room, and the last whole list outlives a failed save.
        fs::write(&filler, vec![0; 1 << 20]).unwrap_err();
        served.process.signal("TERM");
        served.process.wait();
        let mut next = Served::start_in(data.clone(), &[]);
        assert_eq!((bans(&next), next.servers(&app, "").len()), (stored + 1, 1));
        next.process.kill();
        sh(&format!("umount {folder}"));
    });
}

/// Creates apps, tokens and bans until the service is gone, and sends what must be in an export.
fn write_until_killed(
    served: &Served,
    name: &str,
    acknowledged: &mpsc::Sender<Value>,
) -> Result<(), Error> {
    let token = admin_token(served);
    let post = |path: &str, body: Value| {
        served.request("POST", &format!("/admin/v1/apps{path}"), Some(&token), Some(&body))
    };
    for number in 0.. {
        let app = format!("{name}-{number}");
        let created = post("", json!({"name": app}))?;
        for id in ["publicId", "tokenId"] {
            acknowledged.send(created[id].clone()).unwrap();
        }
        acknowledged.send(post(&format!("/{app}/tokens"), json!({}))?["tokenId"].clone()).unwrap();
        let target = json!(format!("cheat-{app}"));
        post(&format!("/{app}/bans"), json!({"target": target}))?;
        acknowledged.send(target).unwrap();
    }
    Ok(())
}

#[test]
fn twenty_kills_during_writes_lose_nothing_that_was_acknowledged() {
    let (data, mut random) = (Arc::new(tempfile::tempdir().unwrap()), StdRng::seed_from_u64(6));
    let mut acknowledged = Vec::new();
    for round in 0..20 {
        let served = Served::start_in(data.clone(), &[]);
        let (sender, receiver) = mpsc::channel();
        std::thread::scope(|scope| {
            for (writer, sender) in vec![sender; 3].into_iter().enumerate() {
                let (served, name) = (&served, format!("game-{round}-{writer}"));
                scope.spawn(move || {
                    let error = write_until_killed(served, &name, &sender).unwrap_err();
                    assert_eq!(error.status(), None, "{error}");
                });
            }
            acknowledged.extend(receiver.iter().take(random.random_range(1..30)));
            std::thread::sleep(Duration::from_micros(random.random_range(0..5000)));
            served.process.signal("KILL");
        });
        acknowledged.extend(receiver);
    }
    let export = Served::start_in(data, &[]).json("export").to_string();
    assert!(acknowledged.iter().any(|id| id.as_str().unwrap().starts_with("cheat-")));
    for id in acknowledged {
        assert!(export.contains(&id.to_string()), "{id} is lost");
    }
}

#[test]
fn sighup_changes_nothing_and_sigterm_lets_a_request_finish_and_saves_it() {
    let mut served = Served::start(&[]);
    let app = served.json("app create game --dev");
    served.process.signal("HUP");

    let (body, token) = (beat(7777).to_string(), app["token"].as_str().unwrap());
    let head = format!(
        "POST /v1/heartbeat HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = connect(&served.url).unwrap();
    stream.write_all(head.as_bytes()).unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    served.process.signal("TERM");
    eventually("the port to close", || connect(&served.url).err());
    stream.write_all(body.as_bytes()).unwrap();
    assert!(rest(stream).starts_with("HTTP/1.1 200"));
    assert!(served.process.wait().success());
    assert_eq!(Served::start_in(served.data.clone(), &[]).servers(&app, "")[0]["port"], 7777);
}

#[test]
fn a_pause_longer_than_a_life_keeps_the_list_as_a_restart_does() {
    let served = Served::start(&["--server-ttl", "3"]);
    let app = served.json("app create game --dev");
    served.heartbeat(&app, &beat(1)).unwrap();
    served.process.signal("STOP");
    std::thread::sleep(Duration::from_secs(4));
    let resumed = Instant::now();
    served.process.signal("CONT");
    eventually("the expiry", || served.servers(&app, "").is_empty().then_some(()));
    assert!(resumed.elapsed() >= Duration::from_secs(3), "{:?}", resumed.elapsed());
}

#[test]
#[ignore = "needs prlimit; scripts/test runs it"]
fn the_host_and_the_log_are_told_of_a_probe_that_cannot_be_sent() {
    let served = Served::start(&[]);
    let app = served.json("app create game --allow-private");
    let (body, token) = (beat(9).to_string(), app["token"].as_str().unwrap());
    let request = format!(
        "POST /v1/heartbeat HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = connect(&served.url).unwrap();
    let mut ask = |request: &str| {
        let mut answer = [0; 4096];
        stream.write_all(request.as_bytes()).unwrap();
        let length = stream.read(&mut answer).unwrap();
        String::from_utf8_lossy(&answer[..length]).into_owned()
    };
    assert!(ask("GET /ready HTTP/1.1\r\nHost: a\r\n\r\n").starts_with("HTTP/1.1 200"));

    // From here on the service has this connection, and can open no socket.
    sh(&format!("prlimit --nofile=1: --pid {}", served.process.id()));
    let answer = eventually("a verdict", || Some(ask(&request)).filter(|a| !a.contains("pending")));
    assert!(answer.contains("not sent, through a fault of the service"), "{answer}");
    served.process.line_with("cannot send a probe");
}

#[test]
fn a_log_that_nobody_reads_is_dropped_and_counted_and_holds_up_no_stop() {
    let data = tempfile::tempdir().unwrap();
    let mut serve = crate::service::serve(data.path());
    serve.args(["--trusted-proxy", "127.0.0.1"]).stdout(std::process::Stdio::null());
    let (mut log, mut filler) = std::io::pipe().unwrap();
    let mut child = serve.stderr(filler.try_clone().unwrap()).spawn().unwrap();
    let mut first = [0; 1024];
    let length = log.read(&mut first).unwrap();
    let first = String::from_utf8_lossy(&first[..length]);
    let url = first.split("url=").nth(1).unwrap().split(' ').next().unwrap();
    std::thread::spawn(move || filler.write_all(&[0; 1 << 20]));

    for number in 0..1100 {
        let mut stream = connect(url).unwrap();
        let head = format!("X-Forwarded-For: 2001:db8:{number}::1\r\nConnection: close\r\n\r\n");
        write!(stream, "GET /metrics HTTP/1.1\r\nHost: a\r\n{head}").unwrap();
        assert!(rest(stream).starts_with("HTTP/1.1 401"));
    }
    let token = fs::read_to_string(data.path().join("admin-token")).unwrap();
    let metrics =
        output(super::curl().args(["--oauth2-bearer", token.trim(), &format!("{url}/metrics")]));
    assert!(!metrics.contains("log_lines_dropped_total 0"), "{metrics}");
    sh(&format!("kill {}", child.id()));
    assert!(eventually("the stop", || child.try_wait().unwrap()).success());
}
