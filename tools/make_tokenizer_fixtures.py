"""Trains a small tokenizer in each model family's layout and records what transformers does.

Writes tests/fixtures/tokenizers. A variant is one of those folders with some keys replaced.

tools/venv.sh tests/conformance/requirements.txt python tools/make_tokenizer_fixtures.py
"""

import json
import random
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

Json = dict[str, Any]
Files = dict[str, Json]

OUTPUT = Path(__file__).parent.parent / "tests/fixtures/tokenizers"
TOKENIZER, CONFIG, MODEL = "tokenizer.json", "tokenizer_config.json", "config.json"

LLAMA_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
O200K_PATTERN = (
    "".join(
        r"[^\r\n\p{L}\p{N}]?" + word + r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
        for word in [f"{UPPER}*{LOWER}+", f"{UPPER}+{LOWER}*"]
    )
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DEEPSEEK_PATTERNS = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+"
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*"
    "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]

FRAGMENTS = [
    *["the", " the", " cat", "aaaaa", "It's", "WE'LL", "'\u017f", "x_1", " whole", "-", "--"],
    *[" ", " ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", "\x00", "\x1c", "\x85", "\xa0", "\u3000"],
    *["1", "23", "12345", " 7", "٣٤", "½", ".", "...", "!?", "(", "):\n", "€", "😀", "👩\u200d💻"],
    *["é", "e\u0301", "\u0323\u0307", "\u212b", "\u1112\u1161\u11ab", "中文", "かなカナ", "мир"],
    # Where PCRE2 or utf8proc, left to itself, would disagree.
    *["\u180e", " \u180e ", "\ua7cb", "\U00031350", "\U00011de0", "가\u11a7", "a\u1ac0\u0301"],
    *["<|end", "|>", "<"],
]


@dataclass
class Layout:
    files: Files
    base: str | None = None  # for a variant, whose files hold only the replaced keys
    fragments: list[str] = field(default_factory=list)


def awkward_text(rng: random.Random, extra: list[str], length: int) -> str:
    pools = [FRAGMENTS, FRAGMENTS, extra or FRAGMENTS]
    return "".join(rng.choice(rng.choice(pools)) for _ in range(length))


def byte_level(*, prefix: bool = False, regex: bool = False) -> Json:
    options = {"add_prefix_space": prefix, "trim_offsets": True, "use_regex": regex}
    return {"type": "ByteLevel", **options}


def split(
    pattern: str, behavior: str = "Isolated", *, invert: bool = False, kind: str = "Regex"
) -> Json:
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def steps(*pretokenizers: Json) -> Json:
    return {"type": "Sequence", "pretokenizers": list(pretokenizers)}


def added(content: str, **flags: bool) -> Json:
    names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    return {"content": content, **dict.fromkeys(names, False), **flags}


def special(*contents: str) -> list[Json]:
    return [added(content, special=True) for content in contents]


def numbered(tokens: list[Json], first_id: int) -> list[Json]:
    return [{"id": first_id + i, **token} for i, token in enumerate(tokens)]


def decoder_of(tokens: list[Json]) -> Json:
    return {str(t["id"]): {key: t[key] for key in t if key != "id"} for t in tokens}


def template(before: list[int], after: list[int]) -> Json:
    text = {"Sequence": {"id": "A", "type_id": 0}}
    ends = {"before": before, "after": after}
    first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in ends)
    return {
        "type": "TemplateProcessing",
        "single": [first, text, last],
        "pair": [text, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {
            name: {"id": name, "ids": ids, "tokens": [name] * len(ids)}
            for name, ids in ends.items()
        },
    }


def train(tokens: list[Json], *, in_vocabulary: bool = False, lacking: str = "") -> Json:
    """Training does not split the text, so merges span words and a wrong split changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=480,
        initial_alphabet=[c for c in pre_tokenizers.ByteLevel.alphabet() if c not in lacking],
        special_tokens=[token["content"] for token in tokens] if in_vocabulary else [],
        show_progress=False,
    )
    rng = random.Random(len(tokens))
    corpus = (awkward_text(rng, [" "], 4).replace("\x1c", "") for _ in range(3000))
    tokenizer.train_from_iterator(corpus, trainer)

    file: Json = json.loads(tokenizer.to_str())
    vocabulary = file["model"]["vocab"]
    vocabulary.setdefault("aaaaaaa", len(vocabulary))  # no merge makes it
    file["added_tokens"] = numbered(tokens, 0 if in_vocabulary else len(vocabulary))
    file["decoder"] = file["post_processor"] = byte_level(prefix=True, regex=True)
    return file


def join_merges(file: Json) -> None:
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]


def family(file: Json, model_type: str, **config: object) -> Layout:
    fragments = [token["content"] for token in file["added_tokens"]] + ["\naaaaaaa\n", "  1"]
    files = {TOKENIZER: file, CONFIG: config, MODEL: {"model_type": model_type}}
    return Layout(files, fragments=fragments)


def glm() -> Layout:
    file = train([*special("<|endoftext|>", "[gMASK]", "<sop>", "<|user|>"), added("<think>")])
    file["model"]["ignore_merges"] = True
    file["pre_tokenizer"] = steps(split(LLAMA_PATTERN), byte_level())
    return family(
        file,
        "glm_moe_dsa",
        tokenizer_class="TokenizersBackend",
        eos_token="<|endoftext|>",
        extra_special_tokens=["[gMASK]", "<sop>", "<|user|>"],
    )


def llama3() -> Layout:
    file = train(special("<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>"))
    join_merges(file)
    file["model"]["ignore_merges"] = True
    file["pre_tokenizer"] = steps(split(LLAMA_PATTERN), byte_level())
    processors = [file["post_processor"], template([file["added_tokens"][0]["id"]], [])]
    file["post_processor"] = {"type": "Sequence", "processors": processors}
    return family(
        file,
        "llama",
        tokenizer_class="PreTrainedTokenizerFast",
        added_tokens_decoder=decoder_of(file["added_tokens"]),
        bos_token="<|begin_of_text|>",
        eos_token="<|eot_id|>",
        clean_up_tokenization_spaces=True,
    )


def qwen() -> Layout:
    file = train(special("<|endoftext|>", "<|im_start|>", "<|im_end|>"))
    file["normalizer"] = {"type": "NFC"}
    file["pre_tokenizer"] = steps(split(LLAMA_PATTERN.replace("{1,3}", "")), byte_level())
    only_in_config = numbered([added("<tool_call>")], file["added_tokens"][-1]["id"] + 1)
    layout = family(
        file,
        "qwen3",
        tokenizer_class="Qwen2Tokenizer",
        added_tokens_decoder=decoder_of(file["added_tokens"] + only_in_config),
        additional_special_tokens=["<|im_start|>", "<|im_end|>"],
        eos_token="<|im_end|>",
        unk_token=None,
    )
    layout.fragments.append("<tool_call>")
    return layout


def deepseek() -> Layout:
    bos, eos = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
    file = train([*special(bos, eos), added("<｜User｜>", normalized=True)], in_vocabulary=True)
    join_merges(file)
    file["normalizer"] = {"type": "Sequence", "normalizers": []}
    file["pre_tokenizer"] = steps(*map(split, DEEPSEEK_PATTERNS), byte_level())
    return family(
        file,
        "deepseek_v3",
        tokenizer_class="LlamaTokenizerFast",
        add_bos_token=True,
        bos_token={"__type": "AddedToken", "content": bos, "normalized": True},
        eos_token={"__type": "AddedToken", "content": eos, "normalized": True},
    )


def gpt_oss() -> Layout:
    file = train(
        special("<|startoftext|>", "<|return|>", "<|channel|>", "<|call|>", "<|end|>", "<|start|>")
    )
    file["model"]["ignore_merges"] = True
    file["pre_tokenizer"] = steps(split(O200K_PATTERN), byte_level())
    layout = family(
        file,
        "gpt_oss",
        tokenizer_class="PreTrainedTokenizerFast",
        added_tokens_decoder=decoder_of(file["added_tokens"]),
        bos_token="<|startoftext|>",
        eos_token="<|return|>",
    )
    layout.fragments += ["theIt's", "WEthe", "the'LL", "the'\u017f", "ǅʰ", ".\n/"]
    return layout


def smollm2() -> Layout:
    tokens = special("<|endoftext|>", "<|im_start|>", "<|im_end|>")
    file = train(tokens, in_vocabulary=True, lacking="Ĝ")  # the byte 0x1C
    digits = {"type": "Digits", "individual_digits": True}
    file["pre_tokenizer"] = steps(digits, byte_level(regex=True))
    file["post_processor"] = None
    return family(
        file,
        "llama",
        tokenizer_class="GPT2Tokenizer",
        added_tokens_decoder=decoder_of(file["added_tokens"]),
        eos_token="<|im_end|>",
    )


def gpt2() -> Layout:
    file = train([added("<|endoftext|>", special=True, normalized=True)], in_vocabulary=True)
    join_merges(file)
    del file["model"]["type"]
    file["pre_tokenizer"] = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return family(file, "gpt2")


def split_variants() -> dict[str, Layout]:
    stages = {
        f"split_{behavior}_{invert}".lower(): steps(
            split(r"[ a\-]", behavior, invert=invert), byte_level()
        )
        for behavior in [
            "Removed",
            "Isolated",
            "MergedWithPrevious",
            "MergedWithNext",
            "Contiguous",
        ]
        for invert in [False, True]
    }
    stages["split_literal"] = steps(split(".", kind="String"), byte_level())
    stages["split_empty_matches"] = steps(split("a*|$", "MergedWithNext"), byte_level())
    stages["split_script"] = steps(split(r"\p{Han}+|\\p{2}", "Removed"), byte_level())
    stages["prefix_space"] = byte_level(prefix=True, regex=True)
    stages["prefix_space_after_split"] = steps(split("a+"), byte_level(prefix=True))
    for individual in [False, True]:
        digits = {"type": "Digits", "individual_digits": individual}
        stages[f"digits_{individual}".lower()] = steps(digits, byte_level(regex=True))
    fragments = [" ", "a", "aaa", "...", "23", "<sop>", " \U00011de0"]
    own = {"split_script": ["中。文、", "々", "\\pp"]}
    return {
        name: Layout({TOKENIZER: {"pre_tokenizer": stage}}, "glm", own.get(name, fragments))
        for name, stage in stages.items()
    }


def added_token_variants() -> dict[str, Layout]:
    tokens = [
        added("<l>", lstrip=True),
        added("<r>", rstrip=True, special=True),
        added("<r>>"),
        added("word", single_word=True),
        added("e\u0301!", normalized=True),
        added("ö<l", normalized=True),
        added("\n\n"),
        added("the"),
    ]
    fragments = [t["content"] for t in tokens] + ["é!", "o\u0308<l", ">", " ", "_", "Ⓐ", "<new>"]
    # The stated ids leave a gap, which tokenizers closes.
    file = {"added_tokens": numbered(tokens, 900), "normalizer": {"type": "NFC"}}
    changed = decoder_of(numbered([added("<r>", lstrip=True), added("<new>")], 900))
    changes: dict[str, Files] = {
        "added_flags": {},
        "added_flags_from_config": {CONFIG: {"added_tokens_decoder": changed}},
        "named_token_turns_special": {CONFIG: {"pad_token": "<l>", "image_token": "<new>"}},
        "split_special_tokens": {CONFIG: {"split_special_tokens": True}},
        "qwen2_resets_flags": {MODEL: {"model_type": "qwen2"}, CONFIG: {"eos_token": "<r>"}},
        "qwen3_5_keeps_flags": {MODEL: {"model_type": "qwen3_5"}, CONFIG: {"eos_token": "<r>"}},
        "older_files": {
            "special_tokens_map.json": {"eos_token": {"content": "<new>", "lstrip": True}},
            "added_tokens.json": {"Ⓐ": 950},
        },
    }
    return {
        name: Layout({TOKENIZER: file, **change}, "glm", fragments)
        for name, change in changes.items()
    }


def other_variants(smollm2_model: Json) -> dict[str, Layout]:
    generic = {"tokenizer_class": "PreTrainedTokenizerFast"}
    variants = {
        "template_around": Layout({TOKENIZER: {"post_processor": template([5, 6], [7])}}, "glm"),
        "gpt2_prefix_space": Layout({CONFIG: {"add_prefix_space": True}}, "gpt2"),
        "qwen_prefix_space": Layout({CONFIG: {"add_prefix_space": True}}, "qwen"),
        "qwen2_overrides_file": Layout({MODEL: {"model_type": "qwen2"}}, "llama3", ["123", "\n"]),
        "smollm2_as_written": Layout({CONFIG: generic}, "smollm2", ["  1", "23"]),
    }
    for fuse in [False, True]:
        model = {**smollm2_model, "unk_token": "<|endoftext|>", "fuse_unk": fuse}
        files: Files = {TOKENIZER: {"model": model}, CONFIG: generic}
        variants[f"unknown_fused_{fuse}".lower()] = Layout(files, "smollm2", ["\x1c", "\x1c\x1c"])
    return variants


def class_variants() -> dict[str, Layout]:
    """Which class transformers takes, given the model's type and the class that is named."""
    pairs = [
        ("qwen3_5", "Qwen2Tokenizer"),
        ("qwen3_5_moe", "TokenizersBackend"),
        ("qwen3_5_moe_text", "Qwen2Tokenizer"),
        ("qwen3_5_text", "Qwen2Tokenizer"),
        ("qwen3_5_text", None),
        ("qwen3", "Qwen3_5Tokenizer"),
        ("deepseek_v4", "PreTrainedTokenizerFast"),
        ("deepseek_v4", "LlamaTokenizerFast"),
        ("deepseek_v3", "Qwen2Tokenizer"),
        ("glm5_next", "TokenizersBackend"),
        ("glm4_moe_lite", "Qwen2Tokenizer"),
        ("granitemoe", "GPT2Tokenizer"),
        ("kimi_k25", "Qwen2Tokenizer"),
    ]
    return {
        f"{model_type}_naming_{name}": Layout(
            {MODEL: {"model_type": model_type}, CONFIG: {"tokenizer_class": name}},
            "glm",
            ["中文\u0323\u0307", "\u0323\u0307 the", "e\u0301", "12345", "\u0323\u0307\n"],
        )
        for model_type, name in pairs
    }


def all_layouts() -> dict[str, Layout]:
    layouts = {
        make.__name__: make() for make in [glm, llama3, qwen, deepseek, gpt_oss, smollm2, gpt2]
    }
    others = other_variants(layouts["smollm2"].files[TOKENIZER]["model"])
    return layouts | split_variants() | added_token_variants() | class_variants() | others


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def write_folder(folder: Path, files: Files, base: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in base | files:
        content = base.get(name, {}) | files.get(name, {})
        (folder / name).write_text(compact(content) + "\n", encoding="utf-8")


def record(name: str, layout: Layout, folder: Path) -> Json:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    # transformers 5 drops this setting as it loads. SGLang puts it back, and so do we.
    config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
    if config.get("tokenizer_class") == "LlamaTokenizerFast" and config.get("add_bos_token"):
        tokenizer.add_bos_token = True
    rng = random.Random(name)
    count = 3 if layout.base else 12
    texts = ["", *(awkward_text(rng, layout.fragments, 20) for _ in range(count))]
    texts.append("".join(a + b for a in layout.fragments for b in ["", " ", " x"]))
    if not layout.base:
        texts.append("".join(FRAGMENTS))

    size = max(tokenizer.get_vocab().values()) + 1
    ids = [rng.randrange(size) for _ in range(8)] + [0, 1, 2, *range(size - 12, size + 2)]
    return {
        "name": name,
        "folder": layout.base or name,
        "changes": layout.files if layout.base else {},
        "vocab_size": size,
        "eos_token": tokenizer.eos_token_id,
        "encodings": [[text, tokenizer.encode(text)] for text in texts],
        "ids": ids,
        "decoded": tokenizer.decode(ids),
        "decoded_without_special": tokenizer.decode(ids, skip_special_tokens=True),
    }


def main() -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    layouts = all_layouts()
    records = []
    for name, layout in layouts.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) if layout.base else OUTPUT / name
            write_folder(folder, layout.files, layouts[layout.base].files if layout.base else {})
            records.append(compact(record(name, layout, folder)))
    (OUTPUT / "expected.json").write_text("[\n" + ",\n".join(records) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
