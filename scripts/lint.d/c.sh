# shellcheck shell=bash
need_packages cppcheck
cppcheck --quiet --error-exitcode=1 --std=c99 --std=c++11 --library=posix \
  --enable=warning,style,performance,portability -I crates/musterlist-ffi/include crates/musterlist-ffi
# The workspace's own run has every feature on.
cargo clippy --locked -p musterlist-ffi --no-default-features -- --deny warnings
