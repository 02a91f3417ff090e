#!/bin/sh
# Unpacks NVIDIA's headers from its wheels into CACHE_FOLDER/nvidia/include, once. Only tests use them.
#
#   scripts/nvidia-headers.sh CACHE_FOLDER
set -eu

cache=$1
target="$cache/nvidia"
pins="$(dirname "$0")/requirements/nvidia.txt"

if cmp -s "$pins" "$target/.done"; then
    exit 0
fi

echo "Unpacking the headers of $(paste -sd' ' "$pins") in $target" >&2
draft=$(mktemp -d)
trap 'rm -r "$draft"' EXIT
"$cache/tools/bin/pip" install --quiet --disable-pip-version-check --no-deps --only-binary :all: \
    --target "$draft" --requirement "$pins"
mkdir -p "$target/include"
for header in cuda.h cudaTypedefs.h nvml.h; do
    cp "$draft"/nvidia/*/include/"$header" "$target/include"
done
cp "$pins" "$target/.done"
