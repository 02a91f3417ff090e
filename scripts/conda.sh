#!/bin/sh
# Installs packages of conda-forge into CACHE_FOLDER/NAME, once. It starts nothing.
#
#   scripts/conda.sh CACHE_FOLDER NAME PACKAGE...
set -eu

cache=$1
target="$cache/$2"
shift 2
pins=$*

if [ "$(cat "$target/.done" 2>/dev/null)" = "$pins" ]; then
    exit 0
fi
"$(dirname "$0")/python-tools.sh" "$cache/tools" conda

echo "Installing $pins in $target" >&2
"$cache/tools/bin/python" - "$target" "$@" <<'PYTHON'
import asyncio
import sys
import tempfile

import rattler


async def install(target, *specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    with tempfile.TemporaryDirectory() as downloads:
        await rattler.install(records, target, cache_dir=downloads, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
PYTHON
echo "$pins" >"$target/.done"
