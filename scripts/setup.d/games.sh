# shellcheck shell=bash
# Real games for the enet probe to check.
need_packages libenet-dev godot3-server
