#!/bin/sh
# Fetches, once, what the tests and benchmarks later serve to themselves on loopback:
#
#   wheels/       sentence-transformers and all that it needs, PyPI's PyTorch included
#   torch-venv/   those wheels, installed and byte-compiled
#   hf/           a Hugging Face cache that holds MiniLM
#   glibc-2.28/   the oldest C library that the shim must load with
#   nvidia/       NVIDIA's headers
#
#   scripts/test-assets.sh CACHE_FOLDER
set -eu

cache=$1
tools="$cache/tools/bin"
pins="$(dirname "$0")/requirements/model.txt"
model=sentence-transformers/all-MiniLM-L6-v2

# A stamp is written last, so a step that was interrupted runs again.
inputs="$(/usr/bin/python3 --version) $(paste -sd' ' "$pins") $model"
is_done() { [ "$(cat "$cache/$1/.done" 2>/dev/null)" = "$inputs" ]; }
mark_done() { echo "$inputs" >"$cache/$1/.done"; }

"$(dirname "$0")/nvidia-headers.sh" "$cache"

machine=$(uname -m)
"$(dirname "$0")/conda.sh" "$cache" sysroot "sysroot_linux-${machine#x86_}=2.28"
[ -e "$cache/glibc-2.28" ] || ln -sf "sysroot/$machine-conda-linux-gnu/sysroot" "$cache/glibc-2.28"

if ! is_done wheels; then
    echo "Downloading about 3 GB of wheels to $cache/wheels" >&2
    # Wheels of earlier pins must go, or the tests' index would offer them too.
    if [ -e "$cache/wheels/.done" ]; then
        rm -r "$cache/wheels"
    fi
    "$tools/pip" download --quiet --disable-pip-version-check --no-cache-dir --only-binary :all: \
        --dest "$cache/wheels" --requirement "$pins"
    mark_done wheels
fi

if ! is_done torch-venv; then
    echo "Installing them in $cache/torch-venv" >&2
    "$tools/uv" venv --quiet --allow-existing --python /usr/bin/python3 "$cache/torch-venv"
    "$tools/uv" pip install --quiet --python "$cache/torch-venv" --no-cache --compile-bytecode \
        --no-index --find-links "$cache/wheels" --requirement "$pins"
    mark_done torch-venv
fi

if ! is_done hf; then
    echo "Downloading $model to $cache/hf" >&2
    HF_HOME="$cache/hf" "$cache/torch-venv/bin/python" -c \
        'import sys, sentence_transformers as st; st.SentenceTransformer(sys.argv[1], device="cpu")' "$model"
    mark_done hf
fi
