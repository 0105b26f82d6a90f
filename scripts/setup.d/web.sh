# shellcheck shell=bash
# The pages' tests drive Chromium from Node, and paste the console's snippets into curl.
source scripts/node.sh
command -v "${CHROMIUM:-chromium}" >/dev/null || need_packages chromium
need_packages curl
