"""The tokens a step that the MTP layer would give, computed with transformers alone.

python -m tools.train_tiny_glm.acceptance models/tiny-glm [--temperature 1]

Above temperature 0 it is what rejection sampling would accept.
"""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoTokenizer, logging

from ..model_fixtures.reference import Reference
from .tasks import ANSWER_FORMAT

DEPTH = 5


def draft_states(reference: Reference, ids: list[int]) -> Tensor:
    """Element [step, i] is the state that drafts token i + step + 2, after right drafts."""
    rows = len(ids) - 1
    following = ids[1:] + ids[-1:] * DEPTH
    positions = torch.arange(rows)
    first_inputs = reference.run(ids[:-1]).handed_on

    assert reference.head
    selected: list[Tensor] = []
    indexer = reference.head.model.layers[0].self_attn.indexer
    with indexer.register_forward_hook(lambda _module, _inputs, keys: selected.append(keys[0])):
        states = [reference.run_draft(following[:rows], first_inputs).hidden]

    # A later step's rows follow the first step's, and read only the keys that those selected.
    twice = selected[0].repeat(2, 1)[None]
    with indexer.register_forward_hook(lambda _module, _inputs, _keys: twice):
        for step in range(1, DEPTH):
            both = reference.run_draft(
                following[:rows] + following[step : step + rows],
                torch.cat([first_inputs, states[-1]]),
                position_ids=torch.cat([positions, positions + step])[None],
            )
            states.append(both.hidden[rows:])
    return torch.stack(states)


def _hits(reference: Reference, ids: list[int], temperature: float) -> Tensor:
    """Element [step, i] tells whether the draft for token i + step + 2 is accepted."""
    drafts = reference.logprobs(draft_states(reference, ids))
    places = (torch.arange(DEPTH)[:, None] + torch.arange(len(ids) - 1) + 2).clamp(max=len(ids) - 1)
    wanted = torch.tensor(ids)[places]
    if temperature == 0:
        return drafts.argmax(-1) == wanted

    # Given that the model's token is x, rejection sampling had drafted it with chance q(x) / p(x).
    own = (reference.logprobs(reference.run(ids).hidden) / temperature).log_softmax(-1)
    drafted = (drafts / temperature).log_softmax(-1).gather(2, wanted[..., None])[..., 0]
    return torch.rand(wanted.shape) < (drafted - own[places - 1, wanted]).exp()


def _steps_taken(hits: Tensor, length: int, prompt_length: int) -> int:
    steps, newest = 0, prompt_length
    while newest < length - 1:
        newest += [*hits[:, newest - 1].tolist(), False].index(False) + 1
        steps += 1
    return steps


def load_reference(folder: Path) -> Reference:
    weights = {name: w.float() for name, w in load_file(folder / "model.safetensors").items()}
    return Reference(json.loads((folder / "config.json").read_text()), weights)


def accept_length(folder: Path, problem_count: int, temperature: float = 0) -> float:
    """Over the model's own answers to held-out problems, counting each step's bonus token."""
    reference = load_reference(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    sampling = dict(temperature=temperature, top_k=0, top_p=1.0) if temperature > 0 else {}
    torch.manual_seed(0)

    tokens = steps = 0
    for line in (folder / "problems.jsonl").read_text().splitlines()[:problem_count]:
        messages = [dict(role="user", content=json.loads(line)["question"] + ANSWER_FORMAT)]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        prompt_length = prompt["input_ids"].shape[1]
        with torch.no_grad():
            answer = reference.model.generate(
                **prompt, do_sample=temperature > 0, max_new_tokens=128, **sampling
            )
            ids = answer[0].tolist()
            steps += _steps_taken(_hits(reference, ids, temperature), len(ids), prompt_length)
        tokens += len(ids) - prompt_length - 1  # the first comes from the prefill
    return tokens / steps


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=f"Prints the accept length at depth {DEPTH}.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--problems", type=int, default=30)
    parser.add_argument("--temperature", type=float, default=0)
    arguments = parser.parse_args()
    logging.set_verbosity_error()  # it lists the MTP layer's tensors as unexpected
    length = accept_length(arguments.folder, arguments.problems, arguments.temperature)
    print(f"{length:.2f} tokens a step")
