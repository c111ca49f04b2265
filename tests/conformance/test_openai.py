"""The real `openai` SDK against the real program."""

import random
from pathlib import Path

import openai
import pytest

TINY_MODEL = Path(__file__).resolve().parents[1] / "fixtures" / "models" / "glm-bf16"
HELLO = [{"role": "user", "content": "Hello"}]


def connect(url):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=http)


@pytest.fixture(scope="module")
def tiny(serve):
    flags = ["--served-model-name", "org/tiny", "--context-length", 256]
    with serve(TINY_MODEL, *flags) as url, connect(url) as client:
        yield client


def complete(client, **fields):
    fields = {"prompt": "The ferry", "max_tokens": 12, "extra_body": {"ignore_eos": True}} | fields
    return client.completions.create(model="org/tiny", **fields)


def stream_turn(client, messages):
    chunks = list(
        client.chat.completions.create(
            model="any",
            messages=messages,
            temperature=0,
            max_tokens=60,
            stream=True,
            stream_options={"include_usage": True},
        )
    )
    assert chunks[0].choices[0].delta.role == "assistant"
    assert chunks[-1].choices == []
    return "".join(chunk.choices[0].delta.content for chunk in chunks[:-1]), chunks[-1].usage


def test_a_streamed_conversation_with_a_real_model(serve, hub_model):
    with serve(hub_model) as url, connect(url) as client:
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        answer, first = stream_turn(client, messages)
        assert "Paris" in answer
        assert "<|im_end|>" not in answer
        assert first.prompt_tokens_details.cached_tokens == 0

        messages.append({"role": "assistant", "content": answer})
        messages.append({"role": "user", "content": "What is the capital of Italy?"})
        answer, second = stream_turn(client, messages)
        assert "Rome" in answer
        assert 0 < second.prompt_tokens_details.cached_tokens < second.prompt_tokens

        whole = client.chat.completions.create(
            model="any", messages=messages, temperature=0, max_tokens=60
        )
        assert whole.choices[0].message.content == answer
        assert whole.usage.completion_tokens == second.completion_tokens


def test_models(tiny):
    assert [model.id for model in tiny.models.list()] == ["org/tiny"]
    assert tiny.models.retrieve("org/tiny").object == "model"


def test_prompt_logprobs_are_the_same_after_a_cache_hit(tiny):
    ids = random.Random(0).choices(range(320), k=100)
    first, second = (
        complete(tiny, prompt=ids, echo=True, logprobs=1, max_tokens=1, temperature=0)
        .choices[0]
        .logprobs
        for _ in range(2)
    )
    assert first == second
    assert len(first.token_logprobs) == 101
    assert first.token_logprobs[0] is None
    for value, top in zip(first.token_logprobs[1:], first.top_logprobs[1:], strict=True):
        assert value <= max(top.values()) < 0
    assert first.token_logprobs[-1] == max(first.top_logprobs[-1].values())


def test_a_seed_reproduces_its_choices(tiny):
    def texts(**fields):
        return [choice.text for choice in complete(tiny, **fields).choices]

    three = texts(seed=7, n=3)
    assert len(set(three)) == 3
    assert texts(seed=7, n=3) == three
    assert texts(seed=7) == three[:1]
    assert texts(seed=8) != three[:1]
    assert texts() != texts()


def test_a_batch_equals_its_prompts_alone(tiny):
    prompts = ["The ferry", "We leave at 07:45"]
    batch = complete(tiny, prompt=prompts, seed=1, logprobs=2)
    for choice, prompt in zip(batch.choices, prompts, strict=True):
        alone = complete(tiny, prompt=prompt, seed=1, logprobs=2).choices[0]
        assert (choice.text, choice.logprobs) == (alone.text, alone.logprobs)
    assert batch.usage.completion_tokens == 24


def test_the_sdk_folds_a_stream_into_the_unstreamed_answer(tiny):
    fields = {"model": "org/tiny", "messages": HELLO, "seed": 3, "n": 2, "max_tokens": 20}
    fields |= {"logprobs": True, "top_logprobs": 2}
    whole = tiny.chat.completions.create(**fields)
    with tiny.chat.completions.stream(**fields) as stream:
        stream.until_done()
        folded = stream.current_completion_snapshot
    for left, right in zip(whole.choices, folded.choices, strict=True):
        assert left.message.content == right.message.content
        assert left.logprobs.content == right.logprobs.content
        assert left.finish_reason == right.finish_reason


def test_logit_bias_and_stop(tiny):
    only_a = {"64": 100}
    assert complete(tiny, logit_bias=only_a).choices[0].text == "a" * 12
    stopped = complete(tiny, logit_bias=only_a, stop="aaa")
    assert (stopped.choices[0].text, stopped.choices[0].finish_reason) == ("", "stop")
    assert stopped.usage.completion_tokens == 3


def test_errors_are_typed(tiny):
    with pytest.raises(openai.BadRequestError) as wrong:
        tiny.chat.completions.create(model="org/tiny", messages=HELLO, temperature=-1)
    assert (wrong.value.type, wrong.value.param) == ("invalid_request_error", "temperature")

    with pytest.raises(openai.BadRequestError, match="256") as too_long:
        complete(tiny, max_tokens=300, stream=True)
    assert too_long.value.code == "context_length_exceeded"

    with pytest.raises(openai.NotFoundError):
        tiny.models.retrieve("another")
