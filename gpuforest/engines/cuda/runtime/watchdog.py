"""Keeps each launch well short of the 2 s after which a display's watchdog resets the GPU.

Work is estimated in cycles of one multiprocessor, on the slow side. The estimates only cut work
into launches, and change no result. None of them has been timed on a card that needs it.
"""

import math
from collections.abc import Iterator
from functools import cache

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.launch import device_limits
from gpuforest.runtime.threads import spans

# As SLOW_FLOAT64 in base.cuh has them. They drive no display, so their launches are never cut.
LARGE_CARDS = ("80", "90", "100")
LAUNCH_CYCLES = 5e8  # per multiprocessor: half a second at 1 GHz

FLOAT64 = 1 / 2  # one thread's instruction: the other cards have two such units per multiprocessor
GATHER = 8  # a load that misses the caches: 160 GB/s of sectors over a T4's 40 multiprocessors
WALK_STEPS = 32  # the mean depth that a tree is taken to have
WALK = WALK_STEPS * GATHER


def launch_cycles() -> float:
    """Return the work that one launch may do on the current device."""
    if _is_large(cp.cuda.runtime.getDevice()):
        return math.inf
    return LAUNCH_CYCLES * device_limits().multiprocessors


@cache
def _is_large(index: int) -> bool:
    return cp.cuda.Device(index).compute_capability in LARGE_CARDS


def most_items(wanted: int, cycles: float) -> int:
    """Return `wanted`, or as many items of this cost as fit in a launch, but at least one."""
    return max(1, int(min(wanted, launch_cycles() / cycles)))


def even_launches(n_items: int, cycles: float) -> Iterator[slice]:
    """Yield the items of each launch, where all cost the same."""
    return iter(spans(n_items, most_items(n_items, cycles)))


def uneven_launches(cycles: np.ndarray) -> Iterator[slice]:
    """Yield the items of each launch, given the cost of each. One that is too dear goes alone."""
    ends, start, budget = np.cumsum(cycles), 0, launch_cycles()
    while start < len(ends):
        spent = ends[start - 1] if start else 0
        stop = max(int(np.searchsorted(ends, spent + budget, side="right")), start + 1)
        yield slice(start, stop)
        start = stop
