#!/bin/sh
# Installs what is missing, builds Stoker and runs its unit and end-to-end tests.
set -eu
cd "$(dirname "$0")"
scripts/packages.sh build run test
exec make --no-print-directory test
