# shellcheck shell=bash
cargo build --locked -p musterlist -p musterlist-client --bins --example guess
# The game broadcasts, so the guides run on a network of their own, and end with their shell.
unshare --map-root-user --net --pid --mount-proc --kill-child scripts/run-guides "${CARGO_TARGET_DIR:-target}/debug"
