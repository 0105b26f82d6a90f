//! Signed player tokens, as Python's PyJWT mints them with keys that OpenSSL has made.

use std::fs;
use std::process::Command;

use musterlist_client::Error;
use serde_json::{Value, json};

use super::sh;
use crate::service::{Served, failure, output};

/// Prints a token for each case, after the reason for which it must be refused.
const MINT: &str = r#"
import sys, time, jwt
now, (app, ours, other) = int(time.time()), [sys.argv[1], *(open(path).read() for path in sys.argv[2:])]
def case(reason, key=ours, algorithm="ES256", headers=None, **changes):
    claims = {"aud": app, "sub": "steam:765@a.b-c_d", "iat": now, "exp": now + 600} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    print(reason, jwt.encode(claims, key, algorithm, headers))
case("ok")
case("ok", headers={"kid": "login"})
case("ok", aud=["other", app], iat=now + 30.5, exp=now + 7 * 86400)
case("ok", iat=now - 600, exp=now - 5, name="Åsa")
case("malformed_token", headers={"crit": ["b64"]})
case("unsupported_alg", key=None, algorithm="none")
case("unsupported_alg", key="k" * 64, algorithm="HS512")
case("unknown_kid", headers={"kid": "old"})
case("bad_signature", key=other)
case("bad_signature", key="k" * 64, algorithm="HS256", sub="anon:1")
for claim in ["aud", "sub", "iat", "exp"]:
    case("missing_claim", **{claim: None})
for sub in ["", "anon:1", "a b", "a" * 129, 7]:
    case("invalid_sub", sub=sub)
case("invalid_claims", exp="soon")
case("invalid_claims", aud=7)
case("audience_mismatch", aud="dscp_other")
case("token_expired", iat=now - 600, exp=now - 61)
case("token_not_yet_valid", iat=now + 300)
case("token_not_yet_valid", nbf=now + 300)
case("lifetime_too_long", exp=now + 7 * 86400 + 1)
"#;

#[test]
#[ignore = "needs openssl and PyJWT; scripts/test runs it"]
fn a_studios_tokens_pass_and_each_bad_one_has_its_reason() {
    let (served, folder) = (Served::start(&[]), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name).display().to_string();
    for (name, curve) in [("ours", "P-256"), ("other", "P-256"), ("large", "P-384")] {
        let key = path(name);
        sh(&format!(
            "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:{curve} -out {key}
                     openssl pkey -in {key} -pubout -out {key}.pem"
        ));
    }
    let app = served.json("app create game --dev --player-tokens both");
    served
        .heartbeat(
            &app,
            &json!({"serverId": "a", "name": "a", "port": 1, "players": 0, "maxPlayers": 8}),
        )
        .unwrap();
    let id = app["publicId"].as_str().unwrap();
    let minted =
        output(Command::new("python3").args(["-c", MINT, id, &path("ours"), &path("other")]));
    let cases: Vec<(&str, &str)> =
        minted.lines().map(|line| line.split_once(' ').unwrap()).collect();
    let outcome = |token: &str| -> (u16, String) {
        let body = json!({"reservationId": "r", "ttlSeconds": 300});
        match served.request(
            "POST",
            &format!("/v1/apps/{id}/servers/a/reservations"),
            Some(token),
            Some(&body),
        ) {
            Ok(held) => {
                assert!(
                    held["ownerPlayerId"] == "steam:765@a.b-c_d"
                        && held["expiresIn"].as_u64() > Some(60)
                );
                (200, "ok".into())
            }
            Err(Error::Refused { status, body, .. }) => (status, body.reason.unwrap()),
            Err(other) => panic!("{other}"),
        }
    };
    let good = cases[0].1;
    assert_eq!(outcome(good), (401, "no_signing_keys".into()));

    let add =
        |name: &str| served.command(["player-key", "add", "game", &path(name), "--kid", "login"]);
    assert!(failure(&mut add("ours")).contains("private key"));
    assert!(failure(&mut add("large.pem")).contains("P-256"));
    let from_notepad = format!(
        "\u{feff}{}\r\n",
        fs::read_to_string(path("ours.pem")).unwrap().replace('\n', "\r\n")
    );
    fs::write(path("notepad.pem"), from_notepad).unwrap();
    output(&mut add("notepad.pem"));
    assert!(failure(&mut add("other.pem")).contains("remove it first"));
    assert_eq!(
        served.json("player-key list game")[0]["pem"],
        Value::from(fs::read_to_string(path("ours.pem")).unwrap())
    );

    for &(reason, token) in &cases {
        assert_eq!(
            outcome(token),
            (if reason == "ok" { 200 } else { 401 }, reason.into()),
            "{token}"
        );
    }
    let unsigned = good.rsplit_once('.').unwrap().0;
    assert_eq!(outcome(unsigned), (401, "malformed_token".into()));
    assert_eq!(outcome(&format!("{unsigned}.")), (401, "bad_signature".into()));

    served.json("player-key remove game login");
    assert_eq!(outcome(good), (401, "no_signing_keys".into()));
    served.json("app set game --player-tokens anonymous");
    assert_eq!(outcome(good), (403, "signed_tokens_disabled".into()));
}
