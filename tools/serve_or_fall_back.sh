#!/usr/bin/env bash
# Usage: tools/serve_or_fall_back.sh HUB_ID [FLAG...]
# Serves a hub model, or the small model in this repository if that one cannot be had.
set -euo pipefail

model=$1
shift

if ! build/halfbyte inspect --model-path "$model" >/dev/null; then
    cat >&2 <<TEXT

$model cannot be had, so this serves models/tiny-glm instead.
That is a toy that knows only a few kinds of question: see models/tiny-glm/README.md.

TEXT
    model=models/tiny-glm
fi
exec build/halfbyte serve --model-path "$model" "$@"
