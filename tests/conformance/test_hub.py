"""One cache serves both halfbyte and huggingface_hub, whichever of them fills it."""

import hashlib
import os
import subprocess
from pathlib import Path

from huggingface_hub import scan_cache_dir, snapshot_download
from transformers import AutoTokenizer

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "halfbyte"


def generate(model, cache, **variables):
    result = subprocess.run(
        [PROGRAM, "generate", "--model-path", model, "--prompt", "Hello", "--max-tokens", "1"],
        env={**os.environ, "HF_HUB_CACHE": str(cache), **variables},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == 0, result.stderr


def blobs(cache):
    return {blob.name: blob.stat().st_ino for blob in cache.glob("models--*/blobs/*")}


def test_huggingface_hub_reads_our_cache(hub_model, tmp_path):
    generate(hub_model, tmp_path)

    scan = scan_cache_dir(tmp_path)
    assert scan.warnings == []
    assert [(repo.repo_id, set(repo.refs)) for repo in scan.repos] == [(hub_model, {"main"})]
    snapshot = Path(snapshot_download(hub_model, cache_dir=tmp_path, local_files_only=True))
    tokenizer = AutoTokenizer.from_pretrained(hub_model, cache_dir=tmp_path, local_files_only=True)
    assert tokenizer.chat_template

    weights = (snapshot / "model.safetensors").resolve()
    with weights.open("rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == weights.name

    # Without the links it has to look for each blob, and must find ours under the same names.
    ours = blobs(tmp_path)
    names = [link.name for link in snapshot.iterdir()]
    for name in names:
        (snapshot / name).unlink()
    snapshot_download(hub_model, cache_dir=tmp_path, allow_patterns=names)
    assert blobs(tmp_path) == ours


def test_we_read_the_cache_of_huggingface_hub(hub_model, tmp_path):
    snapshot_download(hub_model, cache_dir=tmp_path, allow_patterns=["*.json", "model.safetensors"])
    theirs = blobs(tmp_path)

    generate(hub_model, tmp_path, HF_HUB_OFFLINE="1")
    generate(hub_model, tmp_path)
    assert blobs(tmp_path) == theirs
