"""Checks that `halfbyte eval gsm8k` and lm-evaluation-harness extract the same answers.

Both ask one running server, one after the other:

    tools/venv.sh tools/requirements-lm-eval.txt python tools/check_gsm8k.py \\
        --base-url http://127.0.0.1:30000 --data test.jsonl --shots-file train.jsonl --count 100

The harness runs its own task `gsm8k` with two changes: it reads these files, and its examples are
the first five instead of a new draw for each question.
"""

import argparse
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "halfbyte"
FILTERS = {"strict": "strict-match", "flexible": "flexible-extract"}
CONCURRENCY = 32

Record = dict[str, Any]


def run_halfbyte(options: argparse.Namespace, folder: Path) -> list[Record]:
    result = folder / "halfbyte.json"
    command = [str(PROGRAM), "eval", "gsm8k", f"--base-url={options.base_url}"]
    command += [f"--data={options.data}", f"--shots-file={options.shots_file}"]
    command += [f"--limit={options.count}", f"--output-file={result}"]
    subprocess.run(command, check=True)
    answers: list[Record] = json.loads(result.read_text(encoding="utf-8"))["answers"]
    return answers


def run_harness(options: argparse.Namespace, folder: Path) -> dict[tuple[int, str], Record]:
    """Its samples, by question and filter."""
    original = importlib.metadata.distribution("lm_eval").locate_file(
        "lm_eval/tasks/gsm8k/gsm8k.yaml"
    )
    task = {
        "include": str(original),
        "task": "local_gsm8k",
        "dataset_path": "json",
        "dataset_name": None,
        "dataset_kwargs": {"data_files": {"test": options.data, "train": options.shots_file}},
        "fewshot_config": {"sampler": "first_n"},
    }
    (folder / "task.yaml").write_text(json.dumps(task), encoding="utf-8")

    model = f"model=any,base_url={options.base_url}/v1/completions,tokenized_requests=False"
    command = [sys.executable, "-m", "lm_eval", "--model=local-completions"]
    command += [f"--model_args={model},num_concurrent={CONCURRENCY},timeout=3600"]
    command += [f"--include_path={folder}", "--tasks=local_gsm8k", f"--limit={options.count}"]
    command += ["--log_samples", f"--output_path={folder}"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder / "datasets")}
    subprocess.run(command, check=True, env=os.environ | offline)

    with next(folder.rglob("samples_*.jsonl")).open(encoding="utf-8") as lines:
        samples = [json.loads(line) for line in lines]
    return {(sample["doc_id"], sample["filter"]): sample for sample in samples}


def agrees(answer: Record, metric: str, sample: Record) -> bool:
    """The harness scores a truncated answer like any other, and halfbyte counts it wrong."""
    extracted = answer["extracted"][metric] or "[invalid]"
    correct = sample["exact_match"] == 1 and answer["finish"] == "whole"
    return bool(extracted == sample["filtered_resps"][0] and answer["correct"][metric] == correct)


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare `eval gsm8k` with lm-evaluation-harness.")
    parser.add_argument("--base-url", required=True, help="of the server, without /v1")
    parser.add_argument("--data", required=True, type=os.path.abspath)
    parser.add_argument("--shots-file", required=True, type=os.path.abspath)
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        samples = run_harness(options, Path(folder))
        answers = run_halfbyte(options, Path(folder))

    same_text = sum(
        answer.get("response", "") == samples[index, FILTERS["strict"]]["resps"][0][0]
        for index, answer in enumerate(answers)
    )
    print(f"\nThe same text: {same_text} of {len(answers)}")

    all_agree = len(answers) * len(FILTERS) == len(samples)
    for metric, name in FILTERS.items():
        differing = [
            index
            for index, answer in enumerate(answers)
            if not agrees(answer, metric, samples[index, name])
        ]
        print(f"The same {metric} answer: {len(answers) - len(differing)} of {len(answers)}")
        if differing:
            print(f"  They differ on questions {differing}, counted from 0")
            all_agree = False
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
