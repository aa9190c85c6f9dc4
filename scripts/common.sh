# shellcheck shell=bash
# What the scripts share. Sourced, not run.

set -euo pipefail

root=$(realpath -- "$(dirname -- "${BASH_SOURCE[0]}")/..")
readonly root
PATH+=:/usr/sbin:/sbin  # plain `su` leaves these out
export CCACHE_SLOPPINESS=locale  # debhelper sets its own, and the package's objects are those of build
export CCACHE_BASEDIR=$root  # Meson's unity files name their sources by absolute paths

heading() {
    printf '\n== %s\n' "$*"
}

indent() {
    sed '/^$/d; s/^/    /'
}

complain() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    complain "$@"
    exit 1
}

bad_usage() {
    complain "$*; see --help"
    exit 2
}

is_root() {
    ((EUID == 0))
}

# require_root_access PURPOSE
require_root_access() {
    is_root || command -v sudo >/dev/null || die "root is needed to $1, and there is no sudo: run this as root"
}

# as_root [NAME=VALUE...] COMMAND...
as_root() {
    if is_root; then
        env "$@"
    else
        sudo env "$@"
    fi
}

# Sets `scratch` to a new folder, which goes when the script ends.
scratch=''
make_scratch() {
    trap remove_scratch EXIT
    scratch=$(mktemp -d)
}

remove_scratch() {
    [[ -z $scratch ]] || rm -rf -- "$scratch"
}

# Runs a long command in a process group of its own, so that a signal to the script ends the command's children too.
run_as_group() {
    local status=0
    setsid "$@" &
    trap 'kill -- "-$!"; wait; remove_scratch' EXIT
    wait "$!" || status=$?
    trap remove_scratch EXIT
    return "$status"
}

# configure FOLDER [MESON_OPTION...]: the options also reach a folder that exists already.
configure() {
    local folder=$root/$1
    shift
    mkdir -p "$folder"
    if [[ ! -e $folder/build.ninja ]]; then
        run_as_group flock "$folder" meson setup "$@" "$folder" "$root"
    elif (($#)); then
        run_as_group flock "$folder" meson configure "$@" "$folder"
    fi
}

# build FOLDER TARGET [MESON_OPTION...]: the lock makes scripts that run at once take turns.
build() {
    heading "Building in $1"
    configure "$1" "${@:3}"
    run_as_group flock "$root/$1" ninja -C "$root/$1" "$2"
}

# Makes the image of the lab's guest as the user, so that root finds it ready and downloads and compiles nothing.
prepare_guest() {
    heading "Preparing the guest in build/guest"
    run_as_group env PYTHONPATH="$root/lab" /usr/bin/python3 -B -m iblab.guest_image
}
