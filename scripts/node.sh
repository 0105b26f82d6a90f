# shellcheck shell=bash
# Sourced by what needs Node: installs it if it is missing, then the tools in package-lock.json.
command -v npm >/dev/null || need_packages nodejs npm
if ! node -e 'const [major, minor] = process.versions.node.split("."); process.exit(major * 100 + Number(minor) < 2010 ? 1 : 0)'; then
  echo "The pages' tools need Node 20.10 or later, as in Debian 13. This is $(node --version)." >&2
  exit 1
fi
[[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --no-audit --no-fund --ignore-scripts
