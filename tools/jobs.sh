#!/usr/bin/env bash
# Prints how many compilers can run at once, given the cores, the memory and the cgroup's limits.
set -euo pipefail

readonly BYTES_PER_JOB=$((1536 * 1024 * 1024))

# nproc would obey these, which are meant for other programs.
jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)

# Allows a job for each $2 in $1. A limit that is not a number ("max", -1, nothing) is no limit.
limit() {
    if [[ ${1:-} =~ ^[0-9]+$ && ${2:-} =~ ^[0-9]+$ ]] && (($1 / $2 < jobs)); then
        jobs=$(($1 / $2))
    fi
}

content() {
    cat "$1" 2>/dev/null || true
}

limit "$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)" $((BYTES_PER_JOB / 1024))

while IFS=: read -r _ controllers path; do
    # Limits above this cgroup bind it too. In a container, only the topmost folder may exist.
    while true; do
        folder=/sys/fs/cgroup/$controllers$path
        read -r quota period <<<"$(content "$folder/cpu.max")"
        limit "$quota" "$period"
        limit "$(content "$folder/cpu.cfs_quota_us")" "$(content "$folder/cpu.cfs_period_us")"
        limit "$(content "$folder/memory.max")" $BYTES_PER_JOB
        limit "$(content "$folder/memory.limit_in_bytes")" $BYTES_PER_JOB
        [[ $path == */?* ]] || break
        path=${path%/*}
    done
done < <(content /proc/self/cgroup | grep -E '^[0-9]+:(|memory|cpu|cpu,cpuacct):')

echo $((jobs > 0 ? jobs : 1))
