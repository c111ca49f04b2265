"""From conversations to token ids: the chat template and the tokenizer."""

import json
from dataclasses import replace
from pathlib import Path
from random import Random

from jinja2 import Environment
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from .tasks import EARLY_MIX, Chat, draw_chat

TEMPLATE_FILE = Path(__file__).with_name("chat_template.jinja")
END = "<|endoftext|>"
STOP_TOKENS = [END, "<|user|>", "<|observation|>"]

_ROLES = ["system", "user", "assistant", "observation"]
_SPECIAL_TOKENS = [END, "[gMASK]", "<sop>", *(f"<|{role}|>" for role in _ROLES)]
_TAG_NAMES = ["think", "tool_call", "tool_response", "arg_key", "arg_value"]
_TAGS = [f"<{slash}{name}>" for name in _TAG_NAMES for slash in ("", "/")]
# GLM's pattern, except that each digit stands alone.
_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

_jinja = Environment(trim_blocks=True, lstrip_blocks=True)
# Jinja's own filter sorts keys and escapes HTML; that of transformers does neither.
_jinja.filters["tojson"] = json.dumps
_template = _jinja.from_string(TEMPLATE_FILE.read_text())


def render(chat: Chat) -> str:
    """The whole conversation, ending in the token that stops its last answer."""
    text = _template.render(messages=chat.messages, tools=chat.tools, enable_thinking=chat.thinking)
    return f"{text}<|user|>"


def train_tokenizer(vocab_size: int, seed: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_SPLIT), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()

    rng = Random(seed)
    mix = replace(EARLY_MIX, most_sentences=12)
    corpus = "\0".join(render(draw_chat(rng, mix)) for _ in range(4000))
    for token in _SPECIAL_TOKENS + _TAGS:
        corpus = corpus.replace(token, "\0")
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - len(_SPECIAL_TOKENS) - len(_TAGS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus.split("\0"), trainer)
    tokenizer.add_special_tokens(_SPECIAL_TOKENS)
    tokenizer.add_tokens(_TAGS)
    return tokenizer
