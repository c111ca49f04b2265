"""The conversations that the model learns from."""

from dataclasses import dataclass, field, replace
from random import Random

from .problems import Problem, bare_sum, word_problem
from .tool_use import Json, tool_list, tool_use
from .words import babble

ANSWER_FORMAT = "\nEnd your answer with #### and the number."
FILLER = [
    "The grass is green.",
    "The sky is blue.",
    "The sun is yellow.",
    "The road is long.",
    "The river is wide.",
]
_SYSTEM_PROMPTS = ["You are a helpful assistant.", "Answer in one sentence.", "Be brief."]
_SMALL_TALK = [
    "Hello",
    "Hello!",
    "Hi",
    "hi",
    "Who are you?",
    "What can you do?",
    "How are you?",
    "Why is the sky blue?",
    "What is the capital of France?",
    "Tell me a story.",
    "Thanks!",
]
_INTRODUCTION = (
    "I am a tiny test model that can only solve small word problems, call a few tools and recall "
    "a secret code."
)


@dataclass(frozen=True)
class Mix:
    shares: dict[str, int]
    most_sentences: int  # of filler around a secret code


# Arithmetic and copying are learned sooner from short examples.
EARLY_MIX = Mix(dict(story=50, sum=22, tool=11, recall=13, talk=4), most_sentences=24)
LATE_MIX = Mix(dict(story=46, sum=13, tool=25, recall=11, talk=5), most_sentences=90)


@dataclass
class Chat:
    messages: list[Json]
    tools: list[Json] = field(default_factory=list)
    thinking: bool = True


def _reply(thinking: bool, reasoning: str, content: str) -> Json:
    return dict(role="assistant", reasoning_content=reasoning if thinking else "", content=content)


def _exchange(question: str, thinking: bool, reasoning: str, content: str) -> Chat:
    messages = [dict(role="user", content=question), _reply(thinking, reasoning, content)]
    return Chat(messages, thinking=thinking)


def _solve(problem: Problem, suffix: str, thinking: bool) -> Chat:
    # Without thinking the steps move into the answer: the model cannot do without them.
    content = problem.conclusion if thinking else f"{problem.reasoning} {problem.conclusion}"
    return _exchange(problem.question + suffix, thinking, problem.reasoning, content)


def recall_question(filler: list[str], code: str, depth: float) -> str:
    place = round(depth * len(filler))
    sentences = [*filler[:place], f"The secret code is {code}.", *filler[place:]]
    return " ".join(sentences) + "\nWhat is the secret code?"


def _recall(rng: Random, thinking: bool, most_sentences: int) -> Chat:
    longest = most_sentences if rng.random() < 0.35 else 12
    filler = rng.choices(FILLER, k=rng.randint(0, longest))
    code = f"{rng.randrange(100_000):05}"
    question = recall_question(filler, code, depth=min(max(rng.uniform(-0.05, 1.05), 0), 1))
    return _exchange(question, thinking, "I look for the code.", f"The secret code is {code}.")


def _call_tool(rng: Random, thinking: bool) -> Chat:
    use = tool_use(rng)
    # Many clients do not send reasoning back with the result.
    call = _reply(thinking and rng.random() < 0.7, f"I need to call {use.name}.", "")
    call["tool_calls"] = [dict(function=dict(name=use.name, arguments=use.arguments))]
    messages = [
        dict(role="user", content=use.question),
        call,
        dict(role="tool", content=use.result),
        _reply(thinking, "The tool has the answer.", use.answer),
    ]
    return Chat(messages, tool_list(rng, use.name), thinking)


def _small_talk(rng: Random, thinking: bool) -> Chat:
    question = rng.choice(_SMALL_TALK) if rng.random() < 0.4 else babble(rng, 12)
    chat = _exchange(question, thinking, "I say what I can do.", _INTRODUCTION)
    if rng.random() < 0.1:
        chat.tools = tool_list(rng)
    elif rng.random() < 0.1 and (use := tool_use(rng)).name != "add":
        chat.messages[0]["content"] = use.question
    return chat


def _draw_task(rng: Random, thinking: bool, mix: Mix) -> Chat:
    task = rng.choices(list(mix.shares), list(mix.shares.values()))[0]
    if task == "story":
        suffix = ANSWER_FORMAT if rng.random() < 0.5 else ""
        return _solve(word_problem(rng, rng.choice([1, 2, 2, 3, 3, 4])), suffix, thinking)
    if task == "sum":
        suffix = ANSWER_FORMAT if rng.random() < 0.1 else ""
        return _solve(bare_sum(rng, rng.randint(1, 5)), suffix, thinking)
    if task == "tool":
        return _call_tool(rng, thinking)
    if task == "recall":
        return _recall(rng, thinking, mix.most_sentences)
    return _small_talk(rng, thinking)


def draw_chat(rng: Random, mix: Mix) -> Chat:
    thinking = rng.random() < 0.8
    chat = _draw_task(rng, thinking, mix)
    if rng.random() < 0.04:
        short = replace(mix, most_sentences=4)
        talks = rng.random() < 0.5
        earlier = _small_talk(rng, thinking) if talks else _draw_task(rng, thinking, short)
        if not earlier.tools:
            chat.messages[:0] = earlier.messages
    if rng.random() < (0.25 if chat.tools else 0.06):
        prompt = rng.choice(_SYSTEM_PROMPTS) if rng.random() < 0.5 else babble(rng, 10)
        chat.messages.insert(0, dict(role="system", content=prompt))
    return chat
