"""What NVRTC, which needs no GPU, tells of a kernel: its registers, spills and occupancy."""

import functools
import math
import re
from typing import NamedTuple

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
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
