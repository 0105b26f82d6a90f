//! The store of a node among several, which share Valkey.
//!
//! Valkey keeps an ordered log of commands and knows no rule. Every node applies every command to
//! its own registries, so all pass through the same states. The invariants are these.
//!
//! - **A replica changes only by the log**, in the log's order and at the log's times. A node's own
//!   commands are no exception, and it answers them only once it has applied them.
//! - **A gap always shows.** Each entry names the one before it. A node that cannot get from its
//!   position to the head, after a trim, a failover or a loss, loads a snapshot and replays from it.
//! - **The log is trimmed only behind the current snapshot**, which one node at a time writes.
//! - **A command is appended only under the catalog that allowed it**, and only before its sender
//!   is told that it failed.
//! - **A node never gives up a catalog for one that does not include it.** It writes its own back
//!   over an older one. If each has a change that the other lacks, it says so and does neither.
//! - **Drift shows.** Each entry carries the hash of its sender's state at an earlier position, and
//!   a node that had another there loads again.
//! - **The log names the version of its rules**, which is raised only when every live node knows
//!   the next. A node that meets a newer one stops before it, and leaves `/ready`.

mod batch;
mod fault;
mod join;
mod layout_1;
mod log;
mod member;
mod node;
mod replica;
mod replicator;
mod safety;
#[cfg(test)]
mod simulation;
mod snapshots;
mod valkey;

pub(super) use member::Cluster;
pub(super) use valkey::Valkey;
