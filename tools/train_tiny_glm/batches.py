"""Batches of conversations of about the same length, with the tokens to learn marked."""

from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from .tasks import Mix, draw_chat
from .text import END, STOP_TOKENS, render

_BATCH_TOKENS = 2048
_LENGTH_STEP = 8  # each new shape makes PyTorch generate new kernels


@dataclass(frozen=True)
class Batch:
    tokens: Tensor  # [sequences, length]
    generated: Tensor  # true for the tokens that the model would write itself


@dataclass(frozen=True)
class _Sequence:
    tokens: list[int]
    answers: list[slice]


def _find_answers(tokenizer: Tokenizer, tokens: list[int], thinking: bool) -> list[slice]:
    opening, closing = tokenizer.token_to_id("<think>"), tokenizer.token_to_id("</think>")
    stops = {tokenizer.token_to_id(token) for token in STOP_TOKENS}
    answers = []
    start = None
    for i, token in enumerate(tokens):
        if token == opening:
            # A turn whose reasoning was dropped is history, not an example.
            start = i + 2 if not thinking else None if tokens[i + 1] == closing else i + 1
        elif token in stops and start is not None:
            answers.append(slice(start, i + 1))
            start = None
    return answers


def _stack(sequences: list[_Sequence], length: int, padding: int) -> Batch:
    tokens = np.full((len(sequences), length), padding)
    generated = np.zeros(tokens.shape, dtype=bool)
    for row, sequence in enumerate(sequences):
        tokens[row, : len(sequence.tokens)] = sequence.tokens
        for answer in sequence.answers:
            generated[row, answer] = True
    return Batch(torch.from_numpy(tokens), torch.from_numpy(generated))


def draw_batches(rng: Random, tokenizer: Tokenizer, chats: int, mix: Mix) -> list[Batch]:
    drawn = [draw_chat(rng, mix) for _ in range(chats)]
    encoded = [text.ids for text in tokenizer.encode_batch_fast([render(chat) for chat in drawn])]
    sequences = [
        _Sequence(tokens, _find_answers(tokenizer, tokens, chat.thinking))
        for chat, tokens in zip(drawn, encoded, strict=True)
    ]
    sequences.sort(key=lambda sequence: -len(sequence.tokens))

    batches = []
    while sequences:
        length = -(-len(sequences[0].tokens) // _LENGTH_STEP) * _LENGTH_STEP
        count = _BATCH_TOKENS // length
        batches.append(_stack(sequences[:count], length, tokenizer.token_to_id(END)))
        del sequences[:count]
    rng.shuffle(batches)
    return batches
