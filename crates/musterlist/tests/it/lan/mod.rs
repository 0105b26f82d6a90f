//! `announce` and `browse` as real processes on networks that the tests build.

#![cfg(target_os = "linux")]

mod desk;
pub(crate) mod namespace;
mod networks;
