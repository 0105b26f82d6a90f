//! Several nodes in one process and in virtual time. They run the real replicator, over a store in
//! memory that is harmed by seed. `SIMULATION_SEEDS=1000` tries more seeds than the usual few.

mod alone;
mod memory;
mod scenarios;
mod seats;
mod world;
