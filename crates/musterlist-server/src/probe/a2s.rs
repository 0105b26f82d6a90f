//! The `a2s` probe: a Source `A2S_INFO` query is answered, after its challenge if there is one.

use musterlist_api::a2s::{self, Answer};

use super::exchange::{Exchange, Step};

/// Some servers challenge twice. One that never stops must not keep us sending.
const MAX_CHALLENGES_A_TRY: u8 = 2;

/// The protocol has no nonce, so only the source address and port tie an answer to our request.
#[derive(Default)]
pub(crate) struct Info {
    challenge: Option<[u8; 4]>,
    challenges_left: u8,
}

impl Exchange for Info {
    fn open(&mut self, _: [u8; 16]) -> Vec<u8> {
        self.challenges_left = MAX_CHALLENGES_A_TRY;
        a2s::request(self.challenge)
    }

    fn receive(&mut self, packet: &[u8]) -> Step {
        match Answer::parse(packet) {
            Ok(Answer::Info(_)) => Step::Passed(Vec::new()),
            Ok(Answer::Challenge(challenge)) if self.challenges_left > 0 => {
                self.challenges_left -= 1;
                self.challenge = Some(challenge);
                Step::Continue(a2s::request(self.challenge))
            }
            _ => Step::Wrong,
        }
    }
}
