# shellcheck shell=bash
# Sourced by what builds for another system. It defines `cross`, which runs cargo with the standard
# library built from source, so that no prebuilt one has to exist for the toolchain's exact version.

need_packages gcc-mingw-w64-x86-64-win32

rust_source=$(rustc --print sysroot)/lib/rustlib/src/rust/library
if [[ ! -d $rust_source ]]; then
  rust_version=$(rustc --version | cut -d ' ' -f 2)
  rust_prefix=${tools:?}/rust-src-$rust_version
  rust_source=$rust_prefix/lib/rustlib/src/rust/library
  if [[ ! -d $rust_source ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "This needs 'rustup component add rust-src', or micromamba to install it with." >&2
      exit 1
    fi
    micromamba create --quiet --yes --no-deps --prefix "$rust_prefix" --channel conda-forge \
      "rust-src=$rust_version"
  fi
fi

cross_target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}/cross")

# The crates that a game links.
# shellcheck disable=SC2034 # The scripts that source this one use it.
client_crates=(-p musterlist-api -p musterlist-beacon -p musterlist-lan -p musterlist-client)

# cross TARGET SUBCOMMAND ARGUMENT...
cross() {
  RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$rust_source \
    cargo "$2" --locked -Zbuild-std --target "$1" --target-dir "$cross_target" "${@:3}"
}
