#!/bin/sh
# Installs conda-forge's etcd and Kubernetes control plane into CACHE_FOLDER/kubernetes, once. It starts nothing.
#
#   scripts/kubernetes.sh CACHE_FOLDER
set -eu

cache=$1
target="$cache/kubernetes"
pins="kubernetes-server=1.34 etcd=3.4"

if [ "$(cat "$target/.done" 2>/dev/null)" = "$pins" ]; then
    exit 0
fi
"$(dirname "$0")/python-tools.sh" "$cache/tools" kubernetes

echo "Installing $pins in $target" >&2
# shellcheck disable=SC2086  # One word for each package.
"$cache/tools/bin/python" - "$target" $pins <<'PYTHON'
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
