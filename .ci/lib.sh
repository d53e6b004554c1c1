# Sourced by each script here. It moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

: "${CI_STARTED:=$EPOCHSECONDS}"
export CI_STARTED

step() {
    printf '\n== %s (at %d s)\n' "$*" "$((EPOCHSECONDS - CI_STARTED))"
    "$@"
}

# Runs several command lines at once and prints their output in order. It fails if any of them does.
together() {
    local logs line index pids=() failed=()
    logs=$(mktemp -d)
    for line; do
        step bash -c "$line" &>"$logs/${#pids[@]}" &
        pids+=($!)
    done
    for index in "${!pids[@]}"; do
        wait "${pids[index]}" || failed+=("${*:index+1:1}")
        cat "$logs/$index"
    done
    rm -r "$logs"
    ((${#failed[@]} == 0)) && return
    printf '\nfailed: %s\n' "${failed[@]}" >&2
    return 1
}

install_with_apt() {
    ((EUID == 0)) && command -v apt-get >/dev/null || return
    local install=(apt-get install -qy --no-install-recommends "$@")
    export DEBIAN_FRONTEND=noninteractive
    # The package lists may be missing or stale.
    step "${install[@]}" || { step apt-get update -q && step "${install[@]}"; }
}

# Lets stable cargo take `-Zbuild-std`. Both variables are unstable interfaces, so they stay in CI.
enable_build_std() {
    export RUSTC_BOOTSTRAP=1
    local library=lib/rustlib/src/rust/library
    [[ -d "$(rustc --print sysroot)/$library" ]] && return

    local version prefix
    version=$(rustc --version | cut -d ' ' -f 2)
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/ratecore/rust-src-$version
    if ! command -v micromamba >/dev/null; then
        step rustup component add rust-src
        return
    fi
    if [[ ! -d "$prefix/$library" ]]; then
        step micromamba create -qy -p "$prefix" -c conda-forge --no-deps "rust-src=$version"
    fi
    export __CARGO_TESTS_ONLY_SRC_ROOT=$prefix/$library
}
