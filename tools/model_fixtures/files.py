"""The files of a model folder."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import save
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor

Json = dict[str, Any]
Weights = dict[str, Tensor]

TEXT = (
    "The ferry leaves the harbour at 0715 and it's there in the morning, when the weather holds."
    "\n\nWe'll count the boats, the nets and the 12345 stones on the shore: naïve café, 你好世界."
)
_SPECIAL_TOKENS = [
    "<|endoftext|>",
    "[gMASK]",
    "<sop>",
    "<|system|>",
    "<|user|>",
    "<|assistant|>",
    "<|observation|>",
]
_STOP_TOKENS = ["<|endoftext|>", "<|user|>", "<|observation|>"]
_TAGS = ["think", "tool_call", "tool_response", "arg_key", "arg_value"]
_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_TEMPLATE = (
    "[gMASK]<sop>{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def text_part(config: Json) -> Json:
    """The keys that describe the language model, which may be nested beside an image tower's."""
    return dict(config.get("text_config", config))


def with_text_keys(config: Json, keys: Json) -> Json:
    if "text_config" in config:
        return config | dict(text_config=config["text_config"] | keys)
    return config | keys


def write_json(path: Path, value: Json, indent: int | None = 2) -> None:
    separators = None if indent else (",", ":")
    path.write_text(json.dumps(value, indent=indent, separators=separators, sort_keys=True) + "\n")


def write_tokenizer(folder: Path, vocab_size: int) -> tuple[int, Json]:
    """Writes a byte-level BPE laid out like GLM's: added tokens last, then unused ids.

    Returns the number of ordinary tokens, and the token ids that belong in config.json.
    """
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_SPLIT), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - 64,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    tokenizer.add_special_tokens(_SPECIAL_TOKENS)
    tokenizer.add_tokens([f"<{slash}{tag}>" for tag in _TAGS for slash in ("", "/")])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    end = _STOP_TOKENS[0]
    write_json(
        folder / "tokenizer_config.json",
        dict(
            tokenizer_class="PreTrainedTokenizerFast",
            chat_template=_TEMPLATE,
            eos_token=end,
            pad_token=end,
        ),
    )
    stop_ids = [tokenizer.token_to_id(token) for token in _STOP_TOKENS]
    token_ids = dict(eos_token_id=stop_ids, pad_token_id=stop_ids[0])
    write_json(
        folder / "generation_config.json",
        token_ids | dict(do_sample=True, temperature=1.0, top_p=0.95),
    )
    return tokenizer.get_vocab_size(with_added_tokens=False), token_ids


def write_weights(folder: Path, tensors: Weights, shards: int) -> None:
    if shards == 1:
        (folder / "model.safetensors").write_bytes(save(tensors, {"format": "pt"}))
        return
    files = [f"model-{shard + 1:05}-of-{shards:05}.safetensors" for shard in range(shards)]
    where = {name: files[i * shards // len(tensors)] for i, name in enumerate(sorted(tensors))}
    for file in files:
        shard = {name: tensor for name, tensor in tensors.items() if where[name] == file}
        (folder / file).write_bytes(save(shard, {"format": "pt"}))
    total_size = sum(tensor.nbytes for tensor in tensors.values())
    write_json(
        folder / "model.safetensors.index.json",
        dict(metadata=dict(total_size=total_size), weight_map=where),
    )
