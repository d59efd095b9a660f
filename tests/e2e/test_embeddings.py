"""Embeddings in each protocol."""

import numpy as np
import pytest
from calling import CHAT, HELLO, TINY, connect, error_of, ollama_of, openai_of, post, served

from harness import hearth, launched

TEXTS = ["one", "and a rather longer one"]


def unit(vectors):
    return np.array(vectors) / np.linalg.norm(vectors, axis=-1, keepdims=True)


def native(web, content):
    return [np.array(each["embedding"]) for each in post(web, "/embeddings", content=content)]


def test_every_route_gives_the_same_vectors():
    with served("-m", TINY, "--embeddings", "-c", 256) as web:
        answer = openai_of(web).embeddings.create(model="m", input=TEXTS)  # asks for base64
        vectors = np.array([each.embedding for each in answer.data], np.float32)
        assert vectors.shape == (2, 256) and answer.usage.prompt_tokens == len("".join(TEXTS))
        np.testing.assert_allclose(vectors, unit(vectors), atol=1e-6)
        client = ollama_of(web)
        for same in [
            [post(web, "/v1/embeddings", input=list(text.encode()))["data"][0]["embedding"] for text in TEXTS],
            [rows[0] for rows in native(web, TEXTS)],
            client.embed("m", TEXTS).embeddings,
            unit([client.embeddings("m", text).embedding for text in TEXTS]),
        ]:
            np.testing.assert_allclose(same, vectors, atol=1e-6)
        np.testing.assert_allclose(client.embed("m", TEXTS, dimensions=9).embeddings, unit(vectors[:, :9]), atol=1e-6)

        many = post(web, "/v1/embeddings", input=["a", "b"] * 300, dimensions=2)["data"]  # more than the queue holds
        assert [each["embedding"] for each in many] == [each["embedding"] for each in many[:2]] * 300
        assert client.embed("m", "a" * 999).prompt_eval_count == 255 and client.embed("m", []).embeddings == []
        assert "exceeds" in error_of(web.post("/api/embed", json={"input": "a" * 999, "truncate": False}), 400)
        assert error_of(web.post("/v1/embeddings", json={"input": "a" * 999}), 400)["n_ctx"] == 256
        assert error_of(web.post(CHAT, json={"messages": HELLO}), 501)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("embeddings") / "model.gguf"
    hearth("quantize", "random:tiny-qwen3:F32", path, "F32")
    return path


@pytest.mark.parametrize("pooling", ["none", "mean", "cls", "last"])
def test_each_pooling_agrees_with_llama_cpp(model, pooling):
    flags = ["-m", model, "--embeddings", "--pooling", pooling, "-c", 256]
    with served(*flags) as web, launched("llama-server", *flags, "-t", 1) as peer, connect(peer.url) as oracle:
        np.testing.assert_allclose(unit(native(web, TEXTS[1])[0]), unit(native(oracle, TEXTS[1])[0]), atol=2e-3)
        assert web.post("/v1/embeddings", json={"input": "a"}).status_code == (400 if pooling == "none" else 200)


def test_a_file_that_names_a_pooling_needs_no_flag_and_ends_its_inputs(model):
    keys = ["--override-kv", "qwen3.pooling_type=int:3", "--override-kv", "tokenizer.ggml.add_eos_token=bool:true"]
    with served("-m", model, *keys) as named, served("-m", model, "--embeddings") as plain:
        np.testing.assert_array_equal(native(named, "abc"), native(plain, "abc<|im_end|>"))
