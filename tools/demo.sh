#!/usr/bin/env bash
# Usage: tools/demo.sh [FLAG...]
# The whole story on the toy model in this repository, offline. The flags go to `halfbyte serve`.
set -euo pipefail
cd "$(dirname "$0")/.."

problems=$PWD/models/tiny-glm/problems.jsonl
export PATH=$PWD/build:$PATH HF_HUB_OFFLINE=1
unset HALFBYTE_API_KEY  # which the server would demand of bench

rm -rf build/demo
mkdir -p build/demo/results
cp -r models/tiny-glm build/demo/bf16
cd build/demo

step() {
    printf '\n== %s\n' "$1"
}

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

step "Quantize the experts to MXFP4"
show halfbyte quantize --model-path bf16 --output mxfp4

step "Compare the accuracy, question by question"
ask=(--data "$problems" --chat --max-tokens 256)
show halfbyte eval gsm8k --model-path bf16 "${ask[@]}" --output-file results/bf16.json
show halfbyte eval gsm8k --model-path mxfp4 --kv-cache-dtype fp8_e4m3 "${ask[@]}" \
    --output-file results/mxfp4.json
# 3 and 4 are verdicts, which the report shows.
show halfbyte eval compare results/bf16.json results/mxfp4.json --output-file results/verdict.json ||
    [[ $? == [34] ]]

step "Tune the kernels for one replica's share of this machine"
engine=(--model-path mxfp4 --tuning-table tuning.json)
show halfbyte tune "${engine[@]}" --threads 1 --time-budget 20

step "Serve with MTP, the FP8 cache and two replicas"
serve=(halfbyte serve "${engine[@]}" --port 0 --dp 2 --threads 1 --kv-cache-dtype fp8_e4m3
    --speculative-algorithm NEXTN "$@")
printf '\n$ %s &\n' "${serve[*]}"
: >serve.log
"${serve[@]}" >>serve.log 2>&1 &
server=$!
trap 'kill "$server" 2>/dev/null; wait' EXIT

until url=$(sed -n 's/^Ready on \(.*\)\. Try.*/\1/p' serve.log) && [[ -n $url ]]; do
    kill -0 "$server" 2>/dev/null || { cat serve.log >&2 && exit 1; }
    sleep 0.1
done
sed '/^Ready on/,$d' serve.log

step "Ramp to the knee, on short prompts of which 60% are cached"
show halfbyte bench --base-url "$url" --tokenizer mxfp4 --chat --input-len 400 --output-len 100 \
    --cache-hit-rate 0.6 --request-rate 5,10,15,20 --duration 5 --max-ttft 0.25 \
    --label tiny-glm --hardware "CPU core" --gpus 2 --output-file results/ramp.json

step "Price it, at a made-up 5 cents an hour for a core"
show halfbyte cost results/ramp.json --price-per-gpu-hour 0.05 --output-file results/cost.json

step "Write the report"
show halfbyte report results --title "A toy GLM in MXFP4, on two CPU cores" \
    --output-file report.html --output-file report.md

printf '\nDone in %d s. Open %s\n' "$SECONDS" "$PWD/report.html"
