//! Builds an announce, prints its bytes and reads it back.

use musterlist_beacon::{Announce, MAX_PACKET, Packet, game_id};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let announce = Announce {
        game: game_id("my-game")?,
        port: 7777,
        players: 3,
        capacity: 16,
        name: "Attic".into(),
        ..Announce::default()
    };
    let mut buffer = [0; MAX_PACKET];
    let length = Packet::Announce(announce).build(&mut buffer)?;
    println!("{:02x?}", &buffer[..length]);

    if let Packet::Announce(heard) = Packet::parse(&buffer[..length])? {
        println!("{} {}/{} on port {}", heard.name, heard.players, heard.capacity, heard.port);
    }
    Ok(())
}
