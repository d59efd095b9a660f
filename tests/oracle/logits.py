"""Logits from Hearth and from llama.cpp, as [token][vocabulary], and how far apart two such tables are."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import gguf
import numpy as np

from harness import BIN, run

PROBE = BIN / "model_probe"

TOLERANCE = 3e-3  # of distances(), where weights are floats: what keys and values in f16 cost

# In a vocabulary of bytes, longer than the windows and the original contexts of the small models.
PROMPT = "Nine quick jackdaws vexed 27 of my big sphinxes; the quartz glowed, and nobody knew why (or how)."


def hearth_logits(model: object, tokens: Sequence[int], device: str = "reference", piece: int = 37) -> np.ndarray:
    with tempfile.NamedTemporaryFile() as out:
        run(PROBE, "logits", model, out.name, device, piece, stdin=" ".join(map(str, tokens)))
        return np.fromfile(out.name, np.float32).reshape(len(tokens), -1)


def write_as_gguf(model: object, path: Path) -> Path:
    run(PROBE, "gguf", model, path)
    return path


def llama_logits(model: Path, prompt: str = PROMPT) -> tuple[list[int], np.ndarray]:
    """The prompt's tokens too."""
    with tempfile.NamedTemporaryFile(suffix=".gguf") as out:
        run("llama-results", "-m", model, "-p", prompt, "-o", out.name, "-c", 2048, "-fa", "off")
        tensors = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(out.name).tensors}
    return tensors["tokens"].tolist(), tensors["logits"].reshape(len(tensors["tokens"]), -1)


def distances(logits: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """For each token, the root mean square of the error over the spread of the reference."""
    return np.sqrt(np.mean((logits - reference) ** 2, axis=1)) / np.std(reference, axis=1)
