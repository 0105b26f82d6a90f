//! The limits on how often a stranger may ask, and the log of who was refused.

use std::net::IpAddr;

use ipnet::IpNet;
use musterlist_registry::{Moment, address};

use crate::rate_limiter::RateLimiter;
use crate::refusal::Refusal;

const FAILED_LOGINS_A_MINUTE: u32 = 30;
const CHECKS_A_MINUTE: u32 = 10;
const WRONG_CODES_A_MINUTE: u32 = 20;
const LOG_LINES_A_MINUTE_PER_SENDER: u32 = 20;
const LOG_LINES_A_MINUTE: u32 = 600;

#[derive(Default)]
pub(crate) struct RateLimits {
    pub(crate) lists: RateLimiter,
    /// Single servers, the summary and the locations, which a page asks for beside its list.
    pub(crate) other_reads: RateLimiter,
    failed_logins: RateLimiter,
    checks: RateLimiter,
    wrong_codes: RateLimiter,
    log_lines: RateLimiter,
}

impl RateLimits {
    /// The answer to an unknown token. A valid one never comes here, so it is never blocked.
    pub(crate) fn failed_login(&self, source: IpAddr, now: Moment) -> Refusal {
        let allowance = self.failed_logins.take(source, FAILED_LOGINS_A_MINUTE, now);
        allowance.wait.map_or(Refusal::UnknownToken, Refusal::TokenFlood)
    }

    pub(crate) fn allow_check(&self, source: IpAddr, now: Moment) -> Result<(), Refusal> {
        self.checks.take(source, CHECKS_A_MINUTE, now).granted(CHECKS_A_MINUTE, "checks")
    }

    /// Only a miss uses up the allowance. But without any a hit is refused too, or guesses could go on.
    pub(crate) fn allow_code(
        &self,
        source: IpAddr,
        is_hit: bool,
        now: Moment,
    ) -> Result<(), Refusal> {
        let allowance = match is_hit {
            true => self.wrong_codes.peek(source, WRONG_CODES_A_MINUTE, now),
            false => self.wrong_codes.take(source, WRONG_CODES_A_MINUTE, now),
        };
        allowance.granted(WRONG_CODES_A_MINUTE, "wrong join codes")
    }

    /// Writes the line that deny daemons read, unless too many have been written.
    pub(crate) fn log(&self, source: IpAddr, offence: &'static str, now: Moment) {
        let fits = |network, lines| self.log_lines.take_own(network, lines, now).wait.is_none();
        if fits(address::sender(source), LOG_LINES_A_MINUTE_PER_SENDER)
            && fits(IpNet::default(), LOG_LINES_A_MINUTE)
        {
            tracing::warn!("request refused from {source}: {offence}");
        }
    }

    pub(crate) fn prune(&self, now: Moment) {
        for limiter in [
            &self.lists,
            &self.other_reads,
            &self.failed_logins,
            &self.checks,
            &self.wrong_codes,
            &self.log_lines,
        ] {
            limiter.prune(now);
        }
    }
}
