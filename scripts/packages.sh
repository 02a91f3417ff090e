#!/bin/sh
# Installs the Debian packages of the named groups, and does nothing if they are all there.
# With --check it installs nothing, and exits 1 if any is missing.
#
#   scripts/packages.sh [--check] build|run|test|lint|bench|vm...
set -eu

fail() {
    echo "packages.sh: $*" >&2
    exit 2
}

boost_version() {
    case "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" in
        bookworm) echo 1.81 ;;
        *) echo 1.83 ;;
    esac
}

packages_of() {
    case "$1" in
        build)
            boost=$(boost_version)
            # g++ is here for libstdc++, which clang uses.
            echo make cmake ninja-build ccache mold clang-19 g++ pkg-config \
                python3 python3-venv ca-certificates \
                "libboost$boost-dev" "libboost-json$boost-dev" "libboost-url$boost-dev" \
                "libboost-container$boost-dev" libyaml-cpp-dev libtomlplusplus-dev libsqlite3-dev libsodium-dev \
                libcli11-dev libfmt-dev libspdlog-dev libmnl-dev libcurl4-openssl-dev libssl-dev
            ;;
        run) echo crun nftables python3 ca-certificates ;;
        test)
            echo libgtest-dev libgmock-dev librapidcheck-dev iproute2 iptables git mount util-linux openssl \
                binutils musl-tools golang-go
            ;;
        lint) echo clang-tidy-22 clang-format-19 shellcheck git ;;
        bench) echo podman netavark iptables nginx wrk ;;
        vm) echo qemu-system-x86 busybox-static e2fsprogs kmod xz-utils ;;
        *) fail "there is no group '$1'; choose from build, run, test, lint, bench and vm" ;;
    esac
}

is_installed() {
    dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

check_only=false
if [ "${1:-}" = --check ]; then
    check_only=true
    shift
fi

wanted=
for group in "$@"; do
    wanted="$wanted $(packages_of "$group")"
done
command -v dpkg-query >/dev/null ||
    fail "this needs Debian 12 or 13. Elsewhere, install the equivalents of these and run cmake:$wanted"

missing=
for package in $(echo "$wanted" | tr ' ' '\n' | sort -u); do
    is_installed "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
if $check_only; then
    exit 1
fi

as_root="$(dirname "$0")/as-root.sh"
echo "Installing these Debian packages with apt-get:$missing" >&2
"$as_root" apt-get update -qq
# shellcheck disable=SC2086  # One word for each package.
"$as_root" env DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends $missing
