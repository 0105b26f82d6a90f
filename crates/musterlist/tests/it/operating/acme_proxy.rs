//! A proxy in front of Pebble, which records requests and gives the answers that Pebble cannot.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::version::TLS13;
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use super::authority::Authority;
use super::pebble::{DIRECTORY_PORT, PROXIED_PORT};

type Handler = Arc<dyn Fn(&Request) -> Answer + Send + Sync>;

/// It serves until the test's process ends.
#[derive(Clone)]
pub(super) struct AcmeProxy {
    handler: Arc<Mutex<Handler>>,
    requests: Arc<Mutex<Vec<Request>>>,
    upstream: Arc<ClientConfig>,
}

impl AcmeProxy {
    pub(super) fn start(
        own: &Authority,
        handler: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (chain, key) = own.issue("localhost", 2999);
        let chain = vec![CertificateDer::from_pem_slice(chain.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(chain, key).unwrap());

        let listener = TcpListener::bind(("127.0.0.1", DIRECTORY_PORT)).unwrap();
        let proxy = Self {
            handler: Arc::new(Mutex::new(Arc::new(handler))),
            requests: Arc::default(),
            upstream: own.client_config(default_provider(), &TLS13),
        };
        let serving = proxy.clone();
        thread::spawn(move || {
            for socket in listener.incoming().map(Result::unwrap) {
                let tls = ServerConnection::new(config.clone()).unwrap();
                // Tests kill the service in the middle of its requests.
                _ = serving.serve(StreamOwned::new(tls, socket));
            }
        });
        proxy
    }

    pub(super) fn answer_with(&self, handler: impl Fn(&Request) -> Answer + Send + Sync + 'static) {
        *self.handler.lock().unwrap() = Arc::new(handler);
    }

    /// The requests so far whose path starts with `prefix`.
    pub(super) fn requests(&self, prefix: &str) -> Vec<Request> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|request| request.path.starts_with(prefix)).cloned().collect()
    }

    fn serve(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(&mut stream);
        let (line, headers) = read_head(&mut reader)?;
        let length = headers.iter().find_map(|header| {
            header.to_lowercase().strip_prefix("content-length: ")?.parse().ok()
        });
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let words: Vec<_> = line.split(' ').collect();
        let request = Request {
            method: words[0].to_owned(),
            path: words[1].to_owned(),
            headers,
            body: String::from_utf8(body).unwrap(),
            upstream: self.upstream.clone(),
        };
        self.requests.lock().unwrap().push(request.clone());

        let handler = self.handler.lock().unwrap().clone();
        let Answer { status, mut headers, body } = handler(&request);
        headers.retain(|header| !header.to_lowercase().starts_with("content-length:"));
        headers.push(format!("Content-Length: {}", body.len()));
        headers.push("Connection: close".to_owned());
        let headers = headers.join("\r\n");
        stream.write_all(format!("HTTP/1.1 {status} \r\n{headers}\r\n\r\n{body}").as_bytes())?;
        stream.flush()
    }
}

#[derive(Clone)]
pub(super) struct Request {
    method: String,
    pub(super) path: String,
    headers: Vec<String>,
    body: String,
    upstream: Arc<ClientConfig>,
}

impl Request {
    /// The `protected` or `payload` part of its signed body.
    pub(super) fn signed(&self, part: &str) -> Value {
        let body: Value = serde_json::from_str(&self.body).unwrap();
        let json = BASE64_URL_SAFE_NO_PAD.decode(body[part].as_str().unwrap()).unwrap();
        serde_json::from_slice(&json).unwrap()
    }

    /// Pebble's answer. Its URLs follow the `Host` header, so they lead back to the proxy.
    pub(super) fn forward(&self) -> Answer {
        let tls = ClientConnection::new(self.upstream.clone(), "localhost".try_into().unwrap());
        let socket = TcpStream::connect(("127.0.0.1", PROXIED_PORT)).unwrap();
        let mut stream = StreamOwned::new(tls.unwrap(), socket);
        // An answer in HTTP/1.0 is never chunked, and ends with the connection.
        let Self { method, path, headers, body, .. } = self;
        let request = format!("{method} {path} HTTP/1.0\r\n{}\r\n\r\n{body}", headers.join("\r\n"));
        stream.write_all(request.as_bytes()).unwrap();
        let mut reader = BufReader::new(stream);
        let (line, headers) = read_head(&mut reader).unwrap();
        let status = line.split(' ').nth(1).unwrap().parse().unwrap();
        Answer { status, headers, body: io::read_to_string(reader).unwrap() }
    }
}

#[derive(Clone)]
pub(super) struct Answer {
    status: u16,
    headers: Vec<String>,
    body: String,
}

impl Answer {
    pub(super) fn new(status: u16, body: &str) -> Self {
        Self { status, headers: Vec::new(), body: body.to_owned() }
    }

    pub(super) fn retry_after(mut self, seconds: u64) -> Self {
        self.headers.push(format!("Retry-After: {seconds}"));
        self
    }

    /// Sets one field of its JSON.
    pub(super) fn with_field(mut self, name: &str, value: impl Into<Value>) -> Self {
        let mut json: Value = serde_json::from_str(&self.body).unwrap();
        json[name] = value.into();
        self.body = json.to_string();
        self
    }
}

/// The first line of a request or an answer, and its headers.
fn read_head(reader: &mut impl BufRead) -> io::Result<(String, Vec<String>)> {
    let mut lines = reader.lines();
    let mut next_line = || lines.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
    let first = next_line()?;
    let mut headers = Vec::new();
    loop {
        match next_line()? {
            line if line.is_empty() => return Ok((first, headers)),
            header => headers.push(header),
        }
    }
}
