//! Finds the rounds that are due and that this node has not yet taken up.
//!
//! A round stays due in its registry until it is claimed, which happens only when its turn in the
//! queue has come. Which rounds are queued is this node's own affair, so it is kept here.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use musterlist_registry::{DueProbe, Moment, Registry};

/// Rounds that are read under one hold of an app's lock.
const NEW_A_STEP: usize = 1024;
const REREAD_A_STEP: usize = 128;

/// An app, and the serial of a server's address. So a node runs one round of that at a time.
pub(super) type RoundKey = (Arc<str>, u32);

#[derive(Default)]
pub(super) struct Collector {
    /// By app, for those that have due rounds.
    cursors: HashMap<Arc<str>, Cursors>,
    taken: HashSet<RoundKey>,
}

/// Two places in an app's order of due rounds.
#[derive(Clone, Copy, Default)]
struct Cursors {
    /// Rounds fall due in order, so the new ones are those after the newest that has been seen.
    newest: Option<(Moment, u32)>,
    /// This goes round and round, and finds those that were given back or that came out of order.
    reread: Option<(Moment, u32)>,
}

impl Collector {
    /// Takes some of an app's rounds, and says whether there may be more new ones.
    pub(super) fn take(
        &mut self,
        registry: &Registry,
        now: Moment,
    ) -> (Vec<(RoundKey, DueProbe)>, bool) {
        let app: Arc<str> = registry.rules().app.public_id.as_str().into();
        let cursors = self.cursors.entry(app.clone()).or_default();
        let new: Vec<_> = registry.due_probes(now, cursors.newest).take(NEW_A_STEP).collect();
        let reread: Vec<_> = registry.due_probes(now, cursors.reread).take(REREAD_A_STEP).collect();
        cursors.newest = new.last().map(|probe| probe.order).or(cursors.newest);
        cursors.reread = reread.get(REREAD_A_STEP - 1).map(|probe| probe.order);

        let has_more = new.len() == NEW_A_STEP;
        let keyed =
            new.into_iter().chain(reread).map(|probe| ((app.clone(), probe.order.1), probe));
        (keyed.filter(|(key, _)| self.taken.insert(key.clone())).collect(), has_more)
    }

    /// Ends the hold on a round. If it is still due, it is taken again later.
    pub(super) fn give_back(&mut self, key: &RoundKey) {
        self.taken.remove(key);
    }

    /// Forgets the apps of which `has_due_rounds` is false.
    pub(super) fn retain_apps(&mut self, has_due_rounds: impl Fn(&str) -> bool) {
        self.cursors.retain(|app, _| has_due_rounds(app));
    }
}
