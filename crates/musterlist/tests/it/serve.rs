//! `serve` and its data folder, through the real binary.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::service::{Process, Served, failure, listening_url, musterlist, output, serve};

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn the_demo_is_a_live_list_and_keeps_nothing() {
    let demo = Served::start(&["--demo"]);
    let line = demo.process.line_with("curl ");
    let app = json!({"publicId": line.split('/').nth(5).unwrap()});
    assert_eq!(demo.servers(&app, "").len(), 60, "all have passed their probe");
    let names = |query| demo.servers(&app, query).into_iter().map(|row| row["name"].clone());
    let page: Vec<_> = names("meta.location=eu-west-ams&sort=name&limit=2&offset=1").collect();
    assert_eq!(page, ["Casual Friday | Amsterdam", "Co-op Corner | Amsterdam"]);
    assert_eq!(contents(demo.data.path()).len(), 0);
}

#[test]
fn what_was_acknowledged_survives_a_kill() {
    let mut first = Served::start(&[]);
    first.json("location add ams --ping-url wss://ams.example.com/ws/");
    let app = first.json("app create game --dev");
    let revoked = first.json("token create game --location ams");
    first.json(&format!("token revoke game {}", revoked["tokenId"].as_str().unwrap()));
    first.json("ban add game 198.51.100.0/24 --reason spam");
    let export = first.json("export");
    first.process.kill();

    let second = Served::start_in(first.data.clone(), &[]);
    assert_eq!(second.json("export"), export);
    let beat = json!({"name": "a", "port": 1, "players": 0, "maxPlayers": 0});
    assert!(second.heartbeat(&app, &beat).is_ok());
    assert_eq!(second.heartbeat(&revoked, &beat).unwrap_err().status(), Some(403));

    let token = app["token"].as_str().unwrap();
    let stored = contents(second.data.path()).into_values().flatten().collect::<Vec<u8>>();
    let everywhere =
        [String::from_utf8_lossy(&stored).into(), export.to_string(), first.process.text()];
    assert!(everywhere.iter().all(|text| !text.contains(token)), "a token is kept only as a hash");
}

#[test]
#[cfg_attr(windows, ignore = "sends Unix signals")]
fn after_sigterm_the_first_list_is_full() {
    let mut first = Served::start(&[]);
    let app = first.json("app create game --dev");
    for port in 1..=50 {
        let beat = json!({"name": "a", "port": port, "players": port, "maxPlayers": 0});
        first.heartbeat(&app, &beat).unwrap();
    }
    let before = first.servers(&app, "sort=updatedAt");
    first.process.signal("TERM");
    assert!(first.process.wait().success());
    assert_eq!(Served::start_in(first.data.clone(), &[]).servers(&app, "sort=updatedAt"), before);
}

#[test]
fn a_folder_in_use_or_from_a_newer_version_is_refused_and_untouched() {
    let mut served = Served::start(&[]);
    served.json("app create game");
    let folder = served.data.path();
    assert!(failure(&mut serve(folder)).contains("is in use by another musterlist"));
    assert_eq!(served.json("app list")[0]["name"], "game");
    served.process.kill();

    // SQLite keeps `user_version` at byte 60 of its file.
    let mut database = fs::read(folder.join("catalog.sqlite")).unwrap();
    database[60..64].copy_from_slice(&99_u32.to_be_bytes());
    fs::write(folder.join("catalog.sqlite"), database).unwrap();
    let before = contents(folder);
    assert!(failure(&mut serve(folder)).contains("newer musterlist (storage format 99)"));
    assert!(contents(folder) == before);
}

#[test]
fn unsafe_or_mistyped_settings_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |flags: &[&str]| failure(serve(folder.path()).args(flags));
    assert!(refusal(&["--listen", "192.0.2.1:80"]).contains("--plain-http"));
    assert!(refusal(&["--admin-listen", "192.0.2.1:80"]).contains("--plain-http"));
    assert!(refusal(&["--rate-limt", "5"]).contains("--rate-limt"));
    assert!(refusal(&["--server-ttl", "soon"]).contains("'soon' for '--server-ttl"));
    let variable = failure(serve(folder.path()).env("MUSTERLIST_RATE_LIMIT", "x"));
    assert!(variable.contains("'x' for 'MUSTERLIST_RATE_LIMIT'"), "{variable}");
    assert!(refusal(&["--trusted-proxy", "10.0.0.0/40"]).contains("10.0.0.0/40"));
    assert!(failure(serve(folder.path()).env("MUSTERLIST_ADMIN_TOKEN", "short")).contains("32"));
    assert_eq!(contents(folder.path()).len(), 0);
    Served::start(&["--server-ttl", "69"]).process.line_with("under 70 s");
}

#[test]
fn a_config_file_ranks_below_the_environment_and_flags() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("musterlist.toml");
    let text = "\u{feff}listen = \"127.0.0.1:0\"\r\n\r\nData = 'state'\r\nserver_ttl = 100\r\n\
                trusted-proxy = ['10.0.0.0/8', '::1']\r\nplain-http = true\r\n";
    fs::write(&file, text).unwrap();
    let life = |variables: &[(&str, &str)], flags: &[&str]| {
        let mut command = musterlist();
        command.arg("serve").arg("--config").arg(&file).args(flags).envs(variables.iter().copied());
        let process = Process::spawn(&mut command);
        let (url, data) = (listening_url(&process), folder.path().join("state"));
        let name = format!("game{}{}", variables.len(), flags.len());
        let create = ["app", "create", &name, "--dev", "--json", "--url", &url, "--data"];
        let app = serde_json::from_str(&output(musterlist().args(create).arg(data))).unwrap();
        let served = Served { process, url, data: tempfile::tempdir().unwrap().into() };
        let beat = json!({"name": "a", "port": 1, "players": 0, "maxPlayers": 0});
        served.heartbeat(&app, &beat).unwrap()["expiresIn"].clone()
    };
    assert_eq!(life(&[], &[]), 100);
    assert_eq!(life(&[("MUSTERLIST_SERVER_TTL", "200")], &[]), 200);
    assert_eq!(life(&[("MUSTERLIST_SERVER_TTL", "200")], &["--server-ttl", "300"]), 300);

    for (text, cause) in [
        ("\nrate-limt = 5", "line 2: unknown key rate-limt"),
        ("rate-limit = 'many'", "line 1: rate-limit: invalid digit found in string (found 'many')"),
        ("rate-limit = -1", "line 1: rate-limit: -1 is not in 0..=4294967295"),
        ("plain-http = 'perhaps'", "line 1: plain-http must be true or false"),
        ("listen = ['a', 'b']", "line 1: listen takes one value"),
        ("rate_limit = 1\nrate-limit = 2", "given twice"),
        ("listen = 127.0.0.1:80", "line 1"),
    ] {
        fs::write(&file, text).unwrap();
        let message = failure(serve(folder.path()).arg("--config").arg(&file));
        assert!(message.contains(cause), "{message}");
    }
}

#[cfg(unix)]
#[test]
fn the_first_start_makes_a_private_token_and_says_what_to_paste() {
    use std::os::unix::fs::PermissionsExt;
    let served = Served::start(&[]);
    let mode = fs::metadata(served.data.path().join("admin-token")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let paste = served.process.line_with("app create");
    let created = output(std::process::Command::new("sh").args(["-c", &paste]));
    assert!(created.contains(&format!("list URL         {}/v1/apps/dscp_", served.url)));
}
