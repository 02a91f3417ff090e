#!/bin/sh
# Installs what is missing, builds Stoker, starts it and calls an example. Ctrl-C stops it.
set -eu
cd "$(dirname "$0")"
scripts/packages.sh build run
exec make --no-print-directory run
