"""`hearth bench`: its rows, formats and arithmetic, but never a speed."""

import csv
import json
import re
import statistics

import pytest

from harness import HEARTH, hearth, run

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
