"""Tables and verdicts as Markdown, and the description of the machine."""

import importlib.metadata
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

# What a comparison yields: a paragraph or a table's header as a string, and a row as a list.
Lines: TypeAlias = Iterator[str | list[Any]]
ABSENT = "-"
PACKAGES = "numpy numba scikit-learn scikit-learn-intelex ydf shap quantile-forest pandas polars"
PACKAGES += " distributed treelite onnx cupy-cuda12x cupy-cuda13x"


class Report:
    """Prints each line at once, and adds it to a file, so that a run cut short loses nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.text = path, ""

    def write(self, line: str | list[Any]) -> None:
        text = f"\n{line}" if isinstance(line, str) else f"| {' | '.join(map(str, line))} |"
        self.text += text
        print(text, flush=True)
        if self.path:
            with self.path.open("a") as file:
                print(text, file=file)


def header(*columns: str) -> str:
    """Return the start of a table. One argument may hold several columns, as in "Fit | Error"."""
    joined = " | ".join(columns)
    return f"| {joined} |\n|{' --- |' * (joined.count('|') + 1)}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.{3 if seconds < 1e-4 else 2 if seconds < 0.01 else 1}f} ms"
    return f"{seconds:.2f} s"


def size(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:.2f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:.0f} MiB"


def shape(X: Any) -> str:
    return "{:,} x {:,}".format(*X.shape)


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def target(goal: object, is_met: bool) -> str:
    return f"(target {goal}: {'met' if is_met else 'MISSED'})"


def at_least(ratio: float, least: float | None) -> str:
    return f"{times(ratio)} {target(f'{least}x', ratio >= least)}" if least else times(ratio)


def at_most(ratio: float, most: float) -> str:
    return f"{ratio:.3f} {target(f'at most {most}', ratio <= most)}"


def within(seconds: float, most: float) -> str:
    return f"{duration(seconds)} {target(f'{most} s', seconds < most)}"


def against(ours: float, theirs: float, least: float | None = None) -> list[str]:
    """Return the cells for our time, the peer's, and our speed-up."""
    return [duration(ours), duration(theirs), at_least(theirs / ours, least)]


def machine(commit: str | None) -> str:
    def first_line(command: str) -> str:
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        return done.stdout.split("\n")[0] if done.returncode == 0 else "none"

    facts = {
        "command": f"`python -m bench {shlex.join(sys.argv[1:])}`",
        "commit": commit or first_line("git describe --always --dirty"),
        "GPU": first_line("nvidia-smi --query-gpu=name,driver_version --format=csv,noheader"),
        "processor": first_line("grep 'model name' /proc/cpuinfo").split(": ")[-1],
        "cores": len(os.sched_getaffinity(0)),
    }
    for name in PACKAGES.split():
        with suppress(importlib.metadata.PackageNotFoundError):
            facts[name] = importlib.metadata.version(name)
    return "; ".join(f"{name}: {value}" for name, value in facts.items())
