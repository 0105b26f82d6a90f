//! Ways in for the fuzzer to parsers that are otherwise private. Not part of the API.

use musterlist_api::VerificationMode;

use crate::probe::{Step, exchange_for};

/// Restores `lines` under a right checksum, so that they are parsed, and uses the result.
pub fn saved_list(lines: &[u8]) {
    crate::store::fuzzing::saved_list(lines);
}

/// Whether `answer` passes a UDP probe in `mode` whose random bytes were all 7.
pub fn probe_passes(mode: VerificationMode, answer: &[u8]) -> bool {
    exchange_for(mode).is_some_and(|mut exchange| {
        exchange.open([7; 16]);
        matches!(exchange.receive(answer), Step::Passed(_))
    })
}
