//! The `a2s` probe: a Source `A2S_INFO` query is answered, after its challenge if there is one.

use musterlist_api::a2s::{self, Answer, Reassembler};

use super::exchange::{Exchange, Step};

/// Some servers challenge twice. One that never stops must not keep us sending.
const MAX_CHALLENGES_A_TRY: u8 = 2;

/// The protocol has no nonce, so only the source address and port tie an answer to our request.
#[derive(Default)]
pub(crate) struct Info {
    challenge: Option<[u8; 4]>,
    challenges_left: u8,
    reassembler: Reassembler,
}

impl Exchange for Info {
    fn open(&mut self, _: [u8; 16]) -> Vec<Vec<u8>> {
        self.challenges_left = MAX_CHALLENGES_A_TRY;
        vec![a2s::request(self.challenge)]
    }

    fn recognizes(&self, packet: &[u8]) -> bool {
        Reassembler::accepts(packet)
    }

    fn receive(&mut self, packet: &[u8]) -> Step {
        match self.reassembler.push(packet) {
            Ok(None) => Step::Incomplete,
            Ok(Some(Answer::Info(_))) => Step::Passed(Vec::new()),
            Ok(Some(Answer::Challenge(challenge))) if self.challenges_left > 0 => {
                self.challenges_left -= 1;
                self.challenge = Some(challenge);
                Step::Continue(a2s::request(self.challenge))
            }
            _ => Step::Wrong,
        }
    }
}
