"""One cache serves both halfbyte and huggingface_hub, whichever of them fills it."""

import hashlib
import os
import subprocess
from pathlib import Path

from huggingface_hub import hf_hub_download, model_info, scan_cache_dir, snapshot_download
from transformers import AutoTokenizer

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "halfbyte"
MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]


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


def download(model, revision, cache, names):
    # File by file: snapshot_download needs the hub's tree listing, which a mirror may not serve.
    for name in names:
        hf_hub_download(model, name, revision=revision, cache_dir=cache)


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
    download(hub_model, snapshot.name, tmp_path, names)
    assert {link.name for link in snapshot.iterdir()} == set(names)
    assert blobs(tmp_path) == ours


def test_we_read_the_cache_of_huggingface_hub(hub_model, tmp_path):
    download(hub_model, "main", tmp_path, MODEL_FILES)
    generate(hub_model, tmp_path, HF_HUB_OFFLINE="1")

    # Online we take the commit that the API names. A mirror's files may give `main` another.
    download(hub_model, model_info(hub_model, revision="main").sha, tmp_path, MODEL_FILES)
    theirs = blobs(tmp_path)
    generate(hub_model, tmp_path)
    assert blobs(tmp_path) == theirs
