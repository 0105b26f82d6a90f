//! What routes read from a request: who sent it, its token, its path and its body.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Once};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Uri, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use musterlist_api::Invalid;
use serde::de::DeserializeOwned;

use super::connections::Connection;
use crate::refusal::Refusal;
use crate::settings::Settings;

const BODY_TIME: Duration = Duration::from_secs(10);
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Who a request is from.
#[derive(Clone)]
pub(super) struct Caller {
    /// The TCP peer or, behind a trusted proxy, the proxy's client.
    pub(super) source: IpAddr,
    pub(super) connection: Arc<Connection>,
}

impl Caller {
    pub(super) fn new(
        connection: Arc<Connection>,
        headers: &HeaderMap,
        settings: &Settings,
    ) -> Self {
        let peer = connection.peer;
        if !connection.is_proxy && headers.contains_key(FORWARDED_FOR) {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!(
                    "ignoring X-Forwarded-For from {peer}, which is not trusted; if that is your \
                     proxy, start with --trusted-proxy {peer}"
                );
            });
        }
        Self { source: source(peer, headers, settings), connection }
    }
}

/// Walks back from `peer` for as long as each hop is trusted to name the one before it. An entry
/// that is no address ends the walk, since what stands to its left is anyone's word.
fn source(peer: IpAddr, headers: &HeaderMap, settings: &Settings) -> IpAddr {
    if !settings.trusts(peer) {
        return peer;
    }
    let lines = headers.get_all(FORWARDED_FOR).into_iter().rev();
    let entries = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
    let mut source = peer;
    for hop in entries.map_while(hop) {
        source = hop;
        if !settings.trusts(hop) {
            break;
        }
    }
    source
}

fn hop(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?.trim();
    let with_port = || entry.parse::<SocketAddr>().ok().map(|address| address.ip());
    entry.parse().ok().or_else(with_port).map(|ip: IpAddr| ip.to_canonical())
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Ok(parts.extensions.remove().expect("every request is given its caller before routing"))
    }
}

/// The parameters in a route's path.
pub(super) struct Segments<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segments<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(segments)| Self(segments))
            .map_err(|_| Refusal::NotFound("nothing has that name, which is not UTF-8".into()))
    }
}

/// The first query parameter called `name`.
pub(super) fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut parameters = form_urlencoded::parse(uri.query()?.as_bytes());
    parameters.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// The bearer token, or nothing.
pub(super) fn token(headers: &HeaderMap) -> &[u8] {
    let value = headers.get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    match value.split_at_checked("Bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => token.trim_ascii(),
        _ => &[],
    }
}

/// The whole body, if it is at most `limit` bytes and comes in time.
pub(super) async fn read(body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let rule = match tokio::time::timeout(BODY_TIME, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => return Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            format!("must be at most {} KiB", limit / 1024)
        }
        Ok(Err(_)) => "was cut short".to_owned(),
        Err(_) => format!("must arrive within {} s", BODY_TIME.as_secs()),
    };
    Err(Invalid::new("the body", rule).into())
}

#[test]
fn the_source_is_the_last_hop_that_is_not_a_trusted_proxy() {
    let mut settings = Settings::new("".into());
    settings.trusted_proxies = vec!["10.0.0.0/8".parse().unwrap()];
    let cases: [(&str, &[&str], &str); 9] = [
        ("192.0.2.1", &["192.0.2.9"], "192.0.2.1"),
        ("10.0.0.1", &[], "10.0.0.1"),
        ("10.0.0.1", &["192.0.2.66, 192.0.2.9"], "192.0.2.9"),
        ("10.0.0.1", &["192.0.2.66", "192.0.2.9,10.0.0.2"], "192.0.2.9"),
        ("10.0.0.1", &["192.0.2.9", "10.0.0.3", "10.0.0.2"], "192.0.2.9"),
        ("10.0.0.1", &["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        ("10.0.0.1", &["192.0.2.66, unknown"], "10.0.0.1"),
        ("10.0.0.1", &["[2001:db8::1]:4711"], "2001:db8::1"),
        ("10.0.0.1", &["?, ::ffff:192.0.2.9"], "192.0.2.9"),
    ];
    for (peer, lines, expected) in cases {
        let headers = lines.iter().map(|line| (FORWARDED_FOR, line.parse().unwrap())).collect();
        assert_eq!(source(peer.parse().unwrap(), &headers, &settings).to_string(), expected);
    }
}
