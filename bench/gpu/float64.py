"""The float64 instructions in each hot step of the growers, as compiled for a T4.

A consumer card runs them at 1/32 to 1/64 speed. These are counts, and need the tests' packages.
"""

import re
from pathlib import Path
from typing import NamedTuple

from bench.harness import Run
from bench.internals import kernel_source
from bench.report import Lines, header, target
from emulator.nvrtc import float64_instructions

T4, H100 = 75, 90
PLAIN = {"CODE": "u32", "SUM": "u32", "ENTRY": "LongEntry", "LOADS_IN_FLIGHT": 8, "FOLD_BITS": 2}
PLAIN |= {"COARSE_ROWS": 1024, "TOP_TARGET": 16383}
CLASSES = {"TARGET": "i32", "FIXED_CHANNELS": 2}
MEANS = {"TARGET": "f64", "FIXED_CHANNELS": 1}


class Step(NamedTuple):
    kernel: str  # of float64.cu
    objective: str
    macros: dict[str, object]
    most: int | None = None


STEPS = {
    "entropy-cut": Step("light_cut", "entropy", CLASSES, 240 // 4),
    "entropy-cut-heavy-node": Step("any_cut", "entropy", CLASSES),
    "entropy-cut-real-weights": Step(
        "any_cut", "entropy", CLASSES | {"REAL_WEIGHTS": 1, "SUM": "u64"}
    ),
    "gini-cut": Step("any_cut", "gini", CLASSES),
    "variance-cut": Step("any_cut", "variance", MEANS),
    "poisson-cut": Step("any_cut", "poisson", MEANS),
    "regression-row": Step("row", "variance", MEANS, 3 // 2),
    "bucket-multiplier": Step("multiplier", "variance", MEANS, 0),
}


def count(step: Step, architecture: int) -> int:
    macros = PLAIN | step.macros | {"OBJECTIVE": f"objectives/{step.objective}.cuh"}
    source = kernel_source("grow/score.cuh", macros)
    switches = re.findall(r"\w+", " ".join(re.findall(r"// Macros: ([^.]*)\.", source)))
    defines = (f"-D{name}={macros.get(name, 0)}" for name in sorted(set(switches)))
    source += Path(__file__).with_suffix(".cu").read_text()
    options = ("--std=c++17", "--fmad=false", *defines)
    return float64_instructions(source, options, architecture)[step.kernel]


def float64(run: Run) -> Lines:
    def measure(name: str, step: Step) -> Lines:
        found = count(step, T4)
        verdict = (
            "" if step.most is None else f" {target(f'at most {step.most}', found <= step.most)}"
        )
        yield [name, f"{found}{verdict}", count(step, H100)]

    yield header("Step | sm_75 | sm_90")
    yield from run.each(STEPS, measure)
