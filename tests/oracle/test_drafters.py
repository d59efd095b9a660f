"""The drafters' logits, and final hidden states, against transformers. Wrong wiring would only lower acceptance."""

import copy
import tempfile

import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from transformers.modeling_layers import MtpLayer

from harness import run
from oracle.checkpoints import FULL, SLIDING, TOKENS, HalfCache, make_model, randomise, save
from oracle.logits import PROBE, TOLERANCE, distances, llama_logits, write_as_gguf

DEPTH = 3
SEEN = len(TOKENS) - DEPTH  # by the model; the drafter is then fed the other tokens
MTP_NAMES = {
    "mtp_block.": "layers.0.", "eh_proj.": "fc.", "enorm.": "pre_fc_norm_embedding.", "hnorm.": "pre_fc_norm_hidden.",
    "post_norm.": "norm.",
}  # fmt: skip


def probe(rows, *arguments):
    with tempfile.NamedTemporaryFile() as out:
        run(PROBE, arguments[0], arguments[1], out.name, *arguments[2:], stdin=" ".join(map(str, TOKENS)))
        return np.fromfile(out.name, np.float32).reshape(rows, -1)


def assert_drafts(expected, model, drafter=None, devices=("reference", "cpu")):
    for device in devices:
        found = probe(DEPTH, "drafts", model, device, DEPTH, drafter or model)
        assert distances(found, expected).max() < TOLERANCE, device


def forward(model, tokens, **options):
    return model.model(torch.tensor([tokens]), past_key_values=HalfCache(config=model.config), **options)


@torch.no_grad()
def mtp_checkpoint(name, folder):
    """Saves a model with an MTP block, and returns that block's logits."""
    model = make_model(name)
    index = model.config.layer_types.index(FULL)
    block = MtpLayer(model.config, type(model.model.layers[index]), type(model.model.norm), index).eval()
    for key, tensor in block.state_dict().items():
        randomise(key, tensor)
    tensors = safetensors.torch.load_file(save(model, folder) / "model.safetensors")
    for key, tensor in block.state_dict().items():
        start = key[: key.index(".") + 1]
        tensors["mtp." + key.replace(start, MTP_NAMES[start], 1)] = tensor
    safetensors.torch.save_file(tensors, folder / "model.safetensors")

    states = forward(model, TOKENS[:SEEN]).last_hidden_state
    earlier = torch.cat([torch.zeros_like(states[:, :1]), states], dim=1)
    logits = []
    for count in range(SEEN + 1, len(TOKENS) + 1):
        embedded = model.model.embed_tokens(torch.tensor([TOKENS[:count]]))
        positions = torch.arange(count)[None]
        turns = model.model.rotary_emb(embedded, positions.expand(3, 1, count))
        mask = torch.full((count, count), -torch.inf).triu(1)[None, None]
        hidden = block(embedded, earlier, turns, mask, positions, HalfCache(config=model.config))[:, -1:]
        earlier = torch.cat([earlier, hidden], dim=1)
        logits.append(model.lm_head(hidden)[0, 0].numpy())
    return np.array(logits)


def rewrite(source, path, change, **integers):
    """Copies a GGUF file, with the tensors that `change` yields for each, and with some keys changed."""
    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(path, architecture)
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            value = integers.get(key.removeprefix(architecture + "."), field.contents())
            writer.add_key_value(key, value, field.types[0], field.types[1] if len(field.types) > 1 else None)
    for tensor in reader.tensors:
        for name, data in change(tensor.name, np.array(tensor.data)):
            writer.add_tensor(name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def as_old_ollama(name, data):
    own = {"eh_proj": "fc", "enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden", "shared_head_norm": "norm"}
    kind = name.removeprefix("blk.3.")
    data = data - 1 if kind != name and kind.endswith("norm.weight") else data
    if kind == name:
        yield name, data
    elif kind.startswith("nextn."):
        yield f"mtp.{own[kind.split('.')[1]]}.weight", data
    elif kind.endswith("_exps.weight"):
        parts = kind.split("_")[1:-1]
        for part, stack in zip(parts, np.split(data, len(parts), axis=1), strict=True):
            for expert, matrix in enumerate(stack):
                yield f"mtp.layers.0.mlp.experts.{expert}.{part}_proj.weight", np.ascontiguousarray(matrix)
    else:
        yield "mtp.layers.0." + kind, data


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe"])
def test_mtp_block_in_each_layout_gives_the_logits_of_transformers_layers(name, tmp_path):
    expected = mtp_checkpoint(name, tmp_path)
    assert_drafts(expected, tmp_path)

    whole = write_as_gguf(tmp_path, tmp_path / "whole.gguf")
    assert llama_logits(whole)[0] == TOKENS  # llama.cpp checks the block's names and shapes
    without = dict(block_count=3, nextn_predict_layers=0)
    bare = rewrite(whole, tmp_path / "bare.gguf", lambda key, data: [(key, data)] * ("blk.3." not in key), **without)
    side = rewrite(
        whole, tmp_path / "mtp.gguf", lambda key, data: [(key, data)] * ("blk.3." in key or "blk" not in key)
    )
    for model, drafter in [
        (whole, None),
        (bare, side),
        (rewrite(whole, tmp_path / "old", as_old_ollama, **without), None),
    ]:
        assert_drafts(expected, model, drafter, ["cpu"])


@pytest.mark.parametrize("name", ["gemma4", "gemma4-moe"])
@torch.no_grad()
def test_assistant_gives_the_logits_of_transformers(name, tmp_path):
    model = make_model(name)
    given = model.config
    text = dict(
        vocab_size=given.vocab_size, hidden_size=64, intermediate_size=96, num_hidden_layers=3, num_attention_heads=2,
        num_key_value_heads=2, head_dim=32, global_head_dim=64, layer_types=[SLIDING, SLIDING, FULL],
        attention_k_eq_v=given.attention_k_eq_v, num_global_key_value_heads=1, sliding_window=given.sliding_window,
        hidden_size_per_layer_input=0, vocab_size_per_layer_input=0,
    )  # fmt: skip
    config = transformers.Gemma4AssistantConfig(text_config=copy.deepcopy(text), backbone_hidden_size=given.hidden_size)
    assistant = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for key, tensor in assistant.state_dict().items():
        randomise(key, tensor)
        if "q_norm" in key:
            tensor.mul_(0.2)

    seen = forward(model, TOKENS[:SEEN], return_shared_kv_states=True)
    # The keys that the model's next token will see, but for its own.
    first = {SLIDING: 1 - given.sliding_window, FULL: 0}
    keys = {kind: tuple(part[:, :, first[kind] :] for part in pair) for kind, pair in seen.shared_kv_states.items()}
    hidden, expected = seen.last_hidden_state[:, -1:], []
    for token in TOKENS[SEEN:]:
        both = torch.cat([model.model.embed_tokens(torch.tensor([[token]])), hidden], dim=-1)
        result = assistant(inputs_embeds=both, position_ids=torch.tensor([[SEEN]]), shared_kv_states=keys)
        hidden = result.last_hidden_state
        expected.append(result.logits[0, 0].numpy())

    target, folder = save(model, tmp_path / "model"), save(assistant, tmp_path / "assistant")
    assert_drafts(np.array(expected), target, folder)
    assert_drafts(np.array(expected), target, write_as_gguf(folder, tmp_path / "assistant.gguf"), ["cpu"])


@pytest.mark.parametrize("name", ["granite", "lfm2", "qwen3", "gemma4"])
@torch.no_grad()
def test_model_without_its_head_gives_the_hidden_states_of_transformers(name, tmp_path):
    model = make_model(name)
    expected = forward(model, TOKENS).last_hidden_state[0].numpy()
    assert distances(probe(len(TOKENS), "states", save(model, tmp_path), "cpu", 37), expected).max() < TOLERANCE
