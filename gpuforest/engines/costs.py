"""About how long a job takes on each engine, from which `device="auto"` chooses.

No clock is read, so the same calls always lead to the same choices. A constant is taken from the
figure of docs/benchmarks.md beside it, which for the GPU is an H100's, or else is an estimate.
"""

import functools
import math
import multiprocessing
import os
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from gpuforest.runtime.threads import count_cores, count_threads


class Seconds(NamedTuple):
    cpu: float  # on one thread
    gpu: float  # with the card to itself


# A step takes one row through one level of a tree. On the CPU its time grows with the columns that
# are drawn, and on the GPU, which reads a row's columns together, about with their square root.
STEP = Seconds(1.4e-9, 35e-12)  # diamonds and flights on the CPU; the fits against cuML on the GPU
RANK_CELL = 8e-9  # on the CPU: 5k x 2,000, with 24 and 100 trees
SEND_CELL = 1.3e-9  # to the GPU: 50k x 128, from NumPy and from CuPy
WALK = Seconds(20e-9, 30e-12)  # one row through one tree: diamonds; 1M rows against nvForest
FIRST_WALK = 80e-9  # more on the CPU, for up to FIRST_WALKS: 30 to 100 rows tie with the GPU
FIRST_WALKS = 100_000  # an estimate of when the trees are in the cache
THREAD_WALKS = 2**14  # the fewest for which the CPU engine wakes another thread
FIT_CALL = 3.3e-3  # the GPU's fit of 10 rows
PREDICT_CALL = 0.5e-3  # its prediction of one row
THREAD_POWER = 0.9  # two threads are 1.87 times as fast as one
COPY_LEAF = 10e-9  # an estimate: 36 bytes for a leaf and its split, across the bus

LOAD_CPU = 0.32  # a later process's first fit, less the imports
COMPILE = Seconds(4.4, 4.3)  # what the very first fit adds
IMPORT_CUPY = 0.8  # an estimate, from its CPU time on a machine with no GPU
OPEN_GPU = 0.5  # an estimate: the driver, the context and the cached kernels

_CPU_SOURCES = Path(__file__).with_name("cpu")


class Job(NamedTuple):
    work: Seconds  # once the engine has started, and has the forest
    n_tasks: int  # the most threads that can share it
    sending: float = 0.0  # the part of `work.gpu` that moves rows from the host

    def times(self, n: int) -> "Job":
        return self._replace(work=Seconds(n * self.work.cpu, n * self.work.gpu))


class Copy(NamedTuple):
    """What it takes to bring a forest to the side that lacks it."""

    seconds: Seconds
    lost: Counter[str]  # as in Ledger, on this forest alone


def fit_job(shape: tuple[int, int], n_drawn: int, max_features: int, depth: int, n: int) -> Job:
    """Return the job of growing n trees, each on `n_drawn` rows of a table of this shape."""
    steps = n_drawn * min(depth, math.log2(n_drawn + 1)) * n
    cells = math.prod(shape)
    on_cpu = cells * RANK_CELL + steps * max_features * STEP.cpu
    on_gpu = FIT_CALL + cells * SEND_CELL + steps * math.sqrt(max_features) * STEP.gpu
    return Job(Seconds(on_cpu, on_gpu), max(n, 1), cells * SEND_CELL)


def prediction_job(shape: tuple[int, int], n_walks: float) -> Job:
    sending = shape[0] * shape[1] * SEND_CELL
    on_cpu = n_walks * WALK.cpu + min(n_walks, FIRST_WALKS) * FIRST_WALK
    work = Seconds(on_cpu, PREDICT_CALL + sending + n_walks * WALK.gpu)
    return Job(work, int(n_walks / THREAD_WALKS) or 1, sending)


def beats_any_gpu(n_walks: float) -> bool:
    """Say whether one thread has finished a prediction before a call to a GPU could return."""
    return n_walks * (WALK.cpu + FIRST_WALK) < PREDICT_CALL


class Ledger:
    """What one process has started, and the time that it has lost by not starting the rest.

    No small job repays a start, but many do. So the time that each loses on the slower engine
    counts towards the start of the faster. By these estimates, no run of jobs then takes over
    twice as long as it would have with foresight.
    """

    def __init__(self) -> None:
        self.started: set[str] = set()  # of "cpu" and "gpu"
        self.lost: Counter[str] = Counter()  # seconds, by the side that would have saved them

    def prefers_gpu(self, job: Job, n_threads: int, copy: Copy | None = None) -> bool:
        n_sharing = count_workers()
        threads = min(n_threads, job.n_tasks) ** THREAD_POWER
        running = {"cpu": job.work.cpu / threads, "gpu": job.work.gpu * n_sharing}
        totals = dict(running)
        for side in totals:
            totals[side] += max(self._start(side, n_sharing) - self.lost[side], 0)
            if copy:
                totals[side] += max(getattr(copy.seconds, side) - copy.lost[side], 0)
        chosen, other = sorted(totals, key=totals.__getitem__)
        if copy:  # a forest that the GPU cannot keep is sent again each time
            copy.lost[chosen] = 0
        if (loss := running[chosen] - running[other]) > 0:
            self.lost[other] += loss
            if copy:
                copy.lost[other] += loss
        return chosen == "gpu"

    def _start(self, side: str, n_sharing: int) -> float:
        if side in self.started:
            return 0.0
        must_compile = "gpu" not in self.started and not is_compiled().gpu
        if side == "gpu":  # the driver opens a card for one process after another
            importing = IMPORT_CUPY * ("cupy" not in sys.modules)
            return importing + OPEN_GPU * n_sharing + COMPILE.gpu * must_compile
        # Beside compiled kernels, the CPU's compilation is not counted. It would never happen,
        # and every later process would open CUDA for a few rows.
        return LOAD_CPU + COMPILE.cpu * (must_compile and not is_compiled().cpu)


class Compiled(NamedTuple):
    cpu: bool
    gpu: bool


@functools.cache
def is_compiled() -> Compiled:
    """Say whose disk cache has anything in it, without importing Numba or CuPy."""
    numba_cache = os.environ.get("NUMBA_CACHE_DIR")
    # Numba keeps its files beside the sources if it may write there.
    homes = [numba_cache] if numba_cache else [str(_CPU_SOURCES), "~/.cache/numba"]
    cupy_cache = os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")
    return Compiled(any(_has(home, "**/*.nbc") for home in homes), _has(cupy_cache, "*.cubin"))


def _has(folder: str, pattern: str) -> bool:
    try:
        return any(Path(os.path.expanduser(folder)).glob(pattern))
    except OSError:
        return False


def count_workers() -> int:
    """Return how many of joblib's processes, this one among them, would share the card."""
    # Dask's workers also get a share of the cores, but usually have a card each.
    if not multiprocessing.current_process().name.startswith("LokyProcess"):
        return 1
    return max(count_cores() // count_threads(None), 1)
