"""Safetensors folders as they are published, and as they go wrong."""

import json
import re

import gguf
import pytest
import tokenizers
import torch
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from transformers.models.qwen2 import tokenization_qwen2
from transformers.models.qwen3_5 import tokenization_qwen3_5

from harness import run
from oracle.checkpoints import TOKENS, make_model, save, transformers_logits
from oracle.logits import PROBE, PROMPT, TOLERANCE, distances, hearth_logits, llama_logits, write_as_gguf


def edit_json(path, change):
    content = json.loads(path.read_text())
    path.write_text(json.dumps(change(content) or content))


def edit_tensors(folder, change):
    tensors = load_file(folder / "model.safetensors")
    save_file(change(tensors), folder / "model.safetensors")


def metadata_of(folder):
    fields = gguf.GGUFReader(write_as_gguf(folder, folder / "model.gguf")).fields
    return {key: field.contents() for key, field in fields.items()}


def assert_matches(folder, model):
    assert distances(hearth_logits(folder, TOKENS), transformers_logits(model, TOKENS)).max() < TOLERANCE


@pytest.mark.parametrize("name", ["qwen35moe", "gpt-oss"])
def test_shards_in_bfloat16_with_experts_stored_together(name, tmp_path):
    model = make_model(name)
    for tensor in model.state_dict().values():
        tensor.copy_(tensor.bfloat16())
    save(make_model(name).bfloat16(), tmp_path, max_shard_size="300KB", save_original_format=False)
    assert (tmp_path / "model.safetensors.index.json").exists()
    assert_matches(tmp_path, model)


@pytest.mark.parametrize(
    "name, prefix",
    [("gemma4", "model.language_model."), ("mistral3", "language_model.model."), ("qwen35", "model.language_model.")],
)
def test_text_model_inside_a_multimodal_checkpoint(name, prefix, tmp_path):
    model = make_model(name)
    save(model, tmp_path)
    edit_json(
        tmp_path / "config.json",
        lambda text: dict(model_type="wrapper", text_config=text, vision_config={"hidden_size": 7}),
    )
    others = {
        "model.vision_tower.layers.0.steps": torch.arange(3),
        "mtp.layers.0.input_layernorm.weight": torch.ones(3),
    }
    edit_tensors(tmp_path, lambda tensors: {re.sub(r"^model\.", prefix, key): t for key, t in tensors.items()} | others)
    assert_matches(tmp_path, model)


def test_older_spelling_of_rope_in_a_file_with_a_bom_and_crlf(tmp_path):
    model = make_model("llama")
    config = json.loads((save(model, tmp_path) / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = int(config["rope_scaling"].pop("rope_theta"))
    (tmp_path / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert_matches(tmp_path / "model.safetensors", model)


def test_experts_in_mxfp4(tmp_path):
    model = make_model("gpt-oss")
    packed = {}
    for key, tensor in model.state_dict().items():
        if key.endswith(("gate_up_proj", "down_proj")):
            shape = (tensor.shape[0], tensor.shape[2], tensor.shape[1] // 32)
            blocks = packed[key + "_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            scales = packed[key + "_scales"] = torch.randint(121, 124, shape, dtype=torch.uint8)
            tensor.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
    save(model, tmp_path)
    edit_tensors(tmp_path, lambda tensors: {key: t for key, t in tensors.items() if not key.endswith("_proj")} | packed)
    assert_matches(tmp_path, model)


def test_template_end_tokens_and_sampling_reach_the_metadata(tmp_path):
    save(make_model("qwen3"), tmp_path)
    templates = [dict(name="default", template="plain"), dict(name="tool_use", template="tools")]
    settings = dict(eos_token={"content": "<|im_start|>"}, add_bos_token=True, chat_template=templates)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    (tmp_path / "generation_config.json").write_text('{"temperature": 0.5, "top_k": 20, "eos_token_id": [256, 257]}')
    found = metadata_of(tmp_path)
    assert (found["tokenizer.ggml.eos_token_id"], found["tokenizer.ggml.eot_token_id"]) == (256, 257)
    assert (found["general.sampling.temp"], found["general.sampling.top_k"]) == (0.5, 20)
    assert (found["tokenizer.chat_template"], found["tokenizer.chat_template.tool_use"]) == ("plain", "tools")
    assert found["tokenizer.ggml.add_bos_token"]
    assert found["tokenizer.ggml.token_type"][255:260] == [1, 3, 3, 1, 5]
    assert len(set(found["tokenizer.ggml.tokens"])) == 288
    (tmp_path / "chat_template.jinja").write_text("newer", encoding="utf-8-sig")
    assert metadata_of(tmp_path)["tokenizer.chat_template"] == "newer"


@pytest.mark.parametrize("name", ["mistral", "gemma4"])
def test_vocabulary_with_byte_fallback_gives_llama_cpp_the_same_tokens(name, tmp_path):
    spaces = tokenizers.normalizers.Replace(" ", "▁")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
    tokenizer.normalizer = (
        spaces if name == "gemma4" else tokenizers.normalizers.Sequence([tokenizers.normalizers.Prepend("▁"), spaces])
    )
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer.train_from_iterator(
        PROMPT.split(","), tokenizers.trainers.BpeTrainer(vocab_size=352, special_tokens=reserved)
    )
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    save(make_model(name, vocab_size=352, vocab_size_per_layer_input=352, bos_token_id=1, eos_token_id=2), tmp_path)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    edit_json(tmp_path / "tokenizer.json", lambda content: content.update(added_tokens=content["added_tokens"][:3]))
    text = "Nobody knew my 27 quick sphinxes; the café glowed."
    assert llama_logits(write_as_gguf(tmp_path, tmp_path / "model.gguf"), text)[0] == tokenizer.encode(text).ids


SUFFIX, LEAD, SPACES = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
WORDS = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*"]
SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
PATTERNS = {
    "qwen2": tokenization_qwen2.PRETOKENIZE_REGEX,
    "qwen35": tokenization_qwen3_5.PRETOKENIZE_REGEX,
    "llama-bpe": tokenization_qwen2.PRETOKENIZE_REGEX.replace(r"|\p{N}|", r"|\p{N}{1,3}|"),
    "tekken": "|".join([*WORDS, r"\p{N}", SIGNS, SPACES]),
    "gpt-4o": "|".join([*(word + SUFFIX + "?" for word in WORDS), r"\p{N}{1,3}", SIGNS, SPACES]),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_pre_tokenizer_is_named_by_its_pattern(name, tmp_path):
    steps = [dict(type="Split", pattern={"Regex": PATTERNS[name]}), dict(type="ByteLevel", use_regex=False)]
    path = save(make_model("qwen2"), tmp_path) / "tokenizer.json"
    edit_json(path, lambda content: content.update(pre_tokenizer=dict(type="Sequence", pretokenizers=steps)))
    edit_json(path, lambda content: content["model"].update(ignore_merges=True))
    assert metadata_of(tmp_path)["tokenizer.ggml.pre"] == name


def configured(**changes):
    return lambda folder: edit_json(folder / "config.json", lambda config: config | changes)


def with_tensor(name, tensor):
    return lambda folder: edit_tensors(folder, lambda tensors: tensors | {name: tensor})


def with_tokenizer(**changes):
    return lambda folder: edit_json(folder / "tokenizer.json", lambda tokenizer: tokenizer | changes)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (configured(model_type="bert"), "unknown model architecture 'bert'"),
        (configured(num_hidden_layers="two"), "num_hidden_layers"),
        (configured(num_attention_heads=0, head_dim=None), "num_attention_heads is 0"),
        (configured(head_dim=96), "attn_q.* does not suit"),
        (configured(rope_parameters={"rope_type": "longrope"}), "RoPE of type longrope"),
        (configured(quantization_config={"quant_method": "awq"}), "quantised as 'awq'"),
        (configured(intermediate_size=64), r"ffn_gate.weight has shape \[96, 128\].*\[96, 64\]"),
        (with_tensor("model.layers.1.mlp.mystery.weight", torch.ones(2)), "mlp.mystery.weight has no place"),
        (with_tensor("model.norm.weight", torch.ones(96, dtype=torch.int32)), "model.norm.weight.*I32"),
        (with_tokenizer(pre_tokenizer={"type": "Whitespace"}), "tokenizer.json: its pre_tokenizer"),
        (with_tokenizer(model={"type": "Unigram"}), "tokenizer.json: only BPE"),
        (with_tokenizer(added_tokens=[{"id": 3}]), "tokenizer.json: .*content"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer.json"),
        (lambda folder: (folder / "config.json").write_text("[]"), "config.json"),
    ],
)
def test_bad_checkpoint_gets_one_line(spoil, message, tmp_path):
    spoil(save(make_model("llama"), tmp_path))
    result = run(PROBE, "logits", tmp_path, tmp_path / "logits", "reference", 1, stdin="1", check=False)
    assert result.returncode == 1
    assert re.fullmatch(f"error: .*{message}.*\n", result.stderr)
