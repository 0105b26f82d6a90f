//! Round trips to the service's locations, over their `ping`/`pong` WebSockets.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use musterlist_api::{Invalid, Location};
use tungstenite::client::client_with_config;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};
use ureq::http::Uri;

use super::Service;
use super::dial::{self, Stream};
use crate::{Error, worker};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(2);
const SAMPLES: usize = 5;
const AT_ONCE: usize = 16;
const LARGEST_MESSAGE: usize = 1024;

impl Service {
    /// The round trip to each location that answers, in milliseconds, as
    /// [`Query::latencies`](crate::Query::latencies) takes them.
    ///
    /// It measures 16 at once, and tells `report` how each one with a `pingUrl` fared as it ends.
    pub fn measure(
        &self,
        locations: &[Location],
        mut report: impl FnMut(&Location, Result<u32, Error>),
    ) -> BTreeMap<String, u32> {
        let queue = Mutex::new(locations.iter().filter_map(|at| Some((at, at.ping_url.as_ref()?))));
        let next = &|| queue.lock().ok()?.next();
        let (sender, outcomes) = mpsc::channel();
        let mut latencies = BTreeMap::new();
        thread::scope(|scope| {
            for sender in vec![sender; locations.len().clamp(1, AT_ONCE)] {
                scope.spawn(move || {
                    while let Some((location, url)) = next() {
                        let _ = sender.send((location, self.round_trip(url)));
                    }
                });
            }
            for (location, outcome) in outcomes {
                if let Ok(ms) = outcome {
                    latencies.insert(location.id.clone(), ms);
                }
                report(location, outcome);
            }
        });
        latencies
    }

    fn round_trip(&self, url: &str) -> Result<u32, Error> {
        let invalid = || Invalid::new("pingUrl", "must look like wss://ams.example.com/ws/");
        let uri: Uri = url.parse().map_err(|_| invalid())?;
        let host = dial::host_of(&uri).ok_or_else(invalid)?;
        let (tls_name, usual_port) = match uri.scheme_str() {
            Some("wss") => (Some(host), 443),
            Some("ws") => (None, 80),
            _ => return Err(invalid().into()),
        };
        let measure = || {
            let deadline = Instant::now() + CONNECT_TIMEOUT;
            let addresses = resolve(host, uri.port_u16().unwrap_or(usual_port), deadline)?;
            let mut socket = upgrade(&uri, self.dialer.dial(&addresses, tls_name, deadline)?)?;
            let _warm_up = sample(&mut socket)?;
            let samples = (0..SAMPLES).map(|_| sample(&mut socket)).collect::<io::Result<_>>()?;
            let _ = socket.close(None);
            Ok(median_ms(samples))
        };
        measure().map_err(|error| dial::explain(url, &error))
    }
}

/// The system's resolver has no timeout, so it gets a thread that we can walk away from.
fn resolve(host: &str, port: u16, deadline: Instant) -> io::Result<Vec<SocketAddr>> {
    let host = host.to_owned();
    let (sender, answer) = mpsc::channel();
    let look_up = move || drop(sender.send((host, port).to_socket_addrs().map(Vec::from_iter)));
    worker::spawn("dns", look_up).map_err(io::Error::other)?;
    answer.recv_timeout(dial::time_left(deadline)?).map_err(|_| io::ErrorKind::TimedOut)?
}

fn upgrade(uri: &Uri, stream: Stream) -> io::Result<WebSocket<Stream>> {
    let config = WebSocketConfig::default()
        .read_buffer_size(LARGEST_MESSAGE)
        .max_frame_size(Some(LARGEST_MESSAGE))
        .max_message_size(Some(LARGEST_MESSAGE));
    match client_with_config(uri, stream, Some(config)) {
        Ok((socket, _)) => Ok(socket),
        Err(HandshakeError::Failure(error)) => Err(into_io(error)),
        Err(HandshakeError::Interrupted(_)) => Err(io::ErrorKind::TimedOut.into()),
    }
}

fn sample(socket: &mut WebSocket<Stream>) -> io::Result<Duration> {
    let start = Instant::now();
    socket.get_mut().tcp().deadline = start + SAMPLE_TIMEOUT;
    socket.send(Message::text("ping")).map_err(into_io)?;
    while socket.read().map_err(into_io)? != Message::text("pong") {}
    Ok(start.elapsed())
}

fn median_ms(mut samples: Vec<Duration>) -> u32 {
    samples.sort_unstable();
    ((samples[samples.len() / 2].as_secs_f64() * 1000.0).round() as u32).max(1)
}

fn into_io(error: tungstenite::Error) -> io::Error {
    match error {
        tungstenite::Error::Io(error) => error,
        other => io::Error::other(format!("it is not a latency beacon ({other})")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_rounded_and_at_least_one() {
        let median = |micros: [u64; 5]| median_ms(micros.map(Duration::from_micros).into());
        assert_eq!(median([900_000, 24_400, 1_000, 23_600, 20_000]), 24);
        assert_eq!(median([24_400; 5]), 24);
        assert_eq!(median([80; 5]), 1);
    }
}
