#!/usr/bin/env python3
"""Compare Hearth's CPU speed at depth with llama.cpp's and ik_llama.cpp's, and print a Markdown table.

A peer is named by its source tree, which must have been built natively, with shared libraries, in build/. peer.cpp is
compiled against it. Each round runs every program once, and ik_llama.cpp counts at its better of -rtr 0 and 1.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
PEER_TYPES = ["f16", "q8_0", "q4_0"]
TESTS = ["prompt", "generation"]


def peer_program(tree: Path, name: str, folder: Path) -> str:
    program = folder / f"depth_{name}"
    if not program.exists() or program.stat().st_mtime < max(path.stat().st_mtime for path in HERE.iterdir()):
        libraries = [*tree.glob("build/**/libllama.so"), *tree.glob("build/**/libggml*.so")]
        flags = [f"-D{name.upper()}", f"-I{tree}/include", f"-I{tree}/ggml/include"]
        flags += [f"-Wl,-rpath,{library.parent}" for library in libraries]
        compiler = os.environ.get("CXX", "c++")
        subprocess.run(
            [compiler, "-std=c++20", "-O1", *flags, HERE / "peer.cpp", *libraries, "-o", program], check=True
        )
    return str(program)


def programs(args: argparse.Namespace) -> dict[str, list[str]]:
    commands = {"Hearth": [str(args.bin / "hearth_depth")]}
    if args.llama:
        commands["llama.cpp"] = [peer_program(args.llama.resolve(), "llama", args.bin)]
    if args.ik:
        ik = peer_program(args.ik.resolve(), "ik", args.bin)
        commands |= {"ik": [ik], "ik -rtr": ["env", "REPACK=1", ik]}
    return commands


def measure(model: Path, cache: str, name: str, command: list[str], args: argparse.Namespace) -> list[dict]:
    words = [model, cache, args.threads, args.prompt, args.generate, *args.depths]
    result = subprocess.run([*command, *map(str, words)], capture_output=True, text=True)
    if result.returncode != 0:
        print(f"{name} cannot run {model} with {cache}: {result.stderr.strip()[-200:]}", file=sys.stderr)
        return []
    lines = [line.split() for line in result.stdout.splitlines()[-len(args.depths) :]]
    return [
        {"row": [model.stem, cache, int(depth), test], "program": name, "rate": float(rate)}
        for depth, *rates in lines
        for test, rate in zip(TESTS, rates, strict=True)
    ]


def print_table(records: list[dict]) -> None:
    rows: dict[tuple, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        rows[tuple(record["row"])][record["program"]].append(record["rate"])
    print("| Model | Cache | Depth | Test | Hearth | llama.cpp | ik | Ratio |\n|---|---|--:|---|--:|--:|--:|--:|")
    for row, programs in rows.items():
        ours, *peers = (
            max((median(rates) for name, rates in programs.items() if name.split()[0] == program), default=0)
            for program in ["Hearth", "llama.cpp", "ik"]
        )
        figures = [f"{rate:.1f}" if rate else "" for rate in [ours, *peers]]
        print(f"| {' | '.join([*map(str, row), *figures, f'{ours / max(peers):.2f}' if any(peers) else ''])} |")


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("models", nargs="*", type=Path, metavar="MODEL", help="GGUF files")
    cli.add_argument("--llama", type=Path, metavar="TREE")
    cli.add_argument("--ik", type=Path, metavar="TREE")
    cli.add_argument("--bin", type=Path, default=HERE.parents[1] / "build" / "bin", help="the folder with hearth_depth")
    cli.add_argument("--types", nargs="+", default=["f16", "q8_0"])
    cli.add_argument("--depths", nargs="+", type=int, default=[8192, 32768])
    cli.add_argument("--rounds", type=int, default=3)
    cli.add_argument("--log", type=Path, help="adds this run's results to the file, and prints all that it holds")
    cli.add_argument("-p", "--prompt", type=int, default=128)
    cli.add_argument("-n", "--generate", type=int, default=16)
    cli.add_argument("-t", "--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = cli.parse_args()

    records = json.loads(args.log.read_text()) if args.log and args.log.exists() else []
    commands = programs(args)
    for model in args.models * args.rounds:
        for cache in args.types:
            for name, command in commands.items():
                if name == "Hearth" or cache in PEER_TYPES:
                    records += measure(model, cache, name, command, args)
                if args.log:
                    args.log.write_text(json.dumps(records))
    print_table(records)


if __name__ == "__main__":
    main()
