"""What the server says about itself, and the cache as clients see it."""

import concurrent.futures

import pytest
from calling import CHAT, TINY, error_of, metrics_of, post, served, user

from harness import ROOT

TEMPLATES = ROOT.parent / "shared" / "data" / "chat-templates"


def test_properties_models_slots_and_metrics():
    flags = ["-c", 512, "-np", 2, "--top-k", 7, "--seed", 3, "--metrics", "--alias", "one,two", "--tags", "small"]
    with served("-m", TINY, *flags) as web:
        properties = web.get("/props").json()
        settings = properties["default_generation_settings"]
        assert (settings["n_ctx"], settings["params"]["top_k"], settings["params"]["seed"]) == (512, 7, 3)
        assert (properties["total_slots"], properties["model_alias"], properties["model_path"]) == (2, "one", TINY)
        assert properties["eos_token"] == "<|im_end|>" and "<|im_start|>" in properties["chat_template"]
        model = web.get("/v1/models/two").json()
        assert (model["id"], model["aliases"], model["tags"]) == ("one", ["one", "two"], ["small"])

        assert post(web, "/completion", prompt="abc", n_predict=5, ignore_eos=True, id_slot=1)["id_slot"] == 1
        unused, used = web.get("/slots?fail_on_no_slot=1").json()
        assert "params" not in unused and (used["id"], used["n_prompt_tokens"], used["params"]["top_k"]) == (1, 3, 7)
        assert used["next_token"][0]["n_decoded"] == 5
        sums = metrics_of(web)
        assert (sums["prompt_tokens_total"], sums["tokens_predicted_total"], sums["requests_deferred"]) == (3, 5, 0)


def test_what_is_switched_off_is_a_501():
    with served("-m", TINY, "--no-slots") as web:
        saving, embedding = (
            web.post("/slots/0?action=save", json={"filename": "a"}),
            web.post("/v1/embeddings", json={}),
        )
        for response in [web.get("/metrics"), web.get("/slots"), saving, embedding]:
            assert error_of(response, 501)["type"] == "not_supported_error"


def turn(web, messages, **options):
    """The log-probabilities of the answer, and the number of cached tokens."""
    answer = post(web, CHAT, messages=messages, temperature=0, max_tokens=4, logprobs=True, **options)
    choice = answer["choices"][0]
    return choice["logprobs"], answer["usage"]["prompt_tokens_details"]["cached_tokens"]


def said(text):
    return [{"role": "assistant", "content": text}]


@pytest.mark.parametrize("model", ["random:tiny-llama", "random:tiny-qwen35"])
def test_two_conversations_survive_each_other_a_title_and_a_restart(model, tmp_path):
    flags = ["-m", model, "-c", 2048, "-np", 1, "--slot-save-path", tmp_path]
    first, second = user("apple" * 100), user("brick" * 100)
    with served(*flags) as web:
        for messages in [first, second, user("A title, please.")]:
            turn(web, messages)
        for messages in [second, first]:
            messages += said("Yes.") + user("Go on.")
            logprobs, cached = turn(web, messages)
            assert cached >= 490 and turn(web, messages, cache_prompt=False) == (logprobs, 0)
        saved = post(web, "/slots/0?action=save", filename="chat.bin")
        assert saved["n_saved"] > 500 and saved["n_written"] == (tmp_path / "chat.bin").stat().st_size

    first += said("So.") + user("More.")
    with served(*flags) as web:
        cold, _ = turn(web, first)
        assert post(web, "/slots/0?action=erase")["n_erased"] > 500 and turn(web, first) == (cold, 0)
        post(web, "/slots/0?action=erase")
        assert post(web, "/slots/0?action=restore", filename="chat.bin")["n_restored"] == saved["n_saved"]
        logprobs, cached = turn(web, first)
        assert logprobs == cold and cached >= 490


def test_slot_files_stay_in_their_folder_and_with_their_model(tmp_path):
    with served("-m", TINY, "--slot-save-path", tmp_path) as web:
        post(web, "/completion", prompt="abc" * 30, n_predict=1, id_slot=0)
        post(web, "/slots/0?action=save", filename="a")
        for name in ["../a", "/a", "..", "", "a\0"]:
            assert "filename" in error_of(web.post("/slots/0?action=save", json={"filename": name}), 400)["message"]
        for path in ["/slots/99?action=erase", "/slots/x?action=erase", "/slots/0", "/slots/0?action=restore"]:
            assert error_of(web.post(path, json={"filename": "absent"}), 400)["message"]
    with served("-m", TINY + ":Q8_0", "--slot-save-path", tmp_path) as web:
        assert "model" in error_of(web.post("/slots/0?action=restore", json={"filename": "a"}), 400)["message"]


@pytest.mark.parametrize(
    ("model", "template"), [("tiny-qwen35", "Qwen3.5-4B.jinja"), ("tiny-gemma4", "google-gemma-4-31B-it.jinja")]
)
def test_a_model_that_cannot_rewind_reuses_each_turn_and_survives_an_edit(model, template):
    if not TEMPLATES.exists():
        pytest.skip(f"{TEMPLATES} is absent")
    flags = ["-m", f"random:{model}", "-c", 8192, "--chat-template-file", TEMPLATES / template, "--reasoning", "off"]
    with served(*flags) as web:
        messages, reusable = [{"role": "system", "content": "rule" * 200}], 0
        for number in range(40):
            messages += user(f"Question {number}")
            assert turn(web, messages)[1] >= reusable
            prompt = post(web, "/apply-template", messages=messages)["prompt"]
            reusable = len(post(web, "/tokenize", content=prompt[: prompt.rindex("Question") + 10])["tokens"])
            messages += said("Yes.")
        messages[5]["content"] = "Another question"
        logprobs, cached = turn(web, messages[:-1])
        assert cached >= 800 and turn(web, messages[:-1], cache_prompt=False) == (logprobs, 0)


def test_a_request_gets_the_same_log_probabilities_cold_cached_drafted_and_in_a_crowd(tiny):
    def complete(prompt="north east south west north east", **options):
        asked = {"temperature": 0, "max_tokens": 64, "logprobs": 1, "ignore_eos": True}
        return post(tiny, "/v1/completions", prompt=prompt, **asked, **options)["choices"]

    cold = complete(cache_prompt=False, **{"speculative.n_max": 0})
    assert complete(**{"speculative.n_max": 0}) == complete(**{"speculative.n_max": 8}) == cold
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        others = [pool.submit(complete, prompt * 20) for prompt in "abc"]
        assert complete() == cold and all(other.result() != cold for other in others)
