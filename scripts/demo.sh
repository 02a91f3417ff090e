#!/bin/bash
# What `make run` does as root: starts `stoker up`, deploys an example, calls it from zero, and keeps
# serving until Ctrl-C. STOKER_DATA_DIR, STOKER_LISTEN and STOKER_GATEWAY_LISTEN override the defaults.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly stoker=build/stoker
readonly data_dir=${STOKER_DATA_DIR:-/var/lib/stoker}
readonly listen=${STOKER_LISTEN:-127.0.0.1:7700}
readonly gateway_listen=${STOKER_GATEWAY_LISTEN:-127.0.0.1:7701}
readonly start_limit_s=60

# The example is read where it lies, and root must leave no files in the checkout.
export PYTHONDONTWRITEBYTECODE=1

show_and_run() {
    printf '\n$ %s\n' "$1"
    eval "$1"
}

# Returns once the server has exited, with its status. A trapped signal ends `wait` early.
wait_for_server() {
    while kill -0 "$server" 2>/dev/null; do
        wait "$server" || true
    done
    wait "$server"
}

stop_server() {
    trap '' INT TERM HUP
    trap - EXIT
    kill -INT "$server" 2>/dev/null || true
    wait_for_server
}

is_ready() {
    [[ -s $data_dir/admin.token ]] &&
        STOKER_TOKEN=$(<"$data_dir/admin.token") "$stoker" endpoint list >/dev/null 2>&1
}

flags=(--data-dir "$data_dir" --listen "$listen" --gateway-listen "$gateway_listen")
# The second path is how WSL offers a GPU.
if [[ ! -e /proc/driver/nvidia/version && ! -e /dev/dxg ]]; then
    echo "There is no NVIDIA driver here, so this node has two simulated GPUs."
    flags+=(--simulate-gpus 2xA100-80GB)
fi

# In a session of its own the server gets one SIGINT, from here, however this script ends.
# A shell starts background commands with that signal ignored, which env undoes.
printf '\n$ %s\n' "$stoker up ${flags[*]}"
setsid env --default-signal=INT,QUIT "$stoker" up "${flags[@]}" &
server=$!
trap 'stop_server; exit' INT TERM HUP
trap stop_server EXIT

export STOKER_URL=http://$listen
until is_ready; do
    if ! kill -0 "$server" 2>/dev/null; then
        exit 1
    fi
    if ((SECONDS > start_limit_s)); then
        echo "stoker up was not ready after $start_limit_s s. Run: sudo $stoker doctor" >&2
        exit 1
    fi
    sleep 0.1
done
STOKER_TOKEN=$(<"$data_dir/admin.token")
export STOKER_TOKEN

show_and_run "$stoker deploy examples/hello/app.py"
show_and_run "$stoker endpoint cool word-count --to fork"
show_and_run "$stoker invoke word-count --data '{\"text\": \"this call started from zero\"}'"

cat <<TEXT

Stoker is serving. Try this next, in another terminal in $PWD:

    ${SUDO_USER:+sudo }cat $data_dir/admin.token | $stoker login $STOKER_URL
    $stoker invoke word-count --data '{"text": "hello again"}'
    $stoker endpoint get word-count
    $stoker logs word-count
    $stoker deploy examples/minilm/app.py    # a real model; downloads PyTorch, about 3 GB
    $stoker endpoint list

Ctrl-C stops Stoker and its replicas.
TEXT
wait_for_server
