#!/usr/bin/env python3
"""Compare two MPI ranks of one thread each with one process of two threads, in speed and in memory."""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
HEARTH = str(ROOT / "build" / "bin" / "hearth")
MEMORY = ["/usr/bin/time", "-f", "peak %M"]


def measure(launcher: list[str], flags: list[str]) -> list[float]:
    """Prompt and generated tokens a second, and the largest process's peak memory in MiB."""
    bench = [HEARTH, "bench", *flags, "-p", "256", "-n", "32", "-r", "1", "--no-ceilings", "-o", "json"]
    result = subprocess.run([*launcher, *MEMORY, *bench], capture_output=True, text=True, check=True)
    peaks = [int(line.split()[1]) for line in result.stderr.splitlines() if line.startswith("peak ")]
    return [*(row["avg_ts"] for row in json.loads(result.stdout)), max(peaks) / 1024]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    two = [str(ROOT / ".env" / "bin" / "mpirun"), "-n", "2"]
    setups = {
        "One process, 2 threads": ([], ["-t", "2"]),
        "Two ranks, tensor split": (two, ["-t", "1", "-sm", "tensor"]),
        "Two ranks, layer split": (two, ["-t", "1", "-sm", "layer"]),
    }
    rounds = [
        [measure(launcher, ["-m", options.model, *flags]) for launcher, flags in setups.values()]
        for _ in range(options.rounds)
    ]
    print("| | Prompt, t/s | Generation, t/s | Peak memory of a process, MiB |\n|---|--:|--:|--:|")
    for row, name in enumerate(setups):
        cells = [
            f"{median(each[row][i] for each in rounds):.0f} "
            f"({median(each[row][i] / each[0][i] for each in rounds):.0%})"
            for i in range(3)
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
