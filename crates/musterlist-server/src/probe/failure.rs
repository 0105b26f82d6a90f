//! Why a round failed, and what to tell the host.

use musterlist_api::VerificationMode as Mode;
use serde::{Deserialize, Serialize};

use super::Target;

/// Of the failures in one round, the greatest tells the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Failure {
    Silence,
    Unreachable,
    Refused,
    WrongAnswer,
    Documentation,
}

impl Failure {
    pub(crate) fn explain(self, mode: Mode, target: Target) -> String {
        let (first, second) = target.addresses(mode);
        let (tried, port) = match second {
            Some(second) => {
                (format!("{first} and {second}"), format!("{} or {}", first.port(), second.port()))
            }
            None => (first.to_string(), first.port().to_string()),
        };
        let protocol = if mode == Mode::Tcp { "TCP" } else { "UDP" };
        let listener = match mode {
            Mode::Tcp | Mode::None => "the game accepts connections",
            Mode::UdpEcho => "the game, or 'musterlist announce', answers the 21-byte echo",
            Mode::Enet => "the game's ENet host runs, with a free slot and no checksum or DTLS,",
            Mode::A2s => "the game answers Source A2S_INFO queries",
        };
        let check = format!("that {listener} on {protocol} port {port}");
        let story = match self {
            Self::Silence => format!(
                "silence, no answer to 3 tries in 5 s. Forward {protocol} port {port} in the \
                 router and open it in the firewall, and check {check}"
            ),
            Self::Unreachable => format!(
                "no route to that address, or a firewall rejected the probe. Open {protocol} port \
                 {port}; if the address is IPv6, the service may have only IPv4"
            ),
            Self::Refused => format!("refused, nothing listens there. Check {check}"),
            Self::WrongAnswer => {
                format!("a wrong answer, so something else has that port. Check {check}")
            }
            Self::Documentation => "not sent, because that is a documentation address. Send the \
                 server's real address as ip, or leave ip out"
                .to_owned(),
        };
        format!("{mode} probe of {tried}: {story}")
    }
}
