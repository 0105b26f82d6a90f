//! Refreshes a known_hosts file from the identity keys in the list.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};

use musterlist_api::{IdentityKey, Row};
use musterlist_lan::KnownHosts;

/// A file brought up to date, and what was found on the way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refresh {
    /// The new content.
    pub content: Vec<u8>,
    /// The hosts that got a line.
    pub added: Vec<String>,
    /// The hosts whose listed key is not the one on file.
    pub changed: Vec<ChangedKey>,
    /// Addresses whose servers have different keys, and so have an `ip:port` line each.
    pub shared: Vec<IpAddr>,
    /// Addresses and ports that are listed with more than one key, and so were left out.
    pub ambiguous: Vec<SocketAddr>,
}

/// A key that differs from the one on file: a reinstalled server, or an impostor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedKey {
    /// The host, as the file has it.
    pub host: String,
    /// The key on file.
    pub old: IdentityKey,
    /// The key in the list.
    pub new: IdentityKey,
}

/// An entry that names an address, with or without a port.
struct AddressLine {
    line: usize,
    host: String,
    port: Option<u16>,
    key: IdentityKey,
}

/// Adds the keys of `rows` to the `file`. Every other line stays byte for byte, and a key on file
/// is replaced only with `accept_changed`.
pub fn refresh(file: &[u8], rows: &[Row], accept_changed: bool) -> Refresh {
    let mut lines: Vec<Vec<u8>> =
        file.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    let entries = entries(&lines);
    let mut report = Refresh::default();
    let mut additions = Vec::new();

    for (ip, servers) in keys_by_address(rows, &mut report.ambiguous) {
        let on_file = entries.get(&ip).map_or(&[][..], Vec::as_slice);
        let listed_keys: BTreeSet<[u8; 32]> = servers.values().map(|key| key.0).collect();
        // A neighbour that is down for now still needs its port told apart.
        let has_neighbour = on_file.iter().any(|entry| {
            entry.port.is_some_and(|port| !servers.contains_key(&port))
                && !listed_keys.contains(&entry.key.0)
        });
        let is_shared = listed_keys.len() > 1 || has_neighbour;
        if is_shared {
            report.shared.push(ip);
        }

        let mut wanted = BTreeMap::new();
        let mut is_disputed = false;
        for (&port, &key) in &servers {
            let has_own = on_file.iter().any(|entry| entry.port == Some(port));
            // A line without a port speaks for the whole address, so any listed key there satisfies
            // it. On a shared address it says nothing of a server that has a line of its own.
            let contradicts = |entry: &&AddressLine| match entry.port {
                Some(theirs) => theirs == port && entry.key != key,
                None => !(listed_keys.contains(&entry.key.0) || is_shared && has_own),
            };
            let mut differs = false;
            for entry in on_file.iter().filter(contradicts) {
                differs = true;
                let change = ChangedKey { host: entry.host.clone(), old: entry.key, new: key };
                if report.changed.last() != Some(&change) {
                    report.changed.push(change);
                }
                if accept_changed && (entry.port.is_some() || !is_shared) {
                    replace_key(&mut lines[entry.line], entry.key, key);
                }
            }
            is_disputed |= differs && !accept_changed;
            if accept_changed || !differs {
                wanted.insert(is_shared.then_some(port), key);
            }
        }
        for (port, key) in wanted {
            if on_file.iter().all(|entry| entry.port != port) && (is_shared || !is_disputed) {
                let host =
                    port.map_or(ip.to_string(), |port| SocketAddr::new(ip, port).to_string());
                additions.push(format!("{host} {key}"));
                report.added.push(host);
            }
        }
    }

    let ending =
        if lines.first().is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" };
    report.content = lines.concat();
    if !additions.is_empty() && !file.is_empty() && !file.ends_with(b"\n") {
        report.content.extend(ending.bytes());
    }
    report.content.extend(additions.iter().flat_map(|line| line.bytes().chain(ending.bytes())));
    report
}

/// Parses line by line, so that one that we cannot read does not hide the others.
fn entries(lines: &[Vec<u8>]) -> HashMap<IpAddr, Vec<AddressLine>> {
    let mut entries: HashMap<IpAddr, Vec<AddressLine>> = HashMap::new();
    for (line, bytes) in lines.iter().enumerate() {
        let parsed: KnownHosts = String::from_utf8_lossy(bytes).parse().unwrap_or_default();
        let Some(known) = parsed.entries().first() else { continue };
        let with_port = known.host.parse().map(|at: SocketAddr| (at.ip(), Some(at.port())));
        if let Ok((ip, port)) = with_port.or(known.host.parse().map(|ip: IpAddr| (ip, None))) {
            let entry =
                AddressLine { line, host: known.host.clone(), port, key: IdentityKey(known.key) };
            entries.entry(ip.to_canonical()).or_default().push(entry);
        }
    }
    entries
}

/// The listed keys by address and port. One that is listed with several keys goes to `ambiguous`.
fn keys_by_address(
    rows: &[Row],
    ambiguous: &mut Vec<SocketAddr>,
) -> BTreeMap<IpAddr, BTreeMap<u16, IdentityKey>> {
    let mut claims: BTreeMap<SocketAddr, Option<IdentityKey>> = BTreeMap::new();
    for (row, key) in rows.iter().filter_map(|row| Some((row, row.identity_key?))) {
        let claim = claims.entry(row.address()).or_insert(Some(key));
        *claim = claim.filter(|&first| first == key);
    }
    let mut keys: BTreeMap<IpAddr, BTreeMap<u16, IdentityKey>> = BTreeMap::new();
    for (address, claim) in claims {
        match claim {
            Some(key) => {
                keys.entry(address.ip()).or_default().insert(address.port(), key);
            }
            None => ambiguous.push(address),
        }
    }
    keys
}

fn replace_key(line: &mut [u8], old: IdentityKey, new: IdentityKey) {
    let old = old.to_string();
    let new = new.to_string();
    if let Some(at) =
        line.windows(old.len()).position(|hex| hex.eq_ignore_ascii_case(old.as_bytes()))
    {
        line[at..at + new.len()].copy_from_slice(new.as_bytes());
    }
}
