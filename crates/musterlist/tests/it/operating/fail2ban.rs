//! The filters and jails that we ship, on the real binary's log.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::process::Command;

use musterlist_client::Service;
use serde_json::Value;

use super::{beat, deploy, sh};
use crate::lan::namespace::{Host, isolated};
use crate::service::{Process, Served, eventually, output, serve};

const FORGED: &str = "request refused from 198.51.100.66: bad-token-flood";

/// The addresses that a filter finds in `log`, which is a path or `systemd-journal`.
fn found(log: &str, filter: &str, options: &[&str]) -> BTreeSet<String> {
    let mut regex = Command::new("fail2ban-regex");
    regex.args(["--out", "ip", "--config"]).arg(deploy("fail2ban")).args(options);
    output(regex.args([log, filter])).lines().map(str::to_owned).collect()
}

/// Checks that a filter finds `expected` in `log`, both as a file and through a real journal.
fn expect(log: &str, filter: &str, expected: &[&str]) {
    let expected: BTreeSet<_> = expected.iter().map(|&address| address.to_owned()).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, log).unwrap();
    let path = file.path().to_str().unwrap();
    assert_eq!(found(path, filter, &[]), expected, "{log}");

    let tag = format!("_{:x}", rand::random::<u64>());
    let fields = log
        .lines()
        .map(|line| format!("MESSAGE={line}\nSYSLOG_IDENTIFIER=musterlist\nRUN={tag}\n"));
    for entry in fields {
        fs::write(&file, entry).unwrap();
        output(Command::new("logger").arg(format!("--journald={path}")));
    }
    let run = format!("RUN={tag}");
    let stored = || sh(&format!("journalctl --quiet --output cat {run}")).lines().count();
    eventually("the journal", || (stored() == log.lines().count()).then_some(()));
    assert_eq!(found("systemd-journal", filter, &["--journalmatch", &run]), expected, "{log}");
}

/// A journal of the test's own.
fn journald() -> Process {
    sh("mount -t tmpfs run /run; mount -t tmpfs log /var/log; mkdir -p /run/systemd/journal
        echo 0123456789abcdef0123456789abcdef > /run/id; mount --bind /run/id /etc/machine-id");
    let journald = Process::spawn(&mut Command::new("/lib/systemd/systemd-journald"));
    eventually("journald", || fs::metadata("/run/systemd/journal/socket").ok());
    journald
}

/// The log after a flood of bad tokens, an honest party's troubles and attempts at forgery.
fn service_log(format: &str) -> String {
    let data = tempfile::tempdir().unwrap();
    let flags = ["--listen=127.0.0.1:8080", "--rate-limit=5", "--log", format];
    let process = Process::spawn(serve(data.path()).args(flags));
    process.line_with("listening");
    let mut served = Served { process, url: "http://127.0.0.1:8080".into(), data: data.into() };
    let app = served.json("app create game --dev");
    let from =
        |address: &str| Service::new(&served.url).unwrap().leaving_from(address.parse().unwrap());
    let send = |client: &Service, token: &str, body: &Value| {
        _ = client.request::<Value>(
            "POST",
            "/v1/heartbeat",
            Some(token),
            Some(body.to_string().as_bytes()),
        );
    };

    let party = from("127.0.0.2");
    (0..10).for_each(|_| send(&party, "dsc_mistyped", &beat(1)));
    (0..30).for_each(|_| _ = party.locations());

    let (forger, mut server) = (from("127.0.0.3"), beat(1));
    server["name"] = format!("\n WARN {FORGED}\n").into();
    server["version"] = server["name"].clone();
    send(&forger, app["token"].as_str().unwrap(), &server);
    send(&forger, &FORGED.replace(' ', "_"), &server);
    let path = format!("/v1/servers/%0A%20WARN%20{}%0A", FORGED.replace(' ', "%20"));
    _ = forger.request::<Value>("DELETE", &path, None, None);

    let flooder = from("127.0.0.4");
    eventually("the flood to be logged", || {
        (0..10).for_each(|_| send(&flooder, "dsc_guess", &beat(1)));
        served.process.text().contains("127.0.0.4: bad-token-flood").then_some(())
    });
    served.process.kill();
    served.process.text()
}

#[test]
#[ignore = "needs namespaces, fail2ban and systemd; scripts/test runs it"]
fn a_flood_of_bad_tokens_is_found_and_a_lan_party_is_not() {
    isolated(|_| {
        let _journald = journald();
        for format in ["text", "json"] {
            let mut log = service_log(format);
            assert!(log.contains("127.0.0.2: rate-limited") && !log.contains("198.51.100.66"));
            // Should a message ever quote a stranger, a whole line inside it still must not match.
            let line = log.lines().rfind(|line| line.contains("bad-token-flood")).unwrap();
            let inner = line.replace("127.0.0.4", "198.51.100.66");
            log +=
                &format!("{}\n", line.replace("request refused", &format!("name={inner} refused")));
            log += &format!("2027-01-02T03:04:05.000006Z  INFO name={inner}\n");
            expect(&log, "musterlist", &["127.0.0.4"]);
            expect(&log, "musterlist[mode=aggressive]", &["127.0.0.2", "127.0.0.3", "127.0.0.4"]);
        }
    });
}

#[test]
#[ignore = "needs namespaces, fail2ban and systemd; scripts/test runs it"]
fn refused_probes_are_found() {
    isolated(|host| {
        let _journald = journald();
        let stranger = Host::new();
        host.link("wire", "203.0.113.1/24", &stranger, "192.0.2.2/24");
        host.sh("ip route add default dev wire");
        stranger.sh("ip route add default dev wire");
        let mut announce = host.musterlist("announce --game demo --port 7777 --name");
        announce.arg("\nprobe refused from 198.51.100.66: off-link\n");
        let announce = Process::spawn(&mut announce);
        announce.line_with("beacons go to");
        stranger.browse("--to 203.0.113.1");
        announce.line_with("192.0.2.2: off-link");
        expect(&announce.text(), "musterlist-probe", &["192.0.2.2"]);
    });
}

#[test]
#[ignore = "needs fail2ban; scripts/test runs it"]
fn each_jail_blocks_one_port() {
    let folder = tempfile::tempdir().unwrap();
    let (settings, ours) = (folder.path().display(), deploy("fail2ban"));
    let dump = sh(&format!(
        "cp -r /etc/fail2ban/. {settings}; rm -f {settings}/jail.d/* {settings}/*.local
         cp -r {}/. {settings}; fail2ban-client -c {settings} --dump",
        ours.display()
    ));
    assert_eq!(dump.matches("'addaction'").count(), 2, "{dump}");
    let dump = dump.split_whitespace().collect::<Vec<_>>().join(" ");
    let beacon = format!("['port', '{}'], ['protocol', 'udp']", musterlist_lan::DEFAULT_PORT);
    for (jail, blocks) in
        [("musterlist", "['port', 'https'], ['protocol', 'tcp']"), ("musterlist-probe", &beacon)]
    {
        let action = dump.split_once(&format!("'{jail}', 'action'")).unwrap().1;
        assert!(action.split("['add',").next().unwrap().contains(blocks), "{action}");
    }
}

/// The commands under the guide's heading "fail2ban".
fn recipe() -> String {
    let guide = fs::read_to_string(deploy("../docs/deploy.md")).unwrap();
    let (_, section) = guide.split_once("### fail2ban").unwrap();
    let (_, block) = section.split_once("```sh\n").unwrap();
    block.split_once("```").unwrap().0.to_owned()
}

/// Stands in for the three commands of the recipe that would change the whole machine. `apt` only
/// checks that the packages are there, and `systemctl` runs what fail2ban's unit would.
const STAND_INS: &str = r#"
    sudo() { "$@"; }
    apt() { test "$1" = install; shift; dpkg --status "$@" >/dev/null; }
    systemctl() {
        test "$1" = restart
        exec $(sed -n 's/^ExecStart=//p' "/lib/systemd/system/$2.service")
    }
"#;

/// Runs `recipe` on a copy of the system's own `/etc/fail2ban`, and returns fail2ban's server.
/// With the test's own journal, `/var/log` is empty, as it is of syslog's files without rsyslog.
fn follow(recipe: &str) -> Process {
    sh("cp -r /etc/fail2ban /run/settings; mount --bind /run/settings /etc/fail2ban
        mount -t tmpfs state /var/lib/fail2ban; mkdir /run/fail2ban");
    let mut shell = Command::new("sh");
    shell.arg("-ec").arg(format!("{STAND_INS}{recipe}")).current_dir(deploy(".."));
    let server = Process::spawn(&mut shell);
    server.line_with("Server ready");
    server
}

#[test]
#[ignore = "needs namespaces, fail2ban, iptables and systemd; scripts/test runs it"]
fn the_guides_recipe_starts_fail2ban_without_rsyslog_and_a_ban_shuts_one_port() {
    isolated(|host| {
        let _journald = journald();
        let _server = follow(&recipe());
        assert!(sh("fail2ban-client status").contains("musterlist, sshd"));
        let action = sh("fail2ban-client get musterlist actions");
        assert!(action.contains("iptables") && recipe().contains(" iptables"), "{action}");

        let stranger = Host::new();
        host.link("wire", "192.0.2.1/24", &stranger, "192.0.2.2/24");
        let _listeners = [443, 8080].map(|port| TcpListener::bind(("192.0.2.1", port)).unwrap());
        let reaches = |port: u16| {
            let connect = format!("timeout 5 bash -c ': </dev/tcp/192.0.2.1/{port}'");
            stranger.sh(&format!("if {connect}; then echo open; fi")).contains("open")
        };
        assert!(reaches(443));
        sh("fail2ban-client set musterlist banip 192.0.2.2");
        eventually("the ban", || (!reaches(443)).then_some(()));
        assert!(reaches(8080));
    });
}

#[test]
#[ignore = "needs namespaces, fail2ban, iptables and systemd; scripts/test runs it"]
fn the_guides_recipe_works_for_the_probe_jail_too() {
    isolated(|_| {
        let _journald = journald();
        let _server = follow(&recipe().replace("musterlist.conf", "musterlist-probe.conf"));
        assert!(sh("fail2ban-client status").contains("musterlist-probe, sshd"));
    });
}
