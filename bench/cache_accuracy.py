#!/usr/bin/env python3
"""Tabulate what each cache type costs in accuracy on a real checkpoint, beside llama.cpp and its TurboQuant fork.

The text is a conversation in the model's chat format whose answers come from Python's manual. transformers gives the
float logits, and every program scores the same tokens against them with F32 weights. Needs the oracles' environment.
"""

import argparse
import re
import struct
import subprocess
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

BIN = Path(__file__).resolve().parent.parent / "build" / "bin"
LLAMA_TYPES = ["q8_0", "q5_1", "q5_0", "q4_1", "iq4_nl", "q4_0"]
TURBO_TYPES = ["turbo4", "turbo3", "turbo2"]
SUBJECTS = [
    "objects",
    "execmodel",
    "exceptions",
    "while",
    "lambda",
    "assert",
    "truth",
    "class",
    "import",
    "strings",
    "with",
    "for",
]


def conversation(tokenizer: Any, first: int, length: int) -> list[int]:  # noqa: ANN401
    messages = []
    for subject in SUBJECTS[first:] + SUBJECTS[:first]:
        messages.append({"role": "user", "content": f"What does Python's manual say about '{subject}'?"})
        messages.append({"role": "assistant", "content": " ".join(topics[subject].split()[2:170])})
    return tokenizer.encode(tokenizer.apply_chat_template(messages, tokenize=False), add_special_tokens=False)[:length]


def plant_outliers(weights: dict, config: dict) -> None:
    """Makes three pairs of each key 30 times as large, and the queries' as much smaller."""
    size = config["hidden_size"] // config["num_attention_heads"]
    for name, matrix in weights.items():
        if factor := {"k_proj": 30, "q_proj": 1 / 30}.get(name.split(".")[-2]):
            matrix.view(-1, 2, size // 2, matrix.shape[1])[:, :, [5, size // 4, size // 2 - 3]] *= factor


def plant_bias(weights: dict, config: dict) -> None:
    """Makes the heads twice as wide. The new pairs are too slow to turn, so the key bias of 100 in four
    of them moves all of a query's scores alike."""
    import torch

    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, matrix in list(weights.items()):
        kind = name.split(".")[-2]
        if kind not in ["q_proj", "k_proj", "v_proj", "o_proj"]:
            continue
        pairs = (matrix.T if kind == "o_proj" else matrix).reshape(-1, half, config["hidden_size"])
        wide = torch.cat([pairs, torch.zeros_like(pairs)], dim=1)
        bias = torch.zeros(wide.shape[:2])
        if kind == "q_proj":
            wide[:, -4:] = pairs[:, :4]
            wide *= 2**0.5
        if kind == "k_proj":
            bias[:, -4:] = 100
        weights[name] = wide.flatten(0, 1).T.contiguous() if kind == "o_proj" else wide.flatten(0, 1)
        if kind != "o_proj":
            weights[name.replace(".weight", ".bias")] = bias.flatten()
    config |= {"attention_bias": True, "head_dim": 4 * half, "rope_theta": config["rope_theta"] ** 2}


def save_base(checkpoint: Path, path: Path, window: int, windows: int) -> None:
    """In llama-perplexity's format: the second half of each window, as 16-bit steps above a floor."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    tokens = torch.tensor([conversation(tokenizer, 5 * index % len(SUBJECTS), window) for index in range(windows)])
    rows = [b"_logits_", struct.pack("<3i", window, model.config.vocab_size, windows), tokens.int().numpy().tobytes()]
    with torch.no_grad():
        logits = model(tokens, logits_to_keep=window - window // 2).logits
    for row in logits[:, :-1].flatten(0, 1):
        logprobs = row.log_softmax(0)
        floor = max(float(logprobs.min()), float(logprobs.max()) - 16)
        step = (float(logprobs.max()) - floor) / 65535
        levels = ((logprobs - floor) / step).clamp(min=0).round().numpy().astype("<u2")
        rows += [struct.pack("<2f", step, floor), levels.tobytes(), bytes(len(levels) % 2 * 2)]
    path.write_bytes(b"".join(rows))


def planted(checkpoint: Path, plant: str, folder: Path) -> Path:
    import json

    from safetensors.torch import load_file, save_file

    weights = {name: tensor.float() for name, tensor in load_file(checkpoint / "model.safetensors").items()}
    config = json.loads((checkpoint / "config.json").read_text())
    {"outliers": plant_outliers, "bias": plant_bias}[plant](weights, config)
    folder.mkdir(exist_ok=True)
    for path in checkpoint.glob("*.json"):
        (folder / path.name).write_bytes(path.read_bytes())
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")
    return folder


def score(program: list[object], model: Path, base: Path, types: str, args: argparse.Namespace) -> str:
    keys, _, values = types.partition("/")
    command = [*program, "-m", model, "--kl-divergence", "--kl-divergence-base", base, "-c", args.window]
    command += ["-t", args.threads, "-fa", "on", "-ctk", keys, "-ctv", values or keys]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    report = result.stdout + result.stderr
    found = re.search(r"Mean    KLD: *(\S+) ± *(\S+).*Same top p: *(\S+)", report, re.DOTALL)
    return f"{found[1]} ± {found[2]} | {float(found[3]):.1f}%" if found else f"failed: {report.strip()[-200:]!r} |"


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("checkpoint", type=Path, help="a folder with model.safetensors")
    cli.add_argument("work", type=Path, help="a folder for the GGUF files and logits, which a later run reuses")
    cli.add_argument("--plant", choices=["outliers", "bias"], help="changes a Llama's keys, but not its output")
    cli.add_argument("--types", nargs="+", default=["f16", "bf16", *LLAMA_TYPES, *TURBO_TYPES], metavar="K[/V]")
    cli.add_argument("--llama", metavar="PATH", help="llama.cpp's llama-perplexity")
    cli.add_argument("--turbo", metavar="PATH", help="the fork's llama-perplexity")
    cli.add_argument("--hearth", default=BIN / "hearth", metavar="PATH", help="empty: only the peers")
    cli.add_argument("--window", type=int, default=1024)
    cli.add_argument("--windows", type=int, default=2)
    cli.add_argument("-t", "--threads", type=int, default=-1)
    args = cli.parse_args()

    args.work.mkdir(parents=True, exist_ok=True)
    base, model = args.work / f"{args.windows}x{args.window}.logits", args.work / f"{args.plant or 'plain'}.gguf"
    if not base.exists():
        save_base(args.checkpoint, base, args.window, args.windows)
    if not model.exists():
        source = planted(args.checkpoint, args.plant, args.work / args.plant) if args.plant else args.checkpoint
        subprocess.run([args.hearth, "quantize", source, model, "F32"], check=True)
    print("| Type | Program | KL divergence | Same top token |\n|---|---|--:|--:|")
    for types in args.types:
        name, peer = ("fork", args.turbo) if "turbo" in types else ("llama.cpp", args.llama)
        if args.hearth:
            print(f"| {types} | Hearth | {score([args.hearth, 'perplexity'], model, base, types, args)} |", flush=True)
        if peer:
            print(f"| {types} | {name} | {score([peer, '--no-warmup'], model, base, types, args)} |", flush=True)


if __name__ == "__main__":
    main()
