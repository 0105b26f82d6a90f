//! Hosts a game and browses for it, with one `poll` of each a frame, for two seconds.

use std::thread::sleep;
use std::time::Duration;

use musterlist_lan::beacon::game_id;
use musterlist_lan::socket::{LanAnnouncer, LanBrowser};
use musterlist_lan::{BrowserConfig, BrowserEvent, Config, ServerInfo};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let game = game_id("my-game")?;
    let info = ServerInfo { game, port: 7777, name: "Attic".into(), ..ServerInfo::default() };
    let mut announcer = LanAnnouncer::open(info.clone(), Config::default())?;
    let mut browser = LanBrowser::open(BrowserConfig::for_game(game))?;

    for frame in 0..120 {
        announcer.update(ServerInfo { players: frame / 50, ..info.clone() })?;
        for event in announcer.poll() {
            eprintln!("{event}");
        }
        for BrowserEvent { change, server } in browser.poll() {
            let ServerInfo { name, players, .. } = server.info;
            println!("{change:?}: {name:?} with {players} players at {}", server.addresses[0]);
        }
        sleep(Duration::from_millis(16));
    }
    Ok(())
}
