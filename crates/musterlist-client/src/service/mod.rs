//! Blocking requests to one service.

mod dial;
mod known_hosts;
mod latency;
mod routes;
mod transport;

use std::io::{self, Read};
use std::net::IpAddr;
use std::time::Duration;

use musterlist_api::{ErrorBody, Invalid};
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::http::{Request, Response, Uri, header};

use crate::Error;
use dial::Dialer;
pub use routes::Crawl;

/// Counted after decompression. The largest possible page of the list has about 2 MB.
const LARGEST_ANSWER: u64 = 32 << 20;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Where a list service is, and how far to trust the way there. Clones share their connections.
///
/// Its methods wait on the network, so they are for tools and worker threads, not for a game's loop.
/// It follows no redirects and uses no proxy, since a server is listed where its requests come from.
#[derive(Clone, Debug)]
pub struct Service {
    url: String,
    protected: bool,
    keeps_connections: bool,
    dialer: Dialer,
    agent: Agent,
}

impl Service {
    /// The service at `url`, such as `https://list.example.com`. Nothing is sent yet.
    pub fn new(url: &str) -> Result<Self, Error> {
        let rule = "must look like https://list.example.com, with no user name, query or fragment";
        let invalid = || Invalid::new("the service's URL", rule);
        let url = url.trim().trim_end_matches('/');
        let uri: Uri = url.parse().map_err(|_| invalid())?;
        let host = dial::host_of(&uri).filter(|_| !url.contains(['@', '?', '#']));
        let host = host.ok_or_else(invalid)?;
        let protected = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => ip_of(host).is_some_and(|ip| ip.is_loopback()),
            _ => return Err(invalid().into()),
        };
        let dialer = Dialer::new();
        Ok(Self {
            url: url.to_owned(),
            protected,
            keeps_connections: true,
            agent: transport::agent(&dialer),
            dialer,
        })
    }

    /// Allows tokens and keys to travel over plain HTTP beyond this machine.
    #[must_use]
    pub fn allow_plain_http(self) -> Self {
        Self { protected: true, ..self }
    }

    /// Trusts the private certificate authorities in `pem`, beside the public ones.
    pub fn trust_ca(self, pem: &[u8]) -> Result<Self, Error> {
        let dialer = self.dialer.clone().trusting(pem)?;
        Ok(self.dialing_with(dialer))
    }

    /// Makes requests leave from `address`, which is where the service then lists a server.
    ///
    /// `0.0.0.0` is any IPv4 address. `::` is IPv6 if there is a route, and otherwise IPv4. Without
    /// this call it is the other way round.
    #[must_use]
    pub fn leaving_from(self, address: IpAddr) -> Self {
        let dialer = self.dialer.clone().leaving_from(address);
        self.dialing_with(dialer)
    }

    /// For requests that are far apart, between which a connection would only take up a place on
    /// both sides.
    pub(crate) fn closing_each_connection(self) -> Self {
        Self { keeps_connections: false, ..self }
    }

    fn dialing_with(self, dialer: Dialer) -> Self {
        Self { agent: transport::agent(&dialer), dialer, ..self }
    }

    /// The base URL, with no slash at its end.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The service's address, if its URL gives one or says `localhost`.
    pub fn host_ip(&self) -> Option<IpAddr> {
        ip_of(dial::host_of(&self.url.parse().ok()?)?)
    }

    /// Whether tokens and keys may travel to the service.
    pub fn is_protected(&self) -> bool {
        self.protected
    }

    /// Fails if the way to the service is not fit for tokens and keys.
    pub fn require_protection(&self) -> Result<(), Error> {
        if self.protected { Ok(()) } else { Err(Error::PlainHttp { url: self.url.clone() }) }
    }

    /// Sends one request and reads its JSON answer. `path` starts with a slash and is already
    /// percent-encoded; `body` is JSON.
    pub fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        token: Option<&str>,
        body: Option<&[u8]>,
    ) -> Result<T, Error> {
        let answer = self.exchange(method, path, token, body)?;
        serde_json::from_slice(&answer).map_err(|error| self.unexpected(error))
    }

    fn exchange(
        &self,
        method: &str,
        path: &str,
        token: Option<&str>,
        body: Option<&[u8]>,
    ) -> Result<Vec<u8>, Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !self.keeps_connections {
            request = request.header(header::CONNECTION, "close");
        }
        if let Some(token) = token {
            self.require_protection()?;
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", bearer(token)?));
        }
        let malformed = |error| Invalid::new("the request", format_args!("is malformed: {error}"));
        let sent = match body {
            Some(body) => {
                let request = request.header(header::CONTENT_TYPE, "application/json");
                self.agent.run(request.body(body).map_err(malformed)?)
            }
            None => self.agent.run(request.body(()).map_err(malformed)?),
        };
        let mut response = sent.map_err(|error| self.failure(error))?;
        let mut answer = Vec::new();
        let mut reader = response.body_mut().as_reader().take(LARGEST_ANSWER + 1);
        reader.read_to_end(&mut answer).map_err(|error| self.failure(error.into()))?;
        if answer.len() as u64 > LARGEST_ANSWER {
            return Err(self.unexpected("an answer of over 32 MiB"));
        }
        if response.status().is_success() { Ok(answer) } else { Err(refusal(&response, &answer)) }
    }

    pub(crate) fn unexpected(&self, cause: impl ToString) -> Error {
        Error::Unexpected { url: self.url.clone(), cause: cause.to_string() }
    }

    fn failure(&self, error: ureq::Error) -> Error {
        let error = match error {
            ureq::Error::Io(error) => error,
            ureq::Error::Timeout(ureq::Timeout::Resolve) | ureq::Error::HostNotFound => {
                io::Error::other("its name does not resolve")
            }
            ureq::Error::Timeout(_) => io::ErrorKind::TimedOut.into(),
            other => return self.unexpected(other),
        };
        dial::explain(&self.url, &error)
    }
}

/// `token` without the white space that files and clipboards add.
pub(crate) fn bearer(token: &str) -> Result<&str, Invalid> {
    let token = token.trim();
    if token.is_empty() || !token.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return Err(Invalid::new("the token", "must be one line of ASCII: copy it again"));
    }
    Ok(token)
}

fn ip_of(host: &str) -> Option<IpAddr> {
    let host = if host.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { host };
    host.parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

fn refusal<B>(response: &Response<B>, answer: &[u8]) -> Error {
    let text_of = |name| response.headers().get(name)?.to_str().ok();
    let status = response.status();
    let body = serde_json::from_slice(answer).unwrap_or_else(|_| {
        let message = match text_of(header::LOCATION) {
            Some(target) => format!("the service redirects to {target}: use its base URL instead"),
            None if status.is_server_error() => "the service is down behind its proxy".to_owned(),
            None => "something other than the service refused the request: check the URL".into(),
        };
        ErrorBody { error: true, message, reason: None, limit: None }
    });
    let retry_after = text_of(header::RETRY_AFTER)
        .and_then(|seconds| seconds.trim().parse().ok())
        .map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER));
    Error::Refused { status: status.as_u16(), body: Box::new(body), retry_after }
}
