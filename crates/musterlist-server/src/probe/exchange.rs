//! The packets of a UDP probe, with no I/O.

use musterlist_api::echo;

/// One round's conversation with one address and port.
pub(crate) trait Exchange: Send {
    /// The packets that open a try.
    fn open(&mut self, random: [u8; 16]) -> Vec<Vec<u8>>;

    /// Whether a packet from anywhere answers what we sent. It changes nothing, so that a stranger's
    /// packet has no part in a verdict.
    fn recognizes(&self, packet: &[u8]) -> bool;

    /// What to make of a packet from the probed address and port.
    fn receive(&mut self, packet: &[u8]) -> Step;
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Not an answer to us.
    Wrong,
    /// Part of an answer, whose rest is to come.
    Incomplete,
    /// Send this, and go on listening.
    Continue(Vec<u8>),
    /// The server is there. Send it these last packets.
    Passed(Vec<Vec<u8>>),
}

/// `udp-echo`: any of the probes that were sent must come back.
#[derive(Default)]
pub(super) struct Echo(Vec<[u8; echo::LEN]>);

impl Exchange for Echo {
    fn open(&mut self, random: [u8; 16]) -> Vec<Vec<u8>> {
        self.0.push(echo::probe(random));
        vec![echo::probe(random).to_vec()]
    }

    fn recognizes(&self, packet: &[u8]) -> bool {
        self.0.iter().any(|sent| sent == packet)
    }

    fn receive(&mut self, packet: &[u8]) -> Step {
        if self.recognizes(packet) { Step::Passed(Vec::new()) } else { Step::Wrong }
    }
}
