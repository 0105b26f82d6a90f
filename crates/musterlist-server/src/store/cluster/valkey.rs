//! Talking to Valkey: connections, and calls of the script.

use std::sync::LazyLock;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, FromRedisValue, IntoConnectionInfo, Script,
    TlsCertificates,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::fault::{Cause, Fault};
use crate::StartError;
use crate::settings::Settings;
use crate::store::GRACE;

/// Short enough for a write to be refused within 2 s.
pub(super) const TIMEOUT: Duration = Duration::from_millis(1500);
const STREAM: &str = "{musterlist}:changes";
/// Stream entries read at once. Each is one call's changes.
const ENTRIES: usize = 32;

/// Valkey has no `require`, so each file becomes a local that the later ones see.
const SOURCE: &str = concat!(
    "local log = (function()\n",
    include_str!("lua/log.lua"),
    "end)()\nlocal fleets = (function()\n",
    include_str!("lua/fleets.lua"),
    "end)()\nlocal writes = (function()\n",
    include_str!("lua/writes.lua"),
    "end)()\n",
    include_str!("lua/calls.lua"),
);
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

pub(super) struct Valkey {
    client: Client,
    life: Duration,
}

pub(super) struct Connection(pub(super) MultiplexedConnection);

/// Where the cluster stood at the end of a call.
pub(super) struct Standing {
    /// The id of the stream's last entry.
    pub(super) head: String,
    pub(super) edition: u64,
    /// Microseconds on the cluster's clock.
    pub(super) now: i64,
    /// Valkey's date, in microseconds.
    pub(super) wall: i64,
}

/// An entry of the stream: its id, and then the id before it and its lines.
pub(super) type Entry = (String, (String, String));
type Answer<T> = (String, u64, i64, i64, T);
type Read = Option<Vec<(String, Vec<Entry>)>>;

impl Valkey {
    /// Errors never quote `url`, which may hold a password.
    pub(super) fn new(url: &str, settings: &Settings) -> Result<Self, StartError> {
        crate::tls::install_default_provider();
        let info = url.trim().into_connection_info().map_err(|_| StartError::ValkeyUrl)?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let info = info.clone().set_redis_settings(
            info.redis_settings().clone().set_protocol(redis::ProtocolVersion::RESP2),
        );
        let client = match &settings.valkey_ca_cert {
            None => Client::open(info).map_err(|_| StartError::ValkeyUrl)?,
            Some(path) => {
                let unusable = |cause: String| StartError::Data(path.clone(), cause);
                let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
                let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem).to_vec();
                if CertificateDer::from_pem_slice(&pem).is_err() {
                    return Err(unusable("it holds no certificate in PEM form".into()));
                }
                let certificates = TlsCertificates { client_tls: None, root_cert: Some(pem) };
                Client::build_with_tls(info, certificates)
                    .map_err(|error| unusable(error.to_string()))?
            }
        };
        Ok(Self { client, life: settings.server_ttl })
    }

    /// The host and port alone.
    pub(super) fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    /// Looks the name up afresh, since a failover may have moved it.
    pub(super) async fn connect(&self) -> Result<Connection, Fault> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let is_tls =
            matches!(self.client.get_connection_info().addr(), ConnectionAddr::TcpTls { .. });
        let mut connection =
            match self.client.get_multiplexed_async_connection_with_config(&config).await {
                // A plain port takes our greeting for half a command, and waits for the rest.
                Err(error) if is_tls && error.is_timeout() => {
                    let hint = "if that port has no TLS, the URL starts with redis://";
                    return Err(Fault::new(Cause::Unreachable, format_args!("{error}; {hint}")));
                }
                other => other?,
            };
        // Without a password, a command as long as the next is refused for its length instead.
        redis::cmd("PING").exec_async(&mut connection).await?;
        redis::cmd("SCRIPT").arg("LOAD").arg(SOURCE).exec_async(&mut connection).await?;
        Ok(Connection(connection))
    }

    /// The start of a call of `name` in `calls.lua`.
    pub(super) fn call(&self, name: &str) -> Cmd {
        let nonce = rand::random_range(1..u64::MAX);
        let mut call = redis::cmd("EVALSHA");
        call.arg(SCRIPT.get_hash()).arg(1).arg(STREAM).arg(name).arg(nonce);
        call.arg(micros(self.life)).arg(micros(self.life.min(GRACE)));
        call
    }
}

impl Connection {
    pub(super) async fn ask<T: FromRedisValue>(
        &mut self,
        call: &Cmd,
    ) -> Result<(Standing, T), Fault> {
        Ok(split(call.query_async(&mut self.0).await?))
    }

    /// Makes `call` and reads the stream after `position`, in one round trip.
    pub(super) async fn ask_and_read<T: FromRedisValue>(
        &mut self,
        call: Cmd,
        position: &str,
    ) -> Result<((Standing, T), Vec<Entry>), Fault> {
        let mut both = redis::pipe();
        both.add_command(call).add_command(read_after(position));
        let (answer, read) = both.query_async(&mut self.0).await?;
        Ok((split(answer), entries(read)))
    }

    pub(super) async fn read(&mut self, position: &str) -> Result<Vec<Entry>, Fault> {
        Ok(entries(read_after(position).query_async(&mut self.0).await?))
    }
}

fn split<T>((head, edition, now, wall, result): Answer<T>) -> (Standing, T) {
    (Standing { head, edition, now, wall }, result)
}

fn read_after(position: &str) -> Cmd {
    let mut read = redis::cmd("XREAD");
    read.arg("COUNT").arg(ENTRIES).arg("STREAMS").arg(STREAM).arg(position);
    read
}

fn entries(read: Read) -> Vec<Entry> {
    read.and_then(|mut streams| streams.pop()).map(|(_, entries)| entries).unwrap_or_default()
}

pub(super) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}
