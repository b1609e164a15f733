"""Trains a small tokenizer of each family's shape, and records what `tokenizers` makes of texts.

Run from anywhere, with `tokenizers` and `huggingface_hub` installed. It rewrites data/*.json.
"""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

DATA = Path(__file__).parent / "data"
CORPUS = (DATA / "corpus.txt").read_text(encoding="utf-8")
MARK = "\u2581"

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"

SAMPLES = [
    "",
    " ",
    "The keeper wrote the hour.",
    "  two before, two after  ",
    "They'LL say it's 1907, or 4.50, or \u0664\u0665\u00bd\u2167",
    "one\r\n\r\n  two \n\tthree\n\n\n    four/\n/five",
    "a \u180e\u180e b\u00a0\u00a0c\u0085\u2028 \u3000d\u001c\u001c e\u200b",
    "cafe\u0301 \u212b a\u0323\u0307 a\u0307\u0323 \u1100\u1161\u11a8 \uac00\u11a7 \u0958",
    "渡船六点离开 🌊🧭 Паром FerryBOAT \u2581marked",
    "nul\u0000 and \u0004\u0006 and \U000e0041\U0010ffff",
    "<s>[INST] the light [/INST] is lit</s> <s> again</s>",
    "<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\n<|im_",
    "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nhi<|eot_id|>",
    "the  \t<left>  the <right> \n the tide tides _tide tide. the ferryman ferry zebra",
]


def long_texts() -> dict[str, str]:
    """The twins of LongText in recorded.cc."""
    state = 1

    def draw(bound: int) -> int:
        nonlocal state
        state = state * 48271 % 2147483647  # std::minstd_rand
        return state % bound

    size = 1 << 20
    texts = {"letter": "a" * size, "spaces": " " * size, "newlines": "\n" * size}
    texts["dots"] = "." * size
    texts["cjk"] = "".join(chr(0x4E00 + draw(0x5000)) for _ in range(size // 3))
    state = 1
    digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    texts["base64"] = "".join(digits[draw(64)] for _ in range(size))
    state = 1
    words = CORPUS.split(" ")
    texts["book"] = "".join(words[draw(len(words))] + " " for _ in range(200_000))
    return texts


def byte_level(splitter: Any, specials: list[str], *, ignore_merges: bool = False) -> Any:
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = splitter
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=520,
        initial_alphabet=pre.ByteLevel.alphabet(),
        special_tokens=specials,
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    return tokenizer


def split(*choices: str) -> Any:
    words = pre.Split(Regex("|".join(choices)), "isolated")
    return pre.Sequence([words, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def with_ends(tokenizer: Any, single: str) -> Any:
    names = [name for name in single.split() if name != "$A"]
    ids = [(name, tokenizer.token_to_id(name)) for name in names]
    return processors.TemplateProcessing(single=single, special_tokens=ids)


def sentencepiece(*, byte_fallback: bool = True) -> Any:
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre.Sequence(
        [pre.Metaspace(split=False), pre.Split(Regex(f"{MARK}+[^{MARK}]*"), "isolated")]
    )
    trained.train_from_iterator([CORPUS], trainers.BpeTrainer(vocab_size=380, show_progress=False))
    model = json.loads(trained.to_str())["model"]
    fallback = [f"<0x{byte:02X}>" for byte in range(256)] if byte_fallback else []
    tokens = ["<unk>", "<s>", "</s>", *fallback, *model["vocab"]]
    tokenizer = Tokenizer(
        models.BPE(
            {token: index for index, token in enumerate(tokens)},
            [tuple(merge) for merge in model["merges"]],
            unk_token="<unk>",
            fuse_unk=True,
            byte_fallback=byte_fallback,
        )
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = with_ends(tokenizer, "<s> $A")
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace(MARK, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return tokenizer


def edit_model(tokenizer: Any, *, add: str = "", remove: str = "") -> Any:
    """Adds a token that no merge makes, or renames one out of reach."""
    spec = json.loads(tokenizer.to_str())
    vocab = spec["model"]["vocab"]
    if add:
        vocab[add] = len(vocab)
    if remove:
        vocab["<unused>"] = vocab.pop(remove)
    return Tokenizer.from_str(json.dumps(spec))


def families() -> dict[str, Any]:
    digits = pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)])
    smollm2 = edit_model(byte_level(digits, ["<|im_start|>", "<|im_end|>"]), remove="\u0104")

    llama2 = sentencepiece()
    llama2.normalizer = norm.Sequence([norm.Prepend(MARK), norm.Replace(" ", MARK)])

    words = (CONTRACTION, LEAD + r"\p{L}+", SYMBOLS + r"[\r\n]*", SPACE)
    llama3 = byte_level(split(*words[:2], r"\p{N}{1,3}", *words[2:]), [], ignore_merges=True)
    llama3 = edit_model(llama3, add="\u0120zebra")
    llama3.add_special_tokens(
        ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    )
    llama3.post_processor = processors.Sequence(
        [processors.ByteLevel(), with_ends(llama3, "<|begin_of_text|> $A")]
    )

    mistral = sentencepiece()
    mistral.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    mistral.add_special_tokens(["[INST]", "[/INST]"])

    cased = (f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*")
    tekken = byte_level(
        split(*cased, r"\p{N}", SYMBOLS + r"[\r\n/]*", SPACE),
        ["<s>", "</s>", "[INST]", "[/INST]"],
        ignore_merges=True,
    )
    tekken.post_processor = with_ends(tekken, "<s> $A")

    qwen = byte_level(split(*words[:2], r"\p{N}", *words[2:]), [])
    qwen.normalizer = norm.NFC()
    qwen.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    qwen.add_tokens([AddedToken(name, normalized=False) for name in ("<think>", "</think>")])

    gemma = sentencepiece()
    gemma.normalizer = norm.Replace(" ", MARK)
    gemma.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    gemma.decoder = decoders.Sequence(
        [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    gemma.add_tokens([AddedToken("\n" * count, normalized=False) for count in (2, 3)])

    suffixed = [f"{word}{CONTRACTION}?" for word in cased]
    phi4 = byte_level(
        split(*suffixed, r"\p{N}{1,3}", SYMBOLS + r"[\r\n/]*", SPACE),
        ["<|im_start|>", "<|im_end|>"],
    )

    # Gemma's split finds no spaces left, so this one shows what it would do.
    joined = sentencepiece()
    joined.pre_tokenizer = pre.Sequence(
        [pre.Split(Regex("[ e]"), "merged_with_previous"), pre.Metaspace(split=False)]
    )

    # Two more hold the options that fine-tuned and older files use.
    flags = sentencepiece(byte_fallback=False)
    flags.normalizer = llama2.normalizer
    flags.pre_tokenizer = pre.Metaspace(prepend_scheme="always", split=True)
    flags.post_processor = with_ends(flags, "<s> $A </s>")
    flags.add_special_tokens(
        [
            AddedToken("</s>", normalized=True, special=True),
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
        ]
    )
    flags.add_tokens([AddedToken("tide", single_word=True, normalized=False), "ferry", "ferryman"])

    prefixed = byte_level(
        pre.Sequence(
            [
                pre.Split(Regex(r"[^\t]+"), "removed", invert=True),
                pre.Split(".", "isolated"),
                pre.Digits(False),
                pre.ByteLevel(add_prefix_space=True),
            ]
        ),
        ["<s>"],
    )
    return {
        "smollm2": smollm2,
        "llama2": llama2,
        "llama3": llama3,
        "mistral": mistral,
        "tekken": tekken,
        "qwen": qwen,
        "flags": flags,
        "prefixed": prefixed,
        "gemma": gemma,
        "phi4": phi4,
        "joined": joined,
    }


def digest(ids: list[int]) -> str:
    value = 0
    for token in ids:
        value = (value * 1000003 + token + 1) % (1 << 64)
    return f"{len(ids)}:{value:016x}"


def record(tokenizer: Any, long: dict[str, str]) -> dict[str, Any]:
    prompts = [tokenizer.encode(text, add_special_tokens=False).ids for text in SAMPLES]
    tokenizer.encode_special_tokens = True
    return {
        "size": tokenizer.get_vocab_size(),
        "text": [digest(tokenizer.encode(text).ids) for text in SAMPLES],
        "prompt": prompts,
        "decoded": [tokenizer.decode(ids, skip_special_tokens=False) for ids in prompts],
        "long": {name: digest(tokenizer.encode(text).ids) for name, text in long.items()},
    }


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def main() -> None:
    long = long_texts()
    expected: dict[str, Any] = {"samples": SAMPLES}
    for name, tokenizer in families().items():
        spec = json.loads(tokenizer.to_str())
        if name in ("smollm2", "llama2", "qwen"):  # Published with the older spelling of merges.
            spec["model"]["merges"] = [" ".join(merge) for merge in spec["model"]["merges"]]
        (DATA / f"{name}.json").write_text(compact(spec) + "\n", encoding="utf-8")
        runs = {} if name in ("flags", "prefixed", "joined") else long
        expected[name] = record(Tokenizer.from_str(compact(spec)), runs)
    real = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    expected["published_smollm2"] = record(Tokenizer.from_file(real), long)
    lines = ",\n".join(f'"{name}":{compact(value)}' for name, value in expected.items())
    (DATA / "expected.json").write_text("{\n" + lines + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
