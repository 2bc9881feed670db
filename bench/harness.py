"""The options, and the one way to time a call, watch memory and run in a fresh process.

Nothing here imports gpuforest, CuPy or Numba at the top, so that a peer's process is its own.
"""

import argparse
import copy
import ctypes
import faulthandler
import gc
import math
import multiprocessing
import os
import pkgutil
import re
import site
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from bench.data import Problem, generate
from bench.report import Lines

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[1]


class Run(argparse.Namespace):
    """The command's options, with `only`, the cases asked for, and `deadline`, by `time.time`."""

    def each(self, cases: Mapping[str, T], measure: Callable[[str, T], Any]) -> Iterator[Any]:
        """Yield all that `measure` yields for each chosen case, and carry on past a failure."""
        if set(self.only) - cases.keys():
            raise ValueError(f"The cases are: {', '.join(cases)}")
        for name in self.only or cases:
            yield from attempt(name, lambda name=name: measure(name, cases[name]))  # type: ignore[misc]

    def within(self, seconds: float) -> "Run":
        run = copy.copy(self)
        run.deadline = min(self.deadline, time.time() + seconds * self.patience)
        return run

    def rows(self, n_rows: int) -> int:
        return max(min(n_rows, 200), round(n_rows * self.scale))

    def cut(self, problem: Problem) -> Problem:
        """Return the first rows of a real table, as `--scale` asks."""
        return problem if self.scale >= 1 else problem.moved(lambda a: a[: self.rows(a.shape[0])])

    def generate(
        self, n_rows: int, n_columns: int, n_classes: int, noise: float = 0, n_test: int = 10_000
    ) -> Problem:
        return generate(self.rows(n_rows), n_columns, n_classes, noise, self.rows(n_test))

    def generate_on_device(
        self, n_rows: int, n_columns: int, n_classes: int, noise: float = 0, n_test: int = 10_000
    ) -> Problem:
        xp = np if self.rehearse else self.xp  # the emulator has no random numbers
        problem = generate(self.rows(n_rows), n_columns, n_classes, noise, self.rows(n_test), xp)
        return problem.moved(self.xp.asarray)

    @property
    def device(self) -> str:
        return "cpu" if self.rehearse == "cpu" else "cuda"

    @property
    def xp(self) -> ModuleType:
        return np if self.rehearse == "cpu" else import_module("cupy")

    def backend(self) -> AbstractContextManager:
        is_emulated = self.rehearse == "emulator"
        return import_module("emulator").emulated_cuda() if is_emulated else nullcontext()

    def time_on_device(self, work: Callable[[], T], **limits: Any) -> tuple[float, T]:
        wait = None if self.rehearse == "cpu" else self.xp.cuda.runtime.deviceSynchronize
        return best_time(work, wait=wait, **limits)


def best_time(
    work: Callable[[], T],
    *,
    budget: float = 1.5,
    most_runs: int = 5,
    warm_up: bool = False,
    wait: Callable[[], object] | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[float, T]:
    """Return the shortest time and the last result. Runs repeat until `budget` seconds are spent.

    `wait` blocks until the device is idle. Freeing a result is not timed.
    """
    wait, spans = wait or (lambda: None), []
    if warm_up:
        work()
    while True:
        wait()
        start = clock()
        result = work()
        wait()
        spans.append(clock() - start)
        if len(spans) == most_runs or sum(spans) >= budget:
            return min(spans), result
        del result


@contextmanager
def peak_memory(on_device: bool = False) -> Iterator[Callable[[], int]]:
    """Give a function that returns the most bytes added so far, to the process or CuPy's pool."""
    gc.collect()
    if not on_device:
        ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed memory, unseen
        before = _resident("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        yield lambda: _resident("VmHWM") - before
        return
    import cupy

    pool = cupy.get_default_memory_pool()
    used = [pool.used_bytes()]

    class Watch(cupy.cuda.MemoryHook):
        name = "peak"

        def malloc_postprocess(self, **_: object) -> None:
            used.append(pool.used_bytes())

    with Watch():
        yield lambda: max(used) - used[0]


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def attempt(name: str, lines: Callable[[], Iterator[Any]]) -> Lines:
    """Yield the lines, and in place of an exception a row that says FAILED."""
    try:
        yield from lines()
    except Exception as error:
        traceback.print_exc()
        yield [name, f"FAILED: {error!r:.400}"]


def in_fresh_process(
    function: str, run: Run, *arguments: Any, preload: Sequence[str] = ()
) -> Iterator[Any]:
    """Yield what the generator "module:name" yields in a new process, until the run's deadline.

    The first call's `preload` names modules to import once for all such processes.
    """
    if time.time() >= run.deadline:
        raise TimeoutError("no time was left to start it")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(list(preload))
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(sender, function, run, *arguments))
    child.start()
    sender.close()
    with suppress(EOFError):
        while True:
            yield receiver.recv()
    child.join()
    if child.exitcode:
        is_late = time.time() >= run.deadline
        raise RuntimeError("ran out of time" if is_late else f"exit status {child.exitcode}")


def _serve(sender: Any, function: str, run: Run, *arguments: Any) -> None:
    os.dup2(2, 1)  # what a library prints stays out of the tables
    faulthandler.enable()
    if math.isfinite(run.deadline):  # prints the stack and exits, also from inside a kernel
        faulthandler.dump_traceback_later(max(run.deadline - time.time(), 0.1), exit=True)
    with run.backend():
        for item in attempt(function, lambda: pkgutil.resolve_name(function)(run, *arguments)):
            sender.send(item)


def install() -> None:
    """Make `gpuforest.kernels` importable on a machine with no network."""
    link = ROOT / "gpuforest" / "kernels"
    # With -I, the checkout's own egg-info does not count.
    probe = [sys.executable, "-I", "-c", "import importlib.metadata as m; m.version('gpuforest')"]
    if link.exists() or subprocess.run(probe, capture_output=True).returncode == 0:
        return
    pip = "-m pip install --no-index --no-deps --no-build-isolation -e ."
    if subprocess.run([sys.executable, *pip.split()], cwd=ROOT, stdout=sys.stderr).returncode:
        print(f"pip could not install the checkout, so {link} is now a link.")
        link.symlink_to("../kernels")
    for folder in site.getsitepackages():
        site.addsitedir(folder)
