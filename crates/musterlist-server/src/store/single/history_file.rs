//! The apps' histories on disk: a line for each minute, with only the totals that changed in it.
//!
//! Lines are appended, and the file is written afresh only at a start and every few days. It feeds
//! a chart and no more, so it is not synced, and a damaged line costs only itself.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

use musterlist_api::admin::Sample;
use serde::{Deserialize, Serialize};

use crate::data_folder;
use crate::store::live::LiveCatalog;
use crate::store::snapshot::push_line;

/// A save adds a line or two, so this many take two days or more.
const MOST_LINES: usize = 16_384;

/// Listed servers, and their players.
type Totals = (u32, u64);

#[derive(Serialize, Deserialize)]
struct Line {
    at: u64,
    /// By public id.
    changed: BTreeMap<String, Totals>,
}

pub(super) struct HistoryFile {
    path: PathBuf,
    /// `None` until this process has written the file, and after a write has failed.
    written: Option<Written>,
}

/// What the file's lines add up to.
#[derive(Default)]
struct Written {
    totals: HashMap<String, Totals>,
    last_at: u64,
    lines: usize,
}

impl HistoryFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, written: None }
    }

    /// Gives each app of `live` its samples.
    pub(super) fn load(&self, live: &LiveCatalog) {
        let Ok(file) = File::open(&self.path) else { return };
        let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
        let mut totals = BTreeMap::new();
        for Line { at, changed } in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
            totals.extend(changed);
            for (public_id, &(servers, players)) in &totals {
                if let Some(app) = live.app(public_id) {
                    app.local.history.lock().record(Sample { at, servers, players });
                }
            }
        }
    }

    pub(super) fn save(&mut self, live: &LiveCatalog) -> io::Result<()> {
        let kept = self.written.take().filter(|written| written.lines < MOST_LINES);
        let is_afresh = kept.is_none();
        let mut written = kept.unwrap_or_default();
        let lines = written.catch_up(live);
        if is_afresh {
            data_folder::replace(&self.path, |file| file.write_all(&lines))?;
        } else {
            File::options().append(true).open(&self.path)?.write_all(&lines)?;
        }
        self.written = Some(written);
        Ok(())
    }
}

impl Written {
    /// The lines for what has happened since the last.
    fn catch_up(&mut self, live: &LiveCatalog) -> Vec<u8> {
        let mut minutes: BTreeMap<u64, BTreeMap<String, Totals>> = BTreeMap::new();
        for app in live.apps() {
            let samples = app.local.history.lock().samples_from(self.last_at);
            for Sample { at, servers, players } in samples {
                let (changed, totals) = (minutes.entry(at).or_default(), (servers, players));
                if self.totals.get(&app.public_id) != Some(&totals) {
                    self.totals.insert(app.public_id.clone(), totals);
                    changed.insert(app.public_id.clone(), totals);
                }
            }
        }
        let mut lines = Vec::new();
        for (at, changed) in minutes {
            if at != self.last_at || !changed.is_empty() {
                push_line(&mut lines, &Line { at, changed });
                self.last_at = at;
                self.lines += 1;
            }
        }
        lines
    }
}

#[tokio::test]
async fn a_save_writes_only_what_has_changed_and_all_of_it_comes_back() {
    use musterlist_api::admin::App;

    use crate::catalog::{Catalog, CatalogVersion, Change};
    use crate::store::live::Published;
    use crate::store::snapshot::SnapshotReader;

    let mut catalog = Catalog::default();
    for id in (0..100).map(|number| format!("dscp_{number}")) {
        catalog.apply(Change::PutApp(App::new(id.clone(), id, 0))).unwrap();
    }
    let start = async || {
        let version = CatalogVersion::default();
        SnapshotReader::default().finish(catalog.clone(), version, &Published::default()).await
    };
    let folder = tempfile::tempdir().unwrap();
    let (live, mut file) = (start().await, HistoryFile::new(folder.path().join("history")));
    let mut length = 0;
    for at in (6000..18_000).step_by(20) {
        for app in live.apps() {
            let players = if app.public_id == "dscp_7" { at / 50 } else { 0 };
            app.local.history.lock().record(Sample { at, servers: 0, players });
        }
        file.save(&live).unwrap();
        let before = std::mem::replace(&mut length, file.path.metadata().unwrap().len());
        assert!(before == 0 || length - before < 50, "{before} to {length}");
    }

    File::options().append(true).open(&file.path).unwrap().write_all(b"{\"at\":18").unwrap();
    let restarted = start().await;
    file.load(&restarted);
    for (app, same) in live.apps().zip(restarted.apps()) {
        let samples = app.local.history.lock().samples_from(0);
        assert_eq!((samples.len(), &samples), (200, &same.local.history.lock().samples_from(0)));
    }
}
