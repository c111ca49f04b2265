"""`eval kl` against whole distributions from transformers."""

import json
import shutil
import subprocess
from pydoc_data.topics import topics

import pytest
import torch
from conftest import PROGRAM, ROOT
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW = 300  # more than one chunk of rows
TEXT = topics["objects"][:1200].strip()


def with_rounded_weights(original, copy):
    """The output head is rounded too, so that mixing up the two heads would show."""
    shutil.copytree(original, copy)
    tensors = load_file(copy / "model.safetensors")
    for name, tensor in tensors.items():
        if tensor.dim() == 2:
            tensors[name] = tensor.to(torch.float8_e4m3fn).to(tensor.dtype)
    save_file(tensors, copy / "model.safetensors", {"format": "pt"})
    return copy


def logprobs(folder, windows):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        logits = torch.cat([model(window[None]).logits[0, :-1] for window in windows])
    return logits.double().log_softmax(-1)


@pytest.mark.parametrize("name", ["llama", "qwen3", "glm4-moe-lite"])
def test_every_figure_is_that_of_transformers(name, tmp_path):
    baseline = ROOT / "tests/fixtures/models" / name
    candidate = with_rounded_weights(baseline, tmp_path / "rounded")
    (tmp_path / "text").write_text(TEXT, encoding="utf-8")
    command = [PROGRAM, "eval", "kl", "--baseline", baseline, "--candidate", candidate]
    command += ["--baseline-device", "reference", "--device", "reference", f"--window={WINDOW}"]
    command += ["--text", tmp_path / "text", "--output-file", tmp_path / "kl.json"]
    subprocess.run(command, check=True)
    got = json.loads((tmp_path / "kl.json").read_text())

    windows = torch.tensor(AutoTokenizer.from_pretrained(baseline)(TEXT).input_ids).split(WINDOW)
    targets = torch.cat([window[1:] for window in windows])
    ours, theirs = logprobs(baseline, windows), logprobs(candidate, windows)
    kl = torch.nn.functional.kl_div(theirs, ours, log_target=True, reduction="none").sum(-1)
    same_top = ours.argmax(-1) == theirs.argmax(-1)

    assert len(windows) > 1
    assert got["tokens"] == len(targets)
    assert got["mean_kl"]["value"] == pytest.approx(kl.mean().item(), rel=1e-3)
    assert got["p99_kl"] == pytest.approx(kl.quantile(0.99).item(), rel=1e-3)
    assert got["top1_agreement"]["value"] == pytest.approx(same_top.double().mean().item())
    for side, values in (("baseline", ours), ("candidate", theirs)):
        perplexity = torch.nn.functional.nll_loss(values, targets).exp().item()
        assert got[f"{side}_perplexity"] == pytest.approx(perplexity, rel=1e-4)
