"""What the clients ask, and what of an answer must not depend on the load."""

import json
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ..servers import Json
from .wire import get, post

MODEL = Path(__file__).resolve().parents[2] / "models" / "tiny-glm"
CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
FILLER = ["The sky is blue. ", "The grass is green. ", "The sun is warm. "]
CITY = dict(type="object", properties=dict(city=dict(type="string")), required=["city"])
SUM = dict(type="object", properties=dict(total=dict(type="integer")), required=["total"])

# Ids, times, cache hits and drafts differ from one run to the next. These do not.
SAID = {
    *("content", "text", "delta", "reasoning_content", "thinking"),
    *("name", "arguments", "partial_json", "city"),
    *("output_ids", "logprob", "token_logprobs", "output_token_logprobs"),
    *("finish_reason", "stop_reason", "completion_tokens", "output_tokens"),
}


@dataclass(frozen=True, eq=False)
class Case:
    path: str
    body: Json

    def varied(self, rng: random.Random) -> Json:
        """The same request, but now and then new to the prefix cache or to the grammars'."""
        body = dict(self.body)
        if rng.random() < 0.3:
            body["cache_salt"] = str(rng.random())
        if "json_schema" in body and rng.random() < 0.5:
            body["json_schema"] = dict(body["json_schema"], title=str(rng.random()))
        return body


def _user(text: str) -> list[Json]:
    return [dict(role="user", content=text)]


def _forms(question: str, rng: random.Random) -> list[tuple[str, Json]]:
    filler = "".join(FILLER[i % 3] for i in range(rng.choice([20, 40, 80])))
    recall = (
        f"{filler}The secret code is {rng.randrange(10_000, 99_999)}.\nWhat is the secret code?"
    )
    weather = f"What is the weather in {rng.choice(['Paris', 'Tokyo', 'Lima'])}?"
    tool = dict(type="function", function=dict(name="get_weather", parameters=CITY))
    return [
        (CHAT, dict(messages=_user(question))),
        (CHAT, dict(messages=_user(question), n=2, logprobs=True)),
        (CHAT, dict(messages=_user(recall))),
        (CHAT, dict(messages=_user(question), json_schema=SUM)),
        (CHAT, dict(messages=_user(question), regex="#### [0-9]{1,3}", thinking_budget=20)),
        (CHAT, dict(messages=_user(weather), tools=[tool], tool_choice="required")),
        (COMPLETIONS, dict(prompt=question, ignore_eos=True, logprobs=0, stop="####")),
        ("/v1/messages", dict(messages=_user(question), thinking=dict(type="adaptive"))),
        ("/v1/responses", dict(input=question, max_output_tokens=96)),
        ("/generate", dict(text=question)),
    ]


def make_cases(count: int, rng: random.Random) -> list[Case]:
    lines = (MODEL / "problems.jsonl").read_text().splitlines()
    cases = []
    for number in range(count):
        forms = _forms(json.loads(rng.choice(lines))["question"], rng)
        path, body = forms[number % len(forms)]
        sampling = dict(temperature=rng.choice([0, 1]), seed=number)
        if path == "/generate":
            body["sampling_params"] = dict(sampling, max_new_tokens=48)
        else:
            body |= dict(sampling, max_tokens=96)
        cases.append(Case(path, dict(body, stream=rng.random() < 0.6)))
    return cases


def flood() -> Case:
    """A stream of more megabytes than a socket holds, since each event repeats those before."""
    sampling = dict(max_new_tokens=260, ignore_eos=True, temperature=100, seed=1)
    body = dict(text="Hello", sampling_params=sampling, return_logprob=True, top_logprobs_num=20)
    return Case("/generate", dict(body, stream=True))


def bad_requests(key: str) -> list[tuple[bytes, int]]:
    """Each with the status that it deserves."""
    chat = dict(messages=_user("Hello"))
    return [
        (post(CHAT, b'{"messages": [', key), 400),
        (post(CHAT, b"[" * 1000, key), 400),
        (post(CHAT, b'{"messages": "\xff"}', key), 400),
        (post(CHAT, dict(chat, temperature=-1), key), 400),
        (post(CHAT, dict(chat, max_tokens=10**6), key), 400),
        (post(CHAT, dict(chat, regex="(a"), key), 400),
        (post(CHAT, dict(chat, json_schema={"$ref": "#/nowhere"}), key), 400),
        (post(COMPLETIONS, dict(prompt="word " * 60_000), key), 400),
        (post("/v1/messages", chat, key), 400),
        (b"not HTTP\r\n\r\n", 400),
        (post(CHAT, chat, "wrong"), 401),
        (post(CHAT, chat, key, "Origin: http://other.example\r\n"), 403),
        (get("/flush_cache", key), 403),
        (post("/reset_prefix_cache", b"", key), 403),
        (get("/nowhere", key), 404),
        (get(CHAT, key), 405),
        (post(CHAT, b"", key).replace(b"Length: 0", b"Length: 99999999"), 413),
        (post(CHAT, chat, key, f"X: {'x' * 70_000}\r\n"), 431),
    ]


def said(case: Case, body: bytes) -> dict[str, str]:
    """Its text, calls, log-probabilities and counts, however a stream was cut into events."""
    texts = [body]
    if case.body["stream"]:
        texts = [line[6:] for line in body.splitlines() if line.startswith(b"data: {")]
        if case.path == "/generate":
            texts = texts[-1:]
    joined: defaultdict[str, str] = defaultdict(str)

    def gather(value: object, key: str, index: object) -> None:
        if isinstance(value, dict):
            for name, member in value.items():
                gather(member, name, value.get("index", index))
        elif isinstance(value, list):
            for item in value:
                gather(item, key, index)
        elif key in SAID and value not in (None, ""):
            joined[f"{key} {index}"] += str(value)

    for text in texts:
        gather(json.loads(text), "", 0)
    return dict(joined)
