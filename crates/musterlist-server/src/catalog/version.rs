//! Which of two copies of a cluster's catalog is the older, or whether they have forked.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Names one state of the catalog: how many edits led to it, and who made the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(crate) counter: u64,
    /// A random number that stands for a node. The empty catalog's is 0.
    pub(crate) author: u64,
}

impl fmt::Display for Revision {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{:x}", self.counter, self.author)
    }
}

/// A revision and its lineage.
///
/// A counter alone cannot tell an older copy from a fork: a store that has lost edits 6 to 8 may
/// take another edit 6. So the lineage keeps each author's last edit. An author only ever builds on
/// a version that includes its own last attempt, and otherwise takes a new number. Its edits
/// therefore form one chain, and a version that has one of them has all the earlier ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CatalogVersion {
    pub(crate) revision: Revision,
    /// For each author, the counter of its last edit.
    lineage: BTreeMap<u64, u64>,
}

impl CatalogVersion {
    /// Whether every edit that led to `revision` also led to this version.
    pub(crate) fn includes(&self, revision: Revision) -> bool {
        self.lineage.get(&revision.author).copied().unwrap_or(0) >= revision.counter
    }

    /// The version after one more edit, by a node whose last attempt made `last_attempt`, whether
    /// or not that was stored. It takes the number `fresh_author` if it cannot keep its own.
    pub(crate) fn next(&self, last_attempt: Option<Revision>, fresh_author: u64) -> Self {
        let kept = last_attempt.filter(|&attempt| self.includes(attempt));
        let author = kept.map_or(fresh_author, |attempt| attempt.author);
        let revision = Revision { counter: self.revision.counter + 1, author };
        let mut lineage = self.lineage.clone();
        lineage.insert(author, revision.counter);
        Self { revision, lineage }
    }
}

#[test]
fn a_version_includes_just_its_ancestors_however_edits_are_lost() {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    // Three nodes edit whichever version they are shown, as stores that lose data would make them.
    let mut random = StdRng::seed_from_u64(1);
    let mut versions = vec![(CatalogVersion::default(), vec![0])];
    let mut last_attempts = [None; 3];
    for number in 1..300 {
        let (parent, ancestors) = &versions[number - 1 - random.random_range(0..number.min(3))];
        let last_attempt = &mut last_attempts[random.random_range(0..3)];
        let version = parent.next(*last_attempt, random.random());
        *last_attempt = Some(version.revision);
        versions.push((version, [ancestors.as_slice(), &[number]].concat()));
    }
    for (version, ancestors) in &versions {
        for (number, (other, _)) in versions.iter().enumerate() {
            assert_eq!(version.includes(other.revision), ancestors.contains(&number));
        }
    }
}
