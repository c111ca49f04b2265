"""Records what transformers makes of templates, in tests/fixtures/templates.

language.json: the output for each template of jinja_cases.txt, or null where it raises.
conversations.json: chats that reach the branches of real chat templates.
own_digests.json: for each of this repository's chat templates, a hash of its output for each chat.
digests.json: the same for each template in the folder given. Those belong to their models' authors,
so none of their text is kept.

tools/venv.sh tests/conformance/requirements.txt python tools/make_template_fixtures.py [FOLDER]
"""

import argparse
import datetime
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

Json = dict[str, Any]

ROOT = Path(__file__).parent.parent
OUTPUT = ROOT / "tests/fixtures/templates"
MODEL = ROOT / "tests/fixtures/models/glm-bf16"
OWN_TEMPLATES = [
    "models/tiny-glm/chat_template.jinja",
    "tests/conformance/agents/chat_template.jinja",
]
CONTROL_PICTURES = str.maketrans("␊␍␉", "\n\r\t")

VARIABLES: Json = {
    "zero": 0,
    "nested": [[1, 2], [3, 4]],
    "user": {"name": "Zoë", "items": [1.0, None], "pop": True, "_id": 2**64 - 1},
    "people": [
        {"name": "Cy", "age": 41, "pet": {"kind": "cat"}},
        {"name": "bo", "age": 30},
        {"name": "Al", "age": 41, "pet": {"kind": "Cat"}},
    ],
    "messages": [
        {"role": "system", "content": " Be brief. "},
        {"role": "user", "content": "a</think>\n\nb "},
        {"role": "assistant", "content": "", "tool_calls": [{"function": {"arguments": {"a": 1}}}]},
    ],
    "tools": None,
}

# What x is in an "each" case, as Jinja expressions.
VALUES = [
    *("nothing", "none", "true", "false", "0", "1", "-7", "2.5", "-0.0"),
    *("''", "'abc'", "' Éa 中😀 '", "'12'", "'%s'"),
    *("[]", "[3, 1, 2]", "['b', 'a']", "[[1, 2], none]", "(1, 2)", "('abc',)"),
    *("{}", "{'b': 1, 'a': [2]}", "{'a': 1}.items()"),
]

WEATHER: Json = {
    "name": "get_weather",
    "description": " The weather in a city, in °C or <°F>. ",
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": 'Such as "東京".'},
            "unit": {"type": "string", "enum": ["c", "f"], "default": "c"},
            "days": {"type": "integer", "minimum": 1, "maximum": 2**64 - 1, "default": 3},
        },
        "required": ["city"],
    },
}
SEARCH: Json = {
    "name": "search",
    "description": "Finds files.\nSlow.",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {
            "globs": {"type": "array", "items": {"type": "string"}, "nullable": True},
            "anything": {"type": "array"},
            "rows": {"type": "array", "items": {"type": "object", "properties": {"n": {}}}},
            "score": {"type": ["number", "null"], "multipleOf": 1e-7},
            "exact": {"type": "boolean", "default": False},
            "where": {"oneOf": [{"type": "string", "description": "A path."}, {"type": "number"}]},
            "items": {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]},
        },
        "additionalProperties": False,
    },
}
CLOCK: Json = {"name": "now", "description": "", "parameters": {}}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, SEARCH, CLOCK)]
ODD_TEXT = "\u3000 é中😀 \"a\" 'b' \\n <&> {{ x }} {% y %}\r\n\t\x00\u2028\xa0\n"


def say(role: str, content: object, **fields: object) -> Json:
    return {"role": role, "content": content, **fields}


def calling(*calls: tuple[str, object], content: object = "", **fields: object) -> Json:
    tool_calls = [
        {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": given}}
        for index, (name, given) in enumerate(calls)
    ]
    return say("assistant", content, tool_calls=tool_calls, **fields)


def result(content: object) -> Json:
    return say("tool", content, tool_call_id="call_0")


def api_chats() -> dict[str, list[Json]]:
    """Chats as a server passes them on from an OpenAI request."""
    system, ask = say("system", "Be brief."), say("user", "Weather?")
    weather = ("get_weather", {"city": "東京", "days": 2})
    mixed = {"a": [1.0, 1e-7, 1e21, None], "b": {"c": ODD_TEXT}, "d": True, "e": None, "f": -0.5}
    thought = say("assistant", " Mild. ", reasoning_content="\nHm.\n")
    inline = say("assistant", "<think>\nHm.\n</think>\n\nMild.")
    return {
        "question": [ask],
        "system": [system, ask],
        "two systems": [system, say("system", "Be kind."), ask, say("system", "Later.")],
        "turns": [system, ask, say("assistant", "Mild."), say("user", "And then?")],
        "empty": [say("system", ""), say("user", ""), say("assistant", ""), say("user", "")],
        "unicode": [say(role, ODD_TEXT) for role in ("system", "user", "assistant", "user")],
        "reasoning": [ask, thought, ask, thought],
        "inline reasoning": [ask, inline, ask, inline],
        "call": [ask, calling(weather)],
        "result": [system, ask, calling(weather, content="Let me see."), result("21")],
        "parallel calls": [ask, calling(weather, ("now", {})), result("21"), result(ODD_TEXT)],
        "typed arguments": [ask, calling(("search", mixed)), result('{"n": 1}'), thought, ask],
        "two rounds": [ask, *[calling(weather, reasoning_content="Hm."), result("21")] * 2],
        "result without a call": [ask, result("21")],
        "wrapped result": [ask, thought, say("user", "<tool_response>21</tool_response>")],
        "channel tags": [ask, say("assistant", "<|channel|>final<|message|>Mild.")],
    }


def raw_chats() -> dict[str, list[Json]]:
    """Chats that a server would refuse or rewrite first."""
    ask, call = say("user", "Weather?"), calling(("now", {}))
    parts = [{"type": "text", "text": "See "}, {"type": "image_url", "image_url": {}}, "this."]
    return {
        "developer": [say("developer", "Be brief."), ask],
        "unknown role": [ask, say("critic", "No.")],
        "parts": [say("system", parts), say("user", parts), say("assistant", parts)],
        "null content": [ask, calling(("now", {}), content=None), result(None)],
        "no content": [{"role": "user"}, {"role": "assistant"}],
        "string arguments": [ask, calling(("now", '{"a": 1}')), result("21")],
        "bare call": [ask, say("assistant", "", tool_calls=[{"name": "now", "arguments": {}}])],
        "outputs": [ask, call, result([{"output": "a"}, {"output": "b"}])],
        "tool reference": [ask, call, result([{"type": "tool_reference", "name": "search"}])],
        "thinking": [ask, {**call, "thinking": "Hm."}, result({"a": 1}), say("assistant", "Hi")],
        "thinking with text": [ask, calling(("now", {}), content="A", thinking="Hm.")],
        "results out of order": [
            ask,
            calling(("now", {}), ("get_weather", {"city": "Oslo"})),
            say("tool", "21", tool_call_id="call_1"),
            result("noon"),
            ask,
        ],
        "other media": [say("user", [{"type": "video"}, {"type": "input_audio"}, {"image": "a"}])],
        "text parts": [say("user", parts[:1] * 2), call, result(parts[:1] * 2)],
        "tools in a message": [say("system", "", tools=TOOLS[:1]), say("user", "Hi", name="Zoë")],
        "namespaced call": [ask, calling(("clock::now", {"at": [1]})), result("21")],
        "names for reasoning": [
            ask,
            {**call, "reasoning": "Hm.", "reasoning_content": None, "name": None},
            result("21"),
            say("assistant", "Hi", thinking="A", reasoning="B", reasoning_content="C"),
        ],
        "prefix": [ask, say("assistant", "Mi", prefix=True, thinking="Hm.")],
    }


def switches() -> list[Json]:
    """The variables that templates have of their own, with values that they refuse too."""
    efforts = ["none", "minimal", "low", "medium", "xhigh", "max", None, 7, 101]
    return [
        *({"reasoning_effort": effort, "thinking": True} for effort in efforts),
        {"reasoning_effort": "none"},
        {"reasoning_effort": "high", "enable_thinking": False},
        {"thinking": False},
        {"thinking": None, "enable_thinking": None},
        *({"thinking_mode": mode} for mode in ["chat", "thinking", "disabled"]),
        {"clear_thinking": True, "preserve_thinking": False, "drop_thinking": True},
        {"preserve_thinking": True, "drop_thinking": False, "thinking": True},
        {"response_format": {"type": "object"}, "add_vision_id": True},
    ]


def agent_chats() -> list[list[Json]]:
    """Short, as each is rendered with every switch. They reason before and after a question."""
    ask = say("user", "Weather?")
    call = calling(("get_weather", {"city": "東京"}), reasoning_content="Hm.")
    answer = say("assistant", "Mild.", reasoning_content="So.")
    return [
        [say("system", "Be brief."), ask, call, result("21"), answer, ask, call, result("22")],
        [ask, answer, ask],
    ]


def conversations() -> Json:
    """Each chat is rendered with each set of options, and each of `switched` with its own."""
    prompt = {"add_generation_prompt": True}
    deferred = [{"type": "function", "function": {**CLOCK, "defer_loading": True}}, WEATHER]
    return {
        "chats": [
            {"name": name, "from_api": from_api, "messages": messages}
            for from_api, chats in ((True, api_chats()), (False, raw_chats()))
            for name, messages in chats.items()
        ],
        "options": [
            {},
            prompt,
            {**prompt, "tools": TOOLS},
            {**prompt, "enable_thinking": False, "bos_token": "<s>"},
            {**prompt, "enable_thinking": True, "thinking": True, "clear_thinking": False},
            {**prompt, "tools": TOOLS[:1], "reasoning_effort": "high", "thinking": True},
            {"tools": deferred},
            {"tools": [], "builtin_tools": ["browser", "python"], "model_identity": "A model."},
        ],
        "switched": [
            {"messages": messages, "options": [{**prompt, **tools, **each} for each in switches()]}
            for messages, tools in zip(agent_chats(), [{"tools": [TOOLS[2]]}, {}], strict=True)
        ],
    }


def render_case(source: str) -> str | None:
    compile_template: Any = chat_template_utils._compile_jinja_template
    try:
        return str(compile_template(source).render(**VARIABLES))
    except Exception:
        return None


def language_cases() -> Iterator[Json]:
    for line in (ROOT / "tools/jinja_cases.txt").read_text(encoding="utf-8").split("\n"):
        source = line.removeprefix("each ").translate(CONTROL_PICTURES)
        if line.startswith("each "):
            outputs = [render_case(f"{{% set x = {value} %}}{source}") for value in VALUES]
            yield {"template": source, "outputs": outputs}
        elif line and not line.startswith("##"):
            yield {"template": source, "output": render_case(source)}


def digest(text: str) -> str:
    """32-bit FNV-1a, which the C++ test can compute in four lines."""
    state = 0x811C9DC5
    for byte in text.encode():
        state = (state ^ byte) * 0x01000193 % 2**32
    return f"{state:08x}"


def chat_digests(source: str, tokenizer: Any) -> Iterator[str]:
    cases = conversations()
    pairs = list(itertools.product(cases["chats"], cases["options"]))
    pairs += [(chat, options) for chat in cases["switched"] for options in chat["options"]]
    for chat, options in pairs:
        try:
            prompt = tokenizer.apply_chat_template(
                chat["messages"], chat_template=source, tokenize=False, **options
            )
        except Exception:
            yield "error"
        else:
            yield digest(prompt.replace(datetime.date.today().isoformat(), "TODAY"))


def template_digests(folder: Path, files: list[str]) -> Iterator[Json]:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    for file in files:
        source = (folder / file).read_bytes().decode()
        yield {
            "file": file,
            "source": digest(source),
            "outputs": list(chat_digests(source, tokenizer)),
        }


def write(name: str, fields: Json) -> None:
    """Gives each item of a list a line, so that a change makes a readable diff."""

    def lay_out(value: object) -> str:
        if not isinstance(value, list):
            return json.dumps(value, ensure_ascii=False)
        return "[\n" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in value) + "\n]"

    body = ",\n".join(f'"{key}": {lay_out(value)}' for key, value in fields.items())
    (OUTPUT / name).write_text(f"{{\n{body}\n}}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", type=Path, nargs="?", help="a folder of real chat templates")
    folder = parser.parse_args().templates

    cases = list(language_cases())
    write("language.json", {"variables": VARIABLES, "values": VALUES, "cases": cases})
    write("conversations.json", conversations())
    write("own_digests.json", {"templates": list(template_digests(ROOT, OWN_TEMPLATES))})
    if folder:
        files = sorted(path.name for path in folder.glob("*.jinja"))
        write("digests.json", {"templates": list(template_digests(folder, files))})


if __name__ == "__main__":
    main()
