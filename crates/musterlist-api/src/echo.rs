//! The `udp-echo` probe: the service sends 21 bytes, and the host sends the same 21 back.

const MAGIC: &[u8; 5] = b"DSCV1";

/// The length of a probe, and of its answer.
pub const LEN: usize = 21;

/// The probe that carries `nonce`, which must be fresh and unpredictable.
pub fn probe(nonce: [u8; 16]) -> [u8; LEN] {
    let mut packet = [0; LEN];
    packet[..MAGIC.len()].copy_from_slice(MAGIC);
    packet[MAGIC.len()..].copy_from_slice(&nonce);
    packet
}

/// Whether `datagram` is a probe, to be sent back as it is.
pub fn is_probe(datagram: &[u8]) -> bool {
    datagram.len() == LEN && datagram.starts_with(MAGIC)
}
