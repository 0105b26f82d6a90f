//! What a TLS handshake with the service agrees on.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection, HandshakeKind, NamedGroup, StreamOwned};

use super::authority::Authority;
use crate::service::{Process, listening_url, serve};

/// A service with a certificate for 127.0.0.1, and its address.
fn start(authority: &Authority) -> (Process, String) {
    let tls = authority.install(authority.issue("127.0.0.1", 2999));
    let mut serve = serve(&authority.path("data"));
    let process = Process::spawn(serve.args(tls).arg("--admin-listen=127.0.0.1:0"));
    let address = listening_url(&process).replace("https://", "");
    (process, address)
}

/// The connection after a whole request, by which time its session tickets have arrived.
fn request(address: &str, config: &Arc<ClientConfig>) -> ClientConnection {
    let tls = ClientConnection::new(config.clone(), "127.0.0.1".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(tls, TcpStream::connect(address).unwrap());
    stream.write_all(b"GET /health HTTP/1.1\r\nHost: list\r\n\r\n").unwrap();
    let mut start = [0; 9];
    stream.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 ");
    stream.conn
}

#[test]
fn the_key_exchange_is_post_quantum_unless_the_client_lacks_it() {
    let authority = Authority::new();
    let (_service, address) = start(&authority);
    let agreed = |provider: CryptoProvider| {
        let connection = request(&address, &authority.client_config(provider, &TLS13));
        assert_eq!(connection.handshake_kind(), Some(HandshakeKind::Full), "a second hello");
        connection.negotiated_key_exchange_group().unwrap().name()
    };
    assert_eq!(agreed(aws_lc_rs::default_provider()), NamedGroup::X25519MLKEM768);
    for group in [aws_lc_rs::kx_group::X25519, aws_lc_rs::kx_group::SECP256R1] {
        let classical = CryptoProvider { kx_groups: vec![group], ..aws_lc_rs::default_provider() };
        assert_eq!(agreed(classical), group.name());
    }
}

#[test]
fn a_session_is_resumed_after_more_clients_than_a_cache_would_hold() {
    let authority = Authority::new();
    let (_service, address) = start(&authority);
    for version in [&TLS13, &TLS12] {
        let new_client = || authority.client_config(aws_lc_rs::default_provider(), version);
        let client = new_client();
        assert_eq!(request(&address, &client).handshake_kind(), Some(HandshakeKind::Full));
        // Without tickets rustls would resume too, from a cache of its last 256 sessions.
        for _ in 0..500 {
            request(&address, &new_client());
        }
        assert_eq!(request(&address, &client).handshake_kind(), Some(HandshakeKind::Resumed));
    }
}

#[test]
fn replayed_hellos_use_up_their_senders_time_and_nobody_elses() {
    let authority = Authority::new();
    let tls = authority.install(authority.issue("127.0.0.1", 2999));
    let mut serve = serve(&authority.path("data"));
    let service =
        Process::spawn(serve.args(tls).args(["--admin-listen=127.0.0.1:0", "--rate-limit=120"]));
    let url = listening_url(&service);
    let config = authority.client_config(aws_lc_rs::default_provider(), &TLS13);
    let mut hello = Vec::new();
    let mut client = ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap();
    client.write_tls(&mut hello).unwrap();
    let is_answered = |_: &u32| {
        let mut stream = TcpStream::connect(url.replace("https://", "")).unwrap();
        stream.write_all(&hello).and_then(|()| stream.read_exact(&mut [0; 5])).is_ok()
    };
    let answered = (0..20_000).take_while(is_answered).count();
    assert!((20..20_000).contains(&answered), "{answered}");
    let mut other = super::curl();
    other.args(["--interface", "127.0.0.2", "--fail", "--cacert"]).arg(authority.path("ca.pem"));
    crate::service::output(other.arg(format!("{url}/v1/locations")));
}
