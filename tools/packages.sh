#!/usr/bin/env bash
# Usage: tools/packages.sh GROUP...
# On Debian 12, installs the missing packages of these groups. Elsewhere, lists them and fails.
set -euo pipefail

# The last column shows whether another system has the package: a program, a header, a Python
# module, or - for what the build can do without.
readonly PACKAGES='
build   make                  program:make
build   g++                   program:c++
build   cmake                 program:cmake
build   ninja-build           program:ninja
build   pkg-config            program:pkg-config
build   ccache                -
build   ca-certificates       -
build   libfmt-dev            header:fmt/core.h
build   libspdlog-dev         header:spdlog/spdlog.h
build   nlohmann-json3-dev    header:nlohmann/json.hpp
build   libcurl4-openssl-dev  header:curl/curl.h
build   libpcre2-dev          header:pcre2.h
build   libutf8proc-dev       header:utf8proc.h
build   libzstd-dev           header:zstd.h
build   libcsv-dev            header:csv.h
build   libabsl-dev           header:absl/time/time.h
build   libboost1.81-dev      header:boost/beast.hpp
build   libcli11-dev          header:CLI/CLI.hpp
build   libyaml-cpp-dev       header:yaml-cpp/yaml.h
build   prometheus-cpp-dev    header:prometheus/registry.h
build   libhwloc-dev          header:hwloc.h
build   libboost-context1.81-dev header:boost/context/fiber.hpp
mpi     libopenmpi-dev        program:mpicxx
mpi     openmpi-bin           program:mpirun
gpu     clang-22              program:clang++-22
gpu     lld-22                program:ld.lld-22
gpu     zstd                  program:zstd
hip     libamdhip64-dev       -
deb     dpkg-dev              program:dpkg-shlibdeps
tarball patchelf              program:patchelf
tarball dpkg                  program:dpkg-query
tarball libdeflate-tools      program:libdeflate-gzip
roots   debootstrap           program:debootstrap
roots   curl                  program:curl
roots   openssl               program:openssl
test    curl                  program:curl
test    iproute2              program:ip
test    libgtest-dev          header:gtest/gtest.h
test    libgmock-dev          header:gmock/gmock.h
test    libsimde-dev          header:simde/x86/avx512.h
test    zlib1g-dev            header:zlib.h
sanitize clang-22             program:clang++-22
sanitize lld-22               program:ld.lld-22
sanitize libclang-rt-22-dev   -
sanitize llvm-22              -
arm     g++-aarch64-linux-gnu program:aarch64-linux-gnu-g++
arm     qemu-user             program:qemu-aarch64
arm     googletest            -
python  python3               program:python3
python  python3-venv          module:ensurepip
python  ca-certificates       -
browser chromium              program:chromium
browser fonts-dejavu-core     -
agents  iproute2              program:ip
agents  util-linux            program:unshare
lint    clang-format-22       program:clang-format-22
lint    clang-tidy-22         program:clang-tidy-22
lint    shellcheck            program:shellcheck
'

is_debian_12() {
    grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

is_found() {
    local name=${1#*:}
    case $1 in
        program:*) command -v "$name" ;;
        header:*) printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$name" | "${CXX:-c++}" -E -x c++ - ;;
        module:*) python3 -c "import $name" ;;
    esac >/dev/null 2>&1
}

install_packages() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
    if ((EUID == 0)); then
        echo "Installing missing packages: $*"
    elif command -v sudo >/dev/null; then
        echo "Installing missing packages, with sudo: $*"
        apt=(sudo "${apt[@]}")
    else
        echo "Packages are missing and there is no sudo. As root, run: apt-get install $*"
        return 1
    fi

    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update || true
    for package in "$@"; do
        if [[ -z $(apt-cache madison "$package") ]]; then
            echo "No source of apt offers $package. It may be in the suite bookworm-security, as LLVM 22"
            echo "is: a normal installation of Debian has that source, but debootstrap leaves it out."
            return 1
        fi
    done
    if ! "${apt[@]}" install --yes --no-install-recommends --no-remove "$@"; then
        echo "The installation failed. This script never removes a package that conflicts (such as"
        echo "an older Boost). To decide for yourself, run as root: apt-get install $*"
        return 1
    fi
}

missing=()
while read -r group package sign; do
    if [[ -z $group || " $* " != *" $group "* ]]; then
        continue
    elif is_debian_12; then
        is_installed "$package" || missing+=("$package")
    else
        is_found "$sign" || missing+=("$package (${sign/:/ })")
    fi
done <<<"$PACKAGES"

if ((${#missing[@]} == 0)); then
    exit 0
elif is_debian_12; then
    install_packages "${missing[@]}" >&2
else
    echo "These are missing. Install your system's equivalents of the Debian 12 packages:" >&2
    printf '  %s\n' "${missing[@]}" >&2
    exit 1
fi
