#!/usr/bin/env bash
# Usage: tests/cli/two_hosts.sh PROGRAM
# Serves with TP2 under Open MPI, across two network namespaces that stand for hosts, and expects the
# bits that two threads give.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# mpirun calls this script in place of ssh.
if [[ $1 == 10.77.0.2 ]]; then
    shift
    exec nsenter --target "$SECOND_HOST" --net --uts sh -c "$*"
fi

# The first host. Every process ends with its namespace.
if [[ $$ != 1 ]]; then
    isolate=(unshare --map-root-user --net --uts --pid --fork --kill-child --mount-proc)
    if ! "${isolate[@]}" ip link add near type veth peer name far; then
        echo "skipped: this system does not let the test make network namespaces"
        exit 77
    fi
    exec "${isolate[@]}" "$0" "$@"
fi

unshare --net --uts sh -c 'hostname second && exec sleep 600' &
export SECOND_HOST=$!
on_second() { nsenter --target "$SECOND_HOST" --net --uts "$@"; }
until [[ $(on_second hostname) == second ]]; do sleep 0.05; done

hostname first
ip link add near type veth peer name far netns "$SECOND_HOST"
ip address add 10.77.0.1/24 dev near
on_second ip address add 10.77.0.2/24 dev far
for link in lo near; do ip link set "$link" up; done
for link in lo far; do on_second ip link set "$link" up; done

answer_from() {
    local url=http://127.0.0.1:$1
    curl --noproxy '*' --silent --fail --output /dev/null --retry 60 --retry-delay 1 --retry-all-errors "$url/health"
    curl --noproxy '*' --silent --fail "$url/v1/completions" --data \
        '{"prompt": "A prompt of more than sixteen tokens", "max_tokens": 20, "logprobs": 2, "seed": 1}' |
        grep --only-matching '"choices".*'
}
bytes_sent_by_second() { on_second cat /proc/net/dev | awk '$1 == "far:" { print $10 }'; }

serve=("$1" serve --model-path tests/fixtures/models/glm-wide --tp 2 --threads 1
    --kv-cache-dtype fp8_e4m3 --speculative-num-steps 2 --max-running-requests 4)
"${serve[@]}" --port 30001 &
mpirun --allow-run-as-root --bind-to none --host 10.77.0.1,10.77.0.2 -n 2 \
    --mca plm_rsh_agent "$(realpath "$0")" --mca btl self,tcp --mca mpi_yield_when_idle 1 \
    "${serve[@]}" --port 30002 &

from_threads=$(answer_from 30001)
from_hosts=$(answer_from 30002)
echo "$from_threads"
echo "$from_hosts"
echo "The second host sent $(bytes_sent_by_second) bytes"
[[ $from_hosts == "$from_threads" ]] && (($(bytes_sent_by_second) > 100000))
