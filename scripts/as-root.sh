#!/bin/sh
# Runs a command as root: directly if the caller is root, and through sudo otherwise.
# sudo would drop the proxy, CA, package index and Stoker settings, so they are kept by name.
set -eu

if [ "$(id -u)" -eq 0 ]; then
    exec "$@"
fi
if ! command -v sudo >/dev/null; then
    echo "This step needs root, and sudo is not installed. Run it again as root." >&2
    exit 1
fi

settings='[A-Za-z]+_(proxy|PROXY)|(PIP|UV|HF|STOKER|SSL_CERT)_[A-Z0-9_]+|(REQUESTS|CURL)_CA_BUNDLE'
kept=$(env | sed -nE "s/^($settings)=.*/\\1/p" | paste -sd, -)
exec sudo ${kept:+"--preserve-env=$kept"} -- "$@"
