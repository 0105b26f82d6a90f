//! `known-hosts sync` on real files.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::World;
use crate::service::{failure, output};

#[test]
fn a_changed_key_is_replaced_only_when_accepted_and_the_file_stays_itself() {
    let (world, folder) = (World::new("none"), tempfile::tempdir().unwrap());
    let (file, link) = (folder.path().join("hosts"), folder.path().join("link"));
    fs::write(&file, "# ours\n").unwrap();
    #[cfg(unix)]
    {
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
    }
    // Windows has no modes, and links need a privilege, so there the file is named directly.
    let link = if cfg!(unix) { link } else { file.clone() };
    let sync = |flag| {
        world.command(&format!("known-hosts sync --app {} {} {flag}", world.id(), link.display()))
    };
    let list =
        |key: &str| world.list(json!({"name": "A", "ip": "203.0.113.1", "identityKey": key}));
    let holds = |key: &str| {
        assert_eq!(fs::read_to_string(&file).unwrap(), format!("# ours\n203.0.113.1 {key}\n"))
    };
    let (old, new) = ("aa".repeat(32), "bb".repeat(32));

    list(&old);
    assert!(output(&mut sync("")).contains("1 added"));
    list(&new);
    assert!(failure(&mut sync("")).contains("the key of 203.0.113.1 has changed"));
    holds(&old);
    output(&mut sync("--accept-changed"));
    holds(&new);
    #[cfg(unix)]
    {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(link.is_symlink() && fs::read_dir(&folder).unwrap().count() == 2);
    }
}

#[test]
fn an_open_app_gives_no_keys() {
    let (mut world, folder) = (World::new("none"), tempfile::tempdir().unwrap());
    world.app = world.served.json("app create players --open");
    let mut sync = world.command(&format!("known-hosts sync --app {} hosts", world.id()));
    assert!(failure(sync.current_dir(&folder)).contains("is an open app"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn names_get_lines_and_an_address_with_two_keys_fails_as_not_pinned() {
    let (world, folder) = (World::new("none"), tempfile::tempdir().unwrap());
    for (port, host, key) in [(1, "attic.example", "aa"), (2, "barn.example", "bb")] {
        world.list(json!({"name": host, "ip": "203.0.113.1", "port": port,
                          "identityKey": key.repeat(32), "meta": {"host": host}}));
    }
    let mut sync = world.command(&format!("known-hosts sync --app {} hosts", world.id()));
    let message = failure(sync.current_dir(&folder));
    assert!(message.contains("203.0.113.1 is not pinned"), "{message}");
    let file = fs::read_to_string(folder.path().join("hosts")).unwrap();
    assert!(file.contains(&format!("\nattic.example {}\n", "aa".repeat(32))), "{file}");
    assert!(file.ends_with(&format!("\nbarn.example {}\n", "bb".repeat(32))), "{file}");
}
