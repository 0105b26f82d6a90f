# shellcheck shell=bash
need_packages shellcheck
export PATH="$PATH:${tools:?}/actionlint/bin"
if ! command -v actionlint >/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "This needs actionlint on the PATH, or micromamba to install it with." >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$tools/actionlint" --channel conda-forge actionlint
fi
actionlint
