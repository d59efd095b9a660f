"""Times Hearth's tokenizer beside llama.cpp's, as whole processes, and checks that their token ids agree.

bench/tokenize/compare.py build/bin/hearth_tokenize PATH/TO/llama-tokenize MODEL.gguf...
"""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 3
MEGABYTE = 1_000_000


def texts() -> dict[str, str]:
    draw = random.Random(1)
    paths = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.cpp"), *ROOT.glob("src/**/*.h")])
    code = "".join(path.read_text() for path in paths)
    alphabets = [range(0x430, 0x450), range(0x4E00, 0x5600), range(0x3041, 0x3094), range(0x1F600, 0x1F640)]
    words = ["".join(map(chr, draw.choices(draw.choice(alphabets), k=draw.randint(1, 9)))) for _ in range(80_000)]
    letters = "".join(draw.choices("etaoinshr", k=MEGABYTE // 10))
    return {
        "code": (code * 9)[:MEGABYTE],
        "code x 4": (code * 36)[: 4 * MEGABYTE],
        "other scripts": " ".join(words),
        "long words": " ".join([letters] * 10),
    }


def timed(command: list[str]) -> tuple[float, bytes]:
    """CPU seconds, which depend less than the clock on what else the machine does, and the output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, capture_output=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output.strip()


def measure(hearth: str, peer: str, model: str, text: str) -> tuple[float, float]:
    """The median seconds of each, from interleaved rounds."""
    with tempfile.NamedTemporaryFile() as saved:
        Path(saved.name).write_text(text)
        flags = ["--ids", "--no-bos", "--no-escape", "--log-disable"]
        commands = [[hearth, model, saved.name], [peer, "-m", model, "-f", saved.name, *flags]]
        ours, theirs = zip(*([timed(command) for command in commands] for _ in range(ROUNDS)), strict=True)
    if ours[0][1] != theirs[0][1]:
        sys.exit(f"{model}: the token ids differ on the text that begins {text[:40]!r}")
    return statistics.median(run[0] for run in ours), statistics.median(run[0] for run in theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hearth")
    parser.add_argument("peer")
    parser.add_argument("models", nargs="+")
    options = parser.parse_args()
    print("| Vocabulary | Text | Hearth | llama.cpp | Ratio |\n|---|---|---|---|---|")
    for model in options.models:
        row = f"| {Path(model).stem} |"
        our_start, their_start = measure(options.hearth, options.peer, model, "a")
        print(
            f"{row} start-up | {our_start * 1e3:.0f} ms | {their_start * 1e3:.0f} ms | {their_start / our_start:.1f} |"
        )
        for name, text in texts().items():
            ours, theirs = measure(options.hearth, options.peer, model, text)
            size = len(text.encode()) / MEGABYTE
            our_speed, their_speed = size / (ours - our_start), size / (theirs - their_start)
            print(f"{row} {name} | {our_speed:.1f} MB/s | {their_speed:.1f} MB/s | {our_speed / their_speed:.1f} |")


if __name__ == "__main__":
    main()
