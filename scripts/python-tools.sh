#!/bin/sh
# Installs the pinned Python tools of the named groups into a virtual environment, once.
#
#   scripts/python-tools.sh FOLDER build|test|lint|conda...
set -eu

venv=$1
shift

# An environment made by an earlier release's Python holds nothing that this one can import.
if [ "$(cat "$venv/python.version" 2>/dev/null)" != "$(/usr/bin/python3 --version)" ]; then
    /usr/bin/python3 -m venv --clear "$venv"
    /usr/bin/python3 --version >"$venv/python.version"
fi

for group in "$@"; do
    pins="$(dirname "$0")/requirements/$group.txt"
    if ! cmp -s "$pins" "$venv/$group.installed"; then
        echo "Installing into $venv with pip: $(paste -sd' ' "$pins")" >&2
        "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$pins"
        cp "$pins" "$venv/$group.installed"
    fi
done
