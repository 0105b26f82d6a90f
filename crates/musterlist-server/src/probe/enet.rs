//! The `enet` probe: CONNECT is answered by VERIFY_CONNECT, and we send DISCONNECT. The game hears
//! of a peer only when VERIFY_CONNECT is acknowledged, which we never do. Integers are big-endian.

use super::exchange::{Exchange, Step};

// The first two bytes of a packet.
const HAS_SENT_TIME: u16 = 1 << 15;
const IS_COMPRESSED: u16 = 1 << 14;
/// ENet-CSharp has no compression, and marks the sent time with the bit that this left free.
const CSHARP_HAS_SENT_TIME: u16 = 1 << 14;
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
/// ENet gives out its lowest free slot, and it is small games that would miss one.
const GUESSED_SLOTS: u16 = 32;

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
    fn open(&mut self, random: [u8; NONCE_LEN]) -> Vec<Vec<u8>> {
        let is_first_try = self.nonce.is_none();
        // Every try is the same request, so that together they take one slot.
        let nonce = self.nonce.get_or_insert(random);
        let mut packets = vec![connect(HAS_SENT_TIME, nonce)];
        // ENet itself would hand this form to the game's decompressor, so a game that answers the
        // first try never gets it.
        if !is_first_try {
            packets.push(connect(CSHARP_HAS_SENT_TIME, nonce));
        }
        packets
    }

    fn recognizes(&self, packet: &[u8]) -> bool {
        self.disconnects_for(packet).is_some()
    }

    fn receive(&mut self, packet: &[u8]) -> Step {
        self.disconnects_for(packet).map_or(Step::Wrong, Step::Passed)
    }
}

impl Connect {
    /// The packets that free our slot, if `packet` is the VERIFY_CONNECT that gave us one.
    fn disconnects_for(&self, packet: &[u8]) -> Option<Vec<Vec<u8>>> {
        let (Some(nonce), [high, low, _, _, commands @ ..]) = (&self.nonce, packet) else {
            return None;
        };
        let header = u16::from_be_bytes([*high, *low]);
        let has_sent_time = header & (HAS_SENT_TIME | CSHARP_HAS_SENT_TIME) != 0;
        // A server answers our session 0 with 1, or with 2 if its slot last had 1.
        let session = (header >> SESSION_SHIFT & 3) as u8;
        let session_follows = matches!(session, 1 | 2);
        if !has_sent_time || header & NO_PEER != peer_id(nonce) || !session_follows {
            return None;
        }
        if header & HAS_SENT_TIME != 0 && header & IS_COMPRESSED != 0 {
            // Any codec may be in use, so the size is all that can be checked.
            if !(NONCE_LEN..VERIFY_CONNECT_LEN).contains(&commands.len()) {
                return None;
            }
            // Nor can we read which slot is ours. ENet drops packets for another address's slot.
            return Some((0..GUESSED_SLOTS).map(|slot| disconnect(slot, session)).collect());
        }
        match commands.first_chunk::<VERIFY_CONNECT_LEN>()? {
            verify @ [command, _, _, _, slot_high, slot_low, _, session, ..]
                if command & 0x0f == VERIFY_CONNECT && verify.ends_with(nonce) =>
            {
                let slot = u16::from_be_bytes([*slot_high, *slot_low]) & NO_PEER;
                // Twice, since nothing acknowledges it.
                Some(vec![disconnect(slot, *session); 2])
            }
            _ => None,
        }
    }
}

fn connect(sent_time_flag: u16, nonce: &[u8; NONCE_LEN]) -> Vec<u8> {
    let (sent_time, sequence, sessions) = (0_u16, 1_u16, [0, 0]);
    let (mtu, window) = (1400_u32, 32_768_u32);
    let (channels, unlimited, user_data) = (1_u32, 0_u32, 0_u32);
    [
        &(NO_PEER | sent_time_flag).to_be_bytes()[..],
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

fn disconnect(slot: u16, session: u8) -> Vec<u8> {
    let header = slot | u16::from(session & 3) << SESSION_SHIFT;
    let (sequence, user_data) = ([0; 2], [0; 4]);
    [&header.to_be_bytes()[..], &[DISCONNECT | UNSEQUENCED, CONTROL_CHANNEL], &sequence, &user_data]
        .concat()
}

#[cfg(test)]
proptest::proptest! {
    // It is seeded, so that a failure repeats.
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_plain_answer_passes_only_with_every_byte_of_our_nonce(
        nonce: [u8; NONCE_LEN],
        slot in 0..NO_PEER,
        spoiled in 0..NONCE_LEN,
        cut in 0..48_usize,
        flags in proptest::sample::select(&[0x90_u8, 0x50]),
    ) {
        let mut probe = Connect::default();
        let [connect] = probe.open(nonce).try_into().unwrap();
        let both_forms = [connect.clone(), [&[0x4f], &connect[1..]].concat()];
        assert_eq!(probe.open([0; NONCE_LEN]), both_forms, "a second try takes no second slot");
        let header = [flags | connect[8], connect[9], 0, 0, 0x83, 0xff, 0, 1];
        let mut answer = [&header[..], &slot.to_be_bytes(), &[1, 2], &connect[12..48]].concat();
        let [high, low] = slot.to_be_bytes();
        let goodbye = vec![0x20 | high, low, 0x44, 0xff, 0, 0, 0, 0, 0, 0];
        assert_eq!(probe.receive(&answer), Step::Passed(vec![goodbye; 2]));
        assert_eq!(probe.receive(&answer[..cut]), Step::Wrong);
        answer[32 + spoiled] ^= 1;
        assert_eq!(probe.receive(&answer), Step::Wrong);
    }
}
