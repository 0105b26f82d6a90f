//! The mode `websocket`, on a real WebSocket server behind a real nginx.

use std::process::Command;

use serde_json::{Value, json};

use super::authority::Authority;
use super::{name_loopback, nginx, sh};
use crate::lan::namespace::isolated;
use crate::service::{Process, Served, eventually, listening_url, serve};

const GAME: &str = "
from websockets.sync.server import serve
with serve(lambda socket: list(socket), '127.0.0.1', 9000) as server:
    print('ready', flush=True)
    server.serve_forever()";
const SITE: &str = "server {
    listen 80; listen 443 ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /game {
        proxy_pass http://127.0.0.1:9000; proxy_http_version 1.1;
        proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
    }
}";

#[test]
#[ignore = "needs namespaces, nginx and Python's websockets; scripts/test runs it"]
fn a_game_passes_behind_nginx_and_nginx_alone_does_not() {
    isolated(|_| {
        let authority = Authority::new();
        name_loopback(authority.folder.path());
        sh("ip address add 10.0.0.7 dev lo");
        authority.install(authority.issue("list.example.test", 2999));
        let _nginx = nginx::start(authority.folder.path(), SITE);
        let mut game = Process::spawn(Command::new("python3").args(["-c", GAME]));
        game.line_with("ready");

        let data = tempfile::tempdir().unwrap();
        let process =
            Process::spawn(serve(data.path()).env("SSL_CERT_FILE", authority.path("ca.pem")));
        let served = Served { url: listening_url(&process), process, data: data.into() };
        let open =
            served.json("app create open --open --allow-private --verify udp-echo,websocket");
        let closed = served.json("app create closed --allow-private --verify websocket");
        let body = |ip: &str, url: &str| json!({"name": "a", "ip": ip, "port": 443, "players": 0, "maxPlayers": 8, "verify": "websocket", "url": url});
        let check = |ip: &str, url: &str| -> Value {
            let (token, body) = (closed["token"].as_str(), body(ip, url));
            served.request("POST", "/v1/heartbeat/check", token, Some(&body)).unwrap()["lastProbeError"].clone()
        };

        let url = "wss://list.example.test/game";
        served.heartbeat(&open, &body("127.0.0.1", url)).unwrap();
        assert_eq!(eventually("the row", || served.servers(&open, "").pop())["url"], url);
        assert_eq!(check("10.0.0.7", "ws://10.0.0.7/game"), Value::Null);
        std::thread::scope(|scope| {
            for (ip, url, cause) in [
                ("10.0.0.7", url, "does not resolve to 10.0.0.7"),
                ("10.0.0.7", "ws://127.0.0.1/game", "does not resolve to 10.0.0.7"),
                ("127.0.0.1", "wss://localhost/game", "certificate"),
                ("127.0.0.1", "ws://list.example.test/elsewhere", "no WebSocket upgrade"),
                ("127.0.0.1", "ws://list.example.test:81/game", "nothing listens"),
            ] {
                scope.spawn(move || {
                    let error = check(ip, url);
                    assert!(
                        error.as_str().is_some_and(|error| error.contains(cause)),
                        "{url}: {error}"
                    );
                });
            }
        });

        game.kill();
        let error = check("127.0.0.1", url);
        assert!(
            error.as_str().is_some_and(|error| error.contains("no WebSocket upgrade")),
            "{error}"
        );
    });
}
