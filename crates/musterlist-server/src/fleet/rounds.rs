//! When each server is probed.

use std::time::Duration;

use musterlist_api::VerificationMode;
use musterlist_index::Slot;

use super::{Check, Entry, Fleet};
use crate::clock::Moment;
use crate::probe::{Failure, Target};

pub(crate) const UNVERIFIED_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// Only a heartbeat can bring a round.
    Idle,
    Due,
    /// The prober holds a [`Ticket`] for it.
    Running,
}

/// The right to probe one server once. It lapses when the server moves or leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) mode: VerificationMode,
    pub(crate) target: Target,
    pub(crate) slot: Slot,
    serial: u32,
}

impl Entry {
    pub(super) fn sharing(self, check: Check, due: Moment) -> Self {
        match check.next_round(0.0) {
            Some(_) => Self { check, phase: Phase::Due, round_at: due, ..self },
            None => Self { check, phase: Phase::Idle, round_at: due - UNVERIFIED_PAUSE, ..self },
        }
    }
}

impl Fleet {
    pub(crate) fn has_due_round(&self, now: Moment) -> bool {
        !self.rules.app.disabled && self.due_rounds.first().is_some_and(|&(at, _)| at <= now)
    }

    /// Hands out the round that has been due longest. Each ticket must come back, through
    /// [`Fleet::finish_round`] or [`Fleet::postpone_round`].
    pub(crate) fn take_round(&mut self, now: Moment) -> Option<Ticket> {
        let &(_, slot) = self.due_rounds.first().filter(|_| self.has_due_round(now))?;
        let entry = *self.entry(slot)?;
        self.set_entry(slot, Some(Entry { phase: Phase::Running, round_at: now, ..entry }));
        let mode = self.rules.app.verification;
        Some(Ticket { mode, target: entry.target, slot, serial: entry.serial })
    }

    /// The entry that `ticket` is for, unless it has lapsed.
    pub(crate) fn holder(&self, ticket: &Ticket) -> Option<&Entry> {
        self.entry(ticket.slot).filter(|entry| entry.serial == ticket.serial)
    }

    /// Whether the round of `ticket` is still to be run: no other node has taken it.
    pub(crate) fn is_running(&self, ticket: &Ticket) -> bool {
        self.holder(ticket).is_some_and(|entry| entry.phase == Phase::Running)
    }

    /// What `outcome` makes of the check that `ticket` is for, unless it has lapsed.
    pub(crate) fn judge(&self, ticket: &Ticket, outcome: Result<(), Failure>) -> Option<Check> {
        let entry = self.holder(ticket)?;
        // A full ENet server ignores new connections, so its silence says nothing.
        let excused = ticket.mode == VerificationMode::Enet
            && outcome == Err(Failure::Silence)
            && entry.is_full
            && entry.check.is_listed();
        Some(if excused { entry.check } else { entry.check.after_round(outcome) })
    }

    pub(crate) fn finish_round(
        &mut self,
        ticket: &Ticket,
        outcome: Result<(), Failure>,
        now: Moment,
        jitter: f64,
    ) {
        if let Some(check) = self.judge(ticket, outcome) {
            self.set_check(ticket.slot, check, check.next_round(jitter).map(|wait| now + wait));
        }
    }

    /// Takes back a round that could not be run, through no fault of the server.
    pub(crate) fn postpone_round(&mut self, ticket: &Ticket, until: Moment) {
        if let Some(entry) = self.holder(ticket) {
            self.set_check(ticket.slot, entry.check, Some(until));
        }
    }

    pub(crate) fn set_check(&mut self, slot: Slot, check: Check, next_round: Option<Moment>) {
        if let Some(&entry) = self.entry(slot) {
            let phase = if next_round.is_some() { Phase::Due } else { Phase::Idle };
            let round_at = next_round.unwrap_or(entry.round_at);
            self.set_entry(slot, Some(Entry { check, phase, round_at, ..entry }));
        }
    }

    /// Takes on a check that was decided elsewhere, whose next round may not start before `due`.
    pub(crate) fn share_check(&mut self, slot: Slot, check: Check, due: Moment) {
        if let Some(&entry) = self.entry(slot) {
            self.set_entry(slot, Some(entry.sharing(check, due)));
        }
    }

    pub(super) fn retry_if_unverified(&mut self, slot: Slot, now: Moment) {
        if let Some(entry) = self.entry(slot)
            && entry.check.retries_on_heartbeat()
            && entry.phase == Phase::Idle
            && now.since(entry.round_at) >= UNVERIFIED_PAUSE
        {
            self.set_check(slot, entry.check, Some(now));
        }
    }
}
