//! Where one server's reachability check stands, and what a round of probes does to that.

use std::net::IpAddr;
use std::time::Duration;

use musterlist_api::{Verdict, VerificationMode};
use serde::{Deserialize, Serialize};

use crate::address::Reach;
use crate::probe::{Failure, Target};

const RECHECK: Duration = Duration::from_secs(300);
const RECHECK_AFTER_FAILURE: Duration = Duration::from_secs(30);
const FAILURES_TO_HIDE: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Check {
    /// The app checks nothing.
    Waived,
    Pending,
    Passed,
    /// Passed once, and listed still, though the last rounds failed.
    Failing {
        failure: Failure,
        rounds: u8,
    },
    Failed {
        failure: Failure,
        ever_passed: bool,
    },
}

impl Check {
    pub(crate) fn new(mode: VerificationMode, ip: IpAddr) -> Self {
        match (mode, Reach::of(ip)) {
            (VerificationMode::None, _) => Self::Waived,
            (_, Reach::Documentation) => {
                Self::Failed { failure: Failure::Documentation, ever_passed: false }
            }
            _ => Self::Pending,
        }
    }

    pub(crate) fn after_round(self, outcome: Result<(), Failure>) -> Self {
        let Err(failure) = outcome else { return Self::Passed };
        match self {
            Self::Passed => Self::Failing { failure, rounds: 1 },
            Self::Failing { rounds, .. } if rounds < FAILURES_TO_HIDE - 1 => {
                Self::Failing { failure, rounds: rounds + 1 }
            }
            _ => Self::Failed { failure, ever_passed: self.ever_passed() },
        }
    }

    /// How long until the next round, given `jitter` in 0..1. `None` waits for a heartbeat.
    pub(crate) fn next_round(self, jitter: f64) -> Option<Duration> {
        match self {
            Self::Pending => Some(Duration::ZERO),
            Self::Passed => Some(RECHECK.mul_f64(0.9 + 0.2 * jitter)),
            Self::Failing { .. } => Some(RECHECK_AFTER_FAILURE),
            Self::Waived | Self::Failed { .. } => None,
        }
    }

    /// The same for a server that was restored. Rounds are spread over the whole interval, or every
    /// server would be probed at one instant.
    pub(crate) fn first_round(self, jitter: f64) -> Option<Duration> {
        self.next_round(0.5).map(|wait| wait.mul_f64(jitter))
    }

    /// Whether a heartbeat earns another round.
    pub(crate) fn retries_on_heartbeat(self) -> bool {
        matches!(self, Self::Failed { failure, .. } if failure != Failure::Documentation)
    }

    pub(crate) fn is_listed(self) -> bool {
        matches!(self, Self::Waived | Self::Passed | Self::Failing { .. })
    }

    pub(crate) fn ever_passed(self) -> bool {
        self.is_listed() || matches!(self, Self::Failed { ever_passed: true, .. })
    }

    pub(crate) fn verdict(self) -> Option<Verdict> {
        match self {
            Self::Waived => None,
            Self::Pending => Some(Verdict::Pending),
            Self::Passed | Self::Failing { .. } => Some(Verdict::Verified),
            Self::Failed { .. } => Some(Verdict::Unverified),
        }
    }

    /// The text of `lastProbeError`.
    pub(crate) fn error(self, mode: VerificationMode, target: Target) -> Option<String> {
        match self {
            Self::Failing { failure, .. } | Self::Failed { failure, .. } => {
                Some(failure.explain(mode, target))
            }
            _ => None,
        }
    }
}
