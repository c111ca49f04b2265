#!/usr/bin/env bash
# Usage: tools/venv.sh REQUIREMENTS COMMAND...
# Runs a command in a virtual environment that holds these requirements. The environment is made
# once, in the user's cache folder, and serves every checkout with the same requirements.
set -euo pipefail

requirements=$1
shift

cache=${XDG_CACHE_HOME:-$HOME/.cache}/halfbyte/venvs
key=$({ python3 -c 'import sys; print(sys.version, sys.base_prefix)' && cat "$requirements"; } | sha256sum)
venv=$cache/${key:0:16}

mkdir -p "$cache"
(
    flock 9
    if [[ ! -e $venv/last-used ]]; then
        echo "Installing $requirements into $venv" >&2
        # One with PyTorch takes gigabytes, so those that are no longer used make way.
        find "$cache" -mindepth 2 -maxdepth 2 -name last-used -mtime +14 -printf '%h\0' | xargs -0 rm -rf
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check -r "$requirements" >&2
    fi
    touch "$venv/last-used"
) 9>"$venv.lock"

VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH exec "$@"
