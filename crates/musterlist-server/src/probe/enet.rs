//! The `enet` probe: CONNECT is answered by VERIFY_CONNECT, and we send DISCONNECT. The game hears
//! of a peer only when VERIFY_CONNECT is acknowledged, which we never do. Integers are big-endian.

use super::exchange::{Exchange, Step};

// The first two bytes of a packet.
const HAS_SENT_TIME: u16 = 1 << 15;
const IS_COMPRESSED: u16 = 1 << 14;
const SESSION_SHIFT: u16 = 12;
const NO_PEER: u16 = 0x0fff;

// The first byte of a command.
const CONNECT: u8 = 2;
const VERIFY_CONNECT: u8 = 3;
const DISCONNECT: u8 = 4;
const WANTS_ACKNOWLEDGEMENT: u8 = 0x80;
const UNSEQUENCED: u8 = 0x40;

const CONTROL_CHANNEL: u8 = 0xff;
const VERIFY_CONNECT_LEN: usize = 44;
const NONCE_LEN: usize = 16;

/// The three throttle settings and the connect id, which the server repeats, serve as our nonce.
#[derive(Default)]
pub(crate) struct Connect {
    nonce: Option<[u8; NONCE_LEN]>,
}

/// The id by which the server is to address us.
fn peer_id(nonce: &[u8; NONCE_LEN]) -> u16 {
    u16::from_be_bytes([nonce[0], nonce[1]]) % NO_PEER
}

impl Exchange for Connect {
    fn open(&mut self, random: [u8; NONCE_LEN]) -> Vec<u8> {
        // Every try is the same request, so that together they take one slot.
        let nonce = self.nonce.get_or_insert(random);
        let (sent_time, sequence, sessions) = (0_u16, 1_u16, [0, 0]);
        // Whatever the server repeats is random where it may be. ENet compresses a packet only if
        // that makes it smaller, and in a plain answer we can read which slot to free.
        let mtu = 576 + u32::from(nonce[2]) * 3;
        let window = 4097 + u32::from(nonce[3]) * 239;
        let (channels, unlimited, user_data) = (255_u32, 0_u32, 0_u32);
        [
            &(NO_PEER | HAS_SENT_TIME).to_be_bytes()[..],
            &sent_time.to_be_bytes(),
            &[CONNECT | WANTS_ACKNOWLEDGEMENT, CONTROL_CHANNEL],
            &sequence.to_be_bytes(),
            &peer_id(nonce).to_be_bytes(),
            &sessions,
            [mtu, window, channels, unlimited, unlimited].map(u32::to_be_bytes).as_flattened(),
            nonce,
            &user_data.to_be_bytes(),
        ]
        .concat()
    }

    fn receive(&mut self, packet: &[u8]) -> Step {
        let (Some(nonce), [high, low, _, _, commands @ ..]) = (&self.nonce, packet) else {
            return Step::Wrong;
        };
        let header = u16::from_be_bytes([*high, *low]);
        // A server answers our session 0 with 1, or with 2 if its slot last had 1.
        let session_follows = matches!(header >> SESSION_SHIFT & 3, 1 | 2);
        if header & HAS_SENT_TIME == 0 || header & NO_PEER != peer_id(nonce) || !session_follows {
            return Step::Wrong;
        }
        if header & IS_COMPRESSED != 0 {
            // Any codec may be in use, so the size is all that can be checked. The slot times out.
            let plausible = (NONCE_LEN..VERIFY_CONNECT_LEN).contains(&commands.len());
            return if plausible { Step::Passed(Vec::new()) } else { Step::Wrong };
        }
        match commands.first_chunk::<VERIFY_CONNECT_LEN>() {
            Some(verify @ [command, _, _, _, slot_high, slot_low, _, session, ..])
                if command & 0x0f == VERIFY_CONNECT && verify.ends_with(nonce) =>
            {
                let slot = u16::from_be_bytes([*slot_high, *slot_low]) & NO_PEER;
                // Twice, since nothing acknowledges it.
                Step::Passed(vec![disconnect(slot, *session); 2])
            }
            _ => Step::Wrong,
        }
    }
}

fn disconnect(slot: u16, session: u8) -> Vec<u8> {
    let header = slot | u16::from(session & 3) << SESSION_SHIFT;
    let (sequence, user_data) = ([0; 2], [0; 4]);
    [&header.to_be_bytes()[..], &[DISCONNECT | UNSEQUENCED, CONTROL_CHANNEL], &sequence, &user_data]
        .concat()
}
