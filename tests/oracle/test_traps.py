"""Mistakes that are easy to make in a model. Each is planted in transformers' model, and must then show in the
comparison of test_families.py; one that did not could hide in Hearth too."""

import functools
import tempfile
from pathlib import Path

import pytest
import torch

from oracle.checkpoints import TOKENS, make_model, save, transformers_logits
from oracle.logits import TOLERANCE, distances, hearth_logits


def weights(*changes):
    """Pairs of the ending of a tensor's name and what becomes of it."""

    def plant(model):
        for ending, change in zip(changes[::2], changes[1::2], strict=True):
            tensors = [
                tensor
                for name, tensor in (model.state_dict() | dict(model.named_buffers())).items()
                if name.endswith(ending)
            ]
            assert tensors, ending
            for tensor in tensors:
                tensor.data.copy_(change(tensor.clone()))

    return plant


def setting(attribute, value):
    def plant(model):
        owners = [owner for owner in (model.config, *model.modules()) if hasattr(owner, attribute)]
        assert owners, attribute
        for owner in owners:
            setattr(owner, attribute, value)

    return plant


def regrouped(*shape, start=0, axis=0):
    """Reads the rows from `start` on as an array of `shape`, with two of its axes swapped."""

    def change(tensor):
        rows = tensor.transpose(0, axis)[start:]
        rows.copy_(rows.reshape(*shape, -1).transpose(len(shape) - 2, len(shape) - 1).reshape(rows.shape).clone())
        return tensor

    return change


def values_from_normed_keys(model):
    attention = model.model.layers[1].self_attn
    attention.v_norm = torch.nn.Sequential(attention.k_norm, attention.v_norm)


def norms_swapped(first, second):
    def plant(model):
        for layer in model.model.layers:
            one, other = getattr(layer, first), getattr(layer, second)
            one.weight, other.weight = other.weight, one.weight

    return plant


def embedding_normed(model):
    model.model.embed_tokens = torch.nn.Sequential(model.model.embed_tokens, model.model.embedding_norm)


def slowed_like_global_layers(frequencies):
    return frequencies * (torch.arange(len(frequencies)) < len(frequencies) // 4)


ONES = torch.ones_like
UNSCALED_LLAMA = 1000.0 ** (-torch.arange(16) / 16)

TRAPS = {
    "value heads paired with the wrong key heads": ("qwen35", weights(
        "in_proj_qkv.weight", regrouped(3, 2, start=512), "conv1d.weight", regrouped(3, 2, start=512),
        ("in_proj_z.weight", "in_proj_a.weight", "in_proj_b.weight", "A_log", "dt_bias"), regrouped(3, 2),
        "linear_attn.out_proj.weight", regrouped(3, 2, axis=1))),
    "ssm_a taken for A_log": ("qwen35", weights("A_log", lambda log: -log.exp())),
    "1 added twice to Qwen3.5's norms": ("qwen35", weights("k_norm.weight", lambda w: w + 1)),
    "1 added to ssm_norm": ("qwen35", weights("linear_attn.norm.weight", lambda w: w + 1)),
    "1 added to Gemma's norms": ("gemma4", weights("post_feedforward_layernorm.weight", lambda w: w + 1)),
    "llama's rows not reordered": ("llama", weights(
        ("q_proj.weight", "q_proj.bias"), regrouped(4, 2, 16), ("k_proj.weight", "k_proj.bias"), regrouped(2, 2, 16))),
    "qwen2's rows reordered": ("qwen2", weights(
        ("q_proj.weight", "q_proj.bias"), regrouped(4, 16, 2), ("k_proj.weight", "k_proj.bias"), regrouped(2, 16, 2))),
    "all queries before all gates": ("qwen35", weights("q_proj.weight", regrouped(2, 2))),
    "rope_freqs multiplies": ("llama", weights("inv_freq", lambda scaled: UNSCALED_LLAMA**2 / scaled)),
    "rope_freqs on sliding layers": ("gemma4", weights("sliding_attention_inv_freq", slowed_like_global_layers)),
    "Gemma's scores scaled": ("gemma4", setting("scaling", 32**-0.5)),
    "no value norm": ("gemma4", setting("v_norm", torch.nn.Identity())),
    "values from normed keys": ("gemma4-moe", values_from_normed_keys),
    "no router scale": ("gemma4-moe", weights("router.scale", ONES)),
    "no expert scale": ("gemma4-moe", weights("per_expert_scale", ONES)),
    "no layer output scale": ("gemma4", weights("layer_scalar", ONES)),
    "gpt-oss without YaRN's magnitude": ("gpt-oss", setting("attention_scaling", 1.0)),
    "Ministral with YaRN's magnitude": ("mistral3", setting("attention_scaling", 1.277)),
    "Ministral without its query factor": (
        "mistral3", lambda model: model.config.rope_parameters.update(llama_4_scaling_beta=0.0)),
    "Gemma's window one too wide": ("gemma4", setting("sliding_window", 25)),
    "gpt-oss's window one too narrow": ("gpt-oss", setting("sliding_window", 23)),
    "gate and up not separated": ("gpt-oss", weights(
        ("gate_up_proj", "gate_up_proj_bias"), regrouped(2, 128, axis=-1))),
    "no clamps": ("gpt-oss", setting("limit", 1e9)),
    "no sinks": ("gpt-oss", weights("sinks", lambda sinks: sinks - 1e4)),
    "token_embd_norm on the embedding": ("lfm2", embedding_normed),
    "post_attention_norm as in other families": ("gemma4", norms_swapped(
        "post_attention_layernorm", "pre_feedforward_layernorm")),
}  # fmt: skip


@functools.cache
def hearth_on(name):
    with tempfile.TemporaryDirectory() as folder:
        return hearth_logits(save(make_model(name), Path(folder)), TOKENS)


@pytest.mark.parametrize("trap", TRAPS)
def test_planted_mistake_shows(trap):
    name, plant = TRAPS[trap]
    model = make_model(name)
    assert distances(hearth_on(name), transformers_logits(model, TOKENS)).max() < TOLERANCE
    plant(model)
    assert distances(hearth_on(name), transformers_logits(model, TOKENS)).max() > 3 * TOLERANCE
