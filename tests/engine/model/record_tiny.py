"""Records tiny_models.json. Needs torch and transformers.

With the names of cases as arguments, it records only those, and keeps the others as they are.

The weights are those of tests/support/tiny_model.cc, bit for bit: change the two together.
"""

import json
import math
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import oracle
import safetensors.torch
import torch
import transformers

QUERY_KEY_GAIN = 1.75
LOGIT_GAIN = 2.0
PADDING_SCALE = 0.0625
IM_END, END_OF_TEXT, TOKENS = 257, 258, 259

PROMPT = (
    "The ferry left Kestrel Quay at 06:40 with 31 crates of pears, a piano, and one passenger, who "
    "would not give her name. By noon the fog had closed in. The mate took soundings every quarter "
    "of an hour (17 fathoms, then 12, then 9) and chalked them on the lid of the piano, since the "
    'log had gone missing. "Steer for the bell," said the passenger; nobody else could hear a '
    "bell. They steered for it anyway. At dusk a jetty slid out of the white, with a café at its "
    "end and a sign that read ZX-4471/B. She paid her fare in exact change, took two pears, and "
    "asked the mate which quay they had sailed from. He said:"
)


@dataclass(frozen=True)
class TinyModel:
    family: str = "llama"
    layers: int = 2
    hidden: int = 64
    intermediate: int = 96
    heads: int = 4
    kv_heads: int = 2
    head_dim: int = 16
    vocab: int = 320
    trained_tokens: int = 2048
    type: str = "bfloat16"
    shards: int = 1  # Only the engine reads shards; the weights are the same.
    tied: bool = False
    store_tied_head: bool = False
    seed: int = 1
    config_patch: dict[str, Any] = field(default_factory=dict)


def scaled(rope_type: str, **parameters: float) -> dict[str, Any]:
    return {"rope_scaling": {"rope_type": rope_type, **parameters}}


def windowed(tokens: int, **keys: Any) -> dict[str, Any]:
    return {"sliding_window": tokens, "use_sliding_window": True, **keys}


def long_rope(pairs: int, **keys: Any) -> dict[str, Any]:
    factors = {
        "short_factor": [1 + pair / 16 for pair in range(pairs)],
        "long_factor": [1 + pair * 0.75 for pair in range(pairs)],
    }
    scaling = {"rope_scaling": {"type": "longrope", **factors}}
    return scaling | {"original_max_position_embeddings": 256, **keys}


# The epsilon is large enough to matter beside the embeddings.
GRANITE = {
    "attention_multiplier": 0.1875,
    "embedding_multiplier": 3,
    "residual_multiplier": 0.263,
    "logits_scaling": 1.5,
    "rms_norm_eps": 0.05,
}
GRANITE_4 = GRANITE | {
    "layer_types": ["attention", "attention"],
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "shared_intermediate_size": 80,
}
QWEN3_MOE = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
GEMMA = {"rope_theta": 1e6, "sliding_window": 70, "query_pre_attn_scalar": 16}
MINISTRAL_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1e5,
    "factor": 16.0,
    "original_max_position_embeddings": 123,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.25,
}

CASES = {
    "Llama": TinyModel(),
    "Mistral": TinyModel("mistral", seed=2, config_patch={"sliding_window": None}),
    "Qwen2": TinyModel("qwen2", seed=3, config_patch={"rope_theta": 1e6}),
    "Qwen3": TinyModel("qwen3", seed=4, head_dim=32),
    "LinearRope": TinyModel(config_patch=scaled("linear", factor=4.0)),
    "Llama3Rope": TinyModel(
        head_dim=32,
        config_patch=scaled(
            "llama3",
            factor=8.0,
            low_freq_factor=1.0,
            high_freq_factor=4.0,
            original_max_position_embeddings=256,
        ),
    ),
    "YarnRope": TinyModel(
        "qwen2", config_patch=scaled("yarn", factor=8.0, original_max_position_embeddings=256)
    ),
    "YarnRopeAfterQueryKeyNorm": TinyModel(
        "qwen3",
        head_dim=32,
        config_patch=scaled(
            "yarn", factor=4.0, original_max_position_embeddings=512, beta_fast=8.0, truncate=False
        ),
    ),
    "WindowOnEveryLayer": TinyModel("mistral", config_patch={"sliding_window": 100}),
    "WindowOfWholeBlocks": TinyModel("mistral", config_patch={"sliding_window": 64}),
    "WindowShorterThanABlock": TinyModel("mistral", config_patch={"sliding_window": 5}),
    "WindowOnUpperLayers": TinyModel(
        "qwen2", layers=3, config_patch=windowed(70, max_window_layers=1)
    ),
    "WindowByLayerType": TinyModel(
        "qwen3", config_patch=windowed(300, layer_types=["sliding_attention", "full_attention"])
    ),
    "WindowSwitchedOff": TinyModel(
        "qwen2", config_patch=windowed(70, max_window_layers=0, use_sliding_window=False)
    ),
    "HeadDimNull": TinyModel(heads=2, kv_heads=1, head_dim=32, config_patch={"head_dim": None}),
    "HeadDim80": TinyModel("mistral", heads=2, kv_heads=1, head_dim=80),
    "HeadDim128": TinyModel("qwen3", head_dim=128),
    "HeadDim256": TinyModel(heads=2, kv_heads=1, head_dim=256),
    "OneQueryPerKvHead": TinyModel(kv_heads=4),
    "ThreeQueriesPerKvHead": TinyModel(hidden=96, heads=6),
    "SevenQueriesPerKvHead": TinyModel("qwen2", hidden=112, heads=14),
    "EightQueriesPerKvHead": TinyModel(heads=8, kv_heads=1),
    "F16": TinyModel("qwen2", type="float16"),
    "F32": TinyModel("qwen3", type="float32"),
    "Sharded": TinyModel(shards=3, seed=5),
    "Tied": TinyModel(tied=True),
    "TiedWithStoredHead": TinyModel(tied=True, store_tied_head=True),
    "LlamaBiases": TinyModel(config_patch={"attention_bias": True, "mlp_bias": True}),
    "Qwen3Biases": TinyModel("qwen3", config_patch={"attention_bias": True}),
    "OddSizes": TinyModel(intermediate=101, vocab=TOKENS),
    "OddHiddenSize": TinyModel("mistral", hidden=75, intermediate=37, vocab=261),
    "Granite": TinyModel(
        "granite", config_patch=GRANITE | {"attention_bias": True, "mlp_bias": True}
    ),
    "Granite4": TinyModel(
        "granitemoehybrid", seed=6, config_patch=GRANITE_4 | {"position_embedding_type": "rope"}
    ),
    "Granite4WithoutRope": TinyModel(
        "granitemoehybrid", tied=True, config_patch=GRANITE_4 | {"position_embedding_type": "nope"}
    ),
    "SmolLm3": TinyModel("smollm3", layers=5, seed=7),
    "SmolLm3ByList": TinyModel(
        "smollm3", layers=3, config_patch=windowed(70, no_rope_layers=[0, 1, 1])
    ),
    "Gemma3": TinyModel(
        "gemma3_text", layers=7, seed=8, config_patch=GEMMA | scaled("linear", factor=8.0)
    ),
    "Gemma3ByLayerType": TinyModel(
        "gemma3_text",
        head_dim=32,
        tied=True,
        config_patch={
            "sliding_window": 100,
            "query_pre_attn_scalar": 32,
            "layer_types": ["full_attention", "sliding_attention"],
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 5e4},
                "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
            },
        },
    ),
    "Gemma3QueryScalar": TinyModel(
        "gemma3_text",
        config_patch=GEMMA
        | {"query_pre_attn_scalar": 28, "sliding_window_pattern": 2, "rope_local_base_freq": 300.0},
    ),
    "Phi3": TinyModel("phi3", seed=9, config_patch={"sliding_window": 127}),
    "Phi3LongRope": TinyModel("phi3", config_patch=long_rope(8)),
    "Phi3ShortFactors": TinyModel(
        "phi3", config_patch=long_rope(8, original_max_position_embeddings=2048)
    ),
    "Phi4PartialRotary": TinyModel(
        "phi3", hidden=128, head_dim=32, config_patch=long_rope(12, partial_rotary_factor=0.75)
    ),
    # Its queries and keys are more than the megabyte that is loaded at a time.
    "Phi4WideHeads": TinyModel(
        "phi3",
        layers=1,
        hidden=576,
        heads=6,
        head_dim=96,
        type="float32",
        config_patch={"partial_rotary_factor": 0.25},
    ),
    "Ministral3": TinyModel(
        "ministral3", seed=10, trained_tokens=1968, config_patch={"rope_parameters": MINISTRAL_ROPE}
    ),
    "GraniteMoe": TinyModel(
        "granitemoe", config_patch=GRANITE | {"num_local_experts": 5, "num_experts_per_tok": 2}
    ),
    "Qwen3Moe": TinyModel("qwen3_moe", config_patch=QWEN3_MOE | {"norm_topk_prob": True}),
    "Qwen3MoeWithADenseLayer": TinyModel(
        "qwen3_moe", config_patch=QWEN3_MOE | {"mlp_only_layers": [1]} | windowed(70)
    ),
}


def uniform(name: str, seed: int, shape: tuple[int, ...]) -> torch.Tensor:
    """SplitMix64, started from the name's FNV-1a hash, as multiples of 2^-23 in [-1, 1)."""
    start = 0xCBF29CE484222325
    for byte in name.encode():
        start = (start ^ byte) * 0x100000001B3 % 2**64
    steps: np.ndarray = np.arange(1, math.prod(shape) + 1, dtype=np.uint64)
    bits = np.uint64(start ^ seed) + steps * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    top = torch.from_numpy((bits >> np.uint64(40)).astype(np.float32))
    return top.reshape(shape) * 2**-23 - 1


def make_weights(model: TinyModel) -> dict[str, torch.Tensor]:
    output_bias = model.config_patch.get("attention_bias", False)
    qkv_bias = output_bias or model.family == "qwen2"
    mlp_bias = model.config_patch.get("mlp_bias", False)
    gemma, phi = model.family == "gemma3_text", model.family == "phi3"
    hidden = model.hidden
    queries, keys = model.heads * model.head_dim, model.kv_heads * model.head_dim
    weights = {}

    def add(name: str, shape: tuple[int, ...], spread: float, centre: float = 0) -> None:
        weights[name] = uniform(name, model.seed, shape) * spread + centre

    def norm(name: str, size: int, centre: float = 1) -> None:
        add(f"{name}.weight", (size,), 0.25, centre - 1 if gemma else centre)

    def linear(name: str, rows: int, columns: int, has_bias: bool, gain: float = 1) -> None:
        add(f"{name}.weight", (rows, columns), gain * math.sqrt(3 / columns))
        if has_bias:
            add(f"{name}.bias", (rows,), 0.5)

    for name in ["model.embed_tokens"] + ([] if model.tied else ["lm_head"]):
        linear(name, model.vocab, hidden, False, LOGIT_GAIN)
        weights[f"{name}.weight"][TOKENS:] *= PADDING_SCALE
    if model.store_tied_head:
        weights["lm_head.weight"] = weights["model.embed_tokens.weight"].clone()
    for layer in range(model.layers):
        at = f"model.layers.{layer}."
        norm(at + "input_layernorm", hidden)
        if phi:
            linear(at + "self_attn.qkv_proj", queries + 2 * keys, hidden, False, QUERY_KEY_GAIN)
        else:
            linear(at + "self_attn.q_proj", queries, hidden, qkv_bias, QUERY_KEY_GAIN)
            linear(at + "self_attn.k_proj", keys, hidden, qkv_bias, QUERY_KEY_GAIN)
            linear(at + "self_attn.v_proj", keys, hidden, qkv_bias)
        linear(at + "self_attn.o_proj", hidden, queries, output_bias)
        if model.family.startswith("qwen3") or gemma:
            norm(at + "self_attn.q_norm", model.head_dim, QUERY_KEY_GAIN)
            norm(at + "self_attn.k_norm", model.head_dim, QUERY_KEY_GAIN)
        norm(at + "post_attention_layernorm", hidden)
        if gemma:
            norm(at + "pre_feedforward_layernorm", hidden)
            norm(at + "post_feedforward_layernorm", hidden)
        if model.family == "granitemoehybrid":
            width = model.config_patch["shared_intermediate_size"]
            linear(at + "shared_mlp.input_linear", 2 * width, hidden, False)
            linear(at + "shared_mlp.output_linear", hidden, width, False)
            continue
        if model.family == "granitemoe":
            experts, width = model.config_patch["num_local_experts"], model.intermediate
            at += "block_sparse_moe."
            linear(at + "router.layer", experts, hidden, False)
            add(at + "input_linear.weight", (experts, 2 * width, hidden), math.sqrt(3 / hidden))
            add(at + "output_linear.weight", (experts, hidden, width), math.sqrt(3 / width))
            continue
        dense = model.config_patch.get("mlp_only_layers", [])
        if model.family == "qwen3_moe" and layer not in dense:
            experts = model.config_patch["num_experts"]
            width = model.config_patch["moe_intermediate_size"]
            linear(at + "mlp.gate", experts, hidden, False)
            for expert in range(experts):
                linear(f"{at}mlp.experts.{expert}.gate_proj", width, hidden, False)
                linear(f"{at}mlp.experts.{expert}.up_proj", width, hidden, False)
                linear(f"{at}mlp.experts.{expert}.down_proj", hidden, width, False)
            continue
        if phi:
            linear(at + "mlp.gate_up_proj", 2 * model.intermediate, hidden, False)
        else:
            linear(at + "mlp.gate_proj", model.intermediate, hidden, mlp_bias)
            linear(at + "mlp.up_proj", model.intermediate, hidden, mlp_bias)
        linear(at + "mlp.down_proj", hidden, model.intermediate, mlp_bias)
    norm("model.norm", hidden)
    return {name: values.to(getattr(torch, model.type)) for name, values in weights.items()}


def make_config(model: TinyModel) -> dict[str, Any]:
    return {
        "model_type": model.family,
        "num_hidden_layers": model.layers,
        "hidden_size": model.hidden,
        "intermediate_size": model.intermediate,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_dim,
        "vocab_size": model.vocab,
        "max_position_embeddings": model.trained_tokens,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": model.tied,
        "pad_token_id": None,
    } | model.config_patch


def record_case(name: str, model: TinyModel) -> oracle.Record:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(make_config(model)))
        safetensors.torch.save_file(make_weights(model), Path(folder, "model.safetensors"))
        record = oracle.record(
            oracle.load(folder),
            list(PROMPT.encode()),
            max_tokens=16,
            end_tokens={IM_END, END_OF_TEXT},
            stride=15,
        )
    defaults = asdict(TinyModel())
    changes = {key: value for key, value in asdict(model).items() if value != defaults[key]}
    return {"name": name, "model": changes} | record


def main(names: list[str]) -> None:
    header: oracle.Record = {"prompt": PROMPT}
    records: dict[str, oracle.Record] = {}
    versions = {}
    if names:
        header = json.loads(Path(__file__).with_name("tiny_models.json").read_text())
        records = {case["name"]: case for case in header.pop("cases")}
        versions = {"transformers": transformers.__version__, "torch": str(torch.__version__)}
    for name in names or CASES:
        records[name] = record_case(name, CASES[name]) | versions
    oracle.write("tiny_models.json", header, [records[name] for name in CASES])


if __name__ == "__main__":
    main(sys.argv[1:])
