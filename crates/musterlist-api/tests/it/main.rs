//! The contract, rule by rule.

mod a2s;
mod heartbeat;
mod joining;
mod list;
mod minecraft;
mod names;
mod query;

/// Property tests are seeded, so that a failure repeats.
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
