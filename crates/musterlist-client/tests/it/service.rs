use std::sync::Arc;
use std::thread;
use std::time::Duration;

use musterlist_client::{Error, Query, Service};
use serde_json::Value;

use crate::fake::{Fake, Request};

fn ask(service: &Service, serve: impl FnOnce()) -> Result<Value, Error> {
    thread::scope(|scope| {
        let asking = scope.spawn(|| service.request("GET", "/", Some("dsc_x\r\n"), None));
        serve();
        asking.join().unwrap()
    })
}

#[test]
fn only_tls_and_loopback_are_fit_for_tokens() {
    let is_fit = |url| Service::new(url).unwrap().require_protection().is_ok();
    for url in
        ["https://example.com", "HTTP://LocalHost:1/", "http://127.9.9.9", "http://[::1]:1/list"]
    {
        assert!(is_fit(url), "{url}");
    }
    for url in ["http://192.0.2.1", "http://localhost.example.com", "http://127.0.0.1.example.com"]
    {
        assert!(!is_fit(url), "{url}");
        assert!(Service::new(url).unwrap().allow_plain_http().require_protection().is_ok());
    }
    for url in
        ["", "example.com", "ws://example.com", "http://localhost@example.com", "https://a/?b"]
    {
        assert!(matches!(Service::new(url), Err(Error::Invalid(_))), "{url}");
    }
}

#[test]
fn redirects_proxies_and_strangers_are_named() {
    let (fake, elsewhere) = (Fake::new(), Fake::new());
    let moved = format!("307 Moved\r\nLocation: {}", elsewhere.service.url());
    for (status, body, cause) in [
        (moved.as_str(), String::new(), "redirects to"),
        ("502 Bad Gateway", "<html>".into(), "down behind its proxy"),
        ("200 OK", "<html>".into(), "did not answer like a musterlist service"),
        ("200 OK", " ".repeat(33 << 20), "over 32 MiB"),
    ] {
        let error = ask(&fake.service, || fake.next().answer(status, body)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(elsewhere.stays_quiet());

    let busy =
        || fake.next().answer("429 Busy\r\nRetry-After: 7", r#"{"error":true,"message":"slow"}"#);
    let error = ask(&fake.service, busy).unwrap_err();
    assert_eq!(error.retry_after(), Some(Duration::from_secs(7)));
    assert_eq!(error.to_string(), "slow (HTTP 429)");
}

#[test]
#[allow(deprecated, reason = "the library's own provider")]
fn a_private_authority_counts_once_it_is_trusted_and_only_for_its_names() {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(
        vec![identity.cert.der().clone()],
        rustls::pki_types::PrivatePkcs8KeyDer::from(identity.key_pair.serialize_der()).into(),
    )
    .map(Arc::new)
    .unwrap();
    let fake = Fake::new();
    let serve = || {
        let tls = rustls::ServerConnection::new(config.clone()).unwrap();
        if let Some(request) = Request::read(rustls::StreamOwned::new(tls, fake.accept())) {
            request.answer("200 OK", 7);
        }
    };
    let pem = format!("\u{feff}{}", identity.cert.pem().replace('\n', "\r\n"));
    let by_address = fake.service.url().replace("http:", "https:");
    let by_name = Service::new(&by_address.replace("127.0.0.1", "localhost")).unwrap();

    assert!(ask(&by_name, serve).unwrap_err().to_string().contains("--ca-cert"));
    assert!(by_name.clone().trust_ca(b"not PEM").is_err());
    assert_eq!(ask(&by_name.trust_ca(pem.as_bytes()).unwrap(), serve).unwrap(), 7);
    let misnamed = Service::new(&by_address).unwrap().trust_ca(pem.as_bytes()).unwrap();
    assert!(matches!(ask(&misnamed, serve), Err(Error::Tls { .. })));
}

#[test]
fn a_crawl_waits_out_the_rate_limit_and_does_not_go_in_circles() {
    let fake = Fake::new();
    thread::scope(|scope| {
        let crawl = scope.spawn(|| Vec::from_iter(fake.service.crawl("a/b", &Query::new())));
        fake.next().page(&["a", "b"], 9);
        fake.next().answer("429 Busy\r\nRetry-After: 1", "");
        let again = fake.next();
        assert_eq!(
            again.line,
            "GET /v1/apps/a%2Fb/servers?limit=500&sort=serverId&after=b HTTP/1.1"
        );
        again.page(&["a", "b"], 9);
        assert!(matches!(crawl.join().unwrap()[..], [Ok(_), Ok(_), Err(Error::Unexpected { .. })]));
    });
}
