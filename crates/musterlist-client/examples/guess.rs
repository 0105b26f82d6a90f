//! A whole game: the host thinks of a number, and a player finds the host and then the number.
//!
//! Run `guess host`, and elsewhere `guess join`. That is all it takes on a LAN. For the internet,
//! set `MUSTERLIST_URL` for both, `MUSTERLIST_TOKEN` for the host and `MUSTERLIST_APP` for the player.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::env;
use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::net::{SocketAddr, UdpSocket};
use std::thread::sleep;
use std::time::{Duration, Instant};

use musterlist_client::{
    Browser, BrowserConfig, Description, Echo, EchoSocket, Host, HostConfig, HostEvent,
    ListingConfig, Query, Service, game_id,
};

const FRAME: Duration = Duration::from_millis(16);
const PATIENCE: Duration = Duration::from_secs(20);

fn main() -> Result<(), Box<dyn Error>> {
    match env::args().nth(1).as_deref() {
        Some("host") => host(),
        Some("join") => play(&find_server()?),
        _ => Err("say host or join".into()),
    }
}

fn host() -> Result<(), Box<dyn Error>> {
    let socket = UdpSocket::bind("0.0.0.0:7777")?;
    socket.set_nonblocking(true)?;

    let mut config = HostConfig::new().lan(game_id("guess")?);
    if let (Ok(url), Ok(token)) = (env::var("MUSTERLIST_URL"), env::var("MUSTERLIST_TOKEN")) {
        let mut list = ListingConfig::new(&Service::new(&url)?, &token);
        list.bind = Some(socket.local_addr()?.ip());
        list.echo = EchoSocket::Game;
        config.list = Some(list);
    }
    let name = "Guess my number".to_owned();
    let server = Description { name, port: 7777, max_players: 8, ..Default::default() };
    let mut host = Host::start(server, config)?;

    let secret = RandomState::new().hash_one(0) as u8;
    let (mut players, mut buffer, mut is_won) = (HashSet::new(), [0; 64], false);
    while !is_won {
        while let Ok((length, source)) = socket.recv_from(&mut buffer) {
            let datagram = &buffer[..length];
            match (host.echo(source, datagram), datagram) {
                (Echo::SendBack, _) => _ = socket.send_to(datagram, source),
                (Echo::NotAProbe, [guess]) if players.len() < 8 || players.contains(&source) => {
                    players.insert(source);
                    is_won |= *guess == secret;
                    _ = socket.send_to(&[secret.cmp(guess) as u8], source);
                }
                _ => {}
            }
        }
        host.update(|server| server.players = players.len() as u32)?;
        for event in host.poll() {
            if let HostEvent::Listing(listing) = event {
                println!("{listing}");
            }
        }
        sleep(FRAME);
    }
    host.shutdown(Duration::from_secs(2))?;
    Ok(())
}

fn find_server() -> Result<Vec<SocketAddr>, Box<dyn Error>> {
    let mut config = BrowserConfig::new().lan(game_id("guess")?);
    if let (Ok(url), Ok(app)) = (env::var("MUSTERLIST_URL"), env::var("MUSTERLIST_APP")) {
        config = config.list(&Service::new(&url)?, &app);
    }
    let mut browser = Browser::open(config.query(Query::new().has_slots(true)))?;
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if browser.poll()
            && let Some(server) = browser.servers().first()
        {
            println!("joining {:?}", server.row.name);
            return Ok(server.addresses());
        }
        sleep(FRAME);
    }
    Err(browser.status().stale.clone().map_or("nobody is hosting".into(), Into::into))
}

fn play(addresses: &[SocketAddr]) -> Result<(), Box<dyn Error>> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.connect(addresses)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let (mut low, mut high, mut hint) = (u8::MIN, u8::MAX, [0]);
    loop {
        let guess = low.midpoint(high);
        socket.send(&[guess])?;
        socket.recv(&mut hint)?;
        match (hint[0] as i8).cmp(&0) {
            Ordering::Less => high = guess.saturating_sub(1),
            Ordering::Greater => low = guess.saturating_add(1),
            Ordering::Equal => break println!("it was {guess}"),
        }
    }
    Ok(())
}
