#!/usr/bin/env bash
# Usage: tests/toolkit/gpu_kit/script_test.sh PROGRAM STAND_IN_DRIVER
# Runs the GPU kit's script on a host with few tools, and with stand-ins for the driver and for
# NVIDIA's tools.

# shellcheck disable=SC2016  # the stand-ins have variables of their own
set -euo pipefail

script=$PWD/tools/gpu_kit/run.sh program=$1 driver=$2
if [[ ! -e ${program%/*}/gpu/kernels-sm_90.ptx ]]; then
    echo "skipped: this build has no kernels for real GPUs"
    exit 77
fi

work=$(mktemp -d --tmpdir 'kit test.XXXXXX')
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    cat output >&2
    echo "FAILED: $*" >&2
    exit 1
}

mkdir bin scratch driver
ln -s "$driver" driver/libcuda.so.1
for tool in bash cat cut grep mkdir mktemp readlink realpath rm sed setsid sleep tail timeout; do
    ln -s "$(command -v $tool)" bin
done
run=(env PATH="$work/bin" CUDA_HOME=/nowhere TMPDIR="$work/scratch" LD_LIBRARY_PATH="$work/driver"
    "$script" --program "$program" --device cuda)

# stand_in TOOL SCRIPT
stand_in() {
    printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
}

# kit WANTED_STATUS ARGUMENT...
kit() {
    local status=0
    "${run[@]}" "${@:2}" >output 2>&1 || status=$?
    ((status == $1)) || fail "the status of '${*:2}' is $status, not $1"
}

# holds PATTERN...
holds() {
    local pattern
    for pattern; do
        grep -q -e "$pattern" output || fail "the output lacks '$pattern'"
    done
}

report_holds() {
    "$program" report gpu-kit.json >output
    holds "$@"
}

nothing_is_left() {
    local id
    while read -r id; do
        ! grep -qs '^State:.[^Z]' "/proc/$id/status" || fail "process $id is left"
    done <ids
    [[ -z $(ls scratch) ]] || fail "files are left"
    rm ids
}

echo "== Parts whose tools are absent are skipped by name"
kit 0 sanitizer instructions pytorch ncu
report_holds '| sanitizer | skipped |.*compute-sanitizer is absent' 'nvcc is absent' \
    'python3 is absent' 'ncu is absent' 'Stand-in GPU' 'libstand.*driver.so'

echo "== A part that fails does not stop the next, and a later call adds to the file"
stand_in compute-sanitizer 'echo "Invalid write in $2"; exit 1'
stand_in nvcc 'echo exit 77 >instructions; /bin/chmod +x instructions'
kit 1 sanitizer instructions
report_holds '| sanitizer | failed |.*compute-sanitizer ended with status 1' \
    'Invalid write in memcheck' 'Invalid write in racecheck' \
    '| instructions | skipped |.*finds no Hopper' '| pytorch | skipped |'

echo "== A sanitizer that has not run the program does not pass"
stand_in compute-sanitizer 'exit 0'
kit 1 sanitizer
holds 'memcheck did not get through'

echo "== ncu gets the worst case of an earlier call"
stand_in ncu 'while [ "$1" != --log-file ]; do shift; done; echo "Profiled $*" >"$2"'
kit 0 ncu
holds 'ncu *skipped.*kernels has timed nothing'
mkdir kernels
echo '{"format": "halfbyte-selftest", "version": 1, "device": "", "emulated": true, "complete": true,
       "cases": [{"name": "slow, 6 rows", "op": "linear", "rows": 6, "passed": true,
                  "moved_bytes": 9, "least_bytes": 1}]}' >kernels/kernels.json
"$program" kit record gpu-kit.json --part kernels --status passed --folder kernels
kit 0 ncu
report_holds '| ncu | passed |' 'Profiled .* --rows 6 --filter slow, 6 rows'

echo "== A part that hangs is cut off, with all its processes"
stand_in compute-sanitizer "trap '' TERM; setsid sleep 600 & printf '%s\n' \$! \$\$ >'$work/ids'; exec sleep 600"
for limit in 1 5 60; do  # a busy machine may cut it off before the stand-in has started
    kit 1 --time-limit=$limit sanitizer
    [[ ! -s ids ]] || break
done
report_holds '| sanitizer | timed out |'
nothing_is_left

echo "== So is one that is interrupted"
"${run[@]}" sanitizer >output 2>&1 &
until [[ -s ids ]]; do sleep 0.1; done
report_holds '| sanitizer | unfinished |'
kill -TERM $!
! wait $! || fail "the status is 0"
report_holds '| sanitizer | failed |.*interrupted'
nothing_is_left

echo "== Wrong arguments"
kit 2 bitz
holds "'bitz' is neither" 'selftest bits'
kit 2 --time-limit 481
holds 'from 1 to 460'
kit 2 --checkout "$work"
holds 'has no tests/fixtures'
kit 2 --device cpu
holds 'needs a GPU'
kit 2 --device emulated-gfx950 ncu
holds 'another device'

echo "== An AMD GPU whose every call fails"
ln -s "$driver" driver/libamdhip64.so.7
rm gpu-kit.json
kit 1 --device auto selftest ranks sanitizer
report_holds '| selftest | failed |' 'HIP could not.*the stand-in runs nothing' 'no second GPU' \
    "only for NVIDIA's"

echo "== An emulated chip"
rm gpu-kit.json
kit 0 --device emulated-sm_90 sanitizer
report_holds 'sm.*90 (emulated)' 'cannot watch an emulated chip'
