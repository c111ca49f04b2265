#!/usr/bin/env bash
# Usage: tools/make_tarball.sh BUILD_FOLDER program|gpu-kit
# Packs a finished build, with every library that it needs, into an archive in that folder.
# deploy/tarball/halfbyte.sh explains the folders. It takes the licences from Debian's packages.
set -euo pipefail
umask 022

readonly KIT_LIMIT=$((15 * 1024 * 1024))

# The parts of one glibc work only with each other, so we bring all that a driver may ask for.
# None asks for libmvec, which would take half a megabyte.
readonly GLIBC='libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1
    libanl.so.1 libresolv.so.2 libnss_compat.so.2 libnss_dns.so.2 libnss_files.so.2'
readonly CXX_RUNTIME='libstdc++.so.6 libgcc_s.so.1'
readonly COMPILED_IN='libabsl-dev libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev'

fail() {
    echo "$*" >&2
    exit 1
}

# add_notice PACKAGE
add_notice() {
    cp "/usr/share/doc/$1/copyright" "$notices/$1.txt"
    dpkg-query --show --showformat='${Package}: ${source:Package} ${source:Version}\n' "$1" >>"$work/sources"
}

# bring FILE DESTINATION. dpkg knows some files under /lib, and others under /usr/lib.
bring() {
    local file owner
    file=$(realpath "$1")
    owner=$(dpkg-query --search "*${file#/usr}") || fail "$file is in no package, so its licence is unknown"
    cp "$file" "$2"
    add_notice "${owner%%:*}"
}

add_program() {
    cmake --install "$build" --prefix "$root" --component program --strip >/dev/null
    mkdir -p "$root"/{libexec,lib/halfbyte,libstdc++,glibc/gconv} "$notices"
    mv "$root/bin/halfbyte" "$root/libexec"

    # Unlike a RUNPATH, an RPATH also serves the libraries' libraries, and precedes LD_LIBRARY_PATH.
    # shellcheck disable=SC2016  # the loader fills it in
    patchelf --force-rpath --set-rpath '$ORIGIN/../lib/halfbyte:$ORIGIN' "$root/libexec/halfbyte"
    ln "$root/libexec/halfbyte" "$root/libstdc++/halfbyte"
    install "$source/deploy/tarball/halfbyte.sh" "$root/bin/halfbyte"
}

add_libraries() {
    local needed name file system loader
    needed=$(env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$build/halfbyte")
    while read -r name _ file _; do
        if [[ $CXX_RUNTIME == *"$name"* ]]; then
            bring "$file" "$root/libstdc++/$name"
        elif [[ $GLIBC != *"$name"* ]]; then
            bring "$file" "$root/lib/halfbyte/$name"
        fi
    done < <(grep -F ' => ' <<<"$needed")

    loader=$(realpath "$(patchelf --print-interpreter "$build/halfbyte")")
    system=$(dirname "$loader")
    bring "$loader" "$root/glibc/halfbyte-loader"
    for name in $GLIBC; do
        [[ ! -e $system/$name ]] || cp "$system/$name" "$root/glibc"
    done

    # The encodings of src/base/text_encoding.cpp
    cp "$system"/gconv/{UTF-16,CP1252}.so "$root/glibc/gconv"
    grep -E '^(alias|module).*(UTF-16|CP1252)' "$system/gconv/gconv-modules" >"$root/glibc/gconv/gconv-modules"
}

# For a host that has none. Only Mozilla's, and none that this machine has added.
add_certificates() {
    cat /usr/share/ca-certificates/mozilla/*.crt >"$root/share/halfbyte/certificates.pem"
    add_notice ca-certificates
}

finish_notices() {
    local package
    for package in $COMPILED_IN; do
        add_notice "$package"
    done
    cp -r /usr/share/common-licenses "$notices"
    {
        echo "These packages of Debian 12 are included unchanged. Each has its notice in this folder."
        echo "Their source code, named after the colon, is what \`apt-get source NAME=VERSION\` fetches."
        echo
        sort -u "$work/sources"
    } >"$notices/README"
}

# The kit must be small, so it goes without the toy model, the manual and any links to it.
turn_into_kit() {
    rm -r "$root/share/halfbyte/tiny-glm" "$docs"/{README.md,docs,deploy,examples}
    sed -E 's/\[([^]]+)\]\([a-z-]+\.md[^)]*\)/\1/g' "$source/docs/gpu-kit.md" >"$root/README.md"
    install "$source/tools/gpu_kit/run.sh" "$root/run.sh"
    cp "$source"/tools/gpu_kit/{peers.py,instructions.cu} "$root"
}

[[ $# == 2 && $2 =~ ^(program|gpu-kit)$ ]] || fail "$(sed -n '2s/^# //p' "$0")"
source=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
kind=$2

for part in gpu/kernels-{gfx950.co,gfx942.co,sm_90.ptx,sm_90a.ptx}; do
    [[ -e $build/$part ]] || fail "$build lacks $part; \`make build GPU=1\` builds it."
done

if [[ $kind == gpu-kit ]]; then
    name=halfbyte-gpu-kit
else
    name=halfbyte-$("$build/halfbyte" --version | cut -d ' ' -f 2)-linux-$(uname -m)
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/$name
docs=$root/share/doc/halfbyte
notices=$docs/third-party

add_program
add_libraries
add_certificates
finish_notices
[[ $kind == program ]] || turn_into_kit

# A bare host can unpack gzip, but not always xz or zstd. libdeflate packs it tighter than gzip does.
tar --create --directory "$work" --sort=name --owner=0 --group=0 --numeric-owner "$name" |
    libdeflate-gzip -12 >"$work/archive"

archive=$build/$name.tar.gz
size=$(stat --format=%s "$work/archive")
rm -f "$archive"
if [[ $kind == gpu-kit ]] && ((size > KIT_LIMIT)); then
    fail "The kit would take $size bytes, and may take at most $KIT_LIMIT."
fi
mv "$work/archive" "$archive"
echo "Wrote $archive ($(numfmt --to=iec-i --suffix=B --format=%.1f "$size"))"
