#!/usr/bin/env bash
# Usage, as root: tools/rehearse_gpu_kit.sh [OPTION...] [STEP...]
# Tries the two archives in build/ in minimal roots, which have none of our packages.
# `make rehearse` makes them first.
#
# The steps, by default all. The kit from start to end, in Debian 12:
#   fixtures  in a checkout, on an emulated sm_90
#   synth     with no checkout, on an emulated gfx950
# The tarball, with a stand-in for the driver, on a glibc that is:
#   older     Debian 11's
#   same      Debian 12's
#   newer     Debian 13's
#
#   --mirror URL     instead of the one in this machine's apt sources
#   --bases FOLDER   keep the debootstrapped roots there, for the next time
set -euo pipefail
# shellcheck source=tools/roots.sh
source "$(dirname "$0")/roots.sh"

readonly PLACE='/opt/two words'
readonly LIBRARIES=/usr/lib/x86_64-linux-gnu

# fresh_root SUITE ARCHIVE. Leaves it in `root`, with the archive's contents in PLACE.
fresh_root() {
    if [[ ! -d $bases/$1 ]]; then
        mirror=${mirror:-$(host_mirror bookworm)}
        [[ -n $mirror ]] || fail "apt knows no mirror of Debian here; give --mirror"
        unshare --mount --propagation private debootstrap --variant=minbase "$1" "$bases/$1.new" "$mirror"
        mv "$bases/$1.new" "$bases/$1"
    fi
    root=$work/$step
    cp -a --one-file-system "$bases/$1" "$root"
    mkdir "$root$PLACE"
    cp "$2" "$root/tmp/archive.tar.gz"
    enter "$root" "tar -xf /tmp/archive.tar.gz -C '$PLACE' --strip-components 1"
}

# expect TEXT SCRIPT. Whatever its status, the script must print that text in the root.
expect() {
    local output
    output=$(enter "$root" "$2" 2>&1) || true
    [[ $output == *"$1"* ]] || fail "'$2' did not print '$1', but:"$'\n'"$output"
    echo "ok: $1"
}

# run_kit FOLDER DEVICE
run_kit() {
    enter "$root" "cd $1 && '$PLACE/run.sh' --device $2 --output-file /tmp/results.json"
    enter "$root" "'$PLACE/bin/halfbyte' report /tmp/results.json --output-file /tmp/report.md" >/dev/null

    local part
    for part in selftest bits ranks ceilings kernels steps; do
        expect "| $part | passed |" 'cat /tmp/report.md'
    done
    for part in sanitizer instructions pytorch ncu; do
        expect "| $part | skipped |" 'cat /tmp/report.md'
    done
}

step_fixtures() {
    fresh_root bookworm "$kit"
    mkdir "$root/srv/checkout"
    tar -c -C "$source" tests/fixtures/models models | tar -x -C "$root/srv/checkout"
    run_kit /srv/checkout emulated-sm_90
    expect glm-quark-mxfp4 'cat /tmp/report.md'
}

step_synth() {
    fresh_root bookworm "$kit"
    run_kit /root emulated-gfx950
    expect synth-small 'cat /tmp/report.md'
}

check_serving() {
    ask_server "$root" "setpriv --reuid nobody --regid nogroup --clear-groups \
        halfbyte serve --model-path '$PLACE/share/halfbyte/tiny-glm' --tp 2 --threads 1 --port 0"
    [[ $reply == *'#### 37'* ]] || fail "the answer is wrong"
}

check_environment() {
    expect 'Variables for the loader: 0' "halfbyte serve --model-path '$PLACE/share/halfbyte/tiny-glm' --port 0 >/tmp/log 2>&1 &
        until grep -q Ready /tmp/log; do kill -0 \$! && sleep 0.1 || exit; done
        echo Variables for the loader: \$(grep -cz ^LD_ /proc/\$!/environ)"
}

# The stand-in needs apt's own library. As a vendor's is, that was built against the root's glibc
# and libstdc++, and brings in more of the root's libraries.
check_driver() {
    local apt_library=("$root$LIBRARIES"/libapt-pkg.so.*.0.0)
    mkdir "$root/opt/driver"
    c++ -std=c++20 -shared -fPIC -nostdlib -I "$source/src" "$source"/tests/toolkit/gpu_kit/driver/*.cpp \
        -Wl,--no-as-needed,-soname,libcuda.so.1 "${apt_library[0]}" -o "$root/opt/driver/libcuda.so.1"

    local start='halfbyte kit start /tmp/results.json --device cuda'
    expect "NVIDIA's driver is not installed" "$start"
    expect 'cuda 1 Stand-in GPU' "LD_LIBRARY_PATH=/opt/driver $start"
    expect 'cuda 1 Stand-in GPU' "LD_PRELOAD=/opt/driver/libcuda.so.1 $start"  # as NVIDIA's tools get in
    expect 'cuda 1 Stand-in GPU' "echo /opt/driver >/etc/ld.so.conf.d/driver.conf && ldconfig && $start"
    expect "\"glibc\": \"$1\"" 'cat /tmp/results.json'
}

check_encodings() {
    local encoding
    for encoding in UTF-16 WINDOWS-1252; do
        sed 's/Stand-in/Café/' "$root/tmp/results.json" | iconv -f UTF-8 -t $encoding >"$root/tmp/saved.json"
        expect 'Café GPU' 'halfbyte report /tmp/saved.json'
    done
}

# Our own server stands for the hub. It has no model, so the program only gets as far as its reply.
check_certificates() {
    local port='' fetch
    openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=hub.test \
        -keyout "$work/key.pem" -out "$work/hub.pem" 2>/dev/null
    : >"$work/hub.log"
    openssl s_server -www -accept 127.0.0.1:0 -key "$work/key.pem" -cert "$work/hub.pem" >"$work/hub.log" 2>&1 &
    server=$!
    while [[ -z $port ]]; do
        kill -0 "$server" || fail "openssl does not serve"
        sleep 0.1
        port=$(sed -n 's/^ACCEPT .*://p' "$work/hub.log")
    done

    echo '127.0.0.1 hub.test' >>"$root/etc/hosts"
    fetch="env -i HOME=/root HF_ENDPOINT=https://hub.test:$port /usr/bin/halfbyte inspect --model-path a/b"
    expect 'cannot be verified' "$fetch"
    install -D "$work/hub.pem" "$root/etc/pki/tls/certs/ca-bundle.crt"  # where Red Hat has them
    expect 'is not a list of files' "$fetch"
    stop_server
}

# check_tarball SUITE GLIBC. The second is the version that the program should run on.
check_tarball() {
    fresh_root "$1" "$tarball"
    ln -s "$PLACE/bin/halfbyte" "$root/usr/bin/halfbyte"
    if [[ $step == older ]]; then
        rm -r "$root$LIBRARIES/gconv"  # other systems keep it where our glibc does not look
    fi

    check_serving
    check_environment
    check_driver "$2"
    check_encodings
    check_certificates

    # The module is found, and only MPI itself is missing.
    expect 'libmpi.so.40: cannot open' "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 \
        halfbyte generate --model-path '$PLACE/share/halfbyte/tiny-glm' --tp 2 --device cpu --prompt 1"

    rm "$root$LIBRARIES"/libstdc++.so.6*
    expect 'halfbyte 0.' 'halfbyte --version'
}

step_older() {
    check_tarball bullseye 2.36
}

step_same() {
    check_tarball bookworm 2.36
}

step_newer() {
    check_tarball trixie 2.41
}

source=$(realpath "$(dirname "$0")/..")
mirror='' bases='' steps=()
while (($# > 0)); do
    case $1 in
        --mirror | --bases)
            declare "${1#--}=${2?$1 needs a value}"
            shift
            ;;
        fixtures | synth | older | same | newer) steps+=("$1") ;;
        *) sed -n '2,/^set /s/^# \?//p' "$0" >&2 && exit 2 ;;
    esac
    shift
done
((${#steps[@]} > 0)) || steps=(fixtures synth older same newer)
((EUID == 0)) || fail "only root can make and enter a root"

kit=$source/build/halfbyte-gpu-kit.tar.gz
tarball=$source/build/halfbyte-$("$source/build/halfbyte" --version | cut -d ' ' -f 2)-linux-x86_64.tar.gz
[[ -e $kit && -e $tarball ]] || fail "build/ lacks an archive; \`make rehearse\` makes both"

work=$(mktemp -d --tmpdir halfbyte-rehearsal.XXXXXX)
bases=${bases:-$work/bases}
mkdir -p "$bases"
trap 'stop_server; rm -rf --one-file-system "$work"' EXIT

for step in "${steps[@]}"; do
    printf '\n======== %s\n' "$step"
    "step_$step"
done
printf '\nPassed: %s\n' "${steps[*]}"
