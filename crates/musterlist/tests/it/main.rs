//! The command, run as users run it.

mod lan;
