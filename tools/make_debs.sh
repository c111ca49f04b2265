#!/usr/bin/env bash
# Usage: tools/make_debs.sh BUILD_FOLDER
# Packs a finished build into the two packages of deploy/debian/control, in that folder.
set -euo pipefail
umask 022

source=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
version=$("$build/halfbyte" --version | cut -d ' ' -f 2)
maintainer=$(sed -n 's/^Maintainer: //p' "$source/deploy/debian/control")

for part in libhalfbyte-mpi.so gpu/kernels-{gfx950.co,gfx942.co,sm_90.ptx}; do
    if [[ ! -e $build/$part ]]; then
        echo "$build lacks $part, which a package must have; \`make package\` builds it." >&2
        exit 1
    fi
done

# dpkg's tools expect to stand in a source package.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/deploy/debian" debian
cat >debian/changelog <<TEXT
halfbyte ($version) bookworm; urgency=medium

  * Release $version.

 -- $maintainer  $(date --utc --rfc-email --date "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")
TEXT

stage() {
    local root=debian/$1 component=$2
    local docs=$root/usr/share/doc/$1
    DESTDIR=$PWD/$root cmake --install "$build" --prefix /usr --component "$component" --strip >/dev/null

    mkdir -p "$root/DEBIAN" "$docs/third-party"
    rm -f "$docs/LICENSE"
    cp debian/copyright "$docs"
    gzip -9n <debian/changelog >"$docs/changelog.gz"
    for library in libabsl-dev libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev; do
        cp "/usr/share/doc/$library/copyright" "$docs/third-party/$library.txt"
    done
}

pack() {
    local root=debian/$1
    (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
    dpkg-gencontrol "-p$1" "-P$root" "-T$root.substvars"
    dpkg-deb --root-owner-group --build "$root" "$build"
}

stage halfbyte program
stage libhalfbyte-dev library

# The module is loaded only under a launcher, so what it needs is only suggested.
dpkg-shlibdeps -Tdebian/halfbyte.substvars -dDepends debian/halfbyte/usr/bin/halfbyte \
    -dSuggests debian/halfbyte/usr/lib/halfbyte/libhalfbyte-mpi.so

rm -f "$build"/{halfbyte,libhalfbyte-dev}_*.deb
pack halfbyte
pack libhalfbyte-dev
