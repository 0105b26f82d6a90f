//! HTTPS requests to the authority, on behalf of instant-acme.
//!
//! Its own client has no timeout and no bound on an answer, and its errors leave out
//! `Retry-After`. It also panics on two kinds of answer, which are stopped here.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use hyper::header::{HeaderValue, RETRY_AFTER};
use hyper::{Method, Request, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;

use crate::start_error::StartError;
use crate::tls::certificate::parse_certificates;
use crate::tls::provider::provider;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The largest honest answer is a chain of a few kilobytes.
const MAX_ANSWER_BYTES: usize = 1 << 20;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Clones share the last `Retry-After`.
#[derive(Clone)]
pub(super) struct Transport {
    client: Client<HttpsConnector<HttpConnector>, BodyWrapper<Bytes>>,
    retry_after: Arc<Mutex<Option<u64>>>,
}

impl Transport {
    /// Trusts the public roots, and those in the file `ca_cert`.
    pub(super) fn new(ca_cert: Option<&Path>) -> Result<Self, StartError> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("aws-lc-rs supports the default versions")
            .with_root_certificates(roots(ca_cert)?)
            .with_no_client_auth();
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(config).https_only().enable_http1();
        // Hours pass between attempts, and a connection that is kept so long is found dead.
        let client = Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(0)
            .build(connector.build());
        Ok(Self { client, retry_after: Arc::default() })
    }

    /// The seconds that the authority asked us to wait, if its last answer was such a refusal.
    pub(super) fn retry_after(&self) -> Option<u64> {
        *self.retry_after.lock()
    }

    async fn send(&self, request: Request<BodyWrapper<Bytes>>) -> Result<BytesResponse, BoxError> {
        *self.retry_after.lock() = None;
        let is_get = request.method() == Method::GET;
        let (mut parts, body) = self.client.request(request).await?.into_parts();

        // instant-acme adds this header to the date, and would panic if the sum overflowed.
        let header = parts.headers.remove(RETRY_AFTER);
        let retry_after = header.and_then(|value| parse_retry_after(&value, SystemTime::now()));
        if let Some(seconds) = retry_after {
            parts.headers.insert(RETRY_AFTER, seconds.into());
        }
        if !parts.status.is_success() {
            *self.retry_after.lock() = retry_after.map(u64::from);
        }

        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        // instant-acme would report a proxy's error page, or any refusal of the directory, as a
        // fault in the JSON. A refused POST is left to it, as it mends a bad nonce by itself.
        if !parts.status.is_success() && (is_get || !json.is_object()) {
            let detail = json["detail"].as_str().unwrap_or("no reason given");
            return Err(format!("the authority answered {}: {detail}", parts.status).into());
        }
        // The directory is fetched by GET. instant-acme takes its `newNonce` on trust, and would
        // panic if that were no URL.
        if is_get && !json.is_object() {
            return Err("the authority's answer is not a JSON object".into());
        }
        if json["newNonce"].as_str().is_some_and(|url| url.parse::<Uri>().is_err()) {
            return Err("the directory's newNonce is not a URL".into());
        }
        Ok(BytesResponse { parts, body: Box::new(body) })
    }
}

impl HttpClient for Transport {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> BoxFuture<'static, Result<BytesResponse, Error>> {
        let transport = self.clone();
        async move {
            match tokio::time::timeout(REQUEST_TIMEOUT, transport.send(request)).await {
                Ok(answer) => answer.map_err(Error::Other),
                Err(_) => Err(Error::Other("the authority did not answer in time".into())),
            }
        }
        .boxed()
    }
}

fn roots(ca_cert: Option<&Path>) -> Result<RootCertStore, StartError> {
    let mut roots = RootCertStore::from_iter(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    if let Some(path) = ca_cert {
        let unusable = |cause: &dyn std::fmt::Display| {
            StartError::Tls(format!("cannot use --acme-ca-cert {}: {cause}", path.display()))
        };
        let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
        for root in parse_certificates(&pem).map_err(|cause| unusable(&cause))? {
            roots.add(root).map_err(|error| unusable(&error))?;
        }
    }
    Ok(roots)
}

/// The header is a number of seconds or a date.
fn parse_retry_after(value: &HeaderValue, now: SystemTime) -> Option<u32> {
    let text = value.to_str().ok()?.trim();
    let seconds = match text.parse::<u64>() {
        Ok(seconds) => seconds,
        Err(_) => {
            let date = httpdate::parse_http_date(text).ok()?;
            date.duration_since(now).unwrap_or_default().as_secs()
        }
    };
    Some(seconds.try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Fri, 01 Jan 2027 00:00:00 GMT").unwrap();
        for (text, expected) in [
            ("120", Some(120)),
            ("18446744073709551615", Some(u32::MAX)),
            ("Fri, 01 Jan 2027 01:00:00 GMT", Some(3600)),
            ("Thu, 31 Dec 2026 00:00:00 GMT", Some(0)),
            ("-1", None),
            ("", None),
        ] {
            assert_eq!(parse_retry_after(&HeaderValue::from_static(text), now), expected, "{text}");
        }
    }
}
