//! The codec against recorded packets and generated ones.

mod properties;
mod recorded;

use musterlist_beacon::{Announce, BuildError, GameIdError, MAX_PACKET, Packet, game_id, shorten};

fn build(packet: Packet<'_>) -> Result<Vec<u8>, BuildError> {
    let mut buffer = [0; MAX_PACKET];
    packet.build(&mut buffer).map(|length| buffer[..length].to_vec())
}

#[test]
fn long_text_is_an_error_and_never_cut() {
    let long = "n".repeat(65);
    let name = Announce { name: long.as_str().into(), ..Announce::default() };
    let contact = Announce { contact: long.as_str().into(), ..Announce::default() };
    assert_eq!(build(Packet::Announce(name)), Err(BuildError::NameTooLong));
    assert_eq!(build(Packet::Announce(contact)), Err(BuildError::ContactTooLong));
}

#[test]
fn shortening_keeps_whole_characters() {
    assert_eq!(shorten(&format!("{}🎮", "n".repeat(61))), "n".repeat(61));
    assert_eq!(shorten(&format!("{}🎮!", "n".repeat(60))), format!("{}🎮", "n".repeat(60)));
    assert_eq!(shorten("Attic"), "Attic");
}

#[test]
fn a_game_id_is_a_number_or_a_hash() {
    assert_eq!(game_id("195939070"), Ok(0x0bad_cafe));
    assert_eq!(game_id("0x0BADcafe"), Ok(0x0bad_cafe));
    assert_eq!(game_id("010"), Ok(10));
    assert_eq!(game_id("a"), Ok(0xe40c_292c));
    for name in ["+5", "-5", "0x", "0x+5", "7days"] {
        assert!(game_id(name).unwrap() > 0xffff, "{name} is hashed");
    }
    for mistake in ["", "4294967296", "0x100000000"] {
        assert_eq!(game_id(mistake), Err(GameIdError));
    }
}
