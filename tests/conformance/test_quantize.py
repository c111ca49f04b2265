"""`halfbyte quantize` on a real model, and under a real kill."""

import filecmp
import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
from conftest import PROGRAM, ROOT
from safetensors.torch import load_file

MODELS = ROOT / "tests" / "fixtures" / "models"


def run(*arguments):
    subprocess.run([PROGRAM, *map(str, arguments)], check=True)


@pytest.fixture
def scratch(tmp_path):
    subprocess.run([sys.executable, ROOT / "benchmarks/quantization_text.py", tmp_path], check=True)
    yield tmp_path
    shutil.rmtree(tmp_path)


def test_calibration_lowers_kl_by_a_quarter(hub_model, scratch):
    def divergence(name, *flags):
        run("quantize", "--model", hub_model, "--output", scratch / name, *flags)
        text = ["--text", scratch / "held-out.txt", "--max-tokens", 512]
        models = ["--baseline", hub_model, "--candidate", scratch / name]
        run("eval", "kl", *models, *text, "--output-file", scratch / f"{name}.json")
        return json.loads((scratch / f"{name}.json").read_text())["mean_kl"]["value"]

    text = ["--calibration", scratch / "calibration.txt"]
    sizes = ["--calibration-tokens", 1024, "--calibration-length", 128]
    assert divergence("calibrated", *text, *sizes) < 0.75 * divergence("rtn", "--method", "rtn")


def saved_steps(folder):
    try:
        return json.loads((folder / "quantize-progress.json").read_text())["steps"]
    except FileNotFoundError:
        return 0


def test_a_killed_run_resumes_to_the_same_bytes(scratch):
    command = ["quantize", "--model", MODELS / "glm-bf16", "--threads", "1"]
    command += ["--calibration", scratch / "calibration.txt", "--calibration-length", "128"]
    command += ["--calibration-tokens", "32768"]
    run(*command, "--output", scratch / "whole")

    killed = scratch / "killed"
    with subprocess.Popen([PROGRAM, *command, "--output", killed]) as process:
        while not (killed / "quantize-progress.json").exists() and process.poll() is None:
            time.sleep(0.005)
        # However fast the machine is, a save falls due while the run stands still. The first pause
        # can come before the run has started its clock.
        while saved_steps(killed) == 0 and process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            time.sleep(2.1)
            process.send_signal(signal.SIGCONT)
            next_pause = time.monotonic() + 0.2
            while saved_steps(killed) == 0 and time.monotonic() < next_pause:
                time.sleep(0.005)
        time.sleep(0.02)  # so that it has written more than it has saved
        process.kill()
    assert saved_steps(killed) > 0
    assert not (killed / "config.json").exists()

    run(*command, "--output", killed)
    names = sorted(file.name for file in (scratch / "whole").iterdir())
    assert sorted(file.name for file in killed.iterdir()) == names
    assert filecmp.cmpfiles(scratch / "whole", killed, names, shallow=False)[0] == names


def test_safetensors_reads_the_output_of_odd_sizes_and_mixed_formats(scratch):
    output = scratch / "output"
    rules = ["--mxfp4", "lm_head", "--fp8", "o_proj", "--shard-megabytes", 1]
    run("quantize", "--model", MODELS / "glm-mixed", "--output", output, *rules)

    index = json.loads((output / "model.safetensors.index.json").read_text())
    stored = {name: file.name for file in output.glob("*.safetensors") for name in load_file(file)}
    assert stored == index["weight_map"]
