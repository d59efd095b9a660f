#!/usr/bin/env python3
"""Compare Hearth's CPU speed with llama.cpp's and ik_llama.cpp's, and print Markdown tables, worst row first.

Each round runs every program once on a file, so that a drift in the machine's speed falls on all of them. The peers
should be native builds. ik_llama.cpp runs with and without -rtr, and the better figure counts.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

BIN = Path(__file__).resolve().parent.parent / "build" / "bin"
SCALE_PER_32 = {"Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "MXFP4"}


@dataclass
class Row:
    """One test of one file."""

    model: str
    is_prompt: bool
    rates: dict[str, list[float]] = field(default_factory=dict)  # tokens a second, by program
    achieved: list[float] = field(default_factory=list)  # Hearth's TOP/s or GB/s
    ceilings: list[float] = field(default_factory=list)
    weight_type: str = ""

    def rate(self, program: str) -> float:
        return max((median(rates) for name, rates in self.rates.items() if name.split()[0] == program), default=0)

    def ratio(self) -> float:
        best = max(self.rate("llama.cpp"), self.rate("ik"))
        return self.rate("Hearth") / best if best else float("nan")

    def share(self) -> float:
        return median(achieved / ceiling for achieved, ceiling in zip(self.achieved, self.ceilings, strict=True))

    def wanted_share(self) -> float:
        if not self.is_prompt:
            return 0.9
        return 0.6 if self.weight_type in SCALE_PER_32 else 0.7

    def margin(self) -> float:
        """At least 1 where the speed rule holds: twice the peers, or ahead of them and near the ceiling."""
        return max(self.ratio() / 2, min(self.ratio(), self.share() / self.wanted_share()))


def bench_records(command: list[str]) -> list[dict]:
    """A llama-bench program's results; none if it cannot run the file."""
    result = subprocess.run([*command, "-r", "1", "-o", "json"], capture_output=True, text=True)
    if result.returncode != 0:
        print(f"{' '.join(command)} failed: {result.stderr.strip()[-200:]}", file=sys.stderr)
        return []
    return json.loads(result.stdout[result.stdout.index("[\n") :])  # ik_llama.cpp may log to standard output first


def programs(args: argparse.Namespace) -> dict[str, list[str]]:
    commands = {"Hearth": [str(args.bin / "hearth"), "bench", "-ngl", "0"]}
    if args.llama:
        commands["llama.cpp"] = [args.llama]
    if args.ik:
        commands |= {f"ik -rtr {repack}": [args.ik, "-rtr", repack] for repack in "01"}
    return commands


def measure(model: Path, args: argparse.Namespace) -> list[Row]:
    rows = {is_prompt: Row(model.stem, is_prompt) for is_prompt in (True, False)}
    flags = ["-m", str(model), "-p", str(args.prompt), "-n", str(args.generate), "-t", str(args.threads)]
    for _ in range(args.rounds):
        for name, command in programs(args).items():
            for record in bench_records(command + flags):
                row = rows[record["n_gen"] == 0]
                row.rates.setdefault(name, []).append(record["avg_ts"])
                if name == "Hearth":
                    unit = "top_s" if row.is_prompt else "gb_s"
                    row.achieved.append(record[f"achieved_{unit}"])
                    row.ceilings.append(record[f"ceiling_{unit}"])
                    row.weight_type = record["model_type"].split()[-1]
    measured = [row for row in rows.values() if row.achieved]
    if not measured:
        sys.exit(f"Hearth cannot run {model}")
    for row in measured:
        print(table_line(row), file=sys.stderr)
    return measured


def table_line(row: Row) -> str:
    rates = [f"{row.rate(name):.1f}" if row.rate(name) else "none" for name in ("Hearth", "llama.cpp", "ik")]
    ceiling = f"{median(row.ceilings):.2f} TOP/s" if row.is_prompt else f"{median(row.ceilings):.0f} GB/s"
    verdict = "twice" if row.ratio() >= 2 else "ceiling" if row.margin() >= 1 else "**missed**"
    test = "prompt" if row.is_prompt else "generation"
    return (
        f"| {' | '.join([row.model, test, *rates, f'{row.ratio():.2f}', f'{row.share():.0%} of {ceiling}', verdict])} |"
    )


def seconds_and_peak_bytes(command: list[str]) -> tuple[float, int]:
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def print_details(model: Path, args: argparse.Namespace) -> None:
    """Start-up time and memory, steps of several tokens, a slow core, and sampling."""
    flags = ["-m", str(model), "-t", str(args.threads)]
    # A random model has a token for each byte. The peer is spared the template and the tokenizing.
    prompt = ["-st", "-p", "x" * args.prompt, "-n", "1", "-c", str(args.prompt + 256), "-ngl", "0"]
    commands = {"Hearth": [str(args.bin / "hearth"), "run", *flags, *prompt]}
    if args.llama:
        commands["llama.cpp"] = [args.llama, *flags, "-p", str(args.prompt), "-n", "0", "-r", "1", "--no-warmup"]
    runs = [[seconds_and_peak_bytes(command) for command in commands.values()] for _ in range(args.rounds)]
    print(f"\n| {model.stem}, {model.stat().st_size / 1e6:.0f} MB | Start to first token, s | Peak memory, MB |")
    print("|---|--:|--:|")
    for name, results in zip(commands, zip(*runs, strict=True), strict=True):
        seconds, peaks = zip(*results, strict=True)
        print(f"| {name} | {median(seconds):.2f} | {max(peaks) / 1e6:.0f} |")
    for part in (["steps", str(model), str(args.threads)], ["slow-core", str(model), str(args.threads)], ["sampling"]):
        print(flush=True)
        subprocess.run([args.bin / "hearth_parts", *part], check=True)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("models", nargs="*", type=Path, metavar="MODEL", help="GGUF files")
    cli.add_argument("--llama", metavar="PATH", help="llama.cpp's llama-bench")
    cli.add_argument("--ik", metavar="PATH", help="ik_llama.cpp's llama-bench")
    cli.add_argument("--bin", type=Path, default=BIN, help="the folder with hearth and hearth_parts")
    cli.add_argument("--details", type=Path, metavar="MODEL", help="also time start-up, batched steps and sampling")
    cli.add_argument("--rounds", type=int, default=3)
    cli.add_argument("-p", "--prompt", type=int, default=256)
    cli.add_argument("-n", "--generate", type=int, default=32)
    cli.add_argument("-t", "--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = cli.parse_args()
    if not args.details and not (args.models and (args.llama or args.ik)):
        cli.error("name some models and at least one peer, or use --details")

    rows = [row for model in args.models for row in measure(model, args)]
    if rows:
        print("| Model | Test | Hearth | llama.cpp | ik | Ratio | Of the ceiling | Rule |")
        print("|---|---|--:|--:|--:|--:|--:|---|")
        print("\n".join(table_line(row) for row in sorted(rows, key=Row.margin)))
    if args.details:
        print_details(args.details, args)


if __name__ == "__main__":
    main()
