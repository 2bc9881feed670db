"""Registers, spills, shared memory and occupancy of the hot kernels on sm_90, with no GPU.

    python -m bench.registers

NVRTC compiles what the cases of bench.counts launch under the emulator.
"""

import functools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bench.counts import CASES, N_ROWS, counting_gpu
from bench.gpu.fit import fit
from bench.problems import generate
from bench.tables import markdown
from emulator.counting import CountedLaunch

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
HOT = (
    *("find_ranges", "search_chunks", "partition_chunks", "grow_subtrees"),
    *("find_leaves", "find_packed_leaves", "add_values", "add_shares"),
)
MOST_WARPS = 64  # on a multiprocessor of sm_90


class Resources(NamedTuple):
    registers: int  # per thread
    spilled: int  # bytes stored per thread
    stack: int  # bytes per thread, with the spilled ones
    static_shared: int  # bytes per block


@functools.cache
def compile_for(source: str, options: tuple[str, ...], architecture: int) -> dict[str, Resources]:
    """Compile as CuPy would, and return what each kernel takes."""
    from cuda.bindings import nvrtc  # here, so that the `gpu` tests can be collected without it

    flags = [*options, *ADDED_BY_CUPY, f"-arch=sm_{architecture}", "-Xptxas=-v"]
    _, handle = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(handle, len(flags), [flag.encode() for flag in flags])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(handle)[1]
    nvrtc.nvrtcGetProgramLog(handle, log)
    nvrtc.nvrtcDestroyProgram(handle)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(log.decode())
    found = re.findall(
        r"Function properties for (\w+)\n.* (\d+) bytes stack frame, (\d+) bytes spill stores.*\n"
        r".*Used (\d+) registers(?:.* (\d+) bytes smem)?",
        log.decode(),
    )
    return {
        kernel: Resources(int(registers), int(spilled), int(stack), int(shared or 0))
        for kernel, stack, spilled, registers, shared in found
    }


def resident_blocks(threads: int, registers: int, shared: int) -> dict[str, int]:
    """Return how many blocks a multiprocessor of sm_90 holds, by each resource."""
    warps = math.ceil(threads / 32)
    warp_registers = 256 * math.ceil(32 * registers / 256)
    return {
        "threads": min(MOST_WARPS // warps, 32),
        "registers": 4 * (16_384 // warp_registers) // warps,  # the register file has four parts
        "shared memory": 228 * 1024 // (128 * math.ceil(shared / 128) + 1024),
    }


def hot_launches(n_columns: int, n_classes: int) -> Iterator[CountedLaunch]:
    """Yield a launch of each hot kernel. Two levels of a few trees choose the sizes of any fit."""
    with counting_gpu() as gpu:
        problem = generate(N_ROWS, n_columns, n_classes, n_test=256)
        forest = fit(problem, "cuda", 3, max_depth=2)
        forest.predict(problem.X_test[:1].astype(np.float64))  # repays no faster form
        forest.predict(problem.X_test)
    last = {launch.kernel: launch for launch in gpu.counted}
    return (last[kernel] for kernel in HOT if kernel in last)


def describe(launch: CountedLaunch) -> tuple[object, ...]:
    used = compile_for(launch.module.code, launch.module.options, 90)[launch.kernel]
    shared = used.static_shared + launch.dynamic_shared
    limits = resident_blocks(launch.threads, used.registers, shared)
    blocks = min(limits.values())
    occupancy = blocks * math.ceil(launch.threads / 32) / MOST_WARPS
    bounds = ", ".join(name for name, limit in limits.items() if limit == blocks)
    sizes = launch.threads, used.registers, used.spilled, used.stack, f"{shared:,}"
    return launch.kernel, *sizes, blocks, f"{occupancy:.0%}", bounds


def main() -> None:
    cases: dict[tuple[object, ...], list[str]] = {}
    for name, shape in CASES.items():
        for launch in hot_launches(*shape):
            cases.setdefault(describe(launch), []).append(name)
    rows = sorted(cases, key=lambda row: HOT.index(row[0]))
    header = ["Kernel", "Cases", "Threads", "Registers", "Spilled bytes", "Stack bytes"]
    header += ["Shared bytes", "Blocks", "Occupancy", "Bound by"]
    print(markdown(header, ([row[0], ", ".join(cases[row]), *row[1:]] for row in rows)))


if __name__ == "__main__":
    main()
