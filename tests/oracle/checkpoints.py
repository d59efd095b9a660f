"""Small checkpoints of every family, made by transformers, with every norm, bias and scale far from its default."""

import copy
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers

from oracle.logits import PROMPT

COMMON = dict(
    vocab_size=288, hidden_size=96, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4,
    num_key_value_heads=2, max_position_embeddings=512, bos_token_id=256, eos_token_id=257, pad_token_id=None,
)  # fmt: skip
WIDE = dict(hidden_size=128)  # where the head size follows from it
GRANITE = WIDE | dict(embedding_multiplier=12.0, attention_multiplier=0.1, residual_multiplier=0.22, logits_scaling=4.0)
EXPERTS = dict(num_experts=8, num_experts_per_tok=3, moe_intermediate_size=64)
QWEN35 = dict(
    head_dim=256, num_attention_heads=2, num_key_value_heads=1, num_hidden_layers=3,
    layer_types=["linear_attention", "full_attention", "linear_attention"],
    linear_num_key_heads=2, linear_num_value_heads=6, linear_key_head_dim=128, linear_value_head_dim=128,
)  # fmt: skip
SLIDING, FULL = "sliding_attention", "full_attention"
GEMMA = dict(
    head_dim=32, global_head_dim=64, sliding_window=24, final_logit_softcapping=3.0, layer_types=[SLIDING, FULL]
)
KEYS_AS_VALUES = dict(attention_k_eq_v=True, num_global_key_value_heads=1)


def rope(kind, **parameters):
    return dict(rope_parameters=dict(rope_type=kind, rope_theta=1000.0, **parameters))


def yarn(factor, original, **parameters):
    scaling = rope("yarn", factor=factor, original_max_position_embeddings=original, **parameters)
    return scaling | dict(max_position_embeddings=int(factor * original))


LLAMA3 = rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64)
MINISTRAL = yarn(16.0, 40, mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.3)

# name: (model_type, what differs from COMMON)
CONFIGS = {
    "llama": ("llama", LLAMA3 | dict(head_dim=32, attention_bias=True, mlp_bias=True)),
    "mistral": ("mistral", rope("linear", factor=2.0) | dict(head_dim=32, sliding_window=None)),
    "mistral3": ("ministral3", MINISTRAL | dict(head_dim=64)),
    "granite": ("granite", GRANITE | dict(tie_word_embeddings=True)),
    "granite-4.0": ("granitemoehybrid", GRANITE | dict(
        num_local_experts=0, num_experts_per_tok=0, shared_intermediate_size=64, layer_types=["attention"] * 2,
        position_embedding_type="nope")),
    "qwen2": ("qwen2", WIDE),
    "qwen3": ("qwen3", yarn(4.0, 64) | dict(head_dim=64, tie_word_embeddings=True)),
    "qwen3moe": ("qwen3_moe", EXPERTS | dict(head_dim=32, norm_topk_prob=True)),
    "lfm2": ("lfm2", WIDE | dict(num_hidden_layers=3, layer_types=["conv", FULL, "conv"], block_multiple_of=32)),
    "qwen35": ("qwen3_5_text", QWEN35),
    "qwen35moe": ("qwen3_5_moe_text", QWEN35 | EXPERTS | dict(shared_expert_intermediate_size=96)),
    "gemma4": ("gemma4_text", GEMMA | dict(
        num_hidden_layers=5, layer_types=[SLIDING, SLIDING, FULL, SLIDING, FULL], num_kv_shared_layers=2,
        hidden_size_per_layer_input=32, vocab_size_per_layer_input=288, use_double_wide_mlp=True)),
    "gemma4-moe": ("gemma4_text", GEMMA | KEYS_AS_VALUES | dict(
        hidden_size_per_layer_input=0, enable_moe_block=True, num_experts=8, top_k_experts=3,
        moe_intermediate_size=64)),
    "gemma4-unified": ("gemma4_unified_text", GEMMA | KEYS_AS_VALUES),
    "gpt-oss": ("gpt_oss", yarn(32.0, 64, truncate=False) | dict(
        head_dim=64, sliding_window=24, num_local_experts=8, num_experts_per_tok=3)),
}  # fmt: skip


def randomise(name, tensor):
    if name.endswith(("bias", "sinks", "A_log")):
        tensor.normal_(0, 0.5)
    elif tensor.dim() == 1:
        tensor.add_(torch.empty_like(tensor).uniform_(-0.4, 0.4))
    else:
        tensor.normal_(0, tensor.shape[-1] ** -0.5)


def make_model(name, **overrides):
    model_type, changes = CONFIGS[name]
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(COMMON | changes | overrides))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for key, tensor in model.state_dict().items():
        randomise(key, tensor)
        if name.startswith("gemma4") and "q_norm" in key:
            tensor.mul_(0.2)  # its scores have no factor of 1 / sqrt(head size)
        if name == "gpt-oss" and key.endswith("gate_up_proj"):
            tensor.mul_(8)  # reaches the clamps
    return model


def byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    spellings = [*alphabet, "<|im_start|>", "<|im_end|>", "~~"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({text: i for i, text in enumerate(spellings)}, [("~", "~")]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(spellings[256:258])
    return tokenizer


def save(model, folder: Path, **options) -> Path:
    model.save_pretrained(folder, **options)
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    return folder


TOKENS = byte_tokenizer().encode(PROMPT).ids


class HalfCache(transformers.DynamicCache):
    """Rounds as Hearth's cache does. Otherwise a near tie between two experts can fall either way."""

    def update(self, keys, values, *arguments, **options):
        return super().update(keys.half().float(), values.half().float(), *arguments, **options)


@torch.no_grad()
def transformers_logits(model, tokens) -> np.ndarray:
    return model(torch.tensor([tokens]), past_key_values=HalfCache(config=model.config)).logits[0].numpy()
