"""Compares Hearth's tokens and logits with llama.cpp's on a GGUF file: `make check-model MODEL=file.gguf`."""

import re
import struct
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

from harness import HEARTH, run

LLAMA_PERPLEXITY: list[object] = ["llama-perplexity", "--no-warmup", "-b", 512]
HEARTH_PERPLEXITY: list[object] = [HEARTH, "perplexity"]

# Two engines round a quantised model's activations differently. A mistake in the mathematics gives ten times this.
MOST_DIVERGENCE = 0.02


def write_sample_text(folder: Path) -> Path:
    """Other scripts and emoji, then English with code, from Python's own manual."""
    path = folder / "sample.txt"
    scripts = "Grüße aus Köln. Привет, мир! 你好，世界。こんにちは。 مرحبا بالعالم 🙂👩‍🚀 12345.678\n\n"
    path.write_text(scripts + "".join(topics[name] for name in ["objects", "execmodel", "compound"]), encoding="utf-8")
    return path


def figure(report: str, label: str) -> float:
    found = re.search(re.escape(label) + r"\s*(-?[\d.]+)", report)
    assert found, report
    return float(found[1])


def score(program: list[object], model: Path | str, *arguments: object) -> str:
    result = run(*program, "-m", model, *arguments)
    return result.stdout + result.stderr


def save_logits(program: list[object], model: Path | str, text: Path, base: Path, window: int, windows: int) -> str:
    return score(program, model, "-f", text, "-c", window, "--chunks", windows, "--kl-divergence-base", base)


def compare(program: list[object], model: Path | str, base: Path, *arguments: object) -> str:
    return score(program, model, "--kl-divergence", "--kl-divergence-base", base, *arguments)


def tokens_in(base: Path) -> tuple[int, ...]:
    with base.open("rb") as file:
        window, _, windows = struct.unpack("<8x3i", file.read(20))
        return struct.unpack(f"<{window * windows}i", file.read(4 * window * windows))


def check_model(model: Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        text, theirs, ours = write_sample_text(Path(scratch)), Path(scratch, "theirs"), Path(scratch, "ours")
        save_logits(HEARTH_PERPLEXITY, model, text, ours, 256, 2)
        save_logits(LLAMA_PERPLEXITY, model, text, theirs, 256, 2)
        same_tokens = tokens_in(ours) == tokens_in(theirs)
        report = compare(HEARTH_PERPLEXITY, model, theirs)
    divergence = figure(report, "Mean    KLD:")
    print(f"Token ids: {'the same' if same_tokens else 'DIFFERENT'}")
    print(f"KL divergence from llama.cpp: {divergence:.6f} (at most {MOST_DIVERGENCE} passes)")
    print(f"Same top token: {figure(report, 'Same top p:'):.1f}%")
    return same_tokens and divergence <= MOST_DIVERGENCE


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
        sys.exit("error: name a GGUF file: make check-model MODEL=file.gguf")
    sys.exit(0 if check_model(Path(sys.argv[1])) else 1)
