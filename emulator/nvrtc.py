"""What NVRTC, which needs no GPU, tells of a kernel: its registers, occupancy and instructions."""

import functools
import math
import re
import subprocess
import tempfile
from importlib.metadata import files
from typing import NamedTuple

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
MOST_WARPS = 64  # on a multiprocessor of sm_90
# Arithmetic, and conversions to or from any type of 64 bits, which are as slow.
FLOAT64 = re.compile(r"\s(?:D(?:ADD|MUL|FMA|SETP|MNMX)\b|(?:I2F|F2I|F2F|FRND)\S*\.[FSU]64)")


class Resources(NamedTuple):
    registers: int  # per thread
    spilled: int  # bytes stored per thread
    stack: int  # bytes per thread, with the spilled ones
    static_shared: int  # bytes per block


def compile_for(source: str, options: tuple[str, ...], architecture: int) -> dict[str, Resources]:
    """Compile as CuPy would, and return what each kernel takes."""
    found = re.findall(
        r"Function properties for (\w+)\n.* (\d+) bytes stack frame, (\d+) bytes spill stores.*\n"
        r".*Used (\d+) registers(?:.* (\d+) bytes smem)?",
        _compile(source, options, architecture)[0],
    )
    return {
        kernel: Resources(int(registers), int(spilled), int(stack), int(shared or 0))
        for kernel, stack, spilled, registers, shared in found
    }


def float64_instructions(
    source: str, options: tuple[str, ...], architecture: int
) -> dict[str, int]:
    """Count each kernel's machine instructions that the float64 units run, whatever the branch.

    That leaves out the subroutines after a kernel, which divide numbers near the ends of the range.
    """
    (program,) = (file for file in files("nvidia-cuda-nvdisasm") or () if file.name == "nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(_compile(source, options, architecture)[1])
        cubin.flush()
        listing = subprocess.check_output([program.locate(), "-c", cubin.name], text=True)
    kernels = re.findall(r"^\.text\.(\w+):$(.*?)(?=^\$|^//-|\Z)", listing, re.M | re.S)
    return {kernel: len(FLOAT64.findall(code)) for kernel, code in kernels}


@functools.cache
def _compile(source: str, options: tuple[str, ...], architecture: int) -> tuple[str, bytes]:
    """Return the log and the machine code."""
    from cuda.bindings import nvrtc  # here, so that the `gpu` tests can be collected without it

    flags = [*options, *ADDED_BY_CUPY, f"-arch=sm_{architecture}", "-Xptxas=-v"]
    _, handle = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(handle, len(flags), [flag.encode() for flag in flags])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(handle)[1]
    nvrtc.nvrtcGetProgramLog(handle, log)
    cubin = b" " * (nvrtc.nvrtcGetCUBINSize(handle)[1] or 0)
    nvrtc.nvrtcGetCUBIN(handle, cubin)
    nvrtc.nvrtcDestroyProgram(handle)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(log.decode())
    return log.decode(), cubin


def resident_blocks(threads: int, registers: int, shared: int) -> dict[str, int]:
    """Return how many blocks a multiprocessor of sm_90 holds, by each resource."""
    warps = math.ceil(threads / 32)
    warp_registers = 256 * math.ceil(32 * registers / 256)
    return {
        "threads": min(MOST_WARPS // warps, 32),
        "registers": 4 * (16_384 // warp_registers) // warps,  # the register file has four parts
        "shared memory": 228 * 1024 // (128 * math.ceil(shared / 128) + 1024),
    }
