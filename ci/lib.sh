# shellcheck shell=bash
# What the scripts in ci/ share: installing packages, building, and unpacking peers.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "there is no sudo; run this as root first: $*"
    fi
}

update_package_lists() {
    [ -n "${lists_updated:-}" ] || as_root apt-get update -qq
    lists_updated=1
}

# install_packages GROUP...: installs what ci/packages lists for them and is missing.
install_packages() {
    local group packages package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian: assuming that the equivalents of ci/packages are installed." >&2
        return
    fi
    while read -r group packages; do
        [[ " $* " == *" $group "* ]] || continue
        for package in $packages; do
            [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
                missing+=("$package")
        done
    done <"$root/ci/packages"
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}"
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" </dev/null >/dev/null
}

# unpack_peers PACKAGE...: unpacks them under build/peers. Installing ibacm, opensm or a kernel
# would start a service, or change what the machine boots.
unpack_peers() {
    local package peers=$root/build/peers
    mkdir -p "$peers/debs"
    for package in "$@"; do
        [ ! -e "$peers/debs/$package.unpacked" ] || continue
        echo "Unpacking $package"
        (
            cd "$peers/debs" || exit
            rm -f "$package"_*.deb
            fetch=(apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
            "${fetch[@]}" 2>/dev/null || { update_package_lists && "${fetch[@]}"; } || exit
            dpkg -x "$package"_*.deb "$peers" && rm "$package"_*.deb && touch "$package.unpacked"
        ) || die "cannot download $package"
    done
}

# build NAME: builds build/NAME, and shows the output only if that fails.
build() {
    local dir=$root/build/$1 log=$root/build/$1.log setup
    case $1 in
    plain) setup=(meson setup -Dtests=false) ;;
    gcc) setup=(env CC=gcc CXX=g++ meson setup --werror) ;;
    sanitized)
        setup=(env CC=clang CXX=clang++ meson setup --werror -Doptimization=1 -Dfuzzers=true
            "-Db_sanitize=address,undefined"
            "-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all"
            -Dcpp_args=-fno-sanitize-recover=all)
        ;;
    esac
    echo "Building build/$1"
    mkdir -p "$root/build"
    {
        { [ -e "$dir/build.ninja" ] || "${setup[@]}" "$dir" "$root"; } && ninja -C "$dir"
    } >"$log" 2>&1 || {
        grep -v '^\[[0-9]*/' "$log" | tail -n 60 >&2
        return 1
    }
}

# The least that a program can do with the installed library.
# shellcheck disable=SC2034
library_user='#include <ibway/resolver.h>

int main(void)
{
    struct ibway_options options;

    ibway_options_init(&options);
    ibway_resolver_free(ibway_resolver_new(&options.resolver, 1));
}'
