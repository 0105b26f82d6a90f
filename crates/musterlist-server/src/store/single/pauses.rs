//! Notices that the process has been stopped, as by SIGSTOP or by moving its virtual machine.

use std::time::Duration;

use musterlist_registry::Moment;

use crate::store::snapshot::TOO_OLD;

/// A running process reads its clock ten times a second.
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);

/// Hosts cannot report to a paused node any more than to a stopped one. So a pause earns them the
/// grace of a restart, and one so long that a restart would drop the list earns none.
pub(super) struct PauseDetector {
    grace: Duration,
    last_uptime: Option<Duration>,
    grace_until: Moment,
}

impl PauseDetector {
    pub(super) fn new(grace: Duration) -> Self {
        Self { grace, last_uptime: None, grace_until: Moment(0) }
    }

    /// Takes a reading of the clock, and says for how long from `now` nothing may expire.
    pub(super) fn grace_left(&mut self, now: Moment, uptime: Duration) -> Duration {
        let gap = uptime.saturating_sub(self.last_uptime.replace(uptime).unwrap_or(uptime));
        if (SHORTEST_PAUSE..=TOO_OLD).contains(&gap) {
            tracing::warn!(seconds = gap.as_secs(), "this process was paused");
            self.grace_until = now + self.grace;
        }
        self.grace_until.since(now)
    }
}

#[test]
fn only_a_pause_that_a_saved_list_would_outlast_earns_a_grace() {
    let mut detector = PauseDetector::new(Duration::from_secs(40));
    let graces = [5, 7, 100, 102, 704]
        .map(Duration::from_secs)
        .map(|uptime| detector.grace_left(Moment::START + uptime, uptime).as_secs());
    assert_eq!(graces, [0, 0, 40, 38, 0]);
}
