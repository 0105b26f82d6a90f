# shellcheck shell=bash
scripts/test-windows
