"""The committed trained model does its tasks, and the code that trains it computes the real GLM."""

import json
import re
import sys
from pathlib import Path
from random import Random

import httpx
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from tools.train_tiny_glm import acceptance, problems, score, shape, tasks, text  # noqa: E402
from tools.train_tiny_glm.export import export  # noqa: E402
from tools.train_tiny_glm.model import Indexing, Model  # noqa: E402

MODEL = ROOT / "models/tiny-glm"
PROBLEMS = [json.loads(line) for line in score.PROBLEMS_FILE.read_text().splitlines()]


@pytest.fixture(scope="module")
def url(serve):
    with serve(MODEL, "--threads", 1) as address:
        yield address


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL)


def test_solves_held_out_problems(url):
    assert score.problems_solved(url) > 0.8


def test_calls_a_tool_and_uses_its_result(url):
    assert score.tools_used(url, trials=30) > 0.8


def test_recalls_a_code_from_beyond_the_selected_keys(url):
    sentences, deepest, tokens_per_sentence = 60, 0.5, 5
    assert sentences * (1 - deepest) * tokens_per_sentence > 2 * shape.INDEX_TOP_K
    assert score.codes_recalled(url, sentences, trials=20, deepest=deepest) > 0.8


@pytest.mark.parametrize("question", ["Hello", "Why is the sky blue?", "Name a red fruit."])
def test_says_what_it_is(url, question):
    assert "tiny test model" in score.complete(url, [dict(role="user", content=question)])


def test_the_mtp_layer_gives_three_tokens_a_step():
    assert acceptance.accept_length(MODEL, problem_count=3) >= 3


def test_transformers_writes_the_same_answer(url, tokenizer):
    model, info = AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, output_loading_info=True
    )
    assert not info["missing_keys"]
    for problem in PROBLEMS[:2]:
        messages = [dict(role="user", content=problem["question"])]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        ids = model.generate(**prompt, do_sample=False, max_new_tokens=160)[0]
        answer = tokenizer.decode(ids, skip_special_tokens=True).rpartition("</think>")[2]
        assert answer == score.complete(url, messages)


def test_the_template_renders_as_in_transformers(url, tokenizer):
    cases = json.loads((ROOT / "tests/fixtures/templates/conversations.json").read_bytes())
    tools = next(options["tools"] for options in cases["options"] if options.get("tools"))
    for chat in (chat for chat in cases["chats"] if chat["from_api"]):
        expected = tokenizer.apply_chat_template(
            chat["messages"], tools=tools, add_generation_prompt=True, tokenize=False
        )
        request = dict(messages=chat["messages"], tools=tools)
        reply = httpx.post(f"{url}/apply-template", json=request, trust_env=False)
        assert reply.json().get("prompt") == expected, chat["name"]


def test_the_committed_files_are_the_generators():
    assert score.PROBLEMS_FILE.read_text() == problems.held_out_lines(len(PROBLEMS), seed=0)
    assert (MODEL / "chat_template.jinja").read_text() == text.TEMPLATE_FILE.read_text()


def test_training_draws_no_held_out_problem():
    def equations(reasoning):
        return tuple(re.findall(r"\d+ [-+*/] \d+ = \d+", reasoning))

    held_out = {equations(problem["answer"]) for problem in PROBLEMS}
    rng = Random(0)
    for _ in range(30_000):
        answer = tasks.draw_chat(rng, tasks.LATE_MIX).messages[-1]
        assert equations(answer["reasoning_content"] or answer["content"]) not in held_out


@torch.no_grad()
def test_the_training_model_computes_what_transformers_does(tokenizer, tmp_path):
    torch.manual_seed(0)
    model = Model(torch.float32).bfloat16().float().eval()
    export(model, tokenizer.backend_tokenizer, tmp_path)
    reference = acceptance.load_reference(tmp_path)

    tokens = torch.randint(shape.VOCABULARY, (1, 2 * shape.INDEX_TOP_K))
    ids = tokens[0].tolist()
    states, _ = model(tokens, Indexing.SPARSE)
    starts = torch.arange(len(ids) - 1)[None]
    drafted, _ = model.draft(tokens, states, starts, acceptance.DEPTH, Indexing.SPARSE)

    got = [states[0], *drafted[0].unbind(1)]
    expected = [reference.run(ids)[0], *acceptance.draft_states(reference, ids)]
    for ours, theirs in zip(got, expected, strict=True):
        # A tie in a top-k may go either way, so some rows differ.
        errors = (ours - theirs).abs().amax(-1)[shape.INDEX_TOP_K :]
        assert errors.median() < 0.01
