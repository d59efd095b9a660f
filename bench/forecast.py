#!/usr/bin/env python3
"""Compare the speeds that `hearth plan` predicts for this CPU with those that `hearth bench` measures."""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median
from typing import Any

HEARTH = str(Path(__file__).resolve().parent.parent / "build" / "bin" / "hearth")


def records(*arguments: object) -> list[dict[str, Any]]:
    parsed = json.loads(
        subprocess.run([HEARTH, *map(str, arguments), "-o", "json"], capture_output=True, check=True).stdout
    )
    return parsed if isinstance(parsed, list) else [parsed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--context", type=int, default=2048)
    options = parser.parse_args()
    records("plan", "-m", options.models[0], "--measure")
    print("| Predicted / measured, t/s | Prompt, empty | Generation, empty | Prompt, full | Generation, full |")
    print("|---|--:|--:|--:|--:|")
    for model in options.models:
        (plan,) = records("plan", "-m", model, "-c", options.context, "-ub", 256)
        depths = f"0,{options.context - 256}"
        rows = records("bench", "-m", model, "-p", 256, "-n", 16, "-d", depths, "-r", 3, "--no-ceilings")
        predicted = [
            plan[f"{kind}_tokens_per_second{when}"] for when in ("", "_when_full") for kind in ("prompt", "decode")
        ]
        rates = zip(predicted, (median(row["samples_ts"]) for row in rows), strict=True)
        cells = [f"{guess:.0f} / {rate:.0f} ({guess / rate - 1:+.0%})" for guess, rate in rates]
        print(f"| {Path(model).stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
