"""The emulated GPU's settings, and what has been counted on it."""

import threading
from collections import Counter
from dataclasses import dataclass, field

from emulator.counting import CountedLaunch

# By compute capability: the most shared memory for a block, and a multiprocessor's total.
SHARED_BYTES = {75: (64 << 10, 64 << 10), 90: (227 << 10, 228 << 10)}
DEFAULT_SHARED_BYTES = 48 << 10


@dataclass
class Machine:
    check: bool = True
    counting: bool = False  # whether to fill `counted`, which takes a build of its own
    arch: int = 90
    memory_bytes: int = 1 << 30
    n_devices: int = 1  # they count their memory and their work together
    seed: int = 0  # of the order in which blocks, warps and lanes run
    counts: Counter[str] = field(default_factory=Counter)  # "launches", "syncs" and "array_ops"
    launches: Counter[str] = field(default_factory=Counter)  # by kernel name
    counted: list[CountedLaunch] = field(default_factory=list)
    peak_bytes: int = 0


# The innermost `emulated_cuda` is last. The first serves arrays that outlive their context.
machines = [Machine()]


class _CurrentDevice(threading.local):
    def __init__(self) -> None:
        self.stack = [0]


_device = _CurrentDevice()


def device_stack() -> list[int]:
    """Return this thread's current device, last, after those that `with` will restore."""
    return _device.stack


def current() -> Machine:
    return machines[-1]


def count(event: str, n: int = 1) -> None:
    current().counts[event] += n
