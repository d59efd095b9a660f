"""`hearth bench`: its rows, formats and arithmetic, but never a speed."""

import csv
import html.parser
import itertools
import json
import re
import statistics

import pytest

from harness import HEARTH, hearth, refusal, run

TINY = "random:tiny-llama"
QUICK = ["-r", 2, "--no-ceilings", "--device", "none"]


def test_the_table_has_a_row_for_each_combination_in_llama_benchs_order():
    lines = hearth("bench", "-m", TINY, "-p", 8, "-n", 2, "-pg", "4,2", "-d", "0,70", "-t", "1,2", *QUICK).splitlines()
    titles, _, *rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[:-2]]
    tests = ["pp8", "tg2", "pp4+tg2", "pp8 @ d70", "tg2 @ d70", "pp4+tg2 @ d70"]
    cells = [dict(zip(titles, row, strict=True)) for row in rows]
    assert [(row["threads"], row["test"]) for row in cells] == [(count, test) for count in "12" for test in tests]
    assert all(re.fullmatch(r"[\d.]+ ± [\d.]+", row["t/s"]) for row in cells)
    assert cells[0]["achieved"].endswith("TOP/s") and cells[1]["achieved"].endswith("GB/s")
    assert re.fullmatch(r"build: \w+ \(\d+\)", lines[-1])


def test_json_gives_rates_beside_the_ceilings():
    prompt, generation = json.loads(hearth("bench", TINY, "-p", 16, "-n", 4, "-r", 3, "-dev", "none", "-o", "json"))
    for row, tokens in [(prompt, 16), (generation, 4)]:
        assert row["n_prompt"] + row["n_gen"] == tokens
        assert row["samples_ts"] == pytest.approx([tokens / ns * 1e9 for ns in row["samples_ns"]], rel=1e-3)
        assert row["avg_ts"] == pytest.approx(statistics.mean(row["samples_ts"]))
        assert row["stddev_ts"] == pytest.approx(statistics.stdev(row["samples_ts"]))
        assert row["ceiling_gb_s"] > 0 and row["ceiling_top_s"] > 0
    # A token reads each weight once, apart from an embedding that is not also the head.
    assert 0.5 < generation["achieved_gb_s"] * generation["avg_ns"] / 4 / generation["model_size"] < 1.05
    assert 0.2 < prompt["achieved_top_s"] * prompt["avg_ns"] * 1e3 / 16 / (2 * prompt["model_n_params"]) < 1


def test_csv_and_jsonl_have_the_same_fields():
    arguments = ["bench", TINY, "-p", 0, "-n", "1-2", *QUICK, "-o"]
    records = [json.loads(line) for line in hearth(*arguments, "jsonl").splitlines()]
    rows = list(csv.DictReader(hearth(*arguments, "csv").splitlines()))
    assert [row["n_gen"] for row in rows] == ["1", "2"]
    assert list(records[0]) == [*rows[0], "samples_ns", "samples_ts"]


def test_a_model_that_fails_does_not_end_the_sweep():
    result = run(HEARTH, "bench", "random:nothing", TINY, "-p", 4, "-n", 0, "-o", "json", *QUICK, check=False)
    assert result.returncode == 1
    assert [row["model_filename"] for row in json.loads(result.stdout)] == [TINY]


@pytest.mark.parametrize("shape", ["tiny-llama", "tiny-qwen35", "tiny-gemma4"])
def test_a_depth_builds_on_the_one_before(shape):
    log = run(HEARTH, "bench", "random:" + shape, "-p", 8, "-n", 2, "-d", "128,192,640", "-t", 1, "-v", *QUICK).stderr
    added = [int(count) for count in re.findall(r"(\d+) tokens were added", log)]
    assert added == pytest.approx([128, 64, 448], abs=1)  # a random token may happen to be one that a test left
    assert len(re.findall(r"^context \d+", log, re.MULTILINE)) == 1


def test_cache_types_and_layers_are_swept():
    flags = ["-p", 0, "-n", 1, "-d", 512, "-ctk", "f16,q8_0", "-ngl", "0-1", "-embd", "0,1", "-t", 1, "-o", "json"]
    rows = json.loads(hearth("bench", TINY, *flags, *QUICK))
    settings = [(row["type_k"], row["n_gpu_layers"], row["embeddings"]) for row in rows]
    assert settings == list(itertools.product(["f16", "q8_0"], [0, 1], [False, True]))
    assert rows[4]["host_bytes"] < rows[0]["host_bytes"]


def test_a_depth_that_does_not_fit_is_a_row_and_the_sweep_goes_on(tmp_path):
    flags = ["-p", 0, "-n", 1, "-d", "16000000,0", "-t", 1, "--report", tmp_path / "out.html", "-oe", "jsonl"]
    result = run(HEARTH, "bench", "random:Qwen3-0.6B:Q4_0", *flags, *QUICK, check=False)  # 1.7 TiB of cache
    assert result.returncode == 1 and "is the most that fits" in result.stderr
    assert ["does not fit" in line for line in result.stdout.splitlines()[2:4]] == [True, False]
    assert [json.loads(line)["n_depth"] for line in result.stderr.splitlines() if line[0] == "{"] == [0]
    assert "Does not fit: the model needs" in (tmp_path / "out.html").read_text()


def test_the_page_needs_no_other_file_and_keeps_names_as_text(tmp_path):
    name = "<script>alert('a')<\\script> & \"b\".gguf"
    hearth("quantize", TINY + ":F16", tmp_path / name, "Q8_0")
    hearth("bench", tmp_path / name, "-p", 0, "-n", 2, "-d", "0,64", "-t", 1, "--report", tmp_path / "out.html", *QUICK)
    tags, attributes, texts = [], set(), []
    page = html.parser.HTMLParser()
    page.handle_starttag = lambda tag, given: (tags.append(tag), attributes.update(dict(given)))
    page.handle_data = texts.append
    page.feed((tmp_path / "out.html").read_text())
    assert tags.count("figure") == 2 and "script" not in tags and not attributes & {"src", "href"}
    assert any(name in text for text in texts) and not any(str(tmp_path) in text for text in texts)
    assert "No such file" in refusal("bench", TINY, "--report", tmp_path / "no" / "out.html")
