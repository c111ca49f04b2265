"""lm-evaluation-harness scores log-likelihoods, with the server's tokenizer and a local task."""

import json

import lm_eval
import pytest
from lm_eval.tasks import TaskManager

QUESTIONS = 12


def document(problem):
    """The worked answer up to its last number, which is then one of three choices."""
    steps, _, result = problem["answer"].partition("\n#### ")
    prompt = (
        f"[gMASK]<sop><|system|>Reasoning Effort: Max<|user|>{problem['question']}"
        f"<|assistant|><think>{steps}</think>"
    )
    numbers = [int(result) + 1, int(result), int(result) + 10]
    return dict(prompt=prompt, choices=[f"#### {number}" for number in numbers], label=1)


def test_the_right_answers_are_the_likeliest(url, key, tiny_glm, tmp_path, monkeypatch):
    lines = (tiny_glm / "problems.jsonl").read_text().splitlines()[:QUESTIONS]
    data = tmp_path / "sums.jsonl"
    data.write_text("".join(json.dumps(document(json.loads(line))) + "\n" for line in lines))
    task = dict(
        task="sums",
        dataset_path="json",
        dataset_kwargs=dict(data_files=dict(test=str(data))),
        test_split="test",
        output_type="multiple_choice",
        doc_to_text="prompt",
        doc_to_choice="choices",
        doc_to_target="label",
        target_delimiter="",
        metric_list=[dict(metric="acc")],
    )
    (tmp_path / "sums.yaml").write_text(json.dumps(task))

    monkeypatch.setenv("OPENAI_API_KEY", key)
    model = dict(model="tiny", base_url=f"{url}/v1/completions", auth_token=key, batch_size=6)
    results = lm_eval.simple_evaluate(
        model="local-completions",
        model_args=model | dict(tokenizer_backend="remote"),
        tasks=["sums"],
        task_manager=TaskManager(include_path=str(tmp_path), include_defaults=False),
        torch_random_seed=None,
        bootstrap_iters=0,
    )

    assert results["results"]["sums"]["acc,none"] == pytest.approx(1)
    for sample in results["samples"]["sums"]:
        (wrong, wrong_is_greedy), (right, _), _ = sample["filtered_resps"]
        assert wrong < right - 1 and right < 0 and not wrong_is_greedy
