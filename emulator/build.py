"""Compiles CUDA source for the CPU with g++, and keeps the results on disk."""

import ctypes
import fcntl
import functools
import hashlib
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

NATIVE = Path(__file__).parent / "native"
CACHE = Path(os.environ.get("GPUFOREST_EMULATOR_CACHE", NATIVE.parents[1] / "build" / "emulator"))

UNDEFINED = (
    "signed-integer-overflow,integer-divide-by-zero,shift-exponent,bounds,alignment,"
    "float-cast-overflow,return,unreachable"
)
COMMON_FLAGS = ["-std=c++17", "-fPIC", "-fno-exceptions", "-fno-plt", "-w"]
RUNTIME_FLAGS = [
    *COMMON_FLAGS,
    *["-O2", "-fno-semantic-interposition", "-fcf-protection=none"],
    "-fno-ipa-icf",  # a hook that forwarded to an identical one would lose its caller
]
KERNEL_FLAGS = [
    *COMMON_FLAGS,
    *["-O1", "-gdwarf-4", "-g1", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"],
    *["-fvisibility=hidden", "-fno-gnu-unique", "-fno-extern-tls-init"],
    # A hoisted load would be checked although the kernel never makes it.
    *["-fno-tree-loop-im", "-fno-move-loop-stores"],
    *["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"],
]
UNDEFINED_FLAGS = [f"-fsanitize={UNDEFINED}", "-fno-sanitize-recover=all"]
COUNTING_FLAGS = [
    *["-DEMU_COUNTING", "-fsanitize-coverage=trace-pc"],
    # Basic blocks stay in source order, and none is copied: see native/counter.cpp.
    *["-fno-reorder-blocks", "-fno-thread-jumps", "-fno-tree-dominator-opts", "-fno-tree-ch"],
    *["--param=max-completely-peel-times=0", "-fno-tree-sink"],
    "-fno-tree-sra",  # a vector stays one load
]
# Unoptimised, so that every statement keeps its line. Counts go to the folder GCOV_PREFIX.
COVERAGE_FLAGS = ["-O0", "--coverage", "-fprofile-update=single"]
COVERING = "GPUFOREST_EMULATOR_COVERAGE" in os.environ
KERNEL = re.compile(r"__global__\s+void\s+(?:__launch_bounds__\s*\((.*?)\)\s*)?(\w+)\s*\(", re.S)


class CompileException(Exception):
    """Named as in CuPy."""


def run(*command: object, cwd: Path | None = None) -> str:
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise CompileException(done.stderr[:2000])
    return done.stdout


@functools.cache
def runtime_library(portable: bool = False) -> Path:
    """Return native/, compiled. `portable` switches fibers without assembly code."""
    flags = [*RUNTIME_FLAGS, *["-DEMU_PORTABLE"] * portable, "-shared", "-Wl,-Bsymbolic-functions"]
    sources = sorted(NATIVE.glob("*.cpp"))
    folder = _cached(flags, lambda to: run("g++", *flags, *sources, "-o", to / "runtime.so"))
    return folder / "runtime.so"


@functools.cache
def runtime() -> ctypes.PyDLL:
    # PyDLL keeps the GIL, so launches from several threads take turns.
    portable = "GPUFOREST_EMULATOR_PORTABLE" in os.environ
    library = ctypes.PyDLL(str(runtime_library(portable)), ctypes.RTLD_GLOBAL)
    library.emu_launch.restype = ctypes.c_char_p
    return library


def kernel_library(code: str, options: Sequence[str], arch: int, counting: bool) -> Path:
    """Return the library for CUDA source and NVRTC options, with the checker's hooks in it."""
    defines = [f"-D__CUDA_ARCH__={arch}0", *(o for o in options if o.startswith("-D"))]
    flags = KERNEL_FLAGS + (
        COUNTING_FLAGS if counting else UNDEFINED_FLAGS + COVERAGE_FLAGS * COVERING
    )
    folder = _cached([code, defines, flags], lambda to: _compile(code, defines, flags, to))
    return folder / "kernels.so"


def shared_variables(binary: Path) -> dict[str, tuple[int, int]]:
    """Return each __shared__ variable's offset and size. An `extern` one has size 0."""
    rows = map(str.split, run("readelf", "-sW", binary).splitlines())
    return {r[7]: (int(r[1], 16), int(r[2], 0)) for r in rows if len(r) > 7 and r[3] == "TLS"}


def locate(library: Path, offsets: Iterable[int]) -> list[str]:
    """Return the kernel's file:line for each code offset, then the lines it was inlined into."""
    found = run("addr2line", "-a", "-i", "--basenames", "-e", library, *map(hex, offsets))
    return [
        " < ".join(re.findall(r"^(?!device\.h)\S+", lines, re.M))
        for lines in re.split(r"^0x\w+$", found, flags=re.M)[1:]
    ]


def _compile(code: str, defines: list[str], flags: list[str], folder: Path) -> None:
    source = folder / "source.cu"
    source.write_text(code)
    active = run("g++", "-x", "c++", "-w", "-E", "-P", *defines, source)
    exports = [f"EMU_EXPORT({name}, {bounds or 1024})" for bounds, name in KERNEL.findall(active)]
    source.write_text("\n".join([code, '#line 1 "device.h"', *exports, ""]))
    header = ["-include", NATIVE / "device.h"]
    run("g++", *flags, *defines, *header, "-x", "c++", "-c", source, cwd=folder)
    dynamic = [name for name, (_, n) in shared_variables(folder / "source.o").items() if n == 0]
    aliases = [f"-Wl,--defsym={name}=emu_dynamic_shared" for name in dynamic]
    linking = ["-shared", "-Wl,-Bsymbolic", *aliases, *["--coverage"] * COVERING]
    run("g++", *linking, "source.o", "-o", "kernels.so", cwd=folder)
    (folder / "source.o").unlink()


@functools.cache
def _toolchain() -> list[str]:
    return [run("g++", "--version"), *(path.read_text() for path in sorted(NATIVE.iterdir()))]


def _cached(key: object, fill: Callable[[Path], object]) -> Path:
    """Return the folder for `key`. One process fills it, while any others wait."""
    folder = CACHE / hashlib.sha256(repr([key, _toolchain()]).encode()).hexdigest()[:20]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            fill(folder)
            (folder / "done").touch()
    return folder
