//! The registry's rules, in virtual time and with no sockets.

mod app;
mod lives;
mod owners;
mod probes;
mod sweeps;
