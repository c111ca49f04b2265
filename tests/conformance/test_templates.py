"""The server's /apply-template against transformers, on real models' chat templates."""

import copy
import datetime
import itertools
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import pytest
from transformers import AutoTokenizer

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from tools.make_template_fixtures import template_digests  # noqa: E402

MODEL = ROOT / "tests/fixtures/models/glm-bf16"
REAL_TEMPLATES = ROOT.parent / "shared/data/templates"
TEMPLATES = [
    ROOT / "models/tiny-glm/chat_template.jinja",
    *sorted(REAL_TEMPLATES.glob("*.jinja")),
]
CASES = json.loads((ROOT / "tests/fixtures/templates/conversations.json").read_bytes())

BREAK = "\ufdd0"
CHATS = [chat for chat in CASES["chats"] if chat["from_api"]]
OPTIONS = [options for options in CASES["options"] if options.get("add_generation_prompt")]


def as_request(messages, options):
    """What an OpenAI client sends: arguments as JSON text, and no content beside a call."""
    messages = copy.deepcopy(messages)
    for message in messages:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
            message["content"] = message["content"] or None

    kwargs = {name: value for name, value in options.items() if name != "add_generation_prompt"}
    tools = {"tools": kwargs.pop("tools")} if "tools" in kwargs else {}
    return {"messages": messages, "chat_template_kwargs": kwargs, **tools}


@dataclass
class Changes:
    """What the docs say that the server does before and after a template."""

    rewrite: Callable = list
    thinking_on: dict = field(default_factory=dict)
    thinking_off: dict = field(default_factory=dict)
    empty_reasoning: str = ""
    options: list = field(default_factory=OPTIONS.copy)


def expected_prompt(tokenizer, source, messages, options, server):
    """None if the template raises, or drops something that the server cannot put elsewhere."""
    thinks = options.get("enable_thinking", options.get("thinking"))
    switches = {True: server.thinking_on, False: server.thinking_off, None: {}}[thinks]
    ending = server.empty_reasoning if thinks is False else ""

    def render(messages, **changes):
        variables = options | switches | changes
        try:
            text = tokenizer.apply_chat_template(
                server.rewrite(messages), chat_template=source, tokenize=False, **variables
            )
        except Exception:
            return None
        return text + ending

    def drops(chosen, **changes):
        changed = [m | changes if chosen(i, m) else m for i, m in enumerate(messages)]
        return changed != messages and render(changed) == prompt

    prompt = render(messages)
    if drops(lambda i, m: i > 0 and m["role"] == "system", content="other"):
        system = "\n\n".join(m["content"] for m in messages if m["role"] == "system")
        others = [m for m in messages if m["role"] != "system"]
        messages = [dict(role="system", content=system), *others]
        prompt = render(messages)

    first_calls = [
        m | dict(tool_calls=m["tool_calls"][:1]) if "tool_calls" in m else m for m in messages
    ]
    if (
        (first_calls != messages and render(first_calls) == prompt)
        or (options.get("tools") and render(messages, tools=None) == prompt)
        or drops(lambda _, m: "tool_calls" in m, tool_calls=[])
        or drops(lambda _, m: m["role"] == "tool", content="other")
    ):
        return None
    return prompt


def with_calls_as_content(messages):
    """Granite's template prints no calls, so the server writes them into the content."""
    messages = copy.deepcopy(messages)
    for message in messages:
        if calls := [call["function"] for call in message.get("tool_calls", [])]:
            message["content"] += "<|tool_call|>" + json.dumps(calls, ensure_ascii=False)
    return messages


def with_calls_numbered(messages):
    """Kimi reads a call's tool from its id."""
    messages = copy.deepcopy(messages)
    numbers = itertools.count()
    unanswered = []
    for message in messages:
        for call in message.get("tool_calls", []):
            call["id"] = f"functions.{call['function']['name']}:{next(numbers)}"
            unanswered.append(call["id"])
        if message["role"] == "tool" and unanswered:
            message["tool_call_id"] = unanswered.pop(0)
    return messages


def with_one_call_a_message(messages):
    """gpt-oss's template shows one call and one text of a message, which it calls thinking."""
    rewritten = []
    waiting = []
    for message in copy.deepcopy(messages):
        if "reasoning_content" in message:
            message["thinking"] = message["reasoning_content"]
        if calls := message.get("tool_calls"):
            message["tool_calls"], waiting = calls[:1], calls[1:]
            if message["content"] and message.get("thinking"):
                message["thinking"] += "\n\n" + message.pop("content")
        rewritten.append(message)
        if message["role"] == "tool" and waiting:
            rewritten.append(dict(role="assistant", tool_calls=[waiting.pop(0)]))
    return rewritten


LOW_EFFORT = dict(reasoning_effort="low")
GLM_53 = Changes(thinking_off=LOW_EFFORT, empty_reasoning="</think>")
CHANGES = {
    "GLM-5.3": GLM_53,
    "GLM-5.3-Flash": GLM_53,
    "MiniMax-M3": Changes(
        thinking_on=dict(thinking_mode="enabled"), thinking_off=dict(thinking_mode="disabled")
    ),
    # How these two declare tools is our own text, which the C++ tests hold.
    "deepseek-ai-DeepSeek-V3.1": Changes(options=[o for o in OPTIONS if "tools" not in o]),
    "moonshotai-Kimi-K2.5": Changes(
        with_calls_numbered,
        thinking_off=dict(thinking=False),
        options=[o | dict(tools_ts_str="type Tools") for o in OPTIONS],
    ),
    "openai-gpt-oss-120b": Changes(
        with_one_call_a_message,
        thinking_off=LOW_EFFORT,
        empty_reasoning="<|channel|>analysis<|message|><|end|><|start|>assistant",
    ),
}


def with_user_tags_broken(messages):
    """A user's <tool_response> is text, which a template must not take for a tool's result."""
    return [
        m | dict(content=m["content"].replace("<tool_response>", f"<{BREAK}tool_response>"))
        if m["role"] == "user"
        else m
        for m in messages
    ]


def check_server(url, tokenizer, source, server):
    rendered = 0
    with httpx.Client(base_url=url, trust_env=False) as client:
        for chat, options in itertools.product(CHATS, server.options):
            day = datetime.date.today()
            request = as_request(chat["messages"], options)
            messages = with_user_tags_broken(chat["messages"])
            expected = expected_prompt(tokenizer, source, messages, options, server)
            reply = client.post("/apply-template", json=request)

            case = f"{chat['name']} with {list(options)}: {reply.text}"
            assert reply.status_code == (400 if expected is None else 200), case
            # A template may print the date.
            if expected is not None and day == datetime.date.today():
                assert reply.json()["prompt"] == expected.replace(BREAK, ""), case
                if BREAK not in expected:
                    tokens = client.post("/tokenize", json=request).json()["tokens"]
                    assert tokens == tokenizer.encode(expected, add_special_tokens=False), case
                rendered += 1
    assert rendered > len(CHATS)


@pytest.mark.parametrize("name", ["own_digests.json", "digests.json"])
def test_the_recorded_digests_are_those_of_this_transformers(name):
    """The C++ tests hold our renderer to them, with every switch that a template has."""
    folder = ROOT if name == "own_digests.json" else REAL_TEMPLATES
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent: models' own templates are not ours to ship")
    recorded = json.loads((ROOT / "tests/fixtures/templates" / name).read_bytes())["templates"]
    assert list(template_digests(folder, [each["file"] for each in recorded])) == recorded


@pytest.mark.parametrize("template", TEMPLATES, ids=[path.stem for path in TEMPLATES])
def test_a_given_template_renders_as_in_transformers(serve, template):
    source = template.read_text("utf-8")
    changes = CHANGES.get(template.stem, Changes())
    with serve(MODEL, "--chat-template", template) as url:
        check_server(url, AutoTokenizer.from_pretrained(MODEL), source, changes)


def test_a_hub_models_own_template_renders_as_in_transformers(serve, hub_model):
    with serve(hub_model) as url:
        check_server(url, AutoTokenizer.from_pretrained(hub_model), None, Changes())


def test_the_moes_own_template_renders_as_in_transformers(serve, hub_moe):
    with serve(hub_moe) as url:
        check_server(
            url, AutoTokenizer.from_pretrained(hub_moe), None, Changes(with_calls_as_content)
        )
