//! Games that only their join code finds.

use std::fs;

use musterlist_client::{ReasonCode, Service};

use super::{World, column, game_socket};
use crate::service::{Process, failure, output};

pub(super) fn join_code(host: &Process) -> String {
    host.line_with("join code").rsplit(' ').next().unwrap().to_owned()
}

#[test]
fn a_private_game_is_found_only_by_its_code_which_outlasts_a_crash() {
    let (world, (_game, port)) = (World::new("udp-echo"), game_socket());
    world.served.json("app set game --open");
    let flags = format!("--name Den --port {port} --unlisted");
    let mut host = world.announce(&flags);
    let code = join_code(&host);
    let typed = code.replace('-', "").to_lowercase();
    assert_eq!(column(&world.browse(&format!("--code {typed}")), "name"), ["Den"]);
    assert!(world.rows().is_empty());
    let report = output(&mut world.command(&format!("doctor {flags} --app {}", world.id())));
    assert!(report.contains("out of the list"), "{report}");

    for (wrong, cause) in [("0000-0000", "HTTP 404"), ("K7", "eight characters")] {
        let words = format!("browse --app {} --code {wrong}", world.id());
        assert!(failure(&mut world.command(&words)).contains(cause));
    }
    host.kill();
    assert_eq!(join_code(&world.announce(&flags)), code);
}

#[test]
fn a_status_file_turns_a_game_private_and_public_again() {
    let (world, folder) = (World::new("none"), tempfile::tempdir().unwrap());
    let file = folder.path().join("status.json");
    let flags = format!("--name Den --port 7777 --server-id den --status-file {}", file.display());
    let host = world.announce(&flags);
    world.row_with("name", "Den");
    let service = Service::new(&world.served.url).unwrap();
    assert_eq!(service.server(world.id(), "den").unwrap().ip, service.whoami().unwrap());

    fs::write(&file, r#"{"visibility": "unlisted"}"#).unwrap();
    let code = join_code(&host).parse().unwrap();
    assert_eq!(service.server(world.id(), "den").unwrap_err().reason_code(), ReasonCode::NotFound);

    fs::write(&file, r#"{"visibility": "public"}"#).unwrap();
    world.row_with("name", "Den");
    assert_eq!(service.server_by_code(world.id(), code).unwrap().server_id, "den");
}
