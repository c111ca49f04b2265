"""Records what PyTorch and transformers compute for each op, in tests/fixtures/ops.json.

A case holds an op's arguments, named as in src/device/ops.h, and under "expected" its results.
tests/device/pytorch_test.cpp runs them.

tools/venv.sh tests/conformance/requirements.txt python -m tools.op_fixtures
"""

import json
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from torch import Tensor

from . import attention, dense, experts, pools, recurrence, streams, tokens
from .inputs import Cases, Json

OUTPUT = Path(__file__).parents[2] / "tests/fixtures/ops.json"


OPS: dict[str, Callable[[], Cases]] = {
    "StageTokens": tokens.stage_tokens,
    "RecallTokens": tokens.recall_tokens,
    "Embed": tokens.embed,
    "Sum": dense.sum_parts,
    "RmsNorm": dense.rms_norm,
    "LayerNorm": dense.layer_norm,
    "Linear": dense.linear,
    "HeadLinear": dense.head_linear,
    "RopeAngles": attention.rope_angles,
    "Rotate": attention.rotate,
    "Gate": dense.gate,
    "DeltaRule": recurrence.delta_rule,
    "Store": attention.store,
    "LocateEntries": pools.locate_entries,
    "Pool": pools.pool,
    "ListKeys": pools.list_keys,
    "WriteStreams": streams.write_streams,
    "ReadStreams": streams.read_streams,
    "SelectKeys": attention.select_keys,
    "Attend": attention.attend,
    "Route": experts.route,
    "FeedForward": experts.feed_forward,
    "GatherRows": tokens.gather_rows,
    "Sample": tokens.sample,
    "KeepSamples": tokens.keep_samples,
    "Accept": tokens.accept,
}


def as_json(tensor: Tensor) -> Json:
    """Rows with their heads side by side, in the fewest digits that give the same float32."""
    numbers = [float(str(value)) for value in tensor.flatten().numpy()]
    values = [int(number) if number.is_integer() else number for number in numbers]
    return dict(width=tensor[0].numel(), values=values)


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()

    sections = [f'"versions": "torch {torch.__version__}, transformers {transformers.__version__}"']
    for name, cases in OPS.items():
        torch.manual_seed(1)
        lines = [json.dumps(case, default=as_json, separators=(",", ":")) for case in cases()]
        sections.append(f'"{name}": [\n' + ",\n".join(lines) + "\n]")
    OUTPUT.write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main()
