//! Connecting back: takes the rounds that are due, paces them, runs them and reports.

mod a2s;
mod collector;
mod enet;
mod exchange;
mod prober;
mod queue;
mod round;
mod websocket;

pub(crate) use prober::{Prober, ProberHandle};
#[cfg(feature = "fuzzing")]
pub(crate) use {exchange::Step, round::exchange_for};
