# shellcheck shell=bash
need_packages lua-check
luacheck --quiet --std lua51 --max-line-length 120 crates/musterlist-server/src/store/cluster/log.lua \
  --read-globals redis ARGV
