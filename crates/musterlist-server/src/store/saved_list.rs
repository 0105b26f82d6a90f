//! The live list on disk, so that a restart goes unnoticed: one JSON value a line, a header first
//! and a checksum last.

use std::borrow::Cow;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::Path;
use std::time::Duration;

use musterlist_api::admin::Sample;
use musterlist_api::{Row, VerificationMode};
use musterlist_index::Slot;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::Xxh3Default;

use super::{GRACE, TOO_OLD, folder};
use crate::clock::{self, Clock, Moment};
use crate::directory::{Directory, LiveApp};
use crate::fleet::{Check, Fleet, Listing};

const FORMAT: u32 = 1;
/// Servers copied under one hold of the lock.
const BATCH: usize = 512;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Line<'a, R> {
    Header {
        format: u32,
        saved_at: u64,
    },
    /// Opens the servers of one app.
    App {
        public_id: Cow<'a, str>,
        verification: VerificationMode,
        history: Vec<Sample>,
    },
    Server(Saved<R>),
    /// The XXH3 of all that came before.
    Checksum(u64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved<R> {
    row: R,
    source: IpAddr,
    query_port: Option<NonZeroU16>,
    digest: u64,
    check: Check,
    /// Microseconds since the last heartbeat.
    silence: u64,
}

/// Calls `between_batches` with no lock held, and with the share of the work that one batch is.
pub(super) fn save(
    path: &Path,
    directory: &Directory,
    clock: &Clock,
    between_batches: impl Fn(f64),
) -> io::Result<()> {
    let slots_of = |app: &LiveApp| app.state.fleet.read().slots().len();
    let all_slots = directory.apps.values().map(slots_of).sum::<usize>().max(BATCH);
    folder::replace(path, |file| {
        let (mut lines, mut checksum) = (Vec::new(), Xxh3Default::new());
        let mut flush = |lines: &mut Vec<u8>| {
            checksum.update(lines);
            file.write_all(lines).map(|()| lines.clear())
        };
        let now = clock.now();
        push(&mut lines, &Line::Header { format: FORMAT, saved_at: clock::date() })?;
        for (id, LiveApp { rules, state }) in &directory.apps {
            let (verification, history) = (rules.app.verification, state.history.lock().samples());
            push(&mut lines, &Line::App { public_id: id.into(), verification, history })?;
            let slots: Vec<Slot> = state.fleet.read().slots().collect();
            for batch in slots.chunks(BATCH) {
                push_servers(&mut lines, &state.fleet.read(), batch, now)?;
                flush(&mut lines)?;
                between_batches(batch.len() as f64 / all_slots as f64);
            }
        }
        flush(&mut lines)?;
        push(&mut lines, &Line::Checksum(checksum.digest()))?;
        file.write_all(&lines)
    })
}

fn push_servers(lines: &mut Vec<u8>, fleet: &Fleet, slots: &[Slot], now: Moment) -> io::Result<()> {
    for &slot in slots {
        let Some(entry) = fleet.entry(slot) else { continue };
        let saved = Saved {
            row: serde_json::from_slice(fleet.index().json(slot))?,
            source: entry.source,
            query_port: entry.target.query_port,
            digest: entry.digest,
            check: entry.check,
            silence: now.0.saturating_sub(fleet.index().updated_at(slot)),
        };
        push(lines, &Line::Server(saved))?;
    }
    Ok(())
}

fn push(lines: &mut Vec<u8>, line: &Line<'_, &RawValue>) -> io::Result<()> {
    serde_json::to_writer(&mut *lines, line)?;
    lines.write_all(b"\n")
}

/// Restores the file's servers and says how many. A damaged file restores none.
pub(super) fn load(
    path: &Path,
    directory: &Directory,
    life: Duration,
    clock: &Clock,
    date: u64,
) -> Result<usize, Box<dyn Error>> {
    match File::open(path) {
        Ok(file) => restore(BufReader::with_capacity(1 << 16, file), directory, life, clock, date),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn restore(
    mut file: impl BufRead + Seek,
    directory: &Directory,
    life: Duration,
    clock: &Clock,
    date: u64,
) -> Result<usize, Box<dyn Error>> {
    verify(&mut file)?;
    file.rewind()?;
    let now = clock.now();
    let (mut away, mut app, mut restored) = (TOO_OLD, None, 0);
    for line in file.lines() {
        match serde_json::from_str::<Line<'_, Row>>(&line?)? {
            Line::Header { format: FORMAT, saved_at } => {
                away = Duration::from_secs(date.saturating_sub(saved_at));
                if away > TOO_OLD {
                    tracing::info!("dropped the saved list, which is over 10 minutes old");
                }
            }
            Line::Header { format, .. } => return Err(format!("its format is {format}").into()),
            Line::App { public_id, verification, history } => {
                app = directory.apps.get(&*public_id).map(|app| (app, verification));
                if let Some((app, _)) = app {
                    history.into_iter().for_each(|sample| app.state.history.lock().record(sample));
                }
            }
            Line::Server(saved) => {
                if let Some((app, mode)) = app.filter(|_| away <= TOO_OLD) {
                    restored += usize::from(saved.restore(app, mode, now, away, life));
                }
            }
            Line::Checksum(_) => {}
        }
    }
    // Counted from here, since loading a large list takes a good part of it.
    let earliest = clock.now() + life.min(GRACE);
    directory.apps.values().for_each(|app| app.state.fleet.write().prolong(earliest));
    Ok(restored)
}

fn verify(file: &mut impl BufRead) -> Result<(), Box<dyn Error>> {
    let (mut checksum, mut last, mut next) = (Xxh3Default::new(), Vec::new(), Vec::new());
    while file.read_until(b'\n', &mut next)? > 0 {
        checksum.update(&last);
        std::mem::swap(&mut last, &mut next);
        next.clear();
    }
    match serde_json::from_slice::<Line<'_, Row>>(&last) {
        Ok(Line::Checksum(stored)) if stored == checksum.digest() => Ok(()),
        _ => Err("it is damaged: its checksum is missing or wrong".into()),
    }
}

impl Saved<Row> {
    /// Puts the server back unless the app's rules, which may be newer than the file, forbid it.
    fn restore(
        self,
        app: &LiveApp,
        checked_by: VerificationMode,
        now: Moment,
        away: Duration,
        life: Duration,
    ) -> bool {
        let Self { row, source, query_port, digest, check, silence } = self;
        if app.rules.permit(&row.server_id, row.ip, source).is_err() {
            return false;
        }
        let heard_at = now - Duration::from_micros(silence) - away;
        let deadline = heard_at + life;
        let mut fleet = app.state.fleet.write();
        let (slot, fresh) =
            fleet.put(&Listing { row, source, query_port, digest }, heard_at, deadline);
        if checked_by == app.rules.app.verification && fresh == Check::Pending {
            let wait = check.first_round(rand::random());
            fleet.set_check(slot, check, wait.map(|wait| now + wait));
        }
        true
    }
}
