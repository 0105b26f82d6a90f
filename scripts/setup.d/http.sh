# shellcheck shell=bash
need_packages curl
