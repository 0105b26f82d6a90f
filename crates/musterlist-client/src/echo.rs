//! Answers to the service's `udp-echo` probe, with no socket and no clock.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use musterlist_api::echo::is_probe;

const ANSWERS_PER_SOURCE: u8 = 5;
const WINDOW: Duration = Duration::from_secs(10);
const REMEMBERED_ANSWERS: usize = 4096;

/// What to do with a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Echo {
    /// It is no probe, so it is the game's.
    NotAProbe,
    /// Send it back as it is, from the socket that it came in on.
    SendBack,
    /// It is a probe that gets no answer.
    Discard,
}

/// Decides which datagrams to echo: at most 5 in 10 s for each source address.
///
/// There is no overall limit, which strangers could use up. An answer is no larger than its probe,
/// so reflecting it gains nothing.
#[derive(Debug, Default)]
pub struct EchoResponder {
    answers: VecDeque<(Duration, IpAddr)>,
    counts: HashMap<IpAddr, u8>,
}

impl EchoResponder {
    /// Judges one datagram. `now` is a monotonic time, from any start.
    pub fn handle(&mut self, now: Duration, source: SocketAddr, datagram: &[u8]) -> Echo {
        if !is_probe(datagram) {
            return Echo::NotAProbe;
        }
        while self.answers.front().is_some_and(|&(time, _)| now.saturating_sub(time) >= WINDOW) {
            self.forget_oldest();
        }
        let ip = source.ip().to_canonical();
        let is_host = source.port() != 0 && !ip.is_multicast() && !ip.is_unspecified();
        if !is_host || self.counts.get(&ip) == Some(&ANSWERS_PER_SOURCE) {
            return Echo::Discard;
        }
        if self.answers.len() == REMEMBERED_ANSWERS {
            self.forget_oldest();
        }
        self.answers.push_back((now, ip));
        *self.counts.entry(ip).or_default() += 1;
        Echo::SendBack
    }

    fn forget_oldest(&mut self) {
        if let Some((_, ip)) = self.answers.pop_front()
            && let Some(count @ 2..) = self.counts.remove(&ip)
        {
            self.counts.insert(ip, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use musterlist_api::echo::probe;

    use super::*;

    fn at(responder: &mut EchoResponder, seconds: u64, source: &str) -> Echo {
        responder.handle(Duration::from_secs(seconds), source.parse().unwrap(), &probe([7; 16]))
    }

    #[test]
    fn a_source_gets_five_answers_in_any_ten_seconds() {
        let mut responder = EchoResponder::default();
        let answered: Vec<u64> = (0..20)
            .filter(|&second| at(&mut responder, second, "192.0.2.1:9") == Echo::SendBack)
            .collect();
        assert_eq!(answered, [0, 1, 2, 3, 4, 10, 11, 12, 13, 14]);
        assert_eq!(at(&mut responder, 19, "[::ffff:192.0.2.1]:10"), Echo::Discard);
        assert_eq!(at(&mut responder, 19, "192.0.2.2:0"), Echo::Discard);
        let source = "192.0.2.1:9".parse().unwrap();
        assert_eq!(responder.handle(WINDOW, source, b"DSCV1 too short"), Echo::NotAProbe);
    }

    #[test]
    fn strangers_use_up_neither_memory_nor_the_services_answers() {
        let mut responder = EchoResponder::default();
        for n in 0..50_000 {
            let stranger = Ipv6Addr::from((0x2001_0db8 << 96) + n);
            let _ = at(&mut responder, 0, &format!("[{stranger}]:9"));
        }
        assert_eq!(responder.counts.len(), REMEMBERED_ANSWERS);
        assert_eq!(at(&mut responder, 0, "192.0.2.1:9"), Echo::SendBack);
    }
}
